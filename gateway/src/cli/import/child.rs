//! A server that the client starts: its command line, its environment and its working folder.

use std::path::{Path, PathBuf};

use super::client::{Client, Server};
use super::entry::{Entry, optional};
use super::node::Node;
use super::secrets::names_a_secret;
use super::values::Values;
use super::variables::{Field, Piece};
use crate::config::{self, is_variable};

pub(super) fn add(
    entry: &mut Entry,
    command: &str,
    server: &Server<'_>,
    workspace: &Path,
    values: &mut Values<'_>,
) -> Result<(), String> {
    let words = command_line(command, server.settings.get("args"), values)?;
    if server.file.is_dev_container() {
        values.note(
            "it will run where the gateway does, without the dev container's image, `containerEnv` or `remoteEnv`",
        );
    }
    let (program, args) = words.split_first().ok_or("its `command` is empty")?;
    let pieces = values.pieces(program, Field::Path)?;
    entry
        .settings
        .push(("command", values.path("command", pieces)));

    let mut after_secret_flag = false;
    let mut items = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        let (name, value) = arg.split_once(['=', ':']).unwrap_or((arg, ""));
        let secret = after_secret_flag && !arg.starts_with("--")
            || !value.is_empty() && names_a_secret(name);
        let pieces = values.pieces(arg, Field::Argument)?;
        items.push(values.guarded(&format!("arg{}", index + 1), pieces, secret));
        after_secret_flag = arg.starts_with('-') && value.is_empty() && names_a_secret(name);
    }
    if !items.is_empty() {
        entry.settings.push(("args", Node::List(items)));
    }
    let env = environment(server, &words, values)?;
    if !env.is_empty() {
        entry.settings.push(("env", env));
    }

    if let Some(file) = server.settings.word("envFile") {
        let file = from_folder("envFile", file, workspace, values)?;
        let path = values
            .carried
            .fill(file.as_str().unwrap_or_default(), values.folder);
        match config::read_text(Path::new(&path)) {
            Ok(_) => entry.settings.push(("env_file", file)),
            Err(error) => {
                entry.lacks_env_file = true;
                values.note(format!(
                    "its `envFile`, {path}, can't be read: {error}. The policy denies the upstream \
                     until you give it `env_file` and remove that rule"
                ));
            }
        }
    }
    let cwd = match (server.settings.word("cwd"), server.project) {
        (Some(cwd), _) => Some(from_folder("cwd", cwd, workspace, values)?),
        (None, project) => {
            entry.is_cwd_guessed = project.is_none();
            let folder = project
                .map(Path::to_owned)
                .or_else(|| guess_folder(server, &words, workspace));
            if let Some(folder) = folder.as_ref().filter(|_| entry.is_cwd_guessed) {
                values.note(format!("it will start in {}", folder.display()));
            }
            folder.map(|folder| values.path("cwd", vec![text_of(&folder)]))
        }
    };
    entry.settings.extend(cwd.map(|cwd| ("cwd", cwd)));
    Ok(())
}

/// The program and its arguments.
fn command_line(
    command: &str,
    args: &Node,
    values: &mut Values<'_>,
) -> Result<Vec<String>, String> {
    // Cursor takes a whole command line here, but a path may hold spaces too.
    let first = command.split(' ').next().unwrap_or(command);
    let is_line = first != command
        && (!first.contains(['/', '\\'])
            || first.starts_with(['"', '\''])
            || Path::new(first).is_file());
    let mut words = vec![command.to_owned()];
    if is_line {
        values.note("`command` was split at its spaces; check it");
        words = shlex::split(command).ok_or("its `command` has a quote that isn't closed")?;
        // Only a shell takes `NAME=value program`, and the value may be a secret.
        let assigned = words.first().and_then(|word| word.split_once('='));
        if assigned.is_some_and(|(name, _)| is_variable(name)) {
            words.insert(0, "env".to_owned());
        }
    }
    words.extend(
        args.items()
            .iter()
            .filter_map(Node::as_str)
            .map(str::to_owned),
    );
    if let [shell, flag, _, ..] = &words[..]
        && matches!(&*shell.to_ascii_lowercase(), "cmd" | "cmd.exe")
        && flag.eq_ignore_ascii_case("/c")
    {
        values.note("`cmd /c`, which only Windows needs, was taken off its command");
        words.drain(..2);
    }
    Ok(words)
}

