//! A call reserves its confirmation, its approval and its idempotency key together, and settles them when it ends.
//!
//! All go in one transaction. Taken one after the other, a repeat could find the approval spent
//! and the key not yet claimed, and would trouble a person for a call that is already running.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use toolward_policy::{Authorized, Idempotency, Pending, Request};
use toolward_protocol::{Frame, Json, Refusal, Sent};

use super::approvals::{Approvals, Asking};
use super::built_in;
use super::confirmations::{Confirmation, Confirmations};
use super::consent::Consent;
use super::idempotency::{Lookup, Outcome, Slot};
use crate::audit::Record;
use crate::budget::Account;
use crate::config;
use crate::store::{Keyring, Store, StoreError, random_id};
use crate::upstream::{SentState, Untrusted};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// The least that the slot of a confirmed call with no key lasts.
const KEYLESS: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(200);
/// How long a reply is kept in memory for a store that is down.
const KEEP_REPLY: Duration = Duration::from_secs(30);
/// How long after the store is back a claim that it never confirmed may still arrive there.
const LATE_CLAIM: Duration = Duration::from_secs(5);

pub(crate) struct Reservations {
    store: Store,
    keyring: Keyring,
    approvals: Approvals,
    confirmations: Confirmations,
}

/// What the policy gave a call that it lets through.
pub(crate) enum Grant {
    Now(Authorized),
    OnceAgreed(Pending<Frame>),
}

pub(crate) struct Needs<'a> {
    pub(crate) request: &'a Request<'a>,
    pub(crate) idempotency: Option<Idempotency>,
    /// An approval's `wait` counts from here.
    pub(crate) arrived: Instant,
    pub(crate) settings: &'a config::Approvals,
}

pub(crate) enum Reserved {
    Run(Authorized, Claim),
    /// The reply that the first such call got.
    Replay(Untrusted<Frame>),
    /// The user has yet to be asked.
    Unconfirmed(Box<Confirmation>),
    /// Time has passed or another call came between, so the call must be judged anew.
    Again,
}

/// A call's hold on its confirmation, its approval and its key. Dropping it gives them back if the call was not sent,
/// and otherwise leaves the outcome unknown.
#[derive(Default)]
pub(crate) struct Claim {
    pub(crate) sent: SentState,
    keeper: Option<Keeper>,
}

/// A task does the store's side, since the request's future may be dropped at any `await`.
struct Keeper {
    outcome: oneshot::Sender<Outcome>,
    /// Closed after the first attempt to store the outcome.
    settled: oneshot::Receiver<()>,
    keeps_reply: bool,
}

/// What the keeper's task has taken in the store.
struct Reservation {
    slot: Slot,
    consents: Vec<Consent>,
    /// How long the slot blocks the call if it is never settled.
    lasts: Duration,
    /// Without a key, the slot only stands for the consents, and goes when the call ends.
    has_key: bool,
}

impl Reservations {
    pub(crate) fn new(
        store: Store,
        keyring: Keyring,
        approvals: Approvals,
        confirmations: Confirmations,
    ) -> Self {
        Self {
            store,
            keyring,
            approvals,
            confirmations,
        }
    }

    pub(crate) async fn reserve(
        &self,
        needs: Needs<'_>,
        grant: Grant,
        record: &mut Record,
    ) -> Result<Reserved, Refusal> {
        match grant {
            Grant::Now(authorized) if needs.idempotency.is_none() => {
                Ok(Reserved::Run(authorized, Claim::default()))
            }
            grant => Box::pin(self.reserve_in_store(needs, grant, record)).await,
        }
    }

    async fn reserve_in_store(
        &self,
        needs: Needs<'_>,
        grant: Grant,
        record: &mut Record,
    ) -> Result<Reserved, Refusal> {
        self.store.require_lasting().await?;
        let (request, has_key) = (needs.request, needs.idempotency.is_some());
        let arguments = Json::new(request.arguments).canonical();
        // A call with no key gets one of its own, which shows whether the store spent its consents.
        let rule = needs.idempotency.unwrap_or_else(|| Idempotency {
            key: random_id(),
            ttl: match &grant {
                Grant::OnceAgreed(pending) => pending.approvers().map_or(KEYLESS, |it| it.ttl),
                Grant::Now(_) => Duration::ZERO,
            },
        });
        let slot = Slot::new(&self.store, &self.keyring, request, &rule, &arguments);
        if has_key {
            let found = slot.look_up(Account::of(request.caller)).await;
            if matches!(found, Err(Refusal::Conflict(_))) {
                record.rule = Some(built_in::IDEMPOTENCY.into());
            }
            match found? {
                Lookup::Free => {}
                Lookup::Waited => return Ok(Reserved::Again),
                Lookup::Answered(reply) => return Ok(Reserved::Replay(reply)),
            }
        }
        let mut consents = Vec::new();
        let authorized = match grant {
            Grant::Now(authorized) => authorized,
            Grant::OnceAgreed(pending) => {
                // The user first, so that no approver is troubled for a call that the user doesn't want.
                if let Some(messages) = pending.confirmation() {
                    let terms = (messages, pending.approvers());
                    match self
                        .confirmations
                        .obtain(request, &arguments, terms, record)
                        .await?
                    {
                        Ok(confirmation) => consents.push(confirmation),
                        Err(to_ask) => return Ok(Reserved::Unconfirmed(to_ask)),
                    }
                }
                if let Some(approvers) = pending.approvers() {
                    let asking = Asking {
                        request,
                        arguments: &arguments,
                        approvers,
                        arrived: needs.arrived,
                        settings: needs.settings,
                        only_if: slot.still_free(),
                    };
                    match self.approvals.obtain(asking, record).await? {
                        Some(approval) => consents.push(approval),
                        None => return Ok(Reserved::Again),
                    }
                }
                pending.agreed()
            }
        };
        let reservation = Reservation {
            slot,
            consents,
            lasts: rule.ttl,
            has_key,
        };
        let claim = Claim::take(reservation).await?;
        Ok(claim.map_or(Reserved::Again, |claim| Reserved::Run(authorized, claim)))
    }
}

