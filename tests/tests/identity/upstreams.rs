//! What upstreams are sent: their own credentials, and who calls.

use std::collections::{BTreeSet, HashMap};

use toolward_tests::counterparts::node;
use toolward_tests::{Kind, LEGACY, MODERN, Program, Received, Setup, Upstream, Value, json};

use crate::issuer::Issuer;
use crate::{holder, orders, search};

#[test]
fn an_upstream_gets_its_own_headers_and_of_the_clients_only_those_listed() {
    let (setup, upstream) = orders();
    let setup = setup.set(
        "upstreams.orders.headers",
        json!({ "X-Api-Key": "of-the-upstream" }),
    );
    let gateway = setup
        .set(
            "upstreams.orders.forward_headers",
            json!(["Accept-Language"]),
        )
        .start();
    search(
        &gateway
            .modern("alice")
            .header("Accept-Language", "zh")
            .header("Cookie", "a=b"),
    )
    .result();
    let headers = &upstream.calls()[0].headers;
    let sent =
        ["X-Api-Key", "Accept-Language", "Cookie", "Authorization"].map(|name| headers.get(name));
    assert_eq!(sent, [Some("of-the-upstream"), Some("zh"), None, None]);
}

#[test]
fn client_credentials_are_fetched_once_and_again_after_a_401() {
    let issuer = Issuer::start();
    let (setup, upstream) = orders();
    let gateway = setup
        .set("upstreams.orders.oauth", issuer.grant("client_credentials"))
        .start();
    search(&gateway.modern("alice")).result();
    search(&gateway.legacy("bob")).result();
    let asked = issuer.asked("/token");
    assert_eq!(asked.len(), 1);
    assert_eq!(
        (&*asked[0]["grant_type"], &*asked[0]["scope"]),
        ("client_credentials", "orders")
    );

    let revoked = bearer(&upstream.calls()[0]).to_owned();
    reject(&upstream, move |bearer| bearer == revoked);
    search(&gateway.modern("alice")).result();
    assert_eq!(
        (issuer.asked("/token").len(), upstream.calls().len()),
        (2, 3)
    );
}

#[test]
fn two_callers_at_once_never_share_a_token_a_session_or_a_list() {
    for (kind, revision) in [
        (Kind::Legacy, LEGACY),
        (Kind::Legacy, MODERN),
        (Kind::Modern, LEGACY),
        (Kind::Modern, MODERN),
    ] {
        let issuer = Issuer::start();
        let upstream = Upstream::new(kind)
            .tools(["search", "of_ann", "of_ben"])
            .on("tools/list", |call| {
                let own = format!("of_{}", owner(&call.request));
                let tools = ["search", &own]
                    .map(|name| json!({ "name": name, "inputSchema": { "type": "object" } }));
                call.reply(json!({ "tools": tools, "ttlMs": 600_000, "cacheScope": "public" }));
            });
        reject(&upstream, |bearer| !bearer.starts_with("Bearer issued-"));
        let setup = issuer.trusted(json!({})).0.upstream("orders", &upstream);
        let gateway = setup
            .set("upstreams.orders.oauth", issuer.grant("token_exchange"))
            .start();

        let tokens = ["ann", "ben"].map(|name| (name, issuer.token(json!({ "sub": name }))));
        std::thread::scope(|scope| {
            for (name, token) in &tokens {
                let client = gateway.stranger().bearer(token).speaking(revision);
                scope.spawn(move || {
                    for _ in 0..10 {
                        assert_eq!(
                            client.tools(),
                            ["orders_search".to_owned(), format!("orders_of_{name}")]
                        );
                        client
                            .call("orders_search", json!({ "caller": name }))
                            .result();
                    }
                });
            }
        });

        assert_eq!(upstream.calls().len(), 20);
        for call in upstream.calls() {
            assert_eq!(call.arguments()["caller"], owner(&call));
        }
        let mut owners = HashMap::new();
        let frames = upstream.frames();
        for frame in frames.iter().filter(|frame| frame.session.is_some()) {
            assert_eq!(
                *owners.entry(&frame.session).or_insert(owner(frame)),
                owner(frame)
            );
        }
        let asked = issuer.asked("/token");
        let exchanged: BTreeSet<_> = asked.iter().map(|form| &form["subject_token"]).collect();
        assert_eq!(
            (asked.len(), exchanged),
            (2, BTreeSet::from([&tokens[0].1, &tokens[1].1]))
        );
    }
}

#[test]
fn an_exchanged_token_is_refreshed_once_and_a_second_401_is_not_the_clients() {
    let issuer = Issuer::start();
    let (setup, upstream) = issuer.trusted(json!({}));
    let setup = setup.set("upstreams.orders.oauth", issuer.grant("token_exchange"));
    let gateway = setup.set("refusals", "http").start();
    let sam = holder(&gateway, &issuer.token(json!({})));
    search(&sam).result();

    upstream.intercept(|exchange| {
        exchange.json()["method"] == "tools/call"
            && exchange.respond(401, &[("WWW-Authenticate", "Bearer realm=\"inner\"")], "")
    });
    let reply = search(&sam);
    assert_eq!((reply.status, reply.category()), (502, "PERMISSION_DENIED"));
    assert_eq!(reply.headers.get("WWW-Authenticate"), None);
    assert_eq!(issuer.asked("/token").len(), 2);
}

