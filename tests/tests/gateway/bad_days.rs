//! Upstreams that are slow, down, restarted or half gone. A call runs at most once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use toolward_tests::{Call, Frames, Gate, Kind, Setup, Upstream, eventually, json};

use crate::rig::{ERAS, Named, across_eras, assert_unavailable, each, front, watched};

/// The one test that needs real time to pass. Its name sorts first, so the others run beside it.
#[test]
fn a_35_second_call_arrives_while_comments_keep_silent_streams_open() {
    let upstreams = [Kind::Legacy, Kind::OldSse, Kind::Stdio].map(|kind| {
        Upstream::new(kind).on_tool("slow", |call| {
            std::thread::sleep(Duration::from_secs(35));
            call.reply_text("at last");
        })
    });
    let setup = upstreams
        .iter()
        .enumerate()
        .fold(Setup::new(), |setup, (n, up)| {
            setup.upstream(&format!("up{n}"), up)
        });
    let gateway = setup.set("bounds.read_timeout", "5s").start();

    let clients = ERAS.map(|revision| gateway.client("alice").speaking(revision));
    let calls = clients.iter().flat_map(|client| {
        ["up0_slow", "up1_slow", "up2_slow"].map(|tool| {
            client
                .post(&client.frame("tools/call", watched(tool)))
                .start()
                .unwrap()
        })
    });
    let calls: Vec<_> = calls.collect();
    for mut stream in clients.each_ref().map(|client| client.listen()) {
        while !stream.response.event().unwrap().unwrap().is_comment {}
    }
    for call in calls {
        let response = call
            .read_timeout(Duration::from_secs(90))
            .response()
            .unwrap();
        assert_eq!(Frames::from(response).reply().text(), "at last");
    }
}

