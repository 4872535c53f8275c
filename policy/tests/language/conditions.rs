use toolward_policy::{Caller, Case, Claims, Evidence, Forecast, Outcome, Policy, Request};

use crate::{compile, outcome, request, sam, tool};

/// A condition's value, inferred from an allow and a deny that use it. `None`: evaluation fails,
/// and both rules refuse.
fn truth_for(caller: &Caller, when: &str, arguments: &str) -> Option<bool> {
    let when = serde_json::json!(when);
    let policy = compile(&format!(
        "rules:
  - {{name: a, allow: {{tools: [kb/if]}}, when: {when}}}
  - {{name: b, allow: {{tools: [kb/unless]}}}}
  - {{name: c, deny: {{tools: [kb/unless]}}, when: {when}}}"
    ));
    match ["kb/if", "kb/unless"]
        .map(|path| outcome(&policy, caller, path, arguments) == Outcome::Allow)
    {
        [true, true] => panic!("{when} failed open"),
        [false, false] => None,
        [holds, _] => Some(holds),
    }
}

fn check(when: &str, cases: &[(&str, Option<bool>)]) {
    for (value, expected) in cases {
        assert_eq!(
            truth_for(&sam(), when, &format!(r#"{{"x":{value}}}"#)),
            *expected,
            "{when} with {value:.200}"
        );
    }
}

const YES: Option<bool> = Some(true);
const NO: Option<bool> = Some(false);

#[test]
fn numbers_compare_by_value_however_they_are_written() {
    let huge = "9".repeat(400);
    check(
        "args.x > 500",
        &[
            ("500", NO),
            ("500.0", NO),
            ("5e2", NO),
            ("500.01", YES),
            ("18446744073709551616", YES),
            (&huge, YES),
            ("1e999", YES),
            ("-1e999", NO),
        ],
    );
    check(
        "args.x > 500",
        &[
            ("500.00000000000000000001", None),
            (r#""900""#, None),
            ("null", None),
            ("[900]", None),
        ],
    );
    check(
        "args.x > 9007199254740992",
        &[("9007199254740993", None), ("9007199254740992", NO)],
    );
    check("args.x > 9007199254740992.0", &[("9007199254740993", None)]);
    check(
        "args.x in [0.1, 2]",
        &[("0.10", YES), ("2.0", YES), ("3", NO)],
    );
    check(
        "args.x * 3.0 >= 7.5",
        &[("2.5", YES), ("2", NO), ("1e308", None)],
    );
    check(
        "10 / int(args.x) == 3",
        &[("3", YES), ("3.0", YES), ("0", None)],
    );
    check("-args.x < 0", &[("1", YES), ("-0.0", NO)]);
}

#[test]
fn a_value_that_a_server_might_coerce_fails_closed() {
    check(
        "args.x == true",
        &[
            ("true", YES),
            ("false", NO),
            (r#""true""#, None),
            ("1", None),
            ("null", NO),
        ],
    );
    check(
        r#"args.x != "main""#,
        &[
            (r#""m\u0061in""#, NO),
            (r#"["main"]"#, None),
            (r#""\ud800""#, YES),
        ],
    );
    check(
        "has(args.x.force)",
        &[
            ("{}", NO),
            (r#"{"force":0}"#, YES),
            (r#"{"Force":true}"#, None),
            ("1", None),
        ],
    );
    check("args.x.task == 1", &[(r#"{"task":1,"taſK":2}"#, None)]);
}

#[test]
fn one_side_of_and_or_settles_it_despite_the_other() {
    check("args.missing || args.x", &[("true", YES), ("false", None)]);
    check("args.missing && args.x", &[("false", NO), ("true", None)]);
    check(
        "args.x.all(n, n < 5)",
        &[("[]", YES), (r#"["a",9]"#, NO), (r#"["a",1]"#, None)],
    );
}

#[test]
fn no_argument_equals_the_tenant_of_a_caller_who_has_none() {
    let nobody = Caller {
        tenant: None,
        ..sam()
    };
    let own = r#"args.ids.all(id, id in ["public", caller.tenant])"#;
    assert_eq!(truth_for(&nobody, own, r#"{"ids":["public"]}"#), YES);
    for ids in ["null", r#""""#, r#""acme""#] {
        assert_eq!(
            truth_for(&nobody, own, &format!(r#"{{"ids":[{ids}]}}"#)),
            NO
        );
    }
    assert_eq!(
        truth_for(&nobody, "caller.tenant == null && !has(caller.tenant)", ""),
        YES
    );
}

#[test]
fn the_standard_functions_work() {
    for when in [
        r#"size(args.s) == 5 && args.s.trim().lowerAscii().split("é")[0] == "h""#,
        r#"args.s.contains("é") && args.s.startsWith(" H") && args.s.endsWith("! ") && args.s.matches("^ H")"#,
        "args.l.map(n, n * 2.0).filter(n, n > 2) == [4, 6] && args.l.exists_one(n, n == 2)",
        r#"args.exists(key, key == "l") && "l" in args && {"a": 1}["a"] == 1 && args.l + [4] != args.l"#,
        r#"double(int("7")) + double("0.5") == 7.5 && string(7) + "!" == "7!" && (true ? 1 : 2) % 2 == 1"#,
        r#"now.getHours() == 9 && now.getHours("Asia/Shanghai") == 17 && now.getDayOfWeek() == 2"#,
        r#"now - timestamp("2030-01-01T00:00:00Z") > duration("8h")"#,
        r#"tool.upstream == "kb" && tool.name != "" && "support" in caller.groups"#,
    ] {
        assert_eq!(
            truth_for(&sam(), when, r#"{"s":" Hé! ","l":[1,2,3]}"#),
            YES,
            "{when}"
        );
    }
}

#[test]
fn conversions_of_wild_values_fail_without_a_panic() {
    let wild = [
        r#""99999999999999999999999h""#,
        r#""9223372036854775807s9223372036854775807s""#,
        r#""é""#,
        r#""""#,
        "1e300",
        "[]",
    ];
    for when in [
        "now + duration(args.x) < now",
        "timestamp(args.x) > now",
        "int(args.x) < 0",
        "now.getHours(args.x) > 99",
    ] {
        for value in wild {
            assert_ne!(
                truth_for(&sam(), when, &format!(r#"{{"x":{value}}}"#)),
                YES,
                "{when} with {value}"
            );
        }
    }
    check("double(args.x) > 1", &[(r#""NaN""#, None)]);
}

#[test]
fn a_path_is_under_a_folder_only_if_nobody_could_read_it_otherwise() {
    let cases = [
        ("/srv/data", YES),
        ("/srv/data/a/b.txt", YES),
        ("//srv/./data//a..b", YES),
        ("/srv/database", NO),
        ("/srv", NO),
        ("/etc/srv/data", NO),
        ("/srv/data/../x", None),
        ("/srv/data/%2E%2e/x", None),
        ("/srv/data/..\\x", None),
        ("/SRV/Data/x", None),
        ("/ſrv/data/x", None),
        ("/srv/%64ata/x", None),
        ("/srv/data./x", None),
        ("/srv/data;a/x", None),
        ("/srv/data::$INDEX_ALLOCATION/x", None),
        ("/srv/data/..;/x", None),
        ("/srv/data/..%20/x", None),
        ("/srv/data/..a/100%/b;c.", YES),
        ("data/x", None),
        ("~/x", None),
        ("", None),
        ("/srv/data/a\0", None),
        ("file:///srv/data/a", None),
    ];
    for (path, expected) in cases {
        check(
            r#"args.x.under("/srv/data/")"#,
            &[(&serde_json::json!(path).to_string(), expected)],
        );
    }
    check(
        r#"args.x.under(["docs", "src"])"#,
        &[
            (r#""src/a.rs""#, YES),
            (r#""ci/a""#, NO),
            (r#""/docs/a""#, None),
        ],
    );
    check(
        r#"args.x.under("C:/data")"#,
        &[(r#""C:\\data\\a""#, YES), (r#""C:\\data\\..\\a""#, None)],
    );
}

#[test]
fn a_host_is_in_a_list_only_if_every_parser_would_agree() {
    let cases = [
        ("https://example.com/a?b", YES),
        ("HTTP://EXAMPLE.com.:8080", YES),
        ("https://a.b.cdn.test/", YES),
        ("http://0xc0000201/", YES),
        ("http://[::ffff:192.0.2.1]/", YES),
        ("https://example.com.evil.test/", NO),
        ("https://notexample.com/", NO),
        ("https://cdn.test/", NO),
        ("https://xcdn.test/", NO),
        ("https://evil.test/#@example.com", NO),
        ("https://example.com@evil.test/", None),
        ("https://example.com\\@evil.test/", None),
        ("https://exam\tple.com/", None),
        ("https:example.com", None),
        ("example.com", None),
        ("file://example.com/a", None),
    ];
    for (url, expected) in cases {
        check(
            r#"args.x.hostIn(["example.com", "*.cdn.test", "192.0.2.1"])"#,
            &[(&serde_json::json!(url).to_string(), expected)],
        );
    }
}

#[test]
fn a_condition_that_costs_too_much_fails_closed() {
    let list = |len: usize| format!("{:?}", (0..len).collect::<Vec<_>>());
    check(
        "args.x.all(a, args.x.all(b, args.x.all(c, c >= 0)))",
        &[(&list(10), YES), (&list(5000), None)],
    );
    check(
        "size(args.x) > 0",
        &[
            (&list(260_000), None),
            (&format!("{}{}", "[".repeat(9999), "]".repeat(9999)), None),
        ],
    );
}

#[test]
fn a_huge_key_is_not_read_again_at_each_step() {
    let (key, items) = ("k".repeat(2_000_000), "0,".repeat(100_000));
    check(
        "args.x.items.all(item, !has(args.x.force))",
        &[(&format!(r#"{{"{key}":1,"items":[{items}0]}}"#), YES)],
    );
}

#[test]
fn a_chain_of_operators_that_would_overflow_the_stack_is_refused_at_load() {
    let chain = |link: &str, links| format!("args.x{} != null", link.repeat(links));
    check(&chain(" + 1.0", 25), &[("1", YES)]);
    for link in ["+1.0", ".a", "[0]", "==1"] {
        let rule = format!(
            "{{name: r, allow: {{tools: [kb/a]}}, when: '{}'}}",
            chain(link, 4000)
        );
        let refused = Policy::compile("p", &format!("{{version: 1, rules: [{rule}]}}"), &["kb"]);
        assert!(refused.is_err(), "{link}");
    }
}

#[test]
fn a_recorded_call_is_unknown_where_annotations_decide() {
    let policy =
        compile("rules: [{name: r, allow: {tools: [kb/a]}, when: tool.annotations.readOnlyHint}]");
    let forecast = policy.forecast(&Case {
        caller: &sam(),
        target: tool("kb/a"),
        arguments: Evidence::Redacted("{}"),
        definition: None,
        now: Some(std::time::SystemTime::UNIX_EPOCH),
        marks: &[],
    });
    assert_eq!(forecast.outcome, Outcome::Unknown);
}

#[test]
fn a_recorded_call_is_unknown_only_where_redaction_hid_what_decides() {
    let policy = compile(
        "rules: [{name: r, allow: {tools: [kb/a]}, when: 'args.n < 5 && args.token != \"x\"'}]",
    );
    let forecast = |arguments| {
        policy
            .forecast(&Case {
                caller: &sam(),
                target: tool("kb/a"),
                arguments,
                definition: None,
                now: None,
                marks: &[],
            })
            .outcome
    };
    assert_eq!(
        forecast(Evidence::Redacted(r#"{"n":1,"token":"[REDACTED:secret]"}"#)),
        Outcome::Unknown
    );
    assert_eq!(
        forecast(Evidence::Redacted(r#"{"n":9,"token":"[REDACTED:secret]"}"#)),
        Outcome::Deny
    );
    assert_eq!(
        forecast(Evidence::Redacted(
            r#"{"n":1,"token":"y","z":"[REDACTED:secret]"}"#
        )),
        Outcome::Allow
    );
    assert_eq!(forecast(Evidence::Missing), Outcome::Unknown);
}

#[test]
fn a_deny_on_every_string_finds_a_path_in_any_argument_and_passes_contents() {
    let when = r#"args.strings().exists(s, s.glob("**/.env*"))"#;
    let content = serde_json::json!("printf(\"%d%%\\n\"); // not ../.env\n".repeat(32_000));
    for (arguments, expected) in [
        (r#"{"path":"/p/.env/."}"#, YES),
        (r#"{"paths":["/p/a","/p/.env/"]}"#, YES),
        (r#"{"source":"/p/.env","destination":"/p/a"}"#, YES),
        (r#"{"files":{"/p/.env":{"content":"A=1"}}}"#, YES),
        (r#"{"path":"/p/.ENV"}"#, None),
        (&format!(r#"{{"path":"/p/a.c","content":{content}}}"#), NO),
    ] {
        assert_eq!(
            truth_for(&sam(), when, arguments),
            expected,
            "{arguments:.80}"
        );
    }
}

#[test]
fn a_tool_is_destructive_unless_it_plainly_says_otherwise() {
    let policy = compile(
        "rules:
  - {name: a, allow: {tools: [kb/read]}, when: tool.readOnly}
  - {name: b, allow: {tools: [kb/destroy]}, when: tool.destructive}",
    );
    for (annotations, expected) in [
        ("null", [false, true]),
        ("{}", [false, true]),
        (r#"["readOnlyHint",true]"#, [false, true]),
        (r#"{ "readOnlyHint" : true }"#, [true, false]),
        (
            r#"{"readOnlyHint":true,"destructiveHint":true}"#,
            [true, false],
        ),
        (r#"{"destructiveHint":false}"#, [false, false]),
        (
            r#"{"readOnlyHint":"true","destructiveHint":0}"#,
            [false, true],
        ),
        (
            r#"{"readOnlyHint":true,"ReadOnlyHint":false}"#,
            [false, true],
        ),
    ] {
        let (caller, definition) = (
            sam(),
            format!(r#"{{"name":"a","annotations":{annotations}}}"#),
        );
        let holds = ["kb/read", "kb/destroy"].map(|path| {
            let request = Request {
                definition: Some(&definition),
                ..request(&caller, tool(path), "{}")
            };
            Forecast::from(policy.decide(&request)).outcome == Outcome::Allow
        });
        assert_eq!(holds, expected, "{annotations}");
    }
}

fn with_claims(claims: Claims) -> Caller {
    Caller { claims, ..sam() }
}

#[test]
fn a_condition_reads_claims_and_fails_closed_where_they_are_too_large() {
    let of = |object: serde_json::Value| with_claims(Claims::of(object.as_object().unwrap()));
    let small = of(serde_json::json!({"level": 3, "https://a.test/org": {"roles": ["x"]}}));
    let reads = r#"caller.claims.level > 2 && "x" in caller.claims["https://a.test/org"].roles"#;
    assert_eq!(truth_for(&small, reads, "{}"), YES);
    assert_eq!(truth_for(&sam(), reads, "{}"), None);

    let large = of(serde_json::json!({"level": 3, "photo": "a".repeat(40_000)}));
    for (caller, expected) in [(small, YES), (sam(), NO), (large, None)] {
        assert_eq!(
            truth_for(&caller, "has(caller.claims.level)", "{}"),
            expected
        );
    }
}

#[test]
fn a_recorded_call_is_unknown_where_claims_hints_or_masked_strings_decide() {
    for (when, expected) in [
        ("has(caller.claims.level)", Outcome::Unknown),
        ("tool.readOnly", Outcome::Unknown),
        ("args.strings().all(s, s != 'x')", Outcome::Unknown),
        ("args.?key.orValue('') != 'x'", Outcome::Unknown),
        ("type(args.key) == string", Outcome::Unknown),
        ("args.?key.hasValue()", Outcome::Allow),
    ] {
        let policy = compile(&format!(
            r#"rules: [{{name: r, allow: {{tools: [kb/a]}}, when: "{when}"}}]"#
        ));
        let forecast = policy.forecast(&Case {
            caller: &with_claims(Claims::Unknown),
            target: tool("kb/a"),
            arguments: Evidence::Redacted(r#"{"key":"[REDACTED:secret]"}"#),
            definition: None,
            now: Some(std::time::SystemTime::UNIX_EPOCH),
            marks: &[],
        });
        assert_eq!(forecast.outcome, expected, "{when}");
    }
}

#[test]
fn an_argument_can_be_left_out_of_a_search_of_every_string() {
    let when = r#"args.exists(k, !(k in ["content", "edits", "excludePatterns"])
        && args[k].strings().exists(s, s.glob(["**/.env*", "**/*.{pem,key}"])))"#;
    for (arguments, expected) in [
        (r#"{"path":"a","content":".env"}"#, NO),
        (r#"{"path":"a","edits":[{"newText":"x = row.key"}]}"#, NO),
        (r#"{"pattern":"*.md","excludePatterns":["*.pem"]}"#, NO),
        (r#"{"path":".env","content":"a"}"#, YES),
        (r#"{"path":"a.key","edits":[]}"#, YES),
        (r#"{"pattern":"**/*.pem"}"#, YES),
    ] {
        assert_eq!(truth_for(&sam(), when, arguments), expected, "{arguments}");
    }
}
