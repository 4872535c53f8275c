//! The spans of a call, and the trace context that goes with it.

use toolward_tests::counterparts::{PythonSdk, python};
use toolward_tests::{
    ALLOW_ALL, Client, Gateway, Kind, Program, Reply, Setup, Upstream, Value, json, key_of,
};

use crate::collector::{CLIENT, Collector, SERVER};

const CALLERS_SPAN: &str = "00f067aa0ba902b7";

pub fn trace(number: u32) -> String {
    format!("4bf92f3577b34da6a3ce929d{number:08x}")
}

fn traceparent(number: u32) -> String {
    format!("00-{}-{CALLERS_SPAN}-01", trace(number))
}

pub fn shop(upstream: &Upstream) -> Setup {
    Setup::new().upstream("shop", upstream)
}

pub fn call_in(number: u32, client: &Client, tool: &str) -> Reply {
    let meta = json!({ "traceparent": traceparent(number) });
    client.request("tools/call", json!({ "name": tool, "_meta": meta }))
}

pub fn last_record(gateway: &Gateway) -> Value {
    let mut records = gateway.folder.audit().into_iter();
    records.rfind(|record| record["event"].is_null()).unwrap()
}

fn last_trace(gateway: &Gateway) -> String {
    last_record(gateway)["traceId"].as_str().unwrap().to_owned()
}

#[test]
fn a_clients_trace_goes_through_two_spans_to_every_kind_of_upstream_and_into_the_audit_log() {
    let mut collector = Collector::start();
    for (number, kind) in (1..).zip(Kind::ALL) {
        let upstream = Upstream::new(kind).tools(["search"]);
        let gateway = collector.watch(shop(&upstream)).start();
        let meta =
            json!({ "traceparent": traceparent(number), "tracestate": "rojo=1", "baggage": "a=b" });
        let params = json!({ "name": "shop_search", "_meta": meta });

        let alice = gateway.legacy("alice");
        assert!(alice.request("tools/call", params).succeeded());

        let [server, client] = [SERVER, CLIENT].map(|kind| collector.span(kind, &trace(number)));
        assert_eq!(server["parent"], CALLERS_SPAN);
        assert_eq!(client["parent"], server["id"]);
        let times = [
            &server["start"],
            &client["start"],
            &client["end"],
            &server["end"],
        ];
        assert!(times.map(Value::as_u64).is_sorted(), "{times:?}");

        let received = &upstream.calls()[0];
        let passed_on = format!("00-{}-{}-01", trace(number), client["id"].as_str().unwrap());
        let meta = &received.params()["_meta"];
        assert_eq!(meta["traceparent"], passed_on, "{kind:?}");
        assert_eq!([&meta["tracestate"], &meta["baggage"]], ["rojo=1", "a=b"]);
        let (header, transport) = match kind.is_child() {
            true => (None, "pipe"),
            false => (Some(passed_on.as_str()), "tcp"),
        };
        assert_eq!(received.headers.get("traceparent"), header, "{kind:?}");
        assert_eq!(client["attributes"]["network.transport"], transport);
        assert_eq!(last_trace(&gateway), trace(number));
    }
}

#[test]
fn spans_are_named_and_described_as_the_conventions_for_mcp_say() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let gateway = collector.watch(shop(&upstream)).start();
    let alice = gateway.legacy("alice");
    let request = json!({ "jsonrpc": "2.0", "id": "request-7", "method": "tools/call", "params": {
        "name": "shop_search", "arguments": { "for": "private words" }, "_meta": { "traceparent": traceparent(1) },
    }});
    assert!(alice.post(&request).reply().succeeded());

    let [server, client] = [SERVER, CLIENT].map(|kind| collector.span(kind, &trace(1)));
    let record = last_record(&gateway);
    assert_eq!([&server["name"], &client["name"]], ["tools/call search"; 2]);
    assert_eq!([&server["failed"], &client["failed"]], [false; 2]);
    assert_eq!(
        server["attributes"],
        json!({
            "mcp.method.name": "tools/call",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "search",
            "jsonrpc.request.id": "request-7",
            "mcp.protocol.version": "2025-11-25",
            "mcp.session.id": record["sessionId"],
            "network.transport": "tcp",
            "network.protocol.name": "http",
            "client.address": "127.0.0.1",
            "toolward.upstream": "shop",
            "toolward.decision": "allow",
            "toolward.rule": "everything",
            "toolward.request.id": record["requestId"],
        })
    );
    assert_ne!(record["sessionId"].as_str(), alice.session());
    assert_eq!(
        client["attributes"],
        json!({
            "mcp.method.name": "tools/call",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "search",
            "jsonrpc.request.id": upstream.calls()[0].frame["id"].to_string(),
            "mcp.protocol.version": "2026-07-28",
            "network.transport": "tcp",
            "network.protocol.name": "http",
            "server.address": "127.0.0.1",
            "server.port": upstream.server.address.port(),
            "toolward.upstream": "shop",
        })
    );
    assert_eq!(server["resource"]["service.name"], "toolward");
}

