//! Host and Origin checks, CORS, and the client's address behind proxies.

use toolward_tests::http::{Headers, Request};
use toolward_tests::{Folder, json};

use crate::{audited_search, orders, search};

const APP: &str = "https://app.example.com";

#[test]
fn a_rebound_name_is_refused_and_the_gateways_own_names_are_not() {
    let (setup, upstream) = orders();
    let gateway = setup.set("public_url", "https://mcp.example.com").start();
    let status = |host: &str| search(&gateway.client("alice").header("Host", host)).status;
    for host in [
        "evil.example.com",
        "localhost.evil.example.com:80",
        "127.0.0.1.example.com",
        "0.0.0.0",
    ] {
        assert_eq!(status(host), 403, "{host}");
    }
    assert!(upstream.calls().is_empty());
    for host in [
        "mcp.example.com",
        "MCP.Example.com:443",
        "localhost:1",
        "127.0.0.1",
        "[::1]:8090",
    ] {
        assert_eq!(status(host), 200, "{host}");
    }
}

#[test]
fn allowed_hosts_adds_names_for_calls_and_for_the_key_set() {
    let (setup, _upstream) = orders();
    let gateway = setup.set("public_url", "https://mcp.example.com").start();
    let status = |host: &str| {
        let call = search(&gateway.client("alice").header("Host", host)).status;
        let keys = Request::new("GET", gateway.address(), "/.well-known/jwks.json");
        assert_eq!(keys.header("Host", host).send().status, call, "{host}");
        call
    };
    assert_eq!(status("toolward:8090"), 403);

    gateway.set(
        "allowed_hosts",
        json!(["Toolward:8090", "*.svc.cluster.local"]),
    );

    for host in [
        "toolward:8090",
        "TOOLWARD",
        "toolward.mcp.svc.cluster.local.:80",
        "mcp.example.com",
    ] {
        assert_eq!(status(host), 200, "{host}");
    }
    for host in [
        "toolward.example.com",
        "mytoolward",
        "svc.cluster.local",
        "xsvc.cluster.local",
    ] {
        assert_eq!(status(host), 403, "{host}");
    }
}

#[test]
fn allowed_hosts_takes_only_names_and_never_opens_an_anonymous_gateway() {
    let folder = Folder::default();
    folder.write("policy.yaml", "{version: 1, rules: []}");
    let refusal = |host: &str, auth: &str| {
        let config =
            format!("{{version: 1, allowed_hosts: ['{host}'], auth: {auth}, upstreams: {{}}}}");
        folder.write("toolward.yaml", config);
        folder.run(&["check"]).stderr
    };
    for host in [
        "*",
        "*.",
        "tool*",
        "http://toolward",
        "a/mcp",
        "a, b",
        ".example.com",
        "",
    ] {
        assert!(refusal(host, "{}").contains("not a host name"), "{host}");
    }
    assert!(refusal("toolward", "{anonymous: {subject: me}}").contains("would let in anyone"));
}

#[test]
fn a_foreign_origin_is_refused_even_with_a_good_key() {
    let (setup, upstream) = orders();
    let gateway = setup.set("allowed_origins", json!([APP])).start();
    let from = |origin: &str| search(&gateway.client("alice").header("Origin", origin));
    for origin in [
        "https://evil.example.com",
        "https://app.example.com.evil.example.com",
        "https://app.example.com:8443",
        "http://app.example.com",
        "http://localhost.evil.example.com",
        "http://localhost:80@evil.example.com",
        "null",
        "",
    ] {
        let reply = from(origin);
        assert_eq!(reply.status, 403, "{origin}");
        assert_eq!(reply.headers.get("Access-Control-Allow-Origin"), None);
    }
    assert!(upstream.calls().is_empty());
    for origin in [
        APP,
        "http://localhost:6274",
        "http://127.0.0.1:3000",
        "http://[::1]",
    ] {
        assert_eq!(
            from(origin).headers.get("Access-Control-Allow-Origin"),
            Some(origin)
        );
    }
}

#[test]
fn a_preflight_needs_no_credential_and_allows_every_mcp_header() {
    let (setup, _upstream) = orders();
    let gateway = setup.set("allowed_origins", json!([APP])).start();
    let asked = [
        "authorization",
        "mcp-protocol-version",
        "mcp-method",
        "mcp-name",
        "mcp-param-region",
    ];
    let preflight = |path: &str, origin: &str| {
        let request = gateway.request("OPTIONS", path).header("Origin", origin);
        let request = request.header("Access-Control-Request-Method", "DELETE");
        request
            .header("Access-Control-Request-Headers", &asked.join(","))
            .send()
    };
    for path in [
        "/mcp",
        "/servers/orders/mcp",
        "/messages",
        "/.well-known/oauth-protected-resource",
    ] {
        let reply = preflight(path, APP);
        assert_eq!(reply.status, 204, "{path}");
        assert_eq!(reply.headers.get("Access-Control-Allow-Origin"), Some(APP));
        assert_lists(
            &reply.headers,
            "Access-Control-Allow-Methods",
            &["post", "get", "delete"],
        );
        assert_lists(&reply.headers, "Access-Control-Allow-Headers", &asked);
    }
    assert_eq!(preflight("/mcp", "https://evil.example.com").status, 403);
}

#[test]
fn replies_streams_and_challenges_all_expose_the_session_and_the_challenge() {
    let (setup, _upstream) = orders();
    let gateway = setup.set("allowed_origins", json!([APP])).start();
    let alice = gateway.legacy("alice").header("Origin", APP);
    let refused = search(&gateway.stranger().header("Origin", APP));
    assert_eq!(refused.status, 401);
    for headers in [
        search(&alice).headers,
        alice.listen().response.headers,
        refused.headers,
    ] {
        assert_eq!(headers.get("Access-Control-Allow-Origin"), Some(APP));
        assert_lists(
            &headers,
            "Access-Control-Expose-Headers",
            &["mcp-session-id", "www-authenticate"],
        );
        assert_lists(&headers, "Vary", &["origin"]);
    }
}

#[test]
fn only_a_trusted_proxy_may_say_who_the_client_is() {
    let (setup, _upstream) = orders();
    let gateway = setup.start();
    let alice = gateway
        .client("alice")
        .header("X-Forwarded-For", "203.0.113.9, 198.51.100.7");
    assert_eq!(audited_search(&gateway, &alice)["ip"], "127.0.0.1");
    gateway.set("trusted_proxies", json!(["127.0.0.0/8"]));
    assert_eq!(audited_search(&gateway, &alice)["ip"], "198.51.100.7");
}

#[track_caller]
fn assert_lists(headers: &Headers, name: &str, wanted: &[&str]) {
    let value = headers.get(name).unwrap_or_default().to_lowercase();
    let listed: Vec<_> = value.split(',').map(str::trim).collect();
    assert!(
        wanted.iter().all(|item| listed.contains(item)),
        "{name}: {value}"
    );
}
