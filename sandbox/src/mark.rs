//! Tells a process in a sandbox from others, at the far end of a Unix socket.
//!
//! Each has a hard `RLIMIT_LOCKS` of 0. Linux doesn't enforce that limit, and a process without
//! `CAP_SYS_RESOURCE` can't raise it.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::{PeerCredentials, PeerPidfd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, geteuid};

use crate::{Outcome, privileges};

pub(crate) fn apply() -> Outcome<()> {
    privileges::limit(Resource::Locks, 0)
}

/// Whether the process that connected may be in a sandbox of this or any other gateway's.
pub fn is_peer_sandboxed(socket: BorrowedFd<'_>) -> bool {
    let (process, peer) = match (
        getsockopt(&socket, PeerPidfd),
        getsockopt(&socket, PeerCredentials),
    ) {
        (Ok(process), Ok(peer)) => (process, peer),
        // Such a kernel is too old for the sandbox.
        (Err(Errno::ENOPROTOOPT), _) => return false,
        _ => return true,
    };
    let Ok(limits) = fs::read_to_string(format!("/proc/{}/limits", peer.pid())) else {
        // `/proc` lacks another container's processes, whose id is 0 here, and may hide root's.
        return peer.pid() != 0 && peer.uid() == geteuid().as_raw();
    };
    let locks = limits
        .lines()
        .find_map(|it| it.strip_prefix("Max file locks"));
    let is_marked = locks.is_none_or(|it| it.split_whitespace().nth(1) == Some("0"));
    // If the process has ended, those were the limits of whichever has its id now.
    let mut ending = [PollFd::from_borrowed_fd(process.as_fd(), PollFlags::IN)];
    is_marked || poll(&mut ending, Some(&Timespec::default())) != Ok(0)
}
