//! Searches of the audit trail: this replica's files, and the latest records of every replica.

mod case;
mod names;
mod tool_rows;
mod usage;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use toolward_protocol::Json;

pub(crate) use self::case::with_case;
pub(crate) use self::names::Names;
pub(crate) use self::usage::{By, Key, Totals, Usage};
use crate::audit::{AuditError, Effort, Filter, Finished, Gap, Gaps, StoredRecord, Tail};
use crate::budget::Account;
use crate::cluster::Latest;
use crate::gateway::Gateway;

/// A search on a disk that hangs keeps its thread, so only a few may read the folder at once.
static ADMINS: Semaphore = Semaphore::const_new(8);
/// Everybody can search for their own calls, so those searches never take an admin's place.
static PEOPLE: Semaphore = Semaphore::const_new(2);

/// How far back in each chain a search reads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Glance,
    /// A person's search for their own calls, which parses only their records.
    Personal,
    /// As far as it gets in its time.
    Search,
    /// The same with more time. Giving up with nothing found is an error, and not an empty answer.
    ById,
}

pub(crate) struct Found {
    /// As JSON text, newest first. In a search by argument, `found` has the text that matched.
    pub(crate) entries: Vec<String>,
    /// The search gave up before the start of the log.
    pub(crate) truncated: bool,
    /// If it gave up or had found enough: the time up to which more records may match.
    pub(crate) reached: Option<Timestamp>,
    /// What else it may have missed.
    pub(crate) gaps: Vec<Gap>,
    /// The other replicas' records can't be read.
    pub(crate) partial: bool,
    /// The disk hangs, so only the records in memory were searched.
    pub(crate) stalled: bool,
}

/// The texts of `Late` and `Unfinished` are fit to show to anybody. The others are for the operator.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SearchError {
    #[error("The audit log was not read in time. Try again, or run `toolward audit search`.")]
    Late(#[from] Elapsed),
    #[error(
        "The search ran out of time before it reached the start of the audit log. `toolward audit search --request-id ID` reads it all."
    )]
    Unfinished,
    #[error(transparent)]
    Unreadable(#[from] AuditError),
    #[error(transparent)]
    Stopped(#[from] JoinError),
}

impl Depth {
    fn timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Personal => 3,
            Self::Glance => 5,
            Self::Search => 30,
            Self::ById => 120,
        })
    }

    /// The deadline leaves time to answer with what has been found.
    fn effort(self) -> Effort {
        Effort {
            bytes: match self {
                Self::Glance => Some(1 << 20),
                Self::Personal => Some(16 << 20),
                Self::Search | Self::ById => None,
            },
            deadline: Some(Instant::now() + self.timeout() * 5 / 6),
        }
    }

    /// The places of which a search needs one.
    fn places(self, reads_folder: bool) -> Option<&'static Semaphore> {
        match self {
            Self::Personal => Some(&PEOPLE),
            _ => reads_folder.then_some(&ADMINS),
        }
    }
}

pub(crate) async fn search(
    gateway: &Gateway,
    count: usize,
    mut filter: Filter,
    depth: Depth,
) -> Result<Found, SearchError> {
    let snapshot = filter.tool.is_some().then(|| gateway.snapshot());
    let must_finish = depth == Depth::ById;
    let depth = if filter.request_id.is_some() {
        Depth::ById
    } else {
        depth
    };
    // While the disk hangs, the records in memory are all that can be shown.
    let audit = &gateway.audit;
    let is_stalled = audit.is_stalled();
    let folder = audit
        .folder()
        .filter(|_| !is_stalled)
        .map(ToOwned::to_owned);
    // The place comes first, so that a search which waits holds no replica's report.
    let place = match depth.places(folder.is_some()) {
        Some(places) => timeout(depth.timeout(), places.acquire()).await?.ok(),
        None => None,
    };
    let others = gateway.reports.others_latest().await;
    let partial = others.is_err();
    let mut latest = others.unwrap_or_default();
    latest.push((gateway.reports.name().to_owned(), audit.latest()));
    let mut charge = Account::named("audit searches").charge();
    charge.force(latest.iter().map(|(_, lines)| lines.len()).sum());

    let (is_shared, effort) = (gateway.store.is_shared(), depth.effort());
    let own = gateway.reports.name().to_owned();
    let unread = match (&folder, is_stalled) {
        (_, true) => Some(("stalled", "The disk hangs, so only the latest records, in memory, were searched.")),
        (None, _) => Some(("stdout", "The log goes only to stdout, so only the latest records, in memory, were searched.")),
        _ => is_shared.then_some((
            "replicas",
            "Of other replicas, only the latest records were searched. `toolward audit search` takes every replica's folder.",
        )),
    };
    let search = move || {
        let _held = (place, charge);
        if let Some(snapshot) = snapshot {
            filter.names = Some(Names::new(&snapshot.config, &snapshot.policy));
        }
        let mut tail = Tail::read(folder.as_slice(), count, &filter, effort)?;
        let (mut entries, mut reached) = (Vec::new(), tail.reached);
        for (record, text, replica) in newest(&tail.lines, &latest, &filter) {
            // What the files hide has been counted.
            let gaps = match folder.is_some() && replica == Some(&own) {
                true => &mut Gaps::default(),
                false => &mut tail.gaps,
            };
            if !filter.accepts(&record, gaps) {
                continue;
            }
            if entries.len() >= count {
                reached = reached.max(Some(record.timestamp));
                break;
            }
            let found = (filter.argument.as_ref()).and_then(|needle| needle.excerpt(&record));
            let replica = replica.filter(|_| is_shared);
            let added = [("replica", replica), ("found", found.as_ref())];
            let added = (added.into_iter()).filter_map(|(name, value)| Some((name, value?)));
            entries.push(added.fold(text.to_owned(), |text, (name, value)| {
                Json::new(&text).edit().set_string(name, value).finish()
            }));
        }
        if must_finish && tail.cut_short && entries.is_empty() {
            return Err(SearchError::Unfinished);
        }
        let mut gaps = tail.gaps.list();
        gaps.extend(unread.map(|(kind, message)| Gap {
            kind,
            message: message.into(),
        }));
        Ok(Found {
            truncated: (tail.cut_short || is_stalled) && entries.len() < count,
            entries,
            reached,
            gaps,
            partial,
            stalled: is_stalled,
        })
    };
    timeout(depth.timeout(), spawn_blocking(search)).await??
}

/// A record may be both in a file and in a report. It is given once, and names its replica if a
/// report has it. An `ahead` record is left out if either has its request's own.
fn newest<'a>(
    filed: &'a [Vec<u8>],
    latest: &'a [Latest],
    filter: &Filter,
) -> impl Iterator<Item = (StoredRecord<'a>, &'a str, Option<&'a String>)> {
    let reported = latest.iter().flat_map(|(replica, lines)| {
        let lines = lines.split(|byte| *byte == b'\n');
        lines.map(move |line| (line, Some(replica)))
    });
    let mut found = BTreeMap::new();
    for (line, replica) in filed.iter().map(|line| (&**line, None)).chain(reported) {
        let record = filter.candidate(line, &mut Gaps::default());
        if let (Ok(Some(record)), Ok(text)) = (record, str::from_utf8(line)) {
            found.insert(
                Reverse((record.timestamp, record.seq, text)),
                (record, replica),
            );
        }
    }
    let mut finished = Finished::default();
    found
        .into_iter()
        .filter(move |(_, (record, _))| !finished.supersedes(record))
        .map(|(Reverse((_, _, text)), (record, replica))| (record, text, replica))
}
