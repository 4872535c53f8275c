//! Commands that a `sandbox` can't confine, since they start the server elsewhere or with other rights.

use std::path::Path;

use super::Started;
use crate::config::is_variable;

const ENGINES: [&str; 3] = ["docker", "docker-compose", "nerdctl"];
/// These mount file systems or gain privileges, and even the default level forbids both.
const PRIVILEGED: [&str; 7] = [
    "bwrap", "doas", "flatpak", "pkexec", "podman", "snap", "sudo",
];
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/snap/bin", "/usr/bin", "/usr/local/bin"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Launcher {
    /// A client of a daemon that runs the server.
    Engine,
    Privileged,
    /// Named as a privileged one is. But the client's file chooses what runs under that name, and so could
    /// have any program imported with no sandbox.
    Unverified,
}

impl Launcher {
    pub(super) fn of(started: &Started<'_>) -> Option<Self> {
        let is_assignment =
            |word: &str| word.split_once('=').is_some_and(|(it, _)| is_variable(it));
        let is_wrapped = Path::new(started.command).ends_with("env");
        let program = Path::new(match is_wrapped {
            true => *started.args.iter().find(|word| !is_assignment(word))?,
            false => started.command,
        });
        let is_among = |names: &[&str]| names.iter().any(|name| program.ends_with(name));
        if !is_among(&PRIVILEGED) && !is_snap(program) {
            return is_among(&ENGINES).then_some(Self::Engine);
        }
        let folder = program.parent()?;
        let is_systems = folder == Path::new("") || SYSTEM_FOLDERS.map(Path::new).contains(&folder);
        let redirects = |(name, _): &(String, String)| name == "PATH" || name.starts_with("LD_");
        match is_systems && !is_wrapped && !started.env.iter().any(redirects) {
            true => Some(Self::Privileged),
            false => Some(Self::Unverified),
        }
    }

    pub(super) fn note(self) -> &'static str {
        match self {
            Self::Engine => {
                "no block: the container engine runs this server, so limit it with the engine's own options"
            }
            Self::Privileged => "no block: this command can't run in a sandbox",
            Self::Unverified => {
                "no block: this command may not run in a sandbox; if you trust it, write `sandbox: false`"
            }
        }
    }
}

/// A snap's command is a link to `snap`, in a folder of such links.
fn is_snap(program: &Path) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut files = std::env::split_paths(&folders).map(|folder| folder.join(program));
    let target = files.find_map(|file| file.canonicalize().ok());
    program.starts_with("/snap/bin") || target.is_some_and(|it| it == Path::new("/usr/bin/snap"))
}
