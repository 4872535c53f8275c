//! One suite, which each store must pass.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::*;
use crate::config::{self, Secret};

const LONG: Duration = Duration::from_secs(600);

macro_rules! on_both_stores {
    ($($test:ident,)*) => {
        mod embedded {
            $(#[tokio::test]
            async fn $test() {
                let dir = tempfile::tempdir().unwrap();
                super::$test(super::embedded(&dir)).await;
            })*
        }
        mod on_redis {
            $(#[tokio::test]
            async fn $test() {
                let server = super::Server::start().await;
                super::$test(server.store()).await;
            })*
        }
    };
}

on_both_stores! {
    the_last_expiry_is_that_of_the_spaces_longest_lived_entry,
    a_commit_makes_every_change_or_none,
    of_many_who_expect_an_absence_one_wins,
    an_expired_entry_is_absent_for_every_operation,
    keys_come_by_space_and_owner_with_the_soonest_to_expire_first,
    tokens_come_from_every_bucket_or_from_none_and_can_be_put_back,
    counters_add_up,
    a_session_ends_when_idle_or_when_it_is_its_owners_idlest_past_the_bound,
}

async fn a_commit_makes_every_change_or_none(store: Store) {
    let (odd, forever) = ("é\0 \r\n\"1e3", Duration::MAX);
    assert!(commit(&store, [put(odd, "", "", forever)]).await);
    let stored = store.get(Space::Flows, odd).await.unwrap().unwrap();
    assert_eq!((&*stored.value, stored.expires), ("", Millis::NEVER));

    let expecting = |expect| Change {
        expect,
        write: Write::Delete,
        ..put(odd, "", "", LONG)
    };
    for wrong in [Expect::Absent, Expect::Value("other".into())] {
        assert!(!commit(&store, [put("new", "", odd, LONG), expecting(wrong)]).await);
        assert_eq!(keys(&store, None).await, [odd]);
    }
    let right = || expecting(Expect::Value(String::new()));
    assert!(commit(&store, [put("new", "", odd, LONG), right()]).await);
    assert!(!commit(&store, [right()]).await);
    let entries = store.entries(Space::Flows, usize::MAX).await.unwrap();
    let entries = Vec::from_iter(entries.iter().map(|(key, entry)| (&**key, &*entry.value)));
    assert_eq!(entries, [("new", odd)]);
}

async fn of_many_who_expect_an_absence_one_wins(store: Store) {
    let tries = (0..50).map(|_| commit(&store, [if_absent(put("key", "", "", LONG))]));
    let won = futures::future::join_all(tries).await;
    assert_eq!(won.into_iter().filter(|won| *won).count(), 1);
}

async fn an_expired_entry_is_absent_for_every_operation(store: Store) {
    assert!(commit(&store, [put("key", "alice", "", Duration::from_millis(20))]).await);
    let deadline = Instant::now() + Duration::from_secs(30);
    store
        .changed(Space::Flows, "key", "", deadline)
        .await
        .unwrap();
    assert_eq!(store.get(Space::Flows, "key").await.unwrap(), None);
    assert!(keys(&store, Some("alice")).await.is_empty());
    assert!(store.entries(Space::Flows, 9).await.unwrap().is_empty());
    assert!(commit(&store, [if_absent(put("key", "bob", "", LONG))]).await);
    assert!(keys(&store, Some("alice")).await.is_empty());
}

async fn keys_come_by_space_and_owner_with_the_soonest_to_expire_first(store: Store) {
    let elsewhere = Change {
        space: Space::Approvals,
        ..put("a", "alice", "", LONG)
    };
    let (a, b, c) = (
        put("a", "alice", "", 3 * LONG),
        put("b", "", "", 2 * LONG),
        put("c", "alice", "", LONG),
    );
    assert!(commit(&store, [a, b, c, elsewhere]).await);
    assert_eq!(keys(&store, None).await, ["c", "b", "a"]);
    assert_eq!(keys(&store, Some("alice")).await, ["c", "a"]);
    assert_eq!(store.keys(Space::Flows, None, 1).await.unwrap(), ["c"]);

    assert!(commit(&store, [put("a", "", "", LONG)]).await);
    assert_eq!(keys(&store, Some("alice")).await, ["c"]);
    assert_eq!(keys(&store, Some("")).await, ["a", "b"]);
}

async fn tokens_come_from_every_bucket_or_from_none_and_can_be_put_back(store: Store) {
    let bucket = |key: &str, burst| Bucket {
        key: key.into(),
        interval: LONG,
        burst,
    };
    let both = || vec![bucket("wide", 3), bucket("narrow", 2)];
    for _ in 0..2 {
        assert_eq!(store.spend(both()).await.unwrap(), None);
    }
    let Empty { index, wait } = store.spend(both()).await.unwrap().unwrap();
    assert!(index == 1 && LONG / 2 < wait && wait <= LONG, "{wait:?}");
    assert_eq!(store.spend(vec![bucket("wide", 3)]).await.unwrap(), None);

    store.refund(both()).await.unwrap();
    assert_eq!(store.spend(both()).await.unwrap(), None);
    assert!(store.spend(both()).await.unwrap().is_some());
}

