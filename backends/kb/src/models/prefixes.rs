//! Some embedders are trained with a few fixed words before each question and each passage.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Source;
use crate::disk;

/// Where Sentence Transformers keeps a model's `prompts`.
pub(super) const FILE: &str = "config_sentence_transformers.json";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Prefixes {
    pub query: Option<String>,
    pub passage: Option<String>,
}

#[derive(Default, Deserialize)]
struct Config {
    prompts: Option<HashMap<String, Option<String>>>,
}

impl Prefixes {
    /// Takes from `other` what it lacks.
    pub fn or(self, other: Self) -> Self {
        Self {
            query: self.query.or(other.query),
            passage: self.passage.or(other.passage),
        }
    }

    /// What the model declares, or else what its family needs.
    pub(super) fn of(source: &Source) -> Result<Self> {
        let path = source.folder.join(FILE);
        let read = || {
            anyhow::Ok(
                disk::read(&path)?
                    .map(|bytes| serde_json::from_slice::<Config>(&bytes))
                    .transpose()?,
            )
        };
        let config = read().with_context(|| format!("can't read {}", path.display()))?;
        let prompts = config.unwrap_or_default().prompts.unwrap_or_default();
        // Saving a model that has no prompts writes empty ones.
        let prompt = |name: &str| prompts.get(name)?.clone().filter(|text| !text.is_empty());
        let declared = Self {
            query: prompt("query"),
            passage: ["document", "passage", "corpus"]
                .into_iter()
                .find_map(prompt),
        };
        Ok(declared.or(Self::by_name(&source.name)))
    }

    /// E5 and BGE give theirs only on their model cards.
    fn by_name(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let has = |wanted| {
            name.split(|c: char| !c.is_ascii_alphanumeric())
                .any(|word| word == wanted)
        };
        let (query, passage) = if has("e5") && !has("instruct") {
            ("query: ", "passage: ")
        } else if has("bge") && has("en") {
            (
                "Represent this sentence for searching relevant passages: ",
                "",
            )
        } else if has("bge") && has("zh") && !has("noinstruct") {
            ("为这个句子生成表示以用于检索相关文章：", "")
        } else {
            ("", "")
        };
        Self {
            query: Some(query.to_owned()),
            passage: Some(passage.to_owned()),
        }
    }
}
