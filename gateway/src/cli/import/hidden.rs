//! What a client keeps from its model: whole servers, and some of a server's tools.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::client::{Client, ClientFile, Server, parse};
use super::node::Node;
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
}

/// Whether [`Hidden::of`] deals with this member of a server's entry.
pub(super) fn is_filter(key: &str, value: &Node) -> bool {
    ONLY.contains(&key) && value.members().is_empty()
        || EXCEPT.contains(&key)
        || matches!(key, "disabled" | "enabled")
}

/// The client's other files that can hide what the imported one lists. Each is read once.
#[derive(Default)]
pub(super) struct Settings(HashMap<PathBuf, Node>);

impl Settings {
    fn read(&mut self, server: &Server<'_>) -> Result<Vec<&Node>, String> {
        const FILES: [(Client, &[&str], &[&str]); 2] = [
            (
                Client::ClaudeCode,
                &[".claude/settings.json", ".claude/settings.local.json"],
                &[".claude/settings.json", ".claude.json"],
            ),
            (
                Client::Gemini,
                &[],
                &[
                    ".gemini/settings.json",
                    ".gemini/mcp-server-enablement.json",
                ],
            ),
        ];
        let home = std::env::home_dir();
        let mut paths = Vec::new();
        for (_, in_project, in_home) in FILES.iter().filter(|it| server.file.is_of(it.0)) {
            for (folder, names) in [(server.project, in_project), (home.as_deref(), in_home)] {
                paths.extend(names.iter().filter_map(|name| Some(folder?.join(name))));
            }
        }
        for path in paths.iter().filter(|path| path.exists()) {
            if !self.0.contains_key(path) {
                let settings = parse(path)
                    .map_err(|error| format!("a file that may restrict it is broken: {error:#}"))?;
                self.0.insert(path.clone(), settings);
            }
        }
        Ok(paths.iter().filter_map(|path| self.0.get(path)).collect())
    }
}

impl Hidden {
    /// The error says why the whole server has to be left out.
    pub(super) fn of(server: &Server<'_>, settings: &mut Settings) -> Result<Self, String> {
        let entry = server.settings;
        if entry.get("disabled").is("true") || entry.get("enabled").is("false") {
            return Err("it is disabled".to_owned());
        }
        let mut hidden = Self::default();
        for (key, value) in entry.members().iter().filter(|(_, value)| !value.is_null()) {
            hidden.read_member(key, value, server.file)?;
        }
        for file in settings
            .read(server)?
            .into_iter()
            .chain([&server.file.root])
        {
            if let Some(key) = switched_off(server, file) {
                return Err(format!("`{key}` turns it off"));
            }
            hidden.read_denials(server.name, file);
        }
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
                let off = value
                    .members()
                    .iter()
                    .filter(|(_, tool)| tool.get("enabled").is("false"));
                self.except.extend(off.map(|(name, _)| name.clone()));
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

    /// Claude Code's `permissions.deny` and Gemini CLI's `tools.exclude`, which name tools of any server.
    fn read_denials(&mut self, server: &str, file: &Node) {
        let server = server.replace(|c| !is_name_char(c), "_");
        for rule in file.at("permissions.deny").texts() {
            let Some(rule) = rule.strip_prefix("mcp__").or((rule == "*").then_some(rule)) else {
                continue;
            };
            let (owner, tool) = match rule.strip_prefix(&format!("{server}__")) {
                Some(tool) => (&*server, tool),
                None => rule.split_once("__").unwrap_or((rule, "*")),
            };
            if glob_matches(owner, &server) || rule == server {
                self.like
                    .push(tool.split('(').next().unwrap_or(tool).to_owned());
            }
        }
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

/// The setting in `file` that turns the server off.
fn switched_off(server: &Server<'_>, file: &Node) -> Option<&'static str> {
    let is_it = |name: &str| name.trim().eq_ignore_ascii_case(server.name.trim());
    let mut projects = file.get("projects").members().iter();
    let project = projects.find(|(folder, _)| Some(Path::new(folder)) == server.project);
    let project = project.map_or(&Node::Null, |(_, project)| project);
    // That list is about `.mcp.json`, and not about a private server of the same name.
    let is_private = !server.file.projects().is_empty();
    let listed = [
        "mcp.excluded",
        "excludeMCPServers",
        "disabledMcpServers",
        "disabledMcpjsonServers",
    ]
    .into_iter()
    .filter(|key| !(is_private && *key == "disabledMcpjsonServers"))
    .find(|key| {
        file.at(key)
            .texts()
            .chain(project.at(key).texts())
            .any(is_it)
    });
    let unlisted = ["mcp.allowed", "allowMCPServers"].into_iter().find(|key| {
        !file.at(key).is_null() && !file.at(key).texts().any(|name| name == server.name)
    });
    let mut denied = file.get("deniedMcpServers").items().iter();
    let denied = denied.any(|entry| entry.word("serverName").is_some_and(is_it));
    let state = file.get(&server.name.trim().to_lowercase());
    let is_off = state.members().len() == 1 && state.get("enabled").is("false");
    (listed.or(unlisted))
        .or(denied.then_some("deniedMcpServers"))
        .or(is_off.then_some("mcp-server-enablement.json"))
        .or((file.at("admin.mcp.enabled").is("false")).then_some("admin.mcp.enabled"))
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
