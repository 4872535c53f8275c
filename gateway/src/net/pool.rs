//! Open connections to servers.
//!
//! pingora pools the HTTP/2 connections. Its pool for HTTP/1 starts a task and makes
//! a system call for every request, so HTTP/1 connections are pooled here.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use pingora_core::connectors::ConnectorOptions;
use pingora_core::connectors::http::v2::{Connector, H2HandshakeSettings, handshake};
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::protocols::{ALPN, Stream};
use pingora_core::upstreams::peer::{HttpPeer, Peer};
use tokio::io::AsyncReadExt;
use tokio::task::unconstrained;

use super::http2;
use super::response::describe;

/// Node and uvicorn close an idle connection after 5 s. A call sent at that moment is lost with its
/// outcome unknown, and can't be retried, so the pool closes the connection first.
const HTTP1_IDLE: Duration = Duration::from_secs(4);
const HTTP2_IDLE: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(1);
const MOST_IDLE: usize = 256;

pub(super) struct Pool {
    /// Only its pools are used: it makes no connection.
    http2: Connector,
    /// Idle HTTP/1 connections by peer, the latest last. A task sweeps the map for as long as it
    /// isn't empty.
    idle: Mutex<HashMap<u64, Vec<(Stream, Instant)>>>,
}

pub(super) enum Line {
    Http1(Stream),
    Http2(Box<HttpSession>),
}

impl Pool {
    pub(super) fn new() -> Arc<Self> {
        let mut options = ConnectorOptions::new(MOST_IDLE);
        // Naming a file is the only way to keep pingora from loading the system's roots.
        options.ca_file = Some("/dev/null".to_owned());
        Arc::new(Self {
            http2: Connector::new(Some(options)),
            idle: Mutex::default(),
        })
    }

    pub(super) async fn take(&self, peer: &HttpPeer) -> Option<Line> {
        let key = peer.reuse_hash();
        let latest = || self.idle.lock().get_mut(&key)?.pop();
        while let Some((mut stream, since)) = latest() {
            if since.elapsed() < HTTP1_IDLE && is_silent(&mut stream) {
                return Some(Line::Http1(stream));
            }
        }
        if !peer.is_tls() {
            return None;
        }
        // Boxed, so that requests over HTTP/1 don't carry this future's size.
        let reused = Box::pin(self.http2.reused_http_session(peer)).await;
        Some(Line::Http2(Box::new(HttpSession::H2(reused.ok()??))))
    }

    /// Starts the version of HTTP that a new connection's server chose.
    pub(super) async fn adopt(&self, stream: Stream, peer: &HttpPeer) -> Result<Line, String> {
        if !matches!(stream.selected_alpn_proto(), Some(ALPN::H2)) {
            return Ok(Line::Http1(stream));
        }
        let mut settings = H2HandshakeSettings::new();
        settings.max_streams = http2::STREAMS as usize;
        settings.stream_window_size = Some(http2::STREAM_WINDOW);
        settings.connection_window_size = Some(http2::CONNECTION_WINDOW);
        let connection = (handshake(stream, settings).await).map_err(|error| describe(&error))?;
        let session = (connection.spawn_stream().await).map_err(|error| describe(&error))?;
        let session = session.ok_or("it takes no request over HTTP/2")?;
        if connection.more_streams_allowed() {
            (self.http2.in_use_pool()).insert(peer.reuse_hash(), connection);
        }
        Ok(Line::Http2(Box::new(HttpSession::H2(session))))
    }

    pub(super) async fn put(self: &Arc<Self>, session: Box<HttpSession>, peer: &HttpPeer) {
        let mut session = match *session {
            HttpSession::H1(session) => session,
            HttpSession::H2(session) => {
                return (self.http2).release_http_session(session, peer, Some(HTTP2_IDLE));
            }
            HttpSession::Custom(()) => return,
        };
        session.respect_keepalive();
        let Some(stream) = session.reuse().await else {
            return;
        };
        let mut idle = self.idle.lock();
        if idle.is_empty() {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        let streams = idle.entry(peer.reuse_hash()).or_default();
        if streams.len() < MOST_IDLE {
            streams.push((stream, Instant::now()));
        }
    }
}

/// Whether the server has neither closed the connection nor sent anything unsolicited.
fn is_silent(stream: &mut Stream) -> bool {
    unconstrained(stream.read(&mut [0]))
        .now_or_never()
        .is_none()
}

async fn sweep(pool: Weak<Pool>) -> Option<()> {
    loop {
        tokio::time::sleep(SWEEP).await;
        let pool = pool.upgrade()?;
        let mut idle = pool.idle.lock();
        idle.retain(|_, streams| {
            streams.retain(|(_, since)| since.elapsed() < HTTP1_IDLE);
            !streams.is_empty()
        });
        if idle.is_empty() {
            return None;
        }
    }
}
