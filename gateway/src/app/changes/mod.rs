//! Audit events for changes of the keys and the pins.
//!
//! Commands, editors and `git pull` all change those files, with or without a gateway running. So the
//! gateway compares what it puts in force with a baseline of what the log last knew.

mod keys;
mod pins;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub(crate) use self::keys::key_id;
use crate::audit::Event;
use crate::gateway::Gateway;
use crate::snapshot::Snapshot;
use crate::store::{create_private_dir, open_private};

/// In `state_dir`. Children are kept from every name there that begins with `audit`.
const FILE: &str = "audit-baseline.json";
const VERSION: u32 = 1;
const DISK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(PartialEq, Serialize, Deserialize)]
struct Baseline {
    version: u32,
    keys: keys::Keys,
    /// `None` with no lock file.
    pins: Option<pins::Pins>,
}

/// An event, with what it borrows.
#[derive(Default)]
struct Change {
    name: &'static str,
    upstream: Option<String>,
    tool: Option<String>,
    detail: String,
    fields: Vec<(&'static str, Value)>,
}

impl Baseline {
    fn of(snapshot: &Snapshot) -> Self {
        Self {
            version: VERSION,
            keys: keys::of(&snapshot.config),
            pins: snapshot.lock.as_ref().map(pins::of),
        }
    }
}

/// Records how the snapshot in force differs from the baseline. `replaced` is `None` at the start, and
/// stands in for a baseline that can't be read.
///
/// The baseline moves only once the events are written, so a fault may repeat them, and loses none.
pub(super) async fn record(gateway: &Gateway, state_dir: &Path, replaced: Option<Arc<Snapshot>>) {
    let (dir, is_start) = (state_dir.to_owned(), replaced.is_none());
    let (file, stored) = on_disk(move || lock_and_read(&dir)).await.unzip();
    let (stored, now) = (stored.flatten(), Baseline::of(&gateway.snapshot()));
    if stored.as_ref() == Some(&now) {
        return;
    }
    let changes = match stored.or_else(|| replaced.as_deref().map(Baseline::of)) {
        Some(before) => {
            let mut changes = keys::changes(&before.keys, &now.keys);
            changes.extend(pins::changes(before.pins.as_ref(), now.pins.as_ref()));
            changes
        }
        // A new log has no earlier keys or pins to tell of.
        None if gateway.audit.written() == 0 => Vec::new(),
        None => vec![Change {
            name: "baseline_missing",
            detail: "changes of the keys and pins since the last run can't be told".to_owned(),
            ..Change::default()
        }],
    };
    let mut is_recorded = true;
    for mut change in changes {
        if is_start {
            change.detail += "; found at the start";
        }
        let event = Event {
            name: change.name,
            upstream: change.upstream.as_deref(),
            tool: change.tool.as_deref(),
            detail: Some(&change.detail),
            fields: &change.fields,
            ..Event::default()
        };
        is_recorded &= gateway.audit.event(&event).await.is_ok();
    }
    if let Some(mut file) = file.filter(|_| is_recorded) {
        // In place, so that the lock holds.
        on_disk(move || {
            file.set_len(0)?;
            file.write_all(&serde_json::to_vec(&now)?)
        })
        .await;
    }
}

/// Of the processes that share `state_dir`, the lock lets only one record each change.
fn lock_and_read(state_dir: &Path) -> io::Result<(File, Option<Baseline>)> {
    create_private_dir(state_dir)?;
    let path = state_dir.join(FILE);
    let file = open_private(&path)?;
    file.lock()?;
    let stored = serde_json::from_slice::<Baseline>(&fs::read(path)?).ok();
    Ok((file, stored.filter(|stored| stored.version == VERSION)))
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Option<T> {
    let done = async { timeout(DISK_TIMEOUT, spawn_blocking(work)).await?? };
    let warn = |error: &io::Error| {
        tracing::warn!(%error, "{FILE} in `state_dir` can't be kept, so the audit log may miss changes of keys and pins made while no gateway runs");
    };
    done.await.inspect_err(warn).ok()
}
