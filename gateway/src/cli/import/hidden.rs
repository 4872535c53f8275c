//! The tools of a server that a client keeps from its model, or asks its user about.

use std::collections::BTreeSet;

use regex::Regex;

use super::client::{Client, ClientFile, Server};
use super::node::Node;
use super::settings::Layer;
use crate::config::is_name_char;

const ONLY: [&str; 5] = [
    "includeTools",
    "enabled_tools",
    "enabledTools",
    "allowedTools",
    "tools",
];
const EXCEPT: [&str; 3] = ["excludeTools", "disabledTools", "disabled_tools"];

#[derive(Default)]
pub(super) struct Hidden {
    /// If set, every other tool is hidden.
    pub only: Option<Vec<String>>,
    /// Exact names: `*` is a plain character to the clients.
    pub except: Vec<String>,
    /// Names as the client shows them, with `_` for any character that it can't use, and `*` for any run.
    pub like: Vec<String>,
    /// The tools that the client runs only if its user agrees, written as in `like`.
    pub asked: BTreeSet<String>,
}

/// Whether [`Hidden::of`] deals with this member of a server's entry.
pub(super) fn is_filter(key: &str, value: &Node) -> bool {
    ONLY.contains(&key) && value.members().is_empty()
        || EXCEPT.contains(&key)
        || matches!(key, "disabled" | "enabled")
}

impl Hidden {
    /// `limits` are the server's entries in other files. The error says why the whole server has to be left out.
    pub(super) fn of(
        server: &Server<'_>,
        limits: &[&Node],
        layers: &[Layer<'_>],
    ) -> Result<Self, String> {
        let mut hidden = Self::default();
        for entry in limits.iter().chain([&server.settings]) {
            if entry.get("disabled").is("true") || entry.get("enabled").is("false") {
                return Err("it is disabled".to_owned());
            }
            for (key, value) in entry.members().iter().filter(|(_, value)| !value.is_null()) {
                hidden.read_member(key, value, server.file)?;
            }
        }
        for layer in layers {
            for name in server.names() {
                hidden.read_permissions(&name, layer.root.get("permissions"));
            }
            hidden.read_exclusions(server.name, layer.root);
        }
        let mut seen = BTreeSet::new();
        hidden.except.retain(|name| seen.insert(name.clone()));
        hidden.like.sort();
        hidden.like.dedup();
        Ok(hidden)
    }

    fn read_member(&mut self, key: &str, value: &Node, file: &ClientFile) -> Result<(), String> {
        let names = || {
            let names = Vec::from_iter(value.texts().map(str::to_owned));
            let has_variable =
                file.is_of(Client::Gemini) && names.iter().any(|name| name.starts_with('$'));
            match value {
                Node::List(items) if items.len() == names.len() && !has_variable => Ok(names),
                _ => Err(format!("`{key}` is not a list of tools' names")),
            }
        };
        match key {
            // Codex has settings for each tool here.
            "tools" if matches!(value, Node::Map(_)) => {
                for (name, tool) in value.members() {
                    if tool.get("enabled").is("false") {
                        self.except.push(name.clone());
                    } else if tool.get("approval_mode").is("prompt") {
                        self.asked.insert(name.clone());
                    }
                }
            }
            "default_tools_approval_mode" if value.is("prompt") => {
                self.asked.insert("*".to_owned());
            }
            "tools" if value.texts().any(|name| name == "*") => {}
            _ if ONLY.contains(&key) => {
                let mut names = names()?;
                if key == "includeTools" {
                    // Gemini CLI reads `name(anything)` as the name.
                    for name in &mut names {
                        name.truncate(name.find('(').unwrap_or(name.len()));
                    }
                }
                if let Some(earlier) = &self.only {
                    names.retain(|name| earlier.contains(name));
                }
                self.only = Some(names);
            }
            _ if EXCEPT.contains(&key) => self.except.extend(names()?),
            _ if restricts(key, value) => {
                return Err(format!("the gateway can't enforce its `{key}`"));
            }
            _ => {}
        }
        Ok(())
    }

    /// Claude Code's `mcp__server__tool` and Cursor's `Mcp(server:tool)`.
    fn read_permissions(&mut self, server: &str, permissions: &Node) {
        let in_claude_code = format!("mcp__{}", as_shown(server));
        let tools = |rule: &str| match rule.split_once('(') {
            Some((kind, rest)) if kind.eq_ignore_ascii_case("mcp") => {
                let parts = rest.trim_end().trim_end_matches(')').split([':', ',']);
                let glob = Vec::from_iter(parts.map(str::trim)).join(":");
                tools_under(&glob.replace('?', "*"), server, ":")
            }
            with_arguments => {
                let glob = with_arguments.map_or(rule, |(glob, _)| glob);
                tools_under(glob, &in_claude_code, "__")
            }
        };
        (self.like).extend(permissions.get("deny").texts().flat_map(tools));
        (self.asked).extend(permissions.get("ask").texts().flat_map(tools));
    }

    /// Gemini CLI's `tools.exclude`, which names tools of any server.
    fn read_exclusions(&mut self, server: &str, file: &Node) {
        let server = as_shown(server);
        let excluded = file
            .at("tools.exclude")
            .texts()
            .chain(file.get("excludeTools").texts());
        // A name with arguments is about the client's own shell tool.
        for name in excluded.filter(|name| !name.contains('(')) {
            let prefixes = [
                format!("mcp_{server}_"),
                format!("{server}__"),
                "mcp_*_".to_owned(),
            ];
            match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)) {
                Some(tool) => self.like.push(tool.to_owned()),
                None if name == "mcp_*" => self.like.push("*".to_owned()),
                None if !name.starts_with("mcp_") => self.like.push(name.to_owned()),
                None => {}
            }
        }
    }
}

fn as_shown(server: &str) -> String {
    server.replace(|c| !is_name_char(c), "_")
}

/// The globs for a tool's own name, given one for the server, the separator and the tool together.
fn tools_under(glob: &str, server: &str, separator: &str) -> Vec<String> {
    let mut rests = BTreeSet::from([glob]);
    // A rule for the server alone is for all of its tools.
    let mut is_for_all = false;
    for part in [server, separator] {
        for c in part.chars() {
            let steps = rests.iter().flat_map(|rest| {
                let in_star = rest.starts_with('*').then_some(*rest);
                [in_star, rest.trim_start_matches('*').strip_prefix(c)]
            });
            rests = steps.flatten().collect();
        }
        is_for_all |= rests.contains("") || rests.contains("*");
    }
    match is_for_all {
        true => vec!["*".to_owned()],
        false => rests.into_iter().map(str::to_owned).collect(),
    }
}

/// Whether a key that the import doesn't know seems to confine the server, so that dropping it would
/// let the server do more.
fn restricts(key: &str, value: &Node) -> bool {
    const PARTS: [&str; 9] = [
        "sandbox", "exclude", "include", "deny", "denied", "block", "disallow", "disabled",
        "readonly",
    ];
    let word = key.to_ascii_lowercase().replace(['_', '-'], "");
    match &*word {
        // VS Code's rules for a sandbox hold only with `sandboxEnabled`.
        "sandbox" | "disabled" | "disabledreason" => false,
        "experimentalenvironment" | "environmentid" => !value.is("local"),
        _ => {
            PARTS.iter().any(|part| word.contains(part)) && !value.is_empty() && !value.is("false")
        }
    }
}

/// `*` stands for any run of characters.
pub(super) fn glob_matches(glob: &str, text: &str) -> bool {
    let pattern = format!("^{}$", regex::escape(glob).replace(r"\*", ".*"));
    Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(text))
}
