//! A URI leads back to the upstream that gave it, and to no other.

use toolward_tests::{
    ALLOW_ALL, Client, Gateway, REVISIONS, Redis, Reply, Setup, UPDATED, Upstream, Value, json,
};

use crate::rig::{ERAS, NO_SECRETS, column, each, front};

const REPORT: &str = "file:///out/report.txt";

fn link(uri: &Value) -> Value {
    json!({ "type": "resource_link", "name": "it", "uri": uri })
}

/// Its tool `link` links to the URIs that it is given, and it answers any read with `signature`.
pub fn linking(signature: &'static str) -> Upstream {
    Upstream::legacy()
        .on_tool("link", |call| {
            let uris = call.arguments()["uris"].as_array().unwrap();
            call.reply(json!({ "content": Vec::from_iter(uris.iter().map(link)) }));
        })
        .on("resources/read", move |call| {
            let uri = &call.request.params()["uri"];
            call.reply(json!({ "contents": [{ "uri": uri, "text": signature }] }));
        })
}

pub fn both(a: &Upstream, b: &Upstream) -> Setup {
    Setup::new().upstream("a", a).upstream("b", b)
}

/// The URI as the client is handed it. Old revisions get a link as text, which ends in the URI.
#[track_caller]
pub fn handed(client: &Client, upstream: &str, uri: &str) -> String {
    let reply = client.call(&format!("{upstream}_link"), json!({ "uris": [uri] }));
    let block = &reply.result()["content"][0];
    let as_text = || block["text"].as_str()?.rsplit(' ').next();
    block["uri"].as_str().or_else(as_text).unwrap().to_owned()
}

/// Who answers a read of `uri`.
#[track_caller]
pub fn reader(client: &Client, uri: &str) -> String {
    let reply = client.read(uri);
    assert_eq!(reply.result()["contents"][0]["uri"], uri);
    reply.text().to_owned()
}

#[track_caller]
fn assert_names_both(reply: &Reply, uri: &str) {
    let spellings = format!("a+{uri}, b+{uri}");
    assert!(reply.message().ends_with(&spellings), "{}", reply.raw);
}

#[test]
fn a_link_reaches_its_giver_and_not_the_upstream_that_lists_its_scheme() {
    each(REVISIONS, |revision| {
        let (a, b) = (linking("a"), linking("b").resource("file:///readme"));
        let gateway = both(&a, &b).start();
        let alice = gateway.client("alice").speaking(revision);
        assert_names_both(&alice.read(REPORT), REPORT);

        assert_eq!(handed(&alice, "a", REPORT), REPORT);

        assert_eq!(reader(&alice, REPORT), "a");
        assert_eq!(reader(&alice, "FILE:///out/%72eport.txt"), "a");
        assert_names_both(&gateway.modern("bob").read(REPORT), REPORT);
        assert!(b.received("resources/read").is_empty());
    });
}

#[test]
fn two_upstreams_that_give_one_uri_each_keep_their_own_after_a_restart_too() {
    let uris = [REPORT, "https://example.com/a", "ui://card/1", "urn:x:1"];
    each(ERAS, |revision| {
        let gateway = both(&linking("a"), &linking("b")).start();
        let alice = gateway.client("alice").speaking(revision);
        let given = ["a", "b", "a"].map(|name| (name, uris.map(|uri| handed(&alice, name, uri))));
        let bobs = handed(&gateway.modern("bob"), "b", REPORT);

        gateway.restart();

        for (name, uris) in given {
            assert!(uris[2].starts_with("ui://"));
            assert_eq!(uris.map(|uri| reader(&alice, &uri)), [name; 4]);
        }
        assert_eq!(bobs, REPORT);
        assert_eq!(reader(&gateway.modern("bob"), REPORT), "b");
    });
}

#[test]
fn upstreams_whose_names_would_be_one_scheme_keep_their_own_links_after_a_client_parses_them() {
    let names = ["first", "Docs", "docs", "1p", "x_1p"];
    let upstreams = names.map(linking);
    let add = |setup: Setup, (name, upstream)| setup.upstream(name, upstream);
    let gateway = (names.into_iter().zip(&upstreams))
        .fold(Setup::new(), add)
        .start();
    let alice = gateway.modern("alice");

    let parsed = names.map(|name| handed(&alice, name, REPORT).to_lowercase());

    assert_eq!(parsed.map(|uri| reader(&alice, &uri)), names);
}

