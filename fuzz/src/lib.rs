//! Properties of the parsers and splicers that must hold for any input. `scripts/fuzz` searches for
//! an input that breaks one, and the tests replay the inputs in `seeds/`.
//!
//! The gateway's keyring is compiled in from its own files, so that the gateway needn't publish it.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a panic is a finding")]

pub mod conditions;
pub mod events;
pub mod frames;
pub mod redaction;
pub mod sealed;

#[path = "../../gateway/src/store/keyring.rs"]
#[expect(dead_code, reason = "only sealing is used")]
mod keyring;
#[path = "../../gateway/src/store/millis.rs"]
#[expect(dead_code, reason = "only sealing is used")]
mod millis;

use millis::Millis;
