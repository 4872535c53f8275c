//! Where each frame from an upstream goes.
//!
//! Ids and progress tokens on a connection are the gateway's own, so a reply can only reach the
//! request that it answers. A log message or a question names no request. On stdio, such a frame
//! goes to an active call only if all active calls have one owner, so that it never reaches another
//! client.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolward_protocol::{Ask, Filter, Frame, FrameKind, Json, ListKind, Message, Rejected};

use super::connection::Connection;
use super::subscription::Subscribers;
use super::{
    ClientKey, Mailbox, Owner, Principal, Question, Unsolicited, Untrusted, UpstreamClient,
};
use crate::budget::Account;

const INBOX: usize = 16;
const MAX_OPEN_QUESTIONS: usize = 64;
/// How long a slow reader may hold up a connection. After that, the reader loses notifications
/// instead.
const SLOW_READER_WAIT: Duration = Duration::from_secs(30);
const SLOW_READER_WAIT_WHEN_SHARED: Duration = Duration::from_millis(250);
/// How long a call that was given up is taken to be running, unless its reply comes.
const ABANDONED: Duration = Duration::from_secs(60);

pub(super) enum Incoming {
    /// The error is why the reply was refused.
    Reply(Result<Frame, String>),
    Notice(Frame),
    Question(Question),
}

/// Who waits for a request's frames. The default is the gateway, which takes no questions.
#[derive(Clone, Default)]
pub(super) struct Recipient {
    pub(super) owner: Option<Owner>,
    pub(super) account: Option<Account>,
    /// Set while nobody reads the frames, so that nothing waits for them to be read.
    pub(super) unread: Arc<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Router {
    last_id: AtomicU64,
    routes: Mutex<BTreeMap<u64, Route>>,
    /// Calls that were given up, which the upstream may yet be working on.
    abandoned: Mutex<VecDeque<(u64, Owner, Instant)>>,
    /// The upstream's requests that await an answer, by their ids.
    questions: Mutex<HashMap<String, CancellationToken>>,
}

struct Route {
    recipient: Recipient,
    inbox: mpsc::Sender<Incoming>,
    /// Room kept for the reply, however full the inbox is.
    reply: mpsc::OwnedPermit<Incoming>,
}

/// Who hears what a link's connections say outside any call. It outlives each connection.
pub(super) struct Audience {
    /// `None` for a shared child.
    pub(super) key: Option<ClientKey>,
    /// The upstream client's principal and mailbox as of its latest request, so the credential is
    /// the freshest.
    latest: Mutex<(Option<Arc<Principal>>, Option<Mailbox>)>,
    pub(super) subscribers: Subscribers,
}

impl Recipient {
    /// Charges the frame to the recipient, or gives `None` if there is no room. A frame from a
    /// channel that calls share can't wait for room.
    fn charged(&self, frame: Frame) -> Option<Frame> {
        let Some(account) = self.account.filter(|_| !frame.is_charged()) else {
            return Some(frame);
        };
        let mut charge = account.charge();
        (charge.try_reply(frame.text().len())).then(|| frame.charged(Some(charge)))
    }
}

impl Audience {
    pub(super) fn new(key: Option<ClientKey>) -> Self {
        Self {
            key,
            latest: Mutex::default(),
            subscribers: Subscribers::default(),
        }
    }

    pub(super) fn meet(&self, upstream_client: &UpstreamClient) {
        if self.key.is_some() {
            *self.latest.lock() = (
                upstream_client.principal.clone(),
                upstream_client.mailbox.clone(),
            );
        }
    }

    pub(super) fn principal(&self) -> Option<Arc<Principal>> {
        self.latest.lock().0.clone()
    }

    fn mailbox(&self) -> Option<Mailbox> {
        self.latest.lock().1.clone()
    }
}

impl Router {
    pub(super) fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn expect(&self, recipient: Recipient) -> (u64, mpsc::Receiver<Incoming>) {
        let id = self.next_id();
        let (inbox, receiver) = mpsc::channel(INBOX);
        if let Ok(reply) = inbox.clone().try_reserve_owned() {
            self.routes.lock().insert(
                id,
                Route {
                    recipient,
                    inbox,
                    reply,
                },
            );
        }
        (id, receiver)
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        self.routes.lock().contains_key(&id)
    }

