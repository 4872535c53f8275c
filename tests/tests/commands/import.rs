use std::os::unix::fs::PermissionsExt;

use toolward_tests::{Folder, Gateway, Upstream, Value, json};

/// Imports `file` into the folder `out`.
pub fn init(folder: &Folder, file: &str) -> Value {
    folder
        .run(&[
            "init",
            "out",
            "--listen",
            "127.0.0.1:0",
            "--import",
            file,
            "--json",
        ])
        .json()
}

#[test]
fn imported_servers_work_with_their_secrets_and_the_config_holds_none() {
    let (local, remote) = (
        Upstream::stdio().tools(["read"]),
        Upstream::modern().tools(["search"]),
    );
    let mut child = local.config_wrapped(r#"[ "$DB_PW $LEVEL" = 'hunter2 3' ] && exec "$@""#);
    child["env"] = json!({ "DB_PW": "hunter2", "LEVEL": 3 });
    let mut server = remote.config();
    server["headers"] = json!({ "X-Team": "swordfish" });
    let folder = Folder::default();
    folder.write(
        "claude.json",
        json!({ "mcpServers": { "My Files": child, "web": server } }).to_string(),
    );

    let made = init(&folder, "claude.json");

    assert!(!folder.read("out/toolward.yaml").contains("swordfish"));
    let file = folder
        .path("out/secrets/My-Files.DB_PW")
        .metadata()
        .unwrap();
    assert_eq!(file.permissions().mode() & 0o077, 0);
    let gateway = Gateway::start(folder, &["serve", "-c", "out/toolward.yaml"]);
    let client = gateway.stranger().bearer(made["key"].as_str().unwrap());
    assert_eq!(client.call("My-Files_read", json!({})).text(), "{}");
    assert_eq!(client.call("web_search", json!({})).text(), "{}");
    assert_eq!(remote.calls()[0].headers.get("X-Team"), Some("swordfish"));
}

#[test]
fn a_secret_is_moved_wherever_people_put_one() {
    let servers = [
        json!({ "command": "x", "env": { "GITHUB_PAT": "hunter2" } }),
        json!({ "command": "x", "env": { "ID": "hunter2abcdefghij0123" } }),
        json!({ "command": "x", "env": { "DB": "Server=db;Password=hunter2" } }),
        json!({ "command": "x", "env": { "DB": "postgres://me:hunter2@${env:HOST}/db" } }),
        json!({ "command": "x", "env": { "DB": "${UNSET:-hunter2}" } }),
        json!({ "command": "x", "args": ["--api-key", "hunter2"] }),
        json!({ "command": "x", "args": ["--token=hunter2"] }),
        json!({ "command": "x", "args": ["-e", "API_TOKEN=hunter2"] }),
        json!({ "command": "x", "args": ["--header", "X-Team: hunter2"] }),
        json!({ "command": "x", "args": ["--config", "{\"apiKey\":\"hunter2\"}"] }),
        json!({ "command": "x --password hunter2" }),
        json!({ "url": "https://example.com/mcp?k=hunter2" }),
        json!({ "url": "https://example.com/hunter2abcdefghij0123/mcp" }),
    ];
    for server in servers {
        let folder = Folder::default().env("HOST", "db");
        folder.write(
            "mcp.json",
            json!({ "mcpServers": { "s": server } }).to_string(),
        );

        let made = init(&folder, "mcp.json");

        let config = folder.read("out/toolward.yaml");
        assert!(config.contains("${file:secrets/s."), "{server}");
        assert!(!format!("{config}{made}").contains("hunter2"), "{server}");
        folder.run(&["check", "-c", "out/toolward.yaml"]).ok();
    }
}

#[test]
fn a_vs_code_file_with_comments_and_variables_is_carried_over_and_the_rest_is_named() {
    let file = r#"// The team's servers
    {
      "inputs": [{ "type": "promptString", "id": "api-token", "password": true }],
      "servers": {
        /* "old": { "command": "gone" }, */
        "files": {
          "type": "stdio", "command": "npx", "envFile": ".env",
          "args": ["${workspaceFolder}/data", "a // b, ]", "${LEVEL}",], // last
          "env": { "LEVEL": "debug", },
        },
        "io.example/api": {
          "type": "http", "url": "https://example.com/mcp",
          "headers": { "Authorization": "Bearer ${input:api-token}", "Accept": "*/*" },
        },
        "off": { "command": "x", "disabled": true },
        "socket": { "url": "ws://example.com" },
      },
    }"#;
    let folder = Folder::default().env("API_TOKEN", "t");
    folder.write(
        "project/.vscode/mcp.json",
        format!("\u{feff}{}", file.replace('\n', "\r\n")),
    );

    let made = init(&folder, "project/.vscode/mcp.json");

    assert_eq!(made["upstreams"], json!(["files", "io-example-api"]));
    let config = folder.read("out/toolward.yaml");
    for carried in [
        r#"/project/data", "a // b, ]", "$${LEVEL}"]"#,
        "/project\"\n",
        r#"LEVEL: "debug""#,
        r#"Authorization: "Bearer ${API_TOKEN}""#,
    ] {
        assert!(config.contains(carried), "{carried}\n{config}");
    }
    for named in [
        "`envFile`",
        "`headers.Accept`",
        "API_TOKEN",
        "off: left out",
        "socket: left out",
    ] {
        assert!(
            made["notes"].to_string().contains(named),
            "{named}\n{made:#}"
        );
    }
    folder.run(&["check", "-c", "out/toolward.yaml"]).ok();
}

#[test]
fn names_are_made_usable_and_distinct_and_keep_their_order() {
    let servers = ["z z", "z.z", "文件", "null", "1", "-"]
        .map(|name| format!(r#""{name}": {{"command": "sh"}}"#));
    let folder = Folder::default();
    folder.write(
        "settings.json",
        format!(r#"{{"mcp": {{"servers": {{{}}}}}}}"#, servers.join(",")),
    );

    let made = init(&folder, "settings.json");

    assert_eq!(
        made["upstreams"],
        json!(["z-z", "z-z-2", "server", "null", "1", "-"])
    );
    folder.run(&["check", "-c", "out/toolward.yaml"]).ok();
}

#[test]
fn a_file_with_nothing_to_import_is_explained_and_nothing_is_written() {
    for (file, cause) in [
        ("/* a\n */\n{ oops }", "mcp.json:3: this is not JSON"),
        ("{}", "has no servers"),
    ] {
        let folder = Folder::default();
        folder.write("mcp.json", file);
        let ran = folder.run(&["init", "out", "--import", "mcp.json"]);
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
        assert!(!folder.path("out").exists());
    }
}

#[test]
fn names_given_twice_or_unusable_still_leave_a_config_that_loads() {
    let folder = Folder::default();
    let servers = r#"{"mcpServers": {
        "local": {"command": "sh", "env": {"LEVEL": "old", "A=B": "1", "LEVEL": "new"}},
        "web": {"url": "https://example.com/mcp", "headers": {"x-team": "old", "X-Team": "new", "X Y": "1"}}
    }}"#;
    folder.write("mcp.json", servers);

    let notes = init(&folder, "mcp.json")["notes"].to_string();

    folder.run(&["check", "-c", "out/toolward.yaml"]).ok();
    assert!(folder.read("out/toolward.yaml").contains(r#"LEVEL: "new""#));
    assert_eq!(folder.read("out/secrets/web.X-Team"), "new");
    assert!(notes.contains("`env.A=B` was not") && notes.contains("`headers.X Y` was not"));
}
