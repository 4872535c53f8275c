//! The shared store. `layout.lua` has the keys and the operations; this file implements [`Backend`]
//! with them.

mod backlog;
mod eviction;
mod heartbeat;
mod lease;
mod link;
mod peers;
mod permissions;
mod pipe;
mod replication;
mod rollback;
mod sentinel;
mod server;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use prometheus::IntCounter;
use redis::ToRedisArgs;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::lease::{Lease, Seat};
use self::link::{Link, invocation};
pub(crate) use self::peers::Peers;
pub(crate) use self::pipe::{PeerRequest, Pipe};
use self::rollback::Commits;
use self::server::{TIMEOUT, answering_within};
use super::{
    Backend, Bounded, Bucket, Change, Empty, Expect, Keyring, Millis, Space, StoreError,
    StoredValue, Write,
};
use crate::config;

/// Lua counts in doubles, so "never" has to be a time that a double holds exactly. It is
/// `FOREVER` in `layout.lua`.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) struct Redis {
    link: Arc<Link>,
    pub(crate) peers: Arc<Peers>,
    assume_noeviction: bool,
    commits: Commits,
    _connecting: AbortOnDropHandle<()>,
}

type Fields = (String, String, i64);

impl Redis {
    /// Connects in the background, so the gateway starts while Redis is down.
    pub(super) fn open(
        settings: &config::Redis,
        keyring: &Keyring,
        replica: &str,
        failures: IntCounter,
    ) -> Result<Self, StoreError> {
        let link = Arc::new(Link::new(settings, failures)?);
        let peers = Arc::new(Peers::new(link.clone(), keyring.clone(), replica));
        let connecting = tokio::spawn(link.clone().stay_connected(peers.clone()));
        Ok(Self {
            link,
            peers,
            assume_noeviction: settings.assume_noeviction,
            commits: Commits::default(),
            _connecting: AbortOnDropHandle::new(connecting),
        })
    }

    /// Connects once, and not as a replica.
    pub(super) fn open_to_read(
        settings: &config::Redis,
        keyring: &Keyring,
        failures: IntCounter,
    ) -> Result<Self, StoreError> {
        let link = Arc::new(Link::new(settings, failures)?);
        Ok(Self {
            peers: Arc::new(Peers::new(link.clone(), keyring.clone(), "")),
            assume_noeviction: settings.assume_noeviction,
            commits: Commits::default(),
            _connecting: AbortOnDropHandle::new(tokio::spawn(link.clone().connect_once())),
            link,
        })
    }

    /// Takes a token from every bucket and a place in every seat, or nothing. In an [`Empty`], the
    /// seats are counted after the buckets. The lease is made first, since this future may be
    /// dropped when Redis has already acted.
    pub(crate) async fn admit(
        &self,
        buckets: &[Bucket],
        lease: &Lease,
    ) -> Result<Option<Empty>, StoreError> {
        let arguments = (buckets.len(), bucket_arguments(buckets), lease.arguments());
        let refusal: Option<(usize, u64)> = self.link.run("admit", arguments).await?;
        Ok(refusal.map(|(index, wait)| Empty {
            index,
            wait: Duration::from_micros(wait),
        }))
    }

    /// Fails where the certificates would keep a replica from starting.
    pub(crate) fn check_certificates(settings: &config::Redis) -> Result<(), StoreError> {
        let loaded = settings.uses_tls().then(|| tls::Tls::load(settings));
        loaded.transpose().map(drop)
    }

    /// Fails if the ACL lacks something that a replica needs.
    pub(super) async fn check_permissions(&self) -> Result<(), StoreError> {
        let connected = self.link.connected().await?;
        let check = async {
            self.link.require_permissions(&connected).await?;
            let mut own = connected.server.connect(answering_within(TIMEOUT)).await?;
            own.handle.subscribe(self.link.channel("check")).await
        };
        check.await.map_err(|error| self.link.count_failure(error))
    }

    pub(crate) fn lease(&self, seats: Vec<Seat>) -> Lease {
        Lease::new(self.link.clone(), seats)
    }
}

#[async_trait]
impl Backend for Redis {
    async fn get(&self, space: Space, key: &str) -> Result<Option<StoredValue>, StoreError> {
        let fields: Option<Fields> = self.link.run("get", (space.name(), key)).await?;
        Ok(fields.map(entry))
    }

