//! Finding a revision that a fussy upstream takes, and waiting for a slow one.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use toolward_tests::{Call, Gate, Kind, LEGACY, Setup, Upstream, Value, json, pairs};

use crate::rig::{ERAS, Named, each, front};

const OLDER: &str = "2025-06-18";

fn refuse(call: &Call, error: Value) {
    call.send(&json!({ "jsonrpc": "2.0", "id": call.id(), "error": error }).to_string());
}

/// Takes `revision` and no other.
fn fussy(kind: Kind, revision: &'static str, refusal: fn(&Call)) -> Upstream {
    let upstream = Upstream::new(kind).tools(["echo"]).revision(revision);
    upstream.on("initialize", move |call| {
        match call.request.params()["protocolVersion"] == revision {
            true => call.answer_plainly(),
            false => refusal(call),
        }
    })
}

/// The revisions that `initialize` offered, up to the first that was `last`.
fn offers_until(upstream: &Upstream, last: &str) -> Vec<String> {
    let frames = upstream.received("initialize");
    let offers = frames
        .iter()
        .map(|it| it.params()["protocolVersion"].as_str().unwrap());
    offers
        .take_while(|offer| *offer != last)
        .map(str::to_owned)
        .collect()
}

#[track_caller]
fn assert_serves(upstream: &Upstream) {
    let gateway = front(upstream).start();
    for revision in ERAS {
        let alice = gateway.client("alice").speaking(revision);
        assert_eq!(alice.tools(), ["up_echo"]);
        assert_eq!(alice.call("up_echo", json!({})).text(), "{}");
    }
}

#[test]
fn a_server_that_names_its_revision_in_an_error_is_offered_that_one_next() {
    let refusals: [Named<fn(&Call)>; 4] = [
        ("-32022", |call| {
            let data = json!({ "supported": ["2024-11-05", "2025-03-26"], "requested": LEGACY });
            refuse(
                call,
                json!({ "code": -32022, "message": "Unsupported", "data": data }),
            );
        }),
        ("-32602", |call| {
            let data = json!({ "supported": ["2025-03-26"] });
            refuse(
                call,
                json!({ "code": -32602, "message": "Unsupported", "data": data }),
            );
        }),
        ("another field", |call| {
            let data = json!({ "expected": "2025-03-26" });
            refuse(
                call,
                json!({ "code": -32600, "message": "No", "data": data }),
            );
        }),
        ("the message", |call| {
            call.fail(-32603, "Only 2025-03-26 is spoken here")
        }),
    ];
    let kinds = [Kind::Legacy, Kind::OldSse, Kind::Stdio];
    each(pairs(&kinds, &refusals), |(kind, (_, refusal))| {
        let upstream = fussy(kind, "2025-03-26", refusal);
        assert_serves(&upstream);
        assert_eq!(offers_until(&upstream, "2025-03-26"), [LEGACY]);
    });
}

#[test]
fn a_revision_is_read_from_the_body_of_an_http_error_whatever_its_form() {
    let bodies = [
        "Bad Request: Unsupported protocol version (supported versions: 2025-03-26, 2024-11-05)",
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Use 2025-03-26"}}"#,
    ];
    each(pairs(&[400, 422, 500], &bodies), |(status, body)| {
        let upstream = Upstream::legacy().tools(["echo"]);
        upstream.on("initialize", move |call| {
            match call.request.params()["protocolVersion"] == "2025-03-26" {
                true => call.answer_plainly(),
                false => _ = call.http().respond(status, &[], body),
            }
        });
        assert_serves(&upstream);
        assert_eq!(offers_until(&upstream, "2025-03-26"), [LEGACY]);
    });
}

