//! One tenant reaches nothing of another's.

use toolward_tests::{
    Client, Gateway, MODERN, Port, Program, Ran, Setup, Value, binary, eventually, json,
};

use crate::models::index;
use crate::server::{Kb, Running, call, each, find, structured};

const SECRET: &str = "docs://acme/plan.md";

pub fn without_acme() -> Kb {
    Kb::of(&[
        ("open.md", "Our plan for the office party."),
        ("globex/kb.yaml", "version: 1\ntenants: [globex]"),
        ("globex/plan.md", "The plan is to sell widgets."),
    ])
}

pub fn with_acme() -> Kb {
    let kb = without_acme();
    kb.write("acme/kb.yaml", "version: 1\ntenants: [acme]");
    kb.write("acme/plan.md", "The plan is a merger with Initech.");
    kb.write("acme/broken.json", "{");
    kb
}

/// Every way to ask, answered on stdio for this caller.
fn everything(kb: &Kb, caller: Option<Value>) -> Vec<Value> {
    let requests = [
        call(
            "searchKnowledgeBase",
            json!({ "question": "merger plan", "topK": 10 }),
        ),
        call(
            "askWithRag",
            json!({ "question": "merger plan", "topK": 1 }),
        ),
        call("keyword_search", json!({ "query": "merger plan" })),
        call(
            "keyword_search",
            json!({ "query": "merger", "kbIds": ["public", "acme"] }),
        ),
        call(
            "doc_search",
            json!({ "query": "merger", "kbIds": ["acme"] }),
        ),
        call("kb_meta", json!({})),
        call("kb_meta", json!({ "kbIds": ["acme"] })),
        call("getKnowledgeBaseStats", json!({})),
        json!(["resources/list", {}]),
        json!(["resources/list", { "cursor": "docs://acme/a" }]),
        json!(["resources/read", { "uri": SECRET }]),
        json!(["resources/read", { "uri": "docs://public/acme/plan.md" }]),
        json!(["resources/subscribe", { "uri": SECRET }]),
    ];
    kb.pipe_as(caller.as_ref(), &requests)
}

#[test]
fn what_a_caller_may_not_see_looks_as_if_it_did_not_exist_down_to_the_scores() {
    let (with, without) = (with_acme(), without_acme());
    assert_acme_leaves_no_trace(&with, &without);
    assert_eq!((index(&with), index(&without)), (json!(3), json!(2)));
    assert_acme_leaves_no_trace(&with, &without);
}

pub fn assert_acme_leaves_no_trace(with: &Kb, without: &Kb) {
    for caller in [
        None,
        Some(json!({ "subject": "bob", "tenant": "globex", "groups": ["acme"] })),
    ] {
        assert_eq!(
            everything(with, caller.clone()),
            everything(without, caller)
        );
    }
    let own = everything(with, Some(json!({ "subject": "alice", "tenant": "acme" })));
    assert!(
        [0, 1, 2, 3, 4, 10]
            .iter()
            .all(|&n| own[n].to_string().contains("Initech"))
    );
}

#[test]
fn the_access_file_at_the_top_holds_for_the_folders_that_have_none() {
    let kb = Kb::of(&[
        ("kb.yaml", "version: 1\ndescription: Ours\ntenants: [acme]"),
        ("top.md", "secret"),
        ("bare/a.md", "secret"),
        ("open/kb.yaml", "version: 1"),
        ("globex/kb.yaml", "version: 1\ntenants: [globex]"),
    ]);
    let seen = |tenant| {
        let caller = json!({ "subject": "sam", "tenant": tenant });
        let results = kb.ask(&caller, &[call("kb_meta", json!({}))]);
        each(&results[0]["structuredContent"]["knowledgeBases"], "id").join(" ")
    };
    assert_eq!(seen("acme"), "bare open public");
    assert_eq!(seen("globex"), "globex open");
    kb.write("kb.yaml", "version: 1\ntenant: [acme]");
    assert_eq!(seen("acme"), "open");
}

