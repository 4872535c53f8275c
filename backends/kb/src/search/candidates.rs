//! The passages that keywords and meaning put forward.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Filters;
use super::score::Scores;
use crate::View;
use crate::base::{Base, Place};
use crate::index::Key;
use crate::index::keywords::Indexed;
use crate::index::ranking::Ranking;
use crate::library::Semantic;

/// How many candidates keyword search and vector search each put forward.
const CANDIDATES: usize = 50;

#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub(super) base: &'a Base,
    pub(super) path: &'a str,
    pub(super) file: &'a Indexed,
    pub(super) key: Key,
    pub(super) scores: Scores,
    /// What the caller is shown.
    pub(super) score: f32,
    /// What the reranker said, if it was asked.
    pub(super) log_odds: Option<f32>,
}

impl View {
    pub(super) fn by_keywords(
        &self,
        question: &str,
        filters: &Filters,
    ) -> Result<Vec<Candidate<'_>>> {
        let best = self.best_by_keywords(&self.ranking(question)?, filters)?;
        let scores = |(place, keywords)| {
            (
                place,
                Scores {
                    keywords,
                    meaning: None,
                },
            )
        };
        self.candidates(best.into_iter().map(scores), Scores::blend)
    }

    /// The best passages by keyword and the best by meaning, each scored by both, in the order
    /// of `score`.
    pub(super) fn by_both(
        &self,
        question: &str,
        semantic: &Semantic,
        score: fn(Scores) -> f32,
    ) -> Result<Vec<Candidate<'_>>> {
        let Semantic { models, vectors } = semantic;
        let ranking = self.ranking(question)?;
        let mut found = BTreeMap::<Place, Scores>::new();
        for (place, keywords) in self.best_by_keywords(&ranking, &Filters::new())? {
            found.entry(place).or_default().keywords = keywords;
        }
        let (vector, also) = (
            models.embedder.embed_question(question)?,
            Vec::from_iter(found.keys().copied()),
        );
        let mut unscored = BTreeMap::<usize, Vec<Key>>::new();
        for (place, cosine) in vectors.nearest(&self.bases, &vector, CANDIDATES, &also)? {
            if !found.contains_key(&place) {
                unscored.entry(place.base).or_default().push(place.key);
            }
            found.entry(place).or_default().meaning = Some(models.similarity(cosine));
        }
        for (base, keys) in unscored {
            for (key, keywords) in ranking.among(&self.bases[base].index, &keys)? {
                found.entry(Place { base, key }).or_default().keywords = keywords;
            }
        }
        self.candidates(found, score)
    }

    fn ranking(&self, question: &str) -> Result<Ranking<'_>> {
        Ranking::new(question, self.bases.iter().map(|base| &*base.index))
    }

    fn best_by_keywords(&self, ranking: &Ranking, filters: &Filters) -> Result<Vec<(Place, f32)>> {
        let mut found = Vec::new();
        for (base, index) in self.bases.iter().map(|base| &base.index).enumerate() {
            let best = ranking.best(index, filters, CANDIDATES)?.into_iter();
            found.extend(best.map(|(key, score)| (Place { base, key }, score)));
        }
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.truncate(CANDIDATES);
        Ok(found)
    }

    fn candidates(
        &self,
        scored: impl IntoIterator<Item = (Place, Scores)>,
        score: fn(Scores) -> f32,
    ) -> Result<Vec<Candidate<'_>>> {
        let mut found = Vec::new();
        for (Place { base, key }, scores) in scored {
            let base = &*self.bases[base];
            let (path, file) = base.index.file(key)?;
            found.push(Candidate {
                base,
                path,
                file,
                key,
                scores,
                score: score(scores),
                log_odds: None,
            });
        }
        found.retain(|candidate| candidate.score > 0.0);
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(found)
    }
}
