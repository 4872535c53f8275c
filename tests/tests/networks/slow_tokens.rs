//! A token endpoint that is slow, or is behind a proxy that never answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use toolward_tests::http::Server;
use toolward_tests::{Gate, Setup, Upstream, each, json};

use crate::{failed_check, search, searchable};

fn with_token_from(url: &str, upstream: &Upstream) -> Setup {
    let oauth = json!({
        "grant": "client_credentials", "token_url": url,
        "client_id": "toolward", "client_secret": "of-the-gateway",
    });
    Setup::new()
        .upstream("shop", upstream)
        .set("upstreams.shop.oauth", oauth)
}

#[test]
fn a_token_request_has_its_upstreams_timeout_and_the_error_names_the_proxy() {
    let (silent, upstream) = (Server::http(|exchange| exchange.hang()), searchable());
    let proxy = silent.address.to_string();
    each(
        ["http://login.test/token", "https://login.test/token"],
        |url| {
            let setup = with_token_from(url, &upstream).set("upstreams.shop.timeout", "2s");
            let said = failed_check(setup.env("all_proxy", &proxy).env("no_proxy", "127.0.0.1"));
            let cause = format!("{url}: no reply in 1.8s through the proxy {proxy}");
            assert!(said.contains(&cause), "{said}");
        },
    );
}

#[test]
fn a_token_that_comes_after_its_call_has_given_up_serves_the_next_call() {
    let (asked, release) = (Arc::new(AtomicUsize::new(0)), Gate::default());
    let (count, released) = (asked.clone(), release.clone());
    let endpoint = Server::http(move |exchange| {
        let number = count.fetch_add(1, SeqCst);
        if number > 0 {
            released.wait();
        }
        exchange.respond_json(200, &json!({ "access_token": format!("token-{number}") }));
    });
    let upstream = Upstream::modern().tools(["search", "hasty"]);
    let policy = "version: 1\nrules: [{name: all, allow: {tools: ['*/*']}}]\n\
                  tools: [{match: [shop/hasty], timeout: 1s}]";
    let gateway = with_token_from(&endpoint.url("/token"), &upstream)
        .policy(policy)
        .start();
    search(&gateway).result();

    upstream.intercept(|exchange| {
        exchange.headers.get("Authorization") == Some("Bearer token-0")
            && exchange.respond(401, &[], "")
    });
    assert!(
        !gateway
            .modern("alice")
            .call("shop_hasty", json!({}))
            .succeeded()
    );
    release.open();

    assert!(search(&gateway).succeeded());
    assert_eq!(asked.load(SeqCst), 2);
}
