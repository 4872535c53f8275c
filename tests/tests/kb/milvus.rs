//! Vectors and notes in Milvus Lite. Each `Kb` has a state folder of its own, as on another machine.

use std::io::copy;
use std::net::{Shutdown, SocketAddr, TcpStream};

use toolward_tests::counterparts::milvus_lite;
use toolward_tests::http::Server;
use toolward_tests::{Authority, Folder, MODERN, Port, Program, Ran, Value, eventually, json};

use crate::models::index;
use crate::notes::assert_notes_are_their_owners;
use crate::server::{Kb, call, each, structured};
use crate::tenants::{
    assert_acme_leaves_no_trace, assert_tenants_are_apart, gateway, with_acme, without_acme,
};

struct Milvus {
    address: SocketAddr,
    _alive: (Program, Folder),
}

impl Milvus {
    fn start() -> Self {
        let data = Folder::default();
        let server = Program::start(&mut milvus_lite(&data.path("milvus")));
        let address = format!("127.0.0.1:{}", server.read_line("Milvus's port"));
        Self {
            address: address.parse().unwrap(),
            _alive: (server, data),
        }
    }

    fn url(&self) -> String {
        format!("milvus://{}", self.address)
    }

    /// A way to it that can go down and come back.
    fn relay(&self) -> Server {
        let address = self.address;
        Server::tcp(move |client| {
            let milvus = TcpStream::connect(address).unwrap();
            let pass = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = to.set_nodelay(true).and_then(|()| copy(&mut from, &mut to));
                let _ = to.shutdown(Shutdown::Both);
            };
            std::thread::scope(|threads| {
                threads.spawn(|| pass(&client, &milvus));
                pass(&milvus, &client);
            });
        })
    }
}

fn pets() -> Kb {
    Kb::of(&[("pets.md", "Dogs and cats are welcome at our offices.")])
}

#[test]
fn two_servers_keep_tenants_apart_and_embed_each_file_once() {
    let milvus = Milvus::start();
    let servers = [(); 2].map(|()| with_acme().on(&milvus.url()));
    assert_eq!(servers.each_ref().map(index), [3, 0]);
    let without = without_acme().on(&format!("{}/without", milvus.url()));
    assert_eq!(index(&without), 2);
    for kb in &servers {
        assert_acme_leaves_no_trace(kb, &without);
        assert_tenants_are_apart(&gateway(kb));
        assert!(
            !kb.0.path("state/index/vectors").exists() && !kb.0.path("state/memories").exists()
        );
    }
}

#[test]
fn another_tenants_nearer_passages_take_no_place_of_the_callers() {
    let milvus = Milvus::start();
    let kb = pets().on(&milvus.url());
    kb.write("acme/kb.yaml", "version: 1\ntenants: [acme]");
    // More than all the searches for one question take from Milvus.
    for file in 0..5 {
        let sections = (0..210).map(|n| format!("# Puppy\nPuppy {file}{n}\n"));
        kb.write(&format!("acme/{file}.md"), sections.collect::<String>());
    }
    index(&kb);
    let found = kb.call("searchKnowledgeBase", json!({ "question": "puppy" }));
    assert_eq!(each(&found["passages"], "uri"), ["docs://public/pets.md"]);
}

#[test]
fn two_servers_share_notes_and_find_them_by_meaning() {
    let milvus = Milvus::start();
    let [one, other] = [(); 2].map(|()| Kb::of(&[]).on(&milvus.url()));
    assert_notes_are_their_owners(&one, &other);

    index(&other);
    one.call("store_memory", json!({ "content": "Allergic to peanuts" }));
    other.call("store_memory", json!({ "content": "Drives a red Volvo" }));
    let recalled = other.call(
        "recall_memory",
        json!({ "query": "food restrictions", "topK": 1 }),
    );
    assert_eq!(
        each(&recalled["memories"], "content"),
        ["Allergic to peanuts"]
    );
}

