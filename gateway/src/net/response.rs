//! A server's reply, read piece by piece.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::protocols::http::v1::common::header_value_content_length;
use pingora_core::upstreams::peer::HttpPeer;
use toolward_protocol::Gathered;

use super::SendError;
use super::inflate::Inflater;
use super::pool::Pool;
use crate::budget::Charge;

const WAIT_FOR_END: Duration = Duration::from_secs(1);

/// A server's reply. Its connection goes back to the pool when the body is read to the end, and
/// closes if the reply is dropped sooner.
pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    connection: Option<Connection>,
    /// Bytes that have been read and not yet returned. Keeping them here is what makes `chunk`
    /// cancel-safe.
    arrived: Bytes,
    /// A piece that was returned and then put back.
    unread: Bytes,
    inflater: Option<Box<Inflater>>,
}

pub(super) struct Connection {
    pub(super) session: Box<HttpSession>,
    pub(super) peer: Box<HttpPeer>,
    /// `None` if the connection is not to be used again.
    pub(super) pool: Option<Arc<Pool>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the reply broke off: {0}")]
    Broken(String),
}

impl Response {
    pub(super) async fn new(connection: Connection) -> Result<Self, SendError> {
        let head = connection.session.response_header();
        let head = head.ok_or_else(|| SendError::Unknown("the reply has no head".to_owned()))?;
        let mut response = Self {
            status: head.status,
            inflater: Inflater::of(&head.headers)
                .map_err(SendError::Unknown)?
                .map(Box::new),
            headers: head.headers.clone(),
            arrived: Bytes::new(),
            unread: Bytes::new(),
            connection: Some(connection),
        };
        response.release_if(Connection::has_read_all).await;
        Ok(response)
    }

    /// The rest of the body, if it is at most `limit` bytes once decompressed.
    pub(crate) async fn bytes(&mut self, limit: usize) -> Result<Bytes, ReadError> {
        self.bytes_charged(limit, None).await
    }

    /// Like [`Self::bytes`], but reads only as fast as `charge` finds room.
    pub(crate) async fn bytes_charged(
        &mut self,
        limit: usize,
        mut charge: Option<&mut Charge>,
    ) -> Result<Bytes, ReadError> {
        let declared = header_value_content_length(self.headers.get(CONTENT_LENGTH));
        let declared = declared.filter(|_| self.inflater.is_none()).unwrap_or(0);
        let mut body = Gathered::default();
        while let Some(piece) = self.chunk().await? {
            let length = declared.max(body.len() + piece.len());
            if length > limit {
                return Err(ReadError::TooLarge(limit));
            }
            if let Some(charge) = &mut charge {
                charge.reply(length).await;
            }
            body.push_piece(piece, declared);
        }
        Ok(body.join().into())
    }

    /// The next piece of the body, decompressed, and never empty. Cancel-safe.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        if !self.unread.is_empty() {
            return Ok(Some(std::mem::take(&mut self.unread)));
        }
        loop {
            while !self.arrived.is_empty() {
                let piece = match &mut self.inflater {
                    None => std::mem::take(&mut self.arrived),
                    Some(inflater) => inflater
                        .step(&mut self.arrived)
                        .map_err(|error| ReadError::Broken(error.to_string()))?,
                };
                if !piece.is_empty() {
                    return Ok(Some(piece));
                }
            }
            let Some(connection) = &mut self.connection else {
                return Ok(None);
            };
            match connection.session.read_response_body().await {
                Ok(Some(piece)) => {
                    self.arrived = piece;
                    self.release_if(Connection::has_read_all).await;
                }
                Ok(None) => self.release_if(|_| true).await,
                Err(error) => {
                    self.connection = None;
                    return Err(ReadError::Broken(describe(&error)));
                }
            }
        }
    }

    /// Has [`Self::chunk`] return this piece next.
    pub(crate) fn unread(&mut self, piece: Bytes) {
        self.unread = piece;
    }

    /// Gives up a reply that is about to end, such as an event stream after its last event. Unlike
    /// dropping the reply, this lets the connection be used again.
    pub(crate) fn release(mut self) {
        if self.connection.is_some() {
            let rest = async move { self.bytes(64 * 1024).await };
            tokio::spawn(tokio::time::timeout(WAIT_FOR_END, rest));
        }
    }

    async fn release_if(&mut self, done: fn(&mut Connection) -> bool) {
        if let Some(connection) = self.connection.take_if(done)
            && let Some(pool) = connection.pool
        {
            // Boxed, since this future holds a whole session, which would enlarge every reader's
            // future.
            Box::pin(pool.put(connection.session, &connection.peer)).await;
        }
    }
}

impl Connection {
    /// Only HTTP/1 can tell without another read: an HTTP/2 stream that was reset looks finished.
    fn has_read_all(&mut self) -> bool {
        self.session.as_http1().is_some() && self.session.response_done()
    }
}

/// An error without pingora's context, which may quote the bytes that the peer sent.
pub(super) fn describe(error: &pingora_core::Error) -> String {
    match error.root_cause().downcast_ref::<std::io::Error>() {
        Some(cause) => cause.to_string(),
        None => error.etype().as_str().to_owned(),
    }
}
