//! The policy language, through the crate's public interface.
#![cfg(test)]

mod conditions;
mod entries;
mod injection;
mod masks;
mod mistakes;
mod model;
mod redaction;
mod resources;
mod rules;
mod who;

use std::time::{Duration, SystemTime};

use toolward_policy::{Caller, Decision, Forecast, Outcome, Policy, Request, Target};

const UPSTREAMS: [&str; 4] = ["kb", "orders", "tickets", "fs"];

fn compile(body: &str) -> Policy {
    Policy::compile("policy.yaml", &format!("version: 1\n{body}"), &UPSTREAMS)
        .unwrap_or_else(|mistake| panic!("{mistake}\n{body}"))
}

fn sam() -> Caller {
    Caller {
        subject: "sam".into(),
        issuer: Caller::KEY_ISSUER.into(),
        tenant: Some("acme".into()),
        groups: vec!["support".into()],
        ..Caller::default()
    }
}

fn tool(path: &str) -> Target<'_> {
    let (upstream, name) = path.split_once('/').unwrap();
    Target::tool(upstream, name)
}

/// A request made on Tuesday 2030-01-01 at 09:00 UTC.
fn request<'a>(caller: &'a Caller, target: Target<'a>, arguments: &'a str) -> Request<'a> {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_488_400);
    Request {
        caller,
        target,
        arguments,
        definition: None,
        now,
    }
}

fn decide(policy: &Policy, caller: &Caller, path: &str, arguments: &str) -> Decision {
    policy.decide(&request(caller, tool(path), arguments))
}

fn outcome(policy: &Policy, caller: &Caller, path: &str, arguments: &str) -> Outcome {
    Forecast::from(decide(policy, caller, path, arguments)).outcome
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
