//! The audit log: one JSON object a line, each chained to the one before with a keyed hash.
//!
//! Requests put records in the [`queue`]. The [`writer`] thread appends them to the [`log`] in
//! batches, and a [`checkpoint`] copies the chain's head to the store.

mod ahead;
mod arguments;
mod chain;
mod checkpoint;
mod checks;
mod cut;
mod damage;
mod entry;
mod events;
mod files;
mod filter;
mod folder;
mod gaps;
mod heads;
mod holes;
mod latest;
mod lines;
mod location;
mod log;
mod merge;
mod needle;
mod pattern;
mod printer;
mod prune;
mod queue;
mod recent;
mod record;
mod rewind;
mod secrets;
mod seek;
mod spellings;
mod strangers;
mod tail;
mod verdict;
mod verify;
mod walk;
mod window;
mod writer;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio_util::task::AbortOnDropHandle;

use self::checkpoint::Checkpoints;
use self::log::{Log, Written};
use self::queue::Queue;
use self::strangers::Strangers;
use crate::config::{AuditSink, Config, WriteAhead};
use crate::store::{Keyring, Store};
use crate::text::{printable, scrub_within};

pub(crate) use ahead::{Finished, Running};
pub(crate) use arguments::Arguments;
pub(crate) use checks::*;
pub(crate) use entry::StoredRecord;
pub(crate) use events::EVENTS;
pub(crate) use files::files;
pub(crate) use filter::{ClientNames, Filter};
pub(crate) use gaps::{Gap, Gaps};
pub(crate) use merge::{read, search};
pub(crate) use needle::Needle;
pub(crate) use pattern::fits;
pub(crate) use recent::read_recent;
pub(crate) use record::{Decision, Event, Record};
pub(crate) use secrets::{check_secrets, files_by_secret, reset};
pub(crate) use tail::{Effort, Tail};
pub(crate) use verdict::{End, Verdict};
pub(crate) use verify::{Verifier, verify_file};
pub(crate) use window::Window;

/// The folder that commands read when they are given no file.
pub(crate) fn folder_of(config: &Config) -> miette::Result<PathBuf> {
    match &config.audit.sink {
        AuditSink::Dir(dir) => Ok(dir.clone()),
        AuditSink::Stdout => Err(miette::miette!(
            "there is no audit folder: `audit.stdout` sends the records to stdout, and `audit.dir` is not set"
        )),
    }
}

pub(crate) struct Audit {
    queue: Arc<Queue>,
    written: Arc<Mutex<Written>>,
    strangers: Arc<Strangers>,
    /// `None` if the records go only to stdout.
    checkpoints: Option<Checkpoints>,
    keyring: Keyring,
    write_ahead: WriteAhead,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// The log can't be written, so the request must be refused. The cause has been logged.
#[derive(Debug, thiserror::Error)]
#[error("the audit log can't be written")]
pub(crate) struct Unwritable;

/// For the operator: it names a path.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("can't use the audit log at {}: {cause}", path.display())]
pub(crate) struct AuditError {
    path: PathBuf,
    cause: std::io::Error,
}

impl AuditError {
    fn at(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self {
            path: path.to_owned(),
            cause,
        }
    }
}

impl Audit {
    /// Takes the first chain in the folder that no running process holds, and carries it on.
    ///
    /// Call this before opening the store. It deletes the files past `keep`, and on a full disk
    /// SQLite needs that room.
    pub(crate) fn open(
        config: &Config,
        keyring: &Keyring,
        failures: IntCounter,
    ) -> Result<Self, AuditError> {
        let failed = AuditError::at(match &config.audit.sink {
            AuditSink::Dir(dir) => dir,
            AuditSink::Stdout => Path::new("stdout"),
        });
        let written = Arc::new(Mutex::new(Written::default()));
        let log = Log::open(&config.audit, keyring, written.clone()).map_err(&failed)?;
        let queue = Arc::new(Queue::new(failures));
        let checkpoints = log
            .opened()
            .map(|chain| Checkpoints::new(config, keyring, chain, queue.clone(), written.clone()));
        let strangers = Arc::new(Strangers::default());
        let tasks = [
            writer::start(log, queue.clone()).map_err(&failed)?,
            tokio::spawn(strangers.clone().keep_summarizing(queue.clone())),
        ];
        Ok(Self {
            queue,
            written,
            strangers,
            checkpoints,
            keyring: keyring.clone(),
            write_ahead: config.audit.write_ahead,
            _tasks: tasks.map(AbortOnDropHandle::new),
        })
    }

