//! Checks on what an upstream sends back. `paths` has every way by which that comes.

use toolward_tests::{ELICIT, Gateway, LEGACY, Service, Upstream, json, question};

use crate::{files, last_call, setup};

const CHECK: &str = "checks: [{name: dlp, service: opa, in: [results]}]";

fn start(upstream: &Upstream, service: &Service, more: &str) -> Gateway {
    setup(upstream, &format!("{more}\n{CHECK}"))
        .service("opa", service)
        .start()
}

#[test]
fn a_refused_result_is_withheld_and_the_client_is_told_that_the_call_ran() {
    let (upstream, service) = (files(), Service::start());
    service.decide(|_| json!({ "allow": false, "message": "It names a patient." }));
    let gateway = start(&upstream, &service, "");

    let reply = gateway
        .modern("alice")
        .call("read", json!({ "path": "ward-7" }));

    assert_eq!(
        reply.message(),
        "The request ran, but its result may not be passed on. It names a patient."
    );
    assert!(!reply.raw.contains("ward-7"));
    let input = &service.inputs()[0];
    assert_eq!(
        json!([
            input["phase"],
            input["type"],
            input["arguments"],
            input["result"]["content"][0]["text"]
        ]),
        json!(["results", "result", { "path": "ward-7" }, r#"{"path":"ward-7"}"#])
    );
    let record = last_call(&gateway);
    assert_eq!(
        json!([record["decision"], record["failed"], record["rule"]]),
        json!(["allow", true, "dlp"])
    );
}

#[test]
fn a_service_gets_the_whole_result_masked_and_its_rewrite_is_masked_and_capped() {
    let long = format!("EMP-1 {} end", "a".repeat(2000));
    let upstream = files().on_tool("read", move |call| call.reply_text(&long));
    let service = Service::start();
    service.decide(|_| {
        let text = format!("EMP-2 {}", "b".repeat(2000));
        json!({ "allow": true, "result": { "content": [{ "type": "text", "text": text }] } })
    });
    let more = r"tools: [{match: [fs/read], max_result: 1KiB}]
redact: [{name: ids, in: [results], patterns: {staff: 'EMP-\d+'}}]";
    let gateway = start(&upstream, &service, more);

    let reply = gateway.modern("alice").call("read", json!({}));

    let seen = service.inputs()[0]["result"]["content"][0]["text"].to_string();
    assert!(seen.starts_with("\"[REDACTED:staff] a") && seen.ends_with("a end\""));
    assert!(reply.text().starts_with("[REDACTED:staff] b") && reply.text().len() == 1024);
}

#[test]
fn errors_and_questions_are_checked_like_results() {
    let upstream = Upstream::legacy()
        .on_tool("fail", |call| call.fail(-32000, "dirty"))
        .on_tool("ask", |call| {
            call.reply_text(
                &call.ask(ELICIT, question("dirty"))["error"]
                    .is_object()
                    .to_string(),
            )
        });
    let service = Service::start();
    service.decide(|input| {
        let mut result = input["result"].clone();
        if input["type"] != "result" {
            result["message"] = json!("clean");
        }
        json!({ "allow": true, "result": result })
    });
    let gateway = start(&upstream, &service, "");
    let alice = gateway.capable("alice", LEGACY);

    assert_eq!(
        alice.call("fail", json!({})).frame["error"],
        json!({ "code": -32000, "message": "clean" })
    );
    let mut frames = alice.open(
        "tools/call",
        json!({ "name": "ask", "arguments": { "n": 1 } }),
    );
    let asked = frames.until(ELICIT);
    assert_eq!(asked["params"]["message"], "clean");
    let inputs = service.inputs();
    assert_eq!(
        json!([inputs[0]["type"], inputs[1]["type"], inputs[1]["arguments"]]),
        json!(["error", "question", { "n": 1 }])
    );
    alice.answer(&asked, json!({ "action": "decline" }));
    assert_eq!(frames.reply().text(), "false");

    service.decide(|input| json!({ "allow": input["type"] == "result" }));
    assert_eq!(
        alice.call("fail", json!({})).category(),
        "PERMISSION_DENIED"
    );
    let reply = alice.call("ask", json!({}));
    assert!(
        reply.before.is_empty() && reply.text() == "true",
        "{reply:?}"
    );
}

#[test]
fn progress_with_no_words_asks_nothing_and_a_refused_notice_is_not_the_calls_rule() {
    let upstream = files().on_tool("read", |call| {
        call.progress(1);
        call.notify("notifications/progress", json!({ "progressToken": call.request.params()["_meta"]["progressToken"], "progress": 2, "message": "dirty" }));
        call.reply_text("done");
    });
    let service = Service::start();
    service.decide(|input| json!({ "allow": input["type"] == "result" }));
    let gateway = start(&upstream, &service, "");

    let reply = gateway.modern("alice").request(
        "tools/call",
        json!({ "name": "read", "_meta": { "progressToken": "mine" } }),
    );

    assert_eq!((reply.text(), reply.before.len()), ("done", 1));
    assert_eq!(
        service.inputs()[0]["result"],
        json!({ "progress": 2, "message": "dirty" })
    );
    assert_eq!(last_call(&gateway)["rule"], "everything");
}

#[test]
fn a_result_that_is_refused_as_a_whole_is_not_replayed_in_part() {
    let upstream = files().on_tool("read", |call| {
        call.reply_text(&format!("salaries{} SECRET", ".".repeat(2000)))
    });
    let service = Service::start();
    service.decide(|input| json!({ "allow": !input["result"].to_string().contains("SECRET") }));
    let gateway = start(
        &upstream,
        &service,
        "tools: [{match: [fs/read], max_result: 1KiB, idempotency: {key: args.id}}]",
    );
    let read = || gateway.modern("alice").call("read", json!({ "id": 1 }));

    assert_eq!(
        [read().category(), read().category()],
        ["PERMISSION_DENIED"; 2]
    );

    service.decide(|_| json!({ "allow": true }));
    assert_eq!((read().text().len(), upstream.calls().len()), (1024, 1));
}

#[test]
fn a_replay_is_capped_though_its_upstream_wrote_that_it_was_cut() {
    let upstream = files().on_tool("read", |call| {
        let notice = "[Result truncated: it is over the limit of 1024 bytes.";
        call.reply_text(&format!("{notice}{}", ".".repeat(2000)))
    });
    let service = Service::start();
    service.decide(|_| json!({ "allow": true }));
    let gateway = start(
        &upstream,
        &service,
        "tools: [{match: [fs/read], max_result: 1KiB, idempotency: {key: args.id}}]",
    );
    let read = || gateway.modern("alice").call("read", json!({ "id": 1 }));

    assert_eq!([read().text().len(), read().text().len()], [1024; 2]);
}

#[test]
fn only_progress_has_a_token_that_the_service_is_not_shown() {
    let upstream = Upstream::legacy().on_tool("read", |call| {
        call.notify(
            "notifications/message",
            json!({ "level": "error", "data": 1, "progressToken": "dirty" }),
        );
        call.reply_text("done");
    });
    let service = Service::start();
    service.decide(|input| json!({ "allow": !input["result"].to_string().contains("dirty") }));
    let gateway = start(&upstream, &service, "");

    let reply = gateway.legacy("alice").call("read", json!({}));

    assert_eq!(
        (reply.before.len(), &service.inputs()[0]["type"]),
        (0, &json!("notification"))
    );
}
