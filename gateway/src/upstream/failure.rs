//! How a request to an upstream fails, sorted by what may be done about it.

use http::StatusCode;
use toolward_protocol::{Fault, Refusal};

/// The texts are for the operator.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Failure {
    /// Never sent. Another connection may do better.
    #[error("{0}")]
    Unreachable(String),
    /// Turned away unread, since the upstream no longer knows the session or the protocol version.
    #[error("it no longer knows the session")]
    Stale,
    /// Turned away unread by an HTTP status.
    #[error("it answered HTTP {0}")]
    Refused(StatusCode),
    /// Sent, and perhaps run.
    #[error("{0}")]
    Lost(String),
    #[error("it did not answer in time")]
    TimedOut,
    #[error("{0}")]
    BadAnswer(String),
    /// Stopped on the gateway's side, which says nothing of the upstream's health.
    #[error("{}", .0.cause().unwrap_or("the request was refused"))]
    Withheld(Refusal),
}

impl Failure {
    pub(super) fn not_sent(cause: impl ToString) -> Self {
        Self::Withheld(Refusal::unavailable(Fault::NotSent, cause))
    }

    pub(super) fn is_about_credentials(&self) -> bool {
        matches!(
            *self,
            Self::Refused(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        )
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let fault = match failure {
            Failure::Withheld(refusal) => return refusal,
            Failure::Unreachable(_) | Failure::Stale | Failure::Refused(_) => Fault::NotSent,
            Failure::Lost(_) => Fault::OutcomeUnknown,
            Failure::TimedOut => Fault::TimedOut,
            Failure::BadAnswer(_) => Fault::BadAnswer,
        };
        Self::unavailable(fault, failure)
    }
}
