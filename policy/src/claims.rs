//! What a caller's token says beyond the caller's own fields.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

/// Conditions read these as `caller.claims`. They are never written to the audit log.
///
/// `==` and the hash look only at the variant. Some claims, such as `jti`, change with each token,
/// and a caller with a new token keeps its connections, children and lists. To compare what two
/// tokens say, use [`Self::json`].
#[derive(Clone, Default)]
pub enum Claims {
    /// The credential has none, as an API key has none.
    #[default]
    Empty,
    /// A JSON object.
    Json(Arc<str>),
    /// The credential has claims, but the gateway doesn't have them. A condition that reads one
    /// can't be evaluated, so no deny mistakes them for absent.
    Unavailable,
    /// The caller is from an audit record.
    Unknown,
}

impl Claims {
    /// In bytes of JSON. A condition parses the claims each time that it is evaluated.
    const LARGEST: usize = 32 << 10;

    /// The claims of a token, or [`Self::Unavailable`] if they are too large.
    pub fn of(object: &serde_json::Map<String, serde_json::Value>) -> Self {
        match serde_json::to_string(object) {
            Ok(json) if json.len() <= Self::LARGEST => Self::Json(json.into()),
            _ => Self::Unavailable,
        }
    }

    pub fn json(&self) -> Option<&str> {
        match self {
            Self::Json(json) => Some(json),
            _ => None,
        }
    }
}

impl PartialEq for Claims {
    fn eq(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other)
    }
}

impl Eq for Claims {}

impl Hash for Claims {
    fn hash<H: Hasher>(&self, state: &mut H) {
        discriminant(self).hash(state);
    }
}

/// Claims may be personal, so a log gets none of them.
impl std::fmt::Debug for Claims {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Claims")
    }
}
