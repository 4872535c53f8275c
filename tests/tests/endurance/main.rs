//! The gateway under crowds that misbehave, and under faults for a long time.

#![cfg(test)]

mod cap;
mod crowds;
mod floods;
mod http2;
mod soak;
