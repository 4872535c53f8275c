//! What this machine lets a process enforce.

use std::process::Stdio;
use std::sync::OnceLock;

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
use serde::{Deserialize, Serialize};

use crate::init::Init;
use crate::loopback::Loopback;
use crate::mounts::Mounts;
use crate::{Context, Outcome, helper, namespaces};

pub(crate) const PROBE_ROLE: &str = "sandbox-probe";
/// Before this release, `pid_max` was one setting for the whole machine.
const OWN_PID_MAX: [u32; 2] = [6, 14];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Namespaces {
    None,
    /// A container that masks parts of `/proc` allows no new one.
    AllButPid,
    All,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub namespaces: Namespaces,
    /// Why there aren't more. Empty with [`Namespaces::All`].
    pub obstacle: String,
}

impl Kernel {
    /// Tries the namespaces in a helper, once for the process. Making them isn't proof enough: Ubuntu
    /// allows that, and then refuses every use of them.
    pub fn probe() -> Outcome<&'static Self> {
        static KERNEL: OnceLock<Kernel> = OnceLock::new();
        if let Some(known) = KERNEL.get() {
            return Ok(known);
        }
        let output = helper::command(PROBE_ROLE).stdin(Stdio::null()).output();
        let output = output.cannot("start the sandbox's helper")?;
        let found = match std::os::unix::process::ExitStatusExt::signal(&output.status) {
            // A service manager's filter may end a process for a call that it forbids.
            Some(libc::SIGSYS) => Self::with(Namespaces::None, "seccomp forbids them".to_owned()),
            _ => serde_json::from_slice(&output.stdout).cannot("try the namespaces")?,
        };
        Ok(KERNEL.get_or_init(|| found))
    }

    /// The helper's side of [`Self::probe`].
    pub(crate) fn try_namespaces() -> Self {
        let all_but_pid = namespaces::enter(true, true)
            .and_then(|()| Loopback::open(&[]))
            .and_then(|_| Mounts::new()?.make_rest_read_only());
        match all_but_pid.map(|()| Init::start(None)) {
            Err(obstacle) => Self::with(Namespaces::None, obstacle),
            Ok(Err(obstacle)) => Self::with(Namespaces::AllButPid, obstacle),
            Ok(Ok(_)) => Self::with(Namespaces::All, String::new()),
        }
    }

    fn with(namespaces: Namespaces, obstacle: String) -> Self {
        Self {
            namespaces,
            obstacle,
        }
    }

    /// What a bound on the number of processes needs, if this machine lacks it.
    pub fn lacks_for_process_bound(&self) -> Option<&'static str> {
        match self.namespaces {
            Namespaces::None => Some("user namespaces"),
            _ if !is_exempt_from_process_limit() => None,
            Namespaces::AllButPid => Some("a PID namespace, or a user other than root"),
            Namespaces::All if has_own_pid_max() => None,
            Namespaces::All => Some("Linux 6.14, or a user other than root"),
        }
    }

    /// Whether Landlock decides which Unix sockets a process may connect to, as it does from Linux 7.1.
    pub fn filters_unix_sockets() -> bool {
        strict().handle_access(AccessFs::ResolveUnix).is_ok()
    }
}

/// `RLIMIT_NPROC` doesn't hold for root.
pub(crate) fn is_exempt_from_process_limit() -> bool {
    rustix::process::getuid().is_root()
}

pub(crate) fn has_own_pid_max() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers = release.split(|c: char| !c.is_ascii_digit());
    numbers
        .map_while(|it| it.parse::<u32>().ok())
        .ge(OWN_PID_MAX)
}

/// The error names what the kernel lacks.
pub fn require_landlock() -> Outcome<()> {
    let missing = match strict().handle_access(AccessFs::ReadFile) {
        Err(_) => "Landlock, which this kernel lacks or has turned off",
        Ok(ruleset) => match ruleset.scope(Scope::Signal) {
            Err(_) => "Landlock ABI 6, from Linux 6.12, and this kernel's is older",
            Ok(_) => return Ok(()),
        },
    };
    Err(format!("the sandbox needs {missing}"))
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}
