//! An approval or a confirmation that has been given and not yet used.

use crate::store::{Change, Expect, Space, StoredValue, Write};

pub(super) struct Consent {
    pub(super) space: Space,
    pub(super) key: String,
    pub(super) entry: StoredValue,
}

impl Consent {
    pub(super) fn spend(&self) -> Change {
        Change {
            space: self.space,
            key: self.key.clone(),
            expect: Expect::Value(self.entry.value.clone()),
            write: Write::Delete,
        }
    }

    /// Puts it back. It replaces, and so answers, whatever an identical call has asked for meanwhile.
    pub(super) fn restore(&self) -> Change {
        Change::put(
            self.space,
            self.key.clone(),
            Expect::Anything,
            self.entry.clone(),
        )
    }
}
