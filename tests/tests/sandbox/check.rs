//! What `toolward check` says of sandboxes.

use toolward_tests::{ALLOW_ALL, Authority, Folder, Value, each, json};

use crate::assert_has;
use crate::machine::{Kernel, with};
use crate::probe::{child_with, upstream};

#[test]
fn check_prints_what_each_child_gets_as_text_and_as_json() {
    let (certificate, key) = Authority::default().issue("server");
    each(with(Kernel::Whole), |machine| {
        let sandbox = json!({
            "read": ["home"], "write": ["work"], "network": ["api.example.com"],
            "memory": "64MiB", "processes": 5,
        });
        let setup = child_with(sandbox)
            .set("upstreams.plain", upstream(Value::Null))
            .set("tls", json!({ "cert": "server.pem", "key": "server.key" }))
            .file("server.pem", &certificate)
            .file("server.key", &key);
        let folder = machine.write(setup);
        let path = |name: &str| folder.path(name).display().to_string();

        let ran = folder.run(&["check"]);
        for line in [
            "`child` is confined",
            &format!("read: {}\n", path("home")),
            &format!("write: {}\n", path("work")),
            "network: api.example.com",
            "memory: 64",
            "processes: 5\n",
            "`free` has no sandbox",
            "`plain` has the network and the user's files, but not the gateway's files",
            &path("server.key"),
        ] {
            assert_has(ran.ok(), line);
        }

        let report = folder.run(&["check", "--json"]).json();
        let children = report["children"].as_array().unwrap();
        let named = |name: &str| children.iter().find(|it| it["upstream"] == name).unwrap();
        assert_eq!(named("free")["sandbox"], "off");
        assert_eq!(named("plain")["sandbox"], "default");
        for (field, expected) in [
            ("sandbox", json!("confined")),
            ("obstacle", Value::Null),
            ("code", json!([path("code/probe")])),
            ("read", json!([path("home")])),
            ("write", json!([path("work")])),
            ("network", json!(["api.example.com"])),
            ("memory", json!(64 << 20)),
            ("processes", json!(5)),
        ] {
            assert_eq!(named("child")[field], expected, "{field}");
        }
        let hidden = named("plain")["hidden"].as_array().unwrap();
        for name in ["toolward.yaml", "toolward.lock", "server.key", "state"] {
            assert!(hidden.contains(&json!(path(name))), "{name}: {hidden:?}");
        }
    });
}

#[test]
fn a_mistake_in_a_sandbox_is_refused_and_never_read_as_no_sandbox() {
    let check = |settings: &str| {
        let folder = Folder::default();
        folder.write("policy.yaml", ALLOW_ALL);
        let auth = "auth: {keys: [{subject: alice, key: test-key-of-alice-0123456789}]}";
        let lines = settings.replace("; ", "\n    ");
        let config =
            format!("version: 1\npolicy: policy.yaml\n{auth}\nupstreams:\n  up:\n    {lines}\n");
        folder.write("toolward.yaml", config);
        folder.run(&["check"])
    };
    assert_has(check("command: cat; sandbox: {}").ok(), "`up` is confined");
    let cases = [
        ("command: cat; sandbox: true", "takes settings, or `false`"),
        ("command: cat; sandbox:", "this key has no value"),
        ("command: cat; sandbox: {reed: [docs]}", "`read`"),
        ("command: cat; sandbox: {read: ['docs/*']}", "wildcard"),
        ("command: cat; sandbox: {read: [$HOME/docs]}", "`~/`"),
        ("command: cat; sandbox: {memory: 512}", "give the unit"),
        ("url: https://mcp.example.com/mcp; sandbox: {}", "`command`"),
        (
            "command: cat; env: {https_proxy: 'http://proxy.example.com'}; sandbox: {}",
            "can't set `https_proxy`",
        ),
    ];
    each(cases, |(settings, said)| {
        let ran = check(settings);
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert_has(&ran.stderr, said);
    });
}

#[test]
fn check_warns_of_what_a_child_is_set_up_for_and_cannot_do() {
    let network = json!({ "sandbox": { "network": ["localhost:5432"] } });
    for (mut child, expected) in [
        (
            json!({ "args": ["."] }),
            "can't make, rename or delete a file directly in",
        ),
        (
            json!({ "args": ["./policy.yaml"] }),
            "policy.yaml, which is the gateway's",
        ),
        (
            json!({ "args": ["./data"], "sandbox": {} }),
            "data, and can't reach it",
        ),
        (network, "can't connect to localhost:5432"),
        (
            json!({ "sandbox": { "install_network": "any" } }),
            "is only for npx and uvx",
        ),
    ] {
        child["command"] = json!("true");
        let setup = toolward_tests::Setup::new().set("upstreams.child", child);
        let report = setup
            .file("data/a", "")
            .write()
            .run(&["check", "--json"])
            .json();
        assert_has(&report["warnings"].to_string(), expected);
    }
}
