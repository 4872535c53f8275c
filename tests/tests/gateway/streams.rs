//! Event streams that break, stall or outlast their credential.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolward_tests::{Client, Frames, Gate, Kind, Upstream, eventually, json, key_of};

use crate::rig::{ERAS, each, front, watched};

fn resume(client: &Client, last_event_id: &str) -> Frames {
    client
        .http("GET")
        .header("Accept", "text/event-stream")
        .header("Last-Event-ID", last_event_id)
        .send()
        .into()
}

#[test]
fn a_dropped_stream_is_no_cancellation_and_resumes_after_the_last_event_for_its_owner_only() {
    each([Kind::Legacy, Kind::Modern, Kind::Stdio], |kind| {
        let dropped = Gate::default();
        let gate = dropped.clone();
        let upstream = Upstream::new(kind).on_tool("work", move |call| {
            call.progress(1);
            gate.wait();
            call.progress(2);
            call.reply_text("done");
        });
        let gateway = front(&upstream).start();
        let alice = gateway.legacy("alice");
        let mut frames = alice.open("tools/call", watched("up_work"));
        frames.frame();
        let last = frames.last_event_id.take().unwrap();
        drop(frames);
        dropped.open();
        eventually("the call has ended", || {
            gateway
                .folder
                .audit()
                .iter()
                .any(|record| record["toolName"] == "work" && record["ahead"] != true)
        });

        assert_eq!(
            resume(&alice.clone().bearer(&key_of("bob")), &last)
                .response
                .status,
            404
        );
        let bob = gateway.legacy("bob");
        let mut stolen = resume(&bob, &last);
        bob.http("DELETE").send();
        assert!(!stolen.response.text().contains("done"));

        let mut resumed = resume(&alice, &last);
        assert_eq!(resumed.frame()["params"]["progress"], 2);
        assert_eq!(resumed.reply().text(), "done");
        assert_eq!(upstream.calls().len(), 1);
    });
}

#[test]
fn a_change_while_the_get_stream_was_down_is_told_when_it_is_back() {
    let upstream = Upstream::legacy().tools(["secret"]).prompt("p");
    let gateway = front(&upstream).start();
    let alice = gateway.legacy("alice");
    alice.tools();
    let mut stream = alice.listen();
    gateway.set_policy(crate::rig::NO_SECRETS);
    stream.until("notifications/tools/list_changed");
    let last = stream.last_event_id.take().unwrap_or_default();
    drop(stream);

    gateway.set_policy(toolward_tests::ALLOW_ALL);

    resume(&alice, &last).until("notifications/tools/list_changed");
}

#[test]
fn a_reader_that_stops_holds_back_its_upstream_and_then_loses_nothing() {
    // Far more than the sockets on the way can hold.
    const EVENTS: usize = 1000;
    const EVENT_SIZE: usize = 64 << 10;
    each(ERAS, |revision| {
        let written = Arc::new(AtomicUsize::new(0));
        let count = written.clone();
        let upstream = Upstream::legacy()
            .tools(["echo"])
            .on_tool("flood", move |call| {
                let (token, padding) = (
                    &call.request.params()["_meta"]["progressToken"],
                    "x".repeat(EVENT_SIZE),
                );
                for n in 0..EVENTS {
                    let params = format!(
                        r#"{{"progressToken":{token},"progress":{n},"message":"{padding}"}}"#
                    );
                    call.send(&format!(
                        r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#
                    ));
                    count.fetch_add(1, Ordering::SeqCst);
                }
                call.reply_text("done");
            });
        let gateway = front(&upstream).start();
        let mut frames = gateway
            .client("alice")
            .speaking(revision)
            .open("tools/call", watched("up_flood"));

        let bob = gateway.legacy("bob");
        eventually("the upstream stalls", || {
            let before = written.load(Ordering::SeqCst);
            (0..50).all(|_| bob.call("up_echo", json!({})).succeeded())
                && written.load(Ordering::SeqCst) == before
        });
        assert!(written.load(Ordering::SeqCst) < EVENTS);

        for n in 0..EVENTS {
            assert!(
                frames
                    .try_raw()
                    .unwrap()
                    .unwrap()
                    .contains(&format!(r#""progress":{n},"#))
            );
        }
        assert_eq!(frames.reply().text(), "done");
    });
}

#[test]
fn a_reader_that_stops_does_not_hold_up_others_on_a_shared_child() {
    let flooded = Gate::default();
    let gate = flooded.clone();
    let upstream = Upstream::stdio()
        .tools(["echo"])
        .on_tool("flood", move |call| {
            let (token, padding) = (
                &call.request.params()["_meta"]["progressToken"],
                "x".repeat(32 << 10),
            );
            for n in 0..600 {
                let params =
                    format!(r#"{{"progressToken":{token},"progress":{n},"message":"{padding}"}}"#);
                call.send(&format!(
                    r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#
                ));
            }
            gate.open();
        });
    let gateway = front(&upstream).set("upstreams.up.shared", true).start();
    let _unread = gateway
        .legacy("alice")
        .open("tools/call", watched("up_flood"));

    flooded.wait();

    gateway.legacy("bob").call("up_echo", json!({})).result();
}

#[test]
fn a_stream_ends_when_its_key_is_revoked() {
    each(ERAS, |revision| {
        let upstream = Upstream::legacy().tools(["echo"]);
        let gateway = front(&upstream).start();
        let mut stream = gateway.client("alice").speaking(revision).listen();

        gateway.set(
            "auth.keys",
            json!([{ "subject": "bob", "key": key_of("bob") }]),
        );

        while stream.try_raw().unwrap().is_some() {}
        assert_eq!(
            gateway.client("alice").call("up_echo", json!({})).status,
            401
        );
    });
}

#[test]
fn a_call_in_flight_outlasts_a_reload_and_a_graceful_stop() {
    each([Kind::Legacy, Kind::Stdio], |kind| {
        let finish = Gate::default();
        let gate = finish.clone();
        let upstream = Upstream::new(kind).on_tool("work", move |call| {
            call.progress(1);
            gate.wait();
            call.reply_text("done");
        });
        let gateway = front(&upstream).start();
        let alice = gateway.legacy("alice");
        let mut idle = alice.listen();
        let mut frames = alice.open("tools/call", watched("up_work"));

        gateway.set("upstreams.up.timeout", "5m");
        gateway.signal(toolward_tests::Signal::SIGTERM);
        while idle.try_raw().unwrap().is_some() {}
        finish.open();

        assert_eq!(frames.reply().text(), "done");
        assert!(toolward_tests::wait_for("the gateway exits", || gateway.exit_status()).success());
    });
}
