//! The `rules` section: who may use what.

mod audience;
mod ruling;

use std::sync::Arc;

use crate::caller::Caller;
use crate::condition::Expression;
use crate::document::{self, Context, Things};
use crate::names::{Breadth, Kind, Name, Pattern, PatternIndex};
use crate::who::Who;
use crate::yaml::{Located, Mistake, Place};

use audience::Audience;
pub(crate) use ruling::{Ruling, rule_on};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    Allow,
    Deny,
}

/// A rule's `allow` or its `deny`. A written rule that has both becomes two `Rule`s.
pub(crate) struct Rule {
    pub(crate) name: Arc<str>,
    pub(crate) place: Place,
    pub(crate) effect: Effect,
    pub(crate) who: Who,
    pub(crate) patterns: Vec<Located<Pattern>>,
    pub(crate) when: Option<Expression>,
    pub(crate) message: Option<Arc<str>>,
    pub(crate) shadow: bool,
}

pub(crate) struct Rules {
    /// Sorted by name, so that the file's order can't even change which rule is reported.
    pub(crate) all: Vec<Rule>,
    index: PatternIndex<Audience>,
    audience: Audience,
}

impl Rules {
    pub(crate) fn compile(written: &[document::Rule], context: &Context) -> Result<Self, Mistake> {
        context.distinct(written.iter().map(|rule| &rule.name))?;
        let mut all = Vec::with_capacity(written.len());
        for rule in written {
            if rule.allow.is_none() && rule.deny.is_none() {
                let mistake = context
                    .source
                    .mistake(rule.name.place, "this rule has no `allow` or `deny`");
                return Err(mistake.help("add one, as in `allow: { tools: [upstream/name] }`"));
            }
            for (effect, things) in [(Effect::Allow, &rule.allow), (Effect::Deny, &rule.deny)] {
                all.extend(
                    things
                        .as_ref()
                        .map(|things| Rule::compile(rule, effect, things, context))
                        .transpose()?,
                );
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        let mut index = PatternIndex::<Audience>::default();
        let mut audience = Audience::default();
        for (position, rule) in all.iter().enumerate() {
            audience.add(&rule.who, position);
            for pattern in &rule.patterns {
                index.entry(pattern).add(&rule.who, position);
            }
        }
        Ok(Self {
            all,
            index,
            audience,
        })
    }

    /// The rules that match `name` and the caller, or would if the caller had more scopes.
    pub(crate) fn bearing_on(&self, caller: &Caller, name: &Name) -> Vec<&Rule> {
        let mut positions = Vec::new();
        self.index
            .find(name, |audience| audience.find(caller, &mut positions));
        self.naming(caller, positions)
    }

    /// Like [`Self::bearing_on`], but for every target.
    pub(crate) fn about(&self, caller: &Caller) -> Vec<&Rule> {
        let mut positions = Vec::new();
        self.audience.find(caller, &mut positions);
        self.naming(caller, positions)
    }

    fn naming(&self, caller: &Caller, mut positions: Vec<usize>) -> Vec<&Rule> {
        positions.sort_unstable();
        positions.dedup();
        let rules = positions.into_iter().map(|position| &self.all[position]);
        rules
            .filter(|rule| rule.who.matches_but_for_scopes(caller))
            .collect()
    }
}

impl Rule {
    fn compile(
        written: &document::Rule,
        effect: Effect,
        things: &Things,
        context: &Context,
    ) -> Result<Self, Mistake> {
        let breadth = match effect {
            Effect::Allow => Breadth::Narrow,
            Effect::Deny => Breadth::Broad,
        };
        let mut patterns = Vec::new();
        for (kind, texts) in [
            (Kind::Tool, &things.tools),
            (Kind::Resource, &things.resources),
            (Kind::Prompt, &things.prompts),
            (Kind::Ask, &things.asks),
        ] {
            patterns.extend(Pattern::compile_all(texts, kind, breadth, context)?);
        }
        if patterns.is_empty() {
            let mistake = context
                .source
                .mistake(written.name.place, "this rule names nothing");
            return Err(mistake.help("list some `tools`, `resources`, `prompts` or `asks`"));
        }
        Ok(Self {
            name: written.name.shared(),
            place: written.name.place,
            effect,
            who: context.who(written.who.as_ref(), written.name.place),
            patterns,
            when: written
                .when
                .as_ref()
                .map(|when| Expression::condition(when, context))
                .transpose()?,
            message: written.message.as_deref().map(Arc::from),
            shadow: written.shadow,
        })
    }
}
