//! Opaque tokens.

use toolward_tests::{Gateway, Upstream, eventually, json};

use crate::issuer::{CLIENT_SECRET, Issuer, now};
use crate::{audited_search, holder, search};

fn gateway(issuer: &Issuer, secret: &str) -> (Gateway, Upstream) {
    issuer.gateway(json!({ "introspection": { "client_id": "toolward", "client_secret": secret } }))
}

#[test]
fn an_opaque_token_is_asked_about_once_however_many_calls_bring_it() {
    let issuer = Issuer::start();
    issuer.state().opaque.insert(
        "a+b/c=".to_owned(),
        issuer.claims(json!({ "client_id": "desktop" })),
    );
    let (gateway, _upstream) = gateway(&issuer, CLIENT_SECRET);
    let sam = holder(&gateway, "a+b/c=");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(search(&sam).succeeded()));
        }
    });
    assert_eq!(
        audited_search(&gateway, &sam)["caller"]["client"],
        "desktop"
    );
    assert_eq!(issuer.asked("/introspect").len(), 1);
}

#[test]
fn an_active_token_must_still_be_an_unexpired_access_token_for_this_resource() {
    let issuer = Issuer::start();
    let (gateway, upstream) = gateway(&issuer, CLIENT_SECRET);
    let faults = [
        json!({ "active": false }),
        json!({ "active": "true" }),
        json!({ "error": "invalid_token" }),
        json!({ "aud": "https://other.example.com" }),
        json!({ "aud": null }),
        json!({ "iss": "https://other.example.com" }),
        json!({ "exp": now() - 1 }),
        json!({ "sub": null }),
        json!({ "token_type": "refresh_token" }),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let token = format!("opaque-{number}");
        issuer
            .state()
            .opaque
            .insert(token.clone(), issuer.claims(fault.clone()));
        assert_eq!(search(&holder(&gateway, &token)).status, 401, "{fault}");
    }
    assert!(upstream.calls().is_empty());
}

#[test]
fn a_cached_verdict_does_not_outlive_the_token() {
    let issuer = Issuer::start();
    let (gateway, _upstream) = gateway(&issuer, CLIENT_SECRET);
    issuer.state().opaque.insert(
        "brief".to_owned(),
        issuer.claims(json!({ "exp": now() + 4 })),
    );
    let sam = holder(&gateway, "brief");
    assert!(search(&sam).succeeded());
    eventually("the token is refused", || search(&sam).status == 401);
    assert_eq!(issuer.asked("/introspect").len(), 1);
}

#[test]
fn a_token_that_cannot_be_asked_about_gets_503_and_the_failure_is_not_kept() {
    let issuer = Issuer::start();
    issuer
        .state()
        .opaque
        .insert("opaque".to_owned(), issuer.claims(json!({})));
    let (misconfigured, _upstream) = gateway(&issuer, "not-the-secret");
    assert_eq!(search(&holder(&misconfigured, "opaque")).status, 503);
    misconfigured.wait_for_log("invalid_client");

    let (gateway, _upstream) = gateway(&issuer, CLIENT_SECRET);
    issuer.server.stop();
    assert_eq!(search(&holder(&gateway, "opaque")).status, 503);
    issuer.server.start();
    assert!(search(&holder(&gateway, "opaque")).succeeded());
}

#[test]
fn api_keys_are_not_shown_to_the_issuer() {
    let issuer = Issuer::start();
    let (gateway, _upstream) = gateway(&issuer, CLIENT_SECRET);
    assert!(search(&gateway.modern("alice")).succeeded());
    assert_eq!(
        search(&holder(&gateway, "tw_0123456789abcdef-since-revoked")).status,
        401
    );
    assert_eq!(
        search(
            &gateway
                .stranger()
                .header("X-API-Key", "a-key-that-was-mistyped")
        )
        .status,
        401
    );
    assert!(issuer.asked("/introspect").is_empty());
}
