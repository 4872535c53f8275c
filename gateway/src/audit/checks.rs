//! What a record says of the policy's `checks`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolward_policy::Phase;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CheckRecord {
    pub(crate) name: Arc<str>,
    pub(crate) phase: Phase,
    pub(crate) outcome: CheckOutcome,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shadow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CheckOutcome {
    Allow,
    Deny,
    Rewrite,
    /// No answer, a late one or an undefined one.
    Error,
}

impl CheckOutcome {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Rewrite => "rewrite",
            Self::Error => "error",
        }
    }
}
