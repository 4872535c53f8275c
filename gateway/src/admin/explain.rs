//! Why a request was refused: what its audit record says, and what the policy in force makes of it.

use http::StatusCode;
use serde_json::{Value, json};
use toolward_policy::{Kind, Phase};
use toolward_protocol::{Json, object};

use super::reply::{Answer, Reply};
use super::tools;
use crate::audit::{CheckOutcome, CheckRecord, Decision, Filter, StoredRecord};
use crate::catalog::pins;
use crate::config;
use crate::controls::{blocks, built_in, switches};
use crate::gateway::Gateway;
use crate::snapshot::Snapshot;
use crate::trail;

pub(super) async fn request(gateway: &Gateway, id: String) -> Answer {
    let filter = Filter {
        request_id: Some(id),
        ..Filter::default()
    };
    // The request's final audit record comes after any record that was written ahead of the call.
    let line = trail::search(gateway, 1, filter, trail::Depth::ById)
        .await
        .map_err(super::trail::unanswered)?
        .entries
        .pop();
    let line = line.ok_or_else(|| {
        let message =
            "No record has this request id, in this replica's log or among the others' latest.";
        Reply::error(StatusCode::NOT_FOUND, message)
    })?;
    let entry = StoredRecord::parse(line.as_bytes()).map_err(Reply::broken)?;
    let policy = by_policy(&gateway.snapshot(), &entry).await;
    let reason = by_a_control(&entry, Json::new(&line), policy.as_ref());
    let mut reason = reason.unwrap_or_else(|| by_outcome(&entry));
    let has_rewritten = |check: &&CheckRecord| {
        (check.phase, check.outcome, check.shadow)
            == (Phase::Arguments, CheckOutcome::Rewrite, false)
    };
    if let Some(check) = entry.checks.iter().rfind(has_rewritten) {
        reason += &format!(
            " The arguments are as the check `{}` rewrote them, not as the caller sent them.",
            check.name
        );
    }
    let body = object()
        .set_string("reason", &reason)
        .put("policy", policy.map(|policy| policy.to_string()))
        .set("entry", &line);
    Ok(Reply::raw(body.finish()))
}

/// `None` for a request that never reached the policy.
async fn by_policy(snapshot: &Snapshot, entry: &StoredRecord<'_>) -> Option<Value> {
    let (policy, target) = (&snapshot.policy, entry.target()?);
    let tool = match target.kind {
        Kind::Tool => tools::find(snapshot, &target.to_string())
            .await
            .ok()
            .flatten(),
        _ => None,
    };
    let definition = tool.as_ref().map(|tool| &*tool.entry().text);
    let (forecast, entries) = trail::with_case(policy, entry, definition, |case| {
        (policy.forecast(case), json!(policy.explain(case)))
    })?;
    Some(json!({
        "file": config::shown(&snapshot.config.policy_file),
        "changed": entry.policy_digest != Some(policy.digest()),
        "outcome": forecast.outcome,
        "rule": forecast.rule,
        "message": forecast.message,
        "entries": entries,
    }))
}

/// For a request that the rules let through, or never saw, and that something else stopped.
fn by_a_control(entry: &StoredRecord, record: Json<'_>, policy: Option<&Value>) -> Option<String> {
    if entry.category.is_none() {
        let was_cut = entry.failed && record.get("truncated").is_some();
        return was_cut.then(|| {
            "It ran, and its result was an error or became one when `max_result` cut it.".into()
        });
    }
    let rule = entry.rule.as_deref()?;
    let is_refusal = |check: &&CheckRecord| {
        *check.name == *rule
            && !check.shadow
            && matches!(check.outcome, CheckOutcome::Deny | CheckOutcome::Error)
    };
    if let Some(check) = entry.checks.iter().rev().find(is_refusal) {
        let what = match check.phase {
            Phase::Arguments => "its arguments",
            Phase::Results => "its result, after it had run",
        };
        return Some(match check.outcome {
            CheckOutcome::Deny => format!("The service of the check `{rule}` refused {what}."),
            _ => format!("The service of the check `{rule}` gave no usable answer about {what}."),
        });
    }
    let notes = policy.and_then(|policy| policy["entries"].as_array());
    let is_redact_entry =
        (notes.into_iter().flatten()).any(|note| note["entry"] == format!("redact {rule}"));
    let found = Vec::from_iter(record.object("redactions").members().map(|(kind, _)| kind));
    if is_redact_entry && !found.is_empty() {
        let found = found.join(", ");
        return Some(match entry.decision {
            Some(Decision::Allow) => {
                format!("It ran, and the `redact` entry `{rule}` withheld its result ({found}).")
            }
            _ => format!(
                "The `redact` entry `{rule}` refused what it found in the arguments ({found})."
            ),
        });
    }
    let fixed = match rule {
        built_in::APPROVER => "An approver denied it.",
        built_in::DECLINED => "The caller was asked to confirm it, and said no.",
        built_in::SCHEMA => {
            "Its arguments did not fit the tool's schema, or had one that the tool doesn't declare and that swayed the policy."
        }
        built_in::MASKS => "Its arguments held a mask, which would have replaced the real value.",
        built_in::SET if entry.category == Some("CONFLICT") => {
            "A `set` or a check changed its arguments after the caller had confirmed them."
        }
        built_in::SET if entry.category == Some("PERMISSION_DENIED") => {
            "A check rewrote an argument that the policy's `set` gives another value."
        }
        built_in::SET => "The policy's `set` could not work out a value from its arguments.",
        built_in::IDEMPOTENCY if entry.category == Some("CONFLICT") => {
            "Its idempotency key had been used with other arguments."
        }
        built_in::IDEMPOTENCY => "Its arguments gave no idempotency key.",
        built_in::BOUNDS => {
            "It ran into one of the gateway's own caps: too many waiting approvals or tasks, too much in flight, or arguments too long for a person to review."
        }
        _ => return None,
    };
    Some(fixed.to_owned())
}

