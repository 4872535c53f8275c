//! Who is calling, and how a policy names groups of callers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::claims::Claims;
use crate::yaml::{non_empty, present};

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

    /// Whether the caller can go back to its issuer for more scopes.
    pub fn can_step_up(&self) -> bool {
        self.issuer != Self::KEY_ISSUER && self.issuer != Self::ANONYMOUS_ISSUER
    }

    /// The caller's percentile, 0 to 99. Every process computes the same number, so raising a
    /// `percent` keeps the callers that it already had.
    fn percentile(&self) -> u8 {
        let digest = ring::digest::digest(&ring::digest::SHA256, self.id().as_bytes());
        digest.as_ref().iter().fold(0, |rest, &byte| {
            ((u16::from(rest) * 256 + u16::from(byte)) % 100) as u8
        })
    }
}

/// A set of callers: those who have any one value of each field that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Who {
    /// Subjects, from any issuer unless `issuers` is given too.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<String>,
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// An OAuth caller who lacks only one of these is asked to get it.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<String>,
    /// OAuth client ids.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<String>,
    /// OAuth issuers, `toolward:key` or `toolward:anonymous`. With several OAuth issuers, an allow, an approver and `admin.who` need it.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Vec::is_empty")]
    pub issuers: Vec<String>,
    /// A stable share of the callers that the other fields name, from 0 to 100.
    #[serde(deserialize_with = "percent", skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub percent: Option<u8>,
}

impl Who {
    pub fn matches(&self, caller: &Caller) -> bool {
        admits(&self.scopes, &caller.scopes) && self.matches_but_for_scopes(caller)
    }

    /// Whether it picks callers by who they are, and not only by their client or scopes.
    pub fn names_people(&self) -> bool {
        !(self.subjects.is_empty() && self.groups.is_empty() && self.tenants.is_empty())
    }

    pub(crate) fn matches_but_for_scopes(&self, caller: &Caller) -> bool {
        admits(&self.subjects, std::slice::from_ref(&caller.subject))
            && admits(&self.groups, &caller.groups)
            && admits(&self.tenants, caller.tenant.as_slice())
            && admits(&self.clients, caller.client.as_slice())
            && admits(&self.issuers, std::slice::from_ref(&caller.issuer))
            && self.percent.is_none_or(|share| caller.percentile() < share)
    }
}

fn admits(wanted: &[String], held: &[String]) -> bool {
    wanted.is_empty() || held.iter().any(|value| wanted.contains(value))
}

fn percent<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<u8>, D::Error> {
    match present::<D, u32>(input)?.map(u8::try_from) {
        Some(Ok(share @ 0..=100)) => Ok(Some(share)),
        _ => Err(serde::de::Error::custom("a percent is from 0 to 100")),
    }
}

impl Who {
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let within = |wide: &[String], narrow: &[String]| {
            wide.is_empty() || !narrow.is_empty() && narrow.iter().all(|value| wide.contains(value))
        };
        within(&self.subjects, &other.subjects)
            && within(&self.groups, &other.groups)
            && within(&self.scopes, &other.scopes)
            && within(&self.tenants, &other.tenants)
            && within(&self.clients, &other.clients)
            && within(&self.issuers, &other.issuers)
            && self.percent.unwrap_or(100) >= other.percent.unwrap_or(100)
    }
}
