//! The parts that serve requests. They last as long as the process, whatever reloads come.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolward_policy::Caller;

use crate::accounts::Accounts;
use crate::audit::{Audit, CheckOutcome, CheckRecord, Record, Unwritable};
use crate::auth::SignIn;
use crate::auth::server::Grants;
use crate::catalog::Links;
use crate::cluster::{Cluster, Pulse, Reports};
use crate::controls::{Approvals, Blocks, Confirmations, Flows, Reservations, SignIns, Switches};
use crate::session::{Sessions, StreamCounts};
use crate::snapshot::{Current, Snapshot};
use crate::store::{Keyring, Store};
use crate::telemetry::{Counters, Metrics};
use crate::upstream::Services;

/// How often a quiet stream checks its credential and its lists.
const ROUTINE_CHECK: Duration = Duration::from_secs(15);

/// `app` builds it.
pub(crate) struct Gateway {
    /// The address of the MCP listener.
    pub(crate) bound: SocketAddr,
    pub(crate) current: Arc<Current>,
    /// Signalled when a list, the policy, the keys or the blocks may have changed.
    pub(crate) changed: watch::Sender<()>,
    /// Cancelled when the process begins to stop. Streams end then, and calls go on.
    pub(crate) draining: CancellationToken,
    /// The requests that a stopping process waits for.
    pub(crate) running: TaskTracker,

    pub(crate) sessions: Arc<Sessions>,
    pub(crate) streams: Arc<StreamCounts>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) reports: Reports,
    pub(crate) services: Services,

    pub(crate) approvals: Approvals,
    pub(crate) blocks: Arc<Blocks>,
    pub(crate) confirmations: Confirmations,
    pub(crate) flows: Flows,
    pub(crate) reservations: Reservations,
    pub(crate) sign_ins: SignIns,
    pub(crate) switches: Switches,

    pub(crate) accounts: Arc<Accounts>,
    pub(crate) grants: Grants,
    pub(crate) keyring: Keyring,
    pub(crate) store: Store,
    pub(crate) audit: Arc<Audit>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) counters: Counters,
}

impl Gateway {
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.current.get()
    }

    pub(crate) fn links<'a>(&'a self, caller: &'a Caller) -> Links<'a> {
        Links {
            store: &self.store,
            keyring: &self.keyring,
            caller,
        }
    }

    /// Counts a request and queues its record. The reply must wait for [`Audit::flush`].
    pub(crate) fn queue_record(&self, record: &Record) -> Result<(), Unwritable> {
        self.metrics.request(record);
        self.counters.count(record);
        self.audit.queue(record)
    }

    /// Records what `redact` or a check found in a message that belongs to no request, if there is anything.
    /// The message may be passed on only on `Ok`.
    pub(crate) async fn record_findings(&self, record: &Record) -> Result<(), Unwritable> {
        let is_passed = |check: &CheckRecord| check.outcome == CheckOutcome::Allow;
        if record.redactions.is_empty() && record.checks.iter().all(is_passed) {
            return Ok(());
        }
        self.metrics.findings(record);
        self.audit.queue(record)?;
        self.audit.flush().await
    }

    /// Whether a stream may stay open: its credential is still valid, and its caller not blocked.
    pub(crate) async fn still_valid(&self, sign_in: &SignIn) -> bool {
        !self.blocks.is_blocked(&sign_in.caller) && self.snapshot().auth.still_valid(sign_in).await
    }

    /// Resolves when [`Self::still_valid`] no longer holds.
    pub(crate) async fn until_invalid(&self, sign_in: &SignIn) {
        let mut changed = self.changed.subscribe();
        while self.still_valid(sign_in).await {
            let _routine = tokio::time::timeout(next_check(sign_in), changed.changed()).await;
        }
    }

    /// How this replica is doing.
    pub(crate) fn pulse(&self) -> Pulse {
        Pulse {
            id: self.cluster.replica().to_owned(),
            name: self.reports.name().to_owned(),
            version: env!("CARGO_PKG_VERSION").into(),
            policy_digest: self.snapshot().policy.digest().into(),
            reload_failed: self.current.loads().failure.is_some(),
            stopping: self.draining.is_cancelled(),
            seen_at: Timestamp::now(),
            minutes: self.counters.minutes(),
        }
    }
}

/// How long until a quiet stream's credential is due to be checked.
pub(crate) fn next_check(sign_in: &SignIn) -> Duration {
    let left = |expires: SystemTime| {
        expires
            .duration_since(SystemTime::now())
            .unwrap_or_default()
    };
    sign_in
        .expires
        .map_or(ROUTINE_CHECK, left)
        .min(ROUTINE_CHECK)
}

impl From<Unwritable> for toolward_protocol::Refusal {
    fn from(unwritable: Unwritable) -> Self {
        Self::unavailable(toolward_protocol::Fault::Storage, unwritable)
    }
}
