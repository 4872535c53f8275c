//! How a listener stops without failing a request that is already on its way.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// A client that was told it may use a connection again gets this long to do so.
pub(super) const QUIET: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drain {
    Closing,
    /// Another process has the socket, and accepts the connections that wait on it.
    HandedOver,
}

/// The requests on one listener.
pub(super) struct Traffic {
    running: TaskTracker,
    since: Instant,
    /// When the latest request began, in milliseconds from `since`.
    latest: AtomicU64,
}

impl Default for Traffic {
    fn default() -> Self {
        let running = TaskTracker::new();
        running.close();
        Self {
            running,
            since: Instant::now(),
            latest: AtomicU64::new(0),
        }
    }
}

impl Traffic {
    pub(super) fn begin(&self, now: Instant) -> TaskTrackerToken {
        let millis = now.duration_since(self.since).as_millis();
        self.latest.store(millis as u64, Ordering::Relaxed);
        self.running.token()
    }

    /// Closing an idle connection races with the client's next request, which the client can't
    /// safely send again. A client's pool turns to its idle connections just as its busy ones are
    /// closed, so all idle connections stay open until no request is running or has lately begun.
    /// Each reply meanwhile ends its connection.
    pub(super) async fn until_quiet(&self, idle_since: Instant) {
        loop {
            self.running.wait().await;
            let latest = self.since + Duration::from_millis(self.latest.load(Ordering::Relaxed));
            match QUIET.checked_sub(latest.max(idle_since).elapsed()) {
                Some(left) => sleep(left).await,
                None => return,
            }
        }
    }
}

/// Closing a socket resets the connections that wait on it, whose clients have sent their requests.
/// So new connection attempts are first ignored, while the backlog is accepted. A client that was
/// ignored asks again a second later and is refused, which tells it that nothing was sent.
#[cfg(target_os = "linux")]
pub(super) async fn empty_backlog(socket: &OwnedFd) {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use socket2::{SockFilter, SockRef};

    /// Time for a handshake that has begun to finish.
    const HANDSHAKE: Duration = Duration::from_millis(10);
    /// Classic BPF: load TCP's flags; if SYN is set, drop the packet; otherwise keep it.
    const IGNORE_SYN: [SockFilter; 4] = [
        SockFilter::new(0x30, 0, 0, 13),
        SockFilter::new(0x45, 0, 1, 0x02),
        SockFilter::new(0x06, 0, 0, 0),
        SockFilter::new(0x06, 0, 0, u32::MAX),
    ];
    let is_waited_on = || {
        let mut sockets = [PollFd::new(socket, PollFlags::IN)];
        poll(&mut sockets, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    };
    if SockRef::from(socket).attach_filter(&IGNORE_SYN).is_ok() {
        sleep(HANDSHAKE).await;
        while is_waited_on() {
            sleep(HANDSHAKE).await;
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) async fn empty_backlog(_: &OwnedFd) {}
