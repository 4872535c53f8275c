//! The life of a call's approval: requested, waited for, and used once.
//!
//! An approval is stored under a digest of the caller, the tool, the exact arguments and who must
//! approve. A call that differs in any of these has another key, and finds no approval.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use toolward_policy::{Approvers, Caller, Request, Who};
use toolward_protocol::Refusal;

use super::consent::Consent;
use super::{built_in, webhook};
use crate::audit::{Audit, Decision, Event, Record};
use crate::config;
use crate::store::{
    Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, Write, random_id,
};

/// Nobody can review longer arguments than this.
pub(super) const LONGEST_ARGUMENTS: usize = 256 * 1024;
/// Waiting approvals per caller, so that one caller can't bury the approvers.
const MOST_WAITING: usize = 100;
/// How many decided approvals a block looks through.
const MOST_WITHDRAWN: usize = 100_000;
/// The owner, in the store, of approvals that are decided. A waiting approval is owned by its
/// caller.
const DECIDED: &str = "";
const SEALED_AS: &str = "approval arguments";
/// An id is the store key and then random digits, so it finds the stored approval yet names one
/// request only.
const KEY_DIGITS: usize = 24;
const RANDOM_DIGITS: usize = 8;

#[derive(Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) caller: Caller,
    pub(crate) upstream: String,
    pub(crate) tool: String,
    /// An approver must match every entry.
    by: Vec<Who>,
    sealed_arguments: String,
    pub(crate) expires: Millis,
    pub(crate) status: Status,
    /// The id of the caller who decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decided_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Waiting,
    Approved,
    Denied,
}

#[derive(Clone)]
pub(crate) struct Approvals {
    store: Store,
    keyring: Keyring,
    audit: Arc<Audit>,
}

/// A call that needs an approval.
pub(super) struct Asking<'a> {
    pub(super) request: &'a Request<'a>,
    /// The request's arguments in canonical form.
    pub(super) arguments: &'a str,
    pub(super) approvers: &'a Approvers,
    /// The approval's `wait` counts from here.
    pub(super) arrived: Instant,
    pub(super) settings: &'a config::Approvals,
    /// Nobody is asked unless this condition holds in the store.
    pub(super) only_if: Change,
}

impl Approvals {
    pub(crate) fn new(store: Store, keyring: Keyring, audit: Arc<Audit>) -> Self {
        Self {
            store,
            keyring,
            audit,
        }
    }

    /// The call's approval; or `None` once the call has asked or waited, and should look again.
    pub(super) async fn obtain(
        &self,
        call: Asking<'_>,
        record: &mut Record,
    ) -> Result<Option<Consent>, Refusal> {
        let (caller, target, arguments, approvers) = (
            call.request.caller,
            call.request.target,
            call.arguments,
            call.approvers,
        );
        let required =
            serde_json::to_string(&(target.kind as u8, &approvers.by)).map_err(StoreError::from)?;
        let mut key = self.keyring.digest(
            "approval",
            &[
                &caller.id(),
                target.upstream,
                target.name,
                arguments,
                &required,
            ],
        );
        key.truncate(KEY_DIGITS);

        let (approval, entry) = match self.load(&key).await? {
            Some(found) => found,
            None => match self.ask(&call, &key, record).await? {
                Some(asked) => asked,
                None => return Ok(None),
            },
        };
        record.approval_id = Some(approval.id.clone());
        match approval.status {
            Status::Approved => Ok(Some(Consent {
                space: Space::Approvals,
                key,
                entry,
            })),
            Status::Denied => {
                record.rule = Some(built_in::APPROVER.into());
                Err(Refusal::Denied(
                    "A person has refused this call. Do not repeat it.".to_owned(),
                ))
            }
            Status::Waiting => {
                // This decision is also what is recorded if the client leaves while the call waits.
                record.decision = Decision::Approval;
                let left = approvers
                    .wait
                    .min(approvers.ttl)
                    .saturating_sub(call.arrived.elapsed());
                if left.is_zero() {
                    return Err(Refusal::ApprovalRequired { id: approval.id });
                }
                let deadline = Instant::now() + left.min(Duration::from_secs(60));
                self.store
                    .changed(Space::Approvals, &key, &entry.value, deadline)
                    .await?;
                Ok(None)
            }
        }
    }

    async fn ask(
        &self,
        call: &Asking<'_>,
        key: &str,
        record: &mut Record,
    ) -> Result<Option<(Approval, StoredValue)>, Refusal> {
        let (caller, target, arguments, approvers) = (
            call.request.caller,
            call.request.target,
            call.arguments,
            call.approvers,
        );
        if arguments.len() > LONGEST_ARGUMENTS {
            record.rule = Some(built_in::BOUNDS.into());
            let most = LONGEST_ARGUMENTS / 1024;
            return Err(Refusal::InvalidArgument(format!(
                "This call needs a person's approval, so its arguments may be at most {most} KiB."
            )));
        }
        if self
            .store
            .count(Space::Approvals, Some(&caller.id()))
            .await?
            >= MOST_WAITING
        {
            record.rule = Some(built_in::BOUNDS.into());
            return Err(Refusal::Denied(format!(
                "{MOST_WAITING} of your calls are waiting for approval already. Try again when some are decided."
            )));
        }
        self.audit.flush().await?;

        let id = format!("{key}{:.RANDOM_DIGITS$}", random_id());
        let expires = Millis::after(approvers.ttl);
        let approval = Approval {
            sealed_arguments: self
                .keyring
                .seal(SEALED_AS, &id, arguments.as_bytes(), expires),
            id,
            caller: caller.clone(),
            upstream: target.upstream.to_owned(),
            tool: target.name.to_owned(),
            by: approvers.by.clone(),
            expires,
            status: Status::Waiting,
            decided_by: None,
        };
        let entry = approval.entry()?;
        let put = change(key, Expect::Absent, Write::Put(entry.clone()));
        if !self.store.commit(vec![call.only_if.clone(), put]).await? {
            return Ok(None);
        }
        if let Some(url) = &call.settings.webhook {
            webhook::announce(url.clone(), &approval);
        }
        self.audit
            .event(&approval.event("approval_requested", caller))
            .await?;
        Ok(Some((approval, entry)))
    }

