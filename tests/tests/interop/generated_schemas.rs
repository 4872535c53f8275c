//! Schemas as generators write them, read as they are meant: by the gateway for arguments, and by
//! the official clients for results.

use toolward_tests::{Gateway, Setup, Upstream, Value, json};

use crate::sdk_client::{Sdk, SdkClient, for_each_client};

/// The schema of `x`, values that it means to accept, values that it means to refuse, and perhaps
/// more keywords for the root.
#[rustfmt::skip]
fn cases() -> Vec<Value> {
    let draft = |number: u8| json!({ "$schema": format!("http://json-schema.org/draft-0{number}/schema#") });
    let text = json!({ "type": "string" });
    let integer = json!({ "type": "integer" });
    let name = json!({ "$ref": "#/$defs/Name" });
    let pair = json!({ "items": [text, integer], "additionalItems": false });
    vec![
        json!([{ "type": "string", "nullable": true }, [null, "a"], [1]]),
        json!([{ "type": "string", "nullable": false }, ["a"], [null]]),
        json!([{ "type": "string", "x-nullable": true }, [null], [1]]),
        json!([{ "type": "string", "enum": ["a"], "nullable": true }, [null, "a"], ["b"]]),
        json!([{ "const": "a", "nullable": true }, [null, "a"], ["b"]]),
        json!([{ "$ref": "#/$defs/Name", "nullable": true }, [null, "a"], [1]]),
        json!([{ "$ref": "#/$defs/Name", "nullable": true }, [null, "a"], [1], draft(7)]),
        json!([{ "allOf": [name], "nullable": true }, [null, "a"], [1]]),
        json!([{ "allOf": [name, { "nullable": true }] }, [null, "a"], [1]]),
        json!([{ "anyOf": [text, integer], "nullable": true }, [null, 1], [true]]),
        json!([{ "oneOf": [text, integer], "nullable": true }, [null, 1], [true]]),
        json!([{ "oneOf": [{ "type": "string", "nullable": true }, { "type": "integer", "nullable": true }] }, [null, 1], [true]]),
        json!([{ "items": { "type": "string", "nullable": true } }, [[null]], [[1]]]),

        json!([{ "minimum": 0, "exclusiveMinimum": true }, [0.5], [0]]),
        json!([{ "maximum": 9, "exclusiveMaximum": true }, [8], [9], draft(4)]),
        json!([{ "maximum": 9, "exclusiveMaximum": false }, [9], [10]]),
        json!([{ "exclusiveMinimum": 0 }, [1], [0], draft(4)]),
        json!([{ "type": "number", "exclusiveMinimum": true }, [0], ["a"]]),
        json!([{ "minimum": "1", "maxLength": "2" }, [1, "ab"], [0, "abc"]]),

        json!([pair, [["a", 1]], [[1, 1], ["a", 1, 2]]]),
        json!([pair, [["a", 1]], [[1, 1], ["a", 1, 2]], draft(7)]),
        json!([{ "items": [text], "additionalItems": integer }, [["a", 1, 2]], [["a", "b"]]]),
        json!([{ "prefixItems": [text], "items": false }, [["a"]], [[1], ["a", "b"]], draft(7)]),
        json!([{ "items": [text, { "$ref": "#/properties/x/items/0" }] }, [["a", "b"]], [["a", 1]]]),

        json!([{ "type": "object", "required": null, "properties": [] }, [{}], [1]]),
        json!([{ "required": ["a", "a", null] }, [{ "a": 1 }], [{}]]),
        json!([{ "required": "a" }, [{ "a": 1 }], [{}]]),
        json!([{ "properties": { "a": { "required": true }, "b": { "required": false } } }, [{ "a": 1 }], [{ "b": 1 }], draft(3)]),
        json!([{ "type": "string", "enum": null, "items": null, "pattern": null, "anyOf": null, "not": null, "$ref": null, "minLength": null }, ["a"], [1]]),
        json!([{ "const": null }, [null], [1]]),
        json!([{ "type": "array", "items": text, "enum": ["a", "b"] }, [["a"]], ["a", [1]]]),
        json!([{ "type": "integer", "enum": ["1", "2"] }, [1], ["1"]]),
        json!([{ "type": "string", "enum": [], "examples": "a", "description": ["a"] }, ["a"], [1]]),
        json!([{ "properties": { "a": "string" }, "additionalProperties": "false" }, [{ "a": "a" }], [{ "a": 1 }, { "b": 1 }]]),
        json!([{ "dependencies": { "a": "b" } }, [{ "a": 1, "b": 1 }], [{ "a": 1 }], draft(3)]),

        json!([{ "type": "STRING" }, ["a"], [1]]),
        json!([{ "type": ["int", "None"] }, [1, null], [0.5]]),
        json!([{ "type": "Optional[List[str]]" }, [["a"], null], ["a"]]),
        json!([{ "type": "dict[str, int | None] | bool" }, [{}, true], [null]]),
        json!([{ "type": "any", "maxLength": 1 }, [1, "a"], ["ab"]]),

        json!([{ "$ref": "#/definitions/Name" }, ["a"], [1]]),
        json!([{ "items": { "$ref": "#/$defs/Inner" }, "$defs": { "Inner": integer } }, [[1]], [["a"]]]),
        json!([{ "$ref": "#/components/schemas/A" }, [null, "a"], [1], { "components": { "schemas": { "A": { "type": "str", "nullable": true } } } }]),
        json!([{ "$ref": "#/definitions/Page[A b]" }, ["a"], [1], { "definitions": { "Page[A b]": text } }]),
        json!([{ "$ref": "#name" }, ["a"], [1], { "id": "urn:x", "definitions": { "a": { "id": "#name", "type": "string" } } }]),
        json!([{ "$id": "Node", "type": "object", "properties": { "next": { "$ref": "Node" } } }, [{ "next": {} }], [{ "next": { "next": 1 } }]]),
        json!([{ "$id": "https://example.com/a/b", "items": { "$ref": "../c#d" } }, [["a"]], [[1]], { "definitions": { "c": { "$id": "https://example.com/c", "$anchor": "d", "type": "string" } } }]),
        json!([{ "$dynamicRef": "#/$defs/Name" }, ["a"], [1]]),
        json!([{ "$dynamicRef": "#/properties/x", "type": "string" }, ["a"], [1]]),
        json!([{ "$id": "#/properties/x", "type": "string" }, ["a"], [1]]),
        json!([text, ["a"], [1], { "$id": "https://example.com/result" }]),
        json!([integer, [1], ["a"], { "$id": "https://example.com/result" }]),
        json!([text, ["a"], [1], { "$schema": "https://spec.openapis.org/oas/3.1/dialect/base" }]),
        json!([{ "$ref": "#/$defs/Gone", "type": "string" }, ["a"], [1]]),
        json!([{ "$ref": "#/properties/x", "type": "string" }, ["a"], [1]]),

        // What can't be read must not make its neighbours refuse more.
        json!([{ "type": "string", "not": { "$ref": "#/$defs/Gone" } }, ["a"], [1]]),
        json!([{ "type": "string", "oneOf": [{ "$ref": "#/$defs/Gone" }, { "$ref": "other.json" }] }, ["a"], [1]]),
        json!([{ "type": "string", "oneOf": [name, { "$ref": "#/definitions/A" }] }, ["a"], [1], { "definitions": { "A": { "type": "Widget" } } }]),
        json!([{ "not": name, "minimum": "low" }, [1], ["a"]]),
        json!([{ "not": { "$ref": "#/definitions/A" }, "type": "string" }, ["a"], [1], { "definitions": { "B": { "type": "Widget" }, "A": { "$ref": "#/definitions/B" } } }]),
        json!([{ "type": "object", "patternProperties": { "(": {} }, "additionalProperties": false }, [{ "a": 1 }], [1]]),

        json!([{ "pattern": r"\A(?P<word>[a-z]+)\Z" }, ["ab"], ["a1"]]),
        json!([{ "pattern": r"^[\w-.]+\@\_\-{,2}$" }, ["a-.@_--"], ["a,@_", "a@_---"]]),
        json!([{ "pattern": "^[[:alpha:]]++$" }, ["ab"], ["a]", "1"]]),
        json!([{ "pattern": "(?i)^abc$" }, ["ABC"], ["abd"]]),
        json!([{ "pattern": "(?i)^abc$" }, ["ABC"], ["abd"], draft(7)]),
        json!([{ "pattern": "/^abc$/i" }, ["ABC"], ["abd"]]),
        json!([{ "pattern": r"^\p{L}+$" }, ["é"], ["1"]]),
        json!([{ "pattern": "^{[a-z]+}$" }, ["{a}"], ["a"]]),
        json!([{ "pattern": "*.txt", "type": "string" }, ["a.txt"], [1]]),

        // Names and data are not keywords.
        json!([
            { "properties": { "nullable": { "type": "boolean" }, "id": integer, "type": text, "required": text, "$ref": text }, "additionalProperties": false },
            [{ "nullable": true, "id": 1, "type": "a", "required": "a", "$ref": "a" }],
            [{ "nullable": 1 }, { "id": "a" }, { "type": 1 }, { "required": 1 }, { "$ref": 1 }],
        ]),
        json!([{ "enum": [{ "type": "INT", "nullable": true }] }, [{ "type": "INT", "nullable": true }], [null]]),
    ]
}

