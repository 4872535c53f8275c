//! HTTP in both directions. Every use of pingora is here, and so is every way round its traps.

mod client;
mod client_tls;
mod connection;
mod dial;
mod dns;
mod drain;
mod exchange;
mod forwarded;
pub(crate) mod handover;
mod http2;
mod inflate;
mod lines;
mod listener;
mod pending;
mod piped;
mod pool;
mod raw;
mod renewed;
mod response;
mod retry_after;
mod tls;

pub(crate) use client::{Client, SendError};
pub(crate) use drain::Drain;
pub(crate) use exchange::{BodyError, Exchange, Gone};
pub(crate) use lines::Line;
pub(crate) use listener::{Handler, Listener};
pub(crate) use piped::Relayed;
pub(crate) use raw::RawConnection;
pub(crate) use response::{ReadError, Response};
pub(crate) use retry_after::retry_after;
pub(crate) use tls::{TlsError, Trust, check_certificate};
