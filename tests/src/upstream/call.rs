//! One request at a scripted upstream, and the ways to answer it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Shared;
use super::transports::{Pipe, event};
use crate::http::{Exchange, Headers};
use crate::wait::lock;
use crate::{eventually, wait_for};

/// A frame that reached an upstream.
#[derive(Debug)]
pub struct Received {
    /// Exactly as it was sent.
    pub raw: String,
    pub frame: Value,
    /// Empty on stdio.
    pub headers: Headers,
    /// The session or the child that it came on.
    pub session: Option<String>,
}

impl Received {
    pub fn params(&self) -> &Value {
        &self.frame["params"]
    }

    /// The tool or prompt that it names.
    pub fn name(&self) -> &str {
        self.params()["name"].as_str().unwrap_or_default()
    }

    pub fn arguments(&self) -> &Value {
        &self.params()["arguments"]
    }
}

/// What a script is given. Each call has a thread of its own, so a script may block.
pub struct Call<'a> {
    pub request: Arc<Received>,
    pub(super) shared: &'a Shared,
    pub(super) outlet: Outlet<'a>,
}

pub(super) enum Outlet<'a> {
    /// The response to the request's own POST.
    Response(&'a Exchange),
    /// A stream that all of a session's answers share.
    Pipe(Pipe),
}

impl Call<'_> {
    pub fn id(&self) -> &Value {
        &self.request.frame["id"]
    }

    pub fn arguments(&self) -> &Value {
        self.request.arguments()
    }

    pub fn reply_text(&self, text: &str) {
        self.reply(json!({ "content": [{ "type": "text", "text": text }] }));
    }

    pub fn reply(&self, result: Value) {
        self.reply_raw(&self.response(result));
    }

    pub fn fail(&self, code: i64, message: &str) {
        let error = json!({ "code": code, "message": message });
        self.reply_raw(&json!({ "jsonrpc": "2.0", "id": self.id(), "error": error }).to_string());
    }

    /// The text of the frame that carries `result`, with what a modern result must have filled in.
    pub fn response(&self, mut result: Value) -> String {
        if let (true, Some(members)) = (self.shared.kind.is_modern(), result.as_object_mut()) {
            let method = self.request.frame["method"].as_str().unwrap_or_default();
            let complete = *members.entry("resultType").or_insert(json!("complete")) == "complete";
            if complete
                && (method.ends_with("/list")
                    || matches!(method, "resources/read" | "server/discover"))
            {
                members.entry("ttlMs").or_insert(json!(3_600_000));
                members.entry("cacheScope").or_insert(json!("public"));
            }
        }
        json!({ "jsonrpc": "2.0", "id": self.id(), "result": result }).to_string()
    }

    /// Sends any text as the final frame: a JSON body, unless an event stream has begun.
    pub fn reply_raw(&self, frame: &str) {
        match &self.outlet {
            Outlet::Response(exchange) if !exchange.is_streaming() => {
                let mut headers = vec![("Content-Type", "application/json")];
                headers.extend(
                    self.request
                        .session
                        .as_deref()
                        .map(|session| ("Mcp-Session-Id", session)),
                );
                exchange.respond(200, &headers, frame)
            }
            _ => self.send(frame),
        };
    }

    /// Reports progress under the request's token.
    pub fn progress(&self, progress: u64) {
        let token = &self.request.params()["_meta"]["progressToken"];
        self.notify(
            "notifications/progress",
            json!({ "progressToken": token, "progress": progress }),
        );
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Asks the client something in the legacy way, and waits for the whole frame of its answer.
    pub fn ask(&self, method: &str, params: Value) -> Value {
        let id = self.pose(method, params);
        wait_for("the question is answered", || self.answer_to(&id))
    }

    /// The same for a question that a test may leave open: null once the gateway has hung up.
    pub fn ask_while_connected(&self, method: &str, params: Value) -> Value {
        let id = self.pose(method, params);
        let has_gone =
            || matches!(self.outlet, Outlet::Response(exchange) if exchange.peer_has_gone());
        wait_for("the question is answered or given up", || {
            self.answer_to(&id)
                .or_else(|| has_gone().then_some(Value::Null))
        })
    }

    /// Sends any text as one event or one line; false if the gateway has hung up.
    pub fn send(&self, frame: &str) -> bool {
        match &self.outlet {
            Outlet::Response(exchange) => exchange.chunk(event(frame)),
            Outlet::Pipe(pipe) => pipe.send(frame),
        }
    }

    /// Puts bytes into the event stream, or on the child's stdout, in one write.
    pub fn write(&self, bytes: impl AsRef<[u8]>) -> bool {
        match &self.outlet {
            Outlet::Response(exchange) => exchange.chunk(bytes),
            Outlet::Pipe(pipe) => pipe.write(bytes.as_ref()),
        }
    }

    /// The HTTP exchange, for a status, headers or a body of the script's own.
    #[track_caller]
    pub fn http(&self) -> &Exchange {
        match self.outlet {
            Outlet::Response(exchange) => exchange,
            Outlet::Pipe(_) => panic!("only Streamable HTTP answers a request in its own response"),
        }
    }

    /// Cuts the connection. A child exits.
    pub fn hang_up(&self) {
        match &self.outlet {
            Outlet::Response(exchange) => exchange.hang_up(),
            Outlet::Pipe(pipe) => pipe.close(),
        }
    }

    /// Never answers.
    pub fn hang(&self) {
        if let Outlet::Response(exchange) = self.outlet {
            exchange.hang();
        }
    }

    /// Waits until the request is cancelled in the way that the upstream's revision prescribes.
    pub fn wait_for_cancel(&self) {
        eventually("the call is cancelled", || match self.outlet {
            Outlet::Response(exchange) if self.shared.kind.is_modern() => exchange.peer_has_gone(),
            _ => self
                .find(|frame| {
                    frame["method"] == "notifications/cancelled"
                        && frame["params"]["requestId"] == *self.id()
                })
                .is_some(),
        });
    }

    /// Sends a question, and returns its id.
    fn pose(&self, method: &str, params: Value) -> Value {
        let id = json!(format!("question-{}", self.shared.serial()));
        self.send(
            &json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string(),
        );
        id
    }

    fn answer_to(&self, id: &Value) -> Option<Value> {
        self.find(|frame| frame["id"] == *id && frame.get("method").is_none())
    }

    fn find(&self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        let seen = lock(&self.shared.seen);
        let mut same_session = seen
            .frames
            .iter()
            .filter(|other| other.session == self.request.session);
        same_session
            .find(|other| wanted(&other.frame))
            .map(|other| other.frame.clone())
    }
}
