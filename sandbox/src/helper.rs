//! The helper's main function: restrict this process, then run the server.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode};

use nix::sys::signal::{SigSet, Signal, raise};
use rustix::process::{Resource, getgid};

use crate::init::{self, Init};
use crate::kernel::{self, PROBE_ROLE};
use crate::{Context, Control, Kernel, Outcome, Program, levels, mark, privileges};

pub(crate) const ROLE: &str = "sandbox-helper";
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
    mark::apply()?;
    // `/dev/null` can't be opened for writing once the rules hold, unless they grant it.
    let null = File::options().read(true).write(true).open("/dev/null");
    let (granted, init, _kept_open) = match spec.confinement.take() {
        None => (levels::protect(&mut spec)?, None, Vec::new()),
        Some(confinement) => levels::confine(&spec, &confinement, control)?,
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
