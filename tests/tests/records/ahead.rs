//! Records written before forwarding, and how readers show each call once.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use toolward_tests::http::Connection;
use toolward_tests::{Folder, Gateway, Upstream, Value, json};

use crate::{setup, shop};

/// The call has reached the upstream, which holds it until the gate opens.
fn start_slow_call(gateway: &Gateway, shop: &Upstream) -> Connection {
    let (alice, before) = (gateway.modern("alice"), shop.calls().len());
    let call = alice.post(&alice.frame("tools/call", json!({ "name": "slow" })));
    let connection = call.start().unwrap();
    toolward_tests::eventually("the call arrives", || shop.calls().len() > before);
    connection
}

fn name_and_ahead(record: &Value) -> Value {
    json!([record["toolName"], record["ahead"]])
}

fn tail(folder: &Folder, args: &[&str]) -> Value {
    let ran = folder.run(&[&["audit", "tail", "--json"], args].concat());
    (ran.ok().lines())
        .map(|line| name_and_ahead(&line.parse().unwrap()))
        .collect()
}

#[test]
fn by_default_only_tools_that_may_write_are_recorded_ahead() {
    for (setting, expected) in [
        (json!(null), json!(["refund"])),
        (json!(true), json!(["refund", "look", "greet"])),
        (json!(false), json!([])),
    ] {
        let (shop, _) = shop();
        shop.prompt("greet").tool(json!({
            "name": "look", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true },
        }));
        let gateway = setup(&shop, "")
            .set("audit", json!({}))
            .set("audit.write_ahead", setting)
            .start();
        let alice = gateway.modern("alice");
        alice.call("refund", json!({})).result();
        alice.call("look", json!({})).result();
        alice.request("prompts/get", json!({ "name": "greet" }));

        let records = gateway.folder.raw_audit();
        let ahead = records.iter().filter(|record| record["ahead"] == true);
        let names = ahead.map(|record| record.get("toolName").unwrap_or(&record["prompt"]).clone());
        assert_eq!(names.collect::<Value>(), expected);
    }
}

#[test]
fn after_kill_9_every_reader_has_each_finished_call_once_and_the_unfinished_one_too() {
    let (shop, gate) = shop();
    let gateway = setup(&shop, "").set("audit.rotate", "1KiB").start();
    let call = |tool| gateway.modern("alice").call(tool, json!({})).succeeded();
    assert!(call("search"));
    let _held = start_slow_call(&gateway, &shop);
    assert!(call("refund"));
    gateway.kill();
    gate.open();

    let folder = &gateway.folder;
    assert_eq!(folder.raw_audit().len(), 5);
    let calls = json!([["search", null], ["slow", true], ["refund", null]]);
    assert_eq!(tail(folder, &[]), calls);
    assert_eq!(tail(folder, &["-n", "3", "--decision", "allow"]), calls);
    assert_eq!(tail(folder, &["-n", "2"]), json!([calls[1], calls[2]]));

    let replay = folder
        .run(&["replay", "--json", "--policy", "policy.yaml"])
        .json();
    assert_eq!([&replay["records"], &replay["unchanged"]], [3, 3]);
    assert_eq!(
        folder.run(&["learn", "--json"]).json()["rules"][0]["allow"]["tools"],
        json!(["shop/refund", "shop/search", "shop/slow"])
    );
}

#[test]
fn the_console_shows_a_running_call_until_its_own_record_replaces_it() {
    for stdout in [false, true] {
        let (shop, gate) = shop();
        let gateway = setup(&shop, "").set("audit.stdout", stdout).start();
        let trail = || -> Value {
            let found = gateway.admin("GET", "/api/mcp/audit").send().json();
            let entries = found["entries"].as_array().unwrap();
            entries.iter().map(name_and_ahead).collect()
        };
        let call = start_slow_call(&gateway, &shop);
        assert_eq!(trail(), json!([["slow", true]]));
        gate.open();
        toolward_tests::Frames::from(call.response().unwrap()).reply();
        assert_eq!(trail(), json!([["slow", null]]));
    }
}

#[test]
fn following_shows_a_finished_call_once_and_then_a_call_that_the_gateway_died_in() {
    let (shop, gate) = shop();
    let gateway = setup(&shop, "").start();
    let mut command = gateway.folder.command(&["audit", "tail", "-f", "--json"]);
    let mut tail = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(tail.stdout.take().unwrap()).lines();
    let mut shown = lines.map(|line| name_and_ahead(&line.unwrap().parse().unwrap()));

    let mut seen = Vec::new();
    for tool in ["search", "refund"] {
        gateway.modern("alice").call(tool, json!({})).result();
        seen.extend(shown.next());
    }
    let _held = start_slow_call(&gateway, &shop);
    gateway.kill();
    gate.open();
    seen.extend(shown.next());
    tail.kill().unwrap();
    tail.wait().unwrap();
    assert_eq!(
        json!(seen),
        json!([["search", null], ["refund", null], ["slow", true]])
    );
}

#[test]
fn unverified_names_and_notifications_teach_nothing_and_tail_shows_why_a_call_failed() {
    let (shop, _) = shop();
    let folder = setup(&shop, "").write();
    let records = [
        json!({ "toolName": "search", "toolDigest": "d" }),
        json!({ "toolName": "refund", "toolDigest": "d", "failed": true, "sent": "no", "cause": "connection refused" }),
        json!({ "toolName": "made-up", "failed": true, "sent": "no" }),
        json!({ "toolName": "made-up-too", "ahead": true }),
        json!({ "method": "notifications/resources/updated", "resource": "file:///a" }),
    ];
    let lines = (records.into_iter().zip(1..)).map(|(more, seq)| {
        let mut record = json!({
            "v": 1, "seq": seq, "timestamp": "2026-01-01T00:00:00.000Z", "requestId": format!("r{seq}"),
            "caller": { "subject": "alice", "issuer": "toolward:key" },
            "method": "tools/call", "upstream": "shop", "decision": "allow",
        });
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        format!("{record}\n")
    });
    folder.write("log.jsonl", lines.collect::<String>());

    assert_eq!(
        folder.run(&["learn", "--json", "log.jsonl"]).json()["rules"][0]["allow"],
        json!({ "tools": ["shop/refund", "shop/search"] })
    );
    let replay = folder.run(&["replay", "--json", "--policy", "policy.yaml", "log.jsonl"]);
    assert_eq!(replay.json()["records"], 4);
    let tail = folder.run(&["audit", "tail", "log.jsonl"]);
    assert!(
        tail.ok()
            .contains(r#"failed  sent=no  cause="connection refused""#),
        "{tail:?}"
    );
}
