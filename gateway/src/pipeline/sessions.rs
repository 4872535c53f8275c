//! Sessions: conversations that are kept in the store, so that they outlive a restart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolward_protocol::{Json, Refusal};

use super::session::State;
use super::{Gateway, Session, Snapshot, Transport};
use crate::store::{StoreError, random_id};
use crate::upstream::Owner;

/// The owner of a session opened under `open_handshake`, until a signed-in request claims it.
const NOBODY: &str = "";
/// A session in use tells the store so at most this often, which keeps the store off a call's path.
const TOUCH: Duration = Duration::from_secs(60);
/// An unused session leaves memory after this long. The store still has it.
const IN_MEMORY: Duration = Duration::from_secs(30 * 60);
/// A longer request id is cancelled on this replica only, which keeps news small.
const LONGEST_SHARED_ID: usize = 1024;

/// Those in memory.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Arc<str>, InMemory>>);

struct InMemory {
    session: Arc<Session>,
    /// When the store last heard of it.
    touched: Instant,
    /// How many of the other replicas' changes it has heard of, and how many it has read.
    heard: u64,
    read: u64,
}

/// What a replica tells the others about a session.
#[derive(Serialize, Deserialize)]
enum News {
    /// Its entry in the store has been rewritten or deleted.
    Changed(String),
    /// With the request's id, as JSON text.
    Cancelled(String, String),
}

impl Sessions {
    fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.0.lock().get(id).map(|held| held.session.clone())
    }
}

impl From<Arc<Session>> for InMemory {
    fn from(session: Arc<Session>) -> Self {
        Self {
            session,
            touched: Instant::now(),
            heard: 0,
            read: 0,
        }
    }
}

impl Transport {
    /// A session that exists only once its `initialize` has succeeded.
    pub(crate) fn new_session(&self) -> Arc<Session> {
        Session::new(
            &random_id(),
            Some(self.owner()),
            State {
                only: self.only.clone(),
                ..State::default()
            },
        )
    }

    fn owner(&self) -> String {
        self.sign_in
            .as_ref()
            .map_or_else(|| NOBODY.into(), |sign_in| sign_in.caller.id())
    }
}

impl Gateway {
    pub(super) async fn open_session(
        &self,
        snapshot: &Snapshot,
        session: &Arc<Session>,
    ) -> Result<(), Refusal> {
        let Some(owner) = &session.owner else {
            return Ok(());
        };
        let (bounds, state) = (&snapshot.config.bounds, stored_form(session)?);
        let sessions = self.records.store.sessions(bounds.session_idle);
        for ended in sessions
            .open(&session.id, owner, &state, bounds.sessions_per_caller)
            .await?
        {
            self.sessions.get(&ended).inspect(|ended| self.end(ended));
            self.tell(&News::Changed(ended)).await;
        }
        let mut held = self.sessions.0.lock();
        held.insert(session.id.clone(), session.clone().into());
        Ok(())
    }

    pub(super) async fn save_session(
        &self,
        snapshot: &Snapshot,
        session: &Session,
    ) -> Result<(), Refusal> {
        if let Some(owner) = &session.owner {
            let sessions = self
                .records
                .store
                .sessions(snapshot.config.bounds.session_idle);
            sessions
                .save(&session.id, owner, &stored_form(session)?)
                .await?;
            self.tell(&News::Changed(session.id.to_string())).await;
        }
        Ok(())
    }

    /// Another caller's session, or another endpoint's, is as unknown as one that never was.
    pub(crate) async fn find_session(
        &self,
        transport: &Transport,
        id: &str,
    ) -> Result<Arc<Session>, Refusal> {
        let owner = transport.owner();
        let held = self.sessions.get(id);
        let session = match held.filter(|held| held.owner.as_ref() == Some(&owner)) {
            Some(held) => self
                .touch_session(&transport.snapshot, &held)
                .await
                .then_some(held),
            None => self.restore_session(&transport.snapshot, id, owner).await?,
        };
        session
            .filter(|session| session.state.lock().only == transport.only)
            .ok_or(Refusal::UnknownSession)
    }

    /// Counts as a use. Says whether the session is still open.
    pub(super) async fn touch_session(&self, snapshot: &Snapshot, session: &Session) -> bool {
        let (Some(owner), idle) = (&session.owner, snapshot.config.bounds.session_idle) else {
            return true;
        };
        let id = &session.id;
        let due = self.sessions.0.lock().get_mut(id).and_then(|held| {
            (held.heard > held.read || held.touched.elapsed() >= TOUCH.min(idle / 10)).then(|| {
                held.touched = Instant::now();
                held.heard
            })
        });
        if let Some(heard) = due {
            match self.records.store.sessions(idle).resume(id, owner).await {
                Ok(None) => self.end(session),
                Ok(Some(state)) => {
                    let mut all = self.sessions.0.lock();
                    if let Some(held) = all.get_mut(id).filter(|held| held.read < heard)
                        && let Ok(state) = serde_json::from_str(&state)
                    {
                        (*session.state.lock(), held.read) = (state, heard);
                    }
                }
                // While the store is down, what is in memory stands.
                Err(_) => {}
            }
        }
        !session.ended.is_cancelled()
    }

