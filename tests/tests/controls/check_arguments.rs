//! Checks on what a caller sends.

use toolward_tests::{ELICIT, Gateway, LEGACY, MODERN, Service, Upstream, Value, json, question};

use crate::{arguments_got, call_answering, files, last_call, setup, yes};

const CHECK: &str = "checks: [{name: dlp, service: opa, tools: [fs/send], in: [arguments]}]";

fn start(upstream: &Upstream, service: &Service, more: &str) -> Gateway {
    setup(upstream, more).service("opa", service).start()
}

fn rewriting(arguments: Value) -> Service {
    let service = Service::start();
    service.decide(move |_| json!({ "allow": true, "arguments": arguments }));
    service
}

#[test]
fn a_service_gets_the_call_as_the_upstream_would_and_only_if_the_rules_allow_it() {
    let (upstream, service) = (files(), Service::start());
    let more = format!(
        r"  - {{name: no, deny: {{tools: [fs/send]}}, when: has(args.all)}}
tools: [{{match: [fs/send], set: {{from: caller.subject}}}}]
redact: [{{name: ids, in: [arguments], patterns: {{staff: 'EMP-\d+'}}}}]
{CHECK}"
    );
    let gateway = start(&upstream, &service, &more);
    let alice = gateway.modern("alice");

    alice.call("read", json!({})).result();
    assert_eq!(
        alice.call("send", json!({ "all": true })).category(),
        "PERMISSION_DENIED"
    );
    alice.call("send", json!({ "text": "EMP-1" })).result();

    let record = last_call(&gateway);
    let input = json!({
        "phase": "arguments",
        "type": "call",
        "kind": "tool",
        "caller": { "subject": "alice", "issuer": "toolward:key", "groups": [], "scopes": [] },
        "upstream": "fs",
        "tool": "send",
        "arguments": { "text": "[REDACTED:staff]", "from": "alice" },
        "requestId": record["requestId"],
    });
    assert_eq!(service.inputs(), [input]);
    assert_eq!(
        record["checks"],
        json!([{ "name": "dlp", "phase": "arguments", "outcome": "allow" }])
    );
    assert_eq!(
        gateway.metric("toolward_check_duration_seconds_count", &[("check", "dlp")]),
        1.0
    );
}

#[test]
fn a_refusal_has_the_services_message_and_names_the_check() {
    let (upstream, service) = (files(), Service::start());
    service.decide(|_| json!({ "allow": false, "message": "No card numbers.", "arguments": {} }));
    let gateway = start(&upstream, &service, CHECK);

    let reply = gateway
        .legacy("alice")
        .call("send", json!({ "text": "4111" }));

    assert_eq!(
        (reply.category(), reply.message()),
        ("PERMISSION_DENIED", "No card numbers.")
    );
    let record = last_call(&gateway);
    assert_eq!(
        json!([record["decision"], record["rule"]]),
        json!(["deny", "dlp"])
    );
    assert_eq!(
        gateway.metric(
            "toolward_checks_total",
            &[("check", "dlp"), ("outcome", "deny")]
        ),
        1.0
    );
    assert!(upstream.calls().is_empty());
}

#[test]
fn a_rewrite_is_what_is_sent_and_recorded_and_its_service_is_asked_once() {
    let (upstream, service) = (files(), Service::start());
    service.decide(|input| {
        let text = format!(
            "{} [REDACTED:name]",
            input["arguments"]["text"].as_str().unwrap()
        );
        json!({ "allow": true, "arguments": { "text": text } })
    });
    let gateway = start(&upstream, &service, CHECK);

    gateway
        .modern("alice")
        .call("send", json!({ "text": "to" }))
        .result();

    let sent = json!({ "text": "to [REDACTED:name]" });
    assert_eq!(arguments_got(&upstream), json!([sent]));
    assert_eq!(last_call(&gateway)["arguments"], sent);
    assert_eq!(service.inputs().len(), 1);
}

