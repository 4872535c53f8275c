//! Keeps a failover from losing what a control depends on.
//!
//! Redis answers a write before its replicas have it, and Sentinel may promote any of them. So such
//! a write counts as made only once every replica that follows the master has it.
//!
//! A replica that stops following may have died, or may be the new master. The master can't tell
//! which, and goes on taking writes. So that replica is still required until the sentinels have
//! backed the master for some seconds more.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{RedisResult, Value, from_redis_value};

use super::link::LAYOUT;
use super::sentinel::Standing;
use super::server::{Address, Connection, Server, TIMEOUT, answering_within, failure};

const WAIT: Duration = Duration::from_millis(1500);
/// A replica acknowledges once a second. One that is this many looks behind has stopped following.
const MOST_BEHIND: usize = 12;
/// For this many looks, a replica that has gone is still required. Sentinels tell each other of a
/// promotion within 2 s.
const GRACE: usize = 20;

/// What is known of a master and its replicas. It outlasts a connection to the master.
#[derive(Default)]
pub(super) struct Replication(Mutex<Known>);

#[derive(Default)]
struct Known {
    master: Option<Address>,
    /// The master's offset at the latest looks, oldest first.
    offsets: VecDeque<u64>,
    /// How many replicas followed at the latest looks that the sentinels backed.
    counts: VecDeque<usize>,
    following: usize,
    /// The master that last had a commit confirmed, and its count of commits then.
    confirmed: Option<(Address, u64)>,
    /// Another master has begun with fewer commits than that.
    has_lost: bool,
}

/// The connection for `WAIT`, which holds up whatever is sent after it.
pub(super) struct Confirmer {
    connection: Connection,
    /// When the last `WAIT` began, and how it ended.
    last: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
}

impl Replication {
    /// Fails unless `server` is a master.
    pub(super) async fn connect(&self, server: &Server, named: &Address) -> RedisResult<Confirmer> {
        let mut connection = server.connect(answering_within(TIMEOUT + WAIT)).await?;
        role(&connection).await?;
        // A missing permission shows now, and not after a claim has been written.
        let mut wait = redis::cmd("WAIT");
        wait.arg((0, 1)).exec_async(&mut connection.handle).await?;
        let mut known = self.0.lock();
        known.offsets.clear();
        if known.master.as_ref() != Some(named) {
            known.master = Some(named.clone());
            known.counts.clear();
        }
        Ok(Confirmer {
            connection,
            last: tokio::sync::Mutex::default(),
        })
    }

    /// To be called four times a second. Fails if the server is no longer a master.
    pub(super) async fn look(&self, confirmer: &Confirmer, standing: Standing) -> RedisResult<()> {
        let (offset, acknowledged) = role(&confirmer.connection).await?;
        let mut known = self.0.lock();
        let was_whole = known.is_whole();
        known.count(offset, &acknowledged, standing == Standing::Backed);
        match (was_whole, known.is_whole()) {
            (true, false) => tracing::warn!(
                "a Redis replica has stopped following its master; until the sentinels show that it was not promoted, calls under an idempotency key, an approval or a flow are refused"
            ),
            (false, true) => tracing::info!(
                replicas = known.following,
                "writes to Redis can be confirmed again"
            ),
            _ => {}
        }
        Ok(())
    }

    /// Fails if a write that is made now is not going to be confirmed.
    pub(super) fn require_whole(&self, standing: Standing) -> RedisResult<()> {
        if standing == Standing::Leaving {
            return Err(failure("the sentinels have begun a failover"));
        }
        match self.0.lock().is_whole() {
            true => Ok(()),
            false => Err(failure(
                "a Redis replica has stopped following the master, and the sentinels have yet to show that it was not promoted",
            )),
        }
    }

