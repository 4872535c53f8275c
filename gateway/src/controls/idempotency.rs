//! Idempotency: of a caller's calls of one tool with one key, only the first runs.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use toolward_policy::{Idempotency, Request};
use toolward_protocol::{Fault, Frame, Json, Refusal};

use crate::budget::{Account, Charge};
use crate::store::{
    Bounded, Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, Write,
    random_id,
};
use crate::upstream::Untrusted;

/// A running call that has shown no sign of life for this long is taken to have died with its
/// process. Its key is never freed by that, so a wrong guess can't run the call twice.
const LEASE: Duration = Duration::from_secs(8);
/// A lease also lapses while the store is down. Its holder gets this long to catch up.
const CATCH_UP: Duration = Duration::from_secs(1);
const SEALED_AS: &str = "first answer";
/// A larger value waits for a [`Transfer`].
const SMALL_VALUE: usize = 16 << 10;
/// How many KiB of large values may be on their way to or from the store at once.
const TRANSFER_KIB: usize = 8 << 10;
/// Sealing, encoding and the store's client each copy a value.
const COPIES_IN_TRANSFER: usize = 6;

static TRANSFERS: Semaphore = Semaphore::const_new(TRANSFER_KIB);

/// One key's place in the store, as one call sees it.
pub(super) struct Slot {
    store: Store,
    keyring: Keyring,
    key: String,
    owner: String,
    arguments: String,
    ttl: Duration,
    /// Tells this call's claim on the key from any other's.
    claim: String,
    /// The value that this call last wrote. `None` if the store didn't say whether it took a write.
    written: Option<String>,
}

pub(super) enum Lookup {
    Free,
    /// Another call has the key, and this call has waited a while for it.
    Waited,
    /// The reply that the first call got.
    Answered(Untrusted<Frame>),
}

pub(super) enum Outcome {
    NotSent,
    Answered(Untrusted<Frame>),
    Unknown,
}

/// Leave to move one large value, and the charge for its copies.
pub(super) struct Transfer {
    _permit: Option<SemaphorePermit<'static>>,
    _copies: Charge,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    arguments: &'a str,
    #[serde(borrow)]
    state: State<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    claim: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State<'a> {
    Running {
        until: Millis,
    },
    Answered {
        #[serde(borrow)]
        sealed: Cow<'a, str>,
    },
    Unknown,
}

impl Slot {
    pub(super) fn new(
        store: &Store,
        keyring: &Keyring,
        request: &Request,
        rule: &Idempotency,
        arguments: &str,
    ) -> Self {
        let (owner, target) = (request.caller.id(), request.target);
        Self {
            store: store.clone(),
            keyring: keyring.clone(),
            key: keyring.digest(
                "idempotency key",
                &[&owner, target.upstream, target.name, &rule.key],
            ),
            owner,
            arguments: keyring.digest("idempotent arguments", &[arguments]),
            ttl: rule.ttl,
            claim: random_id(),
            written: None,
        }
    }

    /// A stored reply is charged to `account`.
    pub(super) async fn look_up(&self, account: Account) -> Result<Lookup, Refusal> {
        let (mut charge, mut _transfer) = (account.charge(), None);
        let mut found = self.read(SMALL_VALUE).await?;
        if let Some(Bounded::TooLarge(size)) = found {
            if !charge.copy(size).await {
                return Err(Refusal::NoRoom);
            }
            _transfer = Some(Transfer::of(size).await);
            found = self.read(size).await?;
        }
        let value = match found {
            None => return Ok(Lookup::Free),
            Some(Bounded::TooLarge(_)) => return Ok(Lookup::Waited),
            Some(Bounded::Value(value)) => value,
        };
        let first: Stored = serde_json::from_str(&value).map_err(StoreError::from)?;
        if first.arguments != self.arguments {
            let message = "This idempotency key was already used with other arguments. Repeat those exactly, or use a new key for a new call.";
            return Err(Refusal::Conflict(message.to_owned()));
        }
        match first.state {
            State::Running { until } => {
                let deadline = Instant::now() + until.remaining().clamp(CATCH_UP, LEASE);
                let has_lapsed = until <= Millis::now();
                if self
                    .store
                    .changed(Space::Idempotency, &self.key, &value, deadline)
                    .await?
                    || !has_lapsed
                {
                    return Ok(Lookup::Waited);
                }
            }
            State::Answered { sealed } => {
                if let Some(reply) = self.unseal(&sealed) {
                    return Ok(Lookup::Answered(Untrusted::new(
                        reply.charged(Some(charge)),
                    )));
                }
            }
            State::Unknown => {}
        }
        let cause = "the first call with this idempotency key got no reply";
        Err(Refusal::unavailable(Fault::OutcomeUnknown, cause))
    }

    /// A condition for a transaction: no call has the key.
    pub(super) fn still_free(&self) -> Change {
        self.change(Expect::Absent, Write::Nothing)
    }

