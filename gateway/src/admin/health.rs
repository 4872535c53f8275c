//! The routes that monitoring asks, with no credential.

use std::time::Duration;

use http::StatusCode;
use tokio::time::timeout;

use super::reply::Reply;
use crate::gateway::Gateway;
use crate::store::Space;

/// A probe that comes with the start waits this long, so that it doesn't fail by a moment.
const WAIT_FOR_START: Duration = Duration::from_millis(250);

/// Metrics matter most when the store is down, so its gauges then keep their last values.
pub(super) async fn metrics(gateway: &Gateway) -> Reply {
    let Gateway { store, metrics, .. } = gateway;
    if let Ok((sessions, waiting)) = tokio::try_join!(
        store.count(Space::Sessions, None),
        gateway.approvals.waiting()
    ) {
        metrics.stored(sessions, waiting);
    }
    Reply::new(
        StatusCode::OK,
        "text/plain; version=0.0.4; charset=utf-8",
        metrics.render(),
    )
}

/// An upstream that is down doesn't count: taking the gateway out would lose the others too.
pub(super) async fn readiness(gateway: &Gateway) -> Reply {
    let started = gateway.services.started.cancelled();
    let obstacle = if gateway.draining.is_cancelled() {
        "stopping"
    } else if gateway.audit.flush().await.is_err() {
        "the audit log can't be written"
    } else if !store_will_do(gateway).await {
        "the store can't be read"
    } else if timeout(WAIT_FOR_START, started).await.is_err() {
        "upstreams are starting"
    } else {
        return Reply::text(StatusCode::OK, "ready");
    };
    Reply::text(StatusCode::SERVICE_UNAVAILABLE, obstacle)
}

/// Redis is down for all replicas at once, and they can serve much without it. One that has never
/// read the kill switches and the blocked callers can serve nobody.
async fn store_will_do(gateway: &Gateway) -> bool {
    let store = &gateway.store;
    if store.is_shared() {
        return gateway.switches.positions().await.is_ok() && gateway.blocks.list().await.is_ok();
    }
    store.get(Space::Sessions, "").await.is_ok()
}
