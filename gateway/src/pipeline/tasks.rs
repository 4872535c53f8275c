//! Calls that a client polls by id.
//!
//! A task is the gateway's own. It follows the upstream's to its end as it would any call, so its
//! questions and its result are screened in the same way, in whichever eras the two sides are.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolward_policy::{Direction, Verdict};
use toolward_protocol::{
    Dialect, Frame, Json, Refusal, TaskProgress, TaskView, TaskWish, array, object, quote,
};

use super::arguments::Prepared;
use super::flight::{Flight, as_result};
use super::records::Records;
use super::turn::Turn;
use super::{Gateway, questions, resolve, screen};
use crate::audit::Record;
use crate::catalog::ClientContext;
use crate::store::random_id;
use crate::upstream::{Event, Question};

const MAX_PER_CALLER: usize = 256;
/// A caller's oldest finished tasks go early once their requests and results take more than this.
const MAX_KEPT_BYTES: usize = 64 << 20;
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);

/// By the caller's id, oldest first.
#[derive(Default)]
pub(super) struct Tasks(Mutex<HashMap<String, Vec<Arc<Task>>>>);

struct Task {
    id: String,
    call: Prepared,
    created: Timestamp,
    expires: Instant,
    ttl: Duration,
    cancel: CancellationToken,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    updated: Timestamp,
    message: Option<String>,
    questions: Vec<Question>,
    reply: Option<Frame>,
    /// What screening found, for the record of the request that reads the result.
    findings: Record,
}

/// Answers this turn with a task, and lets the flight go on behind it.
pub(super) fn start(
    turn: &mut Turn,
    mut flight: Box<Flight>,
    progress: &TaskProgress,
) -> Result<Frame, Refusal> {
    let task =
        turn.gateway
            .tasks
            .add(&turn.gateway.records, flight.prepared.clone(), progress.ttl)?;
    task.report(&turn.gateway, progress);
    flight.call.allow_time(task.ttl);
    tokio::spawn(task.cancel.clone().run_until_cancelled_owned(follow(
        turn.gateway.clone(),
        turn.client.clone(),
        task.clone(),
        flight,
    )));
    Ok(turn.success(&task.show(|view| turn.client.dialect.task_created(view))))
}

/// A client that asked for a task, of a tool that has them, gets one even if the result is in.
pub(super) fn as_wished(turn: &Turn, call: Prepared, reply: Frame) -> Result<Frame, Refusal> {
    let asked = reply.result().is_some()
        && turn.client.dialect.task_wish(turn.frame.params()) == TaskWish::Asked;
    if !asked
        || !call
            .found
            .definition()
            .is_some_and(|tool| TaskWish::is_supported_by(Json::new(tool)))
    {
        return Ok(reply);
    }
    let task = turn.gateway.tasks.add(&turn.gateway.records, call, None)?;
    task.update(|state| state.reply = Some(reply.uncharged()));
    Ok(turn.success(&task.show(|view| turn.client.dialect.task_created(view))))
}

pub(super) fn get(turn: &mut Turn) -> Result<Frame, Refusal> {
    let task = find(turn)?;
    Ok(turn.success(&task.show(|view| turn.client.dialect.task_state(view))))
}

/// Waits for the end, and meanwhile puts the task's questions to the client.
pub(super) async fn result(turn: &mut Turn) -> Result<Frame, Refusal> {
    let task = find(turn)?;
    let mut updates = task.state.subscribe();
    loop {
        let (mut open, mut reply) = (Vec::new(), None);
        task.state.send_if_modified(|state| {
            (open, reply) = (std::mem::take(&mut state.questions), state.reply.clone());
            false
        });
        if let Some(reply) = reply {
            find(turn)?;
            let related = reply
                .result()
                .map(|result| Dialect::relate_to_task(result, &task.id));
            return Ok(related
                .map(|result| reply.with_outcome(&result))
                .unwrap_or(reply));
        }
        questions::relay_all(turn, &task.call, open, Some(&task.id)).await;
        if task
            .cancel
            .run_until_cancelled(updates.changed())
            .await
            .is_none()
        {
            return Err(Refusal::InvalidArgument(
                "The task was cancelled, or has expired.".into(),
            ));
        }
    }
}

pub(super) fn update(turn: &mut Turn) -> Result<Frame, Refusal> {
    let task = find(turn)?;
    task.update(|state| {
        questions::answer_from(turn, task.call.found.target(), &mut state.questions)
    });
    Ok(turn.success("{}"))
}

pub(super) fn cancel(turn: &mut Turn) -> Result<Frame, Refusal> {
    let task = find(turn)?;
    let had_ended = task.has_ended();
    if !had_ended {
        task.cancel.cancel();
        task.update(|state| state.questions.clear());
    }
    let result = task.show(|view| turn.client.dialect.task_cancelled(view, had_ended));
    Ok(turn.success(
        &result.ok_or_else(|| Refusal::InvalidArgument("The task has already ended.".into()))?,
    ))
}

pub(super) fn list(turn: &Turn) -> Frame {
    let mut tasks = turn
        .gateway
        .tasks
        .0
        .lock()
        .get(&turn.client.caller().id())
        .cloned()
        .unwrap_or_default();
    tasks.retain(|task| is_allowed(turn, task));
    let states = tasks
        .iter()
        .map(|task| task.show(|view| turn.client.dialect.task_state(view)));
    turn.success(&object().set("tasks", array(states)).finish())
}

