//! The connections that exist only to fetch one caller's own lists.
//!
//! An upstream that tells callers apart gets a session, and often a stream, for each caller who lists.
//! Until that caller makes a call there, the session holds nothing of theirs and can be opened again.
//! So such connections are charged to the memory budget, and the oldest are closed past a bound.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::links::Link;
use crate::budget::{self, Account};

/// About what a session with an open stream takes.
const CONNECTION: usize = 96 << 10;

/// Of all upstreams, oldest first.
#[derive(Default)]
pub(super) struct ListConnections(Mutex<VecDeque<Weak<Link>>>);

impl ListConnections {
    /// Counts the connection that `link` has just opened, unless the link has carried a call.
    pub(super) fn add(&self, link: &Arc<Link>) {
        if !link.charge_while_only_listing(Account::LIST_CONNECTIONS, CONNECTION) {
            return;
        }
        let mut all = self.0.lock();
        all.retain(|link| link.upgrade().is_some_and(|link| link.is_charged()));
        all.push_back(Arc::downgrade(link));
        let is_over = || Account::LIST_CONNECTIONS.bytes() > budget::retained_bound() / 2;
        // A link that only its upstream holds is not in use.
        for link in all
            .iter()
            .filter(|link| link.strong_count() == 1)
            .take_while(|_| is_over())
        {
            link.upgrade().inspect(|link| link.close_if_only_listing());
        }
    }
}
