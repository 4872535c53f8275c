//! Which upstreams have given a caller a URI outside their lists. It is kept in the store, so that
//! it holds without a session, on every replica and after a restart.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use toolward_policy::Caller;
use toolward_protocol::ListKind;

use super::offers::lookup_key;
use crate::store::{Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, Write};

const VERSION: u32 = 1;
const LASTS: Duration = Duration::from_secs(30 * 24 * 3600);
/// A link that is given again within this long is not written again.
const FRESH: Duration = Duration::from_secs(60);
/// For each caller and upstream, so that no upstream can push another's links out and take them.
const MOST_KEPT: usize = 2048;
/// How many entries are read at a time, so that one reply doesn't fill the store's queue.
const READ_TOGETHER: usize = 32;
const ATTEMPTS: usize = 8;

/// One caller's links.
#[derive(Clone, Copy)]
pub(crate) struct Links<'a> {
    pub(crate) store: &'a Store,
    pub(crate) keyring: &'a Keyring,
    pub(crate) caller: &'a Caller,
}

/// The upstreams that have given one URI. Its fields are part of the state's format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Givers {
    v: u32,
    /// The one that the plain URI belongs to, since it gave the URI when no other had a claim.
    pub(super) plain: Option<String>,
    pub(super) others: BTreeSet<String>,
}

impl Links<'_> {
    pub(super) async fn givers(self, uri: &str) -> Result<Givers, StoreError> {
        Givers::read(self.store.get(Space::Links, &self.key(uri)).await?.as_ref())
    }

    /// Notes that `upstream` has given `uris`, no two of which have one [`lookup_key`]. `gets_plain`
    /// says whether the plain URI is to be its own. Returns the givers of each from now on.
    pub(super) async fn note(
        self,
        upstream: &str,
        uris: &[&str],
        gets_plain: impl Fn(&str, &Givers) -> bool,
    ) -> Result<Option<Vec<Givers>>, StoreError> {
        let keys = Vec::from_iter(uris.iter().map(|uri| self.key(uri)));
        for _ in 0..ATTEMPTS {
            let (mut all, mut changes) = (Vec::new(), Vec::new());
            for ((uri, key), stored) in uris.iter().zip(&keys).zip(self.read(&keys).await?) {
                let before = Givers::read(stored.as_ref())?;
                let mut givers = before.clone();
                givers.others.insert(upstream.to_owned());
                if gets_plain(uri, &givers) {
                    givers.plain = Some(upstream.to_owned());
                }
                if let Some(plain) = &givers.plain {
                    givers.others.remove(plain);
                }
                let is_fresh = |stored: &StoredValue| stored.expires.remaining() > LASTS - FRESH;
                if givers != before || !stored.as_ref().is_some_and(is_fresh) {
                    changes.push(self.change(upstream, key, stored, &givers)?);
                }
                all.push(givers);
            }
            if changes.is_empty() {
                return Ok(Some(all));
            }
            if self.store.commit(changes).await? {
                tokio::try_join!(self.trim(upstream, true), self.trim(upstream, false))?;
                return Ok(Some(all));
            }
        }
        Ok(None)
    }

    /// The [keys](Self::key) of the plain URIs that belong to `upstream`.
    pub(super) async fn plain_of(self, upstream: &str) -> Result<HashSet<String>, StoreError> {
        let owner = self.owner(upstream, true);
        let keys = self.store.keys(Space::Links, Some(&owner), 2 * MOST_KEPT);
        Ok(HashSet::from_iter(keys.await?))
    }

    /// A digest, since a URI may be long or say something private.
    pub(super) fn key(self, uri: &str) -> String {
        let uri = lookup_key(ListKind::Resources, uri);
        self.keyring.digest("link", &[&self.caller.id(), &uri])
    }

    fn owner(self, upstream: &str, is_plain: bool) -> String {
        let purpose = if is_plain { "plain links" } else { "links" };
        self.keyring.digest(purpose, &[&self.caller.id(), upstream])
    }

    async fn read(self, keys: &[String]) -> Result<Vec<Option<StoredValue>>, StoreError> {
        let mut stored = Vec::new();
        for keys in keys.chunks(READ_TOGETHER) {
            let reads = keys.iter().map(|key| self.store.get(Space::Links, key));
            stored.extend(try_join_all(reads).await?);
        }
        Ok(stored)
    }

    fn change(
        self,
        upstream: &str,
        key: &str,
        stored: Option<StoredValue>,
        givers: &Givers,
    ) -> Result<Change, StoreError> {
        let (owner, expect) = match stored {
            Some(stored) => (stored.owner, Expect::Value(stored.value)),
            None => (self.owner(upstream, false), Expect::Absent),
        };
        Ok(Change {
            space: Space::Links,
            key: key.to_owned(),
            expect,
            write: Write::Put(StoredValue {
                owner: (givers.plain.as_ref()).map_or(owner, |plain| self.owner(plain, true)),
                value: serde_json::to_string(givers)?,
                expires: Millis::after(LASTS),
            }),
        })
    }

    /// Forgets the links past the bound that were given longest ago.
    async fn trim(self, upstream: &str, is_plain: bool) -> Result<(), StoreError> {
        let owner = self.owner(upstream, is_plain);
        let kept = self.store.count(Space::Links, Some(&owner)).await?;
        if kept > MOST_KEPT {
            let oldest = self
                .store
                .keys(Space::Links, Some(&owner), kept - MOST_KEPT);
            let delete = |key| Change::delete(Space::Links, key);
            let deletes = oldest.await?.into_iter().map(delete).collect();
            self.store.commit(deletes).await?;
        }
        Ok(())
    }
}

impl Givers {
    fn read(stored: Option<&StoredValue>) -> Result<Self, StoreError> {
        let none = Self {
            v: VERSION,
            ..Self::default()
        };
        stored.map_or(Ok(none), |stored| Ok(serde_json::from_str(&stored.value)?))
    }
}
