//! A call that an upstream is working on, and each frame that comes back from it.

use toolward_policy::{Permit, Policy};
use toolward_protocol::{Asking, Fault, Frame, Framing, Json, Refusal, TaskWish};

use super::arguments::Prepared;
use super::clearance::Claim;
use super::limits::Admission;
use super::records::Records;
use super::turn::Turn;
use super::{flows, held, questions, screen, tasks};
use crate::audit::{Decision, Record};
use crate::budget::Account;
use crate::upstream::{Call, CallRequest, Event, Question};

/// It can outlive the request that launched it: while a client answers a question, or as a task.
pub(super) struct Flight {
    pub(super) prepared: Prepared,
    pub(super) call: Call,
    /// Those that the client has been asked, and has yet to answer.
    pub(super) questions: Vec<Question>,
    claim: Claim,
    charge: Admission,
}

impl Flight {
    pub(super) async fn launch(
        turn: &mut Turn,
        prepared: Prepared,
        permit: Permit,
        mut claim: Claim,
        charge: Admission,
    ) -> Result<Box<Self>, Refusal> {
        let request = prepared.frame(turn)?;
        let call = forward(turn, &prepared, permit, request).await?;
        claim.sending();
        Ok(Box::new(Self {
            prepared,
            call,
            questions: Vec::new(),
            claim,
            charge,
        }))
    }

    /// Passes frames on until there is a reply for this turn.
    pub(super) async fn fly(mut self: Box<Self>, turn: &mut Turn) -> Result<Frame, Refusal> {
        turn.ledger.record.decision = Decision::Allow;
        let wish = turn.client.dialect.task_wish(turn.frame.params());
        let before = self.call.elapsed();
        loop {
            if !self.questions.is_empty() {
                return held::hold(turn, self);
            }
            let event = self.call.next().await;
            turn.ledger.record.upstream_duration = Some(self.call.elapsed().saturating_sub(before));
            let (policy, target) = (&turn.snapshot.policy, self.prepared.found.target());
            match event {
                Event::Notice(notice) => {
                    let wanted = Some(notice).filter(|notice| turn.client.dialect.wants(notice));
                    if let Some(notice) = wanted.and_then(|notice| {
                        screen::notice(policy, target, notice, &mut turn.ledger.record)
                    }) {
                        turn.send(notice).await;
                    }
                }
                Event::Questions { questions, restart } => {
                    let allowed = questions::screen_all(
                        &turn.gateway,
                        policy,
                        &turn.client,
                        target,
                        questions,
                    )
                    .await;
                    match (turn.client.dialect.asking(), restart) {
                        (Asking::ByRequest, _) => {
                            questions::relay_all(turn, &self.prepared, allowed, None).await
                        }
                        // Repeated afresh, such a call would take an approval, a key or a limit's token twice.
                        (Asking::ByResult, Some(state))
                            if !allowed.is_empty()
                                && self.claim.is_empty()
                                && self.charge.is_empty() =>
                        {
                            return Ok(held::hand_back(turn, &self.prepared, &allowed, &state));
                        }
                        (Asking::ByResult, _) => self.questions = allowed,
                    }
                }
                Event::Task(progress) if wish != TaskWish::Unable => {
                    return tasks::start(turn, self, &progress);
                }
                Event::Task(_) => {}
                Event::Done(outcome) => {
                    let (prepared, reply) = self
                        .land(
                            &turn.gateway.records,
                            policy,
                            outcome,
                            &mut turn.ledger.record,
                        )
                        .await;
                    return tasks::as_wished(turn, prepared, reply?);
                }
            }
        }
    }

    /// Screens the outcome, and settles what the call had taken.
    pub(super) async fn land(
        self: Box<Self>,
        records: &Records,
        policy: &Policy,
        outcome: Result<Frame, Refusal>,
        record: &mut Record,
    ) -> (Prepared, Result<Frame, Refusal>) {
        let Self {
            prepared,
            claim,
            mut charge,
            ..
        } = *self;
        charge.release().await;
        let reply = match outcome {
            Ok(reply) => screen::reply(policy, &prepared, reply, record),
            Err(refusal) => {
                if matches!(
                    refusal,
                    Refusal::Unavailable {
                        fault: Fault::NotSent,
                        ..
                    }
                ) {
                    claim.give_back().await;
                    charge.refund().await;
                }
                return (prepared, Err(refusal));
            }
        };
        match &reply {
            Ok(reply) => claim.finish(reply.text()).await,
            Err(withheld) => {
                claim
                    .finish(as_result(withheld, &record.request_id).text())
                    .await
            }
        }
        // Again, so that a flow's time counts from the reading. The mark made before the call stands.
        if let Err(refusal) = flows::mark(records, policy, &prepared.request()).await {
            return (
                prepared,
                Err(Refusal::unavailable(
                    Fault::Unrecorded,
                    refusal.cause().unwrap_or_default(),
                )),
            );
        }
        (prepared, reply)
    }
}

/// The one place where a client's request is handed to an upstream.
pub(super) async fn forward(
    turn: &mut Turn,
    prepared: &Prepared,
    permit: Permit,
    request: Frame,
) -> Result<Call, Refusal> {
    turn.ledger.record.decision = Decision::Allow;
    turn.gateway
        .records
        .audit
        .before_forward(&turn.ledger.record, prepared.found.may_write())
        .await?;
    let (found, rules) = (&prepared.found, prepared.rules(&turn.snapshot.policy));
    let order = CallRequest {
        span: (turn.ledger.span.as_ref())
            .map(|span| span.call(&turn.ledger.record, found.upstream.config())),
        upstream_client: turn
            .snapshot
            .catalog
            .upstream_client(&turn.client, &found.upstream),
        tool: found
            .entry
            .as_ref()
            .filter(|_| rules.is_some())
            .map(|entry| entry.text.clone()),
        timeout: rules.and_then(|rules| rules.timeout),
        logs: turn.client.dialect.logs,
        task_wish: turn.client.dialect.task_wish(request.params()),
        account: Account::of(&prepared.caller),
        request,
    };
    found.upstream.forward(permit, order)
}

/// The reply that the first call with this idempotency key got, under the policy of today.
pub(super) async fn repeat(
    turn: &mut Turn,
    prepared: Prepared,
    first: &str,
) -> Result<Frame, Refusal> {
    let first = Json::new(first);
    let outcome = first
        .get("result")
        .map(Json::text)
        .ok_or(first.object("error").text());
    flows::mark(
        &turn.gateway.records,
        &turn.snapshot.policy,
        &prepared.request(),
    )
    .await?;
    let reply = screen::reply(
        &turn.snapshot.policy,
        &prepared,
        Frame::answer(&turn.ledger.id, outcome),
        &mut turn.ledger.record,
    )?;
    tasks::as_wished(turn, prepared, reply)
}

/// A refusal as the tool's result, for keeping.
pub(super) fn as_result(refusal: &Refusal, request_id: &str) -> Frame {
    refusal
        .to_wire(Framing {
            id: "0",
            request_id,
            in_band: true,
            tool_result: true,
        })
        .1
}
