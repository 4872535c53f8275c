//! The gateway under crowds that misbehave, and under faults for a long time.

#![cfg(test)]

mod cap;
mod crowds;
mod floods;
mod herd;
mod http2;
mod kept_results;
mod lists;
mod soak;
mod tasks;
