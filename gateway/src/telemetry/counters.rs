//! How much each tool is used, over all replicas and restarts, and this process's last hour.
//!
//! A request adds to its own thread's counts. A background task moves the counts to the store.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolward_policy::Kind;
use toolward_protocol::Category;

use crate::audit::{Decision, Record};
use crate::store::{Store, StoreError};

pub(crate) const MINUTES: i64 = 60;
const SHARDS: usize = 64;
/// An upstream may offer ever new names. Past these bounds, calls count in the totals only.
const MOST_TOOLS: usize = 10_000;
const LONGEST_ID: usize = 512;
/// The prefix of each counter's name in the store. It changes when the format of the names does.
const VERSION: &str = "v1";

pub(crate) struct Counters {
    shards: [Shard; SHARDS],
    unsaved: tokio::sync::Mutex<Unsaved>,
    minutes: Mutex<Minutes>,
}

/// Aligned, so that no two threads write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Fresh>);

#[derive(Default)]
struct Fresh {
    requests: Requests,
    /// By upstream and then by name, so that finding a tool allocates nothing.
    tools: HashMap<String, HashMap<String, Usage>>,
}

#[derive(Default)]
struct Unsaved {
    tallies: HashMap<String, u64>,
    tools: HashSet<String>,
}

/// Request counts, keyed by minutes since 1970.
pub(crate) type Minutes = BTreeMap<i64, Requests>;

/// Each request counts in exactly one field.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Requests {
    pub(crate) served: u64,
    pub(crate) failed: u64,
    pub(crate) refused: u64,
    /// The caller was asked to confirm. The call that follows a yes is a request of its own.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) asked: u64,
}

/// A tool's calls. Only allowed calls add to the time and the errors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    pub(crate) refused: u64,
    pub(crate) micros: u64,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) requests: Requests,
    /// By `upstream/name`.
    pub(crate) tools: BTreeMap<String, Usage>,
    /// The store can't be read, so the totals are only what this process has yet to save.
    pub(crate) partial: bool,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            shards: std::array::from_fn(|_| Shard::default()),
            unsaved: tokio::sync::Mutex::default(),
            minutes: Mutex::default(),
        }
    }
}

impl Counters {
    pub(crate) fn count(&self, record: &Record) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS);

        let request = Requests::one(record.decision, record.category, record.failed);
        let refused = request.refused;
        let mut fresh = self.shards[SHARD.with(|shard| *shard)].0.lock();
        fresh.requests.add(request);
        let (Some("tools/call"), Some(upstream), Some((Kind::Tool, name))) = (
            record.method.as_deref(),
            (record.upstream.as_deref()).filter(|_| !record.unlisted && request.asked == 0),
            &record.target,
        ) else {
            return;
        };
        let call = Usage {
            calls: 1 - refused,
            errors: request.failed,
            refused,
            micros: (1 - refused) * u64::try_from(record.duration.as_micros()).unwrap_or(0),
        };
        let tools = fresh.tools.get_mut(upstream);
        match tools.and_then(|tools| tools.get_mut(name.as_str())) {
            Some(usage) => usage.add(call),
            None => {
                let tools = fresh.tools.entry(upstream.to_owned()).or_default();
                tools.insert(name.to_string(), call);
            }
        }
    }

    /// Counts that the store doesn't accept are kept for the next save.
    pub(crate) async fn save(&self, store: &Store) -> Result<(), StoreError> {
        self.save_locked(&mut *self.unsaved.lock().await, store)
            .await
    }

    /// The totals include every request that this process has answered.
    pub(crate) async fn totals(&self, store: &Store) -> Totals {
        let mut unsaved = self.unsaved.lock().await;
        let stored = match self.save_locked(&mut unsaved, store).await {
            Ok(()) => store.tallies().await.ok(),
            Err(_) => None,
        };
        let mut totals = Totals {
            partial: stored.is_none(),
            ..Totals::default()
        };
        for (name, count) in stored.unwrap_or_else(|| Vec::from_iter(unsaved.tallies.clone())) {
            if let Some(total) = totals.named(&name) {
                *total = count;
            }
        }
        totals
    }

    pub(crate) fn minutes(&self) -> Minutes {
        self.minutes.lock().clone()
    }

    async fn save_locked(&self, unsaved: &mut Unsaved, store: &Store) -> Result<(), StoreError> {
        let mut requests = Requests::default();
        for shard in &self.shards {
            let fresh = std::mem::take(&mut *shard.0.lock());
            requests.add(fresh.requests);
            for (upstream, tools) in fresh.tools {
                for (name, usage) in tools {
                    unsaved.add_tool(format!("{upstream}/{name}"), usage);
                }
            }
        }
        if requests != Requests::default() {
            let (mut minutes, now) = (self.minutes.lock(), this_minute());
            minutes.entry(now).or_default().add(requests);
            minutes.retain(|minute, _| *minute > now - MINUTES);
            unsaved.add("", requests.fields());
        }
        if !unsaved.tallies.is_empty() {
            store.tally(Vec::from_iter(unsaved.tallies.clone())).await?;
            unsaved.tallies.clear();
        }
        Ok(())
    }
}

