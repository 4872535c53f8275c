//! What a process keeps for as long as it runs, whatever reloads come.

use std::sync::Arc;

use toolward_protocol::{Fault, Refusal};

use super::counters::Counters;
use super::limits::SignIns;
use crate::audit::{Audit, Record, Unwritable};
use crate::config::Config;
use crate::store::{Keyring, Store, StoreError, random_id};
use crate::telemetry::Metrics;

pub(super) const REPLICA_DIGITS: usize = 16;

pub(crate) struct Records {
    /// This process's name among the replicas: random hex digits.
    pub(crate) replica: String,
    pub(crate) keyring: Keyring,
    pub(crate) store: Store,
    pub(crate) audit: Audit,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) counters: Counters,
    pub(crate) sign_ins: SignIns,
}

impl Records {
    pub(crate) fn open(config: &Config) -> miette::Result<Arc<Self>> {
        let metrics = Arc::new(Metrics::default());
        let keyring = Keyring::load_or_create(config)?;
        let replica = format!("{:.REPLICA_DIGITS$}", random_id());
        let audit = Audit::open(config, &keyring, metrics.audit_failures())?;
        let store = Store::open(config, &keyring, &replica, metrics.store_failures())?;
        Ok(Arc::new(Self {
            replica,
            keyring,
            store,
            audit,
            metrics,
            counters: Counters::default(),
            sign_ins: SignIns::default(),
        }))
    }

    /// Counts and records a request. Its answer may leave only on `Ok`.
    pub(crate) async fn finish(&self, record: &Record) -> Result<(), Unwritable> {
        self.queue(record)?;
        self.audit.flush().await
    }

    /// The same, but its answer must also wait for [`Audit::flush`].
    pub(super) fn queue(&self, record: &Record) -> Result<(), Unwritable> {
        self.metrics.request(record);
        self.counters.count(record);
        self.audit.queue(record)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::unavailable(Fault::Records, error)
    }
}

impl From<Unwritable> for Refusal {
    fn from(_: Unwritable) -> Self {
        Self::unavailable(Fault::Records, "the audit log can't be written")
    }
}
