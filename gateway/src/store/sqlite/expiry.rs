//! Deleting expired entries, in batches small enough that no job notices one.
//!
//! Every query ignores expired entries, so this only gives their room back.

use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};

use super::writes::{Durability, begin};
use crate::store::Millis;

const BATCH_ROWS: u32 = 256;
const BATCH_BYTES: u64 = 4 << 20;
/// The least pause between batches, in which jobs and other processes get the lock.
const BETWEEN_BATCHES: Duration = Duration::from_millis(5);
const AFTER_BUSY: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Expiry {
    due: Instant,
}

impl Expiry {
    pub(super) fn new() -> Self {
        Self {
            due: Instant::now(),
        }
    }

    /// Gives the time until the next batch is due.
    pub(super) fn run_if_due(&mut self, db: &mut Connection) -> Duration {
        let now = Instant::now();
        if now < self.due {
            return self.due - now;
        }
        let pause = match delete_batch(db) {
            // At least as long as the batch took, so that expiry has the lock half the time at most.
            Ok(true) => BETWEEN_BATCHES.max(now.elapsed()),
            Ok(false) => LOOK_EVERY,
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => AFTER_BUSY,
            Err(error) => {
                tracing::warn!(%error, "could not clear expired entries from the store");
                LOOK_EVERY
            }
        };
        self.due = Instant::now() + pause;
        pause
    }
}

/// Says whether more entries may have expired.
fn delete_batch(db: &mut Connection) -> rusqlite::Result<bool> {
    db.busy_timeout(Duration::ZERO)?;
    let now = Millis::now().0;
    let expired: Vec<(i64, u32)> = db
        .prepare_cached(
            "SELECT rowid, octet_length(value) FROM entries WHERE expires <= ?1 LIMIT ?2",
        )?
        .query_map((now, BATCH_ROWS), |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    if expired.is_empty() {
        return Ok(false);
    }
    let transaction = begin(db, Durability::Normal)?;
    let mut bytes = 0;
    for (rowid, size) in &expired {
        // Another process may have written the row anew since it was read.
        transaction
            .prepare_cached("DELETE FROM entries WHERE rowid = ?1 AND expires <= ?2")?
            .execute((rowid, now))?;
        bytes += u64::from(*size);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    transaction.commit()?;
    Ok(bytes >= BATCH_BYTES || expired.len() == BATCH_ROWS as usize)
}
