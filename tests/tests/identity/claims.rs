//! Claims in the shapes that each provider documents, read with the recipe in docs/providers.md.

use toolward_tests::{Value, json};

use crate::issuer::Issuer;
use crate::{audited_search, holder, search};

#[test]
fn keycloak_has_nested_roles_and_a_client_id_may_have_dots() {
    let claims = json!({
        "azp": "desktop", "scope": "profile orders:read", "realm_access": { "roles": ["support"] },
        "resource_access": { "mcp.example.com": { "roles": ["finance"] } },
    });
    let expected = |group| json!({ "subject": "sam", "client": "desktop", "groups": [group], "scopes": ["profile", "orders:read"] });
    assert_eq!(
        caller(json!({ "groups": "realm_access.roles" }), claims.clone()),
        expected("support")
    );
    assert_eq!(
        caller(
            json!({ "groups": "resource_access.mcp.example.com.roles" }),
            claims
        ),
        expected("finance")
    );
}

#[test]
fn entra_id_has_scp_as_a_string_and_names_the_client_in_azp_or_appid() {
    for client in ["azp", "appid"] {
        let claims = json!({ "oid": "o-1", "tid": "t-1", client: "c-1", "scp": "Read Write", "roles": ["Support"] });
        assert_eq!(
            caller(json!({ "subject": "oid", "groups": "roles" }), claims),
            json!({ "subject": "o-1", "tenant": "t-1", "client": "c-1", "groups": ["Support"], "scopes": ["Read", "Write"] })
        );
    }
}

#[test]
fn a_token_whose_groups_were_left_out_as_too_many_is_refused() {
    for claims in [
        json!({ "_claim_names": { "groups": "src1" } }),
        json!({ "hasgroups": true }),
        json!({ "hasgroups": "true" }),
    ] {
        assert_refused(json!({}), claims, "left groups out");
    }
    // App roles are always there.
    let claims = json!({ "hasgroups": true, "roles": ["Support"] });
    assert_eq!(
        caller(json!({ "groups": "roles" }), claims)["groups"],
        json!(["Support"])
    );
}

