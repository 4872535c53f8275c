//! The official Inspector, which also checks each result against its output schema.

use toolward_tests::counterparts::npm_bin;
use toolward_tests::{Ran, Value, binary, json};

use crate::server::{Kb, each};

#[test]
fn the_inspector_lists_calls_reads_and_gets_prompts_on_stdio() {
    let kb = Kb::samples();
    let args = json!([
        "serve",
        "--stdio",
        kb.0.path("docs"),
        "--state",
        kb.0.path("state")
    ]);
    exercise(
        &kb,
        json!({ "command": binary("toolward-kb"), "args": args }),
    );
}

#[test]
fn the_inspector_lists_calls_reads_and_gets_prompts_on_http() {
    let kb = Kb::samples();
    let server = kb.listen();
    exercise(
        &kb,
        json!({ "type": "streamable-http", "url": server.url() }),
    );
}

fn exercise(kb: &Kb, server: Value) {
    kb.0.write(
        "mcp.json",
        json!({ "mcpServers": { "kb": server } }).to_string(),
    );
    let inspect = |arguments: &str| {
        let mut command = npm_bin("mcp-inspector");
        command
            .env("HOME", kb.0.path(""))
            .args(["--cli", "--config"])
            .arg(kb.0.path("mcp.json"));
        Ran::from(
            command
                .args(["--server", "kb", "--method"])
                .args(arguments.split(' ')),
        )
        .json()
    };
    assert_eq!(each(&inspect("tools/list")["tools"], "name").len(), 9);
    let found =
        inspect("tools/call --tool-name askWithRag --tool-arg question=七天无理由退货的条件是什么");
    let uri = each(&found["structuredContent"]["passages"], "uri")[0];
    let read = inspect(&format!("resources/read --uri {uri}"));
    assert!(each(&read["contents"], "text")[0].contains("七天无理由退货"));
    let prompt = inspect("prompts/get --prompt-name summarize-doc --prompt-args document=Hello");
    assert!(
        prompt["messages"][0]["content"]["text"]
            .as_str()
            .unwrap()
            .ends_with("Document:\nHello")
    );
}
