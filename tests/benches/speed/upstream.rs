//! An MCP server of both eras that spends almost nothing on a call, over HTTP or stdio.

use std::io::{self, BufRead, BufWriter, Write};
use std::time::Duration;

use toolward_tests::http::Server;
use toolward_tests::{LEGACY, MODERN, Value, json};

use crate::wire::{Wire, after};

/// The argument that makes this program the stdio upstream.
pub const AS_CHILD: &str = "--as-child";
const SLOW: Duration = Duration::from_millis(50);
const NAMED_TOOLS: [&str; 5] = ["search", "stream", "slow", "write", "delete"];

/// Offers `tools` tools in all. Each returns its `serial` and `query` arguments as text.
pub fn serve(tools: usize) -> Server {
    Server::tcp(move |socket| {
        let mut wire = Wire::new(socket);
        while let Ok(head) = wire.receive() {
            let frames = if head.starts_with("POST") {
                answer(wire.text(), tools)
            } else {
                Vec::new()
            };
            // A real legacy server has sessions, and so its clients keep a connection apart for each.
            let session = if wire.text().len() < 1024 && wire.text().contains("\"initialize\"") {
                "Mcp-Session-Id: s\r\n"
            } else {
                ""
            };
            let sent = match frames.as_slice() {
                [] if head.starts_with("POST") => wire.send("HTTP/1.1 202 Accepted\r\n", ""),
                [] => wire.send("HTTP/1.1 405 Method Not Allowed\r\n", ""),
                [reply] => wire.send(
                    &format!("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n{session}"),
                    reply,
                ),
                frames => wire.send_events(frames),
            };
            if sent.is_err() {
                return;
            }
        }
    })
}

pub fn serve_stdio() -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    for line in io::stdin().lock().lines() {
        for frame in answer(&line?, NAMED_TOOLS.len()) {
            writeln!(stdout, "{frame}")?;
        }
        stdout.flush()?;
    }
    Ok(())
}

fn answer(request: &str, tools: usize) -> Vec<String> {
    let start = &request[..request.floor_char_boundary(256)];
    if !start.contains("\"tools/call\"") {
        return Vec::from_iter(introduce(request, tools));
    }
    let (id, tool) = (
        after(start, "\"id\":", ','),
        after(start, "\"name\":\"", '"'),
    );
    let serial = after(start, "\"serial\":", ',');
    // The query is the last argument, and holds no brace.
    let query = after(request, "\"query\":\"", '}');
    let kind = if request[request.len().saturating_sub(512)..].contains(MODERN) {
        r#","resultType":"complete""#
    } else {
        ""
    };
    let mut frames = Vec::new();
    match tool {
        "slow" => std::thread::sleep(SLOW),
        "stream" => frames.extend((1..=3).map(|step| {
            let token = after(request, "\"progressToken\":", ',').trim_end_matches('}');
            format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{{"progressToken":{token},"progress":{step}}}}}"#)
        })),
        _ => {}
    }
    frames.push(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"call {serial}: {query}}}]{kind}}}}}"#));
    frames
}

fn introduce(request: &str, tools: usize) -> Option<String> {
    let request: Value = serde_json::from_str(request).ok()?;
    let id = request.get("id")?;
    let mut result = match request["method"].as_str()? {
        "initialize" => {
            json!({ "protocolVersion": LEGACY, "serverInfo": { "name": "fast", "version": "1" } })
        }
        "server/discover" => json!({ "supportedVersions": [MODERN] }),
        "tools/list" => {
            let others = (NAMED_TOOLS.len()..tools).map(|number| format!("tool_{number}"));
            let names = NAMED_TOOLS.into_iter().map(str::to_owned).chain(others);
            json!({ "tools": Value::from_iter(names.map(tool)) })
        }
        _ => json!({}),
    };
    result["capabilities"] = json!({ "tools": {} });
    Some(json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string())
}

/// Only `write` may change anything, so only its calls get an audit record ahead of them.
fn tool(name: String) -> Value {
    json!({
        "name": name,
        "annotations": { "readOnlyHint": name != "write" },
        "description": "Finds orders by their text.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "serial": { "type": "integer" },
                "limit": { "type": "integer", "minimum": 1, "maximum": 100 },
                "query": { "type": "string" },
            },
            "required": ["query"],
        },
    })
}
