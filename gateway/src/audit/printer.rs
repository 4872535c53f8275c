//! Standard output as a place for records, alone or beside the files.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;

pub(super) struct Printer {
    /// A descriptor of its own: a write that hangs must not hold the lock on `io::stdout`.
    stdout: File,
    /// Lines that are in the chain already, so that trying again must not write them anew.
    unprinted: Vec<u8>,
}

impl Printer {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            stdout: io::stdout().as_fd().try_clone_to_owned()?.into(),
            unprinted: Vec::new(),
        })
    }

    pub(super) fn add(&mut self, lines: &[u8]) {
        self.unprinted.extend_from_slice(lines);
    }

    /// After a failure, the next call goes on from the first byte that was not printed.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        while !self.unprinted.is_empty() {
            match self.stdout.write(&self.unprinted) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(printed) => drop(self.unprinted.drain(..printed)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(io::Error::other(format!("stdout: {error}"))),
            }
        }
        Ok(())
    }
}
