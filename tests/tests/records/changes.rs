//! Changes of the keys and the pins are events.

use std::fs;

use toolward_tests::{Gateway, Upstream, Value, json, key_of};

use crate::{records, setup, shop};

/// The name and the detail of each event that begins with `start`, with `ID` for a key's id.
fn told(gateway: &Gateway, start: &str) -> Vec<String> {
    let tell = |record: Value| {
        let event = record["event"]
            .as_str()
            .filter(|it| it.starts_with(start))?;
        let id = record["key"]["id"].as_str().unwrap_or("ID");
        Some(format!(
            "{event} {}",
            record["detail"].as_str()?.replace(id, "ID")
        ))
    };
    gateway
        .folder
        .audit()
        .into_iter()
        .filter_map(tell)
        .collect()
}

fn run(gateway: &Gateway, command: &str) -> String {
    let words = Vec::from_iter(command.split(' '));
    gateway.folder.run(&words).ok().trim().to_owned()
}

#[test]
fn each_change_of_a_key_says_what_changed_and_never_has_the_key_or_its_digest() {
    let gateway = setup(&shop().0, "").start();
    let (mut key, folder) = (String::new(), &gateway.folder);
    gateway.reload_after(|| key = run(&gateway, "key new sam --group staff"));
    let file = folder.read("keys.yaml");
    gateway.reload_after(|| folder.write("keys.yaml", file.replace("staff", "admin")));
    assert_eq!(
        told(&gateway, "key_"),
        [
            r#"key_added sam (id ID): groups ["staff"], scopes [], tenant none, expires never"#,
            r#"key_changed sam (id ID): groups from ["staff"] to ["admin"]"#,
        ]
    );
    let changed = records(&gateway, "event", "key_changed").remove(0);
    assert_eq!(
        [&changed["was"]["groups"][0], &changed["key"]["groups"][0]],
        ["staff", "admin"]
    );
    assert!(run(&gateway, "key list").contains(changed["key"]["id"].as_str().unwrap()));

    gateway.reload_after(|| drop(run(&gateway, "key rotate sam")));
    assert!(told(&gateway, "key_changed")[1].contains("expires from never to 20"));
    assert_eq!(told(&gateway, "key_added").len(), 2);
    // A revocation takes effect also while the policy is broken.
    gateway.set_policy("rules: [");
    gateway.reload_after(|| drop(run(&gateway, "key revoke sam")));
    assert_eq!(told(&gateway, "key_removed").len(), 2);

    let log = run(&gateway, "audit search --json --subject sam");
    let digest = &file.split_once("sha256:").unwrap().1[..16];
    assert!(
        log.lines().count() == 6 && !log.contains(&key) && !log.contains(digest),
        "{log}"
    );
}

#[test]
fn a_change_while_no_gateway_runs_is_recorded_once_at_the_next_start() {
    let gateway = setup(&shop().0, "").start();
    gateway.stop();
    let config = gateway.folder.read("toolward.yaml");
    gateway.folder.write(
        "toolward.yaml",
        config.replace(&key_of("bob"), &key_of("other")),
    );
    gateway.restart();
    gateway.restart();

    let bob =
        "bob (in auth.keys): groups [], scopes [], tenant none, expires never; found at the start";
    assert_eq!(
        told(&gateway, ""),
        [format!("key_removed {bob}"), format!("key_added {bob}")]
    );

    fs::remove_file(gateway.folder.path("state/audit-baseline.json")).unwrap();
    gateway.restart();
    assert_eq!(told(&gateway, "baseline_missing").len(), 1);
    gateway.folder.run(&["audit", "verify"]).ok();
}

#[test]
fn accepting_pins_says_which_definitions_and_which_of_their_members_changed() {
    let shop = Upstream::modern().tools(["search"]);
    let gateway = setup(&shop, "").start();
    gateway.reload_after(|| drop(run(&gateway, "pin --accept")));
    gateway.modern("alice").call("search", json!({})).result();
    let accepted = records(&gateway, "event", "pin_accepted").remove(0);
    assert_eq!(
        accepted["digests"][0],
        records(&gateway, "method", "tools/call")[0]["toolDigest"]
    );

    let mut lock: Value = gateway.folder.read("toolward.lock").parse().unwrap();
    lock["upstreams"]["shop"]["tools"][0]["description"] = json!("Something else");
    gateway.reload_after(|| gateway.folder.write("toolward.lock", lock.to_string()));
    lock["upstreams"]["shop"]["tools"] = json!([]);
    gateway.reload_after(|| gateway.folder.write("toolward.lock", lock.to_string()));
    gateway.stop();
    fs::remove_file(gateway.folder.path("toolward.lock")).unwrap();
    gateway.restart();

    assert_eq!(
        told(&gateway, "pin"),
        [
            "pins_enabled there is a lock file, and what it lacks is withheld",
            "pin_accepted tool search of shop: new",
            "pin_accepted tool search of shop: changed in description",
            "pin_removed tool search of shop: no longer pinned",
            "pins_disabled the lock file is gone, so no definition is withheld; found at the start",
        ]
    );
}
