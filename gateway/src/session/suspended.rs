//! Calls that wait for a client to come back with answers.
//!
//! The `requestState` that the client is given is sealed, expires, and opens only for the same
//! caller and the same call.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::cluster::unstamp;
use crate::store::Keyring;

const PURPOSE: &str = "request state";
const LASTS: Duration = Duration::from_secs(10 * 60);
const MAX_PER_CALLER: usize = 256;
const SUSPENDED: &str = "suspended:";
const CONFIRMING: &str = "confirming:";
const UPSTREAMS: &str = "upstream:";

/// What a client's `requestState` stands for.
pub(crate) enum RequestState {
    /// The upstream's own state, as JSON text. Any gateway with the secret can take the retry.
    Upstreams(String),
    /// The id of a call that this process keeps open.
    Suspended(String),
    /// The user has been asked to confirm the call.
    Confirming { id: String, nonce: String },
}

/// By the caller's id, oldest first. Dropping a call cancels it.
pub(crate) struct Suspended<C>(Mutex<HashMap<String, Vec<Waiting<C>>>>);

struct Waiting<C> {
    id: String,
    since: Instant,
    call: C,
}

impl RequestState {
    /// `binding` names the caller and the call for which the text opens.
    pub(crate) fn seal(&self, keyring: &Keyring, binding: &[&str]) -> String {
        let text = match self {
            Self::Upstreams(state) => format!("{UPSTREAMS}{state}"),
            Self::Suspended(id) => format!("{SUSPENDED}{id}"),
            Self::Confirming { id, nonce } => format!("{CONFIRMING}{id} {nonce}"),
        };
        let owner = keyring.digest(PURPOSE, binding);
        keyring.seal(PURPOSE, &owner, text.as_bytes(), SystemTime::now() + LASTS)
    }

    pub(crate) fn open(keyring: &Keyring, binding: &[&str], sealed: &str) -> Option<Self> {
        let sealed = unstamp(sealed).map_or(sealed, |(sealed, _)| sealed);
        let owner = keyring.digest(PURPOSE, binding);
        let opened = keyring.open_recent(PURPOSE, &owner, sealed, LASTS)?;
        let text = String::from_utf8(opened).ok()?;
        if let Some((id, nonce)) = text
            .strip_prefix(CONFIRMING)
            .and_then(|it| it.split_once(' '))
        {
            let (id, nonce) = (id.to_owned(), nonce.to_owned());
            return Some(Self::Confirming { id, nonce });
        }
        match text.strip_prefix(UPSTREAMS) {
            Some(state) => Some(Self::Upstreams(state.to_owned())),
            None => Some(Self::Suspended(text.strip_prefix(SUSPENDED)?.to_owned())),
        }
    }
}

impl<C> Default for Suspended<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C> Suspended<C> {
    pub(crate) fn insert(&self, caller: String, id: String, call: C) {
        let mut all = self.0.lock();
        let waiting = all.entry(caller).or_default();
        if waiting.len() >= MAX_PER_CALLER {
            waiting.remove(0);
        }
        waiting.push(Waiting {
            id,
            since: Instant::now(),
            call,
        });
    }

    pub(crate) fn take(&self, caller: &str, id: &str) -> Option<C> {
        let mut all = self.0.lock();
        let waiting = all.get_mut(caller)?;
        let index = waiting.iter().position(|waiting| waiting.id == id)?;
        Some(waiting.remove(index).call)
    }

    /// Drops the calls whose time is up, and those of the others that `keep` doesn't.
    pub(crate) fn sweep(&self, keep: impl Fn(&mut C) -> bool) {
        self.0.lock().retain(|_, waiting| {
            waiting
                .retain_mut(|waiting| waiting.since.elapsed() < LASTS && keep(&mut waiting.call));
            !waiting.is_empty()
        });
    }
}
