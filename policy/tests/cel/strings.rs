use crate::{NO, YES, gives, gives_for, refused};

#[test]
fn string_functions_count_code_points_and_give_what_cel_go_gives() {
    for (call, expected) in [
        ("charAt(1)", Some(r#""é""#)),
        ("charAt(6)", Some(r#""""#)),
        ("charAt(7)", None),
        ("charAt(-1)", None),
        ("substring(4)", Some(r#""éc""#)),
        ("substring(1, 3)", Some(r#""é,""#)),
        ("substring(6, 6)", Some(r#""""#)),
        ("substring(3, 2)", None),
        ("substring(0, 7)", None),
        ("indexOf('b')", Some("3")),
        ("indexOf('é', 2)", Some("4")),
        ("indexOf('', 6)", Some("6")),
        ("indexOf('z')", Some("-1")),
        ("indexOf('a', -1)", None),
        ("indexOf('a', 7)", None),
        ("lastIndexOf('é')", Some("4")),
        ("lastIndexOf('éc', 4)", Some("4")),
        ("lastIndexOf('é', 3)", Some("1")),
        ("lastIndexOf('b', 1)", Some("-1")),
        ("lastIndexOf('c', 6)", Some("-1")),
        ("lastIndexOf('')", Some("6")),
        ("lastIndexOf('', 2)", Some("2")),
        ("replace('é', 'e')", Some(r#""ae,bec""#)),
        ("replace('é', '', 1)", Some(r#""a,béc""#)),
        ("replace('é', '', 0)", Some(r#""aé,béc""#)),
        ("replace('', '-', -1)", Some(r#""-a-é-,-b-é-c-""#)),
        ("split('é')", Some(r#"["a",",b","c"]"#)),
        ("split('é', 2)", Some(r#"["a",",béc"]"#)),
        ("split('é', 0)", Some("[]")),
        ("split('', 0)", Some("[]")),
        ("split('', 1)", Some(r#"["aé,béc"]"#)),
        ("split('', 3)", Some(r#"["a","é",",béc"]"#)),
        ("split('', -1).join('.')", Some(r#""a.é.,.b.é.c""#)),
        ("split(',').join()", Some(r#""aébéc""#)),
    ] {
        gives_for(&format!("args.x.{call}"), expected, &["aé,béc"]);
    }
    gives(
        "args.x.join()",
        &[("[]", Some(r#""""#)), ("[1]", None), (r#""a""#, None)],
    );
    gives_for(
        "[args.x.split(','), args.x.split('')]",
        Some(r#"[[""],[]]"#),
        &[""],
    );
}

#[test]
fn a_position_is_an_int() {
    refused("'abc'.substring(args.x)", "wrap it in `int()`");
    refused("args.x.indexOf('a') * 1.5", "can't mix");
    refused("args.x.replace('a')", "not called with these operands");
    gives("'abc'.substring(int(args.x))", &[("2", Some(r#""c""#))]);
}

#[test]
fn a_result_that_would_be_huge_is_not_built() {
    let long = ["a".repeat(100_000)];
    gives_for("size(args.x.replace('a', args.x))", None, &long);
    gives_for("size(args.x.split('').join(args.x))", None, &long);
    gives_for("(args.x + args.x).indexOf(args.x + 'b')", Some("-1"), &long);
}

#[test]
fn strings_gives_every_string_and_key_at_any_depth() {
    gives(
        "args.x.strings()",
        &[
            (
                r#"{"a":["b",1,{"c":null}],"d":"\u0065"}"#,
                Some(r#"["a","b","c","d","e"]"#),
            ),
            (r#""a""#, Some(r#"["a"]"#)),
            ("1", Some("[]")),
        ],
    );
}

#[test]
fn type_names_the_type_and_a_json_number_is_a_double() {
    for (name, value) in [
        ("string", r#""1""#),
        ("double", "1"),
        ("bool", "true"),
        ("list", "[]"),
        ("map", "{}"),
    ] {
        gives(
            &format!("type(args.x) == {name}"),
            &[(value, YES), ("null", NO)],
        );
    }
    gives(
        "type(args.x) in [null_type] && type(1) == int && type(1u) == uint && type(int) == type \
         && type(now) == google.protobuf.Timestamp && type(now - now) == google.protobuf.Duration",
        &[("null", YES)],
    );
    refused("type(args.x) == int", "a JSON number is a double");
    refused("type(args.x) != 'string'", "no quotes");
}
