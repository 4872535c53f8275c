//! A client's file: whose it is, and which servers it lists.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr, miette};
use regex::{Captures, Regex};

use super::folders;
use super::node::Node;
use super::settings::Layer;
use crate::config;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(in crate::cli) enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(name = "vscode")]
    VsCode,
    Gemini,
    Windsurf,
    Codex,
    /// Understand the variables of all of them
    Any,
}

impl Client {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Gemini => "Gemini CLI",
            Self::Windsurf => "Windsurf",
            Self::Codex => "Codex",
            Self::Any => "any client",
        }
    }

    /// Goes by the path, and for a copy under another name, by keys that only one client has.
    fn of(path: &Path, root: &Node) -> Self {
        let name = |path: &Path| Some(path.file_name()?.to_str()?.to_ascii_lowercase());
        let (file, folder) = (name(path), path.parent().and_then(name));
        let has = |keys: &[&str]| keys.iter().any(|key| !root.at(key).is_null());
        let servers = root.get("mcpServers").members();
        let a_server_has = |keys: &[&str]| {
            let mut members = servers.iter().flat_map(|(_, server)| server.members());
            members.any(|(key, _)| keys.contains(&key.as_str()))
        };
        match (file.as_deref(), folder.as_deref()) {
            (Some("claude_desktop_config.json"), _) => Self::ClaudeDesktop,
            (_, Some(".claude-plugin")) => Self::ClaudeCode,
            (_, Some(".cursor")) => Self::Cursor,
            (_, Some(".vscode")) => Self::VsCode,
            (_, Some(".gemini")) | (Some("gemini-extension.json"), _) => Self::Gemini,
            (Some("mcp_config.json"), _) | (_, Some(".windsurf")) => Self::Windsurf,
            _ if servers.is_empty() && has(&LISTS[2..]) => Self::VsCode,
            (Some(".mcp.json" | ".claude.json" | "managed-mcp.json"), _) => Self::ClaudeCode,
            _ if has(&["mcp_servers"]) => Self::Codex,
            _ if has(&["projects"]) => Self::ClaudeCode,
            (Some("settings.json"), _) => Self::Gemini,
            _ if has(&["mcp.allowed", "mcp.excluded", "tools.exclude"]) => Self::Gemini,
            _ if a_server_has(&["httpUrl", "includeTools", "excludeTools", "trust"]) => {
                Self::Gemini
            }
            _ => Self::Any,
        }
    }
}

/// Where servers are listed. All but the first two are VS Code's: `mcp.json`, settings, workspace
/// files and dev containers.
const LISTS: [&str; 6] = [
    "mcpServers",
    "mcp_servers",
    "servers",
    "mcp.servers",
    "settings.mcp.servers",
    "customizations.vscode.mcp.servers",
];

pub(super) struct ClientFile {
    pub client: Client,
    /// Whose file it is, whatever `--client` says.
    owner: Client,
    pub root: Node,
    pub path: PathBuf,
    /// The folder that the file is in.
    pub folder: PathBuf,
    /// `None` for a user's own file, which holds in every project, and for a copy.
    pub project: Option<PathBuf>,
    is_users_own: bool,
    /// The folders of a VS Code workspace file, by name.
    pub workspace: Vec<(String, PathBuf)>,
    /// The name of the Claude Code plugin that the file is part of.
    pub plugin: Option<String>,
}

/// One entry of a client's file.
#[derive(Clone, Copy)]
pub(super) struct Server<'a> {
    pub name: &'a str,
    pub settings: &'a Node,
    pub project: Option<&'a Path>,
    pub file: &'a ClientFile,
    /// VS Code's `inputs`.
    pub inputs: &'a [Node],
    /// The variables that the client's settings put into its own environment.
    pub client_env: &'a Node,
}

impl Server<'_> {
    pub(super) fn is_users_own(&self) -> bool {
        self.project.is_none() && self.file.is_users_own
    }

    /// The names that the client's settings may know the server by.
    pub(super) fn names(&self) -> Vec<String> {
        let plugin = self.file.plugin.iter();
        let scoped = plugin.map(|plugin| format!("plugin:{plugin}:{}", self.name));
        scoped.chain([self.name.trim().to_owned()]).collect()
    }

    /// The folders whose settings hold for the server, the nearest last.
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        let project = (self.project).map_or_else(|| self.file.stand_in_project(), Path::to_owned);
        // A plugin holds wherever the client is started.
        let here = (std::env::current_dir().ok()).filter(|_| self.file.plugin.is_some());
        let starts = std::iter::once(project).chain(here);
        Vec::from_iter(starts.flat_map(|start| folders::from_repository(&start)))
    }
}

impl ClientFile {
    pub(super) fn read(path: &Path, client: Option<Client>) -> miette::Result<Self> {
        let root = parse(path)?;
        let path = std::path::absolute(path).into_diagnostic()?;
        let owner = Client::of(&path, &root);
        let client = client.unwrap_or(owner);
        // The file itself may be a link into a repository of dotfiles, so only its folder is resolved.
        let folder = folders::resolved(path.parent().unwrap_or(&path).to_owned());
        let workspace = folders::of_workspace(&path, &root);
        let is_in_users_folder = folders::of_user(owner).as_ref() == Some(&folder);
        let project = match workspace.first() {
            Some((_, first)) => Some(first.clone()),
            None => folders::project_of(&path),
        };
        let project = project.filter(|_| !is_in_users_folder || owner == Client::ClaudeCode);
        let home = folders::home();
        let is_own_of = |client| match client {
            Client::ClaudeCode => path.ends_with(".claude.json") || Some(&folder) == home.as_ref(),
            Client::VsCode => folder.ends_with("User"),
            Client::Any | Client::ClaudeDesktop => false,
            _ => folder.parent() == home.as_deref() || folder.ends_with("windsurf"),
        };
        let mut file = Self {
            client,
            owner,
            root,
            path: folder.join(path.file_name().unwrap_or_default()),
            is_users_own: is_in_users_folder || is_own_of(owner) || is_own_of(client),
            folder,
            project,
            workspace,
            plugin: None,
        };
        file.plugin = file.plugin_name()?;
        Ok(file)
    }

