//! The replica that keeps a session's or a caller's children and sessions at upstreams: the first
//! that needed them, for as long as it lives.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::records::Records;
use crate::store::{Change, Expect, Millis, Space, StoreError, StoredValue, Write};

/// How long the store's answer is trusted. It changes only when a replica is taken for gone.
const FRESH: Duration = Duration::from_secs(10);
const IN_MEMORY: Duration = Duration::from_secs(30 * 60);

/// Each with the time at which the store last said so.
#[derive(Default)]
pub(super) struct Homes(Mutex<HashMap<String, (String, Instant)>>);

impl Homes {
    /// The home of `key`, which becomes this replica if there is none or it is the `lost` one.
    /// While the store is down, it is the last that was known.
    pub(super) async fn find(
        &self,
        records: &Records,
        key: &str,
        lost: Option<&str>,
        lasts: Duration,
    ) -> Option<String> {
        let known = self.0.lock().get(key).cloned();
        let known = known.filter(|(home, _)| Some(home.as_str()) != lost);
        let is_fresh = known
            .as_ref()
            .is_some_and(|(_, read)| read.elapsed() < FRESH);
        if !is_fresh && let Ok(home) = settle(records, key, lost, lasts).await {
            let mut homes = self.0.lock();
            homes.insert(key.to_owned(), (home.clone(), Instant::now()));
            return Some(home);
        }
        known.map(|(home, _)| home)
    }

    pub(super) fn forget(&self, key: &str) {
        self.0.lock().remove(key);
    }

    pub(super) fn drop_unused(&self) {
        self.0
            .lock()
            .retain(|_, (_, read)| read.elapsed() < IN_MEMORY);
    }
}

async fn settle(
    records: &Records,
    key: &str,
    lost: Option<&str>,
    lasts: Duration,
) -> Result<String, StoreError> {
    loop {
        let stored = records.store.get(Space::Homes, key).await?;
        let stored = stored.map(|entry| entry.value);
        let living = stored.as_deref().filter(|home| Some(*home) != lost);
        let home = living.unwrap_or(&records.replica).to_owned();
        let has_moved = stored.is_some() && living.is_none();
        let claim = Change {
            space: Space::Homes,
            key: key.to_owned(),
            expect: stored.map_or(Expect::Absent, Expect::Value),
            write: Write::Put(StoredValue {
                owner: String::new(),
                value: home.clone(),
                expires: Millis::after(lasts.saturating_add(FRESH)),
            }),
        };
        if records.store.commit(vec![claim]).await? {
            if has_moved {
                tracing::info!(
                    replica = lost,
                    "took over a client from a replica that has gone; its children and upstream sessions start afresh"
                );
            }
            return Ok(home);
        }
    }
}
