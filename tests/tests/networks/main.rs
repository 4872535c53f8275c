//! A company's network: proxies, addresses that don't answer, and private certificates.

#![cfg(test)]

mod addresses;
mod certificates;
mod every_connection;
mod proxies;
mod slow_tokens;
mod unusual_certificates;

use toolward_tests::{Gateway, Ran, Reply, Setup, Upstream, json};

fn searchable() -> Upstream {
    Upstream::legacy().tools(["search"])
}

/// A gateway in the making, whose upstream `shop` is at `url`.
fn shop_at(url: impl Into<String>) -> Setup {
    Setup::new().set("upstreams.shop.url", url.into())
}

fn search(gateway: &Gateway) -> Reply {
    gateway.modern("alice").call("shop_search", json!({}))
}

/// All that `check --online` prints, given that it can't reach an upstream.
#[track_caller]
fn failed_check(setup: Setup) -> String {
    let ran = setup.write().run(&["check", "--online"]);
    assert_eq!(ran.code, Some(1), "{ran:?}");
    let Ran { stdout, stderr, .. } = ran;
    stdout + &stderr
}
