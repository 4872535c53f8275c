//! What an upstream's HTTP error status means for the client whose request met it.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

use super::refusal::Category;
use super::{Edit, Frame, Json, Sent};

/// It is kept without a charge to the memory budget.
const LONGEST_ERROR: usize = 64 << 10;

/// An upstream answered with a status other than success, or refused a handshake or a list.
#[derive(Debug, Clone)]
pub struct ErrorStatus {
    pub status: StatusCode,
    /// The upstream's `Retry-After`.
    pub wait: Option<Duration>,
    pub effect: Effect,
    /// For the operator.
    pub cause: String,
    /// The JSON-RPC error in the body, which no client is shown as it is.
    undelivered: Option<Frame>,
    /// That error's object, as JSON text, once the policy has passed it.
    delivered: Option<String>,
}

/// What became of the client's request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The upstream turned it away unread.
    NotRun,
    /// The upstream turned it away unread, since its `Mcp-*` headers don't suit the tool's definition.
    HeaderMismatch,
    /// It was never sent: the status answered a handshake or a list that had to come first.
    NotSent,
    /// It may have run, but it only reads.
    Harmless,
    Unknown,
}

impl ErrorStatus {
    pub fn new(
        status: StatusCode,
        wait: Option<Duration>,
        error: Option<Frame>,
        cause: String,
    ) -> Self {
        // The statuses whose definitions say that the server did not act on the request (RFC 9110
        // §15, RFC 6585, RFC 8470). Any other status may come from a tool that has run.
        let effect = match status.as_u16() {
            307 | 308 | 401 | 405 | 407 | 408 | 411 | 413 | 414 | 415 | 421 | 425 | 429 | 431 => {
                Effect::NotRun
            }
            _ => Effect::Unknown,
        };
        Self {
            status,
            wait,
            effect,
            cause,
            undelivered: error,
            delivered: None,
        }
    }

    /// For a JSON-RPC error that came, with no status of its own, in reply to a handshake or a list.
    pub fn in_reply(error: Frame, cause: String) -> Box<Self> {
        let mut refused = Self::new(StatusCode::OK, None, Some(error.uncharged()), cause);
        refused.effect = Effect::NotSent;
        refused.drop_error_over(LONGEST_ERROR);
        Box::new(refused)
    }

    /// Drops the upstream's error if it is longer than `bytes`. Cutting it could hide a secret from `redact`.
    pub fn drop_error_over(&mut self, bytes: usize) {
        self.undelivered.take_if(|error| error.text().len() > bytes);
    }

    pub fn sent(&self) -> Sent {
        match self.effect {
            Effect::NotRun | Effect::HeaderMismatch | Effect::NotSent => Sent::No,
            // A server error may come from a proxy on the way.
            _ if self.status.is_server_error() => Sent::Unknown,
            _ => Sent::Yes,
        }
    }

    /// Only `pipeline::deliver` may take the upstream's error, which `clippy.toml` enforces.
    pub fn take_undelivered(&mut self) -> Option<Frame> {
        self.undelivered.take()
    }

    /// `error` is a JSON-RPC error object that the client may see.
    pub fn show(&mut self, error: String) {
        self.delivered = Some(error);
    }

    /// The upstream's own reply, with what the status adds to it in the error's `data`.
    pub fn annotate(&self, reply: &Frame) -> Frame {
        let error = reply.outcome();
        let data = error.get("data").filter(|data| !data.is_null());
        if data.is_some_and(|data| !data.is_object()) {
            return reply.clone();
        }
        let data = data.unwrap_or(Json::EMPTY);
        let added = [
            ("category", format!("\"{}\"", self.class().0.name())),
            ("retryable", self.is_retryable().to_string()),
            ("upstreamStatus", self.status.as_u16().to_string()),
        ];
        let added = added.into_iter().filter(|(key, _)| data.get(key).is_none());
        let data = added.fold(data.edit(), |data, (key, value)| data.set(key, value));
        reply.with_outcome(&error.edit().set("data", data.finish()).finish())
    }

