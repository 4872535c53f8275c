//! Notices when the config, or a file that it names, has changed since the last load.
//!
//! Editors save by renaming, and Kubernetes by swapping a link, so a watch on a file itself would
//! work only once. The watcher watches folders, for the names that each file's path passes through.
//! A file that is written in place is taken up only once its writer has closed it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use miette::{IntoDiagnostic, Report, WrapErr, miette};
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::load::load_noting;
use super::writers::Writers;
use super::{Config, Files, Loaded, OwnFiles, Walk, revocations, shown};

/// A save is over once the files have been left alone this long.
const QUIET: Duration = Duration::from_millis(50);
/// Files that are written without pause are still read this often.
const LONGEST_DEBOUNCE: Duration = Duration::from_millis(400);
/// A file that stays open this long holds up every other change, so it counts as a failed reload.
const LONGEST_WRITE: Duration = Duration::from_secs(10);

pub(crate) struct Watcher {
    config: PathBuf,
    /// The files as the last load found them, whether or not that load succeeded.
    files: Files,
    /// Of the last load that succeeded. It is watched also while a load fails before reaching it.
    keys_file: PathBuf,
    inner: RecommendedWatcher,
    folders: HashSet<PathBuf>,
    /// The paths that matter. An event about another, such as a log beside the config, is dropped.
    names: Arc<Mutex<HashSet<PathBuf>>>,
    writers: Arc<Mutex<Writers>>,
    writing: Writing,
    touched: Arc<Notify>,
    hangup: Signal,
}

/// Whether the watcher is waiting for a file to be closed.
#[derive(Clone, Copy, PartialEq)]
enum Writing {
    No,
    Until(Instant),
    /// And has reported that.
    Overdue,
}

impl Watcher {
    /// `loaded` is the load in force. From here on, SIGHUP no longer ends the process.
    pub(crate) fn new(config: &Path, loaded: &Loaded) -> Result<Self, Report> {
        let names = Arc::new(Mutex::new(HashSet::new()));
        let (writers, touched) = (Arc::<Mutex<Writers>>::default(), Arc::new(Notify::new()));
        let on_event = {
            let (names, writers, touched) = (names.clone(), writers.clone(), touched.clone());
            move |event: notify::Result<Event>| {
                let Ok(event) = event else { return };
                writers.lock().note(&event);
                if event.need_rescan() || event.paths.iter().any(|p| names.lock().contains(p)) {
                    touched.notify_one();
                }
            }
        };
        // Without the event mask, each load's own reads would trigger another load.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let options = notify::Config::default().with_event_kinds(kinds);
        let inner = RecommendedWatcher::new(on_event, options).into_diagnostic();
        let mut watcher = Self {
            config: config.to_owned(),
            files: loaded.files.clone(),
            keys_file: loaded.config.keys_file.clone(),
            inner: inner.wrap_err("can't watch the config for changes")?,
            folders: HashSet::new(),
            names,
            writers,
            writing: Writing::No,
            touched,
            hangup: signal(SignalKind::hangup()).into_diagnostic()?,
        };
        watcher.watch(&loaded.files);
        Ok(watcher)
    }

