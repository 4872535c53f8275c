//! The client's other files that bear on a server of the imported one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::client::{Client, Server, parse};
use super::folders;
use super::node::Node;

/// The files that have been read.
#[derive(Default)]
pub(super) struct Settings(HashMap<PathBuf, Node>);

#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    pub path: &'a Path,
    pub root: &'a Node,
}

impl Settings {
    /// The user's files come first, and then the project's, which take precedence.
    pub(super) fn read(&mut self, server: &Server<'_>) -> Result<Vec<Layer<'_>>, String> {
        let mut paths = paths(server);
        paths.retain(|path| path.exists());
        for path in &paths {
            if !self.0.contains_key(path) {
                let settings = parse(path)
                    .map_err(|error| format!("a file that may restrict it is broken: {error:#}"))?;
                self.0.insert(path.clone(), settings);
            }
        }
        let read = paths.iter().filter_map(|path| self.0.get_key_value(path));
        Ok(read.map(|(path, root)| Layer { path, root }).collect())
    }
}

impl<'a> Layer<'a> {
    /// Claude Code reads no setting from a file that only defines servers or a plugin.
    pub(super) fn has_settings(&self) -> bool {
        !self.path.ends_with(".mcp.json") && !self.path.ends_with("plugin.json")
    }

    /// What Claude Code's or Codex's `projects` says of each of the folders, in their order.
    pub(super) fn projects(self, folders: &[PathBuf]) -> Vec<&'a Node> {
        let projects = self.root.get("projects").members();
        let find = |folder: &PathBuf| projects.iter().find(|(key, _)| Path::new(key) == folder);
        Vec::from_iter(folders.iter().filter_map(find).map(|(_, project)| project))
    }
}

fn paths(server: &Server<'_>) -> Vec<PathBuf> {
    let (file, project) = (server.file, server.folders());
    let mut paths = Vec::new();
    let mut add = |folders: &[PathBuf], names: &[&str]| {
        for folder in folders {
            paths.extend(names.iter().map(|name| folder.join(name)));
        }
    };
    if file.is_of(Client::ClaudeCode) {
        let state = folders::named_by("CLAUDE_CONFIG_DIR").or_else(folders::home);
        add(state.as_slice(), &[".claude.json"]);
        let user = folders::of_user(Client::ClaudeCode);
        add(user.as_slice(), &["settings.json"]);
        // An alias may set the variable for the client alone, so the file's place counts too.
        if file.path.ends_with(".claude.json") {
            let beside = match Some(&file.folder) == folders::home().as_ref() {
                true => file.folder.join(".claude"),
                false => file.folder.clone(),
            };
            add(&[beside], &["settings.json"]);
        }
        add(&project, &[".claude/settings.json"]);
        add(&project, &[".claude/settings.local.json"]);
        if server.is_users_own() {
            add(&project, &[".mcp.json"]);
        }
    }
    if file.is_of(Client::Cursor) {
        let user = [
            folders::of_user(Client::Cursor),
            folders::named_by("XDG_CONFIG_HOME").map(|folder| folder.join("cursor")),
            folders::named_by("CURSOR_CONFIG_DIR"),
        ];
        let user = Vec::from_iter(user.into_iter().flatten());
        add(&user, &["cli-config.json"]);
        add(&project, &[".cursor/cli.json"]);
    }
    if file.is_of(Client::Gemini) {
        let mut user = Vec::from_iter(folders::of_user(Client::Gemini));
        user.extend(server.is_users_own().then(|| file.folder.clone()));
        add(&user, &["settings.json", "mcp-server-enablement.json"]);
        add(&project, &[".gemini/settings.json"]);
    }
    if file.is_of(Client::Codex) {
        if file.project.is_some() {
            add(folders::of_user(Client::Codex).as_slice(), &["config.toml"]);
        }
        add(&project, &[".codex/config.toml"]);
    }
    paths
}