#[test]
fn a_web_address_from_upstreams_that_have_no_resources_stays_one_that_a_browser_opens() {
    let tools_only = |name| linking(name).introduce("capabilities", json!({ "tools": {} }));
    let gateway = both(&tools_only("a"), &tools_only("b")).start();
    let (alice, page) = (gateway.modern("alice"), "https://example.com/page");

    assert_eq!(["a", "b"].map(|name| handed(&alice, name, page)), [page; 2]);
}

#[test]
fn a_link_from_one_replica_is_read_at_another_and_while_redis_is_down_links_are_qualified() {
    let (a, b, redis) = (linking("a"), linking("b"), Redis::start());
    b.resource("file:///readme");
    let [one, other] = [(); 2].map(|()| both(&a, &b).redis(&redis).start());
    let [here, there] = [&one, &other].map(|replica| replica.modern("alice"));

    assert_eq!(handed(&here, "a", REPORT), REPORT);
    assert_eq!(reader(&there, REPORT), "a");
    assert_eq!(handed(&there, "b", REPORT), format!("b+{REPORT}"));

    redis.kill();

    assert_eq!(handed(&here, "a", "file:///new"), "a+file:///new");
    assert_eq!(reader(&there, "a+file:///new"), "a");
    assert_eq!(reader(&there, "file:///readme"), "b");
    assert_eq!(there.read(REPORT).category(), "DEPENDENCY_UNAVAILABLE");
}

#[test]
fn links_that_are_given_at_once_never_share_a_spelling() {
    let gateway = both(&linking("a"), &linking("b")).start();
    each(["a", "b", "a", "b"], |name| {
        let alice = gateway.modern("alice");
        for number in 0..20 {
            let uri = handed(&alice, name, &format!("file:///{number}"));
            assert_eq!(reader(&alice, &uri), name);
        }
    });
}

#[test]
fn no_link_takes_over_what_another_upstream_lists_has_a_template_for_or_is_named_in() {
    let b = linking("b")
        .resource("file:///readme")
        .template("db://{id}");
    let a = linking("a");
    let gateway = both(&a, &b).start();
    let alice = gateway.modern("alice");
    let uris = ["file:///readme", "db://7", "b+file:///readme", "ui://b+x"];

    for uri in uris {
        assert_eq!(reader(&alice, &handed(&alice, "a", uri)), "a");
    }

    let reads = a.received("resources/read");
    assert!(reads.iter().map(|read| &read.params()["uri"]).eq(uris));
    assert!(b.received("resources/read").is_empty());
    for uri in ["file:///readme", "b+file:///readme", "db://8"] {
        assert_eq!(reader(&alice, uri), "b");
    }
    assert_names_both(&alice.read("db://7"), "db://7");
}

#[test]
fn a_link_given_while_another_upstream_has_never_answered_takes_nothing_from_it() {
    let (a, b) = (linking("a"), linking("b").resource(REPORT));
    b.server.stop();
    let gateway = both(&a, &b).start();
    let alice = gateway.modern("alice");

    assert_eq!(handed(&alice, "a", REPORT), format!("a+{REPORT}"));
    let web = "https://example.com/";
    assert_eq!(handed(&alice, "a", web), web);
    assert_eq!(reader(&alice, web), "a");
}

#[test]
fn a_resource_that_is_listed_after_anothers_link_gets_a_spelling_of_its_own() {
    let (a, b) = (linking("a"), linking("b"));
    let gateway = both(&a, &b).start();
    let alice = gateway.modern("alice");
    assert_eq!(handed(&alice, "a", REPORT), REPORT);

    b.resource(REPORT);
    gateway.restart();

    let listed = |who| gateway.modern(who).list("resources/list", "resources");
    assert_eq!(column(&listed("alice"), "uri"), [format!("b+{REPORT}")]);
    assert_eq!(reader(&alice, REPORT), "a");
    assert_eq!(column(&listed("bob"), "uri"), [REPORT]);
}

#[test]
fn a_resource_that_was_added_without_notice_is_found_in_its_upstreams_list() {
    let (a, b) = (linking("a"), linking("b"));
    let gateway = both(&a, &b).start();
    let alice = gateway.modern("alice");
    assert!(alice.list("resources/list", "resources").is_empty());

    b.resource(REPORT);

    toolward_tests::eventually("it is read", || alice.read(REPORT).succeeded());
    assert!(a.received("resources/read").is_empty());
    assert_eq!(gateway.folder.audit().pop().unwrap()["upstream"], "b");
}

