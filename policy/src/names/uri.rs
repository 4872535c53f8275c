//! Resource URIs. One resource has many spellings, and servers disagree on which are the same.
//!
//! So a URI gets one exact form, which an allow has to match, and some loose forms, any of which is
//! enough for a deny. A URI whose meaning depends on who resolves it is refused.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::Url;

/// Why a URI can't be matched safely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadUri {
    #[error("the URI has a `.` or `..` segment")]
    DotSegment,
    #[error("the URI has a control character, or a space at one end")]
    Invisible,
    #[error("the URI's percent-encoding is not UTF-8, or is nested too deeply")]
    Encoding,
    #[error("the URI's host is not valid, or has a user name before it")]
    Host,
    #[error("the URI is longer than {MAX_LEN} bytes")]
    TooLong,
}

const MAX_LEN: usize = 16 * 1024;

/// The form in which a URI is matched: scheme and web host in lower case, no default port,
/// percent-encoding decoded. This form is for comparing, not for sending.
pub fn normalize_uri(uri: &str) -> Result<Cow<'_, str>, BadUri> {
    let (exact, _) = read(uri)?;
    Ok(if exact == uri {
        Cow::Borrowed(uri)
    } else {
        Cow::Owned(exact)
    })
}

pub(super) struct Readings {
    /// The exact form without its query and fragment, which many servers ignore.
    pub(super) path: String,
    /// A web URI's host and port.
    pub(super) authority: Option<String>,
    pub(super) loose: Vec<String>,
}

pub(super) fn read(uri: &str) -> Result<(String, Readings), BadUri> {
    if uri.len() > MAX_LEN {
        return Err(BadUri::TooLong);
    }
    // Check before parsing, which would resolve dot segments and drop tabs.
    refuse_ambiguous(&decode_fully(uri)?)?;
    let uri = canonical(uri)?;
    let path = without_query(&uri);
    let mut loose = vec![loosen(&uri)?, loosen(path)?];
    // A server that decodes before it splits finds the query elsewhere.
    loose.push(without_query(&loose[0]).to_owned());
    // Many servers take a file URI's path and never look at its host.
    if let Some((_, path)) = uri
        .strip_prefix("file://")
        .and_then(|rest| rest.split_once('/'))
    {
        let local = loosen(&format!("file:///{path}"))?;
        loose.extend([without_query(&local).to_owned(), local]);
    }
    // `dir` and `dir/` are one folder, and some servers read `file/` as `file`.
    for form in loose.clone() {
        loose.push(
            form.strip_suffix('/')
                .map_or_else(|| format!("{form}/"), str::to_owned),
        );
    }
    loose.sort_unstable();
    loose.dedup();
    let authority = web_authority(&uri).map(str::to_owned);
    let readings = Readings {
        path: decode(path)?.into_owned(),
        authority,
        loose,
    };
    Ok((decode(&uri)?.into_owned(), readings))
}

/// A pattern's text in the exact form.
pub(super) fn exact_pattern(pattern: &str) -> Result<String, BadUri> {
    Ok(decode(&canonical_pattern(pattern)?)?.into_owned())
}

/// A pattern's text in the loose form.
pub(super) fn loose_pattern(pattern: &str) -> Result<String, BadUri> {
    loosen(&canonical_pattern(pattern)?)
}

fn canonical_pattern(pattern: &str) -> Result<String, BadUri> {
    refuse_ambiguous(&decode_fully(pattern)?)?;
    let Some((scheme, rest)) = pattern.split_once("://") else {
        return canonical(pattern);
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    match (authority.contains('*'), is_web(scheme)) {
        (false, _) => canonical(pattern),
        (true, true) => Ok(format!("{scheme}://{authority}").to_lowercase() + path),
        (true, false) => Ok(format!("{}://{rest}", scheme.to_ascii_lowercase())),
    }
}

pub(super) fn web_authority(uri: &str) -> Option<&str> {
    let (scheme, rest) = uri.split_once("://")?;
    rest.split('/').next().filter(|_| is_web(scheme))
}

fn is_web(scheme: &str) -> bool {
    ["http", "https", "ws", "wss", "ftp"]
        .iter()
        .any(|web| scheme.eq_ignore_ascii_case(web))
}

fn canonical(uri: &str) -> Result<String, BadUri> {
    let Some((scheme, rest)) = uri
        .split_once(':')
        .filter(|(scheme, _)| !scheme.contains('/'))
    else {
        return Ok(uri.to_owned());
    };
    // In other schemes, what looks like a host is often a file's name, and its case matters.
    if !is_web(scheme) && !scheme.eq_ignore_ascii_case("file") {
        return Ok(format!("{}:{rest}", scheme.to_ascii_lowercase()));
    }
    let mut url = Url::parse(uri).map_err(|_| BadUri::Host)?;
    // Parsers disagree on whether a backslash ends the host.
    let backslash = is_web(scheme) && without_query(rest).contains('\\');
    if backslash || !url.username().is_empty() || url.password().is_some() {
        return Err(BadUri::Host);
    }
    if let Some(host) = url
        .domain()
        .and_then(|host| host.strip_suffix('.'))
        .map(str::to_owned)
    {
        url.set_host(Some(&host)).map_err(|_| BadUri::Host)?;
    }
    Ok(url.into())
}

fn refuse_ambiguous(decoded: &str) -> Result<(), BadUri> {
    if decoded.contains(char::is_control) || decoded.trim() != decoded {
        return Err(BadUri::Invisible);
    }
    let rest = decoded.split_once(':').map_or(decoded, |(_, rest)| rest);
    let segments = [decoded, rest]
        .into_iter()
        .flat_map(|text| text.split(['/', '\\', '?', '#']));
    // Java servers drop `;parameters` from a segment, and Windows drops trailing spaces.
    let mut names = segments.filter_map(|segment| segment.split(';').next());
    if names.any(|name| matches!(name.trim_end(), "." | "..")) {
        return Err(BadUri::DotSegment);
    }
    Ok(())
}

/// Folds the differences that some server or file system ignores: case, encoding, and kinds and
/// runs of slashes.
fn loosen(uri: &str) -> Result<String, BadUri> {
    let mut loose = String::with_capacity(uri.len());
    for character in decode_fully(uri)?.chars().flat_map(char::to_lowercase) {
        match character {
            '/' | '\\' if loose.ends_with('/') => {}
            '\\' => loose.push('/'),
            other => loose.push(other),
        }
    }
    Ok(loose)
}

fn without_query(uri: &str) -> &str {
    uri.split(['?', '#']).next().unwrap_or(uri)
}

fn decode_fully(uri: &str) -> Result<String, BadUri> {
    let mut text = uri.to_owned();
    for _ in 0..4 {
        match decode(&text)? {
            Cow::Borrowed(_) => return Ok(text),
            Cow::Owned(decoded) => text = decoded,
        }
    }
    Err(BadUri::Encoding)
}

fn decode(uri: &str) -> Result<Cow<'_, str>, BadUri> {
    percent_decode_str(uri)
        .decode_utf8()
        .map_err(|_| BadUri::Encoding)
}
