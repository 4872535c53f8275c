//! Where the documents' vectors are kept. They can all be made again from the documents.

pub(crate) mod chunks;
mod disk;
mod milvus;
pub(crate) mod milvus_rows;
pub(crate) mod quantized;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::Store;
use crate::base::{Base, Place};
use crate::index::keywords::Indexed;
use crate::models::Models;
use chunks::Rows;

/// The vectors that one embedder made. Other processes may use the same store.
pub(crate) trait VectorStore: Send + Sync {
    /// The files that have text, and no vectors that this process knows of. Does no I/O.
    fn waiting<'a>(&self, base: &'a Base) -> Vec<&'a Indexed>;

    /// Finds the vectors that an earlier run or another process has stored.
    fn look_up(&self, bases: &[Arc<Base>]) -> Result<()>;

    /// Stores the rows, and returns true. If the file has vectors by now, it reads no row.
    fn insert(&self, base: &Base, file: &Indexed, rows: Rows) -> Result<bool>;

    /// Gives up the vectors of documents that are gone. `bases` is all that there are.
    fn sweep(&self, bases: &[Arc<Base>]) -> Result<()>;

    /// The cosines of about `limit` nearest passages of these bases, and of those in `also` that
    /// have vectors.
    fn nearest(
        &self,
        bases: &[Arc<Base>],
        question: &[f32],
        limit: usize,
        also: &[Place],
    ) -> Result<Vec<(Place, f32)>>;
}

pub(crate) fn open(store: &Store, state: &Path, models: &Models) -> Box<dyn VectorStore> {
    match store {
        Store::Embedded => Box::new(disk::DiskVectors::new(state, models)),
        Store::Milvus(client) => Box::new(milvus::MilvusVectors::new(client, models)),
    }
}
