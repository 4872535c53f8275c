use std::time::Duration;

use toolward_policy::{Arguments, Caller, Kind, Outcome, Target, Verdict};

use crate::{compile, decide, outcome, request, sam, tool};

const ALLOW_ALL: &str = "rules: [{name: all, allow: {tools: ['*']}}]";

#[test]
fn the_strictest_of_the_matching_entries_holds() {
    let policy = compile(
        "tools:
  - {match: [kb/a], arguments: unchecked, max_result: 1KiB, timeout: 1m}
  - {match: ['*/a'], arguments: strict, max_result: 4096, timeout: 5s}",
    );
    let rules = policy.tool("kb", "a");
    assert_eq!(
        (rules.arguments, rules.max_result, rules.timeout),
        (Arguments::Strict, Some(1024), Some(Duration::from_secs(5)))
    );
    assert_eq!(policy.tool("kb", "b").arguments, Arguments::Schema);
}

#[test]
fn set_overwrites_every_spelling_of_its_argument_and_keeps_the_rest() {
    let policy = compile(
        "tools: [{match: [kb/a], set: {userId: caller.subject, max: 10, org: caller.tenant}}]",
    );
    let apply = |caller: &Caller, sent| {
        let rules = policy.tool("kb", "a");
        let prepared = policy.prepare(&request(caller, tool("kb/a"), sent), Some(&rules));
        prepared.arguments.map(String::from)
    };
    let sent = r#"{"USERID":"eve","n":1.50e400,"user\u0049d":{"a":[1]},"s":"\u00e9"}"#;
    assert_eq!(
        apply(&sam(), sent).unwrap(),
        r#"{"n":1.50e400,"s":"\u00e9","max":10,"org":"acme","userId":"sam"}"#
    );
    assert!(
        apply(
            &Caller {
                tenant: None,
                ..sam()
            },
            ""
        )
        .unwrap_err()
        .to_string()
        .contains("`org`")
    );
}

#[test]
fn an_approver_has_to_satisfy_every_entry_that_asks() {
    let policy = compile(&format!(
        "{ALLOW_ALL}
tools:
  - {{match: [kb/a], approval: {{when: args.n > 5, by: {{groups: [finance]}}, ttl: 1m}}}}
  - {{match: [kb/*], approval: {{when: args.n > 9, by: {{groups: [legal]}}, wait: 2s}}}}"
    ));
    assert_eq!(
        outcome(&policy, &sam(), "kb/a", r#"{"n":5}"#),
        Outcome::Allow
    );
    assert_eq!(outcome(&policy, &sam(), "kb/a", "{}"), Outcome::Approval);
    let Verdict::Pending(pending) = decide(&policy, &sam(), "kb/a", r#"{"n":10}"#).verdict else {
        panic!()
    };
    let approvers = pending.approvers().unwrap();
    assert_eq!(
        (
            approvers.by.len(),
            approvers.ttl.as_secs(),
            approvers.wait.as_secs()
        ),
        (2, 60, 2)
    );
    assert_eq!(pending.agreed().target(), tool("kb/a"));
}

#[test]
fn respelling_a_value_gives_no_new_key_and_leaving_it_out_gives_none() {
    let policy = compile(
        "rules: [{name: r, allow: {tools: [kb/a]}}]
tools: [{match: [kb/a], idempotency: {key: args.id}}]
limits: [{name: l, per: [tenant, args.id], rate: 3/d}]",
    );
    let sam = sam();
    let bucket = |sent| {
        Vec::from_iter(policy.limits()[0].keys(
            &sam,
            Some(&request(&sam, tool("kb/a"), sent)),
            None,
        ))
    };
    let key = |sent| {
        let frame = toolward_protocol::Frame::request(
            "1",
            "tools/call",
            &format!(r#"{{"arguments":{sent}}}"#),
        );
        let call = toolward_policy::Outgoing {
            caller: &sam,
            target: tool("kb/a"),
            frame: &frame,
            definition: None,
            now: std::time::SystemTime::now(),
        };
        policy.authorize(&call, &[]).idempotency
    };
    for sent in [
        r#"{"id":7.0}"#,
        r#"{"id":"7"}"#,
        r#"{"id":"\u0037"}"#,
        r#"{"id":70e-1}"#,
    ] {
        assert_eq!(bucket(sent), bucket(r#"{"id":7}"#));
        assert_eq!(key(sent).unwrap().unwrap().key, "7");
    }
    assert_ne!(bucket(r#"{"id":8}"#), bucket(r#"{"id":7}"#));
    assert_eq!(bucket("{}"), bucket(r#"{"id":null}"#));
    assert!(key("{}").is_err() && key(r#"{"id":null}"#).is_err());
    assert!(!policy.limits()[0].applies(None));
}

#[test]
fn a_limit_is_the_same_after_a_reload_that_only_moves_it() {
    let limit = "limits: [{name: l, tools: [kb/*], rate: 3/d}]";
    assert_eq!(
        compile(limit).limits(),
        compile(&format!("{ALLOW_ALL}\n{limit}")).limits()
    );
    assert_ne!(
        compile(limit).limits(),
        compile(&limit.replace('3', "4")).limits()
    );
}

#[test]
fn a_flow_starts_from_any_kind_and_never_allows_more() {
    let policy = compile(
        "rules: [{name: a, allow: {tools: [tickets/reply]}}]
flows: [{name: f, after: [kb/*], then: [tickets/*], for: 1m, approval: {by: {groups: [lead]}}}]",
    );
    let flow = &policy.flows()[0];
    assert!(
        flow.starts(Target {
            kind: Kind::Resource,
            upstream: "kb",
            name: "docs://a"
        }) && !flow.starts(tool("fs/a"))
    );
    assert!(matches!(
        flow.restrict(decide(&policy, &sam(), "tickets/reply", ""))
            .verdict,
        Verdict::Pending(_)
    ));
    assert!(matches!(
        flow.restrict(decide(&policy, &sam(), "tickets/close", ""))
            .verdict,
        Verdict::Hidden
    ));
}
