//! What each level of `sandbox` adds to a child's start, and to a call.

use std::fs;
use std::time::{Duration, Instant};

use toolward_tests::{Gateway, Setup, Usage, Value, eventually, json, key_of};

use crate::driver::{Caller, Load};
use crate::rig::{ROUND, round_count};
use crate::{micros, small, upstream};

const STARTS_IN_ROUND: usize = 20;

pub fn compare() {
    let levels = [
        ("`sandbox: false`", json!(false)),
        ("No `sandbox`", Value::Null),
        ("`sandbox: {}`", json!({})),
        ("A host list", json!({ "network": ["api.example.com"] })),
    ];
    let gateways = levels.each_ref().map(|(_, sandbox)| gateway(sandbox));
    let starts = in_turn(round_count() * STARTS_IN_ROUND, &gateways, start);
    let sessions = gateways.each_ref().map(|it| (it, one_at_a_time(it)));
    let calls = in_turn(round_count(), &sessions, |(gateway, load)| {
        call(gateway, load)
    });

    println!("| Level | Start | Added to a start | Call | CPU per call |\n|---|---|---|---|---|");
    let millis = |time: Duration| micros(time) / 1e3;
    for (level, (name, _)) in levels.iter().enumerate() {
        // Turn by turn, since the machine's speed changes least within a turn.
        let added = starts.iter().map(|it| millis(it[level]) - millis(it[0]));
        println!(
            "| {name} | {} | {} | {} | {} |",
            spread(starts.iter().map(|it| millis(it[level])), "ms"),
            spread(added, "ms"),
            spread(calls.iter().map(|it| micros(it[level].0)), "µs"),
            spread(calls.iter().map(|it| micros(it[level].1)), "µs"),
        );
    }
}

/// The child is this program, which needs no file and no socket.
fn gateway(sandbox: &Value) -> Gateway {
    let program = std::env::current_exe().expect("the benchmark knows its own path");
    let child = json!({ "command": program, "args": [upstream::AS_CHILD], "prefix": "" });
    let gateway = Setup::new()
        .set("threads", 1)
        .set("upstreams.fast", child)
        .set("upstreams.fast.sandbox", sandbox.clone())
        .start();
    eventually("the tools are listed", || {
        !gateway.legacy("bob").tools().is_empty()
    });
    gateway
}

/// The first turn only warms up.
fn in_turn<C, T, const N: usize>(
    turns: usize,
    contenders: &[C; N],
    measure: impl Fn(&C) -> T,
) -> Vec<[T; N]> {
    Vec::from_iter((0..=turns).map(|_| contenders.each_ref().map(&measure))).split_off(1)
}

/// From a new session's first call to its answer.
fn start(gateway: &Gateway) -> Duration {
    let client = gateway.legacy("alice");
    let before = family(gateway.pid());
    let started = || (family(gateway.pid()).iter()).any(|pid| !before.contains(pid));
    // The server reads the arguments in this order, and `json!` would sort them.
    let body = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"search","arguments":{"serial":1,"query":"q"}}}"#;
    let request = client
        .http("POST")
        .header("Content-Type", "application/json")
        .body(body);
    let asked = Instant::now();
    let reply = request.send().text();
    let time = asked.elapsed();
    assert!(reply.contains("call 1: q"), "{reply}");
    assert!(started(), "the call started no child");
    // The child's end must not fall in the next start's time.
    client.http("DELETE").send();
    eventually("the session's child ends", || !started());
    time
}

fn one_at_a_time(gateway: &Gateway) -> Load {
    let caller = Caller {
        credential: key_of("alice"),
        session: gateway.legacy("alice").session().map(str::to_owned),
    };
    Load {
        connections: 1,
        ..small(vec![caller])
    }
}

/// The median call's time, and the CPU that the gateway and all its processes spend on a call.
fn call(gateway: &Gateway, load: &Load) -> (Duration, Duration) {
    let processes = family(gateway.pid());
    let cpu = || {
        processes
            .iter()
            .map(|&pid| Usage::of(pid).cpu)
            .sum::<Duration>()
    };
    let before = cpu();
    let times = load.flat_out(gateway.address(), ROUND);
    (
        times.percentile(50),
        cpu().saturating_sub(before) / times.calls(),
    )
}

/// A process and its descendants.
fn family(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    let children = String::from_iter(lists);
    let children = children.split_whitespace().flat_map(str::parse);
    children.flat_map(family).chain([pid]).collect()
}

/// The median, and the first and third quartiles.
fn spread(values: impl Iterator<Item = f64>, unit: &str) -> String {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4]);
    format!("{median:.1} {unit} ({low:.1} to {high:.1})")
}
