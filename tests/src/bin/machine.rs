//! Runs a program as another machine would: `toolward-test-machine [TRAIT]... -- PROGRAM [ARG]...`.
//!
//! - `ordinary-user`: as uid 65534, which only root can ask for.
//! - `no-namespaces`: new namespaces are refused, as under Docker's default seccomp profile. So is
//!   `openat2`, as under the systemd unit.
//! - `no-landlock`: Landlock's system calls are unknown.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::MaskedEq;
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

type Outcome<T> = Result<T, Box<dyn Error>>;

const NAMESPACES: [libc::c_int; 7] = [
    libc::CLONE_NEWCGROUP,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWUTS,
];

fn main() -> Outcome<()> {
    let mut args = std::env::args().skip(1);
    let traits = Vec::from_iter(args.by_ref().take_while(|arg| arg != "--"));
    let path = args.next().ok_or("no program is named")?;
    // The checkout may be in a folder that the other user can't enter.
    let program = File::open(&path)?;
    let mut command = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    for name in traits {
        match name.as_str() {
            "ordinary-user" => _ = command.uid(65534).gid(65534),
            "no-namespaces" => deny_namespaces()?,
            "no-landlock" => refuse(libc::SYS_landlock_create_ruleset, vec![], libc::ENOSYS)?,
            _ => return Err(format!("`{name}` is no trait").into()),
        }
    }
    Err(command.arg0(path).args(args).exec().into())
}

fn deny_namespaces() -> Outcome<()> {
    let asks_for = |flag: libc::c_int| {
        let condition = SeccompCondition::new(0, Dword, MaskedEq(flag as u64), flag as u64)?;
        SeccompRule::new(vec![condition])
    };
    let flags = NAMESPACES.into_iter().map(asks_for);
    refuse(
        libc::SYS_clone,
        flags.collect::<Result<_, _>>()?,
        libc::EPERM,
    )?;
    refuse(libc::SYS_unshare, vec![], libc::EPERM)?;
    refuse(libc::SYS_openat2, vec![], libc::ENOSYS)?;
    // A filter can't see this call's flags. The C library falls back on `clone`.
    refuse(libc::SYS_clone3, vec![], libc::ENOSYS)
}

/// With no rule, the call is always refused.
fn refuse(call: libc::c_long, rules: Vec<SeccompRule>, errno: libc::c_int) -> Outcome<()> {
    let filter = SeccompFilter::new(
        BTreeMap::from([(call, rules)]),
        SeccompAction::Allow,
        SeccompAction::Errno(errno.cast_unsigned()),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
