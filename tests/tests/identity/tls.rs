//! TLS and HTTP/2 on both sides: `curl` in front, Node behind, certificates from `openssl`.

use toolward_tests::{Authority, Gateway, Setup, Upstream, Value, eventually, json, key_of};

use crate::{orders, search};

#[test]
fn both_listeners_serve_tls_and_a_large_call_passes_over_either_version_of_http() {
    let authority = Authority::default();
    let (gateway, _upstream) = serving(&authority);
    let text = "x".repeat(1_500_000);
    let params = json!({ "name": "orders_search", "arguments": { "text": text } });
    authority.0.write(
        "call.json",
        gateway.stranger().frame("tools/call", params).to_string(),
    );
    let url = format!("https://localhost:{}/mcp", gateway.address().port());
    for (option, version) in [("--http2", "2"), ("--http1.1", "1.1")] {
        let key = format!("X-API-Key: {}", key_of("alice"));
        let arguments = [
            option,
            "-H",
            &key,
            "--json",
            "@call.json",
            "-w",
            "\n%{http_version}",
            &url,
        ];
        let printed = authority.curl(&arguments).unwrap();
        let (body, spoken) = printed.rsplit_once('\n').unwrap();
        assert_eq!(spoken, version);
        assert!(body.contains(&text), "{body:.300}");
    }
    assert!(
        authority
            .curl(&[
                "--fail",
                &format!("https://{}/healthz", gateway.admin_address())
            ])
            .is_some()
    );
    let rebound = authority.curl(&[
        "--http2",
        "-H",
        "Host: evil.example.com",
        "-w",
        "%{http_code}",
        &url,
    ]);
    assert!(rebound.unwrap().ends_with("403"));
}

#[test]
fn a_renewed_certificate_is_served_without_a_restart_and_half_a_renewal_breaks_nothing() {
    let (old, new) = (Authority::default(), Authority::default());
    let (gateway, _upstream) = serving(&old);
    let url = format!("https://{}/.well-known/jwks.json", gateway.address());
    let (cert, key) = new.issue("gateway");
    assert!(new.curl(&[&url]).is_none());

    gateway.folder.write(
        "cert.pem",
        format!("\u{feff}{}", cert.replace('\n', "\r\n")),
    );
    eventually("the gateway notices the odd pair", || {
        assert!(old.curl(&[&url]).is_some());
        gateway
            .log()
            .contains("the previous certificate stays in use")
    });
    gateway.folder.write("key.pem", key);
    eventually("the new certificate is served", || {
        new.curl(&[&url]).is_some()
    });
}

#[test]
fn a_bad_certificate_or_a_taken_port_stops_the_start_and_is_named() {
    let authority = Authority::default();
    let ((cert, _), (_, other_key)) = (authority.issue("one"), authority.issue("two"));
    let (_, taken) = orders();
    for (setup, cause) in [
        (
            with_certificate(orders().0, &cert, &other_key),
            "the key is not",
        ),
        (with_certificate(orders().0, "not PEM", &other_key), "PEM"),
        (
            orders().0.set("listen", taken.server.address.to_string()),
            "cannot listen",
        ),
    ] {
        let ran = setup.write().run(&["serve"]);
        let words: Vec<_> = ran
            .stderr
            .split_whitespace()
            .filter(|word| *word != "│")
            .collect();
        assert_eq!(ran.code, Some(1));
        assert!(words.join(" ").contains(cause), "{}", ran.stderr);
    }
}

#[test]
fn an_upstream_is_reached_over_http_2_with_a_private_ca_and_a_renewable_client_certificate() {
    let authority = Authority::default();
    let upstream = Upstream::legacy().tools(["search"]);
    let (_front, settings) = authority.front(&upstream);
    let gateway = Setup::new().set("upstreams.orders", settings).start();
    let alice = gateway.modern("alice");
    let text = "x".repeat(300_000);
    assert!(
        alice
            .call("orders_search", json!({ "text": text }))
            .text()
            .contains(&text)
    );
    let headers = &upstream.calls()[0].headers;
    assert_eq!(
        (headers.get("x-http-version"), headers.get("x-client-name")),
        (Some("2.0"), Some("client"))
    );

    let (cert, key) = authority.issue("renewed");
    authority.0.write("client.pem", cert);
    authority.0.write("client.key", key);
    eventually("the new client certificate is used", || {
        search(&alice).result();
        upstream
            .calls()
            .last()
            .unwrap()
            .headers
            .get("x-client-name")
            == Some("renewed")
    });
}

#[test]
fn an_upstream_that_another_authority_vouches_for_is_sent_nothing() {
    let (authority, other) = (Authority::default(), Authority::default());
    let upstream = Upstream::legacy().tools(["search"]);
    let (_front, settings) = authority.front(&upstream);
    let gateway = Setup::new()
        .set("upstreams.right", settings.clone())
        .set("upstreams.wrong", settings.clone())
        .set("upstreams.wrong.ca", json!(other.0.path("ca.pem")))
        .set("upstreams.system", settings)
        .set("upstreams.system.ca", Value::Null)
        .start();
    let alice = gateway.modern("alice");
    let succeeded = ["right", "wrong", "system"]
        .map(|name| alice.call(&format!("{name}_search"), json!({})).succeeded());
    assert_eq!(
        (succeeded, upstream.calls().len()),
        ([true, false, false], 1)
    );
    gateway.wait_for_log("invalid peer certificate");
}

fn serving(authority: &Authority) -> (Gateway, Upstream) {
    let ((setup, upstream), (cert, key)) = (orders(), authority.issue("gateway"));
    (with_certificate(setup, &cert, &key).start(), upstream)
}

fn with_certificate(setup: Setup, cert: &str, key: &str) -> Setup {
    setup
        .file("cert.pem", cert)
        .file("key.pem", key)
        .set("tls", json!({ "cert": "cert.pem", "key": "key.pem" }))
}
