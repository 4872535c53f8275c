//! Whether a client's call has reached its upstream.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use toolward_protocol::Sent;

/// Follows one call. Only the call's attempts write it. The call's claim and its audit record read
/// it, also after the call was dropped.
#[derive(Clone, Default)]
pub(crate) struct SentState(Arc<Shared>);

#[derive(Default)]
struct Shared {
    sent: AtomicU8,
    was_put_off: AtomicBool,
}

impl SentState {
    pub(crate) fn get(&self) -> Sent {
        match self.0.sent.load(Ordering::Acquire) {
            0 => Sent::No,
            1 => Sent::Yes,
            _ => Sent::Unknown,
        }
    }

    /// As [`Self::get`], but a call that was put off counts: it costs its rate, and its record says so.
    pub(crate) fn arrived(&self) -> Sent {
        match self.0.was_put_off.load(Ordering::Acquire) {
            true => Sent::Yes,
            false => self.get(),
        }
    }

    /// The upstream got the call, and wants it repeated once the user has been to a URL. So the call
    /// keeps neither its idempotency key nor its approval.
    pub(super) fn put_off(&self) {
        self.0.was_put_off.store(true, Ordering::Release);
        self.set(Sent::No);
    }

    /// Nothing takes back `Yes`.
    pub(super) fn set(&self, sent: Sent) {
        let number = match sent {
            Sent::No => 0,
            Sent::Yes => 1,
            Sent::Unknown => 2,
        };
        if self.get() != Sent::Yes {
            self.0.sent.store(number, Ordering::Release);
        }
    }
}
