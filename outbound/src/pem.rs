//! Certificates and keys from PEM files. An error says what is wrong, and quotes nothing of a file.

use rustls::RootCertStore;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

const NOT_X509: &str = "a certificate is not valid X.509";

/// At least one. OpenSSL's "trusted" form is passed over, since it may mark a certificate as distrusted.
pub fn parse_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|_| "a certificate is not valid PEM")?;
    match RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned()) {
        (0, 0) if String::from_utf8_lossy(pem).contains("BEGIN TRUSTED CERTIFICATE") => Err(
            "a TRUSTED CERTIFICATE block can't be read; convert it with `openssl x509 -in FILE`",
        ),
        (0, 0) => Err("no certificate in PEM form was found"),
        (_, 0) => Ok(certificates),
        _ => Err(NOT_X509),
    }
}

/// A chain to present, and its key. The peer judges the chain, so this only checks that the two
/// belong together. `CertifiedKey::from_der` would also refuse a certificate of version 1.
pub fn parse_certified_key(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, &'static str> {
    let chain = parse_certificates(chain)?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| "no unencrypted private key in PEM form was found")?;
    let key = any_supported_type(&key)
        .map_err(|_| "the key is none of RSA with 2048 to 4096 bits, P-256, P-384 and Ed25519")?;
    let own = chain.first().ok_or(NOT_X509)?;
    let (_, own) = X509Certificate::from_der(own).map_err(|_| NOT_X509)?;
    if (key.public_key()).is_some_and(|public| public[..] != *own.public_key().raw) {
        return Err("the key is not the certificate's");
    }
    Ok(CertifiedKey::new(chain, key))
}
