use serde_json::{Map, Value, json};
use toolward_policy::Arguments::{self, Schema, Strict};
use toolward_protocol::Json;

use super::InputSchema;

fn check(schema: &Value, arguments: Value, mode: Arguments) -> Result<(), String> {
    InputSchema::compile(&schema.to_string()).check(
        Json::new(&arguments.to_string()),
        mode,
        &["tenant"],
    )
}

fn order() -> Value {
    json!({
        "type": "object",
        "properties": {
            "lines": { "type": "array", "items": { "$ref": "#/$defs/line" } },
            "note": { "anyOf": [{ "type": "string", "maxLength": 3 }, { "type": "null" }] },
            "extra": { "type": "object" },
            "counts": { "type": "object", "additionalProperties": { "type": "integer" } },
        },
        "patternProperties": { "^x-": {} },
        "allOf": [{ "properties": { "rush": { "type": "boolean" } } }],
        "$defs": { "line": { "properties": { "quantity": {} }, "required": ["quantity"] } },
    })
}

#[test]
fn strict_knows_keys_however_the_schema_names_them() {
    let arguments = json!({
        "lines": [{ "quantity": 1 }], "extra": { "any": 1 }, "counts": { "a": 1 },
        "x-trace": 1, "rush": true, "tenant": "set by the policy",
    });
    assert_eq!(check(&order(), arguments, Strict), Ok(()));
}

#[test]
fn a_long_string_is_held_to_whatever_the_schema_asks_of_it() {
    let long = json!({ "text": "a".repeat(5000), "count": 1 });
    let with = |text: Value| json!({ "type": "object", "properties": { "text": text, "count": { "minimum": 1 } } });
    let free = with(json!({ "type": "string", "description": "Anything." }));
    assert_eq!(check(&free, long.clone(), Strict), Ok(()));
    assert_eq!(
        check(&with(json!({ "minLength": 5000 })), long.clone(), Schema),
        Ok(())
    );
    assert!(check(&free, json!({ "text": long["text"], "count": 0 }), Schema).is_err());

    let beside_free = |keyword: &str, value: Value| {
        let mut schema = free.clone();
        schema[keyword] = value;
        schema
    };
    for schema in [
        with(json!({ "type": "integer" })),
        with(json!({ "maxLength": 10 })),
        with(json!({ "enum": [""] })),
        beside_free("patternProperties", json!({ "^t": { "pattern": "^$" } })),
        beside_free(
            "allOf",
            json!([{ "properties": { "text": { "const": "" } } }]),
        ),
    ] {
        assert!(check(&schema, long.clone(), Schema).is_err(), "{schema}");
    }
}

#[test]
fn an_error_names_the_inner_argument_and_its_right_name() {
    let misspelt = json!({ "lines": [{ "quantity": 1 }, { "quantiy": 1 }] });
    let error = "Unknown argument `lines.1.quantiy`. Did you mean `quantity`?";
    assert_eq!(check(&order(), misspelt, Schema).unwrap_err(), error);

    let missing = check(&order(), json!({ "lines": [{}] }), Schema);
    assert_eq!(
        missing.unwrap_err(),
        "The argument `lines.0.quantity` is required."
    );

    let extra = json!({ "lines": [{ "quantity": 1, "price": 0 }] });
    assert_eq!(check(&order(), extra.clone(), Schema), Ok(()));
    assert!(
        check(&order(), extra, Strict)
            .unwrap_err()
            .contains("`lines.0.price`")
    );
}

#[test]
fn an_optional_argument_is_explained_by_its_own_rule_without_its_value() {
    let error = check(&order(), json!({ "note": "private" }), Schema).unwrap_err();
    assert_eq!(
        error,
        "Invalid argument `note`: its value is longer than 3 characters."
    );
}

#[test]
fn strict_still_holds_when_a_keyword_can_not_be_read() {
    let schema = json!({ "properties": { "path": { "type": "no such type" } } });
    assert_eq!(check(&schema, json!({ "path": 1 }), Strict), Ok(()));
    assert!(check(&schema, json!({ "mode": 1 }), Strict).is_err());
}

#[test]
fn references_that_double_or_run_on_are_a_flaw() {
    for (levels, copies) in [(60, 2), (5000, 1)] {
        let level = |n: usize| {
            let next = json!({ "$ref": format!("#/$defs/{}", n + 1) });
            (
                n.to_string(),
                if n < levels {
                    json!({ "allOf": vec![next; copies] })
                } else {
                    json!({})
                },
            )
        };
        let schema =
            json!({ "$ref": "#/$defs/0", "$defs": (0..=levels).map(level).collect::<Map<_, _>>() });
        let compiled = InputSchema::compile(&schema.to_string());
        assert_eq!(compiled.flaw(), Some("its references expand too far"));
    }
}

#[test]
fn recursive_schemas_are_checked_and_end() {
    let branch = json!({ "type": "object", "properties": { "next": { "$ref": "#" } } });
    let schema = json!({ "anyOf": [branch, branch] });
    let nested = |end: Value| (0..60).fold(end, |inner, _| json!({ "next": inner }));
    assert_eq!(check(&schema, nested(json!({})), Strict), Ok(()));
    assert!(check(&schema, nested(json!(1)), Schema).is_err());
    let shallow = check(&schema, json!({ "next": { "next": 1 } }), Schema);
    assert!(shallow.unwrap_err().contains("anyOf"));
    assert_eq!(check(&json!({ "$ref": "#" }), json!({}), Strict), Ok(()));
}

#[test]
fn a_schema_that_can_not_be_read_still_guards_its_outermost_keys() {
    let vast = json!({ "properties": { "path": { "title": "a".repeat(1 << 20) } } });
    let schema = InputSchema::compile(&vast.to_string());
    assert!(schema.flaw().is_some());
    assert!(schema.no_lookalikes(Json::new(r#"{"path":1}"#)).is_ok());
    assert!(schema.no_lookalikes(Json::new(r#"{"PATH":1}"#)).is_err());
}
