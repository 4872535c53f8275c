//! A name with two addresses, of which the first is no good.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use toolward_tests::http::Server;
use toolward_tests::{Authority, Gateway, Setup, Tinyproxy};

use crate::{search, searchable, shop_at};

/// Starts the gateway with a hosts file of its own, in a mount namespace of its own.
fn start_with_two_addresses(setup: Setup) -> Gateway {
    let hosts = "127.0.0.1 shop.test\n127.0.0.2 shop.test\n";
    let script = r#"mount --bind hosts /etc/hosts && exec "$0" "$@""#;
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", script];
    let setup = setup.file("hosts", hosts).env("RESOLV_MULTI", "on");
    Gateway::start(setup.write().through(&unshare), &["serve"])
}

/// Passes what arrives at `port` of the second address on to `server`.
fn relay_from_second_address(port: u16, server: SocketAddr) {
    let listener = TcpListener::bind(("127.0.0.2", port)).unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(server).unwrap();
            let back = (far.try_clone().unwrap(), near.try_clone().unwrap());
            for (mut from, mut to) in [(near, far), back] {
                thread::spawn(move || {
                    let _ = io::copy(&mut from, &mut to);
                    to.shutdown(std::net::Shutdown::Write)
                });
            }
        }
    });
}

/// A port of the first address that drops each SYN, since its queue is full.
fn dropping() -> (u16, (TcpListener, Vec<TcpStream>)) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_millis(500)).ok();
    let queued = std::iter::from_fn(connect).collect();
    (address.port(), (listener, queued))
}

#[test]
fn an_upstream_whose_first_address_drops_packets_is_reached_at_its_second() {
    let (upstream, (port, _full)) = (searchable(), dropping());
    relay_from_second_address(port, upstream.server.address);
    let gateway = start_with_two_addresses(shop_at(format!("http://shop.test:{port}/mcp")));
    assert!(search(&gateway).succeeded());
}

#[test]
fn a_proxy_whose_first_address_drops_packets_is_reached_at_its_second() {
    let (upstream, proxy, (port, _full)) = (searchable(), Tinyproxy::start(""), dropping());
    relay_from_second_address(port, proxy.address());
    let setup = shop_at(upstream.server.url("/mcp"));
    let gateway = start_with_two_addresses(setup.env("HTTP_PROXY", &format!("shop.test:{port}")));
    assert!(search(&gateway).succeeded() && proxy.was_sent("POST"));
}

#[test]
fn an_address_that_connects_and_then_fails_the_handshake_is_passed_over() {
    let (upstream, authority, broken) = (searchable(), Authority::default(), Server::tcp(drop));
    authority.certify("own", "-addext subjectAltName=DNS:shop.test");
    let (_front, secured) = authority.relay("own", upstream.server.address, "TLSv1.3");
    let port = broken.address.port();
    relay_from_second_address(port, ([127, 0, 0, 1], secured).into());
    let setup = shop_at(format!("https://shop.test:{port}/mcp"));
    let setup = setup.set("upstreams.shop.ca", authority.0.path("own.pem").to_str());
    assert!(search(&start_with_two_addresses(setup)).succeeded());
}
