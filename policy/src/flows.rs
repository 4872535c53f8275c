//! The `flows` section. Remembering what each caller has read is the gateway's job.

use std::sync::Arc;
use std::time::Duration;

use crate::approval::Approval;
use crate::decision::{Decision, Verdict};
use crate::document::{self, Context};
use crate::names::{Breadth, Kind, Name, Pattern, Target};
use crate::yaml::{Located, Mistake, Place};

pub struct Flow {
    pub name: Arc<str>,
    /// How long a caller stays marked after the last request that starts the flow.
    pub lasts: Duration,
    pub(crate) place: Place,
    pub(crate) after: Vec<Located<Pattern>>,
    pub(crate) then: Vec<Located<Pattern>>,
    pub(crate) approval: Option<Approval>,
    message: Arc<str>,
}

impl Flow {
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
        if let Some(when) = written
            .approval
            .as_ref()
            .and_then(|approval| approval.when.as_ref())
        {
            return Err(context
                .source
                .mistake(when.place, "a flow's approval takes no `when`"));
        }
        let default = "This is not allowed so soon after reading content from outside.";
        Ok(Self {
            name: written.name.shared(),
            lasts: context.positive(&written.lasts)?,
            place: written.name.place,
            after: of_every_kind(&written.after, context)?,
            then: of_every_kind(&written.then, context)?,
            approval: written
                .approval
                .map(|approval| Approval::compile(approval, context))
                .transpose()?,
            message: written.message.as_deref().unwrap_or(default).into(),
        })
    }

    /// Whether using the target marks the caller.
    pub fn starts(&self, target: Target) -> bool {
        names(&self.after, target)
    }

    /// Whether a marked caller's use of the target is restricted.
    pub fn guards(&self, target: Target) -> bool {
        names(&self.then, target)
    }

    /// What becomes of a marked caller's request for a guarded target.
    pub fn restrict(&self, decision: Decision) -> Decision {
        if !decision.verdict.lets_through() {
            return decision;
        }
        let verdict = match &self.approval {
            Some(approval) => approval.hold(decision.verdict),
            None => Verdict::Refuse {
                message: Some(self.message.clone()),
            },
        };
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

/// A completion names a template, which counts if any of its URIs would.
fn names(patterns: &[Located<Pattern>], target: Target) -> bool {
    let expands = || {
        Pattern::of_template(target.upstream, target.name, Breadth::Broad)
            .is_some_and(|template| patterns.iter().any(|pattern| pattern.overlaps(&template)))
    };
    Name::new(target).is_ok_and(|name| patterns.iter().any(|pattern| pattern.matches(&name)))
        || target.kind == Kind::Resource && target.name.contains('{') && expands()
}
