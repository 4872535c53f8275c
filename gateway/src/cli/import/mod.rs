//! `toolward import`: adds the servers in an MCP client's file to a gateway.
//!
//! `client` reads the file, `settings` reads the client's other files, and `effective` finds the entry that
//! the client would use. `switches` and `hidden` find what the client keeps from its model, and `entry` turns
//! a server into an upstream. `plan` puts those into the texts of the config and the policy,
//! and `sandbox` suggests how to confine each server.

mod append;
mod child;
mod client;
mod effective;
mod entry;
mod folders;
mod hidden;
mod names;
mod node;
mod own;
mod plan;
mod reserved;
mod rules;
mod sandbox;
mod secrets;
mod settings;
mod switches;
mod values;
mod variables;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use miette::{IntoDiagnostic, WrapErr};
use serde_json::json;

use super::output::{print, print_json};
use super::{Global, Outcome};
use crate::config::{self, KeysFile, Outline, Replacement, describe, shown};
use crate::text::printable;

pub(super) use client::Client;
pub(super) use plan::{Gateway, Import};

/// The group that the starter rules are for.
pub(super) const USERS: &str = "users";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The client's file, such as .mcp.json or ~/.codex/config.toml
    file: PathBuf,
    /// Whose file it is; the default goes by its path and its keys
    #[arg(long)]
    client: Option<Client>,
    /// Allow the new upstreams to this group; may be repeated
    #[arg(long, value_name = "GROUP", default_value = USERS)]
    group: Vec<String>,
    /// Add no rule that allows the new upstreams
    #[arg(long, conflicts_with = "group")]
    no_allow: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    match import(&args, global) {
        Err(error) if global.json => {
            print_json(&json!({ "ok": false, "error": describe(&error) }))?;
            Ok(ExitCode::FAILURE)
        }
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

fn import(args: &Args, global: &Global) -> miette::Result<()> {
    let path = &global.config;
    let outline = Outline::read(path)?;
    let keys = match config::load_config(path) {
        Ok(config) => config.auth.keys,
        Err(_) => KeysFile::open(path)
            .map(|file| file.keys)
            .unwrap_or_default(),
    };
    // Keeps another import from saving over this one.
    let _lock = (File::open(&outline.folder).and_then(|folder| folder.lock().map(|()| folder)))
        .into_diagnostic()
        .wrap_err_with(|| format!("can't lock {}", outline.folder.display()))?;
    let (config_file, policy_file) = (Saved::read(path)?, Saved::read(&outline.policy_file)?);
    let gateway = Gateway {
        config: config_file.text.clone(),
        policy: policy_file.text.clone(),
        outline,
        keys,
        groups: if args.no_allow {
            Vec::new()
        } else {
            args.group.clone()
        },
    };
    let mut import = Import::plan(&args.file, args.client, &gateway)?;
    let all_unset = import.try_on(path, &gateway)?;
    let unset = Vec::from_iter(
        all_unset
            .iter()
            .filter(|name| import.variables.contains(*name)),
    );
    if !args.dry_run {
        save(&import, &config_file, &policy_file)?;
    }
    if !import.names.is_empty() {
        let advice = advice(&import, &gateway, &all_unset);
        import.notes.extend(advice);
    }

    if global.json {
        return print_json(&json!({
            "ok": true,
            "written": !args.dry_run && (import.config != gateway.config || import.policy != gateway.policy),
            "client": import.client,
            "upstreams": import.names,
            "present": import.present,
            "rules": import.rules,
            "allowedGroups": gateway.groups,
            "unsetVariables": unset,
            "notes": import.notes,
            "suggestedSandboxes": import.sandboxes.json(),
        }));
    }
    let verb = if args.dry_run { "Would add" } else { "Added" };
    let mut lines = vec![format!(
        "Read {} as a file of {}.",
        args.file.display(),
        import.client
    )];
    lines.push(match import.names.is_empty() {
        true => "It has no new servers.".to_owned(),
        false => format!("{verb} to {}: {}", path.display(), import.names.join(", ")),
    });
    if !import.rules.is_empty() {
        let policy = shown(&policy_file.path);
        lines.push(format!(
            "{verb} rules to {policy}: {}",
            import.rules.join(", ")
        ));
    }
    lines.extend(import.notes.iter().map(|note| format!("  {note}")));
    lines.extend(import.sandboxes.lines());
    print(Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n"))
}

/// Who can use the new upstreams, and what still stands in their way.
fn advice(import: &Import, gateway: &Gateway, unset: &[String]) -> Vec<String> {
    let (groups, issuers) = (&gateway.groups, gateway.outline.oauth_issuers.len());
    let mut advice = vec![match groups.is_empty() {
        true => "no rule was added that allows the new upstreams".to_owned(),
        false => format!(
            "the new rules allow the group `{}` to use the new upstreams",
            groups.join("` or `")
        ),
    }];
    let mut held = gateway.keys.iter().flat_map(|key| &key.caller.groups);
    if !groups.is_empty() && issuers != 1 && !held.any(|group| groups.contains(group)) {
        advice.push(
            "no key is in that group: make one with `toolward key new`, or edit `who` in the rules"
                .to_owned(),
        );
    }
    if !groups.is_empty() && issuers > 1 {
        advice.push(
            "the rules are for API keys only: add your OAuth issuers to their `issuers`".to_owned(),
        );
    }
    if gateway.outline.folder.join("toolward.lock").exists() {
        advice.push(
            "the lock file withholds the new tools until you review them with `toolward pin`"
                .to_owned(),
        );
    }
    if !unset.is_empty() {
        advice.push(format!("the config needs variables that are not set here: {}; write `${{NAME:-}}` for one that may be empty", unset.join(", ")));
    }
    if !(import.variables.is_empty() && unset.is_empty()) {
        advice.push(
            "a running gateway that lacks a variable takes up no change to its files until it is restarted with it".to_owned(),
        );
    }
    advice
}

/// The policy goes first. It names upstreams that the old config lacks, so a running gateway refuses it
/// until the config follows. The other way round, an allow of `*/*` would expose hidden tools in between.
fn save(import: &Import, config: &Saved, policy: &Saved) -> miette::Result<()> {
    let (new_policy, new_config) = (
        policy.prepare(&import.policy)?,
        config.prepare(&import.config)?,
    );
    import.save_secrets(&config.path)?;
    policy.apply(new_policy)?;
    config.apply(new_config).inspect_err(|_| {
        config::replace(&policy.path, &format!("{}{}", policy.mark, policy.text)).ok();
    })
}

/// A file as its owner saved it.
struct Saved {
    path: PathBuf,
    /// Its byte-order mark, if it has one.
    mark: &'static str,
    text: String,
}

impl Saved {
    fn read(path: &Path) -> miette::Result<Self> {
        let text = config::read_text(path).into_diagnostic();
        let text = text.wrap_err_with(|| format!("can't read {}", shown(path)))?;
        let has_mark = fs::read_to_string(path).is_ok_and(|whole| whole.starts_with('\u{feff}'));
        Ok(Self {
            path: path.to_owned(),
            mark: if has_mark { "\u{feff}" } else { "" },
            text,
        })
    }

    /// `None` if the file has this text already.
    fn prepare(&self, text: &str) -> miette::Result<Option<Replacement>> {
        let prepare = || Replacement::prepare(&self.path, &format!("{}{text}", self.mark));
        self.report((text != self.text).then(prepare).transpose())
    }

    fn apply(&self, replacement: Option<Replacement>) -> miette::Result<()> {
        self.report(replacement.map_or(Ok(()), Replacement::apply))
    }

    fn report<T>(&self, outcome: std::io::Result<T>) -> miette::Result<T> {
        (outcome.into_diagnostic()).wrap_err_with(|| format!("can't write {}", shown(&self.path)))
    }
}