#[test]
fn a_deny_holds_for_a_group_in_every_known_shape() {
    let issuer = Issuer::start();
    let (setup, _upstream) = issuer.trusted(json!({}));
    let gateway = setup
        .policy(
            "version: 1
rules:
  - {name: all, allow: {tools: [orders/*]}}
  - {name: not-temps, who: {groups: [temps]}, deny: {tools: [orders/*]}}",
        )
        .start();
    let search_with = |groups| {
        search(&holder(
            &gateway,
            &issuer.token(json!({ "groups": groups })),
        ))
    };
    for groups in [
        json!("temps"),
        json!(["staff", "temps"]),
        json!({ "temps": { "1234": "example.com" } }),
        json!({ "staff": {}, "temps": true }),
        json!([{ "value": "temps", "display": "Temporary staff" }]),
        json!(r#" ["staff","temps"]"#),
        json!(r#"{"temps":true}"#),
    ] {
        assert_eq!(
            search_with(groups.clone()).category(),
            "NOT_FOUND",
            "{groups}"
        );
    }
    for groups in [
        json!([]),
        json!({}),
        json!({ "temps": false }),
        json!("CN=staff,DC=example"),
        json!(["[EU]", "Sales, EMEA"]),
    ] {
        search_with(groups).result();
    }
}

#[test]
fn a_claim_in_an_unknown_shape_voids_the_token() {
    for groups in [
        json!(true),
        json!(1.5),
        json!([["temps"]]),
        json!([null]),
        json!(["staff", { "name": "temps" }]),
        json!({ "roles": ["temps"] }),
        json!({ "value": "temps" }),
        json!("[staff, temps]"),
        json!("staff,temps"),
        json!({ "roles": { "temps": true } }),
        json!({ "app": { "roles": ["temps"] } }),
        json!([r#"["temps"]"#]),
    ] {
        assert_refused(
            json!({}),
            json!({ "groups": groups }),
            "groups has an unknown shape",
        );
    }
    assert_refused(
        json!({ "claims": { "groups": "teams.name" } }),
        json!({ "teams": [{ "name": "temps" }] }),
        "teams.name has an unknown shape",
    );
    // A deny may name a tenant or a client too.
    assert_refused(
        json!({}),
        json!({ "org_id": ["a", "b"] }),
        "org_id has an unknown shape",
    );
    assert_refused(
        json!({}),
        json!({ "azp": { "id": "app" } }),
        "azp has an unknown shape",
    );
}

#[test]
fn a_logout_token_is_no_access_token() {
    let event = json!({ "http://schemas.openid.net/event/backchannel-logout": {} });
    assert_refused(json!({}), json!({ "events": event }), "is a logout token");
    assert_refused(json!({}), json!({ "typ": "Logout" }), "kind is logout");
    assert_refused(json!({}), json!({ "typ": "Offline" }), "kind is offline");

    let mut issuer = Issuer::start();
    let (gateway, _upstream) = issuer.gateway(json!({}));
    for (kind, status) in [
        ("logout+jwt", 401),
        ("application/Logout+JWT", 401),
        ("secevent+jwt", 401),
        ("JWT", 200),
        ("at+jwt", 200),
        ("application/at+JWT", 200),
    ] {
        issuer.key.header["typ"] = json!(kind);
        assert_eq!(
            search(&holder(&gateway, &issuer.token(json!({})))).status,
            status,
            "{kind}"
        );
    }
}

#[test]
fn where_the_issuer_has_scopes_a_token_needs_a_scope_or_a_group() {
    let settings = json!({ "scopes": ["https://mcp.example.com/mcp/tools"] });
    for claims in [json!({}), json!({ "scp": " ", "groups": [] })] {
        assert_refused(settings.clone(), claims, "no scope and no group");
    }
    let issuer = Issuer::start();
    let (gateway, _upstream) = issuer.gateway(settings);
    for claims in [json!({ "scp": "tools" }), json!({ "groups": ["jobs"] })] {
        search(&holder(&gateway, &issuer.token(claims))).result();
    }
}

#[test]
fn okta_has_scp_as_a_list_and_names_the_client_in_cid() {
    let claims =
        json!({ "uid": "00u1", "cid": "0oa1", "scp": ["read", "write"], "groups": ["Sales Team"] });
    assert_eq!(
        caller(json!({}), claims),
        json!({ "subject": "sam", "client": "0oa1", "groups": ["Sales Team"], "scopes": ["read", "write"] })
    );
}

#[test]
fn auth0_has_claim_names_that_are_urls() {
    let claims = json!({
        "sub": "auth0|1", "azp": "app", "org_id": "org_1", "scope": "openid", "permissions": ["read:orders"],
        "https://example.com/roles": ["support"],
    });
    assert_eq!(
        caller(
            json!({ "groups": "https://example.com/roles", "scopes": "permissions" }),
            claims
        ),
        json!({ "subject": "auth0|1", "tenant": "org_1", "client": "app", "groups": ["support"], "scopes": ["read:orders"] })
    );
}

#[test]
fn google_names_the_workspace_in_hd() {
    let claims = json!({ "sub": "1100", "azp": "app", "hd": "example.com" });
    assert_eq!(
        caller(json!({}), claims),
        json!({ "subject": "1100", "tenant": "example.com", "client": "app" })
    );
}

#[test]
fn a_lone_group_is_one_group_and_a_list_of_one_is_a_tenant() {
    let claims = json!({ "sub": 42, "groups": "Sales Team", "org_id": ["a"] });
    assert_eq!(
        caller(json!({}), claims),
        json!({ "subject": "42", "tenant": "a", "groups": ["Sales Team"] })
    );
}

/// The caller in the audit record, without its issuer.
fn caller(names: Value, claims: Value) -> Value {
    let issuer = Issuer::start();
    let (gateway, _upstream) = issuer.gateway(json!({ "claims": names }));
    let mut caller =
        audited_search(&gateway, &holder(&gateway, &issuer.token(claims)))["caller"].take();
    assert_eq!(
        caller.as_object_mut().unwrap().remove("issuer"),
        Some(json!(issuer.url()))
    );
    caller
}

#[track_caller]
fn assert_refused(settings: Value, claims: Value, logged: &str) {
    let issuer = Issuer::start();
    let (gateway, _upstream) = issuer.gateway(settings);
    let token = issuer.token(claims.clone());
    assert_eq!(search(&holder(&gateway, &token)).status, 401, "{claims}");
    gateway.wait_for_log(logged);
}
