//! A client's call at an upstream, from its first request to its last reply.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use toolward_policy::Authorized;
use toolward_protocol::{
    Answer, Ask, Asking, CallStateMachine, Fault, Frame, Json, Logs, Refusal, Sent, Step,
    TaskProgress, TaskWish,
};

use super::attempt::{Attempt, ForClient};
use super::failure::Failure;
use super::inspection::Subject;
use super::router::Recipient;
use super::{SentState, Untrusted, Upstream, UpstreamClient};
use crate::budget::Account;
use crate::telemetry::CallSpan;

const LIMITED_POLL: Duration = Duration::from_secs(1);

/// What is to be sent, under the upstream's own names.
pub(crate) struct CallRequest {
    pub(crate) authorized: Authorized,
    /// Where the call notes whether it has reached the upstream.
    pub(crate) sent: SentState,
    pub(crate) upstream_client: UpstreamClient,
    /// The memory account that the upstream's frames are charged to.
    pub(crate) account: Account,
    /// The definition of the tool called.
    pub(crate) tool: Option<Arc<str>>,
    /// The name that the client used, for a refusal by the inspector.
    pub(crate) called_as: Option<String>,
    /// Overrides the upstream's `timeout`.
    pub(crate) timeout: Option<Duration>,
    pub(crate) logs: Logs,
    pub(crate) task_wish: TaskWish,
    pub(crate) asking: Asking,
    pub(crate) span: Option<Arc<CallSpan>>,
}

pub(crate) enum Event {
    /// Progress, under the client's own token, or a log message.
    Notice(Untrusted<Frame>),
    Questions {
        questions: Vec<Untrusted<Question>>,
        /// If the upstream keeps no request open meanwhile: the state to repeat the call with, as
        /// JSON text.
        restart: Option<String>,
    },
    /// The upstream made a task of the call, or has news of it.
    Task(TaskNews),
    /// The reply still has the gateway's id.
    Done(Result<Untrusted<Frame>, Refusal>),
}

pub(crate) struct TaskNews {
    pub(crate) message: Option<Untrusted<Arc<str>>>,
    pub(crate) ttl: Option<Duration>,
}

/// An upstream's request to the client, such as an elicitation. Dropping the question tells the
/// upstream that it can't be answered.
pub(crate) struct Question {
    pub(crate) ask: Ask,
    answer: oneshot::Sender<Answer>,
    /// Shows the call that asked the question that the question is still open.
    _open: Option<Arc<()>>,
}

/// A running call. It makes progress only while [`Call::next`] is awaited, which is how a slow
/// reader pushes back. Dropping it cancels the call.
pub(crate) struct Call {
    work: BoxFuture<'static, Result<Frame, Refusal>>,
    outcome: Option<Result<Frame, Refusal>>,
    events: mpsc::Receiver<Event>,
    recipient: Recipient,
    started: Instant,
    max_time: Duration,
    span: Option<Arc<CallSpan>>,
}

impl Upstream {
    pub(crate) fn call(self: &Arc<Self>, call: CallRequest) -> Result<Call, Refusal> {
        self.check(&call.authorized)?;
        let (sender, events) = mpsc::channel(1);
        let recipient = Recipient {
            owner: Some(call.upstream_client.key.owner.clone()),
            account: Some(call.account),
            ..Recipient::default()
        };
        let token = call
            .authorized
            .frame()
            .params()
            .at(&["_meta", "progressToken"])
            .filter(|token| !token.is_null());
        let mut attempt = Attempt::own(self, &call.upstream_client);
        attempt.link.note_call();
        attempt.timeout = call.timeout.unwrap_or(attempt.timeout);
        attempt.client = Some(ForClient {
            recipient: recipient.clone(),
            events: sender,
            progress_token: token.map(|token| token.text().to_owned()),
            logs: call.logs,
            tool: call.tool.clone(),
            span: call.span.clone(),
            sent: call.sent.clone(),
        });
        let span = call.span.clone();
        let max_time = self.shared.config.max_time.max(attempt.timeout);
        let work = Box::pin(
            Run {
                attempt,
                upstream_client: call.upstream_client.clone(),
                machine: None,
            }
            .finish(call),
        );
        Ok(Call {
            work,
            outcome: None,
            events,
            recipient,
            started: Instant::now(),
            max_time,
            span,
        })
    }

