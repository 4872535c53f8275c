//! Accepts connections, and hands each request on them to a [`Handler`].

use std::net::SocketAddr;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pingora_core::apps::ServerApp;
use pingora_core::listeners::tls::{self as listening_tls, TlsSettings};
use pingora_core::listeners::{L4BufferSettings, ListenerConfig};
use pingora_core::protocols::Stream;
use pingora_core::protocols::l4::stream::Stream as Socket;
use pingora_core::server::{Fds, ShutdownWatch};
use pingora_core::services::Service as _;
use pingora_core::services::listening::Service;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::Exchange;
use super::connection::Connection;
use super::drain::{self, Drain, QUIET, Traffic};
use super::pending::{PendingConnections, PendingSlot};
use super::tls::{self, TlsError};
use crate::config::Tls;

/// Lets a reply's head and a small body leave in one system call.
const WRITE_BUFFER: usize = 8 * 1024;
/// rustls takes a handshake message of up to this size.
const HANDSHAKE_BUFFERS: usize = 64 << 10;

/// Answers requests. A handler that returns without answering closes the connection.
pub(crate) trait Handler: Send + Sync + 'static {
    fn handle(&self, exchange: &mut Exchange) -> impl Future<Output = ()> + Send;
}

/// A bound socket. pingora would bind it in a task that panics unseen, so that is done here.
pub(crate) struct Listener {
    socket: std::net::TcpListener,
    /// A duplicate of `socket`, since pingora keeps the descriptor that it is given.
    spare: OwnedFd,
    address: SocketAddr,
    tls: Option<TlsSettings>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum BindError {
    #[error("cannot listen on {0}: {1}")]
    Socket(SocketAddr, std::io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl Listener {
    /// Binds `address`, unless an older process has handed over its socket for that address.
    pub(crate) fn bind(
        address: SocketAddr,
        inherited: Option<OwnedFd>,
        tls: Option<Tls>,
    ) -> Result<Self, BindError> {
        let tls = tls.map(tls::server_settings).transpose()?;
        let socket =
            inherited.map_or_else(|| std::net::TcpListener::bind(address), |fd| Ok(fd.into()));
        let listener = socket.and_then(|socket| {
            socket.set_nonblocking(true)?;
            Ok(Self {
                address: socket.local_addr()?,
                spare: socket.try_clone()?.into(),
                socket,
                tls,
            })
        });
        listener.map_err(|error| BindError::Socket(address, error))
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// A duplicate of the socket, for a successor. The port stays open for as long as the duplicate
    /// does.
    pub(crate) fn share(&self) -> std::io::Result<OwnedFd> {
        self.spare.try_clone()
    }

    /// Serves until `stop` resolves. The listener then accepts nothing more, answers what still
    /// comes on the open connections, and returns when they have closed.
    ///
    /// A TLS handshake has `read_timeout` to finish, and so have a request's head and body together.
    pub(crate) async fn serve<H: Handler>(
        self,
        handler: Arc<H>,
        read_timeout: Duration,
        stop: impl Future<Output = Drain>,
    ) {
        let name = self.address.to_string();
        let (closed, all_gone) = (CancellationToken::new(), CancellationToken::new());
        let connections = TaskTracker::new();
        let acceptor = Acceptor {
            handler,
            read_timeout,
            closed: closed.clone(),
            connections: connections.clone(),
            traffic: Arc::default(),
            pending: Arc::default(),
            streams: Arc::default(),
            tls: self.tls.map(TlsSettings::build),
            _in_use: all_gone.clone().drop_guard(),
        };
        let endpoint = ListenerConfig::tcp(&name).l4_buffer(L4BufferSettings::new(0, WRITE_BUFFER));
        let mut service = Service::new(name.clone(), acceptor);
        service.add_listener(endpoint);
        let mut sockets = Fds::new();
        sockets.add(name, self.socket.into_raw_fd());

        let (stopping, stopped) = watch::channel(false);
        tokio::join!(
            service.start_service(Some(Arc::new(sockets.into())), stopped, 1),
            async {
                if stop.await == Drain::Closing {
                    drain::empty_backlog(&self.spare).await;
                }
                stopping.send_replace(true);
            }
        );
        drop((service, self.spare));
        closed.cancel();
        connections.close();
        // A connection is counted only after its TLS handshake, and a stalled handshake isn't
        // waited for.
        let counted = async {
            sleep(QUIET).await;
            connections.wait().await;
        };
        all_gone.run_until_cancelled(counted).await;
    }
}

struct Acceptor<H> {
    handler: Arc<H>,
    read_timeout: Duration,
    closed: CancellationToken,
    connections: TaskTracker,
    traffic: Arc<Traffic>,
    pending: Arc<PendingConnections>,
    streams: Arc<PendingConnections>,
    tls: Option<listening_tls::Acceptor>,
    /// pingora holds the acceptor for each connection from the moment that it accepts it.
    _in_use: DropGuard,
}

impl<H> Acceptor<H> {
    /// pingora would do the TLS handshake itself, but with any number of clients at once, for a
    /// minute each.
    async fn secure(
        &self,
        tls: &listening_tls::Acceptor,
        stream: Stream,
        slot: &PendingSlot,
    ) -> Option<Stream> {
        let socket = stream.into_any().downcast::<Socket>().ok()?;
        slot.wait(HANDSHAKE_BUFFERS);
        tokio::select! {
            biased;
            secured = timeout(self.read_timeout, tls.tls_handshake(*socket)) => {
                let failed = |error: &_| tracing::debug!(%error, "a TLS handshake failed");
                Some(Box::new(secured.ok()?.inspect_err(failed).ok()?))
            }
            () = slot.evicted() => None,
        }
    }
}

#[async_trait]
impl<H: Handler> ServerApp for Acceptor<H> {
    async fn process_new(self: &Arc<Self>, stream: Stream, _: &ShutdownWatch) -> Option<Stream> {
        let slot = Arc::new(PendingSlot::new(&self.pending));
        let stream = match &self.tls {
            Some(tls) => Box::pin(self.secure(tls, stream, &slot)).await?,
            None => stream,
        };
        let _open = self.connections.token();
        let connection = Connection {
            handler: Arc::clone(&self.handler),
            peer: *stream.get_socket_digest()?.peer_addr()?.as_inet()?,
            read_timeout: self.read_timeout,
            closed: self.closed.child_token(),
            traffic: self.traffic.clone(),
            slot,
            streams: self.streams.clone(),
        };
        connection.serve(stream).await;
        None
    }
}
