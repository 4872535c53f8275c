//! `toolward stdio`: the same pipeline for a client that starts it as a child.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use toolward_tests::{
    Client, Folder, Kind, LEGACY, MODERN, Setup, Upstream, Value, WAIT_TIMEOUT, eventually, json,
    wait_for,
};

use crate::rig::{NO_SECRETS, across_eras, front, watched};
use crate::validity::assert_valid_response;

struct Desktop {
    process: Child,
    lines: Receiver<String>,
    /// Only writes frames; it connects to nothing.
    writer: Client,
    folder: Folder,
}

impl Desktop {
    fn start(setup: Setup, revision: &str) -> Self {
        let folder = setup.write();
        let mut command = folder.command(&["stdio", "--as", "alice"]);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let capabilities = json!({ "elicitation": {} });
        let mut writer = Client::new(([127, 0, 0, 1], 0).into()).capabilities(capabilities.clone());
        if revision == MODERN {
            writer = writer.speaking(MODERN);
        }
        let desktop = Self {
            process,
            lines,
            writer,
            folder,
        };
        if revision != MODERN {
            let info = json!({ "name": "desktop", "version": "1" });
            desktop.request("initialize", json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info }));
            assert_eq!(desktop.frame()["result"]["protocolVersion"], revision);
            desktop.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        }
        desktop
    }

    /// Returns the request's id.
    fn request(&self, method: &str, params: Value) -> Value {
        let frame = self.writer.frame(method, params);
        self.send(&frame);
        frame["id"].clone()
    }

    fn send(&self, line: impl std::fmt::Display) {
        self.process
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{line}\r\n").as_bytes())
            .unwrap();
    }

    #[track_caller]
    fn frame(&self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(WAIT_TIMEOUT).unwrap()).unwrap()
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn lists_calls_progress_refusals_and_audit_work_on_stdio() {
    across_eras(|kind, revision| {
        let upstream = Upstream::new(kind)
            .tools(["secret"])
            .on_tool("open", |call| {
                call.progress(1);
                call.reply_text("done");
            });
        let desktop = Desktop::start(front(&upstream).policy(NO_SECRETS), revision);

        desktop.request("tools/list", json!({}));
        let listed = desktop.frame();
        assert_valid_response(revision, "tools/list", &listed);
        assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 1);

        desktop.request("tools/call", watched("up_open"));
        assert_eq!(desktop.frame()["params"]["progressToken"], "mine");
        assert_eq!(desktop.frame()["result"]["content"][0]["text"], "done");

        desktop.request("tools/call", watched("up_secret"));
        assert_eq!(desktop.frame()["error"]["code"], -32602);
        let last = desktop.folder.audit().pop().unwrap();
        assert_eq!(
            (&last["caller"]["subject"], &last["decision"]),
            (&json!("alice"), &json!("deny"))
        );
    });
}

#[test]
fn a_slow_call_blocks_no_other_and_can_be_cancelled() {
    across_eras(|kind, revision| {
        let cancelled = toolward_tests::Gate::default();
        let gate = cancelled.clone();
        let upstream = Upstream::new(kind)
            .tools(["echo"])
            .on_tool("slow", move |call| {
                call.wait_for_cancel();
                gate.open();
            });
        let desktop = Desktop::start(front(&upstream), revision);
        let slow = desktop.request("tools/call", watched("up_slow"));
        upstream.wait_for("tools/call");

        let quick = desktop.request("tools/call", watched("up_echo"));
        assert_eq!(desktop.frame()["id"], quick);

        desktop.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": slow } }));
        cancelled.wait();
    });
}

#[test]
fn a_question_in_mid_call_is_asked_on_stdout() {
    let upstream = Upstream::legacy().on_tool("ask", |call| {
        call.reply_text(
            call.ask("elicitation/create", json!({ "message": "Sure?" }))["result"]["action"]
                .as_str()
                .unwrap(),
        );
    });
    let desktop = Desktop::start(front(&upstream), LEGACY);

    desktop.request("tools/call", watched("up_ask"));
    desktop.send(
        json!({ "jsonrpc": "2.0", "id": desktop.frame()["id"], "result": { "action": "decline" } }),
    );

    assert_eq!(desktop.frame()["result"]["content"][0]["text"], "decline");
}

#[test]
fn a_bad_or_oversized_line_gets_an_error_and_the_next_is_served() {
    let upstream = Upstream::legacy().tools(["echo"]);
    let desktop = Desktop::start(front(&upstream).set("bounds.request", "16KiB"), LEGACY);

    desktop.send("");
    desktop.send("{not json");
    assert_eq!(desktop.frame()["error"]["code"], -32700);
    desktop.request(
        "tools/call",
        json!({ "name": "up_echo", "arguments": { "a": "x".repeat(100_000) } }),
    );
    assert_eq!(desktop.frame()["error"]["code"], -32600);

    let id = desktop.request("ping", json!({}));
    assert_eq!(
        desktop.frame(),
        json!({ "jsonrpc": "2.0", "id": id, "result": {} })
    );
    assert!(upstream.calls().is_empty());
}

#[test]
fn saving_the_policy_applies_on_stdio_too() {
    let upstream = Upstream::legacy().tools(["secret"]);
    let desktop = Desktop::start(front(&upstream), LEGACY);
    desktop.request("tools/list", json!({}));
    desktop.frame();

    desktop.folder.write("policy.yaml", NO_SECRETS);

    assert_eq!(
        desktop.frame()["method"],
        "notifications/tools/list_changed"
    );
    desktop.request("tools/call", watched("up_secret"));
    assert_eq!(desktop.frame()["error"]["code"], -32602);
}

#[test]
fn at_the_end_of_stdin_every_request_is_answered_and_the_children_end() {
    let upstream = Upstream::new(Kind::Stdio).tools(["echo"]);
    let mut desktop = Desktop::start(front(&upstream), LEGACY);
    for _ in 0..3 {
        desktop.request("tools/call", watched("up_echo"));
    }

    drop(desktop.process.stdin.take());

    for _ in 0..3 {
        assert_eq!(desktop.frame()["result"]["content"][0]["text"], "{}");
    }
    assert!(wait_for("it exits", || desktop.process.try_wait().unwrap()).success());
    eventually("no child is left", || {
        upstream.children().iter().all(|child| !child.running)
    });
}
