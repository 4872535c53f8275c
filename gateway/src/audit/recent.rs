//! Every record of a recent period, read from the end of each chain.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;

use super::files::{chain_of, files};
use super::lines::Backwards;
use super::{AuditError, Finished, StoredRecord};

/// Shows `visit` each record of `period` once, with its line, reading about `depth` bytes of each
/// chain at most. Gives the time from which it has shown every record.
pub(crate) fn read_recent(
    folder: &Path,
    period: Range<Timestamp>,
    depth: usize,
    mut visit: impl FnMut(&StoredRecord, &[u8]),
) -> Result<Timestamp, AuditError> {
    let (files, mut finished) = (files(&[folder.to_owned()])?, Finished::default());
    let mut complete_from = period.start;
    // The bytes left to read in each chain.
    let mut chains = HashMap::new();
    for path in files.iter().rev() {
        let (left, failed) = (chains.entry(chain_of(path)), AuditError::at(path));
        let left = left.or_insert(depth);
        if *left == 0 {
            continue;
        }
        for line in Backwards::open(path).map_err(&failed)? {
            let line = line.map_err(&failed)?;
            // Damage is for `verify` to report.
            let Ok(record) = StoredRecord::parse(&line) else {
                continue;
            };
            *left = left.saturating_sub(line.len());
            if *left == 0 || record.timestamp < period.start {
                complete_from = complete_from.max(record.timestamp.min(period.end));
                *left = 0;
                break;
            }
            if !finished.supersedes(&record) && period.contains(&record.timestamp) {
                visit(&record, &line);
            }
        }
    }
    Ok(complete_from)
}
