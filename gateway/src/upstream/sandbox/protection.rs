//! Keeps the gateway's files from its children, while reloads and editors change which files those are.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use toolward_sandbox::{FileId, Granted, Protected};

use super::folders::{self, Folders};
use crate::config::{Config, OwnFiles, Walk, credentials_folders};

const RESOLVER: &str = "/etc/resolv.conf";
/// How the names of the gateway's files in `state_dir` begin, for a `state_dir` that has other uses too.
const STATE_NAMES: [&str; 9] = [
    "audit",
    "instance",
    "pin-review.json",
    "secret",
    "seen-",
    "store.lock",
    "store.sqlite",
    "upgrade-",
    folders::NAME,
];

/// One for the process.
pub(crate) struct Protection {
    pub(super) folders: Folders,
    state_dir: PathBuf,
    config_folder: PathBuf,
    /// Some settings keep their first value until a restart.
    at_start: OwnFiles,
    current: Mutex<Arc<OwnFiles>>,
    running: Mutex<Vec<Arc<Running>>>,
}

/// A child's rules, and what the files were when the rules were made.
pub(super) struct StartedWith {
    pub(super) granted: Granted,
    pub(super) basis: Arc<OwnFiles>,
    /// `None` for a child that doesn't resolve names itself.
    pub(super) resolver: Option<FileId>,
}

struct Running {
    upstream: Arc<str>,
    granted: Granted,
    /// Its rule for [`RESOLVER`], if the rule is for that very file and not for a folder above it.
    resolver: Option<FileId>,
    closed: CancellationToken,
}

/// The gateway's files as they lie on disk now.
pub(super) struct Resolved {
    pub(super) paths: Protected,
    /// What [`Protection::watch`] takes.
    pub(super) basis: Arc<OwnFiles>,
    written_by_children: Vec<PathBuf>,
    /// Under earlier configs too.
    ever_written: Vec<PathBuf>,
}

