//! `toolward key`: API keys, of which only the digests are kept.

use std::process::ExitCode;
use std::time::SystemTime;

use clap::Subcommand;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use miette::{Report, bail, miette};
use serde::Serialize;
use serde_json::{Value, json};
use toolward_policy::{Caller, Period};

use super::output::{note, print, print_json, table};
use super::{Global, Outcome};
use crate::app::key_id as id;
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
    /// Make a key like an old one, and have the old one expire
    Rotate(Rotation),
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

#[derive(clap::Args)]
struct Rotation {
    /// A subject, or an id from `key list`
    #[arg(value_name = "SUBJECT_OR_ID")]
    which: String,
    /// How long the old key goes on working
    #[arg(long = "grace", value_name = "TIME", default_value = "24h", value_parser = from_now)]
    grace_ends: Timestamp,
    /// When the new key expires, as for `key new` [default: when the old one would have]
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<String>,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    match args.action {
        Action::New(wanted) => new(wanted, global),
        Action::Rotate(rotation) => rotate(rotation, global),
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
        issuer: Caller::KEY_ISSUER.to_owned(),
        subject,
        groups,
        scopes,
        tenant,
        ..Caller::default()
    };
    let file = KeysFile::open(&global.config)?;
    let name = shown(&file.path);
    let is_unlike_others = file.keys.iter().any(|key| {
        let other = &key.caller;
        other.subject == holder.subject
            && !key.expired(SystemTime::now())
            && !other.has_confirming_key()
            && !holder.has_confirming_key()
            && (&other.groups, &other.scopes, &other.tenant)
                != (&holder.groups, &holder.scopes, &holder.tenant)
    });
    let key = file.issue(&holder, expires.as_deref())?;
    if is_unlike_others {
        note(format!(
            "warning: {} has a key with other groups, scopes or tenant; `toolward key rotate` keeps those",
            holder.subject
        ));
    }
    show_new(&key, &holder, &name, json!({}), global)
}

fn rotate(rotation: Rotation, global: &Global) -> miette::Result<()> {
    let (which, now) = (&rotation.which, SystemTime::now());
    let file = KeysFile::open(&global.config)?;
    let name = shown(&file.path);
    check_not_in_config(&file, which, global)?;
    let named = file.keys.iter().filter(|key| is_named(key, which));
    // A key for confirming is a second one beside its subject's own, and is meant only if it is alone.
    let only_confirms = named.clone().all(|key| key.caller.has_confirming_key());
    let is_meant =
        |key: &Key| is_named(key, which) && key.caller.has_confirming_key() == only_confirms;
    let (mut old, left): (Vec<_>, Vec<_>) = named.cloned().partition(is_meant);
    if old.iter().any(|key| !key.expired(now)) {
        old.retain(|key| !key.expired(now));
    }
    let longest_lived = (old.iter()).max_by_key(|key| (key.expires.is_none(), key.expires));
    let model = longest_lived.ok_or_else(|| no_such_key(&name))?;
    let holder = &model.caller;
    if old.iter().any(|key| key.caller != *holder) {
        bail!(
            help = "name one by its id from `toolward key list`",
            "the keys of `{which}` differ in their groups, scopes or tenant"
        );
    }
    if model.expired(now) && rotation.expires.is_none() {
        bail!(
            help = "say how long the new key lasts, as in `--expires 90d`",
            "this key of `{}` has expired",
            holder.subject
        );
    }
    let inherited = expiry_of(model).map(|moment| moment.to_string());
    let (expires, ends) = (rotation.expires.or(inherited), rotation.grace_ends);
    // The grace never makes a key last longer.
    let is_retired = |key: &Key| is_meant(key) && expiry_of(key).is_none_or(|own| own > ends);
    let key = file.issue_and_retire(holder, expires.as_deref(), is_retired, &ends.to_string())?;

    let mut replaced = Vec::new();
    for key in &old {
        let (id, expires) = (id(&key.digest), expiry_of(key).unwrap_or(ends).min(ends));
        if !global.json {
            note(format!("The old key, {id}, works until {expires}."));
        }
        replaced.push(json!({ "id": id, "expires": expires }));
    }
    if let Some(expires) = expires.as_ref().filter(|_| !global.json) {
        note(format!("The new key expires: {expires}."));
    }
    let left = left.iter().filter(|key| !key.expired(now));
    let left = Vec::from_iter(left.map(|key| id(&key.digest)));
    for id in left.iter().filter(|_| !global.json) {
        note(format!(
            "The key for confirming, {id}, was left as it is. `toolward key rotate {id}` replaces it."
        ));
    }
    let mut more = json!({ "expires": expires, "replaces": replaced });
    if !left.is_empty() {
        more["left"] = json!(left);
    }
    show_new(&key, holder, &name, more, global)
}

