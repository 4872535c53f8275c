//! The JSON-RPC error that came with an upstream's HTTP error status.

use toolward_policy::{Direction, Policy, Target};
use toolward_protocol::{Frame, Refusal, asks_in_error};

use super::output::{Output, Recording};
use super::{Recipient, deliver};
use crate::audit::Record;
use crate::catalog::ClientContext;
use crate::controls::{Message, redaction};
use crate::request::RequestContext;

struct StatusBody<'a> {
    source: Target<'a>,
    error: Frame,
}

/// Adds the upstream's own error to a refusal that has one. An error that can't be delivered is left
/// out, and the refusal still says what the status means.
pub(in crate::pipeline) async fn with_upstreams_error(
    context: &mut RequestContext,
    mut refusal: Refusal,
) -> Refusal {
    let audit = &context.audit;
    // A list can fail before the policy has judged the request that needed it.
    let is_permitted = audit.is_permitted || audit.sent.is_some();
    if let Refusal::Status(status) = &mut refusal
        && let Some(error) = status.take_undelivered().filter(|_| is_permitted)
        && let Some(upstream) = audit.record.upstream.clone()
    {
        let named = audit.record.target.clone();
        let source = match &named {
            Some((kind, name)) => Target {
                kind: *kind,
                upstream: &upstream,
                name,
            },
            None => Target::any_tool(&upstream),
        };
        if let Ok(error) = deliver(Recipient::of(context), StatusBody { source, error }).await {
            status.show(error);
        }
    }
    refusal
}

impl Output for StatusBody<'_> {
    type Filtered = String;

    fn source(&self) -> Option<Target<'_>> {
        Some(self.source)
    }

    fn uncharged_size(&self) -> usize {
        self.error.text().len()
    }

    fn checked_as(&self) -> Option<(Message, Option<&str>)> {
        Some((Message::Error, None))
    }

    fn recording(&self) -> Recording {
        Recording::Aside
    }

    fn filter(
        self,
        policy: &Policy,
        client: &ClientContext,
        record: &mut Record,
    ) -> Result<String, Refusal> {
        // An error that is not the call's own reply can't ask the client anything.
        if asks_in_error(&self.error).is_some() {
            return Err(Refusal::Denied(String::new()));
        }
        let error = self.error.outcome().text();
        Ok(redaction::apply(
            policy,
            client.caller(),
            Direction::Results,
            self.source,
            error,
            record,
        )?
        .into_owned())
    }
}
