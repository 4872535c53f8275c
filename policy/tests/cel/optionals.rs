use crate::{NO, YES, gives, refused};

#[test]
fn an_optional_selection_has_a_value_only_if_the_member_is_there() {
    let cases = [
        (r#"{"a":1}"#, Some("1")),
        (r#"{"a":null}"#, Some("null")),
        ("{}", Some("0")),
    ];
    gives("args.x.?a.orValue(0)", &cases);
    gives("args.x[?'a'].orValue(0)", &cases);
    gives("args.x[?1].hasValue()", &[("[1,2]", YES), ("[1]", NO)]);
    gives(
        "args.x.?a.value()",
        &[(r#"{"a":1}"#, Some("1")), ("{}", None)],
    );
    gives(
        "caller.?tenant.orValue('none')",
        &[("1", Some(r#""none""#))],
    );
}

#[test]
fn every_selection_after_an_optional_one_is_optional() {
    let cases = [
        (r#"{"a":[{"b":1}]}"#, YES),
        (r#"{"a":[{}]}"#, NO),
        (r#"{"a":[]}"#, NO),
        ("{}", NO),
    ];
    gives("args.x.?a[0].b.hasValue()", &cases);
    gives("has(args.x.?a[0].b)", &cases);
}

#[test]
fn an_alternative_is_evaluated_only_if_it_is_needed() {
    gives(
        "args.x.?a.or(args.x.b.?c).orValue(args.missing)",
        &[
            (r#"{"a":1}"#, Some("1")),
            (r#"{"b":{"c":2}}"#, Some("2")),
            (r#"{"b":{}}"#, None),
        ],
    );
}

#[test]
fn a_member_that_a_server_might_find_is_not_taken_for_missing() {
    gives(
        "args.x.?force.orValue(false)",
        &[(r#"{"Force":true}"#, None), (r#""{\"force\":true}""#, None)],
    );
}

#[test]
fn an_optional_value_that_is_not_unwrapped_is_refused_at_load() {
    refused("args.?force == true", "`.orValue(default)`");
    refused("args.?a.b", "`.orValue(default)`");
    refused("args.force.orValue(false)", "needs an optional value");
    refused("[?args.?a]", "no optional items");
    refused("args.?n.orValue(0.0) + 1", "can't mix");
}
