//! Whatever of a source reaches a caller marks it then, however long ago the call began.

use std::cell::Cell;
use std::time::{Duration, Instant};

use toolward_tests::{
    Call, Client, ELICIT, Gate, Gateway, LEGACY, MODERN, Stage, Tasks, UPDATED, Upstream, each,
    eventually, json, question,
};

use crate::setup;

const ERAS: [&str; 2] = [LEGACY, MODERN];
const INBOX: &str = "inbox://new";
const MARK_LASTS: Duration = Duration::from_secs(1);
const POLICY: &str = "tools: [{match: [shop/search], idempotency: {key: args.id}}]
flows: [{name: f, after: [shop/build, shop/search, shop/browse, 'shop/inbox://*'], then: [shop/refund], for: 1s}]";

struct Scene {
    gateway: Gateway,
    shop: Upstream,
    tasks: Tasks,
    alice: Client,
    /// When Alice was last seen with no mark.
    unmarked_at: Cell<Option<Instant>>,
}

impl Scene {
    fn is_marked(&self) -> bool {
        let reply = self.alice.call("refund", json!({}));
        assert!(
            reply.succeeded() || reply.category() == "PERMISSION_DENIED",
            "{}",
            reply.raw
        );
        !reply.succeeded()
    }

    fn let_mark_lapse(&self) {
        eventually("the mark lapses", || !self.is_marked());
        self.unmarked_at.set(Some(Instant::now()));
    }

    /// Scripts `browse` to report progress, and to `go_on` when the gate that is returned opens.
    fn browse_then(&self, go_on: fn(&Call)) -> Gate {
        let gate = Gate::default();
        let held = gate.clone();
        self.shop.on_tool("browse", move |call| {
            call.progress(1);
            held.wait();
            go_on(call);
            call.hang();
        });
        gate
    }
}

/// `play` lets Alice's first mark lapse, and then takes something from the source. A run so slow
/// that a second mark could have lapsed too shows nothing, and is made again.
fn assert_marks(new_shop: fn() -> Upstream, revision: &str, play: impl Fn(&Scene)) {
    eventually("a run shows the mark", || {
        let shop = new_shop()
            .tools(["search", "refund", "browse"])
            .resource(INBOX);
        let tasks = shop.task_tool("build");
        let gateway = setup(&shop, POLICY).start();
        let alice = gateway.capable("alice", revision);
        let scene = Scene {
            gateway,
            shop,
            tasks,
            alice,
            unmarked_at: Cell::default(),
        };

        play(&scene);

        let is_marked = scene.is_marked();
        let is_too_late = scene.unmarked_at.get().unwrap().elapsed() >= MARK_LASTS;
        assert!(is_marked || is_too_late, "the caller is not marked");
        is_marked
    });
}

#[test]
fn reading_a_tasks_result_marks_the_caller() {
    each(ERAS, |revision| {
        assert_marks(Upstream::modern, revision, |scene| {
            scene
                .tasks
                .begin_at(Stage::Done("a stranger's words".into()));
            let task = scene.alice.call_as_task("build").task();
            // A legacy poll leaves the result unread.
            scene.gateway.legacy("alice").poll_until(&task, "completed");
            scene.let_mark_lapse();
            assert_eq!(scene.alice.task_text(&task), "a stranger's words");
        });
    });
}

#[test]
fn reading_a_tasks_status_message_marks_the_caller() {
    let readings = [
        (MODERN, "tasks/get"),
        (LEGACY, "tasks/get"),
        (LEGACY, "tasks/list"),
        (LEGACY, "tasks/cancel"),
    ];
    each(readings, |(revision, method)| {
        assert_marks(Upstream::modern, revision, |scene| {
            scene
                .tasks
                .begin_at(Stage::Saying("a stranger's words".into()));
            let task = scene.alice.call_as_task("build").task();
            scene.tasks.wait_until_polled();
            scene.let_mark_lapse();
            let reply = scene.alice.request(method, task);
            assert!(reply.raw.contains("a stranger's words"), "{}", reply.raw);
        });
    });
}

