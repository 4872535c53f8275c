//! What is valid in a policy but probably not meant.

use std::collections::{BTreeMap, BTreeSet};

use crate::names::{Kind, Name, Pattern, Target};
use crate::policy::Policy;
use crate::rules::{Effect, Rule};
use crate::yaml::{Located, Mistake, Place, closest};

/// Found while the policy is compiled, and kept for `check`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Warning {
    pub(crate) place: Place,
    pub(crate) message: String,
    pub(crate) help: String,
}

impl Policy {
    /// Patterns that match nothing, rules that can never matter, conditions that have a way round
    /// them, and regular expressions that seem to be written in another dialect.
    ///
    /// `offers` is all that the upstreams in `answered` list, with resource templates as resources.
    /// A pattern for any other upstream is assumed to match something.
    pub fn warnings(&self, offers: &[Target], answered: &[&str]) -> Vec<Mistake> {
        let catalog = Catalog::new(offers, answered);
        let mut warnings = self.unmatched_patterns(&catalog);
        warnings.extend(
            self.rules
                .all
                .iter()
                .filter_map(|rule| self.idle_rule(rule, &catalog)),
        );
        let ways_round = self.ways_round();
        warnings.extend(self.warnings.union(&ways_round).map(|found| {
            let warning = self.source().mistake(found.place, &found.message);
            (found.place, warning.help(&found.help))
        }));
        warnings.sort_by_key(|(place, _)| place.line());
        warnings
            .into_iter()
            .map(|(_, warning)| warning.warning())
            .collect()
    }

    fn ways_round(&self) -> BTreeSet<Warning> {
        let of_rules = (self.rules.all.iter())
            .filter_map(|rule| Some(rule.when.as_ref()?.ways_round(rule.effect == Effect::Allow)));
        let of_tools = self.tools.all.iter().flat_map(|entry| {
            let approval = entry.approval.as_ref().and_then(|it| it.when.as_ref());
            let confirm = entry.confirm.as_ref().and_then(|it| it.when.as_ref());
            (approval.into_iter().chain(confirm)).map(|when| when.ways_round(false))
        });
        of_rules.chain(of_tools).flatten().collect()
    }

    fn unmatched_patterns(&self, catalog: &Catalog) -> Vec<(Place, Mistake)> {
        let patterns = (self.rules.all.iter().flat_map(|rule| &rule.patterns))
            .chain(self.tools.all.iter().flat_map(|entry| &entry.patterns))
            .chain(self.limits().iter().flat_map(|limit| &limit.tools))
            .chain(self.redactions.patterns())
            .chain(
                self.flows()
                    .iter()
                    .flat_map(|flow| flow.after.iter().chain(&flow.then)),
            );
        // A flow's pattern stands for several kinds, and one match is enough.
        let mut written: BTreeMap<Place, Vec<&Pattern>> = BTreeMap::new();
        for pattern in patterns {
            written.entry(pattern.place).or_default().push(pattern);
        }
        let unmatched = written
            .into_iter()
            .filter(|(_, kinds)| !kinds.iter().any(|pattern| catalog.may_have(pattern)));
        let warn = |(place, kinds): (Place, Vec<&Pattern>)| {
            let pattern = kinds.last()?;
            let text = format!("{}/{}", pattern.upstream.as_str(), pattern.name.as_str());
            let warning = self.source().mistake(
                place,
                format!(
                    "`{text}` matches none of the {} on offer",
                    pattern.kind.plural()
                ),
            );
            let names = catalog.at(pattern).map(|name| &*name.exact);
            Some(match closest(pattern.name.as_str(), names) {
                Some(name) => (
                    place,
                    warning.help(format!(
                        "did you mean `{}/{name}`?",
                        pattern.upstream.as_str()
                    )),
                ),
                None => (place, warning),
            })
        };
        unmatched.filter_map(warn).collect()
    }

    fn idle_rule(&self, rule: &Rule, catalog: &Catalog) -> Option<(Place, Mistake)> {
        let cause = if rule.who.percent == Some(0) {
            "its `percent` is 0".into()
        } else if rule.when.as_ref().is_some_and(|when| when.is_never_true()) {
            "its condition is never true".into()
        } else if rule.effect == Effect::Allow
            && let Some(deny) = self.outdone(rule, Effect::Deny, catalog)
        {
            format!("`{}` denies all that it allows", deny.name)
        } else {
            format!(
                "`{}` already covers all of it",
                self.outdone(rule, rule.effect, catalog)?.name
            )
        };
        let message = format!("the rule `{}` can never matter: {cause}", rule.name);
        Some((rule.place, self.source().mistake(rule.place, message)))
    }

    /// Another rule with this effect that holds for everybody and everything that `rule` names.
    fn outdone(&self, rule: &Rule, effect: Effect, catalog: &Catalog) -> Option<&Rule> {
        let outdoes = |wide: &Rule, narrow: &Rule| {
            let takes = |pattern: &Located<Pattern>| {
                wide.patterns.iter().any(|wide| wide.covers(pattern))
                    || catalog.all_taken(pattern, &wide.patterns)
            };
            !wide.shadow
                && (wide.when.is_none() || wide.effect == narrow.effect && wide.when == narrow.when)
                && wide.who.includes(&narrow.who)
                && narrow.patterns.iter().all(takes)
        };
        let others = self
            .rules
            .all
            .iter()
            .filter(|other| other.effect == effect && !std::ptr::eq(*other, rule));
        // Of two equivalent rules, only the later is reported.
        others.into_iter().find(|other| {
            outdoes(other, rule)
                && !(effect == rule.effect && other.place > rule.place && outdoes(rule, other))
        })
    }
}

struct Catalog<'a> {
    names: Vec<Name<'a>>,
    templates: Vec<Target<'a>>,
    answered: &'a [&'a str],
}

impl<'a> Catalog<'a> {
    fn new(offers: &[Target<'a>], answered: &'a [&'a str]) -> Self {
        let is_template = |offer: &Target| offer.kind == Kind::Resource && offer.name.contains('{');
        let (templates, others): (Vec<Target>, Vec<Target>) =
            offers.iter().copied().partition(is_template);
        Self {
            names: others
                .into_iter()
                .filter_map(|offer| Name::new(offer).ok())
                .collect(),
            templates,
            answered,
        }
    }

    fn may_have(&self, pattern: &Pattern) -> bool {
        let expands = |template: &Target| {
            Pattern::of_template(template.upstream, template.name, pattern.breadth)
                .is_some_and(|all| all.overlaps(pattern))
        };
        pattern.kind == Kind::Ask
            || !self
                .answered
                .iter()
                .any(|upstream| pattern.upstream.matches(upstream))
            || self.names.iter().any(|name| pattern.matches(name))
            || self.templates.iter().any(expands)
    }

    /// Whether a tool or prompt pattern matches a listed name, and `others` match every such name.
    fn all_taken(&self, pattern: &Pattern, others: &[Located<Pattern>]) -> bool {
        let mut matched = self
            .names
            .iter()
            .filter(|name| pattern.matches(name))
            .peekable();
        pattern.kind != Kind::Resource
            && pattern.upstream.literal().is_some()
            && others.iter().any(|other| other.overlaps(pattern))
            && matched.peek().is_some()
            && matched.all(|name| others.iter().any(|other| other.matches(name)))
    }

    fn at(&self, pattern: &Pattern) -> impl Iterator<Item = &Name<'a>> {
        self.names
            .iter()
            .filter(|name| name.kind == pattern.kind && pattern.upstream.matches(name.upstream))
    }
}
