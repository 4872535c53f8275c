//! Conditions on hostile text: no panic, and no text before or after hides a path or a write.

use std::sync::LazyLock;
use std::time::SystemTime;

use serde_json::json;
use toolward_policy::{Caller, Policy, Request, Target, Verdict};

const POLICY: &str = "version: 1
rules:
  - { name: reads, allow: { tools: [up/sql] }, when: args.x.isReadOnlySql() }
  - { name: files, allow: { tools: [up/file] }, when: '!args.x.glob([\"**/.env*\", \"~/.ssh/**\"])' }";

static COMPILED: LazyLock<Policy> = LazyLock::new(|| {
    Policy::compile("policy.yaml", POLICY, &["up"]).unwrap_or_else(|mistake| panic!("{mistake}"))
});

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    allows("file", &text);
    assert!(!allows("file", &format!("/p/{text}/.env")) || text.len() > 255);
    // SQLite lets a comment stay open.
    if allows("sql", &text) && !text.contains("/*") {
        assert!(!allows("sql", &format!("{text}\n; DROP TABLE t")));
    }
}

fn allows(tool: &str, text: &str) -> bool {
    let decision = COMPILED.decide(&Request {
        caller: &Caller::default(),
        target: Target::tool("up", tool),
        arguments: &json!({ "x": text }).to_string(),
        definition: None,
        now: SystemTime::UNIX_EPOCH,
    });
    matches!(decision.verdict, Verdict::Allow(_))
}
