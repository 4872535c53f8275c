//! `except`, `per: group`, `confirm` and `checks`, as they are written and as a policy's tests see them.

use toolward_policy::Policy;

use crate::{UPSTREAMS, compile};

const ALLOW: &str = "rules: [{name: all, allow: {tools: [kb/*]}}]";

#[track_caller]
fn mistake(body: &str) -> String {
    let text = format!("version: 1\n{body}");
    Policy::compile("policy.yaml", &text, &UPSTREAMS)
        .expect_err(body)
        .to_string()
}

fn warnings(body: &str) -> Vec<String> {
    compile(body)
        .warnings(&[], &[])
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn what_would_not_do_as_it_reads_is_refused_with_its_cause() {
    let deny = |who: &str| format!("rules: [{{name: r, who: {who}, deny: {{tools: [kb/a]}}}}]");
    for (body, cause) in [
        (deny("{except: {}}"), "names nobody"),
        (deny("{except: []}"), "names nobody"),
        (deny("{except: }"), "one value, or a list"),
        (deny("{except: [temps]}"), "expected"),
        (deny("{except: {group: [a]}}"), "group"),
        (
            deny("{except: {groups: [a], except: {groups: [b]}}}"),
            "another inside",
        ),
        (
            "limits: [{name: l, per: group, rate: 1/h}]".into(),
            "which groups are teams",
        ),
        (
            "limits: [{name: l, per: [groups], rate: 1/h}]".into(),
            "can't be per `groups`",
        ),
        ("tools: [{match: [kb/a], confirm: }]".into(), "no value"),
        (
            "tools: [{match: [kb/a], confirm: args.n > 1}]".into(),
            "`true`, or settings",
        ),
        (
            "tools: [{match: [kb/a], confirm: {when: nothing}}]".into(),
            "nothing",
        ),
        (
            "flows: [{name: f, after: [kb/a], then: [kb/b], for: }]".into(),
            "no value",
        ),
        (
            "flows: [{name: f, after: [kb/a], then: [kb/b], confirm: {when: 'true'}}]".into(),
            "takes no `when`",
        ),
        (
            "redact: [{name: r, who: {groups: [a]}, in: [descriptions], keys: [a]}]".into(),
            "same for every caller",
        ),
        (
            "checks: [{name: c, service: s, in: [descriptions]}]".into(),
            "descriptions",
        ),
        ("checks: [{name: c, service: s, in: []}]".into(), "empty"),
    ] {
        let found = mistake(&body);
        assert!(found.contains(cause), "{body}: {found}");
    }
}

#[test]
fn the_obvious_but_wrong_forms_are_warned_of_and_the_right_ones_are_not() {
    let limit = |more: &str| warnings(&format!("limits: [{{name: l, rate: 1/h, {more}}}]"));

    assert!(limit("per: [caller.groups]")[0].contains("each distinct list"));
    assert!(
        limit("who: {except: {subjects: [a], groups: [b]}}")[0].contains("also in its `groups`")
    );
    assert_eq!(
        limit("per: [group, tool], who: {groups: [a], except: [{subjects: [a]}, {groups: [b]}]}"),
        [""; 0]
    );
}

#[test]
fn a_rule_is_not_said_to_be_covered_by_one_that_excepts_its_callers() {
    let rules = |narrow: &str| {
        warnings(&format!(
            "rules:
  - {{name: wide, who: {{except: {{groups: [temps]}}}}, allow: {{tools: [kb/*]}}}}
  - {{name: narrow, who: {narrow}, allow: {{tools: [kb/a]}}}}"
        ))
    };

    assert_eq!(rules("{groups: [temps]}"), [""; 0]);
    assert_eq!(
        rules("{groups: [staff], except: {groups: [temps, interns]}}").len(),
        1
    );
}

#[test]
fn with_several_issuers_an_exception_from_a_restriction_needs_its_issuer() {
    for entry in [
        "rules: [{name: e, WHO, deny: {tools: [kb/a]}}]",
        "limits: [{name: e, WHO, rate: 1/h}]",
        "redact: [{name: e, WHO, in: [results], keys: [a]}]",
        "flows: [{name: e, WHO, after: [kb/a], then: [kb/b]}]",
        "checks: [{name: e, WHO, service: s, in: [results]}]",
    ] {
        let checked = |who| compile(&entry.replace("WHO", who)).check_issuers(&["one", "other"]);
        let refused = checked("who: {except: {groups: [a]}}")
            .unwrap_err()
            .to_string();
        assert!(refused.contains("`except` names no `issuers`"), "{refused}");
        checked("who: {except: {groups: [a], issuers: [one]}}").unwrap();
        checked("who: {groups: [a]}").unwrap();
    }
}

#[test]
fn a_policys_tests_see_confirmations_claims_and_which_entries_cover_a_call() {
    let with_test = |test: &str| {
        format!(
            "{ALLOW}
tools:
  - {{match: [kb/a], confirm: {{when: '!has(caller.claims.trusted)'}}}}
  - {{match: [kb/b], confirm: true, approval: {{by: {{groups: [lead]}}}}}}
  - {{match: [kb/c], confirm: false}}
limits: [{{name: l, who: {{groups: [temps]}}, rate: 1/h}}]
redact: [{{name: r, who: {{groups: [temps]}}, in: [results], keys: [a]}}]
flows: [{{name: f, who: {{groups: [temps]}}, after: [kb/a], then: [kb/c], confirm: true}}]
checks: [{{name: c, who: {{groups: [temps]}}, service: s, tools: [kb/c], in: [results]}}]
tests: [{{name: t, {test}}}]"
        )
        .replace("SAM", "caller: {subject: sam}")
        .replace("TOM", "caller: {subject: tom, groups: [temps]}")
    };
    for test in [
        "SAM, call: kb/a, expect: confirm",
        "caller: {subject: sam, claims: {trusted: true}}, call: kb/a, expect: allow",
        "SAM, call: kb/b, expect: confirm",
        "SAM, call: kb/b, expect: approval",
        "SAM, call: kb/c, after: [kb/a], expect: allow, checks: [], limits: [], redact: []",
        "TOM, call: kb/c, after: [kb/a], expect: confirm, rule: f, checks: [c], limits: [l], redact: [r]",
    ] {
        compile(&with_test(test));
    }
    for (test, found) in [
        ("SAM, call: kb/a, expect: allow", "the answer is confirm"),
        ("SAM, call: kb/c, expect: confirm", "the answer is allow"),
        (
            "SAM, call: kb/c, expect: allow, checks: [c]",
            "it has `checks: []`",
        ),
        (
            "TOM, call: kb/c, expect: allow, limits: []",
            "it has `limits: [l]`",
        ),
    ] {
        let failure = mistake(&with_test(test));
        assert!(failure.contains(found), "{failure}");
    }
}

#[test]
fn a_leading_negation_that_yaml_would_drop_is_refused() {
    let rule = |when: &str| {
        format!("rules:\n  - name: r\n    allow: {{tools: [kb/a]}}\n    when: {when}\n")
    };
    for when in [
        "! tool.readOnly",
        "!\ttool.readOnly",
        "! (tool.readOnly)",
        "!\n      tool.readOnly",
        "!tool.readOnly",
    ] {
        let found = mistake(&rule(when));
        assert!(
            found.starts_with("policy.yaml:5") && found.contains("leading `!`"),
            "{when}: {found}"
        );
    }
    assert!(mistake("tools: [{match: [kb/a], set: {a: ! args.b}}]").contains("leading `!`"));
    for when in [
        "'! tool.readOnly'",
        "true && ! tool.readOnly",
        ">\n      ! tool.readOnly",
        "'true' # Hey! Look",
    ] {
        compile(&rule(when));
    }
}
