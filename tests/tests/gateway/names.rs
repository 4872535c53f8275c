//! Names that models' APIs would refuse, and what clients are offered in their place.

use toolward_tests::{ALLOW_ALL, Client, Gateway, MODERN, Upstream, json};

use crate::rig::{column, each, front};

const ODD: [&str; 8] = [
    "git/commit",
    "git.commit",
    "git commit",
    "git_commit",
    "Make Share",
    "wiki:find",
    "查询",
    "检索",
];
const ENDPOINTS: [&str; 2] = ["/mcp", "/servers/up/mcp"];

/// Each tool and prompt answers with its own name.
fn offering(names: &[&str]) -> Upstream {
    let upstream = Upstream::modern().tools(names);
    names.iter().for_each(|name| _ = upstream.prompt(name));
    upstream.on("tools/call", |call| call.reply_text(call.request.name()))
}

fn alice(gateway: &Gateway, path: &str) -> Client {
    gateway.client("alice").at(path).speaking(MODERN)
}

#[track_caller]
fn assert_plain(name: &str) {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    assert!(
        (1..=64).contains(&name.len()) && name.bytes().all(is_plain),
        "{name}"
    );
}

#[test]
fn every_name_on_every_endpoint_is_plain_and_reaches_its_own_entry() {
    let long = "x".repeat(70);
    let own = [&ODD[..], &[long.as_str()]].concat();
    each(["up_", "up.", "", &"p".repeat(60)], |prefix| {
        let gateway = front(&offering(&own))
            .set("upstreams.up.prefix", prefix)
            .start();
        for path in ENDPOINTS {
            let alice = alice(&gateway, path);
            let (tools, prompts) = (alice.tools(), alice.list("prompts/list", "prompts"));
            assert_eq!(tools.len(), own.len());
            assert_eq!(column(&prompts, "name"), tools);
            for (name, own) in tools.iter().zip(&own) {
                assert_plain(name);
                assert_eq!(alice.call(name, json!({})).text(), *own);
                let prompt = alice.request("prompts/get", json!({ "name": name }));
                assert_eq!(prompt.text(), format!("prompt {own}"));
            }
        }
    });
}

#[test]
fn a_name_depends_on_neither_the_order_nor_the_other_entries() {
    let names = |own: &[&str]| front(&offering(own)).start().modern("alice").tools();
    let all = names(&ODD);
    assert_eq!(
        [&all[0], &all[3]],
        ["up_git_commit_ff9fd3a2", "up_git_commit"]
    );
    assert_eq!(names(&ODD[..1]), all[..1]);
    let mut reversed = names(&Vec::from_iter(ODD.into_iter().rev()));
    reversed.reverse();
    assert_eq!(reversed, all);
}

#[test]
fn a_tool_that_has_anothers_offered_name_leaves_both_within_reach() {
    for own in [
        ["git/commit", "git_commit_ff9fd3a2"],
        ["git_commit_ff9fd3a2", "git/commit"],
    ] {
        let gateway = front(&offering(&own)).start();
        let alice = gateway.modern("alice");
        let reached = alice
            .tools()
            .into_iter()
            .map(|name| alice.call(&name, json!({})).text().to_owned());
        assert_eq!(Vec::from_iter(reached), own);
        assert_eq!(
            alice.call("up_git_commit_ff9fd3a2", json!({})).text(),
            "git_commit_ff9fd3a2"
        );
    }
}

#[test]
fn the_policy_goes_by_the_upstreams_own_name() {
    let upstream = offering(&ODD);
    let gateway = front(&upstream).start();
    let before = ENDPOINTS.map(|path| alice(&gateway, path).tools());

    gateway.set_policy(&format!(
        "{ALLOW_ALL}  - {{ name: no, deny: {{ tools: [up/git/*, up/Make Share, 'up/wiki:find'] }} }}\n"
    ));

    for (path, names) in ENDPOINTS.into_iter().zip(before) {
        let alice = alice(&gateway, path);
        assert_eq!(alice.tools().len(), ODD.len() - 3);
        for denied in [0, 4, 5] {
            for name in [&names[denied], ODD[denied], &format!("up_{}", ODD[denied])] {
                assert_eq!(alice.call(name, json!({})).code(), -32602);
            }
        }
    }
    assert!(upstream.calls().is_empty());
}

#[test]
fn rename_keeps_the_name_that_clients_knew() {
    let own = ["git/commit", "Make Share", "wiki:find"];
    let entries = own.map(|name| json!({ "match": [format!("up/{name}")], "rename": name }));
    let policy = format!("{ALLOW_ALL}tools: {}", json!(entries));
    let gateway = front(&offering(&own)).policy(&policy).start();

    for (path, prefix) in ENDPOINTS.into_iter().zip(["up_", ""]) {
        let alice = alice(&gateway, path);
        assert_eq!(alice.tools(), own.map(|name| format!("{prefix}{name}")));
        for name in own {
            assert_eq!(
                alice.call(&format!("{prefix}{name}"), json!({})).text(),
                name
            );
        }
    }
}

#[test]
fn an_admin_tests_a_tool_by_the_upstreams_own_name() {
    let upstream = offering(&ODD);
    let gateway = front(&upstream).start();
    let request = gateway.admin("POST", "/api/mcp/tools/up%2Fgit%2Fcommit/test");
    request.json(&json!({ "arguments": {} })).send();
    assert_eq!(upstream.calls()[0].name(), "git/commit");
}
