//! An upstream's response that is an event stream, read as fast as there is room for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use tokio::time::timeout;
use toolward_protocol::{Event, EventReader, Message, STREAM_END};

use super::SharedState;
use super::connection::Connection;
use super::failure::Failure;
use crate::budget::{Account, Charge};
use crate::net::Response;

pub(super) const EVENT_STREAM: HeaderValue = HeaderValue::from_static("text/event-stream");
const EVENT_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Events {
    response: Response,
    pub(super) reader: EventReader,
    unread: Bytes,
    ended: bool,
    /// The memory charge for the event that is being read.
    charge: Charge,
    /// Set on a stream that belongs to no client's call. Nothing else would end such a stream, so an
    /// event that holds a charge has this long to finish.
    event_timeout: Option<Duration>,
}

impl Events {
    /// `caller` is the account of the client whose call the stream answers.
    pub(super) fn new(response: Response, shared: &SharedState, caller: Option<Account>) -> Self {
        Self {
            response,
            reader: EventReader::new(shared.bounds.response),
            unread: Bytes::new(),
            ended: false,
            charge: caller.unwrap_or(shared.account).charge(),
            event_timeout: caller
                .is_none()
                .then_some(EVENT_TIMEOUT.min(shared.config.max_time)),
        }
    }

    /// Routes messages until the stream ends, or until the request that it belongs to is answered.
    pub(super) async fn relay(
        &mut self,
        connection: &Arc<Connection>,
        request: Option<u64>,
    ) -> Result<(), Failure> {
        while request.is_none_or(|id| connection.router.awaits(id))
            && let Some(event) = self.next().await?
        {
            // Outside a call, the router finds the account to charge.
            let charge = Some(self.charge.take()).filter(|_| self.event_timeout.is_none());
            if event.is_message() {
                let message = Message::parse(event.data, connection.shared.strictness());
                let message = message.map(|message| message.charged(charge));
                connection.receive(message, request).await;
            }
        }
        Ok(())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Event>, Failure> {
        let mut charged_since = None;
        loop {
            let event = (self.reader.next(&mut self.unread))
                .map_err(|error| Failure::BadAnswer(error.to_string()))?;
            if event.is_some() || self.ended {
                return Ok(event);
            }
            if self.reader.buffered() == 0 {
                // Only SSE comments have arrived.
                self.charge.take();
                charged_since = None;
            }
            let Some(event_timeout) = self.event_timeout.filter(|_| !self.charge.is_empty()) else {
                self.read().await?;
                continue;
            };
            let spent = charged_since.get_or_insert_with(Instant::now).elapsed();
            // Boxed, so that idle streams hold no room for a timer.
            Box::pin(timeout(event_timeout.saturating_sub(spent), self.read()))
                .await
                .map_err(|_| Failure::Lost("one event took too long to arrive".into()))??;
        }
    }

    pub(super) fn release(self) {
        self.response.release();
    }

    async fn read(&mut self) -> Result<(), Failure> {
        // Otherwise an idle stream would keep its last piece.
        self.unread = Bytes::new();
        let piece = self.response.chunk().await?;
        self.ended = piece.is_none();
        self.unread = piece.unwrap_or(STREAM_END);
        let buffered = self.reader.buffered() + self.unread.len();
        self.charge.reply(buffered).await;
        Ok(())
    }
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    is_labelled(response, &EVENT_STREAM)
}

pub(super) fn is_labelled(response: &Response, media_type: &HeaderValue) -> bool {
    let kind = response
        .headers
        .get(CONTENT_TYPE)
        .map(|kind| kind.as_bytes().to_ascii_lowercase());
    kind.is_some_and(|kind| kind.starts_with(media_type.as_bytes()))
}