impl Protection {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            folders: Folders::new(&config.state_dir),
            state_dir: config.state_dir.clone(),
            config_folder: config.lock_file.with_file_name(""),
            at_start: config.own_files.clone(),
            current: Mutex::new(Arc::new(config.own_files.clone())),
            running: Mutex::default(),
        }
    }

    /// For each load. A child's rules can't be changed, so one that can reach any of `files` is stopped.
    pub(crate) async fn protect(self: &Arc<Self>, files: OwnFiles) {
        *self.current.lock() = Arc::new(files.and(&self.at_start));
        self.clone().stop_exposing().await;
    }

    /// Has `closed` cancelled if the child that was `granted` those files can ever reach one of the gateway's.
    pub(super) fn watch(
        self: &Arc<Self>,
        upstream: &Arc<str>,
        StartedWith {
            granted,
            basis,
            resolver,
        }: StartedWith,
        closed: &CancellationToken,
    ) {
        let child = Arc::new(Running {
            upstream: upstream.clone(),
            resolver: resolver.filter(|&file| granted.has_rule_for(file)),
            granted,
            closed: closed.clone(),
        });
        {
            let mut running = self.running.lock();
            running.retain(|child| !child.closed.is_cancelled());
            running.push(child);
        }
        let has_missed_a_load = !Arc::ptr_eq(&basis, &self.current.lock());
        if has_missed_a_load {
            tokio::spawn(self.clone().stop_exposing());
        }
    }

    /// Stops the children that have lost DNS, because a new [`RESOLVER`] was renamed over the one that
    /// they may read. NetworkManager and DHCP clients do that.
    pub(crate) async fn follow_resolver(&self) {
        let mut running = self.running.lock().clone();
        running.retain(|child| child.resolver.is_some() && !child.closed.is_cancelled());
        if running.is_empty() {
            return;
        }
        let Ok(Some(now)) = tokio::task::spawn_blocking(resolver).await else {
            return;
        };
        for child in running.iter().filter(|child| child.resolver != Some(now)) {
            tracing::warn!(
                upstream = &*child.upstream,
                "a child is stopped, since it can't read the new {RESOLVER}"
            );
            child.closed.cancel();
        }
    }

    /// Stops the children that were running when `toolward login` made its folder, and can read it.
    pub(crate) async fn follow_credentials(self: &Arc<Self>) {
        let find = |_: &Self| Protected {
            hidden: with_links(&credentials()),
            ..Protected::default()
        };
        self.clone().stop_reaching(find).await;
    }

    async fn stop_exposing(self: Arc<Self>) {
        self.stop_reaching(|this| this.resolve().paths).await;
    }

    async fn stop_reaching(self: Arc<Self>, find: fn(&Self) -> Protected) {
        let running = self.running.lock().clone();
        if running.is_empty() {
            return;
        }
        let _never_panics = tokio::task::spawn_blocking(move || {
            let files = find(&self).identities();
            let running = running.iter().filter(|child| !child.closed.is_cancelled());
            for child in running.filter(|child| files.are_exposed_by(&child.granted)) {
                tracing::warn!(
                    upstream = &*child.upstream,
                    "a child is stopped, since it can reach a file that is now the gateway's"
                );
                child.closed.cancel();
            }
        })
        .await;
    }

    /// Reads the disk.
    pub(super) fn resolve(&self) -> Resolved {
        let basis = self.current.lock().clone();
        let written = basis.written_by_children.iter();
        // It may be a link to a volume.
        let callers = Some(self.folders.callers()).filter(|folder| folder.exists());
        let hidden_prefixes = self.state_prefixes();
        Resolved {
            paths: Protected {
                hidden: with_links(
                    basis
                        .secret
                        .iter()
                        .chain(&self.state(&hidden_prefixes))
                        .chain(&callers)
                        .chain(&credentials()),
                ),
                hidden_prefixes,
                read_only: with_links(&basis.public),
                unlisted: None,
            },
            written_by_children: written.flat_map(|path| path.canonicalize()).collect(),
            ever_written: self.folders.ever_written(),
            basis,
        }
    }

    /// Empty, unless `state_dir` is also the home folder, as in the container image, or the config's.
    fn state_prefixes(&self) -> Vec<PathBuf> {
        let state_dir = (self.state_dir.canonicalize()).unwrap_or_else(|_| self.state_dir.clone());
        let others = [std::env::home_dir(), Some(self.config_folder.clone())];
        let mut others = (others.into_iter().flatten()).flat_map(|it| it.canonicalize());
        if others.any(|folder| folder.starts_with(&state_dir)) {
            STATE_NAMES.map(|name| state_dir.join(name)).into()
        } else {
            Vec::new()
        }
    }

    /// All of `state_dir`, or with `prefixes` only the gateway's files in it.
    fn state(&self, prefixes: &[PathBuf]) -> Vec<PathBuf> {
        if prefixes.is_empty() {
            return vec![self.state_dir.clone()];
        }
        let entries = self.state_dir.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        (names.filter(|name| STATE_NAMES.iter().any(|start| name.starts_with(start))))
            .chain(STATE_NAMES.map(str::to_owned))
            .map(|name| self.state_dir.join(name))
            .collect()
    }
}

/// Only those that exist, since hiding one keeps children from making files in `~/.config` and in `~`.
fn credentials() -> Vec<PathBuf> {
    credentials_folders().filter(|it| it.exists()).collect()
}

pub(super) fn resolver() -> Option<FileId> {
    let file = std::fs::metadata(RESOLVER).ok()?;
    Some((file.dev(), file.ino()))
}

/// Each path's target, and each link on the way to it, which could be pointed elsewhere.
fn with_links<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    let names = (paths.into_iter()).flat_map(|path| Walk::along(path).names());
    // `/dev/null` and `/dev/stdin` aren't the gateway's, whatever it reads from them.
    let is_device =
        |path: &Path| (path.symlink_metadata()).is_ok_and(|file| file.file_type().is_char_device());
    (names.filter(|path| !path.starts_with("/proc") && !is_device(path))).collect()
}

impl Resolved {
    /// A symbolic link on the way that a confined child could have made.
    pub(super) fn childs_link_in<'a>(&self, walk: &'a Walk) -> Option<&'a PathBuf> {
        walk.links.iter().find(|link| self.may_be_childs(link))
    }

    /// Where `path` leads, if it leads to a file and no child could have chosen which.
    pub(super) fn follow(&self, path: &Path) -> Option<PathBuf> {
        let walk = Walk::along(path);
        (walk.error.is_none() && self.childs_link_in(&walk).is_none()).then_some(walk.end)
    }

    /// Whether a confined child could ever have written it. `path` has no link before its last part.
    pub(super) fn may_be_childs(&self, path: &Path) -> bool {
        let is_inside = |folder: &PathBuf| path.starts_with(folder) && path != folder;
        (self.written_by_children.iter()).any(|written| path.starts_with(written))
            || self.ever_written.iter().any(is_inside)
    }
}
