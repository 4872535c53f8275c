//! Carrying an upstream's questions to a client, and the client's answers back.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use toolward_policy::Target;
use toolward_protocol::{Answer, Dialect, Frame, Json, Retry, object};

use crate::audit::Decision;
use crate::catalog::ClientContext;
use crate::gateway::Gateway;
use crate::pipeline::answer::PreparedAnswer;
use crate::pipeline::deliver::{Ask, Recipient, Source, deliver};
use crate::request::{Outbound, RequestContext};
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::upstream::{Question, Unsolicited, Untrusted};

/// All of the questions or none, since a call can't go on with only some of its answers.
pub(super) async fn deliver_all(
    gateway: &Gateway,
    snapshot: &Snapshot,
    client: &ClientContext,
    source: Source<'_>,
    questions: Vec<Untrusted<Question>>,
) -> Vec<Question> {
    let mut allowed = Vec::new();
    for question in questions {
        let to = Recipient::outside_request(gateway, snapshot, client);
        match deliver(to, Ask { source, question }).await {
            Ok(question) => allowed.push(question),
            Err(_) => return Vec::new(),
        }
    }
    allowed
}

/// A request's `inputResponses`, by their questions' keys. One that the policy refuses is `None`.
pub(super) struct Answers(HashMap<String, Option<PreparedAnswer>>);

impl Answers {
    /// Takes only the answers to the questions with these keys.
    pub(super) async fn of(
        context: &mut RequestContext,
        source: Target<'_>,
        keys: Vec<String>,
    ) -> Self {
        let given = (Retry::of(context.frame.params()).answers).unwrap_or(Json::EMPTY);
        let (snapshot, caller) = (&context.snapshot, context.client.caller());
        let (record, mut answers) = (&mut context.audit.record, HashMap::new());
        // The request goes on without an answer that is refused.
        let rule = record.rule.clone();
        for key in keys {
            if let Some(answer) = given.get(&key).filter(|answer| answer.is_object()) {
                let answer = Ok(answer.text().into());
                let prepared = PreparedAnswer::new(snapshot, caller, source, answer, record).await;
                answers.insert(key, prepared.ok());
            }
        }
        record.rule = rule;
        Self(answers)
    }

    pub(super) fn keys_of(open: &[Question]) -> Vec<String> {
        let open = open.iter().filter(|question| !question.is_withdrawn());
        open.map(|question| question.ask.key.clone()).collect()
    }

    /// Gives each of `open` its answer, and keeps those that have none.
    pub(super) fn give(mut self, open: &mut Vec<Question>) {
        for question in std::mem::take(open) {
            match self.0.remove(&question.ask.key) {
                _ if question.is_withdrawn() => {}
                Some(Some(answer)) => answer.send(question),
                Some(None) => {}
                None => open.push(question),
            }
        }
    }
}

/// Puts questions to the client as requests: on this request's stream, or failing that on its session's.
pub(super) async fn relay_all(
    context: &RequestContext,
    source: Target<'_>,
    questions: Vec<Question>,
    task: Option<&str>,
) {
    let (gateway, client, Some(session)) = (&context.gateway, &context.client, &context.session)
    else {
        return;
    };
    for mut question in questions {
        if let Some(task) = task {
            question.ask.params = Dialect::relate_to_task(Json::new(&question.ask.params), task);
        }
        match (&context.outlet, &client.mailbox) {
            (Some(outlet), _) => relay(gateway, client, session, outlet, source, question).await,
            (None, Some(mailbox)) => {
                let question = Unsolicited::OfCall(question, source.kind, source.name.into());
                let _full = mailbox.try_send((source.upstream.into(), question));
            }
            (None, None) => {}
        }
    }
}

/// Puts a question to the client as a request. The answer is waited for apart from any call, since
/// the upstream may want it after the call ends.
pub(super) async fn relay(
    gateway: &Arc<Gateway>,
    client: &ClientContext,
    session: &Arc<Session>,
    outlet: &mpsc::Sender<Outbound>,
    source: Target<'_>,
    mut question: Question,
) {
    let (id, answered) = session.expect_answer(&gateway.cluster);
    let request = Outbound::Interim(question.ask.as_request(&id));
    if outlet.send(request).await.is_err() {
        return session.stop_expecting(&id);
    }
    let (gateway, client, session) = (gateway.clone(), client.clone(), session.clone());
    let (kind, upstream, name) = (
        source.kind,
        source.upstream.to_owned(),
        source.name.to_owned(),
    );
    let outlet = outlet.downgrade();
    tokio::spawn(async move {
        let source = Target {
            kind,
            upstream: &upstream,
            name: &name,
        };
        tokio::select! {
            Ok(given) = answered => answer(&gateway, &client, source, question, given).await,
            () = session.ended.cancelled() => {}
            () = question.withdrawn() => {
                let params = object().set("requestId", &id).finish();
                let withdrawal = Outbound::Interim(Frame::notification("notifications/cancelled", &params));
                let _gone = outlet.upgrade().map(|outlet| outlet.try_send(withdrawal).is_ok());
            }
        }
        session.stop_expecting(&id);
    });
}

/// An answer that comes as a response is no request, so what `redact` or a check finds gets a record of its own.
async fn answer(
    gateway: &Gateway,
    client: &ClientContext,
    source: Target<'_>,
    question: Question,
    given: Answer,
) {
    let (snapshot, ask) = (gateway.snapshot(), &question.ask);
    let target = Target::ask(source.upstream, ask.kind);
    let mut record = client.record(&snapshot.policy, Some(ask.method), Some(target));
    let answer = PreparedAnswer::new(&snapshot, client.caller(), source, given, &mut record).await;
    if answer.is_ok() {
        record.decision = Decision::Allow;
    }
    let is_recorded = gateway.record_findings(&record).await.is_ok();
    // Nothing is forwarded while the log can't be written.
    if let Ok(answer) = answer
        && is_recorded
        && gateway.audit.flush().await.is_ok()
    {
        answer.send(question);
    }
}
