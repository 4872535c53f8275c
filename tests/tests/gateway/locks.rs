//! Servers that hold a lock for as long as they run, under default settings.

use toolward_tests::{Client, Gateway, Setup, Upstream, eventually, json, pairs};

use crate::rig::{ERAS, assert_unavailable, each};

/// What a second process does.
const EXITS: &str =
    r#"exec 9>lock; flock -n 9 || { echo 'the database is locked' >&2; exit 1; }; exec "$@""#;
const EXITS_SILENTLY: &str = r#"exec flock -n lock "$@""#;
const WAITS: &str = r#"exec flock lock "$@""#;
const FAILS_ITS_CALLS: &str = r#"exec 9>lock; flock -n 9 || export LOCKED_OUT=1; exec "$@""#;
const REFUSES_ITS_HANDSHAKE: &str = r#"exec 9>lock; flock -n 9 && exec "$@"
    exec sed -u 's/.*"id":\([0-9]*\).*/{"jsonrpc":"2.0","id":\1,"error":{"code":1,"message":"database is locked"}}/'"#;
/// The first process keeps the lock until it gets SIGTERM.
const LINGERS: &str = r#"exec 9>lock; flock -n 9 || exit 1; "$@"; exec tail -f /dev/null"#;
const SCRIPTS: [&str; 5] = [EXITS, EXITS_SILENTLY, WAITS, FAILS_ITS_CALLS, LINGERS];

fn locking(script: &str) -> (Upstream, Setup) {
    let upstream = Upstream::stdio().prompt("greet").resource("file:///a");
    upstream.on_tool("who", |call| {
        call.reply_text(call.request.session.as_deref().unwrap())
    });
    let setup = Setup::new()
        .set("upstreams.up", upstream.config_wrapped(script))
        .file("work/.keep", "")
        .set("upstreams.up.cwd", "work");
    (upstream, setup)
}

/// The child that serves `client`, which must be one that got the lock.
#[track_caller]
fn who(client: &Client, upstream: &Upstream) -> String {
    let name = client.call("up_who", json!({})).text().to_owned();
    let children = upstream.children();
    let child = children
        .iter()
        .find(|it| name == format!("child-{}", it.pid));
    assert!(!child.unwrap().env.contains_key("LOCKED_OUT"));
    name
}

fn is_up(gateway: &Gateway) -> bool {
    gateway.metric("toolward_upstream_up", &[("upstream", "up")]) == 1.0
}

#[test]
fn a_caller_gets_the_lock_and_every_list_whatever_a_second_process_does() {
    each(pairs(&SCRIPTS, &ERAS), |(script, revision)| {
        let (upstream, setup) = locking(script);
        let gateway = setup.start();
        let alice = gateway.capable("alice", revision);
        assert_eq!(alice.tools(), ["up_who"]);

        let child = who(&alice, &upstream);

        assert_eq!(alice.list("prompts/list", "prompts").len(), 1);
        assert!(alice.read("file:///a").succeeded());
        upstream.tools(["unannounced"]);
        eventually("the list is fetched again", || {
            alice.call("up_unannounced", json!({})).succeeded()
        });
        assert_eq!(who(&alice, &upstream), child);
        assert!(is_up(&gateway));
    });
}

#[test]
fn the_child_that_lists_for_one_caller_does_not_lock_that_caller_out() {
    each(ERAS, |revision| {
        let (upstream, setup) = locking(EXITS);
        let gateway = setup.set("upstreams.up.identity", "meta").start();
        who(&gateway.client("alice").speaking(revision), &upstream);
    });
}

#[test]
fn another_caller_sees_the_tools_and_gets_a_child_of_its_own_once_the_lock_is_free() {
    let (upstream, setup) = locking(EXITS);
    let gateway = setup.start();
    let alice = gateway.legacy("alice");
    let child = who(&alice, &upstream);
    let bob = gateway.modern("bob");

    assert_eq!(bob.tools(), ["up_who"]);
    assert_unavailable(&bob.call("up_who", json!({})));
    gateway.wait_for_log("shared: true");
    assert!(is_up(&gateway));
    assert_eq!(who(&alice, &upstream), child);

    alice.http("DELETE").send();
    assert_ne!(who(&bob, &upstream), child);
}

#[test]
fn a_callers_new_session_takes_the_lock_from_one_that_was_never_ended() {
    each(
        [EXITS, EXITS_SILENTLY, LINGERS, REFUSES_ITS_HANDSHAKE],
        |script| {
            let (upstream, setup) = locking(script);
            let gateway = setup.start();
            let first = who(&gateway.legacy("alice"), &upstream);
            assert_ne!(who(&gateway.legacy("alice"), &upstream), first);
            assert_eq!(gateway.metric("toolward_child_evictions_total", &[]), 1.0);
        },
    );
}

#[test]
fn a_server_that_is_merely_broken_costs_no_session_its_child() {
    let script = r#"echo "Requirement already satisfied ($$ ms)" >&2; echo 'Saved lockfile'
        [ -e broken ] && { echo 'SyntaxError' >&2; exit 1; }; exec "$@""#;
    let (upstream, setup) = locking(script);
    let gateway = setup.start();
    let alice = gateway.legacy("alice");
    let child = who(&alice, &upstream);
    gateway.folder.write("work/broken", "");

    assert_unavailable(&gateway.legacy("alice").call("up_who", json!({})));
    assert_eq!(who(&alice, &upstream), child);
}

#[test]
fn the_lock_passes_to_the_upstream_that_a_reload_makes() {
    each(pairs(&SCRIPTS, &[false, true]), |(script, shared)| {
        let (upstream, setup) = locking(script);
        let gateway = setup.set("upstreams.up.shared", shared).start();
        let alice = gateway.legacy("alice");
        let before = who(&alice, &upstream);

        gateway.set("upstreams.up.env", json!({ "LEVEL": "debug" }));

        assert_eq!(alice.tools(), ["up_who"]);
        assert_ne!(who(&alice, &upstream), before);
    });
}

#[test]
fn the_lock_passes_to_the_new_process_of_an_upgrade() {
    each(
        pairs(&[EXITS, LINGERS], &[false, true]),
        |(script, has_called)| {
            let (upstream, setup) = locking(script);
            let other = Upstream::legacy().tools(["echo"]);
            let gateway = setup.upstream("other", &other).start();
            let alice = gateway.legacy("alice");
            let tools = alice.tools();
            assert_eq!(tools.len(), 2);
            has_called.then(|| who(&alice, &upstream));

            let _successor = gateway.start_upgrade();
            gateway.wait_for_log("a new process has taken over");

            assert_eq!(alice.tools(), tools);
            eventually("the old process exits", || gateway.exit_status().is_some());
            assert_eq!(alice.tools(), tools);
            who(&alice, &upstream);
        },
    );
}

#[test]
fn the_commands_that_list_run_one_child_at_a_time() {
    let commands = [&["check", "--online"][..], &["tools"], &["pin", "--accept"]];
    each(
        pairs(&[EXITS, WAITS, LINGERS], &commands),
        |(script, command)| {
            let (_upstream, setup) = locking(script);
            let ran = setup.write().run(command);
            assert!(
                ran.code == Some(0) && !ran.stderr.contains("locked"),
                "{ran:?}"
            );
        },
    );
}
