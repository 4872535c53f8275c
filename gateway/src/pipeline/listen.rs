//! What a client hears outside its calls: changed lists, updated resources, logs and questions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use toolward_policy::{Kind, Target};
use toolward_protocol::{Filter, Frame, Refusal};

use super::questions::{self, About};
use super::subscriptions::{MAX_SUBSCRIPTIONS, renew};
use super::turn::Turn;
use super::{Gateway, Outbound, Pending, Session, Snapshot, Transport, screen};
use crate::audit::Record;
use crate::auth::SignIn;
use crate::catalog::{ClientContext, Shown};
use crate::telemetry::Open;
use crate::upstream::Unsolicited;

/// Changes that come together are looked at together.
const SETTLE: Duration = Duration::from_millis(50);
/// How often a quiet stream checks its credential and its lists.
const ROUTINE: Duration = Duration::from_secs(15);

/// How many streams each caller has open.
#[derive(Default)]
pub(super) struct Listeners(Mutex<HashMap<String, usize>>);

/// One open stream. It takes up each new snapshot, and so holds none.
struct Listener {
    gateway: Arc<Gateway>,
    client: ClientContext,
    filter: Filter,
    /// Where what the client has been told, and what it subscribes to, is kept.
    memory: Arc<Session>,
    outlet: mpsc::Sender<Outbound>,
    changed: watch::Receiver<()>,
    _counted: Open,
}

impl Gateway {
    /// A conversation's own stream. It takes the place of any earlier one.
    pub(crate) fn listen(self: &Arc<Self>, transport: &Transport) -> Result<Pending, Refusal> {
        let session = transport.session.clone().ok_or(Refusal::UnknownSession)?;
        let dialect = session.dialect().unwrap_or_default();
        let client = transport
            .client(dialect.clone(), &crate::store::random_id())
            .ok_or(Refusal::Unauthenticated)?;
        let (outlet, frames) = mpsc::channel(2);
        let mut listener = Listener::new(
            self,
            &transport.snapshot,
            client,
            Filter::for_session(),
            session.clone(),
            outlet,
        )?;
        let cancel = session.ended.child_token();
        std::mem::replace(&mut *session.listener.lock(), cancel.clone()).cancel();
        tokio::spawn(cancel.clone().run_until_cancelled_owned(async move {
            listener.look().await;
            listener.run().await;
        }));
        Ok(Pending {
            frames,
            cancel,
            dialect,
        })
    }
}

/// `subscriptions/listen`. It is answered only when the gateway ends it.
pub(super) async fn until_cancelled(turn: &mut Turn) -> Result<Frame, Refusal> {
    let outlet = turn.outlet.clone().ok_or_else(|| {
        Refusal::InvalidArgument("This request needs `Accept: text/event-stream`.".into())
    })?;
    let (filter, memory) = (Filter::of(&turn.frame), Session::transient());
    if filter.uris.len() > MAX_SUBSCRIPTIONS {
        return Err(super::subscriptions::too_many());
    }
    turn.gateway.records.audit.flush().await?;
    memory
        .state
        .lock()
        .subscribed
        .extend(filter.uris.iter().cloned());
    let mut listener = Listener::new(
        &turn.gateway,
        &turn.snapshot,
        turn.client.clone(),
        filter,
        memory,
        outlet,
    )?;
    listener.look().await;
    listener
        .filter
        .uris
        .retain(|uri| listener.memory.subscriptions.lock().contains_key(uri));
    listener.memory.state.lock().subscribed = listener.filter.uris.iter().cloned().collect();

    turn.ledger.write_early(&turn.gateway.records).await?;
    turn.send(listener.filter.acknowledgement()).await;
    while listener.next().await {
        // The turn would otherwise keep the first snapshot's upstreams alive.
        turn.snapshot = turn.gateway.snapshot();
    }
    Ok(turn.success(&listener.filter.farewell()))
}

/// How long until a quiet stream's credential is due to be checked.
pub(super) fn next_check(sign_in: &SignIn) -> Duration {
    let left = sign_in.expires.map(|expires| {
        expires
            .duration_since(SystemTime::now())
            .unwrap_or_default()
    });
    left.unwrap_or(ROUTINE).min(ROUTINE)
}

