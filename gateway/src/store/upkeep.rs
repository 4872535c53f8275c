//! The repeated check of the store, which notices a loss, logs each change, and carries a rotation on.

use std::sync::Arc;

use super::monitor::{Findings, Monitor};
use super::rotation::Rotation;
use super::seen::Seen;
use super::{Redis, SecretError, Store, StoreError};

const CONSEQUENCES: &str = "a repeated idempotent call runs again, flow marks and long limits start afresh, approvals are asked for again, and sessions may end";

pub(crate) struct Upkeep {
    monitor: Arc<Monitor>,
    last: Arc<Findings>,
    rotation: Rotation,
    /// What this process last saw, and whether `state_dir` has it too.
    seen: Seen,
    is_saved: bool,
    /// The first version ran here and left no copy of an identity, so an empty store is a loss.
    expects_contents: bool,
    evictions: Evictions,
    /// How many of [`Findings::rollbacks`] have been dealt with.
    rollbacks: u64,
    losses: Vec<String>,
}

/// Redis's count of evicted keys, in a time when it may evict.
enum Evictions {
    Uncounted,
    Counted(u64),
    Reported,
}

impl Upkeep {
    /// `has_run` says whether the audit log has records of an earlier run. `None` for a command's store.
    pub(crate) fn new(store: &Store, has_run: bool) -> Option<Self> {
        let monitor = store.monitor.clone()?;
        Some(Self {
            last: Arc::default(),
            rotation: Rotation::new(),
            seen: monitor.seen.read(),
            is_saved: true,
            expects_contents: has_run && monitor.is_first_run,
            evictions: Evictions::Uncounted,
            rollbacks: 0,
            losses: Vec::new(),
            monitor,
        })
    }

    /// One round. It gives a sentence for each loss that it has found, and has logged.
    pub(crate) async fn run(&mut self) -> Vec<String> {
        if self.try_run().await.is_err() {
            // The store has counted the failure. Other replicas may be cut off too.
            self.rotation = Rotation::new();
        }
        std::mem::take(&mut self.losses)
    }

    /// Why the secrets didn't open the store in the last round that reached it.
    pub(crate) fn mismatch(&self) -> Option<SecretError> {
        self.last.mismatch.clone()
    }

    async fn try_run(&mut self) -> Result<(), StoreError> {
        self.monitor.unchecked.reopen_if_replaced().await?;
        let findings = self.monitor.check().await?;
        let last = std::mem::replace(&mut self.last, findings.clone());
        log_changes(&last, &findings);
        let Some(stored @ (identity, _)) = &findings.stored else {
            return Ok(());
        };
        let is_same_store = (last.stored.as_ref()).is_some_and(|(it, _)| it.id == identity.id);
        if !is_same_store || last.generation != findings.generation {
            self.rotation = Rotation::new();
        }

        let store = &self.monitor.unchecked;
        let mut switches = self.seen.switches.clone();
        for (space, entries) in std::mem::take(&mut *self.monitor.unsaved_switches.lock()) {
            switches.retain(|(kept, ..)| *kept != space);
            switches.extend(entries.into_iter().map(|(key, entry)| (space, key, entry)));
        }
        switches.sort_by_key(|(space, ..)| space.name());
        let commits = store.shared().map_or(0, Redis::commits_seen);
        let former = self.remember(Seen::new(Some(identity.clone()), commits, switches));
        let is_other = (former.await.identity).map(|former| former.id != identity.id);
        let has_gone_back =
            std::mem::replace(&mut self.rollbacks, findings.rollbacks) < findings.rollbacks;
        if is_other.unwrap_or(self.expects_contents && findings.was_empty) {
            self.report(format!(
                "the store has lost its contents or was reset, so {CONSEQUENCES}"
            ));
        } else if has_gone_back
            && (is_same_store || last.stored.is_none())
            && findings.eviction.is_none()
        {
            self.report(format!(
                "Redis has gone back to an older copy, so the store has lost part of its contents. For that part, {CONSEQUENCES}. Turn on `appendonly`, and with sentinels keep a Redis replica running"
            ));
        }
        self.expects_contents = false;
        self.count_evictions(findings.eviction.is_some()).await?;
        if self.rotation.advance(&self.monitor, stored).await? {
            self.monitor.check().await?;
        }
        Ok(())
    }

    /// Gives what `state_dir` had before, or else what this process had.
    async fn remember(&mut self, new: Seen) -> Seen {
        let own = std::mem::replace(&mut self.seen, new.clone());
        if own == new && self.is_saved {
            return own;
        }
        let file = self.monitor.seen.clone();
        let swap = async { tokio::task::spawn_blocking(move || file.swap(&new)).await? };
        let swapped = swap.await;
        let was_saved = std::mem::replace(&mut self.is_saved, swapped.is_ok());
        match swapped {
            Ok(shared) if was_saved && shared.identity.is_some() => shared,
            Err(error) if was_saved => {
                tracing::warn!(%error, "`state_dir` can't be written, so a start will not notice if the store has lost its contents");
                own
            }
            _ => own,
        }
    }

    async fn count_evictions(&mut self, may_evict: bool) -> Result<(), StoreError> {
        // One more count follows the setting's repair, for the keys evicted just before it.
        let is_wanted = match self.evictions {
            Evictions::Uncounted => may_evict,
            Evictions::Counted(_) => true,
            Evictions::Reported => false,
        };
        if let Some(redis) = self.monitor.unchecked.shared().filter(|_| is_wanted)
            && let Some(count) = redis.evicted_keys().await?
        {
            self.evictions = match self.evictions {
                Evictions::Counted(before) if count > before => {
                    self.report(format!(
                        "Redis has evicted keys, so the store may have lost part of its contents. For those, {CONSEQUENCES}"
                    ));
                    Evictions::Reported
                }
                _ => Evictions::Counted(count),
            };
        }
        if !may_evict {
            self.evictions = Evictions::Uncounted;
        }
        Ok(())
    }

    fn report(&mut self, loss: String) {
        tracing::error!("{loss}");
        self.losses.push(loss);
    }
}

fn log_changes(before: &Findings, now: &Findings) {
    match &now.mismatch {
        same if *same == before.mismatch => {}
        Some(mismatch) => tracing::error!(
            "calls that need the store are refused: {}",
            mismatch.on_one_line()
        ),
        None => tracing::info!("the secrets open the store now"),
    }
    match &now.eviction {
        same if *same == before.eviction => {}
        Some(eviction) => tracing::error!(
            "{eviction}. Until then, calls under an idempotency key, an approval, a flow or a limit of an hour or more are refused"
        ),
        None => tracing::info!("Redis no longer evicts keys"),
    }
    if let (Some((before, _)), Some((now, _))) = (&before.stored, &now.stored)
        && before.newest.secret_id != now.newest.secret_id
    {
        tracing::info!(id = now.newest.secret_id, "a new secret takes over");
    }
}