    async fn get_up_to(
        &self,
        space: Space,
        key: &str,
        limit: usize,
    ) -> Result<Option<Bounded>, StoreError> {
        let read = invocation("get_up_to", (space.name(), key, bounded(limit)));
        let connected = self.link.connected().await?;
        let found: Option<(usize, Option<String>)> =
            self.link.run_on(&connected, &read, limit).await?;
        Ok(found.map(|(size, value)| value.map_or(Bounded::TooLarge(size), Bounded::Value)))
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<bool, StoreError> {
        let mut arguments = Vec::new();
        for change in &changes {
            let out = &mut arguments;
            (change.space.name(), &change.key).write_redis_args(out);
            match &change.expect {
                Expect::Anything => "anything".write_redis_args(out),
                Expect::Absent => "absent".write_redis_args(out),
                Expect::Value(value) => ("value", value).write_redis_args(out),
            }
            match &change.write {
                Write::Nothing => "nothing".write_redis_args(out),
                Write::Delete => "delete".write_redis_args(out),
                Write::Put(put) => {
                    // A span and not a time, so that the two clocks need not agree.
                    let lasts = put.expires.remaining().min(LONGEST).as_millis() as u64;
                    ("put", lasts, &put.owner, &put.value, put.expires.0).write_redis_args(out)
                }
            }
        }
        let bytes = arguments.iter().map(Vec::len).sum();
        let (commit, is_vital) = (
            invocation("commit", arguments),
            changes.iter().any(is_vital),
        );
        drop(changes);
        let connected = self.link.connected().await?;
        if is_vital {
            self.link.require_confirmable(&connected)?;
        }
        let result: u64 = self.link.run_on(&connected, &commit, bytes).await?;
        if is_vital && result > 0 {
            self.link.confirm(&connected).await?;
        }
        if let (Some((master, _)), 2..) = (&connected.master, result) {
            self.link.replication.confirmed(&master.address, result - 1);
        }
        self.commits.saw(result.saturating_sub(1));
        Ok(result > 0)
    }

    async fn keys(
        &self,
        space: Space,
        owner: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let arguments = (bounded(limit), space.name(), owner);
        self.link.run("keys", arguments).await
    }

    async fn entries(
        &self,
        space: Space,
        limit: usize,
    ) -> Result<Vec<(String, StoredValue)>, StoreError> {
        let arguments = (bounded(limit), space.name());
        let found: Vec<(String, Fields)> = self.link.run("entries", arguments).await?;
        let entries = found.into_iter().map(|(key, fields)| (key, entry(fields)));
        Ok(entries.collect())
    }

    async fn count(&self, space: Space, owner: Option<&str>) -> Result<usize, StoreError> {
        self.link.run("count", (space.name(), owner)).await
    }

    async fn last_expiry(&self, space: Space) -> Result<Millis, StoreError> {
        let left = self.link.run("last_expiry", space.name()).await?;
        Ok(Millis::after(Duration::from_millis(left)))
    }

    async fn spend(&self, buckets: Vec<Bucket>) -> Result<Option<Empty>, StoreError> {
        self.admit(&buckets, &self.lease(Vec::new())).await
    }

    async fn refund(&self, buckets: Vec<Bucket>) -> Result<(), StoreError> {
        self.link.run("refund", bucket_arguments(&buckets)).await
    }

    async fn tally(&self, counts: Vec<(String, u64)>) -> Result<(), StoreError> {
        self.link.run("tally", counts).await
    }

    async fn tallies(&self) -> Result<Vec<(String, u64)>, StoreError> {
        self.link.run("tallies", None::<&str>).await
    }

    fn generation(&self) -> u64 {
        self.link.connections()
    }

    fn shared(&self) -> Option<&Redis> {
        Some(self)
    }
}

/// Whether a failover must not lose the change: it counts in `commits`, or says which secrets the store is under.
fn is_vital(change: &Change) -> bool {
    match change.space {
        Space::Accounts
        | Space::Approvals
        | Space::Blocks
        | Space::Confirmations
        | Space::Flows
        | Space::Grants
        | Space::Idempotency
        | Space::Switches => true,
        Space::Identity => change.key == super::identity::KEY,
        Space::Sessions
        | Space::Limits
        | Space::Affinity
        | Space::Reports
        | Space::AuditHeads
        | Space::Links
        | Space::SignIns => false,
    }
}

fn entry((owner, value, expires): Fields) -> StoredValue {
    StoredValue {
        owner,
        value,
        expires: Millis(expires),
    }
}

fn bucket_arguments(buckets: &[Bucket]) -> Vec<(&str, u64, u32)> {
    let interval = |bucket: &Bucket| bucket.interval.min(LONGEST).as_micros().max(1) as u64;
    buckets
        .iter()
        .map(|bucket| (bucket.key.as_str(), interval(bucket), bucket.burst))
        .collect()
}

fn bounded(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}
