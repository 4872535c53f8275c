//! The way to Redis. A task keeps reconnecting, and while the link is down, operations fail at once.
//!
//! The crate's `ConnectionManager` would make each operation wait for an attempt to connect, and
//! can't tell a hung server from a slow one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use prometheus::IntCounter;
use redis::aio::MultiplexedConnection;
use redis::{
    ConnectionAddr, FromRedisValue, InfoDict, IntoConnectionInfo, RedisResult, Script,
    ScriptInvocation, ToRedisArgs,
};
use tokio::sync::watch;

use super::permissions;
use super::replication::{Confirmer, Replication};
use super::sentinel::{Master, Sentinels};
use super::server::{Address, Connection, Server, TIMEOUT, answering_within, failure, login};
use super::tls::Tls;
use crate::config;
use crate::store::StoreError;

/// An operation that moves this much gets a connection of its own, where it holds up no heartbeat
/// and no other request. It also gets a second more for each such amount.
const LARGE: usize = 1 << 20;

pub(super) static LAYOUT: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("layout.lua")));

pub(super) struct Link {
    /// With sentinels, each connection has the master's address in place of this one's.
    server: Server,
    /// How messages name the server.
    pub(super) name: String,
    pub(super) sentinels: Option<Sentinels>,
    pub(super) replication: Replication,
    pub(super) state: watch::Sender<State>,
    pub(super) connections: AtomicU64,
    failures: IntCounter,
}

#[derive(Clone)]
pub(super) enum State {
    /// The first attempt is under way.
    Starting,
    Up(Arc<Connected>),
    Down(String),
}

/// The connections to one server, which are up or down together.
pub(super) struct Connected {
    pub(super) server: Server,
    pub(super) commands: Connection,
    /// Not the connection for commands, since Redis limits all replies to a subscriber. `None` for a
    /// process that is no replica.
    pub(super) subscription: Option<MultiplexedConnection>,
    /// With sentinels.
    pub(super) master: Option<(Master, Confirmer)>,
    pub(super) since: Instant,
}