    /// Waits until the replicas have all that the master had when this was called. Callers that
    /// wait together share one `WAIT`.
    pub(super) async fn confirm(&self, confirmer: &Confirmer) -> RedisResult<()> {
        let called = Instant::now();
        let mut last = confirmer.last.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(began, _)| *began > called) {
            return outcome.clone().map_err(failure);
        }
        let (began, required) = (Instant::now(), self.0.lock().required());
        let outcome = wait(&confirmer.connection, required).await;
        let outcome = outcome.map_err(|error| error.to_string());
        *last = Some((began, outcome.clone()));
        outcome.map_err(failure)
    }

    /// Takes a master's count of commits, when one of them has been confirmed.
    pub(super) fn confirmed(&self, master: &Address, commits: u64) {
        self.0.lock().confirmed = Some((master.clone(), commits));
    }

    /// Takes the count of commits with which a master began. Later commits can't hide a loss from that.
    pub(super) fn began_with(&self, master: &Address, commits: u64) {
        let mut known = self.0.lock();
        let former = known.confirmed.take_if(|(former, _)| former != master);
        known.has_lost |= former.is_some_and(|(_, confirmed)| commits < confirmed);
    }

    /// For a loss that has been found in another way.
    pub(super) fn forget_confirmed(&self) {
        self.0.lock().confirmed = None;
    }

    /// Whether a failover has lost a confirmed commit. It says so once.
    pub(super) fn take_loss(&self) -> bool {
        std::mem::take(&mut self.0.lock().has_lost)
    }
}

impl Known {
    fn count(&mut self, offset: u64, acknowledged: &[u64], is_backed: bool) {
        self.offsets.push_back(offset);
        let least = match self.offsets.len() > MOST_BEHIND {
            true => self.offsets.pop_front().unwrap_or(0),
            false => 0,
        };
        self.following = acknowledged.iter().filter(|it| **it >= least).count();
        match self.counts.back_mut() {
            Some(last) if !is_backed => *last = self.following.max(*last),
            _ => self.counts.push_back(self.following),
        }
        if self.counts.len() > GRACE {
            self.counts.pop_front();
        }
    }

    fn required(&self) -> usize {
        self.counts.iter().copied().max().unwrap_or(0)
    }

    fn is_whole(&self) -> bool {
        self.following >= self.required()
    }
}

/// The master's offset, and the offset that each of its replicas has acknowledged.
async fn role(connection: &Connection) -> RedisResult<(u64, Vec<u64>)> {
    let mut handle = connection.handle.clone();
    let role: Vec<Value> = redis::cmd("ROLE").query_async(&mut handle).await?;
    let (offset, replicas) = match <[Value; 3]>::try_from(role) {
        Ok([Value::BulkString(role), offset, replicas]) if role == b"master" => (offset, replicas),
        _ => {
            return Err(failure(
                "the server that the sentinels name is not a master",
            ));
        }
    };
    let replicas: Vec<Vec<String>> = from_redis_value(replicas)?;
    let acknowledged = (replicas.iter()).filter_map(|replica| replica.last()?.parse().ok());
    Ok((from_redis_value(offset)?, acknowledged.collect()))
}

/// `WAIT` covers only its own connection's writes, and all that came before those.
async fn wait(connection: &Connection, required: usize) -> RedisResult<()> {
    if required == 0 {
        return Ok(());
    }
    let mut handle = connection.handle.clone();
    LAYOUT.arg("mark").invoke_async::<()>(&mut handle).await?;
    let mut wait = redis::cmd("WAIT");
    wait.arg((required, WAIT.as_millis() as u64));
    match wait.query_async::<usize>(&mut handle).await? {
        have if have >= required => Ok(()),
        have => Err(failure(format!(
            "only {have} of the master's {required} replicas confirmed a write, so a failover could lose it"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_has_gone_is_required_until_the_sentinels_have_backed_the_master_for_a_while()
    {
        let mut known = Known::default();
        known.count(1, &[1, 1], true);
        for _ in 0..3 * GRACE {
            known.count(1, &[1], false);
        }
        for _ in 0..GRACE {
            assert_eq!((known.required(), known.is_whole()), (2, false));
            known.count(1, &[1], true);
        }
        assert_eq!((known.required(), known.is_whole()), (1, true));
    }

    #[test]
    fn a_replica_that_hangs_stops_counting_although_the_master_still_lists_it() {
        let mut known = Known::default();
        for offset in 1..=(MOST_BEHIND + GRACE + 1) as u64 {
            known.count(offset, &[offset, 1], true);
        }
        assert_eq!(known.required(), 1);
    }
}
