//! What the store holds, in SQLite and in Redis.

use toolward_tests::{MODERN, Value, eventually, json};

use crate::fixture::{ORDER, each, on_each_store, refund};

#[test]
fn a_session_resumes_for_its_owner_alone_with_its_capabilities() {
    on_each_store(|deployment| {
        let strangers = deployment.resuming("bob").call("shop_search", json!({}));
        assert_eq!(strangers.status, 404);

        deployment.shop.on_tool("confirm", |call| {
            let form = json!({ "type": "object", "properties": {} });
            let question = json!({ "message": "Sure?", "requestedSchema": form });
            let answer = call.ask("elicitation/create", question);
            call.reply_text(&answer["result"]["action"].to_string());
        });
        let alice = deployment.resuming("alice");
        let mut call = alice.open("tools/call", json!({ "name": "shop_confirm" }));
        let question = call.until("elicitation/create");
        alice.answer(&question, json!({ "action": "decline" }));
        assert_eq!(call.reply().text(), r#""decline""#);
    });
}

#[test]
fn a_session_is_still_subscribed_to_its_resource() {
    on_each_store(|deployment| {
        let mut stream = deployment.resuming("alice").listen();
        let subscription = deployment.shop.wait_for("resources/subscribe");
        assert_eq!(subscription.params()["uri"], ORDER);
        deployment
            .shop
            .wait_for_listener(subscription.session.as_deref().unwrap());

        let updated = "notifications/resources/updated";
        deployment.shop.announce(updated, json!({ "uri": ORDER }));
        assert_eq!(stream.until(updated)["params"]["uri"], ORDER);
    });
}

#[test]
fn a_waiting_approval_is_listed_with_its_arguments_and_can_be_approved_and_used_once() {
    on_each_store(|deployment| {
        let id = deployment.kept("/approvals/waiting");
        let request = deployment.gateway.admin("GET", "/api/mcp/approvals");
        let listed = request.bearer(&deployment.key("fiona")).send().json()["approvals"].take();
        assert_eq!(each(&listed, "id"), json!([id]));
        assert_eq!(each(&listed, "subject"), json!(["alice"]));
        assert_eq!(each(&listed, "tool"), json!(["shop/refund"]));
        assert_eq!(each(&listed, "arguments"), json!([refund("A-1")]));

        let alice = deployment.client("alice").speaking(MODERN);
        let call = || alice.call("shop_refund", refund("A-1"));
        assert_eq!(call().detail()["approvalId"], id);
        deployment.approvals(&["approve", id]).ok();
        call().result();
        assert_eq!(call().category(), "APPROVAL_REQUIRED");
        assert_eq!(deployment.shop.calls().len(), 1);
    });
}

#[test]
fn an_approval_that_was_given_can_be_used_and_a_denial_stands() {
    on_each_store(|deployment| {
        let alice = deployment.client("alice").speaking(MODERN);
        let used = || deployment.gateway.folder.audit().pop().unwrap()["approvalId"].take();

        alice.call("shop_refund", refund("A-2")).result();
        assert_eq!(used(), deployment.kept("/approvals/approved"));
        assert!(!alice.call("shop_refund", refund("A-3")).succeeded());
        assert_eq!(used(), deployment.kept("/approvals/denied"));
        let again = deployment.approvals(&["approve", deployment.kept("/approvals/denied")]);
        assert_eq!(again.code, Some(1));
        assert_eq!(deployment.shop.calls().len(), 1);
    });
}

#[test]
fn an_idempotent_repeat_gets_the_stored_result_and_reaches_no_upstream() {
    on_each_store(|deployment| {
        let alice = deployment.client("alice").speaking(MODERN);
        let charge = |amount| alice.call("shop_charge", json!({ "id": "C-1", "amount": amount }));
        assert_eq!(charge(25).text(), "receipt 4711, 已付款");
        assert_eq!(charge(26).category(), "CONFLICT");
        assert!(deployment.shop.calls().is_empty());
    });
}

#[test]
fn a_flow_still_restricts_the_caller_that_it_marked() {
    on_each_store(|deployment| {
        let [alice, bob] = ["alice", "bob"].map(|subject| {
            let client = deployment.client(subject).speaking(MODERN);
            client.call("shop_reply", json!({}))
        });
        assert!(alice.message().contains("You have read the inbox."));
        bob.result();
        assert_eq!(deployment.shop.calls().len(), 1);
    });
}

#[test]
fn a_kill_switch_holds_until_an_admin_lifts_it() {
    on_each_store(|deployment| {
        let bob = deployment.client("bob").speaking(MODERN);
        assert!(!bob.tools().contains(&"shop_export".to_owned()));
        assert_eq!(bob.call("shop_export", json!({})).code(), -32602);
        assert!(deployment.shop.calls().is_empty());

        deployment.switch("export", "active");
        bob.call("shop_export", json!({})).result();
    });
}

#[test]
fn a_daily_limit_that_was_spent_is_still_spent() {
    on_each_store(|deployment| {
        let [alice, bob] = ["alice", "bob"].map(|subject| {
            let client = deployment.client(subject).speaking(MODERN);
            client.call("shop_report", json!({}))
        });
        assert_eq!(alice.category(), "RATE_LIMITED");
        bob.result();
    });
}

#[test]
fn counters_go_on_from_where_they_were() {
    on_each_store(|deployment| {
        let count = |name: &str, field: &str| -> Value {
            let tools = deployment
                .gateway
                .admin("GET", "/api/mcp/tools")
                .send()
                .json();
            let mut tools = tools["tools"].as_array().unwrap().iter();
            tools.find(|tool| tool["name"] == name).unwrap()[field].clone()
        };
        assert_eq!(count("report", "callCount"), 14_600);
        assert_eq!(count("reply", "refusedCount"), 1);

        let bob = deployment.client("bob").speaking(MODERN);
        bob.call("shop_search", json!({})).result();
        eventually("both searches are counted", || {
            count("search", "callCount") == 2
        });
    });
}
