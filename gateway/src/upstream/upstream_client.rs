//! The client on whose behalf the gateway speaks to an upstream.

use std::sync::Arc;

use http::HeaderMap;
use tokio::sync::mpsc;
use toolward_policy::{Caller, Kind};
use toolward_protocol::{Frame, Profile};

use super::credentials::Behalf;
use super::{Question, SharedState, Untrusted, Upstream};
use crate::auth::SignIn;

/// A larger notification that belongs to no call is dropped, unless nothing waits before it.
const WORTH_QUEUEING: usize = 16 << 10;

/// The owner of a child or of an upstream session. No two owners share either, unless the child is
/// `shared`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    /// The gateway, which fetches the lists that are the same for everybody.
    Gateway,
    /// A caller's requests that have no session.
    Caller(Arc<Caller>),
    Session(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ClientKey {
    pub(crate) owner: Owner,
    pub(crate) profile: Profile,
    /// With [`Owner::Caller`], a digest of the values of `forward_headers`: one caller may be a
    /// service that names a user or a tenant in them.
    pub(crate) forwarded: Option<blake3::Hash>,
}

#[derive(Clone)]
pub(crate) struct UpstreamClient {
    pub(crate) key: ClientKey,
    /// `None` for the gateway itself.
    pub(crate) principal: Option<Arc<Principal>>,
    /// Where unsolicited messages go. Only a session has a mailbox.
    pub(crate) mailbox: Option<Mailbox>,
}

/// The signed-in request that credentials for upstreams are made from.
pub(crate) struct Principal {
    pub(crate) sign_in: SignIn,
    pub(crate) request_id: String,
    pub(crate) headers: Arc<HeaderMap>,
}

pub(crate) type Mailbox = mpsc::Sender<(Arc<str>, Unsolicited)>;

/// What an upstream sends outside any call. It travels with the upstream's name.
pub(crate) enum Unsolicited {
    Notice(Untrusted<Frame>),
    Question(Untrusted<Question>),
    /// A question that has been delivered for a call with no stream of its own, and what that call names.
    OfCall(Question, Kind, String),
    /// `notifications/resources/updated`, and what the subscriber puts before that upstream's URIs.
    Updated {
        notice: Untrusted<Frame>,
        prefix: Arc<str>,
    },
}

impl SharedState {
    /// A client that keeps no stream open isn't waited for.
    pub(super) fn post(&self, mailbox: &Mailbox, unsolicited: Unsolicited) {
        let _full = mailbox.try_send((self.name.clone(), unsolicited));
    }

    /// A notification may wait in the mailbox for as long as the session lasts, so it is dropped if
    /// the memory budget has no room for it.
    pub(super) fn post_notice(
        &self,
        mailbox: &Mailbox,
        notice: Frame,
        unsolicited: impl FnOnce(Untrusted<Frame>) -> Unsolicited,
    ) {
        let (bytes, mut charge) = (notice.text().len(), self.account.charge());
        let has_room = if mailbox.capacity() == mailbox.max_capacity() {
            charge.try_spare(bytes)
        } else {
            bytes <= WORTH_QUEUEING && charge.try_queue(bytes)
        };
        if has_room {
            self.post(
                mailbox,
                unsolicited(Untrusted::new(notice.charged(Some(charge)))),
            );
        }
    }
}

impl UpstreamClient {
    pub(crate) fn gateway(profile: Profile) -> Self {
        Self {
            key: ClientKey {
                owner: Owner::Gateway,
                profile,
                forwarded: None,
            },
            principal: None,
            mailbox: None,
        }
    }
}

impl Upstream {
    /// The key of a caller's requests that belong to no session.
    pub(crate) fn callers_key(&self, principal: &Principal, profile: Profile) -> ClientKey {
        ClientKey {
            owner: Owner::Caller(principal.sign_in.caller.clone()),
            profile,
            forwarded: self.shared.credentials.forwarded_digest(&principal.headers),
        }
    }
}

impl Principal {
    pub(super) fn behalf(&self) -> Behalf<'_> {
        Behalf {
            sign_in: &self.sign_in,
            request_id: &self.request_id,
            headers: &self.headers,
        }
    }
}
