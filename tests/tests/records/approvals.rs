use std::sync::mpsc;

use toolward_tests::http::Server;
use toolward_tests::{
    Gateway, Ran, Reply, Value, WAIT_TIMEOUT, eventually, json, key_of, wait_for,
};

use crate::{approval_id, at_once, decide, policy, records, setup, shop, waiting_for};

fn rule(timing: &str) -> String {
    format!(
        "tools: [{{match: [shop/refund, shop/slow], approval: {{when: args.amount > 500, by: {{groups: [finance]}}, {timing}}}}}]"
    )
}

fn refund(gateway: &Gateway, subject: &str, amount: u32) -> Reply {
    gateway
        .modern(subject)
        .call("refund", json!({ "amount": amount }))
}

#[test]
fn an_approval_is_for_one_caller_one_tool_the_exact_arguments_and_one_use() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s")).start();
    refund(&gateway, "alice", 500).result();
    let id = approval_id(&refund(&gateway, "alice", 900));
    assert_eq!(gateway.metric("toolward_approvals_waiting", &[]), 1.0);
    assert_eq!(decide(&gateway, "fiona", &id, "approve"), 200);
    assert_eq!(gateway.metric("toolward_approvals_waiting", &[]), 0.0);

    assert_ne!(approval_id(&refund(&gateway, "alice", 901)), id);
    assert_ne!(approval_id(&refund(&gateway, "bob", 900)), id);
    assert_ne!(
        approval_id(
            &gateway
                .modern("alice")
                .call("slow", json!({ "amount": 900 }))
        ),
        id
    );
    gateway
        .legacy("alice")
        .call("refund", json!({ "amount": 900 }))
        .result();
    assert_ne!(approval_id(&refund(&gateway, "alice", 900)), id);
    assert_eq!(decide(&gateway, "fiona", &id, "approve"), 404);
    assert_eq!(shop.calls().len(), 2);

    let story = records(&gateway, "approvalId", &id);
    let story = story.iter().map(|record| {
        json!([
            record.get("event").or(record.get("decision")),
            record["caller"]["subject"]
        ])
    });
    let expected = [
        ["approval_requested", "alice"],
        ["approval", "alice"],
        ["approval_granted", "fiona"],
        ["allow", "alice"],
        ["approval_attempt", "fiona"],
    ];
    assert_eq!(story.collect::<Vec<_>>(), expected.map(|step| json!(step)));
}

