//! One signed-in request, from its arrival to its reply.

use std::sync::Arc;

use tokio::sync::mpsc;
use toolward_protocol::{Frame, Method, Refusal};

use super::ledger::Ledger;
use super::limits::Admission;
use super::{Gateway, Outbound, Session, Snapshot, Transport};
use crate::catalog::ClientContext;

pub(super) struct Turn {
    pub(super) gateway: Arc<Gateway>,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) client: ClientContext,
    pub(super) session: Option<Arc<Session>>,
    pub(super) frame: Frame,
    pub(super) ledger: Ledger,
    /// `None` if the client takes nothing but the reply.
    pub(super) outlet: Option<mpsc::Sender<Outbound>>,
    /// Whether the request's HTTP headers mirror its body.
    pub(super) mirrored: bool,
}

impl Turn {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        transport: Transport,
        client: ClientContext,
        frame: Frame,
        ledger: Ledger,
        outlet: mpsc::Sender<Outbound>,
    ) -> Self {
        let Transport {
            snapshot,
            session,
            streams,
            own_exchange,
            ..
        } = transport;
        Self {
            gateway,
            snapshot,
            client,
            session,
            frame,
            ledger,
            outlet: streams.then_some(outlet),
            mirrored: own_exchange,
        }
    }

    /// Charges the limits that cover every request.
    pub(super) async fn admit(&mut self) -> Result<Admission, Refusal> {
        let (records, record) = (&self.gateway.records, &mut self.ledger.record);
        record.arguments = self
            .frame
            .params()
            .get("arguments")
            .map(|arguments| records.audit.arguments(arguments));
        self.snapshot
            .limits
            .admit(records, self.client.caller(), record.ip, record)
            .await
    }

    pub(super) fn method(&self) -> Result<Method, Refusal> {
        self.client.dialect.method(&self.frame)
    }

    /// Takes up the config and policy now in force, after a long wait.
    pub(super) async fn refresh(&mut self) -> Result<(), Refusal> {
        self.snapshot = self.gateway.snapshot();
        self.ledger.record.policy_digest = Some(self.snapshot.policy.digest().to_owned());
        if !self
            .snapshot
            .auth
            .still_valid(&self.client.principal.sign_in)
            .await
        {
            return Err(Refusal::Denied(
                "The credential expired or was revoked while the request waited.".into(),
            ));
        }
        Ok(())
    }

    pub(super) fn success(&self, result: &str) -> Frame {
        Frame::success(&self.ledger.id, result)
    }

    /// Waits while the client is slow to read. If it has gone, the request may still go on.
    pub(super) async fn send(&self, frame: Frame) {
        if let Some(outlet) = &self.outlet {
            let _gone = outlet.send(Outbound::Interim(frame)).await;
        }
    }
}
