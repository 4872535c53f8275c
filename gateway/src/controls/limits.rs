//! Rates and concurrency. A request is charged to all of its limits or to none.
//!
//! With replicas, each limit is counted in Redis and in memory too. Memory sees only part of what
//! Redis does, so it refuses nothing more, and it is all that counts while Redis is down.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolward_policy::{Caller, Limit, Policy, Request};
use toolward_protocol::Refusal;

use super::buckets::Buckets;
use crate::audit::{Decision, Record};
use crate::store::{Bucket, Keyring, Lease, Seat, Store, StoreError};

/// A rate counted over this long or longer is kept in the store, so that a restart doesn't reset it.
const LONG_WINDOW: Duration = Duration::from_secs(3600);
/// Nobody knows when a running call will end.
const WHEN_BUSY: Duration = Duration::from_secs(1);

/// The limits of one policy.
pub(crate) struct Limits {
    meters: Vec<Arc<Meter>>,
    store: Store,
    keyring: Keyring,
}

/// Which parts of a limit a request counts against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counted {
    Both,
    Rate,
    Concurrent,
    /// Both, but with `concurrent` slots apart from those of calls, which may be taken for hours.
    BothApart,
}

/// One limit's part in a request's admission.
struct Item<'a> {
    meter: &'a Arc<Meter>,
    key: String,
    counted: Counted,
}

impl Limits {
    /// A limit that `previous` had too keeps its buckets and its count of running requests.
    pub(crate) fn new(
        policy: &Policy,
        store: &Store,
        keyring: &Keyring,
        previous: Option<&Self>,
    ) -> Self {
        let previous = previous.map_or(&[][..], |limits| &limits.meters);
        let meter = |limit: &Arc<Limit>| match previous.iter().find(|meter| meter.limit == *limit) {
            Some(kept) => Arc::clone(kept),
            None => Arc::new(Meter::new(Arc::clone(limit))),
        };
        Self {
            meters: policy.limits().iter().map(meter).collect(),
            store: store.clone(),
            keyring: keyring.clone(),
        }
    }

    /// Charges the limits that cover every request.
    pub(crate) async fn admit(
        &self,
        caller: &Caller,
        counted: Counted,
        record: &mut Record,
    ) -> Result<Admission, Refusal> {
        let meters = self.meters.iter().filter(|meter| meter.limit.applies(None));
        let ip = record.ip;
        let items = meters.flat_map(|meter| {
            (meter.limit.keys(caller, None, ip)).map(move |key| Item {
                meter,
                key,
                counted,
            })
        });
        let mut admission = self.charge(items.collect(), record).await?;
        admission.lacks_slots = counted == Counted::Rate;
        Ok(admission)
    }

    /// Charges the limits that need the tool or its arguments, and gives `general` its `concurrent`
    /// slots if it has none yet. If a limit refuses, `general` is refunded.
    pub(crate) async fn admit_call(
        &self,
        call: &Request<'_>,
        general: &mut Admission,
        record: &mut Record,
    ) -> Result<Admission, Refusal> {
        let admission = async {
            if std::mem::take(&mut general.lacks_slots) {
                let mut slots =
                    Box::pin(self.admit(call.caller, Counted::Concurrent, record)).await?;
                (general.running, general.lease) =
                    (std::mem::take(&mut slots.running), slots.lease.take());
            }
            let meters = (self.meters.iter()).filter(|meter| {
                !meter.limit.applies(None) && meter.limit.applies(Some(call.target))
            });
            let (ip, counted) = (record.ip, Counted::Both);
            let items = meters.flat_map(|meter| {
                (meter.limit.keys(call.caller, Some(call), ip)).map(move |key| Item {
                    meter,
                    key,
                    counted,
                })
            });
            self.charge(items.collect(), record).await
        };
        let admission = admission.await;
        if admission.is_err() {
            general.refund().await;
        }
        admission
    }

    /// Memory is asked first, so that a flood which it refuses never reaches the store.
    async fn charge(
        &self,
        items: Vec<Item<'_>>,
        record: &mut Record,
    ) -> Result<Admission, Refusal> {
        // A short rate that Redis forgets is still counted in memory, and soon starts afresh anyway.
        if (items.iter()).any(|item| item.has_rate() && item.meter.is_long()) {
            self.store.require_lasting().await?;
        }
        let mut admission = Admission::default();
        let is_shared = self.store.is_shared();
        let waits = items
            .iter()
            .filter_map(|item| Some((item.meter, admission.take(item, is_shared).err()?)));
        let mut refused = waits.max_by_key(|(_, wait)| *wait);
        if refused.is_none() {
            refused = match self.charge_store(&items, &mut admission).await {
                Ok(refused) => refused,
                Err(error) => {
                    admission.refund().await;
                    return Err(error.into());
                }
            };
        }
        let Some((meter, wait)) = refused else {
            return Ok(admission);
        };
        admission.refund().await;
        record.decision = Decision::Limited;
        record.rule = Some(Arc::clone(&meter.limit.name));
        Err(Refusal::RateLimited { wait })
    }

