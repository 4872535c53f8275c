//! Access tokens. Each is a sealed reference to its grant, so it is short however many groups its
//! person has, and nothing is stored for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use toolward_policy::Caller;

use super::grant::Grant;
use super::{AuthorizationServer, Resource};
use crate::auth::{Digest, Failure};
use crate::budget::{Account, Charge};
use crate::config::LONGEST_TOKEN_LIFETIME;
use crate::store::{Millis, Standing};

pub(in crate::auth) const ACCESS_PREFIX: &str = "tw_at_";
const PURPOSE: &str = "access token v1";
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// What a cached token takes beside its caller's text, and what each group or scope takes beside its own.
const ENTRY_BYTES: usize = 768;
const TEXT_BYTES: usize = 32;

/// What a token, or a browser's cookie, says.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Access {
    #[serde(rename = "g")]
    pub(super) grant: String,
    #[serde(rename = "r")]
    pub(super) resource: Resource,
    #[serde(rename = "s")]
    pub(super) scopes: Vec<String>,
    #[serde(rename = "e")]
    pub(super) expires: Millis,
}

/// An [`Access`] whose grant was found to be good.
pub(in crate::auth) struct Verified {
    pub(in crate::auth) caller: Arc<Caller>,
    pub(in crate::auth) expires: SystemTime,
    access: Access,
    digest: Digest,
    standing: Standing,
}

/// As many tokens as the memory budget has room for. Any other is checked in the store each time.
#[derive(Default)]
pub(super) struct VerifiedTokens(RwLock<Table>);

#[derive(Default)]
struct Table {
    entries: HashMap<Digest, (Arc<Verified>, Charge)>,
    next_sweep: Option<SystemTime>,
}

impl Verified {
    pub(super) fn new(access: Access, digest: Digest, caller: Caller, standing: Standing) -> Self {
        Self {
            caller: Arc::new(caller),
            expires: access.expires.into(),
            access,
            digest,
            standing,
        }
    }

    pub(in crate::auth) fn grant(&self) -> &str {
        &self.access.grant
    }

    fn bytes(&self) -> usize {
        let caller = &*self.caller;
        let optional = [&caller.tenant, &caller.client, &caller.name, &caller.email];
        let texts = ([&caller.subject, &caller.issuer].into_iter())
            .chain(optional.into_iter().flatten())
            .chain(caller.groups.iter().chain(&caller.scopes));
        let claims = caller.claims.json().map_or(0, str::len);
        ENTRY_BYTES + claims + texts.map(|text| TEXT_BYTES + text.len()).sum::<usize>()
    }
}

impl AuthorizationServer {
    pub(super) fn access_token(&self, access: &Access) -> String {
        format!("{ACCESS_PREFIX}{}", self.seal(PURPOSE, access))
    }

    /// The grant of an access token, even of one that has expired.
    pub(super) fn grant_of_access_token(&self, text: &str) -> Option<String> {
        Some(
            self.unseal(PURPOSE, text.strip_prefix(ACCESS_PREFIX)?)?
                .grant,
        )
    }

    /// The seal itself doesn't expire, so that an expired token can be told from a forged one.
    pub(super) fn seal(&self, purpose: &str, access: &Access) -> String {
        let json = serde_json::to_vec(access).unwrap_or_default();
        (self.grants.keyring).seal(purpose, &self.issuer, &json, Millis::NEVER)
    }

    pub(super) fn open(&self, purpose: &str, sealed: &str) -> Result<Access, Failure> {
        match self.unseal(purpose, sealed) {
            Some(access) if Millis::now() < access.expires => Ok(access),
            Some(_) => Err(Failure::Expired),
            None => Err(Failure::invalid("the token is not this gateway's")),
        }
    }

    fn unseal(&self, purpose: &str, sealed: &str) -> Option<Access> {
        let keyring = &self.grants.keyring;
        let json = keyring.open_recent(purpose, &self.issuer, sealed, LONGEST_TOKEN_LIFETIME)?;
        serde_json::from_slice(&json).ok()
    }

    /// The caller, if the access token is good for the endpoint at `path`.
    pub(in crate::auth) async fn accept(
        &self,
        text: &str,
        digest: Digest,
        path: &str,
    ) -> Result<Arc<Verified>, Failure> {
        let verified = match self.known(&digest) {
            Some(verified) => verified,
            None => {
                let access =
                    self.open(PURPOSE, text.strip_prefix(ACCESS_PREFIX).unwrap_or(text))?;
                // Boxed, so that the common case doesn't carry the store's state in its future.
                Box::pin(self.verify(access, digest)).await?
            }
        };
        let resource = &verified.access.resource;
        match resource.covers(path) {
            true => Ok(verified),
            false => Err(Failure::invalid(format!(
                "the access token is only for {}",
                resource.describe(&self.issuer)
            ))),
        }
    }

    /// For a stream that stays open.
    pub(in crate::auth) async fn accept_again(
        &self,
        old: &Verified,
    ) -> Result<Arc<Verified>, Failure> {
        match self.known(&old.digest) {
            Some(verified) => Ok(verified),
            None => Box::pin(self.verify(old.access.clone(), old.digest)).await,
        }
    }

    /// The caller that `access` means under the settings in force.
    pub(super) fn caller_of(&self, grant: &Grant, access: &Access) -> Result<Caller, Failure> {
        self.check_settings(grant).map_err(Failure::Ended)?;
        Ok(grant.caller(self.scopes.granted(&grant.person, &access.scopes)))
    }

    fn known(&self, digest: &Digest) -> Option<Arc<Verified>> {
        let table = self.verified.0.read();
        let (verified, _) = table.entries.get(digest)?;
        (verified.standing.holds() && SystemTime::now() < verified.expires)
            .then(|| Arc::clone(verified))
    }

    async fn verify(&self, access: Access, digest: Digest) -> Result<Arc<Verified>, Failure> {
        let standing = self.grants.revocations.standing(&access.grant);
        let stored = self.grants.read(&access.grant).await;
        let stored = stored.map_err(|error| Failure::Unavailable(error.to_string()))?;
        let stored =
            stored.ok_or_else(|| Failure::Ended("the token's grant has ended".to_owned()))?;
        let caller = self.caller_of(&stored.grant, &access)?;
        let verified = Arc::new(Verified::new(access, digest, caller, standing));
        self.verified.keep(&verified);
        Ok(verified)
    }
}

impl VerifiedTokens {
    fn keep(&self, verified: &Arc<Verified>) {
        let (now, mut table) = (SystemTime::now(), self.0.write());
        if table.next_sweep.is_none_or(|due| due <= now) {
            table.entries.retain(|_, (kept, _)| now < kept.expires);
            table.next_sweep = Some(now + SWEEP_EVERY);
        }
        table.entries.remove(&verified.digest);
        let mut charge = Account::named("access tokens").charge();
        if charge.try_queue(verified.bytes()) {
            (table.entries).insert(verified.digest, (Arc::clone(verified), charge));
        }
    }
}
