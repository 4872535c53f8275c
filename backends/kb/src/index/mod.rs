//! The keyword index on disk, which also holds the passages. It can be rebuilt from the documents.

pub(crate) mod keywords;
pub(crate) mod ranking;
pub(crate) mod terms;

use serde::{Deserialize, Serialize};
use toolward_documents::Passage;

/// A passage as it is stored.
#[derive(Deserialize, Serialize)]
pub(crate) struct Entry {
    pub(crate) passage: Passage,
    /// A document's first passage has the `description` from its front matter.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) description: String,
}

impl Entry {
    pub(crate) fn whole_text(&self) -> String {
        let parts = [&self.passage.heading, &self.description, &self.passage.text];
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        Vec::from_iter(parts.map(String::as_str)).join("\n")
    }
}

/// Names a passage within its knowledge base.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Key {
    pub(crate) document: u32,
    pub(crate) passage: u32,
}

impl From<Key> for u64 {
    fn from(key: Key) -> Self {
        u64::from(key.document) << 32 | u64::from(key.passage)
    }
}

impl From<u64> for Key {
    fn from(packed: u64) -> Self {
        Self {
            document: (packed >> 32) as u32,
            passage: packed as u32,
        }
    }
}
