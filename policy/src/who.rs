//! How a policy names a set of callers.

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::caller::Caller;
use crate::yaml::{OneOrList, non_empty, present};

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
    /// Callers to leave out: one set, written like this one, or a list of sets.
    #[serde(deserialize_with = "except", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrList<Who>")]
    pub except: Vec<Who>,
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
            && !self.except.iter().any(|left_out| left_out.matches(caller))
    }

    /// Whether it may leave somebody out.
    pub(crate) fn is_narrowed(&self) -> bool {
        *self != Self::default()
    }

    /// Whether it surely has every caller that `other` has.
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
            && (self.except.iter())
                .all(|left_out| other.except.iter().any(|also| also.includes(left_out)))
    }
}

fn admits(wanted: &[String], held: &[String]) -> bool {
    wanted.is_empty() || held.iter().any(|value| wanted.contains(value))
}

fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u8>, D::Error> {
    match present::<D, u32>(input)?.map(u8::try_from) {
        Some(Ok(share @ 0..=100)) => Ok(Some(share)),
        _ => Err(D::Error::custom("a percent is from 0 to 100")),
    }
}

fn except<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Who>, D::Error> {
    let sets = OneOrList::<Who>::deserialize(input)?.into_vec();
    if sets.is_empty() || !sets.iter().all(Who::is_narrowed) {
        return Err(D::Error::custom(
            "this `except` names nobody: give it a field such as `groups`, or leave the key out",
        ));
    }
    if sets.iter().any(|set| !set.except.is_empty()) {
        return Err(D::Error::custom("an `except` can't have another inside it"));
    }
    Ok(sets)
}
