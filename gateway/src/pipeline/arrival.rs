//! Where a frame enters the pipeline, and what comes back out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, StatusCode};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::turn::Turn;
use super::{Conversation, Gateway, Snapshot, local};
use crate::auth::SignIn;
use crate::budget::Account;
use crate::catalog::Viewer;
use crate::revision::Dialect;
use crate::upstream::Principal;
use crate::wire::{Fault, Frame, FrameKind, Refusal};

/// What the transport knows of a frame.
#[derive(Clone)]
pub(crate) struct Arrival {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) at: Instant,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) headers: Arc<HeaderMap>,
    /// `None` before sign-in, and under `open_handshake`.
    pub(crate) sign_in: Option<SignIn>,
    /// The upstream of `/servers/NAME/mcp`.
    pub(crate) only: Option<Arc<str>>,
    pub(crate) conversation: Option<Arc<Conversation>>,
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

impl Arrival {
    pub(crate) fn new(snapshot: Arc<Snapshot>, headers: HeaderMap) -> Self {
        Self {
            snapshot,
            at: Instant::now(),
            ip: None,
            headers: Arc::new(headers),
            sign_in: None,
            only: None,
            conversation: None,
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
        self.conversation.as_ref()?.dialect()
    }

    pub(super) fn viewer(&self, dialect: Dialect, request_id: &str) -> Option<Viewer> {
        let principal = Principal {
            sign_in: self.sign_in.clone()?,
            request_id: request_id.to_owned(),
            headers: self.headers.clone(),
        };
        let conversation = self.conversation.as_ref();
        Some(Viewer {
            principal: Arc::new(principal),
            dialect,
            session: conversation.map(|conversation| conversation.id.clone()),
            mailbox: conversation.and_then(|conversation| conversation.mailbox()),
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
    pub(crate) fn accept(self: &Arc<Self>, arrival: &Arrival, frame: Frame) -> Option<Pending> {
        match frame.kind() {
            FrameKind::Request => return Some(self.begin(arrival, frame)),
            FrameKind::Response => arrival.conversation.as_ref()?.answer(&frame),
            FrameKind::Notification => self.notice(arrival, &frame)?,
        }
        None
    }

    /// Audits and words a refusal that comes before any request is understood. `id` is JSON text.
    pub(crate) fn refuse(&self, arrival: &Arrival, id: Option<&str>, refusal: Refusal) -> Reply {
        Ledger::open(arrival, id.unwrap_or("null")).close(&self.records, Err(refusal))
    }

    /// The same, where the request could be read.
    pub(crate) fn refuse_frame(&self, arrival: &Arrival, frame: &Frame, refusal: Refusal) -> Reply {
        Ledger::of(arrival, frame).close(&self.records, Err(refusal))
    }

    fn begin(self: &Arc<Self>, arrival: &Arrival, frame: Frame) -> Pending {
        let (outlet, frames) = mpsc::channel(2);
        let cancel = CancellationToken::new();
        let mut ledger = Ledger::of(arrival, &frame);
        let enrolled =
            Dialect::of(&frame, arrival.mirrors(), arrival.agreed().as_ref()).and_then(|dialect| {
                ledger.understood(&dialect, &frame);
                let running = arrival
                    .conversation
                    .as_ref()
                    .map(|conversation| conversation.enrol(&frame, &dialect, &cancel));
                Ok((dialect, running.transpose()?))
            });
        let pending = Pending {
            frames,
            cancel: cancel.clone(),
            dialect: ledger.dialect.clone(),
        };

        let (gateway, arrival) = (self.clone(), arrival.clone());
        // Boxed, since spawning would copy it several times.
        self.running.spawn(Box::pin(async move {
            let outcome = match enrolled {
                Err(refusal) => Some(Err(refusal)),
                Ok((dialect, _running)) => match arrival.viewer(dialect, &ledger.record.request_id) {
                    None => Some(local::greet_stranger(&gateway, &arrival, &frame, &mut ledger).await),
                    Some(viewer) => {
                        let mut turn = Turn::new(gateway.clone(), arrival, viewer, frame, ledger, outlet.clone());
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
                None => ledger.abandon(&gateway.records),
            }
        }));
        pending
    }

    /// A client's notifications act on the gateway's own state. None is forwarded as it came.
    fn notice(self: &Arc<Self>, arrival: &Arrival, notice: &Frame) -> Option<()> {
        let conversation = arrival.conversation.as_ref()?;
        match notice.method() {
            "notifications/cancelled" => {
                self.cancel(conversation, notice.params().get("requestId")?)
            }
            "notifications/roots/list_changed" => {
                let (catalog, viewer) = (
                    &arrival.snapshot.catalog,
                    arrival.viewer(conversation.dialect()?, "")?,
                );
                catalog
                    .upstreams()
                    .for_each(|upstream| upstream.roots_changed(&catalog.party(&viewer, upstream)));
            }
            _ => {}
        }
        Some(())
    }
}
