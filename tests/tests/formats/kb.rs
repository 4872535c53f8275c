//! The knowledge base's index and notes.

use toolward_tests::{Client, Gateway, Value, json};

use crate::fixture::{each, embed, knowledge_base, v1};

fn ask(client: &Client, tool: &str, arguments: Value) -> Value {
    client.call(tool, arguments).result()["structuredContent"].clone()
}

fn recall(client: &Client, arguments: Value) -> Value {
    let recalled = ask(client, "recall_memory", arguments);
    each(&recalled["memories"], "content")
}

#[track_caller]
fn finds_every_document(gateway: &Gateway) {
    let find = |subject, arguments| {
        let found = ask(&gateway.modern(subject), "keyword_search", arguments);
        each(&found["passages"], "uri")
    };
    assert_eq!(
        find(
            "bob",
            json!({ "query": "dog", "filters": { "category": "office" } })
        ),
        json!(["docs://public/pets.md"])
    );
    assert_eq!(
        find("bob", json!({ "query": "退货" })),
        json!(["docs://public/refunds.zh.md"])
    );
    let licences = json!({ "query": "licences" });
    assert_eq!(
        find("alice", licences.clone()),
        json!(["docs://acme/prices.md"])
    );
    assert_eq!(find("bob", licences), json!([]));
}

#[test]
fn the_keyword_index_is_made_again_from_the_documents() {
    let gateway = Gateway::start(knowledge_base(&v1()), &["serve"]);
    finds_every_document(&gateway);
}

#[test]
fn the_vectors_are_searched_with_nothing_embedded_again() {
    let folder = knowledge_base(&v1());
    // No model is named, so it takes the one that the state names.
    assert_eq!(embed(&folder, &[])["embeddedFiles"], 0);

    let gateway = Gateway::start(folder, &["serve"]);
    let alice = gateway.modern("alice");
    let question = json!({ "question": "May I bring my puppy?", "topK": 1 });
    let found = ask(&alice, "searchKnowledgeBase", question);
    assert_eq!(found["mode"], "vector");
    assert_eq!(
        each(&found["passages"], "uri"),
        json!(["docs://public/pets.md"])
    );
    assert_eq!(
        recall(&alice, json!({ "query": "food restrictions", "topK": 1 })),
        json!(["Allergic to peanuts"])
    );
}

#[test]
fn each_note_is_recalled_by_its_owner_alone() {
    let gateway = Gateway::start(knowledge_base(&v1()), &["serve"]);
    for (subject, arguments, note) in [
        (
            "alice",
            json!({ "query": "peanuts" }),
            "Allergic to peanuts",
        ),
        ("alice", json!({ "query": "绿茶" }), "喜欢喝绿茶"),
        (
            "alice",
            json!({ "query": "peanuts", "userId": "carol" }),
            "Sells peanuts",
        ),
        ("bob", json!({ "query": "peanuts" }), "Grows peanuts"),
    ] {
        assert_eq!(recall(&gateway.modern(subject), arguments), json!([note]));
    }
}

#[test]
fn a_note_can_be_forgotten() {
    let gateway = Gateway::start(knowledge_base(&v1()), &["serve"]);
    let (alice, peanuts) = (gateway.modern("alice"), json!({ "query": "peanuts" }));
    let id = ask(&alice, "recall_memory", peanuts.clone())["memories"][0]["id"].take();
    assert!(alice.call("forget_memory", json!({ "id": id })).succeeded());
    assert_eq!(recall(&alice, peanuts.clone()), json!([]));
    assert_eq!(
        recall(&gateway.modern("bob"), peanuts),
        json!(["Grows peanuts"])
    );
}
