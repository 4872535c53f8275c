//! The users and kernels that a gateway is run with.

use std::fs;
use std::process::Command;

use toolward_tests::{Folder, Gateway, Ran, Setup, binary};

use crate::probe::PROGRAM;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kernel {
    Whole,
    NoNamespaces,
    NoLandlock,
}

#[derive(Debug, Clone, Copy)]
pub struct Machine(pub User, pub Kernel);

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Each user, with namespaces and without.
pub fn machines() -> Vec<Machine> {
    [with(Kernel::Whole), with(Kernel::NoNamespaces)].concat()
}

/// Each user. Only root can be both.
pub fn with(kernel: Kernel) -> Vec<Machine> {
    if is_root() {
        return vec![Machine(User::Root, kernel), Machine(User::Ordinary, kernel)];
    }
    let is_ci = std::env::var_os("CI").is_some();
    assert!(!is_ci, "CI must run the sandbox's tests as root");
    vec![Machine(User::Ordinary, kernel)]
}

impl Machine {
    pub fn has_namespaces(self) -> bool {
        self.1 != Kernel::NoNamespaces
    }

    /// Writes the files, with the probe and the folders `home` and `work`. All are the user's.
    pub fn write(self, setup: Setup) -> Folder {
        let folder = setup.write();
        for name in ["home", "work", "code"] {
            fs::create_dir_all(folder.path(name)).unwrap();
        }
        // A file that this process wrote can't be run while another thread's fork has it open.
        let probe = [binary("toolward-test-probe"), folder.path(PROGRAM)];
        Ran::from(Command::new("cp").args(probe)).ok();
        self.hand_over(&folder);

        let wrapper = binary("toolward-test-machine");
        let mut words = vec![wrapper.to_str().unwrap()];
        words.extend(self.changes_user().then_some("ordinary-user"));
        words.extend(match self.1 {
            Kernel::Whole => None,
            Kernel::NoNamespaces => Some("no-namespaces"),
            Kernel::NoLandlock => Some("no-landlock"),
        });
        words.push("--");
        with_home(folder, "home").through(&words)
    }

    pub fn start(self, setup: Setup) -> Gateway {
        self.serve(self.write(setup))
    }

    pub fn serve(self, folder: Folder) -> Gateway {
        self.hand_over(&folder);
        Gateway::start(folder, &["serve"])
    }

    /// Makes all that is in the folder the user's, so that only a sandbox can keep a child from it.
    pub fn hand_over(self, folder: &Folder) {
        if self.changes_user() {
            let mut chown = Command::new("chown");
            Ran::from(chown.args(["-hR", "65534:65534"]).arg(folder.path(""))).ok();
        }
    }

    fn changes_user(self) -> bool {
        self.0 == User::Ordinary && is_root()
    }
}

pub fn with_home(folder: Folder, name: &str) -> Folder {
    let home = folder.path(name);
    folder.env("HOME", home.to_str().unwrap().trim_end_matches('/'))
}

/// Runs the gateway in a mount namespace of its own, in which `source` is mounted on `target`.
pub fn with_mount(folder: Folder, source: &str, target: &str) -> Folder {
    let script = format!(r#"mount --bind {source} {target} && exec "$@""#);
    folder.through(&[
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        &script,
        "sh",
    ])
}