#[test]
fn the_policy_judges_a_link_by_its_giver_and_a_denied_one_goes_nowhere_else() {
    let (a, b) = (linking("a").resource("file:///out/listed"), linking("b"));
    let policy = format!("{ALLOW_ALL}  - {{name: no, deny: {{resources: ['a/file:///out/*']}}}}");
    let gateway = both(&a, &b).policy(&policy).start();
    let alice = gateway.modern("alice");

    let plain = handed(&alice, "a", REPORT);

    assert!(!alice.read("file:///out/listed").succeeded());
    for uri in [plain, format!("a+{REPORT}")] {
        assert_eq!(alice.read(&uri).category(), "NOT_FOUND");
        let record = gateway.folder.audit().pop().unwrap();
        assert_eq!([&record["upstream"], &record["rule"]], ["a", "no"]);
    }
    assert!(a.received("resources/read").is_empty() && b.received("resources/read").is_empty());
}

/// `b` lists the report, so each place where `a` gives it has to be spelt otherwise.
fn contested(a: &Upstream, more_policy: &str) -> Gateway {
    let policy = format!("{ALLOW_ALL}{more_policy}");
    let b = linking("b").resource(REPORT);
    both(a, &b).policy(&policy).start()
}

#[test]
fn uris_are_spelt_for_their_giver_in_results_replays_prompts_and_contents_and_not_in_text() {
    let result = |uri: &str| {
        let embedded = json!({ "type": "resource", "resource": { "uri": uri, "text": REPORT } });
        let inline = link(&json!("data:,x"));
        json!({
            "content": [{ "type": "text", "text": REPORT }, link(&json!(uri)), embedded, inline],
            "messages": [{ "role": "user", "content": link(&json!(uri)) }, { "role": "user", "content": embedded }],
            "contents": [{ "uri": uri, "text": REPORT }],
            "_meta": { "ui": { "resourceUri": uri } },
        })
    };
    each(ERAS, |revision| {
        let a = Upstream::legacy().tools(["t"]).prompt("p").resource("a:/");
        for method in ["tools/call", "prompts/get", "resources/read"] {
            a.on(method, move |call| call.reply(result(REPORT)));
        }
        let gateway = contested(&a, "tools: [{match: [a/t], idempotency: {key: args.id}}]");
        let alice = gateway.client("alice").speaking(revision);

        let call = || alice.call("a_t", json!({ "id": "1" }));
        let prompt = alice.request("prompts/get", json!({ "name": "a_p" }));
        for reply in [call(), call(), prompt, alice.read("a:/")] {
            for (field, expected) in result(&format!("a+{REPORT}")).as_object().unwrap() {
                assert_eq!(&reply.result()[field], expected);
            }
        }
        assert_eq!(a.calls().len(), 1);
    });
}

#[test]
fn a_link_in_a_tasks_result_is_spelt_for_its_giver() {
    each(ERAS, |revision| {
        let a = Upstream::legacy();
        a.task_tool("t")
            .begin_at(toolward_tests::Stage::Done("".into()));
        a.on("tasks/result", |call| {
            call.reply(json!({ "content": [link(&json!(REPORT))] }));
        });
        let gateway = contested(&a, "");
        let alice = gateway.capable("alice", revision);

        let task = alice.call_as_task("a_t").task();

        let result = match alice.is_modern() {
            true => alice.poll_until(&task, "completed")["result"].clone(),
            false => alice.request("tasks/result", task).result().clone(),
        };
        assert_eq!(result["content"][0]["uri"], format!("a+{REPORT}"));
    });
}