    /// The limit that refuses, and for how long.
    async fn charge_store<'a>(
        &self,
        items: &[Item<'a>],
        admission: &mut Admission,
    ) -> Result<Option<(&'a Arc<Meter>, Duration)>, StoreError> {
        let stored = items
            .iter()
            .filter_map(|item| Some((item.meter, self.stored_bucket(item)?)));
        let (mut meters, buckets): (Vec<_>, Vec<_>) = stored.unzip();
        let empty = match self.store.shared() {
            None if buckets.is_empty() => return Ok(None),
            None => self.store.spend(buckets.clone()).await?,
            Some(redis) => {
                let seats = items
                    .iter()
                    .filter_map(|item| Some((item.meter, self.seat(item)?)));
                let (seated, seats): (Vec<_>, Vec<_>) = seats.unzip();
                if buckets.is_empty() && seats.is_empty() {
                    return Ok(None);
                }
                meters.extend(seated);
                let lease = redis.lease(seats);
                let outcome = redis.admit(&buckets, &lease).await;
                admission.lease = Some(lease);
                match outcome {
                    Ok(empty) => empty,
                    Err(_counted_and_logged) => return Ok(None),
                }
            }
        };
        let Some(empty) = empty else {
            admission.stored = (!buckets.is_empty()).then(|| (self.store.clone(), buckets));
            return Ok(None);
        };
        let is_seat = empty.index >= buckets.len();
        let wait = if is_seat { WHEN_BUSY } else { empty.wait };
        Ok(meters.get(empty.index).map(|meter| (*meter, wait)))
    }

    fn seat(&self, item: &Item<'_>) -> Option<Seat> {
        Some(Seat {
            most: item.concurrent()?,
            key: self
                .keyring
                .digest(item.slots(), &[&item.meter.limit.name, &item.key]),
        })
    }

    fn stored_bucket(&self, item: &Item<'_>) -> Option<Bucket> {
        let limit = &item.meter.limit;
        let is_stored = item.has_rate() && (item.meter.is_long() || self.store.is_shared());
        let rate = limit.rate.as_ref().filter(|_| is_stored)?;
        // A bucket is kept as a time, which would mean something else at another rate.
        let pace = format!("{}/{}", rate.count, rate.per.as_secs());
        Some(Bucket {
            key: self
                .keyring
                .digest("limit", &[&limit.name, &pace, &item.key]),
            interval: rate.per / rate.count.get(),
            burst: limit.burst.unwrap_or(rate.count).get(),
        })
    }
}

impl Item<'_> {
    /// Names the slots that the request takes one of. It is part of their keys in the store.
    fn slots(&self) -> &'static str {
        if self.counted == Counted::BothApart {
            "seat apart"
        } else {
            "seat"
        }
    }

    fn has_rate(&self) -> bool {
        self.counted != Counted::Concurrent
    }

    fn concurrent(&self) -> Option<u32> {
        Some(
            self.meter
                .limit
                .concurrent
                .filter(|_| self.counted != Counted::Rate)?
                .get(),
        )
    }
}

/// What a request was charged. It counts as running until this is dropped.
#[derive(Default)]
pub(crate) struct Admission {
    running: Vec<(Arc<Meter>, u64)>,
    tokens: Vec<(Arc<Meter>, u64)>,
    stored: Option<(Store, Vec<Bucket>)>,
    lease: Option<Lease>,
    /// Only the rates were charged.
    lacks_slots: bool,
}

impl Admission {
    /// Whether no limit applied.
    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.tokens.is_empty() && self.stored.is_none()
    }

    /// Ends the request ahead of its reply, so that the client's next finds room on any replica.
    pub(crate) async fn release(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }

    pub(crate) fn free_slots(&mut self) {
        self.lease = None;
        for (meter, key) in self.running.drain(..) {
            let mut running = meter.running.lock();
            match running.get_mut(&key) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(running.remove(&key)),
            }
        }
    }

    /// Gives back the tokens of a request that didn't run.
    pub(crate) async fn refund(&mut self) {
        for (meter, key) in self.tokens.drain(..) {
            if let Some(buckets) = &meter.buckets {
                buckets.give_back(key);
            }
        }
        if let Some((store, buckets)) = self.stored.take()
            && let Err(error) = store.refund(buckets).await
        {
            tracing::warn!(%error, "a request that didn't run stays charged to its limits");
        }
    }

    fn take(&mut self, item: &Item<'_>, is_shared: bool) -> Result<(), Duration> {
        let (meter, key) = (item.meter, item.meter.hasher.hash_one(&item.key));
        if let Some(buckets) = &meter.buckets
            && item.has_rate()
            && (is_shared || !meter.is_long())
        {
            buckets.take(key)?;
            self.tokens.push((Arc::clone(meter), key));
        }
        if let Some(most) = item.concurrent() {
            let key = meter.hasher.hash_one((key, item.slots()));
            let mut running = meter.running.lock();
            let count = running.entry(key).or_default();
            if *count >= most {
                return Err(WHEN_BUSY);
            }
            *count += 1;
            self.running.push((Arc::clone(meter), key));
        }
        Ok(())
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.free_slots();
    }
}

/// One limit and its state. Keys are kept as keyed hashes, so their size is fixed.
struct Meter {
    limit: Arc<Limit>,
    hasher: RandomState,
    buckets: Option<Buckets>,
    running: Mutex<HashMap<u64, u32>>,
}

impl Meter {
    fn new(limit: Arc<Limit>) -> Self {
        let buckets = limit.rate.as_ref().map(|rate| {
            Buckets::new(
                rate.per / rate.count.get(),
                limit.burst.unwrap_or(rate.count),
            )
        });
        Self {
            limit,
            hasher: RandomState::new(),
            buckets,
            running: Mutex::default(),
        }
    }

    fn is_long(&self) -> bool {
        (self.limit.rate.as_ref()).is_some_and(|rate| rate.per >= LONG_WINDOW)
    }
}