#[test]
fn a_server_that_names_no_revision_is_offered_each_older_one() {
    let plain: fn(&Call) = |call| call.fail(-32602, "Invalid params");
    let status: fn(&Call) = |call| _ = call.http().respond(400, &[], "");
    let cases = [
        (Kind::Legacy, plain),
        (Kind::Legacy, status),
        (Kind::OldSse, plain),
        (Kind::Stdio, plain),
    ];
    each(cases, |(kind, refusal)| {
        let upstream = fussy(kind, "2024-11-05", refusal);
        assert_serves(&upstream);
        assert_eq!(
            offers_until(&upstream, "2024-11-05"),
            [LEGACY, OLDER, "2025-03-26"]
        );
    });
}

#[test]
fn a_child_that_ignores_discovery_or_exits_after_a_refusal_is_offered_its_revision() {
    let exits = fussy(Kind::Stdio, OLDER, |call| {
        call.fail(-32602, "Supported: 2025-06-18");
        call.hang_up();
    });
    let ignores = fussy(Kind::Stdio, OLDER, |call| call.fail(-32602, "No"));
    ignores.on("server/discover", |call| call.hang());
    each(["exits", "ignores"], |name| {
        let upstream = if name == "exits" { &exits } else { &ignores };
        assert_serves(upstream);
        let shared = front(upstream).set("upstreams.up.shared", true).start();
        assert!(
            shared
                .modern("alice")
                .call("up_echo", json!({}))
                .succeeded()
        );
    });
}

#[test]
fn a_server_that_agrees_to_any_revision_and_then_refuses_its_header_is_offered_its_own() {
    assert_serves(&Upstream::legacy().tools(["echo"]).intercept(|exchange| {
        let version = exchange.headers.get("MCP-Protocol-Version");
        version.is_some_and(|version| version != OLDER)
            && exchange.respond(400, &[], "Unsupported version (supported: 2025-06-18)")
    }));
}

#[test]
fn a_server_that_refuses_every_revision_is_reported_in_its_own_words() {
    each([Kind::Legacy, Kind::Stdio], |kind| {
        let upstream = fussy(kind, "none", |call| call.fail(-32603, "No licence"));
        let ran = front(&upstream)
            .write()
            .run(&["check", "--online", "--json"]);
        assert!(
            ran.code == Some(1) && ran.stdout.contains("No licence"),
            "{ran:?}"
        );
    });
}

#[test]
fn a_handshake_that_hangs_ends_at_the_configured_timeout() {
    let upstream = Upstream::legacy().on("initialize", |call| call.hang());
    let setup = front(&upstream).set("upstreams.up.timeout", "1s");
    let ran = setup.write().run(&["check", "--online", "--json"]);
    assert!(ran.stdout.contains("did not answer in time"), "{ran:?}");
    assert_eq!(upstream.received("initialize").len(), 1);
}

#[test]
fn a_slow_replica_is_not_given_up_when_the_next_is_tried() {
    let (is_first, second_asked) = (std::sync::Arc::new(AtomicBool::new(true)), Gate::default());
    let replicas = [(); 2].map(|()| {
        let (is_first, second_asked) = (is_first.clone(), second_asked.clone());
        Upstream::legacy()
            .tools(["echo"])
            .on("initialize", move |call| {
                if is_first.swap(false, SeqCst) {
                    second_asked.wait();
                    return call.answer_plainly();
                }
                second_asked.open();
                call.hang();
            })
    });
    let urls = replicas.each_ref().map(|it| it.server.url("/mcp"));
    let gateway = Setup::new().set("upstreams.up.url", json!(urls)).start();
    assert_eq!(gateway.client("alice").tools(), ["up_echo"]);
}

#[test]
fn a_modern_child_that_is_too_slow_for_the_probe_is_asked_again() {
    let upstream = Upstream::new(Kind::ModernStdio).tools(["echo"]);
    let is_first = AtomicBool::new(true);
    upstream.on("server/discover", move |call| {
        match is_first.swap(false, SeqCst) {
            true => call.hang(),
            false => call.answer_plainly(),
        }
    });
    let gateway = front(&upstream).set("upstreams.up.shared", true).start();
    assert_eq!(gateway.modern("alice").tools(), ["up_echo"]);
    assert_eq!(upstream.children().len(), 1);
}
