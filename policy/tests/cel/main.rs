//! An expression gives the value that CEL defines, or is refused. It never gives another value.
#![cfg(test)]

mod globs;
mod numbers;
mod optionals;
mod patterns;
mod sql;
mod strings;
mod syntax;
mod times;

use std::time::SystemTime;

use miette::Diagnostic;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use toolward_policy::{Caller, Mistake, Policy, Request, Target};

/// A policy that uses the expression as a `set` value and as a limit's key.
fn load(expression: &str) -> Result<Policy, Mistake> {
    let expression = json!(format!("({expression})"));
    let text = format!(
        "version: 1
tools: [{{match: [kb/a], set: {{x: {expression}}}}}]
limits: [{{name: l, rate: 1/s, per: [{expression}]}}]"
    );
    Policy::compile("policy.yaml", &text, &["kb"])
}

fn call<'a>(caller: &'a Caller, arguments: &'a str) -> Request<'a> {
    Request {
        caller,
        target: Target::tool("kb", "a"),
        arguments,
        definition: None,
        now: SystemTime::UNIX_EPOCH,
    }
}

/// Checks the expression's value, as JSON, for each `args.x`. `None`: evaluation fails.
#[track_caller]
fn gives(expression: &str, cases: &[(&str, Option<&str>)]) {
    let policy = load(expression).unwrap_or_else(|mistake| panic!("{expression}: {mistake:?}"));
    let (caller, rules) = (Caller::default(), policy.tool("kb", "a"));
    for (x, expected) in cases {
        let arguments = format!(r#"{{"x":{x}}}"#);
        let prepared = policy.prepare(&call(&caller, &arguments), Some(&rules));
        assert_eq!(
            prepared.arguments.ok().map(String::from),
            expected.map(|value| format!(r#"{{"x":{value}}}"#)),
            "{expression} with {x}"
        );
    }
}

/// Checks that the expression is refused at load, with its line and these words.
#[track_caller]
fn refused(expression: &str, words: &str) {
    let Err(mistake) = load(expression) else {
        panic!("{expression} loads");
    };
    let help = Diagnostic::help(&mistake).map(|help| help.to_string());
    let said = format!("{mistake} {}", help.unwrap_or_default());
    let has_line = said.starts_with("policy.yaml:2:") || said.starts_with("policy.yaml:3:");
    assert!(has_line && said.contains(words), "{expression}: {said}");
}

/// Checks that the expression has this value for each of the texts as `args.x`.
#[track_caller]
fn gives_for(expression: &str, expected: Option<&str>, texts: &[impl AsRef<str>]) {
    let policy = load(expression).unwrap_or_else(|mistake| panic!("{expression}: {mistake:?}"));
    let wrong = texts.iter().map(AsRef::as_ref).filter_map(|text| {
        let found = value_for(&policy, text);
        (found.as_deref() != expected).then(|| format!("{text:.200} gives {found:?}"))
    });
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{expression}:\n{}", wrong.join("\n"));
}

/// The value, as JSON, of the expression that was [loaded](load), with the text as `args.x`.
fn value_for(policy: &Policy, text: &str) -> Option<String> {
    let (caller, rules) = (Caller::default(), policy.tool("kb", "a"));
    let arguments = json!({ "x": text }).to_string();
    let prepared = policy.prepare(&call(&caller, &arguments), Some(&rules));
    let set: serde_json::Value = prepared.arguments.ok()?.parse().unwrap();
    Some(set["x"].to_string())
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

const YES: Option<&str> = Some("true");
const NO: Option<&str> = Some("false");
