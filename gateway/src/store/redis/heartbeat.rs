//! A replica's task that connects to Redis, shows signs of life there, and notices when the link fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{Msg, PushInfo, RedisResult};
use tokio::time::{sleep, timeout};

use super::Peers;
use super::link::{Connected, Link, State, invocation};
use super::server::{Connection, answering_within};

/// The pause between heartbeats, and between attempts to connect.
const BEAT: Duration = Duration::from_millis(250);
/// How long a replica, and each lease that it holds, outlasts the replica's last heartbeat.
pub(super) const LAPSE_MILLIS: u64 = 6000;

impl Link {
    pub(super) async fn stay_connected(self: Arc<Self>, peers: Arc<Peers>) {
        loop {
            let Err(error) = self.connect_and_beat(&peers).await;
            let cause = error.to_string();
            let before = self.state.send_replace(State::Down(cause.clone()));
            peers.cut_pipes();
            if !matches!(before, State::Down(told) if told == cause) {
                tracing::error!(
                    address = %self.name,
                    cause,
                    "Redis can't be used; what needs it is refused, and limits are this replica's own"
                );
            }
            sleep(BEAT).await;
        }
    }

    async fn connect_and_beat(&self, peers: &Arc<Peers>) -> RedisResult<Infallible> {
        let mut connected = self.connect().await?;
        self.require_permissions(&connected).await?;
        let subscription = subscribe(&connected, peers).await?;
        connected.subscription = Some(subscription.handle.clone());
        let mut handle = connected.commands.handle.clone();
        if let Some((master, _)) = &connected.master {
            let began = invocation("began", master.address.to_string());
            (self.replication).began_with(&master.address, began.invoke_async(&mut handle).await?);
        }
        // What was sent to an earlier subscription is never going to be heard.
        let beat = |heard: usize| invocation("beat", (&peers.id, LAPSE_MILLIS, heard));
        beat(usize::MAX).invoke_async::<()>(&mut handle).await?;

        connected.since = Instant::now();
        let connected = Arc::new(connected);
        self.connections.fetch_add(1, Ordering::Release);
        self.state.send_replace(State::Up(connected.clone()));
        let server = &connected.server.address;
        tracing::info!(replica = peers.id, %server, "connected to Redis");

        // The heartbeat writes, so it also finds a primary that a failover has made read-only.
        let beats = async {
            peers.greet().await;
            loop {
                let _or_it_is_time = timeout(BEAT, peers.backlog.until_worth_reporting()).await;
                let beat = beat(peers.backlog.take_heard());
                beat.invoke_async::<()>(&mut handle).await?;
            }
        };
        let pings = async {
            loop {
                sleep(BEAT).await;
                ping(subscription.handle.clone()).await?;
            }
        };
        tokio::select! {
            failed = beats => failed,
            failed = pings => failed,
            failed = self.watch_master(&connected) => failed,
        }
    }

    async fn watch_master(&self, connected: &Connected) -> RedisResult<Infallible> {
        let (Some(sentinels), Some((master, confirmer))) = (&self.sentinels, &connected.master)
        else {
            return std::future::pending().await;
        };
        let looks = async {
            loop {
                sleep(BEAT).await;
                let standing = sentinels.standing(&master.address);
                self.replication.look(confirmer, standing).await?;
            }
        };
        tokio::select! {
            failed = looks => failed,
            replaced = sentinels.replaced(master) => Err(replaced),
        }
    }
}

async fn subscribe(connected: &Connected, peers: &Arc<Peers>) -> RedisResult<Connection> {
    let hearer = peers.clone();
    let hear = move |push: PushInfo| {
        if let Some(message) = Msg::from_push_info(push) {
            hearer.hear(message.get_channel_name(), message.get_payload_bytes());
        }
        Ok::<_, Infallible>(())
    };
    // A ping's answer comes after the messages that wait.
    let settings = answering_within(Duration::from_millis(LAPSE_MILLIS)).set_push_sender(hear);
    let mut connection = connected.server.connect(settings).await?;
    for channel in peers.channels() {
        connection.handle.subscribe(channel).await?;
    }
    Ok(connection)
}

/// When this returns, all that Redis had published before has been heard. A refusal by the ACL shows
/// that as well as a `PONG` does.
pub(super) async fn ping(mut subscription: MultiplexedConnection) -> RedisResult<()> {
    let ping = redis::cmd("PING");
    subscription.send_packed_command(&ping).await.map(drop)
}
