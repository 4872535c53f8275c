//! The child processes of one upstream, and the order in which they may start.
//!
//! A server may hold a lock file, a port or a database for as long as it runs. A second process then
//! exits, waits, or starts and fails its calls, and the gateway can't always tell. So the children
//! that only fetch lists are stopped before the first child for a client's calls starts.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::child_output::LockLines;
use super::links::{Link, Live};

const LOOK_EVERY: Duration = Duration::from_millis(5);

/// By the upstream's name, so that an upstream which a reload changes waits for its old children.
#[derive(Default)]
pub(super) struct SiblingsByName(Mutex<HashMap<String, Weak<Siblings>>>);

#[derive(Default)]
pub(super) struct Siblings(Mutex<Vec<Weak<Sibling>>>);

/// One start of a child. It lasts until the child's whole process group has gone.
pub(super) struct Sibling {
    link: Weak<Link>,
    stage: Mutex<Stage>,
    /// Whether the child ended as a server does that finds its lock taken.
    pub(super) found_lock: AtomicBool,
    pub(super) lock_lines: LockLines,
    siblings: Arc<Siblings>,
}

enum Stage {
    Waiting,
    Starting,
    /// Until the connection closes.
    Started(CancellationToken),
    Failed,
}

/// The right to start a child. Dropping it before [`Turn::started`] means that the start failed.
pub(super) struct Turn {
    pub(super) sibling: Arc<Sibling>,
    /// Whether another child was running when the turn came.
    pub(super) had_company: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A child for a client's calls, which has yet to be launched.
    AwaitedByClient,
    StartingForClient,
    ServingClient,
    /// Starting or running, with no client's state in it.
    Listing,
    Ending,
}

/// Whom a child waits for, unless a client's child is running already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Company {
    /// Children that are ending, and a client's child that is starting.
    BesideListing,
    /// The children for lists as well, which are stopped.
    Alone,
}

impl SiblingsByName {
    pub(super) fn of(&self, name: &str) -> Arc<Siblings> {
        let mut all = self.0.lock();
        all.retain(|_, siblings| siblings.strong_count() > 0);
        let siblings = all.get(name).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(name.to_owned(), Arc::downgrade(&siblings));
        siblings
    }
}

impl Siblings {
    /// Waits, for up to `patience`, until no other child is in the way of one for `link`.
    pub(super) async fn turn(
        self: &Arc<Self>,
        link: &Arc<Link>,
        company: Company,
        patience: Duration,
    ) -> Turn {
        let mut turn = Turn {
            sibling: Arc::new(Sibling {
                link: Arc::downgrade(link),
                stage: Mutex::new(Stage::Waiting),
                found_lock: AtomicBool::new(false),
                lock_lines: LockLines::default(),
                siblings: self.clone(),
            }),
            had_company: false,
        };
        self.0.lock().push(Arc::downgrade(&turn.sibling));
        let began = Instant::now();
        while !self.try_turn(&mut turn, link, company, began.elapsed() >= patience) {
            sleep(LOOK_EVERY).await;
        }
        turn
    }

    fn try_turn(&self, turn: &mut Turn, link: &Link, company: Company, is_late: bool) -> bool {
        // Locked until the stage is set, so that two starts can't each miss the other.
        let mut all = self.0.lock();
        let others = roles(&mut all, Some(&turn.sibling));
        let has = |role| others.contains(&role);
        let is_needless =
            has(Role::ServingClient) || (link.is_for_calls() && has(Role::StartingForClient));
        let is_in_the_way = |role: &Role| match role {
            Role::AwaitedByClient => !link.is_for_calls(),
            Role::Listing => company == Company::Alone,
            _ => true,
        };
        if !is_needless && !is_late && others.iter().any(is_in_the_way) {
            if company == Company::Alone {
                stop_listing(&all, Some(link));
            }
            return false;
        }
        turn.had_company = others.iter().any(|role| *role != Role::AwaitedByClient);
        *turn.sibling.stage.lock() = Stage::Starting;
        true
    }

    pub(super) fn roles(&self, but: Option<&Arc<Sibling>>) -> Vec<Role> {
        roles(&mut self.0.lock(), but)
    }

    /// Whether a client's child is there to hold whatever the server locks.
    pub(super) fn has_clients_child(&self, but: Option<&Arc<Sibling>>) -> bool {
        let roles = self.roles(but);
        roles.contains(&Role::ServingClient) || roles.contains(&Role::StartingForClient)
    }

    /// Whether two children have answered their handshakes, and are both still running.
    pub(super) fn are_several(&self) -> bool {
        let all = self.0.lock();
        let is_running = |sibling: &Arc<Sibling>| matches!(&*sibling.stage.lock(), Stage::Started(closed) if !closed.is_cancelled());
        all.iter()
            .filter_map(Weak::upgrade)
            .filter(is_running)
            .count()
            > 1
    }

    /// Stops the children for lists. One that is fetching a list finishes its request first.
    pub(super) fn stop_listing(&self) {
        stop_listing(&self.0.lock(), None);
    }
}

impl Sibling {
    /// A line that a child printed and started all the same, such as pip's "Requirement already
    /// satisfied", doesn't say why this child failed.
    pub(super) fn has_lock_line_of_its_own(&self) -> bool {
        let mut own = self.lock_lines.lock().clone();
        for other in self.siblings.0.lock().iter().filter_map(Weak::upgrade) {
            if !std::ptr::eq(self, &*other) && matches!(*other.stage.lock(), Stage::Started(_)) {
                let theirs = other.lock_lines.lock();
                own.retain(|line| !theirs.contains(line));
            }
        }
        !own.is_empty()
    }

    fn role(&self) -> Option<Role> {
        let link = self.link.upgrade();
        let link = link.filter(|link| !link.is_forgotten.load(Ordering::Relaxed));
        let is_for_calls = link.map(|link| link.is_for_calls());
        Some(match (&*self.stage.lock(), is_for_calls) {
            (Stage::Waiting, Some(true)) => Role::AwaitedByClient,
            (Stage::Waiting, _) => return None,
            (Stage::Failed, _) | (_, None) => Role::Ending,
            (Stage::Started(closed), _) if closed.is_cancelled() => Role::Ending,
            (_, Some(false)) => Role::Listing,
            (Stage::Starting, Some(true)) => Role::StartingForClient,
            (Stage::Started(_), Some(true)) => Role::ServingClient,
        })
    }
}

impl Turn {
    pub(super) fn started(&self, live: &Live) {
        *self.sibling.stage.lock() = Stage::Started(live.connection.closed.clone());
    }

    pub(super) fn found_lock(&self) -> bool {
        self.sibling.found_lock.load(Ordering::Relaxed)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut stage = self.sibling.stage.lock();
        if !matches!(*stage, Stage::Started(_)) {
            *stage = Stage::Failed;
        }
    }
}

fn roles(all: &mut Vec<Weak<Sibling>>, but: Option<&Arc<Sibling>>) -> Vec<Role> {
    all.retain(|sibling| sibling.strong_count() > 0);
    let all = all.iter().filter_map(Weak::upgrade);
    let others = all.filter(|sibling| but.is_none_or(|but| !Arc::ptr_eq(sibling, but)));
    others.filter_map(|sibling| sibling.role()).collect()
}

fn stop_listing(all: &[Weak<Sibling>], but: Option<&Link>) {
    let links = all.iter().filter_map(|it| it.upgrade()?.link.upgrade());
    links
        .filter(|link| !link.is_for_calls() && but.is_none_or(|but| !std::ptr::eq(but, &**link)))
        .for_each(|link| link.close_if_only_listing());
}
