//! The `checks` section. Asking the services is the gateway's job.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caller::Caller;
use crate::document::{self, Context};
use crate::names::{Kind, Target, Targets};
use crate::policy::Policy;
use crate::who::Who;
use crate::yaml::{Located, Mistake, Place};

pub struct Check {
    pub name: Arc<str>,
    pub service: Located<String>,
    pub on_error: OnError,
    pub shadow: bool,
    pub(crate) place: Place,
    pub(crate) who: Who,
    pub(crate) phases: Vec<Phase>,
    pub(crate) targets: Targets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// What a caller sends: arguments, and answers to questions.
    Arguments,
    /// What an upstream sends back: results, errors, questions and notifications.
    Results,
}

/// What follows if the service gives no answer, a late one or an undefined one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Deny,
    Allow,
}

impl Check {
    pub(crate) fn compile_all(
        written: &[document::Check],
        context: &Context,
    ) -> Result<Vec<Self>, Mistake> {
        context.distinct(written.iter().map(|check| &check.name))?;
        let compile = |written: &document::Check| {
            let patterns = [&*written.tools, &written.resources, &written.prompts];
            Ok(Self {
                name: written.name.shared(),
                service: written.service.clone(),
                on_error: written.on_error,
                shadow: written.shadow,
                place: written.name.place,
                who: context.who(written.who.as_ref(), written.name.place),
                phases: written.phases.clone(),
                targets: Targets::compile(patterns, context)?,
            })
        };
        written.iter().map(compile).collect()
    }

    /// An upstream's question is checked under the call that asks it, and not as an ask.
    pub(crate) fn covers(&self, target: Target) -> bool {
        target.kind != Kind::Ask && self.targets.covers(target)
    }
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Arguments => "arguments",
            Self::Results => "results",
        }
    }
}

impl Policy {
    /// The checks to ask, in order.
    pub fn checks_on(&self, phase: Phase, caller: &Caller, target: Target) -> Vec<&Check> {
        let applies = |check: &&Check| {
            check.phases.contains(&phase) && check.who.matches(caller) && check.covers(target)
        };
        self.checks.iter().filter(applies).collect()
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// Refuses a check of a service that the config doesn't have.
    pub fn check_services(&self, services: &[&str]) -> Result<(), Mistake> {
        let mut named = self.checks.iter().map(|check| &check.service);
        let Some(unknown) = named.find(|service| !services.contains(&service.as_str())) else {
            return Ok(());
        };
        let name = unknown.as_str();
        let message = format!("the config has no service `{name}`");
        let mistake = self.source().mistake(unknown.place, message);
        Err(match services {
            [] => mistake.help(format!(
                "add it there, as in `services: {{ {name}: {{ url: … }} }}`"
            )),
            _ => mistake.suggest(name, services.iter().copied()),
        })
    }
}
