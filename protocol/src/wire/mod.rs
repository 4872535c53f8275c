//! The wire formats: JSON-RPC frames, event streams and refusals.
//!
//! A frame is checked once, strictly, and from then on is read and edited as text. Nothing is
//! rebuilt from a tree, so unknown fields, key order and big numbers reach the other side.

mod auth_required;
mod confirmation;
mod edit;
mod events;
mod frame;
mod gathered;
mod json;

mod message;
mod outline;
#[cfg(test)]
mod properties;
mod refusal;
mod repair;
mod scan;
mod status;
mod strings;
pub mod tokens;

pub(crate) use auth_required::URL_ELICITATION_REQUIRED;
pub use auth_required::{AuthRequired, Elicitation, Need};
pub use confirmation::Unconfirmed;
pub use edit::{Edit, array, object};
pub use events::{
    EVENT_END, Event, EventReader, KEEP_ALIVE, STREAM_END, encode_event, event_start,
};
pub use frame::{Frame, FrameKind, METHOD_NOT_FOUND, MemoryCharge};
pub use gathered::Gathered;
pub use json::{Json, no_lookalike, quote, same_but_for_case};
pub use message::{Message, Rejected};
pub use refusal::{Category, Fault, Framing, Refusal, Sent};
pub use repair::UNREADABLE;
pub use scan::{Flaw, Strictness};
pub use status::{Effect, ErrorStatus, is_transient};