#[test]
fn a_restarted_upstream_gets_a_new_session_and_runs_the_call_once() {
    let refusals = [
        (404, ""),
        (
            404,
            r#"{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Session not found"}}"#,
        ),
        (
            400,
            r#"{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#,
        ),
        (
            400,
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: Server not initialized"}}"#,
        ),
        (400, "Bad Request: No valid session ID provided"),
    ];
    each(
        refusals
            .into_iter()
            .flat_map(|refusal| ERAS.map(|revision| (revision, refusal))),
        |(revision, (status, body))| {
            let upstream = Upstream::legacy().tools(["echo"]);
            let gateway = front(&upstream).start();
            let alice = gateway.client("alice").speaking(revision);
            alice.call("up_echo", json!({ "n": 1 })).result();
            let forgotten: Vec<_> = upstream
                .frames()
                .iter()
                .filter_map(|received| received.session.clone())
                .collect();
            upstream.intercept(move |exchange| {
                let stale = forgotten
                    .iter()
                    .any(|session| exchange.headers.get("Mcp-Session-Id") == Some(session));
                stale && exchange.respond(status, &[("Content-Type", "application/json")], body)
            });

            each([2, 3, 4], |n| {
                assert_eq!(
                    alice.call("up_echo", json!({ "n": n })).text(),
                    format!(r#"{{"n":{n}}}"#)
                )
            });

            let calls = upstream.calls();
            assert_eq!(calls.len(), 4);
            assert!(
                calls[1..]
                    .iter()
                    .all(|call| call.session == calls[1].session),
                "one new session serves them all"
            );
        },
    );
}

#[test]
fn an_upstream_that_refuses_hangs_or_is_missing_costs_the_others_nothing_and_appears_when_back() {
    each(
        ["refuses", "hangs", "hangs as a child", "is missing"],
        |fault| {
            let healthy = Upstream::legacy().tools(["echo"]);
            let sick = Upstream::new(if fault.contains("child") || fault == "is missing" {
                Kind::Stdio
            } else {
                Kind::Legacy
            })
            .tools(["echo"]);
            let mended = Gate::default();
            let gate = mended.clone();
            let mut config = sick.config();
            match fault {
                "refuses" => sick.server.stop(),
                "is missing" => config["command"] = json!("./later"),
                _ => drop(sick.on("initialize", move |call| {
                    if gate.is_open() {
                        call.answer_plainly()
                    } else if fault == "hangs" {
                        call.hang()
                    } else {
                        // A child has a minute to start, so this one is put out of its misery.
                        gate.wait();
                        call.hang_up()
                    }
                })),
            }
            let gateway = Setup::new()
                .upstream("healthy", &healthy)
                .set("upstreams.sickly", config)
                .start();
            let alice = gateway.legacy("alice");

            assert_eq!(alice.tools(), ["healthy_echo"]);
            alice.call("healthy_echo", json!({})).result();
            gateway.wait_for_log("sickly");
            assert!(
                gateway
                    .metrics()
                    .contains(r#"toolward_upstream_up{upstream="sickly"} 0"#)
            );
            let mut stream = alice.listen();

            match fault {
                "refuses" => sick.server.start(),
                "is missing" => std::os::unix::fs::symlink(
                    sick.config()["command"].as_str().unwrap(),
                    gateway.folder.path("later"),
                )
                .unwrap(),
                _ => mended.open(),
            }
            stream.until("notifications/tools/list_changed");
            assert_eq!(alice.tools(), ["healthy_echo", "sickly_echo"]);
            assert_eq!(
                gateway.metric("toolward_upstream_up", &[("upstream", "sickly")]),
                1.0
            );
        },
    );
}

#[test]
fn calls_fail_while_an_upstream_is_down_and_work_when_it_is_back() {
    across_eras(|kind, revision| {
        let upstream = Upstream::new(kind).tools(["echo"]);
        let gateway = front(&upstream).start();
        let alice = gateway.client("alice").speaking(revision);
        alice.call("up_echo", json!({})).result();

        upstream.server.stop();
        upstream.forget_sessions();
        for _ in 0..3 {
            assert_unavailable(&alice.call("up_echo", json!({})));
        }
        upstream.server.start();

        eventually("a call works", || {
            alice.call("up_echo", json!({})).succeeded()
        });
    });
}

#[test]
fn a_call_that_may_have_run_is_never_sent_again_to_any_replica() {
    let failures: [Named<fn(&Call)>; 6] = [
        ("hangs up", |call| call.hang_up()),
        ("half a head", |call| {
            _ = call.http().write(b"HTTP/1.1 200 OK\r\nContent-")
        }),
        ("half an event", |call| _ = call.write("data: {\"jsonrpc\"")),
        ("500", |call| {
            _ = call.http().respond(500, &[], "Traceback at /srv/app.py")
        }),
        ("503", |call| {
            _ = call.http().respond(503, &[("Retry-After", "0")], "")
        }),
        ("202", |call| _ = call.http().respond(202, &[], "")),
    ];
    each(
        failures
            .into_iter()
            .flat_map(|failure| [(Kind::Legacy, failure), (Kind::Modern, failure)]),
        |(kind, (_, fail))| {
            let replicas =
                [(); 2].map(|()| Upstream::new(kind).tools(["echo"]).on_tool("pay", fail));
            let urls = replicas
                .each_ref()
                .map(|replica| replica.server.url("/mcp"));
            let gateway = Setup::new()
                .set("upstreams.up.url", json!(urls))
                // After a 202, a session's reply may yet come on its stream.
                .set("upstreams.up.timeout", "5s")
                .start();
            let alice = gateway.legacy("alice");
            // So that the call goes out on a pooled connection, where a retry is most tempting.
            for _ in 0..2 {
                alice.call("up_echo", json!({})).result();
            }

            let reply = alice.call("up_pay", json!({}));

            assert_unavailable(&reply);
            assert!(
                reply.detail()["retryable"] == false && !reply.raw.contains("/srv"),
                "{}",
                reply.raw
            );
            assert_eq!(
                replicas
                    .iter()
                    .flat_map(Upstream::calls)
                    .filter(|call| call.name() == "pay")
                    .count(),
                1
            );
        },
    );
}

#[test]
fn a_tools_own_error_with_status_400_or_404_is_not_taken_for_a_lost_session() {
    const MESSAGE: &str = "Charged, but the checkout session has expired";
    each([400, 404], |status| {
        let upstream = Upstream::legacy().on_tool("pay", move |call| {
            let error = json!({ "code": -32602, "message": MESSAGE });
            let frame = json!({ "jsonrpc": "2.0", "id": call.id(), "error": error });
            call.http().respond_json(status, &frame);
        });
        let gateway = front(&upstream).start();

        let reply = gateway.legacy("alice").call("up_pay", json!({}));

        assert_eq!(upstream.calls().len(), 1);
        assert_eq!((reply.status, reply.message()), (200, MESSAGE));
    });
}

#[test]
fn replicas_share_the_load_keep_their_sessions_and_cover_for_a_dead_one() {
    each([Kind::Legacy, Kind::Modern], |kind| {
        let replicas = ["0", "1"]
            .map(|name| Upstream::new(kind).on_tool("who", move |call| call.reply_text(name)));
        let urls = replicas
            .each_ref()
            .map(|replica| replica.server.url("/mcp"));
        let gateway = Setup::new().set("upstreams.up.url", json!(urls)).start();
        let clients: Vec<_> = (0..8).map(|_| gateway.legacy("alice")).collect();

        for client in &clients {
            let served_by = [(); 3].map(|()| client.call("up_who", json!({})).text().to_owned());
            assert!(
                kind.is_modern() || served_by.iter().all(|name| *name == served_by[0]),
                "{served_by:?}"
            );
        }
        assert!(replicas.iter().all(|replica| !replica.calls().is_empty()));

        replicas[0].server.stop();
        for client in &clients {
            assert_eq!(client.call("up_who", json!({})).text(), "1");
        }
    });
}

#[test]
fn a_breaker_spares_a_failing_upstream_and_closes_by_itself() {
    let upstream = Upstream::modern().tools(["echo"]);
    let gateway = front(&upstream).start();
    let alice = gateway.modern("alice");
    alice.call("up_echo", json!({})).result();
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    upstream.intercept(move |exchange| {
        counted.fetch_add(1, Ordering::SeqCst);
        exchange.respond(503, &[], "")
    });

    for _ in 0..100 {
        assert_unavailable(&alice.call("up_echo", json!({})));
    }

    assert!(
        attempts.load(Ordering::SeqCst) < 50,
        "{attempts:?} of 100 calls were tried"
    );
    upstream.intercept(|_| false);
    eventually("a call works", || {
        alice.call("up_echo", json!({})).succeeded()
    });
}

#[test]
fn one_callers_failing_calls_do_not_open_the_breaker_on_everybody() {
    let upstream = Upstream::modern()
        .tools(["echo"])
        .on_tool("buggy", |call| _ = call.http().respond(500, &[], ""));
    let gateway = front(&upstream).start();
    for _ in 0..30 {
        assert_unavailable(&gateway.modern("alice").call("up_buggy", json!({})));
    }
    gateway.modern("bob").call("up_echo", json!({})).result();
}

#[test]
fn a_silent_call_times_out_and_is_cancelled_while_progress_buys_time_up_to_max_time() {
    each(Kind::ALL, |kind| {
        let cancelled = Gate::default();
        let gate = cancelled.clone();
        let upstream = Upstream::new(kind)
            .on_tool("silent", move |call| {
                call.wait_for_cancel();
                gate.open();
            })
            .on_tool("busy", |call| {
                for step in 0..call.arguments()["steps"].as_u64().unwrap() {
                    call.progress(step);
                    std::thread::sleep(Duration::from_millis(100));
                }
                call.reply_text("done");
            });
        let gateway = front(&upstream)
            .set("upstreams.up.timeout", "2s")
            .set("upstreams.up.max_time", "5s")
            .start();
        let alice = gateway.legacy("alice");
        alice.tools();

        each(
            [
                ("up_silent", 0, false),
                ("up_busy", 25, true),
                ("up_busy", 100, false),
            ],
            |(tool, steps, succeeds)| {
                let mut params = watched(tool);
                params["arguments"]["steps"] = json!(steps);
                let reply = alice.request("tools/call", params);
                assert_eq!(reply.succeeded(), succeeds, "{}", reply.raw);
            },
        );
        cancelled.wait();
    });
}
