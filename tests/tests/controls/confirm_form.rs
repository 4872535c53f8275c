//! Confirming a call in a form of the client's.

use toolward_tests::{
    ELICIT, LEGACY, MODERN, Redis, Upstream, at_once, eventually, json, question,
};

use crate::{arguments_got, call_answering, files, last_call, policy, setup, yes};

const ALWAYS: &str = "tools: [{match: [fs/write], confirm: true}]";

#[test]
fn the_user_sees_the_arguments_as_the_upstream_gets_them_and_each_call_asks_again() {
    let more = r"tools: [{match: [fs/write], confirm: {message: This replaces a file.}, set: {owner: caller.subject}}]
redact: [{name: ids, in: [arguments], patterns: {staff: 'EMP-\d+'}}]";
    for revision in [LEGACY, MODERN] {
        let upstream = files();
        let gateway = setup(&upstream, more).start();
        let alice = gateway.capable("alice", revision);
        let sent = json!({ "content": "by EMP-1\n    \"path\": \"/tmp\"\u{202e}", "path": "/etc/a", "owner": "bob" });

        for _ in 0..2 {
            let (form, reply) = call_answering(&alice, "write", sent.clone(), &yes());

            assert!(reply.succeeded(), "{reply:?}");
            assert_eq!(
                Vec::from_iter(form["message"].as_str().unwrap().lines()),
                [
                    "This replaces a file.",
                    "",
                    "Run this call? The server will get exactly these arguments.",
                    "",
                    "    fs/write",
                    r#"    "owner": "alice""#,
                    r#"    "path": "/etc/a""#,
                    r#"    "content": "by [REDACTED:staff]\n    \"path\": \"/tmp\"\u202e""#,
                ]
            );
            let schema = &form["requestedSchema"];
            assert_eq!(schema["required"], json!(["confirm"]));
            assert_eq!(schema["properties"]["confirm"]["type"], "boolean");
            assert!(schema["properties"]["confirm"]["default"].is_null());
        }

        let calls = upstream.calls();
        assert_eq!(calls.len(), 2);
        assert_eq!(calls[0].arguments()["owner"], "alice");
        assert!(!calls[0].raw.contains("requestState") && !calls[0].raw.contains("confirm"));
        let record = last_call(&gateway);
        assert_eq!(
            json!([
                record["decision"],
                record["confirmed"],
                record["redactions"]
            ]),
            json!(["allow", true, { "staff": 1 }])
        );
        for event in ["form", "confirmed"] {
            assert_eq!(
                gateway.metric("toolward_confirmations_total", &[("event", event)]),
                2.0
            );
        }
    }
}

#[test]
fn only_confirm_true_counts() {
    let (denied, link) = ("PERMISSION_DENIED", "CONFIRMATION_REQUIRED");
    let answers = [
        (
            json!({ "action": "accept", "content": { "confirm": false } }),
            denied,
        ),
        (
            json!({ "action": "decline", "content": { "confirm": true } }),
            denied,
        ),
        (
            json!({ "action": "cancel", "content": { "confirm": true } }),
            link,
        ),
        (json!({ "action": "accept" }), link),
        (json!({ "action": "accept", "content": {} }), link),
        (
            json!({ "action": "accept", "content": { "confirm": "true" } }),
            link,
        ),
        (
            json!({ "action": "accept", "content": { "confirm": 1 } }),
            link,
        ),
        (json!({ "content": { "confirm": true } }), link),
    ];
    let upstream = files();
    let gateway = setup(&upstream, ALWAYS).start();
    for revision in [LEGACY, MODERN] {
        let alice = gateway.capable("alice", revision);
        for (answer, category) in &answers {
            let (_, reply) = call_answering(&alice, "write", json!({}), answer);

            assert_eq!(reply.category(), *category, "{answer}");
            let record = last_call(&gateway);
            match *category == denied {
                true => assert_eq!(
                    json!([record["decision"], record["rule"]]),
                    json!(["deny", "toolward:declined"])
                ),
                false => assert_eq!(record["decision"], "confirm"),
            }
        }
    }
    assert!(upstream.calls().is_empty());
}

