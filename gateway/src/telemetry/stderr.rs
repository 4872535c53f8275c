//! Writes log lines to stderr from a thread of their own.
//!
//! stderr often shares its disk or its reader with the audit log, and then hangs with it. Whoever logs
//! waits only briefly for its line, so lines are normally out before a crash or an exit, and a stderr
//! that hangs stops no request.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const LINE_TIMEOUT: Duration = Duration::from_millis(100);
/// While stderr hangs, this much waits for it. Later lines are dropped.
const MOST_BYTES: usize = 1 << 20;

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    lines: VecDeque::new(),
    bytes: 0,
    is_stalled: false,
});
static QUEUED: Condvar = Condvar::new();
static EMPTIED: Condvar = Condvar::new();
static HAS_THREAD: LazyLock<bool> = LazyLock::new(|| {
    let thread = std::thread::Builder::new().name("log".into());
    thread.spawn(write_lines).is_ok()
});

struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// Of `lines`, and of the line that is being written.
    bytes: usize,
    /// A wait has timed out, so nobody waits until stderr has caught up.
    is_stalled: bool,
}

/// Each write is one whole line.
pub(super) struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !*HAS_THREAD {
            return io::stderr().write(line);
        }
        let mut queue = QUEUE.lock();
        if queue.bytes < MOST_BYTES {
            queue.bytes += line.len();
            queue.lines.push_back(line.to_vec());
            QUEUED.notify_one();
        }
        let is_waiting = |queue: &mut Queue| queue.bytes > 0 && !queue.is_stalled;
        if EMPTIED
            .wait_while_for(&mut queue, is_waiting, LINE_TIMEOUT)
            .timed_out()
        {
            queue.is_stalled = queue.bytes > 0;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_lines() {
    let mut written = 0;
    loop {
        let mut queue = QUEUE.lock();
        queue.bytes -= written;
        if queue.bytes == 0 {
            queue.is_stalled = false;
            EMPTIED.notify_all();
        }
        QUEUED.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let line = queue.lines.pop_front().unwrap_or_default();
        drop(queue);
        let _nowhere_to_report = io::stderr().write_all(&line);
        written = line.len();
    }
}
