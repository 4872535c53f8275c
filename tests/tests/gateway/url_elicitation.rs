//! Elicitation in URL mode, as a question and as the error -32042.

use toolward_tests::{
    ALLOW_ALL, Client, ELICIT, Gate, Gateway, Kind, LEGACY, MODERN, Upstream, Value, json, pairs,
    question,
};

use crate::rig::{ERAS, assert_never_saw, each, front};

const URL: &str = "https://accounts.example/connect";
const KEYED: &str = "tools: [{match: [up/files], idempotency: {key: args.id}}]\n";
const LEGACY_KINDS: [Kind; 3] = [Kind::Legacy, Kind::OldSse, Kind::Stdio];

fn at_url() -> Value {
    json!({ "mode": "url", "elicitationId": "e1", "url": URL, "message": "Connect EMP-123456" })
}

/// Its tool answers -32042 until the gate is opened.
fn guarded(kind: Kind) -> (Upstream, Gate) {
    let connected = Gate::default();
    let gate = connected.clone();
    let upstream = Upstream::new(kind).on_tool("files", move |call| {
        if gate.is_open() {
            return call.reply_text("the files");
        }
        let data = json!({ "elicitations": [at_url()] });
        let error = json!({ "code": -32042, "message": "Connect first", "data": data });
        call.reply_raw(&json!({ "jsonrpc": "2.0", "id": call.id(), "error": error }).to_string());
    });
    (upstream, connected)
}

fn client(gateway: &Gateway, revision: &str, elicitation: Value) -> Client {
    let capabilities = json!({ "elicitation": elicitation });
    gateway
        .client("alice")
        .capabilities(capabilities)
        .speaking(revision)
}

fn files() -> Value {
    json!({ "name": "up_files", "arguments": { "id": 1 } })
}

#[test]
fn a_modern_client_is_asked_to_open_the_url_until_the_call_can_run() {
    let redact = r#"redact: [{name: staff, patterns: {staff: "EMP-[0-9]+"}, in: [results]}]"#;
    each(LEGACY_KINDS, |kind| {
        let (upstream, connected) = guarded(kind);
        let gateway = front(&upstream)
            .policy(&format!("{ALLOW_ALL}{KEYED}{redact}"))
            .start();
        let alice = client(&gateway, MODERN, json!({ "url": {} }));
        let accept = json!({ "action": "accept" });

        let first = alice.request("tools/call", files());
        let params = json!({ "mode": "url", "url": URL, "message": "Connect [REDACTED:staff]" });
        let asked = json!({ "url1": { "method": ELICIT, "params": params } });
        assert_eq!(first.result()["inputRequests"], asked);
        let too_soon = alice.request("tools/call", first.retry(files(), &accept));
        assert_eq!(too_soon.result()["resultType"], "input_required");
        connected.open();
        let last = alice.request("tools/call", too_soon.retry(files(), &accept));

        assert_eq!((last.text(), upstream.calls().len()), ("the files", 3));
        assert_eq!(alice.request("tools/call", files()).text(), "the files");
        assert_eq!(upstream.calls().len(), 3);
        assert_never_saw(&upstream, "inputResponses");
        let audit = gateway.folder.audit();
        assert_eq!(audit.iter().filter(|it| it["method"] == ELICIT).count(), 2);
    });
}

#[test]
fn a_user_who_declines_ends_the_call_and_keeps_its_key() {
    each(["decline", "cancel"], |action| {
        let (upstream, connected) = guarded(Kind::Legacy);
        let gateway = front(&upstream)
            .policy(&format!("{ALLOW_ALL}{KEYED}"))
            .start();
        let alice = client(&gateway, MODERN, json!({ "url": {} }));
        let asked = alice.request("tools/call", files());

        let reply = alice.request(
            "tools/call",
            asked.retry(files(), &json!({ "action": action })),
        );

        assert_eq!(
            (reply.category(), upstream.calls().len()),
            ("PERMISSION_DENIED", 1)
        );
        connected.open();
        assert_eq!(alice.request("tools/call", files()).text(), "the files");
    });
}

#[test]
fn a_legacy_client_that_takes_urls_gets_the_error_and_can_repeat_the_call_under_its_key() {
    let (upstream, connected) = guarded(Kind::Legacy);
    let gateway = front(&upstream)
        .policy(&format!("{ALLOW_ALL}{KEYED}"))
        .start();
    let alice = client(&gateway, LEGACY, json!({ "form": {}, "url": {} }));

    let reply = alice.request("tools/call", files());

    assert_eq!(
        (reply.code(), &reply.detail()["elicitations"][0]),
        (-32042, &at_url())
    );
    connected.open();
    assert_eq!(alice.request("tools/call", files()).text(), "the files");
}

#[test]
fn the_policy_judges_the_url_in_an_error_as_it_would_a_question() {
    let deny = "  - {name: no-urls, deny: {asks: [up/elicitation]}, when: \"has(args.url)\"}";
    each(ERAS, |revision| {
        let gateway = front(&guarded(Kind::Legacy).0)
            .policy(&format!("{ALLOW_ALL}{deny}"))
            .start();

        let reply = client(&gateway, revision, json!({ "url": {} })).request("tools/call", files());

        assert_eq!(reply.category(), "PERMISSION_DENIED");
        assert!(!reply.raw.contains(URL), "{}", reply.raw);
    });
}

/// Its tool `ask` puts the elicitation in its arguments to the client.
fn asking(kind: Kind) -> Upstream {
    guarded(kind)
        .0
        .on_tool("ask", move |call| match kind.is_modern() {
            true => call.reply(json!({
                "resultType": "input_required",
                "inputRequests": { "q": { "method": ELICIT, "params": call.arguments() } },
            })),
            false => {
                call.reply_text(&call.ask(ELICIT, call.arguments().clone())["error"].to_string())
            }
        })
}

#[test]
fn a_client_is_never_sent_a_mode_that_it_has_not_declared() {
    each(pairs(&Kind::ALL, &ERAS), |(kind, revision)| {
        let gateway = front(&asking(kind)).start();
        let unmarked = json!({ "url": URL, "message": "Go" });
        let in_capitals = json!({ "Mode": "url", "URL": URL, "message": "Go" });
        for forms in [
            json!({}),
            json!({ "form": {} }),
            json!({ "url": null }),
            Value::Null,
        ] {
            let alice = client(&gateway, revision, forms);
            let mut first = vec![alice.open("tools/call", files()).next_reply()];
            assert_eq!(first[0].category(), "PERMISSION_DENIED");
            for params in [at_url(), unmarked.clone(), in_capitals.clone()] {
                let call = json!({ "name": "up_ask", "arguments": params });
                first.push(alice.open("tools/call", call).next_reply());
            }
            for reply in first {
                assert!(
                    !reply.raw.contains(URL) && !reply.raw.contains("-32042"),
                    "{}",
                    reply.raw
                );
            }
        }

        let only_urls = client(&gateway, revision, json!({ "url": {} }));
        let ask = |params| {
            only_urls.open(
                "tools/call",
                json!({ "name": "up_ask", "arguments": params }),
            )
        };
        assert!(!ask(question("A form")).next_reply().raw.contains("A form"));
        assert!(ask(at_url()).next_reply().raw.contains(URL));
    });
}
