//! Subscriptions to resources, each judged as a read of the resource is.

use std::sync::Arc;
use std::time::SystemTime;

use futures::future::join_all;
use toolward_policy::{Permit, Request, Verdict};
use toolward_protocol::{Frame, ListKind, Refusal};

use super::arguments::Prepared;
use super::clearance::Standing;
use super::turn::Turn;
use super::{Gateway, Session, Snapshot, flows, resolve, screen};
use crate::audit::Decision;
use crate::catalog::{ClientContext, Found};

pub(super) const MAX_SUBSCRIPTIONS: usize = 256;
/// A session keeps the URIs, in the store too.
const LONGEST_URI: usize = 4096;

pub(super) async fn subscribe(turn: &mut Turn) -> Result<Frame, Refusal> {
    let found = resolve::target(turn).await?;
    let prepared = Prepared::bare(turn, found);
    let Standing::Allowed(permit) = resolve::decide(turn, &prepared).await? else {
        return Err(Refusal::Denied(
            "This resource can't be subscribed to at the moment.".into(),
        ));
    };
    let (session, uri) = subject(turn)?;
    if session.subscriptions.lock().len() >= MAX_SUBSCRIPTIONS || uri.len() > LONGEST_URI {
        return Err(too_many());
    }
    turn.ledger.record.decision = Decision::Allow;
    turn.gateway
        .records
        .audit
        .before_forward(&turn.ledger.record, false)
        .await?;
    if let Some(refused) = start(
        &turn.snapshot,
        &turn.client,
        &session,
        &uri,
        &prepared.found,
        permit,
    )
    .await?
    {
        return screen::reply(
            &turn.snapshot.policy,
            &prepared,
            refused,
            &mut turn.ledger.record,
        );
    }
    session.state.lock().subscribed.insert(uri);
    turn.gateway.save_session(&turn.snapshot, &session).await?;
    Ok(turn.success("{}"))
}

/// It only ever ends the client's own subscription, so it needs no permit.
pub(super) async fn unsubscribe(turn: &mut Turn) -> Result<Frame, Refusal> {
    let (session, uri) = subject(turn)?;
    session.subscriptions.lock().remove(&uri);
    if session.state.lock().subscribed.remove(&uri) {
        turn.gateway.save_session(&turn.snapshot, &session).await?;
    }
    Ok(turn.success("{}"))
}

/// Makes the subscriptions that the client wants and doesn't have: at first, after a restart, or
/// after a reload replaced their upstream.
pub(super) async fn renew(
    gateway: &Gateway,
    snapshot: &Snapshot,
    client: &ClientContext,
    session: &Session,
) {
    let mut missing = Vec::from_iter(session.state.lock().subscribed.iter().cloned());
    missing.retain(|uri| {
        session
            .subscriptions
            .lock()
            .get(uri)
            .is_none_or(|subscription| subscription.has_ended())
    });
    let renewed = missing.iter().map(|uri| async move {
        let found = snapshot
            .catalog
            .find_resource(client, ListKind::Resources, uri)
            .await
            .ok()?;
        let request = Request {
            caller: client.caller(),
            target: found.target(),
            arguments: "{}",
            definition: None,
            now: SystemTime::now(),
        };
        let decision = flows::restrict(
            &gateway.records,
            &snapshot.policy,
            &request,
            snapshot.policy.decide(&request),
        )
        .await
        .ok()?;
        let Verdict::Allow(permit) = decision.verdict else {
            return None;
        };
        start(snapshot, client, session, uri, &found, permit)
            .await
            .ok()
    });
    join_all(renewed).await;
}

pub(super) fn too_many() -> Refusal {
    Refusal::InvalidArgument(format!(
        "A client can subscribe to {MAX_SUBSCRIPTIONS} resources, with URIs of up to {LONGEST_URI} bytes."
    ))
}

/// `Some` is the upstream's refusal.
async fn start(
    snapshot: &Snapshot,
    client: &ClientContext,
    session: &Session,
    uri: &str,
    found: &Found,
    permit: Permit,
) -> Result<Option<Frame>, Refusal> {
    let (upstream_client, prefix) = (
        snapshot.catalog.upstream_client(client, &found.upstream),
        uri.strip_suffix(&found.name).unwrap_or_default(),
    );
    let subscription = found
        .upstream
        .subscribe(
            permit,
            &upstream_client,
            &found.name,
            prefix.into(),
            session.mailbox.clone(),
        )
        .await?;
    Ok(subscription
        .map(|subscription| {
            session
                .subscriptions
                .lock()
                .insert(uri.to_owned(), subscription)
        })
        .err())
}

fn subject(turn: &Turn) -> Result<(Arc<Session>, String), Refusal> {
    let session = turn.session.clone().ok_or_else(|| {
        Refusal::InvalidArgument("Subscriptions need a session. Initialize one first.".into())
    })?;
    Ok((
        session,
        turn.frame
            .params()
            .string("uri")
            .unwrap_or_default()
            .into_owned(),
    ))
}
