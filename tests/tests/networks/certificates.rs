//! What may be given as `ca`, or in `SSL_CERT_FILE` and `SSL_CERT_DIR`.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use toolward_tests::{Authority, Gate, Program, Setup, Upstream, each, eventually, json, pairs};

use crate::{failed_check, search, searchable, shop_at};

pub(crate) const NAMED: &str = "-addext subjectAltName=DNS:localhost";
pub(crate) const IS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";

/// An upstream that shows `server.pem`, and a gateway in the making that is to reach it.
pub(crate) fn serving(authority: &Authority, version: &str) -> (Setup, (Upstream, Program)) {
    let upstream = searchable();
    let (front, port) = authority.relay("server", upstream.server.address, version);
    (
        shop_at(format!("https://localhost:{port}/mcp")),
        (upstream, front),
    )
}

pub(crate) fn trusting(setup: Setup, pem: String) -> Setup {
    setup.file("ca.pem", pem).set("upstreams.shop.ca", "ca.pem")
}

#[test]
fn a_self_signed_certificate_is_its_own_ca_however_openssl_made_it() {
    let ways = [
        &*format!("{NAMED} {IS_CA}"),
        &format!("{NAMED} -addext basicConstraints=CA:FALSE"),
        &format!("-subj /CN=LocalHost {IS_CA}"),
        // With no extension, OpenSSL 3.0 makes a certificate of version 1.
        "-subj /CN=localhost",
    ];
    each(
        pairs(&ways, &["TLSv1.2", "TLSv1.3"]),
        |(options, version)| {
            let authority = Authority::default();
            authority.certify("server", options);
            let (setup, _server) = serving(&authority, version);
            let bundle = authority.0.read("ca.pem") + &authority.0.read("server.pem");
            assert!(search(&trusting(setup, bundle).start()).succeeded());
        },
    );
}

#[test]
fn a_self_signed_certificate_must_still_have_the_name_and_be_for_a_server() {
    let cases = [
        ("-subj /CN=other", "not valid for name"),
        (
            "-subj /CN=localhost -addext subjectAltName=DNS:other",
            "not valid for name",
        ),
        (
            "-subj /CN=localhost -addext extendedKeyUsage=clientAuth",
            "InvalidPurpose",
        ),
    ];
    each(cases, |(options, cause)| {
        let authority = Authority::default();
        authority.certify("server", &format!("{IS_CA} {options}"));
        let (setup, _server) = serving(&authority, "TLSv1.3");
        let said = failed_check(trusting(setup, authority.0.read("server.pem")));
        assert!(said.contains(cause), "{said}");
    });
}

#[test]
fn a_self_signed_certificate_must_still_be_within_its_dates() {
    let config = "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nserial=serial\nnew_certs_dir=.\n\
                  default_md=sha256\npolicy=any\n[any]\ncommonName=supplied\n";
    each(
        [(2001, "Expired"), (2201, "NotValidYet")],
        |(year, cause)| {
            let authority = Authority::default();
            authority.certify("server", "");
            for (name, contents) in [("config", config), ("index", ""), ("serial", "01\n")] {
                authority.0.write(name, contents);
            }
            authority
                .openssl("req -config /dev/null -new -key server.key -subj /CN=localhost -out csr");
            authority.openssl(&format!(
            "ca -batch -notext -config config -selfsign -keyfile server.key -in csr -out server.pem \
             -startdate {year}0101000000Z -enddate {year}0201000000Z"
        ));
            let (setup, _server) = serving(&authority, "TLSv1.3");
            let said = failed_check(trusting(setup, authority.0.read("server.pem")));
            assert!(said.contains(cause), "{said}");
        },
    );
}

#[test]
fn another_self_signed_certificate_with_the_same_name_is_refused() {
    let authority = Authority::default();
    for name in ["server", "expected"] {
        authority.certify(name, &format!("-subj /CN=localhost {NAMED} {IS_CA}"));
    }
    let (setup, (upstream, _front)) = serving(&authority, "TLSv1.3");
    let said = failed_check(trusting(setup, authority.0.read("expected.pem")));
    assert!(
        said.contains("self-signed") && said.contains("`ca`"),
        "{said}"
    );
    assert!(upstream.frames().is_empty());
}

#[test]
fn any_certificate_of_the_servers_chain_can_be_the_ca() {
    each(["ca.pem", "middle.pem", "leaf.pem"], |trusted| {
        let authority = Authority::default();
        authority.certify("middle", &format!("-CA ca.pem -CAkey ca.key {IS_CA}"));
        authority.certify(
            "server",
            &format!("-CA middle.pem -CAkey middle.key {NAMED}"),
        );
        let files = &authority.0;
        files.write("leaf.pem", files.read("server.pem"));
        files.write(
            "server.pem",
            files.read("leaf.pem") + &files.read("middle.pem"),
        );
        let (setup, _server) = serving(&authority, "TLSv1.3");
        assert!(search(&trusting(setup, files.read(trusted)).start()).succeeded());
    });
}

