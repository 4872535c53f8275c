//! Which replica must serve a request. Most can be served by any.
//!
//! A handle on something in one process's memory (a question, a held call, a task, a stream) is
//! stamped with that replica's name. What a session or a caller has at upstreams is all kept by one
//! replica, its home. Such requests are passed there through a pipe.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::io::DuplexStream;
use toolward_policy::Kind;
use toolward_protocol::{
    Dialect, Fault, Filter, Frame, FrameKind, Method, Refusal, Retry, TaskWish,
};

use super::records::{REPLICA_DIGITS, Records};
use super::{Gateway, Transport, resolve};
use crate::store::{PeerRequest, Peers, Pipe, StoreError};
use crate::upstream::Upstream;

/// Homes that are lost one after another, before a request is given up.
const MOST_MOVES: usize = 4;

pub(crate) enum Place {
    Holder(String),
    Home {
        key: String,
        /// Whether it is better refused than served elsewhere, when home can't be reached.
        only_there: bool,
    },
}

/// What a replica is told before it takes a request.
#[derive(Serialize, Deserialize)]
struct Note {
    client: SocketAddr,
    /// A replica that is stopping declines these, and the home moves.
    for_home: bool,
}

impl Records {
    pub(crate) fn stamp(&self, handle: String) -> String {
        match self.store.peers() {
            Some(peers) => format!("{handle}.{}", peers.id),
            None => handle,
        }
    }
}

