//! Finding passages: by keyword, by meaning, or by both and a reranker.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::index::Key;
use crate::index::ranking::Ranking;
use crate::index::vectors::Probe;
use crate::library::{Base, Semantic};
use crate::models::Rerank;
use crate::{Error, View};

/// How many candidates keyword search and vector search each put forward, to be scored by both.
const CANDIDATES: usize = 50;
/// The vector score's share of a blended score. Scores are blended, not ranks: keyword search ranks
/// some passage first even when the answer is in another language, but scores it low.
const MEANING_SHARE: f32 = 0.7;
/// The reranker costs a hundred times the rest, so it is asked only about close calls: the
/// passages within this much of the best score, and at most [`MAX_RERANKED`] of them.
const CLOSE_CALL: f32 = 0.15;
const MAX_RERANKED: usize = 10;
/// Reranking stops once the reranker gives a passage odds of nine to one. This is their log.
const CONVINCED: f32 = 2.2;

/// Front matter fields, each with the value, or any of the list of values, that it must have.
pub type Filters = serde_json::Map<String, serde_json::Value>;

pub struct Search<'a> {
    pub question: &'a str,
    pub method: Method<'a>,
    pub limit: usize,
    pub min_score: f32,
}

/// A method that needs a model falls back to keywords if there is no model.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    Keywords(&'a Filters),
    Meaning,
    Hybrid,
}

#[derive(Debug, JsonSchema, Serialize)]
pub struct Found {
    /// Best first.
    pub passages: Vec<Hit>,
    /// The search that ran: keyword, vector or hybrid.
    pub mode: &'static str,
    /// Says so if the search was less than what was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub text: String,
    /// From 0 to 1; higher is better.
    pub score: f64,
    /// The document, to read as a resource.
    pub uri: String,
    pub kb_id: String,
    /// The headings above the passage.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(default)]
    pub heading: String,
    /// In a PDF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<u32>,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    base: &'a Base,
    key: Key,
    score: f32,
}

impl View {
    pub fn search(&self, search: &Search) -> Result<Found, Error> {
        let Search {
            question, limit, ..
        } = *search;
        let waiting = self.semantic.as_ref().map(|semantic| {
            self.bases
                .iter()
                .map(|base| semantic.waiting(base).len())
                .sum()
        });
        let (mode, mut found) = match (search.method, &self.semantic) {
            (Method::Keywords(filters), _) => {
                ("keyword", self.by_keywords(question, filters, limit)?)
            }
            (_, None) => (
                "keyword",
                self.by_keywords(question, &Filters::new(), limit)?,
            ),
            (Method::Meaning, Some(semantic)) if waiting == Some(0) => {
                ("vector", self.by_meaning(question, semantic)?)
            }
            (_, Some(semantic)) => ("hybrid", self.by_both(question, semantic)?),
        };
        found.retain(|candidate| {
            candidate.score > 0.0 && shown(candidate.score) as f32 >= search.min_score
        });
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        let reranker = self
            .semantic
            .as_ref()
            .and_then(|semantic| semantic.models.reranker.as_deref());
        if let (Method::Hybrid, Some(reranker)) = (search.method, reranker) {
            rerank(reranker, question, &mut found)?;
        }
        Ok(Found {
            passages: found
                .iter()
                .take(limit)
                .map(Candidate::hit)
                .collect::<Result<_>>()?,
            mode,
            notice: notice(search.method, waiting),
        })
    }

