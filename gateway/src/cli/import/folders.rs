//! The folders that clients go by: the user's own, a project, its repository, a workspace and a plugin.

use std::path::{Path, PathBuf};

use url::Url;

use super::client::Client;
use super::node::Node;

pub(super) fn home() -> Option<PathBuf> {
    std::env::home_dir().map(resolved)
}

/// The folder that an environment variable names.
pub(super) fn named_by(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).filter(|folder| !folder.is_empty())?;
    Some(resolved(folder.into()))
}

/// Where the client keeps the user's own settings.
pub(super) fn of_user(client: Client) -> Option<PathBuf> {
    let in_home = |name| Some(resolved(home()?.join(name)));
    match client {
        Client::ClaudeCode => named_by("CLAUDE_CONFIG_DIR").or_else(|| in_home(".claude")),
        Client::Codex => named_by("CODEX_HOME").or_else(|| in_home(".codex")),
        Client::Cursor => in_home(".cursor"),
        Client::Gemini => {
            let above = named_by("GEMINI_CLI_HOME").or_else(home)?;
            Some(resolved(above.join(".gemini")))
        }
        _ => None,
    }
}

/// The folders from the root of the Git repository down to `folder`. Outside a repository, only `folder`.
pub(super) fn from_repository(folder: &Path) -> Vec<PathBuf> {
    let depth = (folder.ancestors()).position(|above| above.join(".git").exists());
    let folders = folder.ancestors().take(depth.unwrap_or(0) + 1);
    let mut folders = Vec::from_iter(folders.map(Path::to_owned));
    folders.reverse();
    folders
}

/// The project that the file at `path` belongs to by its place.
pub(super) fn project_of(path: &Path) -> Option<PathBuf> {
    const IN_ROOT: [&str; 3] = [".mcp.json", "gemini-extension.json", ".devcontainer.json"];
    const FOR_SETTINGS: [&str; 7] = [
        ".vscode",
        ".cursor",
        ".gemini",
        ".codex",
        ".windsurf",
        ".devcontainer",
        ".claude-plugin",
    ];
    let folder = path.parent()?;
    // A project with several dev containers has a folder for each.
    let outer = (folder.parent()).filter(|outer| outer.ends_with(".devcontainer"));
    let folder = outer.unwrap_or(folder);
    if FOR_SETTINGS.iter().any(|name| folder.ends_with(name)) {
        let above = folder.parent()?.canonicalize().ok();
        return above.filter(|above| Some(above) != home().as_ref());
    }
    let is_in_root = IN_ROOT.iter().any(|name| path.ends_with(name)) || is_workspace(path);
    folder.canonicalize().ok().filter(|_| is_in_root)
}

/// The folders that a VS Code workspace file lists, each with its name.
pub(super) fn of_workspace(path: &Path, root: &Node) -> Vec<(String, PathBuf)> {
    let named = |listed: &Node| {
        let folder = resolved(match listed.word("path") {
            Some(relative) => path.parent()?.join(relative).components().collect(),
            None => {
                let url = Url::parse(listed.word("uri")?).ok();
                let url = url.filter(|url| url.scheme() == "file")?;
                url.to_file_path().ok()?
            }
        });
        let own = listed.word("name").or_else(|| folder.file_name()?.to_str());
        Some((own.unwrap_or_default().to_owned(), folder))
    };
    let listed = root.get("folders").items().iter();
    (listed.filter(|_| is_workspace(path)).filter_map(named)).collect()
}

/// The name of a Claude Code plugin that has no manifest. `is_plugin` says that its file shows it to be one.
pub(super) fn plugin_name(folder: &Path, is_plugin: bool) -> Option<&str> {
    // An installed plugin is in `plugins/cache/MARKETPLACE/PLUGIN/VERSION`.
    let named = match folder.ancestors().nth(3) {
        Some(cache) if cache.ends_with("plugins/cache") => folder.parent(),
        _ => is_plugin.then_some(folder),
    };
    named?.file_name()?.to_str()
}

pub(super) fn resolved(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

fn is_workspace(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "code-workspace")
}
