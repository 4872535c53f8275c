//! A client's connection over HTTP/2, whose requests run side by side.
//!
//! Each request counts as pending, as an HTTP/1 connection does, but in a set apart from the
//! connections. A stream costs its sender next to nothing, so in a shared set a few connections'
//! streams could evict every other connection.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use http::HeaderMap;
use parking_lot::Mutex;
use pingora_core::apps::{HttpServerApp, HttpServerOptions, ReusedHttpStream, ServerApp};
use pingora_core::protocols::Stream;
use pingora_core::protocols::http::ServerSession;
use pingora_core::protocols::http::v2::server::{H2Options, default_h2_options};
use pingora_core::server::ShutdownWatch;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::connection::{CROWDED, Connection, KEEP_ALIVE};
use super::drain::QUIET;
use super::pending::PendingSlot;
use super::{Exchange, Handler};

/// These limits apply to connections to servers too. A stream that isn't being read keeps up to a
/// window in memory, and a connection has room for all of them, so that no stream holds up another.
pub(super) const STREAMS: u32 = 100;
pub(super) const STREAM_WINDOW: u32 = 256 << 10;
pub(super) const CONNECTION_WINDOW: u32 = STREAMS * STREAM_WINDOW;
const BUFFERS: usize = 64 << 10;

struct Http2<H> {
    connection: Connection<H>,
    options: HttpServerOptions,
    used: AtomicBool,
    /// While there are no requests, the connection counts as pending.
    requests: Mutex<usize>,
}

pub(super) async fn serve<H: Handler>(connection: Connection<H>, stream: Stream) {
    connection.slot.wait(BUFFERS);
    let mut options = HttpServerOptions::default();
    options.h2_idle_timeout = Some(KEEP_ALIVE);
    let http2 = Arc::new(Http2 {
        connection,
        options,
        used: AtomicBool::new(false),
        requests: Mutex::new(0),
    });
    let (go_away, going) = watch::channel(false);
    let stopping = async {
        http2.connection.closed.cancelled().await;
        go_away.send_replace(true);
        pending().await
    };
    tokio::select! {
        _ = http2.process_new(stream, &going) => {}
        () = http2.never_used() => {}
        () = http2.evicted(&go_away) => {}
        () = stopping => {}
    }
}

impl<H: Handler> Http2<H> {
    /// pingora waits for the preface for ever.
    async fn never_used(&self) {
        let closing = self.connection.may_close(Instant::now());
        timeout(self.connection.read_timeout, closing).await.ok();
        if self.used.load(Ordering::Relaxed) {
            pending().await
        }
    }

    /// A GOAWAY comes first (RFC 9113 §6.8), so a request that is on its way is still served.
    async fn evicted(&self, go_away: &watch::Sender<bool>) {
        loop {
            self.connection.slot.evicted().await;
            go_away.send_replace(true);
            sleep(QUIET).await;
            if self.connection.slot.is_waiting() {
                return;
            }
        }
    }

    async fn answer(&self, session: ServerSession) -> Option<()> {
        let connection = &self.connection;
        let deadline = Instant::now().checked_add(connection.read_timeout)?;
        let slot = Arc::new(PendingSlot::new(&connection.streams));
        let (peer, stop) = (connection.peer, connection.closed.clone());
        let mut exchange = Exchange::new(session, peer, deadline, stop, Some(slot.clone()));
        exchange.wait_as_pending();
        let serving = async {
            let running = connection.traffic.begin(Instant::now());
            connection.handler.handle(&mut exchange).await;
            drop(running);
            exchange.settle().await
        };
        tokio::select! {
            biased;
            settled = serving => return settled,
            () = slot.evicted() => {}
        }
        let (status, text) = CROWDED;
        let refuse = exchange.respond(status, HeaderMap::new(), text.into());
        timeout(QUIET, refuse).await.ok()
    }
}

#[async_trait]
impl<H: Handler> HttpServerApp for Http2<H> {
    async fn process_new_http(
        self: &Arc<Self>,
        mut session: ServerSession,
        _: &ShutdownWatch,
    ) -> Option<ReusedHttpStream> {
        self.used.store(true, Ordering::Relaxed);
        *self.requests.lock() += 1;
        self.connection.slot.leave();

        session.set_read_timeout(None);
        self.answer(session).await;

        let mut requests = self.requests.lock();
        *requests -= 1;
        if *requests == 0 {
            self.connection.slot.wait(BUFFERS);
        }
        None
    }

    fn h2_options(&self) -> Option<H2Options> {
        let mut options = default_h2_options();
        options.max_concurrent_streams(STREAMS);
        options.initial_window_size(STREAM_WINDOW);
        options.initial_connection_window_size(CONNECTION_WINDOW);
        Some(options)
    }

    fn server_options(&self) -> Option<&HttpServerOptions> {
        Some(&self.options)
    }
}