/// The caller's own task, if the policy would still allow the call that made it.
fn find(turn: &mut Turn) -> Result<Arc<Task>, Refusal> {
    let id = turn.frame.params().string("taskId").unwrap_or_default();
    let task = turn
        .gateway
        .tasks
        .0
        .lock()
        .get(&turn.client.caller().id())
        .and_then(|tasks| tasks.iter().find(|task| task.id == id).cloned());
    let task = task
        .filter(|task| is_allowed(turn, task))
        .ok_or(Refusal::UnknownHandle("task"))?;
    resolve::note(turn, &task.call.found);
    let state = task.state.borrow();
    (turn.ledger.record.redactions, turn.ledger.record.truncated) =
        (state.findings.redactions.clone(), state.findings.truncated);
    drop(state);
    Ok(task)
}

fn is_allowed(turn: &Turn, task: &Task) -> bool {
    let mut request = task.call.request();
    request.caller = turn.client.caller();
    let verdict = turn.snapshot.policy.decide(&request).verdict;
    task.expires > Instant::now()
        && matches!(verdict, Verdict::Allow(_) | Verdict::NeedsApproval(_))
}

async fn follow(
    gateway: Arc<Gateway>,
    client: ClientContext,
    task: Arc<Task>,
    mut flight: Box<Flight>,
) {
    let outcome = loop {
        match flight.call.next().await {
            Event::Notice(_) => {}
            Event::Task(progress) => task.report(&gateway, &progress),
            Event::Questions { questions, .. } => {
                let allowed = questions::screen_all(
                    &gateway,
                    &gateway.snapshot().policy,
                    &client,
                    task.call.found.target(),
                    questions,
                )
                .await;
                task.update(|state| state.questions.extend(allowed));
            }
            Event::Done(outcome) => break outcome,
        }
    };
    let mut findings = Record {
        request_id: client.principal.request_id.clone(),
        ..Record::default()
    };
    let (_, reply) = flight
        .land(
            &gateway.records,
            &gateway.snapshot().policy,
            outcome,
            &mut findings,
        )
        .await;
    let reply = reply.unwrap_or_else(|refusal| as_result(&refusal, &findings.request_id));
    task.update(|state| {
        (state.reply, state.findings, state.questions) =
            (Some(reply.uncharged()), findings, Vec::new())
    });
}

impl Tasks {
    pub(super) fn drop_expired(&self) {
        self.0.lock().retain(|_, tasks| {
            tasks
                .extract_if(.., |task| task.expires <= Instant::now())
                .for_each(|task| task.cancel.cancel());
            !tasks.is_empty()
        });
    }

    fn add(
        &self,
        records: &Records,
        call: Prepared,
        ttl: Option<Duration>,
    ) -> Result<Arc<Task>, Refusal> {
        let mut all = self.0.lock();
        let tasks = all.entry(call.caller.id()).or_default();
        let kept = |tasks: &[Arc<Task>]| tasks.iter().map(|task| task.kept_bytes()).sum::<usize>();
        while tasks.len() >= MAX_PER_CALLER || kept(tasks) > MAX_KEPT_BYTES {
            let full = || {
                Refusal::Conflict(format!(
                    "{MAX_PER_CALLER} tasks are running already, so this one was cancelled."
                ))
            };
            tasks.remove(
                tasks
                    .iter()
                    .position(|task| task.has_ended())
                    .ok_or_else(full)?,
            );
        }
        let (created, ttl) = (
            Timestamp::now(),
            ttl.unwrap_or(DEFAULT_TTL).clamp(DEFAULT_TTL, LONGEST_TTL),
        );
        let state = watch::Sender::new(State {
            updated: created,
            ..State::default()
        });
        let task = Arc::new(Task {
            id: records.stamp(random_id()),
            call,
            created,
            expires: Instant::now() + ttl,
            ttl,
            cancel: CancellationToken::new(),
            state,
        });
        tasks.push(task.clone());
        Ok(task)
    }
}

impl Task {
    fn has_ended(&self) -> bool {
        self.cancel.is_cancelled() || self.state.borrow().reply.is_some()
    }

    /// While it runs, it counts against `bounds.in_flight` instead.
    fn kept_bytes(&self) -> usize {
        let result = (self.state.borrow().reply.as_ref()).map_or(0, |reply| reply.text().len());
        if self.has_ended() {
            self.call.size() + result
        } else {
            0
        }
    }

    fn report(&self, gateway: &Gateway, progress: &TaskProgress) {
        let (policy, message) = (
            gateway.snapshot().policy.clone(),
            progress.message.as_deref().map(quote),
        );
        let redacted = message.as_ref().and_then(|json| {
            screen::redact(
                &policy,
                Direction::Results,
                self.call.found.target(),
                json,
                &mut Record::default(),
            )
            .ok()
        });
        self.update(|state| {
            state.message = redacted.and_then(|json| Json::new(&json).as_str().map(Into::into))
        });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(|state| {
            change(state);
            state.updated = Timestamp::now();
        });
    }

    fn show<T>(&self, write: impl FnOnce(&TaskView<'_>) -> T) -> T {
        let state = self.state.borrow();
        write(&TaskView {
            id: &self.id,
            created: self.created,
            updated: state.updated,
            ttl: self.ttl,
            message: state.message.as_deref(),
            asks: state
                .questions
                .iter()
                .filter(|question| !question.is_withdrawn())
                .map(|question| &question.ask)
                .collect(),
            cancelled: self.cancel.is_cancelled(),
            reply: state.reply.as_ref(),
        })
    }
}
