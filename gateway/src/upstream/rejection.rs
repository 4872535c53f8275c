//! An HTTP error from an upstream, and whether it means that the session is lost.
//!
//! The specification has a server answer 404 for a session that it doesn't know, and many answer
//! 400. But tools answer with both statuses too, after they have run. The body can't tell the two
//! apart, so the gateway pings the session: a lost session turns the ping away as it did the call.

use http::StatusCode;
use toolward_protocol::{Frame, Message};

use super::connection::Connection;
use crate::net::Response;

const LONGEST_BODY: usize = 64 << 10;
const METHOD_NOT_FOUND: i64 = -32601;

pub(super) struct Rejection {
    pub(super) status: StatusCode,
    /// The body, if it is a JSON-RPC error.
    pub(super) error: Option<Frame>,
    /// The body's letters in lower case, which leaves out ids and times.
    words: String,
}

impl Rejection {
    pub(super) async fn read(connection: &Connection, mut response: Response) -> Self {
        let body = response.bytes(LONGEST_BODY).await.unwrap_or_default();
        let error = match Message::parse(body.to_vec(), connection.shared.strictness()) {
            Ok(Message::One(frame)) if frame.error().is_some() => Some(frame),
            _ => None,
        };
        let text = (error.as_ref()).map_or(&body[..], |error| error.outcome().text().as_bytes());
        let letters = text.iter().filter(|byte| byte.is_ascii_alphabetic());
        Self {
            status: response.status,
            words: letters
                .map(|byte| char::from(byte.to_ascii_lowercase()))
                .collect(),
            error,
        }
    }

    /// Whether a ping is worth sending. `has_session` says that the upstream gave a session id.
    pub(super) fn may_be_about_session(&self, has_session: bool) -> bool {
        use StatusCode as S;
        matches!(self.status, S::BAD_REQUEST | S::NOT_FOUND | S::GONE)
            && (has_session || self.names_session())
    }

    /// Takes the response to a ping on the same session. Says whether that proves that the upstream
    /// turned the first request away unread.
    pub(super) async fn is_confirmed_by(&self, connection: &Connection, ping: Response) -> bool {
        if ping.status.is_success() {
            ping.release();
            return false;
        }
        let ping = Self::read(connection, ping).await;
        if ping.error.as_ref().and_then(Frame::error_code) == Some(METHOD_NOT_FOUND) {
            return false;
        }
        let is_alike = ping.status == self.status
            && (ping.words == self.words || ping.names_session() && self.names_session());
        if !is_alike && ping.status == StatusCode::NOT_FOUND {
            // The request may have run and ended the session, so only later ones get a new session.
            connection.broke("the upstream no longer knows a session");
        }
        is_alike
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
