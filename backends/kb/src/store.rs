//! Where vectors and notes are kept.

use std::sync::Arc;

use anyhow::Result;

use crate::milvus::Milvus;

#[derive(Clone)]
pub enum Store {
    /// In the state folder.
    Embedded,
    Milvus(Arc<Milvus>),
}

impl Store {
    /// `address` is `embedded` or Milvus's URL. Connects to nothing yet.
    pub fn new(address: &str, milvus_token: Option<&str>) -> Result<Self> {
        Ok(match address {
            "embedded" => Self::Embedded,
            url => Self::Milvus(Arc::new(Milvus::new(url, milvus_token)?)),
        })
    }

    /// What callers are told.
    pub(crate) fn description(&self) -> &'static str {
        match self {
            Self::Embedded => "tantivy and 8-bit vectors, on disk",
            Self::Milvus(_) => "tantivy on disk, and vectors in Milvus",
        }
    }
}