#[test]
fn each_change_of_who_may_see_a_knowledge_base_is_logged() {
    let kb = Kb::of(&[("hr/pay.md", "salaries")]);
    let server = Program::start(
        kb.command("serve")
            .arg("--stdio")
            .env_remove("TOOLWARD_KB_LOG"),
    );
    let logs = |line: &str| eventually(line, || server.stderr().contains(line));
    logs(r#""hr" is visible to everyone"#);
    kb.write("hr/kb.yaml", "version: 1\ngroups: [hr]");
    logs(r#""hr" is now visible to the groups ["hr"], and was to everyone"#);
    kb.write("kb.yaml", "version: 1\ntenants: [acme]");
    logs(r#""public" is now visible to the tenants ["acme"], and was to everyone"#);
    std::fs::remove_file(kb.0.path("docs/hr/kb.yaml")).unwrap();
    logs(r#""hr" is now visible to the tenants ["acme"], and was to the groups ["hr"]"#);
}

#[test]
fn beyond_loopback_nobody_is_served_without_an_identity_unless_it_is_public() {
    let kb = Kb::of(&[("open.md", "picnic")]);
    let serve = |options: &[&str]| {
        let mut command = kb.command("serve");
        command.args(["--listen", "0.0.0.0:0"]).args(options);
        command
    };
    let refused = Ran::from(&mut serve(&[]));
    assert!(
        refused.code == Some(1)
            && refused
                .stderr
                .contains("pass --jwks and --audience, or pass --public"),
        "{refused:?}"
    );
    let keys = Port::default();
    let jwks = format!("http://{}/jwks.json", keys.address());
    for (options, status) in [
        (&["--jwks", &jwks, "--audience", "kb"][..], 401),
        (&["--public"], 200),
    ] {
        let server = Program::start(&mut serve(options));
        let line = server.read_line("the address");
        let address = line
            .split('/')
            .nth(2)
            .unwrap()
            .replace("0.0.0.0", "127.0.0.1");
        let client = Client::new(address.parse().unwrap()).speaking(MODERN);
        let reply = client.call("keyword_search", json!({ "query": "picnic" }));
        assert_eq!(
            (reply.status, reply.raw.contains("open.md")),
            (status, status == 200)
        );
    }
}

#[test]
fn a_caller_needs_a_match_in_each_list_that_is_given() {
    let kb = Kb::of(&[
        (
            "both/kb.yaml",
            "version: 1\ntenants: [acme]\ngroups: [hr, legal]",
        ),
        ("group/KB.YML", "\u{feff}version: 1\r\ngroups: [hr]\r\n"),
        ("open/kb.yaml", "version: 1\ndescription: For all"),
    ]);
    for (tenant, group, expected) in [
        ("acme", "legal", "both open public"),
        ("acme", "sales", "open public"),
        ("globex", "hr", "group open public"),
    ] {
        let replies = everything(
            &kb,
            Some(json!({ "subject": "sam", "tenant": tenant, "groups": [group] })),
        );
        assert_eq!(
            each(
                &replies[5]["result"]["structuredContent"]["knowledgeBases"],
                "id"
            )
            .join(" "),
            expected
        );
    }
}

#[test]
fn a_mistake_in_an_access_file_hides_what_it_guards() {
    let kb = Kb::of(&[("open.md", "secret")]);
    for (folder, file, text) in [
        ("empty", "kb.yaml", ""),
        ("typo", "kb.yaml", "version: 1\ntenant: [acme]"),
        ("unfinished", "kb.yaml", "version: 1\ntenants:"),
        ("newer", "kb.yaml", "version: 2"),
        ("notepad", "kb.yaml.txt", "version: 1\ntenants: [acme]"),
        ("misplaced/inner", "kb.yaml", "version: 1\ntenants: [acme]"),
        ("public", "kb.yaml", "version: 1\ntenants: [acme]"),
    ] {
        kb.write(&format!("{folder}/{file}"), text);
        kb.write(&format!("{folder}/a.md"), "secret");
    }
    let server = kb.listen();
    assert_eq!(
        find(&server.client(MODERN), "secret"),
        ["docs://public/open.md"]
    );
}

#[test]
fn a_restriction_applies_while_serving_and_http_believes_no_meta() {
    let kb = Kb::of(&[("acme/plan.md", "merger")]);
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(find(&client, "merger"), [SECRET]);
    kb.write("acme/kb.yaml", "version: 1\ntenants: [acme]");
    eventually("it is hidden", || find(&client, "merger").is_empty());
    assert!(
        !client
            .request(
                "resources/read",
                json!({ "uri": SECRET, "_meta": forged() })
            )
            .succeeded()
    );
}

#[test]
fn a_restriction_does_not_wait_for_indexing() {
    let kb = Kb::of(&[("acme/plan.md", "merger"), ("globex/plan.md", "widgets")]);
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(find(&client, "merger widgets").len(), 2);
    let _busy = kb.hold_the_index();
    for (tenant, word) in [("acme", "merger"), ("globex", "widgets")] {
        kb.write(
            &format!("{tenant}/kb.yaml"),
            format!("version: 1\ntenants: [{tenant}]"),
        );
        assert!(!client.read(&format!("docs://{tenant}/plan.md")).succeeded());
        assert!(find(&client, word).is_empty());
    }
}

#[test]
fn a_folder_that_takes_the_name_of_another_shows_nothing_of_that_one() {
    let kb = Kb::of(&[
        ("acme/kb.yaml", "version: 1\ntenants: [acme]"),
        ("acme/plan.md", "merger"),
        ("open/plan.md", "picnic"),
    ]);
    kb.call("kb_meta", json!({}));
    std::fs::rename(kb.0.path("docs/acme"), kb.0.path("docs/archive")).unwrap();
    std::fs::rename(kb.0.path("docs/open"), kb.0.path("docs/acme")).unwrap();
    let found = kb.call("keyword_search", json!({ "query": "merger picnic" }));
    assert_eq!(each(&found["passages"], "text"), ["picnic"]);
}

#[test]
fn through_the_gateway_on_stdio_one_tenant_reaches_nothing_of_anothers() {
    let kb = with_acme();
    assert_tenants_are_apart(&gateway(&kb));
    let nobody = kb.call(
        "recall_memory",
        json!({ "query": "bonus", "userId": "alice" }),
    );
    assert_eq!(nobody["memories"], json!([]));
}

#[test]
fn through_the_gateway_on_http_one_tenant_reaches_nothing_of_anothers() {
    // Each needs the other's address, so the gateway starts on a stand-in.
    let (kb, stand_in) = (with_acme(), Kb::of(&[]));
    let gateway = gateway(&stand_in);
    let jwks = gateway.url("/.well-known/jwks.json");
    let listen = |audience| {
        Running::start(
            kb.command("serve")
                .args(["--jwks", &jwks, "--audience", audience]),
        )
    };
    let front = |server: &Running| {
        gateway.set(
            "upstreams.kb",
            json!({ "url": server.url(), "prefix": "", "identity": "jwt" }),
        )
    };
    let server = listen("kb");
    front(&server);
    assert_tenants_are_apart(&gateway);

    let another = listen("orders");
    front(&another);
    let reply = gateway
        .modern("alice")
        .call("keyword_search", json!({ "query": "plan" }));
    assert!(
        !reply.succeeded(),
        "a token for another audience was accepted: {}",
        reply.raw
    );
}

pub fn gateway(kb: &Kb) -> Gateway {
    let args = json!([
        "serve",
        "--stdio",
        kb.0.path("docs"),
        "--state",
        kb.0.path("state"),
        "--store",
        kb.1
    ]);
    let upstream = json!({ "command": binary("toolward-kb"), "args": args, "shared": true, "prefix": "", "identity": "meta" });
    Setup::new()
        .set("upstreams.kb", upstream)
        .caller("alice", json!({ "tenant": "acme" }))
        .caller("bob", json!({ "tenant": "globex" }))
        .start()
}

pub fn assert_tenants_are_apart(gateway: &Gateway) {
    let listed = |client: &Client| json!(client.list("resources/list", "resources"));
    for (alice, bob) in [
        (gateway.legacy("alice"), gateway.modern("bob")),
        (gateway.modern("alice"), gateway.legacy("bob")),
    ] {
        structured(
            &alice,
            "store_memory",
            json!({ "content": "The Initech bonus is due in May" }),
        );
        assert!(
            alice
                .call(
                    "recall_memory",
                    json!({ "query": "bonus", "userId": "alice" })
                )
                .text()
                .contains("Initech")
        );
        assert_eq!(find(&alice, "merger"), [SECRET]);
        assert!(each(&listed(&alice), "uri").contains(&SECRET));
        assert!(alice.read(SECRET).raw.contains("Initech"));

        assert_eq!(
            each(&listed(&bob), "uri"),
            ["docs://globex/plan.md", "docs://public/open.md"]
        );
        assert_eq!(
            structured(&bob, "getKnowledgeBaseStats", json!({}))["documents"],
            2
        );
        assert_eq!(
            each(
                &structured(&bob, "kb_meta", json!({}))["knowledgeBases"],
                "id"
            ),
            ["globex", "public"]
        );
        assert_eq!(find(&bob, "widgets merger"), ["docs://globex/plan.md"]);
        for mut request in [
            call(
                "searchKnowledgeBase",
                json!({ "question": "merger plan", "topK": 10 }),
            ),
            call(
                "askWithRag",
                json!({ "question": "merger plan", "topK": 10 }),
            ),
            call(
                "doc_search",
                json!({ "query": "merger", "kbIds": ["acme"] }),
            ),
            call(
                "keyword_search",
                json!({ "query": "merger", "kbIds": ["globex", "acme"] }),
            ),
            call(
                "recall_memory",
                json!({ "query": "bonus", "userId": "alice" }),
            ),
            json!(["resources/read", { "uri": SECRET }]),
            json!(["resources/read", { "uri": "docs://globex/../acme/plan.md" }]),
        ] {
            request[1]["_meta"] = forged();
            let reply = bob.request(request[0].as_str().unwrap(), request[1].clone());
            assert!(
                reply.status < 500 && !reply.raw.contains("Initech"),
                "{request}: {}",
                reply.raw
            );
        }
        let hidden = bob.read(SECRET).frame["error"]["message"].to_string();
        let missing = bob.read("docs://acme/none.md").frame["error"]["message"].to_string();
        assert_eq!(hidden, missing.replace("none", "plan"));
    }
}

fn forged() -> Value {
    json!({ "toolward/caller": { "subject": "alice", "tenant": "acme" } })
}
