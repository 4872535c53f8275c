//! What the gateway counts and keeps: limits, the audit log, metrics, approvals, idempotency and flows.

#![cfg(test)]

mod ahead;
mod approvals;
mod audit;
mod chain;
mod changes;
mod failures;
mod filters;
mod findings;
mod flows;
mod full_disk;
mod gaps;
mod head;
mod idempotency;
mod lasting_limits;
mod late_flows;
mod limits;
mod long_arguments;
mod lost_secret;
mod lost_store;
mod monitoring;
mod replays;
mod retries;
mod rotation;
mod search;
mod stalls;
mod store;
mod strangers;
mod usage;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use toolward_tests::{
    ALLOW_ALL, Gate, Gateway, Reply, Setup, Upstream, Value, at_once, json, key_of,
};

/// `refund` and `search` return their arguments. `slow` answers once the gate is open.
fn shop() -> (Upstream, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let shop = Upstream::modern()
        .tools(["refund", "search"])
        .on_tool("slow", move |call| {
            held.wait();
            call.reply_text("done");
        });
    (shop, gate)
}

/// Everything is allowed, subject to `more` of the policy. Tools keep their own names, and
/// `fiona` is in finance.
fn setup(shop: &Upstream, more: &str) -> Setup {
    Setup::new()
        .upstream("shop", shop)
        .set("upstreams.shop.prefix", "")
        .caller("fiona", json!({ "groups": ["finance"] }))
        .policy(&policy(more))
}

fn policy(more: &str) -> String {
    format!("{ALLOW_ALL}{more}\n")
}

/// Each refund runs once for its id, and `slow` is refused to whoever has searched.
const REMEMBERING: &str = "tools: [{match: [shop/refund], idempotency: {key: args.id}}]
flows: [{name: not-after-search, after: [shop/search], then: [shop/slow], for: 1h}]";

fn refund(gateway: &Gateway, id: &str) -> Reply {
    gateway.modern("alice").call("refund", json!({ "id": id }))
}

#[track_caller]
fn approval_id(reply: &Reply) -> String {
    assert_eq!(reply.category(), "APPROVAL_REQUIRED", "{}", reply.raw);
    reply.detail()["approvalId"].as_str().unwrap().to_owned()
}

/// The status with which `approve` or `deny` is answered.
fn decide(gateway: &Gateway, subject: &str, id: &str, verb: &str) -> u16 {
    let request = gateway.admin("POST", &format!("/api/mcp/approvals/{id}/{verb}"));
    request.bearer(&key_of(subject)).send().status
}

fn waiting_for(gateway: &Gateway, subject: &str) -> Vec<Value> {
    let request = gateway
        .admin("GET", "/api/mcp/approvals")
        .bearer(&key_of(subject));
    request.send().json()["approvals"]
        .as_array()
        .unwrap()
        .clone()
}

/// Makes a file look last written 31 days ago.
fn backdate(path: &Path) {
    let then = SystemTime::now() - Duration::from_secs(31 * 86_400);
    File::open(path).unwrap().set_modified(then).unwrap();
}

/// The audit records whose `field` has this value.
fn records(gateway: &Gateway, field: &str, value: &str) -> Vec<Value> {
    let mut records = gateway.folder.audit();
    records.retain(|record| record[field] == value);
    records
}

#[test]
fn limits_approvals_idempotency_and_flows_are_the_same_on_redis() {
    toolward_tests::again_on_redis(&["limits::", "approvals::", "idempotency::", "flows::"]);
}

#[test]
fn a_chains_head_is_kept_the_same_on_redis() {
    toolward_tests::again_on_redis(&["head::on_either_store::"]);
}
