//! TLS to Redis and its sentinels.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::config;
use crate::store::StoreError;

/// Reads its files again for each connection, since a certificate may be renewed at any time.
pub(super) struct Tls {
    files: Files,
    /// The newest that was valid.
    config: Mutex<Arc<ClientConfig>>,
}

struct Files {
    ca: Option<PathBuf>,
    client: Option<config::Tls>,
    /// Empty if there is a `ca`.
    system_roots: Vec<CertificateDer<'static>>,
}

impl Tls {
    pub(super) fn load(settings: &config::Redis) -> Result<Self, StoreError> {
        let files = Files {
            ca: settings.ca.clone(),
            client: settings.client_cert.clone(),
            system_roots: match settings.ca {
                Some(_) => Vec::new(),
                None => rustls_native_certs::load_native_certs().certs,
            },
        };
        let config = Mutex::new(files.read()?);
        Ok(Self { files, config })
    }

    pub(super) async fn connect(
        self: &Arc<Self>,
        name: &str,
        socket: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let tls = self.clone();
        // A renewal may have replaced only one of two files so far.
        if let Ok(renewed) = tokio::task::spawn_blocking(move || tls.files.read()).await? {
            *self.config.lock() = renewed;
        }
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(self.config.lock().clone());
        connector.connect(name, socket).await
    }
}

impl Files {
    fn read(&self) -> Result<Arc<ClientConfig>, StoreError> {
        pingora_core::tls::install_default_crypto_provider();
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.ok_or_else(|| StoreError("no cryptography is installed".into()))?;
        let trusted = match &self.ca {
            Some(ca) => certificates(ca)?,
            None => self.system_roots.clone(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|_| match &self.ca {
                Some(ca) => StoreError::at(ca, "it holds no valid certificate"),
                None => StoreError("the system has no root certificates: set `store.ca`".into()),
            })?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| StoreError(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }));
        let Some(config::Tls { cert, key }) = &self.client else {
            return Ok(Arc::new(builder.with_no_client_auth()));
        };
        let private = PrivateKeyDer::from_pem_slice(text(key)?.as_bytes())
            .map_err(|_| StoreError::at(key, "it holds no unencrypted private key in PEM form"))?;
        match builder.with_client_auth_cert(certificates(cert)?, private) {
            Ok(config) => Ok(Arc::new(config)),
            Err(Error::InconsistentKeys(_)) => {
                Err(StoreError::at(key, "the key is not the certificate's"))
            }
            Err(error) => Err(StoreError::at(cert, error)),
        }
    }
}

fn text(path: &Path) -> Result<String, StoreError> {
    config::read_text(path).map_err(|cause| StoreError::at(path, cause))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let found =
        Result::<Vec<_>, _>::from_iter(CertificateDer::pem_slice_iter(text(path)?.as_bytes()));
    (found.ok().filter(|found| !found.is_empty()))
        .ok_or_else(|| StoreError::at(path, "it holds no certificate in PEM form"))
}

/// Also accepts a server whose own certificate is a trusted one. `openssl req -x509` marks such a
/// certificate as an authority's, and webpki refuses that from a server.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(own, chain, name, ocsp, now) {
            // webpki has checked the dates before it gives this error.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.trusted.iter().any(|trusted| trusted == own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
