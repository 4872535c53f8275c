//! HTTP in both directions. Every use of pingora is here, and so is every way round its traps.

mod client;
mod connection;
mod dns;
mod exchange;
pub(crate) mod handover;
mod http2;
mod inflate;
mod listener;
mod lobby;
mod parting;
mod piped;
mod pool;
mod renewed;
mod response;
mod tls;

pub(crate) use client::{Client, SendError};
pub(crate) use exchange::{BodyError, Exchange, Gone};
pub(crate) use listener::{Handler, Listener};
pub(crate) use parting::Parting;
pub(crate) use piped::Relayed;
pub(crate) use response::{ReadError, Response};
pub(crate) use tls::{TlsError, Trust, check_certificate};
