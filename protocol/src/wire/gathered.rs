//! Gathering a body, a line or an event from its pieces.

use std::mem;

use bytes::Bytes;

const BLOCK: usize = 64 << 10;

/// Bytes in blocks, joined once at the end. A buffer that doubled would take up to twice the memory
/// that it is charged for, and leave holes of every size behind.
#[derive(Default)]
pub struct Gathered {
    full: Vec<Vec<u8>>,
    in_full: usize,
    last: Vec<u8>,
}

impl Gathered {
    pub fn len(&self) -> usize {
        self.in_full + self.last.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A body that comes in one piece is not copied, and a body of a `declared` length is not moved.
    pub fn push_piece(&mut self, piece: Bytes, declared: usize) {
        if self.is_empty() {
            if piece.len() >= declared {
                self.last = piece.into();
                return;
            }
            self.last.reserve_exact(declared);
        }
        self.push(&piece);
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        loop {
            let room = self.last.capacity().max(BLOCK) - self.last.len();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.last.extend_from_slice(now);
            if later.is_empty() {
                return;
            }
            self.in_full += self.last.len();
            (self.full).push(mem::replace(&mut self.last, Vec::with_capacity(BLOCK)));
            bytes = later;
        }
    }

    pub fn join(mut self) -> Vec<u8> {
        if self.full.is_empty() {
            return self.last;
        }
        self.full.push(self.last);
        self.full.concat()
    }
}

impl From<Vec<u8>> for Gathered {
    fn from(last: Vec<u8>) -> Self {
        Self {
            last,
            ..Self::default()
        }
    }
}