    pub(super) fn check(&self, authorized: &Authorized) -> Result<(), Refusal> {
        if authorized.target().upstream != &*self.shared.name {
            return Err(Refusal::Internal {
                cause: "a permit for another upstream was presented".into(),
            });
        }
        Ok(())
    }
}

impl Call {
    /// Cancel-safe. Not to be called again after [`Event::Done`].
    pub(crate) async fn next(&mut self) -> Event {
        if self.outcome.is_none() {
            let left = self.max_time.saturating_sub(self.started.elapsed());
            let outcome = tokio::select! {
                biased;
                Some(event) = self.events.recv(), if !left.is_zero() => return event,
                outcome = &mut self.work => outcome,
                () = tokio::time::sleep(left) => past_max_time(),
            };
            self.end(outcome);
        }
        let ended = || {
            Err(Refusal::Internal {
                cause: "a call was read past its end".into(),
            })
        };
        self.events.try_recv().unwrap_or_else(|_| {
            let outcome = self.outcome.replace(ended()).unwrap_or_else(ended);
            Event::Done(outcome.map(Untrusted::new))
        })
    }

    /// For a call that nobody awaits: lets it make what progress it can, and says whether it has ended.
    /// Its events stay for [`Self::next`].
    pub(crate) fn has_ended(&mut self) -> bool {
        if self.outcome.is_none() {
            let is_late = self.started.elapsed() >= self.max_time;
            if let Some(outcome) = (&mut self.work)
                .now_or_never()
                .or_else(|| is_late.then(past_max_time))
            {
                self.end(outcome);
            }
        }
        self.outcome.is_some()
    }

    fn end(&mut self, outcome: Result<Frame, Refusal>) {
        if let Some(span) = &self.span {
            span.end(&outcome);
        }
        self.outcome = Some(outcome);
        // Cancels the request, if it is still open.
        self.work = Box::pin(std::future::pending());
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// For a call that a client polls as a task, and so doesn't wait on.
    pub(crate) fn allow_time(&mut self, total: Duration) {
        self.max_time = total;
    }

    /// While a call is set aside, its notifications are dropped rather than hold up other calls.
    pub(crate) fn set_aside(&self, aside: bool) {
        self.recipient.unread.store(aside, Ordering::Relaxed);
    }
}

impl Question {
    pub(super) fn new(ask: Ask) -> (Self, oneshot::Receiver<Answer>) {
        let (answer, answered) = oneshot::channel();
        (
            Self {
                ask,
                answer,
                _open: None,
            },
            answered,
        )
    }

    pub(super) fn holding(self, open: Arc<()>) -> Self {
        Self {
            _open: Some(open),
            ..self
        }
    }

    pub(crate) fn answer(self, answer: Answer) {
        let _withdrawn = self.answer.send(answer);
    }

