//! State that outlives a process: the gateway's secrets, and a small transactional map.
//!
//! Sessions, approvals, idempotency and flows are all built on the few operations of [`Backend`],
//! which SQLite and Redis each provide. A [`monitor`] checks that the store is the one that was here
//! before, that it was written under this secret, and that it can't evict.

mod checked;
mod identity;
mod keyring;
mod millis;
mod monitor;
mod notes;
mod preflight;
mod private;
mod redis;
mod resealing;
mod reset;
mod rotation;
mod secret;
mod seen;
mod sessions;
mod sqlite;
#[cfg(test)]
mod tests;
mod unmarked;
mod upkeep;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use prometheus::IntCounter;
use serde::{Deserialize, Serialize};
use toolward_protocol::{Fault, Refusal};

pub(crate) use self::keyring::{GatewaySecret, Keyring, Keys, random_id};
pub(crate) use self::millis::Millis;
use self::monitor::Monitor;
pub(crate) use self::notes::{Notes, Standing};
pub(crate) use self::preflight::{needed_until, redis_warning};
pub(crate) use self::private::{create_private_dir, open_private, read_or_create_private};
pub(crate) use self::redis::{Lease, PeerRequest, Peers, Pipe, Redis, Seat};
pub(crate) use self::resealing::MOST_ACCOUNTS;
pub(crate) use self::reset::{Reset, set_aside_name};
pub(crate) use self::rotation::TAKE_UP;
pub(crate) use self::secret::{SecretError, SecretSource};
pub(crate) use self::upkeep::Upkeep;
use crate::config::Config;

/// A handle on the store. An entry that has expired is absent for every operation.
#[derive(Clone)]
pub(crate) struct Store {
    backend: Arc<dyn Backend>,
    /// `None` for a command, which serves no calls.
    monitor: Option<Arc<Monitor>>,
}

impl Store {
    /// Opens Redis, or else the embedded store in `state_dir`. Other processes may be using either.
    pub(crate) fn open(
        config: &Config,
        keyring: &Keyring,
        replica: &str,
        failures: IntCounter,
    ) -> Result<Self, StoreError> {
        let unchecked = Self::unchecked(match &config.store {
            Some(settings) => Arc::new(Redis::open(settings, keyring, replica, failures.clone())?),
            None => Arc::new(sqlite::Sqlite::open(&config.state_dir, failures.clone())?),
        });
        let monitor = Arc::new(Monitor::new(config, unchecked, keyring, failures));
        Ok(Self {
            backend: monitor.clone(),
            monitor: Some(monitor),
        })
    }

    /// Opens the store for a command that only reads. It creates no database, and the replicas on a
    /// Redis don't hear of it.
    pub(crate) fn open_to_read(
        config: &Config,
        keyring: &Keyring,
        failures: IntCounter,
    ) -> Result<Self, StoreError> {
        Ok(Self::unchecked(match &config.store {
            Some(settings) => Arc::new(Redis::open_to_read(settings, keyring, failures)?),
            None => Arc::new(sqlite::Sqlite::open_to_read(&config.state_dir, failures)?),
        }))
    }

    /// The same for a command that writes too.
    pub(crate) fn open_to_write(config: &Config) -> Result<Self, StoreError> {
        preflight::open_unchecked(config, true)
    }

    fn unchecked(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            monitor: None,
        }
    }

    /// Asked before a call that goes wrong if the store forgets an entry. A store that is down
    /// passes, since the call's own operations find that out.
    pub(crate) async fn require_lasting(&self) -> Result<(), Refusal> {
        match &self.monitor {
            Some(monitor) => monitor.require_lasting().await,
            None => Ok(()),
        }
    }

    /// Takes up a changed list of secrets, unless it lacks one that the store needs.
    pub(crate) fn relist(&self, secrets: Vec<GatewaySecret>) -> Result<(), SecretError> {
        (self.monitor.as_ref()).map_or(Ok(()), |monitor| monitor.relist(secrets))
    }

    /// The kill switches or the blocks. [`Upkeep`] copies what was last read here to `state_dir`.
    pub(crate) async fn switches(
        &self,
        space: Space,
        limit: usize,
    ) -> Result<Vec<(String, StoredValue)>, StoreError> {
        let entries = self.entries(space, limit).await?;
        if let Some(monitor) = &self.monitor {
            let mut unsaved = monitor.unsaved_switches.lock();
            unsaved.retain(|(read, _)| *read != space);
            unsaved.push((space, entries.clone()));
        }
        Ok(entries)
    }

    /// Whether there may be other replicas.
    pub(crate) fn is_shared(&self) -> bool {
        self.shared().is_some()
    }

    pub(crate) fn peers(&self) -> Option<&Arc<Peers>> {
        Some(&self.shared()?.peers)
    }

    /// Waits until the entry no longer has `value`, or until `deadline`, and says which. It polls, since the change
    /// may come from another process.
    pub(crate) async fn changed(
        &self,
        space: Space,
        key: &str,
        value: &str,
        deadline: Instant,
    ) -> Result<bool, StoreError> {
        let mut pause = Duration::from_millis(5);
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            tokio::time::sleep(pause.min(left)).await;
            let found = self.get_up_to(space, key, value.len()).await?;
            if !matches!(found, Some(Bounded::Value(found)) if found == value) {
                return Ok(true);
            }
            pause = (pause * 2).min(Duration::from_millis(200));
        }
        Ok(false)
    }
}

