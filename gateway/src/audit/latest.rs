//! A process's latest records, in memory, for a console that can't read its files.

use std::collections::VecDeque;

use super::record::{Class, Members};

/// Routine records have room of their own, so that a flood of them pushes out no refusal.
const ROUTINE_BYTES: usize = 128 * 1024;
const NOTABLE_BYTES: usize = 256 * 1024;
const RUNNING_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Latest {
    routine: Ring,
    notable: Ring,
    /// The request id and the `ahead` record of each request that has no record of its own yet.
    running: VecDeque<(Vec<u8>, Vec<u8>)>,
    running_bytes: usize,
}

#[derive(Default)]
struct Ring {
    text: VecDeque<u8>,
    lengths: VecDeque<usize>,
}

impl Latest {
    pub(super) fn push(&mut self, line: &[u8], members: &Members) {
        match members.class {
            Class::Ahead => return self.start(members.request_id().unwrap_or_default(), line),
            Class::Routine => self.routine.push(line, ROUTINE_BYTES),
            Class::Notable => self.notable.push(line, NOTABLE_BYTES),
        }
        if !self.running.is_empty()
            && let Some(id) = members.request_id()
            && let Some(index) = self.running.iter().position(|(running, _)| running == id)
        {
            self.forget(index);
        }
    }

    /// Whole lines, in no order.
    pub(super) fn text(&self) -> Vec<u8> {
        let rings = [&self.routine, &self.notable].map(|ring| ring.text.as_slices());
        let mut parts = Vec::from_iter(rings.into_iter().flat_map(<[_; 2]>::from));
        parts.extend(self.running.iter().map(|(_, line)| line.as_slice()));
        parts.concat()
    }

    fn start(&mut self, request_id: &[u8], line: &[u8]) {
        self.running_bytes += line.len();
        self.running.push_back((request_id.to_vec(), line.to_vec()));
        while self.running_bytes > RUNNING_BYTES {
            self.forget(0);
        }
    }

    fn forget(&mut self, index: usize) {
        self.running_bytes -= self.running.remove(index).map_or(0, |(_, line)| line.len());
    }
}

impl Ring {
    fn push(&mut self, line: &[u8], room: usize) {
        while self.text.len() + line.len() > room {
            let Some(oldest) = self.lengths.pop_front() else {
                return;
            };
            self.text.drain(..oldest);
        }
        self.text.extend(line);
        self.lengths.push_back(line.len());
    }
}
