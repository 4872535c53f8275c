//! Client certificates, private authorities, and mistakes in the settings for Redis.

use toolward_tests::{Authority, Kind, Port, Redis, Setup, eventually, json};

use crate::{REMEMBERING, charge, setup, shop};

/// Redis presents `NAME.pem`, and wants a client certificate from the same authority.
fn redis_as(Authority(files): &Authority, name: &str, port: &Port) -> Redis {
    let folder = files.path("").display().to_string();
    let settings = format!(
        "--bind 127.0.0.1 --tls-port {} --tls-cert-file {folder}/{name}.pem \
         --tls-key-file {folder}/{name}.key --tls-ca-cert-file {folder}/ca.pem",
        port.address().port()
    );
    Redis::with(&Vec::from_iter(settings.split_whitespace()))
}

fn presenting(setup: Setup, port: &Port, ca: String, (cert, key): &(String, String)) -> Setup {
    (setup.set("store.redis", format!("rediss://{}", port.address())))
        .file("ca.pem", ca)
        .file("client.pem", cert)
        .file("client.key", key)
        .set("store.ca", "ca.pem")
        .set("store.client_cert", "client.pem")
        .set("store.client_key", "client.key")
}

#[test]
fn redis_gets_the_client_certificate_and_a_renewed_one_needs_no_restart() {
    let (authority, port, (shop, _)) = (Authority::default(), Port::default(), shop(Kind::Modern));
    authority.issue("server");
    let redis = redis_as(&authority, "server", &port);
    let with = |pair| {
        let setup = setup(&shop, REMEMBERING).redis(&redis);
        presenting(setup, &port, authority.0.read("ca.pem"), pair)
    };
    let (good, foreign) = (
        authority.issue("client"),
        Authority::default().issue("client"),
    );

    let as_on_windows = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let saved = (as_on_windows(&good.0), as_on_windows(&good.1));
    charge(&with(&saved).start(), "R1").result();

    let none = with(&good).set("store.client_cert", json!(null));
    let none = none.set("store.client_key", json!(null)).start();
    none.wait_for_log("Redis can't be used");
    assert_eq!(charge(&none, "R2").category(), "DEPENDENCY_UNAVAILABLE");

    let gateway = with(&foreign).start();
    assert_eq!(charge(&gateway, "R2").category(), "DEPENDENCY_UNAVAILABLE");
    gateway.folder.write("client.pem", &good.0);
    gateway.folder.write("client.key", &good.1);
    eventually("the call runs", || charge(&gateway, "R2").succeeded());

    let mixed = (good.0.clone(), foreign.1.clone());
    let ran = with(&mixed).write().run(&["check"]);
    assert!(
        ran.code == Some(1) && ran.stderr.contains("client.key"),
        "{ran:?}"
    );
}

#[test]
fn a_self_signed_certificate_is_trusted_as_ca_under_its_own_name_only() {
    let (authority, port, (shop, _)) = (Authority::default(), Port::default(), shop(Kind::Modern));
    let options = "-addext basicConstraints=critical,CA:TRUE -addext subjectAltName=DNS:redis.test";
    authority.certify("own", options);
    authority.certify("twin", options);
    let (redis, client) = (
        redis_as(&authority, "own", &port),
        authority.issue("client"),
    );
    let start = |ca: &str, name: Option<&str>| {
        let setup = setup(&shop, REMEMBERING).redis(&redis);
        let setup = presenting(setup, &port, authority.0.read(ca), &client);
        setup.set("store.server_name", name).start()
    };

    charge(&start("own.pem", Some("redis.test")), "R1").result();

    start("own.pem", None).wait_for_log("not valid for name");
    start("twin.pem", Some("redis.test")).wait_for_log("invalid peer certificate");
}

#[test]
fn a_certificate_of_version_1_serves_as_the_gateways_and_is_explained_as_that_of_redis() {
    let (authority, (shop, _)) = (Authority::default(), shop(Kind::Modern));
    authority.issue("server");
    let pair = authority.issue_version_1("old", "127.0.0.1");
    let start = |name| {
        let port = Port::default();
        let redis = redis_as(&authority, name, &port);
        let setup = setup(&shop, REMEMBERING).redis(&redis);
        (
            presenting(setup, &port, authority.0.read("ca.pem"), &pair).start(),
            redis,
            port,
        )
    };

    charge(&start("server").0, "R1").result();
    start("old").0.wait_for_log("X.509 version 1");
}

#[test]
fn a_mistake_in_the_settings_is_named_and_shows_no_password() {
    for (settings, wrong) in [
        ("sentinels: []", "this list is empty"),
        (
            "sentinels: [':hunter22@one:26379']",
            "not a sentinel's address",
        ),
        (
            "sentinels: [one:port], sentinel_password: hunter22",
            "not a sentinel's address",
        ),
        ("sentinel_password: hunter22", "there are none"),
        (
            "sentinels: [one], sentinel_username: u, password: hunter22",
            "has no password",
        ),
        ("username: u", "has no password"),
        (
            "client_cert: c.pem, client_key: c.pem",
            "`client_cert` is for TLS",
        ),
        ("client_key: c.pem", "go together"),
    ] {
        let folder = Setup::new().write();
        let store = format!("{{redis: 'redis://main', secret: 0123456789abcdefg, {settings}}}");
        folder.write(
            "toolward.yaml",
            format!("version: 1\nupstreams: {{}}\nstore: {store}\n"),
        );
        let said = folder.run(&["check"]).stderr;
        assert!(said.contains(wrong) && !said.contains("hunter22"), "{said}");
    }
}