impl Listener {
    fn new(
        gateway: &Arc<Gateway>,
        snapshot: &Snapshot,
        client: ClientContext,
        filter: Filter,
        memory: Arc<Session>,
        outlet: mpsc::Sender<Outbound>,
    ) -> Result<Self, Refusal> {
        let most = snapshot.config.bounds.streams_per_caller;
        let mut open = gateway.listeners.0.lock();
        let count = open.entry(client.caller().id()).or_default();
        if *count >= most {
            return Err(Refusal::TooManyStreams(most));
        }
        *count += 1;
        let (changed, _counted) = (
            gateway.changed.subscribe(),
            gateway.records.metrics.stream(),
        );
        Ok(Self {
            gateway: gateway.clone(),
            client,
            filter,
            memory,
            outlet,
            changed,
            _counted,
        })
    }

    async fn run(&mut self) {
        while self.next().await {}
    }

    /// Waits for something to tell, and tells it. Says whether the stream goes on.
    async fn next(&mut self) -> bool {
        let routine = Instant::now() + next_check(&self.client.principal.sign_in);
        let memory = self.memory.clone();
        let mut inbox = memory.inbox.lock().await;
        loop {
            tokio::select! {
                biased;
                () = self.gateway.draining.cancelled() => return false,
                () = self.outlet.closed() => return false,
                _ = self.changed.changed() => break sleep(SETTLE).await,
                () = sleep_until(routine) => break,
                Some((upstream, unsolicited)) = inbox.recv() => self.pass_on(&upstream, unsolicited).await,
            }
        }
        self.changed.mark_unchanged();
        let snapshot = self.gateway.snapshot();
        let goes_on = snapshot
            .auth
            .still_valid(&self.client.principal.sign_in)
            .await
            && self.gateway.touch_session(&snapshot, &self.memory).await;
        if goes_on {
            self.look().await;
        }
        goes_on
    }

    /// Tells the client of each list that isn't as it last knew it.
    async fn look(&mut self) {
        let snapshot = self.gateway.snapshot();
        let lists = self.filter.lists.iter().map(|&kind| {
            let list = snapshot.catalog.list(&self.client, kind);
            let switches = &self.gateway.switches;
            async move { (kind, Shown::digest(&switches.hide(kind, list.await).await)) }
        });
        let (digests, ()) = tokio::join!(
            join_all(lists),
            renew(&self.gateway, &snapshot, &self.client, &self.memory)
        );
        let differs = |(kind, digest): &(_, u64)| {
            self.memory.seen.lock()[*kind as usize]
                .replace(*digest)
                .is_some_and(|seen| seen != *digest)
        };
        let mut changed: Vec<_> = digests
            .into_iter()
            .filter(differs)
            .map(|(kind, _)| kind.changed())
            .collect();
        changed.dedup();
        for method in changed {
            self.send(Frame::notification(method, "{}")).await;
        }
    }

    async fn pass_on(&self, upstream: &str, unsolicited: Unsolicited) {
        let snapshot = self.gateway.snapshot();
        let (policy, caller) = (&snapshot.policy, self.client.caller());
        // What belongs to no call comes under the `redact` entries that cover all of the upstream's tools.
        let anything = Target::tool(upstream, "");
        let notice = match unsolicited {
            Unsolicited::Notice(notice) => {
                let wanted = self
                    .memory
                    .dialect()
                    .is_some_and(|dialect| dialect.wants(&notice))
                    && policy.reaches(caller, upstream);
                wanted
                    .then(|| screen::notice(policy, anything, notice, &mut Record::default()))
                    .flatten()
            }
            Unsolicited::Updated { notice, prefix } => {
                let uri = notice.params().string("uri").unwrap_or_default();
                let target = Target {
                    kind: Kind::Resource,
                    upstream,
                    name: &uri,
                };
                let respelt = notice.with_params(
                    &notice
                        .params()
                        .edit()
                        .set_string("uri", &format!("{prefix}{uri}"))
                        .finish(),
                );
                policy
                    .lists(caller, target, None)
                    .then(|| screen::notice(policy, target, respelt, &mut Record::default()))
                    .flatten()
            }
            Unsolicited::Question(question) => {
                for question in questions::screen_all(
                    &self.gateway,
                    policy,
                    &self.client,
                    anything,
                    vec![question],
                )
                .await
                {
                    questions::relay(
                        &self.gateway,
                        &self.memory,
                        &self.outlet,
                        About::new(anything),
                        question,
                    )
                    .await;
                }
                None
            }
        };
        if let Some(notice) = notice {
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

impl Drop for Listener {
    fn drop(&mut self) {
        let (mut open, caller) = (self.gateway.listeners.0.lock(), self.client.caller().id());
        if let Some(count) = open.remove(&caller).filter(|count| *count > 1) {
            open.insert(caller, count - 1);
        }
    }
}
