use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use toolward_tests::{Folder, Gateway, eventually, json};

use crate::{approval_id, at_once, decide, setup, shop};

const STATEFUL: &str = "limits: [{name: daily, tools: [shop/search], rate: 10/d}]
tools: [{match: [shop/refund], idempotency: {key: args.id}, approval: {by: {groups: [finance]}, wait: 0s}}]";

#[test]
fn a_session_outlives_a_crash_and_is_still_its_owners_alone() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let alice = gateway.legacy("alice");
    gateway.restart();

    let bob = gateway
        .client("bob")
        .header("Mcp-Session-Id", alice.session().unwrap());
    assert_eq!(bob.call("search", json!({})).status, 404);
    alice.call("search", json!({})).result();
}

#[test]
fn processes_that_start_together_share_one_state_and_each_write_a_chain() {
    let (shop, _) = shop();
    let shared = Folder::default();
    let state = shared.path("state");
    let gateways = at_once(3, || {
        setup(&shop, STATEFUL)
            .set("state_dir", state.to_str().unwrap())
            .start()
    });
    let turn = AtomicUsize::new(0);
    let call = |tool| {
        gateways[turn.fetch_add(1, Ordering::Relaxed) % 3]
            .modern("alice")
            .call(tool, json!({ "id": "R1" }))
    };

    let searches = at_once(30, || call("search").succeeded());
    assert_eq!(searches.iter().filter(|passed| **passed).count(), 10);
    let id = approval_id(&call("refund"));
    assert_eq!(decide(&gateways[2], "fiona", &id, "approve"), 200);
    assert_eq!(at_once(30, || call("refund").succeeded()), [true; 30]);
    assert_eq!(shop.calls().len(), 11);

    let verdict = gateways[0]
        .folder
        .run(&["audit", "verify", "--json"])
        .json();
    assert_eq!(
        (
            &verdict["intact"],
            verdict["chains"].as_array().unwrap().len()
        ),
        (&json!(true), 3)
    );
    let tail = gateways[0]
        .folder
        .run(&["audit", "tail", "-n", "100", "--tool", "search"]);
    assert_eq!(tail.ok().lines().count(), 30);
}

#[test]
fn the_state_is_private_and_holds_no_argument_or_result_in_the_clear() {
    let (shop, _) = shop();
    let gateway = setup(&shop, STATEFUL).start();
    let refund = || {
        gateway
            .modern("alice")
            .call("refund", json!({ "id": "R1", "password": "hunter2222" }))
    };
    assert_eq!(
        decide(&gateway, "fiona", &approval_id(&refund()), "approve"),
        200
    );
    assert!(refund().text().contains("hunter2222"));

    let entries = ["state", "state/audit"]
        .into_iter()
        .flat_map(|dir| fs::read_dir(gateway.folder.path(dir)).unwrap());
    for path in entries.map(|entry| entry.unwrap().path()) {
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o077,
            0,
            "{path:?}"
        );
        assert!(
            !String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).contains("hunter2222"),
            "{path:?}"
        );
    }
}

#[test]
fn while_the_store_cannot_be_written_only_calls_that_need_it_are_refused() {
    let (shop, gate) = shop();
    gate.open();
    let gateway = setup(&shop, STATEFUL).start();
    let alice = gateway.modern("alice");
    let writer = rusqlite::Connection::open(gateway.folder.path("state/store.sqlite")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();

    assert_eq!(
        alice.call("search", json!({})).category(),
        "DEPENDENCY_UNAVAILABLE"
    );
    alice.call("slow", json!({})).result();
    assert_eq!(shop.calls().len(), 1);
    drop(writer);
    assert_eq!(gateway.metric("toolward_store_failures_total", &[]), 1.0);
    alice.call("search", json!({})).result();
}

#[test]
fn a_damaged_or_newer_state_stops_the_start_and_is_left_as_it_was() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    gateway.stop();
    let refuses = |cause: &str| {
        let ran = gateway.folder.run(&["serve"]);
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
    };

    let store = rusqlite::Connection::open(gateway.folder.path("state/store.sqlite")).unwrap();
    store.pragma_update(None, "user_version", 2).unwrap();
    drop(store);
    refuses("newer");
    for (file, cause) in [
        ("state/store.sqlite", "database"),
        ("state/secret", "damaged"),
    ] {
        let junk = "junk ".repeat(1000);
        gateway.folder.write(file, &junk);
        refuses(cause);
        assert_eq!(gateway.folder.read(file), junk);
    }
}

fn open_store(gateway: &Gateway) -> rusqlite::Connection {
    rusqlite::Connection::open(gateway.folder.path("state/store.sqlite")).unwrap()
}

#[test]
fn while_the_store_is_locked_writes_share_one_deadline_and_are_never_run_late() {
    let (shop, _) = shop();
    let gateway = setup(&shop, STATEFUL).start();
    let alice = gateway.modern("alice");
    alice.tools();
    let lock = open_store(&gateway);
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    // One after another, these would wait for 40 s.
    let began = Instant::now();
    for refused in at_once(20, || alice.call("search", json!({}))) {
        assert_eq!(refused.category(), "DEPENDENCY_UNAVAILABLE");
    }
    assert!(
        began.elapsed() < Duration::from_secs(8),
        "{:?}",
        began.elapsed()
    );
    drop(lock);
    // The limit is ten a day, and none of the refused calls has been charged to it.
    assert!((0..10).all(|_| alice.call("search", json!({})).succeeded()));
}

#[test]
fn a_gateway_starts_on_a_locked_store_and_reads_do_not_wait_behind_writes() {
    let (shop, _) = shop();
    let gateway = setup(&shop, STATEFUL).start();
    gateway.stop();
    let lock = open_store(&gateway);
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    gateway.restart();

    std::thread::scope(|scope| {
        let writes =
            scope.spawn(|| at_once(8, || gateway.modern("alice").call("search", json!({}))));
        let mut reads = 0;
        while !writes.is_finished() {
            assert_eq!(gateway.admin("GET", "/readyz").send().status, 200);
            reads += 1;
        }
        assert!(reads > 5, "{reads}");
    });
}

#[test]
fn with_300_000_expired_rows_calls_are_served_while_the_rows_are_deleted() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "limits: [{name: many, rate: 100000/d}]").start();
    gateway.stop();
    let store = open_store(&gateway);
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000)
        INSERT INTO entries SELECT 'sessions', printf('%032d', i), 'alice', i, 'a session' FROM n";
    store.execute(fill, []).unwrap();
    let oldest = || -> i64 {
        let sql = "SELECT coalesce(min(expires), 300001) FROM entries";
        store.query_row(sql, [], |row| row.get(0)).unwrap()
    };

    gateway.restart();
    let alice = gateway.legacy("alice");
    alice.call("search", json!({})).result();
    assert!(oldest() < 300_000, "the call waited for all of them");
    for expired in (0..=300_000).step_by(30_000) {
        eventually("more rows are deleted", || {
            alice.call("search", json!({})).result();
            oldest() > expired
        });
    }
    assert_eq!(gateway.metric("toolward_store_failures_total", &[]), 0.0);
}
