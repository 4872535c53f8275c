//! What real authorization servers do beside the letter of the specifications.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine};
use toolward_tests::http::Server;
use toolward_tests::{Authority, Program, Value, json};

use crate::issuer::{CLIENT_SECRET, Issuer, Key, RESOURCE, decode};
use crate::{audited_search, holder, orders, search};

fn redirect(status: u16, to: String) -> Server {
    Server::http(move |exchange| {
        exchange.respond(status, &[("Location", &to)], "moved");
    })
}

#[test]
fn a_redirected_key_set_is_followed() {
    let issuer = Issuer::start();
    let mut hops = vec![redirect(301, issuer.server.url("/keys"))];
    for status in [302, 303, 307, 308] {
        hops.push(redirect(status, hops.last().unwrap().url("/keys")));
    }
    issuer.state().metadata = json!({ "jwks_uri": hops[4].url("/keys") });
    let (gateway, _upstream) = issuer.gateway(json!({}));

    assert!(search(&holder(&gateway, &issuer.token(json!({})))).succeeded());
}

#[test]
fn a_redirect_that_loops_is_given_up() {
    let (issuer, looping) = (Issuer::start(), redirect(302, "/again".to_owned()));
    let (gateway, _upstream) = issuer.gateway(json!({ "jwks_url": looping.url("/keys") }));

    assert_eq!(
        search(&holder(&gateway, &issuer.token(json!({})))).status,
        503
    );
    gateway.wait_for_log("it redirects more than 5 times");
}

#[test]
fn keys_are_not_fetched_in_the_clear_after_a_redirect_from_https() {
    let (issuer, authority) = (Issuer::start(), Authority::default());
    authority.issue("server");
    let plain = issuer.server.url("/keys");
    let reply = format!("HTTP/1.1 302 Found\r\nLocation: {plain}\r\nContent-Length: 0\r\n\r\n");
    authority.0.write("keys", reply);
    let serve = "s_server -HTTP -no_dhe -accept 127.0.0.1:0 -cert server.pem -key server.key";
    let mut openssl = Command::new("openssl");
    let server = Program::start(
        openssl
            .current_dir(authority.0.path(""))
            .args(serve.split(' ')),
    );
    let url = server
        .read_line("its address")
        .replace("ACCEPT ", "https://")
        + "/keys";
    let (gateway, _upstream) =
        issuer.gateway(json!({ "jwks_url": url, "ca": authority.0.path("ca.pem") }));

    assert_eq!(
        search(&holder(&gateway, &issuer.token(json!({})))).status,
        503
    );
    gateway.wait_for_log("redirects to a URL that is not https");
    assert!(issuer.asked("/keys").is_empty());
}

#[test]
fn a_clients_secret_follows_no_redirect() {
    let issuer = Issuer::start();
    let moved = redirect(307, issuer.server.url("/token"));
    let (setup, _upstream) = orders();
    let setup = setup.set("upstreams.orders.oauth", issuer.grant("client_credentials"));
    let gateway = setup
        .set("upstreams.orders.oauth.token_url", moved.url("/token"))
        .start();

    assert!(!search(&gateway.modern("alice")).succeeded());
    gateway.wait_for_log("it answered 307");
    assert!(issuer.asked("/token").is_empty());
}

#[test]
fn a_key_is_read_however_its_numbers_are_padded() {
    let spellings: [fn(&[u8]) -> String; 3] = [
        |bytes| BASE64_URL_SAFE.encode(bytes),
        |bytes| BASE64_STANDARD.encode(bytes),
        |bytes| BASE64_URL_SAFE_NO_PAD.encode([&[0], bytes].concat()),
    ];
    let issuer = Issuer::start();
    let mut keys = Vec::new();
    for (number, spelling) in spellings.into_iter().enumerate() {
        let rsa = Key::rsa("RS256", &format!("rsa-{number}"));
        let p256 = Key::p256(&format!("p256-{number}"));
        for (mut key, parts) in [(rsa, ["n", "e"]), (p256, ["x", "y"])] {
            for part in parts {
                key.jwk[part] = spelling(&decode(key.jwk[part].as_str().unwrap())).into();
            }
            (key.jwk["x5c"], key.jwk["use"]) = (json!("no list"), Value::Null);
            keys.push(key);
        }
    }
    let x = |key: &Key| decode(key.jwk["x"].as_str().unwrap());
    let mut candidates = std::iter::repeat_with(|| Key::p256("short"));
    let mut short = candidates.find(|key| x(key)[0] == 0).unwrap();
    short.jwk["x"] = BASE64_URL_SAFE_NO_PAD.encode(&x(&short)[1..]).into();
    keys.push(short);
    issuer.state().keys = keys.iter().map(|key| key.jwk.clone()).collect();
    let (gateway, _upstream) = issuer.gateway(json!({}));

    for key in keys {
        let token = key.sign(&issuer.claims(json!({})));
        assert!(search(&holder(&gateway, &token)).succeeded(), "{}", key.jwk);
    }
}

