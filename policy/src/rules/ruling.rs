//! Weighing the rules that bear on a request. Lists, calls and explanations all come through here.

use super::{Effect, Rule};
use crate::condition::{EvaluationError, Facts};
use crate::decision::UnknownMode;

#[derive(Clone, Copy)]
pub(crate) enum Ruling<'r> {
    Allowed(&'r Rule),
    /// Allowed if the caller had this scope too.
    StepUp(&'r Rule, &'r str),
    Denied(&'r Rule),
    /// No allow applies. Holds an allow rule whose condition was not met, if there is one.
    Unmet(Option<&'r Rule>),
}

impl Ruling<'_> {
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Allowed(_) | Self::StepUp(..))
    }
}

pub(crate) fn rule_on<'r>(rules: &[&'r Rule], facts: &Facts, mode: UnknownMode) -> Ruling<'r> {
    match weigh(rules, facts, mode) {
        unmet @ Ruling::Unmet(_) if facts.caller.has_token() => {
            step_up(rules, facts, mode).unwrap_or(unmet)
        }
        ruling => ruling,
    }
}

fn weigh<'r>(rules: &[&'r Rule], facts: &Facts, mode: UnknownMode) -> Ruling<'r> {
    let in_force = |effect| {
        let rules = rules.iter().copied();
        rules.filter(move |rule| {
            rule.effect == effect && !rule.shadow && rule.who.matches(facts.caller)
        })
    };
    if let Some(deny) = in_force(Effect::Deny).find(|rule| rule.condition_is_met(facts, mode)) {
        return Ruling::Denied(deny);
    }
    match in_force(Effect::Allow).find(|rule| rule.condition_is_met(facts, mode)) {
        Some(allow) => Ruling::Allowed(allow),
        None => Ruling::Unmet(in_force(Effect::Allow).min_by_key(|rule| rule.message.is_none())),
    }
}

/// Weighs everything again as if the caller had each missing scope, so that nobody is sent
/// through a sign-in only to be refused by a condition or a deny.
fn step_up<'r>(rules: &[&'r Rule], facts: &Facts, mode: UnknownMode) -> Option<Ruling<'r>> {
    let wanting = |rule: &&&Rule| {
        rule.effect == Effect::Allow && !rule.shadow && !rule.who.matches(facts.caller)
    };
    let mut scopes = rules
        .iter()
        .filter(wanting)
        .flat_map(|rule| &rule.who.scopes);
    scopes.find_map(|scope| {
        let mut caller = facts.caller.clone();
        caller.scopes.push(scope.clone());
        match weigh(rules, &facts.as_caller(&caller), mode) {
            Ruling::Allowed(rule) => Some(Ruling::StepUp(rule, scope)),
            _ => None,
        }
    })
}

impl Rule {
    /// Fails closed: a condition that can't be evaluated is met for a deny, and not for an allow.
    pub(crate) fn condition_is_met(&self, facts: &Facts, mode: UnknownMode) -> bool {
        match self.when.as_ref().map(|when| when.holds(facts)) {
            None => true,
            Some(Ok(holds)) => holds,
            Some(Err(EvaluationError::Unknown(_))) if mode == UnknownMode::Lenient => {
                self.effect == Effect::Allow
            }
            Some(Err(_)) => self.effect == Effect::Deny,
        }
    }
}
