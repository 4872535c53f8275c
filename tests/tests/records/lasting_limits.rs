//! A call that outlasts its request, as a task or suspended for an answer, stays in flight.

use toolward_tests::{
    Client, ELICIT, Gate, Gateway, Kind, LEGACY, MODERN, Reply, Stage, Tasks, Upstream, Value,
    each, eventually, json, pairs, question,
};

use crate::{policy, records, setup};

/// A limit over every request, and one over tools.
const SCOPES: [&str; 2] = ["", "tools: [shop/*],"];

/// `build` runs as a task, and `ask` returns the action with which its question was answered.
fn limited(kind: Kind, terms: &str) -> (Gateway, Upstream, Tasks) {
    let shop = Upstream::new(kind)
        .tools(["search"])
        .on_tool("ask", |call| {
            let answer = call.ask_while_connected(ELICIT, question("Sure?"));
            call.reply_text(answer["result"]["action"].as_str().unwrap_or_default());
        });
    let tasks = shop.task_tool("build");
    let gateway = setup(&shop, &format!("limits: [{{name: cap, {terms}}}]")).start();
    (gateway, shop, tasks)
}

#[track_caller]
fn is_admitted(reply: &Reply) -> bool {
    assert!(
        reply.succeeded() || reply.category() == "RATE_LIMITED",
        "{}",
        reply.raw
    );
    reply.succeeded()
}

#[track_caller]
fn has_room(client: &Client) -> bool {
    is_admitted(&client.call("search", json!({})))
}

/// The params of the retry that resumes the call.
#[track_caller]
fn suspend(client: &Client) -> Value {
    let params = json!({ "name": "ask" });
    let asked = client.request("tools/call", params.clone());
    asked.retry(params, &json!({ "action": "accept" }))
}

fn across_scopes_and_eras(test: impl Fn(&str, &str) + Sync) {
    each(pairs(&SCOPES, &[LEGACY, MODERN]), |(scope, revision)| {
        test(scope, revision)
    });
}

#[test]
fn of_six_calls_that_become_tasks_only_as_many_run_as_concurrent_allows() {
    for kind in [Kind::Modern, Kind::Legacy] {
        across_scopes_and_eras(|scope, revision| {
            let (gateway, shop, _) = limited(kind, &format!("{scope} concurrent: 2"));
            let alice = gateway.capable("alice", revision);

            let admitted = [(); 6].map(|()| is_admitted(&alice.call_as_task("build")));

            assert_eq!(admitted, [true, true, false, false, false, false]);
            assert_eq!(shop.calls().len(), 2);
            assert_eq!(records(&gateway, "rule", "cap").len(), 4);
            assert!(has_room(&gateway.modern("bob")));
        });
    }
}

#[test]
fn a_tasks_slot_is_free_as_soon_as_it_shows_as_finished() {
    across_scopes_and_eras(|scope, revision| {
        let (gateway, _, tasks) = limited(Kind::Modern, &format!("{scope} concurrent: 1"));
        let alice = gateway.capable("alice", revision);
        for _ in 0..5 {
            let task = alice.call_as_task("build").task();
            assert!(!has_room(&alice));
            tasks.move_to(Stage::Done("built".into()));
            alice.poll_until(&task, "completed");
        }
        assert!(has_room(&alice));
    });
}

#[test]
fn a_tasks_slot_is_free_as_soon_as_its_cancellation_is_answered() {
    across_scopes_and_eras(|scope, revision| {
        let (gateway, ..) = limited(Kind::Modern, &format!("{scope} concurrent: 1"));
        let alice = gateway.capable("alice", revision);
        for _ in 0..5 {
            let task = alice.call_as_task("build").task();
            assert!(!has_room(&alice));
            alice.request("tasks/cancel", task).result();
        }
        assert!(has_room(&alice));
    });
}

