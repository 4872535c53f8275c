//! Tells which values are secret, and keeps those in files beside the config.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown};
use std::path::Path;

use toolward_policy::scrub_text;

use crate::config;

pub(super) use crate::config::SECRETS;

/// Writes each file that isn't there yet. The files get the config's owner, so that the gateway can
/// read them after root has run the import.
pub(super) fn save(config: &Path, secrets: &[(String, String)]) -> io::Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    let owner = fs::metadata(config)?;
    let give = |path: &Path| drop(chown(path, Some(owner.uid()), Some(owner.gid())));
    let folder = config.with_file_name(SECRETS);
    if !folder.exists() {
        fs::create_dir(&folder)?;
        give(&folder);
    }
    // The folder may be older than the import, with a list that leaves the new files out.
    let ignore = folder.join(".gitignore");
    let mut listed = match config::read_text(&ignore) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        listed => listed?,
    };
    if !listed.lines().any(|line| line.trim_end() == "*") {
        if !listed.is_empty() && !listed.ends_with('\n') {
            listed.push('\n');
        }
        config::replace(&ignore, &(listed + "*\n"))?;
        give(&ignore);
    }
    for (name, text) in secrets {
        let path = config.with_file_name(name);
        if !path.exists() {
            let mut options = OpenOptions::new();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            give(&path);
        }
    }
    Ok(())
}

/// Errs towards yes, since a harmless value works from a file just as well.
pub(super) fn names_a_secret(name: &str) -> bool {
    const PARTS: [&str; 14] = [
        "key", "token", "secret", "pass", "pwd", "auth", "cred", "private", "session", "cookie",
        "bearer", "webhook", "conn", "header",
    ];
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    PARTS.iter().any(|part| name.contains(part))
        || words.any(|word| matches!(word, "pat" | "pw" | "pin" | "dsn" | "jwt" | "sig"))
}

pub(super) fn looks_secret(text: &str) -> bool {
    let is_random = |word: &str| {
        let has = |kind: fn(&u8) -> bool| word.as_bytes().iter().any(kind);
        word.len() >= 16 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
    };
    let is_uuid = |word: &str| word.len() == 36 && word.split('-').count() == 5;
    let in_url = text
        .split_once("://")
        .is_some_and(|(_, rest)| rest.contains(['@', '?']));
    // `user=me;password=…`, or JSON.
    let in_pairs = text.contains(['=', '{']) && names_a_secret(text);
    in_url
        || in_pairs
        || text.contains("${") && text.contains(":-")
        || text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_random)
        || text
            .split(|c: char| !c.is_ascii_hexdigit() && c != '-')
            .any(is_uuid)
        || scrub_text(text) != text
}

/// For text after a variable: the password in `${USER}:sesame@db`, or the query in `${BASE}?k=sesame`.
pub(super) fn is_secret_end_of_url(text: &str) -> bool {
    let password = text.strip_prefix(':').and_then(|rest| rest.split_once('@'));
    let value = (text.split_once(['?', '&'])).and_then(|(_, query)| query.split_once('='));
    password.is_some_and(|(password, _)| !password.is_empty())
        || value.is_some_and(|(_, value)| !value.is_empty())
}

/// A word of letters and digits, such as `hunter2`.
pub(super) fn may_be_password(text: &str) -> bool {
    text.len() >= 6
        && text.contains(|c: char| c.is_ascii_digit())
        && text.contains(char::is_alphabetic)
        && !text.contains(['/', '-', '.', ' '])
}
