//! The policy's two stages of a call: preparing its arguments, and deciding on them.
//!
//! The gateway runs both stages on real requests. `explain`, `replay` and a policy's own tests run
//! the same functions on a case, so they can't disagree with the gateway on the order of the steps.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use toolward_protocol::Frame;

use crate::caller::Caller;
use crate::condition::{Evidence, Facts};
use crate::decision::{Decision, Request, UnknownMode, Verdict};
use crate::flows::Flow;
use crate::masks::HoldsMask;
use crate::names::{Kind, Target};
use crate::policy::Policy;
use crate::redact::Direction;
use crate::tools::{Idempotency, ToolRules, Unevaluable};

/// A call's arguments after `redact` and then `set`.
pub struct Preparation<'a> {
    /// Borrowed if neither `redact` nor `set` changed the arguments.
    pub arguments: Result<Cow<'a, str>, Unevaluable>,
    /// How much `redact` found of each kind.
    pub counts: BTreeMap<Arc<str>, u64>,
    /// A `redact` entry that forbids sending the arguments.
    pub blocked_by: Option<Arc<str>>,
    /// An error if the caller sent a mask to a tool that may not get one.
    pub masks: Result<(), HoldsMask>,
}

/// A request in the form in which its upstream will get it.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub caller: &'a Caller,
    pub target: Target<'a>,
    pub frame: &'a Frame,
    /// The tool's definition as its upstream lists it.
    pub definition: Option<&'a str>,
    pub now: SystemTime,
}

/// What the policy says to an [`Outgoing`] request. A permit in it owns the request's frame.
pub struct Authorization {
    pub decision: Decision<Frame>,
    /// The idempotency key of a call that the decision lets through, if the tool has such a key.
    pub idempotency: IdempotencyKey,
}

pub(crate) type IdempotencyKey = Result<Option<Idempotency>, Unevaluable>;

impl<'a> Outgoing<'a> {
    pub fn request(&self) -> Request<'a> {
        Request {
            caller: self.caller,
            target: self.target,
            arguments: self.frame.arguments().text(),
            definition: self.definition,
            now: self.now,
        }
    }
}

impl Policy {
    /// `tool` is [`Self::tool_rules`] of the request's target.
    pub fn prepare<'a>(&self, request: &Request<'a>, tool: Option<&ToolRules>) -> Preparation<'a> {
        let (target, facts) = (request.target, request.facts());
        self.mask_and_set(target, tool, &facts, request.arguments, false)
    }

    /// `marks` are the flows that the caller has started.
    pub fn authorize(&self, call: &Outgoing, marks: &[&Flow]) -> Authorization {
        let (facts, tool) = (call.request().facts(), self.tool_rules(call.target));
        let mode = UnknownMode::Strict;
        let (decision, idempotency) =
            self.rule_on_call(call.target, tool.as_ref(), &facts, marks, mode);
        Authorization {
            decision: decision.for_frame(call.frame),
            idempotency,
        }
    }

    /// Like [`Self::authorize`], for completing the arguments of a prompt or a resource template.
    pub fn authorize_completion(&self, call: &Outgoing, marks: &[&Flow]) -> Authorization {
        let permit = self.permit_completion(call.caller, call.target, call.now);
        let decision = Decision {
            verdict: permit.map_or(Verdict::Hidden, Verdict::Allow),
            rule: None,
            shadow: Vec::new(),
        };
        Authorization {
            decision: restricted(decision, call.caller, call.target, marks).for_frame(call.frame),
            idempotency: Ok(None),
        }
    }

    /// `None` for anything but a tool.
    pub fn tool_rules(&self, target: Target) -> Option<ToolRules<'_>> {
        (target.kind == Kind::Tool).then(|| self.tool(target.upstream, target.name))
    }

    /// `has_unknowns` says that `sent` is from an audit record, where masks hide the real values.
    pub(crate) fn mask_and_set<'a>(
        &self,
        target: Target,
        tool: Option<&ToolRules>,
        facts: &Facts,
        sent: &'a str,
        has_unknowns: bool,
    ) -> Preparation<'a> {
        let masked = self.redact_for(facts.caller, Direction::Arguments, target, sent);
        let facts = facts.with_arguments(Evidence::of(&masked.text, has_unknowns));
        let set = tool.map(|tool| tool.overwrite(&masked.text, &facts));
        let arguments = match set.transpose() {
            Ok(Some(Cow::Owned(set))) => Ok(set.into()),
            Ok(_) => Ok(masked.text),
            Err(error) => Err(error),
        };
        Preparation {
            arguments,
            counts: masked.counts,
            blocked_by: masked.blocked_by,
            // The masks in an audit record are the log's, not the caller's.
            masks: (tool.filter(|_| !has_unknowns)).map_or(Ok(()), |tool| tool.masks.check(sent)),
        }
    }

    /// Rules, approvals, confirmations, flows, and then the idempotency key.
    pub(crate) fn rule_on_call(
        &self,
        target: Target,
        tool: Option<&ToolRules>,
        facts: &Facts,
        marks: &[&Flow],
        mode: UnknownMode,
    ) -> (Decision, IdempotencyKey) {
        let decision = restricted(self.judge(target, facts, mode), facts.caller, target, marks);
        let tool = tool.filter(|_| decision.verdict.lets_through());
        (
            decision,
            tool.map_or(Ok(None), |tool| tool.idempotency_of(facts)),
        )
    }
}

fn restricted(decision: Decision, caller: &Caller, target: Target, marks: &[&Flow]) -> Decision {
    let guards = marks.iter().filter(|flow| flow.guards(caller, target));
    guards.fold(decision, |decision, flow| flow.restrict(decision))
}
