//! One request and its reply, over either version of HTTP.

use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use pingora_core::protocols::http::v1::common::{
    header_value_content_length, is_expect_continue_req,
};
use pingora_core::protocols::http::{ReusableHttpStream, ServerSession};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolward_protocol::Gathered;

use super::connection::LARGEST_HEAD;
use super::http2::STREAM_WINDOW;
use super::pending::PendingSlot;
use crate::budget::Charge;
use crate::cohort;

/// A client has this long to take each [`WRITE_PIECE`]: a slow client is served, a stalled client
/// is not.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const WRITE_PIECE: usize = 256 * 1024;
/// An unread body up to this size is thrown away to keep the connection.
const WORTH_DRAINING: usize = 64 * 1024;
/// How long an unread body is thrown away for. Closing on it at once would reset the connection,
/// and a client that is still sending would never read the refusal.
const LINGER: Duration = Duration::from_secs(10);
/// pingora's buffer for a body, and as much again that is kept of it.
const BODY_BUFFERS: usize = 128 * 1024;

pub(crate) struct Exchange {
    session: ServerSession,
    peer: SocketAddr,
    /// When the body must have arrived.
    deadline: Instant,
    stop: CancellationToken,
    slot: Option<Arc<PendingSlot>>,
    standing_headers: HeaderMap,
    reply: Reply,
}

#[derive(Clone, Copy, PartialEq)]
enum Reply {
    NotStarted,
    Open,
    Finished,
    /// The client left, or a write was dropped half-way.
    Broken,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the request is larger than the bound")]
    TooLarge,
    #[error("there is no room for the request")]
    NoRoom,
    #[error("the request's body did not arrive in time")]
    TimedOut,
    #[error("the request's body was cut short or badly framed")]
    Broken,
}

/// The client can't be written to any more.
#[derive(Debug, thiserror::Error)]
#[error("the client has gone")]
pub(crate) struct Gone;

impl Exchange {
    pub(super) fn new(
        session: ServerSession,
        peer: SocketAddr,
        deadline: Instant,
        stop: CancellationToken,
        slot: Option<Arc<PendingSlot>>,
    ) -> Self {
        Self {
            session,
            peer,
            deadline,
            stop,
            slot,
            standing_headers: HeaderMap::new(),
            reply: Reply::NotStarted,
        }
    }

    pub(crate) fn method(&self) -> &Method {
        &self.session.req_header().method
    }

    pub(crate) fn path(&self) -> &str {
        self.session.req_header().uri.path()
    }

    pub(crate) fn query(&self) -> Option<&str> {
        self.session.req_header().uri.query()
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        &self.session.req_header().headers
    }

    /// The host and port that the client asked for: `Host`, or HTTP/2's `:authority`.
    pub(crate) fn host(&self) -> Option<&str> {
        match self.session.req_header().uri.authority() {
            Some(authority) => Some(authority.as_str()),
            None => self.headers().get(HOST)?.to_str().ok(),
        }
    }

    pub(crate) fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Headers that go on the reply, whoever writes it.
    pub(crate) fn standing_headers(&mut self) -> &mut HeaderMap {
        &mut self.standing_headers
    }

    /// Takes the request out of the pending connections, since some other bound now counts it.
    fn leave_pending(&self) {
        self.slot.as_deref().inspect(|slot| slot.leave());
    }

    /// The whole body. A body whose declared length is over `limit` is refused unread. With no
    /// `charge`, the connection counts as pending meanwhile.
    pub(crate) async fn read_body(
        &mut self,
        limit: usize,
        mut charge: Option<&mut Charge>,
    ) -> Result<Bytes, BodyError> {
        let declared = self.declared_length().unwrap_or(0);
        if declared > limit {
            return Err(BodyError::TooLarge);
        }
        if let Some(charge) = &mut charge {
            let fields = self.headers().iter();
            let head = fields.map(|(name, value)| name.as_str().len() + value.len());
            if !charge.request(declared.max(head.sum())).await {
                return Err(BodyError::NoRoom);
            }
            self.leave_pending();
        } else {
            self.wait_as_pending();
        }
        let left = self.deadline.saturating_duration_since(Instant::now());
        let body = pin!(self.collect_body(limit, declared, charge));
        (timeout(left, body).await).unwrap_or(Err(BodyError::TimedOut))
    }

    /// Counts the request's buffers among the pending connections. Over HTTP/1, the head was
    /// counted as it arrived, and an unread body stays in the kernel.
    pub(super) fn wait_as_pending(&self) {
        let buffers = if self.session.is_http2() {
            let window = STREAM_WINDOW as usize;
            LARGEST_HEAD + self.declared_length().unwrap_or(window).min(window)
        } else {
            BODY_BUFFERS
        };
        self.slot.as_deref().inspect(|slot| slot.wait(buffers));
    }

