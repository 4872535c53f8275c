//! A completion spells out what exists, so it needs the whole of its prompt allowed.

use toolward_tests::{Upstream, json};

use crate::rig::{ERAS, each, front};

const ALLOW: &str = "{name: all, allow: {prompts: [up/*]}}";

/// Whether Alice can complete an argument of the prompt `report`, which is listed to her.
fn completes(rules: &str, revision: &str) -> bool {
    let upstream = Upstream::modern().prompt("report");
    let policy = format!("{{version: 1, rules: [{rules}]}}");
    let gateway = front(&upstream).policy(&policy).start();
    let alice = gateway.client("alice").speaking(revision);
    assert_eq!(alice.list("prompts/list", "prompts").len(), 1);

    let params = json!({
        "ref": { "type": "ref/prompt", "name": "up_report" },
        "argument": { "name": "team", "value": "" },
    });
    let is_served = alice.request("completion/complete", params).succeeded();

    assert_eq!(
        upstream.received("completion/complete").len(),
        usize::from(is_served)
    );
    is_served
}

#[test]
fn a_prompt_that_is_allowed_only_for_some_arguments_is_not_completed() {
    each(ERAS, |revision| {
        let rule = "{name: own, allow: {prompts: [up/report]}, when: args.team == 'support'}";
        assert!(!completes(rule, revision));
    });
}

#[test]
fn a_prompt_that_is_denied_for_some_arguments_is_not_completed() {
    each(ERAS, |revision| {
        let deny = "{name: board, deny: {prompts: [up/report]}, when: args.team == 'board'}";
        assert!(!completes(&format!("{ALLOW}, {deny}"), revision));
    });
}

#[test]
fn a_condition_that_the_caller_alone_settles_does_not_stop_a_completion() {
    let allow = "{name: hers, allow: {prompts: [up/report]}, when: caller.subject == 'alice'}";
    let deny = "{name: his, deny: {prompts: [up/report]}, when: caller.subject == 'bob'}";
    each(ERAS, |revision| {
        assert!(completes(&format!("{allow}, {deny}"), revision));
    });
}
