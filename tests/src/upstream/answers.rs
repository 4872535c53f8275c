//! What an upstream says when no script says otherwise.

use serde_json::{Value, json};

use super::call::{Call, Outlet};
use super::transports::{Listener, Pipe};
use crate::MODERN;
use crate::revision::{CAPABILITIES, SUBSCRIPTION, VERSION};
use crate::wait::lock;

impl Call<'_> {
    pub(super) fn dispatch(&self) {
        let Some(method) = self.request.frame["method"].as_str() else {
            return;
        };
        let handler = {
            let script = lock(&self.shared.script);
            let by_tool = script
                .by_tool
                .get(self.request.name())
                .filter(|_| method == "tools/call");
            by_tool.or(script.by_method.get(method)).cloned()
        };
        match handler {
            Some(handler) => handler(self),
            None if self.id().is_null() => {}
            None => self.answer_plainly(),
        }
    }

    /// Answers as if there were no script.
    pub fn answer_plainly(&self) {
        let params = self.request.params();
        let list = |field: &str| self.reply(json!({ field: self.shared.offers(field) }));
        match (
            self.request.frame["method"].as_str().unwrap_or_default(),
            self.shared.kind.is_modern(),
        ) {
            ("initialize", false) | ("server/discover", true) => self.reply(self.introduction()),
            (
                "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe",
                false,
            ) => self.reply(json!({})),
            ("subscriptions/listen", true) => self.subscribe(),
            ("tools/list", _) => list("tools"),
            ("prompts/list", _) => list("prompts"),
            ("resources/list", _) => list("resources"),
            ("resources/templates/list", _) => list("resourceTemplates"),
            ("tools/call", _) => self.reply_text(&self.arguments().to_string()),
            ("prompts/get", _) => {
                let content =
                    json!({ "type": "text", "text": format!("prompt {}", self.request.name()) });
                self.reply(json!({ "messages": [{ "role": "user", "content": content }] }));
            }
            ("resources/read", _) => {
                let uri = params["uri"].as_str().unwrap_or_default();
                self.reply(
                    json!({ "contents": [{ "uri": uri, "text": format!("contents of {uri}") }] }),
                );
            }
            ("completion/complete", _) => {
                self.reply(json!({ "completion": { "values": ["completed"] } }))
            }
            _ => self.fail(-32601, "Method not found"),
        }
    }

    fn introduction(&self) -> Value {
        let script = lock(&self.shared.script);
        let info = json!({ "name": "scripted", "version": "1" });
        let mut result = if self.shared.kind.is_modern() {
            json!({ "supportedVersions": [MODERN], "_meta": { "io.modelcontextprotocol/serverInfo": info } })
        } else {
            let asked = self.request.params()["protocolVersion"]
                .as_str()
                .unwrap_or(script.revision);
            json!({ "protocolVersion": asked.min(script.revision), "serverInfo": info })
        };
        result["capabilities"] = capabilities();
        for (member, value) in &script.introduction {
            result[member] = value.clone();
        }
        result
    }

    fn subscribe(&self) {
        let filter = &self.request.params()["notifications"];
        let acknowledgement =
            json!({ "_meta": { SUBSCRIPTION: self.id() }, "notifications": filter });
        self.notify("notifications/subscriptions/acknowledged", acknowledgement);
        let pipe = match &self.outlet {
            Outlet::Response(exchange) => Pipe::events(exchange),
            Outlet::Pipe(pipe) => pipe.clone(),
        };
        let listener = Listener {
            pipe,
            session: self.request.session.clone(),
            subscription: Some(self.request.clone()),
        };
        lock(&self.shared.seen).listeners.push(listener);
        self.hang();
    }
}

pub(super) fn capabilities() -> Value {
    json!({
        "tools": { "listChanged": true },
        "prompts": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "completions": {},
        "logging": {},
    })
}

/// The error with which a modern-only server turns a request away for its `_meta`.
pub(super) fn modern_objection(frame: &Value) -> Option<Value> {
    let meta = &frame["params"]["_meta"];
    let error = if frame.get("id").is_none() {
        return None;
    } else if frame["method"] == "initialize"
        || (meta[VERSION].is_string() && meta[VERSION] != MODERN)
    {
        let requested = meta
            .get(VERSION)
            .unwrap_or(&frame["params"]["protocolVersion"]);
        let data = json!({ "supported": [MODERN], "requested": requested });
        json!({ "code": -32022, "message": "Unsupported protocol version", "data": data })
    } else if meta[VERSION] != MODERN || !meta[CAPABILITIES].is_object() {
        json!({ "code": -32602, "message": "The request's _meta is incomplete" })
    } else {
        return None;
    };
    Some(json!({ "jsonrpc": "2.0", "id": frame["id"], "error": error }))
}
