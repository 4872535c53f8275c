//! The certificates in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or else the system's.

use std::{env, fs};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_native_certs::{CertificateResult, load_certs_from_paths, load_native_certs};

use crate::parse_certificates;

/// Those that can be read, and the first reason why others can't.
pub(crate) fn load() -> (Vec<CertificateDer<'static>>, Option<String>) {
    let file = env::var_os("SSL_CERT_FILE");
    let mut found = match &file {
        Some(file) if file.is_empty() => load_without_file(),
        _ => load_native_certs(),
    };
    let mut problem = found.errors.first().map(ToString::to_string);
    // The loader silently skips a certificate behind a BOM, and whatever is not plain PEM.
    if let Some(bytes) = file.and_then(|file| fs::read(file).ok()) {
        let behind_mark = bytes.strip_prefix("\u{feff}".as_bytes());
        (found.certs).extend(behind_mark.and_then(|pem| CertificateDer::from_pem_slice(pem).ok()));
        let skipped = parse_certificates(behind_mark.unwrap_or(&bytes)).err();
        problem = problem.or(skipped.map(|reason| format!("SSL_CERT_FILE: {reason}")));
    }
    (found.certs, problem)
}

/// An empty `SSL_CERT_FILE` counts as unset, where the loader would take it for a path.
fn load_without_file() -> CertificateResult {
    let listed = env::var_os("SSL_CERT_DIR").unwrap_or_default();
    let listed = env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
    let (file, folders) = match Vec::from_iter(listed) {
        listed if listed.is_empty() => {
            let system = openssl_probe::probe();
            (system.cert_file, system.cert_dir)
        }
        listed => (None, listed),
    };
    let mut found = load_certs_from_paths(file.as_deref(), None);
    for folder in folders {
        let more = load_certs_from_paths(None, Some(&folder));
        found.certs.extend(more.certs);
        found.errors.extend(more.errors);
    }
    found
}
