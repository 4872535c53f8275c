//! The tools as an admin sees them: all that upstreams offer, whatever the policy lets through.

use std::collections::BTreeSet;

use http::StatusCode;
use jiff::Timestamp;
use serde::Serialize;
use toolward_policy::Target;
use toolward_protocol::{Dialect, Json, object};

use super::reply::{Answer, Reply};
use crate::catalog::Shown;
use crate::controls::switches::Positions;
use crate::gateway::Gateway;
use crate::snapshot::Snapshot;
use crate::telemetry::counters::Usage;

/// How many bytes of a description the list has. The definition has all of it.
const SUMMARY: usize = 300;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<LeftOut<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

#[derive(Serialize)]
struct LeftOut<'a> {
    upstream: &'a str,
    what: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    id: &'a str,
    upstream: &'a str,
    name: &'a str,
    status: &'static str,
    #[serde(flatten)]
    counts: Counts,
    /// The tool's name for clients of `/mcp`. Absent for a disabled tool that is no longer offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    listed_as: Option<&'a str>,
    description: String,
    /// Whether the policy lets anybody call it.
    allowed: bool,
    withheld: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    withheld_because: Option<&'static str>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    mended: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_reason: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Counts {
    call_count: u64,
    error_count: u64,
    refused_count: u64,
    avg_latency_ms: f64,
}

impl From<Usage> for Counts {
    fn from(usage: Usage) -> Self {
        Self {
            call_count: usage.calls,
            error_count: usage.errors,
            refused_count: usage.refused,
            avg_latency_ms: usage.micros.checked_div(usage.calls).unwrap_or(0) as f64 / 1000.0,
        }
    }
}

pub(super) async fn list(gateway: &Gateway) -> Answer {
    let snapshot = gateway.snapshot();
    let (stocks, totals, switches) = tokio::join!(
        snapshot.catalog.inventory(None),
        gateway.counters.totals(&gateway.store),
        gateway.switches.positions(),
    );
    let switches = switches?;
    let offered = stocks.iter().flat_map(|stock| stock.tools.iter().flatten());
    let mut rows = Vec::from_iter(offered.map(|shown| (id_of(shown), Some(shown))));
    // A disabled tool that is no longer offered stays listed, so that an admin can still enable it.
    let mut gone = disabled(&switches);
    for (id, _) in &rows {
        gone.remove(id.as_str());
    }
    rows.extend(gone.into_iter().map(|id| (id.to_owned(), None)));

    let tools = rows.iter().map(|(id, shown)| {
        let (upstream, name) = id.split_once('/').unwrap_or_default();
        let off = switches.get(id).filter(|switch| switch.disabled);
        let definition = shown.map(|shown| &*shown.entry().text);
        Tool {
            id,
            upstream,
            name,
            status: if off.is_some() { "disabled" } else { "active" },
            counts: totals.tools.get(id).copied().unwrap_or_default().into(),
            listed_as: shown.map(Shown::name),
            description: shown.map(summary).unwrap_or_default(),
            allowed: (snapshot.policy).lists_for_anyone(Target::tool(upstream, name), definition),
            withheld: shown.is_some_and(Shown::is_withheld),
            withheld_because: shown.and_then(Shown::withheld_because),
            mended: shown.map_or(&[], |shown| shown.entry().mends()),
            disabled_by: off.map(|switch| &*switch.by),
            disabled_at: off.map(|switch| switch.at),
            disabled_reason: off.and_then(|switch| switch.reason.as_deref()),
        }
    });
    let left_out = stocks.iter().flat_map(|stock| {
        let upstream = stock.upstream.name();
        (stock.left_out.iter()).map(|what| LeftOut { upstream, what })
    });
    Reply::json(&List {
        tools: tools.collect(),
        left_out: left_out.collect(),
        partial: totals.partial,
    })
}

/// A tool's definition, as clients are shown it.
pub(super) async fn definition(gateway: &Gateway, id: &str) -> Answer {
    let shown = find(&gateway.snapshot(), id).await?;
    let shown = shown.ok_or_else(unlisted)?;
    let body = object()
        .set_string("id", id)
        .set("definition", shown.definition(&Dialect::default()));
    Ok(Reply::raw(body.finish()))
}

/// `None` if the upstream has not listed its tools yet.
pub(super) async fn find(snapshot: &Snapshot, id: &str) -> Result<Option<Shown>, Reply> {
    let missing = |message| Reply::error(StatusCode::NOT_FOUND, message);
    let (upstream, name) = id
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .ok_or_else(|| {
            missing("There is no such tool: an id is `upstream/name`, percent-encoded.")
        })?;
    let stock = snapshot.catalog.inventory(Some(upstream)).await.pop();
    let stock = stock.ok_or_else(|| missing("The config has no such upstream."))?;
    let named = |tools: Vec<Shown>| {
        let found = tools.into_iter().find(|shown| shown.entry().key == name);
        found.ok_or_else(|| {
            missing(
                "The upstream offers no such tool. Name it as the upstream does, without a prefix.",
            )
        })
    };
    stock.tools.map(named).transpose()
}

pub(super) fn disabled(switches: &Positions) -> BTreeSet<&str> {
    let off = switches.iter().filter(|(_, switch)| switch.disabled);
    off.map(|(id, _)| id.as_str()).collect()
}

fn unlisted() -> Reply {
    let message = "The upstream has not listed its tools.";
    Reply::error(StatusCode::SERVICE_UNAVAILABLE, message)
}

fn id_of(shown: &Shown) -> String {
    format!("{}/{}", shown.upstream, shown.entry().key)
}

fn summary(shown: &Shown) -> String {
    let definition = Json::new(shown.definition(&Dialect::default()));
    let text = definition.string("description").unwrap_or_default();
    match text.floor_char_boundary(SUMMARY) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.into_owned(),
    }
}
