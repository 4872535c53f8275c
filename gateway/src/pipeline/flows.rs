//! Flows: what a caller has read restricts what it may do next.
//!
//! The mark is on the caller, not on a session, so connecting again doesn't shed it.

use toolward_policy::{Caller, Decision, Flow, Permit, Policy, Request, Verdict};
use toolward_protocol::Refusal;

use super::records::Records;
use crate::audit::Record;
use crate::store::{Change, Expect, Millis, Space, StoredValue, Write};

/// Tightens `decision` by each flow that guards the target and has marked the caller.
pub(super) async fn restrict(
    records: &Records,
    policy: &Policy,
    request: &Request<'_>,
    mut decision: Decision,
) -> Result<Decision, Refusal> {
    for flow in policy.flows() {
        if flow.guards(request.target)
            && records
                .store
                .get(Space::Flows, &key(records, flow, request.caller))
                .await?
                .is_some()
        {
            decision = flow.restrict(decision);
        }
    }
    Ok(decision)
}

/// For a request that can't wait for a person: a completion sends what has been typed so far.
pub(super) async fn unless_guarded(
    records: &Records,
    policy: &Policy,
    request: &Request<'_>,
    permit: Permit,
    record: &mut Record,
) -> Result<Permit, Refusal> {
    let allowed = Decision {
        verdict: Verdict::Allow(permit),
        rule: None,
        shadow: Vec::new(),
    };
    let decision = restrict(records, policy, request, allowed).await?;
    if let Verdict::Allow(permit) = decision.verdict {
        return Ok(permit);
    }
    record.rule = decision.rule;
    Err(Refusal::Denied(
        "This can't be completed so soon after reading content from outside.".to_owned(),
    ))
}

/// Marks the caller for each flow that the target starts. Nothing of the target's may reach the
/// caller before this has succeeded.
pub(super) async fn mark(
    records: &Records,
    policy: &Policy,
    request: &Request<'_>,
) -> Result<(), Refusal> {
    let mark = |flow: &Flow| Change {
        space: Space::Flows,
        key: key(records, flow, request.caller),
        expect: Expect::Anything,
        write: Write::Put(StoredValue {
            owner: request.caller.id(),
            value: String::new(),
            expires: Millis::after(flow.lasts),
        }),
    };
    let marks: Vec<_> = policy
        .flows()
        .iter()
        .filter(|flow| flow.starts(request.target))
        .map(mark)
        .collect();
    if !marks.is_empty() {
        records.store.commit(marks).await?;
    }
    Ok(())
}

fn key(records: &Records, flow: &Flow, caller: &Caller) -> String {
    records.keyring.digest("flow", &[&flow.name, &caller.id()])
}
