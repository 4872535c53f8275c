//! Flows: what a caller has read restricts what it may do next.
//!
//! The mark is on the caller, so another session of that caller is restricted too. A flow with no `for`
//! has a mark for each session that read, which holds while that session is open.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use toolward_policy::{Caller, Flow, Policy, Target};
use toolward_protocol::Refusal;

use crate::catalog::ClientContext;
use crate::store::{Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue};

/// A mark is written to last this much longer, so that a burst of notifications needs one write.
const SLACK: Duration = Duration::from_millis(50);
/// The same for a session's mark, whose end is not its expiry.
const SESSION_SLACK: Duration = Duration::from_secs(60);
/// After this long with no further read, the mark of a stored session goes though the session is open.
const LONGEST_SESSION: Duration = Duration::from_secs(366 * 24 * 3600);
const MOST_REMEMBERED: usize = 1024;
/// With fewer marks than this, a caller's ended sessions are noticed only when a flow guards its call.
const FEWEST_PRUNED: usize = 16;

pub(crate) struct Flows {
    store: Store,
    keyring: Keyring,
    /// When the marks that this process wrote last expire, by their keys.
    written: Mutex<HashMap<String, Millis>>,
    /// The marks of this process's sessions that end with their connections: by owner, then by key. In the
    /// store they expire after a day, in case the process is killed.
    connections: Mutex<HashMap<String, HashMap<String, CancellationToken>>>,
}

impl Flows {
    pub(crate) fn new(store: Store, keyring: Keyring) -> Self {
        Self {
            store,
            keyring,
            written: Mutex::default(),
            connections: Mutex::default(),
        }
    }

    /// The flows that guard `target` and have marked the caller. If the store can't keep a mark, a
    /// call that would start a flow is refused too, before it runs.
    pub(crate) async fn marks<'p>(
        &self,
        policy: &'p Policy,
        caller: &Caller,
        target: Target<'_>,
    ) -> Result<Vec<&'p Flow>, Refusal> {
        let guarding = policy
            .flows()
            .iter()
            .filter(|flow| flow.guards(caller, target));
        let guarding = Vec::from_iter(guarding);
        if !guarding.is_empty() || !policy.flows_started_by(target).is_empty() {
            self.store.require_lasting().await?;
        }
        let mut marks = Vec::new();
        for flow in guarding {
            let key = self.key(flow, caller);
            if self.store.get(Space::Flows, &key).await?.is_some()
                || flow.lasts.is_none() && Box::pin(self.has_open_session(&key)).await?
            {
                marks.push(flow);
            }
        }
        Ok(marks)
    }

    /// Marks the client's caller for each of `flows`, from now.
    pub(crate) async fn mark(
        &self,
        flows: &[&Flow],
        client: &ClientContext,
    ) -> Result<(), StoreError> {
        match flows.is_empty() {
            true => Ok(()),
            false => Box::pin(self.write_marks(flows, client)).await,
        }
    }

    /// Deletes the marks of the connections that have closed, or of all when the process is stopping.
    pub(crate) async fn release_connections(&self, is_stopping: bool) {
        let is_over = |ended: &CancellationToken| is_stopping || ended.is_cancelled();
        let mut deletions = Vec::new();
        self.connections.lock().retain(|_, marks| {
            let over = marks.extract_if(|_, ended| is_over(ended));
            deletions.extend(over.map(|(key, _)| Change::delete(Space::Flows, key)));
            !marks.is_empty()
        });
        if !deletions.is_empty() {
            let _or_they_expire = self.store.commit(deletions).await;
        }
    }

    async fn write_marks(&self, flows: &[&Flow], client: &ClientContext) -> Result<(), StoreError> {
        let (mut due, mut owners) = (Vec::new(), Vec::new());
        for flow in flows {
            let (key, mut mark, slack) = self.mark_of(flow, client);
            let fresh = mark.expires..=mark.expires.plus(slack);
            if !(self.written.lock().get(&key)).is_some_and(|written| fresh.contains(written)) {
                mark.expires = *fresh.end();
                owners.extend((!mark.value.is_empty()).then(|| mark.owner.clone()));
                due.push((key, mark));
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        let put = |(key, mark): (String, StoredValue)| {
            Change::put(Space::Flows, key, Expect::Anything, mark)
        };
        self.store
            .commit(due.iter().cloned().map(put).collect())
            .await?;
        {
            let mut written = self.written.lock();
            if written.len() >= MOST_REMEMBERED {
                written.clear();
            }
            written.extend(due.into_iter().map(|(key, mark)| (key, mark.expires)));
        }
        // Only at each doubling, so that a caller with many open sessions doesn't pay for all of them each time.
        for owner in owners {
            let count = self.store.count(Space::Flows, Some(&owner)).await?;
            if count >= FEWEST_PRUNED && count.is_power_of_two() {
                for key in self.store.keys(Space::Flows, Some(&owner), count).await? {
                    self.keep_if_open(key).await?;
                }
            }
        }
        Ok(())
    }

    /// The key, the entry and its slack. The marks of sessions are owned by the key of the caller's own mark,
    /// and that of a stored session has the session's id as its value.
    fn mark_of(&self, flow: &Flow, client: &ClientContext) -> (String, StoredValue, Duration) {
        let callers = self.key(flow, client.caller());
        let entry = |owner, value: &str, lasts| StoredValue {
            owner,
            value: value.to_owned(),
            expires: Millis::after(lasts),
        };
        let (None, Some(session)) = (flow.lasts, &client.session) else {
            let lasts = flow.lasts.unwrap_or(Flow::WITHOUT_SESSION);
            return (callers, entry(client.caller().id(), "", lasts), SLACK);
        };
        let key = self
            .keyring
            .digest("flow in a session", &[&callers, session]);
        let mark = match &client.connection {
            Some(ended) => {
                let mut connections = self.connections.lock();
                let marks = connections.entry(callers.clone()).or_default();
                marks.insert(key.clone(), ended.clone());
                entry(callers, "", Flow::WITHOUT_SESSION)
            }
            None => entry(callers, session, LONGEST_SESSION),
        };
        (key, mark, SESSION_SLACK)
    }

    async fn has_open_session(&self, owner: &str) -> Result<bool, StoreError> {
        let here = self
            .connections
            .lock()
            .get(owner)
            .cloned()
            .unwrap_or_default();
        if here.values().any(|ended| !ended.is_cancelled()) {
            return Ok(true);
        }
        let keys = self
            .store
            .keys(Space::Flows, Some(owner), usize::MAX)
            .await?;
        // The latest first, since its session is the likeliest to be open.
        for key in keys.into_iter().rev().filter(|key| !here.contains_key(key)) {
            if self.keep_if_open(key).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Deletes a session's mark if the session has ended. Says whether the mark holds.
    async fn keep_if_open(&self, key: String) -> Result<bool, StoreError> {
        let Some(StoredValue { value: session, .. }) = self.store.get(Space::Flows, &key).await?
        else {
            return Ok(false);
        };
        if session.is_empty() || self.store.get(Space::Sessions, &session).await?.is_some() {
            return Ok(true);
        }
        self.store
            .commit(vec![Change::delete(Space::Flows, key)])
            .await?;
        Ok(false)
    }

    fn key(&self, flow: &Flow, caller: &Caller) -> String {
        self.keyring.digest("flow", &[&flow.name, &caller.id()])
    }
}
