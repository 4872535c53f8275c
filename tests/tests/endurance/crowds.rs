//! With the default bounds and 512 MiB, `bob` is served whatever `alice` and strangers do.

use std::thread;

use nix::sys::signal::Signal;
use toolward_tests::http::Connection;
use toolward_tests::{
    ALLOW_ALL, Client, Gate, Gateway, Kind, LEGACY, Reply, Upstream, Usage, eventually, json,
};

use crate::cap::{
    MIB, assert_serves_bob, capped, large_result, recorded, reply, start, with_one_mib,
};

/// This many who stop short of the end of a large head, and then as many of a large body.
fn slow_strangers(gateway: &Gateway, each: usize) -> Vec<Connection> {
    let request = gateway.request("POST", "/mcp").body(vec![b' '; 64_000]);
    let padded = request.header("X-Padding", &"p".repeat(60_000));
    let (head, body) = (padded.head(), &padded.body);
    let unfinished = [&head[..head.len() - 2], &[&head, &body[1..]].concat()];
    Vec::from_iter((0..2 * each).map(|turn| {
        let mut connection = Connection::open(gateway.address()).unwrap();
        connection.write(unfinished[turn / each]);
        connection
    }))
}

#[test]
fn of_strangers_who_send_slowly_the_longest_waiting_are_shown_out() {
    let upstream = Upstream::modern();
    let gateway = capped(&upstream, |setup| setup.set("bounds.read_timeout", "10m"));
    let mut crowd = slow_strangers(&gateway, 3000);
    eventually("the crowd has been taken in and thinned", || {
        gateway.request("GET", "/").try_send().is_ok()
            && Usage::of(gateway.pid()).descriptors < 1000
    });

    assert_serves_bob(&gateway);
    let mut refusal = crowd.remove(0).response().unwrap();
    assert_eq!(refusal.status, 408);
    assert!(refusal.text().contains("Too many connections are waiting"));
    assert!(crowd.remove(3000).is_closed_by_server());
}

#[test]
fn a_request_that_has_come_is_served_however_far_a_crowd_puts_the_gateway_behind() {
    for threads in [1, 2] {
        let gateway = capped(&Upstream::modern(), |setup| {
            (setup.set("bounds.read_timeout", "10m")).set("threads", threads)
        });
        let bob = gateway.modern("bob");

        gateway.signal(Signal::SIGSTOP);
        let mut calls = Vec::new();
        let _crowd = Vec::from_iter((0..15).map(|_| {
            calls.push(start(&bob, "echo"));
            slow_strangers(&gateway, 100)
        }));
        gateway.signal(Signal::SIGCONT);

        for call in calls {
            assert!(reply(call).succeeded());
        }
    }
}

#[test]
fn a_head_that_is_too_large_or_too_slow_is_told_so() {
    let upstream = Upstream::modern();
    let gateway = capped(&upstream, |setup| setup.set("bounds.read_timeout", "2s"));
    let large = gateway.request("GET", "/mcp");
    let mut large = large.header("X-Padding", &"p".repeat(200_000)).send();
    assert_eq!(large.status, 431);
    assert!(large.text().contains("64 KiB"));

    let mut slow = Connection::open(gateway.address()).unwrap();
    slow.write(b"\r\n\r\nPOST /mcp HTTP/1.1\r\n");
    let mut slow = slow.response().unwrap();
    assert_eq!(slow.status, 408);
    assert!(slow.text().contains("bounds.read_timeout"));
}

#[test]
fn the_largest_bodies_on_many_connections_get_their_callers_share_and_no_more() {
    let gate = Gate::default();
    let held = gate.clone();
    let upstream = Upstream::modern().on_tool("hold", move |call| {
        held.wait();
        call.reply_text("done");
    });
    let gateway = capped(&upstream, |setup| setup);
    let alice = gateway.modern("alice");
    let arguments = json!({ "text": "a".repeat(8 * MIB - 1024) });
    let frame = alice.frame(
        "tools/call",
        json!({ "name": "hold", "arguments": arguments }),
    );
    let request = alice.post(&frame);
    let (head, refusals) = (request.head(), || {
        gateway.metric("toolward_errors_total", &[("category", "RATE_LIMITED")])
    });
    let send = || {
        let mut connection = Connection::open(gateway.address()).unwrap();
        let _refused = connection.write(&head) && connection.write(&request.body);
        reply(connection)
    };

    let replies = thread::scope(|scope| {
        let crowd = Vec::from_iter((0..80).map(|_| scope.spawn(send)));
        eventually("all are refused or held", || {
            refusals() as usize + upstream.calls().len() == crowd.len()
        });
        assert_serves_bob(&gateway);
        gate.open();
        Vec::from_iter(crowd.into_iter().map(|sender| sender.join().unwrap()))
    });

    let (served, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Reply::succeeded);
    assert!((1..=4).contains(&served.len()), "{}", served.len());
    for reply in refused {
        assert_eq!(
            (reply.status, reply.headers.get("Retry-After")),
            (429, Some("1"))
        );
        assert!(reply.message().contains("bounds.in_flight"));
    }
    assert!(send().succeeded());
}

