use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use toolward_tests::{Value, eventually, json, key_of};

use crate::{policy, records, setup, shop};

#[test]
fn a_calls_record_says_who_did_what_and_under_which_rule() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "")
        .caller("alice", json!({ "tenant": "acme", "groups": ["support"] }))
        .start();
    let alice = gateway.legacy("alice");
    alice.call("search", json!({ "query": "退货" })).result();

    let [record] = &records(&gateway, "method", "tools/call")[..] else {
        panic!("not one record")
    };
    let expected = json!({
        "caller": { "subject": "alice", "issuer": "toolward:key", "tenant": "acme", "groups": ["support"] },
        "ip": "127.0.0.1", "upstream": "shop", "toolName": "search", "arguments": { "query": "退货" },
        "decision": "allow", "rule": "everything", "failed": null, "category": null, "argumentsMasked": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&record[field], value, "{field}");
    }
    for field in [
        "timestamp",
        "requestId",
        "sessionId",
        "toolDigest",
        "argumentsDigest",
        "policyDigest",
        "hash",
    ] {
        assert!(record[field].is_string(), "{field} in {record}");
    }
    assert!(record["durationMs"].is_number() && record["resultBytes"].as_u64() > Some(0));
    assert!(!record.to_string().contains(alice.session().unwrap()));
}

#[test]
fn refused_requests_and_reloads_are_recorded_too() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    gateway.set_policy(&policy(
        "  - {name: no-refunds, deny: {tools: [shop/refund]}}",
    ));
    let denied = gateway.modern("alice").call("refund", json!({}));
    let stranger = gateway.stranger().request("tools/list", json!({}));
    let malformed = gateway
        .client("alice")
        .http("POST")
        .json(&json!({}))
        .body("{")
        .reply();

    for (reply, decision) in [
        (&denied, "deny"),
        (&stranger, "unauthenticated"),
        (&malformed, "deny"),
    ] {
        let found = records(
            &gateway,
            "requestId",
            reply.detail()["requestId"].as_str().unwrap(),
        );
        assert_eq!(
            found
                .iter()
                .map(|record| &record["decision"])
                .collect::<Vec<_>>(),
            [decision]
        );
    }
    assert_eq!(records(&gateway, "rule", "no-refunds").len(), 1);
    eventually("the reload is recorded", || {
        !records(&gateway, "event", "reload").is_empty()
    });
}

#[test]
fn a_secret_reaches_no_record_wherever_the_caller_puts_it() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let alice = gateway.client("alice");
    let prose = "my password is hunter2222";
    let arguments = json!({ "a": [{ "API_KEY": "hunter2222" }], "note": prose, "zh": "我的密码是hunter2222", "kept": 7 });
    assert!(
        alice
            .call("search", arguments)
            .text()
            .contains("hunter2222")
    );
    alice.call(prose, json!({}));
    alice.request(prose, json!({}));
    alice.read("https://example.com/?token=hunter2222");

    let log = Value::from(gateway.folder.audit()).to_string() + &gateway.log();
    assert!(
        !log.contains("hunter2222") && !log.contains(&key_of("alice")),
        "{log}"
    );
    let record = &records(&gateway, "toolName", "search")[0];
    assert_eq!(
        (&record["arguments"]["kept"], &record["argumentsMasked"]),
        (&json!(7), &json!(true))
    );
}

#[test]
fn a_record_stays_one_short_line_whatever_is_sent() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let alice = gateway.client("alice");
    let huge = "字".repeat(300_000);
    let many: serde_json::Map<_, _> = (0..20_000).map(|n| (format!("k{n}"), json!(n))).collect();
    alice
        .call("refund", json!({ "content": huge, "path": "/srv/a" }))
        .result();
    alice.call("search", many.into()).result();
    alice.call(&huge, json!({}));
    let frame = alice.frame(
        "tools/call",
        json!({ "name": "search", "arguments": { "a": [1, 2] } }),
    );
    alice
        .post(&frame)
        .body(format!("{frame:#}").replace('\n', "\r\n"))
        .reply()
        .result();

    let calls = records(&gateway, "method", "tools/call");
    assert_eq!(calls.len(), 4);
    assert!(calls.iter().all(|record| record.to_string().len() < 35_000));
    assert_eq!(
        calls[0]["arguments"],
        json!({ "content": "[REDACTED:too_long]", "path": "/srv/a" })
    );
    assert_eq!(calls[0]["argumentsCapped"], true);
    assert_eq!(calls[3]["arguments"], json!({ "a": [1, 2] }));
    gateway.folder.run(&["audit", "verify"]).ok();
}

#[test]
fn with_write_ahead_a_call_that_the_gateway_died_in_has_a_record() {
    let (shop, gate) = shop();
    let gateway = setup(&shop, "").set("audit.write_ahead", true).start();
    let alice = gateway.modern("alice");
    let _held = alice
        .post(&alice.frame("tools/call", json!({ "name": "slow" })))
        .start();
    shop.wait_for("tools/call");
    gateway.kill();
    gate.open();

    let found = records(&gateway, "toolName", "slow");
    assert_eq!(
        found
            .iter()
            .map(|record| &record["ahead"])
            .collect::<Vec<_>>(),
        [true]
    );
}

