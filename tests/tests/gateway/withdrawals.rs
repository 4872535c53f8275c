//! What one side has given up is not carried on for the other.

use toolward_tests::{
    ELICIT, Gate, Kind, LEGACY, MODERN, Stage, Upstream, eventually, json, question,
};

use crate::rig::{each, front};

#[test]
fn a_question_that_a_task_has_withdrawn_is_never_put_to_its_client() {
    each([Kind::Legacy, Kind::Stdio], |kind| {
        let (upstream, withdraw) = (Upstream::new(kind), Gate::default());
        upstream
            .task_tool("build")
            .begin_at(Stage::Asking(String::new()));
        let gate = withdraw.clone();
        upstream.on("tasks/result", move |call| {
            let params = question("withdrawn");
            call.send(
                &json!({ "jsonrpc": "2.0", "id": 7, "method": ELICIT, "params": params })
                    .to_string(),
            );
            gate.wait();
            call.notify("notifications/cancelled", json!({ "requestId": 7 }));
            call.ask(ELICIT, question("open"));
            call.reply_text("built");
        });
        let gateway = front(&upstream).start();
        let (alice, watcher) = (
            gateway.capable("alice", LEGACY),
            gateway.capable("alice", MODERN),
        );
        let task = alice.call_as_task("up_build").task();
        watcher.poll_for(&task, "inputRequests");

        withdraw.open();
        eventually("only the second question is open", || {
            let questions =
                watcher.request("tasks/get", task.clone()).result()["inputRequests"].to_string();
            questions.contains("open") && !questions.contains("withdrawn")
        });

        let mut frames = alice.open("tasks/result", task);
        let asked = frames.frame();
        assert_eq!(asked["params"]["message"], "open");
        alice.answer(&asked, json!({ "action": "accept" }));
        let reply = frames.reply();
        assert_eq!((reply.text(), reply.before.as_slice()), ("built", &[][..]));
    });
}

#[test]
fn a_batch_with_no_session_is_cancelled_at_the_upstream_when_its_client_hangs_up() {
    each([Kind::Legacy, Kind::Modern, Kind::Stdio], |kind| {
        let cancelled = [Gate::default(), Gate::default()];
        let gates = cancelled.clone();
        let upstream = Upstream::new(kind).on_tool("work", move |call| {
            call.wait_for_cancel();
            gates[call.arguments()["member"].as_u64().unwrap() as usize].open();
        });
        let gateway = front(&upstream).set("upstreams.up.timeout", "5m").start();
        let alice = gateway
            .client("alice")
            .header("MCP-Protocol-Version", "2025-03-26");
        let batch = [0, 1].map(|member| {
            alice.frame(
                "tools/call",
                json!({ "name": "up_work", "arguments": { "member": member } }),
            )
        });
        let connection = alice.post(&json!(batch)).start().unwrap();
        eventually("both members arrive", || upstream.calls().len() == 2);

        drop(connection);

        eventually("both members are cancelled", || {
            cancelled.iter().all(Gate::is_open)
        });
        eventually("both members are audited as failed", || {
            let records = gateway.folder.audit();
            let failed = records
                .iter()
                .filter(|record| record["toolName"] == "work" && record["failed"] == true);
            failed.count() == 2
        });
    });
}
