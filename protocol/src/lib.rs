//! MCP as Toolward reads and writes it. The crate does no I/O and has no runtime.
//!
//! `wire` has JSON text, frames, event streams and refusals. `revision` has all that differs
//! between protocol revisions.

mod kind;
mod revision;
mod wire;

pub use kind::Kind;
pub use revision::*;
pub use wire::*;
