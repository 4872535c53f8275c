//! A request's life. Every way in (Streamable HTTP, the old SSE transport, stdio) hands its frames
//! to [`Gateway::accept`], which gives each request a `Turn` and runs [`answer`] on it.

pub(crate) mod approval;
mod arguments;
mod buckets;
mod clearance;
pub(crate) mod counters;
mod flight;
mod flows;
mod gateway;
mod held;
mod homes;
mod idempotency;
mod ledger;
mod limits;
mod listen;
mod local;
mod placement;
mod questions;
pub(crate) mod records;
pub(crate) mod reports;
mod resolve;
mod screen;
mod session;
mod sessions;
mod subscriptions;
pub(crate) mod switches;
mod tasks;
mod transport;
mod truncate;
mod turn;
mod webhook;

use toolward_protocol::{Frame, Method, Refusal};

use self::arguments::Prepared;
use self::clearance::{Cleared, Standing};
use self::flight::Flight;
pub(crate) use self::gateway::{Gateway, Snapshot};
use self::held::Resumed;
pub(crate) use self::ledger::QueuedReply;
use self::limits::Admission;
pub(crate) use self::placement::Place;
pub(crate) use self::session::Session;
pub(crate) use self::transport::{Outbound, Pending, Reply, Transport};
use self::turn::Turn;
use crate::audit::Decision;
use crate::cohort::next_stage;

/// The reply to one request. Whatever it returns is audited before it leaves.
async fn answer(turn: &mut Turn) -> Result<Frame, Refusal> {
    let mut admission = turn.admit().await?;
    let outcome = match turn.method()? {
        Method::CallTool | Method::GetPrompt | Method::ReadResource => {
            call(turn, &mut admission).await
        }
        // Boxed, so that a call doesn't carry their size.
        Method::Complete => Box::pin(local::complete(turn)).await,
        Method::Initialize | Method::Discover => Box::pin(local::greet(turn)).await,
        Method::Ping => Ok(turn.success("{}")),
        Method::List(kind) => Box::pin(local::list(turn, kind)).await,
        Method::SetLevel => Box::pin(local::set_level(turn)).await,
        Method::Subscribe => Box::pin(subscriptions::subscribe(turn)).await,
        Method::Unsubscribe => Box::pin(subscriptions::unsubscribe(turn)).await,
        Method::Listen => {
            // A stream that stays open is not a running request.
            drop(admission);
            return Box::pin(listen::until_cancelled(turn)).await;
        }
        Method::GetTask => tasks::get(turn),
        Method::TaskResult => Box::pin(tasks::result(turn)).await,
        Method::UpdateTask => tasks::update(turn),
        Method::CancelTask => tasks::cancel(turn),
        Method::ListTasks => Ok(tasks::list(turn)),
    };
    admission.release().await;
    outcome
}

/// A call of a tool, a prompt or a resource: the requests that reach an upstream.
async fn call(turn: &mut Turn, admission: &mut Admission) -> Result<Frame, Refusal> {
    let records = turn.gateway.records.clone();
    let (prepared, permit, claim) = loop {
        next_stage().await;
        let found = resolve::target(turn).await?;
        let prepared = arguments::prepare(turn, found)?;
        let standing = resolve::decide(turn, &prepared).await?;
        let prepared = match held::resume(turn, prepared)? {
            Resumed::Held(flight) => return flight.fly(turn).await,
            Resumed::Afresh(prepared) => prepared,
        };
        match clear(turn, &prepared, standing).await? {
            Cleared::Run(permit, claim) => break (prepared, permit, claim),
            Cleared::Repeat(reply) => return flight::repeat(turn, prepared, &reply).await,
            // It waited for a person or for another call, so it is judged anew.
            Cleared::Again => turn.refresh().await?,
        }
    };
    next_stage().await;
    let request = prepared.request();
    let charge = turn
        .snapshot
        .limits
        .admit_call(
            &records,
            &request,
            turn.ledger.record.ip,
            admission,
            &mut turn.ledger.record,
        )
        .await?;
    flows::mark(&records, &turn.snapshot.policy, &request).await?;
    Flight::launch(turn, prepared, permit, claim, charge)
        .await?
        .fly(turn)
        .await
}

/// Takes the call's approval and idempotency key, if it needs them.
async fn clear(
    turn: &mut Turn,
    prepared: &Prepared,
    standing: Standing,
) -> Result<Cleared, Refusal> {
    let request = prepared.request();
    let key = prepared
        .rules(&turn.snapshot.policy)
        .map(|rules| rules.idempotency(&request))
        .transpose()?;
    let call = clearance::Call {
        request: &request,
        idempotency: key.flatten(),
        arrived: turn.ledger.arrived,
        approvals: &turn.snapshot.config.approvals,
    };
    let cleared = clearance::clear(
        &turn.gateway.records,
        call,
        standing,
        &mut turn.ledger.record,
    )
    .await?;
    if matches!(cleared, Cleared::Repeat(_)) {
        turn.ledger.record.decision = Decision::Allow;
    }
    Ok(cleared)
}
