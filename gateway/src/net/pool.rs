//! Open connections to servers.
//!
//! pingora connects, and pools the HTTP/2 connections. Its pool for HTTP/1 starts a task and makes
//! a system call for every request, so HTTP/1 connections are pooled here.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use pingora_core::connectors::ConnectorOptions;
use pingora_core::connectors::http::Connector;
use pingora_core::protocols::Stream;
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::upstreams::peer::{HttpPeer, Peer};
use tokio::io::AsyncReadExt;
use tokio::task::unconstrained;

/// Node and uvicorn close an idle connection after 5 s. A call sent at that moment is lost with its
/// outcome unknown, and can't be retried, so the pool closes the connection first.
const HTTP1_IDLE: Duration = Duration::from_secs(4);
const HTTP2_IDLE: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(1);
const MOST_IDLE: usize = 256;

pub(super) struct Pool {
    connector: Connector,
    /// Idle HTTP/1 connections by peer, the latest last. A task sweeps the map for as long as it
    /// isn't empty.
    idle: Mutex<HashMap<u64, Vec<(Stream, Instant)>>>,
}

pub(super) enum Line {
    Http1(Stream),
    Http2(Box<HttpSession>),
}

impl Pool {
    pub(super) fn new(with_system_roots: bool) -> Arc<Self> {
        let mut options = ConnectorOptions::new(MOST_IDLE);
        // Naming a file is the only way to keep pingora from loading the system's roots.
        options.ca_file = (!with_system_roots).then(|| "/dev/null".to_owned());
        Arc::new(Self {
            connector: Connector::new(Some(options)),
            idle: Mutex::default(),
        })
    }

    pub(super) async fn take(&self, peer: &HttpPeer) -> pingora_core::Result<Line> {
        let key = peer.reuse_hash();
        let latest = || self.idle.lock().get_mut(&key)?.pop();
        while let Some((mut stream, since)) = latest() {
            if since.elapsed() < HTTP1_IDLE && is_silent(&mut stream) {
                return Ok(Line::Http1(stream));
            }
        }
        // Boxed, so that requests which find a connection don't carry this future's size.
        let (session, _) = Box::pin(self.connector.get_http_session(peer)).await?;
        Ok(match session {
            HttpSession::H1(session) => Line::Http1(session.into_inner()),
            session => Line::Http2(Box::new(session)),
        })
    }

    pub(super) async fn put(self: &Arc<Self>, session: Box<HttpSession>, peer: &HttpPeer) {
        let HttpSession::H1(mut session) = *session else {
            let release = (self.connector).release_http_session(*session, peer, Some(HTTP2_IDLE));
            return Box::pin(release).await;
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
