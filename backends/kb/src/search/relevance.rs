//! Whether anything that was found bears on the question. Some passage is always the nearest.
//!
//! The numbers were chosen on the tuning sets of `docs/knowledge-base.md`.

use super::candidates::Candidate;
use crate::models::Baseline;

/// A passage with this keyword score has about all of the question's terms.
const FULL_MATCH: f32 = 0.8;
/// So few words are a term to look up, such as an error code, which the models can't judge.
const TERM_WORDS: usize = 2;
const KEYWORDS_WEIGHT: f32 = 0.05;
const RERANKER_WEIGHT: f32 = 0.04;

/// The more passages there are, the nearer the nearest is by chance.
fn threshold(passages: usize) -> f32 {
    (0.27 + 0.04 * (passages as f32).ln()).min(0.52)
}

/// Says no only if both models have judged. Keywords can't tell an answer in other words from no
/// answer, and vectors alone refuse too many questions that have one.
pub(super) fn is_off_topic(
    question: &str,
    found: &[Candidate],
    passages: usize,
    baseline: Baseline,
) -> bool {
    let best =
        |value: fn(&Candidate) -> Option<f32>| found.iter().filter_map(value).reduce(f32::max);
    let Some(log_odds) = best(|candidate| candidate.log_odds) else {
        return found.is_empty();
    };
    let keywords = best(|candidate| Some(candidate.scores.keywords)).unwrap_or_default();
    let meaning = best(|candidate| candidate.scores.meaning).unwrap_or_default();
    let evidence =
        meaning + KEYWORDS_WEIGHT * keywords + RERANKER_WEIGHT * (log_odds - baseline.log_odds);
    let is_found_term = keywords >= FULL_MATCH && question.split_whitespace().count() <= TERM_WORDS;
    !is_found_term && evidence < threshold(passages)
}