impl Link {
    pub(super) fn new(settings: &config::Redis, failures: IntCounter) -> Result<Self, StoreError> {
        let info = (settings.url.expose().as_str().into_connection_info())
            .map_err(|cause| StoreError(format!("can't use `store.redis`: {cause}")))?;
        let address = match info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Address::Tcp(host.clone(), *port)
            }
            socket => Address::Unix(socket.to_string().into()),
        };
        let tls = settings.uses_tls().then(|| Tls::load(settings));
        let tls = tls.transpose()?.map(Arc::new);
        let (username, password) = (settings.username.as_ref(), settings.password.as_ref());
        Ok(Self {
            name: match &settings.sentinels {
                Some(sentinels) => format!("the sentinels' `{}`", sentinels.master),
                None => address.to_string(),
            },
            sentinels: (settings.sentinels.as_ref()).map(|it| Sentinels::ask(it, tls.as_ref())),
            server: Server {
                address,
                login: login(info.redis_settings().clone(), username, password),
                tls: tls.filter(|_| matches!(info.addr(), ConnectionAddr::TcpTls { .. })),
                tls_name: settings.server_name.clone(),
            },
            replication: Replication::default(),
            state: watch::Sender::new(State::Starting),
            connections: AtomicU64::new(0),
            failures,
        })
    }

    /// The first number is the packets' version. Redis's databases share their channels.
    pub(super) fn channel(&self, replica: &str) -> String {
        format!("toolward:1:{}:{replica}", self.server.login.db())
    }

    /// Runs one of the operations in `layout.lua`. An operation is never sent twice.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        let invocation = invocation(operation, arguments);
        self.run_on(&self.connected().await?, &invocation, 0).await
    }

    /// The same for an operation that may send or get as many as `bytes`.
    pub(super) async fn run_on<T: FromRedisValue>(
        &self,
        connected: &Arc<Connected>,
        invocation: &ScriptInvocation<'_>,
        bytes: usize,
    ) -> Result<T, StoreError> {
        let mut handle = connected.commands.handle.clone();
        let answer = match bytes / LARGE {
            0 => invocation.invoke_async(&mut handle).await,
            times => Box::pin(self.run_apart(connected, invocation, times)).await,
        };
        let error = match answer {
            Ok(answer) => return Ok(answer),
            Err(error) if permissions::refused_in_script(&error) => {
                let named = Box::pin(self.require_permissions(connected)).await;
                named.err().unwrap_or(error)
            }
            Err(error) => error,
        };
        Err(self.count_failure(error))
    }

    async fn run_apart<T: FromRedisValue>(
        &self,
        connected: &Arc<Connected>,
        invocation: &ScriptInvocation<'_>,
        more_seconds: usize,
    ) -> RedisResult<T> {
        let limit = TIMEOUT + Duration::from_secs(more_seconds.min(600) as u64);
        let run = async {
            let mut own = connected.server.connect(answering_within(limit)).await?;
            invocation.invoke_async(&mut own.handle).await
        };
        let mut states = self.state.subscribe();
        let ended = async { drop(states.wait_for(|now| !now.is_up_on(connected)).await) };
        tokio::select! {
            answer = run => answer,
            () = ended => Err(failure("the connection was lost")),
        }
    }

    /// With sentinels, fails if [`Self::confirm`] is sure to fail.
    pub(super) fn require_confirmable(&self, connected: &Connected) -> Result<(), StoreError> {
        let (Some(sentinels), Some((master, _))) = (&self.sentinels, &connected.master) else {
            return Ok(());
        };
        // What is known of the replicas may by now be about the next master.
        if !self.state.borrow().is_up_on(connected) {
            return Err(self.count_failure("the connection was lost"));
        }
        let whole = (self.replication).require_whole(sentinels.standing(&master.address));
        whole.map_err(|error| self.count_failure(error))
    }

    /// With sentinels, waits until a failover would keep all that the server has now.
    pub(super) async fn confirm(&self, connected: &Connected) -> Result<(), StoreError> {
        let Some((_, confirmer)) = &connected.master else {
            return Ok(());
        };
        let confirmed = Box::pin(self.replication.confirm(confirmer)).await;
        confirmed.map_err(|error| self.count_failure(error))?;
        self.require_confirmable(connected)
    }

    /// One section of `INFO`. It is empty if the server forbids or lacks the command.
    pub(super) async fn info(&self, section: &str) -> Result<InfoDict, StoreError> {
        let connected = self.connected().await?;
        let (mut handle, mut command) = (connected.commands.handle.clone(), redis::cmd("INFO"));
        match command
            .arg(section)
            .query_async::<String>(&mut handle)
            .await
        {
            Ok(text) => Ok(InfoDict::new(&text)),
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(InfoDict::new("")),
            Err(error) => Err(self.count_failure(error)),
        }
    }

    /// How often this replica has connected.
    pub(super) fn connections(&self) -> u64 {
        self.connections.load(Ordering::Acquire)
    }

    pub(super) async fn connected(&self) -> Result<Arc<Connected>, StoreError> {
        let mut states = self.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            match state {
                State::Starting => drop(states.changed().await),
                State::Down(cause) => return Err(self.count_failure(cause)),
                State::Up(connected) => return Ok(connected),
            }
        }
    }

    pub(super) fn count_failure(&self, cause: impl std::fmt::Display) -> StoreError {
        self.failures.inc();
        StoreError(format!("can't use Redis at {}: {cause}", self.name))
    }

    pub(super) async fn require_permissions(&self, connected: &Connected) -> RedisResult<()> {
        permissions::require(connected.commands.handle.clone(), &self.channel("probe")).await
    }

    /// For a command: it subscribes to nothing and gives no sign of life.
    pub(super) async fn connect_once(self: Arc<Self>) {
        self.state.send_replace(match self.connect().await {
            Ok(connected) => State::Up(Arc::new(connected)),
            Err(error) => State::Down(error.to_string()),
        });
    }

    pub(super) async fn connect(&self) -> RedisResult<Connected> {
        let Some(sentinels) = &self.sentinels else {
            return Connected::open(self.server.clone()).await;
        };
        let master = sentinels.master().await?;
        let (address, mut server) = (master.address.clone(), self.server.clone());
        server.address = address.clone();
        let connecting = async {
            let mut connected = Connected::open(server).await?;
            let confirmer = (self.replication.connect(&connected.server, &address)).await?;
            (self
                .replication
                .look(&confirmer, sentinels.standing(&address)))
            .await?;
            connected.master = Some((master.clone(), confirmer));
            RedisResult::Ok(connected)
        };
        tokio::select! {
            connected = connecting => connected.map_err(|error| failure(format!("{address}: {error}"))),
            replaced = sentinels.replaced(&master) => Err(replaced),
        }
    }
}

impl State {
    fn is_up_on(&self, connected: &Connected) -> bool {
        matches!(self, Self::Up(up) if std::ptr::eq(&**up, connected))
    }
}

impl Connected {
    async fn open(mut server: Server) -> RedisResult<Self> {
        let commands = server.connect(answering_within(TIMEOUT)).await?;
        server.stay_with(&commands);
        Ok(Self {
            server,
            commands,
            subscription: None,
            master: None,
            since: Instant::now(),
        })
    }
}

pub(super) fn invocation(
    operation: &str,
    arguments: impl ToRedisArgs,
) -> ScriptInvocation<'static> {
    let mut invocation = LAYOUT.arg(operation);
    invocation.arg(arguments);
    invocation
}
