//! What a caller sees in lists: everything that some request by that caller could be allowed to use.

use std::time::SystemTime;

use crate::caller::Caller;
use crate::condition::{Evidence, Facts};
use crate::decision::{Permit, UnknownMode};
use crate::names::{Breadth, Kind, Name, Pattern, Target};
use crate::policy::Policy;
use crate::rules::{Effect, Rule, Ruling, rule_on};

impl Policy {
    /// Whether the caller sees `target` in a list. Conditions on the arguments or the time are left
    /// for the call. `definition` is the tool's definition, for conditions on its annotations.
    pub fn lists(&self, caller: &Caller, target: Target, definition: Option<&str>) -> bool {
        self.standing(caller, target, definition).is_open()
    }

    /// Whether there could be a caller who sees `target` in a list. If not, every call is refused.
    pub fn lists_for_anyone(&self, target: Target, definition: Option<&str>) -> bool {
        let (Ok(name), anyone) = (Name::new(target), Caller::default()) else {
            return false;
        };
        let facts = Facts::new(&anyone, target.upstream, &name.exact, definition);
        // A condition that mentions the caller may hold for one caller and not for another.
        let is_met = |rule: &Rule| match &rule.when {
            Some(when) if when.text.contains("caller") => rule.effect == Effect::Allow,
            _ => rule.condition_is_met(&facts, UnknownMode::Lenient),
        };
        let names_it = |rule: &Rule| rule.patterns.iter().any(|pattern| pattern.matches(&name));
        let (allows, denies): (Vec<_>, Vec<_>) = (self.rules.all.iter())
            .filter(|rule| !rule.shadow && names_it(rule) && is_met(rule))
            .partition(|rule| rule.effect == Effect::Allow);
        (allows.iter()).any(|allow| !denies.iter().any(|deny| deny.who.includes(&allow.who)))
    }

    /// Whether some resource that the template expands to could be read.
    pub fn lists_template(&self, caller: &Caller, upstream: &str, template: &str) -> bool {
        let Some(template) = Template::new(upstream, template) else {
            return false;
        };
        let rules = self.rules_with(caller, |rule, pattern| match rule.effect {
            Effect::Allow => pattern.overlaps(&template.exact),
            Effect::Deny => pattern.covers(&template.loose),
        });
        rule_on(
            &rules,
            &Facts::new(caller, upstream, "", None),
            UnknownMode::Lenient,
        )
        .is_open()
    }

    /// Whether anything at the upstream could be allowed.
    pub fn reaches(&self, caller: &Caller, upstream: &str) -> bool {
        (self.find_ruling_at(caller, upstream, |ruling| ruling.is_open().then_some(()))).is_some()
    }

    /// A scope with which the caller could be allowed more at the upstream.
    pub fn scope_lacking_at(&self, caller: &Caller, upstream: &str) -> Option<&str> {
        self.find_ruling_at(caller, upstream, |ruling| match ruling {
            Ruling::StepUp(_, scope) => Some(scope),
            _ => None,
        })
    }

    /// Weighs each pattern that an allow rule has at the upstream against the denies that cover it.
    fn find_ruling_at<'r, T>(
        &'r self,
        caller: &Caller,
        upstream: &str,
        pick: impl Fn(Ruling<'r>) -> Option<T>,
    ) -> Option<T> {
        let facts = Facts::new(caller, upstream, "", None);
        let there = |pattern: &Pattern| pattern.upstream.matches(upstream);
        let (allows, mut denies): (Vec<_>, Vec<_>) =
            (self.rules.about(caller).into_iter()).partition(|rule| rule.effect == Effect::Allow);
        denies.retain(|deny| deny.patterns.iter().any(|denied| there(denied)));
        allows.into_iter().find_map(|allow| {
            let mut granted = allow.patterns.iter().filter(|granted| there(granted));
            granted.find_map(|granted| {
                let takes = |denied: &Pattern| {
                    there(denied)
                        && denied.kind == granted.kind
                        && denied.name.covers(&granted.name)
                };
                let denies = (denies.iter().copied())
                    .filter(|deny| deny.patterns.iter().any(|denied| takes(denied)));
                let rules = Vec::from_iter(denies.chain([allow]));
                pick(rule_on(&rules, &facts, UnknownMode::Lenient))
            })
        })
    }

    /// Permits completing the arguments of a prompt, or of a resource template given as the
    /// target's name. Completions reveal what exists, so the caller has to be allowed every URI of
    /// a template. The arguments aren't known yet, so a condition on them fails closed.
    pub fn permit_completion(
        &self,
        caller: &Caller,
        target: Target,
        now: SystemTime,
    ) -> Option<Permit> {
        let (rules, name) = if target.kind == Kind::Resource {
            let template = Template::new(target.upstream, target.name)?;
            let rules = self.rules_with(caller, |rule, pattern| match rule.effect {
                Effect::Allow => pattern.covers(&template.exact),
                Effect::Deny => pattern.overlaps(&template.loose),
            });
            (rules, "")
        } else {
            (
                self.rules.bearing_on(caller, &Name::new(target).ok()?),
                target.name,
            )
        };
        let facts =
            Facts::new(caller, target.upstream, name, None).of_call(Evidence::Missing, Some(now));
        let ruling = rule_on(&rules, &facts, UnknownMode::Strict);
        matches!(ruling, Ruling::Allowed(_)).then(|| Permit::new(target))
    }

    fn standing(&self, caller: &Caller, target: Target, definition: Option<&str>) -> Ruling<'_> {
        let Ok(name) = Name::new(target) else {
            return Ruling::Unmet(None);
        };
        let facts = Facts::new(caller, target.upstream, &name.exact, definition);
        rule_on(
            &self.rules.bearing_on(caller, &name),
            &facts,
            UnknownMode::Lenient,
        )
    }

    fn rules_with(&self, caller: &Caller, wanted: impl Fn(&Rule, &Pattern) -> bool) -> Vec<&Rule> {
        let mut rules = self.rules.about(caller);
        rules.retain(|rule| rule.patterns.iter().any(|pattern| wanted(rule, pattern)));
        rules
    }
}

/// All that a URI template expands to, in the forms that allows and denies are written in.
struct Template {
    exact: Pattern,
    loose: Pattern,
}

impl Template {
    fn new(upstream: &str, template: &str) -> Option<Self> {
        Some(Self {
            exact: Pattern::of_template(upstream, template, Breadth::Narrow)?,
            loose: Pattern::of_template(upstream, template, Breadth::Broad)?,
        })
    }
}