#[test]
fn when_narrows_it_and_a_condition_that_fails_asks() {
    let upstream = files();
    let gateway = setup(
        &upstream,
        "tools: [{match: [fs/write], confirm: {when: args.size > 10}}]",
    )
    .start();
    let alice = gateway.capable("alice", MODERN);
    let is_asked =
        |arguments| alice.call("write", arguments).result()["resultType"] == "input_required";

    assert!(!is_asked(json!({ "size": 10 })));
    assert!(
        is_asked(json!({ "size": 11 })) && is_asked(json!({})) && is_asked(json!({ "size": "1" }))
    );
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn an_answer_is_for_one_use_one_caller_and_those_arguments() {
    let upstream = files();
    let gateway = setup(
        &upstream,
        "tools: [{match: [fs/write, fs/send], confirm: true}]",
    )
    .start();
    let (alice, bob) = (
        gateway.capable("alice", MODERN),
        gateway.capable("bob", MODERN),
    );
    let params = json!({ "name": "write", "arguments": { "path": "a" } });
    let retry = alice
        .request("tools/call", params.clone())
        .retry(params, &yes());
    let with = |key: &str, value| {
        let mut changed = retry.clone();
        changed[key] = value;
        changed
    };

    assert_eq!(bob.request("tools/call", retry.clone()).code(), -32602);
    for changed in [
        with("arguments", json!({ "path": "b" })),
        with("name", json!("send")),
    ] {
        assert_eq!(alice.request("tools/call", changed).code(), -32602);
    }
    let unasked = alice.request("tools/call", with("requestState", json!(null)));
    assert_eq!(unasked.result()["resultType"], "input_required");
    assert!(upstream.calls().is_empty());

    let replies = at_once(8, || alice.request("tools/call", retry.clone()));
    let asked_again = replies
        .iter()
        .filter(|reply| reply.result()["resultType"] == "input_required");
    assert_eq!((asked_again.count(), upstream.calls().len()), (7, 1));
}

#[test]
fn arguments_that_the_policy_changes_after_the_form_are_not_sent() {
    let setting = |value: &str| {
        format!("tools: [{{match: [fs/write], confirm: true, set: {{to: \"'{value}'\"}}}}]")
    };
    for revision in [LEGACY, MODERN] {
        let upstream = files();
        let gateway = setup(&upstream, &setting("a")).start();
        let (alice, params) = (
            gateway.capable("alice", revision),
            json!({ "name": "write" }),
        );
        let mut frames = alice.open("tools/call", params.clone());
        let asked = frames.next_reply();

        gateway.set_policy(&policy(&setting("b")));
        let reply = match alice.is_modern() {
            true => alice.request("tools/call", asked.retry(params, &yes())),
            false => {
                alice.answer(&asked.frame, yes());
                frames.reply()
            }
        };

        assert_eq!(reply.category(), "CONFLICT");
        assert!(upstream.calls().is_empty());
    }
}

#[test]
fn a_call_is_judged_again_after_the_user_has_thought() {
    let upstream = files();
    let gateway = setup(&upstream, ALWAYS).start();
    let alice = gateway.capable("alice", LEGACY);
    let mut frames = alice.open("tools/call", json!({ "name": "write" }));
    let form = frames.until(ELICIT);

    gateway.set_policy(&policy("  - {name: no, deny: {tools: [fs/write]}}"));
    alice.answer(&form, yes());

    assert_eq!(frames.reply().category(), "NOT_FOUND");
    assert!(upstream.calls().is_empty());
}

#[test]
fn a_cancelled_call_takes_its_form_back_and_a_late_yes_confirms_nothing() {
    let upstream = files();
    let gateway = setup(&upstream, ALWAYS).start();
    let alice = gateway.capable("alice", LEGACY);
    let call = alice.frame("tools/call", json!({ "name": "write" }));
    let mut frames = toolward_tests::Frames::from(alice.post(&call).send());
    let form = frames.until(ELICIT);

    alice.notify(
        "notifications/cancelled",
        json!({ "requestId": call["id"] }),
    );

    eventually("the call is recorded", || {
        gateway
            .folder
            .audit()
            .iter()
            .any(|it| it["decision"] == "confirm")
    });
    alice.answer(&form, yes());
    assert_eq!(
        alice.open("tools/call", json!({ "name": "write" })).frame()["method"],
        ELICIT
    );
    assert!(upstream.calls().is_empty());
}

#[test]
fn the_user_is_asked_before_an_approver_and_only_once() {
    let more = "tools: [{match: [fs/write], confirm: true, approval: {by: {groups: [admin]}}}]";
    for revision in [LEGACY, MODERN] {
        let upstream = files();
        let gateway = setup(&upstream, more).start();
        let alice = gateway.capable("alice", revision);
        let waiting =
            || gateway.admin("GET", "/api/mcp/approvals").send().json()["approvals"].take();

        call_answering(&alice, "write", json!({}), &json!({ "action": "decline" }));
        assert_eq!(waiting(), json!([]));
        let (_, held) = call_answering(&alice, "write", json!({}), &yes());
        let id = held.detail()["approvalId"].as_str().unwrap();
        gateway
            .admin("POST", &format!("/api/mcp/approvals/{id}/approve"))
            .send();

        assert_eq!(alice.call("write", json!({})).text(), "{}");
        assert_eq!(upstream.calls().len(), 1);
    }
}

#[test]
fn a_repeat_under_an_idempotency_key_asks_nothing() {
    let upstream = files();
    let gateway = setup(
        &upstream,
        "tools: [{match: [fs/write], confirm: true, idempotency: {key: args.id}}]",
    )
    .start();
    let alice = gateway.capable("alice", MODERN);

    let (_, first) = call_answering(&alice, "write", json!({ "id": 1 }), &yes());

    assert_eq!(alice.call("write", json!({ "id": 1 })).text(), first.text());
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_confirmed_call_that_a_limit_stops_keeps_its_confirmation() {
    let upstream = files();
    let limited = format!("{ALWAYS}\nlimits: [{{name: once, tools: [fs/*], rate: 1/h}}]");
    let gateway = setup(&upstream, &limited).start();
    let alice = gateway.capable("alice", MODERN);
    alice.call("read", json!({})).result();

    assert_eq!(
        call_answering(&alice, "write", json!({}), &yes())
            .1
            .category(),
        "RATE_LIMITED"
    );

    gateway.set_policy(&policy(ALWAYS));
    eventually("the call runs unasked", || {
        alice.call("write", json!({})).result()["resultType"] != "input_required"
    });
    assert_eq!(upstream.calls().len(), 2);
}

#[test]
fn the_upstreams_own_question_follows_and_brings_no_second_form() {
    let upstream = Upstream::legacy().on_tool("write", |call| {
        let answer = call.ask(ELICIT, question("Which folder?"));
        call.reply_text(&answer["result"]["content"].to_string());
    });
    let gateway = setup(&upstream, ALWAYS).start();
    let alice = gateway.capable("alice", MODERN);

    let (_, asked) = call_answering(&alice, "write", json!({}), &yes());
    let answer = json!({ "action": "accept", "content": { "folder": "a" } });
    let reply = alice.request(
        "tools/call",
        asked.retry(json!({ "name": "write", "arguments": {} }), &answer),
    );

    assert_eq!(reply.text(), r#"{"folder":"a"}"#);
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_flow_asks_only_once_the_caller_has_read() {
    let upstream = files();
    let gateway = setup(
        &upstream,
        "flows: [{name: f, after: [fs/read], then: [fs/send], confirm: true}]",
    )
    .start();
    let alice = gateway.capable("alice", LEGACY);
    alice.call("send", json!({ "n": 1 })).result();
    alice.call("read", json!({})).result();

    let (form, reply) = call_answering(&alice, "send", json!({ "n": 2 }), &yes());

    assert!(
        reply.succeeded()
            && form["message"]
                .as_str()
                .unwrap()
                .contains("content from outside")
    );
    assert_eq!(
        arguments_got(&upstream),
        json!([{ "n": 1 }, {}, { "n": 2 }])
    );
    assert_eq!(last_call(&gateway)["rule"], "f");
}

#[test]
fn arguments_too_long_to_show_are_refused() {
    let upstream = files();
    let gateway = setup(&upstream, ALWAYS).start();

    let reply = gateway
        .capable("alice", MODERN)
        .call("write", json!({ "text": "a".repeat(300_000) }));

    assert!(
        reply.message().contains("at most 256 KiB"),
        "{}",
        reply.message()
    );
    assert!(upstream.calls().is_empty());
}

#[test]
fn another_replica_takes_the_answer_once() {
    let (redis, upstream) = (Redis::start(), files());
    let [one, other] = [(); 2].map(|()| setup(&upstream, ALWAYS).redis(&redis).start());
    let (alice, params) = (one.capable("alice", MODERN), json!({ "name": "write" }));
    let retry = alice
        .request("tools/call", params.clone())
        .retry(params.clone(), &yes());

    alice
        .via(other.address())
        .request("tools/call", retry.clone())
        .text();
    assert_eq!(
        alice.request("tools/call", retry).result()["resultType"],
        "input_required"
    );

    let alice = one.capable("alice", LEGACY);
    let mut frames = alice.open("tools/call", params);
    alice
        .via(other.address())
        .answer(&frames.until(ELICIT), yes());
    assert!(frames.reply().succeeded());
    assert_eq!(upstream.calls().len(), 2);
}
