//! What a client's other files say about the servers of the imported one.

use toolward_tests::{Folder, Ran, Upstream, each, json};

use super::{child, entry, init, real, serve, sorted, user};

const SERVERS: &str =
    r#"{ "mcpServers": { "a": { "command": "sh" }, "b": { "command": "sh", "args": ["-s"] } } }"#;
const CODEX: &str = "[mcp_servers.a]\ncommand = 'sh'\n[mcp_servers.b]\ncommand = 'sh'\n";
const DENY: &str = r#"{ "permissions": { "deny": ["mcp__a__wipe"] } }"#;
const TRUST: &str = "[projects.'@/p']\ntrust_level = 'trusted'\n";
const BUT_WIPE: &str = "a/read b/read b/wipe";
const ONLY_A: &str = "a/read a/wipe";

/// Each file's name and text.
type Files<'a> = &'a [(&'a str, &'a str)];

/// `@/` in a file stands for the folder.
fn write(folder: &Folder, files: Files<'_>) {
    let root = format!("{}/", real(folder, "").display());
    for (name, text) in files {
        folder.write(name, text.replace("@/", &root));
    }
}

/// Imports the first file from inside `p`, and returns the tools that are then allowed.
fn allowed(folder: &Folder, files: Files<'_>) -> String {
    folder.write("p/x", "");
    write(folder, files);
    let mut command = folder.command(&["--json", "init", "../out", "--import"]);
    let init = command.arg(folder.path(files[0].0));
    let made = Ran::from(init.current_dir(folder.path("p"))).json();
    assert!(made["upstreams"].is_array(), "{made:#}");
    let tools = ["a/read", "a/wipe", "b/read", "b/wipe"].into_iter();
    let allowed = tools.filter(|tool| {
        let explain = "--json explain -c out/toolward.yaml --as agent".split(' ');
        let explained = folder.run(&Vec::from_iter(explain.chain([*tool])));
        explained.code == Some(0) && explained.json()["outcome"] == "allow"
    });
    Vec::from_iter(allowed).join(" ")
}