#[test]
fn small_calls_that_hang_stop_at_their_callers_share_whatever_their_heads_hold() {
    for (padding, share) in [(0, 2900), (60_000, 460)] {
        let upstream = Upstream::modern().on_tool("hang", |call| call.hang());
        let gateway = capped(&upstream, |setup| setup);
        let alice = gateway.modern("alice");
        let alice = alice.header("X-Padding", &"p".repeat(padding));
        let refusals = || gateway.metric("toolward_errors_total", &[("category", "RATE_LIMITED")]);

        let mut calls = Vec::new();
        while refusals() == 0.0 {
            calls.extend((0..100).map(|_| start(&alice, "hang")));
            eventually("each is held or refused", || {
                upstream.calls().len() == calls.len() || refusals() > 0.0
            });
        }

        let held = upstream.calls().len();
        assert!(held.abs_diff(share) < share / 10, "{held}");
        assert_serves_bob(&gateway);
    }
}

#[test]
fn a_burst_past_the_share_waits_and_is_served_whole() {
    let result = large_result(MIB / 2);
    let upstream = Upstream::modern().on_tool("big", move |call| {
        call.reply_raw(&format!(r#"{{"jsonrpc":"2.0","id":{},{result}"#, call.id()));
    });
    let gateway = capped(&upstream, with_one_mib);
    let alice = gateway.modern("alice");
    let calls = Vec::from_iter((0..12).map(|_| start(&alice, "big")));
    thread::scope(|scope| {
        for call in calls {
            scope.spawn(|| assert_eq!(reply(call).text().len(), MIB / 2));
        }
    });
}

#[test]
fn arguments_of_millions_of_values_are_refused_before_they_are_validated() {
    let schema = json!({ "type": "object", "properties": { "list": { "enum": [1] } } });
    let upstream = Upstream::modern().tool(json!({ "name": "pick", "inputSchema": schema }));
    let gateway = capped(&upstream, |setup| setup);
    let alice = gateway.modern("alice");
    let frame = alice.frame(
        "tools/call",
        json!({ "name": "pick", "arguments": { "list": "@" } }),
    );
    let refusal = |items: usize| {
        let list = format!("[{}0]", r#"{"a":0},"#.repeat(items));
        let body = frame.to_string().replace(r#""@""#, &list);
        alice.post(&frame).body(body).reply().message().to_owned()
    };
    assert!(refusal(350_000).contains("more than a million keys and values"));
    assert!(refusal(40_000).contains("don't match the tool's input schema"));
    assert!(refusal(10).contains("`list`"));
    assert_serves_bob(&gateway);
}

#[test]
fn results_for_a_caller_who_never_reads_stop_at_its_share() {
    for (kind, streamed, calls) in [
        (Kind::Modern, false, 40),
        (Kind::Modern, true, 40),
        (Kind::ModernStdio, true, 12),
    ] {
        let result = large_result(16 * MIB);
        let upstream = Upstream::new(kind).on_tool("big", move |call| {
            let frame = format!(r#"{{"jsonrpc":"2.0","id":{},{result}"#, call.id());
            match streamed {
                true => _ = call.send(&frame),
                false => call.reply_raw(&frame),
            }
        });
        // A child's replies can't wait for room, so they need no timeout to be refused.
        let timeout = if kind.is_child() { "10m" } else { "8s" };
        let policy = format!("{ALLOW_ALL}tools: [{{ match: [up/big], timeout: {timeout} }}]");
        let gateway = capped(&upstream, |setup| setup.policy(&policy));
        let alice = gateway.modern("alice");

        let _unread = Vec::from_iter((0..calls).map(|_| start(&alice, "big")));
        eventually("every call has ended", || {
            recorded(&gateway, "big").len() == calls
        });

        assert_serves_bob(&gateway);
        let mut records = recorded(&gateway, "big");
        records.retain(|record| record["category"] != "DEPENDENCY_UNAVAILABLE");
        assert!(records.len() <= 9, "{kind:?} held {}", records.len());
    }
}

#[test]
fn sessions_without_end_push_out_only_their_callers_own() {
    let upstream = Upstream::modern();
    let gateway = capped(&upstream, |setup| setup);
    let (bob, first) = (gateway.legacy("bob"), gateway.legacy("alice"));

    for _ in 0..1100 {
        gateway.client("alice").initialize(LEGACY).result();
    }

    let refusal = first.call("echo", json!({}));
    assert_eq!(refusal.status, 404);
    assert!(refusal.message().contains("Initialize a new one"));
    assert_eq!(gateway.metric("toolward_open_sessions", &[]), 1001.0);
    bob.call("echo", json!({})).result();
    assert_serves_bob(&gateway);
}
#[test]
fn subscriptions_stop_at_their_callers_share_and_leave_room_for_calls() {
    let upstream = Upstream::legacy().template("file:///{name}");
    let gateway = capped(&upstream, with_one_mib);
    let alice = gateway.legacy("alice");
    let uri = |number: usize| json!({ "uri": format!("file:///{number:02000}") });
    let subscribe = |client: &Client, number| client.request("resources/subscribe", uri(number));

    let mut replies = (0..100).map(|number| subscribe(&alice, number));
    let refusal = replies.find(|reply| !reply.succeeded()).unwrap();

    assert!(refusal.message().contains("bounds.in_flight"));
    alice.call("echo", json!({})).result();
    subscribe(&gateway.legacy("bob"), 0).result();
    for number in 0..10 {
        alice.request("resources/unsubscribe", uri(number)).result();
    }
    eventually("the room is given back", || {
        subscribe(&alice, 0).succeeded()
    });
}
