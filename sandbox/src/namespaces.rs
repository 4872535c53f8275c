//! Entering new namespaces, as any user.

use std::fs;

use nix::sched::{CloneFlags, unshare};
use rustix::process::{getegid, geteuid};

use crate::{Context, Outcome};

/// The process must have one thread. It keeps its user and group ids. Only what it starts afterwards
/// is in the new PID namespace.
pub(crate) fn enter(own_pids: bool, own_network: bool) -> Outcome<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let mut kinds = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
    kinds.set(CloneFlags::CLONE_NEWPID, own_pids);
    kinds.set(CloneFlags::CLONE_NEWNET, own_network);
    unshare(kinds).cannot("make a user namespace")?;
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{file}"), text).cannot("set up a user namespace")?;
    }
    Ok(())
}
