//! Where the gateway's own secrets come from, and what to tell an operator who has lost one.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{GatewaySecret, Millis, StoreError, read_or_create_private};
use crate::config::{self, Config, Secret};

const FILE: &str = "secret";
const PREFIX: &str = "toolward-secret-v1:";

/// Either holds a list, newest first.
#[derive(Clone)]
pub(crate) enum SecretSource {
    /// `secret` in this `state_dir`, with one generated secret a line.
    File(PathBuf),
    Config(Vec<Secret>),
}

/// The gateway's secrets don't open its state, or can't be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error, miette::Diagnostic)]
#[error("{problem}")]
pub(crate) struct SecretError {
    problem: String,
    #[help]
    ways_out: Option<String>,
}

impl SecretSource {
    pub(crate) fn of(config: &Config) -> Self {
        match &config.store {
            Some(store) => Self::Config(store.secrets.clone()),
            None => Self::File(config.state_dir.clone()),
        }
    }

    /// `None` if the file is missing or empty.
    pub(crate) fn read(&self) -> Result<Option<Vec<GatewaySecret>>, SecretError> {
        let secrets = match self {
            // Any text will do. Generated secrets give the same keys here as they do from their
            // file, so that a gateway which gains replicas can keep its audit chain.
            Self::Config(texts) => Vec::from_iter(texts.iter().flat_map(|text| {
                let text = text.expose();
                generated(text).unwrap_or_else(|| vec![GatewaySecret::new(text.as_bytes())])
            })),
            Self::File(dir) => match config::read_text(&dir.join(FILE)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                Err(error) => return Err(StoreError::at(&dir.join(FILE), error).into()),
                Ok(text) => generated(&text).ok_or_else(|| self.error(format!(
                    "{self} is damaged, or a newer Toolward wrote it: each line must be `{PREFIX}` and 64 hex digits"
                )))?,
            },
        };
        let mut distinct: Vec<GatewaySecret> = Vec::new();
        for secret in secrets {
            if distinct.iter().all(|newer| newer.id != secret.id) {
                distinct.push(secret);
            }
        }
        Ok(Some(distinct).filter(|secrets| !secrets.is_empty()))
    }

    pub(crate) fn require(&self) -> Result<Vec<GatewaySecret>, SecretError> {
        (self.read()?).ok_or_else(|| self.error(format!("{self} is missing or empty")))
    }

    /// Makes the first secret, unless another process has just done so.
    pub(super) fn create(&self) -> Result<Vec<GatewaySecret>, SecretError> {
        if let Self::File(dir) = self {
            read_or_create_private(dir, FILE, new_line)
                .map_err(|cause| StoreError::at(&dir.join(FILE), cause))?;
        }
        self.require()
    }

    /// Puts a new secret at the top of the file.
    pub(crate) fn add_new(&self) -> Result<(), StoreError> {
        let Self::File(dir) = self else {
            return Err(StoreError(format!("{self} is in the config")));
        };
        let path = dir.join(FILE);
        let add = || {
            // Of two rotations at once, neither may drop the other's secret.
            // Any child may open the folder, and so lock that.
            let turn = super::open_private(&path.with_extension("lock"))?;
            turn.lock()?;
            config::replace(&path, &(new_line() + &config::read_text(&path)?))
        };
        add().map_err(|cause| StoreError::at(&path, cause))
    }

    pub(super) fn file(&self) -> Option<PathBuf> {
        match self {
            Self::File(dir) => Some(dir.join(FILE)),
            Self::Config(_) => None,
        }
    }

    /// When the file last changed, or a moment after.
    pub(super) fn changed_at(&self) -> Option<Millis> {
        let file = fs::metadata(self.file()?).ok()?;
        Some(Millis(
            file.ctime().saturating_mul(1000) + file.ctime_nsec() / 1_000_000,
        ))
    }

    /// `what` was written under a secret that isn't listed: the one with this `id`, if it is known.
    pub(crate) fn lacks(&self, what: impl Display, id: Option<&str>) -> SecretError {
        let id = id.map_or_else(String::new, |id| {
            format!(" (its id is {})", id.escape_debug())
        });
        self.error(format!(
            "{what} was written under a secret that {self} doesn't have{id}"
        ))
    }

    pub(super) fn error(&self, problem: String) -> SecretError {
        let (restore, list) = match self {
            Self::File(_) => (
                "Restore the file from a backup.",
                "keep the old one too, on a line below the new one",
            ),
            Self::Config(_) => (
                "Restore the secret that the other replicas, or the last run, had.",
                "list the old one too, after the new one, in `store.secret`",
            ),
        };
        let ways_out = format!(
            "{restore}\nTo change the secret, {list}.\nIf the old secret is lost for good, `toolward secret reset` says what starting afresh loses, and `--yes` does it."
        );
        SecretError {
            problem,
            ways_out: Some(ways_out),
        }
    }
}

impl Display for SecretSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.file() {
            Some(path) => f.write_str(&config::shown(&path)),
            None => f.write_str("`store.secret`"),
        }
    }
}

impl SecretError {
    /// The problem and the ways out, for a log.
    pub(crate) fn on_one_line(&self) -> String {
        match &self.ways_out {
            Some(ways_out) => format!("{}. {}", self.problem, ways_out.replace('\n', " ")),
            None => self.problem.clone(),
        }
    }

    /// Whether the secrets are at fault, and not a file that can't be read.
    pub(super) fn is_mismatch(&self) -> bool {
        self.ways_out.is_some()
    }
}

impl From<StoreError> for SecretError {
    fn from(error: StoreError) -> Self {
        Self {
            problem: error.0,
            ways_out: None,
        }
    }
}

fn new_line() -> String {
    format!("{PREFIX}{}\n", hex::encode(rand::random::<[u8; 32]>()))
}

/// `None` unless every line that isn't blank is a generated secret.
fn generated(text: &str) -> Option<Vec<GatewaySecret>> {
    let lines = text
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim());
    let parse = |line: &str| {
        let mut secret = [0; 32];
        hex::decode_to_slice(line.strip_prefix(PREFIX)?, &mut secret).ok()?;
        Some(GatewaySecret::new(&secret))
    };
    lines.filter(|line| !line.is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_secret_is_the_same_after_a_restart_and_differs_between_gateways() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let key = |dir: &tempfile::TempDir| {
            let source = SecretSource::File(dir.path().join("state"));
            source.create().unwrap()[0].derive("a purpose")
        };
        let first = key(&one);
        assert_eq!(key(&one), first);
        assert_ne!(key(&other), first);
    }
}
