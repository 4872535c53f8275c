//! The audit log: one JSON object a line, each chained to the one before with a keyed hash.

mod arguments;
mod chain;
mod entry;
mod filter;
mod folder;
mod latest;
mod lines;
mod log;
mod merge;
mod record;
mod tail;
mod verify;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use prometheus::IntCounter;
use toolward_protocol::Json;

use crate::config;
use crate::store::Keyring;
pub(crate) use arguments::Arguments;
pub(crate) use entry::StoredRecord;
pub(crate) use filter::Filter;
pub(crate) use folder::files;
pub(crate) use merge::read;
pub(crate) use record::{Decision, Event, Record};
pub(crate) use tail::Tail;
pub(crate) use verify::{Verdict, verify_file, verify_folder};

/// The folder that commands read when they are given no file.
pub(crate) fn folder_of(config: &config::Config) -> miette::Result<PathBuf> {
    match &config.audit.sink {
        config::AuditSink::Dir(dir) => Ok(dir.clone()),
        config::AuditSink::Stdout => Err(miette::miette!(
            "there is no audit folder: `audit.stdout` sends the records to stdout"
        )),
    }
}

pub(crate) struct Audit {
    log: Mutex<log::Log>,
    /// Filled from the log when asked for, so that no request waits while it is copied.
    latest: Mutex<latest::Latest>,
    folder: Option<PathBuf>,
    keyring: Keyring,
    write_ahead: bool,
}

/// The log can't be written, so the request must be refused. The cause has been logged.
#[derive(Debug)]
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
    pub(crate) fn open(
        settings: &config::Audit,
        keyring: &Keyring,
        failures: IntCounter,
    ) -> Result<Self, AuditError> {
        let log = log::Log::open(settings, chain::Key::new(keyring), failures)?;
        Ok(Self {
            log: Mutex::new(log),
            latest: Mutex::default(),
            folder: match &settings.sink {
                config::AuditSink::Dir(dir) => Some(dir.clone()),
                config::AuditSink::Stdout => None,
            },
            keyring: keyring.clone(),
            write_ahead: settings.write_ahead,
        })
    }

    /// The form in which a record holds a call's arguments.
    pub(crate) fn arguments(&self, json: Json<'_>) -> Arguments {
        Arguments::new(json, &self.keyring)
    }

    /// Asked before anything goes upstream: nothing may run that can't be recorded.
    pub(crate) async fn before_forward(
        &self,
        record: &Record,
        _may_write: bool,
    ) -> Result<(), Unwritable> {
        if !self.write_ahead {
            return self.flush().await;
        }
        let members = record.members(&self.keyring, true);
        self.log.lock().write(members)
    }

    /// The record goes out with the next that is written, or at the next [`Self::flush`].
    pub(crate) fn queue(&self, record: &Record) -> Result<(), Unwritable> {
        let members = record.members(&self.keyring, false);
        self.log.lock().queue(members)
    }

    /// Records something that isn't a client's request.
    pub(crate) async fn event(&self, event: &Event<'_>) -> Result<(), Unwritable> {
        let members = event.members();
        self.log.lock().write(members)
    }

    /// On `Ok` every record so far is in the operating system's hands. After a failure, asking tries again.
    pub(crate) async fn flush(&self) -> Result<(), Unwritable> {
        self.log.lock().flush()
    }

    /// `None` if the records go to stdout.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The `seq` of the last record.
    pub(crate) fn written(&self) -> u64 {
        self.log.lock().head.seq
    }

    /// This process's latest records, a line each, in no order.
    pub(crate) fn latest(&self) -> Vec<u8> {
        let mut latest = self.latest.lock();
        let fresh = std::mem::take(&mut self.log.lock().fresh);
        latest.append(fresh);
        latest.text()
    }
}

fn no_records() -> std::io::Error {
    std::io::Error::other("it holds no audit records")
}
