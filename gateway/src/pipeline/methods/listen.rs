//! What a client hears outside its calls: changed lists, updated resources, logs and questions.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use toolward_policy::Target;
use toolward_protocol::{Filter, Frame, Refusal, object};

use super::subscriptions::{self, MAX_SUBSCRIPTIONS};
use super::{connect, local, questions};
use crate::catalog::{ClientContext, Shown};
use crate::gateway::{Gateway, next_check};
use crate::pipeline::deliver::{Notification, Recipient, Source, deliver};
use crate::request::{Outbound, Pending, RequestAudit, RequestContext, Transport};
use crate::session::{CountedStream, Session};
use crate::snapshot::Snapshot;
use crate::store::random_id;
use crate::telemetry::Open;
use crate::upstream::Unsolicited;

/// Changes that come together are looked at together.
const SETTLE: Duration = Duration::from_millis(50);

/// One open stream. It takes up each new snapshot, and so keeps none.
struct Listener {
    gateway: Arc<Gateway>,
    client: ClientContext,
    ip: Option<IpAddr>,
    filter: Filter,
    /// Keeps what the client has been told and what it subscribes to. A modern client's stream has
    /// one of its own.
    session: Arc<Session>,
    /// The URIs whose last subscription failed. They are tried again, but recorded only if they reach the upstream.
    refused: HashSet<String>,
    outlet: mpsc::Sender<Outbound>,
    changed: watch::Receiver<()>,
    _counted: (CountedStream, Open),
}

pub(in crate::pipeline) fn listen_to_session(
    gateway: &Arc<Gateway>,
    transport: &Transport,
) -> Result<Pending, Refusal> {
    let session = transport.session.clone().ok_or(Refusal::UnknownSession)?;
    let dialect = session.dialect().unwrap_or_default();
    let client =
        (transport.client(dialect.clone(), &random_id())).ok_or(Refusal::Unauthenticated)?;
    let (outlet, frames) = mpsc::channel(2);
    let mut listener = Listener::new(
        gateway,
        client,
        transport.ip,
        Filter::for_session(),
        session.clone(),
        outlet,
    )?;
    let cancel = session.ended.child_token();
    std::mem::replace(&mut *session.listener.lock(), cancel.clone()).cancel();
    tokio::spawn(cancel.clone().run_until_cancelled_owned(async move {
        listener.look().await;
        while listener.next().await {}
    }));
    Ok(Pending {
        frames,
        cancel,
        dialect,
    })
}

/// `subscriptions/listen`. It is answered only when the gateway ends the stream.
pub(super) async fn until_cancelled(context: &mut RequestContext) -> Result<Frame, Refusal> {
    // A stream that stays open is not a running request.
    drop(std::mem::take(&mut context.admission));
    let no_stream =
        || Refusal::InvalidArgument("This request needs `Accept: text/event-stream`.".into());
    let outlet = context.outlet.clone().ok_or_else(no_stream)?;
    let (filter, session) = (Filter::of(&context.frame), Session::transient());
    if filter.uris.len() > MAX_SUBSCRIPTIONS {
        return Err(subscriptions::too_many());
    }
    context.gateway.audit.flush().await?;
    session
        .state
        .lock()
        .subscribed
        .extend(filter.uris.iter().cloned());
    let (client, ip) = (context.client.clone(), context.audit.record.ip);
    let mut listener = Listener::new(
        &context.gateway,
        client,
        ip,
        filter,
        session.clone(),
        outlet,
    )?;
    listener.look().await;
    (listener.filter.uris).retain(|uri| session.subscriptions.lock().contains_key(uri));
    session.state.lock().subscribed = listener.filter.uris.iter().cloned().collect();
    listener.refused = HashSet::new();
    context.audit.write_early(&context.gateway).await?;
    context.send(listener.filter.acknowledgement()).await;
    while listener.next().await {
        // The context would otherwise keep the first snapshot's upstreams alive.
        context.snapshot = context.gateway.snapshot();
    }
    Ok(context.success(&listener.filter.farewell()))
}

impl Listener {
    fn new(
        gateway: &Arc<Gateway>,
        client: ClientContext,
        ip: Option<IpAddr>,
        filter: Filter,
        session: Arc<Session>,
        outlet: mpsc::Sender<Outbound>,
    ) -> Result<Self, Refusal> {
        let most = gateway.snapshot().config.bounds.streams_per_caller;
        Ok(Self {
            _counted: (
                gateway.streams.open(client.caller().id(), most)?,
                gateway.metrics.stream(),
            ),
            changed: gateway.changed.subscribe(),
            gateway: gateway.clone(),
            refused: HashSet::new(),
            client,
            ip,
            filter,
            session,
            outlet,
        })
    }

    /// Waits for something to tell, and tells it. Says whether the stream goes on.
    async fn next(&mut self) -> bool {
        let routine = Instant::now() + next_check(&self.client.principal.sign_in);
        let session = self.session.clone();
        let mut inbox = session.inbox.lock().await;
        loop {
            tokio::select! {
                biased;
                () = self.gateway.draining.cancelled() => return false,
                () = self.outlet.closed() => return false,
                _ = self.changed.changed() => break sleep(SETTLE).await,
                () = sleep_until(routine) => break,
                Some((upstream, unsolicited)) = inbox.recv() => Box::pin(self.tell(&upstream, unsolicited)).await,
            }
        }
        self.changed.mark_unchanged();
        let sign_in = &self.client.principal.sign_in;
        let goes_on = self.gateway.still_valid(sign_in).await
            && self.gateway.sessions.touch(&self.session).await;
        if goes_on {
            self.look().await;
        }
        goes_on
    }

