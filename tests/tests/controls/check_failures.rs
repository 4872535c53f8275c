//! A service that gives no answer, a late one or an undefined one.

use toolward_tests::{Service, json};

use crate::{files, last_call, policy, setup};

/// Each is an answer's status and body, and a part of the cause that the operator is told.
const UNUSABLE: [(u16, &str, &str); 9] = [
    (200, "{}", "undefined"),
    (200, r#"{"result":{}}"#, "`allow`"),
    (200, r#"{"result":true}"#, "`allow`"),
    (200, r#"{"result":{"allow":"true"}}"#, "`allow`"),
    (200, "<html>", "not JSON"),
    (200, "", "not JSON"),
    (204, "", "204"),
    (302, r#"{"result":{"allow":true}}"#, "302"),
    (500, r#"{"result":{"allow":true}}"#, "500"),
];

fn check(phase: &str, more: &str) -> String {
    format!("checks: [{{name: dlp, service: opa, in: [{phase}]{more}}}]")
}

#[test]
fn each_failure_refuses_unless_on_error_allows() {
    for (phase, calls_when_refused) in [("arguments", 0), ("results", 1)] {
        let (upstream, service) = (files(), Service::start());
        let gateway = setup(&upstream, &check(phase, ""))
            .service("opa", &service)
            .start();
        let alice = gateway.modern("alice");
        let expect = |cause: &str, on_error: &str| {
            upstream.take_frames();
            let (reply, record) = (
                alice.call("send", json!({ "text": "private" })),
                last_call(&gateway),
            );
            assert_eq!(record["checks"][0]["outcome"], "error", "{cause}");
            if on_error == "allow" {
                return assert_eq!(reply.text(), r#"{"text":"private"}"#);
            }
            assert_eq!(reply.category(), "DEPENDENCY_UNAVAILABLE", "{cause}");
            assert_eq!(reply.detail()["retryable"], phase == "arguments");
            assert!(!reply.raw.contains("private") && !reply.raw.contains("127.0.0.1"));
            assert_eq!(
                (upstream.calls().len(), &record["rule"]),
                (calls_when_refused, &json!("dlp"))
            );
            assert!(
                record["cause"].as_str().unwrap().contains(cause),
                "{record}"
            );
        };
        for on_error in ["deny", "allow"] {
            gateway.set("services.opa.timeout", "20s");
            gateway.set_policy(&policy(&check(phase, &format!(", on_error: {on_error}"))));
            for (status, body, cause) in UNUSABLE {
                service.answer(move |_, exchange| {
                    exchange.respond(status, &[], body);
                });
                expect(cause, on_error);
            }
            service.answer(|_, exchange| exchange.hang_up());
            expect("no reply", on_error);
            service.server.stop();
            expect("cannot connect", on_error);
            service.server.start();
            gateway.set("services.opa.timeout", "50ms");
            service.answer(|_, exchange| exchange.hang());
            expect("no reply in 50ms", on_error);
        }
    }
}

#[test]
fn on_error_allow_does_not_undo_a_refusal() {
    let (upstream, service) = (files(), Service::start());
    service.decide(|_| json!({ "allow": false, "message": 7, "arguments": [] }));
    let gateway = setup(&upstream, &check("arguments", ", on_error: allow"))
        .service("opa", &service)
        .start();

    assert_eq!(
        gateway.modern("alice").call("send", json!({})).category(),
        "PERMISSION_DENIED"
    );
}

#[test]
fn on_error_allow_passes_nothing_once_the_service_has_decided_in_a_way_that_can_not_be_used() {
    let rewrite =
        |json: &str| format!(r#"{{"result":{{"allow":true,"arguments":{json},"result":{json}}}}}"#);
    let answers = [
        r#"{"result":{"allow":false,"allow":true}}"#.to_owned(),
        r#"{"result":{"allow":true,"Arguments":{},"Result":{}}}"#.to_owned(),
        rewrite("[]"),
        rewrite(r#"{"n":Infinity}"#),
        rewrite(&format!(r#"{{"n":{}{}}}"#, "[".repeat(70), "]".repeat(70))),
        rewrite(&format!(r#"{{"text":"{}"}}"#, "a".repeat(200_000))),
    ];
    for phase in ["arguments", "results"] {
        let (upstream, service) = (files(), Service::start());
        let setup = setup(&upstream, &check(phase, ", on_error: allow")).service("opa", &service);
        let gateway = setup
            .set("bounds", json!({ "request": "64KiB", "response": "64KiB" }))
            .start();
        for answer in answers.clone() {
            let shown = format!("{answer:.80}");
            service.answer(move |_, exchange| {
                exchange.respond(200, &[], &answer);
            });

            let reply = gateway.modern("alice").call("send", json!({}));

            assert_eq!(reply.category(), "DEPENDENCY_UNAVAILABLE", "{shown}");
        }
    }
}

#[test]
fn a_service_gets_its_own_headers_and_none_of_the_callers() {
    let (upstream, service) = (files(), Service::start());
    service.answer(|_, exchange| {
        let allow = exchange.headers.get("authorization") == Some("Bearer of-the-gateway");
        exchange.respond_json(200, &json!({ "result": { "allow": allow } }));
    });
    let setup = setup(&upstream, &check("arguments", "")).service("opa", &service);
    let gateway = setup
        .set(
            "services.opa.headers.Authorization",
            "Bearer of-the-gateway",
        )
        .start();

    assert_eq!(gateway.modern("alice").call("send", json!({})).text(), "{}");
}

#[test]
fn a_check_of_an_unknown_service_is_a_mistake_with_its_place() {
    let (upstream, service) = (files(), Service::start());
    let misspelt = check("arguments", "").replace("service: opa", "service: opaa");
    let ran = setup(&upstream, &misspelt)
        .service("opa", &service)
        .write()
        .run(&["check"]);

    assert_eq!(ran.code, Some(1));
    for part in ["policy.yaml:5", "no service `opaa`", "did you mean `opa`"] {
        assert!(ran.stderr.contains(part), "{}", ran.stderr);
    }
}
