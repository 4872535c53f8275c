//! Whether a client's call has reached its upstream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use toolward_protocol::Sent;

/// Follows one call. Only the call's attempts write it. The call's claim and its audit record read
/// it, also after the call was dropped.
#[derive(Clone, Default)]
pub(crate) struct SentState(Arc<AtomicU8>);

impl SentState {
    pub(crate) fn get(&self) -> Sent {
        match self.0.load(Ordering::Acquire) {
            0 => Sent::No,
            1 => Sent::Yes,
            _ => Sent::Unknown,
        }
    }

    /// Nothing takes back `Yes`.
    pub(super) fn set(&self, sent: Sent) {
        let number = match sent {
            Sent::No => 0,
            Sent::Yes => 1,
            Sent::Unknown => 2,
        };
        if self.get() != Sent::Yes {
            self.0.store(number, Ordering::Release);
        }
    }
}