/// A stamped handle's two parts. A stamp only says where to ask; that replica checks the handle.
pub(super) fn unstamp(handle: &str) -> Option<(&str, &str)> {
    handle.rsplit_once('.').filter(|(_, replica)| {
        replica.len() == REPLICA_DIGITS && replica.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

impl Place {
    pub(crate) fn of_handle(handle: &str) -> Option<Self> {
        unstamp(handle).map(|(_, replica)| Self::Holder(replica.to_owned()))
    }

    pub(crate) fn of_session(transport: &Transport) -> Option<Self> {
        Some(Self::Home {
            key: transport.session.as_ref()?.id.to_string(),
            only_there: false,
        })
    }
}

impl Gateway {
    pub(crate) fn place_of(&self, transport: &Transport, frame: &Frame) -> Option<Place> {
        let params = frame.params();
        match frame.kind() {
            FrameKind::Response => return Place::of_handle(&frame.id().as_str()?),
            FrameKind::Notification if frame.method() == "notifications/roots/list_changed" => {
                return Place::of_session(transport);
            }
            FrameKind::Notification => return None,
            FrameKind::Request => {}
        }
        let dialect =
            Dialect::of(frame, Some(&transport.headers), transport.agreed().as_ref()).ok()?;
        match dialect.method(frame).ok()? {
            Method::Initialize | Method::Discover | Method::Ping | Method::List(_) => None,
            Method::SetLevel | Method::Subscribe | Method::Unsubscribe | Method::ListTasks => {
                Place::of_session(transport)
            }
            Method::GetTask | Method::TaskResult | Method::UpdateTask | Method::CancelTask => {
                Place::of_handle(&params.string("taskId")?)
            }
            Method::Listen if Filter::of(frame).uris.is_empty() => None,
            Method::Listen => self.home_at_upstreams(transport, frame),
            Method::CallTool | Method::GetPrompt | Method::ReadResource | Method::Complete => {
                let state = Retry::of(params).state.and_then(|state| state.as_str());
                // A session's tasks are at its home, so that it can list them.
                let is_task = || dialect.task_wish(params) == TaskWish::Asked;
                (state.and_then(|state| Place::of_handle(&state)))
                    .or_else(|| self.home_at_upstreams(transport, frame))
                    .or_else(|| Place::of_session(transport).filter(|_| is_task()))
            }
        }
    }

    /// A pipe to the replica at `place`, or `None` if the request is this one's to serve. So it is
    /// when a handle's holder has gone, and the handle is then refused as unknown.
    pub(crate) async fn reach(
        &self,
        transport: &Transport,
        place: Place,
        client: SocketAddr,
    ) -> Result<Option<Pipe>, Refusal> {
        let Some(peers) = self.records.store.peers() else {
            return Ok(None);
        };
        let unreachable = |error| Refusal::unavailable(Fault::NotSent, error);
        let (key, only_there) = match place {
            Place::Holder(replica) if replica == peers.id => return Ok(None),
            Place::Holder(replica) => {
                return open(peers, &replica, client, false)
                    .await
                    .map_err(unreachable);
            }
            Place::Home { key, only_there } => (key, only_there),
        };
        let (lasts, mut lost) = (transport.snapshot.config.bounds.session_idle, None);
        for _ in 0..MOST_MOVES {
            let home = self.homes.find(&self.records, &key, lost.as_deref(), lasts);
            let Some(home) = home.await.filter(|home| *home != peers.id) else {
                return Ok(None);
            };
            match open(peers, &home, client, true).await {
                Ok(None) => lost = Some(home),
                Ok(pipe) => return Ok(pipe),
                Err(error) if only_there => return Err(unreachable(error)),
                Err(_) => return Ok(None),
            }
        }
        Err(Refusal::unavailable(
            Fault::NotSent,
            "its home keeps moving",
        ))
    }

    /// Has `serve` answer each request that another replica passes here, with its client's address.
    pub(crate) fn serve_forwarded<F: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        serve: impl Fn(DuplexStream, SocketAddr) -> F + Clone + Send + Sync + 'static,
    ) {
        let (Some(peers), gateway) = (self.records.store.peers(), self.clone()) else {
            return;
        };
        peers.on_peer_request(move |peer_request: PeerRequest| {
            let (stopping, serve) = (gateway.draining.clone(), serve.clone());
            gateway.running.spawn(async move {
                let note = serde_json::from_str::<Note>(&peer_request.note).ok();
                if let Some(note) = note.filter(|note| !(note.for_home && stopping.is_cancelled()))
                    && let Some(pipe) = peer_request.accept().await
                {
                    let (stream, carry) = pipe.stream();
                    tokio::join!(serve(stream, note.client), carry);
                }
            });
        });
    }

    /// It goes by prefixes, and so errs towards home: resolving a name can wait for an upstream.
    fn home_at_upstreams(&self, transport: &Transport, frame: &Frame) -> Option<Place> {
        let (snapshot, named) = (&transport.snapshot, resolve::named_in(frame));
        let may_be_meant = |upstream: &Upstream| match (&transport.only, &named) {
            (Some(only), _) => only == upstream.name(),
            (None, Some((Kind::Tool | Kind::Prompt, name))) => {
                name.starts_with(&upstream.config().prefix)
                    || name.len() == snapshot.config.bounds.name
            }
            (None, _) => true,
        };
        let meant = || {
            let upstreams = snapshot.catalog.upstreams();
            upstreams.filter(|upstream| upstream.keeps_state() && may_be_meant(upstream))
        };
        let has_child = meant().any(|upstream| upstream.is_child());
        let (key, only_there) = match &transport.session {
            Some(session) => meant()
                .next()
                .map(|_| (session.id.to_string(), has_child))?,
            // Such a caller was promised no state, but a second child would surely surprise it.
            None if has_child => {
                let caller = transport.sign_in.as_ref()?.caller.id();
                (self.records.keyring.digest("home", &[&caller]), false)
            }
            None => return None,
        };
        Some(Place::Home { key, only_there })
    }
}

async fn open(
    peers: &Arc<Peers>,
    replica: &str,
    client: SocketAddr,
    for_home: bool,
) -> Result<Option<Pipe>, StoreError> {
    let note = serde_json::to_string(&Note { client, for_home })?;
    peers.open(replica, &note).await
}
