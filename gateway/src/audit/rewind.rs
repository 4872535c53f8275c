//! One chain's lines, newest first, passing over whole blocks that a filter rules out.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Filter;
use super::lines::{LONGEST, too_long, trim};
use super::seek::{Time, part_within, time_in};

const BLOCK: usize = 128 * 1024;

pub(super) struct Rewind<'a> {
    /// Oldest first, each with the length of its finished lines.
    files: Vec<(&'a Path, u64)>,
    pub(super) path: &'a Path,
    /// With the part of it that is still to be read.
    file: Option<(File, Range<u64>)>,
    block: Vec<u8>,
    /// The lines in `block` that are still to be given.
    lines: Range<usize>,
    line: Range<usize>,
    /// Of the last line that had one.
    pub(super) time: Time,
    /// How many bytes lie between the line and the chain's end, not counting those outside the window.
    pub(super) passed: usize,
}

impl<'a> Rewind<'a> {
    pub(super) fn new(files: Vec<(&'a Path, u64)>) -> Self {
        Self {
            files,
            path: Path::new(""),
            file: None,
            block: Vec::new(),
            lines: 0..0,
            line: 0..0,
            time: [u8::MAX; 24],
            passed: 0,
        }
    }

    pub(super) fn line(&self) -> &[u8] {
        trim(&self.block[self.line.clone()])
    }

    /// Moves to the line before, and says whether there is one.
    pub(super) fn advance(&mut self, filter: &Filter) -> io::Result<bool> {
        self.passed += self.line.len();
        while self.lines.is_empty() {
            if !self.read_block()? && !self.open_earlier(filter)? {
                return Ok(false);
            }
            let lines = &self.block[self.lines.clone()];
            // The first line is given all the same, since its time tells how far the search has come.
            if filter.rules_out(lines)
                && let Some(end) = memchr::memchr(b'\n', lines)
            {
                self.passed += lines.len() - (end + 1);
                self.lines.end = self.lines.start + end + 1;
            }
        }
        let Range { start, end } = self.lines;
        let before = memchr::memrchr(b'\n', &self.block[start..end - 1]);
        self.lines.end = before.map_or(start, |at| start + at + 1);
        self.line = self.lines.end..end;
        self.time = time_in(self.line()).unwrap_or(self.time);
        Ok(true)
    }

    fn open_earlier(&mut self, filter: &Filter) -> io::Result<bool> {
        let Some((path, length)) = self.files.pop() else {
            return Ok(false);
        };
        self.path = path;
        let part = part_within(path, filter.window)?;
        self.file = Some((File::open(path)?, part.start..part.end.min(length)));
        Ok(true)
    }

    /// Takes whole lines from the end of what is left of the file, if anything is.
    fn read_block(&mut self) -> io::Result<bool> {
        let Some((file, left)) = self.file.as_mut().filter(|(_, left)| !left.is_empty()) else {
            return Ok(false);
        };
        for most in [BLOCK, LONGEST] {
            let size = (left.end - left.start).min(most as u64);
            let from = left.end - size;
            self.block.resize(size as usize, 0);
            file.read_exact_at(&mut self.block, from)?;
            let start = match from == left.start {
                true => Some(0),
                false => memchr::memchr(b'\n', &self.block).map(|at| at + 1),
            };
            if let Some(start) = start.filter(|start| *start < self.block.len()) {
                (left.end, self.lines) = (from + start as u64, start..self.block.len());
                return Ok(true);
            }
        }
        Err(too_long())
    }
}
