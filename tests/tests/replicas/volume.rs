//! However much passes through Redis, no replica is dropped for the limit on a subscriber's buffer.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::thread;

use toolward_tests::http::Server;
use toolward_tests::{Gate, Gateway, Kind, LEGACY, Redis, Reply, Upstream, eventually, json};

use crate::{Pair, REMEMBERING, at_once, charge, ready, recorded, setup};

fn assert_never_dropped(replica: &Gateway) {
    assert!(!replica.log().contains("Redis can't be used"));
}

#[test]
fn a_result_of_26_mib_is_replayed_by_another_replica() {
    let text = "x".repeat(26 << 20);
    let result = text.clone();
    let shop = Upstream::modern().on_tool("refund", move |call| call.reply_text(&result));
    let pair = Pair::before(shop, Gate::default(), REMEMBERING);

    assert!(charge(&pair.a, "R1").text() == text);

    // On a loaded machine, Redis may be so long over the value that it counts as down for a moment.
    let replay = (0..3).find_map(|_| {
        eventually("the replica can use Redis", || {
            pair.b.client("bob").initialize(LEGACY).succeeded()
        });
        Some(charge(&pair.b, "R1")).filter(Reply::succeeded)
    });

    assert!(replay.is_some_and(|replay| replay.text() == text));
    assert_eq!(pair.shop.calls().len(), 1);
    assert!(!pair.redis.log().contains("output buffer limits"));
}

/// Passes nothing on to a subscriber while `pause` is locked for writing.
fn relay(redis: &Redis, pause: Arc<RwLock<()>>) -> Server {
    let path = redis.url().trim_start_matches("unix://").to_owned();
    Server::tcp(move |gateway| {
        let (store, subscribes) = (UnixStream::connect(&path).unwrap(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                copy(&store, &gateway, |_| {
                    if subscribes.load(SeqCst) {
                        drop(pause.read());
                    }
                });
                let _ = gateway.shutdown(Shutdown::Both);
            });
            copy(&gateway, &store, |sent| {
                subscribes.fetch_or(sent.starts_with(b"*2\r\n$9\r\nSUBSCRIBE"), SeqCst);
            });
            let _ = store.shutdown(Shutdown::Both);
        });
    })
}

fn operations(redis: &Redis) -> usize {
    let stats = redis.run(&["INFO", "commandstats"]);
    let (_, calls) = stats.split_once("cmdstat_evalsha:calls=").unwrap();
    calls.split(',').next().unwrap().parse().unwrap()
}

fn copy(mut from: impl Read, mut to: impl Write, before_each: impl Fn(&[u8])) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        before_each(&buffer[..length]);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
}

#[test]
fn many_large_replies_wait_for_a_replica_that_is_slow_to_read_its_messages() {
    // Their windows together are over 8 MiB.
    const CALLS: usize = 64;
    let redis = Redis::with(&["--client-output-buffer-limit", "pubsub 5mb 0 0"]);
    let (text, gate) = ("x".repeat(160 << 10), Gate::default());
    let (result, held) = (text.clone(), gate.clone());
    let shop = Upstream::legacy()
        .tools(["first"])
        .on_tool("big", move |call| {
            held.wait();
            call.reply_text(&result);
        });
    let pause = Arc::new(RwLock::new(()));
    let relay = relay(&redis, pause.clone());
    let home = ready(setup(&shop, "").redis(&redis).start());
    let slow = setup(&shop, "").redis(&redis);
    let slow = ready((slow.set("store.redis", format!("redis://{}", relay.address))).start());
    let alice = home.legacy("alice");
    alice.call("first", json!({})).result();
    let alice = alice.via(slow.address());

    thread::scope(|scope| {
        let calls = scope.spawn(|| at_once(CALLS, || alice.call("big", json!({}))));
        eventually("the calls arrive", || shop.calls().len() == 1 + CALLS);
        let paused = pause.write().unwrap();
        gate.open();
        eventually("the replies are on their way", || {
            recorded(&home, "big") == CALLS
        });
        let before = operations(&redis);
        eventually("each window has been offered to Redis", || {
            operations(&redis) > before + 8 * CALLS
        });
        drop(paused);
        assert!(
            calls
                .join()
                .unwrap()
                .iter()
                .all(|reply| reply.text() == text)
        );
    });

    assert!(!redis.log().contains("output buffer limits"));
    assert_never_dropped(&slow);
}

#[test]
fn large_requests_and_replies_pass_together_while_another_client_reads_nothing() {
    let pair = Pair::new(Kind::Legacy, "");
    let [at_home, elsewhere] = pair.both(&pair.a.legacy("alice"));
    at_home.call("search", json!({})).result();
    let text = "x".repeat(1 << 20);
    let call = json!({ "name": "search", "arguments": { "text": text } });
    let unread = elsewhere
        .post(&elsewhere.frame("tools/call", call))
        .start()
        .unwrap();

    for reply in at_once(8, || elsewhere.call("search", json!({ "text": text }))) {
        assert!(reply.text().contains(&text));
    }

    assert!(unread.response().unwrap().text().contains(&text));
    assert_eq!(recorded(&pair.a, "search"), 10);
    [&pair.a, &pair.b]
        .into_iter()
        .for_each(assert_never_dropped);
}