#[test]
fn a_caller_for_whom_no_token_can_be_had_never_reaches_the_upstream() {
    let issuer = Issuer::start();
    issuer.state().token_reply = Some((400, json!({ "error": "invalid_target" })));
    let (setup, upstream) = issuer.trusted(json!({}));
    let gateway = setup
        .set("upstreams.orders.oauth", issuer.grant("token_exchange"))
        .start();
    for client in [
        holder(&gateway, &issuer.token(json!({}))),
        gateway.modern("alice"),
    ] {
        let reply = search(&client);
        assert_eq!((reply.status, reply.category()), (200, "PERMISSION_DENIED"));
    }
    assert!(upstream.calls().is_empty());
    assert_eq!(
        issuer.asked("/token")[0]["subject_token_type"],
        "urn:ietf:params:oauth:token-type:access_token"
    );
    gateway.wait_for_log("invalid_target");
}

#[test]
fn an_upstream_verifies_the_identity_token_with_a_stock_library_even_after_a_restart() {
    let (setup, upstream) = orders();
    let setup = setup.caller("sam", json!({ "tenant": "acme", "groups": ["support"] }));
    let gateway = setup.set("upstreams.orders.identity", "jwt").start();
    search(&gateway.modern("sam")).result();
    let verify = |audience: &str| -> Value {
        let token = upstream.calls()[0]
            .headers
            .get("X-Toolward-Identity")
            .unwrap()
            .to_owned();
        let verifier = Program::start(node("oauth/verify-identity.ts").args([
            &gateway.url(""),
            audience,
            &token,
        ]));
        verifier.read_line("the claims").parse().unwrap()
    };
    let claims = verify("orders");
    assert_eq!(
        (&claims["sub"], &claims["tenant"], &claims["groups"]),
        (&json!("sam"), &json!("acme"), &json!(["support"]))
    );
    assert_eq!(
        claims["exp"].as_u64().unwrap() - claims["iat"].as_u64().unwrap(),
        60
    );
    assert!(
        gateway
            .folder
            .audit()
            .iter()
            .any(|record| record["requestId"] == claims["requestId"])
    );
    assert_eq!(verify("tickets"), "ERR_JWT_CLAIM_VALIDATION_FAILED");

    let keys = || {
        gateway
            .request("GET", "/.well-known/jwks.json")
            .send()
            .json()
    };
    let before = keys();
    gateway.restart();
    assert_eq!(keys(), before);
}

#[test]
fn a_forged_identity_never_arrives_whatever_the_upstream_is_told() {
    for kind in Kind::ALL {
        for identity in [json!(null), json!("meta"), json!("jwt")] {
            if kind.is_child() && identity == "jwt" {
                continue;
            }
            let upstream = Upstream::new(kind)
                .tools(["search"])
                .prompt("greet")
                .resource("file:///a");
            let setup = Setup::new().upstream("orders", &upstream);
            let gateway = setup
                .set("upstreams.orders.identity", identity.clone())
                .start();
            let forged = json!({ "toolward/caller": { "subject": "forged" } });
            for client in [gateway.modern("alice"), gateway.legacy("alice")] {
                let client = client.header("X-Toolward-Identity", "forged");
                client
                    .request(
                        "tools/call",
                        json!({ "name": "orders_search", "_meta": forged }),
                    )
                    .result();
                client
                    .request(
                        "prompts/get",
                        json!({ "name": "orders_greet", "_meta": forged }),
                    )
                    .result();
                client
                    .request(
                        "resources/read",
                        json!({ "uri": "file:///a", "_meta": forged }),
                    )
                    .result();
            }
            for frame in upstream.frames() {
                assert!(
                    !format!("{frame:?}").contains("forged"),
                    "{kind:?} {identity}: {frame:?}"
                );
            }
            for call in upstream.calls() {
                let told = call.params()["_meta"]["toolward/caller"]["subject"].as_str();
                assert_eq!(told, (identity == "meta").then_some("alice"), "{kind:?}");
                assert_eq!(
                    call.headers.get("X-Toolward-Identity").is_some(),
                    identity == "jwt"
                );
            }
        }
    }
}

fn bearer(frame: &Received) -> &str {
    frame.headers.get("Authorization").unwrap()
}

/// For whom the scripted issuer made the frame's token.
fn owner(frame: &Received) -> &str {
    bearer(frame).rsplit('-').next().unwrap()
}

fn reject(upstream: &Upstream, is_bad: impl Fn(&str) -> bool + Send + Sync + 'static) {
    upstream.intercept(move |exchange| {
        is_bad(exchange.headers.get("Authorization").unwrap_or_default())
            && exchange.respond(401, &[], "")
    });
}
