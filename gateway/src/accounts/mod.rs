//! Users' own accounts at upstreams: an OAuth grant, personal values, or both.
//!
//! [`Accounts`] lasts as long as the process, and keeps each account as a sealed `Record` in the store.
//! [`UpstreamAccounts`] is one upstream's view of those: it says whether a caller is [`Connected`], and keeps
//! the caller's token fresh. `oauth/` is the gateway as an OAuth client of the upstream's authorization server.

mod cache;
mod connected;
mod directory;
mod events;
mod link;
mod lock;
mod oauth;
mod personal;
mod record;
mod refresh;
mod revocation;
mod upstream;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use toolward_policy::Caller;

pub(crate) use self::connected::Connected;
pub(crate) use self::directory::{Listing, Query, Summary};
pub(crate) use self::events::Actor;
pub(crate) use self::link::{Asks, Link};
pub(crate) use self::oauth::{Challenge, Discovered, Discovery, Issued};
pub(crate) use self::personal::is_secret;
pub(crate) use self::upstream::UpstreamAccounts;
use crate::audit::Audit;
use crate::auth::server::{ErrorCode, OAuthError};
use crate::store::{Bucket, Keyring, Notes, Store};
use crate::telemetry::Metrics;

const UPKEEP_EVERY: Duration = Duration::from_secs(1);
/// How long a stopping process waits for a provider's new token, which nobody else would get.
const LAST_REFRESH: Duration = oauth::REFRESH_TIMEOUT.saturating_add(Duration::from_secs(5));

pub(crate) struct Accounts {
    store: Store,
    keyring: Keyring,
    /// Unset in a command, which leaves its events in the store for a gateway to record.
    audit: Option<Arc<Audit>>,
    /// In a command, the id of the one caller whose accounts may be used.
    borrowed: OnceLock<String>,
    metrics: Arc<Metrics>,
    /// With no trailing slash.
    public_url: String,
    /// Whether the pages that links lead to are left to another process.
    serves_no_pages: AtomicBool,
    changes: Notes,
    /// Refreshes and revocations, which outlast the requests that begin them.
    tasks: TaskTracker,
    /// The latest last.
    upstreams: ArcSwap<Vec<Weak<UpstreamAccounts>>>,
}

/// What [`Accounts`] is made from.
pub(crate) struct Parts {
    pub(crate) store: Store,
    pub(crate) keyring: Keyring,
    pub(crate) audit: Option<Arc<Audit>>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) public_url: String,
    /// Signalled when somebody has connected or disconnected, so that their clients hear of new lists.
    pub(crate) changed: watch::Sender<()>,
}

impl Accounts {
    pub(crate) fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            changes: Notes::new(parts.store.clone(), "account changed", parts.changed),
            store: parts.store,
            keyring: parts.keyring,
            audit: parts.audit,
            borrowed: OnceLock::new(),
            metrics: parts.metrics,
            public_url: parts.public_url,
            serves_no_pages: AtomicBool::new(false),
            tasks: TaskTracker::new(),
            upstreams: ArcSwap::default(),
        })
    }

    /// For `toolward stdio`.
    pub(crate) fn serve_no_pages(&self) {
        self.serves_no_pages.store(true, Ordering::Relaxed);
    }

    /// Whether a link to `/account` leads nowhere until somebody starts `toolward serve`.
    pub(crate) fn needs_serve(&self) -> bool {
        self.serves_no_pages.load(Ordering::Relaxed)
    }

    /// With no trailing slash.
    pub(crate) fn public_url(&self) -> &str {
        &self.public_url
    }

    /// Whether any upstream in force needs accounts.
    pub(crate) fn are_in_use(&self) -> bool {
        (self.upstreams.load().iter()).any(|upstream| upstream.strong_count() > 0)
    }

    /// Hears of other processes' changes, and finishes what they left undone. It never returns.
    pub(crate) async fn follow(self: &Arc<Self>) {
        let events = async {
            loop {
                tokio::time::sleep(UPKEEP_EVERY).await;
                if self.are_in_use() {
                    let _counted_by_the_store = self.record_left_events().await;
                }
            }
        };
        let changes = self.changes.follow(|| self.are_in_use());
        tokio::join!(changes, events, self.keep_revoking());
    }

    pub(crate) async fn finish(&self) {
        self.tasks.close();
        let _late = tokio::time::timeout(LAST_REFRESH, self.tasks.wait()).await;
    }

    /// The accounts at the upstream of this name, under its latest settings.
    pub(crate) fn named(&self, name: &str) -> Option<Arc<UpstreamAccounts>> {
        let all = self.upstreams.load();
        (all.iter().rev().filter_map(Weak::upgrade)).find(|upstream| *upstream.name == *name)
    }

    /// Takes a token from a bucket that all replicas share. Says whether there was one.
    async fn may(
        &self,
        what: &str,
        whose: &str,
        every: Duration,
        burst: u32,
    ) -> Result<bool, OAuthError> {
        let bucket = Bucket {
            key: self.keyring.digest(what, &[whose]),
            interval: every,
            burst,
        };
        Ok(self.store.spend(vec![bucket]).await?.is_none())
    }

    /// Bounds what one caller can have the store hold, and have a provider asked.
    pub(crate) async fn admit_change(&self, caller: &Caller) -> Result<(), OAuthError> {
        let id = caller.id();
        if !self
            .may("account changes", &id, Duration::from_secs(2), 60)
            .await?
        {
            let description = "you have made many changes in a short time";
            return Err(ErrorCode::TooManyRequests.saying(description));
        }
        self.store.require_lasting().await.map_err(|refusal| {
            (ErrorCode::TemporarilyUnavailable.saying("the gateway's store can't be relied on"))
                .because(refusal.cause().unwrap_or_default())
        })
    }
}
