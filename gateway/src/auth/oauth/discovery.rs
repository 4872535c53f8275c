//! Where a configured issuer keeps its keys and its introspection endpoint.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use serde::Deserialize;
use url::Url;

use super::claims::shown;
use crate::auth::Provider;
use crate::config;
use crate::net::TlsError;

/// For each document or introspection. Callers who have not signed in yet wait for these.
const TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Server {
    pub(super) settings: config::Issuer,
    pub(super) provider: Provider,
    metadata: ArcSwapOption<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    jwks_uri: Option<String>,
    introspection_endpoint: Option<String>,
}

impl Server {
    pub(super) fn new(settings: config::Issuer) -> Result<Self, TlsError> {
        Ok(Self {
            provider: Provider::new(settings.ca.clone(), TIMEOUT)?,
            settings,
            metadata: ArcSwapOption::empty(),
        })
    }

    pub(super) async fn jwks_url(&self) -> Result<Url, String> {
        self.discover("jwks_uri", |metadata| &metadata.jwks_uri)
            .await
    }

    pub(super) async fn introspection_url(&self) -> Result<Url, String> {
        self.discover("introspection_endpoint", |metadata| {
            &metadata.introspection_endpoint
        })
        .await
    }

    /// Drops the cached metadata after an endpoint fails, since the endpoint may have moved.
    pub(super) fn forget(&self) {
        self.metadata.store(None);
    }

    async fn discover(
        &self,
        name: &str,
        field: fn(&Metadata) -> &Option<String>,
    ) -> Result<Url, String> {
        if let Some(known) = self.metadata.load_full()
            && let Some(url) = field(&known)
        {
            return self.endpoint(name, url);
        }
        let issuer = Url::parse(&self.settings.issuer).map_err(|error| error.to_string())?;
        let mut faults = Vec::new();
        for place in well_known_urls(&issuer) {
            match self.provider.get::<Metadata>(&place).await {
                // RFC 8414, 3.3: a document about another issuer must not be used.
                Ok(metadata) if metadata.issuer != self.settings.issuer => {
                    faults.push(format!(
                        "{place} describes the issuer {}",
                        shown(&metadata.issuer)
                    ));
                }
                Ok(metadata) => match field(&metadata) {
                    Some(url) => {
                        let endpoint = self.endpoint(name, url)?;
                        self.metadata.store(Some(Arc::new(metadata)));
                        return Ok(endpoint);
                    }
                    None => faults.push(format!("{place} has no {name}")),
                },
                Err(error) => {
                    faults.push(error.to_string());
                    // The other places are on the same server.
                    if error.timed_out {
                        break;
                    }
                }
            }
        }
        Err(faults.join("; "))
    }

    fn endpoint(&self, name: &str, url: &str) -> Result<Url, String> {
        let plain_is_enough = self.settings.issuer.starts_with("http:");
        let safe = Url::parse(url)
            .ok()
            .filter(|url| url.scheme() == "https" || plain_is_enough);
        safe.ok_or_else(|| format!("its {name}, {}, is not an https URL", shown(url)))
    }
}

/// OpenID Connect appends its well-known name to the issuer's path; RFC 8414 puts either well-known
/// name before the path.
fn well_known_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("{path}/.well-known/openid-configuration"),
        format!("/.well-known/oauth-authorization-server{path}"),
    ];
    if !path.is_empty() {
        paths.push(format!("/.well-known/openid-configuration{path}"));
    }
    let at = |path: String| {
        let mut url = issuer.clone();
        url.set_path(&path);
        url
    };
    paths.into_iter().map(at).collect()
}
