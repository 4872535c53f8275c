//! The policy's `redact` entries, with what they find noted in an audit record.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use toolward_policy::{Caller, Direction, Policy, Target};
use toolward_protocol::Refusal;

use crate::audit::Record;

pub(crate) fn apply<'a>(
    policy: &Policy,
    caller: &Caller,
    direction: Direction,
    target: Target<'_>,
    json: &'a str,
    record: &mut Record,
) -> Result<Cow<'a, str>, Refusal> {
    let redacted = policy.redact_for(caller, direction, target, json);
    note(direction, redacted.counts, redacted.blocked_by, record)?;
    Ok(redacted.text)
}

/// Runs `search` on a service's rewrite of what was searched before. What is only flagged is found
/// both times, and counts once.
pub(crate) fn again<T>(record: &mut Record, search: impl FnOnce(&mut Record) -> T) -> T {
    let before = std::mem::take(&mut record.redactions);
    let outcome = search(record);
    note_at_least(before, record);
    outcome
}

pub(crate) fn note_at_least(counts: BTreeMap<Arc<str>, u64>, record: &mut Record) {
    for (kind, count) in counts {
        let recorded = record.redactions.entry(kind).or_default();
        *recorded = count.max(*recorded);
    }
}

/// Refuses if an entry has blocked the message.
pub(crate) fn note(
    direction: Direction,
    counts: BTreeMap<Arc<str>, u64>,
    blocked_by: Option<Arc<str>>,
    record: &mut Record,
) -> Result<(), Refusal> {
    for (kind, count) in &counts {
        *record.redactions.entry(kind.clone()).or_default() += count;
    }
    let Some(rule) = blocked_by else {
        return Ok(());
    };
    record.rule = Some(rule);
    let kinds = Vec::from_iter(counts.keys().map(|kind| &**kind)).join(", ");
    Err(Refusal::Denied(match direction {
        Direction::Arguments => format!(
            "The request holds data that may not be sent ({kinds}). Take it out and try again."
        ),
        _ => format!(
            "The request ran, but its result holds data that may not be passed on ({kinds})."
        ),
    }))
}