/// `report` has what else `--json` says of the key.
fn show_new(
    key: &str,
    holder: &Caller,
    file_name: &str,
    mut report: Value,
    global: &Global,
) -> miette::Result<()> {
    warn_unless_it_loads(global);
    let (id, subject) = (id(&config::key_digest(key)), &holder.subject);
    if global.json {
        (report["id"], report["subject"], report["key"]) = (json!(id), json!(subject), json!(key));
        return print_json(&report);
    }
    note(format!(
        "Key {id}, for {subject}, is shown only now: {file_name} holds its digest."
    ));
    if holder.has_confirming_key() {
        note(
            "It is for confirming calls in a browser. Keep it in a password manager, and out of every client.",
        );
    }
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
        expires: expiry_of(key),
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
    let named = |key: &Key| is_named(key, which);
    let file = KeysFile::open(&global.config)?;
    let name = shown(&file.path);
    let revoked: Vec<_> = file
        .keys
        .iter()
        .filter(|key| named(key))
        .map(|key| id(&key.digest))
        .collect();
    let not_in_config = check_not_in_config(&file, which, global);
    if !revoked.is_empty() {
        file.remove(named)?;
        match global.json {
            true => print_json(&json!({ "revoked": revoked })),
            false => print(format!("Revoked {}.", revoked.join(", "))),
        }?;
    }
    not_in_config?;
    if revoked.is_empty() {
        return Err(no_such_key(&name));
    }
    Ok(())
}

fn is_named(key: &Key, which: &str) -> bool {
    key.caller.subject == which || id(&key.digest) == which
}

fn check_not_in_config(file: &KeysFile, which: &str, global: &Global) -> miette::Result<()> {
    if file.subjects_in_config.iter().any(|held| held == which) {
        let config = global.config.display();
        bail!(
            help = "edit or remove its entry in `auth.keys`",
            "`{which}` has a key in {config} itself"
        );
    }
    Ok(())
}

/// The error doesn't quote what was asked for, in case that is a key itself.
fn no_such_key(file_name: &str) -> Report {
    let help = "`toolward key list` shows both; a key under `auth.keys` is changed by hand";
    miette!(help = help, "no key in {file_name} has that subject or id")
}

fn expiry_of(key: &Key) -> Option<Timestamp> {
    key.expires?.try_into().ok()
}

/// A reload is whole or not at all, so a broken policy keeps a new key from working.
fn warn_unless_it_loads(global: &Global) {
    if let Err(error) = config::load(&global.config) {
        note(format!(
            "warning: a running gateway takes this up only if all its files load, and here they don't: {}",
            config::describe(&error)
        ));
    }
}

fn word(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        text if text.contains(char::is_control) => Err("it holds a control character"),
        text => Ok(text.to_owned()),
    }
}

/// The moment that is this long from now. It is rounded up to a second, unless it is now.
fn from_now(text: &str) -> Result<Timestamp, String> {
    let Period(lasts) = text.parse()?;
    let mode = match lasts.is_zero() {
        true => RoundMode::Floor,
        false => RoundMode::Ceil,
    };
    let to_second = TimestampRound::new().smallest(Unit::Second).mode(mode);
    (Timestamp::now().checked_add(lasts))
        .and_then(|moment| moment.round(to_second))
        .map_err(|error| error.to_string())
}

fn expiry(text: &str) -> Result<String, String> {
    if let Ok(moment) = from_now(text) {
        return Ok(moment.to_string());
    }
    match config::expiry(text) {
        Ok(_) => Ok(text.to_owned()),
        Err((_, fix)) => Err(format!("{fix}, or a length of time: `90d`")),
    }
}
