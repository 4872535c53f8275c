//! A master, its replicas and three real sentinels, and what happens when the master changes.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use toolward_tests::{
    Authority, Gate, Gateway, Kind, Port, Redis, Setup, Signal, Upstream, Value, eventually, json,
};

use crate::permissions::documented_acl;
use crate::{REMEMBERING, charge, events, ready, search, setup, shop};

struct Node {
    redis: Redis,
    port: Port,
}

struct Group {
    /// The first master, and then its replicas.
    servers: Vec<Node>,
    sentinels: Vec<Node>,
    /// With one, every port takes only TLS with a client certificate.
    authority: Option<Authority>,
}

impl Node {
    fn start(authority: Option<&Authority>, start: impl Fn(&[&str]) -> Redis, more: &str) -> Self {
        let port = Port::default();
        let number = port.address().port();
        let listen = authority.map_or(format!("--port {number}"), |authority| {
            let [cert, key, ca] = ["server.pem", "server.key", "ca.pem"]
                .map(|name| authority.0.path(name).display().to_string());
            format!(
                "--tls-port {number} --tls-replication yes --tls-cert-file {cert} \
                 --tls-key-file {key} --tls-ca-cert-file {ca}"
            )
        });
        let settings = format!("--bind 127.0.0.1 --repl-diskless-sync-delay 0 {listen} {more}");
        let redis = start(&Vec::from_iter(settings.split_whitespace()));
        Self { redis, port }
    }

    fn number(&self) -> u16 {
        self.port.address().port()
    }
}

impl Group {
    fn new(replicas: usize, authority: Option<Authority>) -> Self {
        let tls = authority.as_ref();
        let mut servers = vec![Node::start(tls, Redis::with, "")];
        let master = format!("127.0.0.1 {}", servers[0].number());
        let follow = format!("--replicaof {master}");
        servers.extend((0..replicas).map(|_| Node::start(tls, Redis::with, &follow)));
        eventually("the replicas follow", || {
            let info = servers[0].redis.run(&["INFO", "replication"]);
            info.matches("state=online").count() == replicas
        });
        let config = format!(
            "sentinel monitor Shop_1 {master} 2\n\
             sentinel down-after-milliseconds Shop_1 2000\n\
             sentinel failover-timeout Shop_1 4000\n"
        );
        let start = |settings: &[&str]| Redis::sentinel(&config, settings);
        let sentinels = Vec::from_iter((0..3).map(|_| Node::start(tls, start, "")));
        for sentinel in &sentinels {
            eventually("the sentinel knows the others and the replicas", || {
                let info = sentinel.redis.run(&["INFO", "sentinel"]);
                let known = sentinel.redis.run(&["SENTINEL", "REPLICAS", "Shop_1"]);
                info.contains("sentinels=3")
                    && known.matches("master-link-status\nok").count() == replicas
            });
        }
        Self {
            servers,
            sentinels,
            authority,
        }
    }

    fn setup(&self, shop: &Upstream) -> Setup {
        let addresses = self
            .sentinels
            .iter()
            .map(|it| it.port.address().to_string());
        let setup = (setup(shop, REMEMBERING).redis(&self.servers[0].redis))
            .set("store.redis", "redis://Shop_1/2")
            .set("store.sentinels", Value::from_iter(addresses));
        let Some(Authority(files)) = &self.authority else {
            return setup;
        };
        (setup.set("store.redis", "rediss://Shop_1/2"))
            .set("store.ca", json!(files.path("ca.pem")))
            .set("store.client_cert", json!(files.path("client.pem")))
            .set("store.client_key", json!(files.path("client.key")))
    }

    fn order_failover(&self) {
        eventually("a failover begins", || {
            self.sentinels[2]
                .redis
                .run(&["SENTINEL", "FAILOVER", "Shop_1"])
                == "OK"
        });
    }

    fn wait_until_moved(&self, gateway: &Gateway) {
        eventually("the gateway connects to another server", || {
            let log = gateway.log();
            let mut connections = log.lines().filter(|it| it.contains("connected to Redis"));
            let first = self.servers[0].port.address().to_string();
            connections
                .next_back()
                .is_some_and(|last| !last.contains(&first))
        });
    }
}

/// Lets the callers stop, also when the test fails.
struct Opens<'a>(&'a Gate);

impl Drop for Opens<'_> {
    fn drop(&mut self) {
        self.0.open();
    }
}