#[test]
fn a_subscription_goes_to_a_links_giver_and_its_updates_lead_back_there() {
    let cases = ERAS.map(|revision| ["file:///out", "ui://out"].map(|uri| (revision, uri)));
    each(cases.concat(), |(revision, uri)| {
        let (a, b) = (linking("a"), linking("b").resource(&format!("{uri}/b")));
        let gateway = both(&a, &b).start();
        let alice = gateway.client("alice").speaking(revision);
        let spelt = handed(&alice, "a", uri);
        let mut stream = alice.subscribe(&spelt);
        assert_eq!(a.wait_for("resources/subscribe").params()["uri"], uri);

        let updated = ["", "/new", "/b"].map(|part| {
            a.announce(UPDATED, json!({ "uri": format!("{uri}{part}") }));
            let update = stream.until(UPDATED);
            update["params"]["uri"].as_str().unwrap().to_owned()
        });

        assert_eq!(updated[0], spelt);
        assert_eq!(updated.map(|uri| reader(&alice, &uri)), ["a"; 3]);
        assert!(b.received("resources/subscribe").is_empty());
    });
}

#[test]
fn templates_that_overlap_are_qualified_and_lead_to_their_own_upstreams() {
    let a = linking("a")
        .template("file:///{+path}")
        .template("db://{table}/rows")
        .template("note://{id}");
    let b = linking("b")
        .template("file:///docs/{name}")
        .template("db://{table}/schema")
        .resource("note://1");
    let gateway = both(&a, &b).start();
    let alice = gateway.modern("alice");

    let templates = alice.list("resources/templates/list", "resourceTemplates");

    let expected = [
        ("a+file:///{+path}", &a),
        ("db://{table}/rows", &a),
        ("a+note://{id}", &a),
        ("b+file:///docs/{name}", &b),
        ("db://{table}/schema", &b),
    ];
    assert_eq!(column(&templates, "uriTemplate"), expected.map(|it| it.0));
    for (template, owner) in expected {
        let reference = json!({ "type": "ref/resource", "uri": template });
        let params = json!({ "ref": reference, "argument": { "name": "id", "value": "" } });
        alice.request("completion/complete", params).result();
        let asked = owner.received("completion/complete").pop().unwrap();
        assert!(template.ends_with(asked.params()["ref"]["uri"].as_str().unwrap()));
    }
    assert_eq!(reader(&alice, "file:///other"), "a");
    assert_names_both(&alice.read("file:///docs/x"), "file:///docs/x");
}

#[test]
fn a_flood_of_links_forgets_only_that_upstreams_oldest_and_every_link_can_be_read() {
    let gateway = both(&linking("a"), &linking("b")).start();
    let alice = gateway.modern("alice");
    handed(&alice, "a", REPORT);
    handed(&alice, "b", "file:///oldest");

    for round in 0..3 {
        let uris = Vec::from_iter((0..1100).map(|number| format!("file:///{round}/{number}")));
        let reply = alice.call("b_link", json!({ "uris": uris }));
        let given = column(reply.result()["content"].as_array().unwrap(), "uri");
        assert_eq!(
            [given[0], given[1099]].map(|uri| reader(&alice, uri)),
            ["b"; 2]
        );
    }

    assert_eq!(reader(&alice, REPORT), "a");
    assert_names_both(&alice.read("file:///oldest"), "file:///oldest");
}

#[test]
fn a_lone_upstream_and_an_upstreams_own_endpoint_keep_every_uri_as_it_is() {
    let alone = front(&linking("up")).policy(NO_SECRETS).start();
    let alice = alone.modern("alice");
    assert_eq!(handed(&alice, "up", "ui://x"), "ui://x");
    assert_eq!(reader(&alice, "file:///never-given"), "up");
    // As `git+ssh://` would be from an upstream named `git`.
    assert_eq!(handed(&alice, "up", "up+ssh://x"), "up+up+ssh://x");

    let gateway = contested(&linking("a"), "");
    let own = gateway.modern("alice").at("/servers/a/mcp");
    let reply = own.call("link", json!({ "uris": [REPORT] }));
    assert_eq!(reply.result()["content"][0]["uri"], REPORT);
    assert_eq!(reader(&own, REPORT), "a");
}

#[test]
fn a_link_keeps_nothing_from_anothers_template_by_a_tools_page_or_a_listing_that_has_ended() {
    let meta = json!({ "ui": { "resourceUri": "db://7" } });
    let tool = json!({ "name": "t", "inputSchema": { "type": "object" }, "_meta": meta });
    let a = linking("a").tool(tool).resource("db://8");
    let gateway = both(&a, &linking("b").template("db://{id}")).start();
    let alice = gateway.modern("alice");

    let reply = alice.call("a_link", json!({ "uris": ["db://7", "db://8", "ui://x"] }));

    let given = column(reply.result()["content"].as_array().unwrap(), "uri");
    assert_eq!(given, ["a+db://7", "db://8", "ui://a+x"]);
    assert_eq!(reader(&alice, "db://8"), "a");
    a.on("resources/list", |call| {
        call.reply(json!({ "resources": [] }))
    });
    gateway.restart();
    for uri in ["db://7", "db://8"] {
        assert_names_both(&alice.read(uri), uri);
    }
}

