//! What the gateway would do with a request. `explain`, `replay` and a policy's own tests ask here.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use crate::caller::Caller;
use crate::condition::{EvaluationError, Evidence, Facts};
use crate::decision::{Decision, UnknownMode, Verdict};
use crate::flows::Flow;
use crate::names::{Kind, Target};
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
    Approval,
    StepUp,
    Deny,
    Hidden,
    /// It depends on something that the case leaves out.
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
}

impl Policy {
    /// Follows the gateway's steps: masking, `set`, rules, approvals, flows. It doesn't count
    /// limits, or check arguments against a schema.
    pub fn forecast(&self, case: &Case) -> Forecast {
        if self.knows_all_of(case) {
            return self.foresee(case, UnknownMode::Strict);
        }
        // Each step only gets stricter with the lean, so the two ends bound every possibility.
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
    }

    fn foresee(&self, case: &Case, mode: UnknownMode) -> Forecast {
        let tool = self.tool_in(case);
        self.prepare(case, tool.as_ref(), mode, |facts, obstacle| {
            let guards = case.marks.iter().filter(|flow| flow.guards(case.target));
            let decision = guards.fold(self.judge(case.target, facts, mode), |decision, flow| {
                flow.restrict(decision)
            });
            let keyless = || {
                // A key that redaction hid was there all the same.
                tool.as_ref()?
                    .idempotency_of(facts)
                    .err()
                    .and_then(|error| refusal(&error, UnknownMode::Lenient))
            };
            let stop = match decision.verdict {
                Verdict::Hidden => None,
                Verdict::Allow(_) | Verdict::NeedsApproval(_) => obstacle.or_else(keyless),
                _ => obstacle,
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

    pub(crate) fn tool_in(&self, Case { target, .. }: &Case) -> Option<ToolRules<'_>> {
        (target.kind == Kind::Tool).then(|| self.tool(target.upstream, target.name))
    }

    /// Passes on the facts as they are after masking and `set`, and the refusal if either refuses.
    pub(crate) fn prepare<T>(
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
            .blocker(Direction::Arguments, target)
            .filter(|_| mode == UnknownMode::Strict);
        let (Evidence::Exact(sent) | Evidence::Redacted(sent)) = arguments else {
            return then(&facts, blocker.map(blocked));
        };
        let masked = self.redact(Direction::Arguments, target, sent);
        let is_masked = matches!(arguments, Evidence::Redacted(_)) && sent.contains(MASK_START);
        let evidence = if is_masked {
            Evidence::Redacted
        } else {
            Evidence::Exact
        };
        let blocked = masked
            .blocked_by
            .clone()
            .or(blocker.filter(|_| is_masked))
            .map(blocked);
        let set = match tool {
            Some(tool) => tool.overwrite(&masked.text, &facts.of_call(evidence(&masked.text), now)),
            None => Ok(Cow::Borrowed(&*masked.text)),
        };
        match &set {
            Ok(set) => then(&facts.of_call(evidence(set), now), blocked),
            Err(error) => then(
                &facts.of_call(Evidence::Missing, now),
                blocked.or(refusal(error, mode)),
            ),
        }
    }
}

fn refusal(error: &Unevaluable, mode: UnknownMode) -> Option<Forecast> {
    let certain = !matches!(error.error, EvaluationError::Unknown(_));
    (certain || mode == UnknownMode::Strict).then(|| denied(None, &error.to_string()))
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
        let (outcome, message) = match verdict {
            Verdict::Allow(_) => (Outcome::Allow, None),
            Verdict::NeedsApproval(_) => (Outcome::Approval, None),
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
        }
    }
}

impl Outcome {
    /// What the audit log calls it, where every refusal is `deny`.
    pub fn decision(self) -> &'static str {
        match self {
            Self::StepUp | Self::Hidden => Self::Deny.as_str(),
            other => other.as_str(),
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Approval => "approval",
            Self::StepUp => "step_up",
            Self::Deny => "deny",
            Self::Hidden => "hidden",
            Self::Unknown => "unknown",
        }
    }
}
