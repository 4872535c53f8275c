//! Makes a fixture with the binaries under test. `tests/fixtures/v1/README.md` has the command.

use std::fs;
use std::path::Path;

use toolward_tests::{Folder, Gateway, LEGACY, MODERN, Redis, Value, json};

use crate::fixture::{
    COMMANDS, Deployment, EMBEDDER, FIXTURES, KEPT, MODELS, ORDER, STORES, copy, embed,
    knowledge_base, refund,
};

/// The longest rate is one a day, so a bucket that stays empty for 40 years takes this many calls.
const REPORTS: usize = 14_600;
const YEAR_MS: i64 = 365 * 24 * 3600 * 1000;

#[test]
#[ignore = "writes to the folder of tests/fixtures that TOOLWARD_NEW_FIXTURE names"]
fn a_new_fixture() {
    let Some(name) = std::env::var_os("TOOLWARD_NEW_FIXTURE") else {
        return;
    };
    let fixture = Path::new(FIXTURES).join(name);
    assert!(
        !fixture.join("common/keys.yaml").exists(),
        "a fixture is made once, and never again"
    );
    keys_and_pins(&fixture);
    for store in STORES {
        state(&fixture, store);
    }
    index_and_notes(&fixture);
}

fn keys_and_pins(fixture: &Path) {
    let deployment = Deployment::open(fixture, "sqlite", |folder, _| {
        let support = "--group support --tenant acme --scope orders";
        for (subject, options) in [
            ("alice", format!("{support} --expires 2125-12-31")),
            ("bob", support.to_owned()),
            ("fiona", "--group finance".to_owned()),
        ] {
            let command = format!("key new {subject} {options}");
            let key = folder.run(&Vec::from_iter(command.split(' ')));
            folder.write(&format!("keys/{subject}"), key.ok());
        }
        folder.run(&["pin", "--accept"]).ok();
    });
    for name in ["keys", "keys.yaml", "toolward.lock"] {
        let to = fixture.join("common").join(name);
        copy(&deployment.gateway.folder.path(name), &to);
    }
}

fn state(fixture: &Path, store: &str) {
    let deployment = Deployment::open(fixture, store, |_, _| ());
    empty_the_bucket(&deployment);
    let kept = use_everything(&deployment);
    assert!(deployment.gateway.stop().success());

    let to = fixture.join(store);
    fs::write(to.join(KEPT), format!("{kept:#}\n")).unwrap();
    if let Some(redis) = &deployment.redis {
        fs::write(to.join(COMMANDS), dump(redis)).unwrap();
    }
    copy(&deployment.gateway.folder.path("state"), &to.join("state"));
}

/// Spends a far larger burst than the policy's own, and discards the audit log of that.
fn empty_the_bucket(deployment: &Deployment) {
    let (gateway, folder) = (&deployment.gateway, &deployment.gateway.folder);
    let [config, policy] = ["toolward.yaml", "policy.yaml"].map(|name| folder.read(name));
    let larger = policy.replace("burst: 1 ", &format!("burst: {REPORTS} "));
    folder.write("policy.yaml", larger);
    folder.write("toolward.yaml", config.replace("8KiB", "1GiB"));
    gateway.restart();
    let alice = deployment.client("alice").speaking(MODERN);
    for _ in 0..REPORTS {
        alice.call("shop_report", json!({})).result();
    }
    assert!(gateway.stop().success());

    folder.write("policy.yaml", policy);
    folder.write("toolward.yaml", config);
    fs::remove_dir_all(folder.path("state/audit")).unwrap();
    if deployment.redis.is_none() {
        // The write-ahead log has grown to megabytes.
        let store = rusqlite::Connection::open(folder.path("state/store.sqlite")).unwrap();
        store
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
            .unwrap();
    }
    gateway.restart();
}

