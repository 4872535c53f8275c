//! Redis pauses with a claim on its way, and carries it out after the gateway has given up.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use toolward_tests::http::Server;
use toolward_tests::{
    Gateway, Kind, Redis, Reply, Signal, Upstream, each, eventually, json, key_of,
};

use crate::{at_once, ready, setup, shop, wait_until_connected};

const KEYED: &str = "idempotency: {key: args.id}";
const APPROVED: &str = "approval: {by: {groups: [finance]}, wait: 0s}";

/// A gateway that reaches Redis through a relay, which can stop Redis just ahead of a chosen write.
struct Scene {
    gateway: Gateway,
    shop: Upstream,
    redis: Arc<Redis>,
    /// Whether the next claim stops Redis.
    trigger: Arc<AtomicBool>,
    _relay: Server,
}

impl Scene {
    fn new(terms: &str) -> Self {
        let (redis, trigger) = (Arc::new(Redis::start()), Arc::default());
        let relay = relay(redis.clone(), Arc::clone(&trigger));
        let (shop, _) = shop(Kind::Modern);
        let gateway = setup(
            &shop,
            &format!("tools: [{{match: [shop/refund], {terms}}}]"),
        )
        .redis(&redis)
        .set("store.redis", format!("redis://{}", relay.address))
        .start();
        Self {
            gateway: ready(gateway),
            shop,
            redis,
            trigger,
            _relay: relay,
        }
    }

    fn refund(&self) -> Reply {
        self.gateway
            .modern("alice")
            .call("refund", json!({ "id": "R1" }))
    }

    /// Three calls meet the pause, which lasts until the gateway has given Redis up.
    fn refund_into_a_pause(&self) {
        self.trigger.store(true, Ordering::SeqCst);
        for refused in at_once(3, || self.refund()) {
            assert!(refused.message().contains("was not run"), "{}", refused.raw);
            assert_eq!(refused.detail()["retryable"], true);
        }
        self.gateway.wait_for_log("Redis can't be used");
        self.redis.signal(Signal::SIGCONT);
        wait_until_connected(&self.gateway, 2);
        assert!(self.shop.calls().is_empty());
    }

    fn refund_until_it_runs(&self) {
        eventually("the call runs", || {
            let reply = self.refund();
            assert!(!reply.raw.contains("outcome is unknown"), "{}", reply.raw);
            reply.succeeded()
        });
    }
}

fn relay(redis: Arc<Redis>, trigger: Arc<AtomicBool>) -> Server {
    Server::tcp(move |gateway| {
        let store = UnixStream::connect(redis.url().trim_start_matches("unix://")).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &store, &mut &gateway));
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = (&gateway).read(&mut buffer) {
                let sent = String::from_utf8_lossy(&buffer[..length]);
                let is_claim = sent.contains("\r\ncommit\r\n$11\r\nidempotency\r\n");
                if is_claim && trigger.swap(false, Ordering::SeqCst) {
                    redis.signal(Signal::SIGSTOP);
                }
                if (&store).write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            // Redis still reads what was sent, and then hangs up.
            let _ = store.shutdown(Shutdown::Write);
        });
    })
}

#[test]
fn a_call_told_that_it_was_not_run_while_its_key_was_claimed_runs_afterwards_once() {
    let scene = Scene::new(KEYED);

    scene.refund_into_a_pause();

    scene.refund_until_it_runs();
    scene.refund().result();
    assert_eq!(scene.shop.calls().len(), 1);
}

#[test]
fn a_call_told_that_it_was_not_run_while_its_approval_was_spent_runs_afterwards_once() {
    let both = format!("{APPROVED}, {KEYED}");
    each([APPROVED, &both], |terms| {
        let scene = Scene::new(terms);
        let id = scene.refund().detail()["approvalId"]
            .as_str()
            .unwrap()
            .to_owned();
        let approve = scene
            .gateway
            .admin("POST", &format!("/api/mcp/approvals/{id}/approve"));
        assert_eq!(approve.bearer(&key_of("fiona")).send().status, 200);

        scene.refund_into_a_pause();

        scene.refund_until_it_runs();
        assert_eq!(scene.refund().succeeded(), terms.contains(KEYED));
        assert_eq!(scene.shop.calls().len(), 1);
    });
}
