//! Keeping secrets, personal data and prompt injection out of traffic, audit records and logs.
//!
//! Finders report spans, and a mask is a splice: all other bytes stay as they were.

mod encoded;
mod entry;
mod iban;
mod injection;
mod labels;
mod masks;
mod personal;
mod prefilter;
mod scrub;
mod search;
mod secrets;
mod walk;
mod zone;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::caller::Caller;
use crate::document::{self, Context};
use crate::names::{Pattern, Target};
use crate::yaml::{Located, Mistake};
use entry::RedactRule;
use masks::mask;
pub use scrub::{scrub_json, scrub_text};
use secrets::Clues;
use walk::{Finder, Hit, Shape};
use zone::Zone;

pub(crate) const MASK_START: &str = "[REDACTED:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// What a caller sends to a tool or a prompt.
    Arguments,
    /// What an upstream sends back.
    Results,
    /// The definitions of tools and prompts.
    Descriptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Detector {
    /// Tokens, private keys, and passwords in settings, source code, URLs and commands.
    Secrets,
    /// Payment card numbers.
    Cards,
    /// International bank account numbers.
    Ibans,
    Emails,
    Phones,
    /// US Social Security numbers and Chinese resident identity numbers.
    NationalIds,
    /// A heuristic for hidden characters and instructions aimed at the model.
    Injection,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    /// Replace what is found with `[REDACTED:kind]`.
    #[default]
    Mask,
    /// Refuse the whole message.
    Block,
    /// Only note it in the audit record.
    Flag,
}

#[derive(Debug)]
pub struct Redacted<'a> {
    /// Borrowed if nothing was masked.
    pub text: Cow<'a, str>,
    /// How many matches of each kind were found, whatever the action.
    pub counts: BTreeMap<Arc<str>, u64>,
    /// An entry that forbids passing the message on.
    pub blocked_by: Option<Arc<str>>,
    /// The `flag` entries that found something.
    pub flagged: Vec<Arc<str>>,
}

pub(crate) struct Redactions(Vec<RedactRule>);

impl Redactions {
    pub(crate) fn compile(
        written: &[document::Redact],
        context: &Context,
    ) -> Result<Self, Mistake> {
        context.distinct(written.iter().map(|entry| &entry.name))?;
        let mut entries = Vec::new();
        for entry in written {
            entries.extend(RedactRule::compile(entry, context)?);
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self(entries))
    }

    /// With no `caller`, an entry counts whatever its `who`.
    pub(crate) fn covering(
        &self,
        direction: Direction,
        caller: Option<&Caller>,
        target: Target,
    ) -> impl Iterator<Item = &RedactRule> {
        self.0
            .iter()
            .filter(move |entry| entry.covers(direction, target))
            .filter(move |entry| caller.is_none_or(|caller| entry.who.matches(caller)))
    }

    /// Each entry that searches a request for `target` or its result, with where it searches.
    pub(crate) fn on_traffic(
        &self,
        target: Target,
    ) -> impl Iterator<Item = (&RedactRule, &'static str)> {
        self.0.iter().filter_map(move |entry| {
            let covers = |direction| entry.covers(direction, target);
            match (covers(Direction::Arguments), covers(Direction::Results)) {
                (true, true) => Some((entry, "arguments and results")),
                (true, false) => Some((entry, "arguments")),
                (false, true) => Some((entry, "results")),
                (false, false) => None,
            }
        })
    }

    pub(crate) fn entries(&self) -> &[RedactRule] {
        &self.0
    }

