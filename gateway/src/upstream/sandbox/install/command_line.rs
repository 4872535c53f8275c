//! Tells the options of `npx` or `uvx` from the package, and from the server's own arguments.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Outcome, npx, uvx};
use crate::config::Command;

/// A command that installs a package and then runs it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Npx,
    Uvx,
    UvToolRun,
}

/// Its values may be secret.
#[cfg_attr(test, derive(Debug))]
pub(super) struct CommandLine {
    pub(super) tool: Tool,
    /// Each option's name as written, and its value if it takes one.
    pub(super) options: Vec<(String, Option<String>)>,
    /// The package or the command, and then the server's arguments. May be empty.
    pub(super) words: Vec<String>,
}

impl Tool {
    pub(crate) fn of(program: &Path, args: &[&str]) -> Option<Self> {
        match program.file_name()?.to_str()? {
            "npx" => Some(Self::Npx),
            "uvx" => Some(Self::Uvx),
            "uv" if args.starts_with(&["tool", "run"]) => Some(Self::UvToolRun),
            _ => None,
        }
    }

    pub(in crate::upstream::sandbox) fn of_command(command: &Command) -> Option<Self> {
        let args = command.args.iter().map(|arg| arg.expose().as_str());
        Self::of(&command.program, &Vec::from_iter(args))
    }
}

impl CommandLine {
    pub(super) fn parse(tool: Tool, command: &Command) -> Outcome<Self> {
        let args = command.args.iter().map(|arg| arg.expose().clone());
        Self::from_args(tool, args.skip(if tool == Tool::UvToolRun { 2 } else { 0 }))
    }

    fn from_args(tool: Tool, args: impl Iterator<Item = String>) -> Outcome<Self> {
        let with_value = match tool {
            Tool::Npx => npx::OPTIONS_WITH_VALUE,
            Tool::Uvx | Tool::UvToolRun => uvx::OPTIONS_WITH_VALUE,
        };
        let (mut args, mut options) = (args.peekable(), Vec::new());
        while let Some(arg) = args.next_if(|arg| arg.starts_with('-')) {
            let takes_value = with_value.split_whitespace().any(|name| name == arg);
            options.push(match arg.split_once('=') {
                _ if arg == "--" => break,
                Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
                None if takes_value => {
                    let value = args.next().ok_or_else(|| format!("`{arg}` has no value"))?;
                    (arg, Some(value))
                }
                None => (arg, None),
            });
        }
        Ok(Self {
            tool,
            options,
            words: args.collect(),
        })
    }

    pub(super) fn value(&self, names: &[&str]) -> Option<&str> {
        let mut options = self.options.iter();
        let (_, value) = options.rfind(|(name, _)| names.contains(&name.as_str()))?;
        value.as_deref()
    }

    /// The options, but for those in `left_out`. `map` is applied to each value.
    pub(super) fn options(
        &self,
        left_out: &[&str],
        map: impl Fn(&str) -> OsString,
    ) -> Vec<OsString> {
        let kept = self.options.iter();
        let kept = kept.filter(|(name, _)| !left_out.contains(&name.as_str()));
        let joined = kept.map(|(name, value)| {
            let mut option = OsString::from(name);
            option.extend(value.iter().flat_map(|value| ["=".into(), map(value)]));
            option
        });
        joined.collect()
    }

    pub(super) fn servers_args(&self) -> impl Iterator<Item = OsString> {
        self.words.iter().skip(1).map(OsString::from)
    }

    /// The options' values and the first word, which is all that the installer is told.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        let options = self.options.iter();
        let options = options.filter(|(name, _)| !npx::is_script(self.tool, name));
        let values = options.filter_map(|(_, value)| value.as_deref());
        values.chain(self.words.first().map(String::as_str))
    }

    /// The files and folders among [`Self::values`], but for a cache, which the gateway replaces.
    pub(super) fn paths(&self, cwd: &Path) -> Vec<PathBuf> {
        let cache = self.value(&["--cache", "--cache-dir"]);
        let values = self.values().filter(|value| Some(*value) != cache);
        values.filter_map(|value| as_path(value, cwd)).collect()
    }

    /// The packages that are files or folders.
    pub(super) fn packages(&self, cwd: &Path) -> impl Iterator<Item = PathBuf> {
        let naming: &[&str] = match self.tool {
            Tool::Npx => &["-p", "--package"],
            Tool::Uvx | Tool::UvToolRun => &["--from", "-w", "--with", "--with-editable"],
        };
        let options = self.options.iter();
        let options = options.filter(move |(name, _)| naming.contains(&name.as_str()));
        let values = options.filter_map(|(_, value)| value.as_ref());
        (values.chain(self.words.first())).filter_map(move |value| as_path(value, cwd))
    }
}

/// A bare name is a package, even if a folder has that name too.
pub(super) fn as_path(value: &str, cwd: &Path) -> Option<PathBuf> {
    let written = value.strip_prefix("file:").unwrap_or(value);
    let path = cwd.join(written);
    let is_path = written.starts_with(['.', '/']) || (written.contains('.') && path.is_file());
    (is_path && path.exists()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_arguments_begin_after_the_package() {
        for (tool, line, options, words) in [
            (Tool::Npx, "-y a --token t", "-y", "a --token t"),
            (
                Tool::Npx,
                "--registry u -p a -- b -y",
                "--registry=u -p=a",
                "b -y",
            ),
            (Tool::Npx, "--package=a=b c", "--package=a=b", "c"),
            (
                Tool::Uvx,
                "-q --from a==1 -p 3.12 b -p 1",
                "-q --from=a==1 -p=3.12",
                "b -p 1",
            ),
            (Tool::Uvx, "--offline", "--offline", ""),
        ] {
            let parsed = CommandLine::from_args(tool, line.split(' ').map(String::from)).unwrap();
            let found = parsed.options(&[], |value| value.into());
            assert_eq!(found.join(" ".as_ref()), options, "{line}");
            assert_eq!(parsed.words.join(" "), words, "{line}");
        }
        let cut_short = CommandLine::from_args(Tool::Uvx, ["--from".to_owned()].into_iter());
        assert_eq!(cut_short.unwrap_err(), "`--from` has no value");
    }
}
