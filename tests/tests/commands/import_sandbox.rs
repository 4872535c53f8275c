//! The `sandbox` blocks that an import suggests.

use toolward_tests::{Folder, Gateway, Value, binary, json};

use crate::import::init;

const INIT: [&str; 6] = [
    "init",
    "out",
    "--listen",
    "127.0.0.1:0",
    "--import",
    "mcp.json",
];

fn with_server(server: &Value) -> Folder {
    let folder = Folder::default();
    folder.write(
        "mcp.json",
        json!({ "mcpServers": { "s": server } }).to_string(),
    );
    folder.write("home/.gitconfig", "");
    let home = folder.path("home");
    folder.env("HOME", home.to_str().unwrap())
}

/// Adds the block that `init` printed to the config, whose last entry is the server's.
fn paste(folder: &Folder, printed: &str) {
    let (_, rest) = printed.split_once("\n  s:\n").unwrap();
    let (block, _) = rest.split_once("\n\n").unwrap();
    let config = folder.read("out/toolward.yaml");
    assert!(!config.contains("sandbox"), "{config}");
    folder.write("out/toolward.yaml", format!("{config}{block}\n"));
}

#[test]
fn a_block_has_the_entrys_paths_and_hosts_and_no_credential_and_loads_when_pasted() {
    let data = Folder::default();
    let odd = "it's \"odd\" #1: [a]";
    data.write(&format!("{odd}/key.json"), "{}");
    data.write(&format!("{odd}/server.py"), "");
    let (dir, key) = (data.path(odd), data.path(odd).join("key.json"));
    let npx = |package: &str| format!("@modelcontextprotocol/server-{package}");
    let url = |url: &str| json!({ "args": [url] });
    let network = |hosts: &[&str]| json!({ "network": hosts });
    for (mut server, expected) in [
        (
            json!({ "args": ["-y", npx("filesystem@1.2"), dir] }),
            json!({ "write": [dir] }),
        ),
        (
            json!({ "args": ["mcp-server-git", "--repository", "."], "cwd": dir }),
            json!({ "read": ["~/.gitconfig"], "write": [dir] }),
        ),
        (
            json!({ "args": [dir.join("server.py")] }),
            json!({ "read": [dir] }),
        ),
        (
            json!({ "args": [npx("memory")], "env": { "MEMORY_FILE_PATH": dir.join("new.jsonl") } }),
            json!({ "write": [dir] }),
        ),
        (json!({ "args": ["-m", "mcp_server_time"] }), json!({})),
        (url("mcp-server-fetch==1.0"), json!({ "network": "any" })),
        (url(&npx("github")), network(&["api.github.com"])),
        (
            json!({ "args": ["mcp-remote@latest", "https://mcp.example.com/hunter2?k=hunter2"] }),
            json!({ "write": ["~/.mcp-auth/"], "network": ["mcp.example.com"] }),
        ),
        (
            json!({ "env": { "KEY_FILE": key, "KEY": "/hunter2" } }),
            json!({ "read": [key] }),
        ),
        (
            url("postgres://me:hunter2@localhost/db"),
            network(&["127.0.0.1:5432", "localhost:5432"]),
        ),
        (
            url("--db=mongodb://me:a@hunter2@a.test,b.test:1/db"),
            network(&["a.test:27017", "b.test:1"]),
        ),
        (url("postgres://hunter2:12/34@db/x"), json!({})),
        (
            url("Server=tcp:db,1444;Password=hunter2"),
            network(&["db:1444"]),
        ),
        (url("password=hunter2 host=db"), network(&["db:5432"])),
        (
            json!({ "env": { "DB_HOST": "db", "DB_PORT": 7 } }),
            network(&["db:7"]),
        ),
        (
            json!({ "env": { "https_proxy": "http://me:hunter2@proxy.test:1" } }),
            json!({ "network": "any" }),
        ),
        (
            json!({ "command": "uvx", "args": ["git+https://git.test/a/b@v1"] }),
            json!({ "install_network": ["git.test"] }),
        ),
        (url("git+https://git.test/a/b"), network(&["git.test"])),
    ] {
        if server["command"].is_null() {
            server["command"] = json!("true");
        }
        let made = init(&with_server(&server), "mcp.json");
        assert_eq!(
            made["suggestedSandboxes"]["s"]["sandbox"], expected,
            "{server}"
        );

        let folder = with_server(&server);
        let printed = folder.run(&INIT);
        assert!(
            !format!("{made}{}", printed.ok()).contains("hunter2"),
            "{server}"
        );
        paste(&folder, printed.ok());
        let checked = folder.run(&["check", "-c", "out/toolward.yaml"]);
        assert!(checked.ok().contains("confined"), "{server}: {checked:?}");
    }
}

