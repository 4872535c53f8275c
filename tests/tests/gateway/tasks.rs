//! Long calls that are polled by id: core in 2025-11-25, an extension in 2026-07-28.

use toolward_tests::{
    ALLOW_ALL, Client, Gate, Gateway, Kind, LEGACY, MODERN, Upstream, Value, json, wait_for,
};

use crate::rig::{ERAS, each, front, text_result};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const REDACTED: &str = "by [REDACTED:staff]";

/// Its tool `build` only runs as a task, which ends when `finish` opens.
fn builder(kind: Kind, finish: &Gate) -> Upstream {
    let modern = kind.is_modern();
    let task = move |status: &str| {
        let (ttl, interval) = if modern {
            ("ttlMs", "pollIntervalMs")
        } else {
            ("ttl", "pollInterval")
        };
        let time = "2026-01-01T00:00:00Z";
        json!({ "taskId": "job-1", "status": status, "createdAt": time, "lastUpdatedAt": time, ttl: 600_000, interval: 50 })
    };
    let capabilities = match modern {
        true => json!({ "tools": {}, "extensions": { EXTENSION: {} } }),
        false => {
            json!({ "tools": {}, "tasks": { "cancel": {}, "requests": { "tools": { "call": {} } } } })
        }
    };
    let finish = finish.clone();
    Upstream::new(kind)
        .introduce("capabilities", capabilities)
        .tool(json!({ "name": "build", "inputSchema": { "type": "object" }, "execution": { "taskSupport": "required" } }))
        .on_tool("build", move |call| {
            let mut created = task("working");
            if modern {
                created["resultType"] = json!("task");
                call.reply(created);
            } else if call.request.params()["task"].is_object() {
                call.reply(json!({ "task": created }));
            } else {
                call.fail(-32601, "This tool runs only as a task");
            }
        })
        .on("tasks/get", move |call| {
            let mut state = task(if finish.is_open() { "completed" } else { "working" });
            if modern && state["status"] == "completed" {
                state["result"] = text_result("by EMP-123456");
            }
            call.reply(state);
        })
        .on("tasks/result", |call| call.reply(text_result("by EMP-123456")))
        .on("tasks/cancel", move |call| call.reply(if modern { json!({}) } else { task("cancelled") }))
}

fn redacting(upstream: &Upstream) -> Gateway {
    let policy = format!(
        r"{ALLOW_ALL}redact: [{{ name: r, in: [results], patterns: {{ staff: 'EMP-\d+' }} }}]"
    );
    front(upstream).policy(&policy).start()
}

fn with_tasks(gateway: &Gateway, subject: &str, revision: &str) -> Client {
    gateway
        .client(subject)
        .capabilities(json!({ "extensions": { EXTENSION: {} } }))
        .speaking(revision)
}

/// The params that name the new task.
fn start(client: &Client) -> Value {
    if client.is_modern() {
        let reply = client.call("up_build", json!({}));
        assert_eq!(reply.result()["resultType"], "task");
        return json!({ "taskId": reply.result()["taskId"] });
    }
    let reply = client.request(
        "tools/call",
        json!({ "name": "up_build", "task": { "ttl": 600_000 } }),
    );
    json!({ "taskId": reply.result()["task"]["taskId"] })
}

fn across_task_eras(test: impl Fn(Kind, &str) + Sync) {
    let kinds = [Kind::Legacy, Kind::Modern, Kind::Stdio];
    each(
        kinds
            .into_iter()
            .flat_map(|kind| ERAS.map(|revision| (kind, revision))),
        |(kind, revision)| test(kind, revision),
    );
}

#[test]
fn finished_tasks_with_large_arguments_push_out_their_callers_oldest() {
    let upstream = builder(Kind::Legacy, &Gate::default());
    let gateway = front(&upstream).set("bounds.request", "40MiB").start();
    let alice = gateway.legacy("alice");
    let ended = |bytes: usize| {
        let params = json!({ "name": "up_build", "task": {}, "arguments": { "text": "@" } });
        let frame = alice.frame("tools/call", params);
        let body = frame.to_string().replace('@', &"a".repeat(bytes));
        let reply = alice.post(&frame).body(body).reply();
        let task = json!({ "taskId": reply.result()["task"]["taskId"] });
        alice.request("tasks/cancel", task.clone()).result();
        task
    };

    let tasks = [33 << 20, 33 << 20, 1].map(ended);

    let is_known = tasks.map(|task| alice.request("tasks/get", task).succeeded());
    assert_eq!(is_known, [false, true, true]);
}

