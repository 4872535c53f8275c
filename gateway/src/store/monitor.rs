//! A running gateway's check of its store: that the secrets open it, and that it can't evict.
//!
//! The check is made before the first operation on each connection, and then by [`super::upkeep`].

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use prometheus::IntCounter;
use toolward_protocol::{Fault, Refusal};

use super::identity::Identity;
use super::seen::{Seen, SeenFile};
use super::unmarked::Unmarked;
use super::{
    Change, Expect, GatewaySecret, Keyring, Keys, SecretError, SecretSource, Space, Store,
    StoreError, StoredValue, Write,
};
use crate::config::Config;

/// As for any other operation on the store.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

type Entries = Vec<(String, StoredValue)>;

pub(super) struct Monitor {
    pub(super) unchecked: Store,
    pub(super) keyring: Keyring,
    pub(super) source: SecretSource,
    pub(super) seen: SeenFile,
    /// No gateway that keeps a [`SeenFile`] has run on this `state_dir` before.
    pub(super) is_first_run: bool,
    /// What [`Store::switches`] has read since [`super::upkeep`] last took it.
    pub(super) unsaved_switches: Mutex<Vec<(Space, Entries)>>,
    /// The store's identity when last read. The keys change only under this lock.
    known: Mutex<Option<Identity>>,
    /// The last check's.
    findings: ArcSwapOption<Findings>,
    checking: tokio::sync::Mutex<Progress>,
    failures: IntCounter,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) generation: u64,
    /// The store's identity and the text that holds it, if the secrets open it.
    pub(super) stored: Option<(Identity, String)>,
    pub(super) mismatch: Option<SecretError>,
    pub(super) eviction: Option<String>,
    /// This process has found the store with nothing in it, at this check or an earlier one.
    pub(super) was_empty: bool,
    /// How often this process has found Redis to have gone back to an older copy.
    pub(super) rollbacks: u64,
}

struct Progress {
    /// What the last run saw, until it has been compared with the store.
    last_run: Seen,
    was_empty: bool,
    rollbacks: u64,
}

impl Monitor {
    pub(super) fn new(
        config: &Config,
        unchecked: Store,
        keyring: &Keyring,
        failures: IntCounter,
    ) -> Self {
        let (is_first_run, file) = (SeenFile::is_first(config), SeenFile::of(config));
        let _reported_when_it_is_written = file.open();
        let seen = file.read();
        Self {
            unchecked,
            keyring: keyring.clone(),
            source: SecretSource::of(config),
            seen: file,
            is_first_run,
            unsaved_switches: Mutex::default(),
            known: Mutex::new(seen.identity.clone()),
            findings: ArcSwapOption::empty(),
            checking: tokio::sync::Mutex::new(Progress {
                last_run: seen,
                rollbacks: 0,
                was_empty: false,
            }),
            failures,
        }
    }

    /// Comes before each operation.
    pub(super) async fn admit(&self) -> Result<(), StoreError> {
        let digests = self.keyring.keys().digests;
        let cause = match &self.findings().await?.mismatch {
            Some(mismatch) => mismatch.to_string(),
            // The operation's key is a digest that was made before the check.
            None if self.keyring.keys().digests != digests => {
                "it has only just been reached".into()
            }
            None => return Ok(()),
        };
        self.failures.inc();
        Err(StoreError(format!("can't use the store: {cause}")))
    }

    pub(super) async fn require_lasting(&self) -> Result<(), Refusal> {
        let Ok(findings) = self.findings().await else {
            return Ok(());
        };
        let refusal = match (&findings.mismatch, &findings.eviction) {
            (Some(mismatch), _) => Refusal::unavailable(Fault::Storage, mismatch),
            (None, Some(eviction)) => Refusal::unavailable(Fault::Evicting, eviction),
            (None, None) => return Ok(()),
        };
        self.failures.inc();
        Err(refusal)
    }

    pub(super) fn relist(&self, listed: Vec<GatewaySecret>) -> Result<(), SecretError> {
        let known = self.known.lock();
        self.keyring.replace(match &*known {
            Some(identity) => identity.keys(&listed, &self.source)?,
            None => Keys {
                digests: self.keyring.keys().digests,
                secrets: listed,
            },
        });
        Ok(())
    }