    /// Asked before anything goes upstream: nothing may run that can't be recorded. `may_write` is
    /// true for a call of a tool that is not marked `readOnlyHint`.
    pub(crate) async fn before_forward(
        &self,
        record: &Record,
        may_write: bool,
    ) -> Result<(), Unwritable> {
        let writes_ahead = match self.write_ahead {
            WriteAhead::Never => false,
            WriteAhead::UnlessReadOnly => may_write,
            WriteAhead::Always => true,
        };
        if !writes_ahead {
            if self.queue.is_ready() {
                return Ok(());
            }
            return self.flush().await;
        }
        // During an outage the queue's room is for the records of requests that have ended.
        if self.queue.is_down() {
            self.flush().await?;
        }
        self.queue.push(record.members(&self.keyring, true))?;
        self.flush().await
    }

    /// Hands a record to the writer, and never waits. The request's reply must wait for
    /// [`Self::flush`]. A request with no signed-in caller may be only counted.
    pub(crate) fn queue(&self, record: &Record) -> Result<(), Unwritable> {
        if record.caller.is_none() && !self.strangers.record_or_count(record.ip) {
            return Ok(());
        }
        self.queue.push(record.members(&self.keyring, false))
    }

    /// Records something that isn't a client's request. An event with an address and no caller is
    /// a stranger's doing, and may be only counted.
    pub(crate) async fn event(&self, event: &Event<'_>) -> Result<(), Unwritable> {
        let is_strangers = event.caller.is_none() && event.ip.is_some();
        if !is_strangers || self.strangers.record_or_count(event.ip) {
            self.queue.push(event.members())?;
        }
        self.flush().await
    }

    /// On `Ok` every record so far is in the operating system's hands. After a failed write, asking
    /// tries again. While a write is overdue, this fails at once.
    pub(crate) async fn flush(&self) -> Result<(), Unwritable> {
        self.queue.flush().await
    }

    /// Whether a write is overdue, so that reading the folder would probably hang too.
    pub(crate) fn is_stalled(&self) -> bool {
        self.queue.is_overdue()
    }

    /// Logs and records why a sign-in failed. Anybody can cause that, so both are bounded for each
    /// address. `is_urgent` is asked only when the address has no log lines left.
    pub(crate) async fn failed_sign_in(
        &self,
        ip: IpAddr,
        detail: &str,
        is_urgent: impl FnOnce() -> bool,
    ) {
        if self.may_log_stranger(Some(ip)) || is_urgent() {
            tracing::warn!(%ip, "{}", printable(&scrub_within(detail, 2048)));
        }
        let event = Event {
            name: "sign_in",
            ip: Some(ip),
            failed: true,
            detail: Some(detail),
            ..Event::default()
        };
        let _logged_and_counted = self.event(&event).await;
    }

    /// Whether stderr may have one more line about a request with no signed-in caller.
    pub(crate) fn may_log_stranger(&self, ip: Option<IpAddr>) -> bool {
        self.strangers.may_log(ip)
    }

    /// Keeps the store's copy of the chain's head current. It never returns.
    pub(crate) async fn keep_head(&self, store: &Store) {
        match &self.checkpoints {
            Some(checkpoints) => checkpoints.keep_taking(store).await,
            None => std::future::pending().await,
        }
    }

    /// For the end of the process: writes what is waiting and stores the head. Both have deadlines.
    pub(crate) async fn close(&self, store: &Store) {
        self.strangers.summarize(&self.queue);
        if self.flush().await.is_err() {
            tracing::error!("the audit log can't be written, so the records that wait are lost");
        }
        if let Some(checkpoints) = &self.checkpoints {
            checkpoints.take_last(store).await;
        }
    }

    /// `None` if the records go only to stdout.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.checkpoints.as_ref().map(Checkpoints::dir)
    }

    /// The `seq` of the last record.
    pub(crate) fn written(&self) -> u64 {
        self.written.lock().head.seq
    }

    /// This process's latest records, a line each, in no order.
    pub(crate) fn latest(&self) -> Vec<u8> {
        self.written.lock().latest.text()
    }
}

fn no_records() -> std::io::Error {
    std::io::Error::other("it holds no audit records")
}
