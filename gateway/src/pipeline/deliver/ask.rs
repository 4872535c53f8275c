//! An upstream's question to a client, under the policy's `asks`.

use std::time::SystemTime;

use toolward_policy::{Direction, Kind, Policy, Request, Target, Verdict};
use toolward_protocol::{self as protocol, Frame, Refusal, asks_in_error};

use super::output::{Output, Recording, Source};
use crate::audit::Record;
use crate::catalog::ClientContext;
use crate::controls::{Message, redaction};
use crate::pipeline::prepare::Prepared;
use crate::upstream::{Question, Untrusted};

/// A question that is not delivered is dropped, which refuses it to the upstream.
pub(in crate::pipeline) struct Ask<'a> {
    pub(in crate::pipeline) source: Source<'a>,
    pub(in crate::pipeline) question: Untrusted<Question>,
}

impl Output for Ask<'_> {
    type Filtered = Question;

    fn source(&self) -> Option<Target<'_>> {
        Some(self.source.target)
    }

    /// A question is charged from its arrival until it is answered.
    fn uncharged_size(&self) -> usize {
        0
    }

    fn checked_as(&self) -> Option<(Message, Option<&str>)> {
        Some((Message::Question, self.source.arguments))
    }

    fn recording(&self) -> Recording {
        Recording::AsRequest
    }

    fn filter(
        self,
        policy: &Policy,
        client: &ClientContext,
        record: &mut Record,
    ) -> Result<Question, Refusal> {
        let mut question = self.question.into_inner();
        let ask = &question.ask;
        let decision = policy.decide(&Request {
            caller: client.caller(),
            target: Target::ask(self.source.target.upstream, ask.kind),
            arguments: &ask.params,
            definition: None,
            now: SystemTime::now(),
        });
        (record.method, record.target) =
            (Some(ask.method.into()), Some((Kind::Ask, ask.kind.into())));
        (record.rule, record.shadow) = (decision.rule, decision.shadow);
        if !matches!(decision.verdict, Verdict::Allow(_)) || !client.dialect.can_answer(ask) {
            return Err(Refusal::not_allowed(Kind::Ask, ask.kind));
        }
        let params = redaction::apply(
            policy,
            client.caller(),
            Direction::Results,
            self.source.target,
            &ask.params,
            record,
        )?;
        question.ask.params = params.into_owned();
        Ok(question)
    }
}

/// The policy judges each question in an error as it would that question by itself.
pub(super) fn check_asks_in_error(
    policy: &Policy,
    call: &Prepared,
    reply: &Frame,
    record: &mut Record,
) -> Result<(), Refusal> {
    let Some(kind) = asks_in_error(reply) else {
        return Ok(());
    };
    let asked = protocol::Ask::all_in_error(reply).map(|ask| ask.params);
    let mut asked = asked.peekable();
    let unlisted = asked.peek().is_none().then(|| "{}".to_owned());
    for params in asked.chain(unlisted) {
        let decision = policy.decide(&Request {
            target: Target::ask(call.target().upstream, kind),
            arguments: &params,
            definition: None,
            ..call.request()
        });
        if !matches!(decision.verdict, Verdict::Allow(_)) {
            record.rule = decision.rule;
            return Err(Refusal::Denied(format!(
                "The server needed {kind}, which it may not ask for."
            )));
        }
    }
    Ok(())
}

/// An error that sends the user to a URL is only for a client that has declared URL elicitation.
pub(super) fn check_client_takes(
    reply: &Untrusted<Frame>,
    client: &ClientContext,
) -> Result<(), Refusal> {
    if reply.is_asking_error() && !client.dialect.takes_asks_in_error() {
        let message = "The server needs the user to open a URL first, and this client can't be asked to (URL elicitation).";
        return Err(Refusal::Denied(message.into()));
    }
    Ok(())
}
