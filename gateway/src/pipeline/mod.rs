//! A request's life. Every way in (Streamable HTTP, the old SSE transport, stdio) hands its frames
//! to [`Pipeline::accept`].
//!
//! A request that reaches an upstream goes through the stages, each made only from the one before:
//!
//! ```text
//! Resolved → Prepared → Authorized → Checked → Admitted → ActiveCall
//! ```
//!
//! `stages` runs the first five in order. Whatever an upstream wrote comes back through `deliver`.
//! `methods` has what each MCP method does with them.

mod active;
mod admit;
mod answer;
mod authorize;
mod check;
mod confirm;
mod deliver;
mod methods;
mod prepare;
mod receive;
mod resolve;
mod stages;

pub(crate) use self::methods::{ToolsPreview, preview_tools};
pub(crate) use self::receive::Pipeline;
