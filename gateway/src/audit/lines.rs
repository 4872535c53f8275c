//! A file's lines, from either end, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Far longer than any record.
pub(super) const LONGEST: usize = 4 * 1024 * 1024;
const BLOCK: usize = 64 * 1024;

pub(super) struct Forwards {
    reader: BufReader<File>,
    buffer: Vec<u8>,
    number: u64,
}

pub(super) struct Line<'a> {
    pub(super) text: &'a [u8],
    pub(super) number: u64,
    /// With its line break.
    pub(super) length: u64,
    /// Only a file's last line can lack its line break.
    pub(super) finished: bool,
}

impl Forwards {
    pub(super) fn open(path: &Path, offset: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        // A pipe can't seek, even to where it is.
        if offset > 0 {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(Self {
            reader: BufReader::with_capacity(BLOCK, file),
            buffer: Vec::new(),
            number: 0,
        })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.buffer.clear();
        let length = (&mut self.reader)
            .take(LONGEST as u64)
            .read_until(b'\n', &mut self.buffer)?;
        if length == LONGEST {
            return Err(too_long());
        }
        self.number += 1;
        Ok((length > 0).then(|| Line {
            text: trim(&self.buffer),
            number: self.number,
            length: length as u64,
            finished: self.buffer.ends_with(b"\n"),
        }))
    }
}

/// Yields the finished lines, last first.
pub(super) struct Backwards {
    file: File,
    /// Where in the file `buffer` starts.
    offset: u64,
    buffer: Vec<u8>,
    unfinished: Vec<u8>,
    finished_length: u64,
}

impl Backwards {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut lines = Self {
            file,
            offset: length,
            buffer: Vec::new(),
            unfinished: Vec::new(),
            finished_length: 0,
        };
        lines.unfinished = lines.after_last_break()?;
        lines.finished_length = length - lines.unfinished.len() as u64;
        Ok(lines)
    }

    /// What follows the last line break.
    pub(super) fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    pub(super) fn finished_length(&self) -> u64 {
        self.finished_length
    }

    fn after_last_break(&mut self) -> io::Result<Vec<u8>> {
        loop {
            if let Some(at) = memchr::memrchr(b'\n', &self.buffer) {
                return Ok(self.buffer.split_off(at + 1));
            }
            if self.offset == 0 {
                return Ok(std::mem::take(&mut self.buffer));
            }
            if self.buffer.len() >= LONGEST {
                return Err(too_long());
            }
            let mut block = vec![0; self.offset.min(BLOCK as u64) as usize];
            self.offset -= block.len() as u64;
            self.file.read_exact_at(&mut block, self.offset)?;
            block.append(&mut self.buffer);
            self.buffer = block;
        }
    }
}

impl Iterator for Backwards {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        // The buffer ends with the break of the line to give, or is empty at the file's start.
        self.buffer.pop()?;
        Some(self.after_last_break().map(|line| trim(&line).to_vec()))
    }
}

/// A copy that went through an editor may have gained a byte order mark and CRLF.
pub(super) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii_end()
}

pub(super) fn too_long() -> io::Error {
    io::Error::other("it has a line of 4 MiB or more, which no record is")
}
