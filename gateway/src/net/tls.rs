//! Certificates for both directions. pingora panics on a bad one, so each is checked here first.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pingora_core::listeners::tls::TlsSettings;
use pingora_core::upstreams::peer::HttpPeer;
use pingora_core::utils::tls::{CertKey, WrappedX509, parse_x509};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::renewed::Renewed;
use crate::config::Tls;

/// The roots that a TLS client trusts, and the certificate that it presents.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trust {
    /// Takes the place of the system's roots.
    pub(crate) ca: Option<PathBuf>,
    pub(crate) certificate: Option<Tls>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot use {files} for TLS: {reason}")]
pub(crate) struct TlsError {
    files: String,
    reason: String,
}

impl TlsError {
    pub(super) fn new(paths: &[impl AsRef<Path>], reason: impl Display) -> Self {
        let files: Vec<_> = paths
            .iter()
            .map(|path| path.as_ref().to_string_lossy())
            .collect();
        Self {
            files: files.join(" and "),
            reason: reason.to_string(),
        }
    }
}

/// Whether a listener could serve with these files.
pub(crate) fn check_certificate(files: &Tls) -> Result<(), TlsError> {
    server_settings(files.clone()).map(drop)
}

pub(super) fn server_settings(Tls { cert, key }: Tls) -> Result<TlsSettings, TlsError> {
    // With a resolver set, pingora doesn't open the paths given here.
    let mut settings =
        TlsSettings::intermediate("", "").map_err(|error| TlsError::new(&[&cert], error))?;
    settings.set_cert_resolver(Arc::new(Renewed::load([cert, key], parse_pair)?));
    settings.enable_h2();
    Ok(settings)
}

impl ResolvesServerCert for Renewed<CertifiedKey, 2> {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

/// A [`Trust`], loaded.
#[derive(Default)]
pub(super) struct ClientTls {
    roots: Option<Renewed<Roots, 1>>,
    certificate: Option<Renewed<CertKey, 2>>,
}

struct Roots {
    certificates: Arc<[WrappedX509]>,
    fingerprint: u64,
}

impl ClientTls {
    pub(super) fn load(Trust { ca, certificate }: Trust) -> Result<Self, TlsError> {
        Ok(Self {
            roots: ca.map(|ca| Renewed::load([ca], parse_roots)).transpose()?,
            certificate: certificate
                .map(|files| Renewed::load([files.cert, files.key], parse_client_pair))
                .transpose()?,
        })
    }

    pub(super) fn needs_system_roots(&self) -> bool {
        self.roots.is_none()
    }

    pub(super) fn apply(&self, peer: &mut HttpPeer) {
        if let Some(roots) = self.roots.as_ref().map(Renewed::current) {
            peer.options.ca = Some(Arc::clone(&roots.certificates));
            // The roots are no part of the pool's key, and a connection verified by a withdrawn
            // root must not be reused.
            peer.group_key = roots.fingerprint;
        }
        peer.client_cert_key = self.certificate.as_ref().map(Renewed::current);
    }
}

fn parse_roots([pem]: &[Vec<u8>; 1]) -> Result<Roots, String> {
    let mut hasher = DefaultHasher::new();
    pem.hash(&mut hasher);
    let certificates = parse_certificates(pem)?.into_iter();
    Ok(Roots {
        certificates: certificates
            .map(|der| WrappedX509::new(der.to_vec(), parse_x509))
            .collect(),
        fingerprint: hasher.finish(),
    })
}

fn parse_client_pair(files: &[Vec<u8>; 2]) -> Result<CertKey, String> {
    let chain = parse_pair(files)?
        .cert
        .iter()
        .map(|der| der.to_vec())
        .collect();
    Ok(CertKey::new(
        chain,
        parse_key(&files[1])?.secret_der().to_vec(),
    ))
}

fn parse_pair([cert, key]: &[Vec<u8>; 2]) -> Result<CertifiedKey, String> {
    pingora_core::tls::install_default_crypto_provider();
    let provider = CryptoProvider::get_default().ok_or("no cryptography is installed")?;
    CertifiedKey::from_der(parse_certificates(cert)?, parse_key(key)?, provider).map_err(|error| {
        match error {
            rustls::Error::InconsistentKeys(_) => "the key is not the certificate's".to_owned(),
            other => other.to_string(),
        }
    })
}

fn parse_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|_| "a certificate is not valid PEM")?;
    match RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned()) {
        (0, 0) => Err("no certificate in PEM form was found".to_owned()),
        (_, 0) => Ok(certificates),
        _ => Err("a certificate is not valid X.509".to_owned()),
    }
}

fn parse_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    PrivateKeyDer::from_pem_slice(pem)
        .map_err(|_| "no unencrypted private key in PEM form was found")
}
