//! Questions of the audit log, in the console's Audit page and through its route.

use toolward_tests::{Gateway, Program, Upstream, counterparts, json, key_of};

use crate::{ask, each, get, shop};

const POLICY: &str = "version: 1
rules: [{ name: searches, allow: { tools: [shop/search] } }]
tools: [{ match: [shop/search], rename: find }]
";

/// Allowed calls as an earlier version recorded them, in a chain of their own. The third of March in
/// New York is from 05:00 to 05:00.
fn earlier_records() -> String {
    let calls = [
        ("03T04:59:59.999", "sam", "before"),
        ("03T05:00:00.000", "sam", "early"),
        ("03T12:00:00.000", "old-timer", "search"),
        ("04T04:59:59.999", "sam", "late"),
        ("04T05:00:00.000", "sam", "after"),
    ];
    String::from_iter(calls.map(|(time, subject, tool)| {
        let record = json!({
            "v": 1, "timestamp": format!("2026-03-{time}Z"), "requestId": tool, "decision": "allow",
            "caller": { "subject": subject, "issuer": "toolward:key" },
            "method": "tools/call", "upstream": "shop", "toolName": tool,
        });
        format!("{record}\n")
    }))
}

/// Gives the id of its one refused request too.
fn with_records(shop: &Upstream) -> (Gateway, String) {
    let gateway = crate::setup(shop).policy(POLICY).start();
    (gateway.folder).write("state/audit/audit-7-000000000001.jsonl", earlier_records());
    let (alice, bob) = (gateway.modern("alice"), gateway.modern("bob"));
    let paths = Vec::from_iter((0..141).map(|n| format!("/srv/résumé {n}.txt")));
    alice.call("shop_find", json!({ "paths": paths })).result();
    bob.call("shop_find", json!({ "text": "x".repeat(40_000) }))
        .result();
    bob.call("shop_export", json!({}));
    let id = gateway.folder.audit().pop().unwrap()["requestId"].take();
    (gateway, id.as_str().unwrap().to_owned())
}

#[track_caller]
fn in_chromium(question: &str) {
    let (gateway, id) = with_records(&shop());
    let mut script = counterparts::node("console/audit.ts");
    script.arg(format!("http://{}/", gateway.admin_address()));
    script.args([&key_of("admin"), &id, question]);
    let printed = Program::start(&mut script).read_to_end();
    assert_eq!(printed.lines().last(), Some("done"));
}

#[test]
fn the_page_says_what_a_user_did_on_the_readers_day_and_keeps_its_filters_in_chromium() {
    in_chromium("day");
}

#[test]
fn the_page_says_who_read_a_file_and_what_might_hide_another_reader_in_chromium() {
    in_chromium("file");
}

#[test]
fn the_page_finds_a_request_id_and_a_tool_by_the_name_that_clients_see_in_chromium() {
    in_chromium("names");
}

#[test]
fn a_search_that_stops_with_enough_records_says_where_to_go_on() {
    let (gateway, _) = with_records(&shop());
    let first = get(&gateway, "audit?subject=sam&n=2");
    assert_eq!(
        each(&first["entries"], "/toolName"),
        json!(["after", "late"])
    );
    let until = first["reached"].as_str().unwrap();
    let rest = get(&gateway, &format!("audit?subject=sam&until={until}"));
    assert_eq!(
        each(&rest["entries"], "/toolName"),
        json!(["early", "before"])
    );
    assert!(rest.get("reached").is_none(), "{rest}");
}

#[test]
fn a_date_is_in_utc_unless_a_zone_is_named_and_a_bad_time_is_explained() {
    let (gateway, _) = with_records(&shop());
    let day = get(
        &gateway,
        "audit?subject=sam&since=2026-03-03&until=2026-03-03",
    );
    assert_eq!(
        each(&day["entries"], "/toolName"),
        json!(["early", "before"])
    );
    assert_eq!(get(&gateway, "audit?decision=confirm")["count"], 0);
    for (query, cause) in [
        ("until=soon", "`soon` is not a time"),
        ("since=today&until=yesterday", "is later than"),
        (
            "since=today&zone=Mars/Olympus",
            "no time zone `Mars/Olympus`",
        ),
    ] {
        let (status, body) = ask(&gateway, "GET", &format!("audit?{query}"), "");
        assert!(
            status == 400 && body["error"].as_str().unwrap().contains(cause),
            "{body}"
        );
    }
}

#[test]
fn a_search_of_a_log_on_stdout_says_that_it_saw_only_the_latest_records() {
    let gateway = crate::setup(&shop()).set("audit.stdout", true).start();
    let kinds = each(&get(&gateway, "audit?subject=sam")["gaps"], "/kind");
    assert_eq!(kinds, json!(["stdout"]));
}
