//! The hour before this process began to serve, as the audit log tells it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tokio::time::timeout;
use toolward_protocol::Json;

use crate::audit::{AuditError, Decision, StoredRecord, read_recent};
use crate::telemetry::counters::{MINUTES, Minutes, Requests, minute_of};

pub(super) const DENIALS: usize = 5;
/// How many bytes of each chain are read: several hundred thousand requests.
const DEPTH: usize = 256 << 20;
/// A page waits for the reading only this long after the start.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct History {
    pub(super) began: Timestamp,
    earlier: watch::Receiver<Option<Earlier>>,
}

#[derive(Clone, Default)]
pub(super) struct Earlier {
    pub(super) minutes: Minutes,
    /// The latest denials' records, as JSON text.
    pub(super) denials: BTreeSet<(Timestamp, String)>,
    /// Requests before this time are not counted.
    pub(super) since: Timestamp,
}

impl History {
    /// Returns at once, and reads `folder` on another thread.
    pub(super) fn read(folder: Option<&Path>) -> Self {
        // Records are timed to the millisecond, and none of this process's own may count.
        let now = Timestamp::now();
        let began = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        let (sender, earlier) = watch::channel(None);
        if let Some(folder) = folder.map(Path::to_owned) {
            tokio::task::spawn_blocking(move || match Earlier::read(&folder, began) {
                Ok(earlier) => drop(sender.send_replace(Some(earlier))),
                Err(error) => tracing::warn!(%error, "the console can't show the last hour"),
            });
        }
        Self { began, earlier }
    }

    /// `None` if there is no audit folder, or it has not been read.
    pub(super) async fn earlier(&self) -> Option<Earlier> {
        let waited = self.began.duration_until(Timestamp::now()).unsigned_abs();
        let mut earlier = self.earlier.clone();
        let read = earlier.wait_for(Option::is_some);
        let read = timeout(PATIENCE.saturating_sub(waited), read).await;
        read.ok()?.ok()?.clone()
    }
}

impl Earlier {
    fn read(folder: &Path, began: Timestamp) -> Result<Self, AuditError> {
        let from = began.checked_sub(SignedDuration::from_mins(MINUTES));
        let (period, mut earlier) = (from.unwrap_or(began)..began, Self::default());
        let since = read_recent(folder, period, DEPTH, |record, line| {
            earlier.add(record, line);
        })?;
        Ok(Self { since, ..earlier })
    }

    fn add(&mut self, record: &StoredRecord, line: &[u8]) {
        let text = || String::from_utf8_lossy(line);
        let requests = match (record.event, record.decision) {
            (None, Some(decision)) if !record.is_notification() => {
                Requests::one(decision, record.category, record.failed)
            }
            (Some("unauthenticated_requests"), _) => Requests {
                refused: (Json::new(&text()).get("count").and_then(Json::as_u64)).unwrap_or(0),
                ..Requests::default()
            },
            _ => return,
        };
        let minute = self.minutes.entry(minute_of(record.timestamp));
        minute.or_default().add(requests);
        if record.decision == Some(Decision::Deny) {
            self.denials.insert((record.timestamp, text().into_owned()));
            if self.denials.len() > DENIALS {
                self.denials.pop_first();
            }
        }
    }
}
