//! The frame parser and the splicer, against serde_json.

use serde::de::IgnoredAny;
use serde_json::Value;
use toolward_protocol::{Flaw, Frame, FrameKind, Json, Message, Strictness};

pub fn check(input: &[u8]) {
    compare(input);
    // Few mutations make a whole envelope, so the input is also tried inside one.
    let envelope = br#"{"jsonrpc":"2.0","id":1,"method":"m","params":{"arguments":"#;
    compare(&[envelope, input, b"}}"].concat());
}

fn compare(input: &[u8]) {
    let text = std::str::from_utf8(input).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
    let is_json = text.is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    let (client, upstream) = (Strictness::for_clients(32), Strictness::for_upstreams(32));
    for (strictness, repairs_lists) in [(client, false), (upstream, true)] {
        match Message::parse(input.to_vec(), strictness) {
            Ok(message) => {
                let is_repaired =
                    matches!(&message, Message::One(frame) if frame.has_unreadable_entry());
                assert!(
                    is_json || (repairs_lists && is_repaired),
                    "accepted what serde_json refuses"
                );
                for frame in message.into_frames().iter().flatten() {
                    serde_json::from_str::<IgnoredAny>(frame.text()).unwrap();
                    splice(frame);
                }
            }
            Err(rejected) => {
                assert!(!is_json || !matches!(rejected.flaw, Flaw::Syntax(_) | Flaw::NotUtf8));
                if let Some(id) = rejected.id {
                    serde_json::from_str::<IgnoredAny>(&id).unwrap();
                }
            }
        }
    }
}

fn splice(frame: &Frame) {
    // serde_json has no value for a huge number, or for half a surrogate pair.
    let Ok(mut expected) = serde_json::from_str::<Value>(frame.text()) else {
        return;
    };
    assert_eq!(tree(Json::new(frame.text())), expected);
    assert_eq!(tree(frame.id()), expected["id"]);
    assert_eq!(frame.method(), expected["method"].as_str().unwrap_or(""));
    assert_eq!(read(&frame.line()), expected);
    assert_eq!(read(&Json::new(frame.text()).canonical()), expected);

    let (field, body) = match frame.kind() {
        FrameKind::Response if frame.error().is_some() => ("error", frame.outcome()),
        FrameKind::Response => ("result", frame.outcome()),
        _ => ("params", frame.params()),
    };
    let first = body
        .members()
        .next()
        .map(|(key, _)| key)
        .unwrap_or_default();
    assert_eq!(
        Some(&tree(body)).filter(|_| expected.get(field).is_some()),
        expected.get(field)
    );
    let edit = body.edit().remove(&first).set("name", "[7]");
    let edited = match field {
        "params" => frame.reissued("\"other\"", edit),
        _ => frame.with_outcome(&edit.finish()).into_id("\"other\""),
    };
    expected["id"] = "other".into();
    if let Some(members) = expected[field].as_object_mut() {
        members.remove(&*first);
    }
    expected[field]["name"] = vec![7].into();
    assert_eq!(read(edited.text()), expected);
    assert_eq!(tree(edited.id()), expected["id"]);
    let body = if field == "params" {
        edited.params()
    } else {
        edited.outcome()
    };
    assert_eq!(tree(body), expected[field]);
}

/// Builds a serde_json value. Also checks `get` against `members`, and that no key comes twice.
fn tree(json: Json<'_>) -> Value {
    if json.is_object() {
        let members = serde_json::Map::from_iter(json.members().map(|(key, value)| {
            assert_eq!(json.get(&key), Some(value));
            (key.into_owned(), tree(value))
        }));
        assert_eq!(members.len(), json.members().count());
        members.into()
    } else if json.is_array() {
        json.items().map(tree).collect()
    } else {
        json.as_str().map_or_else(|| read(json.text()), Value::from)
    }
}

fn read(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
