//! The search indexes on disk. They can all be rebuilt from the documents.

pub(crate) mod chunks;
pub(crate) mod keywords;
pub(crate) mod ranking;
pub(crate) mod terms;
pub(crate) mod vectors;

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
