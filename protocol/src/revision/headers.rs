//! The HTTP headers that mirror a request's body (2026-07-28, Streamable HTTP, "Request Metadata").
//!
//! The gateway decides on the body. It checks a client's headers against the body, and writes the
//! headers for an upstream afresh from the body that is finally sent.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::wire::{Frame, Json, Refusal};

pub(super) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// A header's name, and the value that the header should have according to the body.
type Mirror<'a> = (HeaderName, Option<Cow<'a, str>>);

/// A header's value, however often a client or a proxy has repeated it. Values that differ are
/// joined by commas, as HTTP reads them, and so match nothing. An empty header counts as none.
pub fn sole_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, str>> {
    let lines = headers.get_all(name).into_iter();
    let lines = lines.map(|line| without_repeats(line.as_bytes()));
    let mut values = lines.filter(|value| !value.is_empty());
    let first = values.next()?;
    Some(match values.find(|other| *other != first) {
        None => String::from_utf8_lossy(first),
        Some(other) => String::from_utf8_lossy(&[first, b", ", other].concat())
            .into_owned()
            .into(),
    })
}

/// `a` for `a, a`, which is what `fetch` sends for a header that was set twice.
pub fn without_repeats(line: &[u8]) -> &[u8] {
    let mut copies = line.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    let first = copies.next().unwrap_or_default();
    match copies.all(|copy| copy == first) {
        true => first,
        false => line.trim_ascii(),
    }
}

pub(super) fn version(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    sole_value(headers, &VERSION)
}

pub(super) fn check_standard(frame: &Frame, headers: &HeaderMap) -> Result<(), Refusal> {
    if version(headers).is_none() {
        return Err(Refusal::HeaderMismatch(format!("{VERSION} is missing")));
    }
    standard(frame)
        .filter(|(_, value)| value.is_some())
        .try_for_each(|mirror| check(mirror, headers))
}

pub(super) fn check_arguments(
    tool: Json<'_>,
    arguments: Json<'_>,
    headers: &HeaderMap,
) -> Result<(), Refusal> {
    marked(tool, arguments)
        .into_iter()
        .try_for_each(|mirror| check(mirror, headers))
}

pub(super) fn write(frame: &Frame, tool: Option<Json<'_>>, headers: &mut HeaderMap) {
    let marked = tool.map(|tool| marked(tool, frame.params().object("arguments")));
    for (name, value) in standard(frame).chain(marked.unwrap_or_default()) {
        if let Some(Ok(value)) = value.map(|value| HeaderValue::from_str(&encode(&value))) {
            // A schema can mark more arguments than a header map holds; the upstream then refuses.
            let _full = headers.try_insert(name, value);
        }
    }
}

fn standard(frame: &Frame) -> impl Iterator<Item = Mirror<'_>> {
    let key = match frame.method() {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    };
    [
        (METHOD, Some(frame.method().into())),
        (NAME, key.and_then(|key| frame.params().string(key))),
    ]
    .into_iter()
}

/// The arguments marked `x-mcp-header`, which only a chain of `properties` may lead to.
fn marked<'a>(tool: Json<'_>, arguments: Json<'a>) -> Vec<Mirror<'a>> {
    let mut mirrors = Vec::new();
    if !tool.text().contains("x-mcp-header") {
        return mirrors;
    }
    let mut pending = vec![(tool.object("inputSchema"), Some(arguments))];
    while let Some((schema, value)) = pending.pop() {
        for (key, property) in schema.object("properties").members() {
            let value = value
                .and_then(|value| value.get(&key))
                .filter(|value| !value.is_null());
            let name = property
                .string("x-mcp-header")
                .map(|name| format!("mcp-param-{name}").parse());
            if let Some(Ok(name)) = name {
                let primitive = value.filter(|value| !value.is_object() && !value.is_array());
                mirrors.push((
                    name,
                    primitive.map(|value| value.as_str().unwrap_or(value.text().into())),
                ));
            }
            pending.push((property, value));
        }
    }
    mirrors
}

fn check((name, expected): Mirror<'_>, headers: &HeaderMap) -> Result<(), Refusal> {
    let same_number = |a: &str, b: &str| {
        a.parse::<f64>()
            .is_ok_and(|a| a.is_finite() && b.parse() == Ok(a))
    };
    let is_argument = name != METHOD && name != NAME;
    let is_expected = |value: &[u8]| match (decode(value), &expected) {
        (Some(sent), Some(expected)) => {
            sent == *expected || (is_argument && same_number(&sent, expected))
        }
        _ => false,
    };
    // The expected value may have commas of its own.
    let mut lines = headers.get_all(&name).iter().map(HeaderValue::as_bytes);
    if !lines.all(|line| is_expected(line) || is_expected(without_repeats(line))) {
        return Err(Refusal::HeaderMismatch(format!(
            "{name} differs from the body"
        )));
    }
    if expected.is_some() && !headers.contains_key(&name) {
        return Err(Refusal::HeaderMismatch(format!("{name} is missing")));
    }
    Ok(())
}

fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value;
    if plain && wrapped(value).is_none() {
        value.into()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(value)).into()
    }
}

fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    let value = str::from_utf8(value).ok().filter(|it| it.is_ascii())?;
    match wrapped(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(value.into()),
    }
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}
