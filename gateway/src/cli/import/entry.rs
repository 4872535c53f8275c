//! One server of a client's file, as an entry of `upstreams`.

use std::path::Path;

use super::child;
use super::client::{Client, Server};
use super::hidden::is_filter;
use super::node::Node;
use super::values::{Carried, Values};
use super::variables::{Field, Piece, Variables};
use crate::config::{self, is_variable};

pub(super) const URLS: [&str; 3] = ["httpUrl", "serverUrl", "url"];
const FOR_CHILD: [&str; 6] = ["command", "args", "env", "env_vars", "envFile", "cwd"];
const FOR_URL: [&str; 5] = [
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
];
const TIMEOUTS: [&str; 4] = [
    "timeout",
    "tool_timeout_sec",
    "startup_timeout_sec",
    "startup_timeout_ms",
];
const SIGN_IN: [&str; 5] = [
    "oauth",
    "auth",
    "authProviderType",
    "headersHelper",
    "scopes",
];

#[derive(Default)]
pub(super) struct Entry {
    pub settings: Vec<(&'static str, Node)>,
    pub carried: Carried,
    /// For the policy, if a call has less time than the server has to start.
    pub call_timeout: Option<String>,
    /// The client names no working folder, so `cwd` depends on where the import ran.
    pub is_cwd_guessed: bool,
    /// The client would not have started the server, and the missing file may be what confines it.
    pub lacks_env_file: bool,
}

impl Entry {
    /// `folder` is the config's. The error says why the server is left out.
    pub(super) fn new(server: &Server<'_>, name: &str, folder: &Path) -> Result<Self, String> {
        let (written, client) = (server.settings, server.file.client);
        check_types(written)?;
        let workspace =
            (server.project).map_or_else(|| server.file.stand_in_project(), Path::to_owned);
        let mut values = Values {
            upstream: name,
            folder,
            variables: Variables::new(server, &workspace),
            carried: Carried::default(),
        };
        let url = URLS
            .into_iter()
            .find_map(|key| Some((key, written.word(key)?)));
        let kind = written.word("type").or(written.word("transport"));
        let prefers_url =
            client == Client::Gemini || kind.is_some_and(|kind| !matches!(kind, "stdio" | "local"));
        let mut entry = Self::default();
        let used = match (written.word("command"), url) {
            (command, Some((key, url))) if command.is_none() || prefers_url => {
                entry.remote(url, written, &mut values)?;
                [&[key][..], &FOR_URL].concat()
            }
            (Some(command), _) => {
                child::add(&mut entry, command, server, &workspace, &mut values)?;
                FOR_CHILD.to_vec()
            }
            _ => return Err("it has no `command` or `url`".to_owned()),
        };
        entry.timeouts(written, client, &mut values);
        for (key, value) in written.members() {
            // The transport is detected.
            let is_known = used.contains(&&**key)
                || TIMEOUTS.contains(&&**key)
                || matches!(&**key, "type" | "transport")
                || is_filter(key, value);
            if is_known || value.is_empty() {
                continue;
            }
            let advice = match SIGN_IN.contains(&&**key) {
                true => "; give the upstream a credential of its own with `headers` or `oauth`",
                false => "",
            };
            values.note(format!("`{key}` was not carried over{advice}"));
        }
        entry.carried = values.carried;
        Ok(entry)
    }

    pub(super) fn node(&self) -> Node {
        Node::map(self.settings.iter().cloned())
    }

