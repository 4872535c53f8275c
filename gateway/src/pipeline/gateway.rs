//! The running gateway, and the snapshot of config and policy that each request works from.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use miette::{IntoDiagnostic, Report};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolward_policy::Policy;

use super::held::Held;
use super::homes::Homes;
use super::limits::Limits;
use super::listen::{self, Listeners};
use super::records::Records;
use super::reports::Loads;
use super::sessions::Sessions;
use super::switches::Switches;
use super::tasks::Tasks;
use crate::audit::Event;
use crate::auth::{Authenticator, SignIn};
use crate::budget;
use crate::catalog::Catalog;
use crate::catalog::pins::Pins;
use crate::config::{self, Config, Loaded, Lock, Watcher};
use crate::telemetry::Traces;
use crate::upstream::{Services, Signer};

const SWEEP: Duration = Duration::from_secs(5);

pub(crate) struct Gateway {
    pub(crate) records: Arc<Records>,
    pub(crate) services: Services,
    /// The address of the MCP listener.
    pub(crate) bound: SocketAddr,
    /// Cancelled when the process begins to stop. Streams end then, and calls go on.
    pub(crate) draining: CancellationToken,
    pub(crate) switches: Switches,
    pub(crate) loads: Mutex<Loads>,
    snapshot: ArcSwap<Snapshot>,
    /// Signalled when a list, the policy or the keys may have changed.
    pub(super) changed: watch::Sender<()>,
    pub(super) running: TaskTracker,
    pub(super) sessions: Sessions,
    pub(super) homes: Homes,
    pub(super) listeners: Listeners,
    pub(super) held: Held,
    pub(super) tasks: Tasks,
}

/// Immutable: a reload swaps the whole of it, or nothing.
pub(crate) struct Snapshot {
    pub(crate) config: Config,
    pub(crate) policy: Arc<Policy>,
    pub(crate) auth: Authenticator,
    pub(crate) catalog: Catalog,
    pub(crate) lock: Option<Lock>,
    pub(super) limits: Limits,
    pub(super) traces: Option<Arc<Traces>>,
}

