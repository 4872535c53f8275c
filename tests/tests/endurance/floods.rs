//! With the default bounds and 512 MiB, `bob` is served whatever an upstream sends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use toolward_tests::http::Exchange;
use toolward_tests::{Client, Gate, Gateway, LEGACY, Upstream, eventually, json};

use crate::cap::{MIB, assert_serves_bob, capped, reply, start, with_one_mib};

/// So many frames of this size would not fit under the cap.
const MANY: usize = 34;
const LARGE: usize = 16 * MIB;

/// Each has a session of its own at the upstream.
fn sessions(gateway: &Gateway, count: usize) -> Vec<Client> {
    let alice = gateway.client("alice");
    let alice = alice.capabilities(json!({ "sampling": {} }));
    Vec::from_iter((0..count).map(|_| {
        let session = alice.clone().speaking(LEGACY);
        session.call("echo", json!({})).result();
        session
    }))
}

/// Runs `script` on each session's own stream once the gate opens, and counts those that return.
fn on_own_streams(
    gate: &Gate,
    script: impl Fn(&Exchange) + Send + Sync + 'static,
) -> (Upstream, impl Fn() -> usize + 'static) {
    let (gate, ended) = (gate.clone(), Arc::new(AtomicUsize::new(0)));
    let count = ended.clone();
    let upstream = Upstream::legacy().intercept(move |exchange| {
        exchange.method == "GET" && exchange.chunk(": open\n\n") && {
            gate.wait();
            script(exchange);
            ended.fetch_add(1, SeqCst);
            true
        }
    });
    (upstream, move || count.load(SeqCst))
}

/// Its text is put in afterwards, since it may be large.
fn event(frame: serde_json::Value, bytes: usize) -> String {
    format!("data: {frame}\n\n").replace('@', &"a".repeat(bytes))
}

fn log(bytes: usize) -> String {
    let params = json!({ "level": "error", "data": "@" });
    let frame = json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": params });
    event(frame, bytes)
}

#[test]
fn an_upstream_that_streams_for_ever_is_cut_off_at_max_time() {
    let upstream = Upstream::legacy().on_tool("chatter", |call| {
        let token = &call.request.params()["_meta"]["progressToken"];
        let params =
            json!({ "progressToken": token, "progress": 1, "message": "m".repeat(100_000) });
        let notice =
            json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params });
        let notice = notice.to_string();
        while call.send(&notice) {}
    });
    let gateway = capped(&upstream, |setup| {
        (setup.set("upstreams.up.timeout", "6s")).set("upstreams.up.max_time", "6s")
    });
    let alice = gateway.legacy("alice");
    let params = json!({ "name": "chatter", "_meta": { "progressToken": 1 } });

    let mut calls = Vec::from_iter((0..20).map(|_| alice.open("tools/call", params.clone())));
    calls[0].until("notifications/progress");

    assert_serves_bob(&gateway);
    assert!(
        calls[0]
            .reply()
            .message()
            .contains("did not answer in time")
    );
    assert_serves_bob(&gateway);
}

#[test]
fn events_that_never_end_are_cut_off_however_many_there_are() {
    let upstream = Upstream::modern().on_tool("endless", |call| {
        let (piece, _) = (vec![b'a'; 64 << 10], call.write("data: "));
        while call.write(&piece) {}
    });
    let gateway = capped(&upstream, |setup| setup);
    let alice = gateway.modern("alice");

    let calls = Vec::from_iter((0..20).map(|_| start(&alice, "endless")));

    assert_serves_bob(&gateway);
    for call in calls {
        assert!(reply(call).message().contains("bounds.response"));
    }
    assert_serves_bob(&gateway);
}

#[test]
fn bodies_and_events_of_many_lines_that_never_end_are_cut_off_too() {
    let line = format!("data: {}\n", "a".repeat(64 << 10));
    for kind in ["application/json", "text/event-stream"] {
        let line = line.clone();
        let upstream = Upstream::modern().on_tool("endless", move |call| {
            call.http().start_stream(200, &[("Content-Type", kind)]);
            while call.write(&line) {}
        });
        let gateway = capped(&upstream, |setup| setup);
        let alice = gateway.modern("alice");

        for call in Vec::from_iter((0..16).map(|_| start(&alice, "endless"))) {
            assert_eq!(reply(call).category(), "DEPENDENCY_UNAVAILABLE");
        }
        gateway.wait_for_log("is larger than");
        assert_serves_bob(&gateway);
    }
}