/// Has a tool for each case, which returns its arguments, with the case's schema under `field`.
fn gateway(field: &str) -> Gateway {
    let upstream = Upstream::modern().on("tools/call", |call| {
        call.reply(json!({ "content": [], "structuredContent": call.arguments() }))
    });
    for (number, case) in cases().iter().enumerate() {
        let mut schema = case.get(3).cloned().unwrap_or(json!({}));
        schema["type"] = json!("object");
        schema["properties"] = json!({ "x": case[0] });
        schema["$defs"] = json!({ "Name": { "type": "string" } });
        let mut tool = json!({ "name": format!("t{number}"), "inputSchema": { "type": "object" } });
        tool[field] = schema;
        upstream.tool(tool);
    }
    Setup::new().upstream("up", &upstream).start()
}

#[test]
fn arguments_are_held_to_what_the_schema_means() {
    let gateway = gateway("inputSchema");
    let alice = gateway.modern("alice");
    for (number, case) in cases().iter().enumerate() {
        for (values, is_meant) in [(&case[1], true), (&case[2], false)] {
            for value in values.as_array().unwrap() {
                let reply = alice.call(&format!("up_t{number}"), json!({ "x": value }));
                assert_eq!(
                    reply.succeeded(),
                    is_meant,
                    "{value} by {case}: {}",
                    reply.raw
                );
            }
        }
    }
}

