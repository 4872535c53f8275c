//! `toolward usage`.

use toolward_tests::{Folder, Value, json};

use crate::search::{call, with_log};
use crate::{setup, shop};

/// The fields of each row.
#[track_caller]
fn rows(folder: &Folder, options: &[&str], fields: &[&str]) -> Value {
    let report = folder.run(&[&["usage", "--json"], options].concat()).json();
    let row = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone()));
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_call_counts_once_as_served_refused_or_failed() {
    let (shop, _) = shop();
    shop.on_tool("broken", |call| call.fail(-32603, "out of order"));
    let gateway = setup(&shop, "").start();
    let (alice, fiona) = (gateway.legacy("alice"), gateway.modern("fiona"));
    alice.tools();
    alice
        .call("search", json!({ "text": "x".repeat(39_989) }))
        .result();
    alice.call("broken", json!({}));
    alice.call("made_up", json!({}));
    fiona.call("search", json!({})).result();

    let by = |by| {
        rows(
            &gateway.folder,
            &["--by", by],
            &["name", "calls", "refused", "errors"],
        )
    };
    assert_eq!(
        by("subject"),
        json!([["alice", 3, 1, 1], ["fiona", 1, 0, 0]])
    );
    assert_eq!(by("group"), json!([[null, 3, 1, 1], ["finance", 1, 0, 0]]));
    assert_eq!(
        by("tool"),
        json!([
            ["shop/search", 2, 0, 0],
            [null, 1, 1, 0],
            ["shop/broken", 1, 0, 1]
        ])
    );
    let alices_search = ["--subject", "alice", "--tool", "search", "--since", "1h"];
    assert_eq!(
        rows(&gateway.folder, &alices_search, &["argumentTokens"]),
        json!([[10_000]])
    );
}

#[test]
fn a_task_is_one_call_whose_result_comes_when_it_is_read() {
    let read = |id| {
        let fields = json!({ "method": "tasks/result", "resultBytes": 400, "durationMs": 20, "failed": true });
        call("03T12:00:01.000", id, fields)
    };
    let folder = with_log(&[
        call("03T12:00:00.000", "task", json!({ "ahead": true })),
        call(
            "03T12:00:00.000",
            "task",
            json!({ "resultBytes": 40, "durationMs": 1.5 }),
        ),
        read("once"),
        read("twice"),
        call("04T12:00:00.000", "later", json!({})),
    ]);
    let fields = ["calls", "errors", "durationMs", "resultTokens"];
    assert_eq!(
        rows(&folder, &["--until", "2026-03-03"], &fields),
        json!([[1, 1, 41.5, 210]])
    );
}

#[test]
fn issuers_stay_apart_and_a_call_counts_for_each_group_but_once_in_the_total() {
    let by = |issuer| {
        let caller = json!({ "subject": "sam", "issuer": issuer, "client": "cli", "groups": ["a", "b", "a"] });
        call("03T12:00:00.000", issuer, json!({ "caller": caller }))
    };
    let folder = with_log(&["https://one", "https://two"].map(by));
    let each = |by| rows(&folder, &["--by", by], &["name", "issuer", "calls"]);
    for (by, name) in [("subject", "sam"), ("client", "cli")] {
        assert_eq!(
            each(by),
            json!([[name, "https://one", 1], [name, "https://two", 1]])
        );
    }
    assert_eq!(each("group"), json!([["a", null, 2], ["b", null, 2]]));
    assert_eq!(
        folder.run(&["usage", "--by", "group", "--json"]).json()["total"]["calls"],
        2
    );
}

#[test]
fn a_name_from_the_log_cannot_drive_a_terminal() {
    let subject = "sam\n\u{1b}[2J\u{9b}\u{202e}";
    let caller = json!({ "caller": { "subject": subject, "issuer": "i" } });
    let folder = with_log(&[call("03T12:00:00.000", "id", caller)]);
    for command in [&["usage"][..], &["usage", "--json"], &["audit", "search"]] {
        let ran = folder.run(command);
        assert!(
            ran.ok().is_ascii() && !ran.ok().contains('\u{1b}') && ran.ok().contains("sam\\n"),
            "{ran:?}"
        );
    }
    assert_eq!(rows(&folder, &[], &["name"]), json!([[subject]]));
}