#[test]
fn two_servers_rank_as_the_embedded_store_does() {
    let milvus = Milvus::start();
    let servers = ["embedded", &milvus.url(), &milvus.url()].map(|store| Kb::samples().on(store));
    let questions = [
        "How long does a battery last?",
        "Can I get my money back?",
        "The device won't connect",
        "warranty",
    ];
    let ask = |tool| questions.map(|question| call(tool, json!({ "question": question })));
    let requests = ["searchKnowledgeBase", "askWithRag"].map(ask).concat();
    let [embedded, shared @ ..] = servers.each_ref().map(|kb| {
        index(kb);
        let passages = |mut result: Value| result["structuredContent"]["passages"].take();
        Vec::from_iter(
            kb.ask(&json!({ "subject": "sam" }), &requests)
                .into_iter()
                .map(passages),
        )
    });
    for (expected, found) in shared
        .iter()
        .flat_map(|results| embedded.iter().zip(results))
    {
        assert_eq!(each(expected, "text")[0], each(found, "text")[0]);
        for place in 0..3 {
            let [expected, found] =
                [expected, found].map(|list| list[place]["score"].as_f64().unwrap());
            assert!((expected - found).abs() <= 0.01, "{expected} and {found}");
        }
    }
}

#[test]
fn each_server_follows_its_own_folder() {
    let milvus = Milvus::start();
    let [one, other] = [(); 2].map(|()| pets().on(&milvus.url()));
    assert_eq!([&one, &other].map(index), [1, 0]);
    let servers = [&one, &other].map(Kb::listen);
    let best = |server: usize, question| {
        let found = structured(
            &servers[server].client(MODERN),
            "searchKnowledgeBase",
            json!({ "question": question }),
        );
        found["passages"][0]["text"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    assert!(best(0, "puppy").contains("Dogs") && best(1, "puppy").contains("Dogs"));
    one.write("pets.md", "Phone your manager when you are ill.");
    eventually("the change is embedded", || {
        best(0, "I caught the flu").contains("Phone")
    });
    assert!(!best(0, "puppy").contains("Dogs") && !best(1, "I caught the flu").contains("Phone"));
    // This waits until the first server has given up the old vectors.
    one.write("more.md", "Book flights in economy class.");
    eventually("the next is embedded", || {
        best(0, "airplane").contains("flights")
    });
    assert!(best(1, "puppy").contains("Dogs"));
}

#[test]
fn while_milvus_is_down_search_is_by_keyword_and_a_note_is_refused() {
    let milvus = Milvus::start();
    let relay = milvus.relay();
    let kb = pets().on(&format!("milvus://{}", relay.address));
    index(&kb);
    let early = kb.listen();
    let note = json!({ "content": "Likes tea" });
    let id = structured(&early.client(MODERN), "store_memory", note)["id"].take();

    relay.stop();
    let late = kb.listen();
    let clients = [&early, &late].map(|server| server.client(MODERN));
    for client in &clients {
        let found = structured(
            client,
            "askWithRag",
            json!({ "question": "Are dogs welcome?" }),
        );
        assert_eq!(
            (&found["mode"], each(&found["passages"], "uri")),
            (&json!("keyword"), vec!["docs://public/pets.md"])
        );
        assert!(
            found["notice"].as_str().unwrap().contains("Milvus"),
            "{found}"
        );
        for (tool, arguments) in [
            ("store_memory", json!({ "content": "Likes gin" })),
            ("recall_memory", json!({ "query": "likes" })),
            ("forget_memory", json!({ "id": id })),
        ] {
            let reply = client.call(tool, arguments);
            assert!(
                !reply.succeeded() && reply.message().contains("unavailable"),
                "{}",
                reply.raw
            );
        }
    }

    relay.start();
    for client in &clients {
        eventually("it searches by meaning again", || {
            let found = structured(
                client,
                "searchKnowledgeBase",
                json!({ "question": "puppy" }),
            );
            found["passages"][0]["uri"] == "docs://public/pets.md"
        });
        let recalled = structured(client, "recall_memory", json!({ "query": "likes" }));
        assert_eq!(each(&recalled["memories"], "content"), ["Likes tea"]);
    }
}

#[test]
fn notes_move_to_milvus_and_back_whole() {
    let (milvus, nowhere) = (Milvus::start(), Port::default());
    let (here, there) = (Kb::of(&[]), Kb::of(&[]).on(&milvus.url()));
    let callers = ["alice", "bob"].map(|subject| json!({ "subject": subject }));
    for (caller, user, content) in [
        (0, None, "Likes 绿茶"),
        (0, Some("carol"), "Likes gin"),
        (1, None, "Likes rum"),
    ] {
        here.ask(
            &callers[caller],
            &[call(
                "store_memory",
                json!({ "content": content, "userId": user }),
            )],
        );
    }
    let notes = |kb: &Kb| {
        let recalls = [None, Some("carol")]
            .map(|user| call("recall_memory", json!({ "query": "likes", "userId": user })));
        json!(callers.each_ref().map(|caller| kb.ask(caller, &recalls)))
    };
    let run = |from: &str, to: &str| {
        Ran::from(
            here.command("move-notes")
                .args(["--json", "--from", from, "--to", to]),
        )
    };
    let (all, none) = (notes(&here), notes(&there));
    assert!(
        ["绿茶", "gin", "rum"]
            .iter()
            .all(|word| all.to_string().contains(word))
    );

    let down = run("embedded", &format!("milvus://{}", nowhere.address()));
    assert!(
        down.code == Some(1) && down.stderr.contains("can't be used"),
        "{down:?}"
    );
    let mistyped = Ran::from(
        here.command("move-notes")
            .args(["--to", &milvus.url(), "--state"])
            .arg(here.0.path("stat")),
    );
    assert!(
        mistyped.stderr.contains("there is no state folder"),
        "{mistyped:?}"
    );
    assert_eq!(run("embedded", &milvus.url()).json()["notes"], 3);
    assert_eq!((notes(&here), notes(&there)), (none.clone(), all.clone()));
    let same = run(
        &milvus.url(),
        &milvus.url().replace("127.0.0.1", "localhost"),
    );
    assert!(same.stderr.contains("the same store"), "{same:?}");
    assert_eq!(run(&milvus.url(), "embedded").json()["notes"], 3);
    assert_eq!((notes(&here), notes(&there)), (all, none));
}

#[test]
fn milvus_is_reached_over_tls_if_its_certificate_is_trusted() {
    let (milvus, authority) = (Milvus::start(), Authority::default());
    authority.issue("milvus");
    let (_relay, port) = authority.relay("milvus", milvus.address, "TLSv1.3");
    let kb = Kb::of(&[]);
    kb.call("store_memory", json!({ "content": "Likes tea" }));
    let mut command = kb.command("move-notes");
    command.args(["--json", "--to", &format!("milvus+tls://127.0.0.1:{port}")]);
    let untrusted = Ran::from(&mut command);
    assert!(
        untrusted.code == Some(1) && untrusted.stderr.contains("certificate"),
        "{untrusted:?}"
    );
    assert_eq!(
        Ran::from(command.env("SSL_CERT_FILE", authority.0.path("ca.pem"))).json()["notes"],
        1
    );
}

#[test]
fn an_address_that_names_no_store_is_refused() {
    for (store, cause) in [
        ("qdrant://localhost:1", "a store is `embedded`"),
        ("localhost:19530", "a store is `embedded`"),
        ("milvus://root:hunter2@localhost:1", "MILVUS_TOKEN"),
        ("milvus://localhost:1/my-name", "a store's name"),
    ] {
        let ran = Ran::from(Kb::of(&[]).on(store).command("search").arg("tea"));
        assert!(
            ran.code == Some(1) && ran.stderr.contains(cause) && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
    }
}
