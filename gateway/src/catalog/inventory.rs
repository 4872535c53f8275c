//! What the upstreams are known to offer to any client, before the policy: what an admin sees.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use tokio::time::{Instant, timeout_at};
use toolward_protocol::{ListKind, Profile};

use super::Catalog;
use super::cache::ListCache;
use super::gather::SLOW_UPSTREAM_WAIT;
use super::offers::{NOT_AS_PINNED, Naming, Shown};
use crate::upstream::{Upstream, UpstreamClient};

pub(crate) struct Stock {
    pub(crate) upstream: Arc<Upstream>,
    /// The upstream's protocol version, once a handshake has succeeded.
    pub(crate) version: Option<&'static str>,
    /// `None` if the upstream has never listed its tools.
    pub(crate) tools: Option<Vec<Shown>>,
    /// Why it has never listed them, if it refused to.
    pub(crate) refusal: Option<String>,
    /// What it listed among its tools that is not offered as one.
    pub(crate) left_out: BTreeSet<String>,
}

impl Shown {
    pub(crate) fn is_withheld(&self) -> bool {
        self.withheld_because().is_some()
    }

    /// Why the item is withheld from clients, if it is.
    pub(crate) fn withheld_because(&self) -> Option<&'static str> {
        (self.offer.reason).or(self.differs_somewhere.then_some(NOT_AS_PINNED))
    }
}

impl Catalog {
    /// Each upstream, or the one named, in the config's order.
    pub(crate) async fn inventory(&self, only: Option<&str>) -> Vec<Stock> {
        let named =
            |cache: &&Arc<ListCache>| only.is_none_or(|only| only == &**cache.upstream.name());
        let stocks = self.caches.iter().filter(named).map(|cache| async {
            freshen(cache, ListKind::Tools).await;
            let lists = cache.known_lists(ListKind::Tools);
            let (mut tools, mut seen) = (Vec::new(), HashSet::new());
            let mut left_out = BTreeSet::new();
            // Most views repeat the first, and presenting a list has a cost.
            for (list, _) in &lists {
                left_out.extend(list.left_out.iter().cloned());
                if list.entries.iter().any(|entry| !seen.contains(&entry.key)) {
                    let offers = self.offers(cache, list);
                    left_out.extend(offers.left_out.iter().cloned());
                    let new = offers
                        .all
                        .iter()
                        .filter(|offer| !seen.contains(&offer.entry.key));
                    tools.extend(new.map(|offer| Shown::new(cache, offer, Naming::Qualified)));
                    seen.extend(list.entries.iter().map(|entry| &entry.key));
                }
            }
            let differing = cache.pin_check.differences.on_connections(ListKind::Tools);
            for tool in &mut tools {
                tool.differs_somewhere = differing.iter().any(|it| it.key == tool.entry().key);
            }
            // An upstream that tells callers apart may rightly refuse the gateway's own request.
            let own = UpstreamClient::gateway(Profile::default());
            let refusal = (cache.last_outcome(&own, ListKind::Tools))
                .filter(|_| lists.is_empty() && !cache.upstream.is_personal())
                .and_then(|outcome| Some(outcome.err()?.cause()?.to_owned()));
            Stock {
                refusal,
                upstream: cache.upstream.clone(),
                version: cache
                    .any_negotiated()
                    .map(|negotiated| negotiated.version()),
                tools: (!lists.is_empty()).then_some(tools),
                left_out,
            }
        });
        join_all(stocks).await
    }
}

/// An upstream that is down or hangs must not hold up the page that would show it.
pub(super) async fn freshen(cache: &ListCache, kind: ListKind) {
    if cache.upstream.trouble().is_none() {
        let upstream_client = UpstreamClient::gateway(Profile::default());
        let since = cache
            .waiting_since(&upstream_client)
            .unwrap_or_else(Instant::now);
        let both = async {
            (
                cache.list(&upstream_client, kind).await,
                cache.negotiated(&upstream_client).await,
            )
        };
        let _what_is_known_stands = timeout_at(since + SLOW_UPSTREAM_WAIT, both).await;
    }
}
