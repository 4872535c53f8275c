//! A call that its upstream asks to have again still runs once for each approval.

use std::sync::atomic::{AtomicBool, Ordering};

use toolward_tests::{Gateway, Kind, MODERN, Upstream, Value, json};

use crate::{approval_id, decide, records, setup};

const NEEDS_APPROVAL: &str =
    "tools: [{match: [shop/refund], approval: {by: {groups: [finance]}, wait: 0s}}]";

/// Answers the first call with `error`, and runs the later ones.
fn refusing_once(kind: Kind, status: u16, error: Value) -> Upstream {
    let has_refused = AtomicBool::new(false);
    Upstream::new(kind).tools(["refund"]).intercept(move |it| {
        let frame = it.json();
        let reply = json!({ "jsonrpc": "2.0", "id": frame["id"], "error": error });
        frame["method"] == "tools/call"
            && !has_refused.swap(true, Ordering::SeqCst)
            && it.respond_json(status, &reply)
    })
}

fn with_one_approval(shop: &Upstream) -> (Gateway, String) {
    let gateway = setup(shop, NEEDS_APPROVAL).start();
    let id = approval_id(&gateway.modern("alice").call("refund", json!({})));
    assert_eq!(decide(&gateway, "fiona", &id, "approve"), 200);
    (gateway, id)
}

#[test]
fn the_retry_after_a_header_mismatch_spends_the_approval() {
    let error = json!({ "code": -32020, "message": "A header is missing" });
    let shop = refusing_once(Kind::Modern, 400, error);
    let (gateway, id) = with_one_approval(&shop);
    let refund = || gateway.modern("alice").call("refund", json!({}));

    assert!(refund().succeeded());

    assert_ne!(approval_id(&refund()), id);
    assert_eq!(shop.calls().len(), 1);
}

#[test]
fn a_call_that_waits_for_a_url_keeps_its_approval_to_itself_and_resumes_once() {
    let asked = json!({ "url": "https://accounts.example/", "message": "Connect" });
    let data = json!({ "elicitations": [asked] });
    let error = json!({ "code": -32042, "message": "Connect first", "data": data });
    let shop = refusing_once(Kind::Legacy, 200, error);
    let (gateway, id) = with_one_approval(&shop);
    let capabilities = json!({ "elicitation": { "url": {} } });
    let alice = gateway.client("alice").capabilities(capabilities);
    let alice = alice.speaking(MODERN);
    let refund = json!({ "name": "refund", "arguments": {} });
    let asked = alice.request("tools/call", refund.clone());
    assert_ne!(approval_id(&alice.call("refund", json!({}))), id);
    let accepted = asked.retry(refund, &json!({ "action": "accept" }));

    assert!(alice.request("tools/call", accepted.clone()).succeeded());

    assert!(!alice.request("tools/call", accepted).succeeded());
    assert_ne!(approval_id(&alice.call("refund", json!({}))), id);
    assert_eq!(shop.calls().len(), 1);
}

#[test]
fn a_call_that_is_put_off_for_a_url_costs_its_rate_and_is_recorded_as_sent() {
    let data =
        json!({ "elicitations": [{ "url": "https://accounts.example/", "message": "Connect" }] });
    let error = json!({ "code": -32042, "message": "Connect first", "data": data });
    let shop = refusing_once(Kind::Legacy, 200, error);
    let gateway = setup(
        &shop,
        "limits: [{name: once, tools: [shop/refund], rate: 1/d}]",
    )
    .start();
    let alice = gateway.legacy("alice");

    assert!(!alice.call("refund", json!({})).succeeded());

    assert_eq!(alice.call("refund", json!({})).category(), "RATE_LIMITED");
    assert_eq!(records(&gateway, "sent", "yes").len(), 1);
}
