//! A stream of bytes between two replicas, made of their messages.
//!
//! Nothing is sent until the other side has said that it is ready, so a pipe that fails to open has
//! had no effect. Redis has no backpressure, so each side counts acknowledgements. That bounds one
//! pipe, and [`super::backlog`] bounds them all.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::Peers;
use super::peers::{End, Kind, Packet};
use crate::budget::Account;
use crate::store::{StoreError, random_id};

const PIECE: usize = 32 * 1024;
/// Pieces that may be on their way, and how many of them one acknowledgement is for.
const WINDOW: usize = 4;
const PER_ACK: usize = 2;
const TO_OPEN: Duration = Duration::from_secs(3);
/// After an outage or a failover, the replicas are all back within this long of each other.
const TO_RETURN: Duration = Duration::from_secs(3);
/// A quiet pipe checks whether the other side is still there: often at first, and then less so.
const FIRST_PING: Duration = Duration::from_millis(200);
const SLOWEST_PING: Duration = Duration::from_secs(3);

/// One end of a pipe. Dropping it tells the other replica.
pub(crate) struct Pipe {
    peers: Arc<Peers>,
    name: String,
    other: End,
    inbox: mpsc::Receiver<Packet>,
    other_is_open: bool,
}

/// Another replica's request to open a pipe. Dropping the request declines it.
pub(crate) struct PeerRequest {
    pub(crate) note: String,
    pipe: Pipe,
}

impl Peers {
    /// `None` if the replica has gone, or declines.
    pub(crate) async fn open(
        self: &Arc<Self>,
        replica: &str,
        note: &str,
    ) -> Result<Option<Pipe>, StoreError> {
        let other = End {
            replica: replica.to_owned(),
            ..End::default()
        };
        let mut pipe = Pipe::new(self, other);
        pipe.other_is_open = false;
        let mut is_there = pipe.send(Kind::Open, note.as_bytes()).await?;
        while !is_there && self.others_may_be_returning().await? {
            sleep(FIRST_PING / 4).await;
            is_there = pipe.send(Kind::Open, note.as_bytes()).await?;
        }
        let began = Instant::now();
        while is_there {
            match timeout(FIRST_PING, pipe.inbox.recv()).await {
                Ok(Some(answer)) => {
                    (pipe.other, pipe.other_is_open) = (answer.from, answer.kind == Kind::Ready);
                    return Ok(Some(pipe).filter(|pipe| pipe.other_is_open));
                }
                Err(_) if began.elapsed() < TO_OPEN => {
                    is_there = pipe.send(Kind::Hello, &[]).await?
                }
                _ => return Err(StoreError(format!("replica {replica} does not answer"))),
            }
        }
        // The replica has not gone if it has only moved to a new master ahead of this one.
        self.link.confirm(&*self.link.connected().await?).await?;
        Ok(None)
    }

    async fn others_may_be_returning(&self) -> Result<bool, StoreError> {
        let connected = self.link.connected().await?;
        Ok(self.link.connections() > 1 && connected.since.elapsed() < TO_RETURN)
    }
}

impl PeerRequest {
    pub(super) fn new(peers: &Arc<Peers>, open: Packet) -> Self {
        Self {
            note: String::from_utf8_lossy(&open.body).into_owned(),
            pipe: Pipe::new(peers, open.from),
        }
    }

    /// `None` if the requesting replica has gone.
    pub(crate) async fn accept(self) -> Option<Pipe> {
        let heard = self.pipe.send(Kind::Ready, &[]).await.ok()?;
        heard.then_some(self.pipe)
    }
}

impl Pipe {
    fn new(peers: &Arc<Peers>, other: End) -> Self {
        let (name, (sender, inbox)) = (random_id(), mpsc::channel(2 * WINDOW));
        peers.pipes.lock().insert(name.clone(), sender);
        Self {
            peers: peers.clone(),
            name,
            other,
            inbox,
            other_is_open: true,
        }
    }

    /// The stream, and the future that carries its bytes. The future ends when either side's stream
    /// is dropped or the other replica is lost, and the stream then ends too. What waits for a slow
    /// reader is charged to `account`.
    pub(crate) fn stream(self, account: Account) -> (DuplexStream, impl Future<Output = ()>) {
        let (near, far) = tokio::io::duplex(PIECE);
        (near, self.carry(far, account))
    }

    async fn carry(mut self, mut local: DuplexStream, account: Account) {
        let (mut unacknowledged, mut received, mut quiet) = (0, 0, FIRST_PING);
        let (mut piece, turns) = (Vec::new(), self.peers.backlog.turns(&self.other.replica));
        loop {
            let may_send = unacknowledged < WINDOW && !self.inbox.is_closed();
            let sent = tokio::select! {
                biased;
                packet = self.inbox.recv() => match packet {
                    Some(Packet { kind: Kind::Data, body, .. }) => {
                        // A failed write is ignored: what the local side wrote before it stopped
                        // reading is still to be sent.
                        let _not_read = write_piece(&mut local, &body, account).await;
                        received += 1;
                        if received % PER_ACK != 0 {
                            continue;
                        }
                        self.send(Kind::Ack, &[]).await
                    }
                    Some(Packet { kind: Kind::Ack, .. }) => {
                        unacknowledged = unacknowledged.saturating_sub(PER_ACK);
                        continue;
                    }
                    closed => return self.other_is_open = closed.is_none(),
                },
                read = read_piece(&mut local, &mut piece), if may_send => {
                    if !matches!(read, Ok(1..)) {
                        // Awaited, since the process may be about to exit.
                        self.other_is_open = false;
                        return drop(self.send(Kind::Close, &[]).await);
                    }
                    unacknowledged += 1;
                    let mut waiting = account.charge();
                    waiting.force(piece.len());
                    let _turn = turns.acquire_many(piece.len() as u32).await;
                    self.send(Kind::Data, &std::mem::take(&mut piece)).await
                }
                () = sleep(quiet) => {
                    quiet = (quiet + FIRST_PING / 4).min(SLOWEST_PING);
                    self.send(Kind::Ping, &[]).await
                }
            };
            if !matches!(sent, Ok(true)) {
                // Packets that have already arrived are still delivered.
                self.inbox.close();
            }
        }
    }

    async fn send(&self, kind: Kind, body: &[u8]) -> Result<bool, StoreError> {
        self.peers.send(kind, &self.name, &self.other, body).await
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.peers.pipes.lock().remove(&self.name);
        if self.other_is_open {
            self.peers.close(self.other.clone());
        }
    }
}

/// While the write waits for the reader, the rest of the window arrives.
async fn write_piece(
    local: &mut DuplexStream,
    piece: &[u8],
    account: Account,
) -> std::io::Result<()> {
    let mut writing = pin!(local.write_all(piece));
    if let std::task::Poll::Ready(written) = futures::poll!(&mut writing) {
        return written;
    }
    let mut window = account.charge();
    window.force((WINDOW + 1) * PIECE);
    writing.await
}

async fn read_piece(local: &mut DuplexStream, piece: &mut Vec<u8>) -> std::io::Result<usize> {
    piece.reserve_exact(PIECE);
    local.read_buf(piece).await
}
