//! How many tasks may run, and how much of their results is kept for all callers together.

use toolward_tests::{
    ALLOW_ALL, Client, Gateway, LEGACY, MODERN, Stage, Tasks, Upstream, Value, each, json,
};

use crate::cap::{assert_serves_bob, capped, large_result, with_one_mib};
use crate::herd::{name, with_callers};

/// Five of these fit in a quarter of 1 MiB, and six don't.
const RESULT_BYTES: usize = 45 << 10;

/// Offers `quick`, which can be asked for a task and answers at once with this many bytes.
fn with_quick_tool(upstream: &Upstream, bytes: usize) -> Upstream {
    let (result, execution) = (large_result(bytes), json!({ "taskSupport": "optional" }));
    upstream
        .tool(
            json!({ "name": "quick", "inputSchema": { "type": "object" }, "execution": execution }),
        )
        .on_tool("quick", move |call| {
            call.reply_raw(&format!(r#"{{"jsonrpc":"2.0","id":{},{result}"#, call.id()));
        })
}

/// A gateway with 1 MiB in flight, on which `build` ends at its first poll.
fn small_gateway() -> (Gateway, Upstream, Tasks) {
    let upstream = Upstream::modern();
    let tasks = upstream.task_tool("build");
    tasks.begin_at(Stage::Done("a".repeat(RESULT_BYTES).into()));
    (capped(&upstream, with_one_mib), upstream, tasks)
}

/// A legacy client's task that has finished, with its result unread; `None` for 429.
#[track_caller]
fn finished(client: &Client, tool: &str) -> Option<Value> {
    let reply = client.call_as_task(tool);
    let task = (reply.status != 429).then(|| reply.task())?;
    client.poll_until(&task, "completed");
    Some(task)
}

fn is_kept(client: &Client, task: &Value) -> bool {
    client.request("tasks/get", task.clone()).succeeded()
}

/// Alice's unread tasks, up to the first that is refused.
#[track_caller]
fn fill_share(alice: &Client) -> Vec<Value> {
    let unread = Vec::from_iter((0..10).map_while(|_| finished(alice, "build")));
    assert!(
        (2..=5).contains(&unread.len()),
        "{} tasks were taken",
        unread.len()
    );
    unread
}

#[test]
fn fifteen_callers_who_each_finish_a_hundred_large_tasks_get_a_task_or_429() {
    let upstream = with_quick_tool(&Upstream::modern(), 256 << 10);
    let gateway = capped(&upstream, |setup| with_callers(setup, 15));

    each(0..15, |caller| {
        let client = gateway.legacy(&name(caller));
        let tasks = Vec::from_iter((0..100).filter_map(|_| finished(&client, "quick")));
        assert!(
            tasks
                .last()
                .is_none_or(|task| client.task_text(task).len() == 256 << 10)
        );
    });

    assert!(upstream.calls().len() >= 15);
    assert_serves_bob(&gateway);
}

#[test]
fn a_caller_with_too_much_unread_is_refused_a_task_before_it_is_sent_and_loses_no_result() {
    let (gateway, upstream, _) = small_gateway();
    let alice = gateway.legacy("alice");

    let unread = fill_share(&alice);

    assert_eq!(upstream.calls().len(), unread.len());
    assert!(finished(&gateway.legacy("bob"), "build").is_some());
    for task in &unread {
        assert_eq!(alice.task_text(task).len(), RESULT_BYTES);
    }
    assert!(finished(&alice, "build").is_some());
}

#[test]
fn a_modern_client_with_too_much_unread_gets_the_plain_result() {
    let (gateway, ..) = small_gateway();
    fill_share(&gateway.legacy("alice"));

    let reply = gateway.capable("alice", MODERN).call_as_task("build");

    assert_eq!(reply.text().len(), RESULT_BYTES);
}

#[test]
fn results_that_were_read_make_room_before_an_older_one_that_was_not() {
    let (gateway, ..) = small_gateway();
    let (alice, bob) = (gateway.legacy("alice"), gateway.legacy("bob"));
    let unread = finished(&bob, "build").unwrap();

    let read = [(); 12].map(|()| {
        let task = finished(&alice, "build").unwrap();
        assert_eq!(alice.task_text(&task).len(), RESULT_BYTES);
        task
    });

    let kept = read.iter().filter(|task| is_kept(&alice, task)).count();
    assert!((1..=4).contains(&kept), "{kept} results are kept");
    assert_eq!(bob.task_text(&unread).len(), RESULT_BYTES);
}

/// A gateway on which Alice has 256 tasks running, and one of those. Later tasks end at once.
fn with_256_running() -> (Gateway, Upstream, Value) {
    let upstream = with_quick_tool(&Upstream::modern(), 4);
    let tasks = upstream.task_tool("build");
    tasks.poll_interval(30_000);
    let gateway = capped(&upstream, |setup| setup);
    let alice = gateway.capable("alice", MODERN);
    let [running, ..] = [(); 256].map(|()| alice.call_as_task("build").task());
    tasks.poll_interval(50);
    tasks.begin_at(Stage::Done("built".into()));
    (gateway, upstream, running)
}

#[test]
fn with_256_tasks_running_a_legacy_call_that_asks_for_another_is_refused_before_it_is_sent() {
    let (gateway, upstream, running) = with_256_running();
    let alice = gateway.capable("alice", LEGACY);

    let statuses = ["quick", "build"].map(|tool| alice.call_as_task(tool).status);

    assert_eq!((statuses, upstream.calls().len()), ([429; 2], 256));
    assert!(finished(&gateway.legacy("bob"), "build").is_some());
    alice.request("tasks/cancel", running).result();
    assert!(finished(&alice, "build").is_some());
}

#[test]
fn with_256_tasks_running_a_modern_call_waits_for_its_plain_result() {
    let (gateway, upstream, _) = with_256_running();

    let reply = gateway.capable("alice", MODERN).call_as_task("build");

    assert_eq!(reply.text(), "built");
    assert!(upstream.received("tasks/cancel").is_empty());
}

#[test]
fn a_result_that_max_result_cuts_takes_only_the_room_of_what_is_left() {
    let (gateway, ..) = small_gateway();
    let cut = "tools: [{match: [up/build], max_result: 1KiB}]";
    gateway.set_policy(&format!("{ALLOW_ALL}{cut}"));
    let alice = gateway.legacy("alice");

    let unread = [(); 12].map(|()| finished(&alice, "build").unwrap());

    for task in unread {
        let reply = alice.request("tasks/result", task);
        assert_eq!(reply.text().len(), 1024);
        assert!(
            reply
                .raw
                .contains(&format!("The last {} bytes", RESULT_BYTES - 1024))
        );
    }
}
