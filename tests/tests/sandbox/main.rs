//! Children's sandboxes, tried from inside by `toolward-test-probe` and by real servers.
//!
//! The probe tries only files, ports and processes that the test made. Most gateways here also have the
//! upstream `free`: the same probe with `sandbox: false`, which shows that what is refused can be done.

#![cfg(test)]

mod bounds;
mod check;
mod confined_files;
mod gateways_files;
mod installers;
mod leftovers;
mod machine;
mod network;
mod official_servers;
mod parsers;
mod probe;
mod processes;
mod reloads;
mod resolver;
mod unenforceable;
mod users_files;

use toolward_tests::http::Server;
use toolward_tests::{Gateway, Value};

const PAGE: &str = "a page on loopback";

/// Answers one request on each connection with [`PAGE`].
fn page_server() -> Server {
    Server::http(|exchange| {
        exchange.respond(200, &[("Content-Type", "text/plain")], PAGE);
        exchange.hang_up();
    })
}

/// An upstream's entry in the admin API.
fn shown(gateway: &Gateway, name: &str) -> Value {
    let all = gateway.admin("GET", "/api/mcp/upstreams").send().json();
    let mut upstreams = all["upstreams"].as_array().unwrap().iter();
    upstreams.find(|it| it["name"] == name).unwrap().clone()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
