//! What a caller's token says beyond the caller's own fields.

use std::sync::Arc;

/// Conditions read these as `caller.claims`. They are never written to the audit log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Claims {
    /// The credential has none, as an API key has none.
    #[default]
    Empty,
    /// A JSON object.
    Json(Arc<str>),
    /// The caller is from an audit record.
    Unknown,
}
