//! What well-known servers need that their entries don't show.

use super::Started;

const UNKNOWN: &str =
    "add the hosts and paths that the server uses and that its entry doesn't name";
const ANY_PAGE: &str =
    "list the hosts that it may fetch from in place of `any`, which also opens private addresses";
const MEMORY: &str =
    "set MEMORY_FILE_PATH to a file in a `write` folder: the server's own folder is read-only";
const REPOSITORY: &str = "add to `write` each repository that it may work in";
const SIGN_IN: &str = "add the hosts of the server's sign-in, and sign in once outside the gateway. \
                       An upstream with `url` needs no bridge and no sandbox";

#[derive(Default)]
pub(super) struct Known {
    /// It changes the paths that it is given.
    pub writes: bool,
    /// It works in the folder that it starts in, unless it is given another.
    pub uses_cwd: bool,
    /// It connects to whatever host a call names.
    pub any_host: bool,
    pub host: Option<&'static str>,
    /// It keeps files there, unless the variable names another folder.
    own_folder: Option<(&'static str, &'static str)>,
    /// It reads this file, if the user has one.
    pub settings: Option<&'static str>,
    pub note: Option<&'static str>,
}

impl Known {
    pub(super) fn of(started: &Started<'_>) -> Self {
        let mut words = [started.command].into_iter().chain(started.args.clone());
        let found = words.find_map(|word| Self::named(&package(word), started));
        found.unwrap_or(Self::default().noting(UNKNOWN))
    }

    fn named(package: &str, started: &Started<'_>) -> Option<Self> {
        let plain = Self::default();
        let calls = |host| Self {
            host: Some(host),
            ..Self::default()
        };
        let writer = Self {
            writes: true,
            ..Self::default()
        };
        // Without the user's name, git would make commits under another.
        let git = Self {
            writes: true,
            settings: Some("~/.gitconfig"),
            ..Self::default()
        };
        let is_set = |name| started.variable(name).is_some();
        let has_repository = (started.values()).any(|(it, _)| matches!(it, "-r" | "--repository"));
        Some(match package {
            "mcp-server-time"
            | "mcp-server-postgres"
            | "mcp-server-sequential-thinking"
            | "mcp-server-everything" => plain,
            "mcp-server-filesystem" | "mcp-server-sqlite" => writer,
            "mcp-server-git" if has_repository => git,
            "mcp-server-git" => Self {
                uses_cwd: true,
                ..git.noting(REPOSITORY)
            },
            "mcp-server-memory" if is_set("MEMORY_FILE_PATH") => writer,
            "mcp-server-memory" => plain.noting(MEMORY),
            "mcp-server-fetch" => Self {
                any_host: true,
                ..plain.noting(ANY_PAGE)
            },
            "mcp-server-github" | "github-mcp-server" => calls("api.github.com"),
            "mcp-server-gitlab" if is_set("GITLAB_API_URL") => plain,
            "mcp-server-gitlab" => calls("gitlab.com"),
            "mcp-server-brave-search" | "brave-search-mcp-server" => calls("api.search.brave.com"),
            "mcp-server-google-maps" => calls("maps.googleapis.com"),
            "mcp-server-slack" => calls("slack.com"),
            "mcp-remote" => Self {
                own_folder: Some(("~/.mcp-auth/", "MCP_REMOTE_CONFIG_DIR")),
                ..writer.noting(SIGN_IN)
            },
            _ => return None,
        })
    }

    fn noting(mut self, note: &'static str) -> Self {
        self.note = Some(note);
        self
    }

    pub(super) fn own_folder(&self, started: &Started<'_>) -> Option<&'static str> {
        let (folder, variable) = self.own_folder?;
        started.variable(variable).is_none().then_some(folder)
    }
}

/// The name of the program that a package, a Python module or a path stands for, with no version.
fn package(word: &str) -> String {
    let name = match word.split_once("@modelcontextprotocol/") {
        Some((_, rest)) => format!("mcp-{}", rest.split('/').next().unwrap_or(rest)),
        None => word.rsplit('/').next().unwrap_or(word).replace('_', "-"),
    };
    name.split(['@', '=', '<', '>', '~']).take(1).collect()
}