for_each_client!(a_result_that_its_server_means_as_valid_is_accepted_by: accepts_results());

fn accepts_results(sdk: Sdk) {
    let gateway = gateway("outputSchema");
    gateway.modern("alice").call("up_t0", json!({})).result();
    let listed = gateway.modern("alice").list("tools/list", "tools");
    assert!(listed.iter().all(|tool| tool["outputSchema"].is_object()));
    let mut client = SdkClient::connect(sdk, &gateway);
    assert_eq!(client.list("tools").len(), cases().len());

    for (number, case) in cases().iter().enumerate() {
        for value in case[1].as_array().unwrap() {
            let answer = client.call(&format!("up_t{number}"), json!({ "x": value }));
            assert_eq!(
                answer.0["result"]["structuredContent"]["x"], *value,
                "{case}: {answer:?}"
            );
            answer.result();
        }
    }
}

#[test]
fn a_client_still_refuses_a_result_that_the_schema_means_to_refuse() {
    let gateway = gateway("outputSchema");
    gateway.modern("alice").call("up_t0", json!({})).result();
    let mut client = SdkClient::connect(Sdk::TypeScript2, &gateway);
    client.list("tools");
    // No way to write these is known to both Ajv and Python.
    let is_left_out = |case: &Value| {
        ["(?i)", "/i", "p{L}"]
            .iter()
            .any(|mark| case[0].to_string().contains(mark))
    };

    for (number, case) in cases()
        .iter()
        .enumerate()
        .filter(|(_, case)| !is_left_out(case))
    {
        for value in case[2].as_array().unwrap() {
            let answer = client.call(&format!("up_t{number}"), json!({ "x": value }));
            let error = answer.0["error"]["message"].as_str().unwrap_or_default();
            assert!(
                error.contains("does not match"),
                "{value} by {case}: {answer:?}"
            );
        }
    }
}

#[test]
fn arguments_pass_that_the_servers_own_validator_would_take() {
    let by_format =
        ["date", "date-time"].map(|format| json!({ "type": "string", "format": format }));
    let cases = [
        json!([{ "pattern": r"^\w+$" }, "José_1", "a b"]),
        json!([{ "pattern": r"^[\w.-]{1,255}$" }, "東京.txt", "a/b"]),
        json!([{ "pattern": r"^[^\w]$" }, "é", "e"]),
        json!([{ "pattern": r"^(?!\w)" }, "é", "e"]),
        json!([{ "pattern": r"^\w{1,255}$" }, "Привет", "．．／"]),
        json!([{ "not": { "pattern": r"^\w+$" } }, "é", "e"]),
        json!([{ "oneOf": by_format }, "2025-01-01", 1]),
        json!([{ "oneOf": by_format, "anyOf": [{}] }, "2025-01-01", 1]),
    ];
    let upstream = Upstream::modern();
    for (index, case) in cases.iter().enumerate() {
        let schema = json!({ "type": "object", "properties": { "x": case[0] } });
        upstream.tool(json!({ "name": index.to_string(), "inputSchema": schema }));
    }
    let gateway = Setup::new().upstream("up", &upstream).start();
    let alice = gateway.modern("alice");

    for (index, case) in cases.iter().enumerate() {
        let call = |x: &Value| alice.call(&format!("up_{index}"), json!({ "x": x }));
        assert!(call(&case[1]).succeeded(), "{case}");
        assert_eq!(call(&case[2]).category(), "INVALID_ARGUMENT", "{case}");
    }
}
