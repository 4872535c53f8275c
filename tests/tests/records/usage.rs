//! `toolward usage`.

use toolward_tests::{Folder, Setup, Upstream, Value, json};

use crate::search::{call, with_log};
use crate::{setup, shop};

/// The fields of each row.
#[track_caller]
pub(crate) fn rows(folder: &Folder, options: &[&str], fields: &[&str]) -> Value {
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

#[test]
fn a_confirmations_question_is_no_call_and_a_declined_call_is_refused() {
    let records = [
        json!({ "decision": "confirm" }),
        json!({ "confirmed": true }),
        json!({ "decision": "confirm" }),
        json!({ "decision": "deny", "rule": "toolward:declined" }),
    ];
    let folder = with_log(&records.map(|more| call("03T12:00:00.000", "id", more)));
    assert_eq!(rows(&folder, &[], &["calls", "refused"]), json!([[2, 1]]));
}

#[test]
fn rows_are_by_any_combination_and_may_be_of_one_group() {
    let by = |(groups, tool)| {
        let caller = json!({ "subject": "sam", "issuer": "i", "groups": groups });
        call(
            "03T12:00:00.000",
            "id",
            json!({ "caller": caller, "toolName": tool }),
        )
    };
    let folder = with_log(
        &[
            (json!(["a", "b"]), "x"),
            (json!(["a"]), "x"),
            (json!([]), "y"),
        ]
        .map(by),
    );
    let each = |options| rows(&folder, options, &["group", "tool", "calls"]);
    assert_eq!(
        each(&["--by", "group,tool"]),
        json!([["a", "shop/x", 2], [null, "shop/y", 1], ["b", "shop/x", 1]])
    );
    assert_eq!(
        each(&["--by", "tool,group", "--group", "b"]),
        json!([["b", "shop/x", 1]])
    );

    let ran = folder.run(&["usage", "--by", "tool,client,group,subject,tool"]);
    let words = Vec::from_iter(ran.ok().split_whitespace()).join(" ");
    assert!(
        words.contains("TOOL CLIENT GROUP SUBJECT ISSUER")
            && words.contains("shop/x (no client) a sam i"),
        "{words}"
    );
}

#[test]
fn made_up_names_get_few_rows_and_take_none_from_a_tool_that_exists() {
    let limited = |name: String| {
        let fields = json!({ "decision": "limited", "upstream": null, "toolName": name });
        call("03T12:00:00.000", "id", fields)
    };
    let mut log = call("03T12:00:00.000", "id", json!({}));
    log.extend((0..5000).map(|n| limited(format!("shop_{n}"))));
    log += &limited("shop_search".into());
    let shop = Upstream::modern();
    let setup = Setup::new().upstream("shop", &shop);
    let folder = (setup.file("state/audit/audit-0-000000000001.jsonl", log)).write();
    let rows = rows(&folder, &["--by", "tool"], &["name", "calls"]);
    let rows = rows.as_array().unwrap();
    assert_eq!(rows[..2], [json!([null, 4980]), json!(["shop/search", 2])]);
    assert_eq!(rows.len(), 22);
}
