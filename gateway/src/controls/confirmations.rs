//! The life of a call's confirmation: asked for, given, and used once.
//!
//! It is stored under a digest of the caller, the target and the exact arguments, so a call that differs
//! in any of these finds none. A question in a client's form stores nothing until it is answered.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolward_policy::{Approvers, Caller, Request};
use toolward_protocol::{Json, Refusal, quote};

use super::approvals::LONGEST_ARGUMENTS;
use super::built_in;
use super::consent::Consent;
use crate::audit::{Decision, Record};
use crate::store::{
    Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, random_id,
};
use crate::telemetry::Metrics;
use crate::text::printable;

/// How long a link, and a confirmation that is not yet used, last.
const LASTS: Duration = Duration::from_secs(15 * 60);
/// For each caller. The oldest make room, since they are nobody's loss but that caller's.
const MOST_KEPT: usize = 100;
/// The owner, in the store, of the marks of questions that have been answered.
const ANSWERED: &str = "";
const SEALED_AS: &str = "confirmation v1";

/// A call that its user is to confirm.
#[derive(Serialize, Deserialize)]
pub(crate) struct Confirmation {
    /// The same for each call of this caller with this target and these arguments.
    pub(crate) id: String,
    /// Tells this question from another about the same call.
    pub(crate) nonce: String,
    pub(crate) caller: Caller,
    pub(crate) upstream: String,
    pub(crate) name: String,
    /// The policy's reasons.
    pub(crate) messages: Vec<Arc<str>>,
    /// In canonical form.
    arguments: String,
    /// How long a yes lasts.
    lasts: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stored {
    /// For its user to open the link. Holds the sealed [`Confirmation`].
    Waiting(String),
    /// Holds the nonce, so that two confirmations of one call are never the same value.
    Given(String),
    Declined,
}

#[derive(Clone)]
pub(crate) struct Confirmations {
    store: Store,
    keyring: Keyring,
    metrics: Arc<Metrics>,
}

impl Confirmations {
    pub(crate) fn new(store: Store, keyring: Keyring, metrics: Arc<Metrics>) -> Self {
        Self {
            store,
            keyring,
            metrics,
        }
    }

    /// The call's confirmation if it has been given, or else what to ask. `arguments` are in canonical form.
    pub(super) async fn obtain(
        &self,
        request: &Request<'_>,
        arguments: &str,
        (messages, approvers): (&[Arc<str>], Option<&Approvers>),
        record: &mut Record,
    ) -> Result<Result<Consent, Box<Confirmation>>, Refusal> {
        if arguments.len() > LONGEST_ARGUMENTS {
            record.rule = Some(built_in::BOUNDS.into());
            let most = LONGEST_ARGUMENTS / 1024;
            return Err(Refusal::InvalidArgument(format!(
                "The user has to confirm this call, so its arguments may be at most {most} KiB."
            )));
        }
        let (caller, target) = (request.caller, request.target);
        let call = [
            &caller.id(),
            target.kind.plural(),
            target.upstream,
            target.name,
            arguments,
        ];
        let id = self.keyring.digest("confirmation", &call);
        match self.load(&id).await? {
            Some((Stored::Given(_), entry)) => {
                record.confirmed = true;
                Ok(Ok(Consent {
                    space: Space::Confirmations,
                    key: id,
                    entry,
                }))
            }
            // The client is told once. Its user may think again.
            Some((Stored::Declined, _)) => {
                self.store
                    .commit(vec![Change::delete(Space::Confirmations, id)])
                    .await?;
                Err(declined(record))
            }
            Some((Stored::Waiting(_), _)) | None => Ok(Err(Box::new(Confirmation {
                id,
                nonce: random_id(),
                caller: caller.clone(),
                upstream: target.upstream.to_owned(),
                name: target.name.to_owned(),
                messages: messages.to_vec(),
                arguments: arguments.to_owned(),
                // It has to outlast the wait for an approver.
                lasts: LASTS.saturating_add(approvers.map_or(Duration::ZERO, |it| it.ttl)),
            }))),
        }
    }

    /// Takes a yes from a client's form. Says whether it is the first answer to the question with this `nonce`.
    pub(crate) async fn give(&self, asked: &Confirmation, nonce: &str) -> Result<bool, StoreError> {
        let mark = StoredValue {
            owner: ANSWERED.to_owned(),
            value: String::new(),
            expires: Millis::after(LASTS),
        };
        let mark = Change::put(Space::Confirmations, nonce.to_owned(), Expect::Absent, mark);
        let given = asked.put(
            &Stored::Given(nonce.to_owned()),
            Expect::Anything,
            asked.lasts,
        )?;
        self.make_room(&asked.caller).await?;
        let is_first = self.store.commit(vec![mark, given]).await?;
        if is_first {
            self.metrics.confirmation(&asked.upstream, "confirmed");
        }
        Ok(is_first)
    }