    pub(crate) async fn close_session(
        &self,
        transport: &Transport,
        session: &Session,
    ) -> Result<(), Refusal> {
        let sessions = self
            .records
            .store
            .sessions(transport.snapshot.config.bounds.session_idle);
        sessions.close(&session.id, &transport.owner()).await?;
        self.end(session);
        self.tell(&News::Changed(session.id.to_string())).await;
        Ok(())
    }

    /// Cancels a request, on whichever replica it runs.
    pub(super) fn cancel(self: &Arc<Self>, session: &Session, request: Json<'_>) {
        session.cancel(request);
        if self.records.store.is_shared()
            && session.owner.is_some()
            && request.text().len() <= LONGEST_SHARED_ID
        {
            let news = News::Cancelled(session.id.to_string(), request.text().to_owned());
            let gateway = self.clone();
            self.running.spawn(async move { gateway.tell(&news).await });
        }
    }

    pub(super) fn hear_other_replicas(self: &Arc<Self>) {
        if let (Some(peers), gateway) = (self.records.store.peers(), self.clone()) {
            peers.on_news(move |news| gateway.hear(&news));
        }
    }

    fn hear(self: &Arc<Self>, news: &str) {
        match serde_json::from_str(news) {
            Ok(News::Cancelled(id, request)) => {
                if let Some(session) = self.sessions.get(&id) {
                    session.cancel(Json::new(&request));
                }
            }
            Ok(News::Changed(id)) => {
                if let Some(held) = self.sessions.0.lock().get_mut(id.as_str()) {
                    held.heard += 1;
                    let (gateway, session) = (self.clone(), held.session.clone());
                    tokio::spawn(async move {
                        gateway.touch_session(&gateway.snapshot(), &session).await
                    });
                }
            }
            Err(_from_a_newer_replica) => {}
        }
    }

    async fn tell(&self, news: &News) {
        if let Some(peers) = self.records.store.peers()
            && let Ok(news) = serde_json::to_string(news)
            && let Err(error) = peers.tell(&news).await
        {
            tracing::warn!(%error, "the other replicas were not told of a change in a session");
        }
    }

    /// Ends a conversation, with its calls, its children and its sessions at upstreams.
    pub(crate) fn end(&self, session: &Session) {
        self.sessions.0.lock().remove(&session.id);
        self.homes.forget(&session.id);
        session.end();
        self.snapshot()
            .catalog
            .forget(&Owner::Session(session.id.clone()));
    }

    pub(super) fn drop_idle_sessions(&self) {
        let snapshot = self.snapshot();
        let idle = snapshot.config.bounds.session_idle;
        let is_unused = |_: &_, held: &mut InMemory| {
            Arc::strong_count(&held.session) == 1 && held.touched.elapsed() >= IN_MEMORY.min(idle)
        };
        let dropped = Vec::from_iter(self.sessions.0.lock().extract_if(is_unused));
        // One that only left memory is still open, and its child goes by its own `idle`.
        for (id, _) in dropped.into_iter().filter(|_| idle <= IN_MEMORY) {
            snapshot.catalog.forget(&Owner::Session(id));
        }
    }

    async fn restore_session(
        &self,
        snapshot: &Snapshot,
        id: &str,
        owner: String,
    ) -> Result<Option<Arc<Session>>, Refusal> {
        let sessions = self
            .records
            .store
            .sessions(snapshot.config.bounds.session_idle);
        if snapshot.config.auth.open_handshake {
            sessions.hand_over(id, NOBODY, &owner).await?;
        }
        let Some(state) = sessions.resume(id, &owner).await? else {
            return Ok(None);
        };
        let restored = Session::new(
            id,
            Some(owner),
            serde_json::from_str(&state).map_err(StoreError::from)?,
        );
        let mut held = self.sessions.0.lock();
        let held = held
            .entry(id.into())
            .or_insert_with(|| restored.clone().into());
        if held.session.owner != restored.owner {
            held.session = restored;
        }
        Ok(Some(held.session.clone()))
    }
}

fn stored_form(session: &Session) -> Result<String, StoreError> {
    Ok(serde_json::to_string(&*session.state.lock())?)
}
