//! Loading the secrets and holding them against the store, before anything is written.

use std::fs;

use prometheus::IntCounter;

use super::identity::Identity;
use super::seen::SeenFile;
use super::sqlite::Sqlite;
use super::unmarked::Unmarked;
use super::{GatewaySecret, Keyring, Millis, SecretError, SecretSource, Store, StoreError};
use crate::config::{AuditSink, Config};

/// What a look at the store finds.
enum Found {
    Marked(Result<Identity, SecretError>),
    Unmarked(Unmarked),
    Unreadable,
}

impl Keyring {
    /// The secrets in `store.secret`, or else in `state_dir`. It fails if they don't open the store.
    /// A secret is made only if nothing has been written under another.
    pub(crate) fn load_or_create(config: &Config) -> Result<Self, SecretError> {
        Self::load_or(config, SecretSource::create)
    }

    /// Fails where [`Self::load_or_create`] would refuse the secret, and writes nothing.
    pub(crate) fn check(config: &Config) -> Result<(), SecretError> {
        match Self::load_or(config, |_| Ok(vec![unused_secret()])) {
            Err(error) if error.is_mismatch() => Err(error),
            // Whoever runs a check may have no right to read `state_dir`.
            _ => Ok(()),
        }
    }

    fn load_or(
        config: &Config,
        create: impl FnOnce(&SecretSource) -> Result<Vec<GatewaySecret>, SecretError>,
    ) -> Result<Self, SecretError> {
        let (source, found) = (SecretSource::of(config), look(config));
        let has_log = has_audit_records(config);
        // Read last, since a process that starts beside this one makes the secret before all else.
        let keyring = Self::of(match source.read()? {
            Some(listed) => listed,
            None if has_log || !matches!(&found, Found::Unmarked(it) if !it.has_contents) => {
                let what = if has_log { "audit log" } else { "store" };
                return Err(source.error(format!(
                    "{source} is missing or empty, and the {what} was written under the secret that it held"
                )));
            }
            None => create(&source)?,
        });
        let keys = keyring.keys();
        if let Some(identity) = found.identity(config, keys.all())? {
            keyring.replace(identity.keys(keys.all(), &source)?);
        }
        Ok(keyring)
    }

    /// For checking what was made with the secrets. It creates none, and does with those that there are.
    pub(crate) fn load(config: &Config) -> Result<Self, SecretError> {
        let keyring = Self::of(SecretSource::of(config).require()?);
        let keys = keyring.keys();
        if let Ok(Some(identity)) = look(config).identity(config, keys.all())
            && let Some(arranged) = identity.arrange(keys.all())
        {
            keyring.replace(arranged);
        }
        Ok(keyring)
    }
}

impl Found {
    /// The store's identity, the one that it will get, or else the one that it had when last seen.
    fn identity(
        self,
        config: &Config,
        listed: &[GatewaySecret],
    ) -> Result<Option<Identity>, SecretError> {
        let seen = SeenFile::of(config).read().identity;
        match self {
            Self::Marked(identity) => identity.map(Some),
            Self::Unmarked(contents) => {
                (contents.identity(seen.as_ref(), listed, &SecretSource::of(config))).map(Some)
            }
            Self::Unreadable => Ok(seen),
        }
    }
}

/// For each secret that has sealed something in the store, its id and when the last of that expires.
pub(crate) fn needed_until(config: &Config) -> Result<Vec<(String, Millis)>, SecretError> {
    let source = SecretSource::of(config);
    if !exists(config) {
        return Ok(Vec::new());
    }
    let stored = with_store(config, async |store| Identity::read(store, &source).await)?;
    let identity = stored.map(|stored| stored.identity).transpose()?;
    let periods = identity.iter().flat_map(Identity::periods);
    Ok(Vec::from_iter(periods.map(|period| {
        (period.secret_id.clone(), period.needed_until)
    })))
}

/// For `check --online`: why Redis can't be used, or that it may evict keys.
pub(crate) fn redis_warning(config: &Config) -> Option<String> {
    config.store.as_ref()?;
    let ask = async |store: &Store| match store.shared() {
        Some(redis) => {
            redis.check_permissions().await?;
            redis.eviction().await
        }
        None => Ok(None),
    };
    with_store(config, ask).unwrap_or_else(|error| Some(error.to_string()))
}

fn look(config: &Config) -> Found {
    if !exists(config) {
        return Found::Unmarked(Unmarked::default());
    }
    let read = async |store: &Store| {
        Ok(
            match Identity::read(store, &SecretSource::of(config)).await? {
                Some(stored) => Found::Marked(stored.identity),
                None => Found::Unmarked(Unmarked::read(store).await?),
            },
        )
    };
    // The gateway reports the cause when it opens the store.
    with_store(config, read).unwrap_or(Found::Unreadable)
}

pub(super) fn exists(config: &Config) -> bool {
    config.store.is_some() || Sqlite::exists(&config.state_dir)
}

/// Runs `work` on a thread and a runtime of its own, since some callers are in a runtime and some
/// are not.
fn with_store<T: Send>(
    config: &Config,
    work: impl AsyncFnOnce(&Store) -> Result<T, StoreError> + Send,
) -> Result<T, StoreError> {
    let run = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build();
        let runtime = runtime.map_err(|error| StoreError(error.to_string()))?;
        let outcome = runtime.block_on(async { work(&open_unchecked(config, false)?).await });
        // A look-up of Redis's name can't be interrupted, so it isn't waited for.
        runtime.shutdown_background();
        outcome
    };
    let joined = std::thread::scope(|scope| scope.spawn(run).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The store as a command uses it: with no secret, and not as a replica.
pub(super) fn open_unchecked(config: &Config, to_write: bool) -> Result<Store, StoreError> {
    let uncounted = IntCounter::new("failures", "Not exported.");
    let uncounted = uncounted.map_err(|error| StoreError(error.to_string()))?;
    if to_write && config.store.is_none() {
        let sqlite = Sqlite::open(&config.state_dir, uncounted)?;
        return Ok(Store::unchecked(std::sync::Arc::new(sqlite)));
    }
    let unused = Keyring::of(vec![unused_secret()]);
    Store::open_to_read(config, &unused, uncounted)
}

fn unused_secret() -> GatewaySecret {
    GatewaySecret::new(&rand::random::<[u8; 32]>())
}

fn has_audit_records(config: &Config) -> bool {
    let AuditSink::Dir(dir) = &config.audit.sink else {
        return false;
    };
    let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.any(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(b"audit-")
            && fs::metadata(entry.path()).is_ok_and(|file| file.is_file() && file.len() > 0)
    })
}
