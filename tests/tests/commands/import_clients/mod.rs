//! Each client's file, imported and served: the server gets what that client would have given it.

mod other_files;

use std::path::PathBuf;

use toolward_tests::{Child, Client, Folder, Gateway, Upstream, Value, each, json};

/// A folder whose `home` is the user's.
fn user() -> Folder {
    let folder = Folder::default();
    folder.write("home/.profile", "");
    let home = real(&folder, "home");
    let moved = [
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "CURSOR_CONFIG_DIR",
        "GEMINI_CLI_HOME",
        "XDG_CONFIG_HOME",
    ];
    let folder = moved
        .iter()
        .fold(folder, |folder, name| folder.env(name, ""));
    folder.env("HOME", home.to_str().unwrap())
}

fn real(folder: &Folder, name: &str) -> PathBuf {
    folder.path(name).canonicalize().unwrap()
}

fn init(folder: &Folder, file: &str) -> Value {
    let init = [
        "--json",
        "init",
        "out",
        "--listen",
        "127.0.0.1:0",
        "--import",
        file,
    ];
    folder.run(&init).json()
}

fn serve(folder: Folder, file: &str) -> (Gateway, Client, Value) {
    let made = init(&folder, file);
    let gateway = Gateway::start(folder, &["serve", "-c", "out/toolward.yaml"]);
    let agent = gateway.stranger().bearer(made["key"].as_str().unwrap());
    (gateway, agent, made)
}

/// `upstream`'s entry with `more` members. Its child has the argument `arg` in the variable `ARG`.
fn entry(upstream: &Upstream, arg: &str, mut more: Value) -> Value {
    let config = upstream.config();
    more["command"] = json!("sh");
    let script = r#"exec env ARG="$1" "$2" "$3""#;
    more["args"] = json!([
        "-c",
        script,
        "sh",
        arg,
        config["command"],
        config["args"][0]
    ]);
    more
}

fn child(upstream: &Upstream, agent: &Client) -> Child {
    agent.call("s_echo", json!({})).text();
    upstream.children().pop().unwrap()
}

fn sorted(mut names: Vec<String>) -> String {
    names.sort();
    names.join(" ")
}

#[test]
fn each_client_expands_its_own_variables_and_no_others() {
    let written = [
        "${SET}",
        "$SET",
        "${UNSET:-info}",
        "${SET:-info}",
        "${env:SET}",
        "5$${SET}",
    ];
    let common = ["v", "$SET", "info", "v", "v", "5$v"];
    let cases = [
        ("claude_desktop_config.json", "mcpServers", written),
        (
            "p/.mcp.json",
            "mcpServers",
            ["v", "$SET", "info", "v", "${env:SET}", "5$v"],
        ),
        (
            "p/.gemini/settings.json",
            "mcpServers",
            ["v", "v", "info", "v", "${env:SET}", "5$v"],
        ),
        (
            "p/.vscode/mcp.json",
            "servers",
            [
                "${SET}",
                "$SET",
                "${UNSET:-info}",
                "${SET:-info}",
                "v",
                "5$${SET}",
            ],
        ),
        ("p/.cursor/mcp.json", "mcpServers", common),
        (
            "home/.codeium/windsurf/mcp_config.json",
            "mcpServers",
            common,
        ),
        (
            "p/copy.json",
            "mcpServers",
            ["v", "v", "info", "v", "v", "5$v"],
        ),
    ];
    each(cases, |(file, key, expected)| {
        let (folder, upstream) = (user().env("SET", "v"), Upstream::stdio().tools(["echo"]));
        let env: Value = (written.iter().enumerate())
            .map(|(n, value)| (format!("V{n}"), *value))
            .collect();
        let server = entry(&upstream, written[2], json!({ "env": env }));
        folder.write(file, json!({ key: { "s": server } }).to_string());

        let (_gateway, agent, _) = serve(folder, file);

        let env = child(&upstream, &agent).env;
        assert_eq!([0, 1, 2, 3, 4, 5].map(|n| &env[&format!("V{n}")]), expected);
        assert_eq!(env["ARG"], expected[2]);
    });
}

#[test]
fn a_relative_script_keeps_its_folder() {
    let cases = [
        ("p/.mcp.json", "p"),
        ("p/.cursor/mcp.json", "p"),
        ("p/.gemini/settings.json", "p"),
        ("p/copy.json", "p"),
        ("p/claude_desktop_config.json", "p"),
        ("home/.cursor/mcp.json", "home"),
    ];
    each(cases, |(file, project)| {
        let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
        let config = upstream.config();
        let script = format!("exec {} {}", config["command"], config["args"][0]);
        folder.write(&format!("{project}/bin/server.sh"), script);
        let server = json!({ "command": "sh", "args": ["bin/server.sh"] });
        folder.write(file, json!({ "mcpServers": { "s": server } }).to_string());

        let (gateway, agent, _) = serve(folder, file);

        assert_eq!(child(&upstream, &agent).cwd, real(&gateway.folder, project));
    });
}

