//! A result or an error: of a call, of a task, or stored under an idempotency key.

use std::borrow::Cow;

use toolward_policy::{Caller, Direction, Kind, Phase, Policy, Target};
use toolward_protocol::{Frame, Framing, Json, Refusal};

use super::links::Giver;
use super::output::{Output, Recording};
use super::truncate::Cap;
use super::{ask, credentials};
use crate::audit::Record;
use crate::catalog::ClientContext;
use crate::controls::{Message, redaction};
use crate::pipeline::prepare::Prepared;
use crate::upstream::Untrusted;

pub(in crate::pipeline) struct Reply<'a> {
    pub(in crate::pipeline) call: &'a Prepared,
    pub(in crate::pipeline) frame: Untrusted<Frame>,
    /// Whether [`for_storing`] made the frame, which `max_result` may then have cut already.
    pub(in crate::pipeline) is_stored: bool,
}

impl<'a> Reply<'a> {
    /// For a frame as it came from the upstream.
    pub(in crate::pipeline) fn new(call: &'a Prepared, frame: Untrusted<Frame>) -> Self {
        Self {
            call,
            frame,
            is_stored: false,
        }
    }
}

impl Output for Reply<'_> {
    type Filtered = Frame;

    fn source(&self) -> Option<Target<'_>> {
        Some(self.call.target())
    }

    fn uncharged_size(&self) -> usize {
        self.frame.uncharged_size()
    }

    fn recording(&self) -> Recording {
        Recording::Findings
    }

    fn filter(
        self,
        policy: &Policy,
        client: &ClientContext,
        record: &mut Record,
    ) -> Result<Frame, Refusal> {
        ask::check_client_takes(&self.frame, client)?;
        filter(policy, client.caller(), self, record)
    }

    fn checked_as(&self) -> Option<(Message, Option<&str>)> {
        let message = if self.frame.is_error() {
            Message::Error
        } else {
            Message::Result
        };
        Some((message, Some(self.call.arguments_text())))
    }

    fn cap(&self, policy: &Policy) -> Option<Cap> {
        let limit = policy.tool_rules(self.call.target())?.max_result?;
        let has_schema = |tool| Json::new(tool).get("outputSchema").is_some();
        Some(Cap {
            limit,
            has_output_schema: self.call.found().definition().is_some_and(has_schema),
            is_stored: self.is_stored,
        })
    }

    fn giver(&self) -> Option<Giver> {
        let found = self.call.found();
        let spelt = found.spelt.as_ref().unwrap_or(&found.name);
        Some(Giver {
            upstream: found.upstream.name().clone(),
            asked: (found.kind == Kind::Resource).then(|| (found.name.clone(), spelt.clone())),
        })
    }

    fn frame_of(filtered: &mut Frame) -> Option<&mut Frame> {
        Some(filtered)
    }
}

/// What the client would get now, so that nothing which `redact` masks is stored. It stays untrusted,
/// since the policy may have changed by the time that it is read, and the checks are asked only then.
pub(in crate::pipeline) fn for_storing(
    policy: &Policy,
    reply: Reply<'_>,
    request_id: &str,
    findings: &mut Record,
) -> Untrusted<Frame> {
    // A service that saw only the start could pass what it refuses as a whole.
    let (caller, target) = (reply.call.caller(), reply.call.target());
    let is_checked = !policy.checks_on(Phase::Results, caller, target).is_empty();
    let cap = reply.cap(policy).filter(|_| !is_checked);
    let mut filtered = filter(policy, caller, reply, findings);
    if let Some((cap, frame)) = cap.zip(filtered.as_mut().ok()) {
        cap.apply(frame, findings);
    }
    Untrusted::new(filtered.unwrap_or_else(|refusal| as_result(&refusal, request_id)))
}

/// A refusal as the tool's result.
pub(in crate::pipeline) fn as_result(refusal: &Refusal, request_id: &str) -> Frame {
    refusal
        .to_wire(Framing {
            id: "0",
            request_id,
            in_band: true,
            tool_result: true,
        })
        .1
}

fn filter(
    policy: &Policy,
    caller: &Caller,
    reply: Reply<'_>,
    record: &mut Record,
) -> Result<Frame, Refusal> {
    let (call, reply) = (reply.call, reply.frame.into_inner());
    let target = call.target();
    ask::check_asks_in_error(policy, call, &reply, record)?;
    let mut outcome = redaction::apply(
        policy,
        caller,
        Direction::Results,
        target,
        reply.outcome().text(),
        record,
    )?;
    // Here too, since a token must not be stored, nor be cut in two.
    if let Some(accounts) = call.found().upstream.accounts() {
        credentials::mask(&accounts.recent(call.caller()), &mut outcome);
    }
    Ok(match outcome {
        Cow::Owned(outcome) => reply.with_outcome(&outcome),
        Cow::Borrowed(_) => reply,
    })
}