    pub(super) async fn check(&self) -> Result<Arc<Findings>, StoreError> {
        self.check_with(&mut *self.checking.lock().await).await
    }

    /// What holds for the present connection.
    async fn findings(&self) -> Result<Arc<Findings>, StoreError> {
        let current = || {
            let findings = self.findings.load_full();
            findings.filter(|findings| findings.generation == self.unchecked.generation())
        };
        if let Some(findings) = current() {
            return Ok(findings);
        }
        let check_once = async {
            let mut progress = self.checking.lock().await;
            match current() {
                Some(findings) => Ok(findings),
                None => self.check_with(&mut progress).await,
            }
        };
        let checked = Box::pin(tokio::time::timeout(CHECK_TIMEOUT, check_once)).await;
        checked.unwrap_or_else(|_| {
            self.failures.inc();
            Err(StoreError("the store does not answer".into()))
        })
    }

    async fn check_with(&self, progress: &mut Progress) -> Result<Arc<Findings>, StoreError> {
        let mut findings = Findings {
            generation: self.unchecked.generation(),
            ..Findings::default()
        };
        match self.identify(progress).await? {
            Ok(stored) => findings.stored = stored,
            Err(mismatch) => findings.mismatch = Some(mismatch),
        }
        if let Some(redis) = self.unchecked.shared() {
            findings.eviction = redis.eviction().await?;
            if redis.has_gone_back(progress.last_run.commits).await? {
                progress.rollbacks += 1;
            }
            progress.last_run.commits = 0;
        }
        if let Some((identity, _)) = &findings.stored {
            let is_same =
                (progress.last_run.identity.as_ref()).is_some_and(|it| it.id == identity.id);
            if !is_same || progress.rollbacks > 0 || findings.eviction.is_some() {
                self.put_back(&mut progress.last_run.switches).await?;
            }
            progress.last_run.switches.clear();
        }
        findings.rollbacks = progress.rollbacks;
        findings.was_empty = progress.was_empty;
        let findings = Arc::new(findings);
        self.findings.store(Some(findings.clone()));
        Ok(findings)
    }

    async fn put_back(
        &self,
        entries: &mut Vec<(Space, String, StoredValue)>,
    ) -> Result<(), StoreError> {
        while let Some((space, key, entry)) = entries.last().cloned() {
            let put_back = Change {
                space,
                key,
                expect: Expect::Absent,
                write: Write::Put(entry),
            };
            self.unchecked.commit(vec![put_back]).await?;
            entries.pop();
        }
        Ok(())
    }

    /// Reads the store's identity, or gives the store one, and sets the keys by it.
    async fn identify(
        &self,
        progress: &mut Progress,
    ) -> Result<Result<Option<(Identity, String)>, SecretError>, StoreError> {
        loop {
            if let Some(stored) = Identity::read(&self.unchecked, &self.source).await? {
                return Ok(match stored.identity {
                    Ok(identity) => {
                        (self.adopt(&identity).await).map(|()| Some((identity, stored.text)))
                    }
                    Err(damaged) => Err(damaged),
                });
            }
            let contents = Unmarked::read(&self.unchecked).await?;
            let (former, keys) = (self.known.lock().clone(), self.keyring.keys());
            let new = match contents.identity(former.as_ref(), keys.all(), &self.source) {
                Ok(new) => new,
                Err(mismatch) => return Ok(Err(mismatch)),
            };
            progress.was_empty |= !contents.has_contents;
            match new.write(&self.unchecked, None).await {
                Ok(_by_this_process_or_another) => {}
                // An embedded store that is full or locked can still be read, and no other replica
                // can give it another identity.
                Err(_) if !self.unchecked.is_shared() => return Ok(Ok(None)),
                Err(error) => return Err(error),
            }
        }
    }

    async fn adopt(&self, identity: &Identity) -> Result<(), SecretError> {
        let adopted = {
            let mut known = self.known.lock();
            *known = Some(identity.clone());
            let keys = identity.keys(self.keyring.keys().all(), &self.source);
            keys.map(|keys| self.keyring.replace(keys))
        };
        // Another process may have taken up a rotation since this one last read the file.
        if adopted.is_err() && self.source.file().is_some() {
            let source = self.source.clone();
            if let Ok(Ok(listed)) = tokio::task::spawn_blocking(move || source.require()).await {
                return self.relist(listed);
            }
        }
        adopted
    }
}
