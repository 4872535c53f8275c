//! The index may be minutes behind the folder. So whatever is served from the index is first
//! compared with the folder as it is now.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::base::Base;
use crate::folder::{Root, Stamp, Tree};

/// Remembers what it has read, so make one for each request.
pub(crate) struct Freshness<'a> {
    tree: Tree<'a>,
    same_access: RefCell<HashMap<String, bool>>,
}

impl<'a> Freshness<'a> {
    pub(crate) fn new(root: &'a Root) -> Self {
        Self {
            tree: Tree::new(root),
            same_access: RefCell::default(),
        }
    }

    /// Whether the rule that let a caller in is still the rule.
    pub(crate) fn has_same_access(&self, base: &Base) -> bool {
        let mut known = self.same_access.borrow_mut();
        let compare = || self.tree.access(&base.id) == base.access;
        *known.entry(base.id.clone()).or_insert_with(compare)
    }

    /// `None` if the knowledge base's callers may no longer know of such a file.
    pub(crate) fn stamp(&self, base: &Base, path: &str) -> Option<Stamp> {
        let stamp = self.tree.stamp(&base.id, path).ok();
        stamp.filter(|_| self.has_same_access(base))
    }
}
