//! The order of `askWithRag`'s passages.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::candidates::Candidate;
use crate::models::Rerank;

/// The reranker costs a hundred times the rest, so it is asked only about close calls: the
/// passages within this much of the best score, and at most [`MAX_RERANKED`] of them.
const CLOSE_CALL: f32 = 0.16;
const MAX_RERANKED: usize = 10;
/// How many passages a caller gets by default. These are reranked in any case, and so is the best
/// passage by keyword.
const TOP: usize = 3;
/// The log odds of 90%. Once a passage has these, no further close call is reranked.
const CONVINCED: f32 = 2.2;
/// What one unit of the reranker's log odds is worth in score. On text unlike its training the
/// reranker alone orders worse than the scores do, and the two together order better than either.
const RERANKER_WEIGHT: f32 = 0.04;
/// What a passage loses for each better one of the same document.
const REPEAT_PENALTY: f32 = 0.2;

/// Takes the candidates best first. Their scores stay in their places, so that the scores still
/// descend, and mean the same whether or not the reranker ran.
pub(super) fn reorder(
    reranker: Option<&dyn Rerank>,
    question: &str,
    found: &mut [Candidate],
) -> Result<()> {
    let scores: Vec<f32> = found.iter().map(|candidate| candidate.score).collect();
    sort_across_documents(found, |candidate| candidate.score);
    if let Some(reranker) = reranker {
        judge(reranker, question, found)?;
        found.sort_by_key(|candidate| candidate.log_odds.is_none());
        let judged = found.partition_point(|candidate| candidate.log_odds.is_some());
        sort_across_documents(&mut found[..judged], |candidate| {
            candidate.score + RERANKER_WEIGHT * candidate.log_odds.unwrap_or_default()
        });
    }
    for (candidate, score) in found.iter_mut().zip(scores) {
        candidate.score = score;
    }
    Ok(())
}

fn judge(reranker: &dyn Rerank, question: &str, found: &mut [Candidate]) -> Result<()> {
    let floor = found.first().map_or(0.0, |best| best.score - CLOSE_CALL);
    let keywords = |place: &usize| found[*place].scores.keywords;
    let matching = (0..found.len()).filter(|place| keywords(place) > 0.0);
    let best_by_keywords = matching.min_by(|a, b| keywords(b).total_cmp(&keywords(a)));
    let mut is_convinced = false;
    for (place, candidate) in found.iter_mut().enumerate() {
        let is_close = place < MAX_RERANKED && candidate.score >= floor;
        if place < TOP || Some(place) == best_by_keywords || is_close && !is_convinced {
            let log_odds = reranker.score(question, &candidate.text_to_rerank()?)?;
            is_convinced |= log_odds >= CONVINCED;
            candidate.log_odds = Some(log_odds);
        }
    }
    Ok(())
}

/// Highest value first, but a document's further passages yield to other documents that are nearly
/// as good. Copies of a file count as one document.
fn sort_across_documents(found: &mut [Candidate], value: impl Fn(&Candidate) -> f32) {
    found.sort_by(|a, b| value(b).total_cmp(&value(a)));
    let mut penalties = HashMap::<&str, f32>::new();
    let mut valued = Vec::new();
    for candidate in found.iter().copied() {
        let penalty = penalties.entry(&candidate.file.digest).or_default();
        valued.push((value(&candidate) - *penalty, candidate));
        *penalty += REPEAT_PENALTY;
    }
    valued.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (place, (_, candidate)) in found.iter_mut().zip(valued) {
        *place = candidate;
    }
}

impl Candidate<'_> {
    /// A file's name may be its only title.
    fn text_to_rerank(&self) -> Result<String> {
        let entry = self.base.index.entry(self.key)?;
        let name = Path::new(self.path).file_stem().unwrap_or_default();
        Ok(match entry.passage.heading.is_empty() {
            true => format!(
                "{}\n{}",
                name.to_string_lossy().replace(['-', '_'], " "),
                entry.whole_text()
            ),
            false => entry.whole_text(),
        })
    }
}
