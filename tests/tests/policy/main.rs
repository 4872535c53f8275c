//! The policy as a user meets it: the example, the guide, a fooled model, and the commands that foretell the gateway.

#![cfg(test)]

mod agreement;
mod commands;
mod example;
mod guide;
mod planted;
mod recipes;

use toolward_tests::{Gateway, Reply, Setup, Upstream, Value, json, key_of};

const EXAMPLE: &str = include_str!("../../../examples/policy.yaml");

/// The upstreams that the example policy is written for. A tool returns its arguments.
struct Company {
    kb: Upstream,
    orders: Upstream,
    tickets: Upstream,
}

impl Company {
    fn new() -> Self {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
        let kb = Upstream::modern()
            .tools(["searchKnowledgeBase", "web_search", "reindex"])
            .tool(taking(
                "doc_search",
                json!({ "kbIds": { "type": "array" } }),
            ))
            .tool(taking(
                "store_memory",
                json!({ "content": text, "userId": text }),
            ))
            .resource("docs://refunds.md")
            .resource("config://kb")
            .prompt("summarize");
        let orders = Upstream::legacy()
            .tools(["search", "search_v2", "export", "delete_order"])
            .tool(taking(
                "refund",
                json!({ "orderId": text, "refundId": text, "amount": number }),
            ))
            .prompt("apologize");
        let tickets = Upstream::modern().tool(taking("reply", json!({ "text": text })));
        Self {
            kb,
            orders,
            tickets,
        }
    }

    fn setup(&self, policy: &str) -> Setup {
        Setup::new()
            .upstream("kb", &self.kb)
            .upstream("orders", &self.orders)
            .upstream("tickets", &self.tickets)
            .caller(
                "sam",
                json!({ "groups": ["support"], "tenant": "acme", "scopes": ["kb:read"] }),
            )
            .caller("sue", json!({ "groups": ["support"], "tenant": "globex" }))
            .caller("fiona", json!({ "groups": ["finance"] }))
            .caller("lee", json!({ "groups": ["support-lead"] }))
            .policy(policy)
    }
}

fn taking(name: &str, properties: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

fn refund(order: &str, id: &str, amount: u32) -> Value {
    json!({ "orderId": order, "refundId": id, "amount": amount })
}

fn is_hidden(reply: &Reply) -> bool {
    reply.frame["error"]["message"]
        .as_str()
        .is_some_and(|message| message.starts_with("Tool not allowed"))
}

/// Whether `subject` could approve the request with this id.
fn approve(gateway: &Gateway, subject: &str, id: &Value) -> bool {
    let path = format!("/api/mcp/approvals/{}/approve", id.as_str().unwrap());
    gateway
        .admin("POST", &path)
        .bearer(&key_of(subject))
        .send()
        .status
        == 200
}
