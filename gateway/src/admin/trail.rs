//! The audit trail: this replica's files, and the latest records of every replica.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use tokio::sync::Semaphore;
use toolward_protocol::{Json, array, object};

use super::reply::{Answer, Reply};
use crate::audit::{AuditError, Decision, Filter, Finished, Tail};
use crate::cluster::Latest;
use crate::gateway::Gateway;

const MOST: usize = 1000;

/// A search on a disk that hangs keeps its thread, so only a few may read the folder at once.
static READERS: Semaphore = Semaphore::const_new(8);

/// How many bytes back in each chain a search reads.
#[derive(Clone, Copy)]
pub(super) enum Depth {
    Glance = 1 << 20,
    Search = 64 << 20,
    /// A search for a request's id parses next to nothing.
    ById = 1 << 30,
}

impl Depth {
    fn timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Glance => 5,
            Self::Search | Self::ById => 30,
        })
    }
}

pub(super) struct Found {
    /// As JSON text, newest first.
    pub(super) entries: Vec<String>,
    /// The search gave up before the start of the log.
    truncated: bool,
    /// The other replicas' records can't be read.
    partial: bool,
}

pub(super) async fn list(gateway: &Gateway, query: &str) -> Answer {
    let (count, filter) = parse(query)?;
    let depth = if filter.request_id.is_some() {
        Depth::ById
    } else {
        Depth::Search
    };
    let found = search(gateway, count, filter, depth).await?;
    let body = object()
        .set("entries", array(&found.entries))
        .set("count", found.entries.len().to_string())
        .put("truncated", found.truncated.then_some("true"))
        .put("partial", found.partial.then_some("true"));
    Ok(Reply::raw(body.finish()))
}

pub(super) async fn search(
    gateway: &Gateway,
    count: usize,
    filter: Filter,
    depth: Depth,
) -> Result<Found, Reply> {
    let others = gateway.reports.others_latest().await;
    let partial = others.is_err();
    let mut latest = others.unwrap_or_default();
    latest.push((gateway.reports.name().to_owned(), gateway.audit.latest()));
    // While the disk hangs, the records in memory are all that can be shown.
    let audit = &gateway.audit;
    let is_stalled = audit.is_stalled();
    let folder = audit
        .folder()
        .filter(|_| !is_stalled)
        .map(ToOwned::to_owned);
    let is_shared = gateway.store.is_shared();
    let reads_folder = folder.is_some();
    let search = move || {
        let tail = Tail::read(folder.as_slice(), count, &filter, depth as usize)?;
        let entries = newest(&tail.lines, &latest, &filter).take(count);
        let entries = Vec::from_iter(entries.map(|(text, replica)| {
            match replica.filter(|_| is_shared) {
                Some(replica) => Json::new(text)
                    .edit()
                    .set_string("replica", replica)
                    .finish(),
                None => text.to_owned(),
            }
        }));
        Ok::<_, AuditError>(Found {
            truncated: (tail.cut_short || is_stalled) && entries.len() < count,
            entries,
            partial,
        })
    };
    let found = tokio::time::timeout(depth.timeout(), async {
        let place = match reads_folder {
            true => READERS.acquire().await.ok(),
            false => None,
        };
        let search_and_leave = move || {
            let _place = place;
            search()
        };
        tokio::task::spawn_blocking(search_and_leave).await
    });
    let late = |_| Reply::broken("the audit folder was not read in time");
    let found = found.await.map_err(late)?;
    found.map_err(Reply::broken)?.map_err(Reply::broken)
}

/// A record may be both in a file and in a report. It is given once, and names its replica if a
/// report has it. An `ahead` record is left out if either has its request's own.
fn newest<'a>(
    filed: &'a [Vec<u8>],
    latest: &'a [Latest],
    filter: &'a Filter,
) -> impl Iterator<Item = (&'a str, Option<&'a String>)> {
    let reported = latest.iter().flat_map(|(replica, lines)| {
        let lines = lines.split(|byte| *byte == b'\n');
        lines.map(move |line| (line, Some(replica)))
    });
    let mut found = BTreeMap::new();
    for (line, replica) in filed.iter().map(|line| (&**line, None)).chain(reported) {
        if let (Ok(Some(record)), Ok(text)) = (filter.candidate(line), str::from_utf8(line)) {
            found.insert(
                Reverse((record.timestamp, record.seq, text)),
                (record, replica),
            );
        }
    }
    let mut finished = Finished::default();
    found
        .into_iter()
        .filter(move |(_, (record, _))| {
            !finished.supersedes(record) && filter.wants_decision(record)
        })
        .map(|(Reverse((_, _, text)), (_, replica))| (text, replica))
}

/// A parameter with no value is left out, as a form's empty field means.
fn parse(query: &str) -> Result<(usize, Filter), Reply> {
    let mut count = 50;
    let mut filter = Filter {
        without_readings: true,
        ..Filter::default()
    };
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let text = Some(value.to_string()).filter(|value| !value.is_empty());
        match (&*name, text) {
            ("subject", text) => filter.subject = text,
            ("tool", text) => filter.tool = text,
            ("event", text) => filter.event = text,
            ("requestId", text) => filter.request_id = text,
            ("n" | "decision", None) => {}
            ("n", Some(text)) => {
                let asked = text.parse().ok().filter(|count| *count <= MOST);
                count = asked.ok_or_else(|| Reply::bad("`n` is a whole number, 1,000 at most."))?;
            }
            ("decision", Some(text)) => {
                let message = "`decision` is allow, deny, approval, limited or unauthenticated.";
                filter.decision =
                    Some(Decision::from_str(&text, true).map_err(|_| Reply::bad(message))?);
            }
            _ => {
                return Err(Reply::bad(&format!(
                    "There is no filter `{name:.64}`. There are n, subject, tool, decision, event and requestId."
                )));
            }
        }
    }
    Ok((count, filter))
}
