//! Finding and deleting the files that were last written longer ago than `keep`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{self, ChainFiles, Lock, Opened};

pub(super) struct Expired {
    /// The oldest files of this process's chain.
    own: Vec<PathBuf>,
    /// The first record that is left once those are gone. `None` if there are none.
    pub(super) kept_from: Option<u64>,
    pub(super) abandoned: Vec<Abandoned>,
}

/// A chain that no process writes. Only a chain itself can record that its start is gone, so an
/// abandoned chain is deleted whole or not at all.
pub(super) struct Abandoned {
    pub(super) number: u32,
    pub(super) id: Option<String>,
    pub(super) last_seq: u64,
    files: ChainFiles,
    _lock: Lock,
}

impl Expired {
    /// Spares the files of `chain` that begin at record `spared_from` or later.
    pub(super) fn find(chain: &Opened, keep: Duration, spared_from: u64) -> Option<Self> {
        let mut chains = files::chains(&chain.dir).ok()?;
        let own = chains.remove(&chain.number).unwrap_or_default();
        let older = own.range(..spared_from).map(|(_, path)| path);
        let old = Vec::from_iter(older.take_while(|path| is_older(path, keep)).cloned());
        let first_left = own.keys().nth(old.len()).copied().unwrap_or(spared_from);
        let ids = chains
            .values()
            .filter_map(|files| files::chain_id(files).ok().flatten());
        let ids = Vec::from_iter(ids.chain([chain.id.clone()]));
        let abandoned = chains.into_iter().filter_map(|(number, files)| {
            let mut abandoned = Abandoned::take(&chain.dir, number, files, keep)?;
            // A file can claim any id, and must not get another chain's head deleted.
            abandoned
                .id
                .take_if(|id| ids.iter().filter(|other| *other == id).count() > 1);
            Some(abandoned)
        });
        let expired = Self {
            kept_from: (!old.is_empty()).then_some(first_left),
            own: old,
            abandoned: abandoned.collect(),
        };
        (!expired.own.is_empty() || !expired.abandoned.is_empty()).then_some(expired)
    }

    /// Each chain's deletion stops at the first failure, so that no chain gets a gap.
    pub(super) fn delete(self) {
        self.own.iter().all(|path| remove(path));
        for chain in self.abandoned {
            chain.files.values().all(|path| remove(path));
        }
    }
}

impl Abandoned {
    fn take(dir: &Path, number: u32, files: ChainFiles, keep: Duration) -> Option<Self> {
        if !files.values().all(|path| is_older(path, keep)) {
            return None;
        }
        let lock = files::try_lock(dir, number).ok()?;
        (!matches!(lock, Lock::Busy)).then(|| Self {
            number,
            id: files::chain_id(&files).ok().flatten(),
            last_seq: files::last_record(&files).unwrap_or_default().seq,
            files,
            _lock: lock,
        })
    }
}

pub(super) fn is_older(path: &Path, keep: Duration) -> bool {
    let written = fs::metadata(path).and_then(|metadata| metadata.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > keep))
}

fn remove(path: &Path) -> bool {
    fs::remove_file(path)
        .inspect_err(|error| tracing::warn!(%error, file = %path.display(), "could not delete an old audit file"))
        .is_ok()
}
