//! The operator learns why a child ended, and clients don't.

use toolward_tests::{Gateway, Setup, Upstream, Value, json, wait_for};

use crate::rig::{assert_unavailable, each};

fn running(script: &str) -> Setup {
    let child = json!({ "command": "sh", "args": ["-c", script, "sh"] });
    Setup::new().set("upstreams.up", child)
}

fn checked(setup: Setup) -> String {
    let ran = setup.write().run(&["check", "--online", "--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    report["error"].as_str().unwrap().to_owned()
}

fn shown(gateway: &Gateway) -> Value {
    gateway.admin("GET", "/api/mcp/upstreams").send().json()["upstreams"][0].take()
}

#[test]
fn check_and_the_api_give_the_exit_status_and_the_last_error_line() {
    let node = r"Error: Cannot find module x\nRequire stack:\n- /srv/a.js\n    at load (a.js:1) {\n  code: 1\n}\n\nNode.js v24.1.0\n";
    let npm = r"npm error code E404\nnpm error 404 Not Found - GET x\nnpm error 404 Note that\nnpm error A complete log\n";
    let pydantic = r"Traceback:\n  File x\nValidationError: 2 validation errors for Settings\napi_key\n  Field required [type=missing, input_value={}]\n    For further information visit x\nurl\n  Field required [type=missing]\n    For further information visit x\n";
    let go = r"panic: missing config\n\ngoroutine 1 [running]:\nmain.main()\n\t/srv/main.go:5 +0x25\nexit status 2\n";
    let cases = [
        (
            format!("printf '{pydantic}' >&2; exit 1"),
            "ended with exit status 1: ValidationError: 2 validation errors for Settings; api_key: Field required; url: Field required",
        ),
        (
            format!("printf '{go}' >&2; exit 1"),
            "ended with exit status 1: panic: missing config",
        ),
        (
            r"printf 'docker: No daemon.\nSee docker run --help.\n' >&2; exit 125".into(),
            "ended with exit status 125: docker: No daemon.",
        ),
        (
            "echo early >&2; echo 'No licence' >&2; exit 3".to_owned(),
            "ended with exit status 3: No licence",
        ),
        (
            "printf 'no line end' >&2; exit 0".into(),
            "ended with exit status 0: no line end",
        ),
        (
            "echo 'Usage: server DIR'; exit 2".into(),
            "ended with exit status 2: Usage: server DIR",
        ),
        (
            "read _; kill -9 $$".into(),
            "was killed by signal 9 (SIGKILL)",
        ),
        (
            "seq 5000 >&2; exit 1".into(),
            "ended with exit status 1: 5000",
        ),
        (
            "tail -f /dev/null & echo left >&2; exit 4".into(),
            "ended with exit status 4: left",
        ),
        (
            r"printf '\033[31m<b>red\033[0m\033[2J\n' >&2; exit 1".into(),
            r"ended with exit status 1: <b>red\u001b[2J",
        ),
        (
            format!("printf '{node}' >&2; exit 1"),
            "ended with exit status 1: Error: Cannot find module x",
        ),
        (
            format!("printf '{npm}' >&2; exit 1"),
            "ended with exit status 1: npm error 404 Not Found - GET x",
        ),
    ];
    each(cases, |(script, expected)| {
        let expected = format!("the child {expected}");
        assert_eq!(
            checked(running(&script)),
            format!("`up` did not answer: {expected}")
        );

        let gateway = running(&script).start();
        let error = wait_for("it is down", || {
            shown(&gateway)["error"].as_str().map(str::to_owned)
        });
        assert_eq!(error, expected);
        let reply = gateway.legacy("alice").call("up_any", json!({}));
        assert_unavailable(&reply);
        assert!(!reply.raw.contains("child"), "{}", reply.raw);
    });
}

#[test]
fn a_child_that_dies_in_a_list_or_a_call_is_reported_too() {
    let dying = |method| {
        let upstream = Upstream::stdio().tools(["echo"]);
        upstream.on(method, |call| call.hang_up());
        let child = upstream.config_wrapped(r#""$@"; echo 'Out of memory' >&2; exit 7"#);
        (upstream, Setup::new().set("upstreams.up", child))
    };
    let expected = "the child ended with exit status 7: Out of memory";
    let (_upstream, setup) = dying("tools/list");
    assert!(checked(setup).ends_with(expected));

    let (_upstream, setup) = dying("tools/call");
    let gateway = setup.start();
    let alice = gateway.legacy("alice");
    assert_eq!(shown(&gateway)["lastExit"], Value::Null);
    assert!(!alice.call("up_echo", json!({})).raw.contains("memory"));
    assert_eq!(shown(&gateway)["lastExit"]["cause"], expected);
}

#[test]
fn secrets_from_the_config_are_masked_in_the_last_line_and_in_the_log() {
    let script = r#"echo "failed: $DB_PASSWORD $PLAIN $HTTPS_PROXY $* tigerlily" >&2; exit 1"#;
    let args = [
        "-c",
        script,
        "sh",
        "--api-key",
        "opal",
        "--token=beryl",
        "x-${HANDED}",
        "db://me:tigerlily@db/x",
        "/srv/data",
    ];
    let gateway = running(script)
        .env("HANDED", "juniper")
        .env("HTTPS_PROXY", "http://me:larkspur@127.0.0.1:9")
        .set("upstreams.up.args", json!(args))
        .set(
            "upstreams.up.env",
            json!({ "DB_PASSWORD": "quartz", "PLAIN": "correct horse battery" }),
        )
        .start();

    let error = wait_for("it is down", || {
        shown(&gateway)["error"].as_str().map(str::to_owned)
    });

    assert!(
        error.contains("failed: ") && error.contains("/srv/data"),
        "{error}"
    );
    gateway.wait_for_log("failed: ");
    let all = error + &gateway.log() + &gateway.stdout();
    for secret in [
        "quartz",
        "horse",
        "larkspur",
        "opal",
        "beryl",
        "juniper",
        "tigerlily",
    ] {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
}

#[test]
fn a_childs_secrets_are_masked_in_its_refusal_of_a_handshake_or_a_list() {
    each(
        [&["initialize", "server/discover"][..], &["tools/list"]],
        |methods| {
            let upstream = Upstream::stdio().tools(["echo"]);
            // The operator is shown 200 characters, which end within the secret.
            let said = format!("Bad key{}quartz-and-feldspar", ".".repeat(183));
            for method in methods {
                let said = said.clone();
                upstream.on(method, move |call| call.fail(-32000, &said));
            }
            let setup = Setup::new().upstream("up", &upstream);

            let error = checked(setup.set("upstreams.up.env.API_KEY", "quartz-and-feldspar"));

            assert!(
                error.contains("Bad key") && !error.contains("quartz"),
                "{error}"
            );
        },
    );
}
