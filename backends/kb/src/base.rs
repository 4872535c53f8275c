//! A knowledge base at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Problem;
use crate::folder::{Access, Listing};
use crate::index::Key;
use crate::index::keywords::{Indexed, KeywordIndex};

#[derive(Clone)]
pub(crate) struct Base {
    pub(crate) id: String,
    pub(crate) access: Access,
    pub(crate) index: Arc<KeywordIndex>,
    pub(crate) problems: BTreeSet<Problem>,
}

/// Names a passage among a list of knowledge bases.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Place {
    pub(crate) base: usize,
    pub(crate) key: Key,
}

impl Base {
    pub(crate) fn new(listing: Listing, index: Arc<KeywordIndex>) -> Self {
        let unread = index.files.iter().filter_map(|(path, file)| {
            Some(Problem {
                cause: file.problem.clone()?,
                file: path.clone(),
            })
        });
        Self {
            problems: unread.chain(listing.problems).collect(),
            id: listing.id,
            access: listing.access,
            index,
        }
    }

    pub(crate) fn files_with_text(&self) -> impl Iterator<Item = &Indexed> {
        self.index.files.values().filter(|file| file.chunks > 0)
    }
}