async fn counters_add_up(store: Store) {
    assert_eq!(store.tallies().await.unwrap(), []);
    let count = |name: &str, count: u64| (name.to_owned(), count);
    store
        .tally(vec![count("a", 1), count("b", 1 << 60)])
        .await
        .unwrap();
    store.tally(vec![count("b", 1)]).await.unwrap();
    let mut tallies = store.tallies().await.unwrap();
    tallies.sort();
    assert_eq!(tallies, [count("a", 1), count("b", (1 << 60) + 1)]);
}

async fn a_session_ends_when_idle_or_when_it_is_its_owners_idlest_past_the_bound(store: Store) {
    let (earlier, later) = (store.sessions(LONG), store.sessions(2 * LONG));
    for (id, owner) in [("bobs", "bob"), ("first", "alice"), ("second", "alice")] {
        assert!(earlier.open(id, owner, id, 2).await.unwrap().is_empty());
    }
    assert_eq!(
        later.resume("first", "alice").await.unwrap().unwrap(),
        "first"
    );
    assert_eq!(
        later.open("third", "alice", "", 2).await.unwrap(),
        ["second"]
    );
    assert!(!later.close("bobs", "alice").await.unwrap());

    let at_once_idle = store.sessions(Duration::ZERO);
    assert!(at_once_idle.resume("bobs", "bob").await.unwrap().is_some());
    assert_eq!(later.resume("bobs", "bob").await.unwrap(), None);
}

fn put(key: &str, owner: &str, value: &str, lasts: Duration) -> Change {
    Change {
        space: Space::Flows,
        key: key.into(),
        expect: Expect::Anything,
        write: Write::Put(StoredValue {
            owner: owner.into(),
            value: value.into(),
            expires: Millis::after(lasts),
        }),
    }
}

fn if_absent(change: Change) -> Change {
    Change {
        expect: Expect::Absent,
        ..change
    }
}

async fn commit(store: &Store, changes: impl Into<Vec<Change>>) -> bool {
    store.commit(changes.into()).await.unwrap()
}

/// Also checks that `count` agrees.
async fn keys(store: &Store, owner: Option<&str>) -> Vec<String> {
    let keys = store.keys(Space::Flows, owner, usize::MAX).await.unwrap();
    assert_eq!(store.count(Space::Flows, owner).await.unwrap(), keys.len());
    keys
}

async fn the_last_expiry_is_that_of_the_spaces_longest_lived_entry(store: Store) {
    let put = |space, key: &str, expires| Change {
        write: Write::Put(StoredValue {
            owner: String::new(),
            value: String::new(),
            expires,
        }),
        ..Change::delete(space, key.into())
    };
    let changes = vec![
        put(Space::Approvals, "late", Millis::after(2 * LONG)),
        put(Space::Approvals, "soon", Millis::after(LONG)),
        put(Space::Switches, "never", Millis::NEVER),
    ];
    assert!(store.commit(changes).await.unwrap());
    let left = async |space| store.last_expiry(space).await.unwrap().remaining();
    assert!((LONG + LONG / 2..3 * LONG).contains(&left(Space::Approvals).await));
    assert_eq!(left(Space::Flows).await, Duration::ZERO);
}

fn embedded(dir: &TempDir) -> Store {
    let failures = prometheus::IntCounter::new("failures", "Failures").unwrap();
    Store::unchecked(Arc::new(
        sqlite::Sqlite::open(dir.path(), failures).unwrap(),
    ))
}

struct Server(Child, TempDir);

impl Server {
    async fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let process = Command::new("redis-server")
            .args(["--port", "0", "--unixsocket", "socket", "--save", ""])
            .current_dir(dir.path())
            .stdout(Stdio::null())
            .spawn();
        let server = Self(process.expect("redis-server is installed"), dir);
        let began = Instant::now();
        while server.store().tallies().await.is_err() {
            assert!(began.elapsed().as_secs() < 30, "Redis did not start");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        server
    }

    fn store(&self) -> Store {
        let url = format!("unix://{}/socket", self.1.path().display());
        let settings = config::Redis {
            url: Secret::new(url.parse().unwrap()),
            secrets: Vec::new(),
            assume_noeviction: false,
            username: None,
            password: None,
            sentinels: None,
            client_cert: None,
            server_name: None,
            ca: None,
        };
        let failures = prometheus::IntCounter::new("failures", "Failures").unwrap();
        let keyring = Keyring::of(vec![GatewaySecret::new(b"")]);
        let redis = Redis::open(&settings, &keyring, &random_id(), failures);
        Store::unchecked(Arc::new(redis.unwrap()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
