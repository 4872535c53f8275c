//! The knowledge base's index and notes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use toolward_tests::{Client, Folder, Gateway, Value, json};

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

/// The latest commit of each keyword index, by its file.
fn commits(folder: &Folder) -> BTreeMap<PathBuf, Value> {
    let indexes = fs::read_dir(folder.path("kb/state/index/keywords")).unwrap();
    let read = |path: PathBuf| {
        let commit = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        (path, commit)
    };
    indexes
        .map(|index| read(index.unwrap().path().join("meta.json")))
        .collect()
}

/// The index knows a document by its inode and that inode's time, which no copy keeps. This gives
/// it those of the copies, as if the documents had never moved.
fn restamp(folder: &Folder) {
    for (path, mut commit) in commits(folder) {
        let mut manifest: Value =
            serde_json::from_str(commit["payload"].as_str().unwrap()).unwrap();
        for (name, file) in manifest["files"].as_object_mut().unwrap() {
            let copy = ["kb/docs", "kb/docs/acme"]
                .iter()
                .find_map(|base| folder.path(base).join(name).metadata().ok())
                .unwrap();
            file["stamp"]["inode"] = json!(copy.ino());
            file["stamp"]["changed"] = json!([copy.ctime(), copy.ctime_nsec()]);
        }
        commit["payload"] = json!(manifest.to_string());
        fs::write(path, commit.to_string()).unwrap();
    }
}

#[test]
fn the_keyword_index_is_searched_as_it_is_with_nothing_indexed_again() {
    let folder = knowledge_base(&v1());
    restamp(&folder);
    let before = commits(&folder);
    let gateway = Gateway::start(folder, &["serve"]);
    finds_every_document(&gateway);
    assert_eq!(commits(&gateway.folder), before);
}

#[test]
fn the_keyword_index_takes_up_documents_that_were_restored_from_a_copy() {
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
