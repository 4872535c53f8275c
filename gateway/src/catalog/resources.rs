//! Resources on the merged endpoint. URIs stay as they are, since results quote them; a URI that
//! two of a caller's upstreams list is offered as `name+URI`.

use std::collections::HashMap;
use std::sync::Arc;

use toolward_policy::{Kind, Target};
use toolward_protocol::{Json, ListKind, Refusal, array};

use super::cache::ListCache;
use super::offers::{Naming, Offer, Offers, Shown, lookup_key};
use super::{Catalog, ClientContext, Found};

impl Catalog {
    pub(super) fn addressed(
        &self,
        client: &ClientContext,
        kind: ListKind,
        lists: &[(&Arc<ListCache>, Arc<Offers>)],
    ) -> Vec<Shown> {
        let mut shown = Vec::new();
        for (cache, offers) in lists {
            let visible = offers.all.iter().filter(|offer| {
                !offer.withheld && self.may_see(client, cache, kind, &offer.entry.key)
            });
            shown.extend(visible.map(|offer| Shown::new(cache, offer, Naming::Own)));
        }
        let keys: Vec<_> = shown
            .iter()
            .map(|shown| lookup_key(kind, &shown.offer.entry.key))
            .collect();
        let mut owners = HashMap::<&str, usize>::new();
        keys.iter()
            .for_each(|key| *owners.entry(key).or_default() += 1);
        for (shown, key) in shown.iter_mut().zip(&keys) {
            // A URI that reads as another upstream's `name+URI` gets this upstream's name in front.
            if owners.get(key.as_str()) > Some(&1)
                || self.qualifier(client, &shown.offer.entry.key).is_some()
            {
                shown.naming = Naming::Qualified;
            }
        }
        shown
    }

    /// The resource, or with [`ListKind::Templates`] the template, that a client means by `uri`.
    pub(crate) async fn find_resource(
        &self,
        client: &ClientContext,
        kind: ListKind,
        uri: &str,
    ) -> Result<Found, Refusal> {
        let found = |cache: &ListCache, name: &str| Found {
            upstream: cache.upstream.clone(),
            kind: Kind::Resource,
            name: name.to_owned(),
            entry: None,
            qualified: name != uri,
        };
        if let Some((cache, own)) = self.qualifier(client, uri) {
            return Ok(found(cache, own));
        }
        let mut owners: Vec<_> = self
            .caches
            .iter()
            .filter(|cache| client.covers(cache))
            .collect();
        if owners.len() > 1 {
            owners.retain(|cache| self.may_see(client, cache, kind, uri));
        }
        if owners.len() > 1 {
            owners = self.likeliest(client, kind, uri, &owners).await?;
        }
        match owners.as_slice() {
            [owner] => Ok(found(owner, uri)),
            [] => Err(Refusal::not_allowed(Kind::Resource, uri)),
            several => {
                let spellings: Vec<_> = several
                    .iter()
                    .take(8)
                    .map(|cache| format!("{}+{uri:.200}", cache.upstream.name()))
                    .collect();
                Err(Refusal::InvalidArgument(format!(
                    "Several servers may have this resource. Name one: {}",
                    spellings.join(", ")
                )))
            }
        }
    }

