//! Redaction: the output is still JSON, and the prefilter hides nothing from the full search.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use toolward_policy::{Direction, Policy, Target, scrub_json, scrub_text};
use toolward_protocol::{Message, Strictness};

/// Only the first entry uses the prefilter. The second turns it off with a pattern that
/// matches nothing.
const ENTRIES: [&str; 3] = [
    "detect: [secrets, cards]",
    r"detect: [secrets, cards], patterns: { nothing: 'a\bb' }",
    r"detect: [secrets, cards, emails, phones, national_ids, ibans, injection], keys: [salary], patterns: { staff: 'EMP-\d+' }",
];

static POLICIES: LazyLock<[Policy; 3]> = LazyLock::new(|| {
    ENTRIES.map(|entry| {
        let text = format!("version: 1\nredact: [{{ name: r, in: [results], {entry} }}]");
        Policy::compile("policy.yaml", &text, &["up"]).unwrap_or_else(|mistake| panic!("{mistake}"))
    })
});

pub fn check(input: &[u8]) {
    redact(&json!({ "contents": [{ "blob": STANDARD.encode(input) }] }).to_string());
    let Ok(text) = std::str::from_utf8(input) else {
        return;
    };
    scrub_text(text);
    redact(&json!({ "content": [{ "type": "text", "text": text }] }).to_string());
    redact(&json!({ "contents": [{ "blob": text }] }).to_string());
    redact(&format!(r#"{{"structuredContent":{text}}}"#));
}

fn redact(result: &str) {
    if !is_frame(result) || serde_json::from_str::<Value>(result).is_err() {
        return;
    }
    let [prefiltered, unfiltered, everything] = (POLICIES.each_ref()).map(|policy| {
        policy
            .redact(Direction::Results, Target::tool("up", "t"), result)
            .text
    });
    assert_eq!(prefiltered, unfiltered);
    for masked in [prefiltered, everything, scrub_json(result)] {
        serde_json::from_str::<Value>(&masked).unwrap();
    }
}

fn is_frame(result: &str) -> bool {
    let frame = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
    let parsed = Message::parse(frame.into(), Strictness::for_upstreams(64));
    matches!(parsed, Ok(Message::One(frame)) if !frame.has_unreadable_entry())
}
