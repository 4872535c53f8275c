//! One issuer must not be able to claim another's callers, and one person is not two approvers.

use toolward_tests::{Setup, Upstream, json};

use crate::issuer::Issuer;
use crate::{holder, search};

fn trusting(staff: &Issuer, partners: &Issuer) -> (Setup, Upstream) {
    let (setup, upstream) = staff.trusted(json!({}));
    let issuers = json!([{ "issuer": staff.url() }, { "issuer": partners.url() }]);
    let admins = json!({ "groups": ["admin"], "issuers": [staff.url(), "toolward:key"] });
    (
        setup.set("auth.oauth", issuers).set("admin.who", admins),
        upstream,
    )
}

#[test]
fn with_two_issuers_an_allow_or_an_approver_that_names_none_is_refused_with_its_line() {
    let (staff, partners) = (Issuer::start(), Issuer::start());
    let allow =
        |more: &str| format!("rules:\n  - {{name: r, allow: {{tools: [orders/*]}}, {more}}}");
    let by = "approval: {by: {groups: [finance]}}";
    let unless = r#"when: '!("finance" in caller.groups)'"#;
    let refused = [
        allow("who: {groups: [support]}"),
        allow("who: {subjects: [sam]}"),
        allow("who: {tenants: [acme]}"),
        allow("who: {clients: [app]}"),
        allow("who: {scopes: [write]}"),
        allow(r#"when: '"support" in caller.groups'"#),
        allow(r#"when: '"support" in caller.groups && args.note != "caller.issuer"'"#),
        format!("rules:\n  - {{name: r, deny: {{tools: [orders/*]}}, {unless}}}"),
        format!("tools:\n  - {{match: [orders/*], approval: {{{unless}, by: {{issuers: [k]}}}}}}"),
        format!("tools:\n  - {{match: [orders/*], {by}}}"),
        format!("flows:\n  - {{name: f, after: [orders/a], then: [orders/b], for: 1m, {by}}}"),
    ];
    for policy in refused {
        let (setup, _upstream) = trusting(&staff, &partners);
        let folder = setup.policy(&format!("version: 1\n{policy}\n")).write();
        let ran = folder.run(&["check"]);
        assert_eq!(ran.code, Some(1), "{policy}");
        for expected in ["policy.yaml:3", "issuers can claim", &staff.url()] {
            assert!(ran.stderr.contains(expected), "{policy}\n{}", ran.stderr);
        }
    }

    let accepted = [
        allow(""),
        allow("who: {percent: 50}"),
        allow("who: {groups: [support]}, shadow: true"),
        allow("who: {groups: [support], issuers: ['toolward:key']}"),
        allow(r#"when: 'caller.issuer == "toolward:key" && caller.subject == "sam"'"#),
        allow(r#"when: 'args.caller_id == "caller.subject"'"#),
        "rules: [{name: r, who: {groups: [temps]}, deny: {tools: [orders/*]}}]".to_owned(),
    ];
    for policy in accepted {
        let (setup, _upstream) = trusting(&staff, &partners);
        let folder = setup.policy(&format!("version: 1\n{policy}\n")).write();
        folder.run(&["check"]).ok();
    }
}

#[test]
fn with_two_issuers_the_admins_have_to_be_named_with_theirs() {
    let (staff, partners) = (Issuer::start(), Issuer::start());
    for who in [json!(null), json!({ "groups": ["ops"] })] {
        let (setup, _upstream) = trusting(&staff, &partners);
        let ran = setup.set("admin.who", who).write().run(&["check"]);
        assert_eq!(ran.code, Some(1));
        for expected in ["toolward.yaml:", "`admin.who`", "names no `issuers`"] {
            assert!(ran.stderr.contains(expected), "{}", ran.stderr);
        }
    }

    let (setup, _upstream) = trusting(&staff, &partners);
    let gateway = setup.start();
    let status = |issuer: &Issuer| {
        let token = issuer.token(json!({ "groups": ["admin"] }));
        let request = gateway.admin("GET", "/api/mcp/audit");
        request.bearer(&token).send().status
    };
    assert_eq!([status(&staff), status(&partners)], [200, 403]);
}

#[test]
fn nobody_approves_their_own_call_by_signing_in_another_way() {
    let issuer = Issuer::start();
    let (setup, upstream) = issuer.trusted(json!({}));
    let gateway = setup
        .policy(
            "version: 1
rules: [{name: r, allow: {tools: [orders/*]}}]
tools: [{match: [orders/*], approval: {by: {groups: [finance]}}}]",
        )
        .start();
    let held = search(&gateway.modern("alice"));
    let id = held.detail()["approvalId"].as_str().unwrap();
    let token_of = |subject| issuer.token(json!({ "sub": subject, "groups": ["finance"] }));
    let approve = |subject| {
        let request = gateway.admin("POST", &format!("/api/mcp/approvals/{id}/approve"));
        request.bearer(&token_of(subject)).send().status
    };

    assert_eq!([approve("alice"), approve("Alice")], [403, 403]);
    assert_eq!(approve("fiona"), 200);
    // The approval is still the key's alone.
    let signed_in = holder(&gateway, &token_of("alice"));
    assert_eq!(search(&signed_in).category(), "APPROVAL_REQUIRED");
    search(&gateway.modern("alice")).result();
    assert_eq!(upstream.calls().len(), 1);
}
