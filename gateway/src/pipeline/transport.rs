//! Where a frame enters the pipeline, and what comes back out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, StatusCode};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolward_protocol::{Dialect, Fault, Frame, FrameKind, Refusal};

use super::ledger::Ledger;
use super::turn::Turn;
use super::{Gateway, Session, Snapshot, local};
use crate::auth::SignIn;
use crate::budget::Account;
use crate::catalog::ClientContext;
use crate::upstream::Principal;

/// What the transport knows of a frame.
#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) at: Instant,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) headers: Arc<HeaderMap>,
    /// `None` before sign-in, and under `open_handshake`.
    pub(crate) sign_in: Option<SignIn>,
    /// The upstream of `/servers/NAME/mcp`.
    pub(crate) only: Option<Arc<str>>,
    pub(crate) session: Option<Arc<Session>>,
    /// Whether the request has an HTTP exchange to itself, with mirrored headers and a status.
    pub(crate) own_exchange: bool,
    /// Whether frames can reach the client ahead of the reply.
    pub(crate) streams: bool,
}

pub(crate) enum Outbound {
    Interim(Frame),
    Final(Reply),
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) frame: Frame,
    /// What it refuses, for the headers that go with that.
    pub(crate) refusal: Option<Refusal>,
}

/// A request under way. Its frames end without a reply only if it is cancelled.
pub(crate) struct Pending {
    pub(crate) frames: mpsc::Receiver<Outbound>,
    pub(crate) cancel: CancellationToken,
    pub(crate) dialect: Dialect,
}

impl Outbound {
    pub(crate) fn into_frame(self) -> Frame {
        match self {
            Self::Interim(frame) | Self::Final(Reply { frame, .. }) => frame,
        }
    }
}

impl Transport {
    pub(crate) fn new(snapshot: Arc<Snapshot>, headers: HeaderMap) -> Self {
        Self {
            snapshot,
            at: Instant::now(),
            ip: None,
            headers: Arc::new(headers),
            sign_in: None,
            only: None,
            session: None,
            own_exchange: false,
            streams: true,
        }
    }

    pub(crate) fn check_batch(&self) -> Result<(), Refusal> {
        Dialect::check_batch(self.mirrors(), self.agreed().as_ref())
    }

    /// `None` before sign-in.
    pub(crate) fn account(&self) -> Option<Account> {
        Some(Account::of(&self.sign_in.as_ref()?.caller))
    }

    pub(crate) fn agreed(&self) -> Option<Dialect> {
        self.session.as_ref()?.dialect()
    }

    pub(super) fn client(&self, dialect: Dialect, request_id: &str) -> Option<ClientContext> {
        let principal = Principal {
            sign_in: self.sign_in.clone()?,
            request_id: request_id.to_owned(),
            headers: self.headers.clone(),
        };
        let session = self.session.as_ref();
        Some(ClientContext {
            principal: Arc::new(principal),
            dialect,
            session: session.map(|session| session.id.clone()),
            mailbox: session.and_then(|session| session.mailbox()),
            only: self.only.clone(),
        })
    }

    fn mirrors(&self) -> Option<&HeaderMap> {
        self.own_exchange.then_some(&*self.headers)
    }
}

impl Gateway {
    /// Takes one frame from a client. Only a request has anything to wait for.
    ///
    /// What a later frame may depend on (the handshake, an id to cancel) is settled before it returns.
    pub(crate) fn accept(self: &Arc<Self>, transport: &Transport, frame: Frame) -> Option<Pending> {
        match frame.kind() {
            FrameKind::Request => return Some(self.begin(transport, frame)),
            FrameKind::Response => transport.session.as_ref()?.answer(&frame),
            FrameKind::Notification => self.notice(transport, &frame)?,
        }
        None
    }

    /// Audits and words a refusal that comes before any request is understood. `id` is JSON text.
    pub(crate) fn refuse(
        &self,
        transport: &Transport,
        id: Option<&str>,
        refusal: Refusal,
    ) -> super::QueuedReply {
        Ledger::open(transport, id.unwrap_or("null")).close(&self.records, Err(refusal))
    }

    /// The same, where the request could be read.
    pub(crate) fn refuse_frame(
        &self,
        transport: &Transport,
        frame: &Frame,
        refusal: Refusal,
    ) -> super::QueuedReply {
        Ledger::of(transport, frame).close(&self.records, Err(refusal))
    }

    fn begin(self: &Arc<Self>, transport: &Transport, frame: Frame) -> Pending {
        let (outlet, frames) = mpsc::channel(2);
        let cancel = CancellationToken::new();
        let mut ledger = Ledger::of(transport, &frame);
        let enrolled = Dialect::of(&frame, transport.mirrors(), transport.agreed().as_ref())
            .and_then(|dialect| {
                ledger.understood(&dialect, &frame);
                let running = transport
                    .session
                    .as_ref()
                    .map(|session| session.enrol(&frame, &dialect, &cancel));
                Ok((dialect, running.transpose()?))
            });
        let pending = Pending {
            frames,
            cancel: cancel.clone(),
            dialect: ledger.dialect.clone(),
        };

        let (gateway, transport) = (self.clone(), transport.clone());
        // Boxed, since spawning would copy it several times.
        self.running.spawn(Box::pin(async move {
            let outcome = match enrolled {
                Err(refusal) => Some(Err(refusal)),
                Ok((dialect, _running)) => match transport.client(dialect, &ledger.record.request_id) {
                    None => Some(local::greet_stranger(&gateway, &transport, &frame, &mut ledger).await),
                    Some(client) => {
                        let mut turn = Turn::new(gateway.clone(), transport, client, frame, ledger, outlet.clone());
                        let outcome = tokio::select! {
                            // First, so that a request that needs no waiting is answered whatever follows it.
                            biased;
                            outcome = super::answer(&mut turn) => Some(outcome),
                            () = cancel.cancelled() => None,
                            () = gateway.services.stop.cancelled() => Some(Err(Refusal::unavailable(Fault::OutcomeUnknown, "the gateway stopped"))),
                        };
                        ledger = turn.ledger;
                        outcome
                    }
                },
            };
            match outcome {
                Some(outcome) => {
                    let reply = ledger.close_with_others(&gateway.records, outcome).await;
                    let _gone = outlet.send(Outbound::Final(reply)).await;
                }
                None => ledger.abandon(&gateway.records).await,
            }
        }));
        pending
    }

    /// A client's notifications act on the gateway's own state. None is forwarded as it came.
    fn notice(self: &Arc<Self>, transport: &Transport, notice: &Frame) -> Option<()> {
        let session = transport.session.as_ref()?;
        match notice.method() {
            "notifications/cancelled" => self.cancel(session, notice.params().get("requestId")?),
            "notifications/roots/list_changed" => {
                let (catalog, client) = (
                    &transport.snapshot.catalog,
                    transport.client(session.dialect()?, "")?,
                );
                catalog.upstreams().for_each(|upstream| {
                    upstream.roots_changed(&catalog.upstream_client(&client, upstream))
                });
            }
            _ => {}
        }
        Some(())
    }
}
