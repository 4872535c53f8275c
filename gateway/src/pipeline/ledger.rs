//! A request's audit record, and its last step: the record is written, and only then the reply made.

use std::sync::Arc;
use std::time::Instant;

use toolward_protocol::{Dialect, Fault, Frame, Framing, Json, Method, Refusal, TaskWish};

use super::records::Records;
use super::{Reply, Transport};
use crate::audit::{Decision, Record, Unwritable};
use crate::cohort;
use crate::config::Refusals;
use crate::store::random_id;
use crate::telemetry::{Ending, Origin, RequestSpan};

pub(super) struct Ledger {
    pub(super) record: Record,
    pub(super) arrived: Instant,
    pub(super) dialect: Dialect,
    /// As JSON text.
    pub(super) id: String,
    /// `None` with tracing off.
    pub(super) span: Option<Box<RequestSpan>>,
    method: Option<Method>,
    in_band: bool,
    tool_result: bool,
    written: bool,
}

impl Ledger {
    pub(super) fn open(transport: &Transport, id: &str) -> Self {
        Self::with_meta(transport, id, Json::EMPTY)
    }

    fn with_meta(transport: &Transport, id: &str, meta: Json<'_>) -> Self {
        let origin = Origin::read(&transport.headers, meta);
        let span = (transport.snapshot.traces.as_ref())
            .map(|traces| traces.request(&origin, transport.at));
        let record = Record {
            request_id: random_id(),
            trace_id: (span.as_deref().map(RequestSpan::trace_id)).or_else(|| origin.trace_id()),
            session_id: transport
                .session
                .as_ref()
                .map(|session| session.id.to_string()),
            caller: transport
                .sign_in
                .as_ref()
                .map(|sign_in| sign_in.caller.clone()),
            ip: transport.ip,
            policy_digest: Some(transport.snapshot.policy.digest().to_owned()),
            ..Record::default()
        };
        Self {
            record,
            arrived: transport.at,
            dialect: Dialect::default(),
            id: id.to_owned(),
            span,
            method: None,
            in_band: !transport.own_exchange
                || transport.snapshot.config.refusals == Refusals::InBand,
            tool_result: false,
            written: false,
        }
    }

    /// The target is noted as the client named it, for a request that is refused before it resolves.
    pub(super) fn of(transport: &Transport, frame: &Frame) -> Self {
        let mut ledger =
            Self::with_meta(transport, frame.id().text(), frame.params().object("_meta"));
        let record = &mut ledger.record;
        record.method = Some(frame.method().to_owned()).filter(|method| !method.is_empty());
        record.target =
            super::resolve::named_in(frame).map(|(kind, name)| (kind, name.into_owned()));
        ledger
    }

    pub(super) fn understood(&mut self, dialect: &Dialect, frame: &Frame) {
        self.dialect = dialect.clone();
        self.method = dialect.method(frame).ok();
        self.tool_result = self.method == Some(Method::CallTool)
            && dialect.task_wish(frame.params()) != TaskWish::Asked;
    }

    /// For a stream, whose first frame is its answer.
    pub(super) async fn write_early(&mut self, records: &Records) -> Result<(), Refusal> {
        self.record.decision = Decision::Allow;
        self.write(records).await?;
        self.end_span(records, Ending::Stream);
        Ok(())
    }

    pub(super) fn close(
        mut self,
        records: &Arc<Records>,
        outcome: Result<Frame, Refusal>,
    ) -> QueuedReply {
        self.conclude(&outcome);
        let _refused_either_way = self.queue(records);
        QueuedReply {
            reply: self.reply(records, Ok(()), outcome),
            records: records.clone(),
        }
    }

    /// The same, with one write for the records of all requests that are ending together.
    pub(super) async fn close_with_others(
        mut self,
        records: &Records,
        outcome: Result<Frame, Refusal>,
    ) -> Reply {
        cohort::next_stage().await;
        self.conclude(&outcome);
        let queued = self.queue(records);
        cohort::next_stage().await;
        let written = flush(records, queued).await;
        self.reply(records, written, outcome)
    }

