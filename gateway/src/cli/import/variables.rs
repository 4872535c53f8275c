//! Each client's syntax for variables.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::client::{Client, Server};
use super::node::Node;
use super::secrets::{looks_secret, may_be_password, names_a_secret};
use crate::config::{self, is_variable};

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\{(?<braced>[^}]+)\}|(?<bare>[A-Za-z_][A-Za-z0-9_]*))")
        .expect("a valid pattern")
});

/// Variables of VS Code and of dev containers that have a value only while those run.
const LIVE: [&str; 17] = [
    "file",
    "fileBasename",
    "fileBasenameNoExtension",
    "fileDirname",
    "fileDirnameBasename",
    "fileExtname",
    "fileWorkspaceFolder",
    "fileWorkspaceFolderBasename",
    "relativeFile",
    "relativeFileDirname",
    "lineNumber",
    "columnNumber",
    "selectedText",
    "execPath",
    "execInstallFolder",
    "extensionInstallFolder",
    "devcontainerId",
];

pub(super) enum Piece {
    Text(String),
    /// Text that is known to be secret.
    Secret(String),
    Variable {
        name: String,
        default: Option<String>,
        /// Whether the default is known to be secret.
        is_secret: bool,
    },
    /// A file's text, by the file's absolute path.
    File(String),
}

/// Where a value stands, which bears on what a client does with it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Path,
    Argument,
    Other,
}

pub(super) struct Variables<'a> {
    server: &'a Server<'a>,
    workspace: &'a Path,
    /// Gemini CLI adds a project's `.env` to its own environment.
    dotenv: Vec<(String, String)>,
}

impl Piece {
    pub(super) fn variable(name: &str, default: Option<&str>) -> Self {
        Self::Variable {
            name: name.to_owned(),
            default: default.map(str::to_owned),
            is_secret: false,
        }
    }
}

impl<'a> Variables<'a> {
    pub(super) fn new(server: &'a Server<'a>, workspace: &'a Path) -> Self {
        let paths = [server.file.folder.join(".env"), workspace.join(".env")];
        let paths = paths
            .iter()
            .filter(|_| server.file.client == Client::Gemini);
        let text = paths.filter_map(|path| config::read_text(path).ok()).next();
        Self {
            server,
            workspace,
            dotenv: config::env_entries(&text.unwrap_or_default()),
        }
    }

