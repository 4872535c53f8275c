//! `toolward replay`: which recorded requests another policy would decide otherwise.

mod checks;
mod marks;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

use miette::{IntoDiagnostic, WrapErr};
use serde::Serialize;
use toolward_policy::{Case, Forecast, Outcome as Answer};

use self::marks::Marks;
use super::output::{print, print_json, table};
use super::recorded::{self, Recorded};
use super::{Global, Outcome};
use crate::catalog::pins::{Fingerprint, Pinned};
use crate::config;

/// Past this many kinds of change, new kinds are only counted, so memory doesn't grow with the log.
const MAX_KINDS: usize = 1000;
const MAX_EXAMPLES: usize = 3;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The policy to try
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Audit files or folders [default: the config's audit folder]
    audit: Vec<PathBuf>,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    let config = config::load_config(&global.config)?;
    let file = config::shown(&args.policy);
    let text = config::read_text(&args.policy)
        .into_diagnostic()
        .wrap_err_with(|| format!("can't read {file}"))?;
    let policy = config::compile_policy(&config, &file, &text)?;

    // A record has only the digest of its tool's definition.
    let lock = config::load_lock(&config)?;
    let pinned = lock
        .iter()
        .flat_map(|lock| lock.upstreams.values())
        .flat_map(|it| &it.tools);
    let definitions: HashMap<_, _> = pinned
        .map(|tool| {
            (
                Fingerprint::of(Pinned::Tool, tool.get()).to_string(),
                tool.get(),
            )
        })
        .collect();

    let mut marks = Marks::new(policy.flows());
    let mut tally = Tally::default();
    let mut kinds = BTreeMap::new();
    tally.records = recorded::read(&args.audit, &global.config, |recorded| {
        let now = SystemTime::try_from(recorded.entry.timestamp).ok();
        let (surely, possibly) = now.map(|now| marks.on(recorded, now)).unwrap_or_default();
        let case = Case {
            caller: recorded.caller,
            target: recorded.target,
            arguments: recorded.entry.evidence(),
            definition: (recorded.entry.tool_digest)
                .and_then(|digest| definitions.get(digest).copied()),
            now,
            marks: &surely,
        };
        let mut forecast = policy.forecast(&case);
        if !possibly.is_empty() {
            let marks = &[&surely[..], &possibly].concat();
            let marked = policy.forecast(&Case { marks, ..case });
            if marked.outcome != forecast.outcome {
                forecast = Forecast {
                    outcome: Answer::Unknown,
                    ..marked
                };
            }
        }
        let forecast = checks::with_checks(&policy, recorded, forecast, &mut tally.checks);
        let would_run = match forecast.outcome {
            Answer::Allow => true,
            Answer::Confirm | Answer::Approval | Answer::Unknown => recorded.ran(),
            _ => false,
        };
        if let Some(now) = now.filter(|_| would_run) {
            marks.start(recorded, now);
        }
        tally.count(recorded, forecast, &mut kinds);
    })?;
    tally.changes = kinds
        .into_iter()
        .map(|(change, seen)| Row { change, seen })
        .collect();
    tally.changes.sort_by_key(|row| Reverse(row.seen.count));
    if global.json {
        print_json(&tally)
    } else {
        tally.report()
    }?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Default, Serialize)]
struct Tally {
    /// All requests in the log, of which `unchanged`, `changed` and `unknown` are those a policy decides.
    records: u64,
    unchanged: u64,
    changed: u64,
    unknown: u64,
    /// Changed or unknown, and in no row.
    unlisted: u64,
    shadow: BTreeMap<Arc<str>, u64>,
    /// How many requests each check would be asked about.
    checks: BTreeMap<Arc<str>, u64>,
    changes: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    change: Change,
    #[serde(flatten)]
    seen: Seen,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Change {
    target: String,
    subject: String,
    was: &'static str,
    now: &'static str,
    rule: Option<Arc<str>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Seen {
    count: u64,
    /// The first few.
    request_ids: Vec<String>,
}

impl Tally {
    fn count(
        &mut self,
        recorded: &Recorded,
        forecast: Forecast,
        kinds: &mut BTreeMap<Change, Seen>,
    ) {
        for rule in forecast.shadow {
            *self.shadow.entry(rule).or_default() += 1;
        }
        let (was, now) = (recorded.outcome.decision(), forecast.outcome.decision());
        // A call that needs both is recorded as `confirm` until its approval is asked for.
        let is_first_of_both = recorded.outcome == Answer::Confirm
            && forecast.outcome == Answer::Approval
            && forecast.confirm
            && !recorded.ran();
        match forecast.outcome {
            _ if was == now || is_first_of_both => return self.unchanged += 1,
            Answer::Unknown => self.unknown += 1,
            _ => self.changed += 1,
        }
        let target = [recorded.target.upstream, "/", recorded.target.name].concat();
        let change = Change {
            target,
            subject: recorded.caller.subject.clone(),
            was,
            now,
            rule: forecast.rule,
        };
        if kinds.len() >= MAX_KINDS && !kinds.contains_key(&change) {
            return self.unlisted += 1;
        }
        let seen = kinds.entry(change).or_default();
        seen.count += 1;
        if seen.request_ids.len() < MAX_EXAMPLES {
            seen.request_ids
                .extend(recorded.entry.request_id.map(str::to_owned));
        }
    }

    fn report(&self) -> miette::Result<()> {
        let Self {
            records,
            unchanged,
            changed,
            unknown,
            unlisted,
            shadow,
            checks,
            changes,
        } = self;
        let rows = changes.iter().map(|Row { change, seen }| {
            let rule = change.rule.as_deref().unwrap_or("-");
            let example = seen.request_ids.first().map_or("-", String::as_str);
            [
                &seen.count.to_string(),
                change.was,
                change.now,
                &change.subject,
                &change.target,
                rule,
                example,
            ]
            .map(str::to_owned)
        });
        if !changes.is_empty() {
            print(
                table(
                    [
                        "CALLS",
                        "WAS",
                        "NOW",
                        "SUBJECT",
                        "TARGET",
                        "RULE",
                        "FIRST REQUEST",
                    ],
                    rows,
                ) + "\n",
            )?;
        }
        if *unlisted > 0 {
            print(format!(
                "{unlisted} more are of other kinds than these {MAX_KINDS}."
            ))?;
        }
        for (rule, count) in shadow {
            print(format!("The shadow rule {rule} would match {count}."))?;
        }
        for (check, count) in checks {
            print(format!("The check {check} would be asked about {count}."))?;
        }
        let others = records - unchanged - changed - unknown;
        print(format!(
            "{changed} changed, {unknown} unknown, {unchanged} unchanged; {others} other records are not the rules' to decide."
        ))?;
        if *unknown > 0 {
            print(
                "Unknown: the log doesn't hold what is needed, such as a redacted argument, a claim, the annotations of a tool that isn't pinned, a check's answer, or when a session ended.",
            )?;
        }
        Ok(())
    }
}
