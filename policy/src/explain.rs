//! Why a request gets its answer: each entry that bears on it, with its line.

use serde::Serialize;

use crate::caller::Caller;
use crate::condition::{EvaluationError, Expression, Facts};
use crate::decision::UnknownMode;
use crate::flows::Flow;
use crate::forecast::Case;
use crate::names::{Kind, Name, any_names};
use crate::policy::Policy;
use crate::redact::Action;
use crate::rules::{Effect, Rule};
use crate::tools::ToolEntry;
use crate::who::Who;
use crate::yaml::Place;

/// One entry of the file that bears on a case.
#[derive(Debug, Serialize)]
pub struct Note {
    pub line: u64,
    /// The entry's kind and name, as in `deny nobody-deletes`.
    pub entry: String,
    pub finding: String,
}

impl Policy {
    /// Each entry that names the case's target, in the file's order, and what it makes of the case.
    pub fn explain(&self, case: &Case) -> Vec<Note> {
        let name = match Name::new(case.target) {
            Ok(name) => name,
            Err(bad) => return vec![note(Place::NOWHERE, "the URI", bad.to_string())],
        };
        let tool = self.tool_rules(case.target);
        let mut notes =
            self.with_prepared(case, tool.as_ref(), UnknownMode::Lenient, |facts, _| {
                let facts = &facts.named(&name);
                let named =
                    |rule: &&Rule| rule.patterns.iter().any(|pattern| pattern.matches(&name));
                let rules = self.rules.all.iter().filter(named);
                let mut notes = Vec::from_iter(rules.map(|rule| on_rule(rule, facts)));
                let entries = self.tools.matching(&name).into_iter();
                notes.extend(entries.flat_map(|entry| on_tool(entry, facts)));
                notes
            });
        let guarding = self
            .flows()
            .iter()
            .filter(|flow| any_names(&flow.then, case.target));
        notes.extend(guarding.map(|flow| on_flow(flow, case)));
        // These cover much, and would bury the news that no rule names the target.
        if !notes.is_empty() {
            notes.extend(self.notes_on_traffic(case));
        }
        notes.sort_by_key(|note| note.line);
        notes
    }

    /// The limits, `redact` entries and checks that cover the target.
    fn notes_on_traffic(&self, case: &Case) -> Vec<Note> {
        let (caller, target) = (case.caller, case.target);
        if target.kind == Kind::Ask {
            return Vec::new();
        }
        let if_for = |who: &Who, finding: String| match who.matches(caller) {
            true => finding,
            false => format!("doesn't apply: {}", why_not(who, caller)),
        };
        let limits = self
            .limits()
            .iter()
            .filter(|limit| limit.applies(Some(target)));
        let limits = limits.map(|limit| {
            let teams = Vec::from_iter(limit.teams_of(caller).map(String::as_str));
            let finding = match teams.is_empty() {
                true => "counts it".into(),
                false => format!("counts it for {}", teams.join(" and ")),
            };
            note(
                limit.who.place,
                format!("limit {}", limit.name),
                if_for(&limit.who, finding),
            )
        });
        let redactions = self.redactions.on_traffic(target).map(|(entry, searched)| {
            let action = match entry.action {
                Action::Mask => "masks",
                Action::Block => "refuses",
                Action::Flag => "flags",
            };
            let finding = format!("{action} what it finds in {searched}");
            note(
                entry.place,
                format!("redact {}", entry.name),
                if_for(&entry.who, finding),
            )
        });
        let checks = self
            .checks
            .iter()
            .filter(|check| check.covers(target))
            .map(|check| {
                let phases = Vec::from_iter(check.phases.iter().map(|phase| phase.as_str()));
                let finding = format!(
                    "asks `{}` about {}",
                    check.service.value,
                    phases.join(" and ")
                );
                let shadow = if check.shadow { "shadow " } else { "" };
                note(
                    check.place,
                    format!("{shadow}check {}", check.name),
                    if_for(&check.who, finding),
                )
            });
        limits.chain(redactions).chain(checks).collect()
    }
}

fn on_flow(flow: &Flow, case: &Case) -> Note {
    let is_marked = case.marks.iter().any(|mark| mark.name == flow.name);
    let finding = match (&flow.confirm, &flow.approval) {
        _ if !flow.who.matches(case.caller) => {
            &format!("doesn't apply: {}", why_not(&flow.who, case.caller))
        }
        _ if !is_marked => "applies only once the caller has used what `after` names",
        (Some(_), Some(_)) => "asks the caller to confirm, and then for approval",
        (Some(_), None) => "asks the caller to confirm",
        (None, Some(_)) => "asks for approval",
        (None, None) => "denies",
    };
    note(flow.place, format!("flow {}", flow.name), finding.into())
}

/// For a `who` that doesn't match.
fn why_not(who: &Who, caller: &Caller) -> String {
    if who.matches_but_for_scopes(caller) {
        format!("the caller lacks the scope {}", who.scopes.join(" or "))
    } else if who.except.iter().any(|left_out| left_out.matches(caller)) {
        "`except` leaves this caller out".into()
    } else {
        "`who` names other callers".into()
    }
}

fn on_rule(rule: &Rule, facts: &Facts) -> Note {
    let finding = if rule.who.matches(facts.caller) {
        let verdict = if rule.condition_is_met(facts, UnknownMode::Strict) {
            "matches"
        } else {
            "doesn't match"
        };
        finding(rule.when.as_ref(), facts, verdict)
    } else {
        format!("doesn't match: {}", why_not(&rule.who, facts.caller))
    };
    let effect = if rule.effect == Effect::Allow {
        "allow"
    } else {
        "deny"
    };
    let shadow = if rule.shadow { "shadow " } else { "" };
    note(
        rule.place,
        format!("{shadow}{effect} {}", rule.name),
        finding,
    )
}

fn on_tool(entry: &ToolEntry, facts: &Facts) -> Vec<Note> {
    let needs = [
        (
            "approval",
            entry.approval.as_ref().map(|it| it.when.as_ref()),
        ),
        ("confirm", entry.confirm.as_ref().map(|it| it.when.as_ref())),
    ];
    let needs = needs.into_iter().filter_map(|(key, when)| {
        let verdict = match UnknownMode::Lenient.needs(when?, facts) {
            true => "needed",
            false => "not needed",
        };
        Some(note(entry.place, key, finding(when?, facts, verdict)))
    });
    let set = entry.set.iter().map(|(argument, value)| {
        let value = (value.json(facts)).unwrap_or_else(|error| format!("nothing, as {error}"));
        let finding = format!("becomes {value}");
        note(entry.place, format!("set {argument}"), finding)
    });
    needs.chain(set).collect()
}

fn finding(when: Option<&Expression>, facts: &Facts, verdict: &str) -> String {
    let Some(when) = when else {
        return verdict.into();
    };
    let text = when.text.split_whitespace().collect::<Vec<_>>().join(" ");
    match when.holds(facts) {
        Ok(holds) => format!("{verdict}: `{text}` is {holds}"),
        Err(error @ EvaluationError::Unknown(_)) => format!("depends on `{text}`: {error}"),
        Err(error) => format!("{verdict}: `{text}` fails closed, as {error}"),
    }
}

fn note(place: Place, entry: impl Into<String>, finding: String) -> Note {
    Note {
        line: place.line(),
        entry: entry.into(),
        finding,
    }
}
