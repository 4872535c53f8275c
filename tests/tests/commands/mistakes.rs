use toolward_tests::{Folder, Ran, Setup, Upstream, json};

/// What follows it begins on line 5.
const START: &str = "auth:\n  anonymous: { subject: local }\nupstreams:\n  kb: { command: sh }\n";
const SECRET: &str = "hunter2-hunter2";

fn check(config: &str) -> Ran {
    let folder = Setup::new()
        .env("FROM_ENV", SECRET)
        .env("EMPTY", "")
        .write();
    folder.write("toolward.yaml", config);
    folder.run(&["check"])
}

#[test]
fn a_mistake_shows_its_file_line_place_and_fix() {
    let ran = check(&format!("{START}bounds:\n  reqest: 1MiB\n"));

    assert_eq!(ran.code, Some(1));
    assert!(
        ran.stderr.contains("toolward.yaml:6: unknown key `reqest`"),
        "{}",
        ran.stderr
    );
    assert!(ran.stderr.contains("help: did you mean `request`?"));
    let mut lines = ran
        .stderr
        .lines()
        .skip_while(|line| !line.contains("  reqest:"));
    let column = |line: &str, first| line.chars().position(|c| c == first);
    let (quoted, underline) = (lines.next().unwrap(), lines.next().unwrap());
    assert_eq!(column(quoted, 'r'), column(underline, '─'));
    assert_eq!(underline.matches('─').count(), "reqest".len());
}

#[test]
fn each_wrong_setting_is_refused_with_its_cause() {
    let wrong = [
        ("version: 2\nnew_thing: 1", "version 2 is newer"),
        (
            "store: { redis: 'http://localhost', secret: 0123456789abcdefg }",
            "not a Redis URL",
        ),
        (
            "store: { redis: 'redis://localhost', secret: short }",
            "secret is too short",
        ),
        (
            "telemetry: { otlp: http://localhost, sample: 10% }",
            "not a fraction",
        ),
        ("listen: 8090", "not an address"),
        ("listen: ${NOT_SET_HERE}", "`NOT_SET_HERE` is not set"),
        ("listen: ${env:PORT}", "names no variable or file"),
        ("listen: ${file:nowhere}", "can't read this file"),
        ("allowed_origins: [${FROM_ENV}]", "in quotes"),
        (
            "allowed_origins: ['https://*.example.com']",
            "not an origin",
        ),
        (
            "trusted_proxies: [10.0.0.0/33]",
            "not an address or a network",
        ),
        (
            "public_url: http://localhost/mcp",
            "the gateway adds `/mcp`",
        ),
        ("refusals: inband", "did you mean `in_band`?"),
        ("threads: 0", "not a count"),
        ("bounds: { request: lots }", "not a size"),
        ("bounds: { session_idle: 30 }", "not a length of time"),
        (
            "admin: { listen: '127.0.0.1:8090' }",
            "the same as `listen`",
        ),
        (
            "tls: { cert: policy.yaml, key: policy.yaml }",
            "not in PEM format",
        ),
        ("  kb: { command: sh }", "duplicate"),
        ("  a/b: { command: sh }", "only letters, digits"),
        ("  b: { prefix: b }", "needs either `command` or `url`"),
        (
            "  b: { command: sh, prefix: kb_ }",
            "the same prefix as `kb`",
        ),
        ("  b: { command: sh, identity: jwt }", "`identity: meta`"),
        (
            "  b: { command: sh, headers: { A: b } }",
            "only for an upstream with a `url`",
        ),
        (
            "  b: { command: sh, timeout: 2m, max_time: 1m }",
            "shorter than `timeout`",
        ),
        (
            "  b: { url: 'http://localhost', shared: true }",
            "only for an upstream with a `command`",
        ),
        ("  b: { url: [] }", "this list is empty"),
        ("  b: { url: localhost:80 }", "not an http or https one"),
        (
            "  b: { url: 'http://localhost', client_cert: c.pem }",
            "go together",
        ),
        (
            "  b: { url: 'http://localhost', headers: { A: \"b\\nC: d\" } }",
            "line break",
        ),
        (
            "  b: { url: 'http://localhost', headers: { Mcp-Name: b } }",
            "sets this header itself",
        ),
        (
            "  b: { url: 'http://localhost', forward_headers: [Authorization] }",
            "stops at the gateway",
        ),
    ];
    for (line, cause) in wrong {
        let ran = check(&format!("{START}{line}\n"));
        let says = |text| ran.stderr.contains(text);
        assert!(
            ran.code == Some(1) && says("toolward.yaml:5: ") && says(cause),
            "{line}\n{}",
            ran.stderr
        );
    }
}

