//! `toolward replay`: which recorded requests another policy would decide otherwise.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

use miette::{IntoDiagnostic, WrapErr};
use serde::Serialize;
use toolward_policy::{Case, Flow, Forecast, OnError, Outcome as Answer, Phase, Policy};

use super::output::{print, print_json, table};
use super::recorded::{self, Recorded};
use super::{Global, Outcome};
use crate::audit::CheckOutcome;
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

    let mut marks = Marks {
        flows: policy.flows(),
        by_caller: HashMap::new(),
        swept_at: 0,
    };
    let mut tally = Tally::default();
    let mut kinds = BTreeMap::new();
    tally.records = recorded::read(&args.audit, &global.config, |recorded| {
        let now = SystemTime::try_from(recorded.entry.timestamp).ok();
        let forecast = policy.forecast(&Case {
            caller: recorded.caller,
            target: recorded.target,
            arguments: recorded.entry.evidence(),
            definition: None,
            now,
            marks: &now.map(|now| marks.on(recorded, now)).unwrap_or_default(),
        });
        let forecast = tally.with_checks(&policy, recorded, forecast);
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

/// The flows that each caller would have started under the policy on trial.
struct Marks<'p> {
    flows: &'p [Flow],
    by_caller: HashMap<(String, usize), Range<SystemTime>>,
    swept_at: usize,
}

impl<'p> Marks<'p> {
    fn on(&self, recorded: &Recorded, now: SystemTime) -> Vec<&'p Flow> {
        let guarding = self
            .flows
            .iter()
            .enumerate()
            .filter(|(_, flow)| flow.guards(recorded.caller, recorded.target));
        let is_marked = |position| {
            self.by_caller
                .get(&(recorded.caller.id(), position))
                .is_some_and(|span| span.contains(&now))
        };
        guarding
            .filter(|(position, _)| is_marked(*position))
            .map(|(_, flow)| flow)
            .collect()
    }

    fn start(&mut self, recorded: &Recorded, now: SystemTime) {
        for (position, flow) in self
            .flows
            .iter()
            .enumerate()
            .filter(|(_, flow)| flow.starts(recorded.target))
        {
            // The log doesn't say when a session ended.
            let lasts = flow.lasts.unwrap_or(Flow::WITHOUT_SESSION);
            self.by_caller
                .insert((recorded.caller.id(), position), now..now + lasts);
        }
        if self.by_caller.len() > 2 * self.swept_at + 1024 {
            self.by_caller.retain(|_, span| span.end > now);
            self.swept_at = self.by_caller.len();
        }
    }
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
    /// No service is asked. A check counts with the answer that the record has under its name, also one that
    /// it gave as a shadow. If the record has none, the outcome is unknown.
    fn with_checks(
        &mut self,
        policy: &Policy,
        recorded: &Recorded,
        mut forecast: Forecast,
    ) -> Forecast {
        if policy.checks().is_empty() || forecast.outcome > Answer::Approval {
            return forecast;
        }
        let [of_arguments, of_results] = [Phase::Arguments, Phase::Results]
            .map(|phase| policy.checks_on(phase, recorded.caller, recorded.target));
        for name in BTreeSet::from_iter(
            of_arguments
                .iter()
                .chain(&of_results)
                .map(|check| &check.name),
        ) {
            *self.checks.entry(name.clone()).or_default() += 1;
        }
        for check in of_arguments {
            let mut answers = recorded.entry.checks.iter().rev();
            let answer = answers.find(|it| it.name == check.name && it.phase == Phase::Arguments);
            let outcome = match answer.map(|answer| answer.outcome) {
                Some(CheckOutcome::Deny | CheckOutcome::Rewrite) if check.shadow => {
                    forecast.shadow.push(check.name.clone());
                    continue;
                }
                _ if check.shadow => continue,
                Some(CheckOutcome::Allow | CheckOutcome::Rewrite) => continue,
                Some(CheckOutcome::Error) if check.on_error == OnError::Allow => continue,
                Some(CheckOutcome::Deny | CheckOutcome::Error) => Answer::Deny,
                None => Answer::Unknown,
            };
            if forecast.outcome != Answer::Deny {
                (forecast.outcome, forecast.rule) = (outcome, Some(check.name.clone()));
            }
        }
        forecast
    }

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
                "Unknown: a condition needs something that the log doesn't hold, such as a redacted argument or a claim; or a check has no answer in the log.",
            )?;
        }
        Ok(())
    }
}