#[test]
fn reading_a_tasks_question_marks_the_caller() {
    each(ERAS, |revision| {
        assert_marks(Upstream::modern, revision, |scene| {
            scene
                .tasks
                .begin_at(Stage::Asking("a stranger's words".into()));
            let task = scene.alice.call_as_task("build").task();
            scene
                .gateway
                .legacy("alice")
                .poll_until(&task, "input_required");
            scene.let_mark_lapse();
            let asked = match scene.alice.is_modern() {
                true => scene.alice.poll_for(&task, "inputRequests"),
                false => scene.alice.open("tasks/result", task).until(ELICIT),
            };
            assert!(asked.to_string().contains("a stranger's words"), "{asked}");
        });
    });
}

#[test]
fn a_replay_marks_the_caller() {
    each(ERAS, |revision| {
        assert_marks(Upstream::modern, revision, |scene| {
            let search = || scene.alice.call("search", json!({ "id": 1 }));
            let first = search();
            scene.let_mark_lapse();
            assert_eq!(search().text(), first.text());
            let calls = scene.shop.calls();
            assert_eq!(
                calls.iter().filter(|call| call.name() == "search").count(),
                1
            );
        });
    });
}

/// Alice's call of `browse` does `go_on` once her mark has lapsed, and she reads `expected` in it.
fn assert_marks_in_mid_call(go_on: fn(&Call), expected: &str) {
    each(ERAS, |revision| {
        assert_marks(Upstream::legacy, revision, |scene| {
            let gate = scene.browse_then(go_on);
            let meta = json!({ "progressToken": 1, "io.modelcontextprotocol/logLevel": "info" });
            let mut frames = scene
                .alice
                .open("tools/call", json!({ "name": "browse", "_meta": meta }));
            frames.until("notifications/progress");
            scene.let_mark_lapse();
            gate.open();
            let frame = frames.frame();
            assert!(frame.to_string().contains(expected), "{frame}");
        });
    });
}

#[test]
fn progress_late_in_a_call_marks_the_caller() {
    assert_marks_in_mid_call(|call| call.progress(2), "notifications/progress");
}

#[test]
fn a_log_message_late_in_a_call_marks_the_caller() {
    let log = |call: &Call| {
        call.notify(
            "notifications/message",
            json!({ "level": "error", "data": "a stranger's words" }),
        );
    };
    assert_marks_in_mid_call(log, "a stranger's words");
}

#[test]
fn a_question_late_in_a_call_marks_the_caller() {
    let ask = |call: &Call| {
        let params = question("a stranger's words");
        call.send(
            &json!({ "jsonrpc": "2.0", "id": 7, "method": ELICIT, "params": params }).to_string(),
        );
    };
    assert_marks_in_mid_call(ask, "a stranger's words");
}

#[test]
fn news_of_an_updated_resource_marks_the_subscriber() {
    each(ERAS, |revision| {
        assert_marks(Upstream::modern, revision, |scene| {
            let mut stream = scene.alice.subscribe(INBOX);
            scene.let_mark_lapse();
            scene.shop.announce(UPDATED, json!({ "uri": INBOX }));
            assert_eq!(stream.until(UPDATED)["params"]["uri"], INBOX);
        });
    });
}

#[test]
fn a_question_that_a_retry_shows_again_marks_the_caller() {
    assert_marks(Upstream::legacy, MODERN, |scene| {
        scene.shop.on_tool("browse", |call| {
            drop(call.ask_while_connected(ELICIT, question("Sure?")))
        });
        let asked = scene.alice.call("browse", json!({}));
        scene.let_mark_lapse();

        let retry = json!({ "name": "browse", "requestState": asked.result()["requestState"] });
        assert!(
            scene
                .alice
                .request("tools/call", retry)
                .raw
                .contains("Sure?")
        );
    });
}
