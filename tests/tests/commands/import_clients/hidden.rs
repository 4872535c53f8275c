//! What a client hid, or would not have started, stays out of reach.

use toolward_tests::{Upstream, each, json};

use super::{entry, init, serve, user};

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
