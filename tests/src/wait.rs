//! Waiting on a condition, never on the clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long anything may take before its test fails. Generous, since test machines are loaded.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Waits until `holds` is true. `what` completes the sentence "gave up waiting until".
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Waits until `find` yields something, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        let waited = start.elapsed();
        assert!(waited < WAIT_TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(
            (waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

/// Holds a script at a chosen point until the test lets it go on, or the reverse.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn wait(&self) {
        eventually("the gate opens", || self.is_open());
    }
}

/// A script that panicked has been reported already; poisoning would only bury that message.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
