//! A list as clients are shown it: renamed, described and pinned as the policy and the lock say.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use toolward_policy::{Direction, Kind, Target, ToolRules, normalize_uri};
use toolward_protocol::{Definition, Dialect, Json, ListKind, array, quote};

use super::cache::ListCache;
use super::list::{List, ListItem};
use super::{Catalog, names};
use crate::budget::Charge;

/// A client that finds `null` in one of these rejects the whole list, the other upstreams' part too.
const NEVER_NULL: [&str; 10] = [
    "title",
    "description",
    "outputSchema",
    "annotations",
    "icons",
    "execution",
    "arguments",
    "mimeType",
    "size",
    "_meta",
];

/// Under which name an entry is offered.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    /// The upstream's own name for the entry, or the policy's `rename`.
    Own,
    /// With the upstream's prefix; for a resource, as `name+URI`.
    Qualified,
}

pub(super) struct Offers {
    pub(super) all: Vec<Arc<Offer>>,
    pub(super) apps: super::apps::AppTools,
    /// By [`Naming`]. Resources are found by their normalised URIs.
    index: [HashMap<String, Arc<Offer>>; 2],
    /// The list's charge, since a request may keep these offers after the list has been evicted.
    _charge: Option<Arc<Charge>>,
}

pub(super) struct Offer {
    pub(super) entry: Arc<ListItem>,
    /// The definition differs from the lock file, or is blocked for what its description says.
    pub(super) withheld: bool,
    forms: [(String, Definition); 2],
    digest: u64,
}

/// One entry of one client's list.
pub(crate) struct Shown {
    pub(crate) upstream: Arc<str>,
    pub(super) offer: Arc<Offer>,
    pub(super) naming: Naming,
    /// Only in an inventory: some client's connection has a definition that differs from the pin.
    pub(super) differs_somewhere: bool,
    /// The definition for this one client, where Apps need it changed.
    pub(super) rewritten: Option<String>,
}

impl Shown {
    pub(super) fn new(cache: &ListCache, offer: &Arc<Offer>, naming: Naming) -> Self {
        Self {
            upstream: cache.upstream.name().clone(),
            offer: offer.clone(),
            naming,
            differs_somewhere: false,
            rewritten: None,
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.offer.name(self.naming)
    }

    pub(crate) fn entry(&self) -> &ListItem {
        &self.offer.entry
    }

    pub(crate) fn definition(&self, dialect: &Dialect) -> &str {
        if let Some(rewritten) = &self.rewritten {
            return rewritten;
        }
        self.offer.forms[self.naming as usize].1.text_for(dialect)
    }

    /// A hash that changes with the list, so that only clients whose own list changed are notified.
    pub(crate) fn digest(list: &[Self]) -> u64 {
        let mut hasher = DefaultHasher::new();
        list.iter().for_each(|shown| {
            (shown.offer.digest, shown.naming as u8, &shown.rewritten).hash(&mut hasher)
        });
        hasher.finish()
    }
}

impl Offer {
    pub(super) fn name(&self, naming: Naming) -> &str {
        &self.forms[naming as usize].0
    }
}

impl Offers {
    pub(super) fn find(&self, naming: Naming, name: &str) -> Option<&Arc<Offer>> {
        self.index[naming as usize].get(name)
    }
}

impl Catalog {
    pub(super) fn offers(&self, cache: &ListCache, list: &List) -> Arc<Offers> {
        let mut presented = list.presented.lock();
        match &*presented {
            Some((edition, offers)) if *edition == self.edition => offers.clone(),
            _ => presented
                .insert((self.edition, Arc::new(self.present(cache, list))))
                .1
                .clone(),
        }
    }

    fn present(&self, cache: &ListCache, list: &List) -> Offers {
        let upstream = &**cache.upstream.name();
        let mut all: Vec<_> = list
            .entries
            .iter()
            .map(|entry| Arc::new(self.offer(cache, list.kind, entry)))
            .collect();
        let mut index: [HashMap<String, Arc<Offer>>; 2] = Default::default();
        // A name from the policy's `rename` wins over an equal name that the upstream happens to
        // have.
        let renamed = |offer: &&Arc<Offer>| offer.name(Naming::Own) != offer.entry.key;
        for offer in all.iter().filter(renamed).chain(&all) {
            for naming in [Naming::Own, Naming::Qualified] {
                index[naming as usize]
                    .entry(lookup_key(list.kind, offer.name(naming)))
                    .or_insert_with(|| offer.clone());
            }
        }
        all.retain(|offer| {
            let holder =
                index[Naming::Own as usize].get(&lookup_key(list.kind, offer.name(Naming::Own)));
            holder.is_some_and(|holder| Arc::ptr_eq(holder, offer))
        });

        let drifted: Vec<_> = all
            .iter()
            .filter(|offer| !self.is_pinned(upstream, &offer.entry))
            .map(|offer| &*offer.entry)
            .collect();
        (cache.pin_check.differences).note_withheld(list.kind, &drifted);
        Offers {
            apps: super::apps::AppTools::of(list.kind, &all),
            all,
            index,
            _charge: list.charge.clone(),
        }
    }

