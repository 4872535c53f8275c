//! Moving the store to a new secret, once every process that uses the store can read what it seals.

use std::time::{Duration, Instant};

use super::identity::Identity;
use super::monitor::Monitor;
use super::resealing::{MOST_ACCOUNTS, reseal_some};
use super::{Change, Expect, Keys, Millis, Space, Store, StoreError, StoredValue, Write};

/// A new secret takes over this long after it is written to the file, or after the last replica
/// has it. Each process looks several times meanwhile.
pub(crate) const TAKE_UP: Duration = Duration::from_secs(1);
/// Each replica keeps an entry with this owner, which lists the ids of its secrets.
const REPLICA: &str = "replica";
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);
pub(super) const ANNOUNCEMENT_LASTS: Duration = Duration::from_secs(6);
/// After an outage, the other replicas get this long to announce themselves again.
const ALL_ARE_BACK: Duration = Duration::from_secs(3);
const MOST_REPLICAS: usize = 4096;
/// How long clients and replicas may hold sealed state that the store doesn't know of.
const IN_TRANSIT: Duration = Duration::from_secs(10 * 60);

/// One process's part in rotations, since it last found the store anew.
pub(super) struct Rotation {
    since: Instant,
    announced: Option<Instant>,
    /// The id of the newest secret, and the accounts that have yet to be sealed with it.
    resealing: Option<(String, Vec<String>)>,
}

impl Rotation {
    pub(super) fn new() -> Self {
        Self {
            since: Instant::now(),
            announced: None,
            resealing: None,
        }
    }

    /// Takes the next step, if one is due. Says whether the identity may have changed.
    pub(super) async fn advance(
        &mut self,
        monitor: &Monitor,
        (identity, text): &(Identity, String),
    ) -> Result<bool, StoreError> {
        let (store, keys) = (&monitor.unchecked, monitor.keyring.keys());
        self.announce(store, &keys).await?;
        let next = match self.next_start(monitor, &keys).await? {
            Some(from) => Some(identity.rotated(&keys.secrets[0], from, keys.digests)),
            None if !is_unmeasured(identity) || !self.reseal(store, &keys).await? => None,
            None => Some(with_needs_measured(store, identity).await?),
        };
        if let Some(next) = &next {
            next.write(store, Some(text.clone())).await?;
        }
        Ok(next.is_some())
    }

    /// Takes one step. Says whether every account is under the newest secret.
    async fn reseal(&mut self, store: &Store, keys: &Keys) -> Result<bool, StoreError> {
        let newest = &keys.secrets[0];
        // The needs are those of every secret but the one that seals now.
        if keys.current().id != newest.id {
            return Ok(false);
        }
        let left = match self.resealing.take().filter(|(id, _)| *id == newest.id) {
            Some((_, left)) => left,
            None => store.keys(Space::Accounts, None, MOST_ACCOUNTS).await?,
        };
        let (_, left) = self.resealing.insert((newest.id.clone(), left));
        reseal_some(store, keys, left).await?;
        Ok(left.is_empty())
    }

    async fn announce(&mut self, store: &Store, keys: &Keys) -> Result<(), StoreError> {
        let is_due = (self.announced).is_none_or(|at| at.elapsed() >= ANNOUNCE_EVERY);
        let Some(peers) = store.peers().filter(|_| is_due) else {
            return Ok(());
        };
        let ids = Vec::from_iter(keys.secrets.iter().map(|secret| secret.id.as_str()));
        let announcement = Change {
            space: Space::Identity,
            key: peers.id.clone(),
            expect: Expect::Anything,
            write: Write::Put(StoredValue {
                owner: REPLICA.into(),
                value: ids.join(" "),
                expires: Millis::after(ANNOUNCEMENT_LASTS),
            }),
        };
        store.commit(vec![announcement]).await?;
        self.announced = Some(Instant::now());
        Ok(())
    }

    /// When the newest secret is to take over, if it is waiting and may now be given its time.
    async fn next_start(
        &self,
        monitor: &Monitor,
        keys: &Keys,
    ) -> Result<Option<Millis>, StoreError> {
        let (newest, now) = (&keys.secrets[0], Millis::now());
        if newest.from != Millis::NEVER {
            return Ok(None);
        }
        if !monitor.unchecked.is_shared() {
            // Counted from the file's change, so that a gateway which starts later never uses the old one.
            let source = monitor.source.clone();
            let changed = tokio::task::spawn_blocking(move || source.changed_at()).await;
            let changed = changed.ok().flatten().unwrap_or(now);
            return Ok(Some(changed.min(now).plus(TAKE_UP)));
        }
        let all_have_it = self.since.elapsed() >= ALL_ARE_BACK
            && (announcements(&monitor.unchecked).await?.iter())
                .all(|ids| ids.contains(&newest.id));
        Ok(all_have_it.then(|| Millis::after(TAKE_UP)))
    }
}

/// The ids of each running replica's secrets.
pub(super) async fn announcements(store: &Store) -> Result<Vec<String>, StoreError> {
    let entries = store.entries(Space::Identity, MOST_REPLICAS).await?;
    let of_replicas = entries.into_iter().filter(|(_, it)| it.owner == REPLICA);
    Ok(of_replicas.map(|(_, entry)| entry.value).collect())
}

/// Whether the older secrets have stopped sealing, and it is not yet known how long they are needed.
fn is_unmeasured(identity: &Identity) -> bool {
    (identity.older.iter()).any(|it| it.needed_until == Millis::NEVER)
        && identity.newest.from.plus(TAKE_UP) <= Millis::now()
}

/// Notes when the last thing that the older secrets sealed expires.
async fn with_needs_measured(store: &Store, identity: &Identity) -> Result<Identity, StoreError> {
    let until = (identity.newest.from.plus(IN_TRANSIT))
        .max(store.last_expiry(Space::Idempotency).await?)
        .max(store.last_expiry(Space::Approvals).await?)
        .max(store.last_expiry(Space::Confirmations).await?)
        .max(store.last_expiry(Space::Grants).await?)
        .min(Millis(Millis::NEVER.0 - 1));
    let mut measured = identity.clone();
    let older = measured.older.iter_mut();
    for period in older.filter(|it| it.needed_until == Millis::NEVER) {
        period.needed_until = until;
    }
    Ok(measured)
}
