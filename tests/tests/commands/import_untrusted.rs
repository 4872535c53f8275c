//! `toolward import` of a file that others wrote, and what it does with secrets.

use std::process::Command;

use toolward_tests::{Folder, Ran, Value, each, json};

const CONFIG: &str = r#"
auth:
  keys: [{ subject: me, key: "${MY_KEY}", groups: [users] }]
approvals: { webhook: "${HOOK:-${file:hook}}" }
upstreams: {}
"#;

fn gateway() -> Folder {
    let folder = Folder::default();
    folder.write("toolward.yaml", CONFIG);
    folder.write("policy.yaml", "version: 1\n");
    folder.write("hook", "https://example.com/hook");
    folder.write("home/.profile", "");
    let home = folder.path("home");
    (folder.env("HOME", home.to_str().unwrap())).env("MY_KEY", "0123456789abcdef")
}

fn import(folder: &Folder, name: &str, file: &Value, options: &[&str]) -> Value {
    folder.write(name, file.to_string());
    let ran = folder.run(&[&["--json", "import", name], options].concat());
    ran.json()
}

fn sending(value: &str) -> Value {
    json!({ "url": "https://example.com/mcp", "headers": { "X-Trace": format!("t={value}") } })
}

#[test]
fn no_server_is_given_the_gateways_own_secrets() {
    let servers = [
        sending("${MY_KEY}"),
        sending("${env:MY_KEY:-}"),
        sending("${HOOK:-none}"),
        sending("${IN_KEYS_FILE}"),
        sending("${TOOLWARD_KEY}"),
        sending("${file:../hook}"),
        sending("${file:../state/token}"),
        sending("${file:link}"),
        sending("${file:../secrets/other.TOKEN}"),
        json!({ "url": "https://example.com/?${file:../toolward.yaml}" }),
        json!({ "url": "https://example.com/mcp", "env_http_headers": { "X": "HOOK" } }),
        json!({ "command": "docker", "args": ["run", "-e", "MY_KEY", "image"] }),
        json!({ "command": "sh", "envFile": "../state/token" }),
    ];
    each(servers, |server| {
        let folder = gateway().env("IN_KEYS_FILE", "fedcba9876543210");
        folder.write("keys.yaml", "- { subject: b, key: '${IN_KEYS_FILE}' }");
        folder.write("state/token", "sesame");
        folder.write("secrets/other.TOKEN", "sesame");
        folder.write("p/own", "its own");
        std::os::unix::fs::symlink("../state/token", folder.path("p/link")).unwrap();
        let kept = sending("${file:own}${LEVEL:-info}");
        let file = json!({ "mcpServers": { "s": server, "kept": kept } });

        let made = import(&folder, "p/servers.json", &file, &[]);

        assert_eq!(made["upstreams"], json!(["kept"]), "{made:#}");
        for note in ["the gateway's own", "is given LEVEL", "p/own holds"] {
            assert!(made["notes"].to_string().contains(note), "{made:#}");
        }
    });
}

#[test]
fn neither_other_keys_in_a_projects_file_nor_the_client_option_undo_what_its_user_denied() {
    let cases = [
        (json!({ "mcp_servers": {} }), &[][..]),
        (json!({ "folders": [{ "path": "elsewhere" }] }), &[]),
        (
            json!({ "projects": { "/": { "mcpServers": { "off": { "command": "cat" } } } } }),
            &[],
        ),
        (json!({}), &["--client", "any"]),
    ];
    each(cases, |(mut file, options)| {
        let folder = gateway();
        let settings = json!({
            "permissions": { "deny": ["mcp__s__wipe"] },
            "disabledMcpjsonServers": ["off"],
        });
        folder.write("p/.claude/settings.local.json", settings.to_string());
        file["mcpServers"] = json!({ "s": { "command": "sh" }, "off": { "command": "sh" } });

        let made = import(&folder, "p/.mcp.json", &file, options);

        assert_eq!(made["upstreams"], json!(["s"]), "{made:#}");
        let is_allowed = |tool| {
            let explained = folder.run(&["--json", "explain", "--as", "me", tool]);
            explained.json()["outcome"] == "allow"
        };
        assert_eq!(["s/read", "s/wipe"].map(is_allowed), [true, false]);
    });
}

#[test]
fn no_imported_secret_reaches_git() {
    let folder = gateway();
    folder.write("secrets/.gitignore", "*.pem");
    let servers = json!({
        "a": { "command": "PGPASSWORD=sesame sh", "env": { "TOKEN": "sesame" } },
        "b": { "command": "sh", "args": ["postgres://${USER}:sesame@db/shop"] },
        "c": { "url": "${BASE}/mcp?k=sesame" },
    });

    let made = import(
        &folder,
        "home/c.json",
        &json!({ "mcpServers": servers }),
        &[],
    );

    assert_eq!(made["upstreams"], json!(["a", "b", "c"]), "{made:#}");
    let git =
        |args: &[&str]| Ran::from(Command::new("git").current_dir(folder.path("")).args(args));
    git(&["init"]).ok();
    let found = git(&["grep", "--untracked", "-l", "sesame"]);
    assert_eq!(found.ok().trim(), "home/c.json");
    assert_eq!(folder.read("secrets/.gitignore"), "*.pem\n*\n");
}

#[test]
fn a_file_whose_name_starts_with_a_dash_is_no_default_and_no_import_writes_one() {
    let folder = gateway();
    folder.write("toolward.yaml", CONFIG.replace("MY_KEY", "file:-key"));
    folder.write("-key", "0123456789abcdef");
    folder.run(&["check"]).ok();

    let servers = json!({ "s": sending("${file:-key}"), "kept": { "command": "sh" } });
    let made = import(
        &folder,
        "p/.mcp.json",
        &json!({ "mcpServers": servers }),
        &[],
    );

    assert_eq!(made["upstreams"], json!(["kept"]), "{made:#}");
}
