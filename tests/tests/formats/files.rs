//! The config, the policy, the keys file, the lock file and the secret.

use toolward_tests::{LEGACY, MODERN, json};

use crate::fixture::{Deployment, STORES, on_each_store, v1};

#[test]
fn the_config_and_the_policy_pass_the_check_and_the_policy_still_decides() {
    on_each_store(|deployment| {
        deployment.gateway.folder.run(&["check"]).ok();

        let bob = deployment.client("bob").speaking(MODERN);
        let huge = bob.call("shop_refund", json!({ "amount": 9000 }));
        assert!(huge.message().contains("That is too much."), "{}", huge.raw);
        let found = bob.call("shop_search", json!({ "query": "EMP-123456" }));
        assert!(found.text().contains("[REDACTED:staff_number]"));
        assert_eq!(deployment.shop.calls()[0].arguments()["tenant"], "acme");
    });
}

#[test]
fn each_key_signs_in_as_its_holder_until_it_is_revoked() {
    on_each_store(|deployment| {
        let folder = &deployment.gateway.folder;
        let [alice, bob, fiona] =
            ["alice", "bob", "fiona"].map(|subject| deployment.client(subject).speaking(MODERN));
        assert!(fiona.tools().is_empty());
        alice.call("shop_search", json!({})).result();
        let caller = json!({
            "subject": "alice",
            "issuer": "toolward:key",
            "tenant": "acme",
            "groups": ["support"],
            "scopes": ["orders"],
        });
        assert_eq!(folder.audit().pop().unwrap()["caller"], caller);
        assert!(folder.run(&["key", "list"]).ok().contains("2126-01-01"));

        deployment.gateway.reload_after(|| {
            folder.run(&["key", "revoke", "alice"]).ok();
        });
        assert_eq!(alice.call("shop_search", json!({})).status, 401);
        bob.call("shop_search", json!({})).result();
    });
}

#[test]
fn what_was_pinned_is_served_with_no_new_review() {
    on_each_store(|deployment| {
        deployment.gateway.folder.run(&["pin"]).ok();
        let bob = deployment.client("bob").speaking(LEGACY);
        assert!(bob.tools().contains(&"shop_search".to_owned()));
        assert_eq!(bob.list("prompts/list", "prompts").len(), 1);
        let instructions = bob.handshake["instructions"].to_string();
        assert!(instructions.contains("Be kind."), "{instructions}");
    });
}

#[test]
fn a_tool_that_has_changed_since_it_was_pinned_is_withheld() {
    for store in STORES {
        let deployment = Deployment::open(&v1(), store, |_, shop| {
            let schema = json!({ "type": "object" });
            shop.tool(json!({ "name": "search", "description": "New.", "inputSchema": schema }));
        });
        let bob = deployment.client("bob").speaking(MODERN);
        assert!(!bob.tools().contains(&"shop_search".to_owned()));
        assert_eq!(bob.call("shop_search", json!({})).code(), -32602);
        assert!(deployment.shop.calls().is_empty());
        bob.call("shop_reply", json!({})).result();
        assert_eq!(deployment.gateway.folder.run(&["pin"]).code, Some(1));
    }
}

#[test]
fn the_secret_gives_the_signing_key_that_upstreams_already_trust() {
    on_each_store(|deployment| {
        let published = deployment.gateway.request("GET", "/.well-known/jwks.json");
        assert_eq!(
            published.send().json()["keys"],
            deployment.kept["jwks"]["keys"]
        );
    });
}