#[test]
fn a_status_message_is_shown_unless_it_is_too_long_to_keep() {
    for (bytes, is_shown) in [(16 << 10, true), ((16 << 10) + 1, false)] {
        let upstream = builder(Kind::Modern, &Gate::default()).on_tool("build", move |call| {
            call.reply(json!({
                "resultType": "task", "taskId": "job-1", "status": "working",
                "pollIntervalMs": 600_000, "statusMessage": "a".repeat(bytes),
            }));
        });
        let gateway = front(&upstream).start();

        let created = with_tasks(&gateway, "alice", MODERN).call("up_build", json!({}));

        assert_eq!(created.result()["statusMessage"].is_string(), is_shown);
    }
}

#[test]
fn a_task_is_polled_to_its_result_which_is_redacted_like_any_other() {
    across_task_eras(|kind, revision| {
        let finish = Gate::default();
        let upstream = builder(kind, &finish);
        let gateway = redacting(&upstream);
        let alice = with_tasks(&gateway, "alice", revision);
        let task = start(&alice);
        let poll = || alice.request("tasks/get", task.clone()).result().clone();
        assert_eq!(
            (&poll()["status"], &poll()["taskId"]),
            (&json!("working"), &task["taskId"])
        );

        finish.open();

        let done = wait_for("the task completes", || {
            Some(poll()).filter(|state| state["status"] == "completed")
        });
        if alice.is_modern() {
            assert_eq!(done["result"]["content"][0]["text"], REDACTED);
        } else {
            assert_eq!(alice.request("tasks/result", task).text(), REDACTED);
        }
        assert_eq!(upstream.calls().len(), 1);
    });
}

#[test]
fn a_client_without_tasks_simply_waits_for_the_result() {
    across_task_eras(|kind, revision| {
        let finish = Gate::default();
        finish.open();
        let upstream = builder(kind, &finish);
        let gateway = redacting(&upstream);
        assert_eq!(
            gateway
                .client("alice")
                .speaking(revision)
                .call("up_build", json!({}))
                .text(),
            REDACTED
        );
    });
}

#[test]
fn only_its_caller_can_see_or_cancel_a_task() {
    across_task_eras(|kind, revision| {
        let upstream = builder(kind, &Gate::default());
        let gateway = redacting(&upstream);
        let (alice, bob) = (
            with_tasks(&gateway, "alice", revision),
            with_tasks(&gateway, "bob", revision),
        );
        let task = start(&alice);

        for params in [task.clone(), json!({ "taskId": "job-1" })] {
            for method in [
                "tasks/get",
                "tasks/cancel",
                if bob.is_modern() {
                    "tasks/update"
                } else {
                    "tasks/result"
                },
            ] {
                assert_eq!(
                    bob.request(method, params.clone()).code(),
                    -32602,
                    "{method}"
                );
            }
        }
        if revision == LEGACY {
            assert_eq!(
                (
                    alice.list("tasks/list", "tasks").len(),
                    bob.list("tasks/list", "tasks").len()
                ),
                (1, 0)
            );
        }
        assert!(upstream.received("tasks/cancel").is_empty());

        alice.request("tasks/cancel", task.clone()).result();
        assert_eq!(
            upstream.wait_for("tasks/cancel").params()["taskId"],
            "job-1"
        );
        assert_eq!(
            alice.request("tasks/get", task).result()["status"],
            "cancelled"
        );
    });
}

#[test]
fn a_task_is_out_of_reach_once_its_tool_is() {
    each(ERAS, |revision| {
        let upstream = builder(Kind::Legacy, &Gate::default());
        let gateway = redacting(&upstream);
        let alice = with_tasks(&gateway, "alice", revision);
        let task = start(&alice);

        gateway.set_policy("{version: 1, rules: [{name: other, allow: {tools: [up/other]}}]}");

        assert!(!alice.request("tasks/get", task).succeeded());
    });
}
