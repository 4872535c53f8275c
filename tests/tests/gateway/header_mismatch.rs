//! After -32020 the gateway lists the tools again, and judges the call anew before it retries.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolward_tests::{ALLOW_ALL, Gateway, Reply, Setup, Upstream, Value, json};

use crate::rig::{ERAS, each, front};

fn query(region: Value, is_read_only: bool) -> Value {
    json!({
        "name": "query",
        "inputSchema": { "type": "object", "properties": { "region": region } },
        "annotations": { "readOnlyHint": is_read_only },
    })
}

fn before() -> Upstream {
    Upstream::modern().tool(query(json!({ "type": "string" }), true))
}

fn mirrored() -> Value {
    json!({ "type": "string", "x-mcp-header": "Region" })
}

/// Changes the tool unannounced, and from then on insists on its header. Counts the refusals.
fn update(upstream: &Upstream, tool: Value) -> Arc<AtomicUsize> {
    let refusals = Arc::new(AtomicUsize::new(0));
    let counted = refusals.clone();
    upstream.tool(tool).intercept(move |exchange| {
        let frame = exchange.json();
        let error = json!({ "code": -32020, "message": "Mcp-Param-Region is missing" });
        frame["method"] == "tools/call" && exchange.headers.get("Mcp-Param-Region").is_none() && {
            counted.fetch_add(1, Ordering::SeqCst);
            exchange.respond_json(
                400,
                &json!({ "jsonrpc": "2.0", "id": frame["id"], "error": error }),
            )
        }
    });
    refusals
}

/// A call before the update, and the reply to one after it.
fn call_across(
    upstream: &Upstream,
    gateway: &Gateway,
    revision: &str,
    tool: Value,
) -> (Reply, usize) {
    let alice = gateway.client("alice").speaking(revision);
    alice.call("up_query", json!({ "region": "us" })).result();
    let refusals = update(upstream, tool);
    let reply = alice.call("up_query", json!({ "region": "eu" }));
    (reply, refusals.load(Ordering::SeqCst))
}

#[test]
fn a_call_is_retried_with_the_new_definitions_headers_and_takes_its_key_and_limits_once() {
    let controls = "tools: [{match: [up/query], idempotency: {key: args.region}}]
limits: [{name: calls, tools: [up/query], rate: 2/h}, {name: slots, concurrent: 1}]";
    each(ERAS, |revision| {
        let upstream = before();
        let gateway = front(&upstream)
            .policy(&format!("{ALLOW_ALL}{controls}"))
            .start();

        let (reply, refusals) = call_across(&upstream, &gateway, revision, query(mirrored(), true));

        assert_eq!((reply.text(), refusals), (r#"{"region":"eu"}"#, 1));
        let calls = upstream.calls();
        assert_eq!(
            (calls.len(), calls[1].headers.get("Mcp-Param-Region")),
            (2, Some("eu"))
        );
    });
}

#[test]
fn a_mismatch_that_a_new_list_does_not_mend_is_retried_only_once() {
    let upstream = before();
    let gateway = front(&upstream).start();

    let (reply, refusals) = call_across(&upstream, &gateway, ERAS[0], query(json!({}), true));

    assert_eq!((refusals, &reply.detail()["retryable"]), (2, &json!(false)));
    assert!(
        reply.message().contains("Mcp-Param-Region is missing"),
        "{}",
        reply.raw
    );
}

#[test]
fn the_new_definition_must_pass_the_schema_the_policy_and_the_pins() {
    let only_reads = "{version: 1, rules: [{name: reads, allow: {tools: [up/*]}, when: tool.annotations.readOnlyHint}]}";
    let mut narrower = mirrored();
    narrower["enum"] = json!(["us"]);
    let cases = [
        ("schema", query(narrower, true)),
        ("policy", query(mirrored(), false)),
        ("pins", query(mirrored(), true)),
    ];
    each(cases, |(control, tool)| {
        let upstream = before();
        let folder = Setup::new()
            .upstream("up", &upstream)
            .policy(only_reads)
            .write();
        if control == "pins" {
            folder.run(&["pin", "--accept"]).ok();
        }
        let gateway = Gateway::start(folder, &["serve"]);

        let (reply, refusals) = call_across(&upstream, &gateway, ERAS[0], tool);

        assert!(!reply.succeeded(), "{}", reply.raw);
        assert_eq!((refusals, upstream.calls().len()), (1, 1));
        assert_eq!(gateway.folder.audit().last().unwrap()["decision"], "deny");
    });
}

#[test]
fn a_legacy_tool_that_fails_with_a_code_of_the_modern_revision_runs_once() {
    each([-32020, -32022], |code| {
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = runs.clone();
        let upstream = Upstream::legacy().on_tool("pay", move |call| {
            counted.fetch_add(1, Ordering::SeqCst);
            let error = json!({ "code": code, "message": "The card was declined" });
            let reply = json!({ "jsonrpc": "2.0", "id": call.id(), "error": error });
            call.http().respond_json(400, &reply);
        });
        let gateway = front(&upstream).start();

        let reply = gateway.legacy("alice").call("up_pay", json!({}));

        assert_eq!(runs.load(Ordering::SeqCst), 1);
        assert_eq!(reply.detail()["retryable"], false, "{}", reply.raw);
    });
}
