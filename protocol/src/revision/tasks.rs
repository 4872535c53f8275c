//! Tasks as a client sees them: core in 2025-11-25, an extension in 2026-07-28.

use std::time::Duration;

use jiff::Timestamp;

use super::questions::input_requests;
use super::{Ask, Dialect, Method, RELATED_TASK_KEY, Revision, TASKS_EXTENSION};
use crate::wire::{Frame, Json, object, quote};

/// A status message is kept for as long as its task, so a longer message is left out.
const LONGEST_MESSAGE: usize = 16 << 10;
/// Polling the gateway costs the upstream nothing, so clients needn't use the upstream's interval.
const POLL_MS: &str = "500";

/// What a call says about being answered with a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskWish {
    Unable,
    /// The client takes either a task or a result.
    Able,
    Asked,
}

impl TaskWish {
    /// Whether a tool's definition says that the tool can run as a task.
    pub fn is_supported_by(tool: Json<'_>) -> bool {
        tool.object("execution")
            .string("taskSupport")
            .is_some_and(|support| support != "forbidden")
    }
}

/// The status that an upstream last reported for its task.
#[derive(Debug, Clone, Default)]
pub struct TaskProgress {
    pub message: Option<String>,
    pub ttl: Option<Duration>,
}

impl TaskProgress {
    pub(super) fn read(state: Json<'_>) -> Self {
        let ttl = state
            .get("ttlMs")
            .or(state.get("ttl"))
            .and_then(Json::as_u64);
        Self {
            message: (state.string("statusMessage"))
                .filter(|message| message.len() <= LONGEST_MESSAGE)
                .map(Into::into),
            ttl: ttl.map(Duration::from_millis),
        }
    }
}

/// One of the gateway's tasks, at one moment.
pub struct TaskView<'a> {
    pub id: &'a str,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub ttl: Duration,
    pub message: Option<&'a str>,
    pub asks: Vec<&'a Ask>,
    pub ending: Option<TaskEnding>,
    /// Needed only where [`Dialect::shows_result_in_task`].
    pub reply: Option<&'a Frame>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskEnding {
    Completed,
    /// With a result that has `isError`.
    ToolError,
    /// With a JSON-RPC error.
    Error,
    Cancelled,
}

impl TaskEnding {
    pub fn of(reply: &Frame) -> Self {
        if reply.error().is_some() {
            Self::Error
        } else if reply.outcome().get("isError").is_some_and(Json::is_true) {
            Self::ToolError
        } else {
            Self::Completed
        }
    }
}

impl Dialect {
    pub fn task_wish(&self, params: Json<'_>) -> TaskWish {
        if self.revision == Revision::Nov2025 && params.get("task").is_some_and(Json::is_object) {
            TaskWish::Asked
        } else if self.revision.is_modern()
            && Json::new(&self.capabilities)
                .at(&["extensions", TASKS_EXTENSION])
                .is_some()
        {
            TaskWish::Able
        } else {
            TaskWish::Unable
        }
    }

    /// The result of the call that made the task.
    pub fn task_created(&self, task: &TaskView<'_>) -> String {
        let summary = self.task_summary(task);
        if self.revision.is_modern() {
            return Json::new(&summary)
                .edit()
                .set("resultType", "\"task\"")
                .finish();
        }
        object().set("task", summary).finish()
    }

    /// Whether `tasks/get` gives the result, where an older revision has `tasks/result`.
    pub fn shows_result_in_task(&self) -> bool {
        self.revision.is_modern()
    }

    /// The result of `tasks/get`.
    pub fn task_state(&self, task: &TaskView<'_>) -> String {
        let summary = self.task_summary(task);
        if !self.revision.is_modern() || task.ending == Some(TaskEnding::Cancelled) {
            return summary;
        }
        let reply = task
            .reply
            .map(|reply| self.dress(Some(Method::CallTool), reply.clone()).1);
        let asks = (reply.is_none() && !task.asks.is_empty())
            .then(|| input_requests(task.asks.iter().copied()));
        let state = Json::new(&summary).edit().put("inputRequests", asks);
        let state = state.put(
            "result",
            reply.as_ref().and_then(Frame::result).map(Json::text),
        );
        state
            .put(
                "error",
                reply.as_ref().and_then(Frame::error).map(Json::text),
            )
            .finish()
    }

    /// The result of `tasks/cancel`; `None` if it is an error to cancel a task that had ended.
    pub fn task_cancelled(&self, task: &TaskView<'_>, had_ended: bool) -> Option<String> {
        if self.revision.is_modern() {
            Some("{}".into())
        } else {
            (!had_ended).then(|| self.task_summary(task))
        }
    }

    /// Marks a question's params, or a result, as belonging to a task.
    pub fn relate_to_task(holder: Json<'_>, id: &str) -> String {
        let related = object().set_string("taskId", id).finish();
        holder
            .edit()
            .set(
                "_meta",
                holder
                    .object("_meta")
                    .edit()
                    .set(RELATED_TASK_KEY, related)
                    .finish(),
            )
            .finish()
    }

    fn task_summary(&self, task: &TaskView<'_>) -> String {
        let modern = self.revision.is_modern();
        let status = match task.ending {
            Some(TaskEnding::Cancelled) => "cancelled",
            Some(TaskEnding::Error) => "failed",
            Some(TaskEnding::ToolError) if !modern => "failed",
            Some(_) => "completed",
            None if task.asks.is_empty() => "working",
            None => "input_required",
        };
        object()
            .set_string("taskId", task.id)
            .set_string("status", status)
            .put("statusMessage", task.message.map(quote))
            .set_string("createdAt", &format!("{:.3}", task.created))
            .set_string("lastUpdatedAt", &format!("{:.3}", task.updated))
            .set(
                if modern { "ttlMs" } else { "ttl" },
                task.ttl.as_millis().to_string(),
            )
            .set(
                if modern {
                    "pollIntervalMs"
                } else {
                    "pollInterval"
                },
                POLL_MS,
            )
            .finish()
    }
}
