//! Rates and concurrency. A request is charged to all of its limits or to none.
//!
//! With replicas, each limit is counted in Redis and in memory too. Memory sees only part of what
//! Redis does, so it refuses nothing more, and it is all that counts while Redis is down.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolward_policy::{Caller, Limit, Policy, Request};
use toolward_protocol::Refusal;

use super::buckets::Buckets;
use super::records::Records;
use crate::audit::{Decision, Record};
use crate::store::{Bucket, Lease, Seat, Store};

/// A rate counted over this long or longer is kept in the store, so that a restart doesn't reset it.
const LONG_WINDOW: Duration = Duration::from_secs(3600);
/// Nobody knows when a running call will end.
const WHEN_BUSY: Duration = Duration::from_secs(1);

/// The limits of one policy.
pub(crate) struct Limits(Vec<Arc<Meter>>);

impl Limits {
    /// A limit that `previous` had too keeps its buckets and its count of running requests.
    pub(crate) fn new(policy: &Policy, previous: Option<&Self>) -> Self {
        let previous = previous.map_or(&[][..], |limits| &limits.0);
        let meter = |limit: &Arc<Limit>| match previous.iter().find(|meter| meter.limit == *limit) {
            Some(kept) => Arc::clone(kept),
            None => Arc::new(Meter::new(Arc::clone(limit))),
        };
        Self(policy.limits().iter().map(meter).collect())
    }

    /// Charges the limits that cover every request.
    pub(crate) async fn admit(
        &self,
        records: &Records,
        caller: &Caller,
        ip: Option<IpAddr>,
        record: &mut Record,
    ) -> Result<Admission, Refusal> {
        let meters = self.0.iter().filter(|meter| meter.limit.applies(None));
        let charges = meters
            .map(|meter| (meter, meter.limit.key(caller, None, ip)))
            .collect();
        charge(records, charges, record).await
    }

    /// Charges the limits that needed the tool or its arguments. If one refuses, `general` is refunded.
    pub(crate) async fn admit_call(
        &self,
        records: &Records,
        call: &Request<'_>,
        ip: Option<IpAddr>,
        general: &mut Admission,
        record: &mut Record,
    ) -> Result<Admission, Refusal> {
        let meters = self
            .0
            .iter()
            .filter(|meter| !meter.limit.applies(None) && meter.limit.applies(Some(call.target)));
        let charges = meters
            .map(|meter| (meter, meter.limit.key(call.caller, Some(call), ip)))
            .collect();
        let admission = charge(records, charges, record).await;
        if admission.is_err() {
            general.refund().await;
        }
        admission
    }
}

/// Memory is asked first, so that a flood which it refuses never reaches the store.
async fn charge(
    records: &Records,
    charges: Vec<(&Arc<Meter>, String)>,
    record: &mut Record,
) -> Result<Admission, Refusal> {
    let mut admission = Admission::default();
    let is_shared = records.store.is_shared();
    let waits = charges
        .iter()
        .filter_map(|(meter, key)| Some((*meter, admission.take(meter, key, is_shared).err()?)));
    let mut refused = waits.max_by_key(|(_, wait)| *wait);
    if refused.is_none() {
        refused = charge_store(records, &charges, &mut admission).await?;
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
    records: &Records,
    charges: &[(&'a Arc<Meter>, String)],
    admission: &mut Admission,
) -> Result<Option<(&'a Arc<Meter>, Duration)>, Refusal> {
    let stored = charges
        .iter()
        .filter_map(|(meter, key)| Some((*meter, meter.stored_bucket(records, key)?)));
    let (mut meters, buckets): (Vec<_>, Vec<_>) = stored.unzip();
    let empty = match records.store.shared() {
        None if buckets.is_empty() => return Ok(None),
        None => records.store.spend(buckets.clone()).await?,
        Some(_) if charges.is_empty() => return Ok(None),
        Some(redis) => {
            let seats = charges
                .iter()
                .filter_map(|(meter, key)| Some((*meter, meter.seat(records, key)?)));
            let (seated, seats): (Vec<_>, Vec<_>) = seats.unzip();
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
        admission.stored = (!buckets.is_empty()).then(|| (records.store.clone(), buckets));
        return Ok(None);
    };
    let is_seat = empty.index >= buckets.len();
    let wait = if is_seat { WHEN_BUSY } else { empty.wait };
    Ok(meters.get(empty.index).map(|meter| (*meter, wait)))
}

/// What a request was charged. It counts as running until this is dropped.
#[derive(Default)]
pub(crate) struct Admission {
    running: Vec<(Arc<Meter>, u64)>,
    tokens: Vec<(Arc<Meter>, u64)>,
    stored: Option<(Store, Vec<Bucket>)>,
    lease: Option<Lease>,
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

    fn take(&mut self, meter: &Arc<Meter>, key: &str, is_shared: bool) -> Result<(), Duration> {
        let key = meter.hasher.hash_one(key);
        if let Some(buckets) = &meter.buckets
            && (is_shared || !meter.is_long())
        {
            buckets.take(key)?;
            self.tokens.push((Arc::clone(meter), key));
        }
        if let Some(most) = meter.limit.concurrent {
            let mut running = meter.running.lock();
            let count = running.entry(key).or_default();
            if *count >= most.get() {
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
        for (meter, key) in &self.running {
            let mut running = meter.running.lock();
            match running.get_mut(key) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(running.remove(key)),
            }
        }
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

    fn seat(&self, records: &Records, key: &str) -> Option<Seat> {
        Some(Seat {
            most: self.limit.concurrent?.get(),
            key: records.keyring.digest("seat", &[&self.limit.name, key]),
        })
    }

    fn stored_bucket(&self, records: &Records, key: &str) -> Option<Bucket> {
        let rate = self
            .limit
            .rate
            .as_ref()
            .filter(|_| self.is_long() || records.store.is_shared())?;
        // A bucket is kept as a time, which would mean something else at another rate.
        let pace = format!("{}/{}", rate.count, rate.per.as_secs());
        Some(Bucket {
            key: records
                .keyring
                .digest("limit", &[&self.limit.name, &pace, key]),
            interval: rate.per / rate.count.get(),
            burst: self.limit.burst.unwrap_or(rate.count).get(),
        })
    }
}

/// Failed sign-ins by address. Only a failure asks it, so it can't lock out a valid credential
/// that shares an address with an attacker.
pub(crate) struct SignIns {
    hasher: RandomState,
    buckets: Buckets,
}

impl Default for SignIns {
    fn default() -> Self {
        const BURST: NonZeroU32 = NonZeroU32::new(20).unwrap();
        Self {
            hasher: RandomState::new(),
            buckets: Buckets::new(Duration::from_secs(3), BURST),
        }
    }
}

impl SignIns {
    /// Counts a wrong credential from `address`, and gives the answer to it.
    pub(crate) fn failed(&self, address: IpAddr) -> Refusal {
        let network = match address.to_canonical() {
            // One machine commonly has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        match self.buckets.take(self.hasher.hash_one(network)) {
            Ok(()) => Refusal::Unauthenticated,
            Err(wait) => Refusal::TooManySignIns { wait },
        }
    }
}
