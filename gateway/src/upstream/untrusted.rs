//! What an upstream wrote, before the policy has seen it.

use toolward_protocol::{Frame, TaskEnding, asks_in_error};

/// Only `pipeline::deliver` may unwrap an untrusted value for a client: `clippy.toml` forbids
/// [`Self::into_inner`], and each exception gives its reason.
#[derive(Clone)]
pub(crate) struct Untrusted<T>(T);

impl<T> Untrusted<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value)
    }

    pub(crate) fn into_inner(self) -> T {
        self.0
    }
}

impl Untrusted<Frame> {
    pub(crate) fn size(&self) -> usize {
        self.0.text().len()
    }

    /// The bytes that no charge on the memory budget covers.
    pub(crate) fn uncharged_size(&self) -> usize {
        if self.0.is_charged() { 0 } else { self.size() }
    }

    /// A copy without the frame's memory charge, for keeping under another charge.
    pub(crate) fn uncharged(&self) -> Self {
        Self(self.0.uncharged())
    }

    pub(crate) fn is_error(&self) -> bool {
        self.0.error().is_some()
    }

    pub(crate) fn is_asking_error(&self) -> bool {
        asks_in_error(&self.0).is_some()
    }

    pub(crate) fn error_code(&self) -> Option<i64> {
        self.0.error_code()
    }

    pub(crate) fn task_ending(&self) -> TaskEnding {
        TaskEnding::of(&self.0)
    }
}
