//! Records that are missing where one of a chain's files ends and the next begins.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::lines::{Backwards, Forwards};
use super::{StoredRecord, Window, files};

pub(super) struct Hole {
    /// The first and the last `seq`. `None` at a chain's end that a crash has zeroed.
    pub(super) records: Option<(u64, u64)>,
    /// The file that it follows.
    pub(super) after: PathBuf,
}

/// A record's `seq` and time.
type Edge = (u64, Timestamp);

/// The holes whose records may have been in `window`. It reads only the files' ends, newest first. A
/// file that can't be read is for the search itself to report.
pub(super) fn holes(paths: &[PathBuf], window: Window) -> Vec<Hole> {
    let mut chains = BTreeMap::<_, BTreeMap<u64, &Path>>::new();
    for path in paths {
        if let Some((_, first)) = files::place(path) {
            let chain = chains.entry(files::chain_of(path)).or_default();
            chain.insert(first, path);
        }
    }
    let mut holes = Vec::new();
    for chain in chains.values() {
        let _unreadable = in_chain(chain, window, &mut holes);
    }
    holes
}

fn in_chain(chain: &BTreeMap<u64, &Path>, window: Window, holes: &mut Vec<Hole>) -> io::Result<()> {
    let mut next_seq = None;
    for (&named_seq, path) in chain.iter().rev() {
        let (last, ends_in_zeros) = last_of(path)?;
        let due = last.map_or(named_seq, |(seq, _)| seq.saturating_add(1));
        let is_numbered = last.is_none_or(|(seq, _)| seq > 0);
        let records = next_seq.filter(|next| is_numbered && *next > due);
        if (records.is_some() || next_seq.is_none() && ends_in_zeros)
            && last.is_none_or(|(_, time)| time <= window.until)
        {
            holes.push(Hole {
                records: records.map(|next| (due, next - 1)),
                after: path.to_path_buf(),
            });
        }
        let first = first_of(path)?;
        if first.is_some_and(|(_, time)| time < window.since) {
            break;
        }
        next_seq = Some(first.map_or(named_seq, |(seq, _)| seq.max(named_seq)));
    }
    Ok(())
}

fn first_of(path: &Path) -> io::Result<Option<Edge>> {
    let mut lines = Forwards::open(path, 0)?;
    while let Some(line) = lines.next()? {
        if let Some(edge) = edge(line.text) {
            return Ok(Some(edge));
        }
    }
    Ok(None)
}

/// Also whether there are zeros after the last line break.
fn last_of(path: &Path) -> io::Result<(Option<Edge>, bool)> {
    let mut lines = Backwards::open(path)?;
    let ends_in_zeros = lines.unfinished().contains(&0);
    let last = lines.find_map(|line| line.map(|line| edge(&line)).transpose());
    Ok((last.transpose()?, ends_in_zeros))
}

fn edge(line: &[u8]) -> Option<Edge> {
    let record = StoredRecord::parse(line).ok()?;
    Some((record.seq, record.timestamp))
}
