//! The ways out: HTTP servers and child processes.
//!
//! An [`Upstream`] has a `Link` for each party that it keeps apart, and a link has at most one live
//! `Connection`: a child, or a session. A connection opens when first needed and is replaced when
//! it is lost. A client's request gets in only through [`Upstream::forward`] or
//! [`Upstream::subscribe`], which take a `Permit`.

mod call;
mod child;
mod connection;
mod credentials;
mod errand;
mod events;
mod failure;
mod handshake;
mod health;
mod http;
mod links;
mod listen;
mod old_sse;
mod party;
pub(crate) mod reaper;
mod replicas;
mod router;
mod subscription;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::call::{Call, Event, Order, Question};
use self::credentials::Credentials;
pub(crate) use self::credentials::Signer;
use self::errand::Errand;
use self::health::Health;
use self::links::Links;
pub(crate) use self::party::{Mailbox, Owner, Party, PartyKey, Principal, Unasked};
use self::replicas::Replicas;
pub(crate) use self::subscription::Subscription;
use crate::budget::Account;
use crate::config::{self, Bounds, Transport};
use crate::net::TlsError;
use crate::revision::{ListKind, Opening, Terms};
use crate::telemetry::Metrics;
use crate::wire::{Frame, Refusal, Strictness};

/// What all of a process's upstreams share.
#[derive(Clone)]
pub(crate) struct Services {
    pub(crate) signer: Arc<Signer>,
    pub(crate) metrics: Arc<Metrics>,
    /// Cancelling it closes every connection.
    pub(crate) stop: CancellationToken,
    /// The goodbyes that a stopping process waits for: children ending, sessions being deleted.
    goodbyes: TaskTracker,
}

/// News that makes cached lists doubtful. The key is the party whose link brought it, and is
/// absent for a shared child.
pub(crate) enum Change<'a> {
    List(Option<&'a PartyKey>, ListKind),
    /// The connection broke, so the server may have restarted as anything.
    Lost(Option<&'a PartyKey>),
}

pub(crate) type OnChange = Box<dyn Fn(Change<'_>) + Send + Sync>;

pub(crate) struct Upstream {
    site: Arc<Site>,
    links: Links,
    /// Cancelled when a reload replaces this upstream. Calls in flight still finish.
    retired: CancellationToken,
}

/// The part of an upstream that its connections need. They outlive it for as long as goodbyes take.
struct Site {
    config: config::Upstream,
    name: Arc<str>,
    bounds: Bounds,
    /// For what it sends outside any client's call.
    account: Account,
    reach: Reach,
    credentials: Credentials,
    health: Health,
    /// The opening that worked when the preferred one did not.
    proven: Mutex<Option<Opening>>,
    on_change: OnChange,
    services: Services,
}

enum Reach {
    Child(child::Launcher),
    Http(Arc<Replicas>),
}

impl Services {
    pub(crate) fn new(signer: Signer, metrics: Arc<Metrics>) -> Self {
        Self {
            signer: Arc::new(signer),
            metrics,
            stop: CancellationToken::new(),
            goodbyes: TaskTracker::new(),
        }
    }

    pub(crate) async fn shut_down(&self) {
        self.stop.cancel();
        self.goodbyes.close();
        self.goodbyes.wait().await;
    }
}

impl Upstream {
    pub(crate) fn new(
        config: &config::Upstream,
        bounds: Bounds,
        services: &Services,
        on_change: OnChange,
    ) -> Result<Arc<Self>, TlsError> {
        let name: Arc<str> = config.name.as_str().into();
        let site = Site {
            reach: match &config.transport {
                Transport::Command(command) => Reach::Child(child::Launcher::new(command)),
                Transport::Http(http) => Reach::Http(Arc::new(Replicas::new(http)?)),
            },
            credentials: Credentials::new(config, services.signer.clone())?,
            health: Health::new(name.clone(), services.metrics.clone()),
            account: Account::named(&name),
            proven: Mutex::default(),
            config: config.clone(),
            services: services.clone(),
            name,
            bounds,
            on_change,
        };
        let upstream = Arc::new(Self {
            site: Arc::new(site),
            links: Links::default(),
            retired: CancellationToken::new(),
        });
        tokio::spawn(links::close_idle(Arc::downgrade(&upstream)));
        Ok(upstream)
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.site.name
    }

    pub(crate) fn config(&self) -> &config::Upstream {
        &self.site.config
    }

    /// Whether a reload to these settings can keep this upstream, with its sessions and children.
    pub(crate) fn is_as(&self, config: &config::Upstream, bounds: Bounds) -> bool {
        let kept = self.site.bounds;
        self.site.config == *config
            && (kept.response, kept.depth) == (bounds.response, bounds.depth)
    }

    /// Whether it can tell callers apart, so that they may share no list.
    pub(crate) fn is_personal(&self) -> bool {
        self.site.credentials.is_personal()
    }

    pub(crate) fn is_child(&self) -> bool {
        matches!(self.site.reach, Reach::Child(_))
    }

    /// Whether each client has a child or a session of its own there.
    pub(crate) fn keeps_state(&self) -> bool {
        match &self.site.reach {
            Reach::Child(_) => !self.site.is_shared(),
            Reach::Http(replicas) => replicas.gives_sessions.load(Ordering::Relaxed),
        }
    }

    /// Why it is thought to be down, for the operator.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.site.health.trouble()
    }

    /// What it agreed to with this party. Opens the connection if there is none.
    pub(crate) async fn terms(self: &Arc<Self>, party: &Party) -> Result<Terms, Refusal> {
        let errand = Errand::own(self, party);
        Ok(errand.connect().await?.terms.clone())
    }

    /// One page of a list: the gateway's own request, not a client's.
    pub(crate) async fn list(
        self: &Arc<Self>,
        party: &Party,
        kind: ListKind,
        params: &str,
    ) -> Result<Frame, Refusal> {
        let request = Frame::request("0", kind.method(), params);
        Ok(Errand::own(self, party).round(|_| request.clone()).await?)
    }

    /// Tells a session's own connection, if it has one, that the client's roots changed.
    pub(crate) fn roots_changed(&self, party: &Party) {
        let live = self.links.existing(party).and_then(|link| link.live());
        if let Some((live, notice)) =
            live.and_then(|live| Some((live.clone(), live.terms.roots_changed()?)))
        {
            live.connection.tell_later(notice);
        }
    }

    /// Ends what was kept for `owner`: its children, its sessions.
    pub(crate) fn forget(&self, owner: &Owner) {
        self.links.remove(owner);
    }

    pub(crate) fn retire(&self) {
        self.retired.cancel();
        self.site.health.retire();
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.is_cancelled() || self.site.services.stop.is_cancelled()
    }
}

impl Site {
    fn strictness(&self) -> Strictness {
        Strictness::for_upstreams(self.bounds.depth)
    }

    fn is_shared(&self) -> bool {
        matches!(&self.config.transport, Transport::Command(command) if command.shared)
    }
}
