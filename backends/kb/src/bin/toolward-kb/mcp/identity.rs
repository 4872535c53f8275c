//! Who is calling, as the gateway says it: in `_meta` on stdio, and in a signed token on HTTP.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::http::request::Parts;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use rmcp::model::{ErrorData, Extensions, JsonObject};
use serde::Deserialize;
use tokio::sync::Mutex;
use toolward_kb::{Caller, web};

/// How long a key that the gateway has withdrawn may still verify tokens.
const KEYS_LAST: Duration = Duration::from_secs(300);
/// Made-up key ids cause at most one fetch in this time.
const REFETCH_AFTER: Duration = Duration::from_secs(1);

pub(super) fn from_meta(meta: &JsonObject) -> Result<Option<Caller>, ErrorData> {
    let caller = meta
        .get("toolward/caller")
        .map(Caller::deserialize)
        .transpose();
    caller.map_err(|error| {
        ErrorData::invalid_params(format!("Invalid toolward/caller: {error}"), None)
    })
}

/// The caller that the HTTP layer verified.
pub(super) fn from_request(extensions: &Extensions) -> Option<Caller> {
    extensions.get::<Parts>()?.extensions.get().cloned()
}

pub struct Verifier {
    url: String,
    validation: Validation,
    keys: Mutex<Option<Fetched>>,
}

struct Fetched {
    at: Instant,
    keys: Result<JwkSet, String>,
}

impl Verifier {
    /// The keys are fetched when first needed, so the gateway may start later.
    pub fn new(url: String, audience: &str) -> Self {
        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["aud", "exp"]);
        validation.validate_nbf = true;
        validation.leeway = 30;
        Self {
            url,
            validation,
            keys: Mutex::default(),
        }
    }

    pub(super) async fn verify(&self, token: &[u8]) -> Result<Caller> {
        let id = jsonwebtoken::decode_header(token)?
            .kid
            .context("it names no key")?;
        Ok(jsonwebtoken::decode(token, &self.key(&id).await?, &self.validation)?.claims)
    }

    async fn key(&self, id: &str) -> Result<DecodingKey> {
        let mut cache = self.keys.lock().await;
        let fetched = match &mut *cache {
            Some(fetched) if fetched.is_fresh_for(id) => fetched,
            stale => {
                let url = self.url.clone();
                let keys = tokio::task::spawn_blocking(move || fetch(&url)).await?;
                let keys = keys.map_err(|error| format!("can't fetch {}: {error:#}", self.url));
                stale.insert(Fetched {
                    at: Instant::now(),
                    keys,
                })
            }
        };
        let keys = fetched
            .keys
            .as_ref()
            .map_err(|error| anyhow::anyhow!("{error}"))?;
        Ok(DecodingKey::from_jwk(
            keys.find(id)
                .context("its key is not one of the gateway's")?,
        )?)
    }
}

impl Fetched {
    fn is_fresh_for(&self, id: &str) -> bool {
        let known = self.keys.as_ref().is_ok_and(|keys| keys.find(id).is_some());
        self.at.elapsed() < if known { KEYS_LAST } else { REFETCH_AFTER }
    }
}

fn fetch(url: &str) -> Result<JwkSet> {
    let body = web::agent(Duration::from_secs(10))
        .get(url)
        .call()?
        .body_mut()
        .read_to_vec()?;
    Ok(serde_json::from_slice(&body)?)
}
