//! With real models from the hub: the smallest, which know only English.

use toolward_tests::{MODERN, Ran, Value, eventually, json, own_proxies};

use crate::server::{Kb, call, each, structured};

pub const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";
pub const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/models");

/// Runs `toolward-kb index`, and returns how many files it embedded.
pub fn index(kb: &Kb) -> Value {
    let options = [
        "--json",
        "--models",
        CACHE,
        "--embedder",
        EMBEDDER,
        "--reranker",
        RERANKER,
    ];
    Ran::from(kb.command("index").args(options).envs(own_proxies())).json()["embeddedFiles"].take()
}

fn indexed() -> Kb {
    let kb = Kb::of(&[
        ("pets.md", "Dogs and cats are welcome at our offices."),
        ("leave.md", "Staff get twenty vacation days per year."),
        ("travel.md", "Book flights in economy class."),
    ]);
    assert_eq!(index(&kb), 3);
    kb
}

#[test]
fn passages_and_notes_are_found_by_meaning_with_no_word_in_common() {
    let kb = indexed();
    let server = kb.listen();
    let client = server.client(MODERN);
    for (tool, argument, mode) in [
        ("searchKnowledgeBase", "question", "vector"),
        ("doc_search", "query", "vector"),
        ("askWithRag", "question", "hybrid"),
    ] {
        let found = structured(
            &client,
            tool,
            json!({ argument: "May I bring my puppy?", "topK": 1 }),
        );
        assert_eq!(each(&found["passages"], "uri"), ["docs://public/pets.md"]);
        assert_eq!(
            (&found["mode"], &found["notice"]),
            (&json!(mode), &Value::Null)
        );
    }
    let stats = structured(&client, "getKnowledgeBaseStats", json!({}));
    assert_eq!(
        (&stats["model"], &stats["dimension"]),
        (&json!(EMBEDDER), &json!(384))
    );
    assert_eq!(stats["search"], json!(["keyword", "vector", "rerank"]));

    for content in ["Allergic to peanuts", "Drives a red Volvo"] {
        structured(&client, "store_memory", json!({ "content": content }));
    }
    let recalled = structured(
        &client,
        "recall_memory",
        json!({ "query": "food restrictions", "topK": 1 }),
    );
    assert_eq!(
        each(&recalled["memories"], "content"),
        ["Allergic to peanuts"]
    );

    kb.write("sick.md", "Phone your manager when you are ill.");
    eventually("the new file is embedded", || {
        let found = structured(
            &client,
            "searchKnowledgeBase",
            json!({ "question": "I caught the flu" }),
        );
        found["passages"][0]["uri"] == "docs://public/sick.md"
    });
}

#[test]
fn a_running_server_takes_up_the_models_that_index_fetches() {
    let kb = Kb::of(&[("pets.md", "Dogs and cats are welcome at our offices.")]);
    let server = kb.listen();
    let client = server.client(MODERN);
    let search = || structured(&client, "doc_search", json!({ "query": "puppy" }));
    assert_eq!(search()["passages"], json!([]));
    index(&kb);
    eventually("it searches by meaning", || search()["mode"] == "vector");
    assert_eq!(
        each(&search()["passages"], "uri"),
        ["docs://public/pets.md"]
    );
}

#[test]
fn changing_one_file_embeds_only_that_file() {
    let kb = indexed();
    kb.write("leave.md", "Staff get thirty vacation days per year.");
    std::fs::rename(kb.0.path("docs/pets.md"), kb.0.path("docs/animals.md")).unwrap();
    assert_eq!(index(&kb), 1);
    assert_eq!(index(&kb), 0);
}

#[test]
fn a_model_can_come_from_a_folder_and_without_it_keywords_still_work() {
    let kb = indexed();
    let folder = kb.0.path("model");
    std::fs::create_dir(&folder).unwrap();
    for file in std::fs::read_dir(format!("{CACHE}/{EMBEDDER}"))
        .unwrap()
        .map(Result::unwrap)
    {
        std::os::unix::fs::symlink(file.path(), folder.join(file.file_name())).unwrap();
    }
    let report = Ran::from(
        kb.command("index")
            .args(["--json", "--reranker", "none", "--embedder"])
            .arg(&folder),
    )
    .json();
    assert_eq!(
        (&report["stats"]["model"], &report["stats"]["search"]),
        (&json!("model"), &json!(["keyword", "vector"]))
    );

    std::fs::remove_dir_all(folder).unwrap();
    let found = kb.call("askWithRag", json!({ "question": "flights" }));
    assert_eq!(
        (&found["mode"], each(&found["passages"], "uri")),
        (&json!("keyword"), vec!["docs://public/travel.md"])
    );
}

#[test]
fn a_queue_of_reranks_does_not_hold_up_another_call() {
    let kb = Kb::of(&[]);
    (0..4).for_each(|n| {
        kb.write(
            &format!("{n}.md"),
            format!("Rule {n}. {}", "Staff may work from home. ".repeat(10)),
        )
    });
    index(&kb);
    // No passage answers it, so all four are reranked each time.
    let mut requests = vec![call("askWithRag", json!({ "question": "Who pays for lunch?" })); 20];
    requests.push(call("keyword_search", json!({ "query": "home" })));
    let replies = kb.pipe(&requests);
    let place = replies.iter().position(|reply| reply["id"] == 20).unwrap();
    assert!(
        replies.len() == 21 && place < 10,
        "the last request was answered in place {place}"
    );
}

#[test]
fn a_question_on_another_subject_gets_no_passage_and_is_told_so() {
    let kb = indexed();
    let server = kb.listen();
    let question = json!({ "question": "What is the boiling point of mercury?" });
    let reply = server.client(MODERN).call("askWithRag", question);
    assert_eq!(reply.result()["structuredContent"]["passages"], json!([]));
    assert!(
        reply
            .text()
            .contains("Nothing in the documents seems relevant"),
        "{}",
        reply.raw
    );
}

#[test]
fn a_model_that_needs_prefixes_gets_them() {
    let kb = Kb::of(&[
        ("pets.md", "Dogs and cats are welcome at our offices."),
        ("leave.md", "Staff get twenty vacation days per year."),
    ]);
    let index = |prefixes: &[&str]| {
        let model = [
            "--json",
            "--models",
            CACHE,
            "--reranker",
            "none",
            "--embedder",
            "intfloat/e5-small-v2",
        ];
        let report = Ran::from(
            kb.command("index")
                .args(model)
                .args(prefixes)
                .envs(own_proxies()),
        )
        .json();
        let found = kb.call(
            "searchKnowledgeBase",
            json!({ "question": "May I bring my puppy to work?" }),
        );
        (
            report["embeddedFiles"].clone(),
            found["passages"][0].clone(),
        )
    };
    let (embedded, own) = index(&[]);
    assert_eq!(
        (embedded, &own["uri"]),
        (json!(2), &json!("docs://public/pets.md"))
    );
    // Unrelated texts have a cosine of about 0.75 in this model.
    let unrelated = kb.call(
        "searchKnowledgeBase",
        json!({ "question": "What is the boiling point of mercury?", "minScore": 0.2 }),
    );
    assert_eq!(unrelated["passages"], json!([]));

    let given = index(&["--query-prefix", "query: ", "--passage-prefix", "passage: "]);
    assert_eq!(given, (json!(0), own.clone()));
    let (embedded, bare) = index(&["--query-prefix", "", "--passage-prefix", ""]);
    assert_eq!(embedded, 2);
    assert_ne!(bare["score"], own["score"]);
}
