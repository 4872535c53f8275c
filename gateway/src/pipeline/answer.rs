//! A client's answer to an upstream's question, which is masked and checked as arguments are.

use std::borrow::Cow;

use toolward_policy::{Caller, Direction, Phase, Target};
use toolward_protocol::{Answer, Refusal};

use crate::audit::Record;
use crate::controls::{Input, Message, redaction};
use crate::snapshot::Snapshot;
use crate::upstream::Question;

pub(super) struct PreparedAnswer(Answer);

impl PreparedAnswer {
    /// `source` is the target of the call that asked.
    pub(super) async fn new(
        snapshot: &Snapshot,
        caller: &Caller,
        source: Target<'_>,
        answer: Answer,
        record: &mut Record,
    ) -> Result<Self, Refusal> {
        let text = answer.as_ref().unwrap_or_else(|error| error);
        let masked = redaction::apply(
            &snapshot.policy,
            caller,
            Direction::Arguments,
            source,
            text,
            record,
        )?;
        let text = Self::check(snapshot, caller, source, &masked, record)
            .await?
            .into_owned();
        Ok(Self(if answer.is_ok() { Ok(text) } else { Err(text) }))
    }

    /// Asks the services about an answer that is masked already.
    pub(super) async fn check<'a>(
        snapshot: &Snapshot,
        caller: &Caller,
        source: Target<'_>,
        json: &'a str,
        record: &mut Record,
    ) -> Result<Cow<'a, str>, Refusal> {
        let policy = &snapshot.policy;
        let input = Input {
            message: Message::Answer,
            caller,
            target: source,
            json,
            call_arguments: None,
        };
        let checks = policy.checks_on(Phase::Arguments, caller, source);
        let Some(rewrite) = snapshot.checks.ask_all(&checks, input, record).await? else {
            return Ok(json.into());
        };
        let masked = redaction::again(record, |record| {
            redaction::apply(
                policy,
                caller,
                Direction::Arguments,
                source,
                &rewrite,
                record,
            )
        });
        Ok(masked?.into_owned().into())
    }

    pub(super) fn send(self, question: Question) {
        question.answer(self.0);
    }
}
