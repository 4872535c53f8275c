//! Works out which changes to notify a client of.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rmcp::ErrorData;
use toolward_kb::{Caller, Library, View};

const MAX_SUBSCRIPTIONS: usize = 10_000;
const MAX_URI_BYTES: usize = 4096;

pub(super) enum Change {
    List,
    Document(String),
}

/// Whose list of documents a connection carries.
pub(super) enum Audience {
    One(Option<Caller>),
    /// On stdio, one child process answers for all of a gateway's callers.
    Everyone,
}

/// A URI, and who asked about it.
type Subscription = (String, Option<Caller>);

/// The documents that a connection subscribed to, each with the revision last announced.
#[derive(Default)]
pub(super) struct Interests(Mutex<BTreeMap<Subscription, Option<u64>>>);

impl Interests {
    /// A subscription to a hidden document is treated like one to a document that doesn't exist
    /// yet: it is accepted, and sends no notifications.
    pub(super) fn add(
        &self,
        library: &Library,
        uri: String,
        caller: Option<Caller>,
    ) -> Result<(), ErrorData> {
        let mut subscriptions = self.0.lock();
        if subscriptions.len() >= MAX_SUBSCRIPTIONS || uri.len() > MAX_URI_BYTES {
            let limit = format!(
                "The limit is {MAX_SUBSCRIPTIONS} subscriptions, to URIs of up to {MAX_URI_BYTES} bytes."
            );
            return Err(ErrorData::invalid_params(limit, None));
        }
        let revision = library.view(caller.as_ref()).revision_of(&uri);
        subscriptions.insert((uri, caller), revision);
        Ok(())
    }

    pub(super) fn remove(&self, uri: String, caller: Option<Caller>) {
        self.0.lock().remove(&(uri, caller));
    }

    /// Runs until `announce` says that the client is gone.
    pub(super) async fn follow<F: Future<Output = bool>>(
        &self,
        library: &Library,
        audience: Audience,
        announce: impl Fn(Change) -> F,
    ) {
        let mut listed = None;
        loop {
            let seen = library.operator_view();
            let revision = audience.view(library).revision();
            let list_changed = listed
                .replace(revision)
                .is_some_and(|before| before != revision);
            for change in self
                .changed(library)
                .into_iter()
                .chain(list_changed.then_some(Change::List))
            {
                if !announce(change).await {
                    return;
                }
            }
            library.changed_since(&seen).await;
        }
    }

    fn changed(&self, library: &Library) -> Vec<Change> {
        let mut changes = Vec::new();
        for ((uri, caller), announced) in self.0.lock().iter_mut() {
            let revision = library.view(caller.as_ref()).revision_of(uri);
            if std::mem::replace(announced, revision) != revision {
                changes.push(Change::Document(uri.clone()));
            }
        }
        changes
    }
}

impl Audience {
    fn view(&self, library: &Library) -> View {
        match self {
            Self::One(caller) => library.view(caller.as_ref()),
            Self::Everyone => library.operator_view(),
        }
    }
}
