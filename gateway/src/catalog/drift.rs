//! How what upstreams offer differs from what was reviewed.

use std::collections::{BTreeMap, BTreeSet};

use miette::IntoDiagnostic;
use serde::Serialize;
use serde_json::value::RawValue;
use similar::TextDiff;
use toolward_protocol::{Json, ListKind, quote};

use super::Survey;
use super::pins::{Pinned, definitions, readable};
use crate::config::Reviewed;

/// How deeply a definition is nested in the lock file.
const DEPTH_IN_LOCK: usize = 4;

pub(crate) type Upstreams = BTreeMap<String, Reviewed>;

#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) change: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) upstream: String,
    /// Empty for instructions.
    pub(crate) name: String,
    pub(crate) diff: String,
}

pub(crate) fn for_review(survey: &Survey) -> miette::Result<Reviewed> {
    let listed = |kind| {
        sorted(
            survey
                .entries(kind)
                .iter()
                .map(|entry| entry.text.to_string()),
        )
    };
    Ok(Reviewed {
        instructions: sorted(survey.instructions.iter().map(|text| quote(text)))?,
        prompts: listed(ListKind::Prompts)?,
        tools: listed(ListKind::Tools)?,
    })
}

/// Sorts by name and drops duplicates, so that the same definitions always give the same file.
fn sorted(definitions: impl Iterator<Item = String>) -> miette::Result<Vec<Box<RawValue>>> {
    let by_name: BTreeSet<_> = definitions
        .map(|json| (name_of(&json), readable(&json, DEPTH_IN_LOCK)))
        .collect();
    by_name
        .into_iter()
        .map(|(_, json)| RawValue::from_string(json).into_diagnostic())
        .collect()
}

pub(crate) fn changes(before: &Upstreams, now: &Upstreams) -> Vec<Change> {
    // For each name, its forms before and now.
    let mut forms: BTreeMap<_, [BTreeSet<String>; 2]> = BTreeMap::new();
    for (side, upstreams) in [before, now].into_iter().enumerate() {
        for (upstream, reviewed) in upstreams {
            for (kind, json) in definitions(reviewed) {
                // A long description is compared line by line.
                let text = readable(json, 0).replace("\\n", "\\n\n") + "\n";
                forms.entry((upstream, kind, name_of(json))).or_default()[side].insert(text);
            }
        }
    }
    let changed = forms.into_iter().filter(|(_, [before, now])| before != now);
    let described = changed.map(|((upstream, kind, name), forms)| {
        let [before, now] = forms.map(String::from_iter);
        Change {
            change: match (before.is_empty(), now.is_empty()) {
                (true, _) => "new",
                (_, true) => "removed",
                _ => "changed",
            },
            kind: match kind {
                Pinned::Instructions => "instructions",
                Pinned::Prompt => "prompt",
                Pinned::Tool => "tool",
            },
            upstream: upstream.clone(),
            name,
            diff: TextDiff::from_lines(&before, &now)
                .unified_diff()
                .to_string(),
        }
    });
    described.collect()
}

fn name_of(json: &str) -> String {
    Json::new(json)
        .string("name")
        .unwrap_or_default()
        .into_owned()
}
