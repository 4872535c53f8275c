//! The entry that the client would use, when more than one of its files defines the server.

use std::path::PathBuf;

use super::client::{Client, Server};
use super::entry::URLS;
use super::folders;
use super::node::Node;
use super::settings::Layer;

const CLIENTS_OWN: [&str; 3] = ["ANTHROPIC_", "CLAUDE_", "OTEL_"];

#[derive(Default)]
pub(super) struct Effective<'a> {
    pub entry: Node,
    /// Other entries for the server. What they hide stays hidden.
    pub limits: Vec<&'a Node>,
    /// The variables that Claude Code's settings put into its own environment.
    pub env: Node,
    pub notes: Vec<String>,
}

impl<'a> Effective<'a> {
    /// The error says why the server is left out.
    pub(super) fn of(server: &Server<'a>, layers: &[Layer<'a>]) -> Result<Self, String> {
        let mut effective = Self {
            entry: server.settings.clone(),
            ..Self::default()
        };
        if server.file.is_of(Client::Codex) {
            effective.merge_codex(server, layers);
        } else if server.is_users_own() {
            check_not_replaced(server, layers)?;
        }
        if server.file.is_of(Client::ClaudeCode) {
            effective.take_local(server, layers);
            effective.read_env(server, layers);
        }
        Ok(effective)
    }

    /// Keeps the client's own variables, and those that are `reserved`, from the server. Notes each
    /// of the others that the entry names.
    pub(super) fn withhold_env(&mut self, is_reserved: impl Fn(&str, &str) -> bool) {
        let mut kept = Vec::new();
        for (name, value) in self.env.members() {
            let is_clients = CLIENTS_OWN.iter().any(|start| name.starts_with(start));
            if is_clients || is_reserved(name, value.as_str().unwrap_or_default()) {
                (self.notes).push(format!("is not given {name} from the client's settings"));
                continue;
            }
            if self.entry.mentions(&format!("${{{name}")) {
                (self.notes).push(format!("is given {name} from the client's settings"));
            }
            kept.push((name.clone(), value.clone()));
        }
        self.env = Node::Map(kept);
    }

    /// In Claude Code, the user's own entry for a project replaces the whole of the project's entry.
    fn take_local(&mut self, server: &Server<'a>, layers: &[Layer<'a>]) {
        let Some(project) = &server.file.project else {
            return;
        };
        let folders = folders::from_repository(project);
        let mut state = layers.iter().filter(|it| it.path.ends_with(".claude.json"));
        let local = state.find_map(|layer| Some((layer.path, local(server, *layer, &folders)?)));
        if let Some((path, entry)) = local {
            self.entry = entry.clone();
            self.notes.push(format!(
                "its entry for this project in {} was taken instead, as in the client",
                path.display()
            ));
        }
    }

    /// `env` can redirect a URL or load code. So a project's counts only if the user named the project's
    /// file, or told Claude Code to trust the project.
    fn read_env(&mut self, server: &Server<'a>, layers: &[Layer<'a>]) {
        let mut others = server.folders();
        let files = layers.iter().copied().chain([server.file.layer()]);
        let is_trusted = (files.filter(|layer| layer.path.ends_with(".claude.json")))
            .flat_map(|layer| layer.projects(&others))
            .any(|project| project.get("hasTrustDialogAccepted").is("true"));
        let named = server.file.project.as_deref();
        let mut own = named.map(folders::from_repository).unwrap_or_default();
        own.extend(folders::home());
        others.retain(|folder| !is_trusted && !own.contains(folder));

        for layer in layers.iter().filter(|layer| layer.has_settings()) {
            let env = layer.root.get("env");
            let is_in = |folder: &PathBuf| layer.path.parent() == Some(&folder.join(".claude"));
            if !others.iter().any(is_in) {
                self.env.merge(env);
            } else if !env.is_empty() {
                self.notes.push(format!(
                    "`env` in {} was not carried over, because the client doesn't trust that project",
                    layer.path.display()
                ));
            }
        }
    }

    /// Codex merges a project's files over the user's, if the user trusts the project. Without that
    /// trust, no file may undo what another one hides, and a project that wasn't named adds nothing.
    fn merge_codex(&mut self, server: &Server<'a>, layers: &[Layer<'a>]) {
        let own = server.file.layer();
        let user = match server.file.project {
            Some(_) => {
                let folder = folders::of_user(Client::Codex);
                (layers.iter().copied()).find(|layer| layer.path.parent() == folder.as_deref())
            }
            None => Some(own),
        };
        let projects = user.map_or_else(Vec::new, |user| user.projects(&server.folders()));
        let trust = projects.iter().rev().find_map(|it| it.word("trust_level"));
        let is_trusted = trust == Some("trusted");

        let entry_in = |layer: Layer<'a>| layer.root.get("mcp_servers").get(server.name);
        let mut used = Vec::from_iter(user);
        if is_trusted {
            used.extend(layers.iter().filter(|it| it.path.ends_with("config.toml")));
        } else {
            self.limits = layers.iter().copied().map(entry_in).collect();
            // The user's credentials are not for another URL.
            used.retain(|user| {
                URLS.iter().all(|key| {
                    let url = server.settings.get(key);
                    url.is_null() || url == entry_in(*user).get(key)
                })
            });
        }
        if !is_trusted || server.file.project.is_some() {
            used.push(own);
        }
        used.retain(|layer| !entry_in(*layer).is_null());
        if used.is_empty() {
            return;
        }
        self.entry = Node::Null;
        for layer in used {
            self.entry.merge(entry_in(layer));
            if layer.root != own.root {
                let path = layer.path.display();
                let note = format!("its entry in {path} was merged in, as in the client");
                self.notes.push(note);
            }
        }
    }
}

/// A project's entry replaces the user's. It isn't taken instead, since others may have written it.
fn check_not_replaced(server: &Server<'_>, layers: &[Layer<'_>]) -> Result<(), String> {
    let (own, folders) = (server.file.layer(), server.folders());
    let is_projects = |layer: &&Layer<'_>| {
        let mut folders = folders
            .iter()
            .filter(|it| Some(*it) != folders::home().as_ref());
        folders.any(|folder| {
            [".mcp.json", ".gemini/settings.json"]
                .iter()
                .any(|name| layer.path == folder.join(name))
        })
    };
    let shared = (layers.iter().rev().filter(is_projects))
        .map(|layer| (layer.path, layer.root.get("mcpServers").get(server.name)));
    let private = local(server, own, &folders).map(|entry| (own.path, entry));
    let mut entries = private.into_iter().chain(shared);
    match entries.find(|(_, entry)| !entry.is_null()) {
        Some((path, entry)) if entry != server.settings => Err(format!(
            "in this folder the client uses the project's entry in {} instead",
            path.display()
        )),
        _ => Ok(()),
    }
}

/// The server's entry under `projects`, for the nearest of the folders that has one.
fn local<'a>(server: &Server<'_>, layer: Layer<'a>, folders: &[PathBuf]) -> Option<&'a Node> {
    let projects = layer.projects(folders).into_iter().rev();
    let mut entries = projects.map(|project| project.get("mcpServers").get(server.name));
    entries.find(|entry| !entry.is_null())
}
