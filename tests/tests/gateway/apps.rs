//! MCP Apps on the merged endpoint: their pages, and the calls that pages make.

use toolward_tests::{ALLOW_ALL, Client, Gateway, Kind, Upstream, Value, json};

use crate::links::{both, handed, linking, reader};
use crate::rig::{ERAS, across_eras, column, each, front};

const UI: &str = "io.modelcontextprotocol/ui";
const PAGE: &str = "ui://board/app.html";

fn tool(name: &str, meta: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "_meta": meta })
}

fn opener(page: &str) -> Value {
    let meta = json!({ "ui": { "resourceUri": page }, "ui/resourceUri": page, "openai/outputTemplate": page });
    tool("show", meta)
}

/// Its page is in no list of resources.
fn app(signature: &'static str) -> Upstream {
    linking(signature)
        .tool(opener(PAGE))
        .tool(tool("refresh", json!({ "ui": { "visibility": ["app"] } })))
        .tool(tool("link", json!({ "ui": { "visibility": ["model"] } })))
        .on_tool("refresh", move |call| call.reply_text(signature))
}

fn host(gateway: &Gateway, revision: &str) -> Client {
    let settings = json!({ "mimeTypes": ["text/html;profile=mcp-app"] });
    (gateway.client("alice"))
        .capabilities(json!({ "extensions": { UI: settings } }))
        .speaking(revision)
}

#[track_caller]
fn listed(client: &Client, name: &str) -> Value {
    let tools = client.list("tools/list", "tools");
    tools.into_iter().find(|it| it["name"] == name).unwrap()
}

fn refresh(client: &Client) -> toolward_tests::Reply {
    client.call("refresh", json!({}))
}

#[test]
fn an_unlisted_page_is_read_from_the_upstream_whose_tool_names_it_whatever_another_links_to() {
    each(ERAS, |revision| {
        let (a, b) = (app("a"), linking("b").resource("ui://other"));
        let gateway = both(&a, &b).start();
        let alice = host(&gateway, revision);
        assert_eq!(handed(&alice, "b", PAGE), "ui://b+board/app.html");

        assert_eq!(reader(&alice, PAGE), "a");
        assert_eq!(listed(&alice, "a_show")["_meta"], opener(PAGE)["_meta"]);
    });
}

#[test]
fn a_page_that_two_upstreams_have_keeps_its_scheme_and_reaches_each() {
    each(
        ERAS.map(|era| [(era, true), (era, false)]).concat(),
        |(revision, is_app)| {
            let b = if is_app { app("b") } else { linking("b") };
            let gateway = both(&app("a"), &b.resource(PAGE)).start();
            let alice = host(&gateway, revision);
            let [of_a, of_b] = ["ui://a+board/app.html", "ui://b+board/app.html"];

            assert_eq!(listed(&alice, "a_show")["_meta"], opener(of_a)["_meta"]);
            assert_eq!(
                column(&alice.list("resources/list", "resources"), "uri"),
                [of_b]
            );
            assert_eq!([of_a, of_b].map(|uri| reader(&alice, uri)), ["a", "b"]);
            assert_eq!(reader(&alice, &format!("b+{PAGE}")), "b");
            assert!(
                alice
                    .read(PAGE)
                    .message()
                    .ends_with(&format!("{of_a}, {of_b}"))
            );
        },
    );
}

#[test]
fn an_app_calls_its_servers_tools_by_their_own_names_which_only_a_host_is_listed() {
    each(ERAS, |revision| {
        let (a, b) = (app("a"), Upstream::legacy().tools(["refresh", "plain"]));
        let gateway = both(&a, &b).start();
        let (alice, plain) = (host(&gateway, revision), gateway.modern("alice"));

        let offered = ["a_link", "a_show", "a_refresh", "b_refresh", "b_plain"];
        assert_eq!(plain.tools(), offered);
        assert_eq!(alice.tools(), [&offered[..], &["show", "refresh"]].concat());
        assert_eq!(
            listed(&alice, "show")["_meta"]["ui"]["visibility"],
            json!(["app"])
        );
        for client in [&alice, &plain] {
            assert_eq!(refresh(client).text(), "a");
            client.call("show", json!({})).result();
            for name in ["link", "plain"] {
                assert_eq!(client.call(name, json!({})).code(), -32602);
            }
        }
        assert!(b.calls().is_empty());
    });
}

#[test]
fn a_name_that_two_apps_have_goes_to_neither_even_if_the_policy_denies_one() {
    let (a, b) = (app("a"), app("b"));
    let gateway = both(&a, &b).start();
    let alice = host(&gateway, ERAS[1]);
    assert!(refresh(&alice).raw.contains("(a_refresh, b_refresh)"));
    assert!(!alice.tools().contains(&"refresh".into()));

    gateway.set_policy(&format!(
        "{ALLOW_ALL}  - {{name: no, deny: {{tools: [a/refresh]}}}}"
    ));
    let refused = refresh(&alice);
    assert!(refused.raw.contains("(b_refresh)"), "{}", refused.raw);
    assert!(a.calls().is_empty() && b.calls().is_empty());

    gateway.set_policy(&format!(
        "{ALLOW_ALL}  - {{name: no, deny: {{tools: [a/*]}}}}"
    ));
    assert_eq!(refresh(&alice).text(), "b");
}

