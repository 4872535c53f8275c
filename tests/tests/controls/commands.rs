//! The controls in `explain` and `replay`.

use toolward_tests::sso::{Application, Provider, Site};
use toolward_tests::{Gateway, MODERN, Service, Value, json};

use crate::{call_answering, files, policy, setup, yes};

fn replay_of_draft(gateway: &Gateway) -> Value {
    let command = ["replay", "--json", "--policy", "draft.yaml"];
    gateway.folder.run(&command).json()
}

#[test]
fn explain_shows_each_control_that_bears_on_a_call_and_asks_no_service() {
    let service = Service::start();
    let more =
        "  - {name: eu, deny: {tools: [fs/send]}, when: caller.claims.?region.orValue('') == 'eu'}
tools: [{match: [fs/send], confirm: true}]
limits: [{name: teams, who: {groups: [sales]}, per: group, rate: 9/d}]
redact: [{name: ids, who: {except: {groups: [sales]}}, in: [results], keys: [id]}]
flows: [{name: f, after: [fs/read], then: [fs/send], confirm: true}]
checks: [{name: dlp, service: opa, in: [arguments, results]}]";
    let folder = setup(&files(), more).service("opa", &service).write();
    let explain = |more: &[&str]| {
        folder.run(
            &[
                &["explain", "--as", "alice", "--group", "sales", "fs/send"],
                more,
            ]
            .concat(),
        )
    };

    let explained = explain(&["--json", "--after", "fs/read"]).json();

    assert_eq!(
        json!([explained["decision"], explained["checks"]]),
        json!(["confirm", ["dlp"]])
    );
    let entries = explained["entries"].as_array().unwrap().iter().skip(2);
    assert_eq!(
        Value::from_iter(entries.map(|it| json!([it["entry"], it["finding"]]))),
        json!([
            ["confirm", "needed"],
            ["limit teams", "counts it for sales"],
            [
                "redact ids",
                "doesn't apply: `except` leaves this caller out"
            ],
            ["flow f", "asks the caller to confirm"],
            ["check dlp", "asks `opa` about arguments and results"],
        ])
    );
    assert!(
        explain(&[])
            .ok()
            .starts_with("confirm: the caller has to agree first")
    );
    assert!(
        explain(&["--claims", r#"{"region":"eu"}"#])
            .ok()
            .starts_with("deny, by eu")
    );
    assert!(service.inputs().is_empty());
}

#[test]
fn replay_follows_confirmations_and_takes_a_checks_answers_from_the_log() {
    let service = Service::start();
    service.decide(|input| json!({ "allow": input["arguments"]["to"] != "press" }));
    let confirm = "tools: [{match: [fs/write], confirm: true}]";
    let check = |more: &str| {
        format!("{confirm}\nchecks: [{{service: opa, tools: [fs/send], in: [arguments], {more}}}]")
    };
    let gateway = setup(&files(), &check("name: dlp, shadow: true"))
        .service("opa", &service)
        .start();
    let alice = gateway.capable("alice", MODERN);
    call_answering(&alice, "write", json!({}), &yes());
    for to in ["team", "press"] {
        alice.call("send", json!({ "to": to })).result();
    }
    let changes = |more: &str| {
        gateway.folder.write("draft.yaml", policy(more));
        let replayed = gateway
            .folder
            .run(&["replay", "--json", "--policy", "draft.yaml"])
            .json();
        let rows = replayed["changes"].as_array().unwrap().iter();
        Value::from_iter(
            rows.map(|it| json!([it["count"], it["target"], it["was"], it["now"], it["rule"]])),
        )
    };

    assert_eq!(changes(&check("name: dlp, shadow: true")), json!([]));
    assert_eq!(
        changes(&check("name: dlp")),
        json!([[1, "fs/send", "allow", "deny", "dlp"]])
    );
    assert_eq!(
        changes(&check("name: new")),
        json!([[2, "fs/send", "allow", "unknown", "new"]])
    );
    assert_eq!(
        changes(""),
        json!([[2, "fs/write", "confirm", "allow", "everything"]])
    );
    assert_eq!(service.inputs().len(), 2);
}

#[test]
fn replay_does_not_guess_at_the_claims_of_a_token() {
    let provider = Provider::start();
    let gateway = setup(&files(), "").sign_in(&provider).start();
    let site = Site::of(&gateway);
    let tokens =
        Application::register(&site, json!({})).sign_in(&provider.browser(&site, "sam"), json!({}));
    for client in [site.holder(&tokens.access), gateway.modern("alice")] {
        client.call("send", json!({})).result();
    }
    let draft = policy("  - {name: eu, deny: {tools: [fs/send]}, when: has(caller.claims.region)}");
    gateway.folder.write("draft.yaml", draft);

    let replayed = replay_of_draft(&gateway);

    assert_eq!(
        json!([
            replayed["unknown"],
            replayed["unchanged"],
            replayed["changes"][0]["subject"]
        ]),
        json!([1, 1, "sam"])
    );
}

#[test]
fn explain_and_replay_take_annotations_from_the_lock_file() {
    let read_only = json!({ "name": "read", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } });
    let gateway = setup(&files().tool(read_only), "").start();
    for tool in ["read", "write"] {
        gateway.modern("alice").call(tool, json!({})).result();
    }
    let folder = &gateway.folder;
    folder.write(
        "policy.yaml",
        policy("tools: [{match: [fs/*], confirm: {when: tool.destructive}}]"),
    );
    let replay = || {
        folder
            .run(&["replay", "--json", "--policy", "policy.yaml"])
            .json()
    };
    let explain = |tool| {
        folder
            .run(&["explain", "--json", "--as", "alice", tool])
            .json()["outcome"]
            .take()
    };
    assert_eq!(
        json!([replay()["unknown"], explain("fs/read")]),
        json!([2, "unknown"])
    );

    folder.run(&["pin", "--accept"]).ok();

    let replayed = replay();
    assert_eq!(
        json!([
            replayed["unknown"],
            replayed["unchanged"],
            replayed["changes"][0]["target"]
        ]),
        json!([0, 1, "fs/write"])
    );
    assert_eq!(
        [explain("fs/read"), explain("fs/write")],
        ["allow", "confirm"]
    );
}

#[test]
fn replay_is_sure_of_a_flow_with_no_end_only_in_the_session_that_read() {
    let gateway = setup(&files(), "").start();
    let reader = gateway.legacy("alice");
    reader.call("read", json!({})).result();
    for client in [reader, gateway.legacy("alice"), gateway.legacy("bob")] {
        client.call("send", json!({})).result();
    }
    gateway.folder.write(
        "draft.yaml",
        policy("flows: [{name: f, after: [fs/read], then: [fs/send]}]"),
    );

    let replayed = replay_of_draft(&gateway);

    assert_eq!(
        json!([
            replayed["changed"],
            replayed["unknown"],
            replayed["unchanged"]
        ]),
        json!([1, 1, 2])
    );
}
