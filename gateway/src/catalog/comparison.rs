//! What the running gateway knows of each upstream's offer, set against the pins. Unlike
//! [`Catalog::survey`], this leaves every connection as it is.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use toolward_protocol::{ListKind, quote};

use super::cache::ListCache;
use super::drift::{Change, kind_name};
use super::inventory::freshen;
use super::pins::{Fingerprint, Pinned};
use super::{Catalog, Survey};

const LISTS: [(ListKind, Pinned); 2] = [
    (ListKind::Tools, Pinned::Tool),
    (ListKind::Prompts, Pinned::Prompt),
];

pub(crate) struct Comparison {
    pub(crate) upstream: String,
    /// The definitions that are withheld because the lock file doesn't have them.
    pub(crate) unreviewed: Survey,
    pub(crate) on_offer: OnOffer,
    /// Why what the upstream offers now is not known, or not all of it.
    pub(crate) obstacle: Option<String>,
}

/// The names that an upstream offers, for each kind that it has listed.
#[derive(Default)]
pub(crate) struct OnOffer(HashMap<&'static str, HashSet<String>>);

impl Catalog {
    pub(crate) async fn compare_with_pins(&self) -> Vec<Comparison> {
        let comparisons = self.caches.iter().map(|cache| async {
            for (kind, _) in LISTS {
                freshen(cache, kind).await;
            }
            Comparison {
                upstream: cache.upstream.name().to_string(),
                unreviewed: self.unreviewed(cache),
                on_offer: OnOffer::of(cache),
                obstacle: obstacle(cache),
            }
        });
        join_all(comparisons).await
    }

    fn unreviewed(&self, cache: &ListCache) -> Survey {
        let upstream = cache.upstream.name();
        let (mut survey, mut seen) = (Survey::default(), HashSet::new());
        let mut is_new =
            |print: Fingerprint| !self.pins.admits(upstream, &print) && seen.insert(print);
        for (kind, _) in LISTS {
            let lists = cache.known_lists(kind);
            let differing = cache.pin_check.differences.on_connections(kind);
            let pins = cache.pin_check.pins();
            // A list from before a definition was accepted may still have the one before that.
            let listed = lists.iter().flat_map(|(list, asked)| {
                list.entries.iter().filter(|entry| {
                    (pins.as_ref()).is_none_or(|pins| !entry.is_outdated(pins, *asked))
                })
            });
            let entries = listed.chain(&differing);
            let new = entries.filter(|entry| entry.fingerprint.is_some_and(&mut is_new));
            survey.entries[kind as usize] = new.cloned().collect();
        }
        let instructions = cache
            .known_negotiated()
            .and_then(|negotiated| negotiated.instructions.clone());
        survey.instructions.extend(
            instructions.filter(|text| is_new(Fingerprint::of(Pinned::Instructions, &quote(text)))),
        );
        survey
    }
}

impl OnOffer {
    fn of(cache: &ListCache) -> Self {
        let mut on_offer = Self::default();
        for (kind, pinned) in LISTS {
            // An upstream may offer more to some clients than to the gateway. But the list of a
            // client that has left is never fetched again, and would keep a name for ever.
            let mut lists = Vec::from_iter(cache.known_list(kind));
            let views = cache.views.all.lock();
            lists.extend(
                (views.values()).filter_map(|(view, _)| view.lists[kind as usize].recent()),
            );
            drop(views);
            if lists.is_empty() {
                lists.extend(cache.known_lists(kind).into_iter().map(|(list, _)| list));
            }
            for list in &lists {
                let names = on_offer.0.entry(kind_name(pinned)).or_default();
                names.extend(list.entries.iter().map(|entry| entry.key.clone()));
            }
        }
        if let Some(negotiated) = cache.any_negotiated() {
            // Instructions have the empty name.
            let names = negotiated.instructions.iter().map(|_| String::new());
            (on_offer.0).insert(kind_name(Pinned::Instructions), names.collect());
        }
        on_offer
    }

    /// Whether the upstream has listed the kind that `change` is about, and left its name out.
    pub(crate) fn lacks(&self, change: &Change) -> bool {
        (self.0.get(change.kind)).is_some_and(|names| !names.contains(&change.name))
    }
}

fn obstacle(cache: &ListCache) -> Option<String> {
    if let Some(trouble) = cache.upstream.trouble() {
        return Some(format!("it is down: {trouble}"));
    }
    let is_unlisted = |kind| cache.known_lists(kind).is_empty();
    let (_, unlisted) = LISTS.into_iter().find(|(kind, _)| is_unlisted(*kind))?;
    let kind = kind_name(unlisted);
    Some(match cache.upstream.is_personal() {
        true => format!("no caller has listed its {kind}s at this replica"),
        false => format!("it has not listed its {kind}s"),
    })
}
