//! Which replica keeps a session's or a caller's children and upstream sessions: the first replica
//! that needed them, for as long as it lives.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::store::{Change, Expect, Millis, Space, Store, StoreError, StoredValue, Write};

/// How long the store's answer is trusted. The answer changes only when a replica is taken for gone.
const FRESH: Duration = Duration::from_secs(10);
const IN_MEMORY: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Affinity {
    store: Store,
    this_replica: String,
    /// Each key's replica, and the time at which the store last named it.
    known: Mutex<HashMap<String, (String, Instant)>>,
}

impl Affinity {
    pub(super) fn new(store: Store, this_replica: String) -> Self {
        Self {
            store,
            this_replica,
            known: Mutex::default(),
        }
    }

    /// The replica for `key`, which becomes this replica if there is none or it is the `lost` one.
    /// While the store is down, the answer is the last that was known.
    pub(super) async fn find(
        &self,
        key: &str,
        lost: Option<&str>,
        lasts: Duration,
    ) -> Option<String> {
        let known = self.known.lock().get(key).cloned();
        let known = known.filter(|(replica, _)| Some(replica.as_str()) != lost);
        let is_fresh = known
            .as_ref()
            .is_some_and(|(_, read)| read.elapsed() < FRESH);
        if !is_fresh && let Ok(replica) = self.claim(key, lost, lasts).await {
            (self.known.lock()).insert(key.to_owned(), (replica.clone(), Instant::now()));
            return Some(replica);
        }
        known.map(|(replica, _)| replica)
    }

    pub(crate) fn forget(&self, key: &str) {
        self.known.lock().remove(key);
    }

    pub(crate) fn drop_unused(&self) {
        (self.known.lock()).retain(|_, (_, read)| read.elapsed() < IN_MEMORY);
    }

    async fn claim(
        &self,
        key: &str,
        lost: Option<&str>,
        lasts: Duration,
    ) -> Result<String, StoreError> {
        loop {
            let stored = self.store.get(Space::Affinity, key).await?;
            let stored = stored.map(|entry| entry.value);
            let living = stored.as_deref().filter(|replica| Some(*replica) != lost);
            let replica = living.unwrap_or(&self.this_replica).to_owned();
            let has_moved = stored.is_some() && living.is_none();
            let claim = Change {
                space: Space::Affinity,
                key: key.to_owned(),
                expect: stored.map_or(Expect::Absent, Expect::Value),
                write: Write::Put(StoredValue {
                    owner: String::new(),
                    value: replica.clone(),
                    expires: Millis::after(lasts.saturating_add(FRESH)),
                }),
            };
            if self.store.commit(vec![claim]).await? {
                if has_moved {
                    tracing::info!(
                        replica = lost,
                        "took over a client from a replica that has gone; its children and upstream sessions start afresh"
                    );
                }
                return Ok(replica);
            }
        }
    }
}