#[test]
fn key_order_and_escapes_do_not_make_another_call_but_a_last_digit_does() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s")).start();
    let alice = gateway.client("alice");
    let ask = |arguments: &str| {
        let frame = alice.frame(
            "tools/call",
            json!({ "name": "refund", "arguments": "HERE" }),
        );
        approval_id(
            &alice
                .post(&frame)
                .body(frame.to_string().replace(r#""HERE""#, arguments))
                .reply(),
        )
    };
    let id = ask(r#"{"amount":100000000000000000001,"to":{"a":"é","b":[1,2]}}"#);
    assert_eq!(
        ask(r#"{ "to": {"b": [1, 2], "a": "\u00e9"}, "amount": 100000000000000000001 }"#),
        id
    );
    assert_ne!(
        ask(r#"{"amount":100000000000000000002,"to":{"a":"é","b":[1,2]}}"#),
        id
    );
    assert_ne!(
        ask(r#"{"amount":100000000000000000001,"to":{"a":"é","b":[2,1]}}"#),
        id
    );
}

#[test]
fn only_another_caller_whom_the_rule_names_can_decide() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s"))
        .caller("alice", json!({ "groups": ["finance"] }))
        .set(
            "auth.anonymous",
            json!({ "subject": "local", "groups": ["finance"] }),
        )
        .start();
    let id = approval_id(&refund(&gateway, "alice", 900));

    let attempts = ["alice", "bob", "admin", "nobody"]
        .map(|subject| decide(&gateway, subject, &id, "approve"));
    assert_eq!(attempts, [403, 403, 403, 401]);
    let path = format!("/api/mcp/approvals/{id}/approve");
    assert_eq!(
        gateway
            .admin("POST", &path)
            .without("Authorization")
            .send()
            .status,
        401
    );
    assert_eq!(
        gateway
            .admin("GET", &path)
            .bearer(&key_of("fiona"))
            .send()
            .status,
        405
    );
    assert_eq!(
        ["alice", "bob", "admin", "fiona"].map(|subject| waiting_for(&gateway, subject).len()),
        [0, 0, 1, 1]
    );
    assert_eq!(approval_id(&refund(&gateway, "alice", 900)), id);
}

#[test]
fn a_denial_is_final_and_the_caller_is_told() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s")).start();
    let id = approval_id(&refund(&gateway, "alice", 900));
    assert_eq!(
        ["deny", "approve"].map(|verb| decide(&gateway, "fiona", &id, verb)),
        [200, 409]
    );
    assert_eq!(
        refund(&gateway, "alice", 900).category(),
        "PERMISSION_DENIED"
    );
    assert!(shop.calls().is_empty() && waiting_for(&gateway, "fiona").is_empty());
}

#[test]
fn an_approval_that_is_not_used_in_time_expires() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s, ttl: 3s")).start();
    let id = approval_id(&refund(&gateway, "alice", 900));
    assert_eq!(decide(&gateway, "fiona", &id, "approve"), 200);
    eventually("it expires", || {
        decide(&gateway, "fiona", &id, "approve") == 404
    });
    assert_ne!(approval_id(&refund(&gateway, "alice", 900)), id);
}

/// Makes a call that is held, does `meanwhile`, and approves it.
fn held(gateway: &Gateway, meanwhile: impl FnOnce()) -> Reply {
    std::thread::scope(|scope| {
        let call = scope.spawn(|| refund(gateway, "alice", 900));
        let asked = wait_for("approval is asked for", || {
            waiting_for(gateway, "fiona").pop()
        });
        meanwhile();
        assert_eq!(
            decide(gateway, "fiona", asked["id"].as_str().unwrap(), "approve"),
            200
        );
        call.join().unwrap()
    })
}

#[test]
fn with_wait_a_call_is_held_until_it_is_approved_or_told_how_to_come_back() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 25s")).start();
    held(&gateway, || {}).result();

    gateway.set_policy(&policy(&rule("wait: 1s")));
    let reply = refund(&gateway, "alice", 900);
    assert!(reply.message().contains(&approval_id(&reply)));
    assert!(gateway.folder.audit().pop().unwrap()["durationMs"].as_f64() >= Some(1000.0));
}

#[test]
fn a_held_call_does_not_run_if_the_policy_or_its_key_has_gone_meanwhile() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 25s")).start();
    let deny = || gateway.set_policy(&policy("  - {name: stop, deny: {tools: [shop/refund]}}"));
    assert!(!held(&gateway, deny).succeeded());

    let gateway = setup(&shop, &rule("wait: 25s")).start();
    let only_fiona = json!([{ "subject": "fiona", "key": key_of("fiona"), "groups": ["finance"] }]);
    assert!(!held(&gateway, || gateway.set("auth.keys", only_fiona)).succeeded());
    assert!(shop.calls().is_empty());
}

#[test]
fn fifty_calls_at_once_with_one_approval_run_once_even_across_kill_9() {
    let (shop, gate) = shop();
    let gateway = setup(&shop, &rule("wait: 0s")).start();
    let mut ids = at_once(50, || approval_id(&refund(&gateway, "alice", 900)));
    ids.dedup();
    assert_eq!(ids.len(), 1);
    assert_eq!(decide(&gateway, "fiona", &ids[0], "approve"), 200);
    gateway.restart();
    let replies = at_once(50, || refund(&gateway, "alice", 900));
    assert_eq!(replies.iter().filter(|reply| reply.succeeded()).count(), 1);
    assert_eq!(shop.calls().len(), 1);

    let alice = gateway.modern("alice");
    let slow = alice.frame(
        "tools/call",
        json!({ "name": "slow", "arguments": { "amount": 900 } }),
    );
    assert_eq!(
        decide(
            &gateway,
            "fiona",
            &approval_id(&alice.post(&slow).reply()),
            "approve"
        ),
        200
    );
    let _in_flight = alice.post(&slow).start();
    eventually("the call is in flight", || shop.calls().len() == 2);
    gateway.restart();
    gate.open();
    at_once(50, || approval_id(&alice.post(&slow).reply()));
    assert_eq!(shop.calls().len(), 2);
}