#[test]
fn the_official_sdks_own_spans_join_the_gateways_on_both_sides() {
    let script = || python(PythonSdk::Mcp2, "python/traced_mcp2.py");
    let (mut collector, upstream) = (Collector::start(), Program::start(script().arg("server")));
    let config = json!({ "url": upstream.read_line("the server's URL"), "prefix": "" });
    let gateway = collector
        .watch(Setup::new().set("upstreams.traced", config))
        .start();

    let caller = Program::start(script().args([gateway.url("/mcp"), key_of("alice")]));
    let seen: Value = caller.read_line("the call's ids").parse().unwrap();

    let trace = seen["client"][0].as_str().unwrap();
    let client = collector.span(CLIENT, trace);
    assert_eq!(seen["server's parent"], json!([trace, client["id"]]));
    let server = collector.span(SERVER, trace);
    assert_eq!(server["parent"], seen["client"][1]);
}

#[test]
fn the_header_is_the_parent_unless_meta_names_one_and_then_it_is_a_link() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let forwarded = json!(["traceparent", "tracestate"]);
    let setup = shop(&upstream).set("upstreams.shop.forward_headers", forwarded);
    let gateway = collector.watch(setup).start();
    let header = format!("00-{}-b7ad6b7169203331-01", trace(1));
    let alice = gateway.modern("alice").header("traceparent", &header);

    let with_state = alice.clone().header("tracestate", "congo=t61");
    assert!(with_state.call("shop_search", json!({})).succeeded());
    assert!(call_in(2, &alice, "shop_search").succeeded());

    let [first, second] = [1, 2].map(|number| collector.span(SERVER, &trace(number)));
    assert_eq!(
        json!([first["parent"], first["links"]]),
        json!(["b7ad6b7169203331", []])
    );
    assert_eq!(
        json!([second["parent"], second["links"]]),
        json!([CALLERS_SPAN, ["b7ad6b7169203331"]])
    );
    let received = &upstream.calls()[0];
    assert_eq!(received.params()["_meta"]["tracestate"], "congo=t61");
    let parents = received
        .headers
        .0
        .iter()
        .filter(|(name, _)| name.eq_ignore_ascii_case("traceparent"));
    let parents: Vec<_> = parents.map(|(_, value)| value.as_str()).collect();
    assert_eq!(parents, [&received.params()["_meta"]["traceparent"]]);
}

#[test]
fn a_request_with_no_valid_parent_starts_a_trace() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let gateway = collector.watch(shop(&upstream)).start();
    let alice = gateway.modern("alice");
    for parent in [
        json!(null),
        json!(7),
        json!(format!("00-abc-{CALLERS_SPAN}-01")),
        json!(format!("00-{}-{CALLERS_SPAN}-01", "0".repeat(32))),
        json!(format!("ff-{}-{CALLERS_SPAN}-01", trace(1))),
        json!(traceparent(1).to_uppercase()),
        json!(format!(
            "01-{}-{CALLERS_SPAN}-01{}",
            trace(1),
            "-".repeat(100_000)
        )),
    ] {
        let meta = json!({ "traceparent": parent, "tracestate": "stale=1" });
        let params = json!({ "name": "shop_search", "_meta": meta });
        assert!(alice.request("tools/call", params).succeeded());

        let started = last_trace(&gateway);
        assert_eq!(
            collector.span(SERVER, &started)["parent"],
            "",
            "{parent:.80}"
        );
        let received = upstream.calls().pop().unwrap();
        let meta = &received.params()["_meta"];
        assert!(meta["traceparent"].as_str().unwrap().contains(&started));
        assert!(meta["tracestate"].is_null());
    }
}

#[test]
fn failures_are_marked_on_the_side_where_they_happen() {
    let upstream = Upstream::modern()
        .tools(["refund"])
        .on_tool("sulk", |call| {
            call.reply(json!({ "content": [], "isError": true }))
        })
        .on_tool("break", |call| call.fail(-32000, "private words"))
        .on_tool("stall", |call| call.hang());
    let policy = format!(
        "{ALLOW_ALL}  - {{name: no-refunds, deny: {{tools: [shop/refund]}}}}
tools: [{{match: [shop/stall], timeout: 50ms}}]"
    );
    let mut collector = Collector::start();
    let gateway = collector.watch(shop(&upstream).policy(&policy)).start();
    let alice = gateway.modern("alice");

    for (number, tool, served, called) in [
        (1, "shop_refund", "-32602", None),
        (2, "shop_sulk", "tool_error", Some("tool_error")),
        (3, "shop_break", "-32000", Some("-32000")),
        (4, "shop_stall", "tool_error", Some("timeout")),
    ] {
        assert!(!call_in(number, &alice, tool).succeeded());
        for (kind, error) in [(SERVER, Some(served)), (CLIENT, called)] {
            let Some(error) = error else { continue };
            let span = collector.span(kind, &trace(number));
            assert_eq!(span["failed"], true, "{span}");
            assert_eq!(span["attributes"]["error.type"], error, "{span}");
            let code = error.starts_with('-').then_some(error);
            assert_eq!(
                span["attributes"]["rpc.response.status_code"].as_str(),
                code
            );
        }
    }
    let refused = collector.span(SERVER, &trace(1));
    assert_eq!(refused["attributes"]["toolward.decision"], "deny");
    assert_eq!(
        collector.spans.len(),
        7,
        "a refused call has no client span"
    );
    assert!(!json!(collector.spans).to_string().contains("private words"));
}

