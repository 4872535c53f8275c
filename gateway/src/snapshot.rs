//! The config and policy that each request works from.

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;
use toolward_policy::Policy;

use crate::auth::Authenticator;
use crate::catalog::Catalog;
use crate::config::{Bounds, Config, Lock};
use crate::controls::{Checks, Limits};
use crate::telemetry::Traces;

/// Immutable: a reload swaps the whole snapshot, or nothing.
pub(crate) struct Snapshot {
    pub(crate) config: Config,
    pub(crate) policy: Arc<Policy>,
    pub(crate) auth: Authenticator,
    pub(crate) catalog: Catalog,
    pub(crate) lock: Option<Lock>,
    pub(crate) limits: Limits,
    pub(crate) checks: Checks,
    pub(crate) traces: Option<Arc<Traces>>,
}

/// The snapshot in force.
pub(crate) struct Current {
    snapshot: ArcSwap<Snapshot>,
    loads: Mutex<Loads>,
}

/// When the files in force were loaded, and why the latest reload failed, if it did.
#[derive(Clone)]
pub(crate) struct Loads {
    pub(crate) loaded_at: Timestamp,
    pub(crate) failure: Option<(Timestamp, String)>,
}

impl Current {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            loads: Mutex::new(Loads::fresh()),
        }
    }

    pub(crate) fn get(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub(crate) fn bounds(&self) -> Bounds {
        self.snapshot.load().config.bounds
    }

    pub(crate) fn replace(&self, snapshot: Arc<Snapshot>) {
        self.snapshot.store(snapshot);
    }

    pub(crate) fn note_success(&self) {
        *self.loads.lock() = Loads::fresh();
    }

    pub(crate) fn note_failure(&self, failure: &str) {
        self.loads.lock().failure = Some((Timestamp::now(), failure.to_owned()));
    }

    pub(crate) fn loads(&self) -> Loads {
        self.loads.lock().clone()
    }
}

impl Loads {
    fn fresh() -> Self {
        Self {
            loaded_at: Timestamp::now(),
            failure: None,
        }
    }
}
