//! Replicas: which one has a request's state, and the way to it.
//!
//! A handle on something in one process's memory (a question, a suspended call, a task, a stream) is
//! stamped with that replica's id. All that a session or a caller has at upstreams is kept by one
//! replica, by affinity. Requests for either are forwarded there through a pipe.

mod affinity;
mod reports;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::DuplexStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolward_protocol::{Fault, Refusal};

use self::affinity::Affinity;
pub(crate) use self::reports::{HEARTBEAT, Latest, Pulse, Reports};
use crate::budget::Account;
use crate::store::{PeerRequest, Peers, Pipe, Store, StoreError, random_id};

const REPLICA_DIGITS: usize = 16;
/// How many replicas may be lost one after another before a request is given up.
const MOST_MOVES: usize = 4;

pub(crate) struct Cluster {
    store: Store,
    /// This process's id among the replicas: random hex digits.
    replica: String,
    pub(crate) affinity: Affinity,
}

/// Where a request must be served.
pub(crate) enum Place {
    /// By the replica with this id, which stamped the request's handle.
    Holder(String),
    /// By whichever replica has the affinity for `key`.
    Affinity {
        key: String,
        /// Whether the request is better refused than served elsewhere, when that replica can't be reached.
        only_there: bool,
    },
}

/// What a replica is told before it takes a request.
#[derive(Serialize, Deserialize)]
struct Note {
    client: SocketAddr,
    /// A replica that is stopping declines these requests, and the affinity moves.
    #[serde(rename = "for_home")]
    by_affinity: bool,
}

impl Cluster {
    pub(crate) fn new(store: Store, replica: String) -> Self {
        Self {
            affinity: Affinity::new(store.clone(), replica.clone()),
            store,
            replica,
        }
    }

    pub(crate) fn new_replica_id() -> String {
        format!("{:.REPLICA_DIGITS$}", random_id())
    }

    pub(crate) fn replica(&self) -> &str {
        &self.replica
    }

    /// Whether there may be other replicas.
    pub(crate) fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    pub(crate) fn stamp(&self, handle: String) -> String {
        if self.is_shared() {
            format!("{handle}.{}", self.replica)
        } else {
            handle
        }
    }

    /// A pipe to the replica at `place`, or `None` if this replica is to serve the request. So it is
    /// when a handle's holder has gone, and the handle is then refused as unknown. An affinity that
    /// isn't used ends after `lasts`.
    pub(crate) async fn connect(
        &self,
        place: Place,
        client: SocketAddr,
        lasts: Duration,
    ) -> Result<Option<Pipe>, Refusal> {
        let Some(peers) = self.store.peers() else {
            return Ok(None);
        };
        let unreachable = |error| Refusal::unavailable(Fault::NotSent, error);
        let (key, only_there) = match place {
            Place::Holder(replica) if replica == self.replica => return Ok(None),
            Place::Holder(replica) => {
                return open(peers, &replica, client, false)
                    .await
                    .map_err(unreachable);
            }
            Place::Affinity { key, only_there } => (key, only_there),
        };
        let mut lost = None;
        for _ in 0..MOST_MOVES {
            let found = self.affinity.find(&key, lost.as_deref(), lasts).await;
            let Some(replica) = found.filter(|replica| *replica != self.replica) else {
                return Ok(None);
            };
            match open(peers, &replica, client, true).await {
                Ok(None) => lost = Some(replica),
                Ok(pipe) => return Ok(pipe),
                Err(error) if only_there => return Err(unreachable(error)),
                Err(_) => return Ok(None),
            }
        }
        Err(Refusal::unavailable(
            Fault::NotSent,
            "the replicas that took the client over were lost in turn",
        ))
    }

    /// Has `serve` answer each request that another replica forwards here, with its client's address.
    pub(crate) fn serve_forwarded<F: Future<Output = ()> + Send>(
        &self,
        draining: CancellationToken,
        running: TaskTracker,
        serve: impl Fn(DuplexStream, SocketAddr) -> F + Clone + Send + Sync + 'static,
    ) {
        let Some(peers) = self.store.peers() else {
            return;
        };
        peers.on_peer_request(move |request: PeerRequest| {
            let (draining, serve) = (draining.clone(), serve.clone());
            running.spawn(async move {
                let note = serde_json::from_str::<Note>(&request.note).ok();
                if let Some(note) =
                    note.filter(|note| !(note.by_affinity && draining.is_cancelled()))
                    && let Some(pipe) = request.accept().await
                {
                    let (stream, carry) = pipe.stream(Account::STORE);
                    tokio::join!(serve(stream, note.client), carry);
                }
            });
        });
    }
}

/// A stamped handle's two parts. A stamp only says which replica to ask; that replica checks the handle.
pub(crate) fn unstamp(handle: &str) -> Option<(&str, &str)> {
    handle.rsplit_once('.').filter(|(_, replica)| {
        replica.len() == REPLICA_DIGITS && replica.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

impl Place {
    pub(crate) fn of_handle(handle: &str) -> Option<Self> {
        unstamp(handle).map(|(_, replica)| Self::Holder(replica.to_owned()))
    }
}

async fn open(
    peers: &Arc<Peers>,
    replica: &str,
    client: SocketAddr,
    by_affinity: bool,
) -> Result<Option<Pipe>, StoreError> {
    let note = serde_json::to_string(&Note {
        client,
        by_affinity,
    })?;
    peers.open(replica, &note).await
}