fn environment(
    server: &Server<'_>,
    words: &[String],
    values: &mut Values<'_>,
) -> Result<Node, String> {
    let client = server.file.client;
    let mut env = Vec::new();
    for (name, value) in server.settings.get("env").members() {
        let Some(value) = value.as_str().filter(|_| config::is_env_name(name)) else {
            values.note(format!("`env.{name}` was not carried over"));
            continue;
        };
        let mut pieces = Vec::new();
        // VS Code adds to the PATH that it has.
        if client == Client::VsCode && name == "PATH" {
            pieces.extend([Piece::variable("PATH", None), Piece::Text(":".to_owned())]);
        }
        pieces.extend(values.pieces(value, Field::Other)?);
        env.push((&**name, values.guarded(name, pieces, names_a_secret(name))));
    }

    // Claude Code passes the `env` of its settings to every server.
    for (name, _) in server.client_env.members() {
        if env.iter().any(|(set, _)| set == name) {
            continue;
        }
        let piece = values.variables.set_by_client(name);
        match piece.filter(|_| config::is_env_name(name)) {
            Some(piece) => {
                values.note(format!("is given {name} from the client's settings"));
                env.push((&**name, values.guarded(name, vec![piece], false)));
            }
            None => values.note(format!("is not given {name} from the client's settings")),
        }
    }

    // Codex lists the variables that it passes on. Most other clients pass on all of theirs, and the
    // gateway doesn't, which would leave `docker run -e NAME` with nothing to take.
    let listed = server.settings.get("env_vars").items().iter();
    let mut passed = Vec::from_iter(listed.filter_map(|item| item.as_str().or(item.word("name"))));
    if is_one_of(words, &["docker", "podman"])
        && !matches!(client, Client::Codex | Client::ClaudeDesktop)
        && server.settings.word("envFile").is_none()
    {
        let flags = words
            .windows(2)
            .filter(|pair| matches!(&*pair[0], "-e" | "--env"));
        passed.extend(flags.map(|pair| &*pair[1]).filter(|name| is_variable(name)));
    }
    for name in passed {
        if !is_variable(name) {
            values.note(format!("`env_vars.{name}` was not carried over"));
        } else if server
            .settings
            .get("env")
            .members()
            .iter()
            .all(|(set, _)| set != name)
            && env.iter().all(|(set, _)| *set != name)
        {
            env.push((name, optional(name)));
        }
    }
    const PROJECT_DIR: &str = "CLAUDE_PROJECT_DIR";
    if let Some(project) = server.project.filter(|_| client == Client::ClaudeCode)
        && env.iter().all(|(set, _)| *set != PROJECT_DIR)
    {
        env.push((
            PROJECT_DIR,
            values.path(PROJECT_DIR, vec![text_of(project)]),
        ));
    }
    Ok(Node::map(env))
}

/// A path that starts at `folder` if it is relative.
fn from_folder(
    label: &str,
    path: &str,
    folder: &Path,
    values: &mut Values<'_>,
) -> Result<Node, String> {
    let mut pieces = values.pieces(path, Field::Path)?;
    if let Some(
        Piece::Text(start)
        | Piece::Secret(start)
        | Piece::Variable {
            default: Some(start),
            ..
        },
    ) = pieces.first_mut()
    {
        // Joining leaves an absolute path as it is.
        *start = folder.join(&*start).to_string_lossy().into_owned();
    }
    Ok(values.path(label, pieces))
}

/// For a file that belongs to no project: the folder that has the script which the server names.
fn guess_folder(server: &Server<'_>, words: &[String], workspace: &Path) -> Option<PathBuf> {
    let env = server.settings.get("env").members().iter();
    let values = words
        .iter()
        .map(String::as_str)
        .chain(env.filter_map(|(_, value)| value.as_str()));
    let paths = values.map(|value| value.rsplit('=').next().unwrap_or(value));
    let paths = Vec::from_iter(paths.filter(|path| Path::new(path).is_relative()));
    let mut folders = vec![workspace.to_owned(), server.file.folder.clone()];
    folders.extend(
        std::env::current_dir()
            .into_iter()
            .chain(std::env::home_dir()),
    );
    let has_script = |folder: &PathBuf| {
        let mut files = paths.iter().filter(|path| path.contains(['.', '/']));
        files.any(|path| folder.join(path).is_file())
    };
    // A package runs the same anywhere, and the config should not depend on a folder for nothing.
    let is_package = is_one_of(words, &["npx", "uvx", "bunx", "docker", "podman"]);
    let names_path =
        |path: &&str| path.starts_with('.') || !path.is_empty() && workspace.join(path).exists();
    (folders.into_iter().find(has_script))
        .or_else(|| (!is_package || paths.iter().any(names_path)).then(|| workspace.to_owned()))
}

fn is_one_of(words: &[String], programs: &[&str]) -> bool {
    let is = |name| {
        words
            .first()
            .is_some_and(|program| Path::new(program).ends_with(name))
    };
    programs.iter().any(is)
}

fn text_of(path: &Path) -> Piece {
    Piece::Text(path.to_string_lossy().into_owned())
}
