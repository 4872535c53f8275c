//! The audit log. Records that a test adds are not counted: how many a call writes may change.

use toolward_tests::{Folder, MODERN, Value, json};

use crate::fixture::{Deployment, STORES, copy, each, on_each_store, v1};

/// The fixture's records, as it holds them.
fn stored(store: &str) -> Vec<Value> {
    let folder = Folder::default();
    copy(&v1().join(store), &folder.path(""));
    let records = folder.raw_audit();
    assert!(records.iter().any(|record| record["ahead"] == true));
    assert!(records.iter().any(|record| record["event"].is_string()));
    records
}

/// The verdict on the only chain, which must be sound.
#[track_caller]
fn verified(folder: &Folder) -> Value {
    let ran = folder.run(&["audit", "verify", "--json"]);
    ran.ok();
    let chains = ran.json()["chains"].take();
    assert_eq!(each(&chains, "firstSeq"), json!([1]));
    chains[0].clone()
}

#[test]
fn the_chain_verifies_and_goes_on_with_new_records() {
    for store in STORES {
        let stored = stored(store);
        let deployment = Deployment::open(&v1(), store, |folder, _| {
            let chain = verified(folder);
            assert_eq!(chain["records"], stored.len());
            assert_eq!(chain["lastHash"], stored.last().unwrap()["hash"]);
        });
        let bob = deployment.client("bob").speaking(MODERN);
        bob.call("shop_reply", json!({})).result();
        deployment.gateway.stop();

        let records = deployment.gateway.folder.raw_audit();
        let (old, new) = records.split_at(stored.len());
        assert_eq!(old, stored);
        assert!(new.iter().any(|record| record["toolName"] == "reply"));
        assert_eq!(
            verified(&deployment.gateway.folder)["records"],
            records.len()
        );
    }
}

#[test]
fn a_change_to_an_old_record_breaks_the_chain() {
    on_each_store(|deployment| {
        let folder = &deployment.gateway.folder;
        let first = "state/audit/audit-0-000000000001.jsonl";
        folder.write(first, folder.read(first).replacen("alice", "alike", 1));

        let ran = folder.run(&["audit", "verify"]);
        assert_eq!(ran.code, Some(1));
        assert!(ran.stdout.contains("record 1 was changed"), "{ran:?}");
    });
}

#[test]
fn tail_shows_each_request_and_event_once_and_filters_them() {
    for store in STORES {
        Deployment::open(&v1(), store, |folder, _| {
            let tail = |options: &[&str]| {
                let ran = folder.run(&[&["audit", "tail", "-n", "1000"], options].concat());
                Vec::from_iter(ran.ok().lines().map(str::to_owned))
            };
            let whole = tail(&["--json"]);
            let whole = whole.iter().map(|line| serde_json::from_str(line).unwrap());
            assert_eq!(whole.collect::<Vec<Value>>(), folder.audit());

            let denied = tail(&["--tool", "reply", "--decision", "deny"]);
            assert!(
                denied.len() == 1 && denied[0].contains("alice"),
                "{denied:?}"
            );
        });
    }
}

#[test]
fn replay_judges_the_old_calls_by_their_callers_and_arguments() {
    on_each_store(|deployment| {
        let folder = &deployment.gateway.folder;
        let replay = |policy| folder.run(&["replay", "--json", "--policy", policy]).json();
        let same = replay("policy.yaml");
        assert_eq!([&same["changed"], &same["unknown"]], [0, 0], "{same}");

        let rule = "  - { name: small-charges, who: { tenants: [acme] }, deny: { tools: [shop/charge] }, when: args.amount > 20 }";
        let policy = folder.read("policy.yaml");
        let stricter = policy.replace("rules:\n", &format!("rules:\n{rule}\n"));
        folder.write("stricter.yaml", stricter);
        let changes = replay("stricter.yaml")["changes"].take();
        assert_eq!(each(&changes, "target"), json!(["shop/charge"]));
        // The record that was written ahead of the call is not a second call.
        assert_eq!(each(&changes, "count"), json!([1]));
    });
}

#[test]
fn a_repeat_of_an_old_call_has_the_same_digests() {
    on_each_store(|deployment| {
        let alice = deployment.resuming("alice");
        let search = json!({ "query": "订单 A-1", "password": "hunter2222" });
        alice.call("shop_search", search).result();

        let mut searches = deployment.gateway.folder.audit();
        searches.retain(|record| record["toolName"] == "search" && record["ahead"] != true);
        assert_eq!(searches.len(), 2);
        for digest in ["argumentsDigest", "toolDigest", "sessionId"] {
            assert!(searches[0][digest].is_string(), "{digest}");
            assert_eq!(searches[0][digest], searches[1][digest], "{digest}");
        }
    });
}
