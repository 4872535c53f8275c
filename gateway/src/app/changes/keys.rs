//! Which API keys were added, removed or changed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Change;
use crate::config::{self, Config};

/// By a digest of the key's digest, which stays in the baseline.
pub(super) type Keys = BTreeMap<String, Key>;

/// What the log is told of a key.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Key {
    /// As `toolward key list` shows it. A key under `auth.keys` has none here: somebody may have
    /// chosen that key, and an id could test a guess of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    groups: Vec<String>,
    scopes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Timestamp>,
}

pub(super) fn of(config: &Config) -> Keys {
    let auth = &config.auth;
    let sorted = |names: &[String]| {
        let mut names = names.to_vec();
        names.sort();
        names
    };
    let described = |(from_end, key): (usize, &config::Key)| {
        let told = Key {
            id: (from_end < auth.keys_in_file).then(|| key_id(&key.digest)),
            subject: key.caller.subject.clone(),
            tenant: key.caller.tenant.clone(),
            groups: sorted(&key.caller.groups),
            scopes: sorted(&key.caller.scopes),
            expires: key.expires.and_then(|time| time.try_into().ok()),
        };
        (blake3::hash(&key.digest).to_string(), told)
    };
    auth.keys.iter().rev().enumerate().map(described).collect()
}

/// The name by which commands and the log know a key.
pub(crate) fn key_id(digest: &[u8; 32]) -> String {
    hex::encode(&digest[..6])
}

pub(super) fn changes(before: &Keys, now: &Keys) -> Vec<Change> {
    let removed = before.iter().filter(|(key, _)| !now.contains_key(*key));
    let removed = removed.map(|(_, key)| key.change("key_removed", key.all_facts()));
    let others = now.iter().filter_map(|(digest, key)| {
        let Some(old) = before.get(digest) else {
            return Some(key.change("key_added", key.all_facts()));
        };
        let pairs = old.facts().into_iter().zip(key.facts());
        let differences = Vec::from_iter(
            (pairs.filter(|(was, is)| was != is))
                .map(|((name, was), (_, is))| format!("{name} from {was} to {is}")),
        );
        (!differences.is_empty()).then(|| {
            let mut change = key.change("key_changed", differences);
            change.fields.push(("was", json!(old)));
            change
        })
    });
    removed.chain(others).collect()
}

impl Key {
    fn facts(&self) -> [(&'static str, String); 5] {
        let expires = self.expires.map(|time| time.to_string());
        [
            ("subject", json!(self.subject).to_string()),
            ("groups", json!(self.groups).to_string()),
            ("scopes", json!(self.scopes).to_string()),
            (
                "tenant",
                (self.tenant.as_ref()).map_or("none".into(), |it| json!(it).to_string()),
            ),
            ("expires", expires.unwrap_or("never".into())),
        ]
    }

    fn all_facts(&self) -> Vec<String> {
        let facts = self.facts().into_iter().skip(1);
        facts
            .map(|(name, value)| format!("{name} {value}"))
            .collect()
    }

    fn change(&self, name: &'static str, facts: Vec<String>) -> Change {
        let which = (self.id.as_ref()).map_or("in auth.keys".to_owned(), |id| format!("id {id}"));
        Change {
            name,
            detail: format!("{} ({which}): {}", self.subject, facts.join(", ")),
            fields: vec![("key", json!(self))],
            ..Change::default()
        }
    }
}
