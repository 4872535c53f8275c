//! What the filters of `toolward audit search` match, and what a line shows.

use toolward_tests::{Setup, Upstream, Value, json};

use crate::search::{call, found, ids, with_log};
use crate::usage::rows;

const NOON: &str = "03T12:00:00.000";

fn event(name: &str, more: Value) -> String {
    let mut record = json!({ "v": 1, "timestamp": format!("2026-03-{NOON}Z"), "event": name });
    (record.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    format!("{record}\n")
}

#[test]
fn a_file_is_found_under_each_spelling_that_opens_it() {
    let spellings = [
        "/srv/r\u{e9}sum\u{e9}/Keys.txt",
        "/srv/re\u{301}sume\u{301}/Keys.txt",
        "/srv/r\u{e9}sum\u{e9}/\u{212a}eys.txt",
        "/srv//r\u{e9}sum\u{e9}/././Keys.txt",
        "file:///srv/re%CC%81sum%c3%a9/%E2%84%AAeys.txt",
    ];
    let read = |path: &str| call(NOON, "id", json!({ "arguments": { "path": path } }));
    let folder = with_log(&spellings.map(read));
    for wanted in spellings.into_iter().chain(["Keys.txt"]) {
        let paths = found(&folder, &["--argument", wanted], "/arguments/path").0;
        assert_eq!(paths, json!(spellings), "{wanted}");
    }

    let detours = ["/srv//a.txt", "/srv/./a.txt", "/srv/x/y/../../a.txt"];
    let others = ["/srv/../a.txt", "/srv/.a.txt", "/srv/A.txt"];
    let folder = with_log(&[detours.map(read), others.map(read)].concat());
    let paths = |wanted| found(&folder, &["--argument", wanted], "/arguments/path").0;
    assert_eq!(paths("/srv/a.txt"), json!(detours));
    assert_eq!(paths("//"), json!(["/srv//a.txt"]));
}

#[test]
fn tools_and_events_are_matched_by_pattern() {
    let folder = with_log(&[
        call(
            NOON,
            "read",
            json!({ "upstream": "fs", "toolName": "read_file" }),
        ),
        call(NOON, "search", json!({})),
        event("key_added", json!({})),
        event("reload", json!({})),
    ]);
    for pattern in ["fs/*", "*/read_*", "r*d*file"] {
        assert_eq!(ids(&folder, &["--tool", pattern]), json!(["read"]));
    }
    let events = |pattern| found(&folder, &["--event", pattern], "/event").0;
    assert_eq!(events("key_*"), json!(["key_added"]));
    assert_eq!(events("*"), json!(["key_added", "reload"]));
}

#[test]
fn a_filter_that_can_hardly_match_is_pointed_out_unless_it_does() {
    let fs = Upstream::modern().tools(["read"]);
    let log = event("of_old", json!({}));
    let setup = Setup::new().upstream("fs", &fs);
    let folder = (setup.file("state/audit/audit-0-000000000001.jsonl", log)).write();
    for (options, hint) in [
        (["--tool", "fs"], "--tool 'fs/*'"),
        (["--tool", "sf/*"], "no upstream `sf`"),
        (["--tool", "rea"], "a whole name"),
        (["--event", "key_made"], "key_added"),
    ] {
        let said = found(&folder, &options, "").1;
        assert!(
            said.starts_with("No records.") && said.contains(hint),
            "{said}"
        );
    }
    assert!((folder.run(&["usage", "--tool", "fs"]).stderr).contains("'fs/*'"));
    assert_eq!(
        found(&folder, &["--event", "reload"], "").1,
        "No records.\n"
    );
    assert_eq!(found(&folder, &["--event", "of_old"], "").1, "");
}

#[test]
fn records_are_chosen_by_user_and_by_group() {
    let fiona = json!({ "subject": "fiona", "issuer": "i", "groups": ["finance"] });
    let folder = with_log(&[
        call(NOON, "sams", json!({ "cause": "finance" })),
        call(NOON, "fionas", json!({ "caller": fiona })),
        event("key_added", json!({ "key": fiona })),
    ]);
    assert_eq!(ids(&folder, &["--user", "sam"]), json!(["sams"]));
    assert_eq!(
        ids(&folder, &["--group", "finance"]),
        json!(["fionas", null])
    );
}

#[test]
fn a_call_limited_before_its_name_was_resolved_belongs_to_its_tool() {
    let db = Upstream::modern().tools(["list_tables", "query", "files.read"]);
    let policy = "limits: [{name: once, rate: 1/d}]\ntools: [{match: [db/query], rename: ask}]";
    let setup = Setup::new().upstream("db", &db);
    let gateway = setup.policy(&crate::policy(policy)).start();
    let odd = (gateway.modern("bob").tools().into_iter()).find(|name| name.contains("files"));
    let (alice, odd) = (gateway.modern("alice"), odd.unwrap());
    for name in ["db_list_tables", "db_list_tables", "db_ask", "elsewhere"] {
        alice.call(name, json!({}));
    }
    assert_eq!(
        rows(
            &gateway.folder,
            &["--by", "tool"],
            &["name", "calls", "refused"]
        ),
        json!([["db/list_tables", 2, 1], [null, 1, 1], ["db/query", 1, 1]])
    );

    alice.call(&odd, json!({}));
    for (tool, called) in [
        ("db/list_tables", json!(["db_list_tables"])),
        ("query", json!(["db_ask"])),
        ("db/files.read", json!([odd])),
        ("db/*", json!(["db_list_tables", "db_ask", odd])),
    ] {
        let options = ["--decision", "limited", "--tool", tool];
        assert_eq!(found(&gateway.folder, &options, "/toolName").0, called);
    }
}

#[test]
fn a_line_shows_each_checks_outcome() {
    let checks = json!([
        { "name": "opa", "phase": "arguments", "outcome": "deny", "shadow": true },
        { "name": "pii", "phase": "arguments", "outcome": "rewrite" },
        { "name": "opa", "phase": "results", "outcome": "allow" },
    ]);
    let folder = with_log(&[call(NOON, "id", json!({ "checks": checks }))]);
    let ran = folder.run(&["audit", "tail"]);
    let expected = "checks=opa:deny(shadow),pii:rewrite,opa:allow(results)";
    assert!(ran.ok().contains(expected), "{ran:?}");
}

#[test]
fn a_line_shows_the_part_of_a_long_value_that_matched() {
    let text = format!("{0} /srv/a.txt {0}", "é".repeat(500));
    let folder = with_log(&[call(NOON, "id", json!({ "arguments": { "text": text } }))]);
    let ran = folder.run(&["audit", "search", "--argument", "a.txt"]);
    assert!(
        ran.ok().contains("é /srv/a.txt é") && ran.ok().len() < 1200,
        "{ran:?}"
    );
}
