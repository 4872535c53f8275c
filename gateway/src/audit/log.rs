//! Appending to a chain. After the start, only the writer thread runs this.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::chain::{Head, Key, Opening};
use super::files::{Opened, is_disk_full};
use super::folder::Folder;
use super::latest::Latest;
use super::printer::Printer;
use super::prune::Expired;
use super::queue::{Batch, Outcome, Size};
use super::record::Members;
use super::secrets;
use crate::config::{self, AuditSink};
use crate::store::Keyring;

/// About the most that one system call writes, so that a failure wastes little work.
const WRITE_BYTES: usize = 64 * 1024;

pub(super) struct Log {
    keyring: Keyring,
    key: Key,
    /// Whether no line has been written under `key` yet. Only stdout goes by this.
    is_key_new: bool,
    head: Head,
    /// At least one of these two is there.
    folder: Option<Folder>,
    printer: Option<Printer>,
    /// Records taken from the queue and not written yet.
    backlog: VecDeque<(Timestamp, Members)>,
    /// The lines being written, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    is_time_to_prune: bool,
    /// The last `keptFrom` that an event has recorded.
    kept_from: u64,
    written: Arc<Mutex<Written>>,
}

/// What the writer tells the rest of the process. Nobody holds its lock during I/O.
#[derive(Default)]
pub(super) struct Written {
    pub(super) head: Head,
    /// The file being written. `None` until some file has the chain's id.
    pub(super) file: Option<Arc<Path>>,
    /// The ids of abandoned chains that `keep` has deleted, whose heads the store may still have.
    pub(super) pruned_chains: Vec<String>,
    pub(super) latest: Latest,
}

impl Log {
    pub(super) fn open(
        settings: &config::Audit,
        keyring: &Keyring,
        written: Arc<Mutex<Written>>,
    ) -> io::Result<Self> {
        let printer = settings.stdout.then(Printer::open).transpose()?;
        let new = |folder, head| Self {
            keyring: keyring.clone(),
            key: Key::new(keyring.keys().current()),
            is_key_new: true,
            head,
            folder,
            printer,
            backlog: VecDeque::new(),
            text: Vec::new(),
            ends: Vec::new(),
            is_time_to_prune: true,
            kept_from: 0,
            written,
        };
        let AuditSink::Dir(dir) = &settings.sink else {
            return Ok(new(None, Head::default()));
        };
        let (mut folder, found) = Folder::open(dir, settings.rotate, settings.keep)?;
        // Only a file's first record has the previous hash, which a capture needs to be verified.
        if settings.stdout {
            folder.end_file();
        }
        let mut log = new(Some(folder), found.head);
        if let Some(key) = secrets::last_key(&found.files, keyring) {
            log.key = key;
        }
        *log.written.lock() = Written {
            head: found.head,
            file: found.file,
            ..Written::default()
        };
        if let Some(torn) = found.torn {
            let detail = format!("dropped {torn} bytes of a line that a crash had torn");
            tracing::warn!("audit log: {detail}");
            let event = Members::upkeep("torn_line", Some(&detail), &[]);
            log.backlog.push_back((Timestamp::now(), event));
        }
        match log.drain() {
            // Requests are refused until there is room. Exiting would lose the `pruned` events.
            Err(error) if is_disk_full(&error) && log.folder().is_some_and(Folder::is_held) => {}
            drained => drained?,
        }
        Ok(log)
    }

    /// `None` for stdout alone. Call it before the first [`Self::write`].
    pub(super) fn opened(&self) -> Option<Opened> {
        self.folder().map(Folder::opened)
    }

    /// Writes the backlog and then `batch`. With no records, it only makes sure of a file.
    pub(super) fn write(&mut self, batch: &mut Batch) -> Outcome {
        self.backlog.extend(batch.drain(..));
        let result = self.drain();
        let mut unwritten = Size::default();
        (self.backlog.iter()).for_each(|(_, members)| unwritten.add(members));
        Outcome {
            result,
            has_room: self.folder().is_none_or(Folder::has_room),
            unwritten,
        }
    }

    fn folder(&self) -> Option<&Folder> {
        self.folder.as_ref()
    }

