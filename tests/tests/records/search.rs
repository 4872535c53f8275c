//! `toolward audit search`.

use toolward_tests::{Folder, Setup, Upstream, Value, json};

use crate::{records, setup, shop};

/// A call by `sam` on a day in March 2026, with more fields.
pub(crate) fn call(time: &str, id: &str, more: Value) -> String {
    let mut record = json!({
        "v": 1, "timestamp": format!("2026-03-{time}Z"), "requestId": id, "decision": "allow",
        "caller": { "subject": "sam", "issuer": "toolward:key" },
        "method": "tools/call", "upstream": "shop", "toolName": "search",
    });
    (record.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    format!("{record}\n")
}

pub(crate) fn with_log(lines: &[String]) -> Folder {
    let setup = Setup::new().env("TZ", "UTC");
    setup
        .file("state/audit/audit-0-000000000001.jsonl", lines.concat())
        .write()
}

/// One field of each record found, and what was said of the search. `tail` must find the same.
#[track_caller]
pub(crate) fn found(folder: &Folder, options: &[&str], pointer: &str) -> (Value, String) {
    let run = |command: &[&str]| folder.run(&[&["audit", "--json"], command, options].concat());
    let (search, tail) = (run(&["search"]), run(&["tail", "-n", "10000"]));
    assert_eq!((search.ok(), &search.stderr), (tail.ok(), &tail.stderr));
    let field = |line: &str| line.parse::<Value>().unwrap().pointer(pointer).cloned();
    (search.ok().lines().map(field).collect(), search.stderr)
}

#[track_caller]
pub(crate) fn ids(folder: &Folder, options: &[&str]) -> Value {
    found(folder, options, "/requestId").0
}

#[test]
fn one_date_covers_that_day_in_the_machines_zone_over_all_chains() {
    let times = [
        "03T04:59:59.999",
        "03T05:00:00.000",
        "04T04:59:59.999",
        "04T05:00:00.000",
    ];
    let folder = with_log(&times.map(|time| call(time, time, json!({})))).env("TZ", "EST5");
    let other = json!({ "caller": { "subject": "sam", "issuer": "https://idp.example" } });
    folder.write(
        "state/audit/audit-1-000000000001.jsonl",
        call("03T12:00:00.000", "other", other),
    );

    let day = [
        "--subject",
        "sam",
        "--since",
        "2026-03-03",
        "--until",
        "2026-03-03",
    ];
    let (all, said) = found(&folder, &day, "/requestId");
    assert_eq!(all, json!([times[1], "other", times[2]]));
    assert_eq!(
        said,
        "From Tue 2026-03-03 00:00:00 EST to Tue 2026-03-03 23:59:59 EST.\n"
    );
    let of_issuer = [&day[..], &["--issuer", "https://idp.example"]].concat();
    assert_eq!(ids(&folder, &of_issuer), json!(["other"]));

    let wrong = folder.run(&["audit", "search", "--since", "03/04"]);
    assert!(
        wrong.code == Some(2) && wrong.stderr.contains("is not a time"),
        "{wrong:?}"
    );
}

#[test]
fn a_search_by_time_reads_neither_other_files_nor_all_of_a_long_one() {
    let minute = |n: u32| format!("03T{:02}:{:02}:00.000", n / 60, n % 60);
    let padded = |n| {
        call(
            &minute(n),
            &n.to_string(),
            json!({ "cause": "x".repeat(900) }),
        )
    };
    let mut lines = Vec::from_iter((0..1440).map(padded));
    // Whatever reads one of these lines fails.
    for n in [5, 1430] {
        lines[n as usize] = call(&minute(n), "newer", json!({ "v": 99 }));
    }
    let folder = with_log(&lines);
    let later = call("05T00:00:00.000", "newer", json!({ "v": 99 }));
    folder.write("state/audit/audit-0-000000001441.jsonl", later);

    let noon = [
        "--since",
        "2026-03-03 12:00",
        "--until",
        "2026-03-03T13:02+01:00",
    ];
    assert_eq!(ids(&folder, &noon), json!(["720", "721", "722"]));
    assert!(
        folder
            .run(&["audit", "search"])
            .stderr
            .contains("a newer Toolward")
    );
}

#[test]
fn an_id_is_found_wherever_it_is_in_a_long_log() {
    let line = |n: usize| {
        let cause = "x".repeat(if n == 300 { 200_000 } else { 1000 + n });
        call(
            "03T12:00:00.000",
            &format!("id-{n:03}"),
            json!({ "cause": cause }),
        )
    };
    let folder = with_log(&Vec::from_iter((0..600).map(line)));
    for id in ["id-000", "id-299", "id-300", "id-301", "id-599"] {
        assert_eq!(ids(&folder, &["--request-id", id]), json!([id]));
    }
    assert_eq!(
        ids(&folder, &["--subject", "sam"])
            .as_array()
            .unwrap()
            .len(),
        600
    );
}

#[test]
fn a_call_belongs_to_the_day_on_which_it_ended_unless_it_never_did() {
    let folder = with_log(&[
        call("03T23:50:00.000", "long", json!({ "ahead": true })),
        call("03T23:51:00.000", "died", json!({ "ahead": true })),
        call("04T00:20:00.000", "long", json!({})),
    ]);
    let on = |day| ids(&folder, &["--since", day, "--until", day]);
    assert_eq!(
        [on("2026-03-03"), on("2026-03-04")],
        [json!(["died"]), json!(["long"])]
    );
}

#[test]
fn an_argument_is_found_at_any_depth_however_it_is_escaped_and_in_a_uri() {
    let with = |id, arguments: &str| {
        call("03T12:00:00.000", id, json!({ "arguments": "@" })).replace("\"@\"", arguments)
    };
    let read = json!({ "method": "resources/read", "toolName": null, "resource": "file:///srv/caf%C3%A9" });
    let folder = with_log(&[
        with("deep", r#"{"a":[{"b":["/srv/café"]}]}"#),
        with("escaped", r#"{"path":"\/srv\/caf\u00e9\/menu"}"#),
        with("name", r#"{"/srv/café":1}"#),
        with("nested", r#"{"body":"{\"path\":\"/srv/caf\\u00e9\"}"}"#),
        with("other", r#"{"path":"C:\\srv\\cafe","n":4217}"#),
        call("03T12:00:00.000", "uri", read),
        call(
            "03T12:00:00.000",
            "elsewhere",
            json!({ "cause": "/srv/café" }),
        ),
    ]);
    let readers = json!(["deep", "escaped", "name", "nested", "uri"]);
    assert_eq!(
        found(&folder, &["--argument", "/srv/café"], "/requestId"),
        (readers, String::new())
    );
    for text in [r"C:\srv", "4217"] {
        assert_eq!(ids(&folder, &["--argument", text]), json!(["other"]));
    }
}

#[test]
fn a_search_says_what_it_may_have_missed() {
    let cut = json!({ "arguments": {}, "argumentsCapped": true });
    let mut ahead = cut.clone();
    ahead["ahead"] = json!(true);
    let masked = json!({ "arguments": { "to": "[REDACTED:email]" }, "argumentsMasked": true });
    let lines = [
        call("03T12:00:00.000", "cut", ahead),
        call("03T12:00:01.000", "cut", cut),
        "{\"arguments\":\"sam@example.com\n".to_owned(),
        call("03T12:00:02.000", "masked", masked),
    ];
    let folder = Setup::new()
        .file("state/audit/audit-0-000000000500.jsonl", lines.concat())
        .write();

    let (none, said) = found(&folder, &["--argument", "sam@example.com"], "/requestId");
    assert_eq!(none, json!([]));
    for gap in [
        "1 more record might have matched, in arguments that were too long",
        "1 more record might have matched, in arguments that were masked",
        "1 damaged line",
        "Records from before 2026-03-03T12:00:00Z were deleted",
    ] {
        assert!(said.contains(gap), "{said}");
    }
    assert_eq!(
        ids(&folder, &["--argument", "[REDACTED:too_long]"]),
        json!(["cut"])
    );
}

#[test]
fn each_of_141_paths_is_kept_and_of_5000_the_first_with_no_secret() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let path = |n| {
        format!("/home/somebody/projects/a-large-repository/packages/app/src/components/{n}.tsx")
    };
    let paths = |count| Vec::from_iter((0..count).map(path));
    gateway
        .modern("alice")
        .call("search", json!({ "paths": paths(141) }))
        .result();
    let env = json!({ "value": "hunter2-Xk29", "with": paths(5000), "zname": "DB_PASSWORD" });
    let many = json!({ "job": { "env": env } });
    gateway.modern("bob").call("search", many.clone()).result();

    let readers = |n| {
        found(
            &gateway.folder,
            &["--argument", &path(n)],
            "/caller/subject",
        )
    };
    assert_eq!(readers(140), (json!(["alice", "bob"]), String::new()));
    let (nobody, said) = readers(4999);
    assert!(
        nobody == json!([]) && said.contains("1 more record might"),
        "{said}"
    );
    let shown = gateway
        .folder
        .run(&["audit", "search", "--argument", "/140.tsx"]);
    assert!(shown.ok().contains(&format!("found=\"{}\"", path(140))));

    let calls = records(&gateway, "method", "tools/call");
    assert_eq!(calls[0]["arguments"]["paths"], json!(paths(141)));
    assert_eq!(calls[1]["argumentsBytes"], many.to_string().len());
    assert!(!calls[1].to_string().contains("hunter2"));

    // What is left out might have decided, so `replay` mustn't judge by what is kept.
    let deny = format!(
        "{{ name: no, deny: {{ tools: [shop/*] }}, when: 'has(args.job) && \"{}\" in args.job.env.with' }}",
        path(4999)
    );
    let allow = "{ name: all, allow: { tools: [shop/*] } }";
    gateway.folder.write(
        "new.yaml",
        format!("{{ version: 1, rules: [{allow}, {deny}] }}"),
    );
    let replayed = gateway
        .folder
        .run(&["replay", "--json", "--policy", "new.yaml"])
        .json();
    assert_eq!(
        [&replayed["changed"], &replayed["unknown"]],
        [0, 1],
        "{replayed}"
    );
}

#[test]
fn a_tool_is_found_by_the_name_that_clients_see_now_or_saw_then() {
    let shop = Upstream::modern().tools(["search", "files.read"]);
    let renaming = |name| {
        crate::policy(&format!(
            "tools: [{{ match: [shop/search], rename: {name} }}]"
        ))
    };
    let gateway = Setup::new()
        .upstream("shop", &shop)
        .policy(&renaming("find"))
        .start();
    let alice = gateway.modern("alice");
    let odd = (alice
        .tools()
        .into_iter()
        .find(|name| name.contains("files")))
    .unwrap();
    alice.call("shop_find", json!({})).result();
    let earlier = call("03T12:00:00.000", "old", json!({}))
        + &call(
            "03T12:00:00.000",
            "odd",
            json!({ "toolName": "files.read" }),
        );
    gateway
        .folder
        .write("state/audit/audit-7-000000000001.jsonl", earlier);
    let callers = |tool| found(&gateway.folder, &["--tool", tool], "/caller/subject").0;

    for name in ["shop_find", "find", "search", "shop/search"] {
        assert_eq!(callers(name), json!(["sam", "alice"]), "{name}");
    }
    assert_eq!(ids(&gateway.folder, &["--tool", &odd]), json!(["odd"]));
    gateway.set_policy(&renaming("look"));
    assert_eq!(callers("shop_find"), json!(["alice"]));
    assert_eq!(callers("shop_look"), json!(["sam", "alice"]));
}
