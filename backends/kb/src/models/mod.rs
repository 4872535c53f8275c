//! Which models a library uses.

mod baseline;
mod hub;
mod prefixes;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toolward_encoder::{Embedder, Reranker};

use crate::{Library, disk};
pub use baseline::Baseline;
pub use hub::Hub;
pub use prefixes::Prefixes;

const CHOICE_FILE: &str = "models.json";
/// How much of the end of the weights goes into a fingerprint. Any training changes every weight.
const SAMPLED_BYTES: u64 = 1 << 20;

pub struct Models {
    pub embedder: Box<dyn Embed>,
    pub reranker: Option<Box<dyn Rerank>>,
    /// Tells this embedder's vectors from another's. It is used as a file name.
    pub fingerprint: String,
    pub baseline: Baseline,
}

impl Models {
    /// About 0 for unrelated texts and 1 for equal ones, whatever the model.
    pub(crate) fn similarity(&self, cosine: f32) -> f32 {
        (cosine - self.baseline.cosine) / (1.0 - self.baseline.cosine)
    }
}

pub trait Embed: Send + Sync {
    fn name(&self) -> &str;
    fn dimension(&self) -> usize;
    /// A unit vector.
    fn embed_question(&self, text: &str) -> Result<Vec<f32>>;
    /// A unit vector.
    fn embed_passage(&self, text: &str) -> Result<Vec<f32>>;
}

pub trait Rerank: Send + Sync {
    fn name(&self) -> &str;
    /// The log of the odds that the passage answers the question.
    fn score(&self, question: &str, passage: &str) -> Result<f32>;
}

/// The models that `index` fetched, for `serve` to use.
#[derive(Deserialize, Serialize)]
pub struct Choice {
    pub embedder: Source,
    pub reranker: Option<Source>,
    /// Those that the operator gave, in place of the embedder's own.
    #[serde(default)]
    pub prefixes: Prefixes,
}

/// A model that is on this machine.
#[derive(Deserialize, Serialize)]
pub struct Source {
    /// What callers are told: the hub's name, or the folder's last part.
    name: String,
    /// Where to fetch the model again: the hub's name, or the folder's whole path.
    pub origin: String,
    folder: PathBuf,
}

impl Choice {
    pub fn saved(library: &Library) -> Result<Option<Self>> {
        disk::read_json(&library.state.join(CHOICE_FILE))
    }

    pub fn save(&self, library: &Library) -> Result<()> {
        disk::write_json(&library.state.join(CHOICE_FILE), self)
    }

    pub fn load(&self) -> Result<Models> {
        let reranker = self
            .reranker
            .as_ref()
            .map(|source| source.load(Reranker::load))
            .transpose()?;
        let prefixes = self.prefixes.clone().or(Prefixes::of(&self.embedder)?);
        let embedder = Prefixed {
            embedder: self.embedder.load_embedder()?,
            query: prefixes.query.unwrap_or_default(),
            passage: prefixes.passage.unwrap_or_default(),
        };
        let baseline =
            Baseline::measure(&embedder, reranker.as_ref().map(|reranker| reranker as _))?;
        tracing::debug!("unrelated texts score {baseline:?}");
        Ok(Models {
            fingerprint: self.embedder.fingerprint(&embedder.passage)?,
            baseline,
            embedder: Box::new(embedder),
            reranker: reranker.map(|reranker| Box::new(reranker) as _),
        })
    }
}

impl Source {
    pub fn load_embedder(&self) -> Result<Named<Embedder>> {
        self.load(Embedder::load)
    }

    fn load<M>(&self, load: fn(&Path) -> Result<M>) -> Result<Named<M>> {
        let model =
            load(&self.folder).with_context(|| format!("can't load the model {}", self.origin))?;
        Ok(Named {
            name: self.name.clone(),
            model,
        })
    }

    fn fingerprint(&self, passage_prefix: &str) -> Result<String> {
        let mut weights = File::open(self.folder.join("model.safetensors"))?;
        weights.seek(SeekFrom::Start(
            weights.metadata()?.len().saturating_sub(SAMPLED_BYTES),
        ))?;
        let mut sample = Vec::new();
        weights.read_to_end(&mut sample)?;
        let parts = [&sample, passage_prefix.as_bytes()];
        Ok(disk::digest(
            parts.into_iter().filter(|part| !part.is_empty()),
        ))
    }
}

/// A loaded model, and what callers are told that it is.
pub struct Named<M> {
    pub name: String,
    pub model: M,
}

struct Prefixed {
    embedder: Named<Embedder>,
    query: String,
    passage: String,
}

impl Embed for Prefixed {
    fn name(&self) -> &str {
        &self.embedder.name
    }

    fn dimension(&self) -> usize {
        self.embedder.model.dimension()
    }

    fn embed_question(&self, text: &str) -> Result<Vec<f32>> {
        Ok(self
            .embedder
            .model
            .embed(&[&self.query, text].concat())?
            .vector)
    }

    fn embed_passage(&self, text: &str) -> Result<Vec<f32>> {
        Ok(self
            .embedder
            .model
            .embed(&[&self.passage, text].concat())?
            .vector)
    }
}

impl Rerank for Named<Reranker> {
    fn name(&self) -> &str {
        &self.name
    }

    fn score(&self, question: &str, passage: &str) -> Result<f32> {
        self.model.score(question, passage)
    }
}
