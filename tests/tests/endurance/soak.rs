//! Calls under one fault after another. `TOOLWARD_SOAK_SECONDS` makes it last.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::kill;
use nix::unistd::Pid;
use toolward_tests::{
    ALLOW_ALL, Client, Gate, Gateway, Kind, LEGACY, Ran, Redis, Setup, Signal, Upstream, Usage,
    Value, eventually, json,
};

const CALLERS: usize = 6;
const UPSTREAMS: [(&str, Kind); 5] = [
    ("legacy", Kind::Legacy),
    ("modern", Kind::Modern),
    ("old", Kind::OldSse),
    ("own", Kind::Stdio),
    ("shared", Kind::ModernStdio),
];
const POLICY: &str = r#"
tools: [{ match: ["*/write"], idempotency: { key: args.mark, ttl: 5m } }]
limits: [{ name: each, rate: 100000/s, concurrent: 100 }]
redact: [{ name: secrets, in: [results], detect: [secrets] }]
"#;

struct Soak {
    gateway: Gateway,
    redis: Redis,
    upstreams: [Upstream; 5],
    serial: AtomicU64,
    served: AtomicU64,
    /// What the audit log must hold: the mark of each result, and the id of each refusal.
    answered: Mutex<Vec<String>>,
    /// The mark of every call that reached an upstream.
    ran: Mutex<HashSet<String>>,
}

