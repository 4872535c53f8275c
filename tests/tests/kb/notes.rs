//! Each caller's own notes.

use toolward_tests::{Value, json};

use crate::server::{Kb, call, each};

#[test]
fn a_note_is_its_owners_alone_to_recall_and_to_forget() {
    let kb = Kb::of(&[]);
    assert_notes_are_their_owners(&kb, &kb);
}

/// What is done through either server holds on the other.
pub fn assert_notes_are_their_owners(one: &Kb, other: &Kb) {
    let alice = json!({ "subject": "alice", "tenant": "acme" });
    let ask = |kb: &Kb, caller: &Value, tool, arguments| {
        kb.ask(caller, &[call(tool, arguments)]).remove(0)
    };
    let store = |kb, arguments| {
        ask(kb, &alice, "store_memory", arguments)["structuredContent"]["id"].take()
    };
    let recall = |kb, caller, user: Option<&str>| {
        let arguments = json!({ "query": "Lives in", "userId": user });
        ask(kb, caller, "recall_memory", arguments)["structuredContent"]["memories"].take()
    };
    let new = "Lives in \"Porto\" \\ 波尔图\n') or (1 == 1";
    let old = store(one, json!({ "content": "Lives in Lisbon" }));
    store(other, json!({ "content": new }));
    assert_eq!(store(other, json!({ "content": "Lives in Lisbon" })), old);
    let carols = store(
        one,
        json!({ "content": "Lives in Oslo", "userId": "carol" }),
    );
    assert_eq!(
        each(&recall(other, &alice, Some("carol")), "content"),
        ["Lives in Oslo"]
    );

    let namesake = json!({ "subject": "alice", "tenant": "globex" });
    let bob = json!({ "subject": "bob", "tenant": "acme" });
    for stranger in [&namesake, &bob] {
        assert_eq!(recall(other, stranger, Some("alice")), json!([]));
        let refused = ask(
            other,
            stranger,
            "forget_memory",
            json!({ "id": old, "userId": "alice" }),
        );
        assert!(refused["isError"] == true && refused.to_string().contains("no note with that id"));
    }
    let both = recall(one, &alice, None);
    assert!(each(&both, "id").len() == 2 && each(&both, "id").contains(&old.as_str().unwrap()));

    for id in [old, carols] {
        assert_eq!(
            ask(other, &alice, "forget_memory", json!({ "id": id }))["isError"],
            false
        );
    }
    assert_eq!(each(&recall(one, &alice, None), "content"), [new]);
    assert_eq!(recall(one, &alice, Some("carol")), json!([]));
}

#[test]
fn forgetting_a_note_twice_leaves_another_users_equal_note() {
    let kb = Kb::of(&[]);
    let note = |user| json!({ "content": "Prefers English", "userId": user });
    let [id, _] = [None, Some("li")].map(|user| kb.call("store_memory", note(user))["id"].take());
    let forget = |user: Option<&str>| {
        kb.pipe(&[call("forget_memory", json!({ "id": id, "userId": user }))])[0]["result"]["isError"].clone()
    };
    assert_eq!([Some("li"), None, None].map(forget), [true, false, true]);
    let recalled = kb.call(
        "recall_memory",
        json!({ "query": "English", "userId": "li" }),
    );
    assert_eq!(each(&recalled["memories"], "content"), ["Prefers English"]);
}

#[test]
fn a_note_outlives_its_process_and_the_index() {
    let kb = Kb::of(&[]);
    for content in ["喜欢喝绿茶", "Lives in Lisbon", "喜欢喝绿茶"] {
        kb.call(
            "store_memory",
            json!({ "content": content, "userId": "li" }),
        );
    }
    std::fs::remove_dir_all(kb.0.path("state/index")).unwrap();
    let recall = |arguments| kb.call("recall_memory", arguments)["memories"].take();
    assert_eq!(
        each(
            &recall(json!({ "query": "喝什么茶", "userId": "li" })),
            "content"
        ),
        ["喜欢喝绿茶"]
    );
    assert_eq!(
        recall(json!({ "query": "喝什么茶", "userId": "../li" })),
        json!([])
    );
    assert_eq!(recall(json!({ "query": "喝什么茶" })), json!([]));
}

#[test]
fn a_damaged_note_costs_only_that_note() {
    let kb = Kb::of(&[]);
    let store = |content| kb.call("store_memory", json!({ "content": content }))["id"].take();
    store("Likes tea");
    for (content, damage) in [("Likes rum", ""), ("Likes gin", "{\"version\": 1, \"cont")] {
        store(content);
        let list = |folder| {
            std::fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
        };
        let mut files = list(kb.0.path("state/memories")).flat_map(list);
        let file = files.find(|file| std::fs::read_to_string(file).unwrap().contains(content));
        std::fs::write(file.unwrap(), damage).unwrap();
    }
    let recalled = kb.call("recall_memory", json!({ "query": "likes" }));
    assert_eq!(each(&recalled["memories"], "content"), ["Likes tea"]);
    assert_eq!(
        recalled["notice"],
        "Notes that are damaged, and were not searched: 2."
    );
}
