//! The files and folders that a server's arguments and variables name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Started;
use super::known::Known;
use crate::text::printable;

/// These say where things are, and not what the server works on.
const SKIPPED_VARIABLES: [&str; 6] = [
    "CLAUDE_PROJECT_DIR",
    "HOME",
    "PATH",
    "PWD",
    "SHELL",
    "TMPDIR",
];
/// Every confined child has what it needs of these.
const SYSTEM: [&str; 6] = ["/bin", "/dev", "/lib", "/proc", "/sys", "/usr"];
const SCRIPTS: [&str; 6] = ["cjs", "js", "mjs", "mts", "py", "ts"];
const FILE_URLS: [&str; 2] = ["file://", "sqlite:///"];

/// Only paths that exist, so that a secret which merely looks like a path is never shown. `folder` is the config's.
pub(super) fn named(started: &Started<'_>, known: &Known, folder: &Path) -> BTreeSet<PathBuf> {
    let cwd = started.cwd.as_deref().unwrap_or(folder);
    let mut paths = BTreeSet::new();
    for (name, value) in started.values() {
        let texts = match name {
            _ if SKIPPED_VARIABLES.contains(&name) => Vec::new(),
            _ if name.ends_with("PATH") && path(value, cwd, known).is_none() => {
                value.split(':').collect()
            }
            _ => vec![value],
        };
        paths.extend(texts.into_iter().filter_map(|text| path(text, cwd, known)));
    }
    paths.extend(
        started
            .cwd
            .clone()
            .filter(|it| known.uses_cwd && it.is_dir()),
    );
    paths.retain(|path| !SYSTEM.iter().any(|system| path.starts_with(system)));
    paths
}

fn path(text: &str, cwd: &Path, known: &Known) -> Option<PathBuf> {
    let in_url = FILE_URLS.iter().find_map(|start| text.strip_prefix(start));
    let text = Some(in_url.unwrap_or(text)).filter(|text| !text.is_empty())?;
    let path = match Path::new(text).strip_prefix("~") {
        Ok(rest) => std::env::home_dir()?.join(rest),
        Err(_) => cwd.join(text),
    };
    let path = PathBuf::from_iter(path.components());
    // A server writes a file of data by way of a journal or a draft beside it, and may have yet to make it.
    let is_data = |end: &str| matches!(end, "db" | "json" | "jsonl" | "sqlite" | "sqlite3");
    let is_data = path
        .extension()
        .and_then(|it| it.to_str())
        .is_some_and(is_data);
    // A script imports the files beside it.
    let is_script = path
        .extension()
        .is_some_and(|end| SCRIPTS.iter().any(|it| end == *it));
    let folder = path
        .parent()
        .filter(|it| Some(*it) != std::env::home_dir().as_deref());
    match known.writes && !path.is_dir() {
        false if is_script && path.is_file() => Some(folder.unwrap_or(&path).to_owned()),
        true => path
            .parent()
            .filter(|it| is_data && it.is_dir())
            .map(Path::to_owned),
        false => path.exists().then_some(path),
    }
}

/// Whether the file `~/…` exists.
pub(super) fn is_in_home(path: &str) -> bool {
    std::env::home_dir().is_some_and(|home| home.join(path.trim_start_matches("~/")).is_file())
}

/// As the config has to spell it, if it can.
pub(super) fn written(path: &Path) -> Option<String> {
    let is_plain = |text: &&str| !text.contains('*') && printable(text) == *text;
    Some(path.to_str().filter(is_plain)?.replace("${", "$${"))
}

/// With no links, though the end of `path` may not exist yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let resolve = |above: &Path| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    };
    let found = path.ancestors().find_map(resolve);
    found.map_or_else(|| path.to_owned(), |it| it.components().collect())
}