    /// The refusal for a no from a client's form.
    pub(crate) fn decline(&self, upstream: &str, record: &mut Record) -> Refusal {
        self.metrics.confirmation(upstream, "declined");
        declined(record)
    }

    /// Keeps the call for its user to read on `/account`. A page that is open for an earlier repeat stays good.
    pub(crate) async fn keep_waiting(&self, asked: &Confirmation) -> Result<(), StoreError> {
        let (json, expires) = (serde_json::to_vec(asked)?, Millis::after(LASTS));
        let sealed = self.keyring.seal(SEALED_AS, &asked.id, &json, expires);
        let put = asked.put(&Stored::Waiting(sealed), Expect::Absent, LASTS)?;
        self.make_room(&asked.caller).await?;
        self.store.commit(vec![put]).await.map(drop)
    }

    /// The call that waits under `id`, and its value in the store.
    pub(crate) async fn waiting(
        &self,
        id: &str,
    ) -> Result<Option<(Confirmation, String)>, StoreError> {
        let Some((Stored::Waiting(sealed), entry)) = self.load(id).await? else {
            return Ok(None);
        };
        let json = self.keyring.open(SEALED_AS, id, &sealed);
        json.map(|json| Ok((serde_json::from_slice(&json)?, entry.value)))
            .transpose()
    }

    /// The ids of all that is kept for a caller, waiting or not.
    pub(crate) async fn ids_of(&self, caller: &Caller) -> Result<Vec<String>, StoreError> {
        self.store
            .keys(Space::Confirmations, Some(&caller.id()), 2 * MOST_KEPT)
            .await
    }

    /// Takes an answer from `/account`, unless the entry has changed since it was `seen`. Says which.
    pub(crate) async fn decide(
        &self,
        asked: &Confirmation,
        seen: String,
        agrees: bool,
    ) -> Result<bool, StoreError> {
        let (stored, event) = match agrees {
            true => (Stored::Given(asked.nonce.clone()), "confirmed"),
            false => (Stored::Declined, "declined"),
        };
        let put = asked.put(&stored, Expect::Value(seen), asked.lasts)?;
        let is_taken = self.store.commit(vec![put]).await?;
        if is_taken {
            self.metrics.confirmation(&asked.upstream, event);
        }
        Ok(is_taken)
    }

    async fn make_room(&self, caller: &Caller) -> Result<(), StoreError> {
        let mut oldest = self.ids_of(caller).await?;
        oldest.truncate((oldest.len() + 1).saturating_sub(MOST_KEPT));
        if !oldest.is_empty() {
            let delete = |id| Change::delete(Space::Confirmations, id);
            self.store
                .commit(oldest.into_iter().map(delete).collect())
                .await?;
        }
        Ok(())
    }

    async fn load(&self, id: &str) -> Result<Option<(Stored, StoredValue)>, StoreError> {
        let entry = self.store.get(Space::Confirmations, id).await?;
        (entry.filter(|entry| entry.owner != ANSWERED))
            .map(|entry| Ok((serde_json::from_str(&entry.value)?, entry)))
            .transpose()
    }
}

impl Confirmation {
    /// `upstream/name`, with nothing in it hidden.
    pub(crate) fn target(&self) -> String {
        printable(&format!("{}/{}", self.upstream, self.name))
    }

    /// A line for each argument, with nothing in it hidden. The shortest come first, so that a long one
    /// can't push the others out of sight.
    pub(crate) fn argument_lines(&self) -> Vec<String> {
        let members = Json::new(&self.arguments).members();
        let lines =
            members.map(|(name, value)| printable(&format!("{}: {}", quote(&name), value.text())));
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(String::len);
        lines
    }

    pub(crate) fn size(&self) -> usize {
        self.arguments.len()
    }

    fn put(&self, stored: &Stored, expect: Expect, lasts: Duration) -> Result<Change, StoreError> {
        let entry = StoredValue {
            owner: self.caller.id(),
            value: serde_json::to_string(stored)?,
            expires: Millis::after(lasts),
        };
        Ok(Change::put(
            Space::Confirmations,
            self.id.clone(),
            expect,
            entry,
        ))
    }
}

fn declined(record: &mut Record) -> Refusal {
    (record.decision, record.rule) = (Decision::Deny, Some(built_in::DECLINED.into()));
    Refusal::Denied("The user did not confirm this call, so it was not run. Do not repeat it unless the user asks.".into())
}
