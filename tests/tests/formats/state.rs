//! What the store holds, in SQLite and in Redis.

use toolward_tests::{MODERN, Value, eventually, json};

use crate::fixture::{ORDER, each, on_each_store, refund};

#[test]
fn a_session_resumes_for_its_owner_alone_with_its_capabilities() {
    on_each_store(|site| {
        let strangers = site.resuming("bob").call("shop_search", json!({}));
        assert_eq!(strangers.status, 404);

        site.shop.on_tool("confirm", |call| {
            let form = json!({ "type": "object", "properties": {} });
            let question = json!({ "message": "Sure?", "requestedSchema": form });
            let answer = call.ask("elicitation/create", question);
            call.reply_text(&answer["result"]["action"].to_string());
        });
        let alice = site.resuming("alice");
        let mut call = alice.open("tools/call", json!({ "name": "shop_confirm" }));
        let question = call.until("elicitation/create");
        alice.answer(&question, json!({ "action": "decline" }));
        assert_eq!(call.reply().text(), r#""decline""#);
    });
}

#[test]
fn a_session_is_still_subscribed_to_its_resource() {
    on_each_store(|site| {
        let mut stream = site.resuming("alice").listen();
        let subscription = site.shop.wait_for("resources/subscribe");
        assert_eq!(subscription.params()["uri"], ORDER);
        site.shop
            .wait_for_listener(subscription.session.as_deref().unwrap());

        let updated = "notifications/resources/updated";
        site.shop.announce(updated, json!({ "uri": ORDER }));
        assert_eq!(stream.until(updated)["params"]["uri"], ORDER);
    });
}

#[test]
fn a_waiting_approval_is_listed_with_its_arguments_and_can_be_approved_and_used_once() {
    on_each_store(|site| {
        let id = site.kept("/approvals/waiting");
        let request = site.gateway.admin("GET", "/api/mcp/approvals");
        let listed = request.bearer(&site.key("fiona")).send().json()["approvals"].take();
        assert_eq!(each(&listed, "id"), json!([id]));
        assert_eq!(each(&listed, "subject"), json!(["alice"]));
        assert_eq!(each(&listed, "tool"), json!(["shop/refund"]));
        assert_eq!(each(&listed, "arguments"), json!([refund("A-1")]));

        let alice = site.client("alice").speaking(MODERN);
        let call = || alice.call("shop_refund", refund("A-1"));
        assert_eq!(call().detail()["approvalId"], id);
        site.approvals(&["approve", id]).ok();
        call().result();
        assert_eq!(call().category(), "APPROVAL_REQUIRED");
        assert_eq!(site.shop.calls().len(), 1);
    });
}

#[test]
fn an_approval_that_was_given_can_be_used_and_a_denial_stands() {
    on_each_store(|site| {
        let alice = site.client("alice").speaking(MODERN);
        let used = || site.gateway.folder.audit().pop().unwrap()["approvalId"].take();

        alice.call("shop_refund", refund("A-2")).result();
        assert_eq!(used(), site.kept("/approvals/approved"));
        assert!(!alice.call("shop_refund", refund("A-3")).succeeded());
        assert_eq!(used(), site.kept("/approvals/denied"));
        let again = site.approvals(&["approve", site.kept("/approvals/denied")]);
        assert_eq!(again.code, Some(1));
        assert_eq!(site.shop.calls().len(), 1);
    });
}

#[test]
fn an_idempotent_repeat_gets_the_stored_result_and_reaches_no_upstream() {
    on_each_store(|site| {
        let alice = site.client("alice").speaking(MODERN);
        let charge = |amount| alice.call("shop_charge", json!({ "id": "C-1", "amount": amount }));
        assert_eq!(charge(25).text(), "receipt 4711, 已付款");
        assert_eq!(charge(26).category(), "CONFLICT");
        assert!(site.shop.calls().is_empty());
    });
}

#[test]
fn a_flow_still_restricts_the_caller_that_it_marked() {
    on_each_store(|site| {
        let [alice, bob] = ["alice", "bob"].map(|subject| {
            let client = site.client(subject).speaking(MODERN);
            client.call("shop_reply", json!({}))
        });
        assert!(alice.message().contains("You have read the inbox."));
        bob.result();
        assert_eq!(site.shop.calls().len(), 1);
    });
}

#[test]
fn a_kill_switch_holds_until_an_admin_lifts_it() {
    on_each_store(|site| {
        let bob = site.client("bob").speaking(MODERN);
        assert!(!bob.tools().contains(&"shop_export".to_owned()));
        assert_eq!(bob.call("shop_export", json!({})).code(), -32602);
        assert!(site.shop.calls().is_empty());

        site.switch("export", "active");
        bob.call("shop_export", json!({})).result();
    });
}

#[test]
fn a_daily_limit_that_was_spent_is_still_spent() {
    on_each_store(|site| {
        let [alice, bob] = ["alice", "bob"].map(|subject| {
            let client = site.client(subject).speaking(MODERN);
            client.call("shop_report", json!({}))
        });
        assert_eq!(alice.category(), "RATE_LIMITED");
        bob.result();
    });
}

#[test]
fn counters_go_on_from_where_they_were() {
    on_each_store(|site| {
        let count = |name: &str, field: &str| -> Value {
            let tools = site.gateway.admin("GET", "/api/mcp/tools").send().json();
            let mut tools = tools["tools"].as_array().unwrap().iter();
            tools.find(|tool| tool["name"] == name).unwrap()[field].clone()
        };
        assert_eq!(count("report", "callCount"), 14_600);
        assert_eq!(count("reply", "refusedCount"), 1);

        let bob = site.client("bob").speaking(MODERN);
        bob.call("shop_search", json!({})).result();
        eventually("both searches are counted", || {
            count("search", "callCount") == 2
        });
    });
}
