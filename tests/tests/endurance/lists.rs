//! Large lists, for many clients at once and for many callers who each have their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolward_tests::{Gateway, Upstream, Value, eventually, json, wait_for};

use crate::cap::{assert_serves_bob, capped, with_one_mib};
use crate::herd::{
    assert_whole_or_refused, member, name, plain, text_unless_refused, with_callers,
};

const LIST_BYTES: usize = 100_000;
/// A debug build takes long over each entry, so lists that are fetched for each caller have few.
const FEW_TOOLS: usize = 4;

/// Lists this many tools in [`LIST_BYTES`]. If `personal`, every description names the caller.
fn large_catalog(tools: usize, personal: bool) -> Upstream {
    let padding = "a".repeat(LIST_BYTES / tools);
    Upstream::modern().on("tools/list", move |call| {
        let caller = call.request.params()["_meta"]["toolward/caller"]["subject"].as_str();
        let reader = caller.filter(|_| personal).unwrap_or("all");
        let tools = Vec::from_iter((0..tools).map(|number| {
            format!(r#"{{"name":"tool{number}","description":"For {reader}: {padding}","inputSchema":{{"type":"object"}}}}"#)
        }));
        call.reply_raw(&call.response(json!({ "tools": ["@"] })).replace(r#""@""#, &tools.join(",")));
    })
}

/// `catalog` under this many names, beside the upstream that serves Bob.
fn in_front_of(catalog: &Upstream, upstreams: usize, identity: Value, callers: usize) -> Gateway {
    capped(&Upstream::modern(), |setup| {
        (0..upstreams).fold(with_callers(setup, callers), |setup, number| {
            let upstream = format!("large{number}");
            setup
                .upstream(&upstream, catalog)
                .set(&format!("upstreams.{upstream}.identity"), identity.clone())
        })
    })
}

fn list(gateway: &Gateway, caller: usize) -> Option<String> {
    let request = plain(&member(gateway, caller), "tools/list", json!({}));
    text_unless_refused(request.start().unwrap())
}

/// The first caller's list, once every upstream is in it.
fn whole_list(gateway: &Gateway, large_tools: usize) -> String {
    wait_for("every upstream has listed", || {
        list(gateway, 0).filter(|text| {
            let frame: Value = serde_json::from_str(text).unwrap();
            frame["result"]["tools"].as_array().unwrap().len() == large_tools + 1
        })
    })
}

#[test]
fn two_hundred_clients_that_list_fifty_upstreams_at_once_get_the_whole_list_or_429() {
    let gateway = in_front_of(&large_catalog(100, false), 50, Value::Null, 200);
    let whole = whole_list(&gateway, 50 * 100);

    let requests = (0..200).map(|caller| plain(&member(&gateway, caller), "tools/list", json!({})));
    assert_whole_or_refused(requests, |text| text == whole);

    assert_serves_bob(&gateway);
}

#[test]
fn a_hundred_callers_whose_own_lists_are_equal_are_all_served_one_after_another() {
    let gateway = in_front_of(&large_catalog(FEW_TOOLS, false), 20, json!("meta"), 100);
    let whole = whole_list(&gateway, 20 * FEW_TOOLS);

    for caller in 1..100 {
        assert!(
            list(&gateway, caller).is_some_and(|text| text == whole),
            "{caller}"
        );
    }

    assert_serves_bob(&gateway);
}

#[test]
fn a_hundred_callers_whose_own_lists_differ_each_get_the_whole_of_theirs_or_429() {
    let gateway = in_front_of(&large_catalog(FEW_TOOLS, true), 20, json!("meta"), 100);
    let whole = whole_list(&gateway, 20 * FEW_TOOLS);
    let first_description = |text: &str| text.find("For caller-").unwrap();

    // The first caller comes again, after its lists have had to make room.
    let served = (1..100)
        .chain([0])
        .filter_map(|caller| Some((caller, list(&gateway, caller)?)));
    let served = served.inspect(|(caller, text)| {
        assert_eq!(text.len(), whole.len(), "{caller}");
        assert!(text[first_description(text)..].starts_with(&format!("For {}", name(*caller))));
    });

    assert!(served.count() > 0, "every request was refused");
    assert_serves_bob(&gateway);
}

#[test]
fn sessions_that_only_listed_for_a_caller_are_closed_past_a_bound_and_one_with_a_call_stays() {
    let upstream = Upstream::legacy();
    let closed = Arc::new(AtomicUsize::new(0));
    let deletes = closed.clone();
    upstream.intercept(move |exchange| {
        deletes.fetch_add(usize::from(exchange.method == "DELETE"), Ordering::SeqCst);
        false
    });
    let gateway = capped(&upstream, |setup| {
        with_one_mib(with_callers(setup, 10)).set("upstreams.up.identity", "meta")
    });
    let session_of_a_call = || {
        gateway.modern("alice").call("echo", json!({})).result();
        upstream.calls().last().unwrap().session.clone()
    };
    let session = session_of_a_call();

    for caller in 0..10 {
        assert_eq!(member(&gateway, caller).tools(), ["echo"]);
    }

    // An eighth of 1 MiB has room for one such session.
    eventually("the others are closed", || {
        closed.load(Ordering::SeqCst) == 9
    });
    assert_eq!(session_of_a_call(), session);
}
