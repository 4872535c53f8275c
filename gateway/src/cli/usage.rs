//! `toolward usage`: who and what the calls in the audit log came from.

use std::process::ExitCode;

use miette::IntoDiagnostic;
use serde_json::json;

use super::output::{note, print, table};
use super::selection::{Selected, Selection, note_gaps};
use super::{Global, Outcome};
use crate::audit;
use crate::text::printable;
use crate::trail::{By, Totals, Usage};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What each row stands for
    #[arg(long, default_value = "subject")]
    by: By,
    #[command(flatten)]
    selection: Selection,
}

pub(super) fn run(Args { by, selection }: Args, global: &Global) -> Outcome {
    let Selected {
        paths,
        filter,
        mut gaps,
    } = selection.resolve(global)?;
    let mut usage = Usage::new(by);
    let missed = audit::search(&audit::files(&paths)?, &filter, |record, _| {
        usage.count(record);
        true
    })?;
    gaps.extend(missed.list());

    if global.json {
        let rows = usage.rows().into_iter().map(|(key, totals)| {
            let mut row = json!(totals);
            row["name"] = json!(key.name);
            if let Some(issuer) = &key.issuer {
                row["issuer"] = json!(issuer);
            }
            row
        });
        let report = json!({
            "by": by,
            "since": filter.window.start(),
            "until": filter.window.end(),
            "rows": Vec::from_iter(rows),
            "total": usage.total,
            "gaps": gaps,
        });
        let text = serde_json::to_string_pretty(&report).into_diagnostic()?;
        print(Vec::from_iter(text.lines().map(printable)).join("\n"))?;
    } else if usage.rows().is_empty() {
        note("No calls.");
    } else {
        print(as_table(&usage, by))?;
        note("Tokens are estimated, at one for every 4 bytes of JSON.");
    }
    note_gaps(&gaps);
    Ok(ExitCode::SUCCESS)
}

/// Names come last, so that a long or an odd one can't pass for figures or push them aside.
fn as_table(usage: &Usage, by: By) -> String {
    let (name, unnamed, issuer) = match by {
        By::Subject => ("SUBJECT", "", "ISSUER"),
        By::Group => ("GROUP", "(no group)", ""),
        By::Tool => ("TOOL", "(unknown names)", ""),
        By::Client => ("CLIENT", "(no client)", "ISSUER"),
    };
    let row = |totals: &Totals, name: &str, issuer: &str| {
        [
            totals.calls.to_string(),
            totals.refused.to_string(),
            totals.errors().to_string(),
            format!("{:.3}", totals.duration_ms / 1000.0),
            totals.argument_tokens().to_string(),
            totals.result_tokens().to_string(),
            name.to_owned(),
            issuer.to_owned(),
        ]
    };
    let rows = usage.rows().into_iter().map(|(key, totals)| {
        let name = key.name.as_deref().unwrap_or(unnamed);
        row(totals, name, key.issuer.as_deref().unwrap_or_default())
    });
    let headings = [
        "CALLS",
        "REFUSED",
        "ERRORS",
        "SECONDS",
        "ARGUMENT TOKENS",
        "RESULT TOKENS",
        name,
        issuer,
    ];
    table(headings, rows.chain([row(&usage.total, "(total)", "")]))
}
