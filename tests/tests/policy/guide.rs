//! Every example in the policy's two pages.

use std::process::Command;

use toolward_tests::{Folder, Ran, Service, Upstream, binary, json};

use crate::{Company, refund};

pub const GUIDE: &str = include_str!("../../../docs/policy-guide.md");
const REFERENCE: &str = include_str!("../../../docs/policy.md");

pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        .collect()
}

/// A config with each upstream and service that the pages name.
fn with_every_name() -> Folder {
    let other = Upstream::modern();
    Company::new()
        .setup("")
        .upstream("fs", &other)
        .upstream("github", &other)
        .upstream("db", &other)
        .service("opa", &Service::start())
        .write()
}

#[test]
fn every_policy_loads_and_passes_its_own_tests() {
    let folder = with_every_name();
    let fragments = blocks(REFERENCE, "yaml")
        .into_iter()
        .map(|fragment| format!("version: 1\n{fragment}"));
    let policies: Vec<String> = blocks(GUIDE, "yaml")
        .into_iter()
        .map(String::from)
        .chain(fragments)
        .collect();
    assert!(policies.len() > 10);
    for policy in policies {
        folder.write("policy.yaml", &policy);
        let ran = folder.run(&["check"]);
        assert_eq!(ran.code, Some(0), "{policy}{}", ran.stderr);
    }
}

#[test]
fn the_steps_lead_from_watching_to_enforcing() {
    let ([watch, shadow, enforce, ..], [learn, replay, explain, tail, check]) =
        (&blocks(GUIDE, "yaml")[..], &blocks(GUIDE, "sh")[..])
    else {
        panic!("the guide's steps have changed");
    };
    let company = Company::new();
    let gateway = company.setup(watch).start();
    let shell = |script: &str| {
        let script = format!("set -e; toolward() {{ \"$0\" \"$@\"; }}\n{script}");
        let mut shell = Command::new("sh");
        Ran::from(
            shell
                .args(["-c", &script])
                .arg(binary("toolward"))
                .current_dir(gateway.folder.path(".")),
        )
        .ok()
        .to_owned()
    };
    let sam = gateway.modern("sam");
    assert!(sam.call("orders_refund", refund("A1", "R1", 5)).succeeded());
    shell(learn);
    assert!(gateway.folder.read("draft.yaml").contains("orders/refund"));
    assert!(shell(replay).starts_with("0 changed, 0 unknown, 1 unchanged"));
    assert_eq!(shell(explain).matches("allow, by pilot").count(), 2);

    gateway.set_policy(shadow);
    assert!(sam.call("orders_export", json!({})).succeeded());
    assert!(shell(tail).contains(r#""shadow":["no-exports"]"#));
    gateway.set_policy(enforce);
    shell(check);
    assert!(
        !sam.call("orders_export", json!({})).succeeded()
            && sam.call("orders_search", json!({})).succeeded()
    );
}

#[test]
fn check_warns_of_no_policy_in_the_guide() {
    let folder = with_every_name();
    for policy in blocks(GUIDE, "yaml") {
        folder.write("policy.yaml", policy);
        let ran = folder.run(&["check"]);
        assert_eq!((ran.code, &*ran.stderr), (Some(0), ""), "{policy}");
    }
}
