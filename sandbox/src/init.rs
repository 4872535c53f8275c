//! The first process of a PID namespace. It mounts that namespace's `/proc`, and reaps orphans. When it
//! ends, the kernel kills every other process in the namespace.
//!
//! The server isn't that process, which gets no signal that it has no handler for.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ExitCode, Stdio};
use std::{fs, io};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::mount::{MountFlags, mount, mount_remount};
use rustix::process::{WaitOptions, wait};
use rustix::thread::{self, CapabilitySet};

use crate::{Context, Outcome, helper, privileges};

pub(crate) const ROLE: &str = "sandbox-init";
/// Once it has given out this id, the kernel gives out no lower one.
const RESERVED_PIDS: u64 = 300;

/// The process ends when this is dropped, or when the helper is killed.
pub(crate) struct Init {
    process: Child,
    channel: UnixStream,
}

impl Init {
    /// `pids` bounds the ids in the namespace, which needs Linux 6.14.
    pub(crate) fn start(pids: Option<u64>) -> Outcome<Self> {
        let start = || -> io::Result<(Self, String)> {
            // Only an ambient capability outlasts the `exec` of a user other than root.
            let mut sets = thread::capabilities(None)?;
            sets.inheritable = CapabilitySet::SYS_ADMIN;
            thread::set_capabilities(None, sets)?;
            thread::configure_capability_in_ambient_set(CapabilitySet::SYS_ADMIN, true)?;

            let (channel, theirs) = UnixStream::pair()?;
            let process = helper::command(ROLE)
                .args(pids.map(|most| most.to_string()))
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            let mut report = String::new();
            BufReader::new(&channel).read_line(&mut report)?;
            Ok((Self { process, channel }, report))
        };
        match start().cannot("set up a PID namespace")? {
            (init, report) if report == "\n" => Ok(init),
            (_, report) => Err(report.trim()).cannot("set up a PID namespace"),
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        let _ended_already = self.channel.shutdown(std::net::Shutdown::Both);
        let _status = self.process.wait();
    }
}

/// The process's main function. It reports with one line, which is empty for success.
pub(crate) fn run(pids: Option<u64>) -> ExitCode {
    let Ok(channel) = io::stdin().as_fd().try_clone_to_owned() else {
        return ExitCode::FAILURE;
    };
    let mut channel = UnixStream::from(channel);
    let set_up = mount_proc(pids).map_err(|error| error.to_string());
    let set_up = set_up.and_then(|()| privileges::keep_only(CapabilitySet::empty()));
    let report = set_up.err().unwrap_or_default() + "\n";
    match (channel.write_all(report.as_bytes())).and_then(|()| reap_until_closed(&channel)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn mount_proc(pids: Option<u64>) -> io::Result<()> {
    if !rustix::process::getpid().is_init() {
        return Err(io::Error::other("this is not a new namespace"));
    }
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "/proc", "proc", flags, None)?;
    if let Some(most) = pids {
        let end = RESERVED_PIDS.saturating_add(most);
        fs::write("/proc/sys/kernel/ns_last_pid", RESERVED_PIDS.to_string())?;
        fs::write("/proc/sys/kernel/pid_max", end.to_string())?;
    }
    Ok(mount_remount(
        "/proc",
        flags | MountFlags::BIND | MountFlags::RDONLY,
        "",
    )?)
}

fn reap_until_closed(channel: &UnixStream) -> io::Result<()> {
    let child_ended = SigSet::from(Signal::SIGCHLD);
    child_ended.thread_block()?;
    let signals = SignalFd::with_flags(&child_ended, nix::sys::signalfd::SfdFlags::SFD_NONBLOCK)?;
    loop {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        let mut awaited = [channel.as_fd(), signals.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;
        if !awaited[0].revents().is_empty() {
            return Ok(());
        }
        signals.read_signal()?;
    }
}