    /// Splits `value` as the client would. The error says why the server can't be imported.
    pub(super) fn pieces(
        &self,
        value: &str,
        field: Field,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Piece>, String> {
        let client = self.server.file.client;
        let mut pieces = Vec::new();
        let mut done = 0;
        let has_tilde = field == Field::Path
            || field == Field::Argument && matches!(client, Client::VsCode | Client::Any);
        if has_tilde && (value == "~" || value.starts_with("~/")) {
            pieces.push(Piece::variable("HOME", None));
            done = 1;
        }
        let mut text = String::new();
        for found in REFERENCE.captures_iter(value) {
            let whole = found.get_match();
            let piece = match found.name("braced") {
                Some(reference) => self.braced(reference.as_str(), field, notes)?,
                None => self.bare(value, &found, field),
            };
            let Some(piece) = piece else {
                let looks_meant = whole.len() == value.len()
                    || field != Field::Argument && found.name("braced").is_some();
                if looks_meant {
                    // `any` would take a name such as `${someFolder}` for an environment variable.
                    let name = whole.as_str().replacen("${env:", "", 1);
                    let hint = match client == Client::Any || name.contains(char::is_lowercase) {
                        true => "",
                        false => {
                            ", as the client keeps it; `--client any` expands every client's syntax"
                        }
                    };
                    notes.push(format!("what looks like a variable was kept as text{hint}"));
                }
                continue;
            };
            text += &value[done..whole.start()];
            done = whole.end();
            match piece {
                Piece::Text(more) => text += &more,
                other => pieces.extend([Piece::Text(std::mem::take(&mut text)), other]),
            }
        }
        pieces.push(Piece::Text(text + &value[done..]));
        pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        Ok(pieces)
    }

    /// `$NAME`, which only Gemini CLI expands.
    fn bare(&self, value: &str, found: &Captures<'_>, field: Field) -> Option<Piece> {
        let name = &found["bare"];
        let is_capitals = !name.contains(|c: char| c.is_ascii_lowercase());
        match self.server.file.client {
            // Gemini CLI leaves an unset name in an argument, where a script may have its own `$line`.
            Client::Gemini if field == Field::Argument && !is_capitals => {
                self.environment(name, Some(&found[0]), field)
            }
            Client::Gemini => self.environment(name, None, field),
            // The file may be Gemini CLI's. Take what can hardly be part of a password or a script.
            Client::Any => {
                let (before, after) = (
                    &value[..found.get_match().start()],
                    &value[found.get_match().end()..],
                );
                let stands_alone = (before.is_empty()
                    || before.ends_with([' ', '=', ':', '/', ',', '-', '@']))
                    && (after.is_empty()
                        || after.starts_with([' ', '/', ':', '@', '&', ',', '-', '.']));
                let is_script = field == Field::Argument && value.contains(char::is_whitespace);
                (is_capitals && stands_alone && !is_script)
                    .then(|| self.environment(name, None, field))?
            }
            _ => None,
        }
    }

    /// `None` if the client leaves `${reference}` as it is.
    fn braced(
        &self,
        reference: &str,
        field: Field,
        notes: &mut Vec<String>,
    ) -> Result<Option<Piece>, String> {
        use Client::{Any, ClaudeCode, ClaudeDesktop, Codex, Cursor, Gemini, VsCode, Windsurf};

        let path = |path: &Path| Piece::Text(path.to_string_lossy().into_owned());
        let file = self.server.file;
        let has_container = file.is_dev_container() || file.client == Any;
        let reference = match reference.split_once(':') {
            Some(("localEnv", rest)) if has_container => return local_env(rest).map(Some),
            Some(("env", rest)) if file.is_dev_container() => return local_env(rest).map(Some),
            Some(("containerEnv", _)) if has_container => return Err(unknown(reference)),
            // The server no longer runs in the container, so both folders are the project.
            None if has_container => match reference {
                "localWorkspaceFolder" | "containerWorkspaceFolder" => "workspaceFolder",
                "localWorkspaceFolderBasename" | "containerWorkspaceFolderBasename" => {
                    "workspaceFolderBasename"
                }
                other => other,
            },
            _ => reference,
        };
        let (reference, default) = match reference.split_once(":-") {
            Some((reference, default)) => (reference, Some(default)),
            None => (reference, None),
        };
        let (kind, name) = reference.split_once(':').unwrap_or(("", reference));
        let piece = match (file.client, kind, name) {
            (ClaudeDesktop | Codex, ..) => return Ok(None),
            (
                _,
                "",
                "workspaceFolder" | "workspaceRoot" | "workspacePath" | "CLAUDE_PROJECT_DIR",
            )
            | (VsCode, "", "cwd") => {
                if self.server.project.is_none() {
                    notes.push(format!(
                        "`${{{name}}}` is taken to be {}",
                        self.workspace.display()
                    ));
                }
                path(self.workspace)
            }
            (_, "", "workspaceFolderBasename" | "workspaceRootFolderName") => {
                path(Path::new(self.workspace.file_name().unwrap_or_default()))
            }
            (_, "", "CLAUDE_PLUGIN_ROOT" | "extensionPath") => path(file.plugin_root()),
            (_, "", "pathSeparator" | "/") => Piece::Text("/".to_owned()),
            (_, "", "userHome") => Piece::variable("HOME", None),
            (VsCode, "", live) | (VsCode, live, _) if LIVE.contains(&live) => {
                return Err(unknown(reference));
            }
            (Any, "", live) if file.is_of(VsCode) && LIVE.contains(&live) => {
                return Err(unknown(reference));
            }
            (VsCode, "", _) => return Ok(None),
            (_, "", name) if is_variable(name) => return Ok(self.environment(name, default, field)),
            (ClaudeCode | Gemini, ..) => return Ok(None),
            (_, "env", name) if is_variable(name) => Piece::variable(name, default),
            (VsCode | Cursor | Any, "input", id) if !id.is_empty() => self.input(id),
            (Windsurf | Any, "file", name) => self.file(name)?,
            (_, "workspaceFolder" | "workspaceRoot" | "cwd", name) => {
                path(self.folder(name).ok_or_else(|| unknown(reference))?)
            }
            (_, "workspaceFolderBasename" | "workspaceRootFolderName", name) => {
                let folder = self.folder(name).ok_or_else(|| unknown(reference))?;
                path(Path::new(folder.file_name().unwrap_or_default()))
            }
            (_, "env" | "config" | "command", _) => return Err(unknown(reference)),
            _ => return Ok(None),
        };
        Ok(Some(piece))
    }

    /// The folder of the workspace that has this name. A project is a workspace of one folder.
    fn folder(&self, name: &str) -> Option<&Path> {
        match &self.server.file.workspace[..] {
            [] => (self.server.project).filter(|it| it.file_name().is_some_and(|own| own == name)),
            folders => (folders.iter().rfind(|(own, _)| own == name)).map(|(_, path)| &**path),
        }
    }

    /// The value that the client's settings give a variable. It wins over the shell's.
    pub(super) fn set_by_client(&self, name: &str) -> Option<Piece> {
        let value = self.server.client_env.get(name).as_str();
        let value = value.filter(|value| !value.contains('\0'))?;
        let is_secret = names_a_secret(name) || looks_secret(value) || may_be_password(value);
        Some(match is_secret && !value.is_empty() {
            true => Piece::Secret(value.to_owned()),
            false => Piece::Text(value.to_owned()),
        })
    }

    fn environment(&self, name: &str, default: Option<&str>, field: Field) -> Option<Piece> {
        if let Some(piece) = self.set_by_client(name) {
            return Some(piece);
        }
        // A shell, or a wrapper such as mcp-remote, fills in the server's own variables itself.
        let own = self.server.settings.get("env").get(name).as_str();
        let passes_on = |value: &str| value.contains('$') && value.contains(name);
        if field == Field::Argument && default.is_none() && own.is_some_and(|own| !passes_on(own)) {
            return None;
        }
        let loaded = self.dotenv.iter().rfind(|(known, _)| known == name);
        Some(Piece::Variable {
            name: name.to_owned(),
            default: loaded
                .map(|(_, value)| &**value)
                .or(default)
                .map(str::to_owned),
            is_secret: loaded.is_some() || names_a_secret(name),
        })
    }

    /// The gateway can't prompt, so an input becomes a variable.
    fn input(&self, id: &str) -> Piece {
        // An input called `path` or `home` must not get the value that every process has.
        const TAKEN: [&str; 14] = [
            "HOME", "HOSTNAME", "LANG", "LOGNAME", "MAIL", "NAME", "PATH", "PWD", "SHELL", "TERM",
            "TMPDIR", "TZ", "USER", "USERNAME",
        ];
        let variable = |id: &str| {
            id.to_ascii_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        };
        let mut name = variable(id);
        let mut alike = (self.server.inputs.iter())
            .filter(|input| {
                input
                    .word("id")
                    .is_some_and(|other| variable(other) == name)
            })
            .enumerate();
        let found = alike.find(|(_, input)| input.word("id") == Some(id));
        let (position, input) = found.unwrap_or((0, &Node::Null));
        if position > 0 {
            name += &format!("_{}", position + 1);
        }
        if TAKEN.contains(&&*name) || name.starts_with(|c: char| c.is_ascii_digit()) {
            name.insert_str(0, "INPUT_");
        }
        Piece::Variable {
            default: input.get("default").as_str().map(str::to_owned),
            is_secret: input.get("password").is("true") || names_a_secret(&name),
            name,
        }
    }

    fn file(&self, name: &str) -> Result<Piece, String> {
        let path = match name.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((below, home)) => home.join(below),
            None => self.server.file.folder.join(name),
        };
        config::read_text(&path)
            .map_err(|error| format!("{} can't be read: {error}", path.display()))?;
        Ok(Piece::File(path.to_string_lossy().into_owned()))
    }
}

/// A dev container's `NAME` or `NAME:default`.
fn local_env(reference: &str) -> Result<Piece, String> {
    let (name, default) = match reference.split_once(':') {
        Some((name, default)) => (name, Some(default)),
        None => (reference, None),
    };
    let piece = Piece::Variable {
        name: name.to_owned(),
        default: default.map(str::to_owned),
        is_secret: names_a_secret(name),
    };
    (is_variable(name).then_some(piece)).ok_or_else(|| unknown(&format!("localEnv:{name}")))
}

fn unknown(reference: &str) -> String {
    format!("only the client can fill in `${{{reference}}}`")
}
