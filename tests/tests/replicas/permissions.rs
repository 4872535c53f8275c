//! The ACL in the manual is enough, and each of its rules is named when it is missing.

use toolward_tests::{Kind, Port, Redis, Setup, Upstream, eventually, json, key_of};

use crate::{charge, ready, search, setup, shop};

const EVERYTHING: &str = "tools:
  - {match: [shop/refund], idempotency: {key: args.id}, approval: {by: {groups: [finance]}, wait: 0s}}
flows: [{name: not-after-search, after: [shop/search], then: [shop/slow], for: 1h}]
limits: [{name: hourly, tools: [shop/*], rate: 100/h, concurrent: 9}]";

pub(crate) struct Acl(Vec<&'static str>);

/// The manual's first ACL is for Redis, and its second for the sentinels.
pub(crate) fn documented_acl(place: usize) -> Acl {
    let mut lines = (include_str!("../../../docs/replicas.md").lines())
        .filter(|line| line.starts_with("ACL SETUSER toolward "));
    Acl(lines.nth(place).unwrap().split(' ').collect())
}

impl Acl {
    pub(crate) fn apply(&self, redis: &Redis, password: &str) {
        let words = Vec::from_iter(self.0.iter().map(|it| it.replace("PASSWORD", password)));
        let command = Vec::from_iter(words.iter().map(String::as_str));
        assert_eq!(redis.run(&command), "OK");
    }
}

fn restricted(shop: &Upstream, redis: &Redis) -> Setup {
    (setup(shop, EVERYTHING).redis(redis))
        .set("store.redis", format!("{}?db=3", redis.url()))
        .set("store.username", "toolward")
        .set("store.password", "of-redis")
}

#[test]
fn the_documented_acl_allows_all_that_replicas_do() {
    let (redis, (shop, _)) = (Redis::start(), shop(Kind::Stdio));
    documented_acl(0).apply(&redis, "of-redis");
    let [a, b] = [(); 2].map(|()| ready(restricted(&shop, &redis).start()));

    let alice = a.legacy("alice");
    search(&alice).result();
    search(&alice.via(b.address())).result();
    assert!(!b.modern("alice").call("slow", json!({})).succeeded());
    assert_eq!(alice.http("DELETE").send().status, 200);
    let asked = charge(&a, "R1");
    let id = asked.detail()["approvalId"].as_str().unwrap();
    let approve = b.admin("POST", &format!("/api/mcp/approvals/{id}/approve"));
    assert_eq!(approve.bearer(&key_of("fiona")).send().status, 200);
    assert!(charge(&b, "R1").succeeded() && charge(&a, "R1").succeeded());
    let block = json!({ "issuer": "toolward:key", "subject": "bob", "status": "blocked" });
    let request = a.admin("PUT", "/api/mcp/callers/status");
    assert_eq!(request.json(&block).send().status, 200);
    eventually("the block holds on the other replica", || {
        b.client("bob").request("ping", json!({})).status == 403
    });
    assert!(a.stop().success());
    a.folder.run(&["audit", "verify"]).ok();
    a.folder.run(&["secret", "list"]).ok();
    assert!(
        !a.folder
            .run(&["check", "--online"])
            .stderr
            .contains("Redis")
    );

    assert_eq!(shop.calls().len(), 3);
    assert_eq!(redis.run(&["ACL", "LOG"]), "");
}

#[test]
fn check_names_each_rule_of_the_documented_acl_that_is_missing() {
    let (redis, (shop, _)) = (Redis::start(), shop(Kind::Modern));
    let (folder, Acl(all)) = (restricted(&shop, &redis).write(), documented_acl(0));
    // The gateway does without `PING`, and needs the other two only with sentinels.
    let is_needed = |rule: &&&str| {
        rule.starts_with(['+', '~', '&']) && !["+ping", "+role", "+wait"].contains(rule)
    };
    for rule in all.iter().filter(is_needed) {
        redis.run(&["ACL", "DELUSER", "toolward"]);
        redis.run(&["SCRIPT", "FLUSH"]);
        Acl(all.iter().copied().filter(|it| it != rule).collect()).apply(&redis, "of-redis");

        let said = folder.run(&["check", "--online"]).stderr.to_lowercase();

        let command = &rule[1..];
        let names = [
            format!("`{rule}`"),
            format!("'{command}'"),
            format!("`{command}`"),
        ];
        assert!(
            names.iter().any(|name| said.contains(name)),
            "{rule}: {said}"
        );
    }
}

#[test]
fn a_replica_writes_nothing_under_an_acl_that_lacks_rules_and_goes_on_when_they_are_added() {
    let (redis, (shop, _)) = (Redis::start(), shop(Kind::Modern));
    documented_acl(0).apply(&redis, "of-redis");
    redis.run(&["ACL", "SETUSER", "toolward", "-zadd", "-persist", "-ping"]);
    let gateway = restricted(&shop, &redis).start();
    gateway.wait_for_log("lacks `+persist +zadd`");
    assert_eq!(redis.run(&["-n", "3", "DBSIZE"]), "0");

    redis.run(&["ACL", "SETUSER", "toolward", "+zadd", "+persist"]);
    eventually("a call runs", || {
        search(&gateway.modern("alice")).succeeded()
    });

    redis.run(&["ACL", "SETUSER", "toolward", "-hexists"]);
    assert_eq!(charge(&gateway, "R1").category(), "DEPENDENCY_UNAVAILABLE");
    let record = gateway.folder.audit().pop().unwrap();
    assert!(
        record["cause"].as_str().unwrap().contains("`+hexists`"),
        "{record}"
    );
    assert!(!gateway.log().contains("'ping'"));
}

#[test]
fn a_redis_that_takes_no_writes_is_named_by_check_and_by_serve_and_used_once_it_does() {
    let absent = Port::default();
    let port = absent.address().port().to_string();
    let cases: [(&[&str], &[&str], _); 2] = [
        (
            &["REPLICAOF", "127.0.0.1", &port],
            &["REPLICAOF", "NO", "ONE"],
            "it is a read-only replica",
        ),
        (
            &["CONFIG", "SET", "min-replicas-to-write", "1"],
            &["CONFIG", "SET", "min-replicas-to-write", "0"],
            "Not enough good replicas",
        ),
    ];
    for (spoil, mend, cause) in cases {
        let (redis, (shop, _)) = (Redis::start(), shop(Kind::Modern));
        redis.run(spoil);
        let gateway = setup(&shop, "").redis(&redis).start();
        gateway.wait_for_log(cause);
        let checked = gateway.folder.run(&["check", "--online"]);
        assert!(checked.stderr.contains(cause), "{checked:?}");

        redis.run(mend);
        eventually("a call runs", || {
            search(&gateway.modern("alice")).succeeded()
        });
    }
}
