//! Progress, cancellation, logging and subscriptions, across the eras.

use toolward_tests::{Client, Frames, Gate, Kind, Upstream, Value, eventually, json};

use crate::rig::{ERAS, NO_SECRETS, across_eras, assert_never_saw, each, front, watched};

const UPDATED: &str = "notifications/resources/updated";
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[test]
fn progress_arrives_at_once_under_the_clients_own_token() {
    across_eras(|kind, revision| {
        let seen = Gate::default();
        let gate = seen.clone();
        let upstream = Upstream::new(kind).on_tool("work", move |call| {
            call.notify(
                "notifications/progress",
                json!({ "progressToken": "nobody's", "progress": 9 }),
            );
            call.progress(1);
            gate.wait();
            call.reply_text("done");
        });
        let gateway = front(&upstream).start();

        let mut frames = gateway
            .client("alice")
            .speaking(revision)
            .open("tools/call", watched("up_work"));

        assert_eq!(frames.response.headers.get("X-Accel-Buffering"), Some("no"));
        assert_eq!(
            frames.frame()["params"],
            json!({ "progressToken": "mine", "progress": 1 })
        );
        seen.open();
        assert_eq!(frames.reply().text(), "done");
        assert_eq!(frames.try_raw().unwrap(), None);
    });
}

#[test]
fn a_cancellation_reaches_the_upstream_in_its_own_form_and_is_audited() {
    let cases = Kind::ALL.into_iter().flat_map(|kind| {
        ERAS.into_iter()
            .flat_map(move |era| [(kind, era, true), (kind, era, false)])
    });
    each(cases, |(kind, revision, has_begun_to_answer)| {
        let cancelled = Gate::default();
        let gate = cancelled.clone();
        let upstream = Upstream::new(kind)
            .tools(["echo"])
            .on_tool("work", move |call| {
                if has_begun_to_answer {
                    call.progress(1);
                }
                call.wait_for_cancel();
                gate.open();
            });
        let gateway = front(&upstream).start();
        let alice = gateway.client("alice").speaking(revision);
        let frame = alice.frame("tools/call", watched("up_work"));
        let connection = alice.post(&frame).start().unwrap();
        upstream.wait_for("tools/call");

        if alice.is_modern() {
            drop(connection);
        } else {
            assert_eq!(
                alice
                    .notify(
                        "notifications/cancelled",
                        json!({ "requestId": frame["id"] })
                    )
                    .status,
                202
            );
        }

        cancelled.wait();
        eventually("the call is audited", || {
            gateway
                .folder
                .audit()
                .iter()
                .any(|record| record["toolName"] == "work" && record["ahead"] != true)
        });
        alice.call("up_echo", json!({})).result();
    });
}

#[test]
fn a_client_cannot_cancel_anothers_call_on_a_shared_child() {
    let finish = Gate::default();
    let gate = finish.clone();
    let upstream = Upstream::stdio()
        .tools(["echo"])
        .on_tool("work", move |call| {
            call.progress(1);
            gate.wait();
            call.reply_text("done");
        });
    let gateway = front(&upstream).set("upstreams.up.shared", true).start();
    let mut frames = gateway
        .legacy("alice")
        .open("tools/call", watched("up_work"));
    frames.frame();

    for other in [
        gateway.legacy("bob"),
        gateway.client("bob"),
        gateway.legacy("alice"),
    ] {
        for id in (0..5)
            .map(Value::from)
            .chain([upstream.calls()[0].frame["id"].clone()])
        {
            other.notify("notifications/cancelled", json!({ "requestId": id }));
        }
        other.call("up_echo", json!({})).result();
    }

    finish.open();
    assert_eq!(frames.reply().text(), "done");
    assert!(upstream.received("notifications/cancelled").is_empty());
}

#[test]
fn log_messages_reach_a_client_from_the_level_that_it_asked_for() {
    const LEVEL: &str = "io.modelcontextprotocol/logLevel";
    across_eras(|kind, revision| {
        let upstream = Upstream::new(kind).on_tool("work", move |call| {
            if !kind.is_modern() || call.request.params()["_meta"].get(LEVEL).is_some() {
                for level in ["debug", "warning", "error"] {
                    call.notify(
                        "notifications/message",
                        json!({ "level": level, "data": level }),
                    );
                }
            }
            call.reply_text("done");
        });
        let gateway = front(&upstream).start();
        let alice = gateway.client("alice").speaking(revision);
        let mut params = json!({ "name": "up_work" });
        if alice.is_modern() {
            assert!(
                alice
                    .request("tools/call", params.clone())
                    .before
                    .is_empty(),
                "it asked for no logs"
            );
            params["_meta"] = json!({ LEVEL: "warning" });
        } else {
            alice
                .request("logging/setLevel", json!({ "level": "warning" }))
                .result();
        }

        let reply = alice.request("tools/call", params);

        let logged: Vec<_> = reply
            .before
            .iter()
            .map(|notice| &notice["params"]["data"])
            .collect();
        assert_eq!(logged, ["warning", "error"]);
    });
}

/// Subscribes to as many of `uris` as the gateway agrees to, which it returns.
fn subscribe(client: &Client, uris: &[&str]) -> (Frames, Value) {
    if !client.is_modern() {
        let agreed = uris.iter().filter(|uri| {
            client
                .request("resources/subscribe", json!({ "uri": uri }))
                .succeeded()
        });
        return (client.listen(), agreed.copied().collect());
    }
    let mut frames = client.open(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": uris } }),
    );
    let agreed = frames.frame()["params"]["notifications"]["resourceSubscriptions"].clone();
    (frames, agreed)
}

