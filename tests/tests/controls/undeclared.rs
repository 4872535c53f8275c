//! Arguments that a tool doesn't declare, and so ignores.

use toolward_tests::{Upstream, Value, json};

use crate::setup;

fn taking(name: &str, mut schema: Value) -> Value {
    schema["type"] = json!("object");
    json!({ "name": name, "inputSchema": schema })
}

#[test]
fn an_argument_that_the_tool_does_not_declare_can_not_make_the_policy_more_lenient() {
    let paths = json!({ "paths": { "type": "array" } });
    let upstream = Upstream::modern()
        .tool(taking("many", json!({ "properties": paths })))
        .tool(taking(
            "composed",
            json!({ "allOf": [{ "properties": paths }] }),
        ))
        .tool(taking("one", json!({ "properties": { "path": {} } })))
        .tool(taking(
            "open",
            json!({ "properties": paths, "additionalProperties": true }),
        ))
        .tool(taking("unchecked", json!({ "properties": paths })))
        .tool(taking("filled", json!({ "properties": paths })))
        .tool(taking("confirmed", json!({ "properties": { "path": {} } })))
        .tool(taking("approved", json!({ "properties": { "path": {} } })));
    let policy = r#"version: 1
rules: [{name: project, allow: {tools: [fs/*]}, when: 'args.path.under("/p")'}]
tools:
  - {match: [fs/unchecked], arguments: unchecked}
  - {match: [fs/filled], set: {path: "'/p'"}}
  - {match: [fs/confirmed], confirm: {when: '!has(args.dryRun)'}}
  - {match: [fs/approved], approval: {when: '!has(args.dryRun)', by: {groups: [admin]}}}"#;
    let gateway = setup(&upstream, "").policy(policy).start();
    let alice = gateway.modern("alice");
    let (decoy, dry) = (
        json!({ "path": "/p", "paths": ["/hr/pay"] }),
        json!({ "path": "/p", "dryRun": true }),
    );

    for (tool, arguments, name) in [
        ("many", &decoy, "path"),
        ("composed", &decoy, "path"),
        ("confirmed", &dry, "dryRun"),
        ("approved", &dry, "dryRun"),
    ] {
        let reply = alice.call(tool, arguments.clone());
        assert!(
            reply.message().contains(&format!("no argument `{name}`")),
            "{tool}: {}",
            reply.message()
        );
    }
    assert!(upstream.calls().is_empty());

    for tool in ["one", "open", "unchecked", "filled"] {
        assert!(alice.call(tool, decoy.clone()).succeeded(), "{tool}");
    }
    assert_eq!(
        alice.call("confirmed", decoy.clone()).category(),
        "CONFIRMATION_REQUIRED"
    );
    assert_eq!(
        alice.call("approved", decoy).category(),
        "APPROVAL_REQUIRED"
    );
}
