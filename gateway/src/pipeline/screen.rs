//! What is done to traffic on its way through: redaction, and the cap on a result's size.

use std::borrow::Cow;

use toolward_policy::{Direction, Kind, Policy, Target, Verdict};
use toolward_protocol::{Frame, Json, Refusal, asks_in_error};

use super::arguments::Prepared;
use super::truncate::truncate;
use crate::audit::Record;

pub(super) fn redact<'a>(
    policy: &Policy,
    direction: Direction,
    target: Target<'_>,
    json: &'a str,
    record: &mut Record,
) -> Result<Cow<'a, str>, Refusal> {
    let redacted = policy.redact(direction, target, json);
    let kinds = Vec::from_iter(redacted.counts.keys().map(|kind| &**kind)).join(", ");
    for (kind, count) in redacted.counts {
        *record.redactions.entry(kind).or_default() += count;
    }
    let Some(rule) = redacted.blocked_by else {
        return Ok(redacted.text);
    };
    record.rule = Some(rule);
    Err(Refusal::Denied(match direction {
        Direction::Arguments => format!(
            "The request holds data that may not be sent ({kinds}). Take it out and try again."
        ),
        _ => format!(
            "The request ran, but its result holds data that may not be passed on ({kinds})."
        ),
    }))
}

/// A notification, or `None` if it may not be passed on.
pub(super) fn notice(
    policy: &Policy,
    target: Target<'_>,
    notice: Frame,
    record: &mut Record,
) -> Option<Frame> {
    let params = notice.params();
    let redacted = redact(policy, Direction::Results, target, params.text(), record).ok()?;
    if redacted == params.text() {
        return Some(notice);
    }
    // The token is the client's own, whatever it looks like.
    let token = params.get("progressToken").map(Json::text);
    Some(
        notice.with_params(
            &Json::new(&redacted)
                .edit()
                .put("progressToken", token)
                .finish(),
        ),
    )
}

/// An upstream's reply, as the client may have it.
pub(super) fn reply(
    policy: &Policy,
    call: &Prepared,
    reply: Frame,
    record: &mut Record,
) -> Result<Frame, Refusal> {
    let target = call.found.target();
    if let Some(name) = asks_in_error(&reply) {
        let mut ask = call.request();
        (ask.target, ask.definition) = (
            Target {
                kind: Kind::Ask,
                name,
                ..target
            },
            None,
        );
        if !matches!(policy.decide(&ask).verdict, Verdict::Allow(_)) {
            return Err(Refusal::Denied(format!(
                "The server needed {name}, which it may not ask for."
            )));
        }
    }
    let mut outcome = redact(
        policy,
        Direction::Results,
        target,
        reply.outcome().text(),
        record,
    )?;
    if let Some(limit) = call
        .rules(policy)
        .and_then(|rules| rules.max_result)
        .filter(|limit| reply.result().is_some() && outcome.len() > *limit)
    {
        let has_schema = call
            .found
            .definition()
            .is_some_and(|tool| Json::new(tool).get("outputSchema").is_some());
        if let Some(cut) = truncate(&outcome, limit, has_schema) {
            (outcome, record.truncated) = (cut.into(), true);
        }
    }
    if let Some(respelt) = call.found.respell(Json::new(&outcome)) {
        outcome = respelt.into();
    }
    Ok(match outcome {
        Cow::Owned(outcome) => reply.with_outcome(&outcome),
        Cow::Borrowed(_) => reply,
    })
}
