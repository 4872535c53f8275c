//! The route that searches the audit trail.

use std::time::Duration;

use clap::ValueEnum;
use http::StatusCode;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use toolward_protocol::{array, object};

use super::reply::{Answer, Reply};
use crate::audit::{Decision, Filter, Needle, Window};
use crate::gateway::Gateway;
use crate::trail::{Depth, SearchError, search};

const MOST: usize = 1000;
const ZONE_TIMEOUT: Duration = Duration::from_secs(2);

/// The parameters that make a [`Window`].
#[derive(Default)]
struct Times {
    since: Option<String>,
    until: Option<String>,
    zone: Option<String>,
}

pub(super) async fn list(gateway: &Gateway, query: &str) -> Answer {
    let (count, mut filter, times) = parse(query)?;
    filter.window = times.window().await?;
    let window = filter.window;
    let found = search(gateway, count, filter, Depth::Search)
        .await
        .map_err(unanswered)?;
    let time = |time: Option<Timestamp>| time.map(|time| format!("\"{time:.3}\""));
    let gaps = Some(&found.gaps).filter(|gaps| !gaps.is_empty());
    let body = object()
        .set("entries", array(&found.entries))
        .set("count", found.entries.len().to_string())
        .put("since", time(window.start()))
        .put("until", time(window.end()))
        .put("reached", time(found.reached))
        .put("gaps", gaps.map(|gaps| json!(gaps).to_string()))
        .put("truncated", found.truncated.then_some("true"))
        .put("partial", found.partial.then_some("true"));
    Ok(Reply::raw(body.finish()))
}

/// A search that ran out of time says so, and what to do.
pub(super) fn unanswered(error: SearchError) -> Reply {
    match error {
        SearchError::Late(_) | SearchError::Unfinished => {
            Reply::error(StatusCode::SERVICE_UNAVAILABLE, &error.to_string())
        }
        SearchError::Unreadable(_) | SearchError::Stopped(_) => Reply::broken(error),
    }
}

/// A parameter with no value is left out, as a form's empty field means.
fn parse(query: &str) -> Result<(usize, Filter, Times), Reply> {
    let (mut count, mut times) = (50, Times::default());
    let mut filter = Filter {
        without_readings: true,
        ..Filter::default()
    };
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let text = Some(value.to_string()).filter(|value| !value.is_empty());
        match (&*name, text) {
            ("since", text) => times.since = text,
            ("until", text) => times.until = text,
            ("zone", text) => times.zone = text,
            ("subject", text) => filter.subject = text,
            ("issuer", text) => filter.issuer = text,
            ("group", text) => filter.group = text,
            ("tool", text) => filter.tool = text,
            ("argument", text) => filter.argument = text.map(Needle::new),
            ("event", text) => filter.event = text,
            ("requestId", text) => filter.request_id = text,
            ("n" | "decision", None) => {}
            ("n", Some(text)) => {
                let asked = text.parse().ok().filter(|count| *count <= MOST);
                count = asked.ok_or_else(|| Reply::bad("`n` is a whole number, 1,000 at most."))?;
            }
            ("decision", Some(text)) => {
                let message =
                    "`decision` is allow, deny, approval, confirm, limited or unauthenticated.";
                filter.decision =
                    Some(Decision::from_str(&text, true).map_err(|_| Reply::bad(message))?);
            }
            _ => {
                return Err(Reply::bad(&format!(
                    "There is no filter `{name:.64}`. There are n, since, until, zone, subject, issuer, group, tool, argument, decision, event and requestId."
                )));
            }
        }
    }
    Ok((count, filter, times))
}

impl Times {
    async fn window(self) -> Result<Window, Reply> {
        if self.since.is_none() && self.until.is_none() {
            return Ok(Window::default());
        }
        let zone = match self.zone {
            Some(name) => zone_named(name).await?,
            None => TimeZone::UTC,
        };
        let now = Timestamp::now().to_zoned_datetime(zone);
        let read = |text: Option<String>| text.map(|text| Window::parse(&text, &now)).transpose();
        (read(self.since).and_then(|since| Window::spanning(since, read(self.until)?)))
            .map_err(|mistake| Reply::bad(&format!("{mistake}.")))
    }
}

/// A zone's rules are read from the disk.
async fn zone_named(name: String) -> Result<TimeZone, Reply> {
    let unknown = format!(
        "The gateway's machine knows no time zone `{name:.64}`. Is tzdata installed there?"
    );
    let found = timeout(ZONE_TIMEOUT, spawn_blocking(move || TimeZone::get(&name))).await;
    (found.map_err(Reply::broken)?.map_err(Reply::broken)?).map_err(|_| Reply::bad(&unknown))
}
