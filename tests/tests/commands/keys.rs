use toolward_tests::{Folder, Gateway, Ran, Setup, Upstream, Value, eventually, json, key_of};

fn status(gateway: &Gateway, key: &str) -> u16 {
    gateway
        .stranger()
        .bearer(key)
        .request("tools/list", json!({}))
        .status
}

fn subjects(folder: &Folder) -> Vec<String> {
    let listed = folder.run(&["key", "list", "--json"]).json();
    let keys = listed["keys"].as_array().into_iter().flatten();
    keys.filter_map(|key| key["subject"].as_str().map(str::to_owned))
        .collect()
}

fn without_keys() -> Setup {
    Setup::new().set("auth", json!({ "keys_file": "keys.yaml" }))
}

#[test]
fn a_running_gateway_takes_up_a_new_key_and_drops_a_revoked_one() {
    let orders = Upstream::legacy().tools(["search"]);
    let gateway = without_keys()
        .upstream("orders", &orders)
        .policy("{version: 1, rules: [{name: r, who: {groups: [support], tenants: [acme]}, allow: {tools: [orders/*]}}]}")
        .start();
    let mut key = String::new();

    gateway.reload_after(|| {
        let new = [
            "key",
            "new",
            "sam",
            "--group",
            "staff,support",
            "--tenant",
            "acme",
        ];
        key = gateway.folder.run(&new).ok().trim().to_owned();
    });
    assert_eq!(gateway.stranger().bearer(&key).tools(), ["orders_search"]);
    assert!(!gateway.folder.read("keys.yaml").contains(&key));
    assert!(!gateway.folder.run(&["key", "list"]).ok().contains(&key));

    gateway.reload_after(|| {
        assert!(
            gateway
                .folder
                .run(&["key", "revoke", "sam"])
                .ok()
                .contains("Revoked")
        )
    });
    assert_eq!(status(&gateway, &key), 401);
}

#[test]
fn an_id_revokes_one_of_a_subjects_keys() {
    let folder = without_keys().write();
    let old = folder.run(&["key", "new", "sam", "--json"]).json();
    let new = folder.run(&["key", "new", "sam", "--json"]).json();

    folder
        .run(&["key", "revoke", old["id"].as_str().unwrap()])
        .ok();

    let gateway = Gateway::start(folder, &["serve"]);
    assert_eq!(status(&gateway, old["key"].as_str().unwrap()), 401);
    assert_eq!(status(&gateway, new["key"].as_str().unwrap()), 200);
}

#[test]
fn a_date_is_the_last_day_on_which_a_key_works() {
    let folder = without_keys().write();
    for expires in ["2020-02-28", "90d"] {
        folder
            .run(&["key", "new", "sam", "--expires", expires])
            .ok();
    }
    let keys = &folder.run(&["key", "list", "--json"]).json()["keys"];
    assert_eq!(keys[0]["expires"], "2020-02-29T00:00:00Z");
    assert_eq!([&keys[0]["expired"], &keys[1]["expired"]], [true, false]);
}

#[test]
fn edits_keep_comments_and_other_entries_in_any_layout() {
    let (ann, bob) = (key_of("ann"), key_of("bob"));
    let layouts = [
        format!("# ticket 7\n- subject: ann\n  key: {ann}\n- subject: bob\n  key: {bob}"),
        format!(
            "keys:\r\n  # ticket 7\r\n  - {{ subject: ann, key: {ann} }}\r\n  - subject: bob\r\n    key: {bob}\r\n"
        ),
        format!("\u{feff}[{{ subject: ann, key: {ann} }}, {{ subject: bob, key: {bob} }}]"),
    ];
    for layout in layouts {
        let folder = without_keys().file("keys.yaml", &layout).write();

        folder.run(&["key", "new", "null: ${HOME} # 张"]).ok();
        folder.run(&["key", "revoke", "bob"]).ok();

        assert_eq!(subjects(&folder), ["ann", "null: ${HOME} # 张"], "{layout}");
        assert_eq!(
            folder.read("keys.yaml").contains("# ticket 7"),
            layout.contains("# ticket 7")
        );
    }
}

#[test]
fn keys_made_at_the_same_time_are_all_kept() {
    let folder = without_keys().write();
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| folder.run(&["key", "new", "sam"]).ok().len());
        }
    });
    assert_eq!(subjects(&folder).len(), 8);
}

