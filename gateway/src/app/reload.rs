//! From loaded files to a snapshot, at the start and at each reload.

use std::net::SocketAddr;
use std::sync::Arc;

use miette::{IntoDiagnostic, Report};
use tokio::sync::watch;
use toolward_policy::Policy;

use crate::audit::Event;
use crate::auth::Authenticator;
use crate::auth::server::{AuthorizationServer, Grants};
use crate::budget;
use crate::catalog::Catalog;
use crate::catalog::pins::Pins;
use crate::config::{self, Config, Loaded, Lock, Watcher};
use crate::controls::{Checks, Limits};
use crate::gateway::Gateway;
use crate::snapshot::Snapshot;
use crate::store::{Keyring, Store};
use crate::telemetry::Traces;
use crate::upstream::Services;

/// What a snapshot needs beside the files.
pub(super) struct SnapshotParts<'a> {
    pub(super) bound: SocketAddr,
    pub(super) services: &'a Services,
    pub(super) changed: &'a watch::Sender<()>,
    pub(super) store: &'a Store,
    pub(super) keyring: &'a Keyring,
    pub(super) grants: &'a Grants,
}

/// Applies each load that `watcher` brings. A bad load leaves the old snapshot serving.
pub(crate) async fn follow(gateway: Arc<Gateway>, mut watcher: Watcher) {
    let started_with = gateway.snapshot().config.clone();
    loop {
        let next = watcher.next().await;
        // Also if the load has failed: an editor may have replaced a file, or the config named a new one.
        let mut own_files = watcher
            .own_files()
            .and(&gateway.snapshot().config.own_files);
        if let Some(Ok(loaded)) = &next {
            own_files = own_files.and(&loaded.config.own_files);
        }
        gateway.services.protection.protect(own_files).await;
        let before = gateway.snapshot();
        let outcome = next.map(|loaded| reload(&gateway, loaded?, &started_with));
        if !matches!(outcome, Some(Ok(()))) {
            apply_revocations(&gateway, &started_with, &watcher).await;
        }
        if !Arc::ptr_eq(&before, &gateway.snapshot()) {
            super::changes::record(&gateway, &started_with.state_dir, Some(before)).await;
        }
        let Some(outcome) = outcome else { continue };
        let failure = outcome.err().map(|report| config::describe(&report));
        let snapshot = gateway.snapshot();
        let digest = snapshot.policy.digest();
        match &failure {
            None => tracing::info!(policy = digest, "reloaded"),
            Some(failure) => {
                tracing::error!("reload failed, so the old settings stay in force: {failure}");
                gateway.current.note_failure(failure);
            }
        }
        let event = Event {
            name: "reload",
            failed: failure.is_some(),
            policy_digest: Some(digest),
            detail: failure.as_deref(),
            ..Event::default()
        };
        let _logged_and_counted = gateway.audit.event(&event).await;
        gateway.metrics.reload(failure.is_none());
    }
}

fn reload(gateway: &Gateway, loaded: Loaded, started_with: &Config) -> Result<(), Report> {
    let new = replace(
        gateway,
        started_with,
        loaded.config,
        Arc::new(loaded.policy),
        loaded.lock,
    )?;
    gateway.current.note_success();
    for setting in new.config.needs_restart(started_with) {
        tracing::warn!("`{setting}` has changed, and needs a restart to take effect");
    }
    Ok(())
}

/// Another file that is broken or still open must not keep a revoked key working.
async fn apply_revocations(gateway: &Gateway, started_with: &Config, watcher: &Watcher) {
    let old = gateway.snapshot();
    let Some(config) = watcher.revocations(&old.config).await else {
        return;
    };
    let (policy, lock) = (old.policy.clone(), old.lock.clone());
    match replace(gateway, started_with, config, policy, lock) {
        Ok(_) => tracing::info!(
            "revoked keys are refused now, though the other changes are not taken up"
        ),
        Err(error) => tracing::error!("revoked keys still work: {}", config::describe(&error)),
    }
}

fn replace(
    gateway: &Gateway,
    started_with: &Config,
    config: Config,
    policy: Arc<Policy>,
    lock: Option<Lock>,
) -> Result<Arc<Snapshot>, Report> {
    let parts = SnapshotParts {
        bound: gateway.bound,
        services: &gateway.services,
        changed: &gateway.changed,
        store: &gateway.store,
        keyring: &gateway.keyring,
        grants: &gateway.grants,
    };
    let old = gateway.snapshot();
    let new = Arc::new(parts.build(config, policy, lock, Some(&old))?);
    super::state::take_up_config(gateway, started_with, &new.config)?;
    gateway.current.replace(new.clone());
    budget::set_total(new.config.bounds.in_flight);
    new.catalog.take_over(Some(&old.catalog));
    gateway.changed.send_replace(());
    Ok(new)
}

impl SnapshotParts<'_> {
    /// Upstreams, limits and caches that `old` has with the same settings are kept.
    pub(super) fn build(
        &self,
        config: Config,
        policy: Arc<Policy>,
        lock: Option<Lock>,
        old: Option<&Snapshot>,
    ) -> Result<Snapshot, Report> {
        let pins = Pins::new(lock.as_ref());
        let old_traces = old.and_then(|old| old.traces.as_ref());
        let old_auth = old.map(|old| &old.auth);
        let old_server = old_auth.and_then(Authenticator::server);
        let server =
            AuthorizationServer::new(&config, &policy, self.bound, self.grants, old_server)
                .into_diagnostic()?;
        Ok(Snapshot {
            auth: Authenticator::new(&config, self.bound, server, old_auth).into_diagnostic()?,
            catalog: Catalog::new(
                &config,
                policy.clone(),
                pins,
                self.services,
                self.changed,
                old.map(|old| &old.catalog),
            )
            .into_diagnostic()?,
            traces: (config.telemetry.as_ref())
                .map(|telemetry| Traces::new(telemetry, &self.services.metrics, old_traces))
                .transpose()?,
            lock,
            checks: Checks::new(
                &config,
                &policy,
                &self.services.metrics,
                old.map(|old| &old.checks),
            )
            .into_diagnostic()?,
            limits: Limits::new(
                &policy,
                self.store,
                self.keyring,
                old.map(|old| &old.limits),
            ),
            config,
            policy,
        })
    }
}
