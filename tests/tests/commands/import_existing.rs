//! `toolward import`, on a gateway that exists.

use toolward_tests::{ALLOW_ALL, Folder, Setup, Upstream, Value, each, json};

const AUTH: &str = "auth: { anonymous: { subject: me, groups: [users] } }\n";
const FILES: [&str; 2] = ["toolward.yaml", "policy.yaml"];

fn import(folder: &Folder, servers: &Value, options: &[&str]) -> Value {
    folder.write("client.json", json!({ "mcpServers": servers }).to_string());
    folder
        .run(&[&["--json", "import", "client.json"], options].concat())
        .json()
}

fn written(config: &str, policy: &str) -> Folder {
    let folder = Folder::default();
    folder.write("toolward.yaml", config);
    folder.write("policy.yaml", policy);
    folder
}

#[test]
fn a_running_gateway_takes_up_the_servers_and_a_wildcard_exposes_no_hidden_tool() {
    let (old, new) = (
        Upstream::modern().tools(["a"]),
        Upstream::stdio().tools(["read", "write", "wipe"]),
    );
    let gateway = Setup::new().upstream("old", &old).start();
    let mut server = new.config();
    server["includeTools"] = json!(["read", "write"]);
    server["excludeTools"] = json!(["write"]);

    let mut made = Value::Null;
    gateway.reload_after(|| made = import(&gateway.folder, &json!({ "new": server }), &[]));

    let alice = gateway.modern("alice");
    toolward_tests::eventually("the new tool is listed", || alice.tools().len() > 1);
    let mut tools = alice.tools();
    tools.sort();
    assert_eq!(tools, ["new_read", "old_a"]);
    for tool in ["new_write", "new_wipe"] {
        assert!(!alice.call(tool, json!({})).succeeded());
    }
    assert!(new.calls().is_empty());
    assert!(
        made["notes"]
            .to_string()
            .contains("the rule `everything` allows"),
        "{made:#}"
    );
    // A config that was JSON still is.
    let config: Value = gateway.folder.read("toolward.yaml").parse().unwrap();
    assert_eq!(config["upstreams"]["new"]["args"], server["args"]);
}

