//! An upstream's cookies go back on the session that got them, and on no other.

use std::sync::{Arc, Mutex};

use toolward_tests::{Client, Kind, LEGACY, MODERN, Nginx, Setup, Upstream, eventually, json};

use crate::rig::{ERAS, each, front, text_result};

/// Its tool sets the cookies in its arguments.
fn baker(kind: Kind) -> Upstream {
    Upstream::new(kind).on_tool("set", |call| {
        let cookies = call.arguments()["cookies"].as_array().unwrap().iter();
        let headers = Vec::from_iter(cookies.map(|it| ("Set-Cookie", it.as_str().unwrap())));
        call.http()
            .respond(200, &headers, call.response(text_result("set")));
    })
}

fn set(client: &Client, cookies: &[&str]) {
    let reply = client.call("up_set", json!({ "cookies": cookies }));
    assert_eq!(
        (reply.text(), reply.headers.get("Set-Cookie")),
        ("set", None)
    );
}

/// The `Cookie` header of the client's next call.
fn sent(upstream: &Upstream, client: &Client) -> String {
    set(client, &[]);
    let call = upstream.calls().pop().unwrap();
    call.headers.get("Cookie").unwrap_or_default().to_owned()
}

#[test]
fn every_request_of_a_session_reaches_its_server_behind_a_real_balancer() {
    each(
        [(Kind::Legacy, "/mcp"), (Kind::OldSse, "/sse")],
        |(kind, path)| {
            let requests = Arc::new(Mutex::new(Vec::new()));
            let servers = ["0", "1", "2"].map(|name| {
                let requests = requests.clone();
                let upstream =
                    Upstream::new(kind).on_tool("who", move |call| call.reply_text(name));
                upstream.intercept(move |it| {
                    let is_in_session =
                        it.headers.get("Mcp-Session-Id").is_some() || it.path.contains('?');
                    let seen = (it.method.clone(), it.headers.get("Cookie").is_some());
                    requests
                        .lock()
                        .unwrap()
                        .extend(is_in_session.then_some(seen));
                    false
                })
            });
            let balancer = Nginx::sticky(&servers.each_ref().map(|it| it.server.address));
            let url = format!("http://{}{path}", balancer.address());
            let gateway = Setup::new().set("upstreams.up.url", url).start();

            for _ in 0..8 {
                let alice = gateway.legacy("alice");
                let served_by = [(); 6].map(|()| alice.call("up_who", json!({})).text().to_owned());
                assert!(
                    served_by.iter().all(|name| *name == served_by[0]),
                    "{served_by:?}"
                );
                alice.http("DELETE").send();
            }

            for method in ["GET", "DELETE"]
                .into_iter()
                .filter(|_| kind == Kind::Legacy)
            {
                eventually(method, || {
                    requests.lock().unwrap().iter().any(|it| it.0 == method)
                });
            }
            let requests = requests.lock().unwrap();
            assert!(
                requests.iter().all(|(_, has_cookie)| *has_cookie),
                "{requests:?}"
            );
        },
    );
}

#[test]
fn no_cookie_reaches_another_caller_another_session_or_the_gateways_lists() {
    each([Kind::Legacy, Kind::Modern], |kind| {
        let upstream = baker(kind);
        let gateway = front(&upstream).env("TOOLWARD_LOG", "trace").start();
        let owners = ERAS.map(|revision| gateway.client("alice").speaking(revision));

        for (n, alice) in owners.iter().enumerate() {
            set(alice, &[&format!("who=chocolate-{n}")]);
        }

        for (n, alice) in owners.iter().enumerate() {
            assert_eq!(sent(&upstream, alice), format!("who=chocolate-{n}"));
        }
        for other in [
            gateway.legacy("alice"),
            gateway.legacy("bob"),
            gateway.modern("bob"),
        ] {
            other.list("prompts/list", "prompts");
            assert_eq!(sent(&upstream, &other), "");
        }
        let lists = upstream.received("prompts/list");
        assert!(
            lists
                .iter()
                .all(|list| list.headers.get("Cookie").is_none())
        );
        assert!(!gateway.log().contains("chocolate"));
    });
}

#[test]
fn cookies_are_replaced_expired_scoped_and_joined_with_the_configs() {
    let upstream = baker(Kind::Modern);
    let configured = json!({ "Cookie": "key=fixed; sid=first" });
    let gateway = front(&upstream)
        .set("upstreams.up.headers", configured)
        .start();
    let alice = gateway.modern("alice");
    let steps: [(&[&str], &str); 5] = [
        (
            &["a=1; HttpOnly", "b=\"x%20/y==\"; Path=/mcp"],
            "key=fixed; sid=first; b=\"x%20/y==\"; a=1",
        ),
        (
            &["a=2", "b=; Path=/mcp; Max-Age=0"],
            "key=fixed; sid=first; a=2",
        ),
        (
            &["c=1; Path=/other", "d=1; Domain=example.com", "nonsense"],
            "key=fixed; sid=first; a=2",
        ),
        (
            &["sid=second; Max-Age=99999999999999999999"],
            "key=fixed; a=2; sid=second",
        ),
        (
            &[
                "a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
                "sid=; Max-Age=-1",
            ],
            "key=fixed; sid=first",
        ),
    ];
    for (cookies, expected) in steps {
        set(&alice, cookies);
        assert_eq!(sent(&upstream, &alice), expected);
    }

    set(&alice, &["brief=1; Max-Age=1"]);
    eventually("the cookie expires", || {
        !sent(&upstream, &alice).contains("brief")
    });
}

