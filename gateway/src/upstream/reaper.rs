//! A small second process that stops the children of a gateway that was killed outright.
//!
//! A child in a group of its own outlives `kill -9` of its parent if it ignores the end of its
//! stdin, and Linux's parent-death signal reaches neither grandchildren nor other systems. So the
//! gateway tells the reaper each group that it starts and stops, over a pipe whose end means that
//! the gateway is gone.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

static REAPER: LazyLock<Option<Child>> = LazyLock::new(|| {
    let failed = |error: &io::Error| tracing::warn!(%error, "cannot start the reaper: children may outlive a killed gateway");
    start().inspect_err(failed).ok()
});

pub(super) fn watch(group: Pid) {
    tell('+', group);
}

pub(super) fn release(group: Pid) {
    tell('-', group);
}

/// The reaper's main function.
pub(crate) fn run() -> ExitCode {
    let mut groups = HashSet::new();
    // A line is a group's id with a sign. Ids 0 and 1 would mean far more than one group.
    for id in io::stdin()
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| line.parse::<i32>().ok())
    {
        if id > 1 {
            groups.insert(id);
        } else {
            groups.remove(&id.saturating_neg());
        }
    }
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        groups.retain(|&group| killpg(Pid::from_raw(group), signal).is_ok());
        if !groups.is_empty() {
            std::thread::sleep(Duration::from_millis(500));
        }
    }
    ExitCode::SUCCESS
}

fn start() -> io::Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("reaper").env_clear().process_group(0);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

fn tell(sign: char, group: Pid) {
    if let Some(mut pipe) = REAPER.as_ref().and_then(|reaper| reaper.stdin.as_ref()) {
        // One short write to a pipe is atomic. If the reaper has been killed, there is nobody to tell.
        let _gone = pipe.write_all(format!("{sign}{group}\n").as_bytes());
    }
}