    /// Old files are deleted at the start, when a new file begins, and when the disk is full.
    fn drain(&mut self) -> io::Result<()> {
        self.follow_rotation();
        let appended = self.append_backlog();
        let is_full = appended.as_ref().is_err_and(is_disk_full);
        if !(is_full || appended.is_ok() && self.is_time_to_prune) {
            return appended;
        }
        self.is_time_to_prune = false;
        let next_seq = self.head.seq.saturating_add(1);
        let Some(expired) = self.folder().and_then(|folder| folder.expired(next_seq)) else {
            return appended;
        };
        // The events go first if there is room, so that no crash leaves files missing unexplained.
        self.queue_pruned_events(&expired);
        let _tried_again_below = self.append_backlog();
        expired.delete();
        self.append_backlog()
    }

    /// A file is written under one secret, so a newer secret begins a new file.
    fn follow_rotation(&mut self) {
        let keys = self.keyring.keys();
        let mut current_or_newer = keys.recent(Duration::ZERO).iter();
        if current_or_newer.any(|secret| secret.id == self.key.secret_id) {
            return;
        }
        let new = Key::new(keys.current());
        let detail = format!("from {} to {}", self.key.secret_id, new.secret_id);
        (self.key, self.is_key_new) = (new, true);
        if let Some(folder) = &mut self.folder {
            folder.end_file();
        }
        self.queue_first(Members::upkeep("secret_rotated", Some(&detail), &[]));
    }

    /// Ahead of a backlog that may not all fit, and with its time, so that times stay in order.
    fn queue_first(&mut self, event: Members) {
        let time = (self.backlog.front()).map_or_else(Timestamp::now, |(time, _)| *time);
        self.backlog.push_front((time, event));
    }

    /// A file that can't be deleted is found again and again, and gets one event.
    fn queue_pruned_events(&mut self, expired: &Expired) {
        let mut events = Vec::new();
        if let Some(kept_from) = expired.kept_from.filter(|seq| *seq > self.kept_from) {
            self.kept_from = kept_from;
            let fields = [("keptFrom", kept_from.into())];
            events.push(Members::upkeep("pruned", None, &fields));
        }
        let mut written = self.written.lock();
        let pruned = &mut written.pruned_chains;
        for chain in &expired.abandoned {
            if let Some(id) = chain.id.as_ref().filter(|id| !pruned.contains(id)) {
                pruned.push(id.clone());
                let detail = format!("chain {}, which no process was writing", chain.number);
                let fields = [
                    ("prunedChain", id.as_str().into()),
                    ("lastSeq", chain.last_seq.into()),
                ];
                events.push(Members::upkeep("pruned", Some(&detail), &fields));
            }
        }
        drop(written);
        for event in events {
            self.queue_first(event);
        }
    }

    fn append_backlog(&mut self) -> io::Result<()> {
        self.print()?;
        loop {
            if let Some(folder) = &mut self.folder {
                self.is_time_to_prune |= folder.prepare(self.head.seq.saturating_add(1))?;
            }
            if !self.backlog.is_empty() {
                self.append_some()?;
                self.print()?;
            }
            if self.backlog.is_empty() {
                return Ok(());
            }
        }
    }

    fn print(&mut self) -> io::Result<()> {
        self.printer.as_mut().map_or(Ok(()), Printer::flush)
    }

    fn append_some(&mut self) -> io::Result<()> {
        let mut opening = match &self.folder {
            Some(folder) => folder.opening(),
            None => self.is_key_new.then_some(Opening { chain_id: None }),
        };
        let mut head = self.head;
        self.text.clear();
        self.ends.clear();
        for (time, members) in &self.backlog {
            head = (self.key).write_line(&mut self.text, head, *time, members, opening.take())?;
            self.ends.push(self.text.len());
            if self.text.len() >= WRITE_BYTES {
                break;
            }
        }
        let file = self.folder.as_mut().map(|it| it.append(&self.text));
        let file = file.transpose()?;
        if let Some(printer) = &mut self.printer {
            printer.add(&self.text);
        }
        (self.head, self.is_key_new) = (head, false);
        let mut written = self.written.lock();
        (written.head, written.file) = (head, file);
        let mut start = 0;
        for ((_, members), &end) in self.backlog.drain(..self.ends.len()).zip(&self.ends) {
            written.latest.push(&self.text[start..end], &members);
            start = end;
        }
        Ok(())
    }
}
