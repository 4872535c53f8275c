//! The thread that does the log's I/O, and the task that gives the thread its batches.
//!
//! Waking a task from another thread costs a system call. So the thread wakes only that one task,
//! which wakes the batch's requests from inside the runtime and keeps one timer for all of them.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::log::Log;
use super::queue::{Batch, Outcome, Queue};

/// A request waits this long for the log. After that, the write is overdue.
const WRITE_TIMEOUT: Duration = Duration::from_millis(1500);
/// A write gets this long even if the write before it used up its requests' time.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(250);
/// How often a failed write is tried again when no request asks.
const RETRY_EVERY: Duration = Duration::from_secs(1);

struct Report {
    outcome: Outcome,
    took: Duration,
    /// The batch's vector, emptied, to be used again.
    empty: Batch,
}

/// The thread ends when the task does.
pub(super) fn start(log: Log, queue: Arc<Queue>) -> io::Result<JoinHandle<()>> {
    let ((give, batches), (report, reports)) = (channel(1), channel(1));
    std::thread::Builder::new()
        .name("audit".into())
        .spawn(move || write_batches(log, batches, report))?;
    Ok(tokio::spawn(dispatch(queue, give, reports)))
}

fn write_batches(mut log: Log, mut batches: Receiver<Batch>, reports: Sender<Report>) {
    while let Some(mut batch) = batches.blocking_recv() {
        let started_at = Instant::now();
        let _the_process_is_ending = reports.try_send(Report {
            outcome: log.write(&mut batch),
            took: started_at.elapsed(),
            empty: batch,
        });
    }
}

async fn dispatch(queue: Arc<Queue>, batches: Sender<Batch>, mut reports: Receiver<Report>) {
    let mut overdue = pin!(sleep(WRITE_TIMEOUT));
    let (mut empty, mut limit, mut has_failed) = (Batch::new(), WRITE_TIMEOUT, false);
    loop {
        if has_failed {
            let _tried_either_way = timeout(RETRY_EVERY, queue.until_write_is_wanted()).await;
        } else {
            queue.until_write_is_wanted().await;
        }
        // Every request that can end without more input adds its record to this batch first.
        tokio::task::yield_now().await;

        let started_at = Instant::now();
        overdue.as_mut().reset((started_at + limit).into());
        let _no_report_comes_then = batches.try_send(queue.start_write(empty));
        let (report, was_overdue) = tokio::select! {
            biased;
            report = reports.recv() => (report, false),
            () = &mut overdue => {
                queue.mark_overdue();
                (reports.recv().await, true)
            }
        };
        // The thread has gone, so every request is refused from here on.
        let Some(report) = report else {
            return queue.mark_overdue();
        };

        has_failed = report.outcome.result.is_err();
        let others_waited = queue.end_write(report.outcome, started_at);
        // A request that waited through this write may wait for the next, and has one timeout for both.
        limit = match !was_overdue && (others_waited || has_failed) {
            true => SHORTEST_TIMEOUT.max(WRITE_TIMEOUT.saturating_sub(report.took)),
            false => WRITE_TIMEOUT,
        };
        empty = report.empty;
    }
}