#[test]
fn each_unsafe_way_to_sign_in_is_refused() {
    let key = "key: 0123456789abcdef";
    let wrong = [
        (String::new(), "no way to sign in"),
        (
            "auth: { keys: [{ subject: a, key: '${EMPTY}' }] }".into(),
            "this key is empty",
        ),
        (
            "auth: { keys: [{ subject: a, key: 0123456789abcde }] }".into(),
            "shorter than 16",
        ),
        (
            "auth: { keys: [{ subject: a, key: 'sha256:abc' }] }".into(),
            "not a SHA-256 digest",
        ),
        (
            format!("auth: {{ keys: [{{ subject: a, {key} }}, {{ subject: b, {key} }}] }}"),
            "the same key",
        ),
        (
            format!("auth: {{ keys: [{{ subject: a, {key}, expires: 01/02/2030 }}] }}"),
            "not a date",
        ),
        (
            format!("auth: {{ keys: [{{ subject: a, {key}, expires: }}] }}"),
            "has no value",
        ),
        (
            "auth: { anonymous: { subject: a } }\nlisten: 0.0.0.0:0".into(),
            "let in anyone",
        ),
        (
            "auth: { anonymous: { subject: a } }\npublic_url: https://example.com".into(),
            "let in anyone",
        ),
    ];
    for (config, cause) in wrong {
        let ran = check(&format!("upstreams: {{}}\n{config}\n"));
        assert!(
            ran.code == Some(1) && ran.stderr.contains(cause),
            "{config}\n{}",
            ran.stderr
        );
    }
}

