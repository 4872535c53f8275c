//! What each kind of output must say of itself in order to be delivered.

use toolward_policy::{Policy, Target};
use toolward_protocol::{Frame, Refusal};

use super::checks::Checkable;
use super::credentials::Masked;
use super::links::Giver;
use super::truncate::Cap;
use crate::audit::Record;
use crate::catalog::ClientContext;
use crate::controls::Message;
use crate::pipeline::prepare::Prepared;

/// What an output that is no reply comes from.
#[derive(Clone, Copy)]
pub(in crate::pipeline) struct Source<'a> {
    pub(in crate::pipeline) target: Target<'a>,
    /// `None` outside any call.
    pub(super) arguments: Option<&'a str>,
}

impl<'a> Source<'a> {
    pub(in crate::pipeline) fn call(call: &'a Prepared) -> Self {
        Self {
            target: call.target(),
            arguments: Some(call.arguments_text()),
        }
    }

    pub(in crate::pipeline) fn upstream(name: &'a str) -> Self {
        Self {
            target: Target::any_tool(name),
            arguments: None,
        }
    }
}

/// The controls have no defaults, so that a new kind of output must say how each applies to it.
pub(in crate::pipeline) trait Output {
    type Filtered: Masked + Checkable;

    /// The tool, prompt or resource whose flows the output starts. `None` for what describes an
    /// upstream's offer, which pins and `redact` cover when the catalog takes it in.
    fn source(&self) -> Option<Target<'_>>;

    /// The bytes that delivering will copy, and that no charge covers yet.
    fn uncharged_size(&self) -> usize;

    fn recording(&self) -> Recording;

    /// The record of an output that is not recorded with a request.
    fn own_record(&self, policy: &Policy, client: &ClientContext) -> Record {
        client.record(policy, None, self.source())
    }

    /// What a service is told that the output is, and the arguments of the call that it is part of. `None`
    /// for what has no [`Self::source`].
    fn checked_as(&self) -> Option<(Message, Option<&str>)>;

    /// Decides whether the client may have the output, and masks it.
    fn filter(
        self,
        policy: &Policy,
        client: &ClientContext,
        record: &mut Record,
    ) -> Result<Self::Filtered, Refusal>;

    /// For a tool's result under `max_result`.
    fn cap(&self, _: &Policy) -> Option<Cap> {
        None
    }

    /// For an output that may have URIs which the client will read.
    fn giver(&self) -> Option<Giver> {
        None
    }

    /// The frame that [`Self::cap`] and [`Self::giver`] are for.
    fn frame_of(_filtered: &mut Self::Filtered) -> Option<&mut Frame> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pipeline) enum Recording {
    /// In the record of the request that it is part of. Outside any request, it gets a record of its
    /// own if `redact` or a check finds something.
    Findings,
    /// The same for an output without which its request goes on. What refuses it is not that request's `rule`.
    Aside,
    /// Always in a record of its own, since it is a request to the client.
    AsRequest,
}
