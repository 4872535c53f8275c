//! The `flows` section. Remembering what each caller has read is the gateway's job.

use std::sync::Arc;
use std::time::Duration;

use crate::approval::Approval;
use crate::caller::Caller;
use crate::confirm::Confirm;
use crate::decision::{Decision, Verdict};
use crate::document::{self, Context};
use crate::names::{Breadth, Kind, Pattern, Target, any_names};
use crate::who::Who;
use crate::yaml::{Located, Mistake, Place, SwitchOr};

const DENIED: &str = "This is not allowed so soon after reading content from outside.";
const WHY_ASKED: &str = "The assistant has read content from outside, which may have steered it.";

pub struct Flow {
    pub name: Arc<str>,
    /// How long a caller stays marked after the last request that starts the flow. `None`: until the
    /// session of that request ends.
    pub lasts: Option<Duration>,
    pub(crate) who: Who,
    pub(crate) place: Place,
    pub(crate) after: Vec<Located<Pattern>>,
    pub(crate) then: Vec<Located<Pattern>>,
    pub(crate) approval: Option<Approval>,
    pub(crate) confirm: Option<Confirm>,
    message: Option<Arc<str>>,
}

impl Flow {
    /// How long the mark of a flow with no `for` lasts, if the request had no session.
    pub const WITHOUT_SESSION: Duration = Duration::from_secs(24 * 60 * 60);

    pub(crate) fn compile_all(
        written: Vec<document::Flow>,
        context: &Context,
    ) -> Result<Vec<Self>, Mistake> {
        context.distinct(written.iter().map(|flow| &flow.name))?;
        let mut flows = written
            .into_iter()
            .map(|flow| Self::compile(flow, context))
            .collect::<Result<Vec<_>, _>>()?;
        flows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(flows)
    }

    fn compile(written: document::Flow, context: &Context) -> Result<Self, Mistake> {
        let of_approval = written.approval.as_ref().and_then(|it| it.when.as_ref());
        let of_confirm = match &written.confirm {
            Some(SwitchOr::Section(confirm)) => confirm.when.as_ref(),
            _ => None,
        };
        for (key, when) in [("approval", of_approval), ("confirm", of_confirm)] {
            if let Some(when) = when {
                let message = format!("a flow's {key} takes no `when`");
                return Err(context.source.mistake(when.place, message));
            }
        }
        Ok(Self {
            name: written.name.shared(),
            lasts: written
                .lasts
                .map(|lasts| context.positive(&lasts))
                .transpose()?,
            who: context.who(written.who.as_ref(), written.name.place),
            confirm: Confirm::compile(written.confirm, context)?,
            place: written.name.place,
            after: of_every_kind(&written.after, context)?,
            then: of_every_kind(&written.then, context)?,
            approval: written
                .approval
                .map(|approval| Approval::compile(approval, context))
                .transpose()?,
            message: written.message.map(Into::into),
        })
    }

    /// Whether using the target marks the caller. It does so whatever `who` says, since a caller
    /// may read with one token and send with another.
    pub fn starts(&self, target: Target) -> bool {
        any_names(&self.after, target)
    }

    /// Whether a marked caller's use of the target is restricted.
    pub fn guards(&self, caller: &Caller, target: Target) -> bool {
        any_names(&self.then, target) && self.who.matches(caller)
    }

    /// What becomes of a marked caller's request for a guarded target.
    pub fn restrict(&self, decision: Decision) -> Decision {
        if !decision.verdict.lets_through() {
            return decision;
        }
        let message = |default: &str| self.message.clone().unwrap_or_else(|| default.into());
        let mut verdict = decision.verdict;
        if let Some(approval) = &self.approval {
            verdict = approval.hold(verdict);
        }
        if let Some(confirm) = &self.confirm {
            let why = confirm
                .message
                .clone()
                .unwrap_or_else(|| message(WHY_ASKED));
            verdict = verdict.needing_confirmation(Some(&why));
        }
        if self.approval.is_none() && self.confirm.is_none() {
            verdict = Verdict::Refuse {
                message: Some(message(DENIED)),
            };
        }
        Decision {
            verdict,
            rule: Some(self.name.clone()),
            shadow: decision.shadow,
        }
    }
}

/// Untrusted text can come from a resource or a prompt as well as from a tool.
fn of_every_kind(
    written: &[Located<String>],
    context: &Context,
) -> Result<Vec<Located<Pattern>>, Mistake> {
    let mut patterns = Vec::new();
    for kind in [Kind::Resource, Kind::Prompt, Kind::Tool] {
        let fitting = written
            .iter()
            .filter(|text| kind == Kind::Resource || !text.contains("://"));
        patterns.extend(Pattern::compile_all(
            &fitting.cloned().collect::<Vec<_>>(),
            kind,
            Breadth::Broad,
            context,
        )?);
    }
    Ok(patterns)
}
