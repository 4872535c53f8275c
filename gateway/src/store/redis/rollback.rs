//! Notices that Redis has gone back to an older copy of its data, as when it restarts from a snapshot.
//!
//! Redis counts the commits that must not be forgotten. The count only rises, unless data was lost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Redis;
use crate::store::StoreError;

/// The highest count that this process has seen.
#[derive(Default)]
pub(super) struct Commits(AtomicU64);

impl Commits {
    pub(super) fn saw(&self, count: u64) {
        self.0.fetch_max(count, Relaxed);
    }
}

impl Redis {
    pub(in crate::store) fn commits_seen(&self) -> u64 {
        self.commits.0.load(Relaxed)
    }

    /// Whether Redis has fewer commits than this process has seen, or than `earlier`. It says so once.
    pub(in crate::store) async fn has_gone_back(&self, earlier: u64) -> Result<bool, StoreError> {
        let seen = self.commits_seen().max(earlier);
        let count: u64 = self.link.run("commits", None::<&str>).await?;
        if count < seen {
            self.commits.0.store(count, Relaxed);
            self.link.replication.forget_confirmed();
        } else if self.link.sentinels.is_some() {
            // The count includes commits that are not confirmed, and a failover may well lose those.
            self.commits.saw(seen);
        } else {
            self.commits.saw(count);
        }
        Ok(self.link.replication.take_loss() || count < seen)
    }
}
