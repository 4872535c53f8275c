//! Suggests a `sandbox` for a server that has a `command`. A suggestion is printed, and not put in force.

mod hosts;
mod known;
mod launchers;
mod paths;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use self::hosts::Hosts;
use self::known::Known;
use self::launchers::Launcher;
use super::node::{Node, Quotes};
use super::reserved::Reserved;
use crate::config;

/// What a server is started with, with its references filled in.
struct Started<'a> {
    command: &'a str,
    args: Vec<&'a str>,
    /// With those of its `env_file`.
    env: Vec<(String, String)>,
    /// Unless it starts in the config's folder for want of another.
    cwd: Option<PathBuf>,
}

pub(super) struct Suggestion {
    /// `None` for a command that no `sandbox` can confine.
    settings: Option<Vec<(&'static str, Node)>>,
    /// Never holds text from the client's file.
    notes: Vec<&'static str>,
    /// The command runs only with `sandbox: false`, and the import may write that.
    pub turns_off: bool,
    /// The folders in which the server may want to create files.
    pub works_in: BTreeSet<PathBuf>,
}

/// Each upstream's, in the order of the client's file.
#[derive(Default)]
pub(in crate::cli) struct Suggestions(pub(super) Vec<(String, Suggestion)>);

impl<'a> Started<'a> {
    fn of(entry: &'a Node, folder: &Path) -> Option<Self> {
        let file = entry.word("env_file").map(|path| folder.join(path));
        let text = file.and_then(|path| config::read_text(&path).ok());
        let own = entry.get("env").members().iter();
        let mut env = config::env_entries(&text.unwrap_or_default());
        env.extend(own.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))));
        Some(Self {
            command: entry.word("command")?,
            args: entry.get("args").texts().collect(),
            env,
            cwd: entry.word("cwd").map(|cwd| folder.join(cwd)),
        })
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.env.iter().rfind(|(own, _)| own == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// Each argument with the option that it belongs to, if any, and each variable's name and value.
    fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        let before = [""].into_iter().chain(self.args.iter().copied());
        let args = before.zip(&self.args).map(|(before, arg)| {
            let option = arg.split_once('=').filter(|_| arg.starts_with('-'));
            option.unwrap_or((if before.starts_with('-') { before } else { "" }, arg))
        });
        args.chain(self.env.iter().map(|(name, value)| (&**name, &**value)))
    }
}

impl Suggestion {
    /// `entry` has its references filled in, and `folder` is the config's. `None` for a server with a `url`.
    pub(super) fn of(entry: &Node, folder: &Path, reserved: &Reserved<'_>) -> Option<Self> {
        let started = Started::of(entry, folder)?;
        if let Some(launcher) = Launcher::of(&started) {
            return Some(Self {
                settings: None,
                notes: vec![launcher.note()],
                turns_off: launcher == Launcher::Privileged,
                works_in: BTreeSet::new(),
            });
        }
        let known = Known::of(&started);
        let mut paths = paths::named(&started, &known, folder);
        paths.retain(|path| !reserved.has(path));
        let folders = paths.iter().chain(&started.cwd);
        let works_in = folders.flat_map(|path| path.canonicalize()).collect();

        let hosts = Hosts::of(&started, &known);
        let mut notes = Vec::from_iter(known.note);
        if !known.writes && !paths.is_empty() {
            notes.push("move to `write` each path that the server changes");
        }
        notes.extend(&hosts.notes);
        let paths = paths.iter().filter_map(|path| paths::written(path));
        let (read, write) = match known.writes {
            true => (Vec::new(), Vec::from_iter(paths)),
            false => (Vec::from_iter(paths), Vec::new()),
        };
        let in_home = known
            .settings
            .filter(|path| paths::is_in_home(path))
            .map(str::to_owned);
        let own = known.own_folder(&started).map(str::to_owned);
        let settings = [
            ("read", Node::list(read.into_iter().chain(in_home))),
            ("write", Node::list(write.into_iter().chain(own))),
            ("network", hosts.network()),
            ("install_network", Node::list(hosts.for_installer)),
        ];
        let settings = settings.into_iter().filter(|(_, value)| !value.is_empty());
        Some(Self {
            settings: Some(settings.collect()),
            notes,
            turns_off: false,
            works_in,
        })
    }

    /// YAML, indented as a member of an upstream's entry.
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.notes.iter().map(|note| format!("    # {note}")));
        match self.settings.as_deref() {
            None => {}
            Some([]) => lines.push("    sandbox: {}".to_owned()),
            Some(settings) => {
                let block = Node::map(settings.iter().cloned()).block(Quotes::Values, "");
                lines.push("    sandbox:".to_owned());
                lines.extend(block.iter().map(|line| format!("      {line}")));
            }
        }
        lines
    }

    fn json(&self) -> Value {
        let setting = |(key, value): &(&str, Node)| {
            let list = || Value::from_iter(value.texts());
            let value = value.as_str().map_or_else(list, Value::from);
            ((*key).to_owned(), value)
        };
        let settings = self.settings.as_ref();
        let settings = settings.map(|settings| Map::from_iter(settings.iter().map(setting)));
        json!({ "sandbox": settings, "notes": self.notes })
    }
}

impl Suggestions {
    /// Begins with a blank line, unless there is nothing to say.
    pub(in crate::cli) fn lines(&self) -> Vec<String> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let title = "Suggested sandboxes, not in force. To confine a server, check its block and add it to the server's entry:";
        let mut lines = vec![String::new(), title.to_owned()];
        for (name, suggestion) in &self.0 {
            lines.push(format!("  {name}:"));
            lines.extend(suggestion.lines());
        }
        lines
    }

    pub(in crate::cli) fn json(&self) -> Value {
        Value::from_iter(self.0.iter().map(|(name, it)| (name.clone(), it.json())))
    }

    /// A note for each folder that servers work in, and that is the config's `folder` or above it.
    pub(super) fn closed_folders(&self, folder: &Path) -> Vec<String> {
        let note = |above: &Path| {
            let inside = self.0.iter().filter(|(_, it)| it.works_in.contains(above));
            let names = Vec::from_iter(inside.map(|(name, _)| name.as_str()));
            (!names.is_empty()).then(|| {
                format!(
                    "{}: can't create, rename or delete files directly in {}, because the gateway's files \
                     are in or below that folder. To allow that, keep the gateway in a folder outside it: \
                     `toolward init DIR --import FILE`",
                    names.join(", "),
                    above.display()
                )
            })
        };
        let folder = paths::resolved(folder);
        folder.ancestors().filter_map(note).collect()
    }
}