    /// Renews the client's subscriptions, and tells it of each list that isn't as it last knew it.
    async fn look(&mut self) {
        let snapshot = self.gateway.snapshot();
        let lists = self.filter.lists.iter().map(async |&kind| {
            let shown = local::visible(&self.gateway, &snapshot, &self.client, kind).await;
            Some((kind, Shown::digest(&shown.ok()?)))
        });
        let (digests, refused) = tokio::join!(join_all(lists), self.renew(&snapshot));
        self.refused = refused;
        let differs = |(kind, digest): &(_, u64)| {
            (self.session.seen.lock()[*kind as usize].replace(*digest))
                .is_some_and(|seen| seen != *digest)
        };
        let changed = digests.into_iter().flatten().filter(differs);
        let mut changed = Vec::from_iter(changed.map(|(kind, _)| kind.changed()));
        changed.dedup();
        for method in changed {
            self.send(Frame::notification(method, "{}")).await;
        }
        for notice in connect::completions(&self.gateway, &self.client, &self.session).await {
            self.send(notice).await;
        }
    }

    /// Makes the subscriptions that the client wants and doesn't have: at first, after a restart, or
    /// after a reload replaced their upstream. Gives the URIs of those that failed.
    async fn renew(&self, snapshot: &Arc<Snapshot>) -> HashSet<String> {
        let mut missing = Vec::from_iter(self.session.state.lock().subscribed.iter().cloned());
        missing.retain(|uri| {
            (self.session.subscriptions.lock().get(uri))
                .is_none_or(|subscription| subscription.has_ended())
        });
        let renewed = missing.into_iter().map(|uri| self.subscribe(snapshot, uri));
        join_all(renewed)
            .await
            .into_iter()
            .filter_map(Result::err)
            .collect()
    }

    /// Serves a `resources/subscribe` on the client's behalf, with a record of its own.
    async fn subscribe(&self, snapshot: &Arc<Snapshot>, uri: String) -> Result<(), String> {
        let frame = Frame::request(
            "0",
            "resources/subscribe",
            &object().set_string("uri", &uri).finish(),
        );
        let transport = Transport::of_client(snapshot.clone(), &self.client, self.ip);
        let mut audit = RequestAudit::of(&transport, &frame);
        audit.record.session_id = self.client.session.as_deref().map(str::to_owned);
        let mut context = RequestContext::new(
            self.gateway.clone(),
            transport,
            self.client.clone(),
            frame,
            audit,
            None,
        );
        let (session, was_refused) = (self.session.clone(), self.refused.contains(&uri));
        // A task, so that the record is written even if the client leaves meanwhile.
        let subscribed = tokio::spawn(async move {
            let outcome = subscriptions::start(&mut context, &session).await;
            let is_subscribed = outcome.as_ref().is_ok_and(|reply| reply.error().is_none());
            if !was_refused || context.audit.sent.is_some() {
                context.audit.close(&context.gateway, outcome).await;
            }
            is_subscribed
        });
        subscribed.await.unwrap_or(false).then_some(()).ok_or(uri)
    }

    async fn tell(&mut self, upstream: &str, unsolicited: Unsolicited) {
        // The client may have changed its log level since the stream began.
        if let Some(dialect) = self.session.dialect() {
            self.client.dialect = dialect;
        }
        let (gateway, client, snapshot) = (&self.gateway, &self.client, &self.gateway.snapshot());
        let to = Recipient::outside_request(gateway, snapshot, client);
        let delivered = match unsolicited {
            Unsolicited::Notice(notice) => {
                deliver(to, Notification::of_upstream(upstream, notice)).await
            }
            Unsolicited::Updated { notice, prefix } => {
                let is_subscribed = |uri: &str| self.session.state.lock().subscribed.contains(uri);
                let update = Notification::of_resource(upstream, &prefix, notice, is_subscribed);
                deliver(to, update).await
            }
            Unsolicited::OfCall(question, kind, name) => {
                let (session, outlet, name) = (&self.session, &self.outlet, &*name);
                let source = Target {
                    kind,
                    upstream,
                    name,
                };
                return questions::relay(gateway, client, session, outlet, source, question).await;
            }
            Unsolicited::Question(question) => {
                let (source, session, outlet) =
                    (Source::upstream(upstream), &self.session, &self.outlet);
                for question in
                    questions::deliver_all(gateway, snapshot, client, source, vec![question]).await
                {
                    questions::relay(gateway, client, session, outlet, source.target, question)
                        .await;
                }
                return;
            }
        };
        if let Ok(notice) = delivered {
            self.send(notice).await;
        }
    }

    async fn send(&self, notice: Frame) {
        let _gone = self
            .outlet
            .send(Outbound::Interim(self.filter.tag(notice)))
            .await;
    }
}
