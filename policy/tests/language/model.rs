//! The compiled, indexed policy against a plain model of the rules.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;
use toolward_policy::{Caller, Case, Evidence, Forecast, Outcome, Policy};

use crate::{compile, decide, sam, seeded, tool};

const TOOLS: [&str; 6] = ["kb/a", "kb/ab", "kb/ba", "kb/aba", "fs/a", "fs/bb"];
const PATTERNS: [&str; 11] = [
    "*", "kb/*", "*/a", "kb/a*", "*/*a", "kb/a*a", "*/*b*", "k*/ab", "fs/bb", "kb/ba", "fs/*",
];

#[derive(Clone, Debug)]
struct Rule {
    id: usize,
    allows: bool,
    patterns: Vec<&'static str>,
    subjects: Vec<&'static str>,
    groups: Vec<&'static str>,
    scopes: Vec<&'static str>,
    /// `args.n < below`
    below: Option<u8>,
    shadow: bool,
}

fn rule() -> impl Strategy<Value = Rule> {
    let some = |values: [&'static str; 2]| prop_oneof![2 => Just(vec![]), 1 => subsequence(values.to_vec(), 1..=2)];
    let who = (some(["sam", "kim"]), some(["x", "y"]), some(["r", "w"]));
    let (allows, shadow) = (prop::bool::weighted(0.7), prop::bool::weighted(0.1));
    (
        allows,
        subsequence(PATTERNS.to_vec(), 1..3),
        who,
        prop::option::weighted(0.3, 1..4u8),
        shadow,
    )
        .prop_map(
            |(allows, patterns, (subjects, groups, scopes), below, shadow)| Rule {
                id: 99,
                allows,
                patterns,
                subjects,
                groups,
                scopes,
                below,
                shadow,
            },
        )
}

fn rules() -> impl Strategy<Value = Vec<Rule>> {
    prop::collection::vec(rule(), 0..8).prop_map(|rules| {
        rules
            .into_iter()
            .enumerate()
            .map(|(id, rule)| Rule { id, ..rule })
            .collect()
    })
}

fn caller() -> impl Strategy<Value = Caller> {
    let some = |values: [&str; 2]| subsequence(values.map(String::from).to_vec(), 0..=2);
    (
        select(&["sam", "kim"]),
        select(&[Caller::KEY_ISSUER, "https://login.test"]),
        some(["x", "y"]),
        some(["r", "w"]),
    )
        .prop_map(|(subject, issuer, groups, scopes)| Caller {
            subject: subject.into(),
            issuer: issuer.into(),
            groups,
            scopes,
            ..sam()
        })
}

fn policy(rules: &[Rule]) -> Policy {
    let written = rules.iter().map(|rule| {
        let who = [("subjects", &rule.subjects), ("groups", &rule.groups), ("scopes", &rule.scopes)];
        let who: serde_json::Map<_, _> = who.into_iter().filter(|(_, values)| !values.is_empty()).map(|(field, values)| (field.into(), json!(values))).collect();
        let effect = if rule.allows { "allow" } else { "deny" };
        let mut written = json!({ "name": format!("r{}", rule.id), "who": who, effect: { "tools": rule.patterns }, "shadow": rule.shadow });
        if let Some(below) = rule.below {
            written["when"] = json!(format!("args.n < {below}"));
        }
        written
    });
    compile(&format!("rules: {}", json!(written.collect::<Vec<_>>())))
}

fn glob(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skipped| glob(rest, &text[skipped..])),
        [first, rest @ ..] => text.first() == Some(first) && glob(rest, &text[1..]),
    }
}

