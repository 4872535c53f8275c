//! Finds a command's own code: its program, that program's interpreter, and where each is installed.
//!
//! A child may be able to change its own program, and so its links and its `#!` line. Those then give it
//! nothing but an installed interpreter with that interpreter's libraries, as a virtual environment needs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use toolward_sandbox::Program;

use super::protection::Resolved;
use crate::config::Walk;

/// Links and `#!` lines, which may form a circle.
const MOST_STEPS: usize = 24;
/// The kernel reads no more of a `#!` line.
const LONGEST_SHEBANG: u64 = 256;
/// Of the folder above a `bin`. That folder may be `~/.local` or a project, and so hold data too.
const INSTALLED_PARTS: [&str; 5] = ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"];
/// Without their versions.
const INTERPRETERS: [&str; 10] = [
    "bash", "bun", "deno", "java", "node", "perl", "php", "python", "ruby", "sh",
];
const MANIFESTS: [&str; 2] = ["package.json", "pyproject.toml"];

/// Reads the disk.
pub(super) struct Code<'a> {
    program: &'a Program,
    protected: &'a Resolved,
    steps: usize,
    /// Some may be missing.
    pub(super) paths: BTreeSet<PathBuf>,
}

impl<'a> Code<'a> {
    pub(super) fn of(program: &'a Program, protected: &'a Resolved) -> Self {
        let mut code = Self {
            program,
            protected,
            steps: 0,
            paths: BTreeSet::new(),
        };
        code.add_command(&program.path);
        if let Some(script) = code.script() {
            code.add_script(&script);
        }
        code
    }

    /// `command` is a path, or a name on the child's `PATH`.
    pub(super) fn add_command(&mut self, command: &Path) {
        self.steps = 0;
        if let Some(file) = self.locate(command) {
            self.add_executable(&file, true);
        }
    }

    fn locate(&self, command: &Path) -> Option<PathBuf> {
        let Program { cwd, .. } = self.program;
        if command.components().count() > 1 {
            return Some(cwd.join(command)).filter(|file| is_executable(file));
        }
        let folders = std::env::split_paths(self.program.variable("PATH")?);
        (folders.map(|folder| cwd.join(folder).join(command))).find(|file| is_executable(file))
    }

    /// `is_trusted` is false once a child could have chosen the way to `file`.
    fn add_executable(&mut self, file: &Path, is_trusted: bool) -> Option<()> {
        self.steps = Some(self.steps + 1).filter(|&steps| steps <= MOST_STEPS)?;
        let walk = Walk::along(file.parent()?);
        let is_trusted = is_trusted && self.protected.childs_link_in(&walk).is_none();
        let folder = walk.error.is_none().then_some(walk.end)?;
        let file = folder.join(file.file_name()?);
        if is_trusted {
            self.add_package(&folder);
        }
        if is_trusted || (is_interpreter(&file) && is_executable(&file)) {
            self.add_prefix(&folder);
        }
        let trusts_next = is_trusted && !self.protected.may_be_childs(&file);
        if let Ok(target) = file.read_link() {
            return self.add_executable(&folder.join(target), trusts_next);
        }
        self.paths.extend(is_trusted.then(|| file.clone()));
        let named = interpreter_of(&file)?;
        // Which `node` is on `PATH` is the operator's choice.
        let is_on_path = named.components().count() == 1 && is_interpreter(&named);
        self.add_executable(&self.locate(&named)?, trusts_next || is_on_path)
    }

    /// For an executable in `folder` that needs all that was installed with it.
    fn add_package(&mut self, folder: &Path) {
        self.paths.extend(outermost_node_modules(folder));
        // pyenv, asdf and mise keep every version of a runtime beside their shims.
        let is_whole = |prefix: &&Path| {
            folder.ends_with("shims") || (folder.ends_with("bin") && is_conda(prefix))
        };
        self.paths
            .extend(folder.parent().filter(is_whole).map(Path::to_owned));
    }

    fn add_prefix(&mut self, folder: &Path) {
        let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin")) else {
            return;
        };
        (self.paths).extend(INSTALLED_PARTS.map(|part| prefix.join(part)));
        if let Some(python) = base_of_venv(prefix).and_then(|it| self.locate(&it)) {
            self.add_executable(&python, false);
        }
    }

    /// The file that an interpreter is to run: its first argument that is a file.
    fn script(&self) -> Option<PathBuf> {
        let args = self.program.args.iter();
        let mut args = args.take_while(|arg| !["-c", "-e", "-m"].iter().any(|it| arg == it));
        let first = args.find(|arg| !arg.as_encoded_bytes().starts_with(b"-") && *arg != "run")?;
        let script = self.protected.follow(&self.program.cwd.join(first))?;
        (is_interpreter(&self.program.path) && script.is_file()).then_some(script)
    }

    /// A script's folder counts only if it is a package's `dist` or `src`, say. A project's top folder
    /// may have anything in it.
    fn add_script(&mut self, script: &Path) {
        self.paths.insert(script.to_owned());
        let Some(folder) = script.parent() else {
            return;
        };
        self.add_node_modules(folder);
        let is_package = |folder: &Path| MANIFESTS.iter().any(|name| folder.join(name).is_file());
        let is_output = ["build", "dist", "lib", "src"].map(OsStr::new);
        let is_output = folder.file_name().is_some_and(|it| is_output.contains(&it));
        if is_output && folder.parent().is_some_and(is_package) {
            self.paths.insert(folder.to_owned());
        }
    }

    /// What Node.js looks at to find the packages that a file in `folder` imports.
    pub(super) fn add_node_modules(&mut self, folder: &Path) {
        let each = |above: &Path| ["node_modules", "package.json"].map(|name| above.join(name));
        self.paths.extend(folder.ancestors().flat_map(each));
    }
}

fn is_executable(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

fn is_interpreter(file: &Path) -> bool {
    let name = file.file_name().and_then(OsStr::to_str).unwrap_or_default();
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

fn is_conda(prefix: &Path) -> bool {
    prefix.join("conda-meta").is_dir()
}

fn outermost_node_modules(folder: &Path) -> Option<PathBuf> {
    let found = folder.ancestors().filter(|it| it.ends_with("node_modules"));
    found.last().map(Path::to_owned)
}

/// A virtual environment may have a copy of Python, whose library stays where it was installed.
fn base_of_venv(prefix: &Path) -> Option<PathBuf> {
    let settings = head(&prefix.join("pyvenv.cfg"), 4096)?;
    let pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, home) = pairs.into_iter().find(|(name, _)| name.trim() == "home")?;
    Some(Path::new(home.trim()).join("python3"))
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let start = head(script, LONGEST_SHEBANG)?;
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    match Path::new(words.next()?) {
        env if env.ends_with("env") => {
            (words.find(|word| !word.starts_with('-') && !word.contains('='))).map(PathBuf::from)
        }
        interpreter => Some(interpreter.to_owned()),
    }
}

/// It never waits, since a child could have left a pipe in place of the file.
pub(super) fn head(file: &Path, most: u64) -> Option<String> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut options = File::options();
    options.read(true).custom_flags(nix::libc::O_NONBLOCK);
    let mut bytes = Vec::new();
    let opened = options.open(file).ok()?;
    opened.take(most).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