#[test]
fn a_cancelled_call_ends_both_of_its_spans() {
    let upstream = Upstream::modern().on_tool("stall", |call| call.hang());
    let mut collector = Collector::start();
    let gateway = collector.watch(shop(&upstream)).start();
    let alice = gateway
        .modern("alice")
        .header("traceparent", &traceparent(1));

    let call = alice.frame("tools/call", json!({ "name": "shop_stall" }));
    let connection = alice.post(&call).start().unwrap();
    upstream.wait_for("tools/call");
    drop(connection);

    for kind in [SERVER, CLIENT] {
        let span = collector.span(kind, &trace(1));
        assert_eq!(span["attributes"]["error.type"], "cancelled");
    }
}

#[test]
fn a_spans_name_holds_nothing_made_up_and_its_texts_are_masked_and_short() {
    let upstream = Upstream::modern().prompt("greet").template("orders://{id}");
    let mut collector = Collector::start();
    let gateway = collector.watch(shop(&upstream)).start();
    let uri = format!(
        "orders://1?token=hunter2222&x={}",
        "long ".repeat(200).replace(' ', "-")
    );

    for (number, subject, method, params, name) in [
        (
            1,
            "alice",
            "tools/call",
            json!({ "name": "invented" }),
            "tools/call",
        ),
        (2, "alice", "invented/method", json!({}), "other"),
        (
            3,
            "alice",
            "resources/read",
            json!({ "uri": uri }),
            "resources/read",
        ),
        (
            4,
            "alice",
            "prompts/get",
            json!({ "name": "shop_greet" }),
            "prompts/get greet",
        ),
        (5, "nobody", "ping", json!({}), "ping"),
    ] {
        let client = gateway.modern(subject);
        client
            .header("traceparent", &traceparent(number))
            .request(method, params);
        assert_eq!(collector.span(SERVER, &trace(number))["name"], name);
    }
    let read = collector.span(SERVER, &trace(3));
    let uri = read["attributes"]["mcp.resource.uri"].as_str().unwrap();
    assert!(uri.starts_with("orders://1") && uri.len() < 300, "{uri}");
    assert!(!json!(collector.spans).to_string().contains("hunter2222"));
}

#[test]
fn sample_governs_new_traces_and_a_clients_trace_keeps_its_own_choice() {
    let (mut collector, upstream) = (Collector::start(), Upstream::modern().tools(["search"]));
    let setup = shop(&upstream).set("telemetry.sample", 0);
    let gateway = collector.watch(setup).start();
    let alice = gateway.modern("alice");

    alice.call("shop_search", json!({}));
    let unsampled = format!("00-{}-{CALLERS_SPAN}-00", trace(1));
    let declining = alice.clone().header("traceparent", &unsampled);
    declining.call("shop_search", json!({}));
    assert_eq!(last_trace(&gateway), trace(1));
    call_in(2, &alice, "shop_search");

    collector.span(SERVER, &trace(2));
    assert!(collector.spans.iter().all(|span| span["trace"] == trace(2)));
    let calls = upstream.calls();
    let flags = calls
        .iter()
        .map(|call| &call.headers.get("traceparent").unwrap()[53..]);
    assert_eq!(flags.collect::<Vec<_>>(), ["00", "00", "01"]);
}

#[test]
fn with_tracing_off_a_clients_trace_is_recorded_and_passed_on_untouched() {
    let upstream = Upstream::modern().tools(["search"]);
    let gateway = shop(&upstream).start();
    let alice = gateway.modern("alice");

    call_in(1, &alice, "shop_search");
    assert_eq!(last_trace(&gateway), trace(1));
    alice.call("shop_search", json!({}));
    assert!(last_record(&gateway)["traceId"].is_null());

    let calls = upstream.calls();
    assert_eq!(calls[0].params()["_meta"]["traceparent"], traceparent(1));
    assert!(!calls[1].raw.contains("traceparent"));
    assert_eq!(calls[1].headers.get("traceparent"), None);
}
