//! Why a request gets its answer: each entry that bears on it, with its line.

use serde::Serialize;

use crate::condition::{EvaluationError, Expression, Facts};
use crate::decision::UnknownMode;
use crate::forecast::Case;
use crate::names::Name;
use crate::policy::Policy;
use crate::rules::{Effect, Rule};
use crate::tools::ToolEntry;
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
        for flow in self.flows().iter().filter(|flow| flow.guards(case.target)) {
            let finding = match (
                case.marks.iter().any(|mark| mark.name == flow.name),
                &flow.approval,
            ) {
                (true, Some(_)) => "asks for approval",
                (true, None) => "denies",
                (false, _) => "applies only once the caller has used what `after` names",
            };
            notes.push(note(
                flow.place,
                format!("flow {}", flow.name),
                finding.into(),
            ));
        }
        notes.sort_by_key(|note| note.line);
        notes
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
    } else if rule.who.matches_but_for_scopes(facts.caller) {
        format!(
            "doesn't match: the caller lacks the scope {}",
            rule.who.scopes.join(" or ")
        )
    } else {
        "doesn't match: `who` names other callers".into()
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
    let approval = entry.approval.iter().map(|approval| {
        let verdict = if approval.is_needed(facts, UnknownMode::Lenient) {
            "needed"
        } else {
            "not needed"
        };
        let finding = finding(approval.when.as_ref(), facts, verdict);
        note(entry.place, "approval", finding)
    });
    let set = entry.set.iter().map(|(argument, value)| {
        let value = (value.json(facts)).unwrap_or_else(|error| format!("nothing, as {error}"));
        let finding = format!("becomes {value}");
        note(entry.place, format!("set {argument}"), finding)
    });
    approval.chain(set).collect()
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
