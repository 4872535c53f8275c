//! How a call ended, in words that tell its person no more than the reply told their client.
//!
//! A refusal's category was in that reply, so the words follow the category. A record's `rule` and
//! `cause` were not.

use std::borrow::Cow;

use toolward_policy::Policy;

use crate::audit::{Decision, StoredRecord};
use crate::controls::{blocks, built_in};
use crate::trail::with_case;

pub(super) struct Outcome {
    pub(super) label: &'static str,
    /// A class of the console's styles.
    pub(super) tone: &'static str,
    pub(super) reason: Option<Cow<'static, str>>,
}

impl Outcome {
    pub(super) fn of(record: &StoredRecord, policy: &Policy) -> Self {
        let is_allowed = record.decision == Some(Decision::Allow);
        let (label, tone) = match record.category {
            None if record.ahead => ("Sent", "plain"),
            None if !is_allowed => ("Cancelled", "plain"),
            None if !record.failed => ("Served", "good"),
            None | Some("DEPENDENCY_UNAVAILABLE" | "INTERNAL") => ("Failed", "warn"),
            Some("APPROVAL_REQUIRED" | "CONFIRMATION_REQUIRED") => ("Held", "warn"),
            Some("AUTH_REQUIRED") => ("Not connected", "warn"),
            Some(_) if is_allowed => ("Failed", "warn"),
            Some(_) => ("Refused", "bad"),
        };
        let reason = policy_message(record, policy).map(Cow::Owned);
        Self {
            label,
            tone,
            reason: reason.or_else(|| reason_for(record, is_allowed).map(Cow::Borrowed)),
        }
    }
}

fn reason_for(record: &StoredRecord, is_allowed: bool) -> Option<&'static str> {
    Some(match record.category {
        None if record.ahead => "It has no outcome yet.",
        None if record.failed => {
            "The server answered with an error, or your client cancelled the call."
        }
        None => return None,
        Some("PERMISSION_DENIED") if record.rule.as_deref() == Some(blocks::RULE) => {
            "An administrator had blocked you."
        }
        Some("DEPENDENCY_UNAVAILABLE") if record.sent == Some("no") => {
            "The server, or something else that the call needed, was unavailable. The call was not run."
        }
        Some("DEPENDENCY_UNAVAILABLE") => {
            "The server, or something else that the call needed, failed or was unavailable."
        }
        Some("INTERNAL") => "The gateway failed to handle it.",
        Some("RATE_LIMITED") => "A limit was reached. Try again later.",
        Some("AUTH_REQUIRED") => "It needed you to connect your own account at that server.",
        Some(_) if is_allowed => {
            "It was allowed, but the server turned it away or its answer was withheld."
        }
        // Unknown, hidden, withheld or switched off: one answer for all, as the client got.
        Some("NOT_FOUND") => "It doesn't exist, or you may not use it.",
        Some("APPROVAL_REQUIRED") => {
            "It needs a person's approval. Once it is approved, repeat the call with the same arguments."
        }
        Some("CONFIRMATION_REQUIRED") => "You were asked to confirm it.",
        Some(_) if record.rule.as_deref() == Some(built_in::DECLINED) => "You did not confirm it.",
        Some("INVALID_ARGUMENT") => "The request or its arguments were not valid.",
        Some("CONFLICT") => "It conflicts with an earlier call that had the same idempotency key.",
        Some(_) if record.approval_id.is_some() => {
            "It needed a person's approval, and was refused."
        }
        Some(_) => "The policy does not allow this call.",
    })
}

/// The `message` or the missing scope that the client was told of. The record has neither, so the
/// same policy must come to the same refusal, by the same rule.
fn policy_message(record: &StoredRecord, policy: &Policy) -> Option<String> {
    let was_policy = record.decision == Some(Decision::Deny)
        && record.category == Some("PERMISSION_DENIED")
        && record.approval_id.is_none()
        && record.policy_digest == Some(policy.digest());
    let rule = record.rule.as_deref().filter(|_| was_policy)?;
    let forecast = with_case(policy, record, None, |case| policy.forecast(case))?;
    let message = forecast.message.as_deref()?;
    (forecast.rule.as_deref() == Some(rule)).then(|| message.to_owned())
}
