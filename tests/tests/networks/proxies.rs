//! Upstreams behind tinyproxy, and behind scripted proxies for what tinyproxy doesn't do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use toolward_tests::http::Server;
use toolward_tests::{Authority, Kind, Port, Setup, Tinyproxy, Upstream, each, json};

use crate::{failed_check, search, searchable, shop_at};

const LOGIN: &str = "BasicAuth ann opensesame";

fn url_of(proxy: &Tinyproxy, user: &str) -> String {
    format!("http://{user}@{}/", proxy.address())
}

fn assert_no_password(text: &str) {
    // The last is how `ann:` starts in Base64.
    for secret in ["sesame", "YW5uO"] {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
fn each_plain_transport_is_forwarded_with_credentials_that_only_the_proxy_sees() {
    each([Kind::Legacy, Kind::Modern, Kind::OldSse], |kind| {
        let (proxy, upstream) = (Tinyproxy::start(LOGIN), Upstream::new(kind));
        let setup = Setup::new().upstream("shop", &upstream.tools(["search"]));
        let setup = setup.env("HTTP_PROXY", &url_of(&proxy, "%61nn:%6Fpensesame"));
        let gateway = setup.env("TOOLWARD_LOG", "trace").start();

        // Back to back, since tinyproxy closes each connection without a word.
        let (alice, text) = (gateway.legacy("alice"), "x".repeat(100_000));
        for _ in 0..20 {
            let reply = alice.call("shop_search", json!({ "text": text }));
            assert!(reply.text().contains(&text));
        }
        assert!(proxy.was_sent(&format!("POST {}", upstream.server.url("/"))));
        assert_eq!(upstream.calls().len(), 20);
        for frame in upstream.frames() {
            assert_no_password(&format!("{:?}", frame.headers));
        }
        assert_no_password(&gateway.log());
    });
}

#[test]
fn https_is_tunnelled_by_name_and_keeps_http_2_its_ca_and_its_client_certificate() {
    each(["http", "https"], |scheme| {
        let (authority, company) = (Authority::default(), Authority::default());
        let upstreams = [searchable(), searchable()];
        company.issue("proxy");
        let other = Authority::default();
        let fronts = [authority.front(&upstreams[0]), other.front(&upstreams[1])];
        let ports = fronts.each_ref().map(|(_, settings)| {
            let url = url::Url::parse(settings["url"].as_str().unwrap()).unwrap();
            url.port().unwrap()
        });
        let allowed = ports.map(|port| format!("ConnectPort {port}\n")).concat();
        let proxy = Tinyproxy::start(&(allowed + LOGIN));
        let (_relay, secured) = company.relay("proxy", proxy.address(), "TLSv1.3");
        let port = match scheme {
            "http" => proxy.address().port(),
            _ => secured,
        };
        let gateway = Setup::new()
            .set("upstreams.shop", fronts[0].1.clone())
            .set("upstreams.other", fronts[1].1.clone())
            .env(
                "HTTPS_PROXY",
                &format!("{scheme}://ann:opensesame@localhost:{port}"),
            )
            .env("SSL_CERT_FILE", company.0.path("ca.pem").to_str().unwrap())
            .start();

        let alice = gateway.modern("alice");
        for tool in ["shop_search", "other_search"].repeat(2) {
            alice.call(tool, json!({})).result();
        }
        for (upstream, port) in upstreams.iter().zip(ports) {
            assert!(proxy.was_sent(&format!("CONNECT localhost:{port} ")));
            assert_eq!(upstream.calls().len(), 2);
            let headers = &upstream.calls()[0].headers;
            assert_eq!(headers.get("x-http-version"), Some("2.0"));
            assert_no_password(&format!("{headers:?}"));
        }
    });
}

#[test]
fn an_https_proxy_forwards_plain_http_only_if_its_certificate_is_trusted() {
    let (company, upstream, proxy) = (Authority::default(), searchable(), Tinyproxy::start(""));
    company.issue("proxy");
    let (_relay, port) = company.relay("proxy", proxy.address(), "TLSv1.3");
    let setup = || {
        shop_at(upstream.server.url("/mcp")).env("ALL_PROXY", &format!("https://localhost:{port}"))
    };

    let said = failed_check(setup());
    assert!(said.contains("TLS with the proxy"), "{said}");
    assert!(!proxy.was_sent("POST"));

    let trusting = setup().env("SSL_CERT_FILE", company.0.path("ca.pem").to_str().unwrap());
    search(&trusting.start()).result();
    assert!(proxy.was_sent("POST"));
}

#[test]
fn the_variables_choose_the_same_way_for_the_gateway_as_for_curl() {
    let cases = [
        ("127.0.0.1", "http_proxy", "", true),
        ("127.0.0.1", "https_proxy", "", false),
        ("127.0.0.1", "ALL_PROXY", "localhost", true),
        ("127.0.0.1", "http_proxy", "example.com, 127.0.0.0/8", false),
        ("localhost", "http_proxy", ".LOCALHOST", false),
        ("localhost", "http_proxy", "host,127.0.0.1", true),
        ("localhost", "all_proxy", "*", false),
    ];
    each(cases, |(host, variable, no_proxy, is_proxied)| {
        let (proxy, upstream) = (Tinyproxy::start(""), searchable());
        let url = format!("http://{host}:{}/mcp", upstream.server.address.port());
        let address = proxy.address().to_string();
        let variables = [(variable, &*address), ("NO_PROXY", no_proxy)];

        let mut curl = std::process::Command::new("curl");
        let _ = toolward_tests::Ran::from(curl.args(["-X", "PUT", &url]).envs(variables));
        let setup = (variables.iter()).fold(shop_at(url), |setup, (n, v)| setup.env(n, v));
        search(&setup.start()).result();

        assert_eq!(["PUT", "POST"].map(|m| proxy.was_sent(m)), [is_proxied; 2]);
    });
}

#[test]
fn a_proxys_refusal_is_named_as_the_proxys_and_shows_no_password() {
    let cases = [
        ("http", LOGIN, "", "the proxy wants credentials (HTTP 407)"),
        ("https", LOGIN, "", "the proxy wants credentials (HTTP 407)"),
        (
            "http",
            LOGIN,
            "ann:sesame",
            "the proxy refused its credentials",
        ),
        (
            "https",
            LOGIN,
            "ann:sesame",
            "the proxy refused its credentials",
        ),
        (
            "https",
            "",
            "ann:sesame",
            "the proxy forbids the request (HTTP 403)",
        ),
        ("http", "", "ann:sesame", "the proxy failed (HTTP 50"),
    ];
    each(cases, |(scheme, settings, user, cause)| {
        let (proxy, closed) = (Tinyproxy::start(settings), Port::default());
        let setup = shop_at(format!("{scheme}://{}/mcp", closed.address()));
        let said = failed_check(setup.env("ALL_PROXY", &url_of(&proxy, user)));
        assert!(said.contains(cause), "{said}");
        assert!(said.contains(&format!("through the proxy {}", proxy.address())));
        assert_no_password(&said);
    });
}

#[test]
fn a_proxy_that_is_down_is_never_gone_round() {
    let (closed, upstream) = (Port::default(), searchable());
    let setup = shop_at(upstream.server.url("/mcp"));
    let said = failed_check(setup.env("HTTP_PROXY", &closed.address().to_string()));
    assert!(
        said.contains(&format!("the proxy {}", closed.address())),
        "{said}"
    );
    assert!(upstream.frames().is_empty());
}

#[test]
fn a_forwarded_call_counts_as_not_sent_only_where_the_proxys_answer_proves_it() {
    let cases = [
        (407, ("Proxy-Authenticate", "Basic"), true),
        (403, ("Server", "tinyproxy/1.11.1"), true),
        (503, ("Server", "tinyproxy/1.11.1"), false),
        (503, ("X-Squid-Error", "ERR_CONNECT_FAIL 111"), true),
        (502, ("X-Squid-Error", "ERR_ZERO_SIZE_OBJECT 0"), false),
        (502, ("Content-Type", "text/html"), false),
    ];
    each(cases, |(status, header, is_retryable)| {
        // The scripted upstream reads absolute form as well, so it can play its own proxy.
        let (upstream, closed) = (Upstream::modern().tools(["search"]), Port::default());
        let gateway = shop_at(format!("http://{}/mcp", closed.address()))
            .env("HTTP_PROXY", &upstream.server.address.to_string())
            .start();
        search(&gateway).result();
        let refused = Arc::new(AtomicUsize::new(0));
        let count = refused.clone();
        upstream.intercept(move |exchange| {
            exchange.json()["method"] == "tools/call" && {
                count.fetch_add(1, Ordering::SeqCst);
                exchange.respond(status, &[header], "")
            }
        });

        assert_eq!(search(&gateway).detail()["retryable"], is_retryable);
        assert!(is_retryable || refused.load(Ordering::SeqCst) == 1);
        gateway.wait_for_log("the proxy");
    });
}

#[test]
fn a_call_whose_upstream_answers_with_a_proxys_page_runs_once() {
    const SQUID: (&str, &str) = ("X-Squid-Error", "ERR_CONNECT_FAIL 111");
    let cases: [(u16, &[_]); 4] = [
        (503, &[SQUID]),
        (503, &[SQUID, ("Via", "1.1 inner (squid/5.7)")]),
        (500, &[("Server", "tinyproxy/1.11.1")]),
        (407, &[("Proxy-Authenticate", "Basic")]),
    ];
    each(cases, |(status, headers)| {
        let (proxy, upstream) = (Tinyproxy::start(""), Upstream::modern().tools(["search"]));
        let ran = Arc::new(AtomicUsize::new(0));
        let count = ran.clone();
        upstream.intercept(move |exchange| {
            exchange.json()["method"] == "tools/call" && {
                count.fetch_add(1, Ordering::SeqCst);
                exchange.respond(status, headers, "")
            }
        });
        let gateway = shop_at(upstream.server.url("/mcp"))
            .env("HTTP_PROXY", &proxy.address().to_string())
            .start();

        assert_eq!(search(&gateway).detail()["retryable"], false);
        assert_eq!(ran.load(Ordering::SeqCst), 1);
    });
}

#[test]
fn a_proxy_that_promises_to_keep_a_connection_gets_the_next_request_on_it() {
    let (upstream, closed) = (Upstream::modern().tools(["search"]), Port::default());
    let peers = Arc::new(Mutex::new(Vec::new()));
    let seen = peers.clone();
    upstream.intercept(move |exchange| {
        let call = exchange.json();
        call["method"] == "tools/call" && {
            seen.lock().unwrap().push(exchange.peer());
            let reply = json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "content": [] } });
            let headers = [
                ("Content-Type", "application/json"),
                ("Connection", "keep-alive"),
            ];
            exchange.respond(200, &headers, reply.to_string())
        }
    });
    let gateway = shop_at(format!("http://{}/mcp", closed.address()))
        .env("HTTP_PROXY", &upstream.server.address.to_string())
        .start();
    toolward_tests::eventually("two calls share a connection", || {
        search(&gateway).result();
        matches!(peers.lock().unwrap()[..], [.., one, next] if one == next)
    });
}

