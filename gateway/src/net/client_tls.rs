//! The client's side of a TLS handshake. pingora's connector can't be given a verifier, or a stream
//! that a proxy has opened.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use pingora_core::protocols::IO;
use pingora_core::protocols::tls::TlsStream;
use pingora_core::protocols::tls::client::handshake;
use rustls::ClientConfig;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use toolward_outbound::{Roots, explain_tls, parse_certificates};

use super::renewed::Renewed;
use super::tls::{TlsError, Trust, parse_pair};

/// A [`Trust`], loaded.
#[derive(Default)]
pub(super) struct ClientTls {
    roots: Option<Renewed<Parsed<Roots>, 1>>,
    certificate: Option<Renewed<Parsed<CertifiedKey>, 2>>,
    /// The latest settings, by their fingerprint. They hold the sessions that can be resumed.
    latest: Mutex<Option<(u64, Arc<ClientConfig>)>>,
}

struct Parsed<T> {
    value: Arc<T>,
    /// Of the files that it was read from.
    hash: u64,
}

impl ClientTls {
    pub(super) fn load(Trust { ca, certificate }: Trust) -> Result<Self, TlsError> {
        Ok(Self {
            roots: ca.map(|ca| Renewed::load([ca], parse_roots)).transpose()?,
            certificate: certificate
                .map(|files| Renewed::load([files.cert, files.key], parse_client_pair))
                .transpose()?,
            latest: Mutex::default(),
        })
    }

    /// Changes when a file is renewed. A connection that a withdrawn root verified, or that shows an
    /// old certificate, must not be reused.
    pub(super) fn fingerprint(&self) -> u64 {
        let roots = self.roots.as_ref().map_or(0, |file| file.current().hash);
        roots ^ (self.certificate.as_ref()).map_or(0, |files| files.current().hash)
    }

    /// The handshake with a server, which may choose HTTP/2.
    pub(super) async fn secure<S: IO>(
        &self,
        host: &str,
        stream: S,
    ) -> Result<TlsStream<S>, String> {
        let fingerprint = self.fingerprint();
        let latest = self.latest.lock().clone();
        let config = match latest {
            Some((made_for, config)) if made_for == fingerprint => config,
            _ => {
                let config = self.config(&["h2", "http/1.1"]).await?;
                *self.latest.lock() = Some((fingerprint, config.clone()));
                config
            }
        };
        self.shake_hands(config, host, stream).await
    }

    /// The handshake with an `https://` proxy. A server's `ca` and client certificate are not for it.
    pub(super) async fn secure_proxy<S: IO>(host: &str, stream: S) -> Result<TlsStream<S>, String> {
        let tls = Self::default();
        tls.shake_hands(tls.config(&["http/1.1"]).await?, host, stream)
            .await
    }

    async fn config(&self, protocols: &[&str]) -> Result<Arc<ClientConfig>, String> {
        let roots = match &self.roots {
            Some(file) => file.current().value.clone(),
            None => (tokio::task::spawn_blocking(Roots::system).await)
                .map_err(|error| error.to_string())??,
        };
        let builder = roots.client().map_err(|error| error.to_string())?;
        let mut config = match &self.certificate {
            None => builder.with_no_client_auth(),
            Some(files) => {
                let certificate = SingleCertAndKey::from(files.current().value.clone());
                builder.with_client_cert_resolver(Arc::new(certificate))
            }
        };
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        Ok(Arc::new(config))
    }

    async fn shake_hands<S: IO>(
        &self,
        config: Arc<ClientConfig>,
        host: &str,
        stream: S,
    ) -> Result<TlsStream<S>, String> {
        let explained = |failure: &str| explain_tls(cause_in(failure), self.roots.is_some());
        let secured = handshake(&config.into(), host, stream).await;
        secured.map_err(|error| match &error.context {
            Some(context) => explained(context.as_str()),
            None => explained(&error.to_string()),
        })
    }
}

/// pingora keeps only the text of rustls's error, between some words of its own.
fn cause_in(failure: &str) -> &str {
    let cause = (failure.rsplit_once("cause: ")).map_or(failure, |(_, cause)| cause);
    (cause
        .rsplit_once(", SNI: ")
        .map_or(cause, |(cause, _)| cause))
    .trim()
}

fn parse_roots(files: &[Vec<u8>; 1]) -> Result<Parsed<Roots>, String> {
    let roots = Roots::new(parse_certificates(&files[0])?);
    Ok(parsed(roots.ok_or("no certificate can be used")?, files))
}

fn parse_client_pair(files: &[Vec<u8>; 2]) -> Result<Parsed<CertifiedKey>, String> {
    Ok(parsed(Arc::new(parse_pair(files)?), files))
}

fn parsed<T>(value: Arc<T>, files: &[Vec<u8>]) -> Parsed<T> {
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let hash = hasher.finish();
    Parsed { value, hash }
}
