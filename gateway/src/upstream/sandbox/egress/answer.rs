//! What the proxy itself says to a child.

use http::StatusCode;

use crate::config::Endpoint;
use crate::text::printable;

pub(super) const TUNNEL_OPEN: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// Why a request was not carried out.
#[derive(Debug)]
pub(super) struct Answer {
    status: StatusCode,
    text: String,
}

impl Answer {
    pub(super) fn new(status: StatusCode, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { status, text }
    }

    pub(super) fn bad_request(text: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub(super) fn refused(endpoint: &Endpoint, reason: &str) -> Self {
        let text = format!("the sandbox refused a connection to {endpoint}: {reason}");
        Self::new(StatusCode::FORBIDDEN, text)
    }

    pub(super) fn unreachable(endpoint: &Endpoint, cause: &str) -> Self {
        let text = format!("cannot reach {endpoint}: {cause}");
        Self::new(StatusCode::BAD_GATEWAY, text)
    }

    pub(super) fn too_slow() -> Self {
        Self::new(
            StatusCode::REQUEST_TIMEOUT,
            "the request's head came too slowly",
        )
    }

    pub(super) fn no_memory() -> Self {
        let text = "the gateway has no memory to spare for another connection";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, text)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        self.with_headers(&[])
    }

    /// `more` is whole header lines.
    pub(super) fn with_headers(&self, more: &[u8]) -> Vec<u8> {
        let body = format!("toolward: {}\n", printable(&self.text));
        let head = format!(
            "HTTP/1.1 {}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n\
             Connection: close\r\n",
            self.status,
            body.len()
        );
        [head.as_bytes(), more, b"\r\n", body.as_bytes()].concat()
    }
}
