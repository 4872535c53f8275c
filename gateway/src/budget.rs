//! The memory that requests and replies may take while they pass through: `bounds.in_flight`.
//!
//! A caller's requests may hold no more than is left free. So one caller gets half at most, a second
//! half of the rest, and there is always room for somebody who asks for little.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};
use toolward_policy::Caller;
use toolward_protocol::MemoryCharge;

/// What a running request takes beside its body: two tasks, two connections and a small reply.
const REQUEST: usize = 32 << 10;
pub(crate) const SMALL_REPLY: usize = 4 << 10;
/// A body is held as it came, as the policy judged it, and as it is sent.
const COPIES: usize = 3;
/// A burst passes within this long, and so is served and not refused.
const ROOM_TIMEOUT: Duration = Duration::from_secs(2);
/// Those who wait look again this often, so that giving memory back needs no lock.
const RETRY: Duration = Duration::from_millis(20);
/// Callers are told apart by a keyed hash. Two in one slot have one share between them.
const SLOTS: usize = 1 << 14;

static TOTAL: AtomicUsize = AtomicUsize::new(usize::MAX);
static USED: AtomicUsize = AtomicUsize::new(0);
static BY_ACCOUNT: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
/// One reply at a time may go past the budget, or replies that are half read could wait for each
/// other for ever.
static OVERDRAFT: Semaphore = Semaphore::const_new(1);

/// One caller's share, or one upstream's for what it sends outside any call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Account(&'static AtomicUsize);

/// How much an account may hold, in halves of what stays free.
#[derive(Clone, Copy)]
enum Share {
    /// What can be done without must leave room for requests.
    Spare = 1,
    Request = 2,
    /// Its call has run already.
    Reply = 4,
}

/// Memory that counts against an account until this is dropped. It only ever grows.
#[derive(Debug)]
pub(crate) struct Charge {
    account: Account,
    bytes: usize,
    overdraft: Option<SemaphorePermit<'static>>,
}

pub(crate) fn set_total(bytes: usize) {
    TOTAL.store(bytes, Relaxed);
}

/// The most that cached lists may keep, and the most that finished tasks may.
pub(crate) fn retained_bound() -> usize {
    TOTAL.load(Relaxed) / 4
}

/// The smallest budget that has room for one request with this large a body.
pub(crate) fn least_for(body: usize) -> usize {
    cost_of_request(body).saturating_mul(2)
}

fn cost_of_request(body: usize) -> usize {
    body.saturating_mul(COPIES).saturating_add(REQUEST)
}

static LISTS: AtomicUsize = AtomicUsize::new(0);
static LIST_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
static TASKS: AtomicUsize = AtomicUsize::new(0);
static STORE: AtomicUsize = AtomicUsize::new(0);

impl Account {
    /// Cached lists, which callers share.
    pub(crate) const LISTS: Self = Self(&LISTS);
    /// Upstream sessions that only fetch a caller's own lists.
    pub(crate) const LIST_CONNECTIONS: Self = Self(&LIST_CONNECTIONS);
    /// The requests and results of finished tasks.
    pub(crate) const TASKS: Self = Self(&TASKS);
    /// The copies of a large value on its way to or from the store.
    pub(crate) const STORE: Self = Self(&STORE);

    pub(crate) fn bytes(self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn of(caller: &Caller) -> Self {
        Self::named((&caller.issuer, &caller.subject))
    }

    pub(crate) fn named(name: impl Hash) -> Self {
        Self(&BY_ACCOUNT[HASHER.hash_one(name) as usize % SLOTS])
    }

    pub(crate) fn charge(self) -> Charge {
        Charge {
            account: self,
            bytes: 0,
            overdraft: None,
        }
    }
}

impl Charge {
    /// Whether there is room now for a request with a body of this size.
    pub(crate) fn try_request(&mut self, body: usize) -> bool {
        self.grow_to(cost_of_request(body), Share::Request)
    }

    /// The same, after a short wait if need be.
    pub(crate) async fn request(&mut self, body: usize) -> bool {
        self.wait_for(|charge| charge.try_request(body)).await
    }

    /// Whether there is room, after a short wait if need be, for a reply that the gateway can make
    /// again later: a list, a task's result or a replay.
    pub(crate) async fn copy(&mut self, bytes: usize) -> bool {
        self.wait_for(|charge| charge.try_reply(bytes)).await
    }

    /// Whether there is room now for something that a request needs, and that outlasts the request.
    pub(crate) fn try_in_use(&mut self, bytes: usize) -> bool {
        self.grow_to(bytes, Share::Reply)
    }

    /// Counts memory that is taken already and has a bound of its own, so that others wait for it.
    pub(crate) fn force(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes);
        USED.fetch_add(more, Relaxed);
        self.account.0.fetch_add(more, Relaxed);
        self.bytes += more;
    }

    /// Whether there is room now for a reply of this size.
    pub(crate) fn try_reply(&mut self, bytes: usize) -> bool {
        if bytes <= SMALL_REPLY || self.overdraft.is_some() || self.grow_to(bytes, Share::Reply) {
            return true;
        }
        self.overdraft = OVERDRAFT.try_acquire().ok();
        self.overdraft.is_some()
    }

    /// Waits until there is.
    pub(crate) async fn reply(&mut self, bytes: usize) {
        while !self.try_reply(bytes) {
            sleep(RETRY).await;
        }
    }

    /// Whether there is room for something that can be done without.
    pub(crate) fn try_spare(&mut self, bytes: usize) -> bool {
        bytes <= SMALL_REPLY || self.try_queue(bytes)
    }

    /// The same for one of many, which counts however small it is.
    pub(crate) fn try_queue(&mut self, bytes: usize) -> bool {
        self.grow_to(bytes, Share::Spare)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Leaves an empty charge to the same account.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, self.account.charge())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0 && self.overdraft.is_none()
    }

    async fn wait_for(&mut self, fits: impl Fn(&mut Self) -> bool) -> bool {
        if fits(self) {
            return true;
        }
        let room = async {
            while !fits(self) {
                sleep(RETRY).await;
            }
        };
        timeout(ROOM_TIMEOUT, room).await.is_ok()
    }

    fn grow_to(&mut self, bytes: usize, share: Share) -> bool {
        let (Account(account), more) = (self.account, bytes.saturating_sub(self.bytes));
        let fits = |used: usize| {
            let used = used.checked_add(more)?;
            let free = TOTAL.load(Relaxed).checked_sub(used)?;
            let may_hold = free.saturating_mul(share as usize) / 2;
            (account.load(Relaxed).saturating_add(more) <= may_hold).then_some(used)
        };
        if more > 0 {
            if USED.fetch_update(Relaxed, Relaxed, fits).is_err() {
                return false;
            }
            account.fetch_add(more, Relaxed);
            self.bytes = bytes;
        }
        true
    }
}

impl MemoryCharge for Charge {
    fn is_empty(&self) -> bool {
        Self::is_empty(self)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.0.fetch_sub(self.bytes, Relaxed);
            USED.fetch_sub(self.bytes, Relaxed);
        }
    }
}
