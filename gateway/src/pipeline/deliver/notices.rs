//! What an upstream says beside its replies: progress, log messages, updated resources, and the
//! status of a task.

use std::sync::Arc;

use toolward_policy::{Direction, Kind, Policy, Target};
use toolward_protocol::{Frame, Json, Refusal, quote};

use super::links::Giver;
use super::output::{Output, Recording};
use crate::audit::Record;
use crate::catalog::{ClientContext, with_prefix};
use crate::controls::{Message, redaction};
use crate::pipeline::prepare::Prepared;
use crate::upstream::Untrusted;

pub(in crate::pipeline) struct Notification<'a> {
    frame: Frame,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Call(&'a Prepared),
    /// This upstream, outside any call.
    Upstream(&'a str),
    /// A resource that the client has subscribed to, and spells with `prefix` before `uri`.
    Resource {
        upstream: &'a str,
        uri: String,
        prefix: &'a str,
        /// The update is of a part of that resource, under a plain URI that is new to the client.
        is_link: bool,
    },
}

/// A task's status message. Delivering it also stands for showing again the questions that a task
/// or a suspended call has open.
pub(in crate::pipeline) struct TaskStatus<'a> {
    pub(in crate::pipeline) call: &'a Prepared,
    pub(in crate::pipeline) message: Option<Untrusted<Arc<str>>>,
}

impl<'a> Notification<'a> {
    pub(in crate::pipeline) fn of_call(call: &'a Prepared, frame: Untrusted<Frame>) -> Self {
        Self {
            frame: frame.into_inner(),
            origin: Origin::Call(call),
        }
    }

    pub(in crate::pipeline) fn of_upstream(upstream: &'a str, frame: Untrusted<Frame>) -> Self {
        Self {
            frame: frame.into_inner(),
            origin: Origin::Upstream(upstream),
        }
    }

    pub(in crate::pipeline) fn of_resource(
        upstream: &'a str,
        prefix: &'a str,
        frame: Untrusted<Frame>,
        is_subscribed: impl Fn(&str) -> bool,
    ) -> Self {
        let frame = frame.into_inner();
        let uri = frame
            .params()
            .string("uri")
            .unwrap_or_default()
            .into_owned();
        Self {
            frame,
            origin: Origin::Resource {
                is_link: prefix.is_empty() && !is_subscribed(&uri),
                upstream,
                uri,
                prefix,
            },
        }
    }
}

impl Origin<'_> {
    fn target(&self) -> Target<'_> {
        match self {
            Self::Call(call) => call.target(),
            Self::Upstream(upstream) => Target::any_tool(upstream),
            Self::Resource { upstream, uri, .. } => Target {
                kind: Kind::Resource,
                upstream,
                name: uri,
            },
        }
    }
}

impl Output for Notification<'_> {
    type Filtered = Frame;

    fn source(&self) -> Option<Target<'_>> {
        Some(self.origin.target())
    }

    /// A notification is charged as it arrives, and dropped there if there is no room.
    fn uncharged_size(&self) -> usize {
        0
    }

    fn checked_as(&self) -> Option<(Message, Option<&str>)> {
        let arguments = match self.origin {
            Origin::Call(call) => Some(call.arguments_text()),
            Origin::Upstream(_) | Origin::Resource { .. } => None,
        };
        Some((Message::Notification, arguments))
    }

    fn recording(&self) -> Recording {
        Recording::Aside
    }

    fn own_record(&self, policy: &Policy, client: &ClientContext) -> Record {
        client.record(policy, Some(self.frame.method()), self.source())
    }

    fn filter(
        self,
        policy: &Policy,
        client: &ClientContext,
        record: &mut Record,
    ) -> Result<Frame, Refusal> {
        let (mut frame, target) = (self.frame, self.origin.target());
        let is_allowed = match &self.origin {
            Origin::Call(_) => true,
            Origin::Upstream(upstream) => policy.reaches(client.caller(), upstream),
            Origin::Resource { uri, prefix, .. } => {
                let params = frame
                    .params()
                    .edit()
                    .set_string("uri", &with_prefix(prefix, uri))
                    .finish();
                frame = frame.with_params(&params);
                policy.lists(client.caller(), target, None)
            }
        };
        if !is_allowed || !client.dialect.wants(&frame) {
            return Err(Refusal::not_allowed(target.kind, target.name));
        }
        let params = frame.params();
        let redacted = redaction::apply(
            policy,
            client.caller(),
            Direction::Results,
            target,
            params.text(),
            record,
        )?;
        if redacted == params.text() {
            return Ok(frame);
        }
        // The progress token is the client's own, whatever it looks like.
        let token = params.get("progressToken").map(Json::text);
        Ok(frame.with_params(
            &Json::new(&redacted)
                .edit()
                .put("progressToken", token)
                .finish(),
        ))
    }

    fn giver(&self) -> Option<Giver> {
        matches!(self.origin, Origin::Resource { is_link: true, .. }).then(|| Giver {
            upstream: self.origin.target().upstream.into(),
            asked: None,
        })
    }

    fn frame_of(filtered: &mut Frame) -> Option<&mut Frame> {
        Some(filtered)
    }
}

impl Output for TaskStatus<'_> {
    type Filtered = Option<String>;

    fn source(&self) -> Option<Target<'_>> {
        Some(self.call.target())
    }

    /// A message is short, and is charged with the reply that holds it.
    fn uncharged_size(&self) -> usize {
        0
    }

    fn checked_as(&self) -> Option<(Message, Option<&str>)> {
        Some((Message::Status, Some(self.call.arguments_text())))
    }

    fn recording(&self) -> Recording {
        Recording::Aside
    }

    /// A message that `redact` blocks is left out.
    fn filter(
        self,
        policy: &Policy,
        client: &ClientContext,
        record: &mut Record,
    ) -> Result<Option<String>, Refusal> {
        Ok(self.message.and_then(|message| {
            let json = quote(&message.into_inner());
            let redacted = redaction::apply(
                policy,
                client.caller(),
                Direction::Results,
                self.call.target(),
                &json,
                record,
            )
            .ok()?;
            Json::new(&redacted).as_str().map(Into::into)
        }))
    }
}
