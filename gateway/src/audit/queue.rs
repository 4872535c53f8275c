//! Records on their way to the writer, and the requests that wait for them. No I/O happens here.
//!
//! Writes are numbered. A request notes which write will carry its record, and waits for that one.

use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;

use super::Unwritable;
use super::record::Members;

/// The queue is full when it has reached both. The first records are kept, since they are of calls
/// that had already run when the outage began.
const MOST_RECORDS: usize = 4096;
const MOST_BYTES: usize = 16 << 20;
/// It is also full at this size, however few the records.
const MOST_BYTES_OF_LONG: usize = 64 << 20;
/// For this long after a write that succeeded, the log counts as writable without another look.
const READY_FOR: Duration = Duration::from_millis(100);

pub(super) type Batch = Vec<(Timestamp, Members)>;

pub(super) struct Queue {
    state: Mutex<State>,
    write_wanted: Notify,
    write_ended: Notify,
    failures: IntCounter,
}

#[derive(Default)]
struct State {
    next: Batch,
    /// Whether another write must start: for the records in `next`, or to look at the log.
    is_wanted: bool,
    /// The size of `next`, and of what the writer has taken and not written.
    waiting: Size,
    taken: Size,
    /// The number of the last write that started, that ended, and that succeeded.
    started: u64,
    ended: u64,
    succeeded: u64,
    ready_until: Option<Instant>,
    is_overdue: bool,
    is_down: bool,
    /// Records that didn't fit, and that no `audit_resumed` event has counted yet.
    lost: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    records: usize,
    bytes: usize,
}

/// How a write ended.
pub(super) struct Outcome {
    pub(super) result: io::Result<()>,
    /// False if the next record needs a new file, which may fail.
    pub(super) has_room: bool,
    pub(super) unwritten: Size,
}

impl Size {
    pub(super) fn add(&mut self, members: &Members) {
        self.records += 1;
        self.bytes += members.memory();
    }
}

impl Queue {
    pub(super) fn new(failures: IntCounter) -> Self {
        Self {
            state: Mutex::default(),
            write_wanted: Notify::new(),
            write_ended: Notify::new(),
            failures,
        }
    }

    pub(super) fn push(&self, members: Members) -> Result<(), Unwritable> {
        let mut state = self.state.lock();
        let State { waiting, taken, .. } = *state;
        let (records, bytes) = (waiting.records + taken.records, waiting.bytes + taken.bytes);
        if records >= MOST_RECORDS && bytes >= MOST_BYTES || bytes >= MOST_BYTES_OF_LONG {
            state.lost += 1;
            self.failures.inc();
            return Err(Unwritable);
        }
        self.add(&mut state, members);
        Ok(())
    }

    pub(super) async fn flush(&self) -> Result<(), Unwritable> {
        let mut awaited = None;
        loop {
            // Made before the state is read, so that a write that ends in between is not missed.
            let ended = self.write_ended.notified();
            {
                let mut state = self.state.lock();
                let Some(write) = awaited.or_else(|| self.write_to_await(&mut state)) else {
                    return Ok(());
                };
                if state.succeeded >= write {
                    return Ok(());
                }
                if state.ended >= write || state.is_overdue {
                    return Err(Unwritable);
                }
                awaited = Some(write);
            }
            ended.await;
        }
    }

    /// Whether a write succeeded a moment ago and left room for the next.
    pub(super) fn is_ready(&self) -> bool {
        self.state.lock().is_ready()
    }

    pub(super) fn is_down(&self) -> bool {
        self.state.lock().is_down
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.state.lock().is_overdue
    }

    /// `None` if every record is written and the log is ready for more.
    fn write_to_await(&self, state: &mut State) -> Option<u64> {
        if !state.is_wanted {
            if state.started > state.ended {
                return Some(state.started);
            }
            if state.is_ready() {
                return None;
            }
            self.want_write(state);
        }
        Some(state.started + 1)
    }

    fn add(&self, state: &mut State, members: Members) {
        state.waiting.add(&members);
        state.next.push((Timestamp::now(), members));
        self.want_write(state);
    }

    fn want_write(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_wanted, true) {
            self.write_wanted.notify_one();
        }
    }
}

/// The writer's side.
impl Queue {
    pub(super) async fn until_write_is_wanted(&self) {
        while !self.state.lock().is_wanted {
            self.write_wanted.notified().await;
        }
    }

    /// Takes the waiting records, and leaves `empty` to collect the next ones.
    pub(super) fn start_write(&self, empty: Batch) -> Batch {
        let mut state = self.state.lock();
        let waiting = std::mem::take(&mut state.waiting);
        state.taken.records += waiting.records;
        state.taken.bytes += waiting.bytes;
        state.started += 1;
        state.is_wanted = false;
        std::mem::replace(&mut state.next, empty)
    }

    /// Fails every request that waits, and every one that asks until the write ends.
    pub(super) fn mark_overdue(&self) {
        self.state.lock().is_overdue = true;
        self.fail(
            &"a write has not returned in time: the disk hangs, or stdout's reader has stopped",
        );
        self.write_ended.notify_waiters();
    }

    /// Says whether another write is wanted already.
    pub(super) fn end_write(&self, outcome: Outcome, started_at: Instant) -> bool {
        if let Err(error) = &outcome.result {
            self.fail(error);
        }
        let mut state = self.state.lock();
        (state.ended, state.taken, state.is_overdue) = (state.started, outcome.unwritten, false);
        let mut resumed = None;
        if outcome.result.is_ok() {
            state.succeeded = state.started;
            state.ready_until = outcome.has_room.then(|| started_at + READY_FOR);
            if std::mem::take(&mut state.is_down) || state.lost > 0 {
                let lost = std::mem::take(&mut state.lost);
                let detail = format!("{lost} records were lost while the log could not be written");
                self.add(
                    &mut state,
                    Members::upkeep("audit_resumed", Some(&detail), &[]),
                );
                resumed = Some(detail);
            }
        }
        let is_wanted = state.is_wanted;
        drop(state);
        self.write_ended.notify_waiters();
        if let Some(detail) = resumed {
            tracing::warn!("the audit log is being written again; {detail}");
        }
        is_wanted
    }

    fn fail(&self, error: &dyn std::fmt::Display) {
        self.failures.inc();
        let mut state = self.state.lock();
        state.ready_until = None;
        let was_down = std::mem::replace(&mut state.is_down, true);
        drop(state);
        if !was_down {
            tracing::error!(%error, "the audit log can't be written; requests are refused until it can");
        }
    }
}

impl State {
    fn is_ready(&self) -> bool {
        self.ready_until.is_some_and(|until| Instant::now() < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_queue_stops_growing_and_then_reports_what_it_lost() {
        let queue = Queue::new(prometheus::IntCounter::new("failures", "Failures").unwrap());
        let push = || queue.push(Members::upkeep("test", None, &[])).is_ok();
        assert!(push());
        queue.start_write(Batch::new());
        queue.mark_overdue();
        let kept = (0..50_000).filter(|_| push()).count();
        assert!((MOST_RECORDS..25_000).contains(&kept), "{kept}");

        let outcome = Outcome {
            result: Ok(()),
            has_room: true,
            unwritten: Size::default(),
        };
        queue.end_write(outcome, Instant::now());
        let (_, last) = queue.start_write(Batch::new()).pop().unwrap();
        let lost = format!("{} records were lost", 50_000 - kept);
        assert!(str::from_utf8(last.text()).unwrap().contains(&lost));
    }
}