    /// Resolves when the upstream no longer wants an answer.
    pub(crate) async fn withdrawn(&mut self) {
        self.answer.closed().await;
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        self.answer.is_closed()
    }
}

fn past_max_time() -> Result<Frame, Refusal> {
    Err(Refusal::unavailable(
        Fault::TimedOut,
        "the call ran past max_time",
    ))
}

struct Run {
    attempt: Attempt,
    upstream_client: UpstreamClient,
    machine: Option<CallStateMachine>,
}

impl Run {
    async fn finish(mut self, call: CallRequest) -> Result<Frame, Refusal> {
        let Self {
            attempt, machine, ..
        } = &mut self;
        let tool = call.tool.as_deref().map(Json::new);
        let subject = Subject::of(&call);
        let first = attempt.round_for(subject, |negotiated| {
            machine
                .insert(CallStateMachine::new(
                    negotiated,
                    call.authorized.frame().clone(),
                    tool,
                    call.task_wish,
                    call.asking,
                ))
                .first()
                .clone()
        });
        let mut reply = first.await?;
        let _continuing = attempt.link.continuing.clone();
        let machine = machine
            .as_mut()
            .ok_or_else(|| Failure::not_sent("no request was made"))?;
        loop {
            let request = match machine
                .read(reply)
                .map_err(|flaw| Failure::BadAnswer(flaw.into()))?
            {
                Step::Done(reply) => return Ok(reply),
                Step::Ask { asks, restart } => {
                    let answers = ask(attempt, asks, restart).await?;
                    machine.answer(&answers).ok_or_else(|| {
                        let message =
                            "The server needed the user to open a URL, and the user declined.";
                        Refusal::Denied(message.into())
                    })?
                }
                Step::Next {
                    request,
                    delay,
                    task,
                } => {
                    if let Some(TaskProgress { message, ttl }) = task {
                        let message = message.map(|message| Untrusted::new(message.into()));
                        attempt.emit(Event::Task(TaskNews { message, ttl })).await;
                    }
                    tokio::time::sleep(delay).await;
                    request
                }
            };
            // A repeat with answers runs the tool again. A request about a task doesn't.
            let subject = subject.filter(|_| request.method() == call.authorized.frame().method());
            let has_begun = call.sent.get() != Sent::No;
            reply =
                follow_up(attempt, subject, &request)
                    .await
                    .map_err(|failure| match has_begun {
                        true => Refusal::from(failure).of_later_request(),
                        false => failure.into(),
                    })?;
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(request) = self
            .machine
            .as_ref()
            .and_then(CallStateMachine::task_cancellation)
        {
            let attempt = Attempt::own(&self.attempt.upstream, &self.upstream_client);
            tokio::spawn(async move { attempt.round(|_| request.clone()).await });
        }
    }
}

/// A task goes on while its upstream limits the gateway's polls, so those wait and go on too.
async fn follow_up(
    attempt: &Attempt,
    subject: Option<Subject<'_>>,
    request: &Frame,
) -> Result<Frame, Failure> {
    loop {
        match attempt.round_for(subject, |_| request.clone()).await {
            Err(Failure::Status(rejection))
                if rejection.status == StatusCode::TOO_MANY_REQUESTS
                    && request.method().starts_with("tasks/") =>
            {
                tokio::time::sleep(rejection.wait.unwrap_or_default().max(LIMITED_POLL)).await;
            }
            outcome => return outcome,
        }
    }
}

async fn ask(
    attempt: &Attempt,
    asks: Vec<Ask>,
    restart: Option<String>,
) -> Result<Vec<(String, String)>, Refusal> {
    // The questions may wait for minutes, long after the reply that brought them has gone.
    let mut charge = attempt.account().charge();
    let texts = asks.iter().map(|ask| &ask.params).chain(&restart);
    if !charge.try_spare(texts.map(String::len).sum()) {
        let cause = "there is no room for its questions (bounds.in_flight)";
        return Err(Failure::BadAnswer(cause.into()).into());
    }
    let labels: Vec<_> = asks.iter().map(|ask| (ask.key.clone(), ask.kind)).collect();
    let (questions, answers): (Vec<_>, Vec<_>) = asks.into_iter().map(Question::new).unzip();
    let questions = questions.into_iter().map(Untrusted::new).collect();
    attempt.emit(Event::Questions { questions, restart }).await;
    let answers = labels.into_iter().zip(answers).map(|((key, kind), answer)| async move {
        match answer.await {
            Ok(Ok(answer)) => Ok((key, answer)),
            _ => Err(Refusal::Denied(format!("The server needed {kind}, which the client did not give or may not be asked for."))),
        }
    });
    futures::future::try_join_all(answers).await
}
