//! What else the two programs connect to goes through the proxy too.

use std::process::Command;
use std::sync::mpsc::channel;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use toolward_tests::http::Server;
use toolward_tests::{
    ALLOW_ALL, Authority, Folder, Port, Ran, Setup, Tinyproxy, WAIT_TIMEOUT, binary, each,
    eventually, json, key_of,
};

use crate::{search, searchable};

#[test]
fn an_issuer_a_token_endpoint_a_webhook_and_a_collector_are_reached_through_the_proxy() {
    let services = Server::http(|exchange| {
        let at = |path: &str| format!("http://{}{path}", exchange.headers.get("Host").unwrap());
        let everything = json!({
            "issuer": at(""), "jwks_uri": at("/keys"), "introspection_endpoint": at("/introspect"),
            "keys": [], "active": false, "access_token": "issued", "token_type": "Bearer",
        });
        exchange.respond_json(200, &everything);
    });
    let proxy = Tinyproxy::start("");
    let client = json!({ "client_id": "toolward", "client_secret": "the-secret-of-the-gateway" });
    let issuer = json!({ "issuer": services.url(""), "introspection": client });
    let approval = "tools: [{match: [shop/search], approval: {by: {groups: [admin]}, wait: 0s}}]";
    let gateway = Setup::new()
        .upstream("shop", &searchable())
        .policy(&format!("{ALLOW_ALL}{approval}"))
        .set("upstreams.shop.oauth", client)
        .set("upstreams.shop.oauth.grant", "client_credentials")
        .set("upstreams.shop.oauth.token_url", services.url("/token"))
        .set("public_url", "https://mcp.example.com")
        .set("auth.oauth", json!([issuer]))
        .set("approvals.webhook", services.url("/hook"))
        .set("telemetry.otlp", services.url(""))
        .env("OTEL_BSP_SCHEDULE_DELAY", "20")
        .env("HTTP_PROXY", &proxy.address().to_string())
        .start();

    search(&gateway);
    let parts = [
        json!({ "alg": "ES256", "kid": "a" }),
        json!({ "iss": services.url("") }),
        json!(0),
    ];
    let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    for token in ["opaque", &token.join(".")] {
        gateway
            .stranger()
            .bearer(token)
            .request("tools/list", json!({}));
    }

    for (method, path) in [
        ("GET", "/.well-known/"),
        ("GET", "/keys"),
        ("POST", "/introspect"),
        ("POST", "/token"),
        ("POST", "/hook"),
        ("POST", "/v1/traces"),
    ] {
        let request = format!("{method} {}", services.url(path));
        eventually(&request, || proxy.was_sent(&request));
    }
}

#[test]
fn a_command_hands_the_admin_key_to_a_proxy_only_for_another_machine() {
    let (tell, told) = channel();
    let proxy = Server::http(move |exchange| {
        tell.send(exchange.path.clone()).unwrap();
        exchange.respond(407, &[], "");
    });
    let port = Port::default();
    let gateway = Setup::new()
        .set("admin.listen", port.address().to_string())
        .env("ALL_PROXY", &proxy.url(""))
        .env("TOOLWARD_KEY", &key_of("admin"))
        .start();
    let list = |more: &[&str]| gateway.folder.run(&[&["approvals", "list"], more].concat());

    list(&[]).ok();
    for host in ["127.0.0.1", "localhost"] {
        list(&["--url", &format!("http://{host}:{}", port.address().port())]).ok();
    }
    assert!(told.try_recv().is_err());

    let ran = list(&["--url", "http://gateway.invalid"]);
    assert!(
        ran.stderr.contains("the proxy wants credentials"),
        "{ran:?}"
    );
    let asked = told.recv_timeout(WAIT_TIMEOUT).unwrap();
    assert!(asked.starts_with("http://gateway.invalid/api/mcp/"));
}

/// The knowledge base asks `hub` for a model. Gives its error.
fn fetch_model(hub: &str, variables: &[(&str, &str)]) -> String {
    let folder = Folder::default();
    folder.write("docs/a.md", "Some text.");
    let mut command = Command::new(binary("toolward-kb"));
    command
        .args([
            "index", "docs", "--state", "state", "--models", "models", "--hub", hub,
        ])
        .env_remove("HF_TOKEN")
        .envs(variables.iter().copied());
    Ran::from(command.current_dir(folder.path(""))).stderr
}

#[test]
fn the_knowledge_base_chooses_a_proxy_for_each_redirect_and_trusts_ssl_cert_file() {
    each(["http", "https"], |scheme| {
        let (tell, told) = channel();
        let files = Server::http(move |exchange| {
            tell.send(exchange.headers.clone()).unwrap();
            exchange.respond(410, &[], "");
        });
        let company = Authority::default();
        company.certify(
            "own",
            "-addext basicConstraints=CA:TRUE -subj /CN=localhost",
        );
        let (_front, port) = company.relay("own", files.address, "TLSv1.3");
        let moved = format!("https://localhost:{port}/file");
        let hub =
            Server::http(move |exchange| _ = exchange.respond(302, &[("Location", &moved)], ""));
        let proxy = Tinyproxy::start(&format!("BasicAuth ann opensesame\nConnectPort {port}"));
        let (_relay, secured) = company.relay("own", proxy.address(), "TLSv1.3");
        let proxy_url = match scheme {
            "http" => format!("ann:opensesame@{}", proxy.address()),
            _ => format!("https://ann:opensesame@localhost:{secured}"),
        };
        let roots = company.0.path("own.pem");
        let variables = [
            ("ALL_PROXY", &*proxy_url),
            ("SSL_CERT_FILE", roots.to_str().unwrap()),
        ];

        let said = fetch_model(&hub.url(""), &variables);

        assert!(said.contains("410"), "{said}");
        assert!(proxy.was_sent(&format!("GET {}", hub.url("/"))));
        assert!(proxy.was_sent(&format!("CONNECT localhost:{port} ")));
        assert_eq!(told.try_recv().unwrap().get("Proxy-Authorization"), None);
    });
}

#[test]
fn the_knowledge_base_heeds_no_proxy_and_names_a_proxy_that_fails() {
    let (hub, closed) = (
        Server::http(|asked| _ = asked.respond(410, &[], "")),
        Port::default(),
    );
    let proxy = format!("ann:sesame@{}", closed.address());
    for (variables, cause) in [
        (
            [("HTTP_PROXY", &*proxy), ("NO_PROXY", "127.0.0.0/8")],
            "410",
        ),
        ([("HTTPS_PROXY", &*proxy), ("NO_PROXY", "")], "410"),
        (
            [("HTTP_PROXY", &*proxy), ("NO_PROXY", "")],
            "through the proxy",
        ),
        (
            [("ALL_PROXY", "socks5://localhost:1"), ("NO_PROXY", "")],
            "SOCKS",
        ),
    ] {
        let said = fetch_model(&hub.url(""), &variables);
        assert!(said.contains(cause) && !said.contains("sesame"), "{said}");
    }
}