    /// Says whether the request was still unanswered.
    pub(super) fn forget(&self, id: u64) -> bool {
        let Some(route) = self.routes.lock().remove(&id) else {
            return false;
        };
        if let Some(owner) = route.recipient.owner {
            let mut abandoned = self.abandoned.lock();
            abandoned.retain(|(_, other, since)| *other != owner && since.elapsed() < ABANDONED);
            abandoned.push_back((id, owner, Instant::now()));
        }
        true
    }

    pub(super) fn reply(&self, id: Option<u64>, reply: Result<Frame, String>) {
        if let Some(route) = id.and_then(|id| self.routes.lock().remove(&id)) {
            let no_room = || "its caller has too much in flight (bounds.in_flight)".to_owned();
            let reply = reply.and_then(|reply| route.recipient.charged(reply).ok_or_else(no_room));
            route.reply.send(Incoming::Reply(reply));
        } else {
            self.abandoned
                .lock()
                .retain(|(abandoned, ..)| Some(*abandoned) != id);
        }
    }

    /// The latest of the clients' active calls, if they all have one owner.
    fn sole_caller(&self) -> Option<u64> {
        let routes = self.routes.lock();
        let mut calls = routes
            .iter()
            .rev()
            .filter_map(|(id, route)| Some((*id, route.recipient.owner.as_ref()?)));
        let (latest, owner) = calls.next()?;
        let abandoned = self.abandoned.lock();
        let lingering = abandoned
            .iter()
            .filter(|(.., since)| since.elapsed() < ABANDONED)
            .map(|(id, owner, _)| (*id, owner));
        calls
            .chain(lingering)
            .all(|(_, other)| other == owner)
            .then_some(latest)
    }
}

impl Connection {
    /// Takes one body, event or line. `stream` is the request in whose response it came.
    pub(super) async fn receive(
        self: &Arc<Self>,
        message: Result<Message, Rejected>,
        stream: Option<u64>,
    ) {
        for frame in message.map_or_else(|rejected| vec![Err(rejected)], Message::into_frames) {
            match frame {
                Err(rejected) => self.reject(&rejected, stream),
                Ok(frame) => match frame.kind() {
                    FrameKind::Response => {
                        let id = if frame.id().is_null() {
                            stream
                        } else {
                            own_id(frame.id())
                        };
                        self.router.reply(id, Ok(self.without_credentials(frame)));
                    }
                    FrameKind::Notification => self.notice(frame, stream).await,
                    FrameKind::Request => self.question(&frame, stream).await,
                },
            }
        }
    }

    fn reject(&self, rejected: &Rejected, stream: Option<u64>) {
        tracing::warn!(upstream = &*self.shared.name, flaw = %rejected.flaw, "the upstream sent a frame that was refused");
        if !rejected.has_method
            && let Some(id) = &rejected.id
        {
            self.router.reply(
                own_id(Json::new(id)).or(stream),
                Err(rejected.flaw.to_string()),
            );
        }
    }

    async fn notice(&self, notice: Frame, stream: Option<u64>) {
        let params = notice.params();
        match notice.method() {
            "notifications/progress" => {
                let id = params
                    .get("progressToken")
                    .and_then(own_id)
                    .filter(|_| params.get("progress").is_some());
                self.hand_over(id, Incoming::Notice(notice)).await;
            }
            "notifications/message" | "notifications/elicitation/complete" => {
                self.attribute(Incoming::Notice(notice), stream).await;
            }
            "notifications/cancelled" => {
                let withdrawn = params
                    .get("requestId")
                    .and_then(|id| self.router.questions.lock().remove(id.text()));
                withdrawn.inspect(CancellationToken::cancel);
            }
            "notifications/resources/updated" | "notifications/subscriptions/acknowledged" => {
                match Filter::subscription_of(&notice) {
                    Some(id) => {
                        self.hand_over(own_id(id), Incoming::Notice(notice.clone()))
                            .await
                    }
                    None => self.audience.subscribers.tell(&self.shared, &notice),
                }
            }
            // Apart from `list_changed`, no policy covers any other notification, so it stops here.
            method => {
                for kind in ListKind::ALL
                    .into_iter()
                    .filter(|kind| kind.changed() == method)
                {
                    self.list_changed(kind);
                }
            }
        }
    }

