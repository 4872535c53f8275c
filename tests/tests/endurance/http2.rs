//! The crowds again, over TLS and HTTP/2.

use std::collections::BTreeMap;

use toolward_tests::counterparts::node;
use toolward_tests::http::Connection;
use toolward_tests::{
    ALLOW_ALL, Authority, Gateway, Program, Upstream, Usage, Value, eventually, json, key_of,
};

use crate::cap::{MIB, assert_serves_bob, capped, large_result, recorded, start};

struct Secure {
    gateway: Gateway,
    authority: Authority,
    _upstream: Upstream,
}

impl Secure {
    fn new(read_timeout: &str) -> Self {
        let (authority, upstream) = (Authority::default(), Upstream::modern());
        authority.issue("gateway");
        let [cert, key] = ["gateway.pem", "gateway.key"].map(|name| authority.0.path(name));
        let gateway = capped(&upstream, |setup| {
            let setup = setup.set("tls", json!({ "cert": cert, "key": key }));
            setup.set("bounds.read_timeout", read_timeout)
        });
        Self {
            gateway,
            authority,
            _upstream: upstream,
        }
    }

    fn url(&self) -> String {
        format!("https://{}/mcp", self.gateway.address())
    }

    fn crowd(&self, mut crowd: Value) -> Program {
        (crowd["url"], crowd["ca"]) = (json!(self.url()), json!(self.authority.0.path("ca.pem")));
        Program::start(node("typescript/http2-crowd.ts").arg(crowd.to_string()))
    }

    #[track_caller]
    fn assert_serves_bob(&self) {
        let text = "b".repeat(600_000);
        let params = json!({ "name": "echo", "arguments": { "text": text } });
        let call = self.gateway.stranger().frame("tools/call", params);
        self.authority.0.write("call.json", call.to_string());
        let key = format!("X-API-Key: {}", key_of("bob"));
        let arguments = ["--http2", "-H", &key, "--json", "@call.json", &self.url()];
        let reply = self.authority.curl(&arguments).unwrap_or_default();
        assert!(reply.contains(&text), "{reply:.300}{}", self.gateway.log());
    }
}

/// How many of the next `count` requests to end got each status.
fn outcomes(crowd: &Program, count: usize) -> BTreeMap<String, usize> {
    let mut tally = BTreeMap::new();
    for _ in 0..count {
        *tally.entry(crowd.read_line("an outcome")).or_default() += 1;
    }
    tally
}

#[test]
fn of_strangers_who_stall_in_the_tls_handshake_the_longest_waiting_are_shown_out() {
    let secure = Secure::new("10m");
    // A ClientHello of 65,000 bytes, of which three records of 16 KiB come.
    let mut hello = vec![0; 3 << 14];
    hello[..4].copy_from_slice(&[1, 0, 0xfd, 0xe8]);
    let records = hello.chunks(1 << 14);
    let records = Vec::from_iter(records.map(|part| [&[22, 3, 1, 0x40, 0], part].concat()));

    let mut crowd = Vec::from_iter((0..10_000).map(|_| {
        let mut connection = Connection::open(secure.gateway.address()).unwrap();
        connection.write(&records.concat());
        connection
    }));

    assert!(crowd.remove(0).is_closed_by_server());
    eventually("the crowd has been thinned", || {
        Usage::of(secure.gateway.pid()).descriptors < 1000
    });
    secure.assert_serves_bob();
}

#[test]
fn a_tls_handshake_has_read_timeout_to_finish() {
    let secure = Secure::new("1s");
    let silent = Connection::open(secure.gateway.address()).unwrap();
    assert!(silent.is_closed_by_server());
}

#[test]
fn of_strangers_streams_that_send_slowly_the_longest_waiting_are_shown_out() {
    let secure = Secure::new("10m");
    let headers = json!({ "content-length": "64000", "x-padding": "~".repeat(30_000) });
    let crowd = json!({ "connections": 70, "requests": 100, "headers": headers, "sent": 63_999 });

    let crowd = secure.crowd(crowd);

    assert_eq!(outcomes(&crowd, 6500), [("408".into(), 6500)].into());
    secure.assert_serves_bob();
}

#[test]
fn of_idle_connections_the_longest_waiting_are_asked_to_go_away() {
    let secure = Secure::new("10m");
    let headers = json!({ "content-length": "1", "x-api-key": key_of("alice") });
    let crowd = json!({ "connections": 900, "requests": 1, "headers": headers, "sent": 1 });

    let crowd = secure.crowd(crowd);

    let tally = outcomes(&crowd, 950);
    assert_eq!((tally.len(), tally["goaway"] >= 50), (2, true), "{tally:?}");
    secure.assert_serves_bob();
}

#[test]
fn a_gateway_that_stops_asks_its_connections_to_go_away() {
    let secure = Secure::new("10m");
    let headers = json!({ "content-length": "1" });
    let crowd = json!({ "connections": 1, "requests": 1, "headers": headers, "sent": 1 });
    let crowd = secure.crowd(crowd);
    assert_eq!(crowd.read_line("the reply"), "401");

    assert!(secure.gateway.stop().success());

    assert_eq!(crowd.read_line("the GOAWAY"), "goaway");
}

#[test]
fn the_largest_bodies_on_many_streams_are_refused_past_their_callers_share() {
    let secure = Secure::new("10m");
    let headers = json!({
        "content-length": (8 * MIB).to_string(),
        "content-type": "application/json",
        "x-api-key": key_of("alice"),
    });
    let crowd = json!({ "connections": 30, "requests": 100, "headers": headers, "sent": MIB / 4 });

    let crowd = secure.crowd(crowd);

    let mut tally = outcomes(&crowd, 3000 - 4);
    // Connections past the bound on pending ones don't get to wait.
    tally.remove("408");
    assert_eq!(Vec::from_iter(tally.keys()), ["429"]);
    secure.assert_serves_bob();
}

#[test]
fn results_that_wait_for_room_hold_up_no_others_on_an_upstreams_connection() {
    let result = large_result(16 * MIB);
    let upstream = Upstream::modern().on_tool("big", move |call| {
        call.reply_raw(&format!(r#"{{"jsonrpc":"2.0","id":{},{result}"#, call.id()));
    });
    let authority = Authority::default();
    let (_front, settings) = authority.front(&upstream);
    let policy = format!("{ALLOW_ALL}tools: [{{ match: [up/echo], timeout: 10s }}]");
    let gateway = capped(&upstream, |setup| {
        let setup = setup.set("upstreams.up", settings).policy(&policy);
        setup.set("upstreams.up.prefix", "")
    });
    let alice = gateway.modern("alice");

    let _unread = Vec::from_iter((0..14).map(|_| start(&alice, "big")));
    eventually("her share is full", || recorded(&gateway, "big").len() >= 8);

    assert_serves_bob(&gateway);
}
