//! From the name that a client used to the thing it means, and what the policy says of that.

use std::borrow::Cow;

use toolward_policy::{Decision, Kind, Verdict};
use toolward_protocol::{Frame, ListKind, Refusal};

use super::arguments::Prepared;
use super::clearance::Standing;
use super::turn::Turn;
use super::{flows, switches};
use crate::catalog::Found;

/// What a request names, in the client's spelling.
pub(super) fn named_in(frame: &Frame) -> Option<(Kind, Cow<'_, str>)> {
    let params = frame.params();
    let (kind, holder) = match frame.method() {
        "tools/call" => (Kind::Tool, params),
        "prompts/get" => (Kind::Prompt, params),
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
            (Kind::Resource, params)
        }
        "completion/complete" => match params.object("ref").string("type")?.as_ref() {
            "ref/prompt" => (Kind::Prompt, params.object("ref")),
            "ref/resource" => (Kind::Resource, params.object("ref")),
            _ => return None,
        },
        _ => return None,
    };
    Some((kind, holder.string(key_of(kind))?))
}

pub(super) fn key_of(kind: Kind) -> &'static str {
    if kind == Kind::Resource {
        "uri"
    } else {
        "name"
    }
}

/// What the request names, if the caller may see it. Nothing is said of a hidden thing's arguments.
pub(super) async fn target(turn: &mut Turn) -> Result<Found, Refusal> {
    let found = find(turn, ListKind::Resources).await?;
    if turn.gateway.switches.is_off(found.target()).await? {
        turn.ledger.record.rule = Some(switches::RULE.into());
        return Err(not_allowed(turn));
    }
    let policy = &turn.snapshot.policy;
    if !policy.lists(turn.client.caller(), found.target(), found.definition()) {
        turn.ledger.record.rule = policy.decide(&Prepared::bare(turn, found).request()).rule;
        return Err(not_allowed(turn));
    }
    Ok(found)
}

/// A URI is looked for among `uris`: resources, or templates.
pub(super) async fn find(turn: &mut Turn, uris: ListKind) -> Result<Found, Refusal> {
    let unnamed = || {
        Refusal::InvalidArgument("The request does not name a tool, a prompt or a resource.".into())
    };
    let (kind, name) = named_in(&turn.frame).ok_or_else(unnamed)?;
    let (catalog, client) = (&turn.snapshot.catalog, &turn.client);
    let found = match kind {
        Kind::Tool => catalog.find_named(client, ListKind::Tools, &name).await?,
        Kind::Prompt => catalog.find_named(client, ListKind::Prompts, &name).await?,
        Kind::Resource | Kind::Ask => catalog.find_resource(client, uris, &name).await?,
    };
    note(turn, &found);
    Ok(found)
}

pub(super) fn note(turn: &mut Turn, found: &Found) {
    let record = &mut turn.ledger.record;
    record.upstream = Some(found.upstream.name().to_string());
    record.target = Some((found.kind, found.name.clone()));
    let fingerprint = found
        .entry
        .as_ref()
        .and_then(|entry| entry.fingerprint.as_ref());
    record.tool_digest = fingerprint
        .filter(|_| found.kind == Kind::Tool)
        .map(ToString::to_string);
}

/// The rules' decision on the arguments that the upstream will get, tightened by the caller's flows.
pub(super) async fn decide(turn: &mut Turn, prepared: &Prepared) -> Result<Standing, Refusal> {
    let (policy, request) = (&turn.snapshot.policy, prepared.request());
    let Decision {
        verdict,
        rule,
        shadow,
    } = flows::restrict(
        &turn.gateway.records,
        policy,
        &request,
        policy.decide(&request),
    )
    .await?;
    (turn.ledger.record.rule, turn.ledger.record.shadow) = (rule, shadow);
    match verdict {
        Verdict::Allow(permit) => Ok(Standing::Allowed(permit)),
        Verdict::NeedsApproval(pending) => Ok(Standing::Pending(pending)),
        Verdict::NeedsScopes(scopes) => Err(Refusal::InsufficientScope(scopes)),
        Verdict::Refuse { message } => Err(Refusal::Denied(
            message
                .as_deref()
                .unwrap_or("The policy does not allow this call.")
                .into(),
        )),
        Verdict::Hidden => Err(not_allowed(turn)),
    }
}

pub(super) fn not_allowed(turn: &Turn) -> Refusal {
    let (kind, name) = named_in(&turn.frame).unwrap_or((Kind::Tool, "".into()));
    Refusal::not_allowed(kind, &name)
}
