//! The embedded store. One thread owns the connection, so SQLite never blocks the runtime.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use prometheus::IntCounter;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use super::{
    Backend, Bounded, Bucket, Change, Empty, Expect, Millis, Space, StoreError, StoredValue, Write,
    create_private_dir,
};

const VERSION: i64 = 1;
const QUEUE: usize = 1024;
/// How long to wait for a place in the queue, and for another process's transaction.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(5);
/// Times are kept to this.
const TICK: Duration = Duration::from_millis(1);
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// `max_page_count` bounds the file at 4 GiB; past it writes fail, and so calls are refused.
const SETUP: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA max_page_count = 1048576;
    CREATE TABLE IF NOT EXISTS entries (
        space TEXT NOT NULL, key TEXT NOT NULL, owner TEXT NOT NULL,
        expires INTEGER NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (space, key));
    CREATE INDEX IF NOT EXISTS by_owner ON entries (space, owner, expires);
    CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
    CREATE TABLE IF NOT EXISTS tallies (name TEXT PRIMARY KEY, count INTEGER NOT NULL);";

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

pub(super) struct Sqlite {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    failures: IntCounter,
}

impl Sqlite {
    pub(super) fn open(state_dir: &Path, failures: IntCounter) -> Result<Self, StoreError> {
        let path = state_dir.join("store.sqlite");
        let db = connect(state_dir, &path).map_err(|cause| StoreError::at(&path, cause))?;
        let (jobs, queue) = mpsc::channel(QUEUE);
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || work(db, queue))
            .map_err(|cause| StoreError::at(&path, cause))?;
        Ok(Self {
            path,
            jobs,
            failures,
        })
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |db| drop(reply.send(job(db))));
        let cause = match self.jobs.send_timeout(job, OPERATION_TIMEOUT).await {
            Err(_) => "too many operations are waiting".to_owned(),
            Ok(()) => match answer.await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "its thread has stopped".to_owned(),
            },
        };
        self.failures.inc();
        Err(StoreError::at(&self.path, cause))
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn get(&self, space: Space, key: &str) -> Result<Option<StoredValue>, StoreError> {
        let key = key.to_owned();
        self.run(move |db| get(db, space, &key)).await
    }

    async fn get_up_to(
        &self,
        space: Space,
        key: &str,
        limit: usize,
    ) -> Result<Option<Bounded>, StoreError> {
        let sql = "SELECT octet_length(value), CASE WHEN octet_length(value) <= ?4 THEN value END
                   FROM entries WHERE space = ?1 AND key = ?2 AND expires > ?3";
        let bound = (space.name(), key.to_owned(), Millis::now().0, signed(limit));
        self.run(move |db| {
            let read = |row: &rusqlite::Row<'_>| {
                let (size, value): (u32, Option<String>) = (row.get(0)?, row.get(1)?);
                Ok(value.map_or(Bounded::TooLarge(size as usize), Bounded::Value))
            };
            db.prepare_cached(sql)?.query_row(bound, read).optional()
        })
        .await
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<bool, StoreError> {
        self.run(move |db| commit(db, &changes)).await
    }

    async fn keys(
        &self,
        space: Space,
        owner: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let sql = format!(
            "SELECT key {} ORDER BY expires, rowid LIMIT {}",
            live_entries(owner),
            signed(limit)
        );
        let bound = (space.name(), Millis::now().0, owner.map(str::to_owned));
        self.run(move |db| {
            db.prepare(&sql)?
                .query_map(bound, |row| row.get(0))?
                .collect()
        })
        .await
    }

    async fn entries(
        &self,
        space: Space,
        limit: usize,
    ) -> Result<Vec<(String, StoredValue)>, StoreError> {
        let sql = "SELECT owner, value, expires, key FROM entries WHERE space = ?1 AND expires > ?2
            ORDER BY expires, rowid LIMIT ?3";
        let bound = (space.name(), Millis::now().0, signed(limit));
        self.run(move |db| {
            db.prepare_cached(sql)?
                .query_map(bound, |row| Ok((row.get(3)?, entry(row)?)))?
                .collect()
        })
        .await
    }

    async fn count(&self, space: Space, owner: Option<&str>) -> Result<usize, StoreError> {
        let sql = format!("SELECT count(*) {}", live_entries(owner));
        let bound = (space.name(), Millis::now().0, owner.map(str::to_owned));
        self.run(move |db| {
            db.prepare_cached(&sql)?
                .query_row(bound, |row| row.get(0).map(|count: u32| count as usize))
        })
        .await
    }

    async fn spend(&self, buckets: Vec<Bucket>) -> Result<Option<Empty>, StoreError> {
        self.run(move |db| spend(db, &buckets)).await
    }

    async fn refund(&self, buckets: Vec<Bucket>) -> Result<(), StoreError> {
        self.run(move |db| refund(db, &buckets)).await
    }

    async fn tally(&self, counts: Vec<(String, u64)>) -> Result<(), StoreError> {
        self.run(move |db| tally(db, counts)).await
    }

    async fn tallies(&self) -> Result<Vec<(String, u64)>, StoreError> {
        self.run(|db| {
            db.prepare_cached("SELECT name, count FROM tallies")?
                .query_map([], |row| {
                    Ok((row.get(0)?, row.get(1).map(i64::unsigned_abs)?))
                })?
                .collect()
        })
        .await
    }
}

