//! The operations that write. Each is given a transaction, and commits it unless nothing may change.

use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::rows::{get, signed};
use crate::store::{Bucket, Change, Empty, Expect, Millis, Space, StoredValue, Write};

/// Times are kept to this.
const TICK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(super) enum Durability {
    /// A power cut may undo the transaction.
    Normal,
    /// The commit waits for the disk.
    Full,
}

impl Durability {
    /// Forgetting an approval, a key, a switch or a revocation in a power cut could run a call that
    /// must not run.
    pub(super) fn of(changes: &[Change]) -> Self {
        let is_vital = |change: &Change| {
            matches!(
                change.space,
                Space::Accounts
                    | Space::Approvals
                    | Space::Confirmations
                    | Space::Idempotency
                    | Space::Switches
                    | Space::Blocks
                    | Space::Grants
                    | Space::Identity
            )
        };
        match changes.iter().any(is_vital) {
            true => Self::Full,
            false => Self::Normal,
        }
    }
}

/// Takes the database's write lock.
pub(super) fn begin(
    db: &mut Connection,
    durability: Durability,
) -> rusqlite::Result<Transaction<'_>> {
    let synchronous = match durability {
        Durability::Normal => "NORMAL",
        Durability::Full => "FULL",
    };
    db.pragma_update(None, "synchronous", synchronous)?;
    db.transaction_with_behavior(TransactionBehavior::Immediate)
}

pub(super) fn commit(transaction: Transaction<'_>, changes: &[Change]) -> rusqlite::Result<bool> {
    for Change {
        space,
        key,
        expect,
        write,
    } in changes
    {
        let as_expected = match expect {
            Expect::Anything => true,
            Expect::Absent => get(&transaction, *space, key)?.is_none(),
            Expect::Value(value) => {
                get(&transaction, *space, key)?.is_some_and(|entry| entry.value == *value)
            }
        };
        if !as_expected {
            return Ok(false);
        }
        match write {
            Write::Nothing => {}
            Write::Put(entry) => put(&transaction, *space, key, entry)?,
            Write::Delete => {
                let sql = "DELETE FROM entries WHERE space = ?1 AND key = ?2";
                transaction
                    .prepare_cached(sql)?
                    .execute((space.name(), key))?;
            }
        }
    }
    transaction.commit()?;
    Ok(true)
}

/// A bucket is kept as the time when it will be full again, which is also when its entry expires.
pub(super) fn spend(
    transaction: Transaction<'_>,
    buckets: &[Bucket],
) -> rusqlite::Result<Option<Empty>> {
    let now = Millis::now();
    let mut empty: Option<Empty> = None;
    for (index, bucket) in buckets.iter().enumerate() {
        let full_at =
            get(&transaction, Space::Limits, &bucket.key)?.map_or(now, |entry| entry.expires);
        let interval = bucket.interval.max(TICK);
        let allowed = now.plus(interval.saturating_mul(bucket.burst.saturating_sub(1)));
        let wait = full_at.since(allowed);
        if wait
            > empty
                .as_ref()
                .map_or(Duration::ZERO, |longest| longest.wait)
        {
            empty = Some(Empty { index, wait });
        }
        let entry = StoredValue {
            owner: String::new(),
            value: String::new(),
            expires: full_at.plus(interval),
        };
        put(&transaction, Space::Limits, &bucket.key, &entry)?;
    }
    if empty.is_none() {
        transaction.commit()?;
    }
    Ok(empty)
}

pub(super) fn refund(transaction: Transaction<'_>, buckets: &[Bucket]) -> rusqlite::Result<()> {
    for Bucket { key, interval, .. } in buckets {
        transaction
            .prepare_cached(
                "UPDATE entries SET expires = expires - ?3 WHERE space = ?1 AND key = ?2",
            )?
            .execute((
                Space::Limits.name(),
                key,
                Millis(0).plus(TICK.max(*interval)).0,
            ))?;
    }
    transaction.commit()
}

pub(super) fn tally(
    transaction: Transaction<'_>,
    counts: Vec<(String, u64)>,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO tallies VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2";
    for (name, count) in counts {
        transaction
            .prepare_cached(sql)?
            .execute((name, signed(count)))?;
    }
    transaction.commit()
}

fn put(db: &Connection, space: Space, key: &str, entry: &StoredValue) -> rusqlite::Result<()> {
    db.prepare_cached(
        "REPLACE INTO entries (space, key, owner, expires, value) VALUES (?1, ?2, ?3, ?4, ?5)",
    )?
    .execute(params![
        space.name(),
        key,
        entry.owner,
        entry.expires.0,
        entry.value
    ])
    .map(drop)
}
