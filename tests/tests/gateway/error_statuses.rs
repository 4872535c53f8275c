//! What a client is told of an upstream's HTTP error, and who else that error touches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolward_tests::http::Exchange;
use toolward_tests::{
    ALLOW_ALL, Gateway, Kind, MODERN, Reply, Stage, Upstream, Value, eventually, json, pairs,
};

use crate::rig::{each, front};

const OVER_HTTP: [Kind; 3] = [Kind::Legacy, Kind::Modern, Kind::OldSse];
pub const DOWN: &str = "DEPENDENCY_UNAVAILABLE";
const DENIED: &str = "PERMISSION_DENIED";
const INVALID: &str = "INVALID_ARGUMENT";
pub const SAID: &str = "The plan is used up";

/// Answers a call with the status, the headers and the body that its arguments name.
pub fn obliging(kind: Kind) -> Upstream {
    Upstream::new(kind).tools(["answer"]).intercept(|exchange| {
        let frame = exchange.json();
        let wish = &frame["params"]["arguments"];
        let Some(status) = wish["status"].as_u64() else {
            return false;
        };
        let headers = wish["headers"].as_object().into_iter().flatten();
        let headers = Vec::from_iter(headers.map(|(name, it)| (&**name, it.as_str().unwrap())));
        let body = wish["body"].as_str().unwrap_or_default();
        let body = body.replace("ID", &frame["id"].to_string());
        exchange.respond(status as u16, &headers, body)
    })
}

