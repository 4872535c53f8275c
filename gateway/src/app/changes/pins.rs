//! Which definitions were accepted into the lock file, or dropped from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolward_protocol::Json;

use super::Change;
use crate::catalog::pins::{Fingerprint, Pinned, definitions};
use crate::config::Lock;

/// By upstream, and then by `tool NAME`, `prompt NAME` or `instructions`.
pub(super) type Pins = BTreeMap<String, BTreeMap<String, Pin>>;

/// One name may have several forms.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Pin {
    /// As in a call's `toolDigest`.
    digests: BTreeSet<String>,
    /// The name of each member of a form, with a short digest of its value.
    members: BTreeSet<(String, String)>,
}

pub(super) fn of(lock: &Lock) -> Pins {
    let mut pins = Pins::new();
    for (upstream, reviewed) in &lock.upstreams {
        let named = pins.entry(upstream.clone()).or_default();
        for (kind, text) in definitions(reviewed) {
            let definition = Json::new(text);
            let name = definition.string("name").unwrap_or_default();
            let what = match kind {
                Pinned::Instructions => "instructions".to_owned(),
                Pinned::Prompt => format!("prompt {name}"),
                Pinned::Tool => format!("tool {name}"),
            };
            let pin = named.entry(what).or_default();
            pin.digests.insert(Fingerprint::of(kind, text).to_string());
            pin.members
                .extend(definition.members().map(|(member, value)| {
                    let digest = blake3::hash(value.canonical().as_bytes()).to_hex();
                    (member.into_owned(), digest[..16].to_owned())
                }));
        }
    }
    pins
}

pub(super) fn changes(before: Option<&Pins>, now: Option<&Pins>) -> Vec<Change> {
    let whole = |name, detail: &str| Change {
        name,
        detail: detail.to_owned(),
        ..Change::default()
    };
    let mut changes = Vec::new();
    match (before, now) {
        (Some(_), None) => {
            return vec![whole(
                "pins_disabled",
                "the lock file is gone, so no definition is withheld",
            )];
        }
        (None, Some(_)) => {
            changes.push(whole(
                "pins_enabled",
                "there is a lock file, and what it lacks is withheld",
            ));
        }
        _ => {}
    }
    let mut sides = BTreeMap::<_, [Option<&Pin>; 2]>::new();
    for (side, pins) in [before, now].into_iter().enumerate() {
        for (upstream, named) in pins.into_iter().flatten() {
            for (what, pin) in named {
                sides.entry((upstream, what)).or_default()[side] = Some(pin);
            }
        }
    }
    for ((upstream, what), [was, is]) in sides {
        let (name, how) = match (was, is) {
            (Some(was), Some(is)) if was.digests == is.digests => continue,
            (Some(was), Some(is)) => ("pin_accepted", difference(was, is)),
            (None, _) => ("pin_accepted", "new".to_owned()),
            (_, None) => ("pin_removed", "no longer pinned".to_owned()),
        };
        let digests = [("digests", is), ("was", was)].into_iter();
        let digests = digests.filter_map(|(field, pin)| Some((field, json!(pin?.digests))));
        changes.push(Change {
            name,
            upstream: Some(upstream.clone()),
            tool: what.strip_prefix("tool ").map(str::to_owned),
            detail: format!("{what} of {upstream}: {how}"),
            fields: digests.collect(),
        });
    }
    changes
}

fn difference(was: &Pin, is: &Pin) -> String {
    let members = was.members.symmetric_difference(&is.members);
    let members = BTreeSet::from_iter(members.map(|(name, _)| name.as_str()));
    match members.is_empty() {
        true => "changed".to_owned(),
        false => format!("changed in {}", Vec::from_iter(members).join(", ")),
    }
}
