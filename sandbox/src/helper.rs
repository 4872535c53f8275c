//! The helper's main function: restrict this process, then run the server.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode};

use nix::sys::signal::{SigSet, Signal, raise};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Resource, getgid};
use rustix::thread::CapabilitySet;

use crate::files::{Rules, protect_kernel_files};
use crate::init::{self, Init};
use crate::kernel::{self, PROBE_ROLE};
use crate::loopback::Loopback;
use crate::mounts::{Mounts, SHARED_MEMORY};
use crate::syscalls::{self, Allowed};
use crate::{
    Access, Confinement, Context, Control, Grant, Granted, Kernel, Namespaces, Network, Outcome,
    Program, Spec, namespaces, privileges,
};

pub(crate) const ROLE: &str = "sandbox-helper";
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

/// This program again, even if an upgrade has replaced its file.
pub(crate) fn command(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(role).env_clear();
    command
}

/// A program that uses [`Control`] calls this first, before it starts any thread.
pub fn run_if_helper() -> Option<ExitCode> {
    let mut args = std::env::args_os().flat_map(|arg| arg.into_string());
    match args.next()?.as_str() {
        ROLE => Some(Control::from_stdin().map_or(ExitCode::FAILURE, run)),
        init::ROLE => Some(init::run(args.next().and_then(|pids| pids.parse().ok()))),
        PROBE_ROLE => {
            let printed = serde_json::to_writer(std::io::stdout(), &Kernel::try_namespaces());
            Some(printed.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
        }
        _ => None,
    }
}

/// Leaves the calling thread, and those that it starts, no file, no socket and no other process: only
/// the descriptors that are open. On a kernel without some of Landlock, it applies what there is.
pub fn confine_self() -> Outcome<()> {
    Rules::new(true)?.enforce()?;
    privileges::keep_only(CapabilitySet::empty())?;
    syscalls::restrict(Some(&Allowed::default()))
}

fn run(control: Control) -> ExitCode {
    match start(&control) {
        Ok((server, init)) => {
            drop(control);
            end_as(server, init)
        }
        Err(cause) => {
            let _nobody_to_tell = control.report(&Err(cause));
            ExitCode::FAILURE
        }
    }
}

/// Returns only if the server needs a process of its own, to be in a PID namespace.
fn start(control: &Control) -> Outcome<(Child, Init)> {
    let mut spec = control.receive_spec().cannot("read what to run")?;
    // With no controlling terminal, the server can't take over the one that the caller runs in.
    rustix::process::setsid().cannot("start a session")?;
    kernel::require_landlock()?;
    close_inherited_descriptors();
    crate::mark::apply()?;
    // `/dev/null` can't be opened for writing once the rules hold, unless they grant it.
    let null = File::options().read(true).write(true).open("/dev/null");
    let (granted, init, _kept_open) = match spec.confinement.take() {
        None => (shut_out(&mut spec)?, None, Vec::new()),
        Some(confinement) => confine(&spec, &confinement, control)?,
    };
    (control.report(&Ok(granted))).cannot("report to the caller")?;

    let Some(init) = init else {
        return Err(spec.program.start_failure(&spec.program.command().exec()));
    };
    let server = spawn(&spec.program)?;
    // The caller has to see the pipes end when the server closes them.
    let null = null.cannot("open /dev/null")?;
    rustix::stdio::dup2_stdin(&null)
        .and_then(|()| rustix::stdio::dup2_stdout(&null))
        .cannot("close the server's pipes")?;
    Ok((server, init))
}

/// Whoever started the caller may have left it a file or a socket, which no rule would cover.
fn close_inherited_descriptors() {
    let open = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let numbers = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in Vec::from_iter(numbers.filter(|&number: &i32| number > 2)) {
        // This process opens each of its own with `O_CLOEXEC`.
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{number}")).unwrap_or_default();
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
        let flags = flags.and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
        if flags.is_some_and(|flags| flags & libc::O_CLOEXEC == 0) {
            let _closed_all_the_same = nix::unistd::close(number);
        }
    }
}

fn shut_out(spec: &mut Spec) -> Outcome<Granted> {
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

fn confine(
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

fn spawn(program: &Program) -> Outcome<Child> {
    // A group makes `std` use `fork`. `posix_spawn` maps a stack, which the bound on memory may refuse.
    let server = program.command().gid(getgid().as_raw()).spawn();
    // The caller's SIGTERM is for the server, which would die with this process.
    (SigSet::from(Signal::SIGTERM).thread_block()).cannot("block SIGTERM")?;
    server.map_err(|error| program.start_failure(&error))
}

/// Waits for the server, and ends with its status or its signal.
fn end_as(mut server: Child, init: Init) -> ExitCode {
    let status = server.wait();
    drop(init);
    let Ok(status) = status else {
        return ExitCode::FAILURE;
    };
    if let Some(signal) = status.signal().and_then(|it| Signal::try_from(it).ok()) {
        let _no_core_file = privileges::limit(Resource::Core, 0);
        let _unblocked = SigSet::from(signal).thread_unblock();
        // Rust's own handler takes the first SIGSEGV or SIGBUS.
        let _ignored = raise(signal).and_then(|()| raise(signal));
    }
    let as_shells_do = status.signal().map(|signal| 128 + signal);
    ExitCode::from(status.code().or(as_shells_do).unwrap_or(1) as u8)
}