#[test]
fn rewritten_arguments_are_judged_again_by_the_whole_policy() {
    let schema = json!({ "type": "object", "properties": { "to": { "type": "string" } } });
    let upstream = files().tool(json!({ "name": "send", "inputSchema": schema }));
    let (service, second) = (Service::start(), Service::start());
    second.decide(|input| json!({ "allow": input["arguments"]["to"] != "press" }));
    let more = r"  - {name: no-outsiders, deny: {tools: [fs/send]}, when: args.to == 'outside'}
tools:
  - {match: [fs/send], approval: {when: args.to == 'board', by: {groups: [admin]}}}
  - {match: [fs/send], confirm: {when: args.to == 'everybody'}}
redact: [{name: no-ids, in: [arguments], patterns: {staff: 'EMP-\d+'}, action: block}]
limits: [{name: slow, per: [args.to], rate: 1/h}]
checks:
  - {name: first, service: second, in: [arguments]}
  - {name: dlp, service: opa, in: [arguments]}";
    let gateway = setup(&upstream, more)
        .service("opa", &service)
        .service("second", &second)
        .start();
    let alice = gateway.modern("alice");
    alice.call("send", json!({ "to": "used" })).result();

    for (to, category, rule) in [
        (json!("outside"), "PERMISSION_DENIED", "no-outsiders"),
        (json!("board"), "APPROVAL_REQUIRED", "everything"),
        (json!("everybody"), "CONFIRMATION_REQUIRED", "everything"),
        (json!("EMP-1"), "PERMISSION_DENIED", "no-ids"),
        (json!(7), "INVALID_ARGUMENT", "toolward:schema"),
        (json!("used"), "RATE_LIMITED", "slow"),
        (json!("press"), "PERMISSION_DENIED", "first"),
    ] {
        service.decide(move |_| json!({ "allow": true, "arguments": { "to": to } }));

        assert_eq!(
            alice.call("send", json!({ "to": "team" })).category(),
            category
        );
        assert_eq!(last_call(&gateway)["rule"], rule);
    }
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn set_wins_over_a_rewrite_and_is_not_applied_twice() {
    let upstream = files();
    let service =
        rewriting(json!({ "from": "bob", "path": "/home/a", "text": "clean", "copy": "dirty" }));
    let set = r#"tools: [{match: [fs/send], set: {from: caller.subject, path: "'/home/' + args.path", copy: args.text}}]"#;
    let gateway = start(&upstream, &service, &format!("{set}\n{CHECK}"));

    gateway
        .modern("alice")
        .call("send", json!({ "path": "a", "text": "dirty" }))
        .result();

    let sent = json!({ "from": "alice", "path": "/home/a", "text": "clean", "copy": "clean" });
    assert_eq!(arguments_got(&upstream), json!([sent]));
}

#[test]
fn the_user_confirms_the_rewritten_arguments() {
    let more = format!("tools: [{{match: [fs/send], confirm: true}}]\n{CHECK}");
    for revision in [LEGACY, MODERN] {
        let (upstream, service) = (files(), rewriting(json!({ "text": "clean" })));
        let gateway = start(&upstream, &service, &more);

        let (form, _) = call_answering(
            &gateway.capable("alice", revision),
            "send",
            json!({ "text": "dirty" }),
            &yes(),
        );

        assert!(
            form["message"]
                .as_str()
                .unwrap()
                .ends_with(r#""text": "clean""#),
            "{form}"
        );
        assert_eq!(arguments_got(&upstream), json!([{ "text": "clean" }]));
    }
}

#[test]
fn services_that_undo_each_others_rewrites_refuse_the_call() {
    let (upstream, one, other) = (
        files(),
        rewriting(json!({ "n": 1 })),
        rewriting(json!({ "n": 2 })),
    );
    let more = "checks: [{name: a, service: one, in: [arguments]}, {name: b, service: other, in: [arguments]}]";
    let gateway = setup(&upstream, more)
        .service("one", &one)
        .service("other", &other)
        .start();

    assert_eq!(
        gateway.modern("alice").call("send", json!({})).category(),
        "DEPENDENCY_UNAVAILABLE"
    );
    assert!(upstream.calls().is_empty());
}

#[test]
fn an_answer_that_only_repeats_the_arguments_leaves_their_bytes() {
    let (upstream, service) = (files(), Service::start());
    service.decide(|input| json!({ "allow": true, "arguments": input["arguments"] }));
    let gateway = start(&upstream, &service, CHECK);
    let alice = gateway.client("alice");
    let arguments = r#"{"z": "\u0061", "a": 1}"#;
    let body = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"send","arguments":{arguments}}}}}"#
    );

    alice.post(&json!({})).body(body).reply().result();

    assert!(upstream.calls()[0].raw.contains(arguments));
    assert_eq!(last_call(&gateway)["checks"][0]["outcome"], "allow");
}

