//! A replay is the first answer, and is not cut a second time.

use toolward_tests::{LEGACY, MODERN, Upstream, each, json};

use crate::{records, setup};

#[test]
fn a_replay_of_a_result_that_was_cut_is_the_same_as_the_first_answer() {
    each([LEGACY, MODERN], |revision| {
        let shop = Upstream::modern().on_tool("report", |call| call.reply_text(&"a".repeat(5000)));
        let terms =
            "tools: [{match: [shop/report], idempotency: {key: args.id}, max_result: 1000}]";
        let gateway = setup(&shop, terms).start();
        let alice = gateway.client("alice").speaking(revision);

        let [first, replay] = [(); 2].map(|()| alice.call("report", json!({ "id": 1 })));

        assert!(first.raw.contains("The last 4000 bytes"), "{}", first.raw);
        assert_eq!(replay.result(), first.result());
        assert_eq!(
            records(&gateway, "toolName", "report")[1]["idempotentReplay"],
            true
        );
        assert_eq!(shop.calls().len(), 1);
    });
}
