//! A folder of documents, searchable by keyword and by meaning. Nothing here knows of MCP.
//!
//! A [`Library`] keeps an index in step with the folder. Callers never search it directly: they
//! take a [`View`], which holds only the knowledge bases that they may see, so no search, list,
//! read or count can touch any other knowledge base.

mod base;
mod disk;
mod extractor;
mod folder;
mod freshness;
mod index;
mod library;
mod memory;
mod milvus;
pub mod models;
mod search;
mod store;
mod vectors;
mod view;
mod watch;
pub mod web;

pub use extractor::Extractor;
pub use folder::{Caller, Problem};
pub use library::{Library, Progress};
pub use memory::{Moved, Note, Recalled};
pub use search::{Filters, Found, Hit, Method, Search};
pub use store::Store;
pub use view::{BaseSummary, Content, DocumentSummary, Stats, View};

/// Errors, sorted by who can fix them.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller can fix this error, and may read the message.
    #[error("{0}")]
    Refused(String),
    /// The operator can fix this error. The message may name paths, so it is for the log.
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}
