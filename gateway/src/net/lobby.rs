//! Where connections wait while they serve no signed-in request: the new, the idle and the slow.
//!
//! When it is full, the one that has waited longest is closed. So a crowd that sends slowly takes a
//! fixed amount of memory, and never keeps out a client that sends its request at once.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Poll;

use futures::task::AtomicWaker;
use parking_lot::Mutex;

const ROOM: usize = 64 << 20;
/// What a connection takes before it has sent anything.
const CONNECTION: usize = 16 << 10;
const OUTSIDE: u64 = 0;

#[derive(Default)]
pub(super) struct Lobby(Mutex<Guests>);

#[derive(Default)]
struct Guests {
    arrivals: u64,
    bytes: usize,
    by_arrival: BTreeMap<u64, (usize, Arc<Notice>)>,
}

/// Tells a connection that it is to close.
#[derive(Default)]
struct Notice {
    is_given: AtomicBool,
    task: AtomicWaker,
}

/// One connection. A busy one stays outside, and so takes no lock.
pub(super) struct Guest {
    lobby: Arc<Lobby>,
    number: AtomicU64,
    notice: Arc<Notice>,
}

impl Guest {
    pub(super) fn new(lobby: &Arc<Lobby>) -> Self {
        Self {
            lobby: lobby.clone(),
            number: AtomicU64::new(OUTSIDE),
            notice: Arc::default(),
        }
    }

    /// Enters, or keeps its place, with buffers of this size.
    pub(super) fn wait(&self, buffers: usize) {
        let (mut guests, bytes) = (self.lobby.0.lock(), CONNECTION + buffers);
        if self.number.load(Relaxed) == OUTSIDE {
            guests.arrivals += 1;
            self.number.store(guests.arrivals, Relaxed);
        }
        let number = self.number.load(Relaxed);
        guests.remove(number);
        guests.bytes += bytes;
        (guests.by_arrival).insert(number, (bytes, self.notice.clone()));
        while guests.bytes > ROOM
            && let Some((_, (bytes, oldest))) = guests.by_arrival.pop_first()
        {
            guests.bytes -= bytes;
            oldest.is_given.store(true, Relaxed);
            oldest.task.wake();
        }
    }

    /// This undoes a notice: when the gateway is behind, a request may have waited unread.
    pub(super) fn leave(&self) {
        if self.is_waiting() {
            let mut guests = self.lobby.0.lock();
            guests.remove(self.number.swap(OUTSIDE, Relaxed));
            self.notice.is_given.store(false, Relaxed);
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.number.load(Relaxed) != OUTSIDE
    }

    /// Resolves when it is to close. Only for the connection's own task, after its other work.
    pub(super) async fn shown_out(&self) {
        poll_fn(|context| {
            // Also while it is outside: over HTTP/2, another task brings the connection in.
            self.notice.task.register(context.waker());
            match self.notice.is_given.load(Relaxed) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }
}

impl Guests {
    fn remove(&mut self, number: u64) {
        if let Some((bytes, _)) = self.by_arrival.remove(&number) {
            self.bytes -= bytes;
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.leave();
    }
}