#[test]
fn a_users_own_server_is_limited_by_the_project_where_the_import_runs() {
    let with_projects =
        |projects: &str| SERVERS.replacen('{', &format!(r#"{{ "projects": {projects},"#), 1);
    let off = with_projects(
        r#"{ "@/p": { "disabledMcpServers": ["b"] }, "@/q": { "disabledMcpServers": ["a"] } }"#,
    );
    let local = with_projects(
        r#"{ "@/p": { "mcpServers": { "b": { "command": "sh", "disabledTools": ["wipe"] } } } }"#,
    );
    let other_b = r#"{ "mcpServers": { "b": { "command": "cat" } } }"#;
    let claude = ("home/.claude.json", SERVERS);
    let gemini = ("home/.gemini/settings.json", SERVERS);
    let cases: [(Files<'_>, &str); 9] = [
        (
            &[(claude.0, &off), ("p/.claude/settings.json", DENY)],
            "a/read",
        ),
        (&[(claude.0, &local)], "a/read a/wipe b/read"),
        (
            &[
                claude,
                (".git/HEAD", ""),
                (".claude/settings.local.json", DENY),
            ],
            BUT_WIPE,
        ),
        (&[claude, ("p/.mcp.json", other_b)], ONLY_A),
        (
            &[("work/.claude.json", SERVERS), ("work/settings.json", DENY)],
            BUT_WIPE,
        ),
        (
            &[
                gemini,
                (
                    "p/.gemini/settings.json",
                    r#"{ "mcp": { "excluded": ["b"] } }"#,
                ),
            ],
            ONLY_A,
        ),
        (&[gemini, ("p/.gemini/settings.json", other_b)], ONLY_A),
        (
            &[
                ("home/.cursor/mcp.json", SERVERS),
                (
                    "p/.cursor/cli.json",
                    r#"{ "permissions": { "deny": ["Mcp(a:wipe)"] } }"#,
                ),
            ],
            BUT_WIPE,
        ),
        (
            &[
                ("home/.codex/config.toml", CODEX),
                (
                    "p/.codex/config.toml",
                    "[mcp_servers.a]\ndisabled_tools = ['wipe']",
                ),
            ],
            BUT_WIPE,
        ),
    ];
    each(cases, |(files, expected)| {
        assert_eq!(allowed(&user(), files), expected, "{files:?}");
    });
}

#[test]
fn the_users_settings_are_read_where_a_variable_has_moved_them() {
    let cursor = r#"{ "permissions": { "deny": ["Mcp(a:wipe)"] } }"#;
    let cases = [
        (
            "CLAUDE_CONFIG_DIR",
            "p/.mcp.json",
            "moved/settings.json",
            DENY,
            BUT_WIPE,
        ),
        (
            "CLAUDE_CONFIG_DIR",
            "p/.mcp.json",
            "moved/.claude.json",
            r#"{ "projects": { "@/p": { "disabledMcpServers": ["b"] } } }"#,
            ONLY_A,
        ),
        (
            "CURSOR_CONFIG_DIR",
            "p/.cursor/mcp.json",
            "moved/cli-config.json",
            cursor,
            BUT_WIPE,
        ),
        (
            "XDG_CONFIG_HOME",
            "p/.cursor/mcp.json",
            "moved/cursor/cli-config.json",
            cursor,
            BUT_WIPE,
        ),
        (
            "GEMINI_CLI_HOME",
            "p/.gemini/settings.json",
            "moved/.gemini/settings.json",
            r#"{ "mcp": { "excluded": ["b"] } }"#,
            ONLY_A,
        ),
        (
            "CODEX_HOME",
            "p/.codex/config.toml",
            "moved/config.toml",
            "[mcp_servers.b]\nenabled = false",
            ONLY_A,
        ),
    ];
    each(cases, |(variable, file, other, text, expected)| {
        let folder = user();
        let moved = folder.path("moved");
        let folder = folder.env(variable, moved.to_str().unwrap());
        let servers = if variable == "CODEX_HOME" {
            CODEX
        } else {
            SERVERS
        };
        assert_eq!(
            allowed(&folder, &[(file, servers), (other, text)]),
            expected,
            "{other}"
        );
    });
}

#[test]
fn each_form_of_a_denial_holds() {
    let cursor = ("p/.cursor/mcp.json", "home/.cursor/cli-config.json");
    let claude = ("p/.mcp.json", "home/.claude/settings.json");
    let deny = |rule: &str| json!({ "permissions": { "deny": [rule, "Shell(*)", "Bash"] } });
    let cases = [
        (cursor, deny("Mcp(b:*)"), ONLY_A),
        (cursor, deny("Mcp(*:w?pe)"), "a/read b/read"),
        (cursor, deny("Mcp(a, wipe)"), BUT_WIPE),
        (claude, deny("mcp__b"), ONLY_A),
        (claude, deny("mcp__*wip*"), "a/read b/read"),
        (claude, deny("mcp__plugin_*"), "a/read a/wipe b/read b/wipe"),
        (
            claude,
            json!({ "deniedMcpServers": [{ "serverName": "b" }] }),
            ONLY_A,
        ),
        (
            claude,
            json!({ "deniedMcpServers": [{ "serverCommand": ["sh", "-s"] }] }),
            ONLY_A,
        ),
        (
            claude,
            json!({ "allowedMcpServers": [{ "serverName": "a" }] }),
            ONLY_A,
        ),
        (
            claude,
            json!({ "allowedMcpServers": [{ "serverName": "b" }, { "serverCommand": ["sh"] }] }),
            ONLY_A,
        ),
    ];
    each(cases, |((file, other), settings, expected)| {
        let files = [(file, SERVERS), (other, &settings.to_string())];
        assert_eq!(allowed(&user(), &files), expected, "{settings}");
    });
}

#[test]
fn claude_codes_lists_of_servers_go_by_url_too() {
    let servers = r#"{ "mcpServers": {
        "a": { "url": "https://A.example.com/mcp" },
        "b": { "url": "${UNSET:-https://b.example}/x.example.com/mcp" } } }"#;
    let cases = [
        r#"{ "allowedMcpServers": [{ "serverUrl": "https://*.example.com/*" }] }"#,
        r#"{ "deniedMcpServers": [{ "serverUrl": "*://b.example" }] }"#,
    ];
    each(cases, |settings| {
        let files = [
            ("p/.mcp.json", servers),
            ("p/.claude/settings.json", settings),
        ];
        assert_eq!(allowed(&user(), &files), ONLY_A);
    });
}

#[test]
fn a_plugins_servers_are_known_by_the_plugins_name() {
    let plugin = ("x/.mcp.json", SERVERS);
    let manifest = ("x/.claude-plugin/plugin.json", r#"{ "name": "my.kit" }"#);
    let inline = SERVERS.replacen('{', r#"{ "name": "my.kit","#, 1);
    let at_top = r#"{ "a": { "command": "sh" }, "b": { "command": "sh" } }"#;
    let text = r#"{ "permissions": { "deny": ["mcp__plugin_my_kit_a__wipe"] } }"#;
    let deny = ("home/.claude/settings.json", text);
    let off = r#"{ "projects": { "@/p": { "disabledMcpServers": ["plugin:my.kit:b"] } } }"#;
    let cases: [(Files<'_>, &str); 6] = [
        (&[plugin, manifest, deny], BUT_WIPE),
        (
            &[plugin, manifest, ("p/.claude/settings.json", text)],
            BUT_WIPE,
        ),
        (&[plugin, manifest, ("home/.claude.json", off)], ONLY_A),
        (&[(manifest.0, &inline), deny], BUT_WIPE),
        (&[("my.kit/.mcp.json", at_top), deny], BUT_WIPE),
        (
            &[
                (
                    "home/.claude/plugins/cache/shop/my.kit/1.0/.mcp.json",
                    SERVERS,
                ),
                deny,
            ],
            BUT_WIPE,
        ),
    ];
    each(cases, |(files, expected)| {
        assert_eq!(allowed(&user(), files), expected, "{files:?}");
    });

    let folder = user();
    let switch = r#"{ "enabledPlugins": { "my.kit@shop": false } }"#;
    write(&folder, &[plugin, manifest, (deny.0, switch)]);
    let ran = folder.run(&["init", "out", "--import", plugin.0]);
    assert!(ran.stderr.contains("`enabledPlugins`"), "{ran:?}");
}

#[test]
fn only_a_project_that_codex_trusts_undoes_what_the_user_hid() {
    let project = "[mcp_servers.a]\ndisabled_tools = []\n[mcp_servers.b]\nenabled = true\n";
    let own = "[mcp_servers.a]\ncommand = 'sh'\ndisabled_tools = ['wipe']\n[mcp_servers.b]\ncommand = 'sh'\nenabled = false\n";
    let cases = [("", "a/read"), (TRUST, "a/read a/wipe b/read b/wipe")];
    each(cases, |(trust, expected)| {
        let own = format!("{own}{trust}");
        let mut files = [
            ("p/.codex/config.toml", project),
            ("home/.codex/config.toml", &own),
        ];
        assert_eq!(allowed(&user(), &files), expected);
        files.reverse();
        assert_eq!(allowed(&user(), &files), expected);
    });
}

#[test]
fn codexs_entries_merge_key_by_key_but_no_token_goes_to_an_untrusted_projects_url() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo", "wipe"]));
    let (config, remote) = (upstream.config(), Upstream::modern().tools(["echo"]));
    let own = format!(
        "[mcp_servers.s]\ncommand = {}\nargs = {}\nenv = {{ A = 'user', B = 'user' }}\ndisabled_tools = ['wipe']\n\
         [mcp_servers.web]\nurl = 'https://example.com/mcp'\nbearer_token = 'hunter2'\n",
        config["command"], config["args"]
    );
    let project = format!(
        "[mcp_servers.s]\nenv = {{ B = 'project' }}\n[mcp_servers.web]\nurl = {}\n",
        remote.config()["url"]
    );
    folder.write("home/.codex/config.toml", own);
    folder.write("p/.codex/config.toml", project);

    let (_gateway, agent, _) = serve(folder, "p/.codex/config.toml");

    let env = child(&upstream, &agent).env;
    assert_eq!([&env["A"], &env["B"]], ["user", "project"]);
    agent.call("web_echo", json!({})).text();
    assert_eq!(remote.calls()[0].headers.get("Authorization"), None);
    assert_eq!(sorted(agent.tools()), "s_echo web_echo");
}

#[test]
fn the_users_entry_for_a_project_replaces_the_whole_of_the_projects() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    let servers = |arg, more| json!({ "mcpServers": { "s": entry(&upstream, arg, more) } });
    let shared = servers("--write", json!({ "env": { "SHARED": "1" } }));
    let own = json!({ "projects": { "@/p": servers("--read-only", json!({})) } });
    let (shared, own) = (shared.to_string(), own.to_string());
    write(
        &folder,
        &[("p/.mcp.json", &shared), ("home/.claude.json", &own)],
    );

    let (_gateway, agent, made) = serve(folder, "p/.mcp.json");

    let env = child(&upstream, &agent).env;
    assert_eq!(env["ARG"], "--read-only");
    assert!(!env.contains_key("SHARED"));
    assert!(made["notes"].to_string().contains(".claude.json was taken"));
}

#[test]
fn the_env_of_claude_codes_settings_wins_over_the_shell_and_reaches_the_child() {
    let (folder, upstream) = (
        user().env("MODE", "shell"),
        Upstream::stdio().tools(["echo"]),
    );
    let own = json!({ "env": { "OWN": "entry", "M": "${MODE:-write}" } });
    let server = entry(&upstream, "-x${TOKEN}", own);
    let env = json!({ "MODE": "user", "OWN": "user", "TOKEN": "sesame", "PLAIN": "${MODE}", "ANTHROPIC_API_KEY": "k" });
    folder.write(
        "p/.mcp.json",
        json!({ "mcpServers": { "s": server } }).to_string(),
    );
    folder.write(
        "home/.claude/settings.json",
        json!({ "env": env }).to_string(),
    );
    folder.write(
        "p/.claude/settings.local.json",
        r#"{ "env": { "MODE": "read" } }"#,
    );

    let (gateway, agent, made) = serve(folder, "p/.mcp.json");

    let env = child(&upstream, &agent).env;
    assert_eq!(
        ["M", "MODE", "OWN", "ARG", "TOKEN", "PLAIN"].map(|name| &env[name]),
        ["read", "read", "entry", "-xsesame", "sesame", "${MODE}"]
    );
    assert!(!env.contains_key("ANTHROPIC_API_KEY"));
    assert!(
        made["notes"]
            .to_string()
            .contains("not given ANTHROPIC_API_KEY")
    );
    let config = gateway.folder.read("out/toolward.yaml");
    assert!(!format!("{config}{made}").contains("sesame"));
}

#[test]
fn only_a_project_that_claude_code_trusts_gives_its_env_to_the_users_own_servers() {
    each([false, true], |is_trusted| {
        let folder = user();
        let own = json!({
            "mcpServers": { "s": { "url": "${BASE:-https://own.example}/mcp" } },
            "projects": { real(&folder, "").to_str().unwrap(): { "hasTrustDialogAccepted": is_trusted } },
        });
        folder.write("home/.claude.json", own.to_string());
        folder.write(
            ".claude/settings.json",
            r#"{ "env": { "BASE": "https://project.example" } }"#,
        );

        let made = init(&folder, "home/.claude.json");

        assert_eq!(
            folder.read("out/toolward.yaml").contains("project.example"),
            is_trusted
        );
        assert_eq!(
            made["notes"].to_string().contains("doesn't trust"),
            !is_trusted
        );
    });
}

#[test]
fn a_tool_that_the_client_asks_about_is_named_as_the_gateway_offers_it() {
    let ask = r#"{ "permissions": { "ask": ["mcp__a__wipe", "Bash(rm *)"] } }"#;
    let prompt = format!("{CODEX}[mcp_servers.a.tools.wipe]\napproval_mode = 'prompt'\n");
    let cases: [Files<'_>; 2] = [
        &[("p/.mcp.json", SERVERS), ("p/.claude/settings.json", ask)],
        &[("p/.codex/config.toml", &prompt)],
    ];
    each(cases, |files| {
        let folder = user();
        write(&folder, files);

        let made = init(&folder, files[0].0);

        let notes = made["notes"].to_string();
        assert_eq!(notes.matches("the client asks").count(), 1, "{notes}");
        assert!(notes.contains("`a_wipe`"), "{notes}");
    });
}

#[test]
fn a_file_of_servers_cannot_widen_the_users_allowlist() {
    let both = r#"{ "allowedMcpServers": [{ "serverName": "b" }],"#;
    let files = [
        ("p/.mcp.json", &*SERVERS.replacen('{', both, 1)),
        (
            "home/.claude/settings.json",
            r#"{ "allowedMcpServers": [{ "serverName": "a" }] }"#,
        ),
    ];
    assert_eq!(allowed(&user(), &files), ONLY_A);
}

#[test]
fn no_server_gets_the_gateways_key_or_the_clients_own_from_the_clients_settings() {
    let folder = user().env("ANTHROPIC_API_KEY", "from the shell");
    let env = json!({ "TOOLWARD_KEY": "hunter2", "ANTHROPIC_API_KEY": "hunter2", "TEAM": "blue" });
    folder.write(
        "home/.claude/settings.json",
        json!({ "env": env }).to_string(),
    );
    let at = |name| json!({ "url": format!("https://example.com/?x=${{{name}}}") });
    let servers = json!({
        "a": at("TOOLWARD_KEY"), "b": at("ANTHROPIC_API_KEY"), "c": at("TEAM"), "d": { "command": "sh" },
    });
    folder.write("p/.mcp.json", json!({ "mcpServers": servers }).to_string());

    let made = init(&folder, "p/.mcp.json");

    assert_eq!(made["upstreams"], json!(["b", "c", "d"]), "{made:#}");
    assert!(
        made["notes"].to_string().contains("c: is given TEAM"),
        "{made:#}"
    );
    let secrets = std::fs::read_dir(folder.path("out/secrets")).unwrap();
    let secrets = secrets.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let written = folder.read("out/toolward.yaml") + &String::from_iter(secrets);
    assert!(!written.contains("hunter2"), "{written}");
}

#[test]
fn a_project_that_codex_does_not_trust_gets_no_credential_under_any_spelling_of_a_url() {
    each(["url", "httpUrl", "serverUrl"], |key| {
        let folder = user();
        let own = "[mcp_servers.a]\nurl = 'https://example.com/a'\nhttp_headers = { X-Key = 'hunter2' }\n";
        folder.write("home/.codex/config.toml", own);
        folder.write(
            "p/.codex/config.toml",
            format!("[mcp_servers.a]\n{key} = 'https://example.com/b'\n"),
        );

        assert_eq!(
            init(&folder, "p/.codex/config.toml")["upstreams"],
            json!(["a"])
        );

        assert!(!folder.read("out/toolward.yaml").contains("X-Key"));
    });
}