#[test]
fn a_server_works_within_its_pasted_block() {
    let data = Folder::default();
    data.write("${odd}/pets.md", "Dogs are welcome.");
    let args = json!(["serve", "--stdio", data.path("${odd}")]);
    let folder = with_server(&json!({ "command": binary("toolward-kb"), "args": args }));
    let printed = folder.run(&[&INIT[..], &["--client", "claude-desktop"]].concat());
    paste(&folder, printed.ok());

    let key = printed
        .stdout
        .split_whitespace()
        .find(|word| word.starts_with("tw_"));
    let gateway = Gateway::start(folder, &["serve", "-c", "out/toolward.yaml"]);
    let client = gateway.stranger().bearer(key.unwrap());
    let found = client.call("s_keyword_search", json!({ "query": "dogs" }));
    assert!(found.text().contains("Dogs are welcome."), "{found:?}");
}

#[test]
fn import_suggests_blocks_too_but_not_for_a_url() {
    let folder = Folder::default();
    folder.run(&["init"]).ok();
    let servers =
        json!({ "local": { "command": "true" }, "web": { "url": "https://example.com/mcp" } });
    folder.write("mcp.json", json!({ "mcpServers": servers }).to_string());

    let printed = folder.run(&["import", "mcp.json", "--dry-run"]);
    assert!(printed.ok().ends_with("    sandbox: {}\n"), "{printed:?}");
    let made = folder.run(&["import", "mcp.json", "--json"]).json();
    let suggested = made["suggestedSandboxes"].as_object().unwrap();
    assert_eq!(Vec::from_iter(suggested.keys()), ["local"]);
}

#[test]
fn a_launcher_gets_no_block_and_only_the_systems_own_gets_sandbox_false() {
    for (server, is_off) in [
        (json!({ "command": "docker" }), false),
        (json!({ "command": "podman" }), true),
        (json!({ "command": "/usr/bin/sudo" }), true),
        (json!({ "command": "/snap/bin/server" }), true),
        (json!({ "command": "./podman" }), false),
        (json!({ "command": "/snap/bin/../../tmp/server" }), false),
        (
            json!({ "command": "podman", "env": { "PATH": "." } }),
            false,
        ),
        (json!({ "command": "PATH=. podman run" }), false),
    ] {
        let folder = with_server(&server);
        let made = init(&folder, "mcp.json");

        let suggested = &made["suggestedSandboxes"]["s"];
        assert_eq!(suggested["sandbox"], Value::Null, "{server}");
        assert!(
            suggested["notes"][0]
                .as_str()
                .unwrap()
                .starts_with("no block")
        );
        let config = folder.read("out/toolward.yaml");
        assert_eq!(
            config.contains("\n    sandbox: false\n"),
            is_off,
            "{server}"
        );
        assert_eq!(
            made["notes"].to_string().contains("has `sandbox: false`"),
            is_off
        );
        folder.run(&["check", "-c", "out/toolward.yaml"]).ok();
    }
}

#[test]
fn a_gateway_inside_a_folder_that_a_server_works_in_is_pointed_out() {
    for (file, args, dir, is_inside) in [
        ("project/.mcp.json", json!([]), "project", true),
        ("project/.mcp.json", json!([]), "project/new/gateway", true),
        ("project/.mcp.json", json!([]), "gateway", false),
        ("project/.mcp.json", json!([]), "project/../gateway", false),
        (
            "other/.mcp.json",
            json!(["../project"]),
            "project/gateway",
            true,
        ),
    ] {
        let folder = Folder::default();
        folder.write("project/README.md", "");
        let servers = json!({ "mcpServers": { "s": { "command": "true", "args": args } } });
        folder.write(file, servers.to_string());

        let printed = folder.run(&["init", dir, "--import", file]);

        let project = folder.path("project").canonicalize().unwrap();
        let note = format!(
            "s: can't create, rename or delete files directly in {},",
            project.display()
        );
        assert_eq!(printed.ok().contains(&note), is_inside, "{printed:?}");
    }
}