#[test]
fn faults_leak_nothing_repeat_nothing_and_lose_no_record() {
    let seconds = std::env::var("TOOLWARD_SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (soak, whole) = (Soak::new(), Duration::from_secs(seconds));
    let start = Usage::of(soak.gateway.pid());

    let faults = soak.run(whole / 4);
    let warm = soak.settle(start);
    let faults = faults + soak.run(whole * 3 / 4);
    let end = soak.settle(start);

    let answered = soak.answered.lock().unwrap();
    let (served, refused) = (soak.served.load(Relaxed), answered.len() as u64);
    println!(
        "{faults} faults, {served} served, {} refused",
        refused - served
    );
    println!("warm: {warm:?}\nend: {end:?}");
    assert!(end.resident < warm.resident * 5 / 4, "{warm:?} {end:?}");

    assert!(soak.gateway.stop().success());
    assert!(!soak.gateway.log().contains("panicked"));
    soak.gateway.folder.run(&["audit", "verify"]).ok();
    let mut records = soak.recorded();
    for answer in answered.iter() {
        let left = records.get_mut(answer).filter(|left| **left > 0);
        *left.unwrap_or_else(|| panic!("{answer} was answered and not recorded")) -= 1;
    }
}

impl Soak {
    fn new() -> Self {
        let redis = Redis::start();
        let upstreams = UPSTREAMS.map(|(_, kind)| {
            let upstream = Upstream::new(kind).tools(["read", "write"]);
            upstream.on_tool("stream", |call| {
                call.progress(1);
                call.reply_text(&call.arguments().to_string());
            })
        });
        let named = UPSTREAMS.iter().zip(&upstreams);
        let setup = named.fold(Setup::new(), |setup, ((name, _), upstream)| {
            setup.upstream(name, upstream)
        });
        let gateway = (0..CALLERS)
            .fold(setup, |setup, n| {
                setup.caller(&format!("user{n}"), json!({}))
            })
            .redis(&redis)
            .set("bounds.sessions_per_caller", 2)
            .set("upstreams.own.idle", "1s")
            .set("upstreams.shared.idle", "1s")
            .set("upstreams.shared.shared", true)
            .policy(&format!("{ALLOW_ALL}{POLICY}"))
            .start();
        gateway.wait_for_log("connected to Redis");
        assert_eq!(gateway.modern("bob").tools().len(), 3 * UPSTREAMS.len());
        Self {
            gateway,
            redis,
            upstreams,
            serial: AtomicU64::default(),
            served: AtomicU64::default(),
            answered: Mutex::default(),
            ran: Mutex::default(),
        }
    }

    /// Goes through every fault at least once, and says how many it caused.
    fn run(&self, lasting: Duration) -> usize {
        let (start, done) = (Instant::now(), &Gate::default());
        thread::scope(|scope| {
            for caller in 0..CALLERS {
                scope.spawn(move || self.keep_calling(caller, done));
            }
            let faults = scope.spawn(move || {
                let is_due = |turn: &usize| *turn < 7 || start.elapsed() < lasting;
                let turns = (0..).take_while(is_due);
                turns.inspect(|&turn| self.fault(turn)).count()
            });
            let faults = faults.join();
            done.open();
            faults.unwrap()
        })
    }

    fn fault(&self, turn: usize) {
        let await_more = |counter: &AtomicU64, more| {
            let goal = counter.load(Relaxed) + more;
            eventually("calls go on", || counter.load(Relaxed) >= goal);
        };
        match (turn % 7, self.upstreams.get(turn % 7)) {
            (0..3, Some(upstream)) => {
                upstream.server.stop();
                upstream.forget_sessions();
                await_more(&self.serial, 10);
                upstream.server.start();
            }
            (_, Some(upstream)) => {
                let alive = self.children();
                for child in upstream.children().iter().filter(|child| child.running) {
                    if alive.contains(&child.pid) {
                        let _ended = kill(Pid::from_raw(child.pid.cast_signed()), Signal::SIGKILL);
                    }
                }
            }
            (5, None) => {
                self.redis.kill();
                await_more(&self.serial, 20);
                self.redis.restart();
            }
            _ => (self.gateway).set_policy(&format!("{ALLOW_ALL}{POLICY}# {:?}", self.serial)),
        }
        await_more(&self.served, 150);
        self.check_upstreams();
    }

    fn keep_calling(&self, caller: usize, done: &Gate) {
        let (subject, mut random) = (
            format!("user{caller}"),
            fastrand::Rng::with_seed(caller as u64),
        );
        while !done.is_open() {
            // With Redis down there is no new session, and it calls without one.
            let bare = self.gateway.client(&subject);
            let client = match random.bool().then(|| bare.initialize(LEGACY)) {
                Some(opened) => bare.header(
                    "Mcp-Session-Id",
                    opened.headers.get("Mcp-Session-Id").unwrap_or(""),
                ),
                None => self.gateway.modern(&subject),
            };
            for _ in (0..60).take_while(|_| !done.is_open()) {
                self.call(&client, &subject, &mut random);
            }
            if client.session().is_some() && random.bool() {
                client.http("DELETE").send();
            }
        }
    }

    fn call(&self, client: &Client, subject: &str, random: &mut fastrand::Rng) {
        let mark = format!("{subject}-{}", self.serial.fetch_add(1, Relaxed));
        let (upstream, _) = UPSTREAMS[random.usize(..UPSTREAMS.len())];
        let tool = ["read", "read", "stream", "write"][random.usize(..4)];
        let arguments = json!({ "mark": mark });
        let params = json!({ "name": format!("{upstream}_{tool}"), "arguments": arguments, "_meta": { "progressToken": mark } });
        for _ in 0..if tool == "write" { 2 } else { 1 } {
            let frame = client.frame("tools/call", params.clone());
            if tool != "write" && random.u8(..10) == 0 {
                let sent = client.post(&frame).start().unwrap();
                let _dropped_sooner_or_later = random.bool().then(|| sent.response());
                return;
            }
            let reply = client.post(&frame).reply();
            assert_eq!(reply.frame["id"], frame["id"], "{reply:?}");
            for notice in &reply.before {
                assert_eq!(notice["params"]["progressToken"], mark);
            }
            let answer = if reply.succeeded() {
                assert_eq!(reply.text(), arguments.to_string());
                self.served.fetch_add(1, Relaxed);
                mark.clone()
            } else {
                assert_ne!(reply.category(), "INTERNAL", "{reply:?}");
                reply.detail()["requestId"].as_str().unwrap().to_owned()
            };
            self.answered.lock().unwrap().push(answer);
        }
    }

    fn check_upstreams(&self) {
        let mut ran = self.ran.lock().unwrap();
        for received in self.upstreams.iter().flat_map(Upstream::take_frames) {
            if let Some(mark) = received.arguments()["mark"].as_str() {
                assert!(ran.insert(mark.to_owned()), "{mark} ran twice");
            }
        }
    }

    /// Unused sessions push out the used ones. What may then stay open is a stream to each of three
    /// upstreams in each of two eras, for the gateway and for each caller's calls without a session.
    fn settle(&self, start: Usage) -> Usage {
        for caller in (0..CALLERS).chain(0..CALLERS) {
            let client = self.gateway.client(&format!("user{caller}"));
            eventually("a session opens", || client.initialize(LEGACY).succeeded());
        }
        let usage = || Usage::of(self.gateway.pid());
        eventually("no child is left but the reaper", || {
            self.children().len() == 1
        });
        eventually("the relays have all gone", || {
            let mut children = self.upstreams.iter().flat_map(Upstream::children);
            children.all(|child| !child.running)
        });
        eventually("the descriptors are closed", || {
            usage().descriptors <= start.descriptors + 3 * 2 * (CALLERS + 1)
        });
        self.check_upstreams();
        usage()
    }

    fn children(&self) -> Vec<u32> {
        let parent = self.gateway.pid().to_string();
        let listed = Ran::from(Command::new("ps").args(["-o", "pid=", "--ppid", &parent]));
        (listed.stdout.split_whitespace().flat_map(str::parse)).collect()
    }

    /// How many records there are of each mark and each request id.
    fn recorded(&self) -> HashMap<String, usize> {
        let mut counts = HashMap::new();
        for file in fs::read_dir(self.gateway.folder.path("state/audit")).unwrap() {
            for line in BufReader::new(File::open(file.unwrap().path()).unwrap()).lines() {
                let record: Value = serde_json::from_str(&line.unwrap()).unwrap();
                if record["ahead"] == true {
                    continue;
                }
                let mark =
                    Some(&record["arguments"]["mark"]).filter(|_| record["category"].is_null());
                for name in mark
                    .into_iter()
                    .chain([&record["requestId"]])
                    .filter_map(Value::as_str)
                {
                    *counts.entry(name.to_owned()).or_default() += 1;
                }
            }
        }
        counts
    }
}