#[test]
fn a_task_that_has_the_last_slot_can_still_be_polled_listed_answered_and_read() {
    across_scopes_and_eras(|scope, revision| {
        let (gateway, _, tasks) = limited(Kind::Modern, &format!("{scope} concurrent: 1"));
        tasks.begin_at(Stage::Asking("Sure?".into()));
        let (alice, answer) = (
            gateway.capable("alice", revision),
            json!({ "action": "accept" }),
        );
        let task = alice.call_as_task("build").task();
        let state = alice.poll_until(&task, "input_required");
        assert!(!has_room(&alice));

        if alice.is_modern() {
            let key = state["inputRequests"]
                .as_object()
                .unwrap()
                .keys()
                .next()
                .unwrap();
            let update = json!({ "taskId": task["taskId"], "inputResponses": { key: answer } });
            alice.request("tasks/update", update).result();
        } else {
            assert_eq!(alice.list("tasks/list", "tasks").len(), 1);
            let mut frames = alice.open("tasks/result", task.clone());
            alice.answer(&frames.until(ELICIT), answer);
            frames.reply().result();
        }

        assert_eq!(alice.task_text(&task), "accept");
    });
}

#[test]
fn a_suspended_call_keeps_its_slot_and_its_retry_takes_no_other() {
    each(
        pairs(&SCOPES, &[Kind::Legacy, Kind::Stdio]),
        |(scope, kind)| {
            let (gateway, shop, _) = limited(kind, &format!("{scope} concurrent: 2"));
            let alice = gateway.capable("alice", MODERN);
            let retries = [suspend(&alice), suspend(&alice)];
            assert!(!has_room(&alice));
            let made_up = json!({ "name": "search", "requestState": retries[0]["requestState"] });
            assert!(!alice.request("tools/call", made_up).succeeded());
            assert_eq!(shop.calls().len(), 2);

            for retry in retries {
                assert_eq!(alice.request("tools/call", retry).text(), "accept");
                assert!(has_room(&alice));
            }
        },
    );
}

#[test]
fn polls_of_a_task_count_against_a_rate() {
    let (gateway, ..) = limited(Kind::Modern, "rate: 3/h, concurrent: 1");
    let alice = gateway.capable("alice", MODERN);
    let task = alice.call_as_task("build").task();

    let admitted = [(); 3].map(|()| is_admitted(&alice.request("tasks/get", task.clone())));

    assert_eq!(admitted, [true, true, false]);
}

#[test]
fn the_retry_of_a_suspended_call_counts_against_a_rate() {
    let (gateway, ..) = limited(Kind::Legacy, "rate: 3/h, concurrent: 1");
    let alice = gateway.capable("alice", MODERN);
    alice.request("tools/call", suspend(&alice)).result();

    assert_eq!([(); 2].map(|()| has_room(&alice)), [true, false]);
}

#[test]
fn a_caller_whose_task_has_its_last_slot_can_still_connect_and_list() {
    let (gateway, ..) = limited(Kind::Modern, "concurrent: 1");
    let task = gateway
        .capable("alice", LEGACY)
        .call_as_task("build")
        .task();

    let restarted = gateway.capable("alice", LEGACY);

    assert!(restarted.tools().contains(&"build".to_owned()));
    assert!(!has_room(&restarted));
    restarted.request("tasks/cancel", task).result();
    assert!(has_room(&restarted));
}

#[test]
fn a_task_that_the_policy_now_denies_can_be_cancelled_to_free_its_slot() {
    let (gateway, ..) = limited(Kind::Modern, "concurrent: 1");
    let alice = gateway.capable("alice", MODERN);
    let task = alice.call_as_task("build").task();
    let deny = "  - {name: no, deny: {tools: [shop/build]}}\nlimits: [{name: cap, concurrent: 1}]";
    gateway.set_policy(&policy(deny));
    assert!(!has_room(&alice));

    alice.request("tasks/cancel", task).result();

    assert!(has_room(&alice));
}

#[test]
fn a_suspended_call_that_its_upstream_has_ended_frees_its_slot_and_keeps_its_outcome() {
    let (gateway, shop, _) = limited(Kind::Legacy, "concurrent: 1");
    let asked = Gate::default();
    let gate = asked.clone();
    shop.on_tool("ask", move |call| {
        call.send(
            &json!({ "jsonrpc": "2.0", "id": "q", "method": ELICIT, "params": question("Sure?") })
                .to_string(),
        );
        gate.wait();
        call.reply_text("gave up");
    });
    let alice = gateway.capable("alice", MODERN);
    let retry = suspend(&alice);
    assert!(!has_room(&alice));

    asked.open();

    eventually("the slot is free", || has_room(&alice));
    assert_eq!(alice.request("tools/call", retry).text(), "gave up");
}
