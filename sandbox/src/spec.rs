//! What the helper is to run, and with which rights.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Namespaces, Protected};

/// It has no `Debug`, since arguments and variables may be secret.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub program: Program,
    /// What the process may reach, but for what is `protected`.
    pub grants: Vec<Grant>,
    pub protected: Protected,
    /// What the process may reach even inside a protected folder.
    pub exceptions: Vec<Grant>,
    /// `None`: the process keeps the network and most system calls.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    /// A bare name is looked up on the `PATH` in `env`.
    pub path: PathBuf,
    pub args: Vec<OsString>,
    /// The whole environment. Of two equal names, the later wins.
    pub env: Vec<(String, OsString)>,
    pub cwd: PathBuf,
}

/// A file, or a folder with all that is in it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    /// Absolute. A path that is missing or passes through a symbolic link grants nothing, so a link
    /// that is put there after the path was checked leads nowhere.
    pub path: PathBuf,
    pub access: Access,
}

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// Read and execute.
    Read,
    Write,
    /// Connect to Unix sockets too.
    Full,
}

#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub namespaces: Namespaces,
    pub network: Network,
    /// An empty folder among the `exceptions`.
    pub temp: PathBuf,
    /// Symbolic links to make, each with its target. They are made with the process's own rights,
    /// since an earlier process may have left links of its own on the way to them.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Files that it can't read, and that are to look like `/dev/null` where there are namespaces.
    pub masked: Vec<PathBuf>,
    /// Bytes, for each process.
    pub memory: Option<u64>,
    /// Threads count too.
    pub processes: Option<u64>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// No internet socket can be made.
    Closed,
    /// A network namespace with no way out but the listeners in [`crate::Started`]: one at
    /// [`crate::PROXY`], and then one for each of these names and ports.
    Proxied(Vec<(String, u16)>),
    /// The machine's own.
    Open,
}

impl Grant {
    pub fn new(path: impl Into<PathBuf>, access: Access) -> Self {
        Self {
            path: path.into(),
            access,
        }
    }
}

impl Program {
    pub fn variable(&self, name: &str) -> Option<&OsString> {
        let found = self.env.iter().rfind(|(own, _)| own == name);
        found.map(|(_, value)| value)
    }

    pub fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.to_owned(), value.into()));
    }

    /// The message for a program that `exec` refused.
    pub fn start_failure(&self, error: &std::io::Error) -> String {
        let (path, cwd) = (self.path.display(), self.cwd.display());
        format!("cannot start {path} in {cwd}: {error}")
    }

    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.path);
        command.args(&self.args).current_dir(&self.cwd).env_clear();
        command.envs(self.env.iter().cloned());
        command
    }
}
