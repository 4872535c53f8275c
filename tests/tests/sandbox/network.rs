//! A confined child's only way out is the gateway's proxy.

use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::thread;

use toolward_tests::{Tinyproxy, Value, each, json};

use crate::machine::{Kernel, machines, with, with_mount};
use crate::probe::{Probe, child_with, upstream};
use crate::{PAGE, assert_has, page_server, shown};

const BY_PROXY: [&str; 2] = ["proxy-get", "proxy-connect"];
const REFUSED: &str = "HTTP/1.1 403";

/// Gives its address. It serves until the tests end.
fn udp_echo() -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    thread::spawn(move || {
        while let Ok((_, peer)) = socket.recv_from(&mut [0]) {
            let _gone = socket.send_to(b"!", peer);
        }
    });
    address
}

#[test]
fn direct_tcp_udp_and_unix_sockets_are_closed_and_network_any_opens_only_the_first_two() {
    let (page, echo) = (page_server(), udp_echo());
    let page_address = page.address.to_string();
    each(machines(), |machine| {
        let any = json!({ "write": ["work"], "network": "any" });
        let mut setup =
            child_with(json!({ "write": ["work"] })).set("upstreams.any", upstream(any));
        let mut closed = vec!["child"];
        if machine.has_namespaces() {
            let listed = json!({ "write": ["work"], "network": [page_address, echo] });
            setup = setup.set("upstreams.listed", upstream(listed));
            closed.push("listed");
        }
        let folder = machine.write(setup);
        let name = folder.path("abstract").display().to_string();
        let _listeners = [
            UnixListener::bind(folder.path("home/service.sock")).unwrap(),
            UnixListener::bind(folder.path("work/service.sock")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let gateway = machine.serve(folder);
        let [free, any] = ["free", "any"].map(|name| Probe::of(&gateway, name));
        let closed = Vec::from_iter(closed.iter().map(|name| Probe::of(&gateway, name)));
        // In a network namespace, nothing listens at the machine's addresses.
        let errors = ["EACCES", "EPERM", "ECONNREFUSED"];

        for words in [["get", &page_address], ["udp-echo", &echo]] {
            free.can(&words);
            any.can(&words);
            (closed.iter()).for_each(|probe| probe.fails_with(&words, &errors));
        }
        for words in [
            ["unix", "home/service.sock"],
            ["unix", "work/service.sock"],
            ["abstract", &name],
        ] {
            free.can(&words);
            any.cannot(&words);
            (closed.iter()).for_each(|probe| probe.fails_with(&words, &errors));
        }
    });
}

#[test]
fn the_proxy_reaches_only_listed_hosts_and_a_name_leads_to_loopback_only_if_that_is_listed() {
    let servers = [page_server(), page_server(), page_server()];
    let [first, second, unlisted] = servers.each_ref().map(|server| server.address.port());
    let by_address = |port| format!("127.0.0.1:{port}");
    let by_name = |port| format!("localhost:{port}");
    each(with(Kernel::Whole), |machine| {
        let hosts = [by_address(first), by_name(first), by_name(second)];
        let gateway = machine.start(child_with(json!({ "network": hosts })));
        let (child, free) = Probe::pair(&gateway);

        for operation in BY_PROXY {
            for allowed in [by_address(first), by_name(first)] {
                assert_has(&child.can(&[operation, &allowed]), PAGE);
            }
            for (refused, reason) in [
                (by_address(unlisted), "it is not listed"),
                (by_address(second), "it is not listed"),
                (by_name(second), "neither public nor listed"),
            ] {
                assert_has(&free.can(&["get", &refused]), PAGE);
                let response = child.can(&[operation, &refused]);
                assert_has(&response, REFUSED);
                assert_has(&response, reason);
            }
        }
        // A program that knows no proxy reaches a listed name under the same checks.
        assert_has(&child.can(&["get", &by_name(first)]), PAGE);
        let refused = child.attempt(&["get", &by_name(second)]);
        assert!(!format!("{refused:?}").contains(PAGE));
        child.fails_with(&["get", &by_name(unlisted)], &["ECONNREFUSED"]);
    });
}

#[test]
fn a_refused_connection_is_logged_counted_and_shown_with_the_line_that_allows_it() {
    let page = page_server();
    let address = page.address.to_string();
    each(with(Kernel::Whole), |machine| {
        let gateway = machine.start(child_with(json!({})));
        let child = Probe::of(&gateway, "child");
        for operation in BY_PROXY {
            assert_has(&child.can(&[operation, &address]), REFUSED);
        }

        let name = "toolward_sandbox_refused_connections_total";
        assert_eq!(gateway.metric(name, &[("upstream", "child")]), 2.0);
        gateway.wait_for_log("the sandbox refused a connection");
        let log = gateway.log();
        let warning = log.lines().find(|line| line.contains("sandbox refused"));
        assert_has(warning.unwrap(), &address);
        assert_has(warning.unwrap(), "network: [");
        let refusal = shown(&gateway, "child")["refusedConnections"][0].take();
        assert_eq!(refusal["destination"], address);
        assert_eq!(refusal["count"], 2);

        let (setting, hosts) = refusal["allow"].as_str().unwrap().split_once(": ").unwrap();
        let hosts: Value = serde_json::from_str(hosts).unwrap();
        gateway.set(&format!("upstreams.child.sandbox.{setting}"), hosts);
        assert_has(&child.can(&["proxy-get", &address]), PAGE);
    });
}

#[test]
fn connections_go_through_the_companys_proxy_whose_password_the_child_never_sees() {
    let (page, unlisted) = (page_server(), page_server());
    let [address, unlisted_address] = [&page, &unlisted].map(|it| it.address.to_string());
    let settings = format!(
        "BasicAuth staff open-sesame\nConnectPort {}",
        page.address.port()
    );
    each(with(Kernel::Whole), |machine| {
        let proxy = Tinyproxy::start(&settings);
        let url = format!("http://staff:open-sesame@{}", proxy.address());
        let setup = child_with(json!({ "network": [address] }))
            .env("HTTP_PROXY", &url)
            .env("HTTPS_PROXY", &url);
        let gateway = machine.start(setup);
        let (child, free) = Probe::pair(&gateway);

        for operation in BY_PROXY {
            assert_has(&child.can(&[operation, &address]), PAGE);
            assert_has(&child.can(&[operation, &unlisted_address]), REFUSED);
        }
        for start in ["CONNECT ", "GET http://"] {
            assert!(proxy.was_sent(&format!("{start}{address}")));
            assert!(!proxy.was_sent(&format!("{start}{unlisted_address}")));
        }
        assert_eq!(free.can(&["any-variable-holds", "open-sesame"]), "true");
        assert_eq!(child.can(&["any-variable-holds", "open-sesame"]), "false");
        child.fails_with(&["get", &proxy.address().to_string()], &["ECONNREFUSED"]);
    });
}

#[test]
fn a_list_of_hosts_works_where_parts_of_proc_are_masked_as_under_systemd() {
    let (listed, other) = (page_server(), page_server());
    let [listed, other] = [&listed, &other].map(|it| it.address.to_string());
    let machine = with(Kernel::Whole)[0];
    let folder = machine.write(child_with(json!({ "network": [listed] })));
    let gateway = machine.serve(with_mount(folder, "/dev/null", "/proc/version"));
    let (child, free) = Probe::pair(&gateway);

    assert_has(gateway.folder.run(&["check"]).ok(), "PID namespace");
    assert_has(&child.can(&["proxy-get", &listed]), PAGE);
    assert_has(&child.can(&["proxy-get", &other]), "403");
    child.fails_with(&["get", &other], &["ECONNREFUSED"]);
    child.can(&["open", "/proc/self/status"]);
    let arguments = format!("/proc/{}/cmdline", gateway.pid());
    free.can(&["open", &arguments]);
    child.cannot(&["open", &arguments]);
}

#[test]
fn a_unix_socket_is_open_only_if_it_is_listed_itself() {
    each(machines(), |machine| {
        let folder = machine.write(child_with(json!({ "write": ["work", "work/listed"] })));
        let bind = |name| UnixListener::bind(folder.path(name)).unwrap();
        let _listeners = ["work/listed", "work/other"].map(bind);
        let gateway = machine.serve(folder);
        let (child, free) = Probe::pair(&gateway);
        child.can(&["unix", "work/listed"]);
        free.can(&["unix", "work/other"]);
        child.cannot(&["unix", "work/other"]);
    });
}