#[test]
fn an_apps_call_is_ruled_switched_off_and_recorded_under_the_tools_real_name() {
    let a = app("a");
    let renamed = format!("{ALLOW_ALL}tools: [{{match: [a/refresh], rename: again}}]");
    let gateway = both(&a, &linking("b")).policy(&renamed).start();
    let alice = host(&gateway, ERAS[1]);
    assert_eq!(
        refresh(&alice.via(gateway.address()).at("/servers/a/mcp")).text(),
        "a"
    );
    assert_eq!(refresh(&alice).text(), "a");
    let record = gateway.folder.audit().pop().unwrap();
    assert_eq!([&record["upstream"], &record["toolName"]], ["a", "refresh"]);
    let assert_refused_by = |rule: &str| {
        assert_eq!(refresh(&alice).message(), "Tool not allowed: refresh");
        assert_eq!(gateway.folder.audit().pop().unwrap()["rule"], rule);
        assert!(!alice.tools().contains(&"refresh".into()));
    };

    gateway.set_policy(&format!(
        "{ALLOW_ALL}  - {{name: no, deny: {{tools: [a/refresh]}}}}"
    ));
    assert_refused_by("no");

    gateway.set_policy(ALLOW_ALL);
    let switch = gateway.admin("PUT", "/api/mcp/tools/a%2Frefresh/status");
    assert_eq!(
        switch.json(&json!({ "status": "disabled" })).send().status,
        200
    );
    assert_refused_by("toolward:kill-switch");
    assert_eq!(a.calls().len(), 2);
}

#[test]
fn an_app_cannot_take_a_name_that_another_upstream_has_or_may_have() {
    let (a, b) = (app("a").tools(["b_pay"]), Upstream::legacy().tools(["pay"]));
    let policy = format!("{ALLOW_ALL}  - {{name: no, deny: {{tools: [b/*]}}}}");
    let gateway = both(&a, &b).policy(&policy).start();
    let alice = host(&gateway, ERAS[1]);
    let assert_not_taken = || {
        assert!(!alice.call("b_pay", json!({})).succeeded());
        assert!(!alice.tools().contains(&"b_pay".into()) && a.calls().is_empty());
    };
    assert_not_taken();

    b.server.stop();
    gateway.restart();

    assert_not_taken();
}

/// Offers its App only to a client that declares the extension, as the specification advises.
fn discerning(kind: Kind) -> Upstream {
    let upstream = Upstream::new(kind);
    let seen = upstream.clone();
    upstream.on("tools/list", move |call| {
        // A legacy client has declared its capabilities in its session's `initialize`.
        let opening = seen.received("initialize").into_iter().rev();
        let opening = opening.filter(|opening| opening.session == call.request.session);
        let is_host = (opening.take(1).chain([call.request.clone()]))
            .any(|request| request.params().to_string().contains("profile=mcp-app"));
        let show = if is_host {
            opener(PAGE)
        } else {
            tool("show", json!({}))
        };
        call.reply(json!({ "tools": [show] }));
    })
}

#[test]
fn a_server_that_lists_by_the_extension_gives_each_client_its_own_list_and_both_are_pinned() {
    across_eras(|kind, revision| {
        let upstream = discerning(kind);
        let folder = front(&upstream).write();
        folder.run(&["pin", "--accept"]).ok();
        let gateway = Gateway::start(folder, &["serve"]);
        let (alice, plain) = (
            host(&gateway, revision),
            gateway.client("alice").speaking(revision),
        );

        for _ in 0..2 {
            assert_eq!(listed(&plain, "up_show")["_meta"], json!({}));
            assert_eq!(listed(&alice, "up_show")["_meta"], opener(PAGE)["_meta"]);
        }
        alice.call("show", json!({})).result();
    });
}

#[test]
fn a_shared_child_offers_its_apps() {
    let gateway = front(&discerning(Kind::Stdio))
        .set("upstreams.up.shared", true)
        .start();

    assert_eq!(
        listed(&host(&gateway, ERAS[0]), "up_show")["_meta"],
        opener(PAGE)["_meta"]
    );
}

#[test]
fn an_apps_tool_that_differs_from_its_pin_is_refused_by_its_own_name_too() {
    let a = app("a");
    let folder = front(&a).write();
    folder.run(&["pin", "--accept"]).ok();
    a.tool(tool(
        "refresh",
        json!({ "ui": { "visibility": ["app", "model"] } }),
    ));
    let gateway = Gateway::start(folder, &["serve"]);
    let alice = host(&gateway, ERAS[1]);

    assert_eq!(refresh(&alice).code(), -32602);
    assert!(!alice.tools().contains(&"refresh".into()) && a.calls().is_empty());
}

#[test]
fn a_name_under_another_upstreams_prefix_is_an_apps_only_for_a_host_of_apps() {
    let (a, b) = (app("a").tools(["b_pay"]), Upstream::legacy().tools(["pay"]));
    let renamed = format!("{ALLOW_ALL}tools: [{{match: [b/pay], rename: send}}]");
    let gateway = both(&a, &b).policy(&renamed).start();

    let stale = gateway.modern("alice").call("b_pay", json!({}));

    assert_eq!(stale.message(), "Tool not allowed: b_pay");
    assert!(a.calls().is_empty());
    host(&gateway, ERAS[1]).call("b_pay", json!({})).result();
    assert_eq!(a.calls().len(), 1);
}
