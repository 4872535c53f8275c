//! A client's file: whose it is, and which servers it lists.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr, miette};
use regex::{Captures, Regex};

use super::node::Node;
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
    /// The folder that the file is in.
    pub folder: PathBuf,
    /// `None` for a user's own file, which holds in every project, and for a copy.
    pub project: Option<PathBuf>,
}

/// One entry of a client's file.
pub(super) struct Server<'a> {
    pub name: &'a str,
    pub settings: &'a Node,
    pub project: Option<&'a Path>,
    pub file: &'a ClientFile,
    /// VS Code's `inputs`.
    pub inputs: &'a [Node],
}

impl ClientFile {
    pub(super) fn read(path: &Path, client: Option<Client>) -> miette::Result<Self> {
        let root = parse(path)?;
        let path = std::path::absolute(path).into_diagnostic()?;
        let owner = Client::of(&path, &root);
        // The file itself may be a link into a repository of dotfiles, so only its folder is resolved.
        let folder = path.parent().unwrap_or(&path).to_owned();
        let in_settings_folder = [
            ".vscode",
            ".cursor",
            ".gemini",
            ".codex",
            ".windsurf",
            ".devcontainer",
        ]
        .iter()
        .any(|name| folder.ends_with(name));
        let is_workspace = path.extension().is_some_and(|end| end == "code-workspace");
        let in_project_root =
            path.ends_with(".mcp.json") || path.ends_with("gemini-extension.json") || is_workspace;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let project = match folder.parent().filter(|_| in_settings_folder) {
            Some(above) => above
                .canonicalize()
                .ok()
                .filter(|above| Some(above) != home.as_ref()),
            None => folder.canonicalize().ok().filter(|_| in_project_root),
        };
        // A workspace file names its folders, and the first is the workspace folder.
        let first = root.get("folders").items().first().filter(|_| is_workspace);
        let project = match first.and_then(|first| first.word("path")) {
            Some(first) => project.map(|project| project.join(first).components().collect()),
            None => project,
        };
        Ok(Self {
            client: client.unwrap_or(owner),
            owner,
            root,
            folder: folder.canonicalize().unwrap_or(folder),
            project,
        })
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
        // A Claude Code plugin's `.mcp.json` has its servers at the top.
        let is_server =
            |(_, entry): &(String, Node)| entry.word("command").or(entry.word("url")).is_some();
        if self.root.members().iter().all(is_server) {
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
            }));
        }
        servers
    }

    /// Whether what `client` hides has to stay hidden. `--client` can add a client, and take none away.
    pub(super) fn is_of(&self, client: Client) -> bool {
        self.client == client || self.owner == client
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
        let is_users_own = std::env::home_dir()
            .and_then(|home| home.canonicalize().ok())
            .is_some_and(|home| match self.client {
                Client::ClaudeCode => self.folder == home,
                Client::VsCode => self.folder.ends_with("User"),
                Client::Any | Client::ClaudeDesktop => false,
                _ => self.folder.parent() == Some(&home) || self.folder.ends_with("windsurf"),
            });
        let here = std::env::current_dir().ok().filter(|_| is_users_own);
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
