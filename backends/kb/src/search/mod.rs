//! Finding passages: by keyword, by meaning, or by both and a reranker.

mod candidates;
mod relevance;
mod rerank;
pub(crate) mod score;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::freshness::Freshness;
use crate::milvus::Unavailable;
use crate::models::Models;
use crate::{Error, View};
use candidates::Candidate;
use score::{Scores, shown};

const NO_VECTORS: &str =
    "Searched by keyword only: there are no vectors. `toolward-kb index` makes them.";
const STORE_DOWN: &str =
    "Searched by keyword only: Milvus, which keeps the vectors, is unavailable.";
const JUST_CHANGED: &str =
    "A document has just changed, and is left out until it is indexed again.";
const NOTHING_RELEVANT: &str = "Nothing in the documents seems relevant to this question. keyword_search lists whatever shares a word with it.";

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
    /// Says so if nothing is relevant, or if the search was less than what was asked for.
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
    /// In a presentation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slide: Option<u32>,
    /// In a workbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
}

impl View {
    pub fn search(&self, search: &Search) -> Result<Found, Error> {
        let mut notices = Vec::new();
        let (mode, mut found) = self.gather(search, &mut notices)?;
        // Checked before ranking too, so that a file that is gone takes no other file's place.
        self.keep_current(&mut found, &mut notices);
        if let Method::Hybrid = search.method {
            let models = self.semantic.as_ref().map(|semantic| &semantic.models);
            let reranker = models.and_then(|models| models.reranker.as_deref());
            rerank::reorder(reranker, search.question, &mut found)?;
            let is_off_topic = |models: &Models| {
                relevance::is_off_topic(search.question, &found, self.passages(), models.baseline)
            };
            // A notice means that some of the documents were not searched by meaning.
            if notices.is_empty() && models.is_some_and(is_off_topic) {
                found.clear();
                notices.push(NOTHING_RELEVANT.to_owned());
            }
        }
        found.retain(|candidate| shown(candidate.score) as f32 >= search.min_score);
        found.truncate(search.limit);
        self.keep_current(&mut found, &mut notices);
        notices.dedup();
        Ok(Found {
            passages: found.iter().map(Candidate::hit).collect::<Result<_>>()?,
            mode,
            notice: (!notices.is_empty()).then(|| notices.join(" ")),
        })
    }

    /// The mode that ran, and its candidates, best first.
    fn gather(
        &self,
        search: &Search,
        notices: &mut Vec<String>,
    ) -> Result<(&'static str, Vec<Candidate<'_>>)> {
        let by_keywords = |filters| Ok(("keyword", self.by_keywords(search.question, filters)?));
        let unfiltered = Filters::new();
        let semantic = match (search.method, &self.semantic) {
            (Method::Keywords(filters), _) => return by_keywords(filters),
            (_, Some(semantic)) => semantic,
            (_, None) => {
                notices.push(NO_VECTORS.to_owned());
                return by_keywords(&unfiltered);
            }
        };
        let waiting = || -> usize {
            self.bases
                .iter()
                .map(|base| semantic.vectors.waiting(base).len())
                .sum()
        };
        let (mode, score): (_, fn(Scores) -> f32) = match search.method {
            Method::Meaning if waiting() == 0 => {
                ("vector", |scores| scores.meaning.unwrap_or(scores.keywords))
            }
            _ => ("hybrid", Scores::blend),
        };
        match self.by_both(search.question, semantic, score) {
            Ok(found) => {
                // The search may have found that some vectors are gone.
                if let count @ 1.. = waiting() {
                    notices.push(format!(
                        "Documents searched by keyword only, until they are embedded: {count}."
                    ));
                }
                Ok((mode, found))
            }
            Err(error) if error.is::<Unavailable>() => {
                tracing::warn!("searching by keyword only: {error:#}");
                notices.push(STORE_DOWN.to_owned());
                by_keywords(&unfiltered)
            }
            Err(error) => Err(error),
        }
    }

    /// Drops the passages whose file is no longer as it was indexed, or no longer the caller's to see.
    fn keep_current(&self, found: &mut Vec<Candidate>, notices: &mut Vec<String>) {
        let now = Freshness::new(&self.root);
        found.retain(|candidate| {
            let stamp = now.stamp(candidate.base, candidate.path);
            if stamp.is_some_and(|stamp| stamp != candidate.file.stamp) {
                notices.push(JUST_CHANGED.to_owned());
            }
            stamp == Some(candidate.file.stamp)
        });
    }
}

impl Candidate<'_> {
    fn hit(&self) -> Result<Hit> {
        let passage = self.base.index.entry(self.key)?.passage;
        Ok(Hit {
            text: passage.text,
            score: shown(self.score),
            uri: self.base.uri(self.path),
            kb_id: self.base.id.clone(),
            heading: passage.heading,
            page: passage.page,
            slide: passage.slide,
            sheet: passage.sheet,
        })
    }
}
