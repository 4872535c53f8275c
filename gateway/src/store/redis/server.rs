//! Connecting to one Redis server or one sentinel.
//!
//! The `redis` crate speaks the protocol. The socket is opened here, since the crate can't be given
//! a certificate verifier, nor be held to the address that it reached the first time.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ProtocolVersion, RedisConnectionInfo, RedisError, RedisResult};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixStream, lookup_host};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolward_outbound::race;

use super::tls::Tls;
use crate::config::Secret;

/// The timeout for connecting, and for each response.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub(super) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

#[derive(Clone)]
pub(super) struct Server {
    pub(super) address: Address,
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<Arc<Tls>>,
    /// The name that the certificate must have, if that is not the address's host.
    pub(super) tls_name: Option<String>,
}

/// Closed when dropped, even if the server hangs.
pub(super) struct Connection {
    pub(super) handle: MultiplexedConnection,
    peer: Option<SocketAddr>,
    _driver: AbortOnDropHandle<()>,
}

impl Server {
    pub(super) async fn connect(&self, settings: AsyncConnectionConfig) -> RedisResult<Connection> {
        let connected = timeout(TIMEOUT, Box::pin(self.open(settings))).await;
        connected.unwrap_or_else(|_| Err(failure("timed out while connecting")))
    }

    /// Each address of a name may be another server, and a replica's connections must share one.
    pub(super) fn stay_with(&mut self, connection: &Connection) {
        if let (Address::Tcp(host, _), Some(peer)) = (&mut self.address, connection.peer) {
            let name = std::mem::replace(host, peer.ip().to_string());
            self.tls_name.get_or_insert(name);
        }
    }

    async fn open(&self, settings: AsyncConnectionConfig) -> RedisResult<Connection> {
        let (host, port) = match &self.address {
            Address::Tcp(host, port) => (host, *port),
            Address::Unix(path) => {
                let socket = UnixStream::connect(path).await?;
                return self.log_in(socket, None, settings).await;
            }
        };
        let (socket, peer) = race(lookup_host((host.as_str(), port)).await?).await?;
        let peer = Some(peer);
        match &self.tls {
            None => self.log_in(socket, peer, settings).await,
            Some(tls) => {
                let name = self.tls_name.as_ref().unwrap_or(host);
                let socket = tls.connect(name, socket).await?;
                self.log_in(socket, peer, settings).await
            }
        }
    }

    async fn log_in(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Option<SocketAddr>,
        settings: AsyncConnectionConfig,
    ) -> RedisResult<Connection> {
        let (handle, driver) =
            MultiplexedConnection::new_with_config(&self.login, socket, settings).await?;
        Ok(Connection {
            handle,
            peer,
            _driver: AbortOnDropHandle::new(tokio::spawn(driver)),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

/// `base`, with the user and the password that are given in place of its own.
pub(super) fn login(
    base: RedisConnectionInfo,
    username: Option<&String>,
    password: Option<&Secret>,
) -> RedisConnectionInfo {
    // `CLIENT SETINFO` would be one more command for an ACL to allow.
    let mut login = (base.set_protocol(ProtocolVersion::RESP3)).set_skip_set_lib_name();
    if let Some(username) = username {
        login = login.set_username(username);
    }
    if let Some(password) = password {
        login = login.set_password(password.expose());
    }
    login
}

pub(super) fn answering_within(limit: Duration) -> AsyncConnectionConfig {
    AsyncConnectionConfig::new().set_response_timeout(Some(limit))
}

pub(super) fn failure(cause: impl Into<String>) -> RedisError {
    io::Error::other(cause.into()).into()
}
