//! `toolward key`: API keys, of which only the digests are kept.

use std::process::ExitCode;
use std::time::SystemTime;

use clap::Subcommand;
use jiff::Timestamp;
use miette::{bail, miette};
use serde::Serialize;
use serde_json::json;
use toolward_policy::{Caller, Period};

use super::output::{note, print, print_json, table};
use super::{Global, Outcome};
use crate::config::{self, Key, KeysFile, shown};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a key and print it, this once
    New(NewKey),
    /// Show who holds keys
    List,
    /// Remove a key, or all of a subject's
    Revoke {
        /// A subject, or an id from `key list`
        #[arg(value_name = "SUBJECT_OR_ID")]
        which: String,
    },
}

#[derive(clap::Args)]
struct NewKey {
    /// Who will hold it
    #[arg(value_parser = word)]
    subject: String,
    /// A group that the holder is in; may be repeated
    #[arg(long = "group", value_name = "GROUP", value_delimiter = ',', value_parser = word)]
    groups: Vec<String>,
    /// A scope that the holder has; may be repeated
    #[arg(long = "scope", value_name = "SCOPE", value_delimiter = ',', value_parser = word)]
    scopes: Vec<String>,
    /// The holder's tenant
    #[arg(long, value_parser = word)]
    tenant: Option<String>,
    /// Its last day (2027-06-30), an RFC 3339 time, or how long it lasts (90d)
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<String>,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    match args.action {
        Action::New(wanted) => new(wanted, global),
        Action::List => list(global),
        Action::Revoke { which } => revoke(&which, global),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn new(wanted: NewKey, global: &Global) -> miette::Result<()> {
    let NewKey {
        subject,
        groups,
        scopes,
        tenant,
        expires,
    } = wanted;
    let holder = Caller {
        subject,
        groups,
        scopes,
        tenant,
        ..Caller::default()
    };
    let file = KeysFile::open(&global.config)?;
    let name = shown(&file.path);
    let key = file.issue(&holder, expires.as_deref())?;
    warn_unless_it_loads(global);
    let id = id(&config::key_digest(&key));
    if global.json {
        return print_json(&json!({ "id": id, "subject": holder.subject, "key": key }));
    }
    note(format!(
        "Key {id}, for {}, is shown only now: {name} holds its digest.",
        holder.subject
    ));
    print(key)
}

fn list(global: &Global) -> miette::Result<()> {
    #[derive(Serialize)]
    struct Listed<'a> {
        id: String,
        #[serde(flatten)]
        caller: &'a Caller,
        expires: Option<Timestamp>,
        expired: bool,
    }
    let config = config::load_config(&global.config)?;
    let keys = config.auth.keys.iter().map(|key| Listed {
        id: id(&key.digest),
        caller: &key.caller,
        expires: key.expires.and_then(|moment| moment.try_into().ok()),
        expired: key.expired(SystemTime::now()),
    });
    if global.json {
        return print_json(&json!({ "keys": keys.collect::<Vec<_>>() }));
    }
    let rows = keys.map(
        |Listed {
             id,
             caller,
             expires,
             expired,
         }| {
            let expires = expires.map_or("never".to_owned(), |moment| format!("{moment:.0}"));
            [
                id,
                caller.subject.clone(),
                caller.tenant.clone().unwrap_or_default(),
                caller.groups.join(","),
                caller.scopes.join(","),
                if expired {
                    format!("{expires} (expired)")
                } else {
                    expires
                },
            ]
        },
    );
    print(table(
        ["ID", "SUBJECT", "TENANT", "GROUPS", "SCOPES", "EXPIRES"],
        rows,
    ))
}

fn revoke(which: &str, global: &Global) -> miette::Result<()> {
    let named = |key: &Key| key.caller.subject == which || id(&key.digest) == which;
    let file = KeysFile::open(&global.config)?;
    let name = shown(&file.path);
    let revoked: Vec<_> = file
        .keys
        .iter()
        .filter(|key| named(key))
        .map(|key| id(&key.digest))
        .collect();
    let still_holds_one = file
        .subjects_in_config
        .iter()
        .any(|subject| subject == which);
    if !revoked.is_empty() {
        file.remove(named)?;
        warn_unless_it_loads(global);
        match global.json {
            true => print_json(&json!({ "revoked": revoked })),
            false => print(format!("Revoked {}.", revoked.join(", "))),
        }?;
    }
    if still_holds_one {
        let config = global.config.display();
        bail!(
            help = "remove its entry from `auth.keys`",
            "`{which}` has a key in {config} itself"
        );
    }
    if revoked.is_empty() {
        // The error doesn't quote `which`, in case it is a key itself.
        let help = "`toolward key list` shows both; a key under `auth.keys` is removed by hand";
        return Err(miette!(
            help = help,
            "no key in {name} has that subject or id"
        ));
    }
    Ok(())
}

/// A reload is whole or not at all, so a broken policy would keep a revoked key working.
fn warn_unless_it_loads(global: &Global) {
    if let Err(error) = config::load(&global.config) {
        note(format!(
            "warning: a running gateway takes this up only if all its files load, and here they don't: {}",
            config::describe(&error)
        ));
    }
}

fn id(digest: &[u8; 32]) -> String {
    hex::encode(&digest[..6])
}

fn word(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        text if text.contains(char::is_control) => Err("it holds a control character"),
        text => Ok(text.to_owned()),
    }
}

fn expiry(text: &str) -> Result<String, String> {
    if let Ok(Period(lasts)) = text.parse() {
        let moment = Timestamp::now()
            .checked_add(lasts)
            .map_err(|error| error.to_string())?;
        return Ok(format!("{moment:.0}"));
    }
    match config::expiry(text) {
        Ok(_) => Ok(text.to_owned()),
        Err((_, fix)) => Err(format!("{fix}, or a length of time: `90d`")),
    }
}
