//! How what upstreams offer differs from what was reviewed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use miette::IntoDiagnostic;
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use similar::TextDiff;
use toolward_protocol::{ListKind, quote};

use super::Survey;
use super::pins::{Pinned, definitions, name_of, readable};
use crate::config::Reviewed;

/// How deeply a definition is nested in the lock file.
const DEPTH_IN_LOCK: usize = 4;
/// In hex digits: too many for an upstream to find two definitions with one digest.
pub(crate) const DIGEST_LENGTH: usize = 40;

pub(crate) type Upstreams = BTreeMap<String, Reviewed>;

#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) change: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) upstream: String,
    /// Empty for instructions.
    pub(crate) name: String,
    pub(crate) diff: String,
    /// Stands for the definitions that accepting the change would let through. Forms that are pinned
    /// already don't count, so the gateway and `toolward pin` arrive at the same digest.
    pub(crate) digest: String,
    /// Whether there are any such definitions.
    #[serde(skip)]
    pub(crate) adds: bool,
}

/// All that one upstream offers in any of these surveys.
pub(crate) fn for_review(surveys: &[Survey]) -> miette::Result<Reviewed> {
    let listed = |kind| {
        let entries = surveys.iter().flat_map(|survey| survey.entries(kind));
        sorted(entries.map(|entry| entry.text.to_string()))
    };
    let instructions = surveys.iter().flat_map(|survey| &survey.instructions);
    Ok(Reviewed {
        instructions: sorted(instructions.map(|text| quote(text)))?,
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
        let (kind, added) = (
            kind_name(kind),
            Vec::from_iter(forms[1].difference(&forms[0])),
        );
        let digest = short_digest(&json!([upstream, kind, name, added, forms[1].is_empty()]));
        let adds = !added.is_empty();
        let [before, now] = forms.map(String::from_iter);
        Change {
            change: match (before.is_empty(), now.is_empty()) {
                (true, _) => "new",
                (_, true) => "removed",
                _ => "changed",
            },
            kind,
            digest,
            adds,
            upstream: upstream.clone(),
            name,
            diff: TextDiff::from_lines(&before, &now)
                .unified_diff()
                .to_string(),
        }
    });
    described.collect()
}

/// `before` with the `accepted` changes, which were found by comparing it with `now`. An upstream for
/// which `only_adds` holds keeps a name's earlier forms beside the new ones.
pub(crate) fn accept(
    before: &Upstreams,
    now: &Upstreams,
    accepted: &[&Change],
    only_adds: impl Fn(&str) -> bool,
) -> miette::Result<Upstreams> {
    let accepted: HashSet<_> = (accepted.iter())
        .map(|change| (&*change.upstream, change.kind, change.name.clone()))
        .collect();
    let mut after = Upstreams::new();
    for upstream in BTreeSet::from_iter(before.keys().chain(now.keys())) {
        let is_accepted = |&(kind, json): &(Pinned, &str)| {
            accepted.contains(&(upstream.as_str(), kind_name(kind), name_of(json)))
        };
        let [old, new] =
            [before, now].map(|all| all.get(upstream).into_iter().flat_map(definitions));
        let kept = old.filter(|old| only_adds(upstream) || !is_accepted(old));
        let all = Vec::from_iter(kept.chain(new.filter(is_accepted)));
        let of_kind = |wanted| {
            let all = all.iter().filter(|(kind, _)| *kind == wanted);
            sorted(all.map(|(_, json)| (*json).to_owned()))
        };
        let reviewed = Reviewed {
            instructions: of_kind(Pinned::Instructions)?,
            prompts: of_kind(Pinned::Prompt)?,
            tools: of_kind(Pinned::Tool)?,
        };
        if !reviewed.is_empty() {
            after.insert(upstream.clone(), reviewed);
        }
    }
    Ok(after)
}

/// Whether there is a tool or a prompt of this name.
pub(crate) fn has(reviewed: &Reviewed, name: &str) -> bool {
    definitions(reviewed).any(|(kind, json)| kind != Pinned::Instructions && name_of(json) == name)
}

/// Stands for all of these changes together.
pub(crate) fn digest_of(changes: &[Change]) -> String {
    short_digest(&json!(Vec::from_iter(
        changes.iter().map(|change| &change.digest)
    )))
}

fn short_digest(parts: &Value) -> String {
    let whole = hex::encode(digest(&SHA256, parts.to_string().as_bytes()));
    format!("{whole:.DIGEST_LENGTH$}")
}

pub(super) fn kind_name(kind: Pinned) -> &'static str {
    match kind {
        Pinned::Instructions => "instructions",
        Pinned::Prompt => "prompt",
        Pinned::Tool => "tool",
    }
}
