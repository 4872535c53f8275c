//! The policy in force.

use serde_json::json;

use super::reply::{Answer, Reply};
use crate::config;
use crate::gateway::Gateway;
use crate::text::scrub_within;

pub(super) fn policy(gateway: &Gateway) -> Answer {
    let (snapshot, loads) = (gateway.snapshot(), gateway.current.loads());
    let policy = &snapshot.policy;
    let (failed_at, failure) = loads.failure.unzip();
    Reply::json(&json!({
        "digest": policy.digest(),
        "file": config::shown(&snapshot.config.policy_file),
        "loadedAt": loads.loaded_at,
        "ruleCount": policy.rule_count(),
        "testCount": policy.test_count(),
        "text": policy.text(),
        "lastError": failure.as_deref().map(|failure| scrub_within(failure, 4096)),
        "lastErrorAt": failed_at,
    }))
}
