//! Confirmation, checks, `who` on every control, and flows that last as long as a session.

#![cfg(test)]

mod attribution;
mod check_arguments;
mod check_failures;
mod check_results;
mod commands;
mod confirm_form;
mod confirm_link;
mod session_flows;
mod undeclared;
mod who;

use toolward_tests::{ALLOW_ALL, Client, ELICIT, Gateway, Reply, Setup, Upstream, Value, json};

/// Its tools return their arguments.
fn files() -> Upstream {
    Upstream::modern().tools(["read", "write", "send"])
}

/// Everything is allowed, subject to `more`. Tools have no prefix.
fn setup(upstream: &Upstream, more: &str) -> Setup {
    Setup::new()
        .upstream("fs", upstream)
        .set("upstreams.fs.prefix", "")
        .policy(&policy(more))
}

fn policy(more: &str) -> String {
    format!("{ALLOW_ALL}{more}\n")
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "confirm": true } })
}

/// Calls a tool and answers its one form, in either era. Gives the form's params and the call's reply.
#[track_caller]
fn call_answering(client: &Client, tool: &str, arguments: Value, answer: &Value) -> (Value, Reply) {
    let params = json!({ "name": tool, "arguments": arguments });
    if client.is_modern() {
        let asked = client.request("tools/call", params.clone());
        let forms = asked.result()["inputRequests"]
            .as_object()
            .expect("a form comes");
        let form = forms.values().next().unwrap()["params"].clone();
        return (
            form,
            client.request("tools/call", asked.retry(params, answer)),
        );
    }
    let mut frames = client.open("tools/call", params);
    let question = frames.until(ELICIT);
    client.answer(&question, answer.clone());
    (question["params"].clone(), frames.reply())
}

/// The record of the latest call of a tool.
#[track_caller]
fn last_call(gateway: &Gateway) -> Value {
    let mut records = gateway.folder.audit().into_iter();
    records
        .rfind(|record| record["method"] == "tools/call")
        .unwrap()
}

fn arguments_got(upstream: &Upstream) -> Value {
    upstream
        .calls()
        .iter()
        .map(|call| call.arguments().clone())
        .collect()
}

#[test]
fn confirmations_and_flows_hold_on_redis_too() {
    toolward_tests::again_on_redis(&[
        "confirm_form::",
        "confirm_link::",
        "session_flows::",
        "who::each_team",
    ]);
}
