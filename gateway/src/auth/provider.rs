//! Requests to an authorization server: its documents, and its endpoints that take a form.

use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use url::{Position, Url, form_urlencoded};

use crate::config::Secret;
use crate::net::{Client, TlsError, Trust};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY: usize = 1024 * 1024;

pub(crate) struct Provider(Client);

/// An error for the operator. It never quotes the server's reply, which might echo a token.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{url}: {reason}")]
pub(crate) struct ProviderError {
    url: String,
    reason: String,
    /// Set when the server answered with an error status.
    pub(crate) status: Option<StatusCode>,
}

impl Provider {
    pub(crate) fn new(ca: Option<PathBuf>) -> Result<Self, TlsError> {
        Client::new(Trust {
            ca,
            certificate: None,
        })
        .map(Self)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, ProviderError> {
        self.ask(Method::GET, url, HeaderMap::new(), Bytes::new())
            .await
    }

    /// Signs in with HTTP Basic, the one way that every server must take (RFC 6749, 2.3.1).
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        url: &Url,
        client_id: &str,
        client_secret: &Secret,
        form: &[(&str, &str)],
    ) -> Result<T, ProviderError> {
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let pair = format!("{}:{}", encode(client_id), encode(client_secret.expose()));
        let basic = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair)))
            .map_err(|error| ProviderError::new(url, error))?;
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        let headers = HeaderMap::from_iter([(AUTHORIZATION, basic), (CONTENT_TYPE, form_type)]);
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        self.ask(Method::POST, url, headers, body.into()).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<T, ProviderError> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let exchange = async {
            let response = self.0.send(method, url, headers, body).await;
            let mut response = response.map_err(|error| ProviderError::new(url, error))?;
            let body = response.bytes(MAX_REPLY).await;
            Ok((
                response.status,
                body.map_err(|error| ProviderError::new(url, error))?,
            ))
        };
        let reply = tokio::time::timeout(TIMEOUT, exchange).await;
        let (status, body) = reply.map_err(|_| ProviderError::new(url, "no reply in 5 s"))??;
        if !status.is_success() {
            let reason = format!(
                "it answered {status} {}",
                error_code(&body).unwrap_or_default()
            );
            return Err(ProviderError {
                status: Some(status),
                ..ProviderError::new(url, reason.trim_end())
            });
        }
        serde_json::from_slice(&body)
            .map_err(|_| ProviderError::new(url, "the reply is not the JSON expected"))
    }
}

impl ProviderError {
    pub(crate) fn new(url: &Url, reason: impl ToString) -> Self {
        Self {
            url: url[..Position::AfterPath].to_owned(),
            reason: reason.to_string(),
            status: None,
        }
    }
}

/// The OAuth error code in a reply, such as `invalid_client`.
fn error_code(body: &[u8]) -> Option<String> {
    let reply: serde_json::Value = serde_json::from_slice(body).ok()?;
    let code = reply.get("error")?.as_str()?;
    let is_word = code.len() <= 40
        && code
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    is_word.then(|| format!("({code})"))
}
