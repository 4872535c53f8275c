//! `init --import`: the servers in a Claude Desktop, Cursor or VS Code file, as upstreams.

mod values;

use std::collections::HashSet;
use std::path::Path;

use miette::{IntoDiagnostic, WrapErr, bail, miette};
use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use toolward_protocol::{Json, quote};

use crate::config::{self, is_name_char};
use values::{Values, names_a_secret};

/// The folder, beside the config, that secrets are moved to.
pub(super) const SECRETS: &str = "secrets";

#[derive(Default)]
pub(super) struct Import {
    pub names: Vec<String>,
    /// The entries of `upstreams`.
    pub yaml: String,
    /// Files that the entries refer to: each file's name and text.
    pub secrets: Vec<(String, String)>,
    /// What was changed, and what could not be carried over.
    pub notes: Vec<String>,
}

pub(super) fn servers(file: &Path) -> miette::Result<Import> {
    let shown = file.display();
    let text = config::read_text(file).into_diagnostic();
    let text = plain_json(&text.wrap_err_with(|| format!("can't read {shown}"))?)?;
    serde_json::from_str::<IgnoredAny>(&text)
        .map_err(|error| miette!("{shown}:{}: this is not JSON: {error}", error.line()))?;

    // Claude Desktop and Cursor; VS Code's mcp.json; its settings.json; its workspace files.
    let lists: [&[&str]; 4] = [
        &["mcpServers"],
        &["servers"],
        &["mcp", "servers"],
        &["settings", "mcp", "servers"],
    ];
    let lists = lists
        .into_iter()
        .filter_map(|path| Json::new(&text).at(path));
    let file = std::path::absolute(file).into_diagnostic()?;
    let mut import = Import::default();
    for (name, server) in lists.flat_map(Json::members) {
        match obstacle(server) {
            Some(cause) => import
                .notes
                .push(format!("{name}: left out, because {cause}")),
            None => import.add(&name, server, &file),
        }
    }
    if import.names.is_empty() {
        let expected = "expected them under `mcpServers` or `servers`".to_owned();
        let help = if import.notes.is_empty() {
            expected
        } else {
            import.notes.join("\n")
        };
        bail!(help = help, "{shown} has no servers to import");
    }
    Ok(import)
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

fn obstacle(server: Json<'_>) -> Option<&'static str> {
    let is = |key: &str, value: &str| server.get(key).is_some_and(|found| found.text() == value);
    if is("disabled", "true") || is("enabled", "false") {
        return Some("it is disabled");
    }
    if server
        .string("command")
        .is_some_and(|command| !command.trim().is_empty())
    {
        return None;
    }
    match server.string("url") {
        None => Some("it has no `command` or `url`"),
        Some(url) if url.contains("${") => None,
        Some(url) => config::url(&url).err().map(|(wrong, _)| wrong),
    }
}

impl Import {
    fn add(&mut self, written: &str, server: Json<'_>, file: &Path) {
        let name = self.free_name(written);
        if name != written {
            self.notes.push(format!("{written}: now called `{name}`"));
        }
        let mut values = Values::new(&name, server, file, self);
        let (settings, carried) = match server.string("command") {
            Some(command) if !command.trim().is_empty() => (
                child(&command, server, &mut values),
                ["command", "args", "env", "cwd"].as_slice(),
            ),
            _ => (remote(server, &mut values), ["url", "headers"].as_slice()),
        };
        // The transport is detected, and `obstacle` has dealt with `disabled` and `enabled`.
        let needless = ["type", "transport", "disabled", "enabled"];
        for (key, value) in server.members() {
            let is_empty = matches!(value.text(), "null" | "[]" | "{}" | "\"\"");
            if !carried.contains(&&*key) && !needless.contains(&&*key) && !is_empty {
                values.note(format!("`{key}` was not carried over"));
            }
        }
        self.yaml += &format!("  {}:\n", yaml_key(&name));
        self.yaml
            .extend(settings.iter().map(|line| format!("    {line}\n")));
        self.names.push(name);
    }

    fn free_name(&self, written: &str) -> String {
        let words: Vec<_> = written
            .split(|c| !is_name_char(c))
            .filter(|w| !w.is_empty())
            .collect();
        let base = if words.is_empty() {
            "server".to_owned()
        } else {
            words.join("-")
        };
        let mut name = base.clone();
        for number in 2.. {
            if !self.names.contains(&name) {
                break;
            }
            name = format!("{base}-{number}");
        }
        name
    }
}

fn child(command: &str, server: Json<'_>, values: &mut Values<'_>) -> Vec<String> {
    let written = server.get("args").filter(|args| !args.is_null());
    let mut args: Vec<String> = written
        .into_iter()
        .flat_map(Json::items)
        .filter_map(scalar)
        .collect();
    if written.is_some_and(|list| !list.is_array() || list.items().count() != args.len()) {
        values.note("`args` is not a list of strings, and was not carried over whole");
    }
    // Cursor takes a whole command line here.
    let mut program = command.trim();
    let is_line = |(first, _): &(&str, &str)| !first.contains(['/', '\\']);
    if let Some((first, rest)) = program.split_once(' ').filter(is_line) {
        values.note("`command` was split at its spaces; check it");
        args.splice(..0, rest.split_whitespace().map(str::to_owned));
        program = first;
    }

    let mut lines = vec![format!("command: {}", values.plain(program))];
    let mut after_secret_flag = false;
    let mut items = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        let (name, value) = arg.split_once(['=', ':']).unwrap_or((arg, ""));
        let is_flag = arg.starts_with('-');
        let secret = after_secret_flag && !arg.starts_with("--")
            || !value.is_empty() && names_a_secret(name);
        items.push(values.guarded(&format!("arg{}", index + 1), arg, secret));
        after_secret_flag = is_flag && value.is_empty() && names_a_secret(name);
    }
    if !items.is_empty() {
        lines.push(format!("args: [{}]", items.join(", ")));
    }
    lines.extend(mapping("env", server, values, names_a_secret));
    lines.extend(values.working_folder().map(|cwd| format!("cwd: {cwd}")));
    lines
}

fn remote(server: Json<'_>, values: &mut Values<'_>) -> Vec<String> {
    let url = values.guarded("url", &server.string("url").unwrap_or_default(), false);
    let mut lines = vec![format!("url: {url}")];
    lines.extend(mapping("headers", server, values, |_| true));
    lines
}

fn mapping(
    key: &str,
    server: Json<'_>,
    values: &mut Values<'_>,
    is_secret: fn(&str) -> bool,
) -> Vec<String> {
    let mut lines = Vec::new();
    let is_header = key == "headers";
    // If a name is given twice, clients take the last value.
    let mut seen = HashSet::new();
    let mut members = Vec::from_iter(server.object(key).members());
    members.reverse();
    members.retain(|(name, _)| {
        seen.insert(if is_header {
            name.to_ascii_lowercase()
        } else {
            name.to_string()
        })
    });
    for (name, value) in members.into_iter().rev() {
        let is_usable = match is_header {
            true => config::header_name(&name).is_ok(),
            false => config::is_env_name(&name),
        };
        match scalar(value).filter(|_| is_usable) {
            Some(value) => {
                let value = values.guarded(&name, &value, is_secret(&name));
                lines.push(format!("  {}: {value}", yaml_key(&name)));
            }
            None => values.note(format!("`{key}.{name}` was not carried over")),
        }
    }
    if !lines.is_empty() {
        lines.insert(0, format!("{key}:"));
    }
    lines
}

fn scalar(value: Json<'_>) -> Option<String> {
    let is_bare = !(value.is_null() || value.is_object() || value.is_array() || value.is_string());
    if is_bare {
        Some(value.text().to_owned())
    } else {
        value.as_str().map(Into::into)
    }
}

/// JSON's strings are YAML's too.
fn yaml_key(name: &str) -> String {
    let is_word =
        name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_name_char);
    if is_word && !name.eq_ignore_ascii_case("null") {
        name.to_owned()
    } else {
        quote(name)
    }
}