/// A JSON-RPC error for [`obliging`], under the request's id or none.
fn error_body(id: &str, message: &str) -> String {
    let error = json!({ "code": -32000, "message": message, "data": { "plan": "free" } });
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

fn refuse(exchange: &Exchange, status: u16, message: &str) -> bool {
    let body = error_body(&exchange.json()["id"].to_string(), message);
    let headers = [("Retry-After", "7")];
    exchange.respond(status, &headers[..usize::from(status == 429)], body)
}

pub fn answer(gateway: &Gateway, wish: Value) -> Reply {
    gateway.modern("alice").call("up_answer", wish)
}

#[track_caller]
pub fn assert_means(reply: &Reply, category: &str, retryable: bool) {
    let told = (reply.category(), &reply.detail()["retryable"]);
    assert_eq!(told, (category, &json!(retryable)), "{}", reply.raw);
    assert!(
        retryable || !reply.message().contains("Try again"),
        "{}",
        reply.raw
    );
}

#[test]
fn each_status_of_a_call_has_its_category_and_never_passes_for_the_clients_sign_in_or_session() {
    let meanings = [
        (400, INVALID, false, 400),
        (401, DENIED, false, 502),
        (402, DENIED, false, 403),
        (403, DENIED, false, 403),
        (404, "NOT_FOUND", false, 502),
        (405, DOWN, false, 502),
        (408, DOWN, true, 504),
        (409, "CONFLICT", false, 409),
        (413, INVALID, false, 413),
        (415, DOWN, false, 502),
        (418, DOWN, false, 502),
        (422, INVALID, false, 400),
        (425, DOWN, true, 502),
        (429, "RATE_LIMITED", true, 429),
        (500, DOWN, false, 502),
        (503, DOWN, false, 502),
        (504, DOWN, false, 504),
    ];
    each(
        pairs(&OVER_HTTP, &["in_band", "http"]),
        |(kind, refusals)| {
            let gateway = front(&obliging(kind)).set("refusals", refusals).start();
            for (status, category, retryable, over_http) in meanings {
                let headers = json!({ "WWW-Authenticate": "Bearer realm=inner" });
                let reply = answer(&gateway, json!({ "status": status, "headers": headers }));

                assert_means(&reply, category, retryable);
                assert_eq!(reply.detail()["upstreamStatus"], status);
                assert_eq!(
                    reply.status,
                    if refusals == "http" { over_http } else { 200 }
                );
                assert_eq!(reply.headers.get("WWW-Authenticate"), None);
            }
        },
    );
}

#[test]
fn retry_after_is_passed_on_as_seconds_or_as_a_date() {
    let gateway = front(&obliging(Kind::Modern))
        .set("refusals", "http")
        .start();
    let date = |after| json!({ "Retry-After": after, "Date": "Sun, 06 Nov 1994 08:49:37 GMT" });
    let waits = [
        (json!({ "Retry-After": "120" }), Some((120_000, "120"))),
        (json!({ "Retry-After": "1.5" }), Some((1_500, "2"))),
        (date("Sun, 06 Nov 1994 08:50:07 GMT"), Some((30_000, "30"))),
        (date("Sun Nov  6 08:50:07 1994"), Some((30_000, "30"))),
        (date("Sun, 06 Nov 1994 08:00:00 GMT"), Some((1, "1"))),
        (
            json!({ "Retry-After": "9".repeat(40) }),
            Some((2_678_400_000_u64, "2678400")),
        ),
        (json!({ "Retry-After": "-5" }), None),
        (json!({ "Retry-After": "soon" }), None),
        (json!({}), None),
    ];
    for (headers, wait) in waits {
        for (status, body) in [(429, String::new()), (503, error_body("ID", SAID))] {
            let wish = json!({ "status": status, "headers": headers, "body": body });
            let reply = answer(&gateway, wish);
            let told = reply.detail()["retryAfterMs"].as_u64();
            assert_eq!(
                told.zip(reply.headers.get("Retry-After")),
                wait,
                "{headers}"
            );
        }
    }
}

#[test]
fn a_json_rpc_error_keeps_its_text_and_data_under_any_status_and_is_redacted() {
    let redact = r#"redact: [{name: staff, patterns: {staff: "EMP-[0-9]+"}, in: [results]}]"#;
    each(OVER_HTTP, |kind| {
        let policy = format!("{ALLOW_ALL}{redact}");
        let gateway = front(&obliging(kind)).policy(&policy).start();
        let statuses = [400, 401, 403, 404, 413, 422, 429, 500, 503];
        for (status, id) in pairs(&statuses, &["ID", "null"]) {
            let error = error_body(id, &format!("{SAID} by EMP-123456"));
            for body in [format!("event: message\ndata: {error}\n\n"), error] {
                let reply = answer(&gateway, json!({ "status": status, "body": body }));

                assert!(reply.message().contains(SAID), "{}", reply.raw);
                assert!(reply.raw.contains(r#""plan":"free""#), "{}", reply.raw);
                assert!(!reply.raw.contains("EMP-123456"), "{}", reply.raw);
                assert_eq!(reply.detail()["retryable"], status == 429, "{}", reply.raw);
            }
        }
        assert!(!gateway.log().contains(SAID));
    });
}

#[test]
fn a_limited_call_does_not_use_up_its_idempotency_key() {
    let upstream = Upstream::modern().tools(["pay"]);
    let keyed = format!("{ALLOW_ALL}tools: [{{match: [up/pay], idempotency: {{key: args.id}}}}]");
    let gateway = front(&upstream).policy(&keyed).start();
    let pay = || gateway.modern("alice").call("up_pay", json!({ "id": 1 }));
    upstream.intercept(|it| it.json()["method"] == "tools/call" && refuse(it, 429, SAID));
    assert_means(&pay(), "RATE_LIMITED", true);

    upstream.intercept(|_| false);

    assert_eq!(pay().text(), pay().text());
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn an_error_that_quotes_the_gateways_credentials_shows_them_to_nobody() {
    let secrets = ["plain/words+1", "hunter2", "in-the-query", "of-the-config"];
    let quoting = |exchange: &Exchange, status| {
        let quoted = format!(
            "{SAID}: {:?} {} svc:hunter2",
            exchange.headers, exchange.path
        );
        let body = error_body(&exchange.json()["id"].to_string(), &quoted);
        exchange.respond(
            status,
            &[],
            body.replace('/', "\\/").replace("hunt", "\\u0068unt"),
        )
    };
    each(
        pairs(&[200, 400, 401, 500], &["tools/call", "tools/list"]),
        |(status, method)| {
            let upstream = Upstream::modern().tools(["answer"]);
            upstream.intercept(move |it| it.json()["method"] == method && quoting(it, status));
            let headers = json!({
                "X-Api-Key": secrets[0],
                "Authorization": "Basic c3ZjOmh1bnRlcjI=",
                "Cookie": "sid=of-the-config",
            });
            let gateway = front(&upstream)
                .set(
                    "upstreams.up.url",
                    upstream.server.url("/mcp?key=in-the-query"),
                )
                .set("upstreams.up.headers", headers)
                .start();

            let reply = answer(&gateway, json!({}));

            let is_told = reply.message().contains(SAID);
            assert!(
                is_told || (status, method) == (200, "tools/list"),
                "{}",
                reply.raw
            );
            let shown = format!(
                "{} {} {:?}",
                reply.message(),
                gateway.log(),
                gateway.folder.audit()
            );
            for secret in secrets.into_iter().chain(["c3ZjOmh1bnRlcjI"]) {
                assert!(!shown.contains(secret), "{secret} is in {shown}");
            }
        },
    );
}

#[test]
fn a_refused_handshake_or_list_is_told_as_it_is_even_once_the_upstream_is_paused() {
    let meanings = [
        (401, DENIED, false),
        (403, DENIED, false),
        (404, DOWN, false),
        (422, DOWN, false),
        (429, "RATE_LIMITED", true),
        (503, DOWN, true),
    ];
    for (kind, only_lists) in pairs(&OVER_HTTP, &[false, true]) {
        each(meanings, |(status, category, retryable)| {
            let upstream = Upstream::new(kind).tools(["answer"]).intercept(move |it| {
                (!only_lists || it.json()["method"] == "tools/list") && refuse(it, status, SAID)
            });
            let gateway = front(&upstream).start();
            let alice = gateway.legacy("alice");

            for reply in [
                alice.request("tools/list", json!({})),
                answer(&gateway, json!({})),
            ] {
                assert_means(&reply, category, retryable);
                assert!(reply.message().contains(SAID), "{}", reply.raw);
                assert_eq!(reply.detail()["retryAfterMs"] == 7000, status == 429);
            }

            let mut stream = alice.listen();
            upstream.intercept(|_| false);
            eventually("a call works", || {
                alice.call("up_answer", json!({})).succeeded()
            });
            stream.until("notifications/tools/list_changed");
        });
    }
}

#[test]
fn a_long_refusal_of_a_list_keeps_its_category_and_not_its_text() {
    let long = format!("{SAID} {}", "x".repeat(4096));
    let upstream = Upstream::modern().tools(["answer"]);
    let upstream =
        upstream.intercept(move |it| it.json()["method"] == "tools/list" && refuse(it, 403, &long));

    let reply = front(&upstream)
        .start()
        .modern("alice")
        .request("tools/list", json!({}));

    assert_means(&reply, DENIED, false);
    assert!(!reply.raw.contains(SAID), "{}", reply.raw);
}

#[test]
fn a_paused_upstream_still_says_why_it_refuses() {
    let upstream = Upstream::legacy().tools(["answer"]);
    let gateway = front(&upstream).start();
    gateway.modern("alice").tools();
    let tried = Arc::new(AtomicUsize::new(0));
    let counted = tried.clone();
    upstream.intercept(move |exchange| {
        counted.fetch_add(1, Ordering::SeqCst);
        refuse(exchange, 401, SAID)
    });

    for _ in 0..40 {
        assert_means(&answer(&gateway, json!({})), DENIED, false);
    }

    assert!(tried.load(Ordering::SeqCst) < 40, "it was never paused");
}

#[test]
fn a_read_that_meets_a_server_error_may_be_repeated() {
    let upstream = Upstream::modern().resource("file:///a").intercept(|it| {
        it.json()["method"] == "resources/read" && it.respond(503, &[("Retry-After", "3")], "")
    });
    let reply = front(&upstream).start().modern("alice").read("file:///a");

    assert_means(&reply, DOWN, true);
    assert_eq!(reply.detail()["retryAfterMs"], 3000);
}

#[test]
fn however_one_callers_credential_is_refused_the_others_are_served() {
    for (kind, method) in pairs(&OVER_HTTP, &[None, Some("tools/list")]) {
        each([200, 400, 401, 403, 404, 429, 500], |status| {
            let upstream = Upstream::new(kind).tools(["answer"]).intercept(move |it| {
                let is_good = it.headers.get("X-Token") == Some("good");
                let is_judged = method.is_none_or(|method| it.json()["method"] == method);
                let status = if kind == Kind::OldSse {
                    status.max(400)
                } else {
                    status
                };
                !is_good && is_judged && refuse(it, status, SAID)
            });
            let forwarding =
                front(&upstream).set("upstreams.up.forward_headers", json!(["X-Token"]));
            let gateway = forwarding.start();
            // Each set of capabilities has a connection of its own, so no failure is remembered.
            for n in 0..12 {
                let capabilities = json!({ "experimental": { "n": { "n": n } } });
                let bob = gateway.client("bob").header("X-Token", "bad");
                let bob = bob.capabilities(capabilities).speaking(MODERN);
                assert!(!bob.call("up_answer", json!({})).succeeded());
            }
            assert!(
                !gateway.log().contains("the upstream is down"),
                "{}",
                gateway.log()
            );

            let alice = gateway.modern("alice").header("X-Token", "good");
            assert_eq!(alice.tools(), ["up_answer"]);
            alice.call("up_answer", json!({})).result();
        });
    }
}

#[test]
fn an_upstream_that_limits_new_sessions_goes_on_serving_those_that_it_has() {
    let upstream = Upstream::legacy().tools(["answer"]);
    let gateway = front(&upstream).start();
    let alice = gateway.legacy("alice");
    alice.call("up_answer", json!({})).result();
    upstream.intercept(|it| it.headers.get("Mcp-Session-Id").is_none() && refuse(it, 429, SAID));

    for _ in 0..12 {
        let reply = gateway.legacy("bob").call("up_answer", json!({}));
        assert_means(&reply, "RATE_LIMITED", true);
        alice.call("up_answer", json!({})).result();
    }
}

#[test]
fn a_task_outlasts_a_poll_that_its_upstream_limits() {
    let (upstream, polls) = (Upstream::legacy(), AtomicUsize::new(0));
    upstream
        .task_tool("slow")
        .begin_at(Stage::Done("done".into()));
    upstream.intercept(move |it| {
        it.json()["method"] == "tasks/get"
            && polls.fetch_add(1, Ordering::SeqCst) == 0
            && it.respond(429, &[], "")
    });
    let gateway = front(&upstream).start();
    let alice = gateway.capable("alice", MODERN);

    let task = alice.call_as_task("up_slow").task();

    assert_eq!(
        (&*alice.task_text(&task), upstream.calls().len()),
        ("done", 1)
    );
}

#[test]
fn a_server_that_hangs_up_on_a_bad_credential_goes_on_serving_the_others() {
    each(OVER_HTTP, |kind| {
        let upstream = Upstream::new(kind).tools(["answer"]).intercept(|it| {
            let is_bad = it.headers.get("X-Token") != Some("good");
            is_bad.then(|| it.hang_up()).is_some()
        });
        let forwarding = front(&upstream).set("upstreams.up.forward_headers", json!(["X-Token"]));
        let gateway = forwarding.start();
        for n in 0..12 {
            let capabilities = json!({ "experimental": { "n": { "n": n } } });
            let bob = gateway.client("bob").header("X-Token", "bad");
            let bob = bob.capabilities(capabilities).speaking(MODERN);
            assert!(!bob.call("up_answer", json!({})).succeeded());
        }

        let alice = gateway.modern("alice").header("X-Token", "good");

        alice.call("up_answer", json!({})).result();
    });
}

#[test]
fn a_json_rpc_error_to_a_handshake_or_a_list_keeps_its_text_and_invites_no_retry() {
    let kinds = [Kind::Legacy, Kind::OldSse, Kind::Stdio];
    each(
        pairs(&kinds, &["initialize", "tools/list"]),
        |(kind, method)| {
            let upstream = Upstream::new(kind).on(method, |call| call.fail(-32001, SAID));
            let gateway = front(&upstream).start();
            let alice = gateway.modern("alice");

            for reply in [
                alice.request("tools/list", json!({})),
                alice.call("up_echo", json!({})),
            ] {
                assert_means(&reply, DOWN, false);
                assert!(reply.message().ends_with(SAID), "{}", reply.raw);
                assert!(!reply.raw.contains("HTTP") && !reply.raw.contains("upstreamStatus"));
            }
            let shown = gateway.admin("GET", "/api/mcp/upstreams").send().json();
            assert_eq!(shown["upstreams"][0]["status"], "down");
            assert!(
                shown["upstreams"][0]["error"]
                    .as_str()
                    .unwrap()
                    .contains(SAID)
            );
        },
    );
}

#[test]
fn a_403_that_names_a_wait_is_not_called_hopeless() {
    let gateway = front(&obliging(Kind::Modern)).start();
    let reply = answer(
        &gateway,
        json!({ "status": 403, "headers": { "Retry-After": "60" } }),
    );
    assert_eq!(reply.detail()["retryAfterMs"], 60_000);
    assert!(
        reply
            .message()
            .ends_with("Check before repeating the request."),
        "{}",
        reply.raw
    );
}
