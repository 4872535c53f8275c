//! Each client's file, imported and served: the server gets what that client would have given it.

mod hidden;
mod other_files;
mod values;

use std::path::PathBuf;

use toolward_tests::{Child, Client, Folder, Gateway, Upstream, Value, each, json};

use crate::import::init;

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
fn a_broken_toml_file_is_placed_and_not_quoted() {
    let folder = user();
    folder.write("config.toml", "[mcp_servers.s]\nbearer_token = \"hunter2\n");
    let ran = folder.run(&["init", "out", "--import", "config.toml"]);
    assert!(
        ran.stderr.contains("config.toml:2: this is not TOML") && !ran.stderr.contains("hunter2"),
        "{ran:?}"
    );
}