    fn by_keywords(
        &self,
        question: &str,
        filters: &Filters,
        limit: usize,
    ) -> Result<Vec<Candidate<'_>>> {
        let ranking = self.ranking(question)?;
        let mut found = Vec::new();
        for base in &self.bases {
            let best = ranking.best(&base.index, filters, limit)?;
            found.extend(
                best.into_iter()
                    .map(|(key, score)| Candidate { base, key, score }),
            );
        }
        Ok(found)
    }

    fn by_meaning(&self, question: &str, semantic: &Semantic) -> Result<Vec<Candidate<'_>>> {
        let probe = Probe::new(&*semantic.models.embedder, question)?;
        let mut found = Vec::new();
        for base in &self.bases {
            let nearest = highest(semantic.similarities(base, &probe));
            found.extend(
                nearest
                    .into_iter()
                    .map(|(key, score)| Candidate { base, key, score }),
            );
        }
        Ok(found)
    }

    /// The best passages by keyword and the best by meaning, each scored by both. A passage that
    /// has no vectors yet keeps its keyword score.
    fn by_both(&self, question: &str, semantic: &Semantic) -> Result<Vec<Candidate<'_>>> {
        let probe = Probe::new(&*semantic.models.embedder, question)?;
        let ranking = self.ranking(question)?;
        let mut found = Vec::new();
        for base in &self.bases {
            let cosines = semantic.similarities(base, &probe);
            let mut keywords =
                BTreeMap::from_iter(ranking.best(&base.index, &Filters::new(), CANDIDATES)?);
            let nearest: Vec<Key> = highest(cosines.clone())
                .into_iter()
                .map(|(key, _)| key)
                .collect();
            keywords.extend(ranking.among(&base.index, &nearest)?);
            for key in nearest {
                keywords.entry(key).or_insert(0.0);
            }
            found.extend(keywords.into_iter().map(|(key, keywords)| {
                let cosine = cosines
                    .binary_search_by_key(&key, |(key, _)| *key)
                    .map(|at| cosines[at].1);
                let score = cosine.map_or(keywords, |cosine| blend(cosine, keywords));
                Candidate { base, key, score }
            }));
        }
        Ok(found)
    }

    fn ranking(&self, question: &str) -> Result<Ranking<'_>> {
        Ranking::new(question, self.bases.iter().map(|base| &*base.index))
    }
}

/// `waiting` is how many documents have no vectors, if there is a model.
fn notice(method: Method, waiting: Option<usize>) -> Option<String> {
    match (method, waiting) {
        (Method::Keywords(_), _) | (_, Some(0)) => None,
        (_, None) => Some(
            "Searched by keyword only: there are no vectors. `toolward-kb index` makes them."
                .to_owned(),
        ),
        (_, Some(count)) => Some(format!(
            "Documents searched by keyword only, until they are embedded: {count}."
        )),
    }
}

fn highest(mut scored: Vec<(Key, f32)>) -> Vec<(Key, f32)> {
    if scored.len() > CANDIDATES {
        scored.select_nth_unstable_by(CANDIDATES, |a, b| b.1.total_cmp(&a.1));
        scored.truncate(CANDIDATES);
    }
    scored
}

/// Reorders the close calls at the head of `found`. The scores stay in their places, so that they
/// still descend, and mean the same whether or not the reranker ran.
fn rerank(reranker: &dyn Rerank, question: &str, found: &mut [Candidate]) -> Result<()> {
    let floor = found.first().map_or(0.0, |best| best.score - CLOSE_CALL);
    let close: Vec<Candidate> = found
        .iter()
        .copied()
        .take(MAX_RERANKED)
        .take_while(|next| next.score >= floor)
        .collect();
    if close.len() < 2 {
        return Ok(());
    }
    let mut judged = Vec::new();
    for candidate in close {
        let passage = candidate.base.index.passage(candidate.key)?;
        let odds = reranker.score(question, &crate::index::chunks::with_heading(&passage))?;
        judged.push((odds, candidate));
        if odds >= CONVINCED {
            break;
        }
    }
    judged.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (place, (_, candidate)) in found.iter_mut().zip(judged) {
        *place = Candidate {
            score: place.score,
            ..candidate
        };
    }
    Ok(())
}

impl Candidate<'_> {
    fn hit(&self) -> Result<Hit> {
        let (path, _) = self.base.index.file(self.key)?;
        let passage = self.base.index.passage(self.key)?;
        Ok(Hit {
            text: passage.text,
            score: shown(self.score),
            uri: self.base.uri(path),
            kb_id: self.base.id.clone(),
            heading: passage.heading,
            page: passage.page,
        })
    }
}

pub(crate) fn blend(cosine: f32, keywords: f32) -> f32 {
    MEANING_SHARE * cosine + (1.0 - MEANING_SHARE) * keywords
}

/// Between 0 and 1, to three places.
pub(crate) fn shown(score: f32) -> f64 {
    (f64::from(score.clamp(0.0, 1.0)) * 1000.0).round() / 1000.0
}
