//! The certificates that a TLS client trusts.
//!
//! webpki checks chains. It refuses a server's certificate that is marked as a CA, is of version 1
//! or has its name only in the subject, and OpenSSL's commands make self-signed ones in all three
//! ways. So a server whose own certificate is among the roots is checked here.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};
use webpki::RawPublicKeyEntity;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::system_roots;

#[derive(Debug)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
    provider: Arc<CryptoProvider>,
}

impl Roots {
    /// Each may be a root, an intermediate or a server's own. `None` if none can be parsed.
    #[expect(
        deprecated,
        reason = "the other provider, aws-lc, takes minutes to build and may need cmake"
    )]
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Option<Arc<Self>> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        let provider = Arc::new(ring::default_provider());
        let chains = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone());
        Some(Arc::new(Self {
            certificates,
            chains: chains.build().ok()?,
            provider,
        }))
    }

    /// Those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or the system's if neither is set. Blocks on the
    /// disk until a call has succeeded.
    pub fn system() -> Result<Arc<Self>, String> {
        static LOADED: OnceLock<Arc<Roots>> = OnceLock::new();
        if let Some(roots) = LOADED.get() {
            return Ok(roots.clone());
        }
        let (certificates, problem) = system_roots::load();
        let Some(roots) = Self::new(certificates) else {
            let problem = problem.as_deref().unwrap_or("none was found");
            return Err(format!("cannot load the system's certificates: {problem}"));
        };
        if let Some(error) = problem {
            tracing::warn!(error, "some of the system's certificates can't be read");
        }
        Ok(LOADED.get_or_init(|| roots).clone())
    }

    /// The start of a client's settings, which trust these roots.
    pub fn client(self: Arc<Self>) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone());
        let builder = builder.with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(self))
    }

    /// The server's certificate, parsed, if it is byte for byte one of the roots.
    fn listed<'a>(&self, der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
        self.certificates.iter().find(|root| root[..] == der[..])?;
        Some(X509Certificate::from_der(der).ok()?.1)
    }
}

impl ServerCertVerifier for Roots {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(certificate) = self.listed(der) else {
            return (self.chains).verify_server_cert(der, intermediates, name, ocsp, now);
        };
        check_dates_and_purpose(&certificate, now)?;
        match certificate.subject_alternative_name() {
            Ok(None) => check_common_name(&certificate, name)?,
            _ => verify_server_name(&ParsedCertificate::try_from(der)?, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = self.listed(der) else {
            return self.chains.verify_tls12_signature(message, der, signed);
        };
        let key = SubjectPublicKeyInfoDer::from(certificate.public_key().raw);
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme doesn't name the curve, so it stands for several algorithms.
        let schemes = self.provider.signature_verification_algorithms.mapping;
        let is_valid = (schemes.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| {
                (key.verify_signature(algorithm, message, signed.signature())).is_ok()
            });
        match is_valid {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = self.listed(der) else {
            return self.chains.verify_tls13_signature(message, der, signed);
        };
        let algorithms = &self.provider.signature_verification_algorithms;
        let key = certificate.public_key().raw.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

fn check_dates_and_purpose(
    certificate: &X509Certificate<'_>,
    now: UnixTime,
) -> Result<(), CertificateError> {
    let (now, validity) = (now.as_secs().cast_signed(), certificate.validity());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    match certificate.extended_key_usage() {
        Ok(None) => Ok(()),
        Ok(Some(usage)) if usage.value.server_auth => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

/// For a certificate with no `subjectAltName`, as curl does (RFC 6125 §6.4.4).
fn check_common_name(
    certificate: &X509Certificate<'_>,
    name: &ServerName<'_>,
) -> Result<(), CertificateError> {
    let common = certificate.subject().iter_common_name().last();
    let common = common.and_then(|name| name.as_str().ok()).unwrap_or("");
    let host = name.to_str();
    let host = host.trim_end_matches('.');
    let matches = match (common.strip_prefix("*."), name) {
        (Some(domain), ServerName::DnsName(_)) if domain.contains('.') => {
            (host.split_once('.')).is_some_and(|(_, parent)| parent.eq_ignore_ascii_case(domain))
        }
        _ => host.eq_ignore_ascii_case(common),
    };
    match matches {
        true => Ok(()),
        false => Err(CertificateError::NotValidForNameContext {
            expected: name.to_owned(),
            presented: vec![format!("{common:?}")],
        }),
    }
}
