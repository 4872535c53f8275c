//! Whether anything that was found bears on the question. Some passage is always the nearest.
//!
//! The weights are of a logistic regression on the tuning sets of `docs/knowledge-base.md`.

use super::candidates::Candidate;
use crate::models::Baseline;

/// A passage with this keyword score has about all of the question's terms.
const FULL_MATCH: f32 = 0.8;
const KEYWORDS_WEIGHT: f32 = 0.14;
const RERANKER_WEIGHT: f32 = 0.07;

/// The more passages there are, the nearer the nearest is by chance. This is about what one
/// off-topic question in ten gets, up to the level that refuses one answerable question in a hundred.
fn threshold(passages: usize) -> f32 {
    (0.3 + 0.075 * (passages as f32).ln()).min(0.65)
}

/// Says no only if both models have judged. Keywords can't tell an answer in other words from no
/// answer, and vectors alone refuse too many questions that have one.
pub(super) fn any_is_relevant(found: &[Candidate], passages: usize, baseline: Baseline) -> bool {
    let best =
        |value: fn(&Candidate) -> Option<f32>| found.iter().filter_map(value).reduce(f32::max);
    let has_vectors = found
        .iter()
        .all(|candidate| candidate.scores.meaning.is_some());
    let Some(log_odds) = best(|candidate| candidate.log_odds).filter(|_| has_vectors) else {
        return !found.is_empty();
    };
    let keywords = best(|candidate| Some(candidate.scores.keywords)).unwrap_or_default();
    let meaning = best(|candidate| candidate.scores.meaning).unwrap_or_default();
    let evidence =
        meaning + KEYWORDS_WEIGHT * keywords + RERANKER_WEIGHT * (log_odds - baseline.log_odds);
    keywords >= FULL_MATCH || evidence >= threshold(passages)
}
