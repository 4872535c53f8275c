//! What an upstream wrote, put to the services of the policy's `checks`.
//!
//! This comes after masking, so that a service gets no secret and no user's token.

use std::borrow::Cow;

use toolward_policy::{Caller, Check, Direction, Kind, Phase, Target};
use toolward_protocol::{Frame, Json, Refusal, object};

use super::output::Output;
use crate::audit::Record;
use crate::controls::{Input, Message, redaction};
use crate::snapshot::Snapshot;
use crate::upstream::Question;

/// The members of a progress notification that hold no words of the upstream's.
const NUMBERS: [&str; 2] = ["progress", "total"];
const PROGRESS: &str = "notifications/progress";
const PROGRESS_TOKEN: &str = "progressToken";
const STATUS_MESSAGE: &str = "statusMessage";

/// What a service is shown of an output that has been filtered.
pub(in crate::pipeline) trait Checkable {
    /// A JSON object, or `None` if there is nothing to check.
    fn shown(&self) -> Option<Cow<'_, str>>;

    fn rewrite(&mut self, json: &str);

    /// What follows from a refusal.
    fn refuse(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        Err(refusal)
    }
}

/// The checks on one output, and what they are told beside it. It outlasts the output, which filtering uses up.
pub(super) struct Pending<'a> {
    checks: Vec<&'a Check>,
    message: Message,
    kind: Kind,
    upstream: String,
    name: String,
    arguments: Option<String>,
}

impl<'a> Pending<'a> {
    /// `None` if no check covers the output.
    pub(super) fn of(
        output: &impl Output,
        snapshot: &'a Snapshot,
        caller: &Caller,
    ) -> Option<Box<Self>> {
        if snapshot.policy.checks().is_empty() {
            return None;
        }
        let (source, (message, arguments)) = (output.source()?, output.checked_as()?);
        let checks = snapshot.policy.checks_on(Phase::Results, caller, source);
        (!checks.is_empty()).then(|| {
            Box::new(Self {
                checks,
                message,
                kind: source.kind,
                upstream: source.upstream.to_owned(),
                name: source.name.to_owned(),
                arguments: arguments
                    .filter(|_| source.kind != Kind::Resource)
                    .map(str::to_owned),
            })
        })
    }

    pub(super) async fn ask(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        output: &mut impl Checkable,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let Some(json) = output.shown() else {
            return Ok(());
        };
        let target = Target {
            kind: self.kind,
            upstream: &self.upstream,
            name: &self.name,
        };
        let input = Input {
            message: self.message,
            caller,
            target,
            json: &json,
            call_arguments: self.arguments.as_deref(),
        };
        let rewrite = match snapshot.checks.ask_all(&self.checks, input, record).await {
            Ok(None) => return Ok(()),
            Ok(Some(rewrite)) => rewrite,
            Err(refusal) => return output.refuse(refusal),
        };
        let masked = redaction::again(record, |record| {
            redaction::apply(
                &snapshot.policy,
                caller,
                Direction::Results,
                target,
                &rewrite,
                record,
            )
        });
        match masked {
            Ok(masked) => output.rewrite(&masked),
            Err(refusal) => output.refuse(refusal)?,
        }
        Ok(())
    }
}

/// A reply, or a notification. The progress token is the client's own, so a service neither sees nor changes it.
impl Checkable for Frame {
    fn shown(&self) -> Option<Cow<'_, str>> {
        match self.method() {
            "" => return Some(self.outcome().text().into()),
            PROGRESS => {}
            _ => return Some(self.params().text().into()),
        }
        let is_wordless = |(key, value): (Cow<'_, str>, Json<'_>)| {
            key == PROGRESS_TOKEN || NUMBERS.contains(&&*key) && value.text().parse::<f64>().is_ok()
        };
        let params = self.params();
        (!params.members().all(is_wordless))
            .then(|| params.edit().remove(PROGRESS_TOKEN).finish().into())
    }

    fn rewrite(&mut self, json: &str) {
        *self = match self.method() {
            "" => self.with_outcome(json),
            PROGRESS => {
                let token = self.params().get(PROGRESS_TOKEN).map(Json::text);
                self.with_params(&Json::new(json).edit().put(PROGRESS_TOKEN, token).finish())
            }
            _ => self.with_params(json),
        };
    }
}

impl Checkable for Question {
    fn shown(&self) -> Option<Cow<'_, str>> {
        self.ask.params.shown()
    }

    fn rewrite(&mut self, json: &str) {
        self.ask.params.rewrite(json);
    }
}

/// JSON text.
impl Checkable for String {
    fn shown(&self) -> Option<Cow<'_, str>> {
        Some(self.into())
    }

    fn rewrite(&mut self, json: &str) {
        json.clone_into(self);
    }
}

/// A task's status message, which is left out if it is refused.
impl Checkable for Option<String> {
    fn shown(&self) -> Option<Cow<'_, str>> {
        Some(
            object()
                .set_string(STATUS_MESSAGE, self.as_ref()?)
                .finish()
                .into(),
        )
    }

    fn rewrite(&mut self, json: &str) {
        *self = Json::new(json).string(STATUS_MESSAGE).map(Into::into);
    }

    fn refuse(&mut self, _: Refusal) -> Result<(), Refusal> {
        *self = None;
        Ok(())
    }
}
