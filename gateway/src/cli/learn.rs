//! `toolward learn`: the smallest policy that allows the recorded traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use miette::IntoDiagnostic;
use serde::Serialize;
use toolward_policy::{Kind, Target, Who, normalize_uri};

use super::output::{note, print, print_json};
use super::recorded;
use super::{Global, Outcome};

const HEADER: &str = "\
# Learnt from the audit log: each caller may use what it has used, and nothing else.
# It has no conditions, approvals, limits, redaction or flows. Carry yours over before you apply it.
";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Audit files or folders [default: the config's audit folder]
    audit: Vec<PathBuf>,
}

/// Patterns, under `tools`, `resources`, `prompts` and `asks`.
type Things = BTreeMap<&'static str, BTreeSet<String>>;

#[derive(Serialize)]
struct Learnt {
    version: u32,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    name: String,
    who: Who,
    allow: Things,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    let mut used: BTreeMap<(String, String), Things> = BTreeMap::new();
    let mut unnameable = 0;
    recorded::read(&args.audit, &global.config, |recorded| {
        match recorded.ran() && !recorded.is_unverified() {
            true if names_only_itself(recorded.target) => {
                let things = used
                    .entry((
                        recorded.caller.issuer.clone(),
                        recorded.caller.subject.clone(),
                    ))
                    .or_default();
                things
                    .entry(recorded.target.kind.plural())
                    .or_default()
                    .insert(recorded.target.to_string());
            }
            true => unnameable += 1,
            false => {}
        }
    })?;
    if used.is_empty() {
        note("The log holds no allowed call, so this policy allows nothing.");
    }
    if unnameable > 0 {
        note(format!(
            "{unnameable} requests are left out: a name was redacted, or would be read as a wildcard."
        ));
    }
    let learnt = Learnt {
        version: 1,
        rules: rules(used),
    };
    if global.json {
        print_json(&learnt)?;
    } else {
        print(format!(
            "{HEADER}{}",
            serde_saphyr::to_string(&learnt)
                .into_diagnostic()?
                .trim_end()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Callers of one issuer who used the same things share a rule.
fn rules(used: BTreeMap<(String, String), Things>) -> Vec<Rule> {
    let mut alike: BTreeMap<(String, Things), Vec<String>> = BTreeMap::new();
    for ((issuer, subject), things) in used {
        alike.entry((issuer, things)).or_default().push(subject);
    }
    let rule = |(position, ((issuer, allow), subjects))| Rule {
        name: format!("learnt-{position}"),
        who: Who {
            subjects,
            issuers: vec![issuer],
            ..Who::default()
        },
        allow,
    };
    (1_usize..).zip(alike).map(rule).collect()
}

/// Reading `file:///*` once must not teach the policy to allow every file.
fn names_only_itself(target: Target) -> bool {
    let plain =
        |name: &str| !name.is_empty() && !name.contains('*') && !name.contains("[REDACTED:");
    match target.kind {
        Kind::Resource => normalize_uri(target.name).is_ok_and(|uri| plain(&uri)),
        Kind::Tool => plain(target.name) && !target.name.contains([',', '{', '|', '?']),
        _ => plain(target.name),
    }
}
