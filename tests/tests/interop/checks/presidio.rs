//! The example service, with the real Presidio and spaCy's small English model.

use toolward_tests::counterparts::presidio_service;
use toolward_tests::{ELICIT, Gateway, LEGACY, Program, Upstream, Value, json, question};

use super::setup;

const TEXT: &str = "Please call Jane Smith on 212-555-0142";
const MASKED: &str = "Please call <PERSON> on <PHONE_NUMBER>";
const EMAIL: &str = "jane@example.com";
const MASKED_EMAIL: &str = "<EMAIL_ADDRESS>";

/// One test, since the service takes seconds to start.
#[test]
fn presidio_masks_personal_data_both_ways_and_leaves_the_protocols_members_alone() {
    let service = Program::start(&mut presidio_service());
    let tickets = Upstream::legacy()
        .tools(["reply"])
        .on_tool("read", |call| call.reply(ticket(TEXT, EMAIL)))
        .on_tool("fail", |call| {
            let frame = json!({ "jsonrpc": "2.0", "id": call.id(), "error": error(TEXT, EMAIL) });
            call.reply_raw(&frame.to_string());
        })
        .on_tool("ask", |call| {
            let answer = call.ask(ELICIT, question(TEXT));
            // Not the answer itself, which would be masked on its way back.
            call.reply_text(&(answer["result"] == form_answer(MASKED_EMAIL)).to_string());
        });
    let url = service.read_line("the service's URL");
    let gateway = setup(&tickets, "presidio", &url).start();

    masks_arguments(&gateway, &tickets);
    masks_results_and_errors(&gateway);
    masks_questions_and_answers(&gateway);
    passes_what_is_clean_and_refuses_what_is_too_long(&gateway);
}

/// Addresses stand in the protocol's members too, where they have to stay.
fn ticket(text: &str, email: &str) -> Value {
    let (uri, image) = (format!("mailto:{EMAIL}"), "2125550142AA");
    json!({
        "content": [
            { "type": "text", "text": text, "annotations": { "audience": ["user"] } },
            { "type": "text", "text": format!(r#"{{"from":"{email}","price":1.10}}"#) },
            { "type": "image", "mimeType": "image/png", "data": image },
            { "type": "resource_link", "uri": uri, "name": email },
            { "type": "resource", "resource": { "uri": uri, "text": text } },
        ],
        "structuredContent": { "id": email, "type": email, "notes": [text], "number": u64::MAX },
        "isError": false,
        "_meta": { "example.com/owner": email, "io.modelcontextprotocol/example": EMAIL },
    })
}

fn error(text: &str, email: &str) -> Value {
    json!({ "code": -32000, "message": text, "data": { "uri": email } })
}

fn form_answer(email: &str) -> Value {
    json!({ "action": "accept", "content": { "id": email } })
}

fn masks_arguments(gateway: &Gateway, tickets: &Upstream) {
    let sent = json!({
        "text": TEXT,
        "type": EMAIL,
        "more": [{ "card": "4111 1111 1111 1111" }, "DE89370400440532013000", "SSN 536-22-8741"],
        "quoted": r#"Got {"note":"Card:\n4111111111111111"}"#,
        "number": u64::MAX,
    });

    gateway.modern("alice").call("tickets_reply", sent).result();

    let masked = json!({
        "text": MASKED,
        "type": MASKED_EMAIL,
        "more": [{ "card": "<CREDIT_CARD>" }, "<IBAN_CODE>", "SSN <US_SSN>"],
        "quoted": r#"Got {"note":"Card:\n<CREDIT_CARD>"}"#,
        "number": u64::MAX,
    });
    assert_eq!(tickets.calls()[0].arguments(), &masked);
}

fn masks_results_and_errors(gateway: &Gateway) {
    let alice = gateway.legacy("alice");

    let read = alice.call("tickets_read", json!({}));
    let failed = alice.call("tickets_fail", json!({}));

    assert_eq!(read.result(), &ticket(MASKED, MASKED_EMAIL));
    assert_eq!(failed.frame["error"], error(MASKED, MASKED_EMAIL));
}

fn masks_questions_and_answers(gateway: &Gateway) {
    let alice = gateway.capable("alice", LEGACY);

    let mut frames = alice.open("tools/call", json!({ "name": "tickets_ask" }));
    let asked = frames.until(ELICIT);
    alice.answer(&asked, form_answer(EMAIL));

    assert_eq!(asked["params"], question(MASKED));
    assert_eq!(frames.reply().text(), "true");
}

fn passes_what_is_clean_and_refuses_what_is_too_long(gateway: &Gateway) {
    let reply =
        |text: &str| (gateway.modern("alice")).call("tickets_reply", json!({ "text": text }));

    let clean = reply("The parcel is on its way.");
    assert_eq!(clean.text(), r#"{"text":"The parcel is on its way."}"#);
    assert_eq!(
        reply(&"word ".repeat(10_001)).message(),
        "It is too long to search for personal data."
    );
}
