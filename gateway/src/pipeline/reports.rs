//! What replicas tell each other through a shared store, so that any one's console shows them all:
//! how each is doing, and its latest audit records. Both are sealed.

use std::sync::LazyLock;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Gateway;
use super::counters::Minutes;
use crate::store::{Change, Expect, Millis, Space, StoreError, StoredValue, Write};

const EVERY: Duration = Duration::from_secs(1);
/// A replica with nothing new still says this often that it runs.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(10);
/// How many replicas' reports are read: the latest, of at most `KEYS`.
const MOST: usize = 64;
const KEYS: usize = 4096;

/// Names the kind of report and its format, and says how long it outlasts its replica.
#[derive(Clone, Copy)]
struct Topic(&'static str, Duration);

const PULSE: Topic = Topic("pulse-v1", Duration::from_secs(3600));
const RECORDS: Topic = Topic("records-v1", Duration::from_secs(24 * 3600));

/// How one replica is doing.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pulse {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) policy_digest: String,
    pub(crate) reload_failed: bool,
    pub(crate) stopping: bool,
    pub(crate) seen_at: Timestamp,
    pub(crate) minutes: Minutes,
}

/// When the files in force were loaded, and why the latest attempt failed, if it did.
#[derive(Clone)]
pub(crate) struct Loads {
    pub(crate) loaded_at: Timestamp,
    pub(crate) failure: Option<(Timestamp, String)>,
}

/// One replica's name, and its latest records, a line each.
pub(crate) type Latest = (String, Vec<u8>);

impl Loads {
    pub(super) fn fresh() -> Self {
        Self {
            loaded_at: Timestamp::now(),
            failure: None,
        }
    }

    pub(super) fn note(&mut self, failure: Option<&str>) {
        match failure {
            Some(failure) => self.failure = Some((Timestamp::now(), failure.to_owned())),
            None => *self = Self::fresh(),
        }
    }
}

impl Gateway {
    /// Saves the counts, and keeps this replica's reports current.
    pub(super) async fn keep_reporting(&self) {
        let (mut told, mut told_at) = (None, Instant::now());
        loop {
            let _kept_for_next_time = self.records.counters.save(&self.records.store).await;
            // Every request and every reload makes a record.
            let written = Some(self.records.audit.written());
            // A heartbeat repeats the records too, for a store that has lost them.
            if (written != told || told_at.elapsed() >= HEARTBEAT) && self.publish().await.is_ok() {
                (told, told_at) = (written, Instant::now());
            }
            tokio::time::sleep(EVERY).await;
        }
    }

    /// For the end of the process, which doesn't wait long for a store that is down.
    pub(super) async fn report_last(&self) {
        let both = async {
            self.records.counters.save(&self.records.store).await?;
            self.publish().await
        };
        let _counted_by_the_store = tokio::time::timeout(EVERY, both).await;
    }

    pub(crate) fn pulse(&self) -> Pulse {
        Pulse {
            id: self.records.replica.to_string(),
            name: self.replica_name(),
            version: env!("CARGO_PKG_VERSION").into(),
            policy_digest: self.snapshot().policy.digest().into(),
            reload_failed: self.loads.lock().failure.is_some(),
            stopping: self.draining.is_cancelled(),
            seen_at: Timestamp::now(),
            minutes: self.records.counters.minutes(),
        }
    }

    /// The other replicas', those that have stopped within the hour too.
    pub(crate) async fn other_pulses(&self) -> Result<Vec<Pulse>, StoreError> {
        let reports = self.reports(PULSE).await?.into_iter();
        Ok(Vec::from_iter(
            reports.filter_map(|json| serde_json::from_slice(&json).ok()),
        ))
    }

    pub(crate) fn latest(&self) -> Latest {
        (self.replica_name(), self.records.audit.latest())
    }

    pub(crate) async fn others_latest(&self) -> Result<Vec<Latest>, StoreError> {
        let split = |mut report: Vec<u8>| {
            let lines = report.split_off(memchr::memchr(b'\n', &report)?);
            Some((String::from_utf8(report).ok()?, lines))
        };
        let reports = self.reports(RECORDS).await?;
        Ok(reports.into_iter().filter_map(split).collect())
    }

    fn replica_name(&self) -> String {
        static HOST: LazyLock<String> = LazyLock::new(|| {
            std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default()
        });
        format!("{}:{}", HOST.trim(), self.bound.port())
    }

    async fn publish(&self) -> Result<(), StoreError> {
        if !self.records.store.is_shared() {
            return Ok(());
        }
        let (name, lines) = self.latest();
        let reports = [
            (PULSE, serde_json::to_vec(&self.pulse())?),
            (RECORDS, [name.as_bytes(), b"\n", &lines].concat()),
        ];
        let changes = reports.map(|(topic @ Topic(kind, lasts), report)| {
            let (key, expires) = (self.key(topic), Millis::after(lasts));
            let value = self.records.keyring.seal(kind, &key, &report, expires);
            Change {
                space: Space::Reports,
                key,
                expect: Expect::Anything,
                write: Write::Put(StoredValue {
                    owner: kind.into(),
                    value,
                    expires,
                }),
            }
        });
        self.records.store.commit(changes.into()).await?;
        Ok(())
    }

    async fn reports(&self, topic: Topic) -> Result<Vec<Vec<u8>>, StoreError> {
        let (store, Topic(kind, _)) = (&self.records.store, topic);
        if !store.is_shared() {
            return Ok(Vec::new());
        }
        let mut keys = store.keys(Space::Reports, Some(kind), KEYS).await?;
        keys.retain(|key| *key != self.key(topic));
        let keys = keys.split_off(keys.len().saturating_sub(MOST));
        let entries = try_join_all(keys.iter().map(|key| store.get(Space::Reports, key))).await?;
        let opened = keys
            .iter()
            .zip(entries)
            .filter_map(|(key, entry)| self.records.keyring.open(kind, key, &entry?.value));
        Ok(opened.collect())
    }

    fn key(&self, Topic(kind, _): Topic) -> String {
        format!("{kind}:{}", self.records.replica)
    }
}