#[test]
fn no_mistake_prints_a_secret_in_its_message_or_in_the_lines_it_quotes() {
    let wrong = [
        "  b: { command: sh, env: { A: SECRET }, tmeout: 1s }",
        "  b: { command: sh, evn: { A: 'SECRET' } }",
        "  b: { command: sh, env: SECRET }",
        "  b: { command: sh, env: { A=SECRET } }",
        "  b: { command: sh, args: [--token, SECRET], idle: soon }",
        "  b: { command: sh, idle: '${FROM_ENV}' }",
        "  b: { command: sh, env: { A: \"SECRET } }",
        "  b: { command: sh, env: { A: *SECRET } }",
        "  b: { command: sh, env: { A: !SECRET } }",
        "  b: { command: sh, env: { A: '${SECRET' } }",
        "  b: { command: sh, env: { A: '${B:?SECRET}' } }",
        "  b: { command: sh, env: { A: '${B:-SECRET}' }, idle: soon }",
        "  b: { url: 'https://me:SECRET@localhost' }",
        "  b: { url: 'localhost/?key=SECRET' }",
        "  b: { url: 'http://localhost', oauth: { client_id: a, client_secret:SECRET } }",
        "  b: { url: 'http://localhost', oauth: { client_id: a, SECRET } }",
        "  b:\n    env:\n      A: |\n        SECRET\n    comand: sh",
        "  b:\n    env:\n      A: SECRET\n   command: sh",
        "  b:\n    env:\n      A: Bearer: SECRET",
        "  b:\r\n    # was 密码 SECRET\r\n    comand: sh # or SECRET",
        "approvals: { webhook: SECRET }",
        "store: { secret: SECRET }",
    ];
    for config in wrong {
        let ran = check(&format!("{START}{}\n", config.replace("SECRET", SECRET)));
        assert!(
            ran.code == Some(1) && ran.stderr.contains('│'),
            "{config}\n{}",
            ran.stderr
        );
        assert!(!ran.stderr.contains("hunter2"), "{config}\n{}", ran.stderr);
    }
    for keys in [
        "- { subject: a, key: SECRET }",
        "- SECRET",
        "SECRET-SECRET: a",
        "SECRET",
    ] {
        let folder = Setup::new()
            .file("keys.yaml", keys.replace("SECRET", SECRET))
            .write();
        let ran = folder.run(&["check"]);
        assert!(
            ran.stderr.contains("keys.yaml:1: ") && !ran.stderr.contains("hunter2"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn what_a_variable_or_a_file_holds_is_one_value_and_is_not_filled_in_again() {
    let awkward = "a\", X-Added: \"b\" } # ${HOME}";
    let orders = Upstream::modern().tools(["search"]);
    let headers =
        json!({ "X-Env": "<${AWKWARD}>", "X-File": "${file:token}", "X-Plain": "$${HOME}" });
    let gateway = Setup::new()
        .upstream("orders", &orders)
        .set("upstreams.orders.headers", headers)
        .set("listen", "127.0.0.1:${PORT}")
        .env("PORT", "0")
        .env("AWKWARD", awkward)
        .file("token", "\u{feff}from a file\r\n")
        .start();

    gateway
        .modern("alice")
        .call("orders_search", json!({}))
        .text();

    let sent = &orders.calls()[0].headers;
    assert_eq!(sent.get("X-Env"), Some(&*format!("<{awkward}>")));
    assert_eq!(sent.get("X-File"), Some("from a file"));
    assert_eq!(sent.get("X-Plain"), Some("${HOME}"));
    assert_eq!(sent.get("X-Added"), None);
}

#[test]
fn a_byte_order_mark_and_crlf_load_and_utf_16_is_named() {
    check(&format!("\u{feff}{}", START.replace('\n', "\r\n"))).ok();

    let folder = Folder::default();
    folder.write(
        "toolward.yaml",
        START
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert!(folder.run(&["check"]).stderr.contains("save it as UTF-8"));
}

#[test]
fn check_runs_the_policys_tests_and_can_answer_in_json() {
    let failing =
        "version: 1\ntests:\n  - { name: t, caller: { subject: a }, call: kb/x, expect: allow }";
    let ran = Setup::new()
        .set("upstreams.kb.command", "sh")
        .policy(failing)
        .write()
        .run(&["check", "--json"]);
    assert_eq!((ran.code, &ran.json()["ok"]), (Some(1), &json!(false)));
    assert!(
        ran.json()["error"]
            .as_str()
            .unwrap()
            .starts_with("policy.yaml:3: "),
        "{ran:?}"
    );
}

#[test]
fn check_warns_of_a_command_that_is_not_installed() {
    let ran = Setup::new()
        .set("upstreams.kb.command", "no-such-program")
        .write()
        .run(&["check"]);
    assert!(ran.ok().starts_with("ok: 1 upstream, 3 keys"));
    assert!(
        ran.stderr.contains("the `command` of `kb` was not found"),
        "{ran:?}"
    );
}

#[test]
fn check_online_warns_of_patterns_that_match_nothing_and_fails_for_a_dead_upstream() {
    let orders = Upstream::legacy().tools(["search"]);
    let policy =
        "version: 1\nrules:\n  - { name: r, allow: { tools: [orders/search, orders/serch] } }";
    let setup = || Setup::new().upstream("orders", &orders).policy(policy);

    let report = setup().write().run(&["check", "--online", "--json"]).json();
    let [warning] = report["warnings"].as_array().unwrap().as_slice() else {
        panic!("{report}")
    };
    assert!(
        warning.as_str().unwrap().contains("orders/serch"),
        "{report}"
    );
    assert_eq!(report["ok"], true);

    let ran = setup()
        .set("upstreams.gone.command", "false")
        .write()
        .run(&["check", "--online"]);
    assert!(
        ran.code == Some(1) && ran.stderr.contains("`gone` did not answer"),
        "{ran:?}"
    );
}

#[test]
fn check_online_warns_of_a_rule_that_can_never_matter_given_what_is_offered() {
    let orders = Upstream::legacy().tools(["delete_all"]);
    let policy = "version: 1\nrules:\n  - { name: wide, allow: { tools: [orders/*] } }\n  \
                  - { name: no, deny: { tools: [orders/delete_*] } }";
    let folder = Setup::new()
        .upstream("orders", &orders)
        .policy(policy)
        .write();
    let warning = "policy.yaml:3: the rule `wide` can never matter: `no` denies all that it allows";

    assert_eq!(folder.run(&["check"]).stderr, "");
    let ran = folder.run(&["check", "--online"]);
    assert!(
        ran.code == Some(0) && ran.stderr.contains(warning),
        "{ran:?}"
    );
}

#[test]
fn every_missing_variable_is_named_at_once_with_its_places() {
    let more = "  a: { url: '${HOST_A}/mcp', headers: { X: '${BOTH} $${PLAIN} ${UNSET:-x}' } }\n  \
                # ${COMMENT}\n  \
                b: { command: sh, args: [1, true, '${BOTH}${UNSET:-${INNER}}${optional:UNSET}'] }\n";
    let folder = Setup::new().write();
    folder.write("toolward.yaml", format!("{START}{more}"));
    folder.write("keys.yaml", "- { subject: a, key: '${A_KEY}' }");

    for command in ["check", "serve"] {
        let ran = folder.run(&[command]);
        let expected = "missing: `A_KEY` is not set (keys.yaml:1); \
                        `BOTH` is not set (toolward.yaml:5, toolward.yaml:7); \
                        `HOST_A` is not set (toolward.yaml:5); `INNER` is not set (toolward.yaml:7)\n";
        assert!(
            ran.code == Some(1) && ran.stderr.contains(expected),
            "{ran:?}"
        );
    }
}
