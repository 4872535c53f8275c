//! `toolward audit`: read the log, and check its chain.

use std::path::PathBuf;
use std::process::ExitCode;

use miette::bail;
use serde_json::json;

use super::output::{print, print_json};
use super::search::{self, Search, Tail};
use super::{Global, Outcome, running};
use crate::audit::{self, End, Verdict, Verifier};
use crate::config::{self, Config};
use crate::store::{Keyring, SecretSource};
use crate::telemetry::Metrics;
use crate::text::printable;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the latest records, oldest first
    Tail(Tail),
    /// Show every record that matches, oldest first
    Search(Search),
    /// Check that no record has been changed, removed, moved or cut off the end
    Verify {
        /// Audit folders, or single files [default: the config's audit folder]
        paths: Vec<PathBuf>,
    },
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    match args.action {
        Action::Tail(options) => search::tail(options, global),
        Action::Search(options) => search::search(options, global),
        Action::Verify { paths } => {
            let config = config::load_config(&global.config)?;
            let paths = match paths.is_empty() {
                true => vec![audit::folder_of(&config)?],
                false => paths,
            };
            running::block_on(1, verify(&paths, &config, global.json))
        }
    }
}

async fn verify(paths: &[PathBuf], config: &Config, json: bool) -> Outcome {
    let keyring = match paths.iter().any(|path| path.is_dir()) {
        true => Keyring::load(config)?,
        false => Keyring::of(SecretSource::of(config).require()?),
    };
    let (mut verifier, mut verdicts) = (None, Vec::new());
    for path in paths {
        if !path.is_dir() {
            verdicts.push(audit::verify_file(path, &keyring)?);
            continue;
        }
        // Only a folder needs the store.
        let open = || Verifier::new(config, &keyring, Metrics::default().store_failures());
        let found = verifier.get_or_insert_with(open).folder(path).await?;
        // Passed over in silence, a replica's missing log would look like an intact one.
        if found.is_empty() {
            bail!("there is no audit log in {}", path.display());
        }
        verdicts.extend(found.into_iter().map(|mut verdict| {
            if paths.len() > 1 {
                verdict.chain = format!("{}, {}", path.display(), verdict.chain);
            }
            verdict
        }));
    }
    let intact = verdicts.iter().all(Verdict::is_intact);
    if json {
        print_json(&json!({ "intact": intact, "chains": verdicts }))?;
    } else {
        verdicts.iter().try_for_each(report)?;
    }
    Ok(if intact {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn report(verdict: &Verdict) -> miette::Result<()> {
    let Verdict {
        chain,
        records,
        first_seq,
        last_seq,
        last_hash,
        torn_lines,
        end,
        fault,
    } = verdict;
    print(printable(&match fault {
        Some(fault) => format!("{chain}: BROKEN: {fault}"),
        None if *records == 0 => format!("{chain}: no records"),
        None if !verdict.is_intact() => {
            format!(
                "{chain}: UNCHECKED END, {records} records ({first_seq} to {last_seq}), last hash {last_hash}"
            )
        }
        None => format!(
            "{chain}: intact, {records} records ({first_seq} to {last_seq}), last hash {last_hash}"
        ),
    }))?;
    match end {
        Some(End::StoreUnreadable(cause)) => print(printable(&format!(
            "  The end was not checked, since the store can't be read: {cause}"
        )))?,
        Some(End::NoHeadStored) if fault.is_none() && *records > 0 => {
            print("  The store has no head for this chain, so a cut at its end would not show.")?
        }
        _ => {}
    }
    if let Some(id) = fault
        .as_ref()
        .and_then(|fault| fault.missing_secret.as_ref())
    {
        print(printable(&format!(
            "  That record says it was written under the secret {id}, which the gateway doesn't have. If that is an old secret, list it again."
        )))?;
    } else if fault.as_ref().is_some_and(|fault| !fault.is_cut()) && *records == 0 {
        print("  No record passes. Was the log written with another state_dir's secret?")?;
    }
    if *torn_lines > 0 {
        print(format!(
            "  Lines torn by a crash: {torn_lines}. Their requests were never answered."
        ))?;
    }
    Ok(())
}