#[test]
fn the_workspace_of_a_users_own_file_is_not_the_whole_home_folder() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    let servers =
        json!({ "mcpServers": { "s": entry(&upstream, "${workspaceFolder}", json!({})) } });
    folder.write("home/.cursor/mcp.json", servers.to_string());

    let (gateway, agent, _) = serve(folder, "home/.cursor/mcp.json");

    assert_eq!(
        PathBuf::from(&child(&upstream, &agent).env["ARG"]),
        real(&gateway.folder, "")
    );
}

#[test]
fn vs_codes_env_file_inputs_cwd_and_tilde_reach_the_child() {
    let (folder, upstream) = (
        user().env("INPUT_PATH", "asked"),
        Upstream::stdio().tools(["echo"]),
    );
    let dotenv = "\u{feff}# keys\r\nexport A=hunter2 # mine\r\nB=\"x # y\\nz\"\r\nC='${A} $A'\r\nD=file\r\nE=\r\nF=two words\r\n";
    folder.write("p/.env", dotenv);
    folder.write("p/sub/x", "");
    let env =
        json!({ "D": "entry", "G": "${input:path}", "H": "${input:level}", "PATH": "/extra" });
    let server = entry(
        &upstream,
        "~/notes",
        json!({ "envFile": "${workspaceFolder}/.env", "cwd": "sub", "env": env }),
    );
    let inputs = json!([{ "id": "path" }, { "id": "level", "default": "warn" }]);
    let settings = json!({ "folders": [{ "path": "." }], "settings": { "mcp": { "inputs": inputs, "servers": { "s": server } } } });
    folder.write("p/team.code-workspace", settings.to_string());

    let (gateway, agent, _) = serve(folder, "p/team.code-workspace");

    let (folder, started) = (&gateway.folder, child(&upstream, &agent));
    assert_eq!(
        ["A", "B", "C", "D", "E", "F", "G", "H"].map(|name| &started.env[name]),
        [
            "hunter2",
            "x # y\nz",
            "${A} $A",
            "entry",
            "",
            "two words",
            "asked",
            "warn"
        ]
    );
    assert_eq!(
        started.env["PATH"],
        std::env::var("PATH").unwrap() + ":/extra"
    );
    assert_eq!(
        PathBuf::from(&started.env["ARG"]),
        real(folder, "home").join("notes")
    );
    assert_eq!(started.cwd, real(folder, "p/sub"));
    assert!(!folder.read("out/toolward.yaml").contains("hunter2"));

    gateway.reload_after(|| folder.write("p/.env", "A=rotated"));
    assert_eq!(child(&upstream, &agent).env["A"], "rotated");
}

#[test]
fn a_dev_containers_variables_are_filled_in() {
    let cases = [
        ("p/.devcontainer/devcontainer.json", "vscode"),
        ("p/.devcontainer/devcontainer.json", "any"),
        ("p/.devcontainer/go/devcontainer.json", "vscode"),
        ("p/.devcontainer.json", "vscode"),
    ];
    each(cases, |(file, client)| {
        let (folder, upstream) = (user().env("SET", "v"), Upstream::stdio().tools(["echo"]));
        let env = json!({
            "A": "${localEnv:SET} ${localEnv:SET:no} ${localEnv:UNSET:image:tag} ${env:UNSET:-x}",
            "B": "${localWorkspaceFolderBasename} ${containerWorkspaceFolderBasename}",
            "C": "${localWorkspaceFolder}",
        });
        let servers = json!({
            "s": entry(&upstream, "${containerWorkspaceFolder}", json!({ "env": env })),
            "inner": { "command": "sh", "args": ["${containerEnv:HOME}"] },
            "id": { "command": "sh", "args": ["${devcontainerId}"] },
            "editor": { "command": "sh", "args": ["${fileDirname}"] },
        });
        let text = json!({ "customizations": { "vscode": { "mcp": { "servers": servers } } } });
        folder.write(file, text.to_string());

        let init = "--json init out --listen 127.0.0.1:0 --client";
        let init = Vec::from_iter(init.split(' ').chain([client, "--import", file]));
        let made = folder.run(&init).json();
        let gateway = Gateway::start(folder, &["serve", "-c", "out/toolward.yaml"]);
        let agent = gateway.stranger().bearer(made["key"].as_str().unwrap());

        assert_eq!(made["upstreams"], json!(["s"]), "{made:#}");
        let (env, project) = (child(&upstream, &agent).env, real(&gateway.folder, "p"));
        let project = project.to_str().unwrap();
        assert_eq!(
            ["A", "B", "C", "ARG"].map(|name| &env[name]),
            ["v v image:tag -x", "p p", project, project]
        );
    });
}