impl Gateway {
    pub(crate) fn start(loaded: Loaded, bound: SocketAddr) -> Result<Arc<Self>, Report> {
        let records = Records::open(&loaded.config)?;
        let services = Services::new(
            Signer::new(&records.keyring, loaded.config.public_url(bound)),
            records.metrics.clone(),
        );
        let changed = watch::Sender::new(());
        let snapshot = Snapshot::new(loaded, bound, &services, &changed, None)?;
        budget::set_total(snapshot.config.bounds.in_flight);
        snapshot.catalog.take_over(None);
        let gateway = Arc::new(Self {
            switches: Switches::new(records.store.clone(), changed.clone()),
            loads: Mutex::new(Loads::fresh()),
            records,
            services,
            bound,
            draining: CancellationToken::new(),
            snapshot: ArcSwap::from_pointee(snapshot),
            changed,
            running: TaskTracker::new(),
            sessions: Sessions::default(),
            homes: Homes::default(),
            listeners: Listeners::default(),
            held: Held::default(),
            tasks: Tasks::default(),
        });
        tokio::spawn(
            gateway
                .draining
                .clone()
                .run_until_cancelled_owned(gateway.clone().sweep()),
        );
        let (upkeep, stop) = (gateway.clone(), gateway.services.stop.clone());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let head = upkeep.records.audit.keep_head(&upkeep.records.store);
            tokio::join!(upkeep.switches.follow(), upkeep.keep_reporting(), head)
        }));
        gateway.hear_other_replicas();
        Ok(gateway)
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Resolves when the credential has expired or been revoked.
    pub(crate) async fn until_invalid(&self, sign_in: &SignIn) {
        let mut changed = self.changed.subscribe();
        while self.snapshot().auth.still_valid(sign_in).await {
            let _routine =
                tokio::time::timeout(listen::next_check(sign_in), changed.changed()).await;
        }
    }

    /// Applies each load that `watcher` brings. One that is bad leaves the old snapshot serving.
    pub(crate) async fn follow(self: Arc<Self>, mut watcher: Watcher) {
        let started_with = self.snapshot().config.clone();
        loop {
            let outcome = watcher
                .next()
                .await
                .and_then(|loaded| self.reload(loaded, &started_with));
            let failure = outcome.err().map(|report| config::describe(&report));
            let snapshot = self.snapshot();
            let digest = snapshot.policy.digest();
            match &failure {
                None => tracing::info!(policy = digest, "reloaded"),
                Some(failure) => {
                    tracing::error!("reload failed, so the old settings stay in force: {failure}")
                }
            }
            self.loads.lock().note(failure.as_deref());
            let event = Event {
                name: "reload",
                failed: failure.is_some(),
                policy_digest: Some(digest),
                detail: failure.as_deref(),
                ..Event::default()
            };
            let _logged_and_counted = self.records.audit.event(&event).await;
            self.records.metrics.reload(failure.is_none());
        }
    }

    /// Lets the calls in flight finish, for up to `shutdown_grace`, and then stops the upstreams.
    /// `replies_sent` resolves when the way in has nothing more to write.
    pub(crate) async fn stop(&self, replies_sent: impl Future) {
        self.draining.cancel();
        self.running.close();
        let mut finished = std::pin::pin!(async {
            // In this order, since calls may arrive for as long as the way in is open.
            replies_sent.await;
            self.running.wait().await;
        });
        if tokio::time::timeout(self.snapshot().config.shutdown_grace, &mut finished)
            .await
            .is_err()
        {
            tracing::warn!(
                calls = self.running.len(),
                "shutdown_grace is over, so the calls still running are cut off"
            );
            self.services.stop.cancel();
            let _late = tokio::time::timeout(Duration::from_secs(1), finished).await;
        }
        self.records.audit.close(&self.records.store).await;
        self.report_last().await;
        let last_spans = self.snapshot().traces.as_deref().map(Traces::finish);
        self.services.shut_down().await;
        if let Some(sending) = last_spans {
            let _sent_or_given_up = sending.await;
        }
    }

    fn reload(&self, loaded: Loaded, started_with: &Config) -> Result<(), Report> {
        let old = self.snapshot();
        let new = Arc::new(Snapshot::new(
            loaded,
            self.bound,
            &self.services,
            &self.changed,
            Some(&old),
        )?);
        for setting in new.config.needs_restart(started_with) {
            tracing::warn!("`{setting}` has changed, and needs a restart to take effect");
        }
        self.snapshot.store(new.clone());
        budget::set_total(new.config.bounds.in_flight);
        new.catalog.take_over(Some(&old.catalog));
        self.changed.send_replace(());
        Ok(())
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP).await;
            self.held.drop_expired();
            self.tasks.drop_expired();
            self.drop_idle_sessions();
            self.homes.drop_unused();
        }
    }
}

impl Snapshot {
    fn new(
        loaded: Loaded,
        bound: SocketAddr,
        services: &Services,
        changed: &watch::Sender<()>,
        old: Option<&Self>,
    ) -> Result<Self, Report> {
        let (config, policy, pins) = (
            loaded.config,
            Arc::new(loaded.policy),
            Pins::new(loaded.lock.as_ref()),
        );
        Ok(Self {
            auth: Authenticator::new(&config, bound, old.map(|old| &old.auth)).into_diagnostic()?,
            catalog: Catalog::new(
                &config,
                policy.clone(),
                pins,
                services,
                changed,
                old.map(|old| &old.catalog),
            )
            .into_diagnostic()?,
            traces: (config.telemetry.as_ref())
                .map(|telemetry| {
                    Traces::new(
                        telemetry,
                        &services.metrics,
                        old.and_then(|old| old.traces.as_ref()),
                    )
                })
                .transpose()?,
            lock: loaded.lock,
            limits: Limits::new(&policy, old.map(|old| &old.limits)),
            config,
            policy,
        })
    }
}