#[test]
fn events_that_never_end_are_cut_off_on_the_sessions_own_streams() {
    let gate = Gate::default();
    let (upstream, ended) = on_own_streams(&gate, |stream| {
        let (piece, _) = (vec![b'a'; 64 << 10], stream.chunk("data: "));
        while stream.chunk(&piece) {}
    });
    let gateway = capped(&upstream, |setup| setup);
    let _sessions = sessions(&gateway, 20);

    gate.open();

    assert_serves_bob(&gateway);
    eventually("as many streams are cut off", || ended() >= 20);
    assert_serves_bob(&gateway);
}

#[test]
fn an_event_that_stalls_outside_any_call_gives_its_room_back() {
    let gate = Gate::default();
    let (upstream, ended) = on_own_streams(&gate, |stream| {
        stream.chunk(format!("data: {}", "a".repeat(MIB)));
        stream.hang();
    });
    let gateway = capped(&upstream, |setup| {
        (setup.set("upstreams.up.timeout", "3s")).set("upstreams.up.max_time", "3s")
    });
    let _session = sessions(&gateway, 1);

    gate.open();

    eventually("the gateway hangs up", || ended() > 0);
    assert_serves_bob(&gateway);
}

#[test]
fn what_waits_for_sessions_that_never_listen_stops_at_the_upstreams_share() {
    let message = json!({ "role": "user", "content": { "type": "text", "text": "@" } });
    let params = json!({ "messages": [message], "maxTokens": 1 });
    let question =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "sampling/createMessage", "params": params });
    let ping = json!({ "jsonrpc": "2.0", "id": "last", "method": "ping" });
    for large in [log(LARGE), event(question, LARGE)] {
        let (gate, ping) = (Gate::default(), event(ping.clone(), 0));
        let (upstream, _) = on_own_streams(&gate, move |stream| {
            let _sent = stream.chunk(&large) && stream.chunk(&ping);
            stream.hang();
        });
        let gateway = capped(&upstream, |setup| setup);
        let _sessions = sessions(&gateway, MANY);

        gate.open();

        eventually("each stream has been read to its ping", || {
            let frames = upstream.frames();
            let answers = frames.iter().filter(|seen| seen.frame["id"] == "last");
            answers.count() >= MANY
        });
        assert_serves_bob(&gateway);
    }
}

#[test]
fn notices_that_were_read_are_kept_for_resuming_only_while_there_is_room() {
    let large = log(LARGE);
    let upstream = Upstream::legacy().on_tool("chatter", move |call| {
        call.write(&large);
        call.hang();
    });
    let gateway = capped(&upstream, |setup| setup);
    let alice = gateway.legacy("alice");

    let _open = Vec::from_iter((0..MANY).map(|_| {
        let mut call = alice.open("tools/call", json!({ "name": "chatter" }));
        call.until("notifications/message");
        call
    }));

    assert_serves_bob(&gateway);
    alice.call("echo", json!({})).result();
}

#[test]
fn a_streams_history_leaves_its_caller_room_for_requests() {
    let upstream = Upstream::legacy();
    let gateway = capped(&upstream, with_one_mib);
    let alice = sessions(&gateway, 1).remove(0);
    let mut stream = alice.listen();
    upstream.wait_for_listener(upstream.calls()[0].session.as_deref().unwrap());

    for _ in 0..200 {
        let params = json!({ "level": "error", "data": "a".repeat(3000) });
        upstream.announce("notifications/message", params);
        stream.until("notifications/message");
    }

    alice.call("echo", json!({})).result();
}

#[test]
fn questions_are_put_to_a_client_only_if_there_is_room_for_them_to_wait() {
    let upstream = Upstream::modern().on_tool("ask", |call| {
        let text = "a".repeat(call.arguments()["bytes"].as_u64().unwrap() as usize);
        let message = json!({ "role": "user", "content": { "type": "text", "text": text } });
        let params = json!({ "messages": [message], "maxTokens": 1 });
        let question = json!({ "method": "sampling/createMessage", "params": params });
        call.reply(json!({ "resultType": "input_required", "inputRequests": { "q": question } }));
    });
    let gateway = capped(&upstream, with_one_mib);
    let alice = gateway.modern("alice");
    let alice = alice.capabilities(json!({ "sampling": {} }));
    let ask = |bytes: usize| alice.call("ask", json!({ "bytes": bytes }));

    assert_eq!(ask(100_000).result()["resultType"], "input_required");
    assert_eq!(ask(MIB).category(), "DEPENDENCY_UNAVAILABLE");
    gateway.wait_for_log("no room for its questions (bounds.in_flight)");
}
