//! Checking a chain, and naming the first place where it breaks.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::chain::{Head, Key, Link};
use super::lines::{Forwards, Line};
use super::{AuditError, folder, no_records};
use crate::store::Keyring;

/// What was found of one chain.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Verdict {
    pub(crate) chain: String,
    /// How many records are sound, up to the fault if there is one.
    pub(crate) records: u64,
    pub(crate) first_seq: u64,
    pub(crate) last_seq: u64,
    pub(crate) last_hash: String,
    /// Lines torn by a crash: one at the very end, and those that a restart has recorded.
    pub(crate) torn_lines: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fault: Option<Fault>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Fault {
    seq: u64,
    kind: Harm,
    file: PathBuf,
    line: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Harm {
    Changed,
    Removed,
    Moved,
    Inserted,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let harm = match self.kind {
            Harm::Changed => "was changed",
            Harm::Removed => "was removed",
            Harm::Moved => "was moved",
            Harm::Inserted => "has a line inserted before it",
        };
        write!(
            f,
            "record {} {harm} ({}, line {})",
            self.seq,
            self.file.display(),
            self.line
        )
    }
}

/// Checks every chain in an audit folder. Each must start at 1, or where it says it was pruned.
pub(crate) fn verify_folder(dir: &Path, keyring: &Keyring) -> Result<Vec<Verdict>, AuditError> {
    let key = Key::new(keyring);
    let mut verdicts = Vec::new();
    for (chain, files) in folder::chains(dir).map_err(AuditError::at(dir))? {
        let files: Vec<_> = files.into_values().collect();
        let mut walk = Walk::new(&key, format!("chain {chain}"), false);
        walk.through(&files)?;
        if walk.verdict.fault.is_none() && walk.verdict.first_seq > walk.kept_from {
            let file = files.into_iter().next().unwrap_or_default();
            walk.verdict.fault = Some(Fault {
                seq: walk.kept_from,
                kind: Harm::Removed,
                file,
                line: 1,
            });
        }
        verdicts.push(walk.verdict);
    }
    // A file under another name is in no chain, yet `tail` and `replay` would read it.
    for stray in folder::files(&[dir.to_owned()])?
        .iter()
        .filter(|path| folder::place(path).is_none())
    {
        verdicts.push(verify_file(stray, keyring)?);
    }
    Ok(verdicts)
}

/// Checks one file by itself: an archived one, or captured stdout, where each run prints a
/// greeting and starts at 1.
pub(crate) fn verify_file(path: &Path, keyring: &Keyring) -> Result<Verdict, AuditError> {
    let key = Key::new(keyring);
    let mut walk = Walk::new(&key, path.display().to_string(), true);
    walk.through(&[path.to_owned()])?;
    if walk.head.is_none() && walk.verdict.fault.is_none() {
        return Err(AuditError::at(path)(no_records()));
    }
    Ok(walk.verdict)
}

struct Walk<'a> {
    key: &'a Key,
    alone: bool,
    head: Option<Head>,
    kept_from: u64,
    verdict: Verdict,
}

impl<'a> Walk<'a> {
    fn new(key: &'a Key, chain: String, alone: bool) -> Self {
        Self {
            key,
            alone,
            head: None,
            kept_from: 1,
            verdict: Verdict {
                chain,
                ..Verdict::default()
            },
        }
    }

    fn through(&mut self, files: &[PathBuf]) -> Result<(), AuditError> {
        for (index, path) in files.iter().enumerate() {
            self.file(path, index + 1 == files.len())
                .map_err(AuditError::at(path))?;
        }
        if let Some(head) = self.head {
            self.verdict.last_seq = head.seq;
            self.verdict.last_hash = head.hash.escape_ascii().to_string();
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, is_last: bool) -> io::Result<()> {
        let mut lines = Forwards::open(path, 0)?;
        while let Some(line) = lines.next()? {
            match Link::parse(line.text) {
                Ok(None) if line.text.is_empty() => {}
                Ok(None) if self.alone && !line.text.starts_with(b"{") => {}
                // A write can stop short only at the very end, and before its line break.
                Ok(None) if is_last && !line.finished => self.verdict.torn_lines += 1,
                Ok(link) if self.verdict.fault.is_some() => self.explain(link.as_ref()),
                Ok(link) => self.step(link.as_ref(), path, &line),
                Err(newer) => {
                    return Err(io::Error::other(format!("line {}: {newer}", line.number)));
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, link: Option<&Link>, path: &Path, line: &Line) {
        let named_start = folder::place(path).map_or(1, |(_, first)| first);
        let due = self
            .head
            .map_or(named_start, |head| head.seq.saturating_add(1));
        let kind = match link {
            Some(link) if self.is_sound(link) => return self.accept(link),
            Some(link) if link.head.seq > due && !self.is_renumbered(link) => Harm::Removed,
            _ => Harm::Changed,
        };
        self.verdict.fault = Some(Fault {
            seq: due,
            kind,
            file: path.to_owned(),
            line: line.number,
        });
    }

    fn is_sound(&self, link: &Link) -> bool {
        let previous = match self.head {
            Some(head) if !(self.alone && link.head.seq == 1) => Some(head.hash),
            _ => link.previous,
        };
        previous.is_some_and(|previous| self.key.follows(link, &previous))
    }

    /// Whether the line is the record that was due, with nothing but its number changed.
    fn is_renumbered(&self, link: &Link) -> bool {
        self.head
            .is_some_and(|head| self.key.follows_as_next(link, head))
    }

    fn accept(&mut self, link: &Link) {
        if self.head.replace(link.head).is_none() {
            self.verdict.first_seq = link.head.seq;
        }
        self.verdict.records += 1;
        self.verdict.torn_lines += u64::from(link.event == Some("torn_line"));
        self.kept_from = link.kept_from.unwrap_or(self.kept_from);
    }

    /// Past a fault: if the record that was due turns up intact, it was neither removed nor changed.
    fn explain(&mut self, link: Option<&Link>) {
        let intact = link
            .filter(|link| self.is_sound(link))
            .map(|link| link.head.seq);
        if let Some(fault) = self
            .verdict
            .fault
            .as_mut()
            .filter(|fault| Some(fault.seq) == intact)
        {
            fault.kind = match fault.kind {
                Harm::Removed | Harm::Moved => Harm::Moved,
                Harm::Changed | Harm::Inserted => Harm::Inserted,
            };
        }
    }
}