#[test]
fn a_subscriber_hears_of_its_resources_and_of_no_others() {
    across_eras(|kind, revision| {
        let upstream = Upstream::new(kind)
            .resource("file:///a")
            .resource("file:///secret");
        let gateway = front(&upstream).policy(NO_SECRETS).start();
        let alice = gateway.client("alice").speaking(revision);

        let (mut stream, agreed) = subscribe(&alice, &["file:///a", "file:///secret"]);

        assert_eq!(agreed, json!(["file:///a"]));
        if !kind.is_modern() {
            let session = upstream
                .wait_for("resources/subscribe")
                .session
                .clone()
                .unwrap();
            upstream.wait_for_listener(&session);
            upstream.announce(UPDATED, json!({ "uri": "file:///secret" }));
        }
        upstream.announce(UPDATED, json!({ "uri": "file:///a" }));
        let notice = stream.until(UPDATED);
        assert_eq!(notice["params"]["uri"], "file:///a");
        assert_eq!(
            notice["params"]["_meta"][SUBSCRIPTION],
            if alice.is_modern() {
                json!(1)
            } else {
                Value::Null
            }
        );
        assert_never_saw(&upstream, "secret");
    });
}

#[test]
fn on_a_shared_child_a_subscription_lasts_until_its_last_subscriber_leaves() {
    let upstream = Upstream::stdio()
        .tools(["echo"])
        .resource("file:///a")
        .resource("file:///b");
    let gateway = front(&upstream).set("upstreams.up.shared", true).start();
    let (alice, bob) = (gateway.legacy("alice"), gateway.legacy("bob"));
    let (mut alices, _) = subscribe(&alice, &["file:///a", "file:///b"]);
    let (mut bobs, _) = subscribe(&bob, &["file:///a"]);

    alice
        .request("resources/unsubscribe", json!({ "uri": "file:///a" }))
        .result();
    alice.call("up_echo", json!({})).result();
    assert!(upstream.received("resources/unsubscribe").is_empty());
    for uri in ["file:///a", "file:///b"] {
        upstream.announce(UPDATED, json!({ "uri": uri }));
    }
    assert_eq!(bobs.until(UPDATED)["params"]["uri"], "file:///a");
    assert_eq!(alices.until(UPDATED)["params"]["uri"], "file:///b");

    bob.http("DELETE").send();
    assert_eq!(
        upstream.wait_for("resources/unsubscribe").params()["uri"],
        "file:///a"
    );
}

#[test]
fn a_subscription_is_made_again_when_the_upstream_comes_back() {
    each(Kind::ALL, |kind| {
        let upstream = Upstream::new(kind).resource("file:///a");
        let gateway = front(&upstream).start();
        let _stream = subscribe(&gateway.legacy("alice"), &["file:///a"]);
        let subscriptions = || {
            upstream
                .frames()
                .iter()
                .filter(|received| received.raw.contains("file:///a"))
                .count()
        };
        eventually("the upstream has the subscription", || subscriptions() > 0);
        let before = subscriptions();

        upstream.server.stop();
        upstream.forget_sessions();
        upstream.server.start();

        eventually("the upstream has it again", || subscriptions() > before);
    });
}

#[test]
fn a_subscriber_stops_hearing_of_a_resource_that_a_reload_denies() {
    each(ERAS, |revision| {
        let upstream = Upstream::stdio()
            .resource("file:///a")
            .resource("file:///secret");
        let gateway = front(&upstream).start();
        let (mut stream, _) = subscribe(
            &gateway.client("alice").speaking(revision),
            &["file:///a", "file:///secret"],
        );
        eventually("both are subscribed to", || {
            upstream.received("resources/subscribe").len() == 2
        });

        gateway.set_policy(NO_SECRETS);
        for uri in ["file:///secret", "file:///a"] {
            upstream.announce(UPDATED, json!({ "uri": uri }));
        }

        assert_eq!(stream.until(UPDATED)["params"]["uri"], "file:///a");
    });
}

#[test]
fn an_update_to_a_part_of_a_resource_is_judged_by_its_own_uri() {
    let upstream = Upstream::stdio().resource("file:///");
    let gateway = front(&upstream).policy(NO_SECRETS).start();
    let (mut stream, _) = subscribe(&gateway.legacy("alice"), &["file:///"]);

    for uri in ["file:///secret-plans", "file:///lunch"] {
        upstream.announce(UPDATED, json!({ "uri": uri }));
    }

    assert_eq!(stream.until(UPDATED)["params"]["uri"], "file:///lunch");
}

#[test]
fn a_modern_listener_gets_only_the_kinds_of_change_that_it_asked_for() {
    let upstream = Upstream::legacy().tools(["secret"]).prompt("secret");
    let gateway = front(&upstream).start();
    let alice = gateway.modern("alice");
    alice.tools();
    let mut frame = alice.frame(
        "subscriptions/listen",
        json!({ "notifications": { "promptsListChanged": true } }),
    );
    frame["id"] = json!("watch");
    let mut stream = Frames::from(alice.post(&frame).send());
    let meta = json!({ SUBSCRIPTION: "watch" });
    assert_eq!(
        stream.frame()["params"],
        json!({ "_meta": meta, "notifications": { "promptsListChanged": true } })
    );

    gateway.set_policy(NO_SECRETS);

    let notice = stream.frame();
    assert_eq!(
        (&notice["method"], &notice["params"]["_meta"]),
        (&json!("notifications/prompts/list_changed"), &meta)
    );
    gateway.stop();
    assert_eq!(
        *stream.reply().result(),
        json!({ "resultType": "complete", "_meta": meta })
    );
}
