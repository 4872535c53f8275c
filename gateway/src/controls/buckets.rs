//! Token buckets in memory, on `governor`, in a table that is bounded and can give a token back.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::clock::MonotonicClock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use parking_lot::Mutex;

/// Past this many buckets in use, new keys share one bucket. Evicting instead would let a caller
/// reset its own bucket by inventing keys.
const MOST: usize = 100_000;
const SHARED: u64 = 0;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Buckets {
    limiter: RateLimiter<u64, Table, MonotonicClock, NoOpMiddleware<Instant>>,
    table: Table,
    interval: Duration,
}

impl Buckets {
    /// Each bucket holds `burst` tokens and gains one every `interval`.
    pub(super) fn new(interval: Duration, burst: NonZeroU32) -> Self {
        let quota = Quota::with_period(interval).unwrap_or(Quota::per_second(NonZeroU32::MAX));
        let table = Table(Arc::new(Mutex::new(Rows {
            full_at: HashMap::new(),
            start: Instant::now(),
            swept: Instant::now(),
        })));
        let limiter = RateLimiter::new(quota.allow_burst(burst), table.clone(), MonotonicClock);
        Self {
            limiter,
            table,
            interval,
        }
    }

    /// Takes a token, or says how long until there is one.
    pub(super) fn take(&self, key: u64) -> Result<(), Duration> {
        self.limiter
            .check_key(&key)
            .map_err(|refusal| refusal.wait_time_from(Instant::now()))
    }

    pub(super) fn give_back(&self, key: u64) {
        if let Some(full_at) = self.table.0.lock().full_at.get_mut(&key) {
            *full_at = full_at.saturating_sub(self.interval.into());
        }
    }
}

#[derive(Clone)]
struct Table(Arc<Mutex<Rows>>);

struct Rows {
    /// When each bucket will be full again, counted from `start`.
    full_at: HashMap<u64, Nanos>,
    start: Instant,
    swept: Instant,
}

impl StateStore for Table {
    type Key = u64;

    fn measure_and_replace<T, F, E>(&self, key: &u64, measure: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut rows = self.0.lock();
        let key = if rows.full_at.contains_key(key) || rows.make_room() {
            *key
        } else {
            SHARED
        };
        let (outcome, full_at) = measure(rows.full_at.get(&key).copied())?;
        rows.full_at.insert(key, full_at);
        Ok(outcome)
    }
}

impl Rows {
    /// A full bucket is the same as no bucket, so forgetting it changes no answer.
    fn make_room(&mut self) -> bool {
        if self.swept.elapsed() >= SWEEP_EVERY {
            let now = Nanos::from(self.start.elapsed());
            self.full_at.retain(|_, full_at| *full_at > now);
            self.swept = Instant::now();
        }
        self.full_at.len() < MOST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inventing_keys_neither_grows_the_table_nor_resets_a_bucket() {
        let buckets = Buckets::new(Duration::from_secs(3600), NonZeroU32::MIN);
        let admitted = (1..=MOST as u64 + 500)
            .filter(|key| buckets.take(*key).is_ok())
            .count();
        assert_eq!(admitted, MOST + 1);
        assert_eq!(buckets.table.0.lock().full_at.len(), MOST + 1);
        assert!(buckets.take(1).is_err());
    }
}