#[test]
fn revoking_needs_neither_the_configs_secrets_nor_a_working_policy() {
    let folder = without_keys()
        .set("approvals.webhook", "${NOT_SET_HERE}")
        .policy("broken: [")
        .write();
    folder.run(&["key", "new", "sam"]).ok();
    folder.run(&["key", "revoke", "sam"]).ok();
    assert!(!folder.read("keys.yaml").contains("sam"));
}

#[test]
fn making_a_key_warns_when_a_broken_policy_would_keep_it_from_working() {
    let folder = without_keys().write();
    assert!(
        !folder
            .run(&["key", "new", "sam"])
            .stderr
            .contains("warning")
    );
    folder.write("policy.yaml", "broken: [");
    let ran = folder.run(&["key", "new", "kim"]);
    assert!(
        ran.stderr.contains("warning") && ran.stderr.contains("policy.yaml:1"),
        "{ran:?}"
    );
}

#[test]
fn revoking_fails_while_the_config_itself_still_lets_the_subject_in() {
    let folder = Setup::new().write();
    folder.run(&["key", "new", "alice"]).ok();
    for (subject, cause) in [
        ("alice", "in toolward.yaml itself"),
        ("nobody", "no key in keys.yaml"),
    ] {
        let ran = folder.run(&["key", "revoke", subject]);
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn a_digest_may_be_written_under_key_or_under_sha256() {
    let digest = "9f9f5111f7b27a781f1f1ddde5ebc2dd2b796bfc7365c9c28b548e564176929f";
    for entry in [
        json!({ "subject": "sam", "key": format!("sha256:{digest}") }),
        json!({ "subject": "sam", "key": format!("SHA256:{digest}") }),
        json!({ "subject": "sam", "sha256": digest.to_uppercase() }),
    ] {
        let gateway = Setup::new().set("auth.keys", json!([entry])).start();
        assert_eq!(status(&gateway, "0123456789abcdef"), 200);
        assert_eq!(status(&gateway, digest), 401);
    }
}

fn key(folder: &Folder, command: &str) -> Ran {
    folder.run(&Vec::from_iter(
        ["--json", "key"].into_iter().chain(command.split(' ')),
    ))
}

/// One field of each key.
fn listed(folder: &Folder, field: &str) -> Vec<Value> {
    let keys = key(folder, "list").json()["keys"].take();
    let keys = keys.as_array().unwrap().iter();
    keys.map(|key| key[field].clone()).collect()
}

#[test]
fn a_rotated_key_keeps_its_groups_and_the_old_one_works_until_the_grace_is_over() {
    let orders = Upstream::legacy().tools(["search"]);
    let who = "{groups: [support], tenants: [acme], scopes: [read]}";
    let gateway = without_keys()
        .upstream("orders", &orders)
        .policy(&format!(
            "{{version: 1, rules: [{{name: r, who: {who}, allow: {{tools: [orders/*]}}}}]}}"
        ))
        .start();
    let make = |command: &str| {
        let mut made = Value::Null;
        gateway.reload_after(|| made = key(&gateway.folder, command).json());
        made["key"].as_str().unwrap().to_owned()
    };

    let first = make("new alice --group support --tenant acme --scope read");
    let second = make("rotate alice");
    for key in [&first, &second] {
        assert_eq!(gateway.stranger().bearer(key).tools(), ["orders_search"]);
    }
    let expiries = listed(&gateway.folder, "expires");
    assert!(
        expiries[0].is_string() && expiries[1].is_null(),
        "{expiries:?}"
    );

    let third = make("rotate alice --grace 1s");
    eventually("the old keys expire", || {
        [&first, &second].map(|key| status(&gateway, key)) == [401, 401]
    });
    assert_eq!(gateway.stranger().bearer(&third).tools(), ["orders_search"]);
}

#[test]
fn rotation_lets_no_key_last_longer_and_guesses_at_nothing() {
    let folder = without_keys().write();
    let new = |command| {
        key(&folder, command).json()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let fails = |command, cause| {
        let (before, ran) = (folder.read("keys.yaml"), key(&folder, command));
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
        assert_eq!(folder.read("keys.yaml"), before);
    };

    new("new temp --expires 1h");
    new("rotate temp --grace 30d");
    let expiries = listed(&folder, "expires");
    assert!(
        expiries[0].is_string() && expiries[0] == expiries[1],
        "{expiries:?}"
    );

    new("new gone --expires 2020-01-01");
    fails("rotate gone", "has expired");
    new("rotate gone --expires 90d");

    let support = new("new sam --group support");
    assert!(
        key(&folder, "new sam")
            .stderr
            .contains("`toolward key rotate` keeps those")
    );
    fails("rotate sam", "differ in their groups");
    new(&format!("rotate {support} --grace 0s"));
    assert_eq!(listed(&folder, "groups").last(), Some(&json!(["support"])));
    assert_eq!(listed(&folder, "expired")[4..], [true, false, false]);
    fails(
        "rotate nobody",
        "no key in keys.yaml has that subject or id",
    );
}

#[test]
fn rotation_keeps_the_files_comments() {
    let folder = without_keys().write();
    let text = format!(
        "\u{feff}# Ours\r\nkeys:\r\n  - subject: a # laptop\r\n    expires: 2999-01-01\r\n    key: {}\r\n  \
         # The build\r\n  - {{ subject: b, key: {}, groups: [ci] }}\r\n",
        key_of("a"),
        key_of("b")
    );
    folder.write("keys.yaml", text);
    key(&folder, "rotate a --grace 0s").ok();
    key(&folder, "rotate b --grace 0s").ok();

    assert_eq!(listed(&folder, "expired"), [true, true, false, false]);
    let saved = folder.read("keys.yaml");
    for comment in ["# Ours", "# laptop", "# The build"] {
        assert!(saved.contains(comment), "{saved}");
    }
}

#[test]
fn a_key_is_revoked_even_while_another_file_is_broken_and_none_is_added() {
    let no_server = "upstreams: { orders: { url: nowhere } }";
    for (broken, text) in [
        ("policy.yaml", "["),
        ("toolward.lock", "["),
        ("toolward.yaml", no_server),
    ] {
        let folder = Setup::new().write();
        let new = |folder: &Folder, command| {
            key(folder, command).json()["key"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        let old = ["new sam", "new kim", "new lee"].map(|command| new(&folder, command));
        let gateway = Gateway::start(folder, &["serve"]);
        gateway.reload_after(|| gateway.folder.write(broken, text));

        let mut rotated = String::new();
        gateway.reload_after(|| drop(key(&gateway.folder, "revoke sam").json()));
        gateway.reload_after(|| rotated = new(&gateway.folder, "rotate kim --grace 0s"));

        assert_eq!(old.map(|key| status(&gateway, &key)), [401, 401, 200]);
        assert_eq!(
            [rotated, key_of("alice")].map(|key| status(&gateway, &key)),
            [401, 200]
        );
        assert_eq!(gateway.metric("toolward_reload_failing", &[]), 1.0);
    }
}

#[test]
fn a_key_for_confirming_is_no_conflict_is_rotated_only_when_alone_and_is_revoked() {
    let folder = without_keys().write();
    let confirming = folder.run(&["key", "new", "sam", "--scope", "toolward:confirm"]);
    assert!(
        confirming.stderr.contains("out of every client"),
        "{confirming:?}"
    );
    let rotate = ["key", "rotate", "sam", "--grace", "0s", "--json"];
    let id = folder.run(&rotate).json()["id"].take();

    let own = folder.run(&["key", "new", "sam", "--group", "staff"]);
    assert!(!own.stderr.contains("has a key with"), "{own:?}");
    let rotated = folder.run(&rotate).json();
    assert_eq!(rotated["left"], json!([id]));
    assert_eq!(rotated["replaces"].as_array().unwrap().len(), 1);
    let again = folder.run(&rotate[..5]);
    assert!(again.stderr.contains("was left as it is"), "{again:?}");
    let listed = folder.run(&["key", "list", "--json"]).json();
    let keys = listed["keys"].as_array().unwrap();
    assert!((keys.iter()).any(|key| key["id"] == id && key["expires"].is_null()));

    let second = folder.run(&["key", "new", "sam", "--scope", "toolward:confirm"]);
    assert!(!second.stderr.contains("has a key with"), "{second:?}");
    folder.run(&["key", "revoke", "sam"]).ok();
    assert!(subjects(&folder).is_empty());
}
