//! Finds the credential in a request's headers. A credential in the URL is never read.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use toolward_protocol::without_repeats;

use super::Failure;

static KEY_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-mcp-api-key"),
];

/// Room for a token that lists hundreds of groups.
const MAX_LENGTH: usize = 32 * 1024;

pub(super) struct Presented<'a> {
    pub(super) text: &'a str,
    /// Only a credential sent as `Authorization: Bearer` can be an OAuth token.
    pub(super) as_bearer: bool,
}

/// `None` only when the request makes no attempt to sign in.
pub(super) fn find(headers: &HeaderMap) -> Result<Option<Presented<'_>>, Failure> {
    // An `Authorization` header of another scheme, beside an API key, is meant for a proxy in front.
    let mut bearers = headers
        .get_all(AUTHORIZATION)
        .iter()
        .filter_map(bearer)
        .peekable();
    let as_bearer = bearers.peek().is_some();
    let keys = KEY_HEADERS.iter().flat_map(|name| headers.get_all(name));
    let mut all = bearers
        .chain(keys.map(|key| without_repeats(key.as_bytes())))
        .map(<[u8]>::trim_ascii);

    let Some(first) = all.next() else {
        if headers.contains_key(AUTHORIZATION) {
            return Err(Failure::invalid(
                "the Authorization header is not `Bearer` and a credential",
            ));
        }
        return Ok(None);
    };
    if all.any(|other| other != first) {
        return Err(Failure::invalid(
            "the request carries two different credentials",
        ));
    }
    match std::str::from_utf8(first) {
        Ok(text) if (1..=MAX_LENGTH).contains(&text.len()) => {
            Ok(Some(Presented { text, as_bearer }))
        }
        _ => Err(Failure::invalid(
            "the credential is empty, longer than 32 KiB or not text",
        )),
    }
}

fn bearer(value: &HeaderValue) -> Option<&[u8]> {
    let (scheme, credential) =
        without_repeats(value.as_bytes()).split_at_checked("bearer ".len())?;
    scheme
        .eq_ignore_ascii_case(b"bearer ")
        .then_some(credential)
}
