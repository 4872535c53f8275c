//! A gateway with the default bounds, which the kernel holds to 512 MiB.

use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use toolward_tests::http::Connection;
use toolward_tests::{Client, Frames, Gateway, Ran, Reply, Setup, Upstream, Usage, json};

pub const MIB: usize = 1 << 20;
const CAP: usize = 512 * MIB;

pub fn capped(upstream: &Upstream, adjust: impl FnOnce(Setup) -> Setup) -> Gateway {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most).unwrap();
    let setup = Setup::new().upstream("up", &upstream.tools(["echo"]));
    let gateway = adjust(setup.set("upstreams.up.prefix", "")).start();
    let limit = [format!("--pid={}", gateway.pid()), format!("--data={CAP}")];
    Ran::from(Command::new("prlimit").args(limit)).ok();
    gateway
}

#[track_caller]
pub fn assert_serves_bob(gateway: &Gateway) {
    let arguments = json!({ "text": "b".repeat(200_000) });
    let reply = gateway.modern("bob").call("echo", arguments.clone());
    let sent = arguments.to_string();
    assert!(reply.text() == sent);
    assert!(Usage::of(gateway.pid()).peak < CAP as u64);
}

pub fn start(client: &Client, tool: &str) -> Connection {
    let frame = client.frame("tools/call", json!({ "name": tool }));
    client.post(&frame).start().unwrap()
}

pub fn reply(connection: Connection) -> Reply {
    Frames::from(connection.response().unwrap()).reply()
}
/// For a budget that is quickly spent.
pub fn with_one_mib(setup: Setup) -> Setup {
    setup.set("bounds", json!({ "request": "64KiB", "in_flight": "1MiB" }))
}

/// The records of the calls of `tool` that have ended.
pub fn recorded(gateway: &Gateway, tool: &str) -> Vec<serde_json::Value> {
    let records = gateway.folder.audit().into_iter();
    records
        .filter(|record| record["toolName"] == tool && record["ahead"] != true)
        .collect()
}

/// A result whose text is made once, since it is large.
pub fn large_result(bytes: usize) -> String {
    let text = "a".repeat(bytes);
    format!(
        r#""result":{{"resultType":"complete","content":[{{"type":"text","text":"{text}"}}]}}}}"#
    )
}