    /// Takes the key and makes the changes `with` it, or does neither. Says which.
    pub(super) async fn claim(&mut self, with: Vec<Change>) -> Result<bool, StoreError> {
        self.write_running(Expect::Absent, with).await
    }

    /// Shows other processes that the call is alive.
    pub(super) async fn renew(&mut self) -> Result<bool, StoreError> {
        match self.own_value().await? {
            Some(value) => self.write_running(Expect::Value(value), Vec::new()).await,
            None => Ok(false),
        }
    }

    /// Stores how the call ended, together with the changes `with`. Says whether the key was this call's.
    pub(super) async fn settle(
        &mut self,
        outcome: &Outcome,
        with: Vec<Change>,
    ) -> Result<bool, StoreError> {
        let Some(value) = self.own_value().await? else {
            return Ok(false);
        };
        let write = match outcome {
            Outcome::NotSent => Write::Delete,
            Outcome::Unknown => Write::Put(self.value(State::Unknown, self.ttl)?),
            Outcome::Answered(reply) => Write::Put(self.value(self.seal(reply), self.ttl)?),
        };
        let changes = [self.change(Expect::Value(value), write)]
            .into_iter()
            .chain(with);
        self.store.commit(changes.collect()).await
    }

    async fn write_running(
        &mut self,
        expect: Expect,
        with: Vec<Change>,
    ) -> Result<bool, StoreError> {
        let until = Millis::after(LEASE);
        let running = self.value(State::Running { until }, self.ttl.saturating_add(LEASE))?;
        let value = running.value.clone();
        let changes = [self.change(expect, Write::Put(running))]
            .into_iter()
            .chain(with);
        let is_written = self.store.commit(changes.collect()).await?;
        self.written = is_written.then_some(value);
        Ok(is_written)
    }

    /// The key's value, if this call is running under it. It is taken, since a write follows that may
    /// fail after the store has acted on it.
    async fn own_value(&mut self) -> Result<Option<String>, StoreError> {
        if let Some(written) = self.written.take() {
            return Ok(Some(written));
        }
        let Some(Bounded::Value(value)) = self.read(SMALL_VALUE).await? else {
            return Ok(None);
        };
        let is_own = serde_json::from_str::<Stored>(&value)?.claim == Some(&self.claim);
        Ok(is_own.then_some(value))
    }

    async fn read(&self, limit: usize) -> Result<Option<Bounded>, StoreError> {
        self.store
            .get_up_to(Space::Idempotency, &self.key, limit)
            .await
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "the reply goes to the store, and comes back untrusted"
    )]
    fn seal(&self, reply: &Untrusted<Frame>) -> State<'static> {
        let (reply, past_the_key) = (
            reply.clone().into_inner(),
            Millis::after(self.ttl.saturating_add(LEASE)),
        );
        let sealed = self
            .keyring
            .seal(SEALED_AS, &self.key, reply.text().as_bytes(), past_the_key);
        State::Answered {
            sealed: sealed.into(),
        }
    }

    fn unseal(&self, sealed: &str) -> Option<Frame> {
        let text = String::from_utf8(self.keyring.open(SEALED_AS, &self.key, sealed)?).ok()?;
        let reply = Json::new(&text);
        let outcome =
            (reply.get("result").map(Json::text)).ok_or_else(|| reply.object("error").text());
        Some(Frame::answer("0", outcome))
    }

    fn value(&self, state: State<'_>, lasts: Duration) -> Result<StoredValue, StoreError> {
        let (size, claim) = match &state {
            State::Answered { sealed } => (sealed.len(), None),
            State::Running { .. } => (0, Some(&*self.claim)),
            State::Unknown => (0, None),
        };
        let mut json = Vec::with_capacity(size + 160);
        serde_json::to_writer(
            &mut json,
            &Stored {
                arguments: &self.arguments,
                state,
                claim,
            },
        )?;
        Ok(StoredValue {
            owner: self.owner.clone(),
            value: String::from_utf8(json).unwrap_or_default(),
            expires: Millis::after(lasts),
        })
    }

    fn change(&self, expect: Expect, write: Write) -> Change {
        Change {
            space: Space::Idempotency,
            key: self.key.clone(),
            expect,
            write,
        }
    }
}

impl Outcome {
    /// Waits for leave to store the reply, if it is large.
    pub(super) async fn transfer(&self) -> Option<Transfer> {
        match self {
            Self::Answered(reply) if reply.size() > SMALL_VALUE => {
                Some(Transfer::of(reply.size()).await)
            }
            _ => None,
        }
    }
}

impl Transfer {
    /// A value that is larger than the bound goes alone.
    async fn of(bytes: usize) -> Self {
        let permit = TRANSFERS
            .acquire_many((bytes >> 10).min(TRANSFER_KIB) as u32)
            .await;
        let mut copies = Account::STORE.charge();
        copies.force(bytes.saturating_mul(COPIES_IN_TRANSFER));
        Self {
            _permit: permit.ok(),
            _copies: copies,
        }
    }
}
