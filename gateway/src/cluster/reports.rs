//! What replicas tell each other through a shared store, so that any replica's console shows them
//! all: each replica's status, and its latest audit records. Both reports are sealed.

use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::{Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, Write};
use crate::telemetry::counters::Minutes;

/// A replica with nothing new still reports this often that it is running.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(10);
/// How many replicas' reports are read: the latest, of at most `KEYS`.
const MOST: usize = 64;
const KEYS: usize = 4096;

/// Names the kind of report and its format, and says how long the report outlasts its replica.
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

/// One replica's name, and its latest records, a line each.
pub(crate) type Latest = (String, Vec<u8>);

pub(crate) struct Reports {
    store: Store,
    keyring: Keyring,
    replica: String,
    name: String,
}

impl Reports {
    pub(crate) fn new(store: Store, keyring: Keyring, replica: String, port: u16) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Self {
            store,
            keyring,
            replica,
            name: format!("{}:{port}", host.trim()),
        }
    }

    /// This replica's host and port.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The other replicas' pulses, including replicas that have stopped within the hour.
    pub(crate) async fn other_pulses(&self) -> Result<Vec<Pulse>, StoreError> {
        let reports = self.reports(PULSE).await?.into_iter();
        Ok(Vec::from_iter(
            reports.filter_map(|json| serde_json::from_slice(&json).ok()),
        ))
    }

    pub(crate) async fn others_latest(&self) -> Result<Vec<Latest>, StoreError> {
        let split = |mut report: Vec<u8>| {
            let lines = report.split_off(memchr::memchr(b'\n', &report)?);
            Some((String::from_utf8(report).ok()?, lines))
        };
        let reports = self.reports(RECORDS).await?;
        Ok(reports.into_iter().filter_map(split).collect())
    }

    /// `lines` are this replica's latest audit records.
    pub(crate) async fn publish(&self, pulse: &Pulse, lines: &[u8]) -> Result<(), StoreError> {
        let reports = [
            (PULSE, serde_json::to_vec(pulse)?),
            (RECORDS, [self.name.as_bytes(), b"\n", lines].concat()),
        ];
        let changes = reports.map(|(topic @ Topic(kind, lasts), report)| {
            let (key, expires) = (self.key(topic), Millis::after(lasts));
            let value = self.keyring.seal(kind, &key, &report, expires);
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
        self.store.commit(changes.into()).await?;
        Ok(())
    }

    async fn reports(&self, topic: Topic) -> Result<Vec<Vec<u8>>, StoreError> {
        let (store, Topic(kind, _)) = (&self.store, topic);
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
            .filter_map(|(key, entry)| self.keyring.open(kind, key, &entry?.value));
        Ok(opened.collect())
    }

    fn key(&self, Topic(kind, _): Topic) -> String {
        format!("{kind}:{}", self.replica)
    }
}
