//! Conditions on the provider's claims.

use toolward_tests::sso::Provider;
use toolward_tests::{Redis, Setup, json};

use crate::{Rig, id_jag, remove, setup};

const POLICY: &str = "version: 1
rules:
  - { name: all, allow: { tools: [orders/*] } }
  - { name: not-temps, deny: { tools: [orders/refund] }, when: has(caller.claims.agency) }
";

/// `kim` has the claim that the deny is for.
pub fn with_temp(setup: Setup, provider: &Provider) -> Setup {
    provider.describe("kim", json!({ "agency": "Tempco" }));
    setup.policy(POLICY)
}

#[track_caller]
fn may_refund(rig: &Rig, token: &str) -> bool {
    let client = rig.site.holder(token);
    let is_listed = client.tools().contains(&"orders_refund".to_owned());
    let succeeded = client.call("orders_refund", json!({})).succeeded();
    assert!(rig.takes(token) && is_listed == succeeded);
    succeeded
}

#[test]
fn claims_outlive_a_restart_and_are_renewed_by_a_refresh_and_never_logged() {
    let rig = Rig::with(with_temp);
    let tokens = rig.sign_in("kim");
    rig.gateway.restart();
    assert!(!may_refund(&rig, &tokens.access));
    rig.provider.describe("kim", json!({}));
    assert!(may_refund(&rig, &rig.refresh(&tokens).tokens().access));
    let written = format!("{:?}{}", rig.gateway.folder.raw_audit(), rig.gateway.log());
    assert!(!written.contains("Tempco"), "{written}");
}

#[test]
fn a_refresh_with_no_id_token_keeps_the_last_ones_claims_and_adds_those_of_userinfo() {
    let rig = Rig::with(with_temp);
    let (kim, sam) = (rig.sign_in("kim"), rig.sign_in("sam"));
    rig.provider.script().on_token_reply = Box::new(|reply| remove(reply, "id_token"));
    assert!(may_refund(&rig, &rig.refresh(&sam).tokens().access));
    rig.provider.describe("sam", json!({ "agency": "Tempco" }));
    rig.provider.describe("kim", json!({}));
    for tokens in [kim, sam] {
        assert!(!may_refund(&rig, &rig.refresh(&tokens).tokens().access));
    }
}

#[test]
fn a_person_whose_claims_are_too_large_signs_in_and_passes_no_deny_on_them() {
    let rig = Rig::with(with_temp);
    (rig.provider).describe("sam", json!({ "photo": "a".repeat(40_000) }));
    assert!(!may_refund(&rig, &rig.sign_in("sam").access));
}

#[test]
fn the_account_page_shows_the_tools_that_the_claims_allow() {
    let rig = Rig::with(with_temp);
    for (person, is_shown) in [("sam", true), ("kim", false)] {
        let page = rig.browser(person).open("/account").text();
        assert!(page.contains("orders_search"), "{page}");
        assert_eq!(page.contains("orders_refund"), is_shown, "{page}");
    }
}

#[test]
fn an_id_jags_claims_are_its_callers() {
    let rig = Rig::with(|setup, provider| id_jag::trusting(setup, provider).policy(POLICY));
    for (claims, is_allowed) in [(json!({}), true), (json!({ "agency": "Tempco" }), false)] {
        let reply = id_jag::redeem(&rig.app, &id_jag::assertion(&rig, claims), json!({}));
        assert_eq!(may_refund(&rig, &reply.tokens().access), is_allowed);
    }
}

#[test]
fn every_replica_sees_the_same_claims() {
    let redis = Redis::start();
    let replica = |setup, provider: &_| with_temp(setup, provider).redis(&redis);
    let rig = Rig::with(replica);
    let other = replica(setup(&rig.provider, &rig.orders), &rig.provider).start();
    rig.gateway.wait_for_log("connected to Redis");
    other.wait_for_log("connected to Redis");
    let (sam, kim) = (rig.sign_in("sam"), rig.sign_in("kim"));
    for replica in [&rig.gateway, &other] {
        rig.site.send_to(&[replica]);
        assert!(may_refund(&rig, &sam.access) && !may_refund(&rig, &kim.access));
    }
}