fn connect(state_dir: &Path, path: &Path) -> Result<Connection, Box<dyn std::error::Error>> {
    create_private_dir(state_dir)?;
    // Switching to WAL doesn't wait for other connections, so processes take turns to set up.
    let turn = OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path.with_extension("lock"))?;
    turn.lock()?;
    if !path.exists() {
        // SQLite would let everyone read it. Its side files copy this one's mode.
        OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(path)?;
    }
    let db = Connection::open(path)?;
    db.busy_timeout(OPERATION_TIMEOUT)?;
    let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > VERSION {
        return Err(format!(
            "a newer Toolward wrote it (format {version}; this one reads {VERSION})"
        )
        .into());
    }
    db.execute_batch(SETUP)?;
    db.pragma_update(None, "user_version", VERSION)?;
    Ok(db)
}

fn work(mut db: Connection, mut queue: mpsc::Receiver<Job>) {
    let mut next_sweep = Instant::now();
    while let Some(job) = queue.blocking_recv() {
        job(&mut db);
        if Instant::now() >= next_sweep {
            if let Err(error) =
                db.execute("DELETE FROM entries WHERE expires <= ?1", [Millis::now().0])
            {
                tracing::warn!(%error, "could not clear expired entries from the store");
            }
            next_sweep = Instant::now() + SWEEP_EVERY;
        }
    }
}

fn commit(db: &mut Connection, changes: &[Change]) -> rusqlite::Result<bool> {
    // Forgetting one of these in a power cut could run a call that must not, so they wait for the disk.
    let vital = changes.iter().any(|change| {
        matches!(
            change.space,
            Space::Approvals | Space::Idempotency | Space::Switches
        )
    });
    let transaction = begin(db, if vital { "FULL" } else { "NORMAL" })?;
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
fn spend(db: &mut Connection, buckets: &[Bucket]) -> rusqlite::Result<Option<Empty>> {
    let transaction = begin(db, "NORMAL")?;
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

fn refund(db: &mut Connection, buckets: &[Bucket]) -> rusqlite::Result<()> {
    let transaction = begin(db, "NORMAL")?;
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

fn tally(db: &mut Connection, counts: Vec<(String, u64)>) -> rusqlite::Result<()> {
    let transaction = begin(db, "NORMAL")?;
    let sql = "INSERT INTO tallies VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2";
    for (name, count) in counts {
        transaction
            .prepare_cached(sql)?
            .execute((name, signed(count)))?;
    }
    transaction.commit()
}

fn begin<'a>(
    db: &'a mut Connection,
    synchronous: &str,
) -> rusqlite::Result<rusqlite::Transaction<'a>> {
    db.pragma_update(None, "synchronous", synchronous)?;
    db.transaction_with_behavior(TransactionBehavior::Immediate)
}

fn get(db: &Connection, space: Space, key: &str) -> rusqlite::Result<Option<StoredValue>> {
    db.prepare_cached(
        "SELECT owner, value, expires FROM entries WHERE space = ?1 AND key = ?2 AND expires > ?3",
    )?
    .query_row((space.name(), key, Millis::now().0), entry)
    .optional()
}

fn entry(row: &rusqlite::Row<'_>) -> rusqlite::Result<StoredValue> {
    Ok(StoredValue {
        owner: row.get(0)?,
        value: row.get(1)?,
        expires: Millis(row.get(2)?),
    })
}

fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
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

/// Two texts rather than one with `OR`, which would keep SQLite from using `by_owner`.
fn live_entries(owner: Option<&str>) -> &'static str {
    match owner {
        Some(_) => "FROM entries WHERE space = ?1 AND expires > ?2 AND owner = ?3",
        None => "FROM entries WHERE space = ?1 AND expires > ?2 AND ?3 IS NULL",
    }
}
