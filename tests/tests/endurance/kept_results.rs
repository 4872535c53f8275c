//! Large results that are kept for a repeat of their call, or for a task's reader.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use toolward_tests::{
    ALLOW_ALL, Gateway, LEGACY, MODERN, Stage, Upstream, Usage, eventually, json,
};

use crate::cap::{MIB, assert_serves_bob, capped, large_result};
use crate::herd::{assert_whole_or_refused, member, plain, with_callers};

const RESULT_BYTES: usize = 8 * MIB;

/// Its tool `big` takes an idempotency key, and answers once this many calls of it have come.
fn keyed(together: usize) -> (Gateway, Upstream) {
    let (result, arrived) = (large_result(RESULT_BYTES), AtomicUsize::new(0));
    let upstream = Upstream::modern().on_tool("big", move |call| {
        arrived.fetch_add(1, SeqCst);
        eventually("all the calls have come", || {
            arrived.load(SeqCst) >= together
        });
        call.reply_raw(&format!(r#"{{"jsonrpc":"2.0","id":{},{result}"#, call.id()));
    });
    let policy = format!(
        "{ALLOW_ALL}tools: [{{match: [up/big], idempotency: {{key: args.id}}, timeout: 3m}}]"
    );
    let gateway = capped(&upstream, |setup| with_callers(setup, 30).policy(&policy));
    (gateway, upstream)
}

fn has_the_result(text: &str) -> bool {
    text.len() > RESULT_BYTES
}

#[test]
fn thirty_calls_at_once_with_idempotency_keys_get_their_large_results_or_429() {
    let (gateway, _) = keyed(30);

    let calls = (0..30).map(|id| {
        let params = json!({ "name": "big", "arguments": { "id": id } });
        plain(&member(&gateway, id), "tools/call", params)
    });
    assert_whole_or_refused(calls, has_the_result);

    assert_serves_bob(&gateway);
}

#[test]
fn many_replays_of_one_large_result_at_once_get_it_or_429() {
    let (gateway, upstream) = keyed(1);
    let params = json!({ "name": "big", "arguments": { "id": 1 } });
    let call = plain(&gateway.modern("alice"), "tools/call", params);
    assert_whole_or_refused([call.clone()].into_iter(), has_the_result);

    assert_whole_or_refused(std::iter::repeat_n(call, 50), has_the_result);

    assert_eq!(upstream.calls().len(), 1);
    assert_serves_bob(&gateway);
}

#[test]
fn many_readers_of_one_large_task_result_at_once_get_it_or_429() {
    for (revision, method, accept) in [
        (MODERN, "tasks/get", "application/json"),
        (MODERN, "tasks/get", "text/event-stream"),
        (LEGACY, "tasks/result", "application/json"),
    ] {
        let upstream = Upstream::modern();
        upstream
            .task_tool("build")
            .begin_at(Stage::Done("a".repeat(RESULT_BYTES).into()));
        let gateway = capped(&upstream, |setup| setup);
        let alice = gateway.capable("alice", revision);
        let task = alice.call_as_task("build").task();
        gateway.legacy("alice").poll_until(&task, "completed");

        // A session refuses an id that is in use, so each reader has its own.
        let readers = Vec::from_iter((0..80).map(|_| {
            plain(&gateway.capable("alice", revision), method, task.clone())
                .header("Accept", accept)
        }));
        assert_whole_or_refused(readers.into_iter(), has_the_result);

        assert_serves_bob(&gateway);
        // Alice's share is 128 MiB. Replies that took twice their charge would go over this.
        let peak = Usage::of(gateway.pid()).peak / MIB as u64;
        assert!(peak < 336, "{method} as {accept}: {peak} MiB");
    }
}
