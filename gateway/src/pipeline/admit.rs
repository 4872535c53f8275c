//! The fifth stage: a checked request takes its confirmation, its approval, its idempotency key and its
//! place under the limits.

use toolward_protocol::{Frame, Refusal, Sent};

use super::check::Checked;
use super::prepare::Prepared;
use crate::audit::Decision;
use crate::cohort::next_stage;
use crate::controls::{Admission, Claim, Confirmation, Needs, Reserved};
use crate::request::RequestContext;
use crate::upstream::Untrusted;

/// A request that may be sent now.
pub(super) struct Admitted {
    call: Prepared,
    permit: toolward_policy::Authorized,
    taken: Taken,
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every request has the large one"
)]
pub(super) enum Admit {
    Send(Admitted),
    Replay(Prepared, Untrusted<Frame>),
    Confirm(Prepared, Box<Confirmation>),
    Again,
}

/// All that a call has taken. Dropping it frees the call's `concurrent` slots and settles its claim.
pub(super) struct Taken {
    pub(super) claim: Claim,
    /// Under the limits on every request.
    general: Admission,
    /// Under the limits that name the tool or its arguments.
    for_tool: Admission,
}

impl Admitted {
    /// A call that must be judged anew, or that has run before, is not admitted.
    pub(super) async fn try_new(
        context: &mut RequestContext,
        checked: Checked,
    ) -> Result<Admit, Refusal> {
        let (call, grant, idempotency) = checked.into_authorized().into_parts();
        let (snapshot, audit, request) = (&context.snapshot, &mut context.audit, call.request());
        let needs = Needs {
            request: &request,
            idempotency,
            arrived: audit.arrived,
            settings: &snapshot.config.approvals,
        };
        let reserved = context
            .gateway
            .reservations
            .reserve(needs, grant, &mut audit.record);
        let (permit, claim) = match reserved.await? {
            Reserved::Run(permit, claim) => (permit, claim),
            Reserved::Unconfirmed(asked) => return Ok(Admit::Confirm(call, asked)),
            Reserved::Again => return Ok(Admit::Again),
            Reserved::Replay(reply) => {
                (audit.record.decision, audit.record.idempotent_replay) = (Decision::Allow, true);
                return Ok(Admit::Replay(call, reply));
            }
        };
        audit.is_permitted = true;
        next_stage().await;
        let for_tool =
            snapshot
                .limits
                .admit_call(&request, &mut context.admission, &mut audit.record);
        let for_tool = for_tool.await?;
        let taken = Taken {
            claim,
            for_tool,
            general: std::mem::take(&mut context.admission),
        };
        Ok(Admit::Send(Self {
            call,
            permit,
            taken,
        }))
    }

    pub(super) fn call(&self) -> &Prepared {
        &self.call
    }

    /// For a call that is not sent after all.
    pub(super) async fn give_back(self) {
        self.taken.settle(None).await;
    }

    pub(super) fn into_parts(self) -> (Prepared, toolward_policy::Authorized, Taken) {
        (self.call, self.permit, self.taken)
    }
}

impl Taken {
    /// Whether repeating the call afresh would take a confirmation, an approval, a key or a tool's token twice.
    pub(super) fn is_once_only(&self) -> bool {
        !self.claim.is_empty() || !self.for_tool.is_empty()
    }

    /// As a drop, but when it returns every replica finds the slots free and the claim settled. It
    /// stores `reply` for repeats, and refunds the tool's tokens of a call that was not sent.
    pub(super) async fn settle(mut self, reply: Option<Untrusted<Frame>>) {
        let is_unsent = self.claim.sent.arrived() == Sent::No;
        // Before any wait, so that a client which cancels meanwhile doesn't lose the reply.
        let settled = self.claim.settle(reply);
        if is_unsent {
            self.for_tool.refund().await;
        }
        self.general.release().await;
        self.for_tool.release().await;
        settled.await;
    }

    pub(super) fn free_slots(&mut self) {
        self.general.free_slots();
        self.for_tool.free_slots();
    }
}
