//! The `tools` section: settings that apply to a tool whoever calls it.

mod merged;

use std::collections::HashMap;
use std::time::Duration;

use crate::approval::Approval;
use crate::condition::Expression;
use crate::confirm::Confirm;
use crate::document::{self, Context};
use crate::masks::Masks;
use crate::names::{Breadth, Kind, Name, Pattern, PatternIndex, Target};
use crate::policy::Policy;
use crate::yaml::{Located, Mistake, Place};

pub use merged::{Arguments, Idempotency, ToolRules, Unevaluable};

const DEFAULT_IDEMPOTENCY_TTL: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Tools {
    pub(crate) all: Vec<ToolEntry>,
    index: PatternIndex<Vec<usize>>,
}

pub(crate) struct ToolEntry {
    pub(crate) place: Place,
    pub(crate) patterns: Vec<Located<Pattern>>,
    pub(crate) approval: Option<Approval>,
    pub(crate) confirm: Option<Confirm>,
    pub(crate) set: Vec<(String, Expression)>,
    pub(crate) idempotency: Option<(Expression, Duration)>,
    rename: Option<Located<String>>,
    description: Option<String>,
    deprecated: Option<String>,
    arguments: Option<Arguments>,
    masks: Option<Masks>,
    max_result: Option<usize>,
    timeout: Option<Duration>,
}

impl Tools {
    pub(crate) fn compile(
        written: Vec<document::Tool>,
        context: &Context,
    ) -> Result<Self, Mistake> {
        let all = written
            .into_iter()
            .map(|entry| ToolEntry::compile(entry, context))
            .collect::<Result<Vec<_>, _>>()?;
        refuse_disagreements(&all, context)?;
        refuse_clashing_names(&all, context)?;
        let mut index = PatternIndex::<Vec<usize>>::default();
        for (position, entry) in all.iter().enumerate() {
            for pattern in &entry.patterns {
                index.entry(pattern).push(position);
            }
        }
        Ok(Self { all, index })
    }

    pub(crate) fn matching(&self, name: &Name) -> Vec<&ToolEntry> {
        let mut positions: Vec<usize> = Vec::new();
        self.index.find(name, |found| positions.extend(found));
        positions.sort_unstable();
        positions.dedup();
        positions
            .into_iter()
            .map(|position| &self.all[position])
            .collect()
    }
}

impl Policy {
    /// Each tool that has a `rename`, and its new name.
    pub fn renames(&self) -> impl Iterator<Item = (Target<'_>, &str)> {
        self.tools.all.iter().filter_map(|entry| {
            let (upstream, name) = entry.patterns.first()?.literal()?;
            Some((
                Target::tool(upstream, name),
                entry.rename.as_ref()?.as_str(),
            ))
        })
    }
}

impl ToolEntry {
    fn compile(written: document::Tool, context: &Context) -> Result<Self, Mistake> {
        let patterns =
            Pattern::compile_all(&written.patterns, Kind::Tool, Breadth::Broad, context)?;
        let set = written
            .set
            .iter()
            .map(|(name, value)| Ok((name.clone(), Expression::compile(value, context)?)));
        let idempotency = written.idempotency.map(|written| {
            let ttl = written
                .ttl
                .map_or(Ok(DEFAULT_IDEMPOTENCY_TTL), |ttl| context.positive(&ttl))?;
            Ok::<_, Mistake>((Expression::compile(&written.key, context)?, ttl))
        });
        Ok(Self {
            place: patterns
                .first()
                .map_or(Place::NOWHERE, |pattern| pattern.place),
            patterns,
            approval: written
                .approval
                .map(|approval| Approval::compile(approval, context))
                .transpose()?,
            confirm: Confirm::compile(written.confirm, context)?,
            set: set.collect::<Result<_, Mistake>>()?,
            idempotency: idempotency.transpose()?,
            rename: written.rename,
            description: written.description,
            deprecated: written.deprecated,
            arguments: written.arguments,
            masks: written.masks,
            max_result: written.max_result.map(|size| size.0),
            timeout: written
                .timeout
                .map(|timeout| context.positive(&timeout))
                .transpose()?,
        })
    }

    /// A setting on which two entries disagree, among the settings that have no strictest value.
    fn disagreement(&self, other: &Self) -> Option<&'static str> {
        fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_some() && b.is_some() && a != b
        }
        let set = self
            .set
            .iter()
            .any(|(name, a)| other.set.iter().any(|(same, b)| name == same && a != b));
        let settings = [
            ("set", set),
            ("idempotency", differ(&self.idempotency, &other.idempotency)),
            ("rename", differ(&self.rename, &other.rename)),
            ("description", differ(&self.description, &other.description)),
            ("deprecated", differ(&self.deprecated, &other.deprecated)),
        ];
        settings
            .into_iter()
            .find_map(|(name, differs)| differs.then_some(name))
    }
}

/// The order of entries has no meaning, so it can't settle which of two values a tool gets.
fn refuse_disagreements(entries: &[ToolEntry], context: &Context) -> Result<(), Mistake> {
    let mut exact: HashMap<&Pattern, Vec<&ToolEntry>> = HashMap::new();
    let mut pairs = Vec::new();
    for entry in entries {
        for pattern in &entry.patterns {
            if pattern.literal().is_some() {
                let earlier = exact.entry(pattern).or_default();
                pairs.extend(earlier.iter().map(|other| (pattern, entry, *other)));
                earlier.push(entry);
            } else {
                let overlaps = |other: &&ToolEntry| {
                    other.patterns.iter().any(|theirs| theirs.overlaps(pattern))
                };
                pairs.extend(
                    entries
                        .iter()
                        .filter(overlaps)
                        .map(|other| (pattern, entry, other)),
                );
            }
            for (pattern, entry, other) in pairs.drain(..) {
                if let Some(setting) = entry.disagreement(other) {
                    let line = other.place.line();
                    let message = format!(
                        "the entry on line {line} can match the same tool, with another `{setting}`"
                    );
                    let help = format!("narrow one `match`, so that a tool gets one `{setting}`");
                    return Err(context.source.mistake(pattern.place, message).help(help));
                }
            }
        }
    }
    Ok(())
}

fn refuse_clashing_names(entries: &[ToolEntry], context: &Context) -> Result<(), Mistake> {
    let mut taken = HashMap::new();
    for entry in entries {
        let Some(rename) = &entry.rename else {
            continue;
        };
        let mistake = |message: &str| Err(context.source.mistake(rename.place, message));
        let only = entry.patterns.first().filter(|_| entry.patterns.len() == 1);
        let Some((upstream, name)) = only.and_then(|pattern| pattern.literal()) else {
            return mistake("`rename` needs a `match` of exactly one tool, with no `*`");
        };
        // Any name that an upstream may have, so that clients can go on using that.
        if !(1..=128).contains(&rename.chars().count()) || rename.contains(char::is_control) {
            return mistake("a tool's name is 1 to 128 characters, with no control character");
        }
        if let Some(other) = taken
            .insert((upstream, rename.as_str()), name)
            .filter(|other| *other != name)
        {
            return mistake(&format!("`{upstream}/{other}` is renamed to this too"));
        }
    }
    Ok(())
}