    /// How many approvals nobody has decided yet.
    pub(crate) async fn waiting(&self) -> Result<usize, StoreError> {
        let store = &self.store;
        let all = store.count(Space::Approvals, None).await?;
        Ok(all.saturating_sub(store.count(Space::Approvals, Some(DECIDED)).await?))
    }

    /// The approval with this id, and the entry that holds it.
    pub(crate) async fn find(
        &self,
        id: &str,
    ) -> Result<Option<(Approval, StoredValue)>, StoreError> {
        Ok(self
            .load(key_of(id))
            .await?
            .filter(|(approval, _)| approval.id == id))
    }

    pub(crate) async fn load(
        &self,
        key: &str,
    ) -> Result<Option<(Approval, StoredValue)>, StoreError> {
        let entry = self.store.get(Space::Approvals, key).await?;
        entry
            .map(|entry| Ok((serde_json::from_str(&entry.value)?, entry)))
            .transpose()
    }

    /// Stores a decision, unless the entry has changed since it was `seen`. Says whether the
    /// decision was stored.
    pub(crate) async fn decide(
        &self,
        approval: &mut Approval,
        seen: StoredValue,
        status: Status,
        approver: &Caller,
    ) -> Result<bool, StoreError> {
        (approval.status, approval.decided_by) = (status, Some(approver.id()));
        let put = change(
            key_of(&approval.id),
            Expect::Value(seen.value),
            Write::Put(approval.entry()?),
        );
        self.store.commit(vec![put]).await
    }

    /// Deletes the approvals that a blocked caller has asked for or has given, and that are not yet
    /// used. A denial stands.
    pub(crate) async fn withdraw(
        &self,
        blocked: &Caller,
        admin: &Caller,
    ) -> Result<(), StoreError> {
        let id = blocked.id();
        for owner in [&id, DECIDED] {
            for key in (self
                .store
                .keys(Space::Approvals, Some(owner), MOST_WITHDRAWN))
            .await?
            {
                let Some((approval, entry)) = self.load(&key).await? else {
                    continue;
                };
                let is_theirs =
                    approval.caller.id() == id || approval.decided_by.as_ref() == Some(&id);
                let delete = change(&key, Expect::Value(entry.value), Write::Delete);
                if is_theirs
                    && approval.status != Status::Denied
                    && self.store.commit(vec![delete]).await?
                {
                    let event = approval.event("approval_withdrawn", admin);
                    let _written_when_the_log_is_back = self.audit.event(&event).await;
                }
            }
        }
        Ok(())
    }
}

impl Approval {
    /// Whatever groups they have, nobody decides on their own call.
    pub(crate) fn is_for(&self, approver: &Caller) -> bool {
        !self.is_own_call_of(approver) && self.by.iter().all(|who| who.matches(approver))
    }

    /// The issuer doesn't count, since one person may have both a key and a sign-in. A provider's subjects
    /// are often opaque, so the email counts like the subject.
    pub(crate) fn is_own_call_of(&self, approver: &Caller) -> bool {
        fn names(caller: &Caller) -> impl Iterator<Item = &String> {
            caller.email.iter().chain([&caller.subject])
        }
        let same = toolward_protocol::same_but_for_case;
        names(approver).any(|one| names(&self.caller).any(|other| same(one, other)))
    }

    /// The exact arguments, as JSON text. `None` once the approval has expired.
    pub(crate) fn arguments(&self, keyring: &Keyring) -> Option<String> {
        String::from_utf8(keyring.open(SEALED_AS, &self.id, &self.sealed_arguments)?).ok()
    }

    pub(crate) fn event<'a>(&'a self, name: &'static str, actor: &'a Caller) -> Event<'a> {
        Event {
            name,
            caller: Some(actor),
            upstream: Some(&self.upstream),
            tool: Some(&self.tool),
            approval_id: Some(&self.id),
            ..Event::default()
        }
    }

    fn entry(&self) -> Result<StoredValue, StoreError> {
        let owner = if self.status == Status::Waiting {
            self.caller.id()
        } else {
            DECIDED.to_owned()
        };
        Ok(StoredValue {
            owner,
            value: serde_json::to_string(self)?,
            expires: self.expires,
        })
    }
}

fn key_of(id: &str) -> &str {
    id.get(..KEY_DIGITS).unwrap_or(id)
}

fn change(key: &str, expect: Expect, write: Write) -> Change {
    Change {
        space: Space::Approvals,
        key: key.to_owned(),
        expect,
        write,
    }
}
