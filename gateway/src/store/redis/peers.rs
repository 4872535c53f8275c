//! Messages between replicas, over Redis's channels, so that no replica needs another's address.
//! Messages are sealed: Redis can neither read nor forge them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::backlog::{Backlog, ROOM_FOR_ALL, ROOM_FOR_DATA};
use super::heartbeat::ping;
use super::link::Link;
use super::pipe::PeerRequest;
use crate::store::{Keyring, Millis, StoreError};

const SEALED_AS: &str = "message between replicas";
/// How long a message is valid. Generous, since expiry is judged on another machine's clock.
const GOOD_FOR: Duration = Duration::from_secs(600);
const EVERYONE: &str = "all";
/// The pauses before a packet is offered again to a replica that has no room.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

type Hearer<T> = OnceLock<Box<dyn Fn(T) + Send + Sync>>;

pub(crate) struct Peers {
    pub(crate) id: String,
    pub(super) link: Arc<Link>,
    pub(super) backlog: Backlog,
    keyring: Keyring,
    /// The open pipes, by the name of this replica's end.
    pub(super) pipes: Mutex<HashMap<String, mpsc::Sender<Packet>>>,
    on_news: Hearer<String>,
    on_peer_request: Hearer<PeerRequest>,
    warned_of_secret: AtomicBool,
}

/// A packet travels as this header in JSON, a line feed, and the body.
#[derive(Serialize, Deserialize)]
pub(super) struct Packet {
    pub(super) kind: Kind,
    pub(super) from: End,
    /// The name of the receiver's end, in the packets of a pipe.
    pub(super) to: String,
    #[serde(skip)]
    pub(super) body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    Hello,
    News,
    Open,
    Ready,
    Data,
    Ack,
    Ping,
    Close,
}

/// One end of a pipe. Each side makes up its own name, so recorded packets can't be played again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct End {
    pub(super) replica: String,
    pub(super) name: String,
}

impl Peers {
    pub(super) fn new(link: Arc<Link>, keyring: Keyring, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            link,
            backlog: Backlog::default(),
            keyring,
            pipes: Mutex::default(),
            on_news: OnceLock::new(),
            on_peer_request: OnceLock::new(),
            warned_of_secret: AtomicBool::new(false),
        }
    }

    /// Sets the handler for the other replicas' news. The handler must not block.
    pub(crate) fn on_news(&self, hear: impl Fn(String) + Send + Sync + 'static) {
        self.on_news.get_or_init(|| Box::new(hear));
    }

    /// Sets the handler for peer requests. The handler must not block. Until it is set, peer
    /// requests are declined.
    pub(crate) fn on_peer_request(&self, answer: impl Fn(PeerRequest) + Send + Sync + 'static) {
        self.on_peer_request.get_or_init(|| Box::new(answer));
    }

    /// Tells the other replicas that are connected at this moment.
    pub(crate) async fn tell(&self, news: &str) -> Result<(), StoreError> {
        self.broadcast(Kind::News, news.as_bytes()).await
    }

    /// Lets a replica with another secret be noticed before any request goes wrong.
    pub(super) async fn greet(&self) {
        let _the_next_beat_fails_too = self.broadcast(Kind::Hello, &[]).await;
    }

    pub(super) fn channels(&self) -> [String; 2] {
        [&self.id, EVERYONE].map(|replica| self.link.channel(replica))
    }

    /// Waits until the replica has room for the packet, and says whether it is there to get it. A
    /// replica that hangs soon counts as gone.
    pub(super) async fn send(
        &self,
        kind: Kind,
        from: &str,
        to: &End,
        body: &[u8],
    ) -> Result<bool, StoreError> {
        let sealed = self.seal(kind, from, to, body)?;
        let room = match kind {
            Kind::Data => ROOM_FOR_DATA,
            _ => ROOM_FOR_ALL,
        };
        let mut pause = FIRST_PAUSE;
        loop {
            match self.link.run("send", (&to.replica, room, &sealed)).await? {
                0_u8 => break,
                1 => return Ok(true),
                _ => sleep(pause).await,
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        // The replica's last packets come by another connection, and may still be on their way.
        let connected = self.link.connected().await?;
        if let Some(subscription) = connected.subscription.clone() {
            let heard = ping(subscription).await;
            heard.map_err(|error| self.link.count_failure(error))?;
        }
        Ok(false)
    }

    /// Packets may have been lost with the connection, and a pipe can't survive a lost packet.
    pub(super) fn cut_pipes(&self) {
        self.pipes.lock().clear();
    }

    pub(super) fn hear(self: &Arc<Self>, channel: &str, message: &[u8]) {
        if channel.ends_with(&self.id) {
            self.backlog.heard(message.len());
        }
        let Some(packet) = self.unseal(channel, message) else {
            if !self.warned_of_secret.swap(true, Ordering::Relaxed) {
                tracing::error!(
                    "another replica on this Redis has a different `store.secret` or a wrong clock, so the two don't work as one"
                );
            }
            return;
        };
        match packet.kind {
            Kind::Hello => {}
            Kind::News => {
                if let Some(hear) = self.on_news.get()
                    && packet.from.replica != self.id
                {
                    hear(String::from_utf8_lossy(&packet.body).into_owned());
                }
            }
            Kind::Open => {
                let peer_request = PeerRequest::new(self, packet);
                if let Some(answer) = self.on_peer_request.get() {
                    answer(peer_request);
                }
            }
            Kind::Ping if self.pipes.lock().contains_key(&packet.to) => {}
            Kind::Ping => self.close(packet.from),
            Kind::Ready | Kind::Data | Kind::Ack | Kind::Close => {
                let (mut pipes, to) = (self.pipes.lock(), packet.to.clone());
                if pipes
                    .get(&to)
                    .is_some_and(|pipe| pipe.try_send(packet).is_err())
                {
                    pipes.remove(&to);
                }
            }
        }
    }

    pub(super) fn close(self: &Arc<Self>, other: End) {
        let peers = self.clone();
        tokio::spawn(async move { peers.send(Kind::Close, "", &other, &[]).await });
    }

    async fn broadcast(&self, kind: Kind, body: &[u8]) -> Result<(), StoreError> {
        let everyone = End {
            replica: EVERYONE.to_owned(),
            ..End::default()
        };
        let sealed = self.seal(kind, "", &everyone, body)?;
        self.link.run("broadcast", sealed).await
    }

    /// The channel, and the message for it.
    fn seal(
        &self,
        kind: Kind,
        from: &str,
        to: &End,
        body: &[u8],
    ) -> Result<(String, String), StoreError> {
        let header = serde_json::to_vec(&Packet {
            kind,
            from: End {
                replica: self.id.clone(),
                name: from.to_owned(),
            },
            to: to.name.clone(),
            body: Vec::new(),
        })?;
        let (channel, bytes) = (
            self.link.channel(&to.replica),
            [&header, &b"\n"[..], body].concat(),
        );
        let sealed = self
            .keyring
            .seal(SEALED_AS, &channel, &bytes, Millis::after(GOOD_FOR));
        Ok((channel, sealed))
    }

    fn unseal(&self, channel: &str, message: &[u8]) -> Option<Packet> {
        let mut header = self.keyring.open_recent(
            SEALED_AS,
            channel,
            str::from_utf8(message).ok()?,
            GOOD_FOR,
        )?;
        let body = header.split_off(memchr::memchr(b'\n', &header)? + 1);
        let packet = serde_json::from_slice(&header).ok()?;
        Some(Packet { body, ..packet })
    }
}
