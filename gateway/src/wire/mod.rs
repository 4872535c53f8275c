//! What travels: JSON-RPC frames, event streams and refusals.
//!
//! A frame is checked once, strictly, and from then on is read and edited as text. Nothing is
//! rebuilt from a tree, so unknown fields, key order and big numbers reach the other side.

mod edit;
mod events;
mod frame;
mod gathered;
mod json;
mod lines;
mod message;
mod outline;
#[cfg(test)]
mod properties;
mod refusal;
mod scan;
mod strings;

pub(crate) use edit::{array, object};
pub(crate) use events::{
    EVENT_END, Event, EventReader, KEEP_ALIVE, STREAM_END, encode_event, event_start,
};
pub(crate) use frame::{Frame, FrameKind};
pub(crate) use gathered::Gathered;
pub(crate) use json::{Json, no_lookalike, quote, same_but_for_case};
pub(crate) use lines::Line;
pub(crate) use message::{Message, Rejected};
pub(crate) use refusal::{Fault, Framing, Refusal};
pub(crate) use scan::{Flaw, Strictness};
