//! Idempotency: of a caller's calls of one tool with one key, only the first runs.

use std::pin::pin;
use std::time::{Duration, Instant};

use serde_json::json;
use toolward_policy::{Idempotency, Request};
use toolward_protocol::{Fault, Refusal};

use super::records::Records;
use crate::store::{Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, Write};

/// A running call that has shown no sign of life for this long is taken to have died with its
/// process. Its key is never freed by that, so a wrong guess can't run the call twice.
const LEASE: Duration = Duration::from_secs(8);
const HEARTBEAT: Duration = Duration::from_secs(2);
const SEALED_AS: &str = "first answer";

/// One key's place in the store, as one call sees it.
pub(super) struct Slot {
    keyring: Keyring,
    key: String,
    owner: String,
    arguments: String,
    ttl: Duration,
    /// What this call last wrote there, once it has claimed the key.
    held: String,
}

pub(super) enum Lookup {
    First,
    /// Another call has the key, and this one has waited a while for it.
    Waited,
    Repeat(String),
}

pub(super) enum Outcome {
    NotSent,
    Answered(String),
    Unknown,
}

#[derive(serde::Deserialize)]
struct Stored {
    arguments: String,
    state: State,
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Running { until: Millis },
    Answered { sealed: String },
    Unknown,
}

impl Slot {
    pub(super) fn new(
        records: &Records,
        request: &Request,
        rule: &Idempotency,
        arguments: &str,
    ) -> Self {
        let (keyring, owner, target) = (&records.keyring, request.caller.id(), request.target);
        Self {
            keyring: keyring.clone(),
            key: keyring.digest(
                "idempotency key",
                &[&owner, target.upstream, target.name, &rule.key],
            ),
            owner,
            arguments: keyring.digest("idempotent arguments", &[arguments]),
            ttl: rule.ttl,
            held: String::new(),
        }
    }

    pub(super) async fn look_up(&self, store: &Store) -> Result<Lookup, Refusal> {
        let Some(entry) = store.get(Space::Idempotency, &self.key).await? else {
            return Ok(Lookup::First);
        };
        let first: Stored = serde_json::from_str(&entry.value).map_err(StoreError::from)?;
        if first.arguments != self.arguments {
            let message = "This idempotency key was already used with other arguments. Repeat those exactly, or use a new key for a new call.";
            return Err(Refusal::Conflict(message.to_owned()));
        }
        let answer = match first.state {
            State::Running { until } if until > Millis::now() => {
                let deadline = Instant::now() + until.remaining().min(LEASE);
                store
                    .changed(Space::Idempotency, &self.key, &entry.value, deadline)
                    .await?;
                return Ok(Lookup::Waited);
            }
            State::Answered { sealed } => self.keyring.open(SEALED_AS, &self.key, &sealed),
            State::Running { .. } | State::Unknown => None,
        };
        let answer = answer.and_then(|bytes| String::from_utf8(bytes).ok());
        answer.map(Lookup::Repeat).ok_or_else(|| {
            Refusal::unavailable(
                Fault::OutcomeUnknown,
                "the first call with this idempotency key was cut off in flight",
            )
        })
    }

    /// A condition for a transaction: no call has the key.
    pub(super) fn still_free(&self) -> Change {
        self.change(Expect::Absent, Write::Nothing)
    }

    pub(super) fn claim(&mut self) -> Change {
        let entry = self.running();
        self.held.clone_from(&entry.value);
        self.change(Expect::Absent, Write::Put(entry))
    }

    /// Shows other processes that the call is alive, until it has an outcome.
    pub(super) async fn keep_alive(
        &mut self,
        store: &Store,
        outcome: impl Future<Output = Outcome>,
    ) -> Outcome {
        let mut outcome = pin!(outcome);
        loop {
            if let Ok(outcome) = tokio::time::timeout(HEARTBEAT, &mut outcome).await {
                return outcome;
            }
            let entry = self.running();
            let renew = self.change(Expect::Value(self.held.clone()), Write::Put(entry.clone()));
            // A failure is counted by the store, and the next beat tries again.
            if let Ok(true) = store.commit(vec![renew]).await {
                self.held = entry.value;
            }
        }
    }

    pub(super) fn settle(self, outcome: Outcome) -> Change {
        let write = match outcome {
            Outcome::NotSent => Write::Delete,
            Outcome::Unknown => Write::Put(self.entry(&State::Unknown, self.ttl)),
            Outcome::Answered(answer) => {
                let past_the_entry = Millis::after(self.ttl.saturating_add(LEASE));
                let sealed =
                    self.keyring
                        .seal(SEALED_AS, &self.key, answer.as_bytes(), past_the_entry);
                Write::Put(self.entry(&State::Answered { sealed }, self.ttl))
            }
        };
        self.change(Expect::Value(self.held.clone()), write)
    }

    fn running(&self) -> StoredValue {
        self.entry(
            &State::Running {
                until: Millis::after(LEASE),
            },
            self.ttl.saturating_add(LEASE),
        )
    }

    fn entry(&self, state: &State, lasts: Duration) -> StoredValue {
        let value = json!({ "arguments": self.arguments, "state": state }).to_string();
        StoredValue {
            owner: self.owner.clone(),
            value,
            expires: Millis::after(lasts),
        }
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