    fn conclude(&mut self, outcome: &Result<Frame, Refusal>) {
        match outcome {
            Ok(reply) => {
                self.record.decision = Decision::Allow;
                self.record.failed = reply.error().is_some()
                    || reply.outcome().get("isError").is_some_and(Json::is_true);
                self.record.result_bytes = Some(reply.outcome().text().len());
            }
            Err(refusal) => self.note(refusal),
        }
    }

    fn reply(
        mut self,
        records: &Records,
        written: Result<(), Refusal>,
        outcome: Result<Frame, Refusal>,
    ) -> Reply {
        let outcome = match (written, outcome) {
            (Err(_), _) if self.record.upstream_duration.is_some() => Err(Refusal::unavailable(
                Fault::Unrecorded,
                "the audit log can't be written",
            )),
            (Err(unwritable), Ok(_)) => Err(unwritable),
            (_, outcome) => outcome,
        };
        let reply = match outcome {
            Ok(reply) => {
                let (status, frame) = self.dialect.dress(self.method, reply.into_id(&self.id));
                Reply {
                    status,
                    frame,
                    refusal: None,
                }
            }
            Err(refusal) => {
                let framing = Framing {
                    id: &self.id,
                    request_id: &self.record.request_id,
                    in_band: self.in_band,
                    tool_result: self.tool_result,
                };
                let (status, frame) = refusal.to_wire(framing);
                Reply {
                    status,
                    frame: self.dialect.dress(self.method, frame).1,
                    refusal: Some(refusal),
                }
            }
        };
        self.end_span(records, Ending::Reply(&reply.frame));
        reply
    }

    /// The client cancelled, so there is a record and no reply.
    pub(super) async fn abandon(mut self, records: &Records) {
        self.record.failed = self.record.decision == Decision::Allow;
        let _logged_and_counted = self.write(records).await;
        self.end_span(records, Ending::Cancelled);
    }

    fn end_span(&mut self, records: &Records, ending: Ending<'_>) {
        if let Some(span) = self.span.take() {
            let version = self.method.map(|_| self.dialect.version());
            span.end(&self.record, &self.id, version, ending, &records.keyring);
        }
    }

    fn note(&mut self, refusal: &Refusal) {
        let record = &mut self.record;
        record.category = Some(refusal.category().name());
        record.failed = record.decision == Decision::Allow;
        match refusal {
            Refusal::Unauthenticated | Refusal::SignInUnavailable => {
                record.decision = Decision::Unauthenticated
            }
            Refusal::TooManySignIns { .. } => record.decision = Decision::Limited,
            _ => {}
        }
        if let Some(cause) = refusal.cause() {
            tracing::warn!(
                request = record.request_id,
                upstream = record.upstream,
                cause,
                "a request failed"
            );
        }
    }

    async fn write(&mut self, records: &Records) -> Result<(), Refusal> {
        flush(records, self.queue(records)).await
    }

    /// `None` if it was written before.
    fn queue(&mut self, records: &Records) -> Option<Result<(), Unwritable>> {
        (!std::mem::replace(&mut self.written, true)).then(|| {
            self.record.duration = self.arrived.elapsed();
            records.queue(&self.record)
        })
    }
}

/// A refusal whose record is on its way to the audit log.
pub(crate) struct QueuedReply {
    reply: Reply,
    records: Arc<Records>,
}

impl QueuedReply {
    pub(crate) fn set_status(&mut self, status: http::StatusCode) {
        self.reply.status = status;
    }

    pub(crate) async fn recorded(self) -> Reply {
        let _refused_either_way = self.records.audit.flush().await;
        self.reply
    }
}

async fn flush(records: &Records, queued: Option<Result<(), Unwritable>>) -> Result<(), Refusal> {
    if queued.transpose()?.is_some() {
        records.audit.flush().await?;
    }
    Ok(())
}
