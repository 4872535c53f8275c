//! A refusal is put down to what refused, and never to the rule that allowed the call.

use toolward_tests::{Reply, Service, json};

use crate::{files, last_call, setup};

#[test]
fn the_record_and_its_explanation_name_what_refused() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "number" } } });
    let upstream = files()
        .tools(["held", "keyed", "own", "checked"])
        .tool(json!({ "name": "typed", "inputSchema": schema }));
    let service = Service::start();
    service.decide(|_| json!({ "allow": false }));
    let more = r"tools:
  - {match: [fs/held], approval: {by: {groups: [admin]}}}
  - {match: [fs/keyed], idempotency: {key: args.id}}
  - {match: [fs/own], set: {to: args.missing}}
redact:
  - {name: no-ids-out, in: [arguments], tools: [fs/send], patterns: {staff: 'EMP-\d+'}, action: block}
  - {name: no-ids-back, in: [results], tools: [fs/read], patterns: {staff: 'EMP-\d+'}, action: block}
checks: [{name: dlp, service: opa, tools: [fs/checked], in: [arguments]}]";
    let gateway = setup(&upstream, more).service("opa", &service).start();
    let alice = gateway.modern("alice");
    let expect = |reply: Reply, rule: &str, reason: &str| {
        assert_eq!(last_call(&gateway)["rule"], rule);
        let path = format!(
            "/api/mcp/audit/{}/explain",
            reply.detail()["requestId"].as_str().unwrap()
        );
        let said = gateway.admin("GET", &path).send().json()["reason"].to_string();
        assert!(
            said.contains(reason) && !said.contains("everything"),
            "{rule}: {said}"
        );
    };
    let id = json!({ "id": "EMP-1" });

    expect(
        alice.call("typed", json!({ "n": "1" })),
        "toolward:schema",
        "schema",
    );
    expect(
        alice.call("write", json!({ "text": "[REDACTED:secret]" })),
        "toolward:masks",
        "a mask",
    );
    expect(alice.call("own", json!({})), "toolward:set", "`set`");
    expect(
        alice.call("send", id.clone()),
        "no-ids-out",
        "`redact` entry `no-ids-out`",
    );
    expect(
        alice.call("read", id),
        "no-ids-back",
        "`no-ids-back` withheld its result",
    );
    expect(
        alice.call("checked", json!({})),
        "dlp",
        "the check `dlp` refused",
    );
    expect(
        alice.call("keyed", json!({})),
        "toolward:idempotency",
        "no idempotency key",
    );
    alice.call("keyed", json!({ "id": 1 })).result();
    expect(
        alice.call("keyed", json!({ "id": 1, "n": 2 })),
        "toolward:idempotency",
        "other arguments",
    );

    let held = alice.call("held", json!({}));
    let deny = format!(
        "/api/mcp/approvals/{}/deny",
        held.detail()["approvalId"].as_str().unwrap()
    );
    gateway.admin("POST", &deny).send();
    expect(
        alice.call("held", json!({})),
        "toolward:approver",
        "An approver",
    );
    expect(
        alice.call("held", json!({ "text": "a".repeat(300_000) })),
        "toolward:bounds",
        "caps",
    );
    for n in 0..100 {
        alice.call("held", json!({ "n": n }));
    }
    expect(
        alice.call("held", json!({ "n": 100 })),
        "toolward:bounds",
        "caps",
    );
}

#[test]
fn too_many_tasks_is_put_down_to_the_cap() {
    let upstream = toolward_tests::Upstream::legacy();
    upstream.task_tool("slow").poll_interval(60_000);
    let gateway = setup(&upstream, "").start();
    let alice = gateway.capable("alice", toolward_tests::LEGACY);

    let refused = (0..2000)
        .map(|_| alice.call_as_task("slow"))
        .find(|reply| !reply.succeeded());

    assert_eq!(refused.unwrap().category(), "RATE_LIMITED");
    assert_eq!(last_call(&gateway)["rule"], "toolward:bounds");
}
