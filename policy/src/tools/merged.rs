//! Every entry that matches one tool, merged.

use std::borrow::Cow;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolward_protocol::tokens;

use super::ToolEntry;
use crate::condition::{EvaluationError, Expression, Facts};
use crate::masks::Masks;

/// How a call's arguments are checked. Of several entries, the strictest holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Arguments {
    /// Not at all.
    Unchecked,
    /// Against the tool's own schema.
    #[default]
    Schema,
    /// Against the schema, and with no keys that it doesn't declare.
    Strict,
}

pub struct ToolRules<'p> {
    pub rename: Option<&'p str>,
    pub description: Option<&'p str>,
    pub deprecated: Option<&'p str>,
    pub arguments: Arguments,
    pub max_result: Option<usize>,
    pub timeout: Option<Duration>,
    pub(crate) masks: Masks,
    set: Vec<&'p (String, Expression)>,
    idempotency: Option<&'p (Expression, Duration)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Idempotency {
    pub key: String,
    pub ttl: Duration,
}

/// A value that the call needs couldn't be worked out. The sentence is safe to show the caller.
#[derive(Debug, thiserror::Error)]
#[error("{what} can't be worked out for this call: {error}")]
pub struct Unevaluable {
    what: String,
    pub(crate) error: EvaluationError,
}

impl<'p> ToolRules<'p> {
    pub(crate) fn merge(entries: Vec<&'p ToolEntry>) -> Self {
        let entries = || entries.iter().copied();
        let mut set: Vec<_> = entries().flat_map(|entry| &entry.set).collect();
        set.sort_by_key(|(name, _)| name);
        set.dedup();
        Self {
            rename: entries().find_map(|entry| Some(entry.rename.as_ref()?.as_str())),
            description: entries().find_map(|entry| entry.description.as_deref()),
            deprecated: entries().find_map(|entry| entry.deprecated.as_deref()),
            arguments: entries()
                .filter_map(|entry| entry.arguments)
                .max()
                .unwrap_or_default(),
            masks: (entries().filter_map(|entry| entry.masks).max()).unwrap_or_default(),
            max_result: entries().filter_map(|entry| entry.max_result).min(),
            timeout: entries().filter_map(|entry| entry.timeout).min(),
            idempotency: entries().find_map(|entry| entry.idempotency.as_ref()),
            set,
        }
    }

    /// The arguments that the policy fills in. They are removed from the schema that clients see.
    pub fn set_names(&self) -> impl Iterator<Item = &'p str> {
        self.set.iter().map(|(name, _)| name.as_str())
    }

    /// Those of [`Self::set_names`] whose values are made from the caller's arguments.
    pub fn derived_names(&self) -> impl Iterator<Item = &'p str> {
        let derived = self.set.iter().filter(|(_, value)| value.reads_arguments);
        derived.map(|(name, _)| name.as_str())
    }

    /// The arguments with `set` applied. The other members keep their bytes.
    pub(crate) fn overwrite<'r>(
        &self,
        arguments: &'r str,
        facts: &Facts,
    ) -> Result<Cow<'r, str>, Unevaluable> {
        if self.set.is_empty() {
            return Ok(Cow::Borrowed(arguments));
        }
        // `USERID` is removed too, or a server that ignores case could prefer it to `userId`.
        let is_set = |key: &str| {
            self.set_names()
                .any(|name| toolward_protocol::same_but_for_case(name, &tokens::unescape(key)))
        };
        let kept = tokens::members(arguments)
            .filter(|(key, _)| !is_set(key))
            .map(|(key, value)| format!("\"{key}\":{value}"));
        let set = self
            .values(facts)?
            .into_iter()
            .map(|(name, value)| format!("{}:{value}", toolward_protocol::quote(name)));
        Ok(Cow::Owned(format!(
            "{{{}}}",
            kept.chain(set).collect::<Vec<_>>().join(",")
        )))
    }

    fn values(&self, facts: &Facts) -> Result<Vec<(&'p str, String)>, Unevaluable> {
        let value = |(name, expression): &'p (String, Expression)| match expression.json(facts) {
            Ok(json) => Ok((name.as_str(), json)),
            Err(error) => Err(Unevaluable {
                what: format!("The argument `{name}`"),
                error,
            }),
        };
        self.set.iter().copied().map(value).collect()
    }

    /// The key under which this call's result is kept, if the tool has an idempotency key.
    pub(crate) fn idempotency_of(&self, facts: &Facts) -> Result<Option<Idempotency>, Unevaluable> {
        let keyed = |(expression, ttl): &(Expression, Duration)| match expression.key(facts) {
            Ok(key) => Ok(Idempotency { key, ttl: *ttl }),
            Err(error) => Err(Unevaluable {
                what: "The idempotency key".into(),
                error,
            }),
        };
        self.idempotency.map(keyed).transpose()
    }
}

impl From<Unevaluable> for toolward_protocol::Refusal {
    fn from(unevaluable: Unevaluable) -> Self {
        Self::InvalidArgument(unevaluable.to_string())
    }
}
