//! The order of `askWithRag`'s passages.

use std::collections::HashMap;

use anyhow::Result;

use super::candidates::Candidate;
use crate::models::Rerank;

/// The reranker costs a hundred times the rest, so it is asked only about close calls: the
/// passages within this much of the best score, and at most [`MAX_RERANKED`] of them.
const CLOSE_CALL: f32 = 0.16;
const MAX_RERANKED: usize = 10;
/// How many passages a caller gets by default. These are reranked in any case.
const TOP: usize = 3;
/// What one unit of the reranker's log odds is worth in score. On text unlike its training the
/// reranker alone orders worse than the scores do, and the two together order better than either.
const RERANKER_WEIGHT: f32 = 0.04;
/// What a passage loses for each better one of the same document.
const REPEAT_PENALTY: f32 = 0.1;

/// Takes the candidates best first. Their scores stay in their places, so that the scores still
/// descend, and mean the same whether or not the reranker ran.
pub(super) fn reorder(reranker: Option<&dyn Rerank>, question: &str, found: &mut [Candidate]) -> Result<()> {
    let scores: Vec<f32> = found.iter().map(|candidate| candidate.score).collect();
    let floor = scores.first().map_or(0.0, |best| best - CLOSE_CALL);
    sort_across_documents(found, |candidate| candidate.score);
    let by_keywords = |found: &[Candidate]| (0..found.len()).rev().max_by(|&a, &b| found[a].scores.keywords.total_cmp(&found[b].scores.keywords));
    if let Some(reranker) = reranker {
        let best = by_keywords(found).filter(|&best| found[best].scores.keywords > 0.0);
        for (place, candidate) in found.iter_mut().enumerate() {
            if place < TOP || Some(place) == best || place < MAX_RERANKED && (candidate.score >= floor || std::env::var("WIDE").is_ok()) {
                candidate.log_odds = Some(reranker.score(question, &candidate.text_to_rerank()?)?);
            }
        }
        tracing::debug!("DUMP {}", serde_json::json!({"q": question, "c": found.iter().map(|c| serde_json::json!([c.path, c.scores.meaning, c.scores.keywords, c.log_odds])).collect::<Vec<_>>()}));
        found.sort_by_key(|candidate| candidate.log_odds.is_none());
        let judged = found.partition_point(|candidate| candidate.log_odds.is_some());
        sort_across_documents(&mut found[..judged], |candidate| candidate.score + RERANKER_WEIGHT * candidate.log_odds.unwrap_or_default());
    }
    for (candidate, score) in found.iter_mut().zip(scores) {
        candidate.score = score;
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
        let name = std::path::Path::new(self.path).file_stem().unwrap_or_default();
        Ok(match entry.passage.heading.is_empty() {
            true => format!("{}\n{}", name.to_string_lossy().replace(['-', '_'], " "), entry.whole_text()),
            false => entry.whole_text(),
        })
    }
}
