//! Reading several chains as one log, in the order of time, with only the running requests in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

use super::damage::is_other_text;
use super::lines::Forwards;
use super::seek::{Time, part_within, time_in};
use super::{AuditError, Filter, Gaps, Running, StoredRecord, Window, files, no_records};

/// How far past a search's end to look for the outcome of a call that was running then.
const LONGEST_CALL: SignedDuration = SignedDuration::from_hours(1);

/// Shows `visit` each request in `files` once, with the count of bytes read so far. Events and
/// notifications are passed over, and so is a last line that is torn or still being written.
/// Requests that have only an `ahead` record come last, since only the end shows which they are.
pub(crate) fn read(
    files: &[PathBuf],
    mut visit: impl FnMut(&StoredRecord, u64),
) -> Result<(), AuditError> {
    let mut running = Running::default();
    let bytes = each_line(files, Window::default(), |cursor, bytes| {
        if let Some(entry) = cursor.request()?
            && !running.holds_back(&entry, &cursor.text)
        {
            visit(&entry, bytes);
        }
        Ok(true)
    })?;
    for line in running.release(Timestamp::MAX) {
        if let Ok(entry) = StoredRecord::parse(&line) {
            visit(&entry, bytes);
        }
    }
    Ok(())
}

/// Shows `visit` each request and event in `files` that passes `filter`, with its line, until it
/// says to stop. The order is that of [`read`].
pub(crate) fn search(
    files: &[PathBuf],
    filter: &Filter,
    mut visit: impl FnMut(&StoredRecord, &[u8]) -> bool,
) -> Result<Gaps, AuditError> {
    let (mut gaps, mut running, mut goes_on) = (Gaps::default(), Running::default(), true);
    each_line(files, filter.window, |cursor, _| {
        // Half a line at the end is no damage.
        let counted = if cursor.finished {
            &mut gaps
        } else {
            &mut Gaps::default()
        };
        let entry = filter.candidate(&cursor.text, counted);
        if let Some(entry) = entry.map_err(AuditError::at(cursor.path))?
            && (!entry.ahead || filter.window.contains(entry.timestamp))
            && !running.holds_back(&entry, &cursor.text)
            && filter.accepts(&entry, &mut gaps)
        {
            goes_on = visit(&entry, &cursor.text);
        }
        Ok(goes_on)
    })?;
    if goes_on {
        for line in never_ended(running, files, filter, None)? {
            if let Ok(entry) = StoredRecord::parse(&line) {
                goes_on = goes_on && (!filter.accepts(&entry, &mut gaps) || visit(&entry, &line));
            }
        }
        gaps.note_start(files, filter.window);
        gaps.note_holes(files, filter.window);
    }
    Ok(gaps)
}

/// The `ahead` records in `running`, but for those of requests that ended after the filter's window.
/// Those belong to a later window, and must not look as if the gateway had died in them.
pub(super) fn never_ended(
    mut running: Running,
    files: &[PathBuf],
    filter: &Filter,
    deadline: Option<Instant>,
) -> Result<Vec<Vec<u8>>, AuditError> {
    if let Some(end) = filter.window.end().filter(|_| !running.is_empty()) {
        let until = filter.window.widened(LONGEST_CALL).until;
        // Any other file has been read whole.
        let chained = files.iter().filter(|path| files::place(path).is_some());
        let chained = Vec::from_iter(chained.cloned());
        each_line(&chained, Window { since: end, until }, |cursor, _| {
            if let Ok(Some(entry)) = filter.candidate(&cursor.text, &mut Gaps::default())
                && !entry.ahead
            {
                running.holds_back(&entry, &cursor.text);
            }
            Ok(!running.is_empty() && deadline.is_none_or(|at| Instant::now() < at))
        })?;
    }
    Ok(running.release(Timestamp::MAX))
}

/// Shows `visit` the records, damaged or not, that may be in `window`, until it says to stop. Gives
/// the count of bytes read.
fn each_line(
    files: &[PathBuf],
    window: Window,
    mut visit: impl FnMut(&Cursor, u64) -> Result<bool, AuditError>,
) -> Result<u64, AuditError> {
    let mut chains = BTreeMap::<_, Vec<&Path>>::new();
    for path in files {
        chains.entry(files::chain_of(path)).or_default().push(path);
    }
    let mut cursors = Vec::from_iter(chains.into_values().map(|files| Cursor::new(files, window)));
    let (mut due, mut bytes) = (BinaryHeap::new(), 0);
    for (index, cursor) in cursors.iter_mut().enumerate() {
        let time = cursor.advance(&mut bytes)?;
        due.extend(time.map(|time| Reverse((time, index))));
    }
    while let Some(Reverse((_, index))) = due.pop()
        && visit(&cursors[index], bytes)?
    {
        let time = cursors[index].advance(&mut bytes)?;
        due.extend(time.map(|time| Reverse((time, index))));
    }
    Ok(bytes)
}

/// A place in one chain.
struct Cursor<'a> {
    files: std::vec::IntoIter<&'a Path>,
    window: Window,
    path: &'a Path,
    lines: Option<Forwards>,
    /// How many bytes of the file are still to be read.
    left: u64,
    /// Whether the file has had a record, damaged or not; `None` before its first line.
    has_json: Option<bool>,
    text: Vec<u8>,
    number: u64,
    finished: bool,
}

impl<'a> Cursor<'a> {
    fn new(files: Vec<&'a Path>, window: Window) -> Self {
        Self {
            files: files.into_iter(),
            window,
            path: Path::new(""),
            lines: None,
            left: 0,
            has_json: None,
            text: Vec::new(),
            number: 0,
            finished: true,
        }
    }

    /// Moves to the next such line and gives its time, unless the chain has ended.
    fn advance(&mut self, bytes: &mut u64) -> Result<Option<Time>, AuditError> {
        loop {
            let failed = AuditError::at(self.path);
            let lines = self.lines.as_mut().filter(|_| self.left > 0);
            let line = lines.map(Forwards::next).transpose();
            let Some(line) = line.map_err(&failed)?.flatten() else {
                if self.has_json.take() == Some(false) {
                    return Err(failed(no_records()));
                }
                let Some(path) = self.files.next() else {
                    self.lines = None;
                    return Ok(None);
                };
                let part = part_within(path, self.window).map_err(AuditError::at(path))?;
                (self.path, self.left) = (path, part.end.saturating_sub(part.start));
                self.lines = Some(Forwards::open(path, part.start).map_err(AuditError::at(path))?);
                continue;
            };
            *bytes += line.length;
            // A running gateway may finish the line, and the rest of it is no line of its own.
            self.left = if line.finished {
                self.left.saturating_sub(line.length)
            } else {
                0
            };
            if is_other_text(self.path, line.text) {
                self.has_json.get_or_insert(false);
                continue;
            }
            (self.has_json, self.number, self.finished) = (Some(true), line.number, line.finished);
            line.text.clone_into(&mut self.text);
            return Ok(Some(time_in(&self.text).unwrap_or_default()));
        }
    }

    fn request(&self) -> Result<Option<StoredRecord<'_>>, AuditError> {
        match StoredRecord::parse(&self.text) {
            Err(cause) if self.finished => {
                let message = format!("line {} can't be read as a record: {cause}", self.number);
                Err(AuditError::at(self.path)(io::Error::other(message)))
            }
            entry => Ok(entry
                .ok()
                .filter(|entry| entry.event.is_none() && !entry.is_notification())),
        }
    }
}