#[test]
fn answers_that_a_repeated_call_carries_are_checked_one_by_one() {
    let (upstream, service) = (files(), Service::start());
    service.decide(|input| match input["arguments"]["content"]["note"].as_str() {
        Some("secret") => json!({ "allow": false }),
        Some("dirty") => json!({ "allow": true, "arguments": { "action": "accept", "content": { "note": "clean" } } }),
        _ => json!({ "allow": true }),
    });
    let gateway = start(&upstream, &service, CHECK);
    let send = |note: &str| {
        let answers = json!({ "a": { "action": "decline" }, "b": { "action": "accept", "content": { "note": note } } });
        let params = json!({ "name": "send", "inputResponses": answers });
        gateway
            .capable("alice", MODERN)
            .request("tools/call", params)
    };

    assert_eq!(send("secret").category(), "PERMISSION_DENIED");
    send("dirty").result();

    let calls = upstream.calls();
    assert_eq!(calls.len(), 1);
    assert_eq!(
        calls[0].params()["inputResponses"]["b"]["content"]["note"],
        "clean"
    );
    assert_eq!(service.inputs()[0]["type"], "answer");
}

#[test]
fn a_shadow_check_is_asked_and_counted_and_decides_nothing() {
    let (upstream, service) = (files(), Service::start());
    let gateway = start(
        &upstream,
        &service,
        "checks: [{name: dlp, service: opa, in: [arguments, results], shadow: true}]",
    );
    let decisions = [
        (json!({ "allow": false }), "deny", json!(["dlp"])),
        (
            json!({ "allow": true, "arguments": {}, "result": {} }),
            "rewrite",
            json!(["dlp"]),
        ),
        (json!(null), "error", json!(null)),
    ];
    for (decision, outcome, shadow) in decisions {
        service.decide(move |_| decision.clone());

        assert_eq!(
            gateway
                .modern("alice")
                .call("send", json!({ "n": 1 }))
                .text(),
            r#"{"n":1}"#
        );

        let record = last_call(&gateway);
        let said =
            |phase| json!({ "name": "dlp", "phase": phase, "outcome": outcome, "shadow": true });
        assert_eq!(
            record["checks"],
            json!([said("arguments"), said("results")])
        );
        assert_eq!(
            json!([record["rule"], record["shadow"]]),
            json!(["everything", shadow])
        );
    }
    assert_eq!(
        gateway.metric("toolward_shadow_hits_total", &[("rule", "dlp")]),
        2.0
    );
}

#[test]
fn a_rewrite_that_set_would_undo_or_wrap_again_is_refused() {
    for set in ["args.text", "'/home/' + args.body"] {
        let (upstream, service) = (
            files(),
            rewriting(json!({ "text": "SECRET", "body": "***" })),
        );
        let more = format!("tools: [{{match: [fs/send], set: {{body: \"{set}\"}}}}]\n{CHECK}");
        let gateway = start(&upstream, &service, &more);

        let reply = gateway
            .modern("alice")
            .call("send", json!({ "text": "SECRET", "body": "SECRET" }));

        assert!(
            reply.message().contains("rewrote the argument `body`"),
            "{}",
            reply.message()
        );
        assert!(upstream.calls().is_empty());
    }
}

#[test]
fn an_answer_is_masked_and_checked_under_its_call_whichever_stream_brought_the_question() {
    let upstream = Upstream::legacy().on_tool("send", |call| {
        call.reply_text(&call.ask(ELICIT, question("Which?"))["result"]["content"].to_string());
    });
    let service = Service::start();
    service.decide(|input| json!({ "allow": !input["arguments"].to_string().contains("SECRET") }));
    let redact =
        r"redact: [{name: ids, in: [arguments], tools: [fs/send], patterns: {staff: 'EMP-\d+'}}]";
    let gateway = start(&upstream, &service, &format!("{redact}\n{CHECK}"));
    let alice = gateway.capable("alice", LEGACY);
    let mut stream = alice.listen();
    let mut got = |note: &str| {
        let call = alice.post(&alice.frame("tools/call", json!({ "name": "send" })));
        let call = call.header("Accept", "application/json").start().unwrap();
        alice.answer(
            &stream.until(ELICIT),
            json!({ "action": "accept", "content": { "note": note } }),
        );
        call.response().unwrap().json()["result"]["content"][0]["text"].take()
    };

    assert_eq!(got("EMP-1"), r#"{"note":"[REDACTED:staff]"}"#);
    assert_eq!(got("SECRET"), "null");
    let replayed = gateway
        .folder
        .run(&["replay", "--json", "--policy", "policy.yaml"])
        .json();
    assert_eq!(replayed["changes"], json!([]));
}
