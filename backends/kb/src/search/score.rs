//! One scale, from 0 to 1, for passages and notes.

/// Scores are blended, not ranks: keyword search ranks some passage first even when the answer is
/// in another language, but scores it low.
const MEANING_SHARE: f32 = 0.8;

#[derive(Clone, Copy, Default)]
pub(crate) struct Scores {
    pub(crate) keywords: f32,
    /// `None` for a text that has no vectors.
    pub(crate) meaning: Option<f32>,
}

impl Scores {
    pub(crate) fn blend(self) -> f32 {
        let both = |meaning: f32| MEANING_SHARE * meaning + (1.0 - MEANING_SHARE) * self.keywords;
        self.meaning.map_or(self.keywords, both)
    }
}

/// Between 0 and 1, to three places.
pub(crate) fn shown(score: f32) -> f64 {
    (f64::from(score.clamp(0.0, 1.0)) * 1000.0).round() / 1000.0
}
