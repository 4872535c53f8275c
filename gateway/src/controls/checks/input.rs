//! What a service is sent.

use serde_json::json;
use toolward_policy::{Caller, Phase, Target};
use toolward_protocol::object;

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) message: Message,
    pub(crate) caller: &'a Caller,
    pub(crate) target: Target<'a>,
    /// What is checked, as a JSON object.
    pub(crate) json: &'a str,
    /// For what an upstream wrote: the arguments of its call, if there is one.
    pub(crate) call_arguments: Option<&'a str>,
}

/// What kind of message is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    Call,
    Completion,
    Subscription,
    /// A client's answer to an upstream's question.
    Answer,
    Result,
    Error,
    Question,
    Notification,
    /// A task's status message.
    Status,
}

impl Message {
    pub(crate) fn phase(self) -> Phase {
        match self {
            Self::Call | Self::Completion | Self::Subscription | Self::Answer => Phase::Arguments,
            Self::Result | Self::Error | Self::Question | Self::Notification | Self::Status => {
                Phase::Results
            }
        }
    }

    /// The member that holds the message in the input, and its rewrite in the decision.
    pub(super) fn member(self) -> &'static str {
        match self.phase() {
            Phase::Arguments => "arguments",
            Phase::Results => "result",
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Completion => "completion",
            Self::Subscription => "subscription",
            Self::Answer => "answer",
            Self::Result => "result",
            Self::Error => "error",
            Self::Question => "question",
            Self::Notification => "notification",
            Self::Status => "status",
        }
    }
}

impl Input<'_> {
    pub(super) fn size(&self) -> usize {
        self.json.len() + self.call_arguments.map_or(0, str::len)
    }

    pub(super) fn body(&self, request_id: &str) -> String {
        let mut caller = json!(self.caller);
        // The lists are there even when empty, since Rego takes a missing one for undefined.
        caller["groups"] = json!(self.caller.groups);
        caller["scopes"] = json!(self.caller.scopes);
        let input = object()
            .set_string("phase", self.message.phase().as_str())
            .set_string("type", self.message.as_str())
            .set("caller", caller.to_string())
            .set_string("upstream", self.target.upstream)
            .set_string("tool", self.target.name)
            .set("kind", json!(self.target.kind).to_string())
            .set_string("requestId", request_id)
            .set("arguments", self.call_arguments.unwrap_or("{}"))
            .set(self.message.member(), self.json);
        object().set("input", input.finish()).finish()
    }
}
