//! What a person has let one client do, and the codes and refresh tokens that stand for it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use toolward_policy::Caller;

use super::provider::ProviderSession;
use super::{Client, ClientKind, Resource};
use crate::config::RedirectUri;
use crate::store::{Millis, random_id};

pub(super) const VERSION: u32 = 1;
pub(super) const CODE_PREFIX: &str = "tw_ac_";
pub(super) const REFRESH_PREFIX: &str = "tw_rt_";

type Nonce = [u8; 16];

/// Stored as JSON, sealed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Grant {
    pub(super) v: u32,
    pub(super) id: String,
    /// With no client and no scopes.
    #[serde(with = "crate::auth::with_claims")]
    pub(super) person: Caller,
    pub(crate) client: Client,
    /// Where the code went, if there was one.
    pub(crate) redirect_uri: Option<RedirectUri>,
    pub(crate) resource: Resource,
    pub(crate) scopes: Vec<String>,
    pub(crate) created: Millis,
    /// When the provider last vouched for the person.
    pub(crate) checked: Millis,
    pub(super) expires: Millis,
    /// `None` for a grant from an ID-JAG.
    pub(super) provider: Option<ProviderSession>,
    /// The code's PKCE challenge, if there was a code.
    pub(super) challenge: Option<String>,
    /// The nonce of the code or the refresh token that was used last. `None` until one is.
    pub(super) last_used: Option<Nonce>,
    /// Signs the code and the refresh tokens, so that they outlast any rotation of the gateway's secret.
    key: [u8; 32],
}

/// A code or a refresh token. Each names the one that it was given for, so together they form a tree.
/// Using one voids all but itself and its children.
pub(super) struct Handle {
    grant: Nonce,
    pub(super) nonce: Nonce,
    parent: Nonce,
    tag: blake3::Hash,
    prefix: &'static str,
}

impl Grant {
    pub(super) fn new(person: Caller, client: Client, resource: Resource, expires: Millis) -> Self {
        let now = Millis::now();
        Self {
            v: VERSION,
            id: random_id(),
            person,
            client,
            redirect_uri: None,
            resource,
            scopes: Vec::new(),
            created: now,
            checked: now,
            expires,
            provider: None,
            challenge: None,
            last_used: None,
            key: rand::random(),
        }
    }

    pub(super) fn caller(&self, scopes: Vec<String>) -> Caller {
        Caller {
            client: Some(self.client.id.clone()),
            client_is_unlisted: matches!(
                self.client.kind,
                ClientKind::Registered | ClientKind::Document
            ),
            scopes,
            ..self.person.clone()
        }
    }

    /// A new code or refresh token, as a child of the one that was used last.
    pub(super) fn issue(&self, prefix: &'static str) -> String {
        let id = hex::FromHex::from_hex(&self.id).unwrap_or_default();
        let parts = [id, rand::random(), self.last_used.unwrap_or_default()];
        let tag = self.tag(prefix, &parts);
        let bytes = [parts.as_flattened(), tag.as_bytes()].concat();
        format!("{prefix}{}", BASE64.encode(bytes))
    }

    /// blake3 compares its hashes in constant time.
    pub(super) fn issued(&self, handle: &Handle) -> bool {
        handle.tag == self.tag(handle.prefix, &[handle.grant, handle.nonce, handle.parent])
    }

    /// Whether a refresh token is the one that was used last, or a child of it.
    pub(super) fn is_current(&self, handle: &Handle) -> bool {
        (self.last_used).is_some_and(|last| last == handle.nonce || last == handle.parent)
    }

    fn tag(&self, prefix: &str, parts: &[Nonce; 3]) -> blake3::Hash {
        let message = [prefix.as_bytes(), parts.as_flattened()].concat();
        blake3::keyed_hash(&self.key, &message)
    }
}

impl Handle {
    /// Only [`Grant::issued`] says whether it is genuine.
    pub(super) fn parse(prefix: &'static str, text: &str) -> Option<Self> {
        let bytes = BASE64.decode(text.strip_prefix(prefix)?).ok()?;
        let (&[grant, nonce, parent], []) = bytes.get(..48)?.as_chunks() else {
            return None;
        };
        Some(Self {
            grant,
            nonce,
            parent,
            tag: blake3::Hash::from_slice(&bytes[48..]).ok()?,
            prefix,
        })
    }

    pub(super) fn grant_id(&self) -> String {
        hex::encode(self.grant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 wrote them. Never edit these: users have such grants and tokens.
    const STORED: &str = r#"{"v":1,"id":"11111111111111111111111111111111",
        "person":{"subject":"u1","issuer":"https://login.example.com","tenant":"acme","groups":["staff"],"name":"U","email":"u@example.com"},
        "client":{"id":"helpdesk","name":"Helpdesk","kind":"listed"},"redirectUri":"http://127.0.0.1:9/done",
        "resource":{"endpoint":"/mcp"},"scopes":["read"],"created":1,"checked":2,"expires":3,
        "provider":{"sub":"u1","accessToken":"a","refreshToken":"r"},"challenge":"c",
        "lastUsed":[3,3,3,3,3,3,3,3,3,3,3,3,3,3,3,3],
        "key":[4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4,4]}"#;
    const REFRESH_TOKEN: &str = "tw_rt_EREREREREREREREREREREQICAgICAgICAgICAgICAgIDAwMDAwMDAwMDAwMDAwMDebJA1XE6upvsoMQD2xDG4KiM1CHPoybThOBFxBQgiBE";

    #[test]
    fn a_grant_of_version_1_opens_whole_and_knows_its_refresh_token() {
        let grant: Grant = serde_json::from_str(STORED).unwrap();
        let written: serde_json::Value = STORED.parse().unwrap();
        assert_eq!(serde_json::to_value(&grant).unwrap(), written);
        let claims = &grant.person.claims;
        assert!(matches!(claims, toolward_policy::Claims::Unavailable));

        let handle = Handle::parse(REFRESH_PREFIX, REFRESH_TOKEN).unwrap();
        assert_eq!(handle.grant_id(), grant.id);
        assert!(grant.issued(&handle) && grant.is_current(&handle));
    }
}
