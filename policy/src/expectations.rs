//! The `tests` section: what a policy's author expects of it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::json;

use crate::caller::Caller;
use crate::claims::Claims;
use crate::condition::Evidence;
use crate::document::{Context, Expectation, Test};
use crate::flows::Flow;
use crate::forecast::{Case, Forecast, Outcome};
use crate::names::{Kind, Target};
use crate::policy::Policy;
use crate::yaml::{Located, Mistake, Place};

impl Test {
    pub(crate) fn run(&self, policy: &Policy, context: &Context) -> Result<(), Mistake> {
        let arguments = json!(self.args).to_string();
        let definition = self
            .annotations
            .as_ref()
            .map(|given| json!({ "annotations": given }).to_string());
        let case = Case {
            caller: &self.caller(),
            target: self.target(context)?,
            arguments: Evidence::Exact(&arguments),
            definition: definition.as_deref(),
            now: self.time(context)?,
            marks: &self.marks(policy, context)?,
        };
        let forecast = policy.forecast(&case);
        let decider = forecast.rule.as_deref();
        let (place, found) = match &self.rule {
            _ if !self.expect.is_met_by(&forecast) => {
                let by = decider
                    .map(|rule| format!(", by `{rule}`"))
                    .unwrap_or_default();
                (
                    self.expect.place,
                    format!("the answer is {}{by}", forecast.outcome.as_str()),
                )
            }
            Some(rule)
                if decider != Some(rule)
                    && !self.also_matches(rule, policy, &case, forecast.outcome) =>
            {
                (
                    rule.place,
                    decider.map_or("no rule decides".into(), |rule| format!("`{rule}` decides")),
                )
            }
            _ => match self.unmet_coverage(policy, &case) {
                Some(unmet) => unmet,
                None => return Ok(()),
            },
        };
        let notes = policy.explain(&case).into_iter();
        let mut help: Vec<String> = notes
            .map(|note| format!("line {}, {}: {}", note.line, note.entry, note.finding))
            .collect();
        if help.is_empty() {
            help.push(format!("no rule names `{}`", case.target));
        }
        help.extend(
            forecast
                .message
                .map(|message| format!("the caller is told: {message}")),
        );
        if forecast.outcome == Outcome::Unknown {
            help.push("give the test an `at` or `annotations`".into());
        }
        let message = format!("the test `{}` fails: {found}", self.name.value);
        Err(context.source.mistake(place, message).help(help.join("\n")))
    }

    /// The first of `checks`, `limits` and `redact` that lists other entries than those that cover the case.
    fn unmet_coverage(&self, policy: &Policy, case: &Case) -> Option<(Place, String)> {
        let (caller, target) = (case.caller, case.target);
        let checks = (policy.checks.iter())
            .filter(|check| check.who.matches(caller) && check.covers(target));
        let limits = (policy.limits().iter())
            .filter(|limit| limit.who.matches(caller) && limit.applies(Some(target)));
        let redactions = policy.redactions.on_traffic(target).map(|(entry, _)| entry);
        let redactions = redactions.filter(|entry| entry.who.matches(caller));
        let sections: [(_, _, BTreeSet<&str>); 3] = [
            ("checks", &self.checks, checks.map(|it| &*it.name).collect()),
            ("limits", &self.limits, limits.map(|it| &*it.name).collect()),
            (
                "redact",
                &self.redact,
                redactions.map(|it| &*it.name).collect(),
            ),
        ];
        sections.into_iter().find_map(|(key, expected, found)| {
            let expected = expected.as_ref()?;
            let differs = found != expected.iter().map(String::as_str).collect();
            let found = Vec::from_iter(found).join(", ");
            differs.then(|| (expected.place, format!("it has `{key}: [{found}]`")))
        })
    }

    /// Several rules may give the same answer, and a test may name any of them.
    fn also_matches(&self, rule: &str, policy: &Policy, case: &Case, outcome: Outcome) -> bool {
        let effect = if outcome <= Outcome::Approval {
            "allow"
        } else {
            "deny"
        };
        let entry = format!("{effect} {rule}");
        policy
            .explain(case)
            .iter()
            .any(|note| note.entry == entry && note.finding.starts_with("matches"))
    }

    fn caller(&self) -> Caller {
        let written = &self.caller;
        Caller {
            subject: written.subject.clone(),
            issuer: written
                .issuer
                .as_deref()
                .unwrap_or(Caller::KEY_ISSUER)
                .into(),
            tenant: written.tenant.clone(),
            client: written.client.clone(),
            groups: written.groups.clone(),
            scopes: written.scopes.clone(),
            claims: Claims::Json(json!(written.claims).to_string().into()),
            ..Caller::default()
        }
    }

    fn target(&self, context: &Context) -> Result<Target<'_>, Mistake> {
        let keys = [
            (Kind::Tool, &self.call),
            (Kind::Resource, &self.read),
            (Kind::Prompt, &self.prompt),
            (Kind::Ask, &self.ask),
        ];
        let mut given = keys
            .into_iter()
            .filter_map(|(kind, text)| Some((kind, text.as_ref()?)));
        match (given.next(), given.next()) {
            (Some((kind, text)), None) => target(kind, text, context),
            _ => Err(context.source.mistake(
                self.name.place,
                "a test has exactly one of `call`, `read`, `prompt` and `ask`",
            )),
        }
    }

    fn time(&self, context: &Context) -> Result<Option<SystemTime>, Mistake> {
        let parse = |at: &Located<String>| {
            let mistake = |_| {
                context
                    .source
                    .mistake(at.place, "this is not a time")
                    .help("write it as `2030-01-31T09:00:00Z`")
            };
            at.parse::<jiff::Timestamp>()
                .and_then(SystemTime::try_from)
                .map_err(mistake)
        };
        self.at.as_ref().map(parse).transpose()
    }

    fn marks<'p>(&self, policy: &'p Policy, context: &Context) -> Result<Vec<&'p Flow>, Mistake> {
        let used = self
            .after
            .iter()
            .map(|text| target(Kind::guess(text), text, context));
        let used = used.collect::<Result<Vec<_>, _>>()?;
        Ok(policy
            .flows()
            .iter()
            .filter(|flow| used.iter().any(|target| flow.starts(*target)))
            .collect())
    }
}

fn target<'a>(
    kind: Kind,
    text: &'a Located<String>,
    context: &Context,
) -> Result<Target<'a>, Mistake> {
    let (upstream, name) = context.split(text, text.place)?;
    // Without this check, a misspelt upstream would pass any test that expects a refusal.
    if !context.upstreams.contains(&upstream) {
        return Err(context.unknown_upstream(upstream, text.place));
    }
    Ok(Target {
        kind,
        upstream,
        name,
    })
}

impl Expectation {
    fn is_met_by(self, forecast: &Forecast) -> bool {
        let outcome = forecast.outcome;
        match self {
            Self::Confirm => forecast.confirm && outcome != Outcome::Unknown,
            Self::Allow => outcome == Outcome::Allow,
            Self::Approval => outcome == Outcome::Approval,
            Self::StepUp => outcome == Outcome::StepUp,
            Self::Hidden => outcome == Outcome::Hidden,
            Self::Deny => matches!(outcome, Outcome::Deny | Outcome::Hidden | Outcome::StepUp),
        }
    }
}
