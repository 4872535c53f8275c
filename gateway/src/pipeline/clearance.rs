//! The last step before a call runs: it takes its approval and its idempotency key, together.
//!
//! Both go in one transaction. Taken one after the other, a repeat could find the approval spent
//! and the key not yet claimed, and would trouble a person for a call that is already running.

use std::time::Instant;

use tokio::sync::oneshot;
use toolward_policy::{Idempotency, Pending, Permit, Request};
use toolward_protocol::{Json, Refusal};

use super::approval::{self, Grant};
use super::idempotency::{Lookup, Outcome, Slot};
use super::records::Records;
use crate::audit::Record;
use crate::config;
use crate::store::{Store, StoreError};

pub(super) struct Call<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) idempotency: Option<Idempotency>,
    /// An approval's `wait` counts from here.
    pub(super) arrived: Instant,
    pub(super) approvals: &'a config::Approvals,
}

/// What the policy said of the call.
pub(super) enum Standing {
    Allowed(Permit),
    Pending(Pending),
}

pub(super) enum Cleared {
    Run(Permit, Claim),
    /// The answer that the first such call got.
    Repeat(String),
    /// Time has passed or another call came between: decide afresh, and ask again.
    Again,
}

pub(super) async fn clear(
    records: &Records,
    call: Call<'_>,
    standing: Standing,
    record: &mut Record,
) -> Result<Cleared, Refusal> {
    match standing {
        Standing::Allowed(permit) if call.idempotency.is_none() => {
            Ok(Cleared::Run(permit, Claim::default()))
        }
        standing => Box::pin(reserve(records, call, standing, record)).await,
    }
}

async fn reserve(
    records: &Records,
    call: Call<'_>,
    standing: Standing,
    record: &mut Record,
) -> Result<Cleared, Refusal> {
    let arguments = Json::new(call.request.arguments).canonical();

    let slot = call
        .idempotency
        .as_ref()
        .map(|rule| Slot::new(records, call.request, rule, &arguments));
    if let Some(slot) = &slot {
        match slot.look_up(&records.store).await? {
            Lookup::First => {}
            Lookup::Waited => return Ok(Cleared::Again),
            Lookup::Repeat(answer) => {
                record.idempotent_replay = true;
                return Ok(Cleared::Repeat(answer));
            }
        }
    }
    let (permit, grant) = match standing {
        Standing::Allowed(permit) => (permit, None),
        Standing::Pending(pending) => {
            let unless = slot.as_ref().map(Slot::still_free);
            match approval::obtain(records, &call, &arguments, &pending, unless, record).await? {
                Some(grant) => (pending.approved(), Some(grant)),
                None => return Ok(Cleared::Again),
            }
        }
    };
    let claim = Claim::take(&records.store, slot, grant).await?;
    Ok(claim.map_or(Cleared::Again, |claim| Cleared::Run(permit, claim)))
}

/// A call's hold on its approval and key. Dropped before [`Claim::sending`], it gives them back;
/// dropped after, it leaves the outcome unknown.
#[derive(Default)]
pub(super) struct Claim {
    keeper: Option<(oneshot::Sender<Outcome>, tokio::task::JoinHandle<()>)>,
    sent: bool,
}

impl Claim {
    /// A task does the store's side, since the request's future may be dropped at any `await`.
    async fn take(
        store: &Store,
        slot: Option<Slot>,
        grant: Option<Grant>,
    ) -> Result<Option<Self>, Refusal> {
        let (tell, told) = oneshot::channel();
        let (report, taken) = oneshot::channel();
        let keeper = tokio::spawn(keep(store.clone(), slot, grant, report, told));
        let claim = Self {
            keeper: Some((tell, keeper)),
            sent: false,
        };
        let taken = taken.await.map_err(|error| Refusal::Internal {
            cause: error.to_string(),
        })?;
        Ok(taken?.then_some(claim))
    }

    /// Whether the call needed neither an approval nor a key.
    pub(super) fn is_empty(&self) -> bool {
        self.keeper.is_none()
    }

    /// From here on the upstream may have the call.
    pub(super) fn sending(&mut self) {
        self.sent = true;
    }

    /// Keeps `answer` for repeats.
    pub(super) async fn finish(self, answer: &str) {
        if self.keeper.is_some() {
            self.end(Outcome::Answered(answer.to_owned())).await;
        }
    }

    /// The call did not run, so its approval and its key can be used again.
    pub(super) async fn give_back(self) {
        self.end(Outcome::NotSent).await;
    }

    async fn end(mut self, outcome: Outcome) {
        if let Some((tell, keeper)) = self.keeper.take()
            && tell.send(outcome).is_ok()
        {
            // The keeper logs its own failure, and the answer is good either way.
            let _ = keeper.await;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((tell, _)) = self.keeper.take() {
            // The keeper has gone if it took nothing.
            let _ = tell.send(if self.sent {
                Outcome::Unknown
            } else {
                Outcome::NotSent
            });
        }
    }
}

async fn keep(
    store: Store,
    mut slot: Option<Slot>,
    grant: Option<Grant>,
    report: oneshot::Sender<Result<bool, StoreError>>,
    told: oneshot::Receiver<Outcome>,
) {
    let take = slot
        .as_mut()
        .map(Slot::claim)
        .into_iter()
        .chain(grant.as_ref().map(Grant::spend));
    let taken = store.commit(take.collect()).await;
    let held = matches!(taken, Ok(true));
    // If the request has gone, its claim has said so through `told`.
    let _ = report.send(taken);
    if !held {
        return;
    }

    let outcome = async { told.await.unwrap_or(Outcome::Unknown) };
    let outcome = match &mut slot {
        Some(slot) => slot.keep_alive(&store, outcome).await,
        None => outcome.await,
    };
    let restore = grant
        .filter(|_| matches!(outcome, Outcome::NotSent))
        .map(Grant::restore);
    let changes: Vec<_> = slot
        .map(|slot| slot.settle(outcome))
        .into_iter()
        .chain(restore)
        .collect();
    if !changes.is_empty()
        && let Err(error) = store.commit(changes).await
    {
        tracing::error!(%error, "could not store how a call ended; a repeat will be told that its outcome is unknown");
    }
}