impl Claim {
    async fn take(reservation: Reservation) -> Result<Option<Self>, Refusal> {
        let keeps_reply = reservation.has_key;
        let ((outcome, told), (report, taken)) = (oneshot::channel(), oneshot::channel());
        let (settling, settled) = oneshot::channel();
        tokio::spawn(reservation.keep(report, told, settling));
        let claim = Self {
            sent: SentState::default(),
            keeper: Some(Keeper {
                outcome,
                settled,
                keeps_reply,
            }),
        };
        let taken = taken.await.map_err(|error| Refusal::Internal {
            cause: error.to_string(),
        })?;
        Ok(taken?.then_some(claim))
    }

    /// Whether the call needed no confirmation, approval or key.
    pub(crate) fn is_empty(&self) -> bool {
        self.keeper.is_none()
    }

    /// Whether the call has an idempotency key, under which its reply is to be stored.
    pub(crate) fn keeps_reply(&self) -> bool {
        self.keeper
            .as_ref()
            .is_some_and(|keeper| keeper.keeps_reply)
    }

    /// As a drop, but it stores `reply` for repeats, and the future resolves once the store has been told.
    pub(crate) fn settle(mut self, reply: Option<Untrusted<Frame>>) -> impl Future<Output = ()> {
        let settled = self.tell_keeper(reply);
        async {
            if let Some(settled) = settled {
                let _closed = settled.await;
            }
        }
    }

    fn tell_keeper(&mut self, reply: Option<Untrusted<Frame>>) -> Option<oneshot::Receiver<()>> {
        let keeper = self.keeper.take()?;
        let outcome = match (reply, self.sent.get()) {
            (Some(reply), _) => Outcome::Answered(reply),
            (None, Sent::No) => Outcome::NotSent,
            (None, Sent::Yes | Sent::Unknown) => Outcome::Unknown,
        };
        // The keeper has gone if it took nothing.
        let _gone = keeper.outcome.send(outcome);
        Some(keeper.settled)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.tell_keeper(None);
    }
}

impl Reservation {
    async fn keep(
        mut self,
        report: oneshot::Sender<Result<bool, StoreError>>,
        told: oneshot::Receiver<Outcome>,
        settling: oneshot::Sender<()>,
    ) {
        let taken = self
            .slot
            .claim(self.consents.iter().map(Consent::spend).collect())
            .await;
        let is_confirmed = taken.as_ref().ok().copied();
        // If the request has gone, its claim has said so through `told`.
        let _gone = report.send(taken);
        match is_confirmed {
            Some(false) => return,
            None => return self.release_unconfirmed().await,
            Some(true) => {}
        }
        let mut ending = pin!(async {
            let outcome = told.await.unwrap_or(Outcome::Unknown);
            (outcome.transfer().await, outcome)
        });
        let (transfer, outcome) = loop {
            match timeout(HEARTBEAT, &mut ending).await {
                Ok(ended) => break ended,
                Err(_) => drop(self.slot.renew().await),
            }
        };
        let settled = self.settle(&outcome).await;
        drop((transfer, settling));
        if settled.is_err() {
            self.settle_once_back(&outcome).await;
        }
    }

    /// The store gave no answer to the claim, so the call is not sent. The store may have taken the
    /// claim all the same, or may yet.
    async fn release_unconfirmed(&mut self) {
        if self.settle_once_back(&Outcome::NotSent).await == Some(false) {
            let back = Instant::now();
            while back.elapsed() < LATE_CLAIM
                && self.settle_once_back(&Outcome::NotSent).await == Some(false)
            {}
        }
    }

    /// Tries until the store answers, and says whether the key was this call's. `None` if it never did.
    async fn settle_once_back(&mut self, outcome: &Outcome) -> Option<bool> {
        let limit = if matches!(outcome, Outcome::NotSent) {
            self.lasts
        } else {
            KEEP_REPLY
        };
        let began = Instant::now();
        loop {
            sleep(RETRY).await;
            let _transfer = outcome.transfer().await;
            match self.settle(outcome).await {
                Ok(was_own) => return Some(was_own),
                Err(_) if began.elapsed() < limit => {}
                Err(error) => {
                    tracing::error!(%error, "could not store how a call ended; a repeat will be told that its outcome is unknown");
                    return None;
                }
            }
        }
    }

    async fn settle(&mut self, outcome: &Outcome) -> Result<bool, StoreError> {
        let unspent = self
            .consents
            .iter()
            .filter(|_| matches!(outcome, Outcome::NotSent));
        let stored = if self.has_key {
            outcome
        } else {
            &Outcome::NotSent
        };
        self.slot
            .settle(stored, unspent.map(Consent::restore).collect())
            .await
    }
}
