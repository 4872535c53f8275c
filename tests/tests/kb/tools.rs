use std::sync::mpsc;

use toolward_tests::http::Server;
use toolward_tests::{LEGACY, MODERN, Value, json};

use crate::server::{Kb, Running, each, find, structured};

/// To accept a change, run with `UPDATE_SNAPSHOTS=1` and read the difference.
#[test]
fn the_contracts_are_as_in_the_snapshot() {
    let kb = Kb::of(&[]);
    let server = Running::start(kb.command("serve").env("TAVILY_API_KEY", "tvly-test"));
    let client = server.client(MODERN);
    let contracts = json!({
        "tools": client.list("tools/list", "tools"),
        "prompts": client.list("prompts/list", "prompts"),
        "resourceTemplates": client.list("resources/templates/list", "resourceTemplates"),
    });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kb/contracts.json");
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(path, format!("{contracts:#}\n")).unwrap();
    }
    let snapshot: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(contracts, snapshot);
}

#[test]
fn without_a_model_both_languages_are_searched_by_keyword_and_it_says_so() {
    let kb = Kb::samples();
    let server = kb.listen();
    for client in [server.client(LEGACY), server.client(MODERN)] {
        for (question, uri, words) in [
            (
                "七天无理由退货的条件是什么",
                "docs://public/refund-policy.zh.md",
                "七天无理由退货",
            ),
            (
                "How long does a battery last?",
                "docs://public/product-faq.en.md",
                "eighteen months",
            ),
            (
                "When can I get a refund?",
                "docs://public/refund-policy.en.md",
                "refund",
            ),
        ] {
            let reply = client.call("searchKnowledgeBase", json!({ "question": question }));
            let found = &reply.result()["structuredContent"];
            assert_eq!(each(&found["passages"], "uri")[0], uri);
            assert!(each(&found["passages"], "text")[0].contains(words));
            assert_eq!(found["mode"], "keyword");
            assert!(
                [uri, words, "keyword only"]
                    .iter()
                    .all(|part| reply.text().contains(part))
            );
        }
        let stats = structured(&client, "getKnowledgeBaseStats", json!({}));
        assert_eq!(
            (&stats["documents"], &stats["search"]),
            (&json!(6), &json!(["keyword"]))
        );
    }
}

#[test]
fn top_k_and_min_score_cut_the_list() {
    let kb = Kb::samples();
    let count = |mut arguments: Value| {
        arguments["question"] = json!("七天无理由退货的条件是什么");
        kb.call("askWithRag", arguments)["passages"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(count(json!({})), 3);
    assert_eq!(count(json!({ "topK": 2.0 })), 2);
    assert_eq!(count(json!({ "minScore": 0.5 })), 1);
    assert_eq!(count(json!({ "minScore": 1 })), 0);
}

#[test]
fn filters_apply_before_the_list_is_cut() {
    let kb = Kb::of(&[
        ("a.md", "---\ncategory: 售后\n---\nE102 E102 E102"),
        (
            "b.md",
            "---\ncategory: 技术文档\ntags: [wifi, clock]\nyear: 2025\n---\nOne mention of E102 among other words.",
        ),
    ]);
    let server = kb.listen();
    let client = server.client(MODERN);
    for (filters, expected) in [
        (json!({}), vec!["docs://public/a.md"]),
        (
            json!({ "category": "技术文档" }),
            vec!["docs://public/b.md"],
        ),
        (
            json!({ "tags": "Clock", "year": [2024, 2025] }),
            vec!["docs://public/b.md"],
        ),
        (json!({ "category": "售后", "year": 2025 }), vec![]),
    ] {
        let found = structured(
            &client,
            "keyword_search",
            json!({ "query": "e102", "topK": 1, "filters": filters }),
        );
        assert_eq!(each(&found["passages"], "uri"), expected, "{filters}");
    }
    assert!(find(&client, "category").is_empty());
    assert!(find(&client, "?! (\"").is_empty());
}

#[test]
fn a_bad_argument_is_an_error_that_names_it() {
    let kb = Kb::of(&[]);
    let server = kb.listen();
    let client = server.client(MODERN);
    for (tool, arguments, expected) in [
        (
            "askWithRag",
            json!({ "question": " \u{3000}\n" }),
            "question: must not be blank",
        ),
        ("askWithRag", json!({}), "missing field `question`"),
        (
            "askWithRag",
            json!({ "question": "字".repeat(4001) }),
            "at most 4000",
        ),
        (
            "askWithRag",
            json!({ "question": "a", "topK": 11 }),
            "topK: must be a whole number from 1 to 10",
        ),
        (
            "askWithRag",
            json!({ "question": "a", "topK": "3" }),
            "topK: invalid type",
        ),
        (
            "askWithRag",
            json!({ "question": "a", "minScore": -1 }),
            "minScore: must be from 0 to 1",
        ),
        (
            "askWithRag",
            json!({ "question": "a", "tenant": "acme" }),
            "unknown field `tenant`",
        ),
        (
            "doc_search",
            json!({ "query": "a", "kbIds": [] }),
            "kbIds: must name",
        ),
        (
            "keyword_search",
            json!({ "query": "a", "filters": { "year": { "gt": 1 } } }),
            "\"year\" must be",
        ),
        (
            "keyword_search",
            json!({ "query": "a", "filters": { "year": vec![1; 101] } }),
            "a list of up to 100",
        ),
    ] {
        let reply = client.call(tool, arguments);
        assert!(
            !reply.succeeded() && reply.message().contains(expected),
            "{}",
            reply.raw
        );
    }
    assert_eq!(
        client.call("web_search", json!({ "query": "a" })).code(),
        -32602
    );
    assert_eq!(client.tools().len(), 9);
}

#[test]
fn web_search_speaks_tavilys_api_and_explains_its_refusals() {
    let (record, requests) = mpsc::channel();
    let page = json!({ "title": "Rust", "url": "https://example.org/", "content": "A language.", "score": 0.5 });
    let results = json!({ "results": [page] });
    let answer = json!({ "query": "rust", "images": [], "results": [page], "response_time": 1.2 });
    let tavily = Server::http(move |request| {
        let key = request.headers.get("authorization").map(str::to_owned);
        record
            .send((
                request.method.clone(),
                request.path.clone(),
                key,
                request.json(),
            ))
            .unwrap();
        match request.json()["query"].as_str() {
            Some("spent") => request.respond_json(432, &json!({ "detail": { "error": "limit" } })),
            _ => request.respond_json(200, &answer),
        };
    });
    let kb = Kb::of(&[]);
    let server = Running::start(
        kb.command("serve")
            .env("TAVILY_API_KEY", "tvly-test")
            .env("TAVILY_BASE_URL", tavily.url("/")),
    );
    let client = server.client(MODERN);

    assert_eq!(
        structured(
            &client,
            "web_search",
            json!({ "query": "\"rust\"", "topK": 2 })
        ),
        results
    );
    let body = json!({ "query": "\"rust\"", "max_results": 2 });
    assert_eq!(
        requests.recv().unwrap(),
        (
            "POST".into(),
            "/search".into(),
            Some("Bearer tvly-test".into()),
            body
        )
    );
    let refused = client.call("web_search", json!({ "query": "spent" }));
    assert_eq!(
        refused.message(),
        "The web search service failed: this server's plan is used up."
    );
}
