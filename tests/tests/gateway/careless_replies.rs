//! Replies that break JSON-RPC or HTTP in a way whose meaning is plain.

use toolward_tests::{Kind, json};

use crate::error_statuses::{DOWN, SAID, answer, assert_means, obliging};
use crate::rig::front;

#[test]
fn an_error_that_breaks_json_rpc_gets_a_code_and_a_message_that_clients_take() {
    let cases = [
        (
            json!({ "code": "BAD_CITY", "message": SAID }),
            -32603,
            format!("BAD_CITY: {SAID}"),
        ),
        (
            json!({ "code": "-32602", "message": SAID }),
            -32602,
            SAID.to_owned(),
        ),
        (
            json!({ "code": -32602.0, "message": SAID }),
            -32602,
            SAID.to_owned(),
        ),
        (json!({ "message": SAID }), -32603, SAID.to_owned()),
        (
            json!({ "code": 7, "message": { "a": 1 } }),
            7,
            r#"{"a":1}"#.to_owned(),
        ),
        (json!({ "code": 7 }), 7, String::new()),
        (json!(SAID), -32603, SAID.to_owned()),
    ];
    let gateway = front(&obliging(Kind::Modern)).start();
    for ((error, code, message), status) in cases.iter().flat_map(|it| [(it, 200), (it, 400)]) {
        let body = format!(r#"{{"jsonrpc":"2.0","id":ID,"error":{error}}}"#);
        let wish = json!({ "status": status, "body": body });
        let reply = answer(&gateway, wish);
        assert_eq!(
            (reply.code(), reply.message()),
            (*code, &**message),
            "{}",
            reply.raw
        );
    }
}

#[test]
fn a_reply_in_the_body_of_a_202_is_the_reply() {
    let gateway = front(&obliging(Kind::Legacy)).start();
    let body = r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"done"}]}}"#;
    let wish =
        json!({ "status": 202, "headers": { "Content-Type": "application/json" }, "body": body });
    assert_eq!(answer(&gateway, wish).text(), "done");
}

#[test]
fn a_credential_is_masked_in_a_message_that_is_an_object_however_it_is_escaped() {
    let setup = front(&obliging(Kind::Modern)).set("upstreams.up.headers.X-Key", "abcdef/ghijkl");
    let body = r#"{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":{"key":"abcdef\/ghijkl"}}}"#;
    let reply = answer(&setup.start(), json!({ "status": 200, "body": body }));
    assert_eq!(reply.message(), r#"{"key":"[REDACTED:credential]"}"#);
}

#[test]
fn a_calls_result_that_looks_like_a_list_is_not_repaired_as_one() {
    let gateway = front(&obliging(Kind::Modern)).start();
    let body = r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[],"resources":[{"size":NaN}]}}"#;
    assert_means(
        &answer(&gateway, json!({ "status": 200, "body": body })),
        DOWN,
        false,
    );
}