/// Four callers send each refund to both gateways, while `fail` replaces the master. They share a session and
/// its child, so half of the calls are forwarded. Gives the number of refusals.
fn survives(group: &Group, start: impl Fn(&Upstream) -> Setup, fail: impl Fn()) -> usize {
    let (shop, gate) = shop(Kind::Stdio);
    gate.open();
    let gateways = [(); 2].map(|()| ready(start(&shop).start()));
    let alice = gateways[0].legacy("alice");
    let clients = gateways.each_ref().map(|it| alice.via(it.address()));
    let charge = |turn: usize, id: &str| clients[turn % 2].call("refund", json!({ "id": id }));
    for client in &clients {
        search(client).result();
    }
    let block = json!({ "issuer": "toolward:key", "subject": "bob", "status": "blocked" });
    let request = gateways[0].admin("PUT", "/api/mcp/callers/status");
    assert_eq!(request.json(&block).send().status, 200);

    let (next, refusals, done) = (AtomicUsize::new(0), AtomicUsize::new(0), Gate::default());
    let answered = Mutex::new(Vec::new());
    let refund = || {
        let number = next.fetch_add(1, SeqCst);
        for turn in [number, number + 1] {
            let reply = charge(turn, &number.to_string());
            if reply.succeeded() {
                answered.lock().unwrap().push(number);
            } else {
                assert_eq!(reply.category(), "DEPENDENCY_UNAVAILABLE", "{}", reply.raw);
                refusals.fetch_add(1, SeqCst);
            }
        }
    };
    let more_are_answered = || {
        let before = answered.lock().unwrap().len();
        eventually("calls are answered", || {
            answered.lock().unwrap().len() > before + 40
        });
    };
    std::thread::scope(|scope| {
        let _stop = Opens(&done);
        for _ in 0..4 {
            scope.spawn(|| {
                while !done.is_open() {
                    refund();
                }
            });
        }
        more_are_answered();
        fail();
        gateways.iter().for_each(|it| group.wait_until_moved(it));
        more_are_answered();
    });

    // Every call that ran is repeated, whatever its caller was told.
    let ran = || Vec::from_iter(shop.calls().into_iter().filter(|it| it.name() == "refund"));
    for call in ran() {
        charge(0, call.arguments()["id"].as_str().unwrap());
    }
    let mut runs = HashMap::<usize, usize>::new();
    for call in ran() {
        let number = call.arguments()["id"].as_str().unwrap().parse().unwrap();
        *runs.entry(number).or_default() += 1;
    }
    assert_eq!(runs.iter().find(|(_, runs)| **runs > 1), None);
    assert!(
        answered
            .lock()
            .unwrap()
            .iter()
            .all(|it| runs.contains_key(it))
    );
    let calls = shop.calls();
    assert!(
        calls.iter().all(|call| call.session == calls[0].session),
        "a second child started"
    );
    let newcomer = ready(start(&shop).start());
    for gateway in gateways.iter().chain([&newcomer]) {
        let guarded = gateway.modern("alice").call("slow", json!({}));
        assert!(!guarded.succeeded() && guarded.category() != "DEPENDENCY_UNAVAILABLE");
        assert_eq!(gateway.client("bob").request("ping", json!({})).status, 403);
        assert_eq!(events(gateway, "store_lost"), 0);
    }
    refusals.into_inner()
}

#[test]
fn when_the_master_is_killed_under_load_calls_are_refused_then_go_on_and_none_runs_twice() {
    let group = Group::new(2, None);
    let kill = || group.servers[0].redis.kill();
    assert!(survives(&group, |shop| group.setup(shop), kill) > 0);
}

#[test]
fn when_the_master_and_the_first_sentinel_hang_under_load_the_gateways_move_on() {
    let group = Group::new(1, None);
    let hang = || {
        group.sentinels[0].redis.signal(Signal::SIGSTOP);
        group.servers[0].redis.signal(Signal::SIGSTOP);
    };
    assert!(survives(&group, |shop| group.setup(shop), hang) > 0);
}

#[test]
fn an_ordered_failover_under_load_loses_nothing_to_the_old_master_that_still_takes_writes() {
    let group = Group::new(2, None);
    survives(&group, |shop| group.setup(shop), || group.order_failover());
}