pub(crate) fn this_minute() -> i64 {
    minute_of(Timestamp::now())
}

pub(crate) fn minute_of(time: Timestamp) -> i64 {
    time.as_second() / 60
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Unsaved {
    fn add_tool(&mut self, id: String, mut usage: Usage) {
        if id.len() <= LONGEST_ID && (self.tools.len() < MOST_TOOLS || self.tools.contains(&id)) {
            self.add(&id, usage.fields());
            self.tools.insert(id);
        }
    }

    /// `id` is empty for the counts of all requests.
    fn add<const N: usize>(&mut self, id: &str, fields: [(&str, &mut u64); N]) {
        for (field, count) in fields.into_iter().filter(|(_, count)| **count > 0) {
            let name = format!("{VERSION} {field} {id}");
            *self.tallies.entry(name).or_default() += *count;
        }
    }
}

impl Totals {
    fn named(&mut self, name: &str) -> Option<&mut u64> {
        let (field, id) = name
            .strip_prefix(VERSION)?
            .strip_prefix(' ')?
            .split_once(' ')?;
        let fields = match id {
            "" => Vec::from(self.requests.fields()),
            id => Vec::from(self.tools.entry(id.to_owned()).or_default().fields()),
        };
        let found = fields.into_iter().find(|(name, _)| *name == field);
        found.map(|(_, count)| count)
    }
}

impl Requests {
    pub(crate) fn one(decision: Decision, category: Option<&str>, failed: bool) -> Self {
        let mut one = Self::default();
        let count = match decision {
            // Users who have yet to connect are no outage.
            Decision::Allow if category == Some(Category::AuthRequired.name()) => &mut one.refused,
            Decision::Allow if failed => &mut one.failed,
            Decision::Allow => &mut one.served,
            Decision::Confirm => &mut one.asked,
            _ => &mut one.refused,
        };
        *count = 1;
        one
    }

    pub(crate) fn total(&self) -> u64 {
        self.served + self.failed + self.refused + self.asked
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.served += more.served;
        self.failed += more.failed;
        self.refused += more.refused;
        self.asked += more.asked;
    }

    fn fields(&mut self) -> [(&'static str, &mut u64); 4] {
        [
            ("served", &mut self.served),
            ("failed", &mut self.failed),
            ("refused", &mut self.refused),
            ("asked", &mut self.asked),
        ]
    }
}

impl Usage {
    pub(crate) fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.errors += more.errors;
        self.refused += more.refused;
        self.micros += more.micros;
    }

    fn fields(&mut self) -> [(&'static str, &mut u64); 4] {
        [
            ("calls", &mut self.calls),
            ("errors", &mut self.errors),
            ("refused", &mut self.refused),
            ("micros", &mut self.micros),
        ]
    }
}