#[test]
fn while_the_log_cannot_be_written_calls_are_refused_and_then_it_recovers() {
    let (shop, _) = shop();
    // Every record needs a new file, so the fault shows at once.
    let gateway = setup(&shop, "").set("audit.rotate", "1KiB").start();
    let alice = gateway.modern("alice");
    let search = || alice.call("search", json!({ "pad": "x ".repeat(600) }));
    search().result();

    let (dir, away) = (
        gateway.folder.path("state/audit"),
        gateway.folder.path("state/away"),
    );
    fs::rename(&dir, &away).unwrap();
    fs::write(&dir, "in the way").unwrap();
    let refused = search();
    assert_eq!(
        (refused.category(), shop.calls().len()),
        ("DEPENDENCY_UNAVAILABLE", 1)
    );
    assert_eq!(gateway.admin("GET", "/readyz").send().status, 503);
    assert!(gateway.metric("toolward_audit_failures_total", &[]) > 0.0);
    gateway.wait_for_log("the audit log can't be written");

    fs::remove_file(&dir).unwrap();
    fs::rename(&away, &dir).unwrap();
    assert_eq!(gateway.admin("GET", "/readyz").send().status, 200);
    search().result();
    assert_eq!(records(&gateway, "method", "tools/call").len(), 3);
    assert_eq!(records(&gateway, "event", "audit_resumed").len(), 1);
    gateway.folder.run(&["audit", "verify"]).ok();
}

#[test]
fn records_can_go_to_stdout_and_be_verified_from_a_capture() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").set("audit.stdout", true).start();
    gateway.modern("alice").call("search", json!({})).result();

    let stdout = gateway.stdout();
    assert!(stdout.contains(r#""toolName":"search""#) && gateway.folder.audit().is_empty());
    gateway.folder.write("captured", stdout.repeat(2));
    assert!(
        gateway
            .folder
            .run(&["audit", "verify", "captured"])
            .ok()
            .contains("intact")
    );
}

#[test]
fn with_a_folder_and_stdout_both_get_the_same_lines_and_each_runs_capture_verifies() {
    let (shop, _) = shop();
    let both = json!({ "dir": "state/audit", "stdout": true });
    let gateway = setup(&shop, "").set("audit", both).start();
    let mut printed = String::new();
    for _run in 0..2 {
        gateway.modern("alice").call("search", json!({})).result();
        gateway.stop();
        printed += &gateway.stdout();
        gateway.folder.write("captured", gateway.stdout());
        gateway.folder.run(&["audit", "verify", "captured"]).ok();
        gateway.restart();
    }

    let printed = printed
        .lines()
        .map(|line| line.parse::<toolward_tests::Value>().unwrap());
    assert_eq!(Vec::from_iter(printed), gateway.folder.raw_audit());
    assert_eq!(records(&gateway, "method", "tools/call").len(), 2);
    gateway.folder.run(&["audit", "verify"]).ok();
}

#[test]
fn tail_shows_the_latest_records_that_match_and_cannot_drive_a_terminal() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").set("audit.rotate", "1KiB").start();
    for n in 0..6 {
        gateway
            .modern("alice")
            .call("search", json!({ "n": n }))
            .result();
    }
    gateway
        .client("bob")
        .call("\u{1b}[2J\u{9b}\nforged", json!({}));

    let tail = |args: &[&str]| {
        gateway
            .folder
            .run(&[&["audit", "tail"], args].concat())
            .ok()
            .to_owned()
    };
    let latest = tail(&[
        "--json",
        "-n",
        "3",
        "--subject",
        "alice",
        "--tool",
        "shop/search",
    ]);
    let numbers = latest
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["arguments"]["n"].clone());
    assert_eq!(numbers.collect::<Vec<_>>(), [3, 4, 5]);
    for denied in [
        tail(&["--decision", "deny"]),
        tail(&["--decision", "deny", "--json"]),
    ] {
        assert!(
            denied.contains("bob") && !denied.trim_end().contains(char::is_control),
            "{denied}"
        );
    }
}

#[test]
fn tail_follows_the_log_into_new_files() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").set("audit.rotate", "1KiB").start();
    let mut command = gateway
        .folder
        .command(&["audit", "tail", "--follow", "--tool", "search"]);
    let mut tail = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines();

    let shown: Vec<_> = (0..5)
        .map(|n| {
            gateway
                .modern("alice")
                .call("search", json!({ "n": n }))
                .result();
            lines
                .next()
                .unwrap()
                .unwrap()
                .contains(&format!(r#"{{"n":{n}}}"#))
        })
        .collect();
    tail.kill().unwrap();
    tail.wait().unwrap();
    assert_eq!(shown, [true; 5]);
}
