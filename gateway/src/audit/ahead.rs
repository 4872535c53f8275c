//! Pairing an `ahead` record with its request's own record, so that readers show a request once.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use super::StoredRecord;

/// A search that passes more records than this may show an `ahead` record of a finished request.
const MOST_FINISHED: usize = 1 << 20;

/// For reading newest first: the requests whose own record has been seen.
#[derive(Default)]
pub(crate) struct Finished(HashSet<u64>);

/// For reading oldest first: the `ahead` records whose request's own record has not been seen.
#[derive(Default)]
pub(crate) struct Running(HashMap<u64, (Timestamp, u64, Vec<u8>)>);

impl Finished {
    /// Notes a record, and says whether it is the `ahead` record of a request noted before.
    pub(crate) fn supersedes(&mut self, record: &StoredRecord) -> bool {
        let Some(request) = request_of(record) else {
            return false;
        };
        if record.ahead {
            return self.0.contains(&request);
        }
        if self.0.len() >= MOST_FINISHED {
            self.0.clear();
        }
        self.0.insert(request);
        false
    }
}

impl Running {
    /// Keeps an `ahead` record back, and says so. A request's own record drops the one that is kept.
    pub(crate) fn holds_back(&mut self, record: &StoredRecord, line: &[u8]) -> bool {
        if !record.ahead && self.0.is_empty() {
            return false;
        }
        let Some(request) = request_of(record) else {
            return false;
        };
        match record.ahead {
            true => (self.0).insert(request, (record.timestamp, record.seq, line.to_vec())),
            false => self.0.remove(&request),
        };
        record.ahead
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives up the records that were written before `time`, oldest first.
    pub(crate) fn release(&mut self, time: Timestamp) -> Vec<Vec<u8>> {
        let due = self.0.extract_if(|_, (written, ..)| *written < time);
        let mut due = Vec::from_iter(due.map(|(_, held)| held));
        due.sort();
        due.into_iter().map(|(.., line)| line).collect()
    }
}

/// The method counts too, since a notification's record may carry the id of the request it came in.
fn request_of(record: &StoredRecord) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (record.request_id?, record.method.as_deref()).hash(&mut hasher);
    Some(hasher.finish())
}
