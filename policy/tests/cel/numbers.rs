use toolward_policy::Caller;

use crate::{NO, YES, call, gives, load, refused};

#[test]
fn a_json_number_is_a_double() {
    gives("args.x / 100.0 <= 5", &[("599", NO), ("500", YES)]);
    gives(
        "double(args.x[0]) / args.x[1]",
        &[("[7,2]", Some("3.5")), ("[7,0]", None)],
    );
    gives(
        "int(args.x) / 100",
        &[("599", Some("5")), ("-599.5", Some("-5"))],
    );
    gives(
        "args.x[0] * args.x[1]",
        &[("[3,4]", Some("12")), ("[3,0.5]", Some("1.5"))],
    );
    gives(
        "-args.x",
        &[("3", Some("-3")), ("0.5", Some("-0.5")), (r#""3""#, None)],
    );
}

#[test]
fn arithmetic_that_mixes_types_is_refused_at_load_with_the_change_to_make() {
    for (expression, change) in [
        ("args.cents / 100 <= 5", "write `100.0` for `100`"),
        ("1 + args.n", "write `1.0` for `1`"),
        ("args['a'][0].b * -2", "write `-2.0` for `-2`"),
        ("(args.a + args.b) * 2", "`2.0`"),
        ("-args.a - 2", "`2.0`"),
        ("double(args.a) * 2", "`2.0`"),
        ("tool.annotations.cost * 2", "`2.0`"),
        ("args.l.all(item, item.price * 2 < 9)", "`2.0`"),
        ("args.l.filter(n, n > 0).map(n, [n])[0][0] + 2", "`2.0`"),
        ("(args.l + [1.0]).exists(n, n + 2 > 0)", "`2.0`"),
        ("[2, 3].exists(n, n * args.a > 9)", "`2.0`"),
        ("{'a': 2}[args.k] * args.n", "`2.0`"),
        ("(has(args.n) ? args.n : 1) * args.price", "`1.0`"),
        ("size(args.l) * args.price", "wrap the int in `double()`"),
        ("now.getHours() + args.hours", "wrap the int in `double()`"),
        ("int(args.a) * 0.5", "wrap the int in `double()`"),
        ("args.n % 2 == 0", "`int(args.n) % 2`"),
        ("args.a % args.b", "`int(args.n) % 2`"),
        ("args.a / args.b", "`double(a) / b`"),
        ("args.n + 1u", "drop the `u`"),
        ("1 + 0.5", "write `2.0` for `2`"),
        ("1 + 1u", "can't mix"),
        ("7.5 % 2.0", "`int()`"),
        ("-(3u)", "no negative"),
    ] {
        refused(expression, change);
    }
}

#[test]
fn what_only_looks_like_mixed_arithmetic_loads() {
    gives("args.x + [4]", &[("[1]", Some("[1,4]"))]);
    gives("size(args.x + args.x) + 1", &[(r#""ab""#, Some("5"))]);
    gives(
        "{'a': 1}.map(key, key + args.x)",
        &[(r#""b""#, Some(r#"["ab"]"#))],
    );
    gives(
        "args.x.all(a, [1, 2].exists(b, a * 2.0 > b))",
        &[("[1]", YES)],
    );
    gives("[1].map(args, args + 1)", &[("0", Some("[2]"))]);
}

#[test]
fn integers_overflow_at_64_bits() {
    let (max, min) = (r#""9223372036854775807""#, r#""-9223372036854775808""#);
    gives(
        "int(args.x) + 1",
        &[(max, None), (min, Some("-9223372036854775807"))],
    );
    for expression in [
        "-int(args.x)",
        "int(args.x) * 2",
        "int(args.x) / -1",
        "int(args.x) % -1",
    ] {
        gives(expression, &[(min, None)]);
    }
    gives("1u - 2u", &[("0", None)]);
    gives("18446744073709551615u + 1u", &[("0", None)]);
    gives("int(9223372036854775808u)", &[("0", None)]);
    gives(
        "string(18446744073709551615u)",
        &[("0", Some(r#""18446744073709551615""#))],
    );
}

#[test]
fn a_long_number_has_no_answer_where_its_last_digits_would_decide() {
    let (id, next) = ("1234567890123456789", "1234567890123456790");
    gives("string(args.x)", &[("0.12345678901234567891", None)]);
    gives(
        "args.x == 1234567890123456789",
        &[(id, YES), (next, None), ("7", NO)],
    );
    gives(
        "int(args.x)",
        &[(id, None), ("9007199254740992", Some("9007199254740992"))],
    );
    gives(
        "args.x[0] - args.x[1] > 0",
        &[(&format!("[{next},{id}]"), None)],
    );
    gives(
        "int(args.x) < 9223372036854775808.0",
        &[(r#""9223372036854775807""#, None)],
    );
    gives(
        "int(args.x) < 9223372036854775807",
        &[(r#""9223372036854775806""#, YES)],
    );
}

#[test]
fn a_whole_double_is_an_index() {
    gives(
        "['a', 'b'][args.x]",
        &[("1", Some(r#""b""#)), ("0.5", None), ("-1", None)],
    );
    gives("['a', 'b'][args.x - 1.0]", &[("1", Some(r#""a""#))]);
}

#[test]
fn text_converts_to_a_number_only_if_all_of_it_is_one() {
    for text in [
        r#"" 1""#,
        r#""1 ""#,
        r#""1x""#,
        r#""1_0""#,
        r#""١""#,
        r#""""#,
        r#""1e999""#,
    ] {
        gives("int(args.x)", &[(text, None)]);
        gives("double(args.x) > 0", &[(text, None)]);
    }
    gives(
        "int(args.x)",
        &[
            (r#""-12""#, Some("-12")),
            (r#""1.0""#, None),
            ("1e19", None),
        ],
    );
    gives("double(args.x)", &[(r#""-1.5e1""#, Some("-15"))]);
}

#[test]
fn a_number_in_a_stored_key_keeps_its_text() {
    for (expression, number, text) in [
        ("args.x", "7.0", "7"),
        ("args.x", "-0.0", "0"),
        ("args.x", "2.50", "2.5"),
        ("args.x", "1e21", "1000000000000000000000"),
        ("args.x", "1234567890123456789", "1234567890123456789"),
        ("[args.x, 1]", "7e0", "[7,1]"),
        (
            "args.x + args.x",
            "1234567890123456789",
            "2469135780246913578",
        ),
        ("args.x + 1.0", "7", "8"),
        ("string(args.x)", "1000000", "1000000"),
        (
            "string(args.x)",
            "1234567890123456789",
            "1234567890123456789",
        ),
        (
            "string(args.x)",
            "12345678901234567891",
            "12345678901234567891",
        ),
        ("int(args.x) / 100", "599", "5"),
    ] {
        let (caller, arguments) = (Caller::default(), format!(r#"{{"x":{number}}}"#));
        let policy = load(expression).unwrap();
        let key = policy.limits()[0]
            .keys(&caller, Some(&call(&caller, &arguments)), None)
            .collect::<String>();
        assert_eq!(key, format!("{}:{text}", text.len()), "{expression}");
    }
}