    fn remote(&mut self, url: &str, written: &Node, values: &mut Values<'_>) -> Result<(), String> {
        let pieces = values.pieces(url, Field::Other)?;
        let url = values.guarded("url", pieces, false);
        let filled = values
            .carried
            .fill(url.as_str().unwrap_or_default(), values.folder);
        if values.carried.variables.is_empty() || !filled.contains("${") {
            config::url(&filled).map_err(|(wrong, _)| wrong)?;
        }
        self.settings.push(("url", url));

        // Codex sets its token last, and a header from the environment after the fixed ones.
        let bearer = |key: &'static str| {
            Some((key, "Authorization", written.get(key))).filter(|(.., token)| !token.is_empty())
        };
        let mut given = Vec::new();
        for key in ["headers", "http_headers", "env_http_headers"] {
            given.extend(
                written
                    .get(key)
                    .members()
                    .iter()
                    .map(|(name, value)| (key, &**name, value)),
            );
        }
        given.extend(
            bearer("bearer_token")
                .into_iter()
                .chain(bearer("bearer_token_env_var")),
        );
        let mut headers: Vec<(&str, Node)> = Vec::new();
        for (key, name, value) in given.into_iter().rev() {
            if headers
                .iter()
                .any(|(later, _)| later.eq_ignore_ascii_case(name))
            {
                continue;
            }
            let value = value.as_str().filter(|_| config::header_name(name).is_ok());
            if value.is_some_and(|value| config::header_value(value).is_err()) {
                return Err(format!(
                    "`{key}.{name}` has a character that a header can't hold"
                ));
            }
            let scheme = || Piece::Text("Bearer ".to_owned());
            let value = match (key, value) {
                ("env_http_headers", Some(variable)) if is_variable(variable) => optional(variable),
                ("bearer_token_env_var", Some(variable)) if is_variable(variable) => {
                    values.guarded(name, vec![scheme(), Piece::variable(variable, None)], true)
                }
                ("bearer_token", Some(token)) => {
                    values.guarded(name, vec![Piece::Text(format!("Bearer {token}"))], true)
                }
                ("headers" | "http_headers", Some(value)) => {
                    let pieces = values.pieces(value, Field::Other)?;
                    values.guarded(name, pieces, true)
                }
                _ => {
                    values.note(format!("`{key}.{name}` was not carried over"));
                    continue;
                }
            };
            headers.push((name, value));
        }
        if !headers.is_empty() {
            self.settings
                .push(("headers", Node::map(headers.into_iter().rev())));
        }
        Ok(())
    }

    /// The gateway's `timeout` is for the handshake too, so it becomes the longer of the client's two.
    fn timeouts(&mut self, written: &Node, client: Client, values: &mut Values<'_>) {
        const YEAR: f64 = 365.0 * 86_400_000.0;
        let mut millis = |key: &str, unit: f64| {
            let number: f64 = written.word(key)?.parse().unwrap_or(0.0);
            let unit = match (key, client) {
                ("timeout", Client::Gemini) => unit,
                // Claude Code ignores less than a second.
                ("timeout", Client::ClaudeCode) if number < 1000.0 => 0.0,
                // Clients such as Cline write seconds here, and nobody means a fraction of one.
                ("timeout", _) if number < 1000.0 => {
                    values.note("`timeout` was read as seconds");
                    1000.0
                }
                _ => unit,
            };
            let millis = (number * unit >= 1.0).then(|| (number * unit).min(YEAR).round() as u64);
            if millis.is_none() {
                values.note(format!("`{key}` was not carried over"));
            }
            millis
        };
        let call = millis("tool_timeout_sec", 1000.0).or_else(|| millis("timeout", 1.0));
        let start =
            millis("startup_timeout_sec", 1000.0).or_else(|| millis("startup_timeout_ms", 1.0));
        let longest = match call {
            Some(call) => call.max(start.unwrap_or(match client {
                Client::ClaudeCode => 30_000,
                Client::Codex => 10_000,
                _ => 0,
            })),
            None => match start {
                Some(start @ 60_001..) => start,
                _ => return,
            },
        };
        let period = |millis: u64| match millis % 1000 {
            0 => format!("{}s", millis / 1000),
            _ => format!("{millis}ms"),
        };
        self.settings.push(("timeout", Node::Text(period(longest))));
        self.call_timeout = call.filter(|call| *call < longest).map(period);
    }
}

/// A member of the wrong type can't be dropped, since it may be what confines the server.
fn check_types(written: &Node) -> Result<(), String> {
    for (key, value) in written
        .members()
        .iter()
        .filter(|(_, value)| !value.is_empty())
    {
        let (expected, is_right) = match &**key {
            "env" | "headers" | "http_headers" | "env_http_headers" => {
                ("a mapping", !value.members().is_empty())
            }
            "args" => (
                "a list of strings",
                !value.items().is_empty() && value.texts().count() == value.items().len(),
            ),
            "env_vars" => ("a list", !value.items().is_empty()),
            "cwd" | "envFile" => ("a path", value.as_str().is_some()),
            _ => continue,
        };
        if !is_right {
            return Err(format!("its `{key}` is not {expected}"));
        }
    }
    Ok(())
}

/// The variable's value if it is set, and otherwise no entry at all.
pub(super) fn optional(variable: &str) -> Node {
    Node::Text(format!("${{optional:{variable}}}"))
}
