//! `toolward pin`: how what the upstreams offer differs from what was reviewed.

use std::process::ExitCode;

use miette::{IntoDiagnostic, WrapErr};
use serde_json::json;

use super::output::{note, print, print_json};
use super::tools::survey;
use super::{Global, Outcome};
use crate::catalog::drift::{Change, Upstreams, changes, for_review};
use crate::config::{self, Lock};
use crate::text::printable;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write what is offered now to toolward.lock
    #[arg(long)]
    accept: bool,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    let mut loaded = config::load(&global.config)?;
    let lock_file = loaded.config.lock_file.clone();
    let has_lock = loaded.lock.is_some();
    let before = loaded
        .lock
        .take()
        .map(|lock| lock.upstreams)
        .unwrap_or_default();

    let (mut now, mut failed) = (Upstreams::new(), Vec::new());
    for (name, outcome) in survey(&loaded.config, loaded.policy.into())? {
        let reviewed = match outcome {
            Ok(survey) => Some(for_review(&survey)?),
            Err(cause) => {
                note(format!(
                    "`{name}` did not answer, so its pins stay as they are: {}",
                    printable(&cause)
                ));
                failed.push(name.clone());
                before.get(&name).cloned()
            }
        };
        now.extend(reviewed.map(|reviewed| (name, reviewed)));
    }
    let changes = changes(&before, &now);
    let differs = !has_lock || !changes.is_empty();

    let file = config::shown(&lock_file);
    if args.accept && differs {
        let text = serde_json::to_string_pretty(&Lock::new(now)).into_diagnostic()? + "\n";
        let written = config::replace(&lock_file, &text).into_diagnostic();
        written.wrap_err_with(|| format!("can't write {file}"))?;
    }
    if global.json {
        print_json(
            &json!({ "changes": changes, "written": args.accept && differs, "failed": failed }),
        )?;
    } else {
        for Change {
            change,
            kind,
            upstream,
            name,
            diff,
        } in &changes
        {
            let id = if name.is_empty() {
                format!("of {upstream}")
            } else {
                format!("{upstream}/{name}")
            };
            print(format!("{change} {kind} {}\n{diff}", printable(&id)))?;
        }
        print(match (differs, args.accept) {
            (false, _) => format!("Nothing differs from {file}."),
            (true, true) => format!("Wrote {file}. What it doesn't hold is withheld from clients."),
            (true, false) => format!(
                "If this is all as it should be, `toolward pin --accept` writes it to {file}."
            ),
        })?;
    }
    let is_settled = failed.is_empty() && (args.accept || !differs);
    Ok(if is_settled {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
