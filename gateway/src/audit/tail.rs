//! The latest records of several chains, and those that follow.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

use super::damage::is_other_text;
use super::files::{chain_of, files};
use super::lines::{Backwards, Forwards};
use super::merge::never_ended;
use super::rewind::Rewind;
use super::seek::timestamp_in;
use super::{AuditError, Filter, Finished, Gaps, Running, StoredRecord, Window};

pub(crate) struct Tail {
    /// Oldest first.
    pub(crate) lines: Vec<Vec<u8>>,
    /// The search ran into its [`Effort`].
    pub(crate) cut_short: bool,
    /// If it stopped for that reason or with enough records: the time up to which more may match.
    pub(crate) reached: Option<Timestamp>,
    pub(crate) gaps: Gaps,
    paths: Vec<PathBuf>,
    offsets: BTreeMap<PathBuf, u64>,
}

/// When a search gives up. By default it never does.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effort {
    /// In each chain.
    pub(crate) bytes: Option<usize>,
    pub(crate) deadline: Option<Instant>,
}

impl Effort {
    fn is_spent(&self, chain: &Rewind) -> bool {
        self.bytes.is_some_and(|most| chain.passed >= most)
            || self.deadline.is_some_and(|at| Instant::now() >= at)
    }
}

impl Tail {
    /// The last `count` records in `paths` that pass `filter`. An `ahead` record is among them only
    /// if its request has no record of its own.
    pub(crate) fn read(
        paths: &[PathBuf],
        count: usize,
        filter: &Filter,
        effort: Effort,
    ) -> Result<Self, AuditError> {
        let mut tail = Self {
            lines: Vec::new(),
            cut_short: false,
            reached: None,
            gaps: Gaps::default(),
            paths: paths.to_owned(),
            offsets: BTreeMap::new(),
        };
        let (files, mut by_chain) = (files(paths)?, BTreeMap::<_, Vec<_>>::new());
        for path in &files {
            let length = (Backwards::open(path).map_err(AuditError::at(path))?).finished_length();
            tail.offsets.insert(path.clone(), length);
            (by_chain.entry(chain_of(path)).or_default()).push((path.as_path(), length));
        }
        let mut chains = Vec::new();
        for mut chain in by_chain.into_values().map(Rewind::new) {
            if advance(&mut chain, filter)? {
                chains.push(chain);
            }
        }

        let (mut found, mut finished) = (Vec::new(), Finished::default());
        let (mut running, mut request_began) = (Running::default(), None);
        while let Some(newest) = (0..chains.len()).max_by_key(|index| chains[*index].time) {
            let chain = &mut chains[newest];
            let line = chain.line();
            if request_began.is_some_and(|began| timestamp_in(line).is_some_and(|it| it < began)) {
                break;
            }
            if let Some(time) = (found.len() >= count || effort.is_spent(chain))
                .then(|| timestamp_in(line))
                .flatten()
            {
                tail.cut_short |= found.len() < count;
                tail.reached = tail.reached.max(Some(time));
                chains.swap_remove(newest);
                continue;
            }
            let record = match is_other_text(chain.path, line) {
                true => Ok(None),
                false => filter.candidate(line, &mut tail.gaps),
            };
            if let Some(record) = record.map_err(AuditError::at(chain.path))?
                && !finished.supersedes(&record)
                && filter.accepts(&record, &mut tail.gaps)
            {
                request_began = request_began.or(began(&record, filter));
                if record.ahead {
                    running.holds_back(&record, line);
                }
                found.push((record.timestamp, record.ahead, line.to_vec()));
            }
            if !advance(chain, filter)? {
                chains.swap_remove(newest);
            }
        }

        tail.reached = tail.reached.filter(|time| *time >= filter.window.since);
        if tail.reached.is_none() && request_began.is_none() {
            tail.gaps.note_start(&files, filter.window);
        }
        if request_began.is_none() {
            let since = tail.reached.unwrap_or(filter.window.since);
            let read = Window {
                since,
                ..filter.window
            };
            tail.gaps.note_holes(&files, read);
        }
        let unended = BTreeSet::from_iter(never_ended(running, &files, filter, effort.deadline)?);
        found.retain(|(_, is_ahead, line)| !is_ahead || unended.contains(line));
        found.reverse();
        found.sort_by_key(|(time, ..)| *time);
        tail.lines = found.into_iter().map(|(.., line)| line).collect();
        Ok(tail)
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
                if !is_other_text(&path, line.text) && !visit(line.text) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn advance(chain: &mut Rewind, filter: &Filter) -> Result<bool, AuditError> {
    let advanced = chain.advance(filter);
    advanced.map_err(AuditError::at(chain.path))
}

/// If `record` is that of the call whose id is asked for: a time before all of that call's records,
/// where the search can end.
fn began(record: &StoredRecord, filter: &Filter) -> Option<Timestamp> {
    let took = (record.duration_ms).filter(|_| filter.request_id.is_some() && record.is_call())?;
    let took = SignedDuration::try_from_secs_f64(took / 1000.0 + 1.0).ok()?;
    record.timestamp.checked_sub(took).ok()
}
