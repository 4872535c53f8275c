use miette::Diagnostic;
use toolward_policy::Policy;

use crate::{UPSTREAMS, compile, tool};

/// Checks the message, the underlined text and the fix.
#[track_caller]
fn refused(body: &str, message: &str, underlined: &str, help: &str) {
    let text = format!("version: 1 # 策略\n{body}\n");
    let mistake = Policy::compile("policy.yaml", &text, &UPSTREAMS).expect_err(body);
    let label = mistake.labels().expect(body).next().unwrap();
    let found = (
        mistake.to_string(),
        &text[label.offset()..][..label.len()],
        Diagnostic::help(&mistake)
            .map(|help| help.to_string())
            .unwrap_or_default(),
    );
    let right = found.0.starts_with("policy.yaml:")
        && found.0.contains(message)
        && found.1.contains(underlined)
        && found.2.contains(help);
    assert!(right, "{body}\n{found:?}");
}

fn rule(fields: &str) -> String {
    format!("rules:\n  - name: r\n    allow: {{tools: [kb/a]}}\n    {fields}")
}

#[test]
fn a_misspelling_is_underlined_with_the_likely_word() {
    refused("rulez: []", ":2: unknown key `rulez`", "rulez", "`rules`");
    refused(
        &rule("who: {group: [a]}"),
        ":5: unknown key `group`",
        "group",
        "`groups`",
    );
    refused(
        &rule("deny: {tools: [order/a]}"),
        "no upstream `order`",
        "order/a",
        "`orders`",
    );
    refused(
        &rule("deny: {tools: [kb]}"),
        "upstream/name",
        "kb",
        "`kb/*`",
    );
    refused(
        &rule("deny: {asks: [kb/samplng]}"),
        "can't ask",
        "kb/samplng",
        "`sampling`",
    );
    refused(
        "redact: [{name: r, in: [results], detect: [secret]}]",
        "unknown value",
        "secret",
        "`secrets`",
    );
    refused(
        "limits: [{name: l, rate: 1/s, per: [tennant]}]",
        "can't be per",
        "tennant",
        "`tenant`",
    );
}

#[test]
fn a_bad_value_names_the_right_form() {
    refused(
        "limits: [{name: l, rate: 5/week}]",
        "as in `600/min`",
        "5/week",
        "",
    );
    refused(
        "tools: [{match: [kb/a], timeout: 10}]",
        "as in `30s`",
        "10",
        "",
    );
    refused(
        "tools: [{match: [kb/a], max_result: big}]",
        "as in `256KiB`",
        "big",
        "",
    );
    refused("rules: [a{b]", ":2: ", "", "");
    refused(
        "rules:\n  - name:\u{a0}r",
        "expected keys",
        "name",
        "no-break space",
    );
    refused("rules: [@a]", ":2: ", "@", "");
    refused(&rule("who: {percent: 101}"), "0 to 100", "101", "");
    refused(
        &rule("who: {groups: support}"),
        "expected a list",
        "support",
        "[value]",
    );
    refused(&rule("deny: {tools: [*/delete]}"), "alias", "", "quotes");
    refused(&rule("when: !has(args.x)"), "tag", "", "quotes");
}

#[test]
fn a_slip_that_would_allow_more_is_refused() {
    refused(&rule("who:"), ":5: this key has no value", "", "");
    refused(&rule("when:"), ":5: this key has no value", "", "");
    refused(&rule("who: {groups: []}"), ":5: this list is empty", "", "");
    refused(&rule("who: {groups: }"), ":5: ", "", "");
    refused(&rule("allow: {tools: [kb/b]}"), "duplicate", "allow", "");
    refused(
        "tools: [{match: [kb/a], approval: {ttl: 1m}}]",
        "`by` is missing",
        "",
        "",
    );
    refused("rules: []\n---\nrules: []", "document", "", "");
}

#[test]
fn a_condition_that_no_call_could_evaluate_fails_at_load() {
    for (when, message, help) in [
        ("arg.n > 1", "unknown variable `arg`", "`args`"),
        ("caller.group == 1", "no field `group`", "`groups`"),
        ("args.s.startswith('a')", "unknown function", "`startsWith`"),
        ("args.n >", "not valid CEL", ""),
        (
            "args.a && caller.groups == 'x'",
            "compares a list with a string",
            "",
        ),
        ("caller.subject", "true or false", ""),
        ("args.s.matches('(')", "regular expression", "unclosed"),
        ("args.u.hostIn(['https://a.test'])", "no scheme", ""),
        ("now < timestamp('soon')", "timestamp", ""),
    ] {
        refused(&rule(&format!("when: {when}")), message, when, help);
    }
    for long in [
        "(".repeat(5000),
        "!".repeat(5000) + "1",
        "1+".repeat(5000) + "1",
        "args".to_owned() + &".a".repeat(5000) + "+b",
        "true&&".repeat(2000) + "1",
    ] {
        refused(&rule(&format!("when: '{long}'")), "", "", "");
    }
}

#[test]
fn entries_that_only_order_could_settle_are_refused() {
    refused(
        "tools: [{match: [kb/*], set: {a: '1'}}, {match: ['*/b'], set: {a: '2'}}]",
        "another `set`",
        "kb/*",
        "narrow",
    );
    refused(
        "tools: [{match: [kb/*], rename: a}]",
        "exactly one tool",
        "a",
        "",
    );
    refused(
        "tools: [{match: [kb/a], rename: c}, {match: [kb/b], rename: c}]",
        "renamed to this too",
        "c",
        "",
    );
    refused(
        &rule("\n  - {name: r, deny: {tools: [kb/a]}}"),
        "already used on line 3",
        "r",
        "",
    );
}