#[test]
fn each_of_an_upstreams_urls_gets_only_its_own_cookies() {
    let servers = ["0", "1"].map(|name| {
        Upstream::modern().on_tool("set", move |call| {
            let cookie = format!("route={name}");
            let reply = call.response(text_result("set"));
            call.http().respond(200, &[("Set-Cookie", &cookie)], reply);
        })
    });
    let urls = servers.each_ref().map(|it| it.server.url("/mcp"));
    let gateway = Setup::new().set("upstreams.up.url", json!(urls)).start();
    let alice = gateway.modern("alice");

    eventually("both have had calls", || {
        set(&alice, &[]);
        servers.iter().all(|server| server.calls().len() > 1)
    });

    for (n, server) in servers.iter().enumerate() {
        let (calls, own) = (server.calls(), format!("route={n}"));
        assert_eq!(calls[0].headers.get("Cookie"), None);
        assert_eq!(calls[1].headers.get("Cookie"), Some(&*own));
    }
}

#[test]
fn a_flood_of_cookies_is_bounded_and_does_not_push_the_balancers_out() {
    let upstream = baker(Kind::Modern);
    let gateway = front(&upstream).start();
    let alice = gateway.modern("alice");
    set(&alice, &["route=a"]);

    for (round, size) in [1, 1, 1, 1, 3000, 5000].into_iter().enumerate() {
        let flood = [0; 20].map(|_| format!("c{round}{}={}", fastrand::u32(..), "x".repeat(size)));
        for some in flood.chunks(5) {
            set(&alice, &Vec::from_iter(some.iter().map(String::as_str)));
        }
        let header = sent(&upstream, &alice);
        assert!(header.starts_with("route=a; "), "{header:.100}");
        assert!(header.len() <= 8100 && header.split("; ").count() <= 50);
    }
}

#[test]
fn an_error_that_quotes_a_cookie_does_not_show_it() {
    each([200, 403], |status| {
        let upstream = baker(Kind::Modern).on_tool("quote", move |call| {
            let message = format!("Stale: {}", call.request.headers.get("Cookie").unwrap());
            let error = json!({ "code": -32000, "message": message });
            let frame = json!({ "jsonrpc": "2.0", "id": call.id(), "error": error });
            call.http().respond_json(status, &frame);
        });
        let gateway = front(&upstream).start();
        let alice = gateway.modern("alice");
        set(&alice, &["route=chocolate"]);

        let reply = alice.call("up_quote", json!({}));

        assert!(
            reply
                .message()
                .contains("Stale: route=[REDACTED:credential]"),
            "{}",
            reply.raw
        );
    });
}

#[test]
fn outside_a_session_a_cookie_goes_back_only_with_the_forwarded_headers_that_earned_it() {
    let cases = [
        (Kind::Modern, MODERN, ""),
        (Kind::Modern, LEGACY, ""),
        (Kind::Legacy, MODERN, ""),
        // A session outlasts the renewal of a token.
        (Kind::Legacy, LEGACY, "user=ann"),
    ];
    each(cases, |(kind, revision, with_other_token)| {
        let upstream = baker(kind);
        let forwarding = front(&upstream).set("upstreams.up.forward_headers", json!(["X-Token"]));
        let gateway = forwarding.start();
        let alice = gateway
            .client("alice")
            .header("X-Token", "ann")
            .speaking(revision);
        set(&alice, &["user=ann"]);

        let alice = alice.header("X-Token", "ben");
        assert_eq!(sent(&upstream, &alice), with_other_token);
        assert_eq!(sent(&upstream, &alice.header("X-Token", "ann")), "user=ann");
    });
}

#[test]
fn cookies_that_are_words_of_the_mask_or_of_json_rpc_are_masked_once_and_leave_the_error_whole() {
    let upstream = baker(Kind::Modern).on_tool("fail", |call| {
        call.fail(7, "REDACT, creden, message, abcdefghi.")
    });
    let gateway = front(&upstream).start();
    let alice = gateway.modern("alice");
    let cookies = (0..20).map(|n| format!("c{n}={}", ["REDACT", "creden"][n % 2]));
    let cookies = Vec::from_iter(cookies);
    set(&alice, &Vec::from_iter(cookies.iter().map(String::as_str)));
    set(&alice, &["view=message", "a=abcdef", "b=defghi"]);

    let reply = alice.call("up_fail", json!({}));

    let masked = ["[REDACTED:credential]"; 4].join(", ") + ".";
    assert_eq!((reply.code(), reply.message()), (7, &*masked));
}
