//! Sending spans to a collector, whatever state it is in.

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use toolward_tests::http::Server;
use toolward_tests::{Gateway, Setup, Upstream, Value, WAIT_TIMEOUT, each, eventually, json};

use crate::collector::{Collector, SERVER};
use crate::traces::{call_in, last_record, shop, trace};

#[test]
fn a_dead_or_refusing_collector_fails_no_call_and_is_logged_once_until_it_is_back() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    collector.server.stop();
    let gateway = collector.watch(shop(&upstream)).start();
    let alice = gateway.modern("alice");
    let lose_batches = || {
        let failures = || gateway.metric("toolward_trace_failures_total", &[]);
        let before = failures();
        eventually("batches are lost", || {
            assert!(call_in(1, &alice, "shop_search").succeeded());
            failures() > before + 2.0
        });
    };

    lose_batches();
    collector.answer_with(503);
    collector.server.start();
    lose_batches();
    collector.answer_with(200);

    call_in(2, &alice, "shop_search");
    collector.span(SERVER, &trace(2));
    gateway.wait_for_log("the collector takes traces again");
    assert_eq!(
        gateway
            .log()
            .matches("the collector takes no traces")
            .count(),
        1
    );
}

#[test]
fn a_hung_collector_and_a_full_queue_hold_up_neither_calls_nor_the_exit() {
    let (collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    collector.hang();
    let setup = shop(&upstream).env("OTEL_BSP_MAX_QUEUE_SIZE", "2");
    let gateway = collector.watch(setup).start();
    let alice = gateway.modern("alice");

    // Were a full queue waited for, each pair of spans would cost a timeout of the exporter.
    let mut answered = 0;
    eventually("fifty calls are answered", || {
        assert!(alice.call("shop_search", json!({})).succeeded());
        answered += 1;
        answered == 50
    });
    assert!(gateway.stop().success());
}

#[test]
fn queued_spans_are_sent_before_the_exit() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let setup = shop(&upstream).set("telemetry.otlp", collector.server.url(""));
    let gateway = setup.env("OTEL_BSP_SCHEDULE_DELAY", "3600000").start();
    call_in(1, &gateway.modern("alice"), "shop_search");

    assert!(gateway.stop().success());

    assert_eq!(
        collector.span(SERVER, &trace(1))["name"],
        "tools/call search"
    );
}

#[test]
fn a_reload_switches_tracing_on_changes_the_collectors_settings_and_switches_it_off() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let gateway = shop(&upstream).env("OTEL_BSP_SCHEDULE_DELAY", "20").start();
    let alice = gateway.modern("alice");

    for (number, written, path) in [
        (1, "/", "/v1/traces"),
        (2, "/otlp?tenant=a", "/otlp/v1/traces?tenant=a"),
        (3, "/api/v1/traces/", "/api/v1/traces"),
    ] {
        let (token, service) = (format!("Bearer token-{number}"), format!("edge-{number}"));
        let otlp = collector.server.url(written);
        gateway.set(
            "telemetry",
            json!({ "otlp": otlp, "headers": { "Authorization": token }, "service": service }),
        );
        call_in(number, &alice, "shop_search");

        let span = collector.span(SERVER, &trace(number));
        assert_eq!(span["resource"]["service.name"], service);
        let (posted_to, headers) = &collector.latest;
        assert_eq!(posted_to, path);
        assert_eq!(headers.get("Authorization"), Some(token.as_str()));
        assert_eq!(headers.get("Content-Type"), Some("application/x-protobuf"));
    }

    gateway.set("telemetry", Value::Null);
    assert!(alice.call("shop_search", json!({})).succeeded());
    assert!(last_record(&gateway)["traceId"].is_null());
}

#[test]
fn traces_url_is_used_as_it_is_written_and_wins_over_otlp() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let gateway = collector.watch(shop(&upstream)).start();
    let alice = gateway.modern("alice");

    for (number, path) in [(1, "/v2/trace/otlp/?tenant=a"), (2, "/")] {
        gateway.set("telemetry.traces_url", collector.server.url(path));
        call_in(number, &alice, "shop_search");
        collector.span(SERVER, &trace(number));
        assert_eq!(collector.latest.0, path);
        gateway.set("telemetry.otlp", Value::Null);
    }
}

#[test]
fn telemetry_with_no_address_is_refused() {
    let folder = Setup::new().set("telemetry.sample", 1).write();
    let ran = folder.run(&["check"]);
    assert!(ran.stderr.contains("`otlp` or `traces_url`"), "{ran:?}");
}

/// A gateway whose collector answers each post so, once a call has made spans. Gives the posts.
fn refused_with(status: u16, retry_after: &'static str) -> (Gateway, Server, Receiver<Post>) {
    let (tell, told) = channel();
    let collector = Server::http(move |exchange| {
        let _ = tell.send((Instant::now(), exchange.body.clone()));
        exchange.respond(status, &[("Retry-After", retry_after)], "");
    });
    let gateway = shop(&Upstream::modern().tools(["search"]))
        .set("telemetry.otlp", collector.url(""))
        .env("OTEL_BSP_SCHEDULE_DELAY", "20")
        .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
        .start();
    call_in(1, &gateway.modern("alice"), "shop_search");
    (gateway, collector, told)
}

type Post = (Instant, Vec<u8>);

#[test]
fn a_throttled_batch_is_sent_again_and_nothing_is_sent_before_retry_after() {
    each([429, 502, 503, 504], |status| {
        let (gateway, _collector, told) = refused_with(status, "1");
        let posts = [(); 5].map(|()| told.recv_timeout(WAIT_TIMEOUT).unwrap());
        for pair in posts.windows(2) {
            assert!(pair[1].0 - pair[0].0 >= Duration::from_secs(1));
        }
        let is_first_batch = posts.each_ref().map(|(_, body)| *body == posts[0].1);
        assert_eq!(is_first_batch, [true, true, true, true, false]);
        assert!(gateway.metric("toolward_trace_failures_total", &[]) >= 1.0);
    });
}

#[test]
fn a_batch_is_sent_again_only_after_a_status_that_otlp_calls_retryable() {
    each(
        [(400, false), (500, false), (503, true)],
        |(status, again)| {
            let (_gateway, _collector, told) = refused_with(status, "soon");
            let [first, second] = [(); 2].map(|()| told.recv_timeout(WAIT_TIMEOUT).unwrap().1);
            assert_eq!(first == second, again);
        },
    );
}

#[test]
fn a_long_retry_after_holds_back_every_span_and_no_call_or_exit() {
    each(
        ["99999999999999999999", "Fri, 01 Jan 2100 00:00:00 GMT"],
        |retry_after| {
            let (gateway, _collector, told) = refused_with(429, retry_after);
            gateway.wait_for_log("the collector takes no traces");
            assert!(call_in(2, &gateway.modern("alice"), "shop_search").succeeded());
            assert!(gateway.stop().success());
            assert_eq!(told.try_iter().count(), 1);
        },
    );
}
