//! Reading several chains as one log, in the order of time, with only the running requests in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;

use super::lines::Forwards;
use super::{AuditError, Running, StoredRecord, files, no_records};

/// Shows `visit` each request in `files` once, with the count of bytes read so far. Events and
/// notifications are passed over, and so is a last line that is torn or still being written.
/// Requests that have only an `ahead` record come last, since only the end shows which they are.
pub(crate) fn read(
    files: &[PathBuf],
    mut visit: impl FnMut(&StoredRecord, u64),
) -> Result<(), AuditError> {
    let mut chains = BTreeMap::<_, Vec<&Path>>::new();
    for path in files {
        chains.entry(files::chain_of(path)).or_default().push(path);
    }
    let mut cursors = Vec::from_iter(chains.into_values().map(Cursor::new));
    let (mut due, mut bytes) = (BinaryHeap::new(), 0);
    for (index, cursor) in cursors.iter_mut().enumerate() {
        due.extend(
            cursor
                .advance(&mut bytes)?
                .map(|time| Reverse((time, index))),
        );
    }
    let mut running = Running::default();
    while let Some(Reverse((_, index))) = due.pop() {
        let cursor = &mut cursors[index];
        if let Some(entry) = cursor.request()?
            && !running.holds_back(&entry, &cursor.text)
        {
            visit(&entry, bytes);
        }
        due.extend(
            cursor
                .advance(&mut bytes)?
                .map(|time| Reverse((time, index))),
        );
    }
    for line in running.release(Timestamp::MAX) {
        if let Ok(entry) = StoredRecord::parse(&line) {
            visit(&entry, bytes);
        }
    }
    Ok(())
}

/// A record's `timestamp` as written, which sorts as the time does.
type Time = [u8; 24];

/// A place in one chain.
struct Cursor<'a> {
    files: std::vec::IntoIter<&'a Path>,
    path: &'a Path,
    lines: Option<Forwards>,
    /// Whether the file has had a line that is JSON; `None` before its first line.
    has_json: Option<bool>,
    text: Vec<u8>,
    number: u64,
    finished: bool,
}

impl<'a> Cursor<'a> {
    fn new(files: Vec<&'a Path>) -> Self {
        Self {
            files: files.into_iter(),
            path: Path::new(""),
            lines: None,
            has_json: None,
            text: Vec::new(),
            number: 0,
            finished: true,
        }
    }

    /// Moves to the next line of JSON and gives its time, unless the chain has ended.
    fn advance(&mut self, bytes: &mut u64) -> Result<Option<Time>, AuditError> {
        loop {
            let failed = AuditError::at(self.path);
            let line = self.lines.as_mut().map(Forwards::next).transpose();
            let Some(line) = line.map_err(&failed)?.flatten() else {
                if self.has_json.take() == Some(false) {
                    return Err(failed(no_records()));
                }
                let Some(path) = self.files.next() else {
                    self.lines = None;
                    return Ok(None);
                };
                self.path = path;
                self.lines = Some(Forwards::open(path, 0).map_err(AuditError::at(path))?);
                continue;
            };
            *bytes += line.length;
            // Captured stdout also has what `serve` prints as it starts.
            if !line.text.starts_with(b"{") {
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

/// It comes before anything that a caller wrote.
fn time_in(line: &[u8]) -> Option<Time> {
    const OPENS: &[u8] = br#""timestamp":""#;
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(OPENS));
    let at = FINDER.find(line)?;
    line[at + OPENS.len()..].first_chunk().copied()
}