    /// The category, and the status when the refusal doesn't travel in band. That status is never
    /// 401 or 404, which a client would take to be about its own sign-in or its own session.
    pub(super) fn class(&self) -> (Category, StatusCode) {
        use {Category as C, StatusCode as S};
        // What is wrong with the gateway's own request is nothing that the client could mend.
        let is_gateways = matches!(self.effect, Effect::NotSent | Effect::HeaderMismatch);
        match self.status.as_u16() {
            401 => (C::PermissionDenied, S::BAD_GATEWAY),
            402 | 403 | 451 => (C::PermissionDenied, S::FORBIDDEN),
            429 => (C::RateLimited, S::TOO_MANY_REQUESTS),
            408 | 504 => (C::DependencyUnavailable, S::GATEWAY_TIMEOUT),
            _ if is_gateways => (C::DependencyUnavailable, S::BAD_GATEWAY),
            400 | 422 | 431 => (C::InvalidArgument, S::BAD_REQUEST),
            413 => (C::InvalidArgument, S::PAYLOAD_TOO_LARGE),
            404 | 410 => (C::NotFound, S::BAD_GATEWAY),
            409 | 412 | 423 => (C::Conflict, S::CONFLICT),
            _ => (C::DependencyUnavailable, S::BAD_GATEWAY),
        }
    }

    /// Whether the same request is safe to repeat, and may fare better later.
    pub(super) fn is_retryable(&self) -> bool {
        self.effect != Effect::Unknown && self.may_pass()
    }

    /// With `Retry-After`, 403 is how some APIs limit a rate, and 413 is temporary (RFC 9110 §15.5.14).
    fn may_pass(&self) -> bool {
        is_transient(self.status)
            || (self.wait.is_some() && matches!(self.status.as_u16(), 403 | 413))
    }

    fn error_status(&self) -> Option<u16> {
        (!self.status.is_success()).then_some(self.status.as_u16())
    }

    pub(super) fn add_detail<'a>(&'a self, detail: Edit<'a>) -> Edit<'a> {
        detail
            .put(
                "upstreamStatus",
                self.error_status().map(|status| status.to_string()),
            )
            .put("upstreamError", self.delivered.as_deref())
    }

    fn meaning(&self) -> &'static str {
        match (self.status.as_u16(), self.class().0) {
            (401, _) => "did not accept the credential that the gateway presents to it",
            (_, Category::PermissionDenied) => "denied access",
            (_, Category::RateLimited) => "is limiting the rate of requests",
            _ if self.effect == Effect::HeaderMismatch => "refused the request's headers",
            (408 | 504, _) => "timed out",
            (500.., _) => "failed",
            _ if self.effect == Effect::NotSent => "refused the gateway's handshake or list",
            (413 | 431, _) => "refused the request as too large",
            (_, Category::InvalidArgument) => "refused the request as invalid",
            (_, Category::NotFound) => "found nothing for the request",
            (_, Category::Conflict) => "reported a conflict",
            (300..=399, _) => "redirected the request",
            _ => "refused the request",
        }
    }
}

/// Whether the cause of a status may pass with time.
pub fn is_transient(status: StatusCode) -> bool {
    match status.as_u16() {
        408 | 421 | 425 | 429 => true,
        501 | 505 => false,
        _ => status.is_server_error(),
    }
}

impl fmt::Display for ErrorStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self
            .error_status()
            .map(|status| format!(" (HTTP {status})"));
        write!(
            f,
            "The server {}{}.",
            self.meaning(),
            status.unwrap_or_default()
        )?;
        f.write_str(match self.effect {
            Effect::Unknown => " It may have acted first, so the outcome is unknown.",
            Effect::Harmless => "",
            _ => " The request was not run.",
        })?;
        match (self.is_retryable(), self.wait) {
            (true, Some(wait)) => write!(f, " Try again in {} s.", super::refusal::seconds(wait))?,
            (true, None) => f.write_str(" Try again later.")?,
            (false, _) if self.may_pass() || self.status.as_u16() < 400 => {
                if self.effect == Effect::Unknown {
                    f.write_str(" Check before repeating the request.")?;
                }
            }
            (false, _) => f.write_str(" Repeating the same request won't help.")?,
        }
        let said = (self.delivered.as_deref()).and_then(|error| Json::new(error).string("message"));
        said.map_or(Ok(()), |said| write!(f, " The server said: {said}"))
    }
}
