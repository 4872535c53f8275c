//! An upstream's questions to a client, under the policy's `asks`.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::mpsc;
use toolward_policy::{Direction, Kind, Policy, Request, Target, Verdict};
use toolward_protocol::{Answer, Dialect, Frame, Json, object};

use super::arguments::Prepared;
use super::turn::Turn;
use super::{Gateway, Outbound, Session, screen};
use crate::audit::{Decision, Record};
use crate::catalog::ClientContext;
use crate::store::random_id;
use crate::upstream::{Question, Unsolicited};

/// The thing whose `redact` entries hold for a question and its answer.
#[derive(Clone)]
pub(super) struct About {
    kind: Kind,
    upstream: Arc<str>,
    name: String,
}

impl About {
    pub(super) fn new(target: Target<'_>) -> Self {
        Self {
            kind: target.kind,
            upstream: target.upstream.into(),
            name: target.name.into(),
        }
    }

    fn target(&self) -> Target<'_> {
        Target {
            kind: self.kind,
            upstream: &self.upstream,
            name: &self.name,
        }
    }
}

/// All of them or none, since a call can't go on with only some of its answers.
pub(super) async fn screen_all(
    gateway: &Gateway,
    policy: &Policy,
    client: &ClientContext,
    about: Target<'_>,
    questions: Vec<Question>,
) -> Vec<Question> {
    let screened = questions
        .into_iter()
        .map(|question| screen_one(gateway, policy, client, about, question));
    futures::future::join_all(screened)
        .await
        .into_iter()
        .collect::<Option<_>>()
        .unwrap_or_default()
}

/// Decides, redacts and audits. A question that is dropped is refused to the upstream.
async fn screen_one(
    gateway: &Gateway,
    policy: &Policy,
    client: &ClientContext,
    about: Target<'_>,
    mut question: Question,
) -> Option<Question> {
    let ask = &question.ask;
    let target = Target {
        kind: Kind::Ask,
        upstream: about.upstream,
        name: ask.kind,
    };
    let decision = policy.decide(&Request {
        caller: client.caller(),
        target,
        arguments: &ask.params,
        definition: None,
        now: SystemTime::now(),
    });
    let mut record = Record {
        request_id: random_id(),
        session_id: client.session.as_deref().map(str::to_owned),
        caller: Some(client.principal.sign_in.caller.clone()),
        method: Some(ask.method.into()),
        upstream: Some(about.upstream.into()),
        target: Some((Kind::Ask, ask.kind.into())),
        policy_digest: Some(policy.digest().into()),
        rule: decision.rule,
        shadow: decision.shadow,
        ..Record::default()
    };
    let allowed = matches!(decision.verdict, Verdict::Allow(_)) && client.dialect.can_answer(ask);
    let params = allowed
        .then(|| screen::redact(policy, Direction::Results, about, &ask.params, &mut record).ok())
        .flatten();
    let params = params.map(|params| params.into_owned());
    record.decision = if params.is_some() {
        Decision::Allow
    } else {
        Decision::Deny
    };
    gateway.records.finish(&record).await.ok()?;
    question.ask.params = params?;
    Some(question)
}

/// An answer goes to the upstream as arguments do.
pub(super) fn answer(
    policy: &Policy,
    about: Target<'_>,
    question: Question,
    answer: Answer,
    record: &mut Record,
) {
    let text = answer.as_ref().unwrap_or_else(|error| error);
    if let Ok(text) = screen::redact(policy, Direction::Arguments, about, text, record)
        .map(|text| text.into_owned())
    {
        question.answer(if answer.is_ok() { Ok(text) } else { Err(text) });
    }
}

/// Gives each of `open` its answer from a retry's `inputResponses`, and keeps those that have none.
pub(super) fn answer_from(turn: &mut Turn, about: Target<'_>, open: &mut Vec<Question>) {
    let answers = toolward_protocol::Retry::of(turn.frame.params())
        .answers
        .unwrap_or(Json::EMPTY);
    for question in std::mem::take(open)
        .into_iter()
        .filter(|question| !question.is_withdrawn())
    {
        match answers
            .get(&question.ask.key)
            .filter(|given| given.is_object())
        {
            Some(given) => answer(
                &turn.snapshot.policy,
                about,
                question,
                Ok(given.text().into()),
                &mut turn.ledger.record,
            ),
            None => open.push(question),
        }
    }
}

/// Puts questions to the client as requests: on this turn's stream, or failing that on its session's.
pub(super) async fn relay_all(
    turn: &Turn,
    call: &Prepared,
    questions: Vec<Question>,
    task: Option<&str>,
) {
    let Some(session) = &turn.session else {
        return;
    };
    for mut question in questions {
        if let Some(task) = task {
            question.ask.params = Dialect::relate_to_task(Json::new(&question.ask.params), task);
        }
        match (&turn.outlet, &turn.client.mailbox) {
            (Some(outlet), _) => {
                relay(
                    &turn.gateway,
                    session,
                    outlet,
                    About::new(call.found.target()),
                    question,
                )
                .await
            }
            (None, Some(mailbox)) => drop(mailbox.try_send((
                call.found.upstream.name().clone(),
                Unsolicited::Question(question),
            ))),
            (None, None) => {}
        }
    }
}

/// The answer is waited for apart from any call, since the upstream may want it after the call ends.
pub(super) async fn relay(
    gateway: &Arc<Gateway>,
    session: &Arc<Session>,
    outlet: &mpsc::Sender<Outbound>,
    about: About,
    mut question: Question,
) {
    let (id, answered) = session.expect_answer(&gateway.records);
    if outlet
        .send(Outbound::Interim(question.ask.as_request(&id)))
        .await
        .is_err()
    {
        return session.stop_expecting(&id);
    }
    let (gateway, session, outlet) = (gateway.clone(), session.clone(), outlet.downgrade());
    tokio::spawn(async move {
        tokio::select! {
            Ok(given) = answered => answer(&gateway.snapshot().policy, about.target(), question, given, &mut Record::default()),
            () = session.ended.cancelled() => {}
            () = question.withdrawn() => {
                let withdrawal = Frame::notification("notifications/cancelled", &object().set("requestId", &id).finish());
                let _gone = outlet.upgrade().map(|outlet| outlet.try_send(Outbound::Interim(withdrawal)).is_ok());
            }
        }
        session.stop_expecting(&id);
    });
}
