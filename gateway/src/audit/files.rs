//! What an audit folder holds: files named `audit-CHAIN-FIRSTSEQ.jsonl`, and a lock for each chain.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::AuditError;
use super::chain::{Head, Link};
use super::lines::{Backwards, Forwards};
use crate::store::open_private;

/// One chain's files, by the `seq` of their first record.
pub(super) type ChainFiles = BTreeMap<u64, PathBuf>;

/// The chain that a process carries on, as the process found it.
#[derive(Clone)]
pub(super) struct Opened {
    pub(super) dir: PathBuf,
    pub(super) number: u32,
    pub(super) id: String,
    pub(super) last_seq: u64,
    /// Whether half a line came after that record.
    pub(super) was_torn: bool,
}

/// The log files among `paths`. A folder stands for its `*.jsonl` files, each chain's oldest first.
pub(crate) fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, AuditError> {
    let mut files = Vec::new();
    for path in paths {
        if fs::metadata(path).map_err(AuditError::at(path))?.is_dir() {
            files.extend(logs_in(path).map_err(AuditError::at(path))?);
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

/// Each chain's files, by the chain's number.
pub(super) fn chains(dir: &Path) -> io::Result<BTreeMap<u32, ChainFiles>> {
    let mut chains = BTreeMap::<_, ChainFiles>::new();
    for path in logs_in(dir)? {
        if let Some((chain, first)) = place(&path) {
            chains.entry(chain).or_default().insert(first, path);
        }
    }
    Ok(chains)
}

pub(super) fn file_path(dir: &Path, chain: u32, first_seq: u64) -> PathBuf {
    dir.join(format!("audit-{chain}-{first_seq:012}.jsonl"))
}

/// The chain and the first `seq` that a file's name gives.
pub(super) fn place(path: &Path) -> Option<(u32, u64)> {
    let (chain, first) = path
        .file_stem()?
        .to_str()?
        .strip_prefix("audit-")?
        .split_once('-')?;
    Some((chain.parse().ok()?, first.parse().ok()?))
}

/// Equal for the files of one chain. A file under another name is a chain by itself.
pub(super) fn chain_of(path: &Path) -> (&Path, Option<u32>) {
    match place(path).zip(path.parent()) {
        Some(((chain, _), dir)) => (dir, Some(chain)),
        None => (path, None),
    }
}

pub(super) fn logs_in(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(dir)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("jsonl"))
    });
    paths.sort();
    Ok(paths)
}

/// The `chainId` in a file's first record. The field is optional.
pub(super) fn id_in(path: &Path) -> io::Result<Option<String>> {
    let mut lines = Forwards::open(path, 0)?;
    while let Some(line) = lines.next()? {
        if let Some(link) = Link::parse(line.text)? {
            return Ok(link.chain_id.map(str::to_owned));
        }
    }
    Ok(None)
}

/// The id in the newest file that has one.
pub(super) fn chain_id(files: &ChainFiles) -> io::Result<Option<String>> {
    let mut ids = files.values().rev().map(|path| id_in(path));
    ids.find_map(Result::transpose).transpose()
}

pub(super) fn last_record(files: &ChainFiles) -> io::Result<Head> {
    for path in files.values().rev() {
        let lines = Backwards::open(path)?;
        for line in [Ok(lines.unfinished().to_vec())].into_iter().chain(lines) {
            if let Some(link) = Link::parse(&line?)? {
                return Ok(link.head);
            }
        }
    }
    Ok(Head::default())
}

pub(super) enum Lock {
    Taken(File),
    /// Another process is writing the chain.
    Busy,
    /// The chain has no lock file, so no process is writing it, and the disk has no room for one.
    NoRoom(io::Error),
}

pub(super) fn try_lock(dir: &Path, chain: u32) -> io::Result<Lock> {
    let file = match open_private(&lock_path(dir, chain)) {
        Err(error) if is_disk_full(&error) => return Ok(Lock::NoRoom(error)),
        file => file?,
    };
    match file.try_lock() {
        Ok(()) => Ok(Lock::Taken(file)),
        Err(TryLockError::WouldBlock) => Ok(Lock::Busy),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub(super) fn lock_path(dir: &Path, chain: u32) -> PathBuf {
    dir.join(format!(".chain-{chain}.lock"))
}

pub(super) fn is_disk_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}
