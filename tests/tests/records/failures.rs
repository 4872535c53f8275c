//! The record of a request that the policy allowed and that then failed: why, and whether it was sent.

use toolward_tests::{ALLOW_ALL, Call, Gateway, Kind, Setup, Upstream, Value, each, json, pairs};

use crate::records;

const KINDS: [Kind; 2] = [Kind::Modern, Kind::Legacy];
const DENIALS: &str = "  - {name: no-purging, deny: {tools: [shop/purge]}}
  - {name: no-large-refunds, deny: {tools: [shop/refund]}, when: args.amount > 500}
";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Down {
    SinceTheStart,
    SinceItListed,
}

const OUTAGES: [Down; 2] = [Down::SinceTheStart, Down::SinceItListed];

fn shop(kind: Kind) -> Upstream {
    Upstream::new(kind)
        .tools(["refund", "purge"])
        .prompt("greeting")
        .resource("file:///terms")
}

fn start(shop: &Upstream) -> Gateway {
    Setup::new()
        .upstream("shop", shop)
        .policy(&format!("{ALLOW_ALL}{DENIALS}"))
        .start()
}

fn without_upstream(kind: Kind, down: Down) -> Gateway {
    let shop = shop(kind);
    if down == Down::SinceTheStart {
        shop.server.stop();
        return start(&shop);
    }
    let gateway = start(&shop);
    for field in ["tools", "prompts", "resources"] {
        assert_eq!(
            gateway
                .modern("alice")
                .list(&format!("{field}/list"), field)
                .len(),
            1
        );
    }
    shop.server.stop();
    gateway
}

/// The record of a request that fails.
#[track_caller]
fn failing(gateway: &Gateway, method: &str, params: Value) -> Value {
    let reply = gateway.modern("alice").request(method, params);
    assert!(!reply.succeeded(), "{}", reply.raw);
    records(gateway, "method", method).pop().unwrap()
}

#[track_caller]
fn refund(gateway: &Gateway, amount: u32) -> Value {
    let params = json!({ "name": "shop_refund", "arguments": { "amount": amount } });
    failing(gateway, "tools/call", params)
}

#[track_caller]
fn assert_allowed_and_failed(record: &Value, (field, name): (&str, &str), sent: &str) {
    let told = ["decision", "failed", "upstream", field, "sent"].map(|field| &record[field]);
    assert_eq!(
        json!(told),
        json!(["allow", true, "shop", name, sent]),
        "{record}"
    );
    assert!(
        record["cause"]
            .as_str()
            .is_some_and(|cause| !cause.is_empty()),
        "{record}"
    );
}

#[test]
fn an_allowed_call_whose_upstream_is_down_is_recorded_as_allowed_failed_and_not_sent() {
    each(pairs(&KINDS, &OUTAGES), |(kind, down)| {
        let gateway = without_upstream(kind, down);
        assert_allowed_and_failed(&refund(&gateway, 1), ("toolName", "refund"), "no");
    });
}

#[test]
fn a_prompt_and_a_read_whose_upstream_is_down_are_recorded_as_a_call_is() {
    each(OUTAGES, |down| {
        let gateway = without_upstream(Kind::Modern, down);
        let record = failing(&gateway, "prompts/get", json!({ "name": "shop_greeting" }));
        assert_allowed_and_failed(&record, ("prompt", "greeting"), "no");
        let record = failing(
            &gateway,
            "resources/read",
            json!({ "uri": "shop+file:///terms" }),
        );
        assert_allowed_and_failed(&record, ("resource", "file:///terms"), "no");
    });
}

fn assert_recorded_as_sent(answer: fn(&Call), sent: &str) {
    each(KINDS, |kind| {
        let gateway = start(&shop(kind).on_tool("refund", answer));
        assert_allowed_and_failed(&refund(&gateway, 1), ("toolName", "refund"), sent);
    });
}

#[test]
fn a_call_whose_connection_is_cut_is_recorded_as_perhaps_sent() {
    assert_recorded_as_sent(|call| call.hang_up(), "unknown");
}

#[test]
fn a_call_answered_with_status_400_is_recorded_as_sent() {
    let answer = |call: &Call| {
        _ = call
            .http()
            .respond_json(400, &json!({ "detail": "bad date" }))
    };
    assert_recorded_as_sent(answer, "yes");
}

#[test]
fn a_call_that_the_policy_denies_is_recorded_as_denied_while_its_upstream_is_down() {
    each(OUTAGES, |down| {
        let gateway = without_upstream(Kind::Modern, down);
        let hidden = failing(&gateway, "tools/call", json!({ "name": "shop_purge" }));
        for record in [hidden, refund(&gateway, 900)] {
            assert_eq!(
                (&record["decision"], record.get("failed")),
                (&json!("deny"), None),
                "{record}"
            );
        }
    });
}

#[test]
fn names_made_up_while_an_upstream_is_down_do_not_become_labels_of_metrics() {
    each(OUTAGES, |down| {
        let gateway = without_upstream(Kind::Modern, down);
        for method in ["tools/call", "prompts/get"] {
            failing(&gateway, method, json!({ "name": "shop_invented" }));
        }

        assert_eq!(
            gateway.metric("toolward_requests_total", &[("method", "tools/call")]),
            1.0
        );
        assert!(!gateway.metrics().contains("invented"));
    });
}
