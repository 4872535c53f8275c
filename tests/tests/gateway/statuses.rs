//! What an upstream's HTTP status proves about a call, and about the session that it came on.

use std::sync::{Arc, Mutex};

use toolward_tests::http::Exchange;
use toolward_tests::{ALLOW_ALL, Client, Gateway, Kind, Reply, Upstream, Value, json, pairs};

use crate::rig::{each, front};

const OVER_HTTP: [Kind; 3] = [Kind::Legacy, Kind::Modern, Kind::OldSse];
/// Each status by which a transport may say that it has forgotten a session.
const FORGETTING: [(Kind, u16); 5] = [
    (Kind::Legacy, 400),
    (Kind::Legacy, 404),
    (Kind::OldSse, 400),
    (Kind::OldSse, 404),
    (Kind::OldSse, 410),
];

/// A gateway on which `pay` takes an idempotency key, and a client that has used the upstream once.
struct Shop {
    upstream: Upstream,
    alice: Client,
    /// The method of each request that was given a status.
    intercepted: Arc<Mutex<Vec<String>>>,
    _gateway: Gateway,
}

impl Shop {
    fn new(kind: Kind) -> Self {
        let upstream = Upstream::new(kind).tools(["echo", "pay"]);
        let keyed = "tools: [{match: [up/pay], idempotency: {key: args.id}}]";
        let gateway = front(&upstream)
            .policy(&format!("{ALLOW_ALL}{keyed}"))
            .start();
        let shop = Self {
            upstream,
            alice: gateway.legacy("alice"),
            intercepted: Arc::default(),
            _gateway: gateway,
        };
        shop.session();
        shop
    }

    /// `answer` is given each request and its frame, and says whether it has dealt with it.
    fn intercept(&self, answer: impl Fn(&Exchange, &Value) -> bool + Send + Sync + 'static) {
        let intercepted = self.intercepted.clone();
        self.upstream.intercept(move |exchange| {
            // Locked first, so that a request is counted by the time that its answer is read.
            let (mut methods, frame) = (intercepted.lock().unwrap(), exchange.json());
            let is_answered = answer(exchange, &frame);
            if is_answered {
                methods.push(frame["method"].as_str().unwrap_or_default().to_owned());
            }
            is_answered
        });
    }

    fn answer_pay_with(&self, status: u16, body: impl Fn(&Value) -> Value + Send + Sync + 'static) {
        self.intercept(move |exchange, frame| {
            let headers = [("Content-Type", "application/json"), ("Location", "/mcp")];
            frame["params"]["name"] == "pay"
                && exchange.respond(status, &headers, body(frame).to_string())
        });
    }

    fn intercepted(&self, method: &str) -> usize {
        let methods = self.intercepted.lock().unwrap();
        methods.iter().filter(|seen| *seen == method).count()
    }

    fn pay(&self) -> Reply {
        self.alice.call("up_pay", json!({ "id": "P1" }))
    }

    /// How many calls of `pay` got past the interceptor.
    fn payments(&self) -> usize {
        let calls = self.upstream.calls();
        calls.iter().filter(|call| call.name() == "pay").count()
    }

    /// The upstream's session that a call goes to now.
    fn session(&self) -> Option<String> {
        self.alice.call("up_echo", json!({})).result();
        self.upstream.calls().last().unwrap().session.clone()
    }
}