#[test]
fn a_proxy_that_answers_connect_with_nonsense_or_not_at_all_is_named() {
    each(
        [("", "hung up"), ("ann:sesame\r\n\r\n", "not HTTP")],
        |(reply, cause)| {
            let proxy = Server::http(move |exchange| _ = exchange.write(reply.as_bytes()));
            let closed = Port::default();
            let setup = shop_at(format!("https://{}/mcp", closed.address()));
            let said = failed_check(setup.env("HTTPS_PROXY", &proxy.url("")));
            assert!(
                said.contains("through the proxy") && said.contains(cause),
                "{said}"
            );
            assert_no_password(&said);
        },
    );
}

#[test]
fn a_value_that_cannot_be_used_stops_the_start_and_is_not_quoted() {
    let cases = [
        ("ALL_PROXY", "socks5h://ann:sesame@localhost:1", "SOCKS"),
        ("https_proxy", "http://ann:sesame@localhost:port", "port"),
        ("HTTP_PROXY", "http://ann:open/sesame@localhost:1", "%2F"),
    ];
    each(cases, |(variable, value, cause)| {
        let folder = Setup::new().env(variable, value).write();
        for command in ["check", "serve"] {
            let ran = folder.run(&[command]);
            assert_eq!(ran.code, Some(1));
            assert!(
                ran.stderr.contains(variable) && ran.stderr.contains(cause),
                "{ran:?}"
            );
            assert_no_password(&ran.stderr);
        }
    });
}
