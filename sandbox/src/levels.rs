//! The restrictions of each level, in the order in which they have to be applied.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Resource;
use rustix::thread::CapabilitySet;

use crate::files::{Rules, protect_kernel_files};
use crate::init::Init;
use crate::loopback::Loopback;
use crate::mounts::{Mounts, SHARED_MEMORY};
use crate::syscalls::{self, Allowed};
use crate::{
    Access, Confinement, Context, Control, Grant, Granted, Kernel, Namespaces, Network, Outcome,
    Spec, kernel, namespaces, privileges,
};

/// What runtimes read of `/proc`, beside their own process. The rest shows other processes' arguments.
const MACHINE_FACTS: [&str; 9] = [
    "cpuinfo",
    "filesystems",
    "loadavg",
    "meminfo",
    "stat",
    "sys/kernel/osrelease",
    "sys/vm/overcommit_memory",
    "uptime",
    "version",
];

/// Leaves the calling thread, and those that it starts, no file, no socket and no other process: only
/// the descriptors that are open. On a kernel without some of Landlock, it applies what there is.
pub fn confine_self() -> Outcome<()> {
    Rules::new(true)?.enforce()?;
    privileges::keep_only(CapabilitySet::empty())?;
    syscalls::restrict(Some(&Allowed::default()))
}

/// Keeps the process from the protected paths and from other processes, and no more.
pub(crate) fn protect(spec: &mut Spec) -> Outcome<Granted> {
    protect_kernel_files(&mut spec.protected);
    let mut rules = Rules::new(false)?;
    add_grants(&mut rules, spec, None)?;
    let granted = rules.enforce()?;
    privileges::keep_only(privileges::AS_ANY_USER)?;
    syscalls::restrict(None)?;
    Ok(granted)
}

fn add_grants(rules: &mut Rules, spec: &Spec, mut mounts: Option<&mut Mounts>) -> Outcome<()> {
    let mut keep_writable = |path: &Path, file: BorrowedFd<'_>| {
        (mounts.as_mut()).map_or(Ok(()), |mounts| mounts.keep_writable(path, file))
    };
    rules.allow_around(&spec.grants, &spec.protected, &mut keep_writable)?;
    for grant in &spec.exceptions {
        if let Some(file) = rules.allow(grant)?.filter(|_| grant.access > Access::Read) {
            keep_writable(&grant.path, file.as_fd())?;
        }
    }
    Ok(())
}

/// Also gives the first process of a PID namespace, and descriptors that must stay open until `exec`.
pub(crate) fn confine(
    spec: &Spec,
    confinement: &Confinement,
    control: &Control,
) -> Outcome<(Granted, Option<Init>, Vec<OwnedFd>)> {
    let Confinement {
        namespaces,
        network,
        processes,
        ..
    } = confinement;
    let mut rules = Rules::new(true)?;
    match (namespaces, network) {
        (Namespaces::None, Network::Proxied(_)) => return Err("a proxy needs namespaces".into()),
        (Namespaces::None, _) => add_grants(&mut rules, spec, None)?,
        _ => isolate(&mut rules, spec, confinement, control)?,
    }
    let pids = processes.filter(|_| kernel::is_exempt_from_process_limit());
    let pids = pids.filter(|_| kernel::has_own_pid_max());
    let init = (*namespaces == Namespaces::All).then(|| Init::start(pids));
    let init = init.transpose()?;
    let kept_open = allow_proc(&mut rules, init.is_some())?;

    let granted = rules.enforce()?;
    privileges::keep_only(CapabilitySet::empty())?;
    syscalls::restrict(Some(&Allowed {
        internet_sockets: *network != Network::Closed,
        unix_sockets: Kernel::filters_unix_sockets(),
        ipc: *namespaces != Namespaces::None,
    }))?;
    for (link, target) in &confinement.links {
        make_link(link, target)?;
    }
    if let Some(most) = processes {
        // The helper and the namespace's first process count too.
        let own = if init.is_some() { 2 } else { 0 };
        privileges::limit(Resource::Nproc, most.saturating_add(own))?;
    }
    if let Some(bytes) = confinement.memory {
        privileges::limit(Resource::Data, bytes)?;
    }
    Ok((granted, init, kept_open))
}

fn isolate(
    rules: &mut Rules,
    spec: &Spec,
    confinement: &Confinement,
    control: &Control,
) -> Outcome<()> {
    let own_pids = confinement.namespaces == Namespaces::All;
    namespaces::enter(own_pids, confinement.network != Network::Open)?;
    let mut mounts = Mounts::new()?;
    if let Network::Proxied(forwards) = &confinement.network {
        let loopback = Loopback::open(forwards)?;
        for listener in &loopback.listeners {
            (control.send_descriptor(listener.as_fd())).cannot("hand over a listener")?;
        }
        if let Some(hosts) = mounts.replace_hosts(&loopback.hosts, &confinement.temp)? {
            rules.allow(&Grant::new(hosts, Access::Read))?;
        }
    }
    add_grants(rules, spec, Some(&mut mounts))?;
    confinement.masked.iter().for_each(|file| mounts.mask(file));
    let mut grants = spec.grants.iter().chain(&spec.exceptions);
    let is_in_use = grants.any(|grant| grant.path.starts_with(SHARED_MEMORY));
    if !is_in_use && fs::symlink_metadata(SHARED_MEMORY).is_ok_and(|it| it.is_dir()) {
        mounts.replace_shared_memory()?;
        rules.allow(&Grant::new(SHARED_MEMORY, Access::Full))?;
    }
    mounts.make_rest_read_only()
}

/// Gives descriptors for the server to inherit. The kernel makes the inodes of `/proc` anew unless they
/// are open, and a new inode has no rule.
fn allow_proc(rules: &mut Rules, is_own: bool) -> Outcome<Vec<OwnedFd>> {
    let mut allow = |name: &str| rules.allow(&Grant::new(format!("/proc/{name}"), Access::Read));
    if is_own {
        return allow("").map(|_| Vec::new());
    }
    let (own, mut kept_open) = (std::process::id().to_string(), Vec::new());
    for name in MACHINE_FACTS.into_iter().chain([own.as_str()]) {
        if let Some(file) = allow(name)? {
            fcntl_setfd(&file, FdFlags::empty()).cannot("keep /proc open")?;
            kept_open.push(file);
        }
    }
    Ok(kept_open)
}

/// What an earlier server wrote under the link's name is renamed, not lost.
fn make_link(link: &Path, target: &Path) -> Outcome<()> {
    let is_made = || link.read_link().is_ok_and(|found| found == target);
    if is_made() {
        return Ok(());
    }
    let make = || {
        link.parent().map_or(Ok(()), fs::create_dir_all)?;
        match link.symlink_metadata() {
            Ok(_) if is_made() => return Ok(()),
            Ok(found) if found.is_symlink() => fs::remove_file(link)?,
            Ok(_) => fs::rename(link, link.with_added_extension("replaced"))?,
            Err(_) => {}
        }
        std::os::unix::fs::symlink(target, link)
    };
    // Another helper may be making the same link.
    (make().or_else(|error| is_made().then_some(()).ok_or(error))).cannot(format!(
        "link {} to {}",
        link.display(),
        target.display()
    ))
}
