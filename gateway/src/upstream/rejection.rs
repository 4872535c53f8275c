//! An HTTP error from an upstream, and whether it means that the session is lost.
//!
//! The specification has a server answer 404 for a session that it doesn't know, and many answer
//! 400. But tools answer with both statuses too, after they have run. The body can't tell the two
//! apart, so the gateway pings the session: a lost session turns the ping away as it did the call.

use http::StatusCode;
use toolward_protocol::{Frame, METHOD_NOT_FOUND, Message};

use super::connection::Connection;
use super::failure::{Failure, PingRejected};
use crate::net::Response;

const LONGEST_BODY: usize = 64 << 10;

pub(super) struct Rejection {
    pub(super) status: StatusCode,
    /// The body, if it is a JSON-RPC error.
    pub(super) error: Option<Frame>,
    /// The body's words in lower case, without those that hold a digit, as ids and times do.
    words: String,
}

impl Rejection {
    pub(super) async fn read(connection: &Connection, mut response: Response) -> Self {
        let body = response.bytes(LONGEST_BODY).await.unwrap_or_default();
        let error = match Message::parse(body.to_vec(), connection.shared.strictness()) {
            Ok(Message::One(frame)) if frame.error().is_some() => Some(frame),
            _ => None,
        };
        let text = String::from_utf8_lossy(&body);
        let text = (error.as_ref()).map_or(&*text, |error| error.outcome().text());
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
        let words = words.filter(|word| !word.contains(char::is_numeric));
        Self {
            status: response.status,
            words: String::from_iter(words).to_lowercase(),
            error,
        }
    }

    /// The body, if it is the upstream's reply to the request with this id.
    pub(super) fn reply_to(&self, id: u64) -> Option<Frame> {
        self.error
            .clone()
            .filter(|error| error.id().as_u64() == Some(id))
    }

    /// Whether a ping is worth sending. `has_session` says that the upstream gave a session id.
    pub(super) fn may_be_about_session(&self, has_session: bool) -> bool {
        use StatusCode as S;
        matches!(self.status, S::BAD_REQUEST | S::NOT_FOUND | S::GONE)
            && (has_session || self.names_session())
    }

    /// Takes the response to a ping on the session of the request `id`. `Ok` means that the session
    /// is alive, so the rejection is the request's own answer.
    pub(super) async fn check_session(
        &self,
        connection: &Connection,
        id: u64,
        ping: Response,
    ) -> Result<(), Failure> {
        if ping.status.is_success() {
            ping.release();
            return Ok(());
        }
        let ping = Self::read(connection, ping).await;
        let is_unknown_method =
            ping.error.as_ref().and_then(Frame::error_code) == Some(METHOD_NOT_FOUND);
        if is_unknown_method || !ping.may_be_about_session(true) {
            return Ok(());
        }
        let is_alike = ping.status == self.status && ping.words == self.words;
        if is_alike && self.names_session() {
            return Err(Failure::Stale);
        }
        Err(Failure::PingRejected(PingRejected {
            status: self.status,
            reply: self.reply_to(id),
            is_alike,
        }))
    }

    fn names_session(&self) -> bool {
        self.words.contains("session") || self.words.contains("notinitialized")
    }
}

impl Connection {
    /// A `ping` whose reply nobody waits for.
    pub(super) fn ping(&self) -> Frame {
        Frame::request(&self.router.next_id().to_string(), "ping", "{}")
    }
}
