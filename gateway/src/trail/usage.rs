//! Calls, errors, time and estimated tokens, summed over audit records.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::ser::{Serialize, SerializeMap, Serializer};
use toolward_policy::Kind;
use toolward_protocol::Category;

use crate::audit::{Decision, StoredRecord};

/// The usual rule of thumb for English. No tokenizer is run.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum By {
    Subject,
    Group,
    Tool,
    Client,
}

pub(crate) struct Usage {
    by: By,
    rows: BTreeMap<Key, Totals>,
    /// A caller may be in several groups, so this is not always the sum of the rows.
    pub(crate) total: Totals,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// `None` for callers with no group or client, and for a name that no upstream has.
    pub(crate) name: Option<String>,
    /// Of a subject or a client.
    pub(crate) issuer: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) calls: u64,
    pub(crate) refused: u64,
    failures: u64,
    pub(crate) duration_ms: f64,
    argument_bytes: u64,
    result_bytes: u64,
}

impl Usage {
    pub(crate) fn new(by: By) -> Self {
        Self {
            by,
            rows: BTreeMap::new(),
            total: Totals::default(),
        }
    }

    pub(crate) fn count(&mut self, record: &StoredRecord) {
        let Some((caller, more)) = record.caller.as_ref().zip(Totals::of(record)) else {
            return;
        };
        self.total.add(more);
        let mut add = |name: Option<&String>, issuer: Option<&String>| {
            let (name, issuer) = (name.cloned(), issuer.cloned());
            self.rows.entry(Key { name, issuer }).or_default().add(more);
        };
        let client = caller.client.as_ref();
        match self.by {
            By::Subject => add(Some(&caller.subject), Some(&caller.issuer)),
            By::Client => add(client, client.and(Some(&caller.issuer))),
            By::Tool => add(tool_of(record).as_ref(), None),
            By::Group if caller.groups.is_empty() => add(None, None),
            By::Group => {
                for group in BTreeSet::from_iter(&caller.groups) {
                    add(Some(group), None);
                }
            }
        }
    }

    /// The busiest first.
    pub(crate) fn rows(&self) -> Vec<(&Key, &Totals)> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(_, totals)| Reverse(totals.calls));
        rows
    }
}

/// Callers can make up names and URIs without end, so only a tool that was listed gets a row.
fn tool_of(record: &StoredRecord) -> Option<String> {
    let target = record.target()?;
    match target.kind {
        Kind::Tool => {
            (record.tool_digest.is_some() || Totals::is_served(record)).then(|| target.to_string())
        }
        Kind::Resource => Some(format!("{} (resources)", target.upstream)),
        Kind::Prompt => Some(format!("{} (prompts)", target.upstream)),
        Kind::Ask => None,
    }
}

impl Totals {
    /// A task's failure is recorded each time that it is read, and no more calls can fail than ran.
    pub(crate) fn errors(&self) -> u64 {
        self.failures.min(self.calls - self.refused)
    }

    pub(crate) fn argument_tokens(&self) -> u64 {
        self.argument_bytes.div_ceil(BYTES_PER_TOKEN)
    }

    pub(crate) fn result_tokens(&self) -> u64 {
        self.result_bytes.div_ceil(BYTES_PER_TOKEN)
    }

    fn is_served(record: &StoredRecord) -> bool {
        record.decision == Some(Decision::Allow) && !record.failed && !record.ahead
    }

    /// Reading a task is no call of its own, but it brings the result of the call that made the task.
    fn of(record: &StoredRecord) -> Option<Self> {
        let is_call = record.is_call();
        let reads_task = matches!(record.method.as_deref(), Some("tasks/get" | "tasks/result"));
        // A user who has yet to connect an account is no outage.
        let ran = record.decision == Some(Decision::Allow)
            && record.category != Some(Category::AuthRequired.name());
        let kept = record.arguments.map_or(0, |it| it.get().len() as u64);
        (is_call || reads_task && ran && record.upstream.is_some()).then(|| Self {
            calls: is_call.into(),
            refused: (!ran).into(),
            failures: (ran && record.failed).into(),
            duration_ms: (record.duration_ms.filter(|_| ran)).unwrap_or_default(),
            argument_bytes: record.arguments_bytes.unwrap_or(kept),
            result_bytes: record.result_bytes.unwrap_or_default(),
        })
    }

    fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.refused += more.refused;
        self.failures += more.failures;
        self.duration_ms += more.duration_ms;
        self.argument_bytes = self.argument_bytes.saturating_add(more.argument_bytes);
        self.result_bytes = self.result_bytes.saturating_add(more.result_bytes);
    }
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("calls", &self.calls)?;
        map.serialize_entry("refused", &self.refused)?;
        map.serialize_entry("errors", &self.errors())?;
        map.serialize_entry(
            "durationMs",
            &((self.duration_ms * 1000.0).round() / 1000.0),
        )?;
        map.serialize_entry("argumentTokens", &self.argument_tokens())?;
        map.serialize_entry("resultTokens", &self.result_tokens())?;
        map.end()
    }
}
