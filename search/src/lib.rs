//! Ranks MCP tools for a query, by keywords and by meaning. The crate does no I/O.
//!
//! An [`Index`] holds one upstream's tools, and all callers share it. It stores nothing about a
//! tool that depends on another tool. [`rank`] takes every statistic from the tools that its caller
//! may see, so the order of the results says nothing about the hidden ones.

mod english;
mod index;
mod query;
mod rank;
mod term;
mod tokens;
mod tool;
mod vector;

pub use english::is_stop_word;
pub use index::Index;
pub use rank::{Hit, Source, rank, rarity};
pub use tokens::{is_unspaced, parts};
pub use tool::Tool;
pub use vector::{normalized, similarity};