#[test]
fn a_token_endpoint_that_wants_the_secret_in_the_form_is_asked_twice_and_then_once() {
    for refusal in [
        (401, json!({ "error": "invalid_client" })),
        (400, json!({ "error": "invalid_client" })),
        (400, json!({ "error": "invalid_request" })),
        (422, json!({ "detail": "client_id is missing" })),
        (200, json!({ "ok": false, "error": "invalid_client" })),
        (200, json!({ "error": "incorrect_client_credentials" })),
        (
            200,
            json!({ "error": "No client id", "access_token": null }),
        ),
    ] {
        let issuer = Issuer::start();
        issuer.state().wants_secret_in_form = Some(refusal);
        let (setup, _upstream) = issuer.trusted(json!({}));
        let gateway = setup
            .set("upstreams.orders.oauth", issuer.grant("token_exchange"))
            .start();

        for name in ["ann", "ben"] {
            search(&holder(&gateway, &issuer.token(json!({ "sub": name })))).result();
        }
        assert_eq!(issuer.asked("/token").len(), 3);
    }
}

#[test]
fn introspection_takes_the_secret_in_the_form_too() {
    for refusal in [
        (401, json!({})),
        (200, json!({ "error": "invalid_client" })),
    ] {
        let issuer = Issuer::start();
        issuer.state().wants_secret_in_form = Some(refusal);
        let claims = issuer.claims(json!({}));
        issuer.state().opaque.insert("opaque".to_owned(), claims);
        let introspection = json!({ "client_id": "toolward", "client_secret": CLIENT_SECRET });
        let (gateway, _upstream) = issuer.gateway(json!({ "introspection": introspection }));

        assert!(search(&holder(&gateway, "opaque")).succeeded());
    }
}

#[test]
fn the_gateways_own_wrong_secret_is_not_blamed_on_the_caller() {
    for (status, code, secret) in [
        (400, "invalid_client", "wrong"),
        (200, "bad_client_secret", "wrong"),
        (401, "invalid_client", "ab+c/d=="),
    ] {
        let issuer = Issuer::start();
        issuer.state().wants_secret_in_form = Some((status, json!({ "error": code })));
        let (setup, _upstream) = issuer.trusted(json!({}));
        let setup = setup.set("upstreams.orders.oauth", issuer.grant("token_exchange"));
        let gateway = setup
            .set("upstreams.orders.oauth.client_secret", secret)
            .start();

        let reply = search(&holder(&gateway, &issuer.token(json!({}))));

        assert_eq!(reply.category(), "DEPENDENCY_UNAVAILABLE");
        gateway.wait_for_log(code);
        let log = gateway.log();
        assert_eq!(log.contains("percent-encoded"), secret != "wrong", "{log}");
    }
}

#[test]
fn cognitos_access_token_passes_by_its_app_client_and_its_id_token_does_not() {
    let issuer = Issuer::start();
    let (gateway, _upstream) = issuer.gateway(json!({ "audience": [RESOURCE, "desktop"] }));
    let bearer = |claims| holder(&gateway, &issuer.token(claims));

    let unbound = json!({ "aud": null, "token_use": "access", "client_id": "desktop", "cognito:groups": ["staff"] });
    let caller = audited_search(&gateway, &bearer(unbound))["caller"].take();
    assert_eq!(
        (&caller["client"], &caller["groups"]),
        (&json!("desktop"), &json!(["staff"]))
    );
    assert!(
        search(&bearer(
            json!({ "token_use": "access", "client_id": "other" })
        ))
        .succeeded()
    );

    for refused in [
        json!({ "aud": null, "token_use": "access", "client_id": "other" }),
        json!({ "aud": null, "token_use": "access" }),
        json!({ "aud": "https://other.example.com", "token_use": "access", "client_id": "desktop" }),
        json!({ "aud": "desktop", "token_use": "id" }),
        json!({ "aud": "desktop", "typ": "ID" }),
        json!({ "aud": null, "client_id": "desktop" }),
    ] {
        assert_eq!(search(&bearer(refused.clone())).status, 401, "{refused}");
    }
    gateway.wait_for_log("is not in the issuer's `audience`");
}

#[test]
fn a_client_id_never_stands_for_an_audience_that_the_config_does_not_list() {
    let issuer = Issuer::start();
    let (gateway, _upstream) = issuer.gateway(json!({}));
    let token = issuer.token(json!({ "aud": null, "token_use": "access", "client_id": RESOURCE }));

    assert_eq!(search(&holder(&gateway, &token)).status, 401);
}
