//! A flow with no `for`.

use toolward_tests::{Client, Program, Value, json};

use crate::{files, setup};

const FLOW: &str = "flows: [{name: f, after: [fs/read], then: [fs/send]}]";

fn may_send(client: &Client) -> bool {
    client.call("send", json!({})).succeeded()
}

fn end(client: &Client) {
    assert!(client.http("DELETE").send().status < 300);
}

#[test]
fn the_mark_lasts_until_every_session_that_read_has_ended_whatever_restarts() {
    let gateway = setup(&files(), FLOW).start();
    let [first, second, other] = [(); 3].map(|()| gateway.legacy("alice"));
    first.call("read", json!({})).result();
    second.call("read", json!({})).result();

    gateway.kill();
    gateway.restart();

    assert!(!may_send(&first) && !may_send(&other) && !may_send(&gateway.modern("alice")));
    assert!(may_send(&gateway.legacy("bob")));
    end(&second);
    assert!(!may_send(&other));
    end(&first);
    assert!(may_send(&other));
}

#[test]
fn one_open_session_among_many_that_have_ended_keeps_its_mark() {
    let gateway = setup(&files(), FLOW).start();
    let open = gateway.legacy("alice");
    open.call("read", json!({})).result();

    for _ in 0..40 {
        let brief = gateway.legacy("alice");
        brief.call("read", json!({})).result();
        end(&brief);
    }

    assert!(!may_send(&open));
    end(&open);
    assert!(may_send(&gateway.legacy("alice")));
}

#[test]
fn with_no_session_the_mark_outlasts_the_callers_sessions() {
    let gateway = setup(&files(), FLOW).start();
    let session = gateway.legacy("alice");
    session.call("read", json!({})).result();
    gateway.modern("alice").call("read", json!({})).result();

    end(&session);
    gateway.restart();

    assert!(!may_send(&gateway.modern("alice")) && !may_send(&gateway.legacy("alice")));
}

#[test]
fn over_stdio_the_mark_lasts_as_long_as_the_process() {
    let gateway = setup(&files(), FLOW).start();
    let mut command = gateway.folder.command(&["stdio", "--as", "alice"]);
    let mut stdio = Program::start(&mut command);
    let mut call = |tool: &str| {
        let frame = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool } });
        stdio.write_line(&frame.to_string());
        stdio.read_line("a reply").parse::<Value>().unwrap()["result"]["isError"] != true
    };

    assert!(call("send") && call("read") && !call("send"));
    assert!(!may_send(&gateway.modern("alice")));

    stdio.close_stdin();
    stdio.read_to_end();
    assert!(may_send(&gateway.modern("alice")));
}
