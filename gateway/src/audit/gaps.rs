//! What a search may have missed, so that its answer never looks complete when it isn't.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::holes::{Hole, holes};
use super::needle::TOO_LONG;
use super::seek::record_after;
use super::{Window, files};

#[derive(Default)]
pub(crate) struct Gaps {
    /// Records that passed every other filter, and lack a part of their arguments.
    pub(super) cut: u64,
    pub(super) masked: u64,
    pub(super) damaged: u64,
    /// Some chain's records from before this time are gone.
    begins: Option<Timestamp>,
    holes: Vec<Hole>,
}

#[derive(Serialize)]
pub(crate) struct Gap {
    pub(crate) kind: &'static str,
    pub(crate) message: String,
}

impl Gaps {
    /// For a search that has read back to the start of `window`. Each chain's files are oldest first.
    pub(super) fn note_start(&mut self, files: &[PathBuf], window: Window) {
        let chains = files.chunk_by(|one, next| files::chain_of(one) == files::chain_of(next));
        let oldest = chains.filter_map(<[_]>::first);
        let pruned = oldest.filter(|path| files::place(path).is_some_and(|(_, first)| first > 1));
        let begins = pruned.filter_map(|path| Some(record_after(path, 0).ok()??.1));
        self.begins = begins.max().filter(|begins| *begins > window.since);
    }

    /// For a search that has read all that `files` have of `window`.
    pub(super) fn note_holes(&mut self, files: &[PathBuf], window: Window) {
        self.holes = holes(files, window);
    }

    pub(crate) fn list(&self) -> Vec<Gap> {
        let counted = |count: u64, noun: &str| match count {
            0 => None,
            1 => Some(format!("1 {noun}")),
            _ => Some(format!("{count} {noun}s")),
        };
        let hidden = |count, how: &str, mark: &str| {
            let records = counted(count, "more record")?;
            Some(format!(
                "{records} might have matched, in arguments that were {how}. \
                 To list such records, search the arguments for {mark}"
            ))
        };
        let damaged = counted(self.damaged, "damaged line").map(|lines| {
            format!(
                "{lines} could not be read. `toolward audit verify` says where the damage begins."
            )
        });
        let begins = (self.begins).map(|time| {
            format!("Records from before {time:.0} were deleted, or are in other files.")
        });
        let missing = self.holes.first().map(|Hole { records, after }| {
            let file = after.file_name().unwrap_or_default().display();
            let first = match records {
                Some((first, last)) => format!(
                    "Records {first} to {last}, which follow {file}, are missing or in other files."
                ),
                None => format!("{file} ends in zeros, where a crash may have lost records."),
            };
            match counted(self.holes.len() as u64 - 1, "more place") {
                Some(places) => format!("{first} Records are missing in {places}."),
                None => first,
            }
        });
        let all = [
            ("cut", hidden(self.cut, "too long to keep", TOO_LONG)),
            ("masked", hidden(self.masked, "masked", "[REDACTED:")),
            ("damaged", damaged),
            ("missing", missing),
            ("deleted", begins),
        ];
        let gap = |(kind, message): (_, Option<_>)| {
            Some(Gap {
                kind,
                message: message?,
            })
        };
        all.into_iter().filter_map(gap).collect()
    }
}
