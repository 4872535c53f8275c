//! A call that has become a task.
//!
//! A task is the gateway's own. The gateway follows the upstream's task to its end as it would any
//! call, so the same controls hold in whichever eras the two sides are.

use std::sync::Arc;
use std::time::Duration;

use toolward_protocol::{Frame, Refusal, TaskEnding};

use super::{questions, tasks};
use crate::audit::Record;
use crate::catalog::ClientContext;
use crate::gateway::Gateway;
use crate::pipeline::active::ActiveCall;
use crate::pipeline::deliver::{self, Reply, Source};
use crate::pipeline::prepare::Prepared;
use crate::request::RequestContext;
use crate::session::{KeptReply, Task, Tasks};
use crate::store::random_id;
use crate::upstream::{Event, TaskNews, Untrusted};

pub(super) fn add(
    context: &RequestContext,
    tasks: &Tasks<Prepared>,
    call: &Prepared,
    ttl: Option<Duration>,
) -> Arc<Task<Prepared>> {
    let id = context.gateway.cluster.stamp(random_id());
    tasks.add(call.caller().id(), id, call.uncharged(), ttl)
}

/// Answers the request with the task, and lets the call go on behind it.
pub(super) async fn start(
    context: &mut RequestContext,
    tasks: &Arc<Tasks<Prepared>>,
    task: Arc<Task<Prepared>>,
    mut active: Box<ActiveCall>,
    news: TaskNews,
) -> Result<Frame, Refusal> {
    task.update(|state| state.message = news.message);
    active.upstream.allow_time(task.ttl);
    // A task whose id never reaches the client could be neither read nor cancelled.
    context.audit.unless_answered = Some(task.cancel.clone().drop_guard());
    tokio::spawn(follow(
        context.gateway.clone(),
        context.client.clone(),
        tasks.clone(),
        task.clone(),
        active,
    ));
    tasks::created(context, &task).await
}

/// The same for a call whose reply is in.
pub(super) async fn already_finished(
    context: &mut RequestContext,
    tasks: &Tasks<Prepared>,
    task: &Task<Prepared>,
    reply: Untrusted<Frame>,
) -> Result<Frame, Refusal> {
    let is_stored = context.audit.record.idempotent_replay;
    let (ending, reply) = keep(&context.gateway, &task.call, reply, is_stored);
    tasks.finish(task, task.call.size(), ending, Some(Ok(reply)));
    tasks::created(context, task).await
}

async fn follow(
    gateway: Arc<Gateway>,
    client: ClientContext,
    tasks: Arc<Tasks<Prepared>>,
    task: Arc<Task<Prepared>>,
    mut active: Box<ActiveCall>,
) {
    let outcome = task.cancel.run_until_cancelled(async {
        loop {
            match active.upstream.next().await {
                Event::Notice(_) => {}
                Event::Task(news) => task.update(|state| state.message = news.message),
                Event::Questions { questions, .. } => {
                    let (snapshot, source) = (gateway.snapshot(), Source::call(&task.call));
                    let allowed =
                        questions::deliver_all(&gateway, &snapshot, &client, source, questions)
                            .await;
                    task.update(|state| state.questions.extend(allowed));
                }
                Event::Done(outcome) => break outcome,
            }
        }
    });
    let outcome = tokio::select! {
        outcome = outcome => outcome,
        () = gateway.blocks.until_blocked(client.caller()) => None,
    };
    let sent = active.sent().get();
    let reply = outcome.as_ref().and_then(|outcome| outcome.as_ref().ok());
    active
        .finish(
            &gateway.snapshot().policy,
            reply,
            &client.principal.request_id,
        )
        .await;
    let (ending, outcome) = match outcome {
        None => (TaskEnding::Cancelled, None),
        Some(Err(refusal)) => (TaskEnding::ToolError, Some(Err((refusal, sent)))),
        Some(Ok(reply)) => {
            let (ending, reply) = keep(&gateway, &task.call, reply, false);
            (ending, Some(Ok(reply)))
        }
    };
    tasks.finish(&task, task.call.size(), ending, outcome);
}

/// A reply is filtered here too, since the task's status depends on whether `redact` withholds it.
fn keep(
    gateway: &Gateway,
    call: &Prepared,
    frame: Untrusted<Frame>,
    is_stored: bool,
) -> (TaskEnding, KeptReply) {
    let (policy, mut record) = (&gateway.snapshot().policy, Record::default());
    let reply = Reply {
        call,
        frame: frame.clone(),
        is_stored,
    };
    let filtered = deliver::for_storing(policy, reply, "", &mut record);
    let ending = filtered.task_ending();
    let kept = match record.truncated {
        true => KeptReply {
            frame: filtered,
            findings: Some(record.redactions),
        },
        false => KeptReply {
            frame,
            findings: None,
        },
    };
    (ending, kept)
}