#[test]
fn a_failing_test_says_which_rules_bore_on_it() {
    let test = |fields: &str| {
        format!(
            "{}\ntests: [{{name: t, caller: {{subject: a}}, {fields}}}]",
            rule("when: args.n < 5")
        )
    };
    refused(
        &test("call: kb/a, args: {n: 9}, expect: allow"),
        "`t` fails: the answer is deny",
        "allow",
        "`args.n < 5` is false",
    );
    refused(
        &test("call: kb/a, args: {n: 1}, expect: allow, rule: q"),
        "`r` decides",
        "q",
        "",
    );
    refused(
        &test("call: kbb/a, expect: deny"),
        "no upstream",
        "kbb/a",
        "`kb`",
    );
}

#[test]
fn an_empty_or_newer_file_is_refused_as_such() {
    for (text, message) in [
        ("", "empty"),
        ("# soon\n", "empty"),
        ("rules: []", "`version` is missing"),
        ("new: 1\nversion: 2", "newer"),
    ] {
        let mistake = Policy::compile("p", text, &[]).unwrap_err().to_string();
        assert!(mistake.contains(message), "{text}: {mistake}");
    }
}

#[test]
fn warnings_name_idle_patterns_and_rules_and_nothing_else() {
    let policy = compile(
        "rules:
  - {name: read, allow: {tools: [fs/read_*, fs/list_dri, kb/unreachable]}}
  - {name: twice, who: {groups: [a]}, allow: {tools: [fs/read_file]}}
  - {name: beaten, allow: {tools: [fs/w*]}}
  - {name: no-writes, deny: {tools: [fs/write_*]}}
  - {name: off, allow: {tools: [fs/list_dir]}, when: 'false && args.a'}
flows: [{name: f, after: [fs/read_file], then: [fs/send], for: 1m}]",
    );
    let offers = ["fs/read_file", "fs/write_file", "fs/list_dir"].map(tool);
    let warnings: Vec<String> = policy
        .warnings(&offers, &["fs"])
        .iter()
        .map(ToString::to_string)
        .collect();
    let expected = [
        "policy.yaml:3: `fs/list_dri` matches none of the tools on offer",
        "policy.yaml:4: the rule `twice` can never matter: `read` already covers all of it",
        "policy.yaml:5: the rule `beaten` can never matter: `no-writes` denies all that it allows",
        "policy.yaml:7: the rule `off` can never matter: its condition is never true",
        "policy.yaml:8: `fs/send` matches none of the tools on offer",
    ];
    assert_eq!(warnings, expected);
}

/// The help of each warning about a rule with this effect and condition.
fn advice(effect: &str, when: &str) -> String {
    let rule = format!(r#"rules: [{{name: r, {effect}: {{tools: [fs/*]}}, when: "{when}"}}]"#);
    let warnings = compile(&rule).warnings(&[], &[]);
    let helps = warnings.iter().filter_map(Diagnostic::help);
    helps.map(|help| help.to_string()).collect()
}

#[test]
fn a_condition_with_a_way_round_it_gets_a_warning_that_names_the_right_form() {
    for (effect, when, help) in [
        ("deny", "args.path.endsWith('.env')", "glob"),
        (
            "deny",
            "args.filePath.lowerAscii().contains('secret')",
            "glob",
        ),
        ("deny", "args['file_path'] == '/etc/passwd'", "glob"),
        ("deny", "args.?path.orValue('') in ['.env']", "glob"),
        ("deny", "args.paths.exists(p, p.matches('env$'))", "glob"),
        (
            "deny",
            "args.strings().exists(s, s.endsWith('.env'))",
            "glob",
        ),
        ("allow", "args.source.startsWith('/srv/')", "under"),
        (
            "allow",
            "args.path.under('/srv') && !args.path.endsWith('.env')",
            "glob",
        ),
        ("allow", "tool.annotations.readOnlyHint", "tool.readOnly"),
        (
            "deny",
            "has(tool.annotations.destructiveHint)",
            "tool.destructive",
        ),
        (
            "allow",
            "args.sql.trim().upperAscii().startsWith('SELECT')",
            "isReadOnlySql",
        ),
        ("deny", "args.query.contains('DROP')", "isReadOnlySql"),
    ] {
        assert!(advice(effect, when).contains(help), "{effect} {when}");
    }
    let approval =
        "tools: [{match: [fs/*], approval: {when: args.path.endsWith('.env'), by: {groups: [a]}}}]";
    let confirm = "tools: [{match: [fs/*], confirm: {when: args.path.endsWith('.env')}}]";
    for entry in [approval, confirm] {
        assert_eq!(compile(entry).warnings(&[], &[]).len(), 1, "{entry}");
    }
}

#[test]
fn a_sound_condition_gets_no_warning() {
    for (effect, when) in [
        ("deny", "args.strings().exists(s, s.glob('**/.env*'))"),
        ("deny", "!args.sql.isReadOnlySql() || tool.destructive"),
        ("deny", "args.path != '/srv/a.txt'"),
        ("deny", "args.path == '' || args.destination == 'Paris'"),
        (
            "deny",
            "args.query.contains('delete') || args.jsonPath.startsWith('$.a')",
        ),
        ("allow", "args.path == '/srv/a.txt'"),
        (
            "allow",
            "args.path.under('/srv') && args.path.endsWith('.md')",
        ),
        ("allow", "tool.annotations.openWorldHint == false"),
    ] {
        assert_eq!(advice(effect, when), "", "{effect} {when}");
    }
}
