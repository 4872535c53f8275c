//! The latest records of several chains, and those that follow.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::files::{chain_of, files};
use super::lines::{Backwards, Forwards};
use super::{AuditError, Filter, Finished};

pub(crate) struct Tail {
    /// Oldest first.
    pub(crate) lines: Vec<Vec<u8>>,
    /// The search gave up before the start of the log.
    pub(crate) cut_short: bool,
    paths: Vec<PathBuf>,
    offsets: BTreeMap<PathBuf, u64>,
}

impl Tail {
    /// The last `count` records in `paths` that pass `filter`, from the last `depth` bytes of each chain.
    /// An `ahead` record is among them only if its request has no record of its own.
    pub(crate) fn read(
        paths: &[PathBuf],
        count: usize,
        filter: &Filter,
        depth: usize,
    ) -> Result<Self, AuditError> {
        let (mut offsets, mut cut_short) = (BTreeMap::new(), false);
        let (files, mut finished) = (files(paths)?, Finished::default());
        let mut chains = BTreeMap::<_, (Vec<_>, usize)>::new();
        for path in files.iter().rev() {
            let failed = AuditError::at(path);
            let mut lines = Backwards::open(path).map_err(&failed)?;
            offsets.insert(path.clone(), lines.finished_length());
            let (found, read) = chains.entry(chain_of(path)).or_default();
            while found.len() < count
                && let Some(line) = lines.next().transpose().map_err(&failed)?
            {
                if *read >= depth {
                    cut_short = true;
                    break;
                }
                *read += line.len();
                if let Some(record) = filter.candidate(&line).map_err(&failed)?
                    && !finished.supersedes(&record)
                    && filter.wants_decision(&record)
                {
                    found.push((record.timestamp, line));
                }
            }
        }
        let chains = chains.into_values();
        let mut found = Vec::from_iter(chains.flat_map(|(lines, _)| lines.into_iter().rev()));
        found.sort_by_key(|(time, _)| *time);
        let latest = found.split_off(found.len().saturating_sub(count));
        Ok(Self {
            lines: latest.into_iter().map(|(_, line)| line).collect(),
            cut_short,
            paths: paths.to_owned(),
            offsets,
        })
    }

    /// Shows `visit` the lines written since the last look, in new files too, until it says to stop.
    pub(crate) fn look(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool, AuditError> {
        let paths = files(&self.paths)?;
        self.offsets.retain(|path, _| paths.contains(path));
        for path in paths {
            let failed = AuditError::at(&path);
            let offset = self.offsets.entry(path.clone()).or_default();
            let mut lines = Forwards::open(&path, *offset).map_err(&failed)?;
            while let Some(line) = lines.next().map_err(&failed)?.filter(|line| line.finished) {
                *offset += line.length;
                if !visit(line.text) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