/// Returns what the clients keep.
fn use_everything(deployment: &Deployment) -> Value {
    let alice = deployment.client("alice");
    let alice = alice
        .capabilities(json!({ "elicitation": {} }))
        .speaking(LEGACY);
    alice
        .request("resources/subscribe", json!({ "uri": ORDER }))
        .result();
    alice.read(ORDER).result();
    let search = json!({ "query": "订单 A-1", "password": "hunter2222" });
    alice.call("shop_search", search).result();

    let [waiting, approved, denied] = ["A-1", "A-2", "A-3"].map(|order| {
        let held = alice.call("shop_refund", refund(order));
        held.detail()["approvalId"].as_str().unwrap().to_owned()
    });
    deployment.approvals(&["approve", &approved]).ok();
    deployment.approvals(&["deny", &denied]).ok();

    deployment
        .shop
        .on_tool("charge", |call| call.reply_text("receipt 4711, 已付款"));
    let charge = json!({ "id": "C-1", "amount": 25 });
    alice.call("shop_charge", charge).result();

    alice.call("shop_inbox", json!({})).result();
    assert!(!alice.call("shop_reply", json!({})).succeeded());
    assert!(!alice.call("shop_report", json!({})).succeeded());
    deployment.switch("export", "disabled");

    let jwks = deployment.gateway.request("GET", "/.well-known/jwks.json");
    json!({
        "session": alice.session(),
        "approvals": { "waiting": waiting, "approved": approved, "denied": denied },
        "jwks": jwks.send().json(),
    })
}

/// The commands that make every key again, but for those that are gone within a year.
fn dump(redis: &Redis) -> String {
    let ask = |words: &[&str]| -> Value {
        serde_json::from_str(&redis.run(&[&["-2", "--json"], words].concat())).unwrap()
    };
    let list = |words: &[&str]| -> Vec<String> { serde_json::from_value(ask(words)).unwrap() };
    let mut keys = list(&["KEYS", "*"]);
    keys.sort();
    let mut commands = String::new();
    for key in &keys {
        let lasts = ask(&["PTTL", key]).as_i64().unwrap();
        if lasts != -1 && lasts < YEAR_MS {
            continue;
        }
        let (verb, words) = match redis.run(&["TYPE", key]).as_str() {
            "string" => ("SET", vec![redis.run(&["GET", key])]),
            "hash" => ("HSET", list(&["HGETALL", key])),
            "zset" => {
                // Reversed, each score comes before its member, as ZADD takes them.
                let members = list(&["ZRANGE", key, "0", "-1", "WITHSCORES"]);
                ("ZADD", members.into_iter().rev().collect())
            }
            other => panic!("{key} is a {other}"),
        };
        let command = [vec![verb.to_owned(), key.clone()], words].concat();
        commands += &format!("{}\n", json!(command));
        if lasts != -1 {
            let at = ask(&["PEXPIRETIME", key]).to_string();
            commands += &format!("{}\n", json!(["PEXPIREAT", key, at]));
        }
    }
    commands
}

fn index_and_notes(fixture: &Path) {
    let folder = knowledge_base(fixture);
    embed(&folder, &["--embedder", EMBEDDER, "--reranker", "none"]);
    let gateway = Gateway::start(folder, &["serve"]);
    for (subject, note) in [
        ("alice", json!({ "content": "Allergic to peanuts" })),
        ("alice", json!({ "content": "喜欢喝绿茶" })),
        (
            "alice",
            json!({ "content": "Sells peanuts", "userId": "carol" }),
        ),
        ("bob", json!({ "content": "Grows peanuts" })),
    ] {
        gateway.modern(subject).call("store_memory", note).result();
    }
    assert!(gateway.stop().success());
    hide_paths(&gateway.folder);
    copy(&gateway.folder.path("kb/state"), &fixture.join("kb/state"));
}

/// These two files name folders of the machine that wrote them.
fn hide_paths(folder: &Folder) {
    let root = folder.path("kb").canonicalize().unwrap();
    for name in ["kb/state/state.json", "kb/state/models.json"] {
        let text = folder.read(name).replace(MODELS, "/nonexistent/models");
        folder.write(name, text.replace(root.to_str().unwrap(), "/nonexistent"));
    }
}