    async fn question(self: &Arc<Self>, request: &Frame, stream: Option<u64>) {
        let id = request.id().text().to_owned();
        let withdrawn = self.closed.child_token();
        {
            let mut open = self.router.questions.lock();
            if open.len() >= MAX_OPEN_QUESTIONS || open.contains_key(&id) {
                return;
            }
            open.insert(id.clone(), withdrawn.clone());
        }
        let key = format!("q{}", self.router.next_id());
        let mut charge = self.shared.account.charge();
        let has_room = charge.try_spare(request.text().len());
        if !has_room {
            tracing::warn!(
                upstream = &*self.shared.name,
                "a question is refused for want of room (bounds.in_flight)"
            );
        }
        let (question, answer) = Ask::new(key, request.method(), request.params())
            .filter(|_| has_room)
            .map(Question::new)
            .unzip();
        let is_ping = request.method() == "ping";

        let connection = self.clone();
        tokio::spawn(async move {
            let answer = async { answer?.await.ok() };
            let response = withdrawn
                .run_until_cancelled(answer)
                .await
                .map(|answer| match answer {
                    Some(answer) => Frame::answer(&id, answer.as_deref().map_err(String::as_str)),
                    None if is_ping => Frame::success(&id, "{}"),
                    None => Frame::failure(&id, -32601, "The client can't be asked this.", None),
                });
            drop(charge);
            if let Some(response) = response
                && let Err(failure) = connection.tell(response).await
            {
                tracing::warn!(upstream = &*connection.shared.name, %failure, "an answer did not reach the upstream");
            }
            connection.router.questions.lock().remove(&id);
        });
        if let Some(question) = question {
            self.attribute(Incoming::Question(question), stream).await;
        }
    }

    /// Finds the recipient of a frame that names no request.
    async fn attribute(&self, incoming: Incoming, stream: Option<u64>) {
        let mailbox = self.audience.mailbox();
        match (
            stream.or_else(|| self.router.sole_caller()),
            incoming,
            mailbox,
        ) {
            (Some(id), incoming, _) => self.hand_over(Some(id), incoming).await,
            (None, Incoming::Notice(notice), Some(mailbox)) => {
                self.shared
                    .post_notice(&mailbox, notice, Unsolicited::Notice)
            }
            (None, Incoming::Question(question), Some(mailbox)) => self
                .shared
                .post(&mailbox, Unsolicited::Question(Untrusted::new(question))),
            _ => {}
        }
    }

    async fn hand_over(&self, id: Option<u64>, incoming: Incoming) {
        let route = |id| {
            self.router
                .routes
                .lock()
                .get(&id)
                .map(|route| (route.inbox.clone(), route.recipient.clone()))
        };
        let Some((inbox, recipient)) = id.and_then(route) else {
            return;
        };
        let incoming = match incoming {
            Incoming::Notice(notice) => recipient.charged(notice).map(Incoming::Notice),
            other => Some(other),
        };
        let (Some(incoming), unread) = (incoming, recipient.unread) else {
            return;
        };
        let wait = match self.audience.key {
            _ if unread.load(Ordering::Relaxed) => Duration::ZERO,
            Some(_) => SLOW_READER_WAIT,
            None => SLOW_READER_WAIT_WHEN_SHARED,
        };
        let lost = if wait.is_zero() {
            inbox.try_send(incoming).is_err()
        } else {
            inbox.send_timeout(incoming, wait).await.is_err()
        };
        if lost {
            unread.store(true, Ordering::Relaxed);
        }
    }
}

/// Some servers hand a number back as a string, or as a float.
pub(super) fn own_id(id: Json<'_>) -> Option<u64> {
    id.text()
        .trim_matches('"')
        .trim_end_matches(".0")
        .parse()
        .ok()
}
