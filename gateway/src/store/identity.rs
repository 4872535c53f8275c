//! The entry by which a store is recognised: a random id, and the secrets that it was written under.
//!
//! Every process goes by this entry, so all of them move to a new secret together. It also holds the
//! key for digests, sealed with the newest secret, so that the first secret can be dropped.

use serde::{Deserialize, Serialize};

use super::keyring::DigestKey;
use super::{
    Change, Expect, GatewaySecret, Keys, Millis, SecretError, SecretSource, Space, Store,
    StoreError, StoredValue, Write, random_id,
};

const VERSION: u32 = 1;
pub(super) const KEY: &str = "store";
const SEALED_AS: &str = "digest key";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Identity {
    v: u32,
    /// A store that has lost its contents gets a new one.
    pub(super) id: String,
    pub(super) newest: Period,
    /// Newest first.
    pub(super) older: Vec<Period>,
    digest_key: String,
}

/// The time for which one secret bears on the store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Period {
    pub(super) secret_id: String,
    pub(super) from: Millis,
    /// When the last thing that it sealed expires. `NEVER` until it has stopped sealing.
    pub(super) needed_until: Millis,
}

/// An identity as the store has it.
pub(super) struct Stored {
    pub(super) identity: Result<Identity, SecretError>,
    pub(super) text: String,
}

impl Identity {
    pub(super) fn first(secret: &GatewaySecret) -> Self {
        Self {
            v: VERSION,
            id: random_id(),
            newest: Period::new(secret, Millis(0)),
            older: Vec::new(),
            digest_key: seal(secret, secret.digests),
        }
    }

    pub(super) async fn read(
        store: &Store,
        source: &SecretSource,
    ) -> Result<Option<Stored>, StoreError> {
        let entry = store.get(Space::Identity, KEY).await?;
        Ok(entry.map(|StoredValue { value: text, .. }| Stored {
            identity: Self::parse(&text).ok_or_else(|| {
                let problem =
                    "the store's list of its secrets is damaged, or a newer Toolward wrote it";
                source.error(problem.into())
            }),
            text,
        }))
    }

    fn parse(text: &str) -> Option<Self> {
        let identity = serde_json::from_str::<Self>(text).ok();
        identity.filter(|identity| identity.v == VERSION)
    }

    /// Stores this in place of the entry with the text `old`. Says whether that was still there.
    pub(super) async fn write(
        &self,
        store: &Store,
        old: Option<String>,
    ) -> Result<bool, StoreError> {
        let change = Change {
            space: Space::Identity,
            key: KEY.into(),
            expect: old.map_or(Expect::Absent, Expect::Value),
            write: Write::Put(StoredValue {
                owner: KEY.into(),
                value: serde_json::to_string(self)?,
                expires: Millis::NEVER,
            }),
        };
        store.commit(vec![change]).await
    }

    /// The same keys for a store that has lost its contents, and so needs no older secret.
    pub(super) fn renewed(&self) -> Self {
        let mut renewed = self.without_need_of(|_| true);
        renewed.id = random_id();
        renewed
    }

    pub(super) fn without_need_of(&self, is_given_up: impl Fn(&str) -> bool) -> Self {
        let mut changed = self.clone();
        for period in &mut changed.older {
            if is_given_up(&period.secret_id) {
                period.needed_until = Millis(0);
            }
        }
        changed
    }

    pub(super) fn rotated(&self, to: &GatewaySecret, from: Millis, digests: DigestKey) -> Self {
        Self {
            newest: Period::new(to, from),
            older: self.periods().cloned().collect(),
            digest_key: seal(to, digests),
            ..self.clone()
        }
    }

    pub(super) fn periods(&self) -> impl Iterator<Item = &Period> {
        [&self.newest].into_iter().chain(&self.older)
    }

    /// As [`Self::arrange`], and refuses a list that lacks an older secret which is still needed.
    pub(super) fn keys(
        &self,
        listed: &[GatewaySecret],
        source: &SecretSource,
    ) -> Result<Keys, SecretError> {
        let lacks = |what: &str, period: &Period| source.lacks(what, Some(&period.secret_id));
        let keys = (self.arrange(listed)).ok_or_else(|| lacks("the store", &self.newest))?;
        let is_missing = |period: &&Period| {
            period.needed_until > Millis::now() && period.find_in(listed).is_none()
        };
        match self.older.iter().find(is_missing) {
            None => Ok(keys),
            Some(period) if period.needed_until == Millis::NEVER => {
                Err(lacks("part of the store", period))
            }
            Some(period) => {
                let until = period.needed_until.timestamp();
                let what = format!("part of the store, which lasts until {until:.0},");
                Err(lacks(&what, period))
            }
        }
    }

    /// Puts the secrets in the order in which they take over. `None` without the newest.
    pub(super) fn arrange(&self, listed: &[GatewaySecret]) -> Option<Keys> {
        let opened = (self.newest.find_in(listed)?).open(SEALED_AS, KEY, &self.digest_key)?;
        let is_unused =
            |secret: &&GatewaySecret| self.periods().all(|period| period.secret_id != secret.id);
        let with = |secret: &GatewaySecret, from| {
            let mut secret = secret.clone();
            secret.from = from;
            secret
        };
        let waiting = listed.iter().take_while(is_unused);
        let used = (self.periods()).filter_map(|it| Some(with(it.find_in(listed)?, it.from)));
        let from_before_this_store = listed.iter().skip_while(is_unused).filter(is_unused);
        let secrets = (waiting.map(|secret| with(secret, Millis::NEVER)))
            .chain(used)
            .chain(from_before_this_store.map(|secret| with(secret, Millis(0))));
        Some(Keys {
            secrets: secrets.collect(),
            digests: DigestKey(opened.try_into().ok()?),
        })
    }
}

impl Period {
    fn new(secret: &GatewaySecret, from: Millis) -> Self {
        Self {
            secret_id: secret.id.clone(),
            from,
            needed_until: Millis::NEVER,
        }
    }

    fn find_in<'a>(&self, listed: &'a [GatewaySecret]) -> Option<&'a GatewaySecret> {
        listed.iter().find(|secret| secret.id == self.secret_id)
    }
}

fn seal(secret: &GatewaySecret, digests: DigestKey) -> String {
    secret.seal(SEALED_AS, KEY, &digests.0, Millis::NEVER)
}