fn error(id: &Value, code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

fn is_on(exchange: &Exchange, session: &str) -> bool {
    exchange.headers.get("Mcp-Session-Id") == Some(session) || exchange.path.ends_with(session)
}

#[track_caller]
fn assert_outcome_unknown(reply: &Reply) {
    assert_eq!(reply.detail()["retryable"], false, "{}", reply.raw);
    assert!(
        reply.message().contains("outcome is unknown"),
        "{}",
        reply.raw
    );
}

#[track_caller]
fn assert_sent_once_with_unknown_outcome(kind: Kind, status: u16, body: Value) {
    let shop = Shop::new(kind);
    let session = shop.session();
    shop.answer_pay_with(status, move |_| body.clone());

    let replies = [shop.pay(), shop.pay()];

    assert_eq!(shop.intercepted("tools/call"), 1);
    replies.iter().for_each(assert_outcome_unknown);
    assert_eq!(shop.session(), session);
}

#[test]
fn a_call_answered_with_a_redirect_to_its_result_is_not_run_again() {
    each(pairs(&OVER_HTTP, &[301, 302, 303]), |(kind, status)| {
        assert_sent_once_with_unknown_outcome(kind, status, json!("Moved"));
    });
}

#[test]
fn a_call_answered_with_a_client_error_that_is_no_reply_is_sent_once_and_keeps_its_session() {
    for kind in OVER_HTTP {
        each([400, 403, 404, 409, 410, 422], |status| {
            assert_sent_once_with_unknown_outcome(kind, status, json!({ "detail": "bad date" }));
        });
    }
}

#[test]
fn words_about_a_session_do_not_end_one_that_still_answers_a_ping() {
    each(FORGETTING, |(kind, status)| {
        let body = error(&Value::Null, -32001, "Session not found");
        assert_sent_once_with_unknown_outcome(kind, status, body);
    });
}

#[test]
fn a_tools_own_error_that_reads_like_a_lost_session_is_passed_on_and_not_run_again() {
    const MESSAGE: &str = "Charged, but the checkout session was not found";
    each([400, 404], |status| {
        let shop = Shop::new(Kind::Legacy);
        let session = shop.session();
        shop.answer_pay_with(status, |frame| error(&frame["id"], -32001, MESSAGE));

        let reply = shop.pay();

        assert_eq!(shop.intercepted("tools/call"), 1);
        assert_eq!((reply.message(), shop.session()), (MESSAGE, session));
    });
}

#[test]
fn a_status_that_means_not_processed_frees_the_key() {
    for kind in OVER_HTTP {
        each([401, 405, 408, 413, 415, 421, 429, 431], |status| {
            let shop = Shop::new(kind);
            shop.answer_pay_with(status, |_| json!({ "detail": "not now" }));
            let refused = shop.pay();
            assert!(refused.message().contains("not run"), "{}", refused.raw);

            shop.intercept(|_, _| false);

            assert_eq!(shop.pay().text(), shop.pay().text());
            assert_eq!(shop.payments(), 1);
        });
    }
}

#[test]
fn a_session_that_turns_a_ping_away_alike_is_replaced_whatever_its_error_echoes() {
    let errors = [(-32603, "Not Found"), (-32602, "Unknown session")];
    each(
        pairs(&FORGETTING, &errors),
        |((kind, status), (code, message))| {
            let shop = Shop::new(kind);
            let forgotten = shop.session().unwrap();
            let session = forgotten.clone();
            shop.intercept(move |exchange, frame| {
                is_on(exchange, &session)
                    && exchange.respond_json(status, &error(&frame["id"], code, message))
            });

            shop.pay().result();

            assert_eq!(shop.payments(), 1);
            assert!(shop.intercepted("ping") > 0, "the session was not pinged");
            assert_ne!(shop.session().unwrap(), forgotten);
        },
    );
}

#[test]
fn a_ping_that_fails_in_another_way_is_no_proof_that_the_call_did_not_run() {
    each(
        pairs(&FORGETTING, &[Some(500), None]),
        |((kind, status), ping_status)| {
            let shop = Shop::new(kind);
            shop.intercept(move |exchange, frame| match frame["method"].as_str() {
                Some("tools/call") => exchange.respond(status, &[], ""),
                // Left unanswered, its connection is cut.
                Some("ping") => ping_status.is_none_or(|status| exchange.respond(status, &[], "")),
                _ => false,
            });

            let reply = shop.pay();

            assert_eq!(shop.intercepted("tools/call"), 1);
            assert_outcome_unknown(&reply);
        },
    );
}

#[test]
fn an_upstream_that_turns_every_ping_away_runs_the_call_once_and_keeps_its_session() {
    each(FORGETTING, |(kind, status)| {
        let shop = Shop::new(kind);
        let session = shop.session();
        shop.intercept(move |exchange, frame| {
            (frame["method"] == "ping" || frame["params"]["name"] == "pay")
                && exchange.respond(status, &[], "")
        });

        let replies = [shop.pay(), shop.pay()];

        assert_eq!(shop.intercepted("tools/call"), 1);
        replies.iter().for_each(assert_outcome_unknown);
        assert_eq!(shop.session(), session);
    });
}

/// Has the upstream forget its session, and answer each request on it with what `body` makes of the
/// request. Gives the session.
fn forget(shop: &Shop, status: u16, body: fn(&Value) -> Value) -> Option<String> {
    let session = shop.session();
    let forgotten = session.clone().unwrap();
    shop.intercept(move |exchange, frame| {
        is_on(exchange, &forgotten) && exchange.respond_json(status, &body(frame))
    });
    session
}

#[test]
fn a_lost_session_is_replaced_though_each_of_its_errors_has_an_id_of_its_own() {
    each(FORGETTING, |(kind, status)| {
        let shop = Shop::new(kind);
        forget(
            &shop,
            status,
            |_| json!({ "title": "Bad Request", "traceId": format!("0{:x}", fastrand::u128(..)) }),
        );

        shop.pay().result();

        assert_eq!(shop.payments(), 1);
    });
}

#[test]
fn a_session_that_is_lost_with_no_proof_about_the_call_is_replaced_for_later_calls_only() {
    each(FORGETTING, |(kind, status)| {
        let shop = Shop::new(kind);
        let lost = forget(&shop, status, |frame| json!({ "detail": frame["method"] }));

        assert_outcome_unknown(&shop.pay());

        assert_ne!(shop.session(), lost);
        assert_eq!(shop.payments(), 0);
    });
}

#[test]
fn a_call_that_ran_and_ended_its_session_is_not_run_again_though_its_error_names_a_session() {
    each(FORGETTING, |(kind, status)| {
        let shop = Shop::new(kind);
        let lost = forget(&shop, status, |frame| {
            let message = match frame["params"]["name"] == "pay" {
                true => "Charged, and the session is closed",
                false => "Session not found",
            };
            error(&Value::Null, -32001, message)
        });

        let reply = shop.pay();

        assert_eq!(shop.payments(), 0, "the call was sent a second time");
        assert_outcome_unknown(&reply);
        assert_ne!(shop.session(), lost);
    });
}
