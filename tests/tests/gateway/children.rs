//! Upstreams that are child processes: what they get, how many there are, and how they end.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolward_tests::{Gate, Gateway, Kind, Ran, Setup, Signal, Upstream, eventually, json};

use crate::rig::{ERAS, assert_unavailable, each, front};

/// Leaves a grandchild behind and outlasts its stdin, and both ignore SIGTERM.
const STUBBORN: &str = r#"trap '' TERM; sleep 45 & echo $$ $! >> pids; "$@"; wait"#;

/// Its tool `who` names the child that runs it.
fn self_naming() -> Upstream {
    Upstream::stdio().on_tool("who", |call| {
        call.reply_text(call.request.session.as_deref().unwrap())
    })
}

fn running(upstream: &Upstream) -> usize {
    upstream
        .children()
        .iter()
        .filter(|child| child.running)
        .count()
}

fn stubborn(upstream: &Upstream) -> Gateway {
    let gateway = Setup::new()
        .set("upstreams.up", upstream.config_wrapped(STUBBORN))
        .file("work/.keep", "")
        .set("upstreams.up.cwd", "work")
        .start();
    gateway.legacy("alice").call("up_who", json!({})).result();
    gateway
}

#[track_caller]
fn wait_until_none_is_left(gateway: &Gateway) {
    eventually("every process of the upstream has ended", || {
        let pids = gateway
            .folder
            .read("work/pids")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(",");
        let states = Ran::from(Command::new("ps").args(["-o", "stat=", "-p", &pids])).stdout;
        states
            .split_whitespace()
            .all(|state| state.starts_with('Z'))
    });
}

#[test]
fn a_child_gets_its_own_env_and_cwd_and_none_of_the_gateways_secrets() {
    let upstream = self_naming();
    let gateway = front(&upstream)
        .env("CLOUD_SECRET", "for the gateway alone")
        .env("HANDED_ON", "for the child")
        .file("work/.keep", "")
        .set("upstreams.up.env", json!({ "TOKEN": "${HANDED_ON}" }))
        .set("upstreams.up.cwd", "work")
        .start();
    gateway.legacy("alice").call("up_who", json!({})).result();

    for child in upstream.children() {
        assert_eq!(child.env["TOKEN"], "for the child");
        assert_eq!(child.env["PATH"], std::env::var("PATH").unwrap());
        assert!(
            !child
                .env
                .keys()
                .any(|name| ["CLOUD_SECRET", "HANDED_ON", "CARGO"].contains(&name.as_str()))
        );
        assert_eq!(
            child.cwd,
            gateway.folder.path("work").canonicalize().unwrap()
        );
    }
}

#[test]
fn each_session_or_stateless_caller_has_a_child_unless_it_is_shared() {
    each([(false, 4), (true, 1)], |(shared, expected)| {
        let upstream = self_naming();
        let gateway = front(&upstream).set("upstreams.up.shared", shared).start();
        let clients = [
            gateway.legacy("alice"),
            gateway.legacy("alice"),
            gateway.modern("alice"),
            gateway.modern("alice"),
            gateway.modern("bob"),
        ];
        let mut children: Vec<_> = clients
            .iter()
            .chain(&clients)
            .map(|client| client.call("up_who", json!({})).text().to_owned())
            .collect();
        children.sort();
        children.dedup();
        assert_eq!(children.len(), expected);
    });
}

#[test]
fn clients_that_share_a_child_and_an_id_each_get_their_own_progress_and_answer() {
    each([Kind::Stdio, Kind::ModernStdio], |kind| {
        let upstream = Upstream::new(kind).tools(["echo"]);
        let gateway = front(&upstream).set("upstreams.up.shared", true).start();
        let clients = [
            ("alice", gateway.legacy("alice")),
            ("bob", gateway.modern("bob")),
        ];

        for id in [
            json!(1),
            json!(0),
            json!("1"),
            json!(9_007_199_254_740_993_u64),
        ] {
            let (arrivals, second_answered) = (AtomicUsize::new(0), Gate::default());
            upstream.on_tool("echo", move |call| {
                if arrivals.fetch_add(1, Ordering::SeqCst) == 0 {
                    second_answered.wait();
                }
                let name = call.arguments()["name"].as_str().unwrap();
                call.progress(name.len() as u64);
                call.reply_text(name);
                second_answered.open();
            });
            std::thread::scope(|scope| {
                for (name, client) in &clients {
                    let params = json!({ "name": "up_echo", "arguments": { "name": name }, "_meta": { "progressToken": id } });
                    let mut frame = client.frame("tools/call", params);
                    frame["id"] = id.clone();
                    scope.spawn(move || {
                        let reply = client.post(&frame).reply();
                        assert_eq!((reply.text(), &reply.frame["id"]), (*name, &frame["id"]));
                        let progress: Vec<_> = reply
                            .before
                            .iter()
                            .map(|notice| &notice["params"])
                            .collect();
                        assert_eq!(
                            progress,
                            [&json!({ "progressToken": frame["id"], "progress": name.len() })]
                        );
                    });
                }
            });
        }
    });
}

