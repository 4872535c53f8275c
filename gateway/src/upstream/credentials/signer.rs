//! Signs the short-lived tokens that tell an upstream who calls.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use http::HeaderValue;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;
use toolward_protocol::Refusal;

use super::Introduction;
use crate::store::Keyring;

const LIFETIME_SECONDS: u64 = 60;

/// Ed25519, because a token is signed for every request, and because the key can be derived: every
/// process that has the gateway's secret signs with the same key.
pub(crate) struct Signer {
    key: Ed25519KeyPair,
    issuer: String,
    encoded_header: String,
    jwks: String,
}

impl Signer {
    pub(crate) fn new(keyring: &Keyring, public_url: String) -> Self {
        #[expect(clippy::expect_used, reason = "any 32 bytes are a seed")]
        let key = Ed25519KeyPair::from_seed_unchecked(&keyring.derive("identity token"))
            .expect("a seed of 32 bytes");
        let x = BASE64.encode(key.public_key());
        let kid = keyring.digest("identity key id", &[&x]);
        let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": x, "kid": kid, "alg": "EdDSA", "use": "sig"});
        Self {
            key,
            issuer: public_url,
            encoded_header: BASE64
                .encode(json!({"alg": "EdDSA", "typ": "JWT", "kid": kid}).to_string()),
            jwks: json!({"keys": [jwk]}).to_string(),
        }
    }

    /// The public key, as a JSON Web Key Set.
    pub(crate) fn jwks(&self) -> &str {
        &self.jwks
    }

    pub(super) fn sign(
        &self,
        who: &Introduction<'_>,
        audience: &str,
    ) -> Result<HeaderValue, Refusal> {
        let now = jsonwebtoken::get_current_timestamp();
        let mut claims = json!(who);
        claims["iss"] = self.issuer.as_str().into();
        claims["aud"] = audience.into();
        claims["sub"] = who.subject.into();
        claims["iat"] = now.into();
        claims["exp"] = (now + LIFETIME_SECONDS).into();

        let signed = format!(
            "{}.{}",
            self.encoded_header,
            BASE64.encode(claims.to_string())
        );
        let token = format!(
            "{signed}.{}",
            BASE64.encode(self.key.sign(signed.as_bytes()))
        );
        let mut value = HeaderValue::try_from(token).map_err(|error| Refusal::Internal {
            cause: error.to_string(),
        })?;
        value.set_sensitive(true);
        Ok(value)
    }
}