#[test]
fn every_layout_keeps_its_text_and_gains_the_server() {
    let configs = [
        format!(
            "# top\nupstreams: # ours\n    old:  # first\n        command: sh\n    # gone: {{}}\n\n# who\n{AUTH}"
        ),
        format!(
            "{AUTH}upstreams:\n  old:\n    command: sh\n    args:\n    - |\n      echo é\n      # not a comment"
        ),
        format!(
            "\u{feff}---\r\n{}\r\nupstreams:\r\n  old: &o {{ command: sh }}\r\n  too: *o\r\n...\r\n",
            AUTH.trim()
        ),
        format!("upstreams: {{ old: {{ command: \"sh\" }} # é\n  , }} # end\n{AUTH}"),
        format!("upstreams: {{ # none yet\n  }}\n{AUTH}"),
        format!("{AUTH}\"upstreams\":\n old:\n  command: sh"),
    ];
    let policies = [
        "version: 1 # nothing yet",
        "version: 1\nrules:\n# none\n\nlimits: []\n",
        "rules:\n- name: use-new # taken\n  deny: { tools: ['*/wipe'] }\n# last\nversion: 1\n",
        "version: 1\nrules: [{ name: r, deny: { tools: ['*/wipe'] } }] # é\n",
        "{ \"version\": 1 }",
        "{ \"rules\": [], \"version\": 1 }",
    ];
    each(configs.into_iter().zip(policies), |(config, policy)| {
        let folder = written(&config, policy);

        let made = import(
            &folder,
            &json!({ "new": { "command": "sh", "env": { "A": "1" } } }),
            &[],
        );

        assert_eq!(made["upstreams"], json!(["new"]), "{made:#}");
        folder.run(&["explain", "--as", "me", "new/read"]).ok();
        for (file, old) in FILES.into_iter().zip([&*config, policy]) {
            let new = folder.read(file);
            let start = old
                .bytes()
                .zip(new.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            assert!(
                new.ends_with(&old[start..]),
                "more than an insertion:\n{new}"
            );
            let is_crlf = old.contains('\r');
            let mut lines = new.split_inclusive('\n');
            assert!(lines.all(|line| line.ends_with("\r\n") == is_crlf), "{new}");
        }
    });
}

#[test]
fn empty_brackets_become_a_block() {
    let folder = written(
        &format!("upstreams: {{}} # none\n{AUTH}"),
        "version: 1\nrules: []\n",
    );

    import(
        &folder,
        &json!({ "web": { "url": "https://example.com/mcp" } }),
        &[],
    );

    let expected =
        format!("upstreams: # none\n  web:\n    url: \"https://example.com/mcp\"\n{AUTH}");
    assert_eq!(folder.read("toolward.yaml"), expected);
    assert!(
        folder
            .read("policy.yaml")
            .starts_with("version: 1\nrules:\n  - name: use-web\n")
    );
}

#[test]
fn a_taken_name_gets_a_number_and_a_second_run_changes_nothing() {
    let upstreams = "upstreams:\n  fs: { command: cat }\n  other: { command: cat, prefix: web_ }\n";
    let folder = written(&format!("{AUTH}{upstreams}"), "version: 1\n");
    folder.write("secrets/fs-2.TOKEN", "somebody else's");
    let mut servers = json!({
        "fs": { "command": "sh", "env": { "TOKEN": "hunter2" }, "disabledTools": ["wipe"] },
        "web": { "url": "https://example.com/mcp?k=hunter2" },
    });

    assert_eq!(
        import(&folder, &servers, &[])["upstreams"],
        json!(["fs-2", "web-2"])
    );
    assert_eq!(folder.read("secrets/fs-2.TOKEN"), "somebody else's");
    // The owner then narrows the rules, and a second run must not undo that.
    folder.write(
        "policy.yaml",
        folder.read("policy.yaml").replace("[users]", "[staff]"),
    );
    let before = FILES.map(|file| folder.read(file));

    let again = import(&folder, &servers, &[]);

    assert_eq!(
        [&again["present"], &again["written"]],
        [&json!(["fs-2", "web-2"]), &json!(false)]
    );
    assert_eq!(FILES.map(|file| folder.read(file)), before);

    servers["fs"]["env"]["TOKEN"] = json!("rotated");
    servers["fs"]["disabledTools"] = json!(["wipe", "write"]);
    let changed = import(&folder, &servers, &[]);
    assert_eq!(changed["rules"], json!(["fs-2-hidden-tools-2"]));
    assert!(changed["notes"].to_string().contains("other settings"));
    assert_eq!(folder.read("toolward.yaml"), before[0]);
}

#[test]
fn no_new_upstreams_prefix_begins_with_anothers_or_is_the_start_of_one() {
    let cases = [
        ("git: { command: cat }", "git_hub", "git-hub"),
        ("git_hub: { command: cat }", "git", "git-2"),
        ("", "git git_hub", "git git-hub"),
        ("", "git_hub git", "git-hub git"),
        ("", "git_hub git_lab", "git_hub git_lab"),
        ("x: { command: cat, prefix: git. }", "git_hub", "git-hub"),
        ("x: { command: cat, prefix: git- }", "git-hub", "my-git-hub"),
        ("x: { command: cat, prefix: '' }", "x_y", "x_y"),
    ];
    each(cases, |(existing, names, expected)| {
        let config = format!("{AUTH}upstreams: {{ {existing} }}\n");
        let folder = written(&config, "version: 1\n");
        let server = |name| format!(r#""{name}": {{ "command": "sh" }}"#);
        let servers = Vec::from_iter(names.split(' ').map(server)).join(",");
        folder.write("c.json", format!(r#"{{ "mcpServers": {{ {servers} }} }}"#));

        let [made, again] = [(); 2].map(|()| folder.run(&["--json", "import", "c.json"]).json());

        let expected = Value::from_iter(expected.split(' '));
        assert_eq!([&made["upstreams"], &again["present"]], [&expected; 2]);
    });
}

#[test]
fn the_gateways_own_entry_is_never_imported() {
    let folder = Setup::new()
        .set("listen", "0.0.0.0:18090")
        .set("public_url", "https://example.com/gateway")
        .write();
    let key = format!("Bearer {}", toolward_tests::key_of("alice"));
    let servers = json!({
        "a": { "command": "/opt/bin/toolward", "args": ["stdio", "--as", "agent"] },
        "b": { "url": "http://localhost:18090/mcp" },
        "c": { "url": "${UNSET:-https://example.com}/gateway/servers/x/mcp" },
        "d": { "command": "npx", "args": ["mcp-remote", "http://127.0.0.1:18090/sse"] },
        "e": { "url": "https://alias.example/mcp", "headers": { "Authorization": key } },
        "other": { "url": "https://example.com/other/mcp" },
    });

    let made = import(&folder, &servers, &[]);

    assert_eq!(made["upstreams"], json!(["other"]));
    assert_eq!(
        made["notes"]
            .to_string()
            .matches("the gateway itself")
            .count(),
        5
    );
}

#[test]
fn nothing_is_written_on_a_dry_run_or_if_the_result_would_not_load() {
    let failing = "version: 1\ntests: [{ name: t, caller: { subject: me, groups: [users] }, call: s/read, expect: hidden }]\n";
    let cases = [
        ("version: 1\n", &["--dry-run"][..], true),
        (failing, &[], false),
        ("version: 1\nrulez: []\n", &[], false),
    ];
    each(cases, |(policy, options, is_ok)| {
        let config = format!("{AUTH}upstreams: {{}}\n");
        let folder = written(&config, policy);

        let made = import(
            &folder,
            &json!({ "s": { "command": "sh", "env": { "TOKEN": "t" } } }),
            options,
        );

        assert_eq!(made["ok"], is_ok, "{made:#}");
        assert!(
            policy != failing || made["error"].to_string().contains("the test `t` fails"),
            "{made:#}"
        );
        assert_eq!(FILES.map(|file| folder.read(file)), [&*config, policy]);
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 3);
    });
}

#[test]
fn the_options_choose_who_is_allowed() {
    let cases = [
        (&[][..], [true, false]),
        (&["--group", "a: b"], [false, true]),
        (&["--no-allow"], [false, false]),
    ];
    each(cases, |(options, expected)| {
        let folder = written(&format!("{AUTH}upstreams: {{}}\n"), "version: 1\n");

        import(&folder, &json!({ "s": { "command": "sh" } }), options);

        let is_allowed = |group| {
            let explain = ["--json", "explain", "--as", "x", "--group", group, "s/read"];
            folder.run(&explain).json()["outcome"] == "allow"
        };
        assert_eq!(["users", "a: b"].map(is_allowed), expected);
    });
}

#[test]
fn it_needs_none_of_the_gateways_variables_and_suits_several_issuers() {
    let auth = "auth:\n  keys: [{ subject: a, key: '${ONLY_IN_SERVICE}' }]\n  oauth: [{ issuer: 'https://a.example' }, { issuer: 'https://b.example' }]\n";
    let folder = written(&format!("{auth}upstreams: {{}}\n"), ALLOW_ALL);

    let made = import(&folder, &json!({ "s": { "url": "${env:WHERE}/mcp" } }), &[]);

    assert_eq!(made["unsetVariables"], json!(["WHERE"]), "{made:#}");
    let later = import(&folder, &json!({ "t": { "command": "sh" } }), &[]);
    assert!(
        later["notes"]
            .to_string()
            .contains("not set here: ONLY_IN_SERVICE, WHERE"),
        "{later:#}"
    );
    let folder = folder
        .env("ONLY_IN_SERVICE", "0123456789abcdef")
        .env("WHERE", "https://example.com");
    folder.run(&["check"]).ok();
}

#[test]
fn a_run_that_was_cut_off_between_the_two_files_is_completed_by_the_next() {
    let config = format!("{AUTH}upstreams: {{}}\n");
    let (folder, servers) = (
        written(&config, ALLOW_ALL),
        json!({ "s": { "command": "sh", "disabledTools": ["wipe"] } }),
    );
    import(&folder, &servers, &[]);
    let whole = FILES.map(|file| folder.read(file));
    folder.write("toolward.yaml", &config);
    assert_eq!(folder.run(&["check"]).code, Some(1));

    import(&folder, &servers, &[]);

    assert_eq!(FILES.map(|file| folder.read(file)), whole);
}