#[test]
fn a_workspaces_folders_are_found_by_name() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    for name in ["p/api/x", "web/x", "docs/x"] {
        folder.write(name, "");
    }
    let [api, web, docs] = ["p/api", "web", "docs"].map(|name| real(&folder, name));
    let [api, web, docs] = [&api, &web, &docs].map(|path| path.to_str().unwrap());
    let folders = json!([
        { "path": "api", "name": "Backend" },
        { "path": "../web" },
        { "uri": format!("file://{docs}") },
    ]);
    let arg = "${workspaceFolder:Backend} ${workspaceFolder:web} ${workspaceFolder:docs} ${workspaceFolderBasename:Backend}";
    let servers = json!({
        "s": entry(&upstream, arg, json!({})),
        "lost": { "command": "sh", "args": ["${workspaceFolder:api}"] },
    });
    let text = json!({ "folders": folders, "settings": { "mcp": { "servers": servers } } });
    folder.write("p/team.code-workspace", text.to_string());

    let (_gateway, agent, made) = serve(folder, "p/team.code-workspace");

    assert_eq!(made["upstreams"], json!(["s"]));
    assert_eq!(
        child(&upstream, &agent).env["ARG"],
        format!("{api} {web} {docs} api")
    );
}

#[test]
fn a_server_whose_env_file_is_missing_is_denied() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    let servers =
        json!({ "mcpServers": { "s": entry(&upstream, "", json!({ "envFile": ".env" })) } });
    folder.write("p/.cursor/mcp.json", servers.to_string());

    let (_gateway, agent, made) = serve(folder, "p/.cursor/mcp.json");

    assert_eq!(agent.tools(), [""; 0]);
    assert!(
        made["notes"].to_string().contains("p/.env, can't be read"),
        "{made:#}"
    );
}

