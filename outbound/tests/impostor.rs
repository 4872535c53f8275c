//! A trusted certificate is public, so showing it must prove nothing without its key.

#![cfg(test)]

use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConnection, Error, ServerConfig, ServerConnection,
    SupportedProtocolVersion,
};
use toolward_outbound::Roots;

fn self_signed() -> (CertificateDer<'static>, PrivateKeyDer<'static>) {
    let arguments = "req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
                     -noenc -subj /CN=localhost -keyout -";
    let mut openssl = Command::new("openssl");
    let pem = openssl.args(arguments.split_whitespace()).output();
    let pem = pem.unwrap().stdout;
    (
        CertificateDer::from_pem_slice(&pem).unwrap(),
        PrivateKeyDer::from_pem_slice(&pem).unwrap(),
    )
}

/// A handshake with a server that shows the trusted `certificate` and signs with `key`.
fn shake_hands(
    certificate: &CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
    version: &'static SupportedProtocolVersion,
) -> Result<(), Error> {
    let roots = Roots::new(vec![certificate.clone()]).unwrap();
    let client = roots.client()?.with_no_client_auth();
    let provider = client.crypto_provider().clone();
    let key = provider.key_provider.load_private_key(key)?;
    let shown = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.clone()], key));
    let server = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(shown));
    let mut server = ServerConnection::new(Arc::new(server))?;
    let mut client = ClientConnection::new(Arc::new(client), "localhost".try_into().unwrap())?;
    while client.is_handshaking() {
        let (mut there, mut back) = (Vec::new(), Vec::new());
        client.write_tls(&mut there).unwrap();
        server.read_tls(&mut &there[..]).unwrap();
        server.process_new_packets()?;
        server.write_tls(&mut back).unwrap();
        client.read_tls(&mut &back[..]).unwrap();
        client.process_new_packets()?;
    }
    Ok(())
}

#[test]
fn a_server_that_shows_a_trusted_certificate_must_hold_its_key() {
    for version in [&TLS12, &TLS13] {
        let ((certificate, key), (_, other_key)) = (self_signed(), self_signed());
        assert_eq!(shake_hands(&certificate, key, version), Ok(()));
        assert_eq!(
            shake_hands(&certificate, other_key, version),
            Err(CertificateError::BadSignature.into())
        );
    }
}