    async fn collect_body(
        &mut self,
        limit: usize,
        declared: usize,
        mut charge: Option<&mut Charge>,
    ) -> Result<Bytes, BodyError> {
        let session = &mut self.session;
        if is_expect_continue_req(session.req_header()) {
            // Otherwise pingora takes `100 Continue` for an early reply, and turns keep-alive off.
            session.set_close_on_response_before_downstream_finish(false);
            session
                .write_continue_response()
                .await
                .map_err(|_| BodyError::Broken)?;
        }
        let mut body = Gathered::default();
        while let Some(piece) = session
            .read_request_body()
            .await
            .map_err(|_| BodyError::Broken)?
        {
            if piece.len() > limit - body.len() {
                return Err(BodyError::TooLarge);
            }
            let length = body.len() + piece.len();
            if (charge.as_mut()).is_some_and(|charge| !charge.try_request(length)) {
                return Err(BodyError::NoRoom);
            }
            body.push_piece(piece, declared);
        }
        Ok(body.join().into())
    }

    fn declared_length(&self) -> Option<usize> {
        header_value_content_length(self.headers().get(CONTENT_LENGTH))
    }

    /// Sends a whole reply. If the client has gone, there is nobody to tell.
    pub(crate) async fn respond(&mut self, status: StatusCode, headers: HeaderMap, body: Bytes) {
        self.respond_in_pieces(status, headers, [body]).await;
    }

    /// The same for a body in pieces, which are not copied into one.
    pub(crate) async fn respond_in_pieces(
        &mut self,
        status: StatusCode,
        mut headers: HeaderMap,
        pieces: impl AsRef<[Bytes]> + IntoIterator<Item = Bytes>,
    ) {
        if status != StatusCode::NO_CONTENT {
            let length: usize = pieces.as_ref().iter().map(Bytes::len).sum();
            headers.insert(CONTENT_LENGTH, length.into());
        }
        if self.write_head(status, headers).await.is_err() {
            return;
        }
        for piece in pieces {
            if self.write(piece).await.is_err() {
                return;
            }
        }
        // The system call is a stage by itself.
        cohort::next_stage().await;
        self.finish().await;
        cohort::next_stage().await;
    }

    /// Sends the head of a reply whose body follows through [`Self::write`]. Only for a caller who
    /// is signed in.
    pub(crate) async fn start_stream(
        &mut self,
        status: StatusCode,
        mut headers: HeaderMap,
    ) -> Result<(), Gone> {
        self.leave_pending();
        if self.session.req_header().version == Version::HTTP_11 {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        self.write_head(status, headers).await
    }

    async fn write_head(&mut self, status: StatusCode, headers: HeaderMap) -> Result<(), Gone> {
        let (mut head, ()) = http::Response::new(()).into_parts();
        head.status = status;
        head.headers = headers;
        head.headers.extend(self.standing_headers.drain());

        let drainable = self
            .declared_length()
            .is_some_and(|length| length <= WORTH_DRAINING)
            && !is_expect_continue_req(self.session.req_header());
        self.session
            .set_close_on_response_before_downstream_finish(!drainable);
        if self.stop.is_cancelled() {
            self.session.set_keepalive(None);
        }
        let write = pin!(self.session.write_response_header(Box::new(head.into())));
        self.reply
            .advance(Reply::NotStarted, write, Reply::Open)
            .await
    }

    /// Sends `data` at once. Not cancel-safe: dropping the future half-way ends the reply.
    pub(crate) async fn write(&mut self, mut data: Bytes) -> Result<(), Gone> {
        while !data.is_empty() && self.method() != Method::HEAD {
            let piece = data.split_to(data.len().min(WRITE_PIECE));
            let write = pin!(self.session.write_response_body(piece, false));
            self.reply.advance(Reply::Open, write, Reply::Open).await?;
        }
        Ok(())
    }

    /// Ends a stream. A stream that is still open when its handler returns is ended too.
    pub(crate) async fn finish(&mut self) {
        let write = pin!(self.session.finish_body());
        self.reply
            .advance(Reply::Open, write, Reply::Finished)
            .await
            .ok();
    }

    /// Resolves when the client has gone. Cancel-safe. What is unread of the body is thrown away.
    pub(crate) async fn closed(&mut self) {
        while self.reply != Reply::Broken {
            if self.session.read_body_or_idle(false).await.is_err() {
                self.reply = Reply::Broken;
            }
        }
    }

    /// The connection, if it can carry another request.
    pub(super) async fn conclude(mut self) -> Option<ReusableHttpStream> {
        self.settle().await?;
        timeout(WRITE_TIMEOUT, pin!(self.session.finish()))
            .await
            .ok()?
            .ok()?
    }

    /// Ends the reply, and throws away what is left of the request.
    pub(super) async fn settle(&mut self) -> Option<()> {
        self.finish().await;
        if self.reply != Reply::Finished {
            return None;
        }
        if !self.session.is_body_done() {
            self.wait_as_pending();
            let drain = timeout(LINGER, self.session.drain_request_body());
            self.stop.run_until_cancelled(drain).await?.ok()?.ok()?;
        }
        Some(())
    }
}

impl Reply {
    /// Runs `write` if the reply is at `from`. The reply counts as broken until the write has
    /// succeeded.
    async fn advance(
        &mut self,
        from: Self,
        write: Pin<&mut impl Future<Output = pingora_core::Result<()>>>,
        to: Self,
    ) -> Result<(), Gone> {
        if *self != from {
            return Err(Gone);
        }
        *self = Self::Broken;
        timeout(WRITE_TIMEOUT, write)
            .await
            .map_err(|_| Gone)?
            .map_err(|_| Gone)?;
        *self = to;
        Ok(())
    }
}
