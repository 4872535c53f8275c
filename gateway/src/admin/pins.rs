//! How the upstreams differ from the lock file, and what could not be compared with it.

use std::collections::HashMap;

use serde::Serialize;

use super::reply::{Answer, Reply};
use crate::catalog::drift::{self, Change};
use crate::gateway::Gateway;
use crate::text::scrub_within;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    locked: bool,
    /// The new and changed definitions, which are withheld.
    changes: Vec<Change>,
    /// The pinned definitions that are not on offer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_compared: Vec<NotCompared>,
    /// The withheld tools that are not among `changes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also_withheld: Vec<Withheld>,
}

#[derive(Serialize)]
struct NotCompared {
    upstream: String,
    because: String,
}

#[derive(Serialize)]
struct Withheld {
    id: String,
    because: &'static str,
}

pub(super) async fn compare(gateway: &Gateway) -> Answer {
    let (snapshot, mut report) = (gateway.snapshot(), Report::default());
    if let Some(lock) = &snapshot.lock {
        report.locked = true;
        let (before, mut now) = (lock.upstreams.clone(), drift::Upstreams::new());
        let mut on_offer = HashMap::new();
        for comparison in snapshot.catalog.compare_with_pins().await {
            let upstream = comparison.upstream;
            (report.not_compared).extend(comparison.obstacle.map(|because| NotCompared {
                upstream: upstream.clone(),
                because: scrub_within(&because, 1024).into_owned(),
            }));
            let unreviewed = drift::for_review(&[comparison.unreviewed]);
            now.insert(upstream.clone(), unreviewed.map_err(Reply::broken)?);
            on_offer.insert(upstream, comparison.on_offer);
        }
        // An upstream chooses how long its descriptions are, and so how long comparing them takes.
        let compared = tokio::task::spawn_blocking(move || drift::changes(&before, &now));
        let compared = compared.await.map_err(Reply::broken)?.into_iter();
        // `now` has only what is unreviewed, so whatever is as pinned also counts as removed.
        (report.missing, report.changes) = compared.partition(|it| it.change == "removed");
        report.missing.retain(|change| {
            (on_offer.get(&change.upstream)).is_none_or(|on_offer| on_offer.lacks(change))
        });
    }

    let stocks = snapshot.catalog.inventory(None).await;
    for tool in stocks.iter().flat_map(|stock| stock.tools.iter().flatten()) {
        let (upstream, name) = (&*tool.upstream, &tool.entry().key);
        let is_its = |it: &Change| it.kind == "tool" && it.upstream == upstream && it.name == *name;
        if let Some(because) = tool.withheld_because()
            && !report.changes.iter().any(is_its)
        {
            let id = format!("{upstream}/{name}");
            report.also_withheld.push(Withheld { id, because });
        }
    }
    Reply::json(&report)
}
