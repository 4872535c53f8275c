//! Whether an upstream's response is JSON or an event stream. Servers and proxies mislabel both, so
//! the body's first character decides, and `Content-Type` only where that leaves a doubt.

use bytes::Buf;
use http::header::CONTENT_TYPE;

use super::events::is_event_stream;
use super::failure::Failure;
use crate::net::Response;

/// What a line of an event stream may begin with.
const FIELDS: [&[u8]; 5] = [b":", b"data:", b"event:", b"id:", b"retry:"];

#[derive(PartialEq)]
pub(super) enum Body {
    Json,
    Events,
}

impl Body {
    /// Waits for the body's start, and leaves it to be read.
    pub(super) async fn of(response: &mut Response) -> Result<Self, Failure> {
        while let Some(mut piece) = response.chunk().await? {
            let Some(start) = piece.iter().position(|byte| !is_blank(*byte)) else {
                continue;
            };
            piece.advance(start);
            let body = Self::starting(&piece, is_event_stream(response));
            response.unread(piece);
            return body.ok_or_else(|| not_mcp(response));
        }
        Err(Failure::NoReply(format!(
            "it answered HTTP {} with an empty body",
            response.status
        )))
    }

    pub(super) fn starting(start: &[u8], is_labelled_events: bool) -> Option<Self> {
        let is_field = |field: &&[u8]| field.iter().zip(start).all(|(one, other)| one == other);
        match start.iter().find(|byte| !is_blank(**byte))? {
            b'{' | b'[' => Some(Self::Json),
            b'<' => None,
            _ => (is_labelled_events || FIELDS.iter().any(is_field)).then_some(Self::Events),
        }
    }
}

pub(super) fn not_mcp(response: &Response) -> Failure {
    let label = response.headers.get(CONTENT_TYPE);
    let label = label.and_then(|label| label.to_str().ok());
    Failure::NoReply(format!(
        "it answered HTTP {} with a body that is not MCP (Content-Type: {:.80})",
        response.status,
        label.unwrap_or("none")
    ))
}

/// White space, and the bytes of a byte-order mark.
fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(&byte)
}
