//! The one path out: the stages that every request passes before an upstream gets it, in order.

use toolward_protocol::{Frame, Refusal};

use super::admit::{Admit, Admitted};
use super::authorize::Authorized;
use super::check::Checked;
use super::confirm;
use super::prepare::Prepared;
use super::resolve::{Purpose, Resolved};
use crate::audit::Decision;
use crate::cohort::next_stage;
use crate::controls::Counted;
use crate::request::RequestContext;
use crate::upstream::Untrusted;

/// What a request that has passed the stages is to do.
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every request has the large one"
)]
pub(super) enum Passed {
    Send(Admitted),
    /// Give the reply that the first call with this idempotency key got.
    Replay(Prepared, Untrusted<Frame>),
    /// Give its answers to the suspended call with this id, which was admitted when it began.
    Resume(Prepared, String),
}

pub(super) async fn pass(
    context: &mut RequestContext,
    purpose: Purpose,
) -> Result<Passed, Refusal> {
    let mut confirmed = None;
    loop {
        next_stage().await;
        let resolved = Resolved::new(context, purpose).await?;
        let prepared = Prepared::new(context, resolved)?;
        let authorized = Authorized::new(context, prepared).await?;
        if let Some(id) = authorized.call().resumes() {
            return Ok(Passed::Resume(authorized.call().clone(), id.to_owned()));
        }
        confirm::refuse_if_declined(context, authorized.call())?;
        let checked = Checked::new(context, authorized).await?;
        match Admitted::try_new(context, checked).await? {
            Admit::Send(admitted) => return Ok(Passed::Send(admitted)),
            Admit::Replay(call, reply) => return Ok(Passed::Replay(call, reply)),
            Admit::Confirm(call, asked) => {
                Box::pin(confirm::obtain(
                    context,
                    &call,
                    &asked,
                    confirmed.as_deref(),
                ))
                .await?;
                confirmed = Some(asked.id);
            }
            Admit::Again => {}
        }
        // The request waited for a person or for another call, so it is judged anew.
        forget_judgement(context);
        context.refresh().await?;
    }
}

fn forget_judgement(context: &mut RequestContext) {
    let record = &mut context.audit.record;
    (record.decision, record.rule) = (Decision::default(), None);
    record.redactions.clear();
    record.checks.clear();
    context.audit.is_permitted = false;
}

/// Readies a request to pass the stages again, after its upstream turned it away unread because the
/// tool's definition has changed. The first pass has given back all that it took.
pub(super) async fn start_over(context: &mut RequestContext) -> Result<(), Refusal> {
    forget_judgement(context);
    context.audit.sent = None;
    // The client's headers were checked against the definition that it was listed.
    context.mirrored = false;
    context.refresh().await?;
    let (limits, caller) = (&context.snapshot.limits, context.client.caller());
    let slots = limits.admit(caller, Counted::Concurrent, &mut context.audit.record);
    context.admission = slots.await?;
    Ok(())
}

impl Passed {
    /// For a request that is no call, and so has neither an idempotency key nor a state to resume.
    pub(super) fn into_admitted(self) -> Result<Admitted, Refusal> {
        match self {
            Self::Send(admitted) => Ok(admitted),
            Self::Replay(..) | Self::Resume(..) => Err(Refusal::Internal {
                cause: "only a call can be replayed or resumed".into(),
            }),
        }
    }
}
