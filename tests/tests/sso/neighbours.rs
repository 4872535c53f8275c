//! Single sign-on beside keys, `auth.oauth` and blocks.

use toolward_tests::sso::jwt::now;
use toolward_tests::sso::{PUBLIC_URL, Provider};
use toolward_tests::{json, key_of};

use crate::Rig;
use crate::verdicts::assert_ends;

#[test]
fn keys_and_another_issuers_tokens_work_beside_it_as_other_callers() {
    let other = Provider::start();
    let rig = Rig::with(|setup, _| {
        setup
            .set("auth.oauth", json!([{ "issuer": other.issuer() }]))
            .set("admin.who.issuers", json!(["toolward:key"]))
    });
    let claims = json!({ "iss": other.issuer(), "sub": "alice", "aud": rig.site.url("/mcp"), "exp": now() + 600 });
    let foreign = other.script().key.sign(&claims);
    let credentials = [
        (rig.sign_in("alice").access, rig.provider.issuer()),
        (foreign, other.issuer()),
        (key_of("alice"), "toolward:key".to_owned()),
    ];
    for (credential, issuer) in credentials {
        let caller = rig.caller(&credential);
        assert_eq!(
            json!([caller["subject"], caller["issuer"]]),
            json!(["alice", issuer])
        );
    }
    // Clients take the first.
    let metadata = rig.site.get("/.well-known/oauth-protected-resource/mcp");
    assert_eq!(metadata.json()["authorization_servers"][0], PUBLIC_URL);
}

#[test]
fn a_session_from_a_typed_token_ends_once_its_issuer_is_the_provider() {
    let other = Provider::start();
    let rig = Rig::with(|setup, _| {
        setup
            .set("auth.oauth", json!([{ "issuer": other.issuer() }]))
            .set("admin.who.issuers", json!(["toolward:key"]))
    });
    let claims = json!({ "iss": other.issuer(), "sub": "robin", "aud": rig.site.url("/mcp"), "exp": now() + 600 });
    let token = other.script().key.sign(&claims);
    let browser = rig.provider.browser(&rig.site, "nobody");
    let form = browser.open("/account/key");
    browser.press(&form, "/account/key", json!({ "key": token }));
    let is_signed_in = || browser.get("/account").body.contains("robin");
    assert!(is_signed_in());

    rig.gateway.set("auth.sign_in.issuer", other.issuer());

    assert_eq!(rig.caller(&token)["subject"], "robin");
    assert!(!is_signed_in());
}

#[test]
fn a_blocked_person_is_out_at_once_with_old_and_new_tokens_until_unblocked() {
    let rig = Rig::start();
    let (sam, kim) = (rig.sign_in("sam"), rig.sign_in("kim"));
    let set = |status| {
        let body = json!({ "issuer": rig.provider.issuer(), "subject": "sam", "status": status });
        let request = rig.gateway.admin("PUT", "/api/mcp/callers/status");
        assert_eq!(request.json(&body).send().status, 200);
    };
    let stream = rig.site.holder(&sam.access).listen();
    set("blocked");
    assert_ends(stream);
    assert_eq!(rig.search(&sam.access).status, 403);
    if let Some(token) = rig.refresh(&sam).json()["access_token"].as_str() {
        assert_eq!(rig.search(token).status, 403);
    }
    assert!(rig.takes(&kim.access));

    set("active");
    assert!(rig.takes(&rig.sign_in("sam").access));
}
