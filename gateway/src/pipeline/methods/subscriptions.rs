//! Subscriptions to resources. Each is judged as a read of the resource is.

use std::sync::Arc;

use toolward_protocol::{Frame, Refusal};

use crate::catalog::prefix_of;
use crate::pipeline::deliver::{Recipient, Reply, deliver};
use crate::pipeline::resolve::Purpose;
use crate::pipeline::{active, stages};
use crate::request::RequestContext;
use crate::session::Session;

pub(super) const MAX_SUBSCRIPTIONS: usize = 256;
/// A session keeps the URIs, in the store too.
const LONGEST_URI: usize = 4096;

pub(super) async fn subscribe(context: &mut RequestContext) -> Result<Frame, Refusal> {
    let session = session_of(context)?;
    let reply = start(context, &session).await?;
    if reply.error().is_none() {
        session.state.lock().subscribed.insert(uri_of(context));
        context.gateway.sessions.save(&session).await?;
    }
    Ok(reply)
}

/// It only ever ends the client's own subscription, so it needs no permit.
pub(super) async fn unsubscribe(context: &mut RequestContext) -> Result<Frame, Refusal> {
    let (session, uri) = (session_of(context)?, uri_of(context));
    session.subscriptions.lock().remove(&uri);
    if session.state.lock().subscribed.remove(&uri) {
        context.gateway.sessions.save(&session).await?;
    }
    Ok(context.success("{}"))
}

/// Subscribes `session` to the URI that the request names. An error in the reply is the upstream's.
pub(super) async fn start(
    context: &mut RequestContext,
    session: &Session,
) -> Result<Frame, Refusal> {
    let admitted = stages::pass(context, Purpose::Subscription)
        .await?
        .into_admitted()?;
    let uri = uri_of(context);
    let is_full = {
        let subscriptions = session.subscriptions.lock();
        subscriptions.len() >= MAX_SUBSCRIPTIONS && !subscriptions.contains_key(&uri)
    };
    if is_full || uri.len() > LONGEST_URI {
        return Err(too_many());
    }
    let prefix = prefix_of(&uri, admitted.call().target().name);
    match active::subscribe(context, admitted, prefix.into(), session.mailbox.clone()).await? {
        (_, Ok(subscription)) => {
            session.subscriptions.lock().insert(uri, subscription);
            Ok(context.success("{}"))
        }
        (call, Err(frame)) => deliver(Recipient::of(context), Reply::new(&call, frame)).await,
    }
}

pub(super) fn too_many() -> Refusal {
    Refusal::InvalidArgument(format!(
        "A client can subscribe to {MAX_SUBSCRIPTIONS} resources, with URIs of up to {LONGEST_URI} bytes."
    ))
}

fn session_of(context: &RequestContext) -> Result<Arc<Session>, Refusal> {
    let sessionless =
        || Refusal::InvalidArgument("Subscriptions need a session. Initialize one first.".into());
    context.session.clone().ok_or_else(sessionless)
}

fn uri_of(context: &RequestContext) -> String {
    context
        .frame
        .params()
        .string("uri")
        .unwrap_or_default()
        .into_owned()
}
