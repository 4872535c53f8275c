//! What the console's pages say and do, in Chromium. Each script names its steps by what they prove.

use toolward_tests::{Gateway, Program, Signal, Value, counterparts, json, key_of};

use crate::{POLICY, each, events, setup, shop};

const LOG: &str = "state/audit/audit-0-000000000001.jsonl";

/// Runs a script that imports `admin.ts`, and has `oblige` do what the script asks for.
#[track_caller]
fn run(script: &str, gateway: &Gateway, mut oblige: impl FnMut(&str)) {
    let mut script = Program::start(&mut counterparts::node(&format!("console/{script}")));
    let keys = Value::from_iter(["admin", "alice", "fiona"].map(|name| (name, key_of(name))));
    let describe = || {
        let site = format!("http://{}/", gateway.admin_address());
        json!({ "site": site, "endpoint": gateway.url("/mcp"), "keys": keys }).to_string()
    };
    script.write_line(&describe());
    loop {
        let line = script.read_line("its last step");
        println!("{line}");
        if let Some(request) = line.strip_prefix("please ") {
            oblige(request);
            script.write_line(&describe());
        } else if line == "done" {
            script.read_to_end();
            return;
        }
    }
}

/// Edits the audit log of a gateway that isn't running. No hash is checked by what reads it here.
fn edit_log(gateway: &Gateway, edit: impl FnOnce(&mut Vec<String>)) {
    let mut lines = Vec::from_iter(gateway.folder.read(LOG).lines().map(String::from));
    edit(&mut lines);
    gateway.folder.write(LOG, lines.join("\n") + "\n");
}

/// The record of the log's last denial, with some fields replaced.
fn like_denial(lines: &[String], fields: Value) -> String {
    let denial = lines.iter().rfind(|it| it.contains(r#""decision":"deny""#));
    let mut record: Value = serde_json::from_str(denial.unwrap()).unwrap();
    for (name, value) in fields.as_object().unwrap() {
        record[name] = value.clone();
    }
    record.to_string()
}

#[test]
fn a_click_never_acts_on_a_row_that_has_just_moved_under_the_pointer() {
    let gateway = setup(&shop()).start();
    run("moving-rows.ts", &gateway, |request| panic!("{request}"));

    let count = |event| events(&gateway, event).as_array().unwrap().len();
    assert_eq!(["approval_denied", "approval_granted"].map(count), [4, 0]);
    assert_eq!(["caller_unblocked", "approval_attempt"].map(count), [2, 0]);
    assert_eq!(["tool_disabled", "tool_enabled"].map(count), [1, 1]);
}

#[test]
fn the_overview_is_true_after_a_restart_and_a_hung_gateway_shows_on_every_page() {
    let gateway = setup(&shop()).start();
    run("overview.ts", &gateway, |request| {
        match request {
            "hang" => return gateway.signal(Signal::SIGSTOP),
            "go on" => return gateway.signal(Signal::SIGCONT),
            "kill and restart" => {
                gateway.kill();
                edit_log(&gateway, |lines| {
                    let filler = json!({ "event": "admin_read", "detail": "x".repeat(20_000), "decision": null });
                    let filler = vec![like_denial(lines, filler); 100];
                    lines.splice(lines.len() - 1..lines.len() - 1, filler);
                });
            }
            "stop and restart" => {
                assert!(gateway.stop().success());
                edit_log(&gateway, |lines| {
                    let old =
                        json!({ "timestamp": "2020-01-01T00:00:00.000Z", "requestId": "old" });
                    lines.insert(1, like_denial(lines, old));
                });
            }
            "log a request for confirmation" => {
                assert!(gateway.stop().success());
                edit_log(&gateway, |lines| {
                    let asked = json!({ "decision": "confirm", "requestId": "asked" });
                    lines.insert(lines.len() - 1, like_denial(lines, asked));
                });
            }
            "restart with the log on stdout" => gateway.set("audit.stdout", true),
            other => panic!("{other}"),
        }
        gateway.restart();
    });
}

#[test]
fn pins_tools_and_roles_are_never_shown_as_fine_when_they_are_not() {
    let mail = json!({ "name": "mail", "description": "Ask sam@example.com", "inputSchema": { "type": "object" } });
    let shop = shop().tool(mail);
    let policy = POLICY.replace("groups: [admin]", "groups: [finance]");
    let fiona = json!({ "groups": ["finance"] });
    let gateway = setup(&shop).policy(&policy).caller("fiona", fiona).start();
    let command = |line: &str| {
        let args = Vec::from_iter(line.split(' '));
        gateway.reload_after(|| assert_eq!(gateway.folder.run(&args).code, Some(0)));
    };
    run("statuses.ts", &gateway, |request| {
        match request {
        "pin" => {
            command("pin --accept");
            gateway.restart();
        }
        "drop a tool" => {
            let lock: Value = serde_json::from_str(&gateway.folder.read("toolward.lock")).unwrap();
            let mut tools = lock["upstreams"]["shop"]["tools"].as_array().unwrap().clone();
            tools.retain(|tool| tool["name"] != "broken");
            shop.on("tools/list", move |call| call.reply(json!({ "tools": tools })));
            gateway.restart();
        }
        "block a description" => gateway.set_policy(&format!(
            "{policy}redact: [{{ name: no-mail, detect: [emails], in: [descriptions], action: block }}]\n"
        )),
        "take the upstream down" => {
            shop.server.stop();
            gateway.restart();
        }
        other => command(other.strip_prefix("run toolward ").unwrap()),
    }
    });
    assert_eq!(
        each(&events(&gateway, "tool_disabled"), "/detail"),
        json!(["refunds twice <img src=x onerror=alert(1)>"])
    );
}

#[test]
fn the_console_can_be_read_on_a_phone_after_back_and_in_any_script() {
    let gateway = setup(&shop()).start();
    run("reading.ts", &gateway, |request| panic!("{request}"));
}

#[test]
fn a_refusal_is_put_down_to_what_refused_and_not_to_the_rule_that_allowed_the_call() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "number" } } });
    let shop = shop().tool(json!({ "name": "typed", "inputSchema": schema }));
    let redact =
        r"redact: [{name: no-ids, in: [arguments], patterns: {staff: 'EMP-\d+'}, action: block}]";
    let policy = POLICY.replace("shop/broken", "shop/typed") + redact;
    let gateway = setup(&shop).policy(&policy).start();

    run("refusals.ts", &gateway, |_| {});

    assert!(shop.calls().is_empty());
}
