//! How to point a client at the gateway.

use serde_json::json;

/// `base_url` is the gateway's, without `/mcp`. With no `key`, the text shows where the key goes.
pub(super) fn how_to_connect(base_url: &str, key: Option<&str>) -> String {
    let url = format!("{base_url}/mcp");
    let (quoted_url, header) = (shell_word(&url), header(key));
    let headers = json!({ "Authorization": format!("Bearer {}", key.unwrap_or("YOUR_KEY")) });
    let cursor = json!({ "mcpServers": { "toolward": { "url": url, "headers": headers } } });
    let code =
        json!({ "servers": { "toolward": { "type": "http", "url": url, "headers": headers } } });
    format!(
        "Try it:\n  {}\n\n\
         Claude Code:\n  claude mcp add --transport http toolward {quoted_url} --header {header}\n\n\
         Cursor, in .cursor/mcp.json:\n  {cursor}\n\n\
         VS Code, in .vscode/mcp.json:\n  {code}",
        curl(base_url, key)
    )
}

/// A command that lists the caller's tools.
pub(super) fn curl(base_url: &str, key: Option<&str>) -> String {
    let url = shell_word(&format!("{base_url}/mcp"));
    let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    format!(
        "curl -sS {url} -H {} -H 'Content-Type: application/json' -d '{list}'",
        header(key)
    )
}

fn header(key: Option<&str>) -> String {
    match key {
        Some(key) => shell_word(&format!("Authorization: Bearer {key}")),
        None => r#""Authorization: Bearer $TOOLWARD_KEY""#.to_owned(),
    }
}

/// `text` as one word of a POSIX shell's command.
pub(super) fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/:._-".contains(c))
    {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