    /// Waits for a save or for SIGHUP, and loads everything again. `None` if a file is still being written.
    pub(crate) async fn next(&mut self) -> Option<Result<Loaded, Report>> {
        let mut is_asked_for = false;
        loop {
            let deadline = match self.writing {
                Writing::Until(deadline) => Some(deadline),
                Writing::No | Writing::Overdue => None,
            };
            tokio::select! {
                () = self.touched.notified() => {}
                _ = self.hangup.recv() => {
                    is_asked_for = true;
                    // Some shared folders of virtual machines report writes, and never a close.
                    if self.writing == Writing::Overdue {
                        self.writers.lock().forget();
                    }
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
            let (loaded, files) = match self.load_when_quiet().await {
                Ok(load) => load,
                Err(error) => return Some(Err(error)),
            };
            // Adding a watch also handles every event so far, so no write before the load is missed.
            self.watch(&files);
            // A file with the text that it had is whole. Setting its time looks like a write.
            let open = (files.with_other_text_than(&self.files)).find(|path| self.is_open(path));
            if let Some(path) = open {
                return self.wait_for(path).map(Err);
            }
            if files.rewritten_since() {
                continue;
            }
            // One save makes several events, and the last may come after the save has been loaded.
            let was_open = std::mem::replace(&mut self.writing, Writing::No) != Writing::No;
            let is_news = was_open || files != self.files;
            self.files = files;
            if let Ok(loaded) = &loaded {
                self.keys_file.clone_from(&loaded.config.keys_file);
            }
            if is_asked_for || is_news {
                return Some(loaded);
            }
        }
    }

    /// For when the files can't be taken up: `in_force` without the keys that have been revoked, if
    /// there are any.
    pub(crate) async fn revocations(&self, in_force: &Config) -> Option<Config> {
        if self.is_open(&self.keys_file) {
            return None;
        }
        let config = Some(self.config.clone()).filter(|config| !self.is_open(config));
        let in_force = in_force.clone();
        let revise = move || revocations::apply(in_force, config.as_deref());
        tokio::task::spawn_blocking(revise).await.ok()?
    }

    /// The files that the last load read or looked for, whether or not it succeeded.
    pub(crate) fn own_files(&self) -> OwnFiles {
        self.files.own.clone()
    }

    fn is_open(&self, path: &Path) -> bool {
        let walk = Walk::along(&std::path::absolute(path).unwrap_or_default());
        self.writers.lock().has_any_of(&walk.names().collect())
    }

    /// Gives an error once, when the file has been open for too long.
    fn wait_for(&mut self, open: &Path) -> Option<Report> {
        match self.writing {
            Writing::No => self.writing = Writing::Until(Instant::now() + LONGEST_WRITE),
            Writing::Until(deadline) if deadline <= Instant::now() => {
                self.writing = Writing::Overdue;
                return Some(miette!(
                    help = "if the file is whole, send SIGHUP",
                    "{} is being written, and its writer has not closed it",
                    shown(open)
                ));
            }
            Writing::Until(_) | Writing::Overdue => {}
        }
        None
    }

    async fn load_when_quiet(&self) -> Result<(Result<Loaded, Report>, Files), Report> {
        let quiet = async { while timeout(QUIET, self.touched.notified()).await.is_ok() {} };
        timeout(LONGEST_DEBOUNCE, quiet).await.ok();

        let (config, keys_file) = (self.config.clone(), self.keys_file.clone());
        let loading = tokio::task::spawn_blocking(move || {
            let files = RefCell::default();
            let (loaded, mut files) = (load_noting(&config, &files), files.into_inner());
            if loaded.is_err() {
                let _only_to_note_it = files.read(&keys_file);
            }
            (loaded, files)
        });
        loading.await.into_diagnostic()
    }

    fn watch(&mut self, files: &Files) {
        let mut names = HashSet::from_iter(files.paths().map(Walk::along).flat_map(Walk::names));
        let folders: HashSet<_> = names
            .iter()
            .filter_map(|n| n.parent().map(PathBuf::from))
            .collect();
        // A folder that is moved or deleted reports the event under its own name.
        names.extend(folders.iter().cloned());
        *self.names.lock() = names;

        for gone in self.folders.difference(&folders) {
            // A deleted folder has already lost its watch.
            self.inner.unwatch(gone).ok();
        }
        for folder in &folders {
            if let Err(error) = self.inner.watch(folder, RecursiveMode::NonRecursive) {
                let folder = folder.display();
                tracing::warn!("changes in {folder} will need a SIGHUP: {error}");
            }
        }
        self.folders = folders;
        // A save between the load and now may have gone unseen.
        if files.changed_since() {
            self.touched.notify_one();
        }
    }
}
