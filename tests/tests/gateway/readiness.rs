//! No tool vanishes while upstreams start: at first, in an upgrade, or after a reload.

use toolward_tests::{Gate, Gateway, Kind, Setup, Upstream, eventually, json};

use crate::rig::{each, front};

const BOTH: [&str; 2] = ["quick_echo", "up_echo"];

/// Holds each `method` from now on, until the gate opens.
fn hold(upstream: &Upstream, method: &str) -> Gate {
    let gate = Gate::default();
    let held = gate.clone();
    upstream.on(method, move |call| {
        held.wait();
        call.answer_plainly();
    });
    gate
}

fn beside_a_quick_one(upstream: &Upstream) -> Setup {
    let quick = Upstream::legacy().tools(["echo"]);
    Setup::new()
        .upstream("quick", &quick)
        .upstream("up", upstream)
}

fn readiness(gateway: &Gateway) -> (u16, String) {
    let mut response = gateway.admin("GET", "/readyz").send();
    (response.status, response.text().trim().to_owned())
}

#[test]
fn readyz_fails_until_every_upstream_has_listed_its_tools() {
    let kinds = [Kind::Legacy, Kind::Stdio];
    each(
        toolward_tests::pairs(&kinds, &["initialize", "tools/list"]),
        |(kind, method)| {
            let upstream = Upstream::new(kind).tools(["echo"]);
            let gate = hold(&upstream, method);
            let gateway = beside_a_quick_one(&upstream).start();
            assert_eq!(readiness(&gateway), (503, "upstreams are starting".into()));
            assert_eq!(gateway.admin("GET", "/healthz").send().status, 200);

            gate.open();

            eventually("it is ready", || readiness(&gateway).0 == 200);
            assert_eq!(gateway.legacy("alice").tools(), BOTH);
        },
    );
}

#[test]
fn an_upstream_that_is_dead_or_hangs_holds_up_neither_readyz_nor_an_upgrade() {
    each([Kind::Legacy, Kind::Stdio], |kind| {
        let hanging = Upstream::new(kind).on("initialize", |call| call.hang());
        let gateway = front(&hanging)
            .set("upstreams.up.timeout", "1s")
            .set("upstreams.dead", json!({ "command": "false" }))
            .start();
        eventually("it is ready", || readiness(&gateway).0 == 200);

        let _successor = gateway.start_upgrade();
        eventually("the old process exits", || gateway.exit_status().is_some());
        assert_eq!(readiness(&gateway).0, 200);
    });
}

#[test]
fn a_reload_that_removes_a_hanging_upstream_makes_the_gateway_ready() {
    let hanging = Upstream::stdio().on("initialize", |call| call.hang());
    let gateway = beside_a_quick_one(&hanging).start();
    assert_eq!(readiness(&gateway).0, 503);
    gateway.set("upstreams.up", json!(null));
    eventually("it is ready", || readiness(&gateway).0 == 200);
}

#[test]
fn the_old_process_serves_alone_until_the_new_ones_upstreams_have_started() {
    let upstream = Upstream::stdio().tools(["echo"]);
    // Shorter than the wait below, as a timeout for calls may be shorter than a download.
    let gateway = beside_a_quick_one(&upstream)
        .set("upstreams.up.timeout", "2s")
        .start();
    let alice = gateway.legacy("alice");
    assert_eq!(alice.tools(), BOTH);
    let gate = hold(&upstream, "initialize");

    let successor = gateway.start_upgrade();
    eventually("the upstream is slow", || {
        successor.stderr().contains("has not answered")
    });
    for _ in 0..20 {
        assert_eq!(alice.tools(), BOTH);
    }
    assert!(!gateway.log().contains("taken over"));

    gate.open();
    eventually("the old process exits", || gateway.exit_status().is_some());
    assert_eq!(alice.tools(), BOTH);
}

#[test]
fn the_new_process_serves_at_once_if_the_old_one_stops_meanwhile() {
    let upstream = Upstream::stdio().tools(["echo"]);
    let gateway = beside_a_quick_one(&upstream).start();
    upstream.on("initialize", |call| call.hang());
    let successor = gateway.start_upgrade();
    eventually("it waits", || {
        successor.stderr().contains("the old process serves")
    });

    gateway.stop();

    assert!(
        gateway
            .modern("alice")
            .call("quick_echo", json!({}))
            .succeeded()
    );
}

#[test]
fn an_upstream_that_a_reload_changes_keeps_its_lists_until_it_has_new_ones() {
    each([Kind::Legacy, Kind::Stdio], |kind| {
        let upstream = Upstream::new(kind).tools(["echo"]);
        let gateway = beside_a_quick_one(&upstream).start();
        let alice = gateway.legacy("alice");
        assert_eq!(alice.tools(), BOTH);
        let gate = hold(&upstream, "initialize");
        upstream.tools(["new"]);

        for timeout in ["61s", "62s"] {
            gateway.set("upstreams.up.timeout", timeout);
            assert_eq!(alice.tools(), BOTH);
        }
        assert_eq!(readiness(&gateway).0, 200);

        gate.open();
        assert!(alice.call("up_new", json!({})).succeeded());
        assert_eq!(alice.tools(), ["quick_echo", "up_echo", "up_new"]);
    });
}

#[test]
fn the_lists_that_stand_in_after_a_reload_are_held_to_the_pins() {
    let upstream = Upstream::legacy().tools(["echo"]);
    let folder = beside_a_quick_one(&upstream).write();
    folder.run(&["pin", "--accept"]).ok();
    upstream.tools(["unreviewed"]);
    let gateway = Gateway::start(folder, &["serve"]);
    let alice = gateway.legacy("alice");
    assert_eq!(alice.tools(), BOTH);
    let _gate = hold(&upstream, "initialize");

    gateway.set("upstreams.up.timeout", "61s");

    assert_eq!(alice.tools(), BOTH);
}
