//! Children's own folders. They are in `state_dir`, so that no other child reaches them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use super::Outcome;
use crate::store::create_private_dir;

pub(super) const NAME: &str = "sandbox";
/// A younger temporary folder may be about to be locked.
const LEFT_BEHIND_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Folders {
    state_dir: PathBuf,
    swept: Once,
}

/// One upstream's. Each is made when it is asked for.
pub(super) struct UpstreamFolders<'a> {
    pub(super) all: &'a Folders,
    name: &'a str,
}

/// A temporary folder, which is deleted when this is dropped.
pub(super) struct Temp {
    pub(super) path: PathBuf,
    /// Tells other gateways on this `state_dir` that the folder is in use.
    _lock: File,
}

impl Folders {
    pub(super) fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            swept: Once::new(),
        }
    }

    pub(super) fn of<'a>(&'a self, name: &'a str) -> UpstreamFolders<'a> {
        UpstreamFolders { all: self, name }
    }

    /// The name is short, since the path of a Unix socket in the folder may have only 107 bytes.
    pub(super) fn temp(&self) -> Outcome<Temp> {
        let path = self.make(&format!("tmp/{:08x}", rand::random::<u32>()))?;
        self.swept.call_once(|| delete_left_behind(&path));
        let locked = File::open(&path).and_then(|folder| folder.lock().map(|()| folder));
        Ok(Temp {
            _lock: locked.map_err(|error| cannot_make(&path, &error))?,
            path,
        })
    }

    fn make(&self, relative: &str) -> Outcome<PathBuf> {
        // Root may run `toolward tools`, and must leave no folder that the gateway's user can't write.
        let user = rustix::process::geteuid().as_raw();
        let name = match fs::metadata(&self.state_dir) {
            Ok(state) if user == 0 && state.uid() != 0 => format!("{NAME}-root"),
            _ => NAME.to_owned(),
        };
        let path = self.state_dir.join(name).join(relative);
        let made = create_private_dir(&path).and_then(|()| path.canonicalize());
        made.map_err(|error| cannot_make(&path, &error))
    }
}

impl UpstreamFolders<'_> {
    pub(super) fn home(&self) -> Outcome<PathBuf> {
        self.all.make(&format!("home/{}", self.name))
    }

    pub(super) fn packages(&self) -> Outcome<PathBuf> {
        self.all.make(&format!("packages/{}", self.name))
    }
}

pub(super) fn cannot_make(folder: &Path, error: &io::Error) -> String {
    format!("cannot make the folder {}: {error}", folder.display())
}

/// Deletes the folders beside `own` that a killed gateway left.
fn delete_left_behind(own: &Path) {
    let beside = own.parent().into_iter().flat_map(fs::read_dir).flatten();
    for path in beside.flatten().map(|entry| entry.path()) {
        let changed = fs::symlink_metadata(&path).and_then(|folder| folder.modified());
        let is_old = changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LEFT_BEHIND_AFTER));
        if is_old && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            delete(&path);
        }
    }
}

fn delete(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder) {
        tracing::warn!(%error, "cannot delete the temporary folder {}", folder.display());
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        delete(&self.path);
    }
}
