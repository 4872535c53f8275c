//! `path.under(folder)` and `url.hostIn(hosts)`.
//!
//! Where the answer depends on who resolves the path or parses the URL, both functions give an
//! evaluation error. So they fail closed in an allow and in a deny, negated or not.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::EvaluationError;

#[derive(Clone, Copy)]
pub(super) struct Test {
    /// Whether the path lies under the folder, or the URL has the host.
    pub(super) apply: fn(&str, &str) -> Result<bool, EvaluationError>,
    /// Checks that a folder or host that the policy's author wrote is well formed.
    pub(super) check: fn(&str) -> Result<(), EvaluationError>,
}

pub(super) const PATH: Test = Test {
    apply: is_under,
    check: |folder| segments(folder).map(drop),
};
pub(super) const HOST: Test = Test {
    apply: has_host,
    check: |host| listed_host(host).map(drop),
};

fn is_under(path: &str, folder: &str) -> Result<bool, EvaluationError> {
    if root(path) != root(folder) {
        return Err(error(
            "the path and the folder don't start from the same root",
        ));
    }
    let (path, folder) = (segments(path)?, segments(folder)?);
    let alike =
        |(a, b): (&&str, &&str)| toolward_protocol::same_but_for_case(&loosely(a), &loosely(b));
    if !path.starts_with(&folder)
        && path.len() >= folder.len()
        && path.iter().zip(&folder).all(alike)
    {
        return Err(error("the path may be another spelling of the folder"));
    }
    Ok(path.starts_with(&folder))
}

/// A name as some server reads it: decoded, without Java's `;parameters`, and without the
/// `:stream` and the last dots and spaces that Windows drops.
fn loosely(name: &str) -> String {
    let decoded = percent_decode_str(name).decode_utf8_lossy();
    let bare = decoded.split([';', ':']).next().unwrap_or_default();
    bare.trim_end_matches(['.', ' ']).to_owned()
}

#[derive(PartialEq)]
enum Root {
    Slash,
    Drive,
    Home,
    Relative,
}

fn root(path: &str) -> Root {
    match path.as_bytes() {
        [b'/', ..] => Root::Slash,
        [b'~', ..] => Root::Home,
        [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic() => Root::Drive,
        _ => Root::Relative,
    }
}

fn segments(path: &str) -> Result<Vec<&str>, EvaluationError> {
    let lower = path.to_ascii_lowercase();
    let encoded = ["%2e", "%2f", "%5c", "%25", "://"]
        .iter()
        .any(|code| lower.contains(code));
    let backslash = path.contains('\\') && root(path) != Root::Drive;
    if encoded || backslash || path.contains(char::is_control) || path.trim() != path {
        return Err(error(
            "the path has characters that servers read differently",
        ));
    }
    let segments: Vec<&str> = path
        .split(['/', '\\'])
        .filter(|name| !matches!(*name, "" | "."))
        .collect();
    // After a symbolic link, `..` doesn't lead where it seems to.
    if segments
        .iter()
        .any(|name| name.starts_with("..") && loosely(name).is_empty())
    {
        return Err(error("the path has a `..` segment"));
    }
    Ok(segments)
}

fn has_host(url: &str, listed: &str) -> Result<bool, EvaluationError> {
    let unclear = || error("it is not a plain http or https URL");
    let parsed = Url::parse(url).map_err(|_| unclear())?;
    let (_, rest) = url
        .split_once("://")
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(parsed.scheme()))
        .ok_or_else(unclear)?;
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let odd = |c: char| c.is_whitespace() || matches!(c, '@' | '\\' | '%');
    let web = matches!(parsed.scheme(), "http" | "https" | "ws" | "wss");
    if !web || authority.is_empty() || authority.contains(odd) || url.contains(char::is_control) {
        return Err(unclear());
    }
    let host = canonical(parsed.host().ok_or_else(unclear)?.to_owned());
    Ok(match listed_host(listed)? {
        (false, listed) => host == listed,
        (true, parent) => host
            .strip_suffix(&parent)
            .is_some_and(|labels| labels.ends_with('.')),
    })
}

/// Whether `listed` stands for the subdomains of a host, and that host.
fn listed_host(listed: &str) -> Result<(bool, String), EvaluationError> {
    let parent = listed.strip_prefix("*.");
    match Host::parse(parent.unwrap_or(listed)) {
        Ok(host) if !host.to_string().contains('*') => Ok((parent.is_some(), canonical(host))),
        _ => Err(error(
            "a host is written as `example.com` or `*.example.com`, with no scheme or port",
        )),
    }
}

fn canonical(host: Host) -> String {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').to_owned(),
        Host::Ipv4(address) => address.to_string(),
        Host::Ipv6(address) => address.to_canonical().to_string(),
    }
}

fn error(cause: &str) -> EvaluationError {
    EvaluationError::Failed(cause.into())
}
