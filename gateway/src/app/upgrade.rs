//! What each process does with its upstreams during `serve --upgrade`.
//!
//! A server that holds a lock can run under only one of the two processes at a time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// By then the old process has had the last requests of its open connections.
const LAST_REQUESTS: Duration = Duration::from_secs(1);

/// For the old process: leaves the servers' locks to the new one's children, and names the upstreams
/// that have listed no tools.
pub(crate) fn make_way(gateway: &Gateway) -> Vec<String> {
    let snapshot = gateway.snapshot();
    (snapshot.catalog.upstreams()).for_each(|upstream| upstream.stop_listing_children());
    snapshot.catalog.never_listed()
}

/// For the new process: resolves when it can serve in the old one's place, or has to.
pub(crate) async fn prepare(
    gateway: &Gateway,
    unlisted: &[String],
    predecessor_gone: &CancellationToken,
) {
    tracing::info!("the old process serves until the upstreams have started here");
    let began = Instant::now();
    let mut all_listed = pin!(async {
        gateway.services.started.cancelled().await;
        gateway
            .snapshot()
            .catalog
            .children_started(began, unlisted)
            .await;
    });
    let started = async {
        while timeout(LOOK_EVERY, &mut all_listed).await.is_err() {
            // Meanwhile the old process may need to start a client's child.
            gateway.snapshot().catalog.stop_children_that_have_listed();
        }
    };
    predecessor_gone.run_until_cancelled(started).await;
    (gateway.snapshot().catalog).take_over_children(predecessor_gone);
}

/// For the old process: stops each child as soon as it has no call, and not when the last call ends.
pub(crate) async fn release_children(gateway: Arc<Gateway>) {
    sleep(LAST_REQUESTS).await;
    let snapshot = gateway.snapshot();
    let children = snapshot.catalog.upstreams().filter(|it| it.is_child());
    children.for_each(|upstream| upstream.retire());
}
