//! Who gets in, and as whom: keys, OAuth, browsers, TLS, and what upstreams are told.

#![cfg(test)]

mod browsers;
mod claims;
mod conditions;
mod connections;
mod introspection;
mod issuer;
mod issuer_keys;
mod keys;
mod leaks;
mod official_clients;
mod pins;
mod providers;
mod published;
mod several_issuers;
mod tls;
mod tokens;
mod upstreams;

use toolward_tests::{Client, Gateway, MODERN, Reply, Setup, Upstream, Value, json};

/// A gateway in the making, with one upstream that offers `orders_search`.
fn orders() -> (Setup, Upstream) {
    let upstream = Upstream::legacy().tools(["search"]);
    (Setup::new().upstream("orders", &upstream), upstream)
}

fn holder(gateway: &Gateway, credential: &str) -> Client {
    gateway.stranger().bearer(credential).speaking(MODERN)
}

#[track_caller]
fn search(client: &Client) -> Reply {
    client.call("orders_search", json!({}))
}

/// Calls a tool, and returns its audit record.
#[track_caller]
fn audited_search(gateway: &Gateway, client: &Client) -> Value {
    search(client).result();
    let mut records = gateway.folder.audit().into_iter();
    records
        .rfind(|record| record["method"] == "tools/call")
        .unwrap()
}

#[track_caller]
fn challenge(reply: &Reply) -> &str {
    reply
        .headers
        .get("WWW-Authenticate")
        .expect("the reply has a challenge")
}
