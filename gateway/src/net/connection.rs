//! One client's connection: its requests in turn, and the waits between them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use http::StatusCode;
use memchr::memchr_iter;
use pingora_core::protocols::http::{ReusableHttpStream, ServerSession};
use pingora_core::protocols::{ALPN, Stream};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::drain::{QUIET, Traffic};
use super::pending::{PendingConnections, PendingSlot};
use super::{Exchange, Handler, http2};
use crate::cohort;

/// Longer than the 60 s that load balancers keep a connection, so that they close first.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(75);
const FIRST_READ: usize = 4 << 10;
/// pingora's limit for HTTP/2. For HTTP/1, pingora would accept a mebibyte.
pub(super) const LARGEST_HEAD: usize = 64 << 10;

const TOO_SLOW: (StatusCode, &str) = (
    StatusCode::REQUEST_TIMEOUT,
    "The request's headers did not arrive in time (bounds.read_timeout).\n",
);
pub(super) const CROWDED: (StatusCode, &str) = (
    StatusCode::REQUEST_TIMEOUT,
    "Too many connections are waiting, and this one has waited longest.\n",
);
const TOO_LARGE: (StatusCode, &str) = (
    StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
    "The request's headers are larger than 64 KiB.\n",
);

pub(super) struct Connection<H> {
    pub(super) handler: Arc<H>,
    pub(super) peer: SocketAddr,
    pub(super) read_timeout: Duration,
    /// Cancelled once the listener has closed.
    pub(super) closed: CancellationToken,
    pub(super) traffic: Arc<Traffic>,
    pub(super) slot: Arc<PendingSlot>,
    /// The pending set for this connection's requests, if it speaks HTTP/2.
    pub(super) streams: Arc<PendingConnections>,
}

impl<H: Handler> Connection<H> {
    pub(super) async fn serve(self, stream: Stream) {
        if matches!(stream.selected_alpn_proto(), Some(ALPN::H2)) {
            return Box::pin(http2::serve(self, stream)).await;
        }
        tokio::select! {
            // Polled first, so that an evicted connection can say why it closes, or find that its
            // request has come.
            biased;
            _ = self.serve_http1(stream) => {}
            () = self.slot.evicted() => {}
        }
    }

    /// The head is gathered here, since pingora's timeout applies to each read and not to the whole
    /// head.
    async fn serve_http1(&self, mut stream: Stream) -> Option<()> {
        let (mut accepted, mut pipelined) = (Some(Instant::now()), None);
        self.slot.wait(0);
        loop {
            let mut head = pipelined.unwrap_or_else(|| BytesMut::with_capacity(FIRST_READ));
            if head.is_empty() {
                let idle_timeout = accepted.map_or(KEEP_ALIVE, |_| self.read_timeout);
                tokio::select! {
                    biased;
                    read = stream.read_buf(&mut head) => read.ok().filter(|read| *read > 0)?,
                    () = self.idle_for(idle_timeout) => return None,
                };
            }
            let deadline =
                (accepted.take().unwrap_or_else(Instant::now)).checked_add(self.read_timeout)?;
            if !is_whole(&head) {
                Box::pin(self.finish_head(&mut stream, &mut head, deadline)).await?;
            }
            self.next_stage().await;
            let mut session = ServerSession::new_http1(stream);
            session.set_pipelined_prefix(head);
            (stream, pipelined) = Box::pin(self.answer(session, deadline)).await?.into_parts();
        }
    }

    /// A pending connection doesn't yield, since it could be evicted before it runs again.
    async fn next_stage(&self) {
        if !self.slot.is_waiting() {
            cohort::next_stage().await;
        }
    }

    /// Resolves when an idle connection is to close. A connection that is soon used again costs one
    /// timer.
    async fn idle_for(&self, idle_timeout: Duration) {
        let since = Instant::now();
        sleep(QUIET.min(idle_timeout)).await;
        self.slot.wait(0);
        let rest = timeout(idle_timeout.saturating_sub(QUIET), self.may_close(since));
        rest.await.ok();
    }

    pub(super) async fn may_close(&self, idle_since: Instant) {
        self.closed.cancelled().await;
        self.traffic.until_quiet(idle_since).await;
    }

    async fn finish_head(
        &self,
        stream: &mut Stream,
        head: &mut BytesMut,
        deadline: Instant,
    ) -> Option<()> {
        let (status, text) = loop {
            if head.len() >= LARGEST_HEAD {
                break TOO_LARGE;
            }
            self.slot.wait(head.capacity());
            tokio::select! {
                biased;
                read = timeout_at(deadline.into(), stream.read_buf(head)) => match read {
                    Ok(read) => read.ok().filter(|read| *read > 0)?,
                    Err(_) => break TOO_SLOW,
                },
                () = self.slot.evicted() => break CROWDED,
            };
            if is_whole(head) {
                return Some(());
            }
        };
        let length = text.len();
        let reply = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n\r\n{text}"
        );
        let refuse = async {
            stream.write_all(reply.as_bytes()).await?;
            stream.shutdown().await?;
            // Closing on unread bytes would reset the connection, and lose the reply.
            io::copy(stream, &mut io::sink()).await
        };
        timeout(QUIET, refuse).await.ok();
        None
    }

    /// The connection, if it can carry another request.
    async fn answer(
        &self,
        mut session: ServerSession,
        deadline: Instant,
    ) -> Option<ReusableHttpStream> {
        session.set_read_timeout(None);
        session.set_pipelining_enabled(true);
        // pingora's error quotes the request, credentials and all, so it stays out of the log.
        let left = deadline.saturating_duration_since(Instant::now());
        let head = timeout(left, pin!(session.read_request())).await;
        if !matches!(head, Ok(Ok(true))) {
            timeout(QUIET, session.respond_error(400)).await.ok();
            return None;
        }
        self.next_stage().await;
        let (stop, slot) = (self.closed.clone(), Some(self.slot.clone()));
        let mut exchange = Exchange::new(session, self.peer, deadline, stop, slot);
        let running = self.traffic.begin(Instant::now());
        self.handler.handle(&mut exchange).await;
        drop(running);
        exchange.conclude().await
    }
}

/// Whether pingora can tell, with no more reading, whether `head` is a valid request head.
fn is_whole(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let is_blank_line = |at: usize| matches!(head[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]);
    head.first().is_some_and(|first| !first.is_ascii_graphic())
        || memchr_iter(b'\n', head).any(is_blank_line)
}