#[test]
fn what_begins_like_a_block_of_text_and_is_none_has_its_uris_spelt_too() {
    let raw = |text: &'static str| {
        move |call: &toolward_tests::Call| {
            call.reply_raw(&call.response(json!("@")).replace(r#""@""#, text));
        }
    };
    let tools = r#"{"tools":[{"type":"text","name":"t","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://b+x"}}}]}"#;
    let result = r#"{"type":"text","content":[{"type":"resource","resource":{"type":"text","uri":"b+c:d","text":""}}]}"#;
    let contents = r#"{"contents":[{"type":"text","uri":"file:///x","text":"a"}]}"#;
    let a = Upstream::legacy()
        .on("tools/list", raw(tools))
        .on("tools/call", raw(result))
        .on("resources/read", raw(contents));
    let gateway = contested(&a, "");
    let alice = gateway.legacy("alice");

    let tool = &alice.list("tools/list", "tools")[0];
    assert_eq!(tool["_meta"]["ui"]["resourceUri"], "ui://a+b+x");
    let reply = alice.call("a_t", json!({}));
    assert_eq!(reply.result()["content"][0]["resource"]["uri"], "a+b+c:d");
    assert_eq!(reader(&alice, "a+file:///x"), "a");
}

#[test]
fn a_uri_that_clients_cannot_parse_is_listed_in_a_form_that_reads_back_on_either_endpoint() {
    let own = ["notes.txt", "/my café#1", "note://a b", "a+:x", "100%25"];
    let spelt = [
        "a+:notes.txt",
        "a+:/my%20caf%C3%A9%231",
        "a+:note%3A//a%20b",
        "a+:a%2B%3Ax",
        "a+:100%2525",
    ];
    let cases = ERAS.map(|revision| ["/mcp", "/servers/a/mcp"].map(|path| (revision, path)));
    each(cases.concat(), |(revision, path)| {
        let a = own.iter().fold(linking("a"), |a, uri| a.resource(uri));
        let gateway = both(&a, &linking("b")).start();
        let alice = gateway.client("alice").at(path).speaking(revision);

        let listed = alice.list("resources/list", "resources");

        assert_eq!(column(&listed, "uri"), spelt);
        assert_eq!(spelt.map(|uri| reader(&alice, uri)), ["a"; 5]);
        let reads = a.received("resources/read");
        assert!(reads.iter().map(|read| &read.params()["uri"]).eq(own));
        assert_eq!(reader(&alice, own[0]), "a");

        let mut stream = alice.subscribe(spelt[1]);
        assert_eq!(a.wait_for("resources/subscribe").params()["uri"], own[1]);
        a.announce(UPDATED, json!({ "uri": own[1] }));
        assert_eq!(stream.until(UPDATED)["params"]["uri"], spelt[1]);
    });
}

#[test]
fn an_encoded_uri_is_judged_as_the_upstream_will_read_it_and_leaves_no_upstreams_own_endpoint() {
    let (a, b) = (linking("a").resource("secret.txt"), linking("b"));
    let deny = "deny: {resources: ['a/secret.txt', 'a/file:///out/*']}";
    let policy = format!("{ALLOW_ALL}  - {{name: no, {deny}}}");
    let gateway = both(&a, &b).policy(&policy).start();
    let alice = gateway.modern("alice");

    assert!(alice.list("resources/list", "resources").is_empty());
    for uri in ["a+:secret.txt", "A+:%73ecret.txt", "a+:file%3A///out/x"] {
        assert_eq!(alice.read(uri).category(), "NOT_FOUND");
        assert_eq!(gateway.folder.audit().pop().unwrap()["rule"], "no");
    }
    assert!(!alice.read("a+:x/%2E%2E/secret.txt").succeeded());
    assert_eq!(reader(&alice.at("/servers/b/mcp"), "a+:open.txt"), "b");
    assert!(a.received("resources/read").is_empty());
}
