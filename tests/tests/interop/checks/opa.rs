//! A real Open Policy Agent with the example's Rego file.

use std::net::TcpStream;

use toolward_tests::counterparts::{file, opa_server};
use toolward_tests::{
    ELICIT, Gateway, LEGACY, Port, Program, Reply, Upstream, Value, eventually, json, question,
};

use super::{line_with, setup};

fn start_opa(port: &Port) -> Program {
    let policy = file("../../examples/checks/opa/mcp.rego");
    let opa = Program::start(opa_server(port.address()).arg(policy));
    eventually("OPA listens", || TcpStream::connect(port.address()).is_ok());
    opa
}

/// The README's URL, on this port.
fn url(port: &Port) -> String {
    let (_, rest) = line_with("opa: { url:").split_once(":8181").unwrap();
    let (path, _) = rest.split_once(',').unwrap();
    format!("http://{}{path}", port.address())
}

/// Its tools return their arguments.
fn tickets() -> Upstream {
    Upstream::legacy().tools(["read", "reply", "close", "search", "export"])
}

fn start_gateway(tickets: &Upstream, port: &Port) -> Gateway {
    setup(tickets, "opa", &url(port))
        .caller("lee", json!({ "groups": ["support-lead"] }))
        .caller("pat", json!({ "groups": ["legal"] }))
        .start()
}

#[track_caller]
fn denial(reply: &Reply) -> &str {
    assert_eq!(reply.category(), "PERMISSION_DENIED");
    reply.message()
}

#[test]
fn opa_allows_a_call_or_refuses_it_with_a_message() {
    let (port, tickets) = (Port::default(), tickets());
    let (_opa, gateway) = (start_opa(&port), start_gateway(&tickets, &port));
    let call = |name, tool| gateway.modern(name).call(tool, json!({ "id": 7 }));

    assert_eq!(call("alice", "tickets_read").text(), r#"{"id":7}"#);
    assert_eq!(
        denial(&call("alice", "tickets_close")),
        "Only a support lead closes a ticket."
    );
    assert_eq!(
        denial(&call("lee", "tickets_export")),
        "The ticket policy has no rule for this."
    );
    call("lee", "tickets_close").result();

    let calls = tickets.calls();
    let ran = Vec::from_iter(calls.iter().map(|call| call.name()));
    assert_eq!(ran, ["read", "close"]);
}

#[test]
fn opa_rewrites_one_argument_and_the_others_arrive_as_they_were() {
    let (port, tickets) = (Port::default(), tickets());
    let (_opa, gateway) = (start_opa(&port), start_gateway(&tickets, &port));
    let search = |limit: Value| json!({ "text": "<é> & co", "after": u64::MAX, "limit": limit });

    for (asked, sent) in [
        (json!(10), 10),
        (json!(5000), 50),
        (json!(-1), 50),
        (json!("all"), 50),
        (Value::Null, 50),
    ] {
        let reply = gateway
            .legacy("alice")
            .call("tickets_search", search(asked));
        assert_eq!(reply.text().parse::<Value>().unwrap(), search(json!(sent)));
    }
    let unlimited = gateway.modern("alice").call("tickets_search", json!({}));
    assert_eq!(unlimited.text(), r#"{"limit":50}"#);
}

#[test]
fn opa_withholds_a_result_or_an_error_from_all_but_those_who_may_read_it() {
    let port = Port::default();
    let tickets = tickets()
        .on_tool("read", |call| {
            call.reply(json!({ "content": [], "structuredContent": { "tags": ["Legal Hold 41"] } }))
        })
        .on_tool("reply", |call| {
            call.fail(-32000, "Legal Hold 41 forbids it")
        });
    let (_opa, gateway) = (start_opa(&port), start_gateway(&tickets, &port));

    for tool in ["tickets_read", "tickets_reply"] {
        let [alices, pats] =
            ["alice", "pat"].map(|name| gateway.modern(name).call(tool, json!({})));
        assert!(denial(&alices).ends_with("Only the legal team reads a ticket on legal hold."));
        assert!(!alices.raw.contains("Hold 41") && pats.raw.contains("Hold 41"));
    }
}

#[test]
fn opa_lets_a_tools_question_and_its_answer_through() {
    let port = Port::default();
    let tickets = tickets().on_tool("search", |call| {
        call.reply_text(&call.ask(ELICIT, question("Which year?"))["result"].to_string())
    });
    let (_opa, gateway) = (start_opa(&port), start_gateway(&tickets, &port));
    let alice = gateway.capable("alice", LEGACY);
    let answer = json!({ "action": "accept", "content": { "year": 2020 } });

    let mut frames = alice.open("tools/call", json!({ "name": "tickets_search" }));
    alice.answer(&frames.until(ELICIT), answer.clone());

    assert_eq!(frames.reply().text().parse::<Value>().unwrap(), answer);
}

#[test]
fn a_call_is_refused_while_opas_decision_is_undefined_or_opa_is_down() {
    let (port, tickets) = (Port::default(), tickets());
    let (opa, gateway) = (start_opa(&port), start_gateway(&tickets, &port));
    let read = || gateway.modern("alice").call("tickets_read", json!({}));
    let cause_of_refusal = || {
        assert_eq!(read().category(), "DEPENDENCY_UNAVAILABLE");
        let mut records = gateway.folder.audit().into_iter();
        let record = records.rfind(|it| it["method"] == "tools/call").unwrap();
        assert_eq!(record["rule"], "ticket-policy");
        record["cause"].to_string()
    };

    gateway.set("services.opa.url", url(&port) + "_misspelt");
    assert!(cause_of_refusal().contains("undefined"));
    gateway.set("services.opa.url", url(&port));
    read().result();

    drop(opa);
    assert!(cause_of_refusal().contains("the service `opa`"));
    assert_eq!(tickets.calls().len(), 1);

    let _opa = start_opa(&port);
    read().result();
}
