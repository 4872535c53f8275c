//! A temporary folder in which the binaries run.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// A binary of this workspace: in `TOOLWARD_BIN_DIR`, or else built with the running test.
#[track_caller]
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().expect("the test knows its own path");
    let chosen = std::env::var_os("TOOLWARD_BIN_DIR").map(PathBuf::from);
    let own = test.ancestors().nth(2).map(Path::to_owned);
    let found = chosen
        .or(own)
        .and_then(|folder| folder.join(name).canonicalize().ok());
    let Some(path) = found else {
        panic!("{name} is not built: run `cargo build --workspace` first")
    };
    path
}

/// Removed when dropped.
pub struct Folder {
    root: TempDir,
    env: Vec<(String, String)>,
    /// A program and its arguments, through which `toolward` is run.
    wrapper: Vec<String>,
    /// In place of the `toolward` that is under test.
    pub(crate) program: Option<PathBuf>,
    /// The store that its config names, if that is the folder's own.
    pub(crate) redis: Option<Box<crate::Redis>>,
    /// The upstreams that its config names, which so serve for as long as it lasts.
    pub(crate) upstreams: Vec<crate::Upstream>,
}

/// What a finished command left.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Default for Folder {
    fn default() -> Self {
        Self {
            root: TempDir::new().expect("a temporary folder is made"),
            env: Vec::new(),
            wrapper: Vec::new(),
            program: None,
            redis: None,
            upstreams: Vec::new(),
        }
    }
}

impl Folder {
    /// Gives every command that runs here a variable.
    #[must_use]
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Runs every command here through another program, which must `exec` the arguments after its own.
    #[must_use]
    pub fn through(mut self, wrapper: &[&str]) -> Self {
        self.wrapper = wrapper.iter().map(|&word| word.to_owned()).collect();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Replaces a file in one step, as editors do, making its folders. The file belongs to whoever owns
    /// this folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        let parent = path.parent().expect("the file is in a folder");
        fs::create_dir_all(parent).expect("the folder is made");
        let draft = NamedTempFile::new_in(parent).expect("a draft is made");
        fs::write(&draft, contents).expect("the draft is written");
        let owner = fs::metadata(&self.root).expect("the folder exists").uid();
        chown(&draft, Some(owner), None).expect("the draft is handed over");
        draft.persist(&path).expect("the draft is renamed");
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("the file is readable")
    }

    /// Runs `toolward` here, to its end.
    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::from(&mut self.command(args))
    }

    /// `toolward`, ready to run here.
    pub fn command(&self, args: &[&str]) -> Command {
        let wrapper = self.wrapper.iter().map(PathBuf::from);
        let program = self.program.clone().unwrap_or_else(|| binary("toolward"));
        let words = Vec::from_iter(wrapper.chain([program]));
        let mut command = Command::new(&words[0]);
        crate::without_own_proxies(&mut command)
            .args(&words[1..])
            .args(args)
            .current_dir(self.root.path())
            .env("NO_COLOR", "1")
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null());
        command
    }

    /// As [`Self::raw_audit`], without the `ahead` record of a request that has its own.
    pub fn audit(&self) -> Vec<Value> {
        let request = |record: &Value| format!("{} {}", record["requestId"], record["method"]);
        let mut records = self.raw_audit();
        let own = records.iter().filter(|record| record["ahead"] != true);
        let finished: HashSet<_> = own.map(request).collect();
        records.retain(|record| record["ahead"] != true || !finished.contains(&request(record)));
        records
    }

    /// The records in `state/audit`, oldest first, but for a line that is torn or still being written.
    pub fn raw_audit(&self) -> Vec<Value> {
        let files = fs::read_dir(self.path("state/audit"))
            .into_iter()
            .flatten()
            .flatten();
        let mut records: Vec<Value> = Vec::new();
        for path in files
            .map(|file| file.path())
            .filter(|path| path.extension().is_some_and(|e| e == "jsonl"))
        {
            let bytes = fs::read(path).unwrap_or_default();
            records.extend(
                bytes
                    .split(|&byte| byte == b'\n')
                    .filter_map(|line| serde_json::from_slice(line).ok()),
            );
        }
        records.sort_by_key(|record| record["seq"].as_u64());
        records
    }
}

impl From<&mut Command> for Ran {
    fn from(command: &mut Command) -> Self {
        let output = crate::without_own_proxies(command)
            .output()
            .expect("the command starts");
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    /// What the command printed, given that it succeeded.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = serde_json::from_str(&self.stdout) else {
            panic!("the command printed no JSON: {self:?}")
        };
        value
    }
}