impl std::ops::Deref for Store {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        &*self.backend
    }
}

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn get(&self, space: Space, key: &str) -> Result<Option<StoredValue>, StoreError>;

    /// The same for a value that may be large: one over `limit` bytes is measured and not read.
    async fn get_up_to(
        &self,
        space: Space,
        key: &str,
        limit: usize,
    ) -> Result<Option<Bounded>, StoreError>;

    /// Makes every change, or none of them if one's expectation fails. Says which.
    async fn commit(&self, changes: Vec<Change>) -> Result<bool, StoreError>;

    /// Up to `limit` keys, one owner's or everyone's, the soonest to expire first.
    async fn keys(
        &self,
        space: Space,
        owner: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>, StoreError>;

    /// Up to `limit` entries with their keys, the soonest to expire first.
    async fn entries(
        &self,
        space: Space,
        limit: usize,
    ) -> Result<Vec<(String, StoredValue)>, StoreError>;

    async fn count(&self, space: Space, owner: Option<&str>) -> Result<usize, StoreError>;

    /// When the last of the space's entries expires. In the past, if there are none.
    async fn last_expiry(&self, space: Space) -> Result<Millis, StoreError>;

    /// Takes a token from every bucket, or from none if one is empty.
    async fn spend(&self, buckets: Vec<Bucket>) -> Result<Option<Empty>, StoreError>;

    /// Puts back the tokens that `spend` took.
    async fn refund(&self, buckets: Vec<Bucket>) -> Result<(), StoreError>;

    /// Adds to counters that never expire.
    async fn tally(&self, counts: Vec<(String, u64)>) -> Result<(), StoreError>;

    async fn tallies(&self) -> Result<Vec<(String, u64)>, StoreError>;

    /// Changes whenever the store is connected to or opened anew, and so may hold something else.
    fn generation(&self) -> u64;

    /// Opens the store anew if its file has been deleted or replaced.
    async fn reopen_if_replaced(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// What only a store with replicas on it has: leases, and messages between them.
    fn shared(&self) -> Option<&Redis> {
        None
    }
}

/// Keys of different spaces never meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Space {
    Sessions,
    Approvals,
    Confirmations,
    Idempotency,
    Flows,
    Limits,
    /// Which replica has the children of a session or a caller.
    Affinity,
    Switches,
    Blocks,
    /// What each replica shows the others' consoles.
    Reports,
    /// The last record of each audit chain.
    AuditHeads,
    /// The store's own [`identity`], and which secrets each replica has.
    Identity,
    /// Which upstreams have given a caller a URI.
    Links,
    /// What people have let clients do in their name.
    Grants,
    /// Short-lived marks of the authorization server, such as a state that has been used.
    SignIns,
    /// Users' own accounts at upstreams, and what goes with them. See [`resealing`].
    Accounts,
}

impl Space {
    /// Part of both stores' formats.
    fn name(self) -> &'static str {
        match self {
            Self::Sessions => "sessions",
            Self::Approvals => "approvals",
            Self::Confirmations => "confirmations",
            Self::Idempotency => "idempotency",
            Self::Flows => "flows",
            Self::Limits => "limits",
            Self::Affinity => "homes",
            Self::Switches => "switches",
            Self::Blocks => "blocks",
            Self::Reports => "reports",
            Self::AuditHeads => "audit-heads",
            Self::Identity => "identity",
            Self::Links => "links",
            Self::Grants => "grants",
            Self::SignIns => "sign-ins",
            Self::Accounts => "accounts",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredValue {
    pub(crate) owner: String,
    pub(crate) value: String,
    pub(crate) expires: Millis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Bounded {
    Value(String),
    /// With its size in bytes.
    TooLarge(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) space: Space,
    pub(crate) key: String,
    pub(crate) expect: Expect,
    pub(crate) write: Write,
}

#[derive(Clone, Debug)]
pub(crate) enum Expect {
    Anything,
    Absent,
    Value(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Write {
    Nothing,
    Put(StoredValue),
    Delete,
}

impl Change {
    pub(crate) fn put(space: Space, key: String, expect: Expect, entry: StoredValue) -> Self {
        Self {
            space,
            key,
            expect,
            write: Write::Put(entry),
        }
    }

    pub(crate) fn delete(space: Space, key: String) -> Self {
        Self {
            space,
            key,
            expect: Expect::Anything,
            write: Write::Delete,
        }
    }
}

/// A token bucket that holds `burst` tokens and gains one every `interval`.
#[derive(Clone, Debug)]
pub(crate) struct Bucket {
    pub(crate) key: String,
    pub(crate) interval: Duration,
    pub(crate) burst: u32,
}

/// The bucket, by its place in the request, that has the longest wait for a token.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Empty {
    pub(crate) index: usize,
    pub(crate) wait: Duration,
}

/// For the operator: it may name a path.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0}")]
pub(crate) struct StoreError(String);

impl StoreError {
    fn at(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self(format!("can't use {}: {cause}", path.display()))
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::unavailable(Fault::Storage, error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("an entry in the store is damaged: {error}"))
    }
}
