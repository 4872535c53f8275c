//! Requests with no signed-in caller, which must not fill the audit disk or the log.

use toolward_tests::{Gateway, Value, eventually, json};

use crate::{at_once, records, setup, shop};

fn summaries(gateway: &Gateway) -> Vec<Value> {
    records(gateway, "event", "unauthenticated_requests")
}

/// The sum over all summaries of the number at `pointer`.
fn counted(gateway: &Gateway, pointer: &str) -> u64 {
    let summaries = summaries(gateway);
    let counts = summaries.iter().filter_map(|event| event.pointer(pointer));
    counts.filter_map(Value::as_u64).sum()
}

fn recorded(gateway: &Gateway) -> u64 {
    (gateway.folder.audit().len() - summaries(gateway).len()) as u64
}

#[test]
fn five_thousand_wrong_keys_make_a_few_records_and_counts_that_add_up() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let stranger = gateway.stranger().bearer("not-a-key-that-anybody-has");
    at_once(4, || {
        (0..1250).for_each(|_| drop(stranger.request("ping", json!({}))))
    });

    eventually("every request is recorded or counted", || {
        recorded(&gateway) + counted(&gateway, "/count") == 5000
    });
    assert_eq!(recorded(&gateway), 20);
    assert_eq!(counted(&gateway, "/addresses/127.0.0.1"), 4980);
    assert!(gateway.folder.audit().len() < 48 && gateway.log().lines().count() < 48);
    assert_eq!(gateway.metric("toolward_requests_total", &[]), 5000.0);

    gateway.modern("alice").call("search", json!({})).result();
    assert_eq!(records(&gateway, "method", "tools/call").len(), 1);
    gateway.folder.run(&["audit", "verify"]).ok();
}

#[test]
fn every_kind_of_strangers_request_is_counted_and_the_last_counts_are_written_at_exit() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").set("auth.open_handshake", true).start();
    let stranger = gateway.stranger();
    let post = |method| stranger.post(&stranger.frame(method, json!({})));
    let requests = [
        post("tools/list"),
        post("tools/list").bearer("wrong"),
        post("tools/list").header("Origin", "https://elsewhere.example"),
        post("tools/list").header("Host", "elsewhere.example"),
        post("tools/list").body("{"),
        post("ping"),
        gateway.admin("GET", "/api/mcp/stats").bearer("wrong"),
        gateway
            .admin("GET", "/api/mcp/stats")
            .without("Authorization"),
    ];
    for request in requests.iter().cycle().take(800) {
        request.send();
    }
    gateway.stop();

    assert_eq!([recorded(&gateway), counted(&gateway, "/count")], [20, 780]);
    assert!(gateway.log().lines().count() < 48, "{}", gateway.log());
}

#[test]
fn many_addresses_share_one_bound_and_an_ipv6_network_is_one_address() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "")
        .set("trusted_proxies", json!(["127.0.0.1"]))
        .start();
    let ping_from = |address: String| {
        let stranger = gateway.stranger().header("X-Forwarded-For", &address);
        stranger.bearer("wrong").request("ping", json!({}));
    };
    (0..100).for_each(|n| ping_from(format!("2001:db8::{n}")));
    assert_eq!(recorded(&gateway), 20);
    (1..=2000).for_each(|n| ping_from(format!("2001:db8:{n}::1")));
    gateway.stop();

    assert!(recorded(&gateway) < 150 && gateway.log().lines().count() < 150);
    assert_eq!(recorded(&gateway) + counted(&gateway, "/count"), 2100);
    assert_eq!(counted(&gateway, "/addresses/2001:db8::~164"), 80);
    for summary in summaries(&gateway) {
        let counts = summary["addresses"].as_object().unwrap().values();
        assert_eq!(
            summary["count"],
            counts.filter_map(Value::as_u64).sum::<u64>()
        );
        assert!(summary.to_string().len() < 2048);
    }
}
