//! The socket between the caller and the helper, which is the helper's stdin.
//!
//! The caller sends the server's stdin and a [`Spec`]. The helper sends its listeners and its reports.
//! `exec` closes the socket, so its end tells the caller that the server has started.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;

use crate::{Context, Granted, Outcome, Spec, helper};

const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

pub struct Control(UnixStream);

pub struct Started {
    pub granted: Granted,
    /// See [`crate::Network::Proxied`].
    pub listeners: Vec<TcpListener>,
}

impl Control {
    /// Also gives the helper, for the caller to spawn and then drop. The helper has no environment, since
    /// a variable such as `LD_PRELOAD` would run code before the restrictions. It leads a new session,
    /// whose process group has the helper's id.
    pub fn new() -> io::Result<(Self, Command)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = helper::command(helper::ROLE);
        command.stdin(OwnedFd::from(theirs));
        Ok((Self(ours), command))
    }

    /// Blocks until the server runs, or the helper has failed.
    pub fn start(self, spec: &Spec, stdin: OwnedFd) -> Outcome<Started> {
        let exchange = || {
            self.send_descriptor(stdin.as_fd())?;
            self.send(spec)?;
            self.0.shutdown(Shutdown::Write)?;
            self.receive()
        };
        let (text, listeners) = exchange().cannot("talk to the sandbox's helper")?;
        // If `exec` fails, a second report says so.
        let reports = serde_json::Deserializer::from_slice(&text).into_iter::<Outcome<Granted>>();
        match reports.map_while(Result::ok).last() {
            None => Err("the sandbox's helper ended without a word".to_owned()),
            Some(report) => Ok(Started {
                granted: report?,
                listeners: listeners.into_iter().map(TcpListener::from).collect(),
            }),
        }
    }

    /// The helper's end.
    pub(crate) fn from_stdin() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    /// Also makes the server's stdin this process's.
    pub(crate) fn receive_spec(&self) -> io::Result<Spec> {
        let (text, stdin) = self.receive()?;
        rustix::stdio::dup2_stdin(stdin.first().ok_or(io::ErrorKind::UnexpectedEof)?)?;
        Ok(serde_json::from_slice(&text)?)
    }

    pub(crate) fn report(&self, report: &Outcome<Granted>) -> io::Result<()> {
        self.send(report)
    }

    fn send(&self, value: &impl Serialize) -> io::Result<()> {
        (&self.0).write_all(&serde_json::to_vec(value)?)
    }

    /// A descriptor needs a byte to go with, and JSON ignores a space.
    pub(crate) fn send_descriptor(&self, descriptor: BorrowedFd<'_>) -> io::Result<()> {
        let (descriptors, mut space) = ([descriptor], [MaybeUninit::uninit(); SPACE]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let byte = [IoSlice::new(b" ")];
        sendmsg(&self.0, &byte, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// All that the other end sends.
    fn receive(&self) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let (mut text, mut descriptors, mut piece) = (Vec::new(), Vec::new(), [0; 16 << 10]);
        loop {
            let mut space = [MaybeUninit::uninit(); SPACE];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let received = rustix::io::retry_on_intr(|| {
                let pieces = &mut [IoSliceMut::new(&mut piece)];
                recvmsg(&self.0, pieces, &mut control, RecvFlags::CMSG_CLOEXEC)
            })?;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(sent) = message {
                    descriptors.extend(sent);
                }
            }
            match received.bytes {
                0 => return Ok((text, descriptors)),
                length => text.extend(&piece[..length]),
            }
        }
    }
}