fn by_outcome(entry: &StoredRecord) -> String {
    let (rule, resolved) = (entry.rule.as_deref(), entry.upstream.is_some());
    let fixed = match (entry.decision.unwrap_or_default(), entry.category, rule) {
        (Decision::Allow, ..) if entry.ahead => {
            "It was allowed and forwarded, and has no outcome yet."
        }
        (Decision::Allow, ..) if entry.idempotent_replay => {
            "It repeated an earlier call's idempotency key, and got that call's result."
        }
        (_, Some("DEPENDENCY_UNAVAILABLE"), _) => {
            "Something that it needed was unavailable: the upstream, the store, the audit log or the sign-in provider. The gateway's log has the cause, under this request id."
        }
        (_, _, Some(blocks::RULE)) => "An admin had blocked this caller.",
        (_, Some("AUTH_REQUIRED"), _) => {
            "It was not run: the caller had not connected their own account at the upstream, or the account no longer gave enough access. They were given a link to connect it."
        }
        (_, Some("INTERNAL"), _) => {
            "The gateway failed. Its log has the cause, under this request id."
        }
        (Decision::Allow, Some(_), _) => {
            "It was allowed, but the gateway withheld the upstream's answer."
        }
        (Decision::Allow, ..) if entry.failed => {
            "It was allowed, but the upstream answered with an error or the client cancelled it."
        }
        (Decision::Allow, _, Some(rule)) => return format!("It was allowed by `{rule}`."),
        (Decision::Allow, ..) => "It was served.",
        (Decision::Unauthenticated, ..) => "It had no credential, or one that is not valid.",
        (Decision::Limited, _, Some(limit)) => return format!("The limit `{limit}` was reached."),
        (Decision::Limited, ..) => "Its address had sent too many wrong credentials.",
        (Decision::Confirm, ..) => "The caller had to confirm it, and had not yet.",
        (Decision::Approval, ..) => "It needs a person's approval, and had not been given it.",
        (Decision::Deny, _, Some(switches::RULE)) => {
            "An admin had disabled this tool. The caller was told only that it is not allowed."
        }
        (Decision::Deny, _, Some(pins::RULE)) => {
            "The caller's own child or session did not offer the definition that is pinned, so the call was not sent."
        }
        (Decision::Deny, Some("PERMISSION_DENIED"), _) if entry.approval_id.is_some() => {
            "An approver denied it."
        }
        (Decision::Deny, Some("INVALID_ARGUMENT"), _) if resolved => {
            "Its arguments were not valid for the tool's schema, held a mask, or lacked something that the policy needs."
        }
        (Decision::Deny, Some("INVALID_ARGUMENT"), _) => {
            "The request was malformed, ambiguous or too large."
        }
        (Decision::Deny, Some("CONFLICT"), _) => {
            "Its idempotency key had been used with other arguments, or by a call whose outcome is unknown."
        }
        (Decision::Deny, Some("RATE_LIMITED"), _) => {
            "The caller had too many streams or waiting calls."
        }
        (Decision::Deny, None, _) => "The client cancelled it before it was forwarded.",
        (Decision::Deny, _, Some(rule)) => return format!("The policy refused it, by `{rule}`."),
        (Decision::Deny, ..) if resolved => "No rule allows it for this caller.",
        (Decision::Deny, Some("NOT_FOUND"), _) if entry.named().is_some() => {
            "No upstream offered that name to this caller, or its definition was withheld for review."
        }
        (Decision::Deny, Some("NOT_FOUND"), _) => {
            "Its method, session, server or handle was unknown."
        }
        (Decision::Deny, ..) => "Its Host or Origin header is not allowed.",
    };
    fixed.to_owned()
}
