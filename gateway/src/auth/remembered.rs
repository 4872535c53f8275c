//! A sign-in as the store keeps it, for a browser that has no session of `auth.sign_in`.

use std::sync::Arc;
use std::time::SystemTime;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde::{Deserialize, Serialize};
use toolward_policy::Caller;

use super::{Authenticator, Digest, Failure, Proof, SignIn};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Remembered {
    Key([u8; 32]),
    Token(String),
    /// Somebody whom the provider has just vouched for, on behalf of a client.
    Person(#[serde(with = "super::with_claims")] Caller),
    Anonymous,
}

impl Authenticator {
    /// Who has this key or token, which a person has typed into a form.
    pub(crate) async fn remember(&self, credential: &str) -> Result<(SignIn, Remembered), Failure> {
        let sign_in = self.bearer(credential).await?;
        let provider = self.server.as_ref().map(|server| server.provider_issuer());
        let remembered = match &sign_in.proof {
            Proof::Key(digest) => Remembered::Key(digest.bytes()),
            // An agent holds such a token, and its person can sign in.
            _ if provider == Some(&sign_in.caller.issuer) => {
                return Err(Failure::invalid(
                    "a token does not stand in for single sign-on",
                ));
            }
            _ => Remembered::Token(credential.to_owned()),
        };
        Ok((sign_in, remembered))
    }

    /// Checks the credential anew, so that revoking it ends the browser's session.
    pub(crate) async fn recall(&self, remembered: Remembered) -> Result<SignIn, Failure> {
        let sign_in = match remembered {
            Remembered::Key(bytes) => {
                let key = self.keys.get(&Digest::from(bytes));
                let key = key.filter(|key| !key.expired(SystemTime::now()));
                key.map(|key| SignIn::of_key(key, Digest::from(bytes)))
            }
            Remembered::Token(token) => Some(self.remember(&token).await?.0),
            Remembered::Person(person) => (self.server.as_ref())
                .filter(|server| server.admits(&person))
                .map(|_| SignIn::local(Arc::new(person))),
            Remembered::Anonymous => self.authenticate(&HeaderMap::new(), "/mcp").await.ok(),
        };
        sign_in.ok_or_else(|| Failure::Ended("the browser's session has ended".to_owned()))
    }

    async fn bearer(&self, credential: &str) -> Result<SignIn, Failure> {
        let header = format!("Bearer {credential}").try_into();
        let header = header.map_err(|_| Failure::invalid("the credential is not plain text"))?;
        let headers = HeaderMap::from_iter([(AUTHORIZATION, header)]);
        self.authenticate(&headers, "/mcp").await
    }
}