    fn offer(&self, cache: &ListCache, kind: ListKind, entry: &Arc<ListItem>) -> Offer {
        let settings = cache.upstream.config();
        let target = Target {
            kind: policy_kind(kind),
            upstream: &settings.name,
            name: &entry.key,
        };
        let rules =
            (kind == ListKind::Tools).then(|| self.policy.tool(target.upstream, target.name));

        let mut text = repaired(kind, entry);
        if let Some(rules) = &rules {
            text = self.as_ruled(target, rules, Json::new(&text));
        }
        let redacted = self.policy.redact(Direction::Descriptions, target, &text);
        for rule in redacted.blocked_by.iter().chain(&redacted.flagged) {
            let withheld = redacted.blocked_by.is_some();
            tracing::warn!(
                upstream = target.upstream,
                name = target.name,
                rule = &**rule,
                withheld,
                "a definition matches a redact entry"
            );
        }

        let own = rules
            .and_then(|rules| rules.rename)
            .unwrap_or(&entry.key)
            .to_owned();
        let qualified = match target.kind {
            Kind::Resource => super::uris::qualified(&settings.name, &own),
            _ => names::prefixed(&settings.prefix, &own, self.longest_name),
        };
        let mut hasher = DefaultHasher::new();
        (&qualified, &redacted.text).hash(&mut hasher);
        let forms = [own, qualified].map(|name| {
            let text = Json::new(&redacted.text)
                .edit()
                .set_string(kind.key(), &name)
                .finish();
            (name, Definition::new(text))
        });
        let withheld = redacted.blocked_by.is_some() || !self.is_pinned(target.upstream, entry);
        Offer {
            entry: entry.clone(),
            withheld,
            forms,
            digest: hasher.finish(),
        }
    }

    fn as_ruled(&self, target: Target<'_>, rules: &ToolRules<'_>, tool: Json<'_>) -> String {
        let mut edit = tool.edit();
        if rules.description.is_some() || rules.deprecated.is_some() {
            let own = tool.string("description").unwrap_or_default();
            let notice = rules
                .deprecated
                .map(|advice| format!("Deprecated: {advice} "))
                .unwrap_or_default();
            edit = edit.set_string(
                "description",
                (notice + rules.description.unwrap_or(&own)).trim_end(),
            );
        }
        if rules.set_names().next().is_some() {
            edit = edit.set(
                "inputSchema",
                without_arguments(
                    tool.object("inputSchema"),
                    &Vec::from_iter(rules.set_names()),
                ),
            );
        }
        if tool
            .get("outputSchema")
            .is_some_and(|schema| self.policy.masking_may_break(target, schema.text()))
        {
            edit = edit.remove("outputSchema");
        }
        edit.finish()
    }

    fn is_pinned(&self, upstream: &str, entry: &ListItem) -> bool {
        entry
            .fingerprint
            .as_ref()
            .is_none_or(|fingerprint| self.pins.admits(upstream, fingerprint))
    }
}

pub(super) fn policy_kind(kind: ListKind) -> Kind {
    match kind {
        ListKind::Tools => Kind::Tool,
        ListKind::Prompts => Kind::Prompt,
        ListKind::Resources | ListKind::Templates => Kind::Resource,
    }
}

pub(super) fn lookup_key(kind: ListKind, name: &str) -> String {
    let normalised = (kind == ListKind::Resources)
        .then(|| normalize_uri(name).ok())
        .flatten();
    normalised.unwrap_or(name.into()).into_owned()
}

/// Mends what would make a client reject a merged list over one careless server.
fn repaired(kind: ListKind, entry: &ListItem) -> String {
    let json = Json::new(&entry.text);
    let nulls = NEVER_NULL
        .into_iter()
        .filter(|field| entry.text.contains("null") && json.get(field).is_some_and(Json::is_null));
    let mut edit = nulls.fold(json.edit(), |edit, field| edit.remove(field));
    let schema = json.object("inputSchema");
    if kind == ListKind::Tools && schema.string("type").as_deref() != Some("object") {
        edit = edit.set(
            "inputSchema",
            schema.edit().set("type", "\"object\"").finish(),
        );
    }
    if json.string("name").is_none() {
        edit = edit.set("name", quote(&entry.key));
    }
    edit.finish()
}

fn without_arguments(schema: Json<'_>, names: &[&str]) -> String {
    let properties = schema.get("properties").map(|all| {
        names
            .iter()
            .fold(all.edit(), |all, name| all.remove(name))
            .finish()
    });
    let stays = |name: &Json<'_>| {
        name.as_str()
            .is_none_or(|name| !names.contains(&name.as_ref()))
    };
    let required = schema
        .get("required")
        .map(|all| array(all.items().filter(stays).map(Json::text)));
    schema
        .edit()
        .put("properties", properties)
        .put("required", required)
        .finish()
}
