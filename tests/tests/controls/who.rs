//! `who` and its `except`, on rules and on every other control.

use toolward_tests::{Gateway, Service, Setup, json};

use crate::{files, setup};

const TEMPS: &str = "who: {groups: [temps], except: {subjects: [tina]}}";

fn staffed(setup: Setup) -> Setup {
    let people = [
        ("sam", &["staff", "sales"][..]),
        ("sue", &["sales", "emea"]),
        ("kim", &["staff", "support"]),
        ("max", &["sales", "support"]),
        ("tom", &["staff", "temps"]),
        ("tina", &["staff", "temps"]),
    ];
    (people.into_iter()).fold(setup, |setup, (name, groups)| {
        setup.caller(name, json!({ "groups": groups }))
    })
}

/// Whether Tom, who is a temp, Tina, who is excepted, and Sam get what they send back unchanged.
fn sends(gateway: &Gateway) -> [bool; 3] {
    let echoes = |name| {
        gateway
            .modern(name)
            .call("send", json!({ "id": "EMP-1" }))
            .raw
            .contains("EMP-1")
    };
    ["tom", "tina", "sam"].map(echoes)
}

#[test]
fn except_leaves_callers_out_of_a_rule_and_of_its_list() {
    let policy = "version: 1
rules:
  - {name: staff, who: {groups: [staff], except: {groups: [temps]}}, allow: {tools: [fs/*]}}
  - {name: no-sending, who: {except: [{subjects: [sam]}, {groups: [leads]}]}, deny: {tools: [fs/send]}}";
    let gateway = staffed(setup(&files(), "")).policy(policy).start();

    assert_eq!(gateway.modern("sam").tools(), ["read", "write", "send"]);
    assert_eq!(gateway.modern("kim").tools(), ["read", "write"]);
    assert!(gateway.modern("tom").tools().is_empty());
    assert_eq!(sends(&gateway), [false, false, true]);
}

#[test]
fn a_limit_a_redaction_a_flow_and_a_check_hold_only_for_their_who() {
    let service = Service::start();
    service.decide(|_| json!({ "allow": false }));
    for more in [
        format!("limits: [{{name: l, {TEMPS}, rate: 1/h}}]"),
        format!("limits: [{{name: l, {TEMPS}, tools: [fs/*], rate: 1/h}}]"),
        format!(r"redact: [{{name: r, {TEMPS}, in: [arguments], patterns: {{id: 'EMP-\d+'}}}}]"),
        format!(r"redact: [{{name: r, {TEMPS}, in: [results], patterns: {{id: 'EMP-\d+'}}}}]"),
        format!("flows: [{{name: f, {TEMPS}, after: [fs/read], then: [fs/send]}}]"),
        format!("checks: [{{name: c, {TEMPS}, service: opa, in: [arguments]}}]"),
        format!("checks: [{{name: c, {TEMPS}, service: opa, in: [results]}}]"),
    ] {
        let gateway = staffed(setup(&files(), &more))
            .service("opa", &service)
            .start();
        for name in ["tom", "tina", "sam"] {
            gateway.modern(name).call("read", json!({}));
        }

        assert_eq!(sends(&gateway), [false, true, true], "{more}");
    }
}

#[test]
fn a_stored_result_is_masked_only_for_whom_the_entry_names() {
    let more = format!(
        r"tools: [{{match: [fs/send], idempotency: {{key: args.id}}}}]
redact: [{{name: r, {TEMPS}, in: [results], patterns: {{id: 'EMP-\d+'}}}}]"
    );
    let upstream = files();
    let gateway = staffed(setup(&upstream, &more)).start();

    assert_eq!([sends(&gateway), sends(&gateway)], [[false, true, true]; 2]);
    assert_eq!(upstream.calls().len(), 3);
}

#[test]
fn each_team_has_one_quota_and_a_member_of_two_draws_on_both() {
    let more = "limits: [{name: teams, who: {groups: [sales, support, sales]}, per: group, tools: [fs/*], rate: 3/d}]";
    let gateway = staffed(setup(&files(), more)).start();
    let calls = |names: &[&str]| {
        Vec::from_iter(
            names
                .iter()
                .map(|name| gateway.modern(name).call("read", json!({})).succeeded()),
        )
    };

    assert_eq!(
        calls(&["sam", "sue", "max", "sam", "sue"]),
        [true, true, true, false, false]
    );
    gateway.restart();
    // Max is refused for sales, which costs support nothing.
    assert_eq!(
        calls(&["max", "kim", "kim", "kim"]),
        [false, true, true, false]
    );
    assert_eq!(calls(&["tom"; 4]), [true; 4]);
}

#[test]
fn except_holds_for_approvers_and_admins() {
    let more =
        "tools: [{match: [fs/send], approval: {by: {groups: [staff], except: {groups: [temps]}}}}]";
    let admins = json!({ "groups": ["staff"], "except": { "subjects": ["${LEFT_OUT}"] } });
    let gateway = staffed(setup(&files(), more))
        .set("admin.who", admins)
        .env("LEFT_OUT", "kim")
        .start();
    let held = gateway.modern("alice").call("send", json!({}));
    let approve = format!(
        "/api/mcp/approvals/{}/approve",
        held.detail()["approvalId"].as_str().unwrap()
    );
    let status = |name, method, path: &str| {
        gateway
            .admin(method, path)
            .bearer(&toolward_tests::key_of(name))
            .send()
            .status
    };

    assert_eq!(
        ["tom", "sam"].map(|name| status(name, "POST", &approve)),
        [403, 200]
    );
    assert_eq!(
        ["kim", "sam"].map(|name| status(name, "GET", "/api/mcp/tools")),
        [403, 200]
    );
}
