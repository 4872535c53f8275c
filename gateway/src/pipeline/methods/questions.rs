//! Carrying an upstream's questions to a client, and the client's answers back.

use std::sync::Arc;

use tokio::sync::mpsc;
use toolward_policy::{Policy, Target};
use toolward_protocol::{Answer, Dialect, Frame, Json, Retry, object};

use crate::audit::Decision;
use crate::catalog::ClientContext;
use crate::gateway::Gateway;
use crate::pipeline::deliver::{Ask, Recipient, deliver};
use crate::pipeline::prepare::PreparedAnswer;
use crate::request::{Outbound, RequestContext};
use crate::session::Session;
use crate::upstream::{Question, Unsolicited, Untrusted};

/// All of the questions or none, since a call can't go on with only some of its answers.
pub(super) async fn deliver_all(
    gateway: &Gateway,
    policy: &Policy,
    client: &ClientContext,
    source: Target<'_>,
    questions: Vec<Untrusted<Question>>,
) -> Vec<Question> {
    let mut allowed = Vec::new();
    for question in questions {
        let to = Recipient::outside_request(gateway, policy, client);
        match deliver(to, Ask { source, question }).await {
            Ok(question) => allowed.push(question),
            Err(_) => return Vec::new(),
        }
    }
    allowed
}

/// Gives each of `open` its answer from the request's `inputResponses`, and keeps those that have none.
pub(super) fn answer_from(
    context: &mut RequestContext,
    source: Target<'_>,
    open: &mut Vec<Question>,
) {
    let answers = (Retry::of(context.frame.params()).answers).unwrap_or(Json::EMPTY);
    let (policy, record) = (&context.snapshot.policy, &mut context.audit.record);
    for question in std::mem::take(open)
        .into_iter()
        .filter(|question| !question.is_withdrawn())
    {
        let given = answers
            .get(&question.ask.key)
            .filter(|given| given.is_object());
        match given
            .map(|given| PreparedAnswer::new(policy, source, Ok(given.text().into()), record))
        {
            Some(Ok(answer)) => answer.send(question),
            Some(Err(_blocked)) => {}
            None => open.push(question),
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
                let question = Unsolicited::Question(Untrusted::new(question));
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

/// An answer that comes as a response is no request, so what `redact` finds gets a record of its own.
async fn answer(
    gateway: &Gateway,
    client: &ClientContext,
    source: Target<'_>,
    question: Question,
    given: Answer,
) {
    let (policy, ask) = (&gateway.snapshot().policy, &question.ask);
    let target = Target::ask(source.upstream, ask.kind);
    let mut record = client.record(policy, Some(ask.method), Some(target));
    let answer = PreparedAnswer::new(policy, source, given, &mut record);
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
