//! Flow control over all pipes together.
//!
//! Redis drops a subscriber that has 32 MB waiting, or 8 MB for a minute. A pipe's window doesn't
//! prevent that, since there may be any number of pipes. So Redis counts the bytes that each replica
//! has been sent and has not yet reported as heard, and takes no more for a replica that is behind.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

/// The backlog at which a pipe's data has to wait.
pub(super) const ROOM_FOR_DATA: usize = 2 << 20;
/// The other packets are small and urgent, so they go on for longer.
pub(super) const ROOM_FOR_ALL: usize = 2 * ROOM_FOR_DATA;
/// How much data this process offers Redis at once for one replica. More would hold up its other commands.
const AT_ONCE: usize = ROOM_FOR_DATA / 4;

#[derive(Default)]
pub(super) struct Backlog {
    /// Bytes that this replica has heard and not yet reported.
    heard: AtomicUsize,
    worth_reporting: Notify,
    /// By the replica that the data is for, so that one which is behind delays no other.
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Backlog {
    pub(super) fn heard(&self, bytes: usize) {
        if self.heard.fetch_add(bytes, Relaxed) + bytes >= AT_ONCE {
            self.worth_reporting.notify_one();
        }
    }

    pub(super) fn take_heard(&self) -> usize {
        self.heard.swap(0, Relaxed)
    }

    pub(super) async fn until_worth_reporting(&self) {
        self.worth_reporting.notified().await;
    }

    /// A permit for each byte that may be on its way to Redis for `replica`.
    pub(super) fn turns(&self, replica: &str) -> Arc<Semaphore> {
        let mut all = self.turns.lock();
        all.get(replica).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, turns| turns.strong_count() > 0);
            let turns = Arc::new(Semaphore::new(AT_ONCE));
            all.insert(replica.to_owned(), Arc::downgrade(&turns));
            turns
        })
    }
}
