//! What the log keeps of arguments that are too long to keep whole.

use toolward_tests::{Value, json};

use crate::{records, setup, shop};

const LEFT_OUT: &str = "[REDACTED:too_long]";

/// The record of a call with each of these arguments, which are JSON text so that their order is kept.
fn recorded(arguments: &[String]) -> Vec<Value> {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let alice = gateway.modern("alice");
    for arguments in arguments {
        let frame = alice.frame("tools/call", json!({ "name": "search", "arguments": "@" }));
        let body = frame.to_string().replace("\"@\"", arguments);
        alice.post(&frame).body(body).reply().result();
    }
    records(&gateway, "method", "tools/call")
}

#[test]
fn a_secret_is_not_logged_when_the_member_that_gives_it_away_is_cut_off() {
    let members = |count| String::from_iter((0..count).map(|n| format!(r#""m{n}":{n},"#)));
    let (value, name) = (r#""value":"Hunter2-Zx81kQ""#, r#""name":"password""#);
    let long = "k".repeat(40_000);
    let mut arguments = vec![
        format!(r#"{{{}{value},{name},"{long}":1}}"#, members(15)),
        format!(r#"{{{value},"{long}_name":"password"}}"#),
        format!(r#"{{"password_{long}":"Hunter2-Zx81kQ"}}"#),
    ];
    for filler in [members(5000), members(30_000)] {
        arguments.extend([
            format!(r#"{{"path":"/srv/a","env":[{{{value},{filler}{name}}}]}}"#),
            format!(r#"{{"path":"/srv/a","m":{{"data":{{"a":"Hunter2-Zx81kQ"}},{filler}"kind":"Secret"}}}}"#),
        ]);
    }
    let calls = recorded(&arguments);
    for (index, call) in calls.iter().enumerate() {
        let text = call.to_string();
        assert!(!text.contains("Hunter2") && text.len() < 35_000, "{index}");
        assert_eq!(call["argumentsCapped"], true);
    }
    assert_eq!(calls[0]["arguments"]["name"], "password");
    assert!((calls[3..].iter()).all(|call| call["arguments"]["path"] == "/srv/a"));
}

#[test]
fn past_8_kib_only_short_values_get_more_room() {
    let write = |size| json!({ "content": "x".repeat(size), "path": "/srv/a" });
    let paths = Vec::from_iter((0..400).map(|n| format!("/srv/{}/{n}.rs", "folder".repeat(10))));
    let sent = [
        write(8000),
        json!({ "paths": paths }),
        write(20_000),
        json!({ "a": "x".repeat(2100), "b": "x".repeat(7000), "c": "x".repeat(2000) }),
        json!({ "edits": vec!["x".repeat(2000); 14] }),
    ];
    let calls = recorded(&sent.each_ref().map(Value::to_string));
    let kept = Vec::from_iter(calls.iter().map(|call| call["arguments"].clone()));
    assert_eq!(kept[..2], sent[..2]);
    assert_eq!(kept[2], json!({ "content": LEFT_OUT, "path": "/srv/a" }));
    assert_eq!(
        kept[3],
        json!({ "a": LEFT_OUT, "b": LEFT_OUT, "c": sent[3]["c"] })
    );
    assert!((8000..9000).contains(&kept[4].to_string().len()));
}