    pub(crate) fn apply<'a>(
        &self,
        direction: Direction,
        caller: Option<&Caller>,
        target: Target,
        json: &'a str,
    ) -> Redacted<'a> {
        let mut redacted = Redacted {
            text: json.into(),
            counts: BTreeMap::new(),
            blocked_by: None,
            flagged: Vec::new(),
        };
        let entries: Vec<&RedactRule> = self.covering(direction, caller, target).collect();
        if entries.is_empty() {
            return redacted;
        }
        let hits = walk::json(json, Zone::of(direction), &entries[..]);
        let mut masks = Vec::new();
        let mut counted: BTreeMap<&str, ((usize, usize), u64)> = BTreeMap::new();
        for hit in hits {
            let (entry, kind) = hit.label;
            // A span that two finders both report counts once.
            let (end, count) = counted.entry(kind).or_default();
            let [hit_start, hit_end] = hit.bounds();
            *count += u64::from(hit_start >= *end);
            *end = hit_end.max(*end);
            match entry.action {
                Action::Mask if hit.shape != Shape::Fixed => masks.push(Hit {
                    span: hit.span,
                    shape: hit.shape,
                    label: kind,
                }),
                Action::Mask | Action::Block => drop(
                    redacted
                        .blocked_by
                        .get_or_insert_with(|| entry.name.clone()),
                ),
                Action::Flag if redacted.flagged.contains(&entry.name) => {}
                Action::Flag => redacted.flagged.push(entry.name.clone()),
            }
        }
        redacted.counts = counted
            .into_iter()
            .map(|(kind, (_, count))| (kind.into(), count))
            .collect();
        redacted.text = mask(json, masks);
        redacted
    }

    /// Masks what the scrubber finds in a call's arguments, and what any entry finds there, whatever
    /// the entry's action. With no `target`, an entry counts whichever targets it covers.
    pub(crate) fn scrub_arguments<'a>(
        &self,
        target: Option<Target>,
        json: &'a str,
    ) -> Cow<'a, str> {
        let entries = Vec::from_iter(self.0.iter().filter(|entry| match target {
            Some(target) => entry.covers(Direction::Arguments, target),
            None => entry.searches(Direction::Arguments),
        }));
        let mut hits: Vec<Hit<&str>> = walk::json(json, Zone::Data, &scrub::Eager);
        if !entries.is_empty() {
            // Both read the same text, since a mask of one could hide a longer match from the other.
            let found = walk::json(json, Zone::Data, &entries[..]);
            hits.extend(found.into_iter().map(|hit| Hit {
                span: hit.span,
                shape: hit.shape,
                label: hit.label.1,
            }));
            hits.sort_by_key(|hit| (hit.span.start, Reverse(hit.span.end)));
        }
        mask(json, hits)
    }

    /// Whether an entry searches the arguments of some targets and not of others.
    pub(crate) fn depend_on_target(&self) -> bool {
        (self.0.iter())
            .any(|entry| entry.searches(Direction::Arguments) && !entry.targets.is_everything())
    }

    /// The name of an entry that could block a message of this direction and target.
    pub(crate) fn blocker(
        &self,
        direction: Direction,
        caller: &Caller,
        target: Target,
    ) -> Option<Arc<str>> {
        let entry = self
            .covering(direction, Some(caller), target)
            .find(|entry| entry.action == Action::Block)?;
        Some(entry.name.clone())
    }

    pub(crate) fn may_break(&self, target: Target, output_schema: &str) -> bool {
        self.covering(Direction::Results, None, target)
            .any(|entry| entry.action == Action::Mask && entry.may_break(output_schema))
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = &Located<Pattern>> {
        self.0.iter().flat_map(|entry| &entry.targets.0)
    }
}

impl<'p> Finder for [&'p RedactRule] {
    type Label = (&'p RedactRule, &'p str);

    fn clues(&self) -> Option<&'static Clues> {
        let can_prefilter = self
            .iter()
            .all(|entry| entry.finds_only_secrets_and_cards());
        can_prefilter.then(|| &*secrets::PRECISE)
    }

    fn in_text(&self, text: &str, found: &mut dyn FnMut(Range<usize>, bool, Self::Label)) {
        for entry in self {
            entry.in_text(text, &mut |span, needs_quotes, kind| {
                found(span, needs_quotes, (entry, kind))
            });
        }
    }

    fn whole_value(
        &self,
        key: &str,
        value: toolward_protocol::tokens::Token,
        found: &mut dyn FnMut(Self::Label),
    ) {
        for entry in self {
            entry
                .whole_value(key, value)
                .into_iter()
                .for_each(|kind| found((entry, kind)));
        }
    }

    fn secret_labels(&self, found: &mut dyn FnMut(Self::Label)) {
        for entry in self.iter().filter(|entry| entry.detects(Detector::Secrets)) {
            found((entry, secrets::KIND));
        }
    }
}

/// Compiles one of this crate's own regular expressions.
#[expect(
    clippy::expect_used,
    reason = "the tests compile every built-in pattern"
)]
pub(crate) fn built_in(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a built-in pattern is valid")
}

/// A key without its case and its separators: `API-Key` is `apikey`.
fn plain_key(key: &str) -> String {
    plain_letters(key).collect()
}

fn plain_letters(key: &str) -> impl Iterator<Item = char> {
    key.chars()
        .filter(|c| !matches!(c, '_' | '-' | ' '))
        .flat_map(char::to_lowercase)
}
