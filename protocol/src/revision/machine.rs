//! One call to an upstream, which may take several requests: a repeat with answers after
//! `input_required`, or the polling of a task. No I/O: a reply goes in and the next step comes out.

use std::collections::HashSet;
use std::time::Duration;

use super::questions::without_related_task;
use super::results::{INVALID_PARAMS, RESOURCE_NOT_FOUND, with_code};
use super::{Ask, Asking, Negotiated, Retry, Revision, TaskProgress, TaskWish, asks_in_error};
use crate::wire::{Frame, Json, object};

const MAX_ROUNDS: usize = 64;
const MAX_ASKS: usize = 64;
const DEFAULT_POLL: Duration = Duration::from_millis(500);
const FASTEST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

pub enum Step {
    Done(Frame),
    /// The upstream needs answers, to be given to [`CallStateMachine::answer`].
    Ask {
        asks: Vec<Ask>,
        /// If the call can simply be repeated later: the state to repeat it with, as JSON text.
        restart: Option<String>,
    },
    /// Send `request` after `delay`.
    Next {
        request: Frame,
        delay: Duration,
        task: Option<TaskProgress>,
    },
}

pub struct CallStateMachine {
    request: Frame,
    modern: bool,
    asking: Asking,
    /// Whether the open questions came in an error, and so the upstream takes no answers to them.
    asked_in_error: bool,
    rounds: usize,
    state: Option<String>,
    task: Option<Task>,
}

struct Task {
    /// As JSON text.
    id: String,
    /// The method of the last request about the task.
    awaiting: &'static str,
    answered: HashSet<String>,
}

impl CallStateMachine {
    /// `tool` is the definition of the tool called, and `wish` what the client said about tasks.
    /// `asking` is how questions reach the client.
    pub fn new(
        negotiated: &Negotiated,
        request: Frame,
        tool: Option<Json<'_>>,
        wish: TaskWish,
        asking: Asking,
    ) -> Self {
        let support = || tool.and_then(|tool| tool.at(&["execution", "taskSupport"])?.as_str());
        let params = request.params();
        let has_tasks =
            negotiated.revision == Revision::Nov2025 && negotiated.features.tasks && tool.is_some();
        let task = match has_tasks.then(|| (wish, support())) {
            Some((TaskWish::Asked, _)) => params.get("task").map(Json::text),
            Some((wish, Some(support)))
                if support == "required" || (support == "optional" && wish == TaskWish::Able) =>
            {
                Some("{}")
            }
            _ => None,
        };
        let changed = (task != params.get("task").map(Json::text))
            .then(|| params.edit().put("task", task).finish());
        let request = changed
            .map(|params| request.with_params(&params))
            .unwrap_or(request);
        Self {
            request,
            modern: negotiated.revision.is_modern(),
            asking,
            asked_in_error: false,
            rounds: 0,
            state: None,
            task: None,
        }
    }

    pub fn first(&self) -> &Frame {
        &self.request
    }

