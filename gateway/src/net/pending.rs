//! Pending connections, which serve no signed-in request: the new, the idle and the slow.
//!
//! Pending connections share a fixed amount of memory. When it is full, the connection that has
//! waited longest is closed. So many slow senders take bounded memory, and never keep out a client
//! that sends its request at once.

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
const NOT_PENDING: u64 = 0;

#[derive(Default)]
pub(super) struct PendingConnections(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    last_number: u64,
    bytes: usize,
    oldest_first: BTreeMap<u64, (usize, Arc<Notice>)>,
}

/// Tells a connection that it is to close.
#[derive(Default)]
struct Notice {
    is_given: AtomicBool,
    task: AtomicWaker,
}

/// One connection's place among the pending connections. A busy connection isn't pending, and so
/// takes no lock.
pub(super) struct PendingSlot {
    pending: Arc<PendingConnections>,
    number: AtomicU64,
    notice: Arc<Notice>,
}

impl PendingSlot {
    pub(super) fn new(pending: &Arc<PendingConnections>) -> Self {
        Self {
            pending: pending.clone(),
            number: AtomicU64::new(NOT_PENDING),
            notice: Arc::default(),
        }
    }

    /// Marks the connection as pending, with buffers of this size. An already pending connection
    /// keeps its place.
    pub(super) fn wait(&self, buffers: usize) {
        let (mut waiting, bytes) = (self.pending.0.lock(), CONNECTION + buffers);
        if self.number.load(Relaxed) == NOT_PENDING {
            waiting.last_number += 1;
            self.number.store(waiting.last_number, Relaxed);
        }
        let number = self.number.load(Relaxed);
        waiting.remove(number);
        waiting.bytes += bytes;
        (waiting.oldest_first).insert(number, (bytes, self.notice.clone()));
        while waiting.bytes > ROOM
            && let Some((_, (bytes, oldest))) = waiting.oldest_first.pop_first()
        {
            waiting.bytes -= bytes;
            oldest.is_given.store(true, Relaxed);
            oldest.task.wake();
        }
    }

    /// Marks the connection as no longer pending. This undoes an eviction notice: when the gateway
    /// is behind, a request may have waited unread.
    pub(super) fn leave(&self) {
        if self.is_waiting() {
            let mut waiting = self.pending.0.lock();
            waiting.remove(self.number.swap(NOT_PENDING, Relaxed));
            self.notice.is_given.store(false, Relaxed);
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.number.load(Relaxed) != NOT_PENDING
    }

    /// Resolves when the connection is to close. Only for the connection's own task, after its
    /// other work.
    pub(super) async fn evicted(&self) {
        poll_fn(|context| {
            // Registers even while the connection isn't pending: over HTTP/2, another task makes it
            // pending.
            self.notice.task.register(context.waker());
            match self.notice.is_given.load(Relaxed) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }
}

impl Waiting {
    fn remove(&mut self, number: u64) {
        if let Some((bytes, _)) = self.oldest_first.remove(&number) {
            self.bytes -= bytes;
        }
    }
}

impl Drop for PendingSlot {
    fn drop(&mut self) {
        self.leave();
    }
}
