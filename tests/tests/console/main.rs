//! The admin API from outside, and the console in a real browser.

#![cfg(test)]

mod access;
mod accounts;
mod blocks;
mod browser;
mod counters;
mod explain;
mod invisible;
mod pages;
mod questions;
mod replicas;
mod settings;
mod switches;
mod trail;
mod trial;

use toolward_tests::{Gateway, Setup, Upstream, Value, json};

const POLICY: &str = "version: 1
rules:
  - name: shop-is-open
    allow: { tools: [shop/search, shop/refund, shop/broken, shop/delete] }
  - name: nobody-deletes
    deny: { tools: [shop/delete] }
  - name: no-huge-refunds
    deny: { tools: [shop/refund] }
    when: args.amount > 5000
    message: That is too much.
tools:
  - match: [shop/refund]
    approval: { when: args.amount > 500, by: { groups: [admin] }, wait: 0s }
";

/// Its tools return their arguments, but for `broken`. No rule names `export`.
fn shop() -> Upstream {
    Upstream::modern()
        .tools(["search", "refund", "delete", "export"])
        .on_tool("broken", |call| call.fail(-32603, "out of order"))
}

fn setup(shop: &Upstream) -> Setup {
    Setup::new().upstream("shop", shop).policy(POLICY)
}

#[track_caller]
fn get(gateway: &Gateway, route: &str) -> Value {
    let (status, body) = ask(gateway, "GET", route, "");
    assert_eq!(status, 200, "{body}");
    body
}

fn ask(gateway: &Gateway, method: &str, route: &str, body: &str) -> (u16, Value) {
    let request = gateway.admin(method, &format!("/api/mcp/{route}"));
    let mut response = request.body(body).send();
    (response.status, response.json())
}

#[track_caller]
fn switch(gateway: &Gateway, name: &str, status: &str) {
    let body = json!({ "status": status }).to_string();
    let answer = ask(
        gateway,
        "PUT",
        &format!("tools/shop%2F{name}/status"),
        &body,
    );
    let expected = json!({ "id": format!("shop/{name}"), "status": status });
    assert_eq!(answer, (200, expected));
}

#[track_caller]
fn tool(gateway: &Gateway, name: &str) -> Value {
    let tools = get(gateway, "tools");
    let mut tools = tools["tools"].as_array().unwrap().iter();
    tools.find(|tool| tool["name"] == name).unwrap().clone()
}

/// One field of each item of a list.
fn each(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item.pointer(pointer).cloned()).collect()
}

fn events(gateway: &Gateway, name: &str) -> Value {
    let records = gateway.folder.audit().into_iter();
    records.filter(|record| record["event"] == name).collect()
}

#[test]
fn switches_blocks_counters_and_accounts_are_the_same_on_redis() {
    toolward_tests::again_on_redis(&[
        "switches::",
        "blocks::",
        "counters::",
        "accounts::",
        "--skip",
        "on_the_same_state",
    ]);
}
