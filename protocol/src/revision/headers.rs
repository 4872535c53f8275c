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

pub(super) fn version(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    headers
        .get(VERSION)
        .map(|value| String::from_utf8_lossy(value.as_bytes()))
}

pub(super) fn check_standard(frame: &Frame, headers: &HeaderMap) -> Result<(), Refusal> {
    if !headers.contains_key(VERSION) {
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
    let sent: Vec<_> = headers.get_all(&name).iter().map(decode).collect();
    let same_number = |a: &str, b: &str| {
        a.parse::<f64>()
            .is_ok_and(|a| a.is_finite() && b.parse() == Ok(a))
    };
    let is_argument = name != METHOD && name != NAME;
    match (sent.as_slice(), expected) {
        ([], None) => Ok(()),
        ([Some(sent)], Some(expected))
            if *sent == expected || (is_argument && same_number(sent, &expected)) =>
        {
            Ok(())
        }
        ([], Some(_)) => Err(Refusal::HeaderMismatch(format!("{name} is missing"))),
        _ => Err(Refusal::HeaderMismatch(format!(
            "{name} differs from the body"
        ))),
    }
}

fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value;
    if plain && wrapped(value).is_none() {
        value.into()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(value)).into()
    }
}

fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let value = value.to_str().ok()?;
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
