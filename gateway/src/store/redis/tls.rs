//! TLS to Redis and its sentinels.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, Error};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use toolward_outbound::Roots;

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
}

impl Tls {
    pub(super) fn load(settings: &config::Redis) -> Result<Self, StoreError> {
        let files = Files {
            ca: settings.ca.clone(),
            client: settings.client_cert.clone(),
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
        let roots = match &self.ca {
            Some(ca) => Roots::new(certificates(ca)?)
                .ok_or_else(|| StoreError::at(ca, "it holds no valid certificate"))?,
            None => Roots::system().map_err(StoreError)?,
        };
        let builder = (roots.client()).map_err(|error| StoreError(error.to_string()))?;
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