#[test]
fn codexs_toml_gives_its_variables_tokens_filters_and_timeouts() {
    let local = Upstream::stdio()
        .tools(["echo", "slow", "write", "other"])
        .on_tool("slow", |call| call.hang());
    let remote = Upstream::modern().tools(["search"]);
    let folder = user()
        .env("PASSED", "on")
        .env("WEB_TOKEN", "t0k")
        .env("TEAM", "blue");
    let toml = format!(
        r#"model = "o3"
[mcp_servers.s]
command = {command}
args = {args}
env = {{ PLAIN = "${{PASSED}} $PASSED" }}
env_vars = ["PASSED", {{ name = "NOT_SET" }}]
enabled_tools = ["echo", "slow", "write"]
disabled_tools = ["write"]
startup_timeout_sec = 90

[mcp_servers.quick]
command = {command}
args = {args}
enabled_tools = ["slow"]
tool_timeout_sec = 0.25
startup_timeout_ms = 600000

[mcp_servers."my web"]
url = {url}
bearer_token_env_var = "WEB_TOKEN"
http_headers = {{ X-Fixed = "swordfish" }}
env_http_headers = {{ X-Team = "TEAM", X-Absent = "NOT_SET" }}

[mcp_servers.off]
command = "x"
enabled = false
"#,
        command = local.config()["command"],
        args = local.config()["args"],
        url = remote.config()["url"],
    );
    folder.write("codex.bak", toml);

    let (gateway, agent, _) = serve(folder, "codex.bak");

    let env = child(&local, &agent).env;
    assert_eq!([&env["PLAIN"], &env["PASSED"]], ["${PASSED} $PASSED", "on"]);
    assert!(!env.contains_key("NOT_SET"));
    assert!(!agent.call("quick_slow", json!({})).succeeded());
    gateway.wait_for_log("did not answer in time");
    agent.call("my-web_search", json!({})).text();
    assert_eq!(
        sorted(agent.tools()),
        "my-web_search quick_slow s_echo s_slow"
    );
    let call = &remote.calls()[0];
    assert_eq!(
        ["Authorization", "X-Fixed", "X-Team", "X-Absent"].map(|name| call.headers.get(name)),
        [Some("Bearer t0k"), Some("swordfish"), Some("blue"), None]
    );
    let config = gateway.folder.read("out/toolward.yaml");
    assert!(
        config.contains(r#"timeout: "90s""#) && !config.contains("swordfish"),
        "{config}"
    );
}

#[test]
fn each_spelling_of_a_url_and_of_a_headers_secret_works() {
    let cases = [
        (".gemini/settings.json", "httpUrl", "Bearer $FROM_DOTENV"),
        ("mcp_config.json", "serverUrl", "Bearer ${file:~/token}"),
        (".mcp.json", "url", "Bearer ${UNSET:-hunter2}"),
    ];
    each(cases, |(file, key, header)| {
        let (folder, upstream) = (user(), Upstream::modern().tools(["echo"]));
        folder.write("home/token", "hunter2\n");
        folder.write(".env", "FROM_DOTENV=hunter2\n");
        let server = json!({ key: upstream.config()["url"], "headers": { "Authorization": header }, "timeout": 45000 });
        folder.write(file, json!({ "mcpServers": { "s": server } }).to_string());

        let (gateway, agent, made) = serve(folder, file);

        agent.call("s_echo", json!({})).text();
        assert_eq!(
            upstream.calls()[0].headers.get("Authorization"),
            Some("Bearer hunter2")
        );
        let config = gateway.folder.read("out/toolward.yaml");
        assert!(config.contains(r#"timeout: "45s""#), "{config}");
        assert!(!format!("{config}{made}").contains("hunter2"));
    });
}

#[test]
fn a_tool_that_the_client_hid_is_neither_listed_nor_called() {
    const TOOLS: [&str; 5] = ["read", "write", "wipe_all", "w*", "it's,{x}"];
    let cases = [
        (
            json!({ "excludeTools": ["write", "it's,{x}"] }),
            json!({}),
            "read wipe_all w*",
        ),
        (
            json!({ "disabledTools": ["w*"] }),
            json!({}),
            "read write wipe_all it's,{x}",
        ),
        (
            json!({ "includeTools": ["read(a)", "w*", "write"], "excludeTools": ["write"] }),
            json!({}),
            "read w*",
        ),
        (json!({ "includeTools": [] }), json!({}), ""),
        (json!({ "tools": ["read"] }), json!({}), "read"),
        (
            json!({}),
            json!({ "tools": { "exclude": ["write", "mcp_s_wipe_all", "mcp_t_read"] } }),
            "read w* it's,{x}",
        ),
        (
            json!({}),
            json!({ "permissions": { "deny": ["mcp__s__w*", "mcp__s__it_s__x_", "mcp__t", "Bash"] } }),
            "read",
        ),
    ];
    each(cases, |(filter, mut file, allowed)| {
        let (folder, upstream) = (user(), Upstream::stdio().tools(TOOLS));
        file["mcpServers"] = json!({ "s": entry(&upstream, "", filter) });
        folder.write("settings.json", file.to_string());

        let (gateway, agent, _) = serve(folder, "settings.json");

        let allowed = Vec::from_iter(allowed.split_whitespace());
        assert_eq!(agent.tools().len(), allowed.len());
        let agent = agent.at("/servers/s/mcp");
        for tool in TOOLS {
            let explain = [
                "--json",
                "explain",
                "-c",
                "out/toolward.yaml",
                "--as",
                "agent",
                &format!("s/{tool}"),
            ];
            let outcome = gateway.folder.run(&explain).json()["outcome"].clone();
            assert_eq!(outcome == "allow", allowed.contains(&tool), "{tool}");
        }
        assert_eq!(
            agent.call("write", json!({})).succeeded(),
            allowed.contains(&"write")
        );
    });
}

#[test]
fn a_server_that_is_off_or_whose_limits_cannot_be_kept_is_left_out_and_named() {
    let cases = [
        (
            r#""disabled": false, "disabled": true"#,
            "",
            "it is disabled",
        ),
        (r#""excludeTools": "write""#, "", "not a list"),
        (r#""sandboxEnabled": true"#, "", "`sandboxEnabled`"),
        (r#""blockedTools": ["write"]"#, "", "`blockedTools`"),
        (r#""args": ["--read-only", null]"#, "", "`args`"),
        (r#""env": ["READ_ONLY=1"]"#, "", "`env`"),
        (r#""envFile": [".env"]"#, "", "`envFile`"),
        (
            r#""type": "http", "url": "https://example.com", "headers": { "X-Only": "a\nb" }"#,
            "",
            "`headers.X-Only`",
        ),
        (r#""args": "--read-only""#, "", "`args`"),
        (r#""args": ["${command:pick}"]"#, "", "`${command:pick}`"),
        (r#""args": ["\u0000"]"#, "", "NUL"),
        ("", r#""mcp": { "excluded": ["S"] },"#, "`mcp.excluded`"),
        ("", r#""mcp": { "allowed": ["kept"] },"#, "`mcp.allowed`"),
    ];
    each(cases, |(member, top, cause)| {
        let folder = user();
        let servers =
            format!(r#""kept": {{ "command": "sh" }}, "s": {{ "command": "sh", {member} }}"#);
        folder.write(
            "copy.json",
            format!(r#"{{ {top} "mcpServers": {{ {servers} }} }}"#),
        );

        let made = init(&folder, "copy.json");

        assert_eq!(made["upstreams"], json!(["kept"]));
        let notes = made["notes"].to_string();
        assert!(
            notes.contains("s: left out") && notes.contains(cause),
            "{notes}"
        );
    });
}

#[test]
fn claude_codes_projects_bring_their_folders_and_their_settings() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo", "write"]));
    let deny = json!({ "permissions": { "deny": ["mcp__s__write"] } });
    folder.write("a/.claude/settings.local.json", deny.to_string());
    folder.write("b/x", "");
    let (a, b) = (real(&folder, "a"), real(&folder, "b"));
    let server = entry(&upstream, "${CLAUDE_PROJECT_DIR:-.}", json!({}));
    let projects = json!({
        a.to_str().unwrap(): { "mcpServers": { "s": server } },
        b.to_str().unwrap(): { "mcpServers": { "s": server, "off": server }, "disabledMcpServers": ["off"] },
    });
    folder.write(
        "home/.claude.json",
        json!({ "projects": projects }).to_string(),
    );

    let (_gateway, agent, made) = serve(folder, "home/.claude.json");

    assert_eq!(made["upstreams"], json!(["s", "s-2"]));
    assert_eq!(sorted(agent.tools()), "s-2_echo s-2_write s_echo");
    let started = child(&upstream, &agent);
    assert_eq!(started.cwd, a);
    assert_eq!(
        [&started.env["ARG"], &started.env["CLAUDE_PROJECT_DIR"]],
        [a.to_str().unwrap(); 2]
    );
}

#[test]
fn a_server_that_the_clients_other_files_turn_off_is_left_out() {
    let cases = [
        (
            "p/.mcp.json",
            "p/.claude/settings.json",
            r#"{ "disabledMcpjsonServers": ["s"] }"#,
        ),
        (
            "p/.gemini/settings.json",
            "home/.gemini/mcp-server-enablement.json",
            r#"{ "s": { "enabled": false } }"#,
        ),
        (
            "p/.gemini/settings.json",
            "home/.gemini/settings.json",
            r#"{ "mcp": { "excluded": ["s"] } }"#,
        ),
    ];
    each(cases, |(file, other, text)| {
        let folder = user();
        folder.write(
            file,
            r#"{ "mcpServers": { "kept": { "command": "sh" }, "s": { "command": "sh" } } }"#,
        );
        folder.write(other, text);
        assert_eq!(init(&folder, file)["upstreams"], json!(["kept"]));
    });
}

#[test]
fn any_text_reaches_the_child_as_it_was_written() {
    let texts = [
        "a: b # c",
        "\"'\\",
        "${file:/etc/hostname}",
        "$${X} ${",
        "*x &y !z",
        "line\n  - next: 1\n",
        "\u{7f}\u{85}\u{a0}\u{2028}\u{feff}\u{ffff} é😀",
        " null ",
        "010",
        "",
    ];
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    let named = |(n, text): (usize, &&'static str)| {
        [(format!("V{n}"), *text), (format!("TOKEN{n}"), *text)]
    };
    let env = Vec::from_iter(texts.iter().enumerate().flat_map(named));
    let server = entry(
        &upstream,
        texts[5],
        json!({ "env": Value::from_iter(env.clone()) }),
    );
    folder.write(
        "claude_desktop_config.json",
        json!({ "mcpServers": { "s": server } }).to_string(),
    );

    let (_gateway, agent, _) = serve(folder, "claude_desktop_config.json");

    let started = child(&upstream, &agent);
    assert_eq!(started.env["ARG"], texts[5]);
    for (name, text) in env {
        assert_eq!(started.env[&name], text, "{name}");
    }
}

#[test]
fn a_broken_toml_file_is_placed_and_not_quoted() {
    let folder = user();
    folder.write("config.toml", "[mcp_servers.s]\nbearer_token = \"hunter2\n");
    let ran = folder.run(&["init", "out", "--import", "config.toml"]);
    assert!(
        ran.stderr.contains("config.toml:2: this is not TOML") && !ran.stderr.contains("hunter2"),
        "{ran:?}"
    );
}
