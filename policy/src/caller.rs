//! Who is calling.

use serde::{Deserialize, Serialize};

use crate::claims::Claims;

/// A signed-in caller, as the transport established it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    pub subject: String,
    pub issuer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// Whether `client` is an id that the client made for itself, and so could change at any time.
    #[serde(skip)]
    pub client_is_unlisted: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// For people to read. A user may be able to choose the name and the email, so neither grants anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    #[serde(skip)]
    pub claims: Claims,
}

impl Caller {
    /// The issuer of callers who sign in with an API key.
    pub const KEY_ISSUER: &str = "toolward:key";
    /// The issuer of the caller that a request with no credential becomes.
    pub const ANONYMOUS_ISSUER: &str = "toolward:anonymous";

    /// The scope of a key with which its subject confirms calls in a browser.
    pub const CONFIRM_SCOPE: &str = "toolward:confirm";

    /// Only a key counts, since a client can choose a token's scopes.
    pub fn has_confirming_key(&self) -> bool {
        self.issuer == Self::KEY_ISSUER
            && self.scopes.iter().any(|scope| scope == Self::CONFIRM_SCOPE)
    }

    /// Issuer plus subject. The issuer's length comes first, so no two callers share an id.
    pub fn id(&self) -> String {
        [
            &self.issuer.len().to_string(),
            ":",
            &self.issuer,
            ":",
            &self.subject,
        ]
        .concat()
    }

    /// Whether an OAuth issuer vouches for the caller, who then has claims and can go back for more scopes.
    pub fn has_token(&self) -> bool {
        self.issuer != Self::KEY_ISSUER && self.issuer != Self::ANONYMOUS_ISSUER
    }

    /// The caller's percentile, 0 to 99. Every process computes the same number, so raising a
    /// `percent` keeps the callers that it already had.
    pub(crate) fn percentile(&self) -> u8 {
        let digest = ring::digest::digest(&ring::digest::SHA256, self.id().as_bytes());
        digest.as_ref().iter().fold(0, |rest, &byte| {
            ((u16::from(rest) * 256 + u16::from(byte)) % 100) as u8
        })
    }
}
