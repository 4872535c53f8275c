//! Certificates and files that OpenSSL takes and rustls doesn't. Each works, or its error names the fix.

use toolward_tests::{Authority, Setup, each};

use crate::certificates::{IS_CA, NAMED, serving, trusting};
use crate::{failed_check, search, searchable, shop_at};

const SIGNED: &str = "-CA ca.pem -CAkey ca.key";
const P521: &str = "-pkeyopt ec_paramgen_curve:P-521";

#[test]
fn a_certificate_that_its_ca_cannot_vouch_for_is_refused_with_the_cause_and_a_fix_that_works() {
    let causes = ["version 1", "CA:TRUE", "subjectAltName", "P-521", "SHA-1"];
    each(causes, |cause| {
        let authority = Authority::default();
        let issue = |options: &str| authority.certify("server", &format!("{SIGNED} {options}"));
        match cause {
            "version 1" => drop(authority.issue_version_1("server", "localhost")),
            "CA:TRUE" => issue(&format!("{NAMED} {IS_CA}")),
            "subjectAltName" => issue("-subj /CN=localhost -addext basicConstraints=CA:FALSE"),
            "P-521" => {
                authority.certify("ca", &format!("{IS_CA} {P521}"));
                issue(NAMED);
            }
            _ => issue(&format!("{NAMED} -sha1")),
        }
        let (setup, (upstream, _front)) = serving(&authority, "TLSv1.3");
        let said = failed_check(trusting(setup, authority.0.read("ca.pem")));
        assert!(said.contains(cause), "{said}");
        assert!(said.contains("own certificate in the `ca` file"), "{said}");
        assert!(
            !said.contains("not trusted") && !said.contains("0x"),
            "{said}"
        );
        assert!(upstream.frames().is_empty());

        let (setup, _server) = serving(&authority, "TLSv1.3");
        assert!(search(&trusting(setup, authority.0.read("server.pem")).start()).succeeded());
    });
}

#[test]
fn a_p521_key_is_named_whether_it_is_the_servers_or_the_gateways() {
    let authority = Authority::default();
    authority.certify("server", &format!("{SIGNED} {NAMED} {P521}"));
    each(["TLSv1.2", "TLSv1.3"], |version| {
        let (setup, _server) = serving(&authority, version);
        let said = failed_check(trusting(setup, authority.0.read("ca.pem")));
        assert!(said.contains("P-521"), "{said}");
    });
    let said = failed_check(
        shop_at("https://localhost:9/mcp")
            .file(
                "own.pem",
                authority.0.read("server.pem") + &authority.0.read("server.key"),
            )
            .set("upstreams.shop.client_cert", "own.pem")
            .set("upstreams.shop.client_key", "own.pem"),
    );
    assert!(said.contains("the key is none of"), "{said}");
}

#[test]
fn the_gateways_own_certificate_may_be_of_version_1_but_must_match_its_key() {
    let (authority, upstream) = (Authority::default(), searchable());
    let (_front, settings) = authority.front(&upstream);
    let setup = || Setup::new().set("upstreams.shop", settings.clone());
    authority.issue_version_1("client", "plain");
    assert!(search(&setup().start()).succeeded());
    assert_eq!(
        upstream.calls()[0].headers.get("x-client-name"),
        Some("plain")
    );

    authority
        .0
        .write("client.key", authority.0.read("server.key"));
    let said = failed_check(setup());
    assert!(said.contains("the key is not the certificate's"), "{said}");
}

#[test]
fn roots_in_another_form_are_told_how_to_become_plain_pem() {
    let cases = [
        ("-outform der", "openssl x509 -inform der", "in PEM form"),
        (
            "-addtrust serverAuth",
            "openssl x509 -in",
            "TRUSTED CERTIFICATE",
        ),
    ];
    each(cases, |(form, fix, cause)| {
        let authority = Authority::default();
        authority.issue("server");
        authority.openssl(&format!("x509 -in ca.pem -out roots {form}"));
        let roots = authority.0.path("roots");
        let roots = roots.to_str().unwrap();
        let (setup, _server) = serving(&authority, "TLSv1.3");
        let said = failed_check(setup.set("upstreams.shop.ca", roots));
        assert!(said.contains(fix), "{said}");

        let (setup, _server) = serving(&authority, "TLSv1.3");
        let said = failed_check(setup.env("SSL_CERT_FILE", roots).env("SSL_CERT_DIR", ""));
        assert!(
            said.contains("SSL_CERT_FILE") && said.contains(cause),
            "{said}"
        );
    });
}

#[test]
fn a_block_in_another_form_spoils_no_root_beside_it() {
    let authority = Authority::default();
    authority.issue("server");
    authority.openssl("x509 -in ca.pem -out roots -addtrust serverAuth");
    let bundle = authority.0.read("roots") + &authority.0.read("ca.pem");
    let (setup, _server) = serving(&authority, "TLSv1.3");
    let setup = setup
        .file("roots", bundle)
        .set("upstreams.shop.ca", "roots");
    setup.write().run(&["check", "--online"]).ok();
}
