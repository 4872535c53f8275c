//! A call under way on one replica, as the other counts it and records it.

use toolward_tests::{Frames, Gate, Kind, MODERN, Upstream, each, eventually, json};

use crate::{Pair, search};

#[test]
fn a_task_keeps_its_slot_on_every_replica_until_it_is_cancelled_on_any() {
    each(["", "tools: [shop/*],"], |scope| {
        let shop = Upstream::modern().tools(["search"]);
        shop.task_tool("build");
        let limit = format!("limits: [{{name: one, {scope} concurrent: 1}}]");
        let pair = Pair::before(shop, Gate::default(), &limit);
        let [on_a, on_b] = pair.both(&pair.a.capable("alice", MODERN));

        let task = on_a.call_as_task("build").task();

        assert_eq!(search(&on_b).category(), "RATE_LIMITED");
        on_b.request("tasks/cancel", task).result();
        search(&on_b).result();
    });
}

#[test]
fn a_call_whose_owner_is_killed_is_recorded_as_perhaps_sent_by_the_replica_that_forwarded_it() {
    each([json!({}), json!({ "progressToken": 1 })], |meta| {
        let pair = Pair::new(Kind::Stdio, "");
        let [on_a, on_b] = pair.both(&pair.a.legacy("alice"));
        search(&on_a).result();
        let frame = on_b.frame("tools/call", json!({ "name": "slow", "_meta": meta }));
        let call = on_b.post(&frame).start().unwrap();
        eventually("the call arrives", || pair.shop.calls().len() == 2);

        pair.a.kill();

        let reply = Frames::from(call.response().unwrap()).reply();
        pair.gate.open();
        assert_eq!(reply.frame["result"]["isError"], true, "{}", reply.raw);
        let mut records = pair.b.folder.audit();
        records.retain(|record| record["requestId"] == reply.detail()["requestId"]);
        assert_eq!(records.len(), 1, "{}", reply.raw);
        let record = &records[0];
        let told =
            ["decision", "failed", "upstream", "toolName", "sent"].map(|field| &record[field]);
        assert_eq!(
            json!(told),
            json!(["allow", true, "shop", "slow", "unknown"]),
            "{record}"
        );
        assert!(record["cause"].is_string(), "{record}");
    });
}
