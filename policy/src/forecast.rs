//! What the gateway would do with a request. `explain`, `replay` and a policy's own tests use this.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use crate::caller::Caller;
use crate::claims::Claims;
use crate::condition::{EvaluationError, Evidence, Facts};
use crate::decision::{Decision, UnknownMode, Verdict};
use crate::flows::Flow;
use crate::names::Target;
use crate::policy::Policy;
use crate::redact::{Direction, MASK_START};
use crate::tools::{ToolRules, Unevaluable};

/// A request as a client would send it, of which some parts may be unknown.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub caller: &'a Caller,
    pub target: Target<'a>,
    pub arguments: Evidence<'a>,
    pub definition: Option<&'a str>,
    pub now: Option<SystemTime>,
    /// The flows that the caller has started.
    pub marks: &'a [&'a Flow],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Allow,
    Confirm,
    Approval,
    StepUp,
    Deny,
    Hidden,
    /// The outcome depends on something that the case leaves out.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub outcome: Outcome,
    /// The rule, flow or `redact` entry that decided.
    pub rule: Option<Arc<str>>,
    /// What the caller would be told.
    pub message: Option<Arc<str>>,
    pub shadow: Vec<Arc<str>>,
    /// Whether the caller is asked to confirm. With an approval too, the outcome is the approval.
    pub confirm: bool,
}

impl Policy {
    /// Runs the gateway's own stages: masking, `set`, rules, approvals, confirmations, flows. A forecast
    /// doesn't count limits, check arguments against a schema, or ask a service.
    pub fn forecast(&self, case: &Case) -> Forecast {
        if self.knows_all_of(case) {
            return self.foresee(case, UnknownMode::Strict);
        }
        // No step allows more in strict mode, so the lenient and strict results bound every outcome.
        let (best, worst) = (
            self.foresee(case, UnknownMode::Lenient),
            self.foresee(case, UnknownMode::Strict),
        );
        if best.outcome == worst.outcome {
            return Forecast {
                shadow: worst.shadow,
                ..best
            };
        }
        Forecast {
            outcome: Outcome::Unknown,
            message: None,
            ..worst
        }
    }

    fn knows_all_of(&self, case: &Case) -> bool {
        let arguments = match case.arguments {
            Evidence::Exact(_) => true,
            Evidence::Redacted(sent) => !sent.contains(MASK_START),
            Evidence::Missing => false,
        };
        arguments
            && case.now.is_some()
            && !case.target.name.is_empty()
            && (case.definition.is_some() || !self.reads_annotations)
            && !(self.reads_claims && case.caller.claims == Claims::Unknown)
    }

    fn foresee(&self, case: &Case, mode: UnknownMode) -> Forecast {
        let tool = self.tool_rules(case.target);
        self.with_prepared(case, tool.as_ref(), mode, |facts, obstacle| {
            let (decision, key) =
                self.rule_on_call(case.target, tool.as_ref(), facts, case.marks, mode);
            // An idempotency key that redaction hid was still in the call, so it causes no refusal.
            let keyless = || refusal(&key.err()?, UnknownMode::Lenient);
            let stop = match decision.verdict {
                Verdict::Hidden => None,
                _ => obstacle.or_else(keyless),
            };
            match stop {
                Some(stop) => Forecast {
                    shadow: decision.shadow,
                    ..stop
                },
                None => decision.into(),
            }
        })
    }

    /// Calls `then` with the facts after masking and `set`, and with the refusal if either refuses.
    pub(crate) fn with_prepared<T>(
        &self,
        case: &Case,
        tool: Option<&ToolRules>,
        mode: UnknownMode,
        then: impl FnOnce(&Facts, Option<Forecast>) -> T,
    ) -> T {
        let Case {
            caller,
            target,
            arguments,
            definition,
            now,
            ..
        } = *case;
        let facts =
            Facts::new(caller, target.upstream, target.name, definition).of_call(arguments, now);
        let blocker = self
            .redactions
            .blocker(Direction::Arguments, caller, target)
            .filter(|_| mode == UnknownMode::Strict);
        let (Evidence::Exact(sent) | Evidence::Redacted(sent)) = arguments else {
            return then(&facts, blocker.map(blocked));
        };
        let has_unknowns = matches!(arguments, Evidence::Redacted(_)) && sent.contains(MASK_START);
        let prepared = self.mask_and_set(target, tool, &facts, sent, has_unknowns);
        let blocked = (prepared.blocked_by.or(blocker.filter(|_| has_unknowns))).map(blocked);
        let holds_mask = || Some(denied(None, &prepared.masks.err()?.to_string()));
        let blocked = blocked.or_else(holds_mask);
        match &prepared.arguments {
            Ok(set) => then(
                &facts.with_arguments(Evidence::of(set, has_unknowns)),
                blocked,
            ),
            Err(error) => then(
                &facts.with_arguments(Evidence::Missing),
                blocked.or(refusal(error, mode)),
            ),
        }
    }
}

fn refusal(unevaluable: &Unevaluable, mode: UnknownMode) -> Option<Forecast> {
    let certain = !matches!(unevaluable.error, EvaluationError::Unknown(_));
    (certain || mode == UnknownMode::Strict).then(|| denied(None, &unevaluable.to_string()))
}

fn blocked(entry: Arc<str>) -> Forecast {
    denied(
        Some(entry),
        "The arguments hold something that may not be sent.",
    )
}

fn denied(rule: Option<Arc<str>>, message: &str) -> Forecast {
    Forecast {
        outcome: Outcome::Deny,
        rule,
        message: Some(message.into()),
        shadow: Vec::new(),
        confirm: false,
    }
}

impl From<Decision> for Forecast {
    fn from(
        Decision {
            verdict,
            rule,
            shadow,
        }: Decision,
    ) -> Self {
        let confirm =
            matches!(&verdict, Verdict::Pending(pending) if pending.confirmation().is_some());
        let (outcome, message) = match verdict {
            Verdict::Allow(_) => (Outcome::Allow, None),
            Verdict::Pending(pending) if pending.approvers().is_some() => (Outcome::Approval, None),
            Verdict::Pending(_) => (Outcome::Confirm, None),
            Verdict::NeedsScopes(scopes) => (
                Outcome::StepUp,
                Some(format!("Needs the scope {}.", scopes.join(" ")).into()),
            ),
            Verdict::Refuse { message } => (Outcome::Deny, message),
            Verdict::Hidden => (Outcome::Hidden, None),
        };
        Self {
            outcome,
            rule,
            message,
            shadow,
            confirm,
        }
    }
}

impl Outcome {
    /// The audit log's name for this outcome. There, every refusal is `deny`.
    pub fn decision(self) -> &'static str {
        match self {
            Self::StepUp | Self::Hidden => Self::Deny.as_str(),
            other => other.as_str(),
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Confirm => "confirm",
            Self::Approval => "approval",
            Self::StepUp => "step_up",
            Self::Deny => "deny",
            Self::Hidden => "hidden",
            Self::Unknown => "unknown",
        }
    }
}