#[test]
fn clients_that_come_and_go_abruptly_leave_a_bounded_number_of_children() {
    let upstream = self_naming();
    let gateway = Setup::new()
        .set("upstreams.up", upstream.config_wrapped(r#""$@"; true"#))
        .set("upstreams.up.max_children", 3)
        .start();

    for _ in 0..10 {
        gateway.legacy("alice").call("up_who", json!({})).result();
    }

    // The gateway may keep one more of its own, for lists.
    eventually("the children are within the bound", || {
        running(&upstream) <= 3 + 1
    });
    gateway.stop();
    eventually("no child is left", || running(&upstream) == 0);
}

#[test]
fn a_busy_child_is_not_stopped_to_make_room() {
    let finish = Gate::default();
    let gate = finish.clone();
    let upstream = self_naming().on_tool("slow", move |call| {
        call.progress(1);
        gate.wait();
        call.reply_text("done");
    });
    let gateway = front(&upstream).set("upstreams.up.max_children", 2).start();
    let mut slow = gateway
        .legacy("alice")
        .open("tools/call", crate::rig::watched("up_slow"));
    slow.until("notifications/progress");

    for _ in 0..4 {
        gateway.legacy("bob").call("up_who", json!({}));
    }

    finish.open();
    assert_eq!(slow.reply().text(), "done");
}

#[test]
fn a_caller_who_only_lists_costs_nobody_a_child() {
    each(ERAS, |revision| {
        let upstream = self_naming();
        let gateway = front(&upstream).set("upstreams.up.max_children", 1).start();
        let alice = gateway.legacy("alice");
        let own = alice.call("up_who", json!({})).text().to_owned();

        let bob = gateway.capable("bob", revision);
        assert_eq!(bob.tools(), alice.tools());

        assert_eq!(alice.call("up_who", json!({})).text(), own);
        assert_ne!(bob.call("up_who", json!({})).text(), own);
    });
}

#[test]
fn a_list_that_has_changed_is_fetched_even_at_the_cost_of_a_child() {
    let upstream = self_naming().on_tool("change", |call| {
        call.notify("notifications/tools/list_changed", json!({}));
        call.reply_text("done");
    });
    let gateway = front(&upstream).set("upstreams.up.max_children", 1).start();
    let alice = gateway.modern("alice");
    alice.call("up_who", json!({})).result();
    upstream.tools(["new"]);
    alice.call("up_change", json!({})).result();

    let bob = gateway.capable("bob", ERAS[0]);

    eventually("the new tool is listed", || {
        bob.tools().contains(&"up_new".to_owned())
    });
}

#[test]
fn a_caller_who_starts_many_children_loses_its_own_first() {
    let upstream = self_naming();
    let gateway = front(&upstream).set("upstreams.up.max_children", 4).start();
    let alice = gateway.legacy("alice");
    let own = alice.call("up_who", json!({})).text().to_owned();

    for n in 0..6 {
        gateway.legacy("bob").call("up_who", json!({}));
        let novel = json!({ "experimental": { "novel": { "n": n } } });
        gateway
            .modern("bob")
            .capabilities(novel)
            .call("up_who", json!({}));
    }

    assert_eq!(alice.call("up_who", json!({})).text(), own);
}

#[test]
fn an_eviction_is_logged_with_its_caller_and_counted_and_takes_one_child() {
    let upstream = self_naming();
    // The wrapper is slow to end, which must not cost a second client its child.
    let gateway = Setup::new()
        .set(
            "upstreams.up",
            upstream.config_wrapped(r#""$@"; exec tail -f /dev/null"#),
        )
        .set("upstreams.up.max_children", 2)
        .start();
    let evictions = || gateway.metric("toolward_child_evictions_total", &[("upstream", "up")]);
    let [alice, bob, admin] = ["alice", "bob", "admin"].map(|subject| gateway.legacy(subject));
    let who = |client: &toolward_tests::Client| client.call("up_who", json!({})).text().to_owned();
    who(&alice);
    let bobs = who(&bob);
    assert_eq!(evictions(), 0.0);

    who(&admin);

    assert_eq!((who(&bob), evictions()), (bobs, 1.0));
    gateway.wait_for_log("evicted");
    let log = gateway.log();
    let line = log.lines().find(|line| line.contains("evicted")).unwrap();
    assert!(
        line.contains("max_children") && line.contains("alice"),
        "{line}"
    );
}

#[test]
fn an_idle_child_is_stopped_and_the_next_call_starts_another() {
    let upstream = self_naming();
    let gateway = front(&upstream).set("upstreams.up.idle", "1s").start();
    let alice = gateway.legacy("alice");
    let first = alice.call("up_who", json!({})).text().to_owned();

    eventually("the idle child has ended", || {
        upstream
            .children()
            .iter()
            .any(|child| first == format!("child-{}", child.pid) && !child.running)
    });

    assert_ne!(alice.call("up_who", json!({})).text(), first);
}

#[test]
fn a_child_that_dies_in_mid_call_is_not_given_the_call_again_and_is_replaced() {
    each([false, true], |shared| {
        let upstream = self_naming().on_tool("crash", |call| call.hang_up());
        let gateway = front(&upstream).set("upstreams.up.shared", shared).start();
        let alice = gateway.legacy("alice");

        let reply = alice.call("up_crash", json!({}));

        assert_unavailable(&reply);
        assert!(reply.message().contains("unknown"), "{}", reply.raw);
        eventually("a new child answers", || {
            alice.call("up_who", json!({})).succeeded()
        });
        assert_eq!(
            upstream
                .calls()
                .iter()
                .filter(|call| call.name() == "crash")
                .count(),
            1
        );
    });
}

#[test]
fn a_child_that_cannot_start_is_retried_with_backoff_and_its_complaint_is_logged() {
    let upstream = self_naming();
    let script =
        r#"echo >> starts; [ -e mended ] && exec "$@"; echo 'no licence file' >&2; exit 3"#;
    let gateway = Setup::new()
        .set("upstreams.up", upstream.config_wrapped(script))
        .file("work/.keep", "")
        .set("upstreams.up.cwd", "work")
        .start();
    let alice = gateway.legacy("alice");

    for _ in 0..100 {
        assert!(!alice.call("up_who", json!({})).succeeded());
    }

    let starts = gateway.folder.read("work/starts").len();
    assert!(starts < 30, "100 calls started the command {starts} times");
    gateway.wait_for_log("no licence file");
    gateway.folder.write("work/mended", "");
    eventually("the child works", || {
        alice.call("up_who", json!({})).succeeded()
    });
}

#[test]
fn what_a_chatty_child_prints_is_logged_under_its_name_and_the_call_works() {
    let upstream = Upstream::stdio().on_tool("talk", |call| {
        call.write(b"Working on it...\n\n\xff\xfe\n{\"level\":\"info\"}\n42\n");
        call.reply_text("done");
    });
    let script = r#"echo 'Welcome to Chatty 1.0'; printf 'first complaint \033[2J\n' >&2
        head -c 3000000 /dev/zero | tr '\0' x >&2; yes 'more noise' | head -n 20000 >&2; exec "$@""#;
    let gateway = Setup::new()
        .set("upstreams.talker", upstream.config_wrapped(script))
        .start();
    let alice = gateway.legacy("alice");

    eventually("the child is listed", || alice.tools() == ["talker_talk"]);
    assert_eq!(alice.call("talker_talk", json!({})).text(), "done");

    for said in ["Welcome to Chatty", "first complaint"] {
        gateway.wait_for_log(said);
        assert!(
            gateway
                .log()
                .lines()
                .any(|line| line.contains(said) && line.contains("talker"))
        );
    }
    assert!(!gateway.log().contains("\x1b[2J"));
    assert!(gateway.log().lines().all(|line| line.len() < 100_000));
}

#[test]
fn a_childs_whole_process_group_ends_with_the_gateway_however_that_ends() {
    each(
        [Signal::SIGTERM, Signal::SIGINT, Signal::SIGKILL],
        |signal| {
            let upstream = self_naming();
            let gateway = stubborn(&upstream);
            gateway.signal(signal);
            wait_until_none_is_left(&gateway);
        },
    );
}

#[test]
fn a_childs_whole_process_group_ends_when_its_upstream_is_removed() {
    let (upstream, other) = (self_naming(), Upstream::legacy());
    let gateway = stubborn(&upstream);
    gateway.set("upstreams", json!({ "other": other.config() }));
    wait_until_none_is_left(&gateway);
}