#[test]
fn one_caller_cannot_bury_the_approvers() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s")).start();
    let long = gateway.modern("alice").call(
        "refund",
        json!({ "amount": 900, "note": "x".repeat(300_000) }),
    );
    assert!(long.message().contains("256 KiB"));
    for amount in 1000..1100 {
        approval_id(&refund(&gateway, "alice", amount));
    }
    assert_eq!(
        refund(&gateway, "alice", 2000).category(),
        "PERMISSION_DENIED"
    );
    approval_id(&refund(&gateway, "bob", 2000));
}

#[test]
fn the_webhook_hears_of_each_request_once_with_no_markup_and_no_arguments() {
    let (tell, told) = mpsc::channel();
    let chat = Server::http(move |exchange| {
        tell.send(exchange.json()).unwrap();
        exchange.respond(200, &[], "ok");
    });
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s"))
        .set("approvals.webhook", chat.url("/hook"))
        .caller("<!channel>", json!({}))
        .start();

    for subject in ["alice", "<!channel>"] {
        let ask = || {
            approval_id(
                &gateway
                    .modern(subject)
                    .call("refund", json!({ "amount": 900, "to": "elsewhere" })),
            )
        };
        let id = at_once(5, ask).remove(0);
        let message = told.recv_timeout(WAIT_TIMEOUT).unwrap();
        let text = message["text"].as_str().unwrap();
        assert!(text.contains(&id) && text.contains("shop/refund"), "{text}");
        assert!(!text.contains('<') && !text.contains("elsewhere"), "{text}");
    }
    chat.stop();
    approval_id(&refund(&gateway, "bob", 900));
    gateway.wait_for_log("webhook was not told");
}

#[test]
fn the_command_lists_approves_and_denies_with_the_key_in_the_environment() {
    let (shop, _) = shop();
    let gateway = setup(&shop, &rule("wait: 0s")).start();
    let first = approval_id(&refund(&gateway, "alice", 900));
    let second = approval_id(
        &gateway
            .modern("bob")
            .call("refund", json!({ "amount": 900, "to": "a\u{202e}b" })),
    );
    let mut config: Value = gateway.folder.read("toolward.yaml").parse().unwrap();
    config["admin"]["listen"] = json!(gateway.admin_address());
    gateway.folder.write("approver.yaml", config.to_string());
    let run = |key: &str, args: &[&str]| {
        Ran::from(
            gateway
                .folder
                .command(&["-c", "approver.yaml", "approvals"])
                .args(args)
                .env("TOOLWARD_KEY", key),
        )
    };
    let fiona = &key_of("fiona");

    let listed = run(fiona, &["list"]).ok().to_owned();
    assert!(
        listed.contains(&first) && listed.contains(r#"{"amount":900,"to":"a\u202eb"}"#),
        "{listed}"
    );
    assert_eq!(
        run(fiona, &["list", "--json"]).json()["approvals"][0]["arguments"],
        json!({ "amount": 900 })
    );
    for (key, id, cause) in [
        ("", first.as_str(), "TOOLWARD_KEY"),
        (&key_of("bob"), &first, "approver"),
        (fiona, "a/b?c", "no such approval"),
    ] {
        let ran = run(key, &["approve", id]);
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
    }
    run(fiona, &["approve", &first]).ok();
    run(fiona, &["deny", &second]).ok();
    refund(&gateway, "alice", 900).result();
    assert_eq!(
        run(fiona, &["list", "--json"]).json(),
        json!({ "approvals": [] })
    );
}
