//! One caller may be a service that names a user or a tenant in a forwarded header.

use toolward_tests::{Client, Gateway, MODERN, Upstream, json};

use crate::rig::{ERAS, each, front};

/// Lists a tool named after a header that only looks like one for tracing. A call of it gives its session.
fn by_user() -> (Upstream, Gateway) {
    let upstream = Upstream::legacy()
        .on("tools/list", |call| {
            let name = call
                .request
                .headers
                .get("x-web3-trace-user")
                .unwrap_or("nobody");
            let tool = json!({ "name": name, "inputSchema": { "type": "object" } });
            call.reply(json!({ "tools": [tool] }));
        })
        .on("tools/call", |call| {
            call.reply_text(call.request.session.as_deref().unwrap())
        });
    let forwarded = json!(["x-web3-trace-user", "x-request-id", "traceparent"]);
    let setup = front(&upstream).set("upstreams.up.forward_headers", forwarded);
    (upstream, setup.start())
}

fn acting_for(gateway: &Gateway, user: &str) -> Client {
    gateway.client("alice").header("X-Web3-Trace-User", user)
}

#[test]
fn each_value_has_its_own_lists_and_its_own_session() {
    each(ERAS, |revision| {
        let (_upstream, gateway) = by_user();
        let [one, other] = ["carol", "dave"].map(|user| {
            let client = acting_for(&gateway, user).speaking(revision);
            let tool = format!("up_{user}");
            assert_eq!(client.tools(), [tool.as_str()]);
            client.call(&tool, json!({})).text().to_owned()
        });
        assert_ne!(one, other);
    });
}

#[test]
fn a_header_that_is_new_with_each_request_costs_no_list_and_no_session() {
    let (upstream, gateway) = by_user();
    let call = |id: &str| {
        let client = acting_for(&gateway, "carol").header("X-Request-Id", id);
        let reply = client.speaking(MODERN).call("up_carol", json!({}));
        reply.text().to_owned()
    };

    assert_eq!(call("1"), call("2"));

    let lists = upstream.received("tools/list");
    let carols = lists
        .iter()
        .filter(|it| it.headers.get("x-web3-trace-user").is_some());
    assert_eq!(carols.count(), 1);
}
