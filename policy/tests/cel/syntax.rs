use crate::{NO, YES, gives, refused};

#[test]
fn a_function_is_called_only_in_the_form_that_cel_has() {
    refused("contains(args.x, 'a')", "`value.contains(…)`");
    refused("all(args.x, n, n > 0)", "`value.all(…)`");
    refused("args.x.has()", "not called with these operands");
    refused("has(args)", "takes a field");
    gives(
        "matches(args.x, 'a') && args.x.size() == size(args.x)",
        &[(r#""a""#, YES)],
    );
}

#[test]
fn an_object_with_a_repeated_key_has_no_value() {
    refused("{'a': 1, 'a': 2}", "the same key twice");
    gives(
        "size({'a': 1, args.x: 2})",
        &[(r#""a""#, None), (r#""b""#, Some("2"))],
    );
}

#[test]
fn a_list_with_an_item_that_fails_has_no_members() {
    gives(
        "'a' in ['a', args.x.y]",
        &[("{}", None), (r#"{"y":"b"}"#, YES)],
    );
    gives("args.x in ['a', 'b']", &[(r#""b""#, YES), (r#""c""#, NO)]);
}

#[test]
fn an_operator_of_another_language_is_refused_with_the_one_that_cel_has() {
    for (expression, words) in [
        ("args.a and not args.b", "write `&&` for `and`"),
        ("args.a AND args.b", "`||` for or, `!` for not, and `==`"),
        ("args.?a.or(args.?b).value() or args.c", "`||` for `or`"),
        ("args.a && not args.b", "`!` for `not`"),
        ("args.a && not (args.b)", "`!` for `not`"),
        ("args.a not in [1]", "`!` for `not`"),
        (r"args.a >= 'x\' and' && r'\' = args.b", "`==` for `=`"),
        ("args.a <> 1", "`!=` for `<>`"),
        ("args.a & args.b", "`&&` for `&`"),
        ("args.or == 'a and b = c' &&", "at column"),
    ] {
        refused(expression, words);
    }
}
