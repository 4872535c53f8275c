//! The paths that servers and file systems may take a text for.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memrchr, memrchr2};
use percent_encoding::percent_decode_str;
use url::Url;

use super::{Root, is_drive};
use crate::condition::{Budget, EvaluationError};

/// In bytes. File systems stop at 255 characters, and object stores at 1,024 bytes.
const LONGEST_NAME: usize = 1024;
const LONGEST_NAME_WITH_A_LINE_BREAK: usize = 255;
/// Windows takes 32,767 characters.
const LONGEST_PATH: usize = 3 * 32_767;
const MOST_DECODINGS: usize = 3;
/// Looking for one byte is this much faster than other reading.
const SEARCH_SPEED: usize = 16;
const TIDYINGS: [fn(&str) -> &str; 2] = [|name| name, as_windows_reads];

/// Each distinct reading. `None` is one that is too long to name a file.
pub(super) fn of(text: &str, budget: &mut Budget) -> Result<Vec<Option<String>>, EvaluationError> {
    let mut readings = Vec::new();
    for spelling in decoded(text, budget)? {
        budget.read(spelling.len() / SEARCH_SPEED)?;
        let has_backslash = memchr(b'\\', spelling.as_bytes()).is_some();
        for text in parts(&spelling) {
            let on_drive = text.get(..2).is_some_and(is_drive) && text[2..].starts_with('\\');
            let separators: &[bool] = match has_backslash {
                true if on_drive => &[true],
                true => &[false, true],
                false => &[false],
            };
            for &backslashes in separators {
                for tidy in TIDYINGS {
                    match resolve(text, backslashes, tidy, budget)? {
                        Some(paths) => readings.extend(paths.into_iter().map(Some)),
                        None => readings.push(None),
                    }
                }
            }
        }
    }
    readings.sort_unstable();
    readings.dedup();
    Ok(readings)
}

/// The text as it is, as a `file:` URI's path, and with its percent-encoding undone.
fn decoded<'t>(text: &'t str, budget: &mut Budget) -> Result<Vec<Cow<'t, str>>, EvaluationError> {
    let mut spellings = vec![Cow::Borrowed(text)];
    // A URL parser skips control characters.
    let uri = unquoted(text).trim_start_matches(|c| c <= ' ');
    let scheme = uri.bytes().filter(|byte| !byte.is_ascii_control()).take(5);
    if scheme.map(|byte| byte.to_ascii_lowercase()).eq(*b"file:") {
        budget.read(4 * uri.len())?;
        spellings.extend(Url::parse(uri).map(|url| url.path().to_owned().into()));
        let rest = uri.split_once(':').map_or(uri, |(_, rest)| rest);
        spellings.push(rest.strip_prefix("//").unwrap_or(rest).into());
    }
    let mut done = 0;
    for _ in 0..MOST_DECODINGS {
        for at in std::mem::replace(&mut done, spellings.len())..done {
            let encoded = &spellings[at];
            if memchr(b'%', encoded.as_bytes()).is_some() {
                budget.read(encoded.len())?;
                if let Cow::Owned(plain) = percent_decode_str(encoded).decode_utf8_lossy() {
                    spellings.push(plain.into());
                }
            }
        }
    }
    Ok(spellings)
}

/// The text, and what is left when a server trims it, C ends it at a NUL, or Windows reads `C:name`.
fn parts(text: &str) -> Vec<&str> {
    let cuts: [fn(&str) -> &str; 3] = [
        |text| memchr(0, text.as_bytes()).map_or(text, |at| &text[..at]),
        unquoted,
        |text| match text.split_at_checked(2) {
            Some((drive, rest)) if is_drive(drive) && !rest.starts_with(['/', '\\']) => rest,
            _ => text,
        },
    ];
    let mut parts = vec![text];
    for cut in cuts {
        for at in 0..parts.len() {
            let part = cut(parts[at]);
            if part.len() < parts[at].len() {
                parts.push(part);
            }
        }
    }
    parts
}

/// The MCP project's own filesystem server takes spaces and quotes off both ends.
fn unquoted(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}

/// Without the `:stream` and the last dots and spaces that Windows drops, or Java's `;parameters`.
fn as_windows_reads(name: &str) -> &str {
    if is_drive(name) || has_line_break(name) {
        return name;
    }
    let bare = memchr2(b':', b';', name.as_bytes()).map_or(name, |at| &name[..at]);
    match bare.trim_end_matches(['.', ' ']) {
        "" if bare.starts_with("..") => "..",
        trimmed => trimmed,
    }
}

fn has_line_break(name: &str) -> bool {
    memchr(b'\n', name.as_bytes()).is_some()
}

/// The path with no empty names, `.` or `..`, and then what is sure of it if it has `..` or starts
/// with a variable. It goes from the end, so that a file's contents are soon found to be no path.
fn resolve(
    text: &str,
    backslashes: bool,
    tidy: fn(&str) -> &str,
    budget: &mut Budget,
) -> Result<Option<Vec<String>>, EvaluationError> {
    let (mut names, mut length, mut ups, mut sure_names) = (Vec::new(), 0, 0_usize, None);
    let (mut rest, mut root) = (Some(text), Root::Current);
    while let Some(unread) = rest {
        let separator = match backslashes {
            true => memrchr2(b'/', b'\\', unread.as_bytes()),
            false => memrchr(b'/', unread.as_bytes()),
        };
        let written = &unread[separator.map_or(0, |at| at + 1)..];
        rest = separator.map(|at| &unread[..at]);
        budget.read(written.len() / SEARCH_SPEED)?;
        let leads = rest.is_none() && written.len() < text.len();
        let longest = match has_line_break(written) {
            true => LONGEST_NAME_WITH_A_LINE_BREAK,
            false => LONGEST_NAME,
        };
        match tidy(written) {
            "" if leads && written.is_empty() => root = Root::Top,
            "~" if rest.is_none() => root = Root::Home,
            drive if leads && is_drive(drive) => {
                root = Root::Top;
                names.push(drive);
            }
            "" | "." => {}
            ".." => {
                ups += 1;
                sure_names.get_or_insert(names.len());
            }
            _ if ups > 0 => ups -= 1,
            name if name.len() > longest || length > LONGEST_PATH => return Ok(None),
            name => {
                if leads && name.starts_with(['~', '$', '%']) {
                    sure_names.get_or_insert(names.len());
                }
                length += 1 + name.len();
                names.push(name);
            }
        }
    }
    if ups > 0 && root != Root::Top {
        root = Root::Unknown;
    }
    budget.read(length)?;
    let write = |root: Root, names: &[&str]| {
        let names = names.iter().rev().flat_map(|name| ["/", name]);
        names.fold(String::from(root.mark()), |path, part| path + part)
    };
    let mut paths = vec![write(root, &names)];
    // After a symbolic link, `..` doesn't lead where it seems to.
    paths.extend(sure_names.map(|count| write(Root::Unknown, &names[..count])));
    Ok(Some(paths))
}
