//! A tool that runs as a task, in the upstream's own era, and goes through the stages that a test sets.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Call, Upstream};
use crate::follow_up::{ELICIT, TASKS_EXTENSION, question};
use crate::wait::{eventually, lock};

/// What a task shows when it is polled.
#[derive(Clone, Debug)]
pub enum Stage {
    Working,
    /// Working, with this status message.
    Saying(String),
    /// Waiting for the answer to an elicitation with this message. The answer's action becomes its result.
    Asking(String),
    /// Completed, with this text, which has to need no escapes in JSON.
    Done(Arc<str>),
}

/// The tasks of one upstream.
#[derive(Clone)]
pub struct Tasks(Arc<Mutex<Board>>);

struct Board {
    first_stage: Stage,
    poll_interval_ms: u64,
    /// A task's id is its index.
    stages: Vec<Stage>,
    polls: usize,
}

impl Upstream {
    /// Offers `tool`, which runs only as a task.
    pub fn task_tool(&self, tool: &str) -> Tasks {
        let tasks = Tasks(Arc::new(Mutex::new(Board {
            first_stage: Stage::Working,
            poll_interval_ms: 50,
            stages: Vec::new(),
            polls: 0,
        })));
        let mut capabilities = super::answers::capabilities();
        if self.shared.kind.is_modern() {
            capabilities["extensions"] = json!({ TASKS_EXTENSION: {} });
        } else {
            capabilities["tasks"] =
                json!({ "cancel": {}, "requests": { "tools": { "call": {} } } });
        }
        let handler = |answer: fn(&Tasks, &Call)| {
            let tasks = tasks.clone();
            move |call: &Call| answer(&tasks, call)
        };
        let execution = json!({ "taskSupport": "required" });
        self.introduce("capabilities", capabilities)
            .tool(json!({ "name": tool, "inputSchema": { "type": "object" }, "execution": execution }))
            .on_tool(tool, handler(Tasks::create))
            .on("tasks/get", handler(Tasks::get))
            .on("tasks/result", handler(Tasks::result))
            .on("tasks/update", handler(Tasks::update))
            .on("tasks/cancel", |call| call.reply(json!({})));
        tasks
    }
}

impl Tasks {
    /// Moves every task that there is to `stage`.
    pub fn move_to(&self, stage: Stage) {
        lock(&self.0).stages.fill(stage);
    }

    /// Sets what later tasks show from their first poll on.
    pub fn begin_at(&self, stage: Stage) {
        lock(&self.0).first_stage = stage;
    }

    pub fn poll_interval(&self, millis: u64) {
        lock(&self.0).poll_interval_ms = millis;
    }

    /// Waits until the gateway has taken in the present stage of the only task, which must be working.
    #[track_caller]
    pub fn wait_until_polled(&self) {
        let polls = || lock(&self.0).polls;
        let before = polls();
        eventually("the task is polled twice", || polls() >= before + 2);
    }

    fn create(&self, call: &Call) {
        let id = {
            let mut board = lock(&self.0);
            let stage = board.first_stage.clone();
            board.stages.push(stage);
            board.stages.len() - 1
        };
        let mut task = self.summary(call, id, "working");
        if call.shared.kind.is_modern() {
            task["resultType"] = json!("task");
            call.reply(task);
        } else {
            call.reply(json!({ "task": task }));
        }
    }

    fn get(&self, call: &Call) {
        lock(&self.0).polls += 1;
        let (id, stage) = self.named_by(call);
        let mut task = self.summary(call, id, "working");
        let is_modern = call.shared.kind.is_modern();
        match stage {
            Stage::Working => {}
            Stage::Saying(message) => task["statusMessage"] = json!(message),
            Stage::Asking(message) => {
                task["status"] = json!("input_required");
                if is_modern {
                    task["inputRequests"]["q"] =
                        json!({ "method": ELICIT, "params": question(&message) });
                }
            }
            Stage::Done(text) => {
                task["status"] = json!("completed");
                if is_modern {
                    task["result"] = text_result();
                    return reply_with(call, task, &text);
                }
            }
        }
        call.reply(task);
    }

    fn result(&self, call: &Call) {
        match self.named_by(call).1 {
            Stage::Asking(message) => {
                let answer = call.ask_while_connected(ELICIT, question(&message));
                call.reply_text(answer["result"]["action"].as_str().unwrap_or("refused"));
            }
            Stage::Done(text) => reply_with(call, text_result(), &text),
            Stage::Working | Stage::Saying(_) => call.fail(-32602, "The task is still working"),
        }
    }

    fn update(&self, call: &Call) {
        let (id, _) = self.named_by(call);
        let action = call.request.params()["inputResponses"]["q"]["action"].as_str();
        lock(&self.0).stages[id] = Stage::Done(action.unwrap_or("refused").into());
        call.reply(json!({}));
    }

    fn named_by(&self, call: &Call) -> (usize, Stage) {
        let id = call.request.params()["taskId"].as_str();
        let id: usize = id
            .and_then(|id| id.parse().ok())
            .expect("the task is this upstream's");
        (id, lock(&self.0).stages[id].clone())
    }

    fn summary(&self, call: &Call, id: usize, status: &str) -> Value {
        let (ttl, interval) = match call.shared.kind.is_modern() {
            true => ("ttlMs", "pollIntervalMs"),
            false => ("ttl", "pollInterval"),
        };
        let time = "2026-01-01T00:00:00Z";
        json!({
            "taskId": id.to_string(), "status": status, "createdAt": time, "lastUpdatedAt": time,
            ttl: 600_000, interval: lock(&self.0).poll_interval_ms,
        })
    }
}

/// Stands for a result's text until the frame is written, since a debug build escapes a large text slowly.
const TEXT: &str = "@text";

fn text_result() -> Value {
    json!({ "content": [{ "type": "text", "text": TEXT }] })
}

fn reply_with(call: &Call, result: Value, text: &str) {
    call.reply_raw(&call.response(result).replace(TEXT, text));
}
