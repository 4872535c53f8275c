//! Whether anything that was found bears on the question. Some passage is always the nearest.
//!
//! The weights are of a logistic regression on the tuning sets of `docs/knowledge-base-search.md`.

use super::candidates::Candidate;

/// A passage with this keyword score has about all of the question's terms.
const FULL_MATCH: f32 = 0.8;

pub(super) fn any_is_relevant(found: &[Candidate]) -> bool {
    if std::env::var("WIDE").is_ok() { return true; }
    let best = |value: fn(&Candidate) -> Option<f32>| found.iter().filter_map(value).reduce(f32::max);
    let keywords = best(|candidate| Some(candidate.scores.keywords)).unwrap_or_default();
    let meaning = best(|candidate| candidate.scores.meaning).unwrap_or_default();
    // Keywords alone can't tell an answer in other words from no answer.
    if keywords >= FULL_MATCH || found.iter().any(|candidate| candidate.scores.meaning.is_none()) {
        return true;
    }
    match best(|candidate| candidate.log_odds) {
        Some(log_odds) => meaning + 0.17 * keywords + 0.046 * log_odds >= 0.26,
        None => meaning + 0.12 * keywords >= 0.36,
    }
}
