use toolward_tests::{Gateway, Value, json};

use crate::{POLICY, each, get, setup, shop, tool};

fn counts(gateway: &Gateway, name: &str) -> [Value; 3] {
    let tool = tool(gateway, name);
    ["callCount", "errorCount", "refusedCount"].map(|field| tool[field].clone())
}

#[test]
fn every_tool_is_listed_with_its_calls_errors_refusals_and_latency() {
    let gateway = setup(&shop()).start();
    let alice = gateway.modern("alice");
    for name in ["search", "broken", "search", "delete", "search", "made_up"] {
        alice.call(&format!("shop_{name}"), json!({}));
    }
    assert_eq!(
        each(&get(&gateway, "tools")["tools"], "/id"),
        json!([
            "shop/search",
            "shop/refund",
            "shop/delete",
            "shop/export",
            "shop/broken"
        ])
    );
    assert_eq!(counts(&gateway, "search"), [3, 0, 0]);
    assert_eq!(counts(&gateway, "broken"), [1, 1, 0]);
    assert_eq!(counts(&gateway, "delete"), [0, 0, 1]);
    assert_eq!(tool(&gateway, "export")["avgLatencyMs"], 0.0);

    let search = tool(&gateway, "search");
    assert_eq!(
        [&search["upstream"], &search["listedAs"]],
        ["shop", "shop_search"]
    );
    let took = each(
        &get(&gateway, "audit?tool=search")["entries"],
        "/durationMs",
    );
    let mean = took
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_f64)
        .sum::<f64>()
        / 3.0;
    assert!(
        (search["avgLatencyMs"].as_f64().unwrap() - mean).abs() < 0.002,
        "{search} {took}"
    );

    let stats = get(&gateway, "stats");
    assert_eq!(
        stats["requests"],
        json!({ "served": 3, "failed": 1, "refused": 2 })
    );
    assert_eq!([&stats["callCount"], &stats["errorCount"]], [4, 1]);
    assert_eq!(
        each(&stats["topTools"], "/id"),
        json!(["shop/search", "shop/broken", "shop/delete"])
    );
    assert_eq!(
        each(&stats["latestDenials"], "/toolName"),
        json!(["shop_made_up", "delete"])
    );
    let served = each(&stats["minutes"], "/served");
    assert_eq!(served.as_array().unwrap().len(), 60);
    assert_eq!(
        served
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_u64)
            .sum::<u64>(),
        3
    );
}

#[test]
fn calls_from_many_threads_are_all_counted_and_the_count_outlives_a_restart() {
    let gateway = setup(&shop()).start();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..10 {
                    gateway
                        .modern("alice")
                        .call("shop_search", json!({}))
                        .result();
                }
                get(&gateway, "stats");
            });
        }
    });
    gateway
        .modern("alice")
        .call("shop_search", json!({}))
        .result();
    assert!(gateway.stop().success());
    gateway.restart();
    assert_eq!(counts(&gateway, "search"), [81, 0, 0]);
    let served = each(&get(&gateway, "stats")["minutes"], "/served");
    let served = served.as_array().unwrap().iter().filter_map(Value::as_u64);
    assert_eq!(served.sum::<u64>(), 81);
}

#[test]
fn a_tool_is_allowed_if_the_policy_could_let_some_caller_call_it() {
    let gateway = setup(&shop()).start();
    let (allow, deny) = (
        "allow: { tools: [shop/export] }",
        "deny: { tools: [shop/export] }",
    );
    let staff = "who: { groups: [staff] }";
    for (rules, is_allowed) in [
        (vec![format!("{allow}, {staff}")], true),
        (vec![format!("{allow}, when: 'args.n > 1'")], true),
        (
            vec![format!("{allow}, when: 'caller.subject == \"x\"'")],
            true,
        ),
        (vec![format!("{allow}, when: 'tool.name == \"x\"'")], false),
        (vec![allow.into(), format!("{deny}, {staff}")], true),
        (vec![allow.into(), format!("{deny}, shadow: true")], true),
        (
            vec![
                allow.into(),
                format!("{deny}, when: 'caller.subject != \"x\"'"),
            ],
            true,
        ),
        (
            vec![format!("{allow}, {staff}"), format!("{deny}, {staff}")],
            false,
        ),
    ] {
        let named =
            (rules.iter().enumerate()).map(|(n, rule)| format!("  - {{ name: r{n}, {rule} }}\n"));
        let policy = POLICY.replace("rules:\n", &format!("rules:\n{}", String::from_iter(named)));
        gateway.set_policy(&policy);
        assert_eq!(get(&gateway, "policy")["text"], policy);
        assert_eq!(tool(&gateway, "export")["allowed"], is_allowed, "{rules:?}");
    }
}