#[test]
fn a_failover_is_followed_with_client_certificates_and_the_documented_acls() {
    let authority = Authority::default();
    authority.issue("server");
    authority.issue("client");
    let group = Group::new(1, Some(authority));
    for (nodes, acl, password) in [
        (&group.servers, documented_acl(0), "of-redis"),
        (&group.sentinels, documented_acl(1), "of-sentinel"),
    ] {
        nodes
            .iter()
            .for_each(|node| acl.apply(&node.redis, password));
    }
    let start = |shop: &Upstream| {
        (group.setup(shop).set("store.username", "toolward"))
            .set("store.password", "of-redis")
            .set("store.sentinel_username", "toolward")
            .set("store.sentinel_password", "of-sentinel")
    };
    survives(&group, start, || group.order_failover());
    for node in group.servers.iter().chain(&group.sentinels) {
        assert_eq!(node.redis.run(&["ACL", "LOG"]), "");
    }

    let (shop, _) = shop(Kind::Modern);
    for rule in ["role", "wait"] {
        let set = |sign: &str| {
            for server in &group.servers {
                server
                    .redis
                    .run(&["ACL", "SETUSER", "toolward", &format!("{sign}{rule}")]);
            }
        };
        set("-");
        start(&shop).start().wait_for_log(&format!("'{rule}'"));
        set("+");
    }
}

#[test]
fn a_claim_that_a_replica_lacks_runs_no_call_until_that_replica_is_given_up_and_a_loss_is_then_reported()
 {
    let (group, (shop, _)) = (Group::new(1, None), shop(Kind::Modern));
    let gateway = ready(group.setup(&shop).start());
    charge(&gateway, "R1").result();
    let [master, replica] = [0, 1].map(|place| &group.servers[place].redis);

    replica.run(&["CONFIG", "SET", "masterauth", "wrong"]);
    master.run(&["CLIENT", "KILL", "TYPE", "replica"]);

    let refused = charge(&gateway, "R2");
    assert!(refused.message().contains("was not run"), "{}", refused.raw);
    assert_eq!(shop.calls().len(), 1);
    eventually("the call runs", || charge(&gateway, "R2").succeeded());
    assert_eq!(shop.calls().len(), 2);

    // Another gateway's commits on the new master must not hide the loss.
    gateway.signal(Signal::SIGSTOP);
    master.kill();
    let other = group.setup(&shop).start();
    for key in ["R3", "R4", "R5", "R6"] {
        eventually("the call runs", || charge(&other, key).succeeded());
    }
    gateway.signal(Signal::SIGCONT);
    eventually("the loss is reported", || {
        events(&gateway, "store_lost") == 1
    });
}

#[test]
fn the_log_says_what_is_wrong_with_the_sentinels_and_one_that_answers_is_enough() {
    let (master, (shop, _)) = (Node::start(None, Redis::with, ""), shop(Kind::Modern));
    let follow = format!("--replicaof 127.0.0.1 {}", master.number());
    let replica = Node::start(None, Redis::with, &follow);
    let config = format!(
        "requirepass of-sentinel\nsentinel monitor main 127.0.0.1 {} 2\n\
         sentinel monitor mistaken 127.0.0.1 {} 2\n",
        master.number(),
        replica.number()
    );
    let sentinel = Node::start(None, |settings| Redis::sentinel(&config, settings), "");
    let closed = Port::default();
    let both = format!("{}, {}", closed.address(), sentinel.port.address());
    let start = |name: &str, sentinels: &str, password: &str| {
        (setup(&shop, REMEMBERING).redis(&master.redis))
            .set("store.redis", format!("redis://{name}"))
            .set("store.sentinels", sentinels)
            .set("store.sentinel_password", password)
            .start()
    };

    charge(&start("main", &both, "of-sentinel"), "R1").result();

    for (name, sentinels, password, cause) in [
        (
            "main",
            &closed.address().to_string(),
            "of-sentinel",
            "it is unreachable",
        ),
        (
            "other",
            &both,
            "of-sentinel",
            "knows no master named `other`",
        ),
        ("mistaken", &both, "of-sentinel", "is not a master"),
        ("main", &both, "not-of-sentinel", "WRONGPASS"),
    ] {
        let gateway = start(name, sentinels, password);
        gateway.wait_for_log(cause);
        assert_eq!(charge(&gateway, "R2").category(), "DEPENDENCY_UNAVAILABLE");
        assert!(!gateway.log().contains("of-sentinel"));
    }
}
