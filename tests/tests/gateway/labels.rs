//! Responses whose `Content-Type` is wrong or missing, and those that hold no reply at all.

use toolward_tests::{Call, Kind, Setup, Upstream, json, pairs};

use crate::rig::{each, front, text_result};

const STREAMABLE: [Kind; 2] = [Kind::Legacy, Kind::Modern];
const EVENTS: &str = "text/event-stream";

fn labelled(label: &str) -> Vec<(&str, &str)> {
    Vec::from_iter((!label.is_empty()).then_some(("Content-Type", label)))
}

#[test]
fn a_reply_is_read_as_what_it_is_whatever_its_label() {
    let labels = [EVENTS, "application/json", "text/plain", "text/html", ""];
    let layouts = [
        "@",
        "\u{feff}\r\n @\n",
        "[@]",
        "data: @\n\n",
        "\n: hi\nevent: message\ndata: @",
    ];
    for (kind, label) in pairs(&STREAMABLE, &labels) {
        each(layouts, |layout| {
            let send = move |call: &Call, result| {
                let body = layout.replace('@', &call.response(result));
                call.http().start_stream(200, &labelled(label));
                body.bytes().for_each(|byte| _ = call.http().chunk([byte]));
            };
            let tools =
                json!({ "tools": [{ "name": "say", "inputSchema": { "type": "object" } }] });
            let upstream = Upstream::new(kind)
                .on("tools/list", move |call| send(call, tools.clone()))
                .on("tools/call", move |call| send(call, text_result("said")));
            let gateway = front(&upstream).start();
            let alice = gateway.legacy("alice");

            assert_eq!(alice.tools(), ["up_say"]);
            assert_eq!(alice.call("up_say", json!({})).text(), "said");
        });
    }
}

#[test]
fn a_response_with_no_reply_in_it_is_an_error_and_not_an_empty_list() {
    let responses = [
        ("text/html", "<!doctype html><title>Sign in</title>"),
        (EVENTS, "<html>"),
        (EVENTS, ": nothing\n\n"),
        (EVENTS, ""),
        ("application/json", r#"{"status":"ok"}"#),
        ("", "OK"),
    ];
    for (kind, only_lists) in pairs(&STREAMABLE, &[true, false]) {
        each(responses, |(label, body)| {
            let upstream = Upstream::new(kind).tools(["say"]).intercept(move |it| {
                (!only_lists || it.json()["method"] == "tools/list")
                    && it.respond(200, &labelled(label), body)
            });
            let gateway = front(&upstream).start();
            let alice = gateway.legacy("alice");

            for reply in [
                alice.request("tools/list", json!({})),
                alice.call("up_say", json!({})),
            ] {
                assert!(
                    reply.message().contains("could not be read"),
                    "{}",
                    reply.raw
                );
                assert!(!reply.raw.contains("html"), "{}", reply.raw);
            }
            gateway.wait_for_log("the upstream is down");
        });
    }
}

#[test]
fn an_upstream_whose_list_is_unreadable_is_only_left_out_beside_one_that_lists() {
    let broken = Upstream::modern().on("tools/list", |call| {
        call.http().respond(200, &labelled("text/html"), "<html>");
    });
    let gateway = Setup::new()
        .upstream("broken", &broken)
        .upstream("fine", &Upstream::modern().tools(["say"]))
        .start();

    assert_eq!(gateway.modern("alice").tools(), ["fine_say"]);
    let alone = gateway.modern("alice").at("/servers/broken/mcp");
    assert_eq!(alone.request("tools/list", json!({})).code(), 503);
}
