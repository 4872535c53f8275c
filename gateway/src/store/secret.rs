//! Where the gateway's own secret comes from.

use std::io;
use std::path::Path;

use super::{Keyring, StoreError, read_or_create_private};
use crate::config::Config;

const FILE: &str = "secret";
const PREFIX: &str = "toolward-secret-v1:";

impl Keyring {
    /// The secret in `store.secret`, or else in `state_dir`, where it is made if there is none.
    pub(crate) fn load_or_create(config: &Config) -> Result<Self, StoreError> {
        Self::of(config, read_or_create)
    }

    /// Like [`Self::load_or_create`], but never creates a secret. For checking what was made with
    /// the secret.
    pub(crate) fn load(config: &Config) -> Result<Self, StoreError> {
        Self::of(config, |dir| std::fs::read_to_string(dir.join(FILE)))
    }

    /// Any text will do. A generated secret gives the same keys here as it does from its file, so
    /// that a gateway which gains replicas can keep its audit chain.
    pub(super) fn given(secret: &str) -> Self {
        Self::generated(secret).unwrap_or_else(|| Self::new(secret.as_bytes()))
    }

    fn of(config: &Config, read: fn(&Path) -> io::Result<String>) -> Result<Self, StoreError> {
        if let Some(store) = &config.store {
            return Ok(Self::given(store.secret.expose()));
        }
        let path = config.state_dir.join(FILE);
        let text = read(&config.state_dir).map_err(|cause| StoreError::at(&path, cause))?;
        Self::generated(&text).ok_or_else(|| {
            let cause = format!(
                "it isn't `{PREFIX}` and 64 hex digits, so it is damaged or a newer Toolward wrote it"
            );
            StoreError::at(&path, cause)
        })
    }

    fn generated(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut secret = [0; 32];
        hex::decode_to_slice(text.strip_prefix(PREFIX)?, &mut secret).ok()?;
        Some(Self::new(&secret))
    }
}

fn read_or_create(state_dir: &Path) -> io::Result<String> {
    // A secret that the operator mounted may be read-only.
    if let Ok(text) = std::fs::read_to_string(state_dir.join(FILE))
        && !text.is_empty()
    {
        return Ok(text);
    }
    read_or_create_private(state_dir, FILE, || {
        format!("{PREFIX}{}\n", hex::encode(rand::random::<[u8; 32]>()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_secret_is_the_same_after_a_restart_and_differs_between_gateways() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let key = |dir: &Path| {
            let text = read_or_create(&dir.join("state")).unwrap();
            Keyring::generated(&text).unwrap().derive("a purpose")
        };
        let first = key(one.path());
        assert_eq!(key(one.path()), first);
        assert_ne!(key(other.path()), first);
    }
}
