//! What a request names.

use std::borrow::Cow;

use toolward_protocol::{Frame, Kind};

/// What a request names, in the client's spelling.
pub(crate) fn named_in(frame: &Frame) -> Option<(Kind, Cow<'_, str>)> {
    let params = frame.params();
    let (kind, holder) = match frame.method() {
        "tools/call" => (Kind::Tool, params),
        "prompts/get" => (Kind::Prompt, params),
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
            (Kind::Resource, params)
        }
        "completion/complete" => match params.object("ref").string("type")?.as_ref() {
            "ref/prompt" => (Kind::Prompt, params.object("ref")),
            "ref/resource" => (Kind::Resource, params.object("ref")),
            _ => return None,
        },
        _ => return None,
    };
    Some((kind, holder.string(key_of(kind))?))
}

/// The param that holds the name of a thing of this kind.
pub(crate) fn key_of(kind: Kind) -> &'static str {
    if kind == Kind::Resource {
        "uri"
    } else {
        "name"
    }
}