    /// The error says, for the operator, how the upstream broke the protocol.
    pub fn read(&mut self, reply: Frame) -> Result<Step, &'static str> {
        if Negotiated::blames_the_gateway(&reply) {
            return Err("it refused the request's headers or protocol version");
        }
        let Some(result) = reply.result() else {
            return self.read_error(reply);
        };
        match self.task.as_ref().map(|task| task.awaiting) {
            Some("tasks/get") => return self.read_task(&reply, result),
            Some("tasks/update") => return Ok(self.next("tasks/get", FASTEST_POLL, None)),
            Some(_) => return Ok(self.done(reply)),
            None => {}
        }
        let created = match result.string("resultType").as_deref() {
            Some("input_required") if self.modern => return self.read_questions(result),
            Some("task") if self.modern => Some(result),
            None | Some("complete") => self.request.params().get("task").and(result.get("task")),
            Some(_) => return Err("its result has an unknown resultType"),
        };
        let Some(created) = created else {
            return Ok(self.done(reply));
        };
        let id = created
            .get("taskId")
            .filter(|id| id.is_string())
            .ok_or("its task has no id")?;
        self.task = Some(Task {
            id: id.text().into(),
            awaiting: "",
            answered: HashSet::new(),
        });
        let working = created.string("status").as_deref() == Some("working");
        Ok(self.next(
            "tasks/get",
            if working {
                poll_interval(created)
            } else {
                Duration::ZERO
            },
            Some(created),
        ))
    }

    /// The request that carries the answers: results as JSON text, by their questions' keys. `None`
    /// if the user would not open a URL that the call depends on.
    pub fn answer(&mut self, answers: &[(String, String)]) -> Option<Frame> {
        if !std::mem::take(&mut self.asked_in_error) {
            return Some(self.with_answers(answers));
        }
        let accepts = |answer| Json::new(answer).string("action").as_deref() == Some("accept");
        (answers.iter().all(|(_, answer)| accepts(answer))).then(|| self.request.clone())
    }

    fn with_answers(&mut self, answers: &[(String, String)]) -> Frame {
        let responses = answers
            .iter()
            .fold(object(), |all, (key, answer)| all.set(key, answer))
            .finish();
        if let Some(task) = &mut self.task {
            task.awaiting = "tasks/update";
            let params = object()
                .set("taskId", &task.id)
                .set("inputResponses", responses);
            return Frame::request("0", task.awaiting, &params.finish());
        }
        let retry = Retry {
            state: self.state.as_deref().map(Json::new),
            answers: (!answers.is_empty()).then(|| Json::new(&responses)),
        };
        self.request
            .with_params(&retry.write(self.request.params()))
    }

    /// The request that stops the upstream's task, if one is running.
    pub fn task_cancellation(&self) -> Option<Frame> {
        self.task.as_ref().map(|task| task.request("tasks/cancel"))
    }

    /// 2025-11-25 has a server refuse a request with -32042 until the user has been to a URL. A client
    /// whose revision lacks that error is asked in its own way, and the request is then repeated.
    fn read_error(&mut self, reply: Frame) -> Result<Step, &'static str> {
        let ends_call = (self.task.as_ref()).is_none_or(|task| task.awaiting == "tasks/result");
        if self.asking == Asking::ByRequest || !ends_call || asks_in_error(&reply).is_none() {
            return Ok(self.done(reply));
        }
        let asks = Vec::from_iter(Ask::all_in_error(&reply).take(MAX_ASKS + 1));
        if asks.is_empty() {
            return Ok(self.done(reply));
        }
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS || asks.len() > MAX_ASKS {
            return Err("it required more than 64 URL elicitations");
        }
        (self.task, self.asked_in_error) = (None, true);
        Ok(Step::Ask {
            asks,
            restart: None,
        })
    }

    fn read_questions(&mut self, result: Json<'_>) -> Result<Step, &'static str> {
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS {
            return Err("it answered input_required more than 64 times");
        }
        self.state = Retry::of(result).state.map(|state| state.text().into());
        let asks = questions(result)?;
        if asks.is_empty() {
            return Ok(Step::Next {
                request: self.with_answers(&[]),
                delay: FASTEST_POLL,
                task: None,
            });
        }
        Ok(Step::Ask {
            asks,
            restart: Some(self.state.clone().unwrap_or_else(|| "null".into())),
        })
    }

    fn read_task(&mut self, reply: &Frame, state: Json<'_>) -> Result<Step, &'static str> {
        let outcome = |key| {
            state
                .get(key)
                .filter(|outcome| outcome.is_object())
                .ok_or("its task ended with no outcome")
        };
        match state.string("status").as_deref() {
            Some("working") => {}
            // A legacy task's questions and its result both come in reply to `tasks/result`.
            Some(_) if !self.modern => {
                return Ok(self.next("tasks/result", Duration::ZERO, Some(state)));
            }
            Some("completed") => {
                return Ok(self.done(reply.with_outcome(outcome("result")?.text())));
            }
            Some("failed") => {
                let error = Frame::answer("0", Err(outcome("error")?.text()));
                return Ok(self.done(error.charged_as(reply)));
            }
            Some("cancelled") => {
                return Ok(self.done(Frame::failure(
                    "0",
                    -32603,
                    "The server cancelled the task.",
                    None,
                )));
            }
            Some("input_required") => {
                let mut asks = questions(state)?;
                if let Some(task) = &mut self.task {
                    asks.retain(|ask| task.answered.insert(ask.key.clone()));
                    if task.answered.len() > MAX_ROUNDS * MAX_ASKS {
                        return Err("its task asked too many questions");
                    }
                }
                if !asks.is_empty() {
                    return Ok(Step::Ask {
                        asks,
                        restart: None,
                    });
                }
            }
            _ => return Err("its task has an unknown status"),
        }
        Ok(self.next("tasks/get", poll_interval(state), Some(state)))
    }

    fn next(&mut self, method: &'static str, delay: Duration, state: Option<Json<'_>>) -> Step {
        let request = self.task.as_mut().map(|task| {
            task.awaiting = method;
            task.request(method)
        });
        Step::Next {
            request: request.unwrap_or_else(|| self.request.clone()),
            delay,
            task: state.map(TaskProgress::read),
        }
    }

    fn done(&mut self, reply: Frame) -> Step {
        let outcome = reply.outcome();
        let changed = if self.task.take().is_some() {
            // Nothing in a task's result may pass for a question or for another task.
            let plain = without_related_task(outcome).unwrap_or_else(|| outcome.text().into());
            let complete = (self.modern && reply.result().is_some()).then_some("\"complete\"");
            Some(
                Json::new(&plain)
                    .edit()
                    .put("resultType", complete)
                    .finish(),
            )
        } else {
            let not_found = self.request.method() == "resources/read"
                && reply.error_code() == Some(INVALID_PARAMS);
            (self.modern && not_found).then(|| with_code(outcome, RESOURCE_NOT_FOUND))
        };
        Step::Done(
            changed
                .map(|outcome| reply.with_outcome(&outcome))
                .unwrap_or(reply),
        )
    }
}

impl Task {
    fn request(&self, method: &str) -> Frame {
        Frame::request("0", method, &object().set("taskId", &self.id).finish())
    }
}

fn questions(holder: Json<'_>) -> Result<Vec<Ask>, &'static str> {
    if holder.object("inputRequests").members().count() > MAX_ASKS {
        return Err("it asked more than 64 questions at once");
    }
    Ask::all_in(holder).ok_or("it asked for something other than elicitation, sampling or roots")
}

fn poll_interval(state: Json<'_>) -> Duration {
    let suggested = state
        .get("pollIntervalMs")
        .or(state.get("pollInterval"))
        .and_then(Json::as_u64);
    suggested
        .map_or(DEFAULT_POLL, Duration::from_millis)
        .clamp(FASTEST_POLL, SLOWEST_POLL)
}