    /// The upstreams in `allowed` that list `uri`; failing that, those that have a template for it;
    /// failing that, those that use its scheme.
    async fn likeliest<'a>(
        &self,
        client: &ClientContext,
        kind: ListKind,
        uri: &str,
        allowed: &[&'a Arc<ListCache>],
    ) -> Result<Vec<&'a Arc<ListCache>>, Refusal> {
        let (resources, templates) = tokio::try_join!(
            self.gather_lists(client, ListKind::Resources),
            self.gather_lists(client, ListKind::Templates)
        )?;
        let having = |lists: &[&[(&Arc<ListCache>, Arc<Offers>)]],
                      has: &dyn Fn(&Offers) -> bool| {
            let has = |cache: &&Arc<ListCache>| {
                lists
                    .iter()
                    .copied()
                    .flatten()
                    .any(|(owner, offers)| Arc::ptr_eq(owner, cache) && has(offers))
            };
            Some(allowed.iter().copied().filter(has).collect::<Vec<_>>())
                .filter(|owners| !owners.is_empty())
        };
        let any = |offers: &Offers, matches: &dyn Fn(&Offer) -> bool| {
            offers.all.iter().any(|offer| matches(offer))
        };
        let scheme = |uri: &str| uri.split(':').next().map(str::to_ascii_lowercase);
        let (key, own_kind) = (
            lookup_key(kind, uri),
            if kind == ListKind::Templates {
                &templates
            } else {
                &resources
            },
        );

        Ok(having(&[own_kind], &|offers| {
            offers.find(Naming::Own, &key).is_some()
        })
        .or_else(|| {
            having(&[&templates], &|offers| {
                any(offers, &|offer| fits(&offer.entry.key, uri))
            })
        })
        .or_else(|| {
            having(&[&resources, &templates], &|offers| {
                any(offers, &|offer| scheme(&offer.entry.key) == scheme(uri))
            })
        })
        .unwrap_or_else(|| {
            // A tool's result may link to a resource that no list has. An upstream that is down may be its owner too.
            let may_have = |cache: &&Arc<ListCache>| {
                cache
                    .known_negotiated()
                    .is_none_or(|negotiated| negotiated.features.lists(ListKind::Resources))
            };
            Some(allowed.iter().copied().filter(may_have).collect::<Vec<_>>())
                .filter(|owners| owners.len() == 1)
                .unwrap_or_default()
        }))
    }

    /// Splits `name+URI`. On an upstream's own endpoint, URIs are never qualified.
    fn qualifier<'a>(
        &self,
        client: &ClientContext,
        uri: &'a str,
    ) -> Option<(&Arc<ListCache>, &'a str)> {
        let (name, own) = uri.split_once('+').filter(|_| client.only.is_none())?;
        Some((
            self.caches
                .iter()
                .find(|cache| &**cache.upstream.name() == name)?,
            own,
        ))
    }

    fn may_see(
        &self,
        client: &ClientContext,
        cache: &ListCache,
        kind: ListKind,
        name: &str,
    ) -> bool {
        let upstream = cache.upstream.name();
        match kind {
            ListKind::Templates => self.policy.lists_template(client.caller(), upstream, name),
            _ => self.policy.lists(
                client.caller(),
                Target {
                    kind: Kind::Resource,
                    upstream,
                    name,
                },
                None,
            ),
        }
    }
}

impl Found {
    /// A read's result with the resource named as the client named it, if that differs. Clients
    /// match contents to what they asked for.
    pub(crate) fn respell(&self, result: Json<'_>) -> Option<String> {
        let contents = self.qualified.then(|| result.get("contents"))??;
        let uri = format!("{}+{}", self.upstream.name(), self.name);
        let contents = contents.items().map(|content| match content.string("uri") {
            Some(own) if own == self.name => content.edit().set_string("uri", &uri).finish(),
            _ => content.text().to_owned(),
        });
        Some(result.edit().set("contents", array(contents)).finish())
    }
}

/// Whether `uri` has a template's literal parts, in order. That is enough to tell upstreams apart.
fn fits(template: &str, uri: &str) -> bool {
    let mut literals = template
        .split('{')
        .map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
    let after_first = literals.next().and_then(|first| uri.strip_prefix(first));
    let Some(last) = literals.next_back() else {
        return after_first == Some("");
    };
    let middle = after_first.and_then(|rest| rest.strip_suffix(last));
    middle.is_some_and(|middle| {
        literals
            .try_fold(middle, |rest, literal| {
                rest.split_once(literal).map(|(_, rest)| rest)
            })
            .is_some()
    })
}