#[test]
fn ssl_cert_file_and_ssl_cert_dir_give_the_roots_where_there_is_no_ca() {
    let cases = [
        ("SSL_CERT_FILE", "roots/company.crt", ""),
        ("SSL_CERT_FILE", "roots/company.crt", "\u{feff}"),
        ("SSL_CERT_DIR", "missing:roots", ""),
    ];
    each(cases, |(variable, value, start)| {
        let authority = Authority::default();
        authority.issue("server");
        let (setup, _server) = serving(&authority, "TLSv1.3");
        let pem = start.to_owned() + &authority.0.read("ca.pem").replace('\n', "\r\n");
        let setup = setup.file("roots/company.crt", pem).env(variable, value);
        assert!(search(&setup.start()).succeeded());
    });
}

#[test]
fn an_ssl_cert_file_that_is_missing_is_named() {
    let authority = Authority::default();
    authority.issue("server");
    let (setup, _server) = serving(&authority, "TLSv1.3");
    let said = failed_check(
        setup
            .env("SSL_CERT_FILE", "lost.pem")
            .env("SSL_CERT_DIR", ""),
    );
    assert!(said.contains("lost.pem"), "{said}");
}

#[test]
fn an_empty_ssl_cert_file_counts_as_unset() {
    let authority = Authority::default();
    authority.issue("server");
    let (setup, _server) = serving(&authority, "TLSv1.3");
    let said = failed_check(setup.env("SSL_CERT_FILE", "").env("SSL_CERT_DIR", ""));
    assert!(said.contains("its authority is not trusted"), "{said}");

    let (setup, _server) = serving(&authority, "TLSv1.3");
    let setup = setup.file("roots/company.crt", authority.0.read("ca.pem"));
    let gateway = (setup.env("SSL_CERT_FILE", "").env("SSL_CERT_DIR", "roots")).start();
    assert!(search(&gateway).succeeded());
    assert!(!gateway.log().contains("can't be read"));
}

#[test]
fn ssl_cert_file_is_suggested_only_where_it_would_count() {
    each([true, false], |has_ca| {
        let (authority, other) = (Authority::default(), Authority::default());
        authority.issue("server");
        other.certify("other", IS_CA);
        let (setup, _server) = serving(&authority, "TLSv1.3");
        let said = failed_check(match has_ca {
            true => trusting(setup, other.0.read("other.pem")),
            false => setup,
        });
        assert!(said.contains("`ca`"), "{said}");
        assert_eq!(said.contains("SSL_CERT_FILE"), !has_ca, "{said}");
    });
}

/// Passes connections on to a server, and can hold one handshake up.
#[derive(Default)]
struct Slow {
    clients: Mutex<Vec<TcpStream>>,
    holds_next: AtomicBool,
    held: Gate,
    release: Gate,
}

impl Slow {
    fn pass_on(self: Arc<Self>, listener: &TcpListener, port: u16) {
        for client in listener.incoming().flatten() {
            let (slow, clone) = (self.clone(), |it: &TcpStream| it.try_clone().unwrap());
            self.clients.lock().unwrap().push(clone(&client));
            thread::spawn(move || {
                if slow.holds_next.swap(false, SeqCst) {
                    client.peek(&mut [0]).unwrap();
                    slow.held.open();
                    slow.release.wait();
                }
                let server = TcpStream::connect(("localhost", port)).unwrap();
                let (mut from, mut to) = (clone(&server), clone(&client));
                thread::spawn(move || copy(&mut from, &mut to));
                let _ended = copy(&mut &client, &mut &server);
            });
        }
    }
}

#[test]
fn a_handshake_that_outlasts_its_ca_gives_no_connection_for_later_calls() {
    let (authority, upstream) = (Authority::default(), searchable());
    let (_front, mut settings) = authority.front(&upstream);
    let url = url::Url::parse(settings["url"].as_str().unwrap()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    settings["url"] = json!(format!("https://{}/mcp", listener.local_addr().unwrap()));
    let slow = Arc::new(Slow::default());
    let relay = slow.clone();
    thread::spawn(move || relay.pass_on(&listener, url.port().unwrap()));
    let gateway = Setup::new().set("upstreams.shop", settings).start();
    search(&gateway).result();

    slow.holds_next.store(true, SeqCst);
    for client in slow.clients.lock().unwrap().drain(..) {
        let _closed = client.shutdown(Shutdown::Both);
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            while !slow.held.is_open() {
                search(&gateway);
            }
        });
        slow.held.wait();
        (authority.0).write("ca.pem", Authority::default().0.read("ca.pem"));
        eventually("the new ca is taken up", || {
            search(&gateway);
            gateway.log().contains("certificate renewed")
        });
        slow.release.open();
    });

    let before = upstream.calls().len();
    assert!(!search(&gateway).succeeded());
    assert_eq!(upstream.calls().len(), before);
}
