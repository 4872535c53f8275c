//! Certificates for both directions. pingora panics on a bad one, so each is checked here first.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pingora_core::listeners::tls::TlsSettings;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use toolward_outbound::parse_certified_key;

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

pub(super) fn parse_pair([cert, key]: &[Vec<u8>; 2]) -> Result<CertifiedKey, String> {
    pingora_core::tls::install_default_crypto_provider();
    Ok(parse_certified_key(cert, key)?)
}
