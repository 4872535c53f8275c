//! Notifications that no request asked for: on a GET stream with `resources/subscribe`, or on
//! `subscriptions/listen`.

use super::{ListKind, Negotiated};
use crate::wire::{Frame, Json, array, object, quote};

const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// The notifications that a listener wants.
#[derive(Debug, Clone)]
pub struct Filter {
    pub lists: Vec<ListKind>,
    pub uris: Vec<String>,
    /// The id of the request that listens, as JSON text. A session's stream has none.
    subscription: Option<String>,
}

/// How to receive an upstream's notifications outside a call.
pub enum Listening {
    /// On the upstream's GET stream, if the transport has one.
    Stream,
    /// In reply to this request.
    Request(Frame),
    Nothing,
}

impl Filter {
    pub fn for_session() -> Self {
        Self {
            lists: ListKind::ALL.into(),
            uris: Vec::new(),
            subscription: None,
        }
    }

    pub fn of(listen: &Frame) -> Self {
        let asked = listen.params().object("notifications");
        let uris = asked
            .get("resourceSubscriptions")
            .into_iter()
            .flat_map(Json::items);
        Self {
            lists: ListKind::ALL
                .into_iter()
                .filter(|kind| asked.get(flag(*kind)).is_some_and(Json::is_true))
                .collect(),
            uris: uris
                .filter_map(|uri| uri.as_str().map(Into::into))
                .collect(),
            subscription: Some(listen.id().text().into()),
        }
    }

    /// The id of the request that a notification is tagged with.
    pub fn subscription_of(notice: &Frame) -> Option<Json<'_>> {
        notice.params().at(&["_meta", SUBSCRIPTION_KEY])
    }

    /// The first message of a subscription: what the gateway agreed to.
    pub fn acknowledgement(&self) -> Frame {
        self.tag(Frame::notification(
            "notifications/subscriptions/acknowledged",
            &self.params(),
        ))
    }

    /// The result that ends a subscription gracefully.
    pub fn farewell(&self) -> String {
        self.tagged(Json::EMPTY)
    }

    pub fn tag(&self, notice: Frame) -> Frame {
        if self.subscription.is_none() && Self::subscription_of(&notice).is_none() {
            return notice;
        }
        notice.with_params(&self.tagged(notice.params()))
    }

    fn tagged(&self, holder: Json<'_>) -> String {
        let meta = holder
            .object("_meta")
            .edit()
            .put(SUBSCRIPTION_KEY, self.subscription.as_deref())
            .finish();
        holder
            .edit()
            .put("_meta", Some(meta).filter(|meta| meta != "{}"))
            .finish()
    }

    fn params(&self) -> String {
        let lists = self
            .lists
            .iter()
            .fold(object(), |lists, kind| lists.set(flag(*kind), "true"));
        let uris = (!self.uris.is_empty()).then(|| array(self.uris.iter().map(|uri| quote(uri))));
        object()
            .set(
                "notifications",
                lists.put("resourceSubscriptions", uris).finish(),
            )
            .finish()
    }
}

/// How to receive one resource's updates from an upstream.
pub enum Subscribing {
    /// Updates come with the other notifications, between the replies to these two requests.
    Between { start: Frame, stop: Frame },
    /// Updates come in reply to this request, for as long as the request is open.
    During(Frame),
}

impl Negotiated {
    /// How to receive the upstream's list changes and its other notifications outside a call.
    pub fn listening(&self) -> Listening {
        if !self.revision.is_modern() {
            return Listening::Stream;
        }
        if !self.features.announces_changes {
            return Listening::Nothing;
        }
        let lists = ListKind::ALL
            .into_iter()
            .filter(|kind| self.features.lists(*kind));
        Listening::Request(listen(lists.collect(), Vec::new()))
    }

    pub fn subscribing(&self, uri: &str) -> Subscribing {
        if self.revision.is_modern() {
            return Subscribing::During(listen(Vec::new(), vec![uri.to_owned()]));
        }
        let request =
            |method| Frame::request("0", method, &object().set_string("uri", uri).finish());
        Subscribing::Between {
            start: request("resources/subscribe"),
            stop: request("resources/unsubscribe"),
        }
    }
}

fn listen(lists: Vec<ListKind>, uris: Vec<String>) -> Frame {
    Frame::request(
        "0",
        "subscriptions/listen",
        &Filter {
            lists,
            uris,
            subscription: None,
        }
        .params(),
    )
}

fn flag(kind: ListKind) -> &'static str {
    match kind {
        ListKind::Tools => "toolsListChanged",
        ListKind::Prompts => "promptsListChanged",
        ListKind::Resources | ListKind::Templates => "resourcesListChanged",
    }
}
