//! Real servers from npm and PyPI, imported from a project's `.mcp.json` and served with no edit.

use std::process::Command;

use toolward_tests::counterparts::{npm_bin, pypi_bin};
use toolward_tests::{Folder, Gateway, Ran, eventually, http, json};

use crate::servers::Server;

#[test]
fn seven_imported_servers_each_answer_a_call() {
    let page = http::Server::http(|exchange| {
        exchange.respond(200, &[("Content-Type", "text/plain")], "a page on loopback");
    });
    let folder = Folder::default();
    folder.write("project/data/note.txt", "kept in the project");
    let project = folder.path("project");
    Ran::from(Command::new("git").args(["init", "-q"]).arg(&project)).ok();
    let entry = |command: &Command| Server::child(command).config;
    let mut servers = json!({
        "files": entry(npm_bin("mcp-server-filesystem").arg("./data")),
        "everything": entry(&npm_bin("mcp-server-everything")),
        "memory": entry(&npm_bin("mcp-server-memory")),
        "sequential thinking": entry(&npm_bin("mcp-server-sequential-thinking")),
        "time": entry(pypi_bin("mcp-server-time").arg("--local-timezone=${ZONE:-Asia/Tokyo}")),
        "git": entry(pypi_bin("mcp-server-git").args(["--repository", "."])),
        "fetch": entry(pypi_bin("mcp-server-fetch").args(["--ignore-robots-txt", "--allow-private-ips"])),
    });
    servers["memory"]["env"] =
        json!({ "MEMORY_FILE_PATH": "${CLAUDE_PROJECT_DIR:-.}/memory.jsonl" });
    servers["fetch"]["env"] = json!({ "NO_PROXY": "127.0.0.1" });
    folder.write(
        "project/.mcp.json",
        json!({ "mcpServers": servers }).to_string(),
    );

    let init = "--json init gateway --listen 127.0.0.1:0 --import project/.mcp.json";
    let made = folder.run(&Vec::from_iter(init.split(' '))).json();
    let gateway = Gateway::start(folder, &["serve", "-c", "gateway/toolward.yaml"]);
    let agent = gateway.stranger().bearer(made["key"].as_str().unwrap());

    let entity = json!({ "name": "Ada", "entityType": "person", "observations": [] });
    let thought = json!({ "thought": "x", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": false });
    for (tool, arguments, expected) in [
        (
            "files_read_text_file",
            json!({ "path": project.join("data/note.txt") }),
            "kept in the project",
        ),
        (
            "everything_echo",
            json!({ "message": "hello" }),
            "Echo: hello",
        ),
        (
            "memory_create_entities",
            json!({ "entities": [entity] }),
            "Ada",
        ),
        (
            "sequential-thinking_sequentialthinking",
            thought,
            "thoughtHistoryLength",
        ),
        (
            "time_get_current_time",
            json!({ "timezone": "Asia/Tokyo" }),
            "+09:00",
        ),
        ("git_git_status", json!({ "repo_path": "." }), ".mcp.json"),
        (
            "fetch_fetch",
            json!({ "url": page.url("/") }),
            "a page on loopback",
        ),
    ] {
        eventually(tool, || agent.tools().iter().any(|listed| listed == tool));
        let reply = agent.call(tool, arguments);
        assert!(reply.text().contains(expected), "{tool}: {reply:?}");
    }
    assert!(gateway.folder.read("project/memory.jsonl").contains("Ada"));
}