fn model_allows(rules: &[Rule], caller: &Caller, path: &str, n: Option<u8>) -> bool {
    let has = |wanted: &[&str], held: &[String]| {
        wanted.is_empty() || held.iter().any(|value| wanted.contains(&value.as_str()))
    };
    let matching: Vec<&Rule> = (rules.iter())
        .filter(|rule| {
            !rule.shadow
                && rule
                    .patterns
                    .iter()
                    .any(|pattern| glob(pattern.as_bytes(), path.as_bytes()))
        })
        .filter(|rule| has(&rule.subjects, std::slice::from_ref(&caller.subject)))
        .filter(|rule| has(&rule.groups, &caller.groups) && has(&rule.scopes, &caller.scopes))
        .filter(|rule| {
            rule.below
                .is_none_or(|below| n.map_or(!rule.allows, |n| n < below))
        })
        .collect();
    !matching.is_empty() && matching.iter().all(|rule| rule.allows)
}

/// Every tool, with each argument and with none.
fn calls() -> impl Iterator<Item = (&'static str, Option<u8>, String)> {
    let arguments = |n: Option<u8>| n.map_or("{}".into(), |n| json!({ "n": n }).to_string());
    TOOLS.into_iter().flat_map(move |path| {
        [None, Some(0), Some(1), Some(2), Some(3)].map(|n| (path, n, arguments(n)))
    })
}

fn answer(policy: &Policy, caller: &Caller, path: &str, arguments: &str) -> Forecast {
    decide(policy, caller, path, arguments).into()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_policy_allows_what_the_model_does(rules in rules(), caller in caller()) {
        let policy = policy(&rules);
        for (path, n, arguments) in calls() {
            let outcome = answer(&policy, &caller, path, &arguments).outcome;
            prop_assert_eq!(outcome == Outcome::Allow, model_allows(&rules, &caller, path, n));
            let helps = |scope: &str| {
                let scopes = [caller.scopes.clone(), vec![scope.into()]].concat();
                model_allows(&rules, &Caller { scopes, ..caller.clone() }, path, n)
            };
            let steps_up = outcome != Outcome::Allow && caller.has_token() && (helps("r") || helps("w"));
            prop_assert_eq!(outcome == Outcome::StepUp, steps_up);
        }
    }

    #[test]
    fn order_never_matters(
        (rules, shuffled) in rules().prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
        caller in caller(),
    ) {
        let (a, b) = (policy(&rules), policy(&shuffled));
        for (path, _, arguments) in calls() {
            prop_assert_eq!(answer(&a, &caller, path, &arguments), answer(&b, &caller, path, &arguments));
        }
    }

    #[test]
    fn adding_a_deny_never_allows_or_lists_more(rules in rules(), deny in rule(), caller in caller()) {
        let before = policy(&rules);
        let after = policy(&[rules, vec![Rule { allows: false, ..deny }]].concat());
        for (path, _, arguments) in calls() {
            // Outcomes are ordered from allow to hidden.
            let [before, after] = [&before, &after].map(|policy| answer(policy, &caller, path, &arguments).outcome);
            prop_assert!(before <= after);
        }
    }

    #[test]
    fn a_tool_is_hidden_exactly_when_it_is_not_listed(rules in rules(), caller in caller()) {
        let policy = policy(&rules);
        for (path, n, arguments) in calls() {
            let listed = policy.lists(&caller, tool(path), None);
            prop_assert_eq!(answer(&policy, &caller, path, &arguments).outcome != Outcome::Hidden, listed);
            prop_assert!(listed || !model_allows(&rules, &caller, path, n));
            prop_assert!(!listed || policy.reaches(&caller, tool(path).upstream));
        }
    }

    #[test]
    fn a_forecast_is_the_decision_or_says_unknown(rules in rules(), caller in caller()) {
        let policy = policy(&rules);
        for (path, _, sent) in calls() {
            let decided = answer(&policy, &caller, path, &sent);
            let case = |arguments| Case { caller: &caller, target: tool(path), arguments, definition: None, now: None, marks: &[] };
            prop_assert_eq!(&policy.forecast(&case(Evidence::Exact(&sent))), &decided);
            let blind = policy.forecast(&case(Evidence::Redacted(r#"{"n":"[REDACTED:secret]"}"#))).outcome;
            prop_assert!(blind == decided.outcome || blind == Outcome::Unknown);
        }
    }
}
