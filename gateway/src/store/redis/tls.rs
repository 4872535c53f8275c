//! TLS to Redis and its sentinels.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use toolward_outbound::{Roots, explain_tls_io, parse_certificates, parse_certified_key};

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
        let secured = connector.connect(name, socket).await;
        secured.map_err(|error| explain_tls_io(error, self.files.ca.is_some()))
    }
}

impl Files {
    fn read(&self) -> Result<Arc<ClientConfig>, StoreError> {
        let roots = match &self.ca {
            Some(ca) => parse_certificates(text(ca)?.as_bytes())
                .and_then(|found| Roots::new(found).ok_or("no certificate can be used"))
                .map_err(|reason| StoreError::at(ca, reason))?,
            None => Roots::system().map_err(StoreError)?,
        };
        let builder = (roots.client()).map_err(|error| StoreError(error.to_string()))?;
        Ok(Arc::new(match &self.client {
            None => builder.with_no_client_auth(),
            Some(config::Tls { cert, key }) => {
                let pair = parse_certified_key(text(cert)?.as_bytes(), text(key)?.as_bytes());
                let pair = pair.map_err(|reason| {
                    let (cert, key) = (cert.display(), key.display());
                    StoreError(format!("can't use {cert} and {key}: {reason}"))
                })?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
        }))
    }
}

fn text(path: &Path) -> Result<String, StoreError> {
    config::read_text(path).map_err(|cause| StoreError::at(path, cause))
}