    fn plugin_name(&self) -> miette::Result<Option<String>> {
        if !matches!(self.owner, Client::ClaudeCode | Client::Any) {
            return Ok(None);
        }
        let folder = self.plugin_root();
        let path = folder.join(".claude-plugin/plugin.json");
        let manifest = path.exists().then(|| parse(&path)).transpose()?;
        let is_plugin = manifest.is_some()
            || self.path.ends_with(".mcp.json")
                && (self.has_servers_at_top() || self.root.mentions("${CLAUDE_PLUGIN_ROOT}"));
        let name = manifest.as_ref().and_then(|manifest| manifest.word("name"));
        let name = name.or_else(|| folders::plugin_name(folder, is_plugin));
        Ok(name.map(str::to_owned))
    }

    /// The folder of a Claude Code plugin, whose manifest may list its servers too.
    pub(super) fn plugin_root(&self) -> &Path {
        let above = self.folder.parent();
        (above.filter(|_| self.folder.ends_with(".claude-plugin"))).unwrap_or(&self.folder)
    }

    /// As a Claude Code plugin's `.mcp.json` may.
    fn has_servers_at_top(&self) -> bool {
        let mut entries = self.root.members().iter();
        entries.all(|(_, entry)| entry.word("command").or(entry.word("url")).is_some())
    }

    pub(super) fn is_dev_container(&self) -> bool {
        !self.root.at("customizations.vscode.mcp").is_null()
    }

    pub(super) fn layer(&self) -> Layer<'_> {
        Layer {
            path: &self.path,
            root: &self.root,
        }
    }

    pub(super) fn servers(&self) -> Vec<Server<'_>> {
        let mut lists = Vec::new();
        for path in LISTS {
            let above = path.rsplit_once('.').map(|(above, _)| self.root.at(above));
            let inputs = above.unwrap_or(&self.root).get("inputs").items();
            lists.push((self.root.at(path), self.project.as_deref(), inputs));
        }
        for (folder, project) in self.projects() {
            lists.push((project.get("mcpServers"), Some(Path::new(folder)), &[]));
        }
        if self.has_servers_at_top() {
            lists.push((&self.root, self.project.as_deref(), &[]));
        }
        let mut servers = Vec::new();
        for (list, project, inputs) in lists {
            servers.extend(list.members().iter().map(|(name, settings)| Server {
                name,
                settings,
                project,
                file: self,
                inputs,
                client_env: &Node::Null,
            }));
        }
        servers
    }

    /// Whether what `client` hides has to stay hidden. `--client` can add a client, and take none away.
    pub(super) fn is_of(&self, client: Client) -> bool {
        self.client == client
            || self.owner == client
            || client == Client::ClaudeCode && self.plugin.is_some()
    }

    /// Claude Code's `projects`. A project's own file can't speak for other folders.
    pub(super) fn projects(&self) -> &[(String, Node)] {
        match self.project {
            Some(_) => &[],
            None => self.root.get("projects").members(),
        }
    }

    /// What stands for the project where the file has none. A user's own file holds wherever the
    /// client is started, so that is the working folder, and never all of the home folder.
    pub(super) fn stand_in_project(&self) -> PathBuf {
        let here = std::env::current_dir().ok().filter(|_| self.is_users_own);
        here.unwrap_or_else(|| self.folder.clone())
    }
}

/// Reads TOML, or JSON with comments and trailing commas. An error never quotes the file, which holds secrets.
pub(super) fn parse(path: &Path) -> miette::Result<Node> {
    let shown = path.display();
    let text = config::read_text(path).into_diagnostic();
    let text = text.wrap_err_with(|| format!("can't read {shown}"))?;
    let json = plain_json(&text)?;
    let is_toml = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("toml"))
        || text.contains("mcp_servers") && !json.trim_start().starts_with('{');
    if is_toml {
        return toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            miette!("{shown}:{line}: this is not TOML: {}", error.message())
        });
    }
    if json.trim().is_empty() {
        return Ok(Node::Null);
    }
    serde_json::from_str(&json)
        .map_err(|error| miette!("{shown}:{}: this is not JSON: {error}", error.line()))
}

/// Comments and trailing commas become spaces, so that lines and columns still hold.
fn plain_json(text: &str) -> miette::Result<String> {
    let blank = |text: &str, unwanted: &str| {
        let pattern =
            Regex::new(&format!(r#"(?s)"(?:[^"\\]|\\.)*"|{unwanted}"#)).into_diagnostic()?;
        let blanked = pattern.replace_all(text, |found: &Captures| match &found[0] {
            string if string.starts_with('"') => string.to_owned(),
            ending if ending.starts_with(',') => ending.replacen(',', " ", 1),
            comment => comment.replace(|c| c != '\n', " "),
        });
        miette::Result::<_>::Ok(blanked.into_owned())
    };
    blank(&blank(text, r"//[^\r\n]*|/\*.*?\*/")?, r",\s*[\]}]")
}
