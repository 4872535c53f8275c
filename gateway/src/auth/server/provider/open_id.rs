//! An OpenID Connect provider: its metadata, and what it says of a person.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use toolward_policy::Caller;
use url::Url;

use super::tokens::Tokens;
use super::{Endpoints, ProviderSession, denied, misconfigured, person_in, unreachable};
use crate::auth::Provider;
use crate::auth::oauth::claims::{self, Claims};
use crate::auth::oauth::{Metadata, Server, SigningKeys};
use crate::auth::server::grant::Grant;
use crate::auth::server::{ErrorCode, OAuthError};
use crate::config;
use crate::net::TlsError;
use crate::store::Millis;
use crate::web::Form;

const OFFLINE: &str = "offline_access";
const LONGEST_WITHOUT_GROUPS: Duration = Duration::from_secs(12 * 3600);

pub(super) struct OpenId {
    pub(super) settings: config::IdentityProvider,
    server: Arc<Server>,
    pub(super) keys: Arc<SigningKeys>,
}

impl OpenId {
    pub(super) fn new(settings: &config::IdentityProvider) -> Result<Self, TlsError> {
        let server = Arc::new(Server::new(settings.issuer.clone())?);
        Ok(Self {
            settings: settings.clone(),
            keys: Arc::new(SigningKeys::new(Arc::clone(&server))),
            server,
        })
    }

    pub(super) async fn endpoints(&self) -> Result<Endpoints, OAuthError> {
        let metadata = self.metadata().await?;
        let listed = |scope| metadata.lists("scopes_supported", scope);
        let mut scopes = self.settings.scopes.clone().unwrap_or_else(|| {
            let usual = ["profile", "email", OFFLINE].into_iter();
            let usual = usual.filter(|scope| listed(scope) != Some(false));
            let groups = (listed("groups") == Some(true)).then_some("groups");
            usual.chain(groups).map(str::to_owned).collect()
        });
        if !scopes.iter().any(|scope| scope == "openid") {
            scopes.insert(0, "openid".to_owned());
        }
        // At Entra ID, `prompt=consent` stops users who may not consent, even after an admin has.
        let is_entra = self.is_entra().await?;
        let parameters = match scopes.iter().any(|scope| scope == OFFLINE) {
            _ if is_entra => Vec::new(),
            // OpenID Connect Core, 11.
            true => vec![("prompt", "consent")],
            // Google's way to ask for a refresh token. Others ignore `access_type`.
            false if listed(OFFLINE) == Some(false) => {
                vec![("access_type", "offline"), ("prompt", "consent")]
            }
            false => Vec::new(),
        };
        Ok(Endpoints {
            authorization: self.endpoint("authorization_endpoint").await?,
            token: self.endpoint("token_endpoint").await?,
            scopes,
            parameters,
        })
    }

    pub(super) async fn is_entra(&self) -> Result<bool, OAuthError> {
        let issuer = self.settings.issuer.issuer.trim_end_matches('/');
        Ok(
            issuer.ends_with("/v2.0")
                || self.metadata().await?.get("cloud_instance_name").is_some(),
        )
    }

    /// Fails if the keys can't be had. Gives warnings.
    pub(super) async fn check(&self) -> Result<Vec<String>, OAuthError> {
        (self.keys.check().await)
            .map_err(|cause| misconfigured("the provider's keys can't be used").because(cause))?;
        let metadata = self.metadata().await?;
        let lacks_pkce = metadata.lists("code_challenge_methods_supported", "S256") == Some(false);
        let warning = "the provider doesn't list PKCE with S256, which the gateway always uses";
        Ok(Vec::from_iter(lacks_pkce.then(|| warning.to_owned())))
    }

    /// RFC 9207, 2.4.
    pub(super) async fn check_issuer(&self, response: &Form) -> Result<(), OAuthError> {
        let metadata = self.metadata().await?;
        let promised = metadata.get("authorization_response_iss_parameter_supported");
        match response.get("iss") {
            Some(issuer) if issuer == self.settings.issuer.issuer => Ok(()),
            None if promised != Some(&Value::Bool(true)) => Ok(()),
            _ => Err(ErrorCode::InvalidRequest.saying("the answer's iss is not the provider's")),
        }
    }

    /// Who signed in, their `sub`, and which of the `asked` scopes must have been granted for that to be
    /// the whole truth.
    pub(super) async fn sign_in(
        &self,
        http: &Provider,
        tokens: &Tokens,
        nonce: &str,
        asked: &[String],
    ) -> Result<(Caller, String, Vec<String>), OAuthError> {
        let id_token = (tokens.id_token.as_deref())
            .ok_or_else(|| misconfigured("the provider's reply has no ID token"))?;
        let (sub, claims) = self.verify(id_token, Some(nonce)).await?;
        self.groups(&claims)?;
        let claims = self
            .completed(http, claims, &sub, tokens.access_token.secret())
            .await;
        // A token that has just been made isn't dead, whatever UserInfo says.
        let claims = claims.map_err(|error| match error.code {
            ErrorCode::AccessDenied => misconfigured(
                "the provider's UserInfo endpoint refused its own token. If the ID token has all claims, set userinfo: false",
            )
            .because(error),
            _ => error,
        })?;
        let unproven = match self.groups(&claims)? {
            Some(_) => Vec::new(),
            None => self.scopes_for_groups(asked).await?,
        };
        Ok((self.person(&claims)?, sub, unproven))
    }

    pub(super) async fn person_now(
        &self,
        http: &Provider,
        grant: &Grant,
        session: &ProviderSession,
        id_token: Option<&str>,
    ) -> Result<Caller, OAuthError> {
        let (before, issuer) = (&grant.person, &self.settings.issuer);
        let no_refresh_token =
            || denied("the provider gave no refresh token, so it can't be asked again");
        // A user can take `offline_access` out of the authorization URL, and some providers answer
        // UserInfo from the token itself.
        if session.refresh_token.is_none()
            && self.metadata().await?.lists("scopes_supported", OFFLINE) == Some(true)
        {
            return Err(no_refresh_token());
        }
        let from_token = match id_token {
            Some(id_token) => match self.verify(id_token, None).await? {
                (sub, claims) if sub == session.sub => claims,
                _ => return Err(denied("the provider's new ID token is about somebody else")),
            },
            None => Claims::new(),
        };
        let claims = self
            .completed(http, from_token, &session.sub, &session.access_token)
            .await?;
        if claims.is_empty() && session.refresh_token.is_none() {
            return Err(no_refresh_token());
        }
        let groups = self.groups(&claims)?;
        let person = match id_token {
            Some(_) => self.person(&claims)?,
            // The groups may be only in ID tokens, and the person may have joined one since.
            None if groups.is_none()
                && grant.created.plus(LONGEST_WITHOUT_GROUPS) <= Millis::now() =>
            {
                return Err(denied(
                    "the provider's refresh gives no ID token and no groups",
                ));
            }
            None => Caller {
                groups: groups.clone().unwrap_or_default(),
                tenant: (claims::tenant(&claims, issuer).map_err(denied)?)
                    .or(before.tenant.clone()),
                claims: over_last_id_token(&claims, session),
                // UserInfo may lack the claim that is the subject.
                ..self.person(&claims).unwrap_or_else(|_| before.clone())
            },
        };
        // Read as empty, a claim that only this answer lacks would let the person past a deny rule.
        if groups.is_none() && !before.groups.is_empty()
            || person.tenant.is_none() && before.tenant.is_some()
        {
            return Err(denied(
                "the provider no longer names the person's groups or tenant",
            ));
        }
        Ok(person)
    }

    async fn metadata(&self) -> Result<Arc<Metadata>, OAuthError> {
        let metadata = self.server.metadata_with("authorization_endpoint").await;
        metadata.map_err(|failure| match failure.names_another {
            false => unreachable(failure.cause),
            true => misconfigured("auth.sign_in.issuer is not exactly the provider's issuer")
                .because(failure.cause),
        })
    }

    async fn endpoint(&self, name: &str) -> Result<Url, OAuthError> {
        self.server.endpoint(name).await.map_err(unreachable)
    }

    fn person(&self, claims: &Claims) -> Result<Caller, OAuthError> {
        person_in(claims, &self.settings.issuer).map_err(denied)
    }

    fn groups(&self, claims: &Claims) -> Result<Option<Vec<String>>, OAuthError> {
        claims::groups(claims, &self.settings.issuer).map_err(denied)
    }

    /// `claims`, and what UserInfo adds if they lack something.
    async fn completed(
        &self,
        http: &Provider,
        claims: Claims,
        sub: &str,
        access_token: &str,
    ) -> Result<Claims, OAuthError> {
        let is_named = |person: Caller| person.name.is_some() || person.email.is_some();
        let wants_tenant = self.settings.issuer.claims.tenant.is_some();
        let is_whole = self.groups(&claims)?.is_some()
            && (self.person(&claims).ok())
                .filter(|person| person.tenant.is_some() || !wants_tenant)
                .is_some_and(is_named);
        let has_endpoint = self.metadata().await?.get("userinfo_endpoint").is_some();
        if is_whole || !self.settings.userinfo || !has_endpoint {
            return Ok(claims);
        }
        let url = self.endpoint("userinfo_endpoint").await?;
        let mut all: Claims = match http.get_with_token(&url, access_token).await {
            Err(error) if error.status == Some(StatusCode::UNAUTHORIZED) => {
                return Err(
                    denied("the provider no longer accepts the person's token").because(error)
                );
            }
            answer => answer.map_err(unreachable)?,
        };
        // OpenID Connect Core, 5.3.2.
        if claims::texts(&all, "sub")
            .ok()
            .is_none_or(|found| found != [sub])
        {
            return Err(misconfigured(
                "the provider's UserInfo is about somebody else",
            ));
        }
        all.extend(claims.into_iter().filter(|(_, value)| !value.is_null()));
        Ok(all)
    }

    /// Those of the `asked` scopes without which the provider may leave the groups out.
    async fn scopes_for_groups(&self, asked: &[String]) -> Result<Vec<String>, OAuthError> {
        // Entra ID's groups depend on no scope, and its list of scopes is not complete.
        if self.is_entra().await? {
            return Ok(Vec::new());
        }
        let has_groups = self.settings.issuer.claims.groups.is_some()
            || self.metadata().await?.lists("claims_supported", "groups") == Some(true);
        let may_carry_groups = |scope: &&String| match &***scope {
            "openid" | "email" | OFFLINE => false,
            "profile" => has_groups,
            _ => true,
        };
        Ok(asked.iter().filter(may_carry_groups).cloned().collect())
    }
}

/// For a refresh that gave no ID token. Read as gone, a claim that UserInfo never has would let the
/// person past a deny. The last ID token came straight from the provider, and has expired since.
fn over_last_id_token(userinfo: &Claims, session: &ProviderSession) -> toolward_policy::Claims {
    let Some(mut all) = session.id_token.as_deref().and_then(claims::unverified) else {
        return toolward_policy::Claims::Unavailable;
    };
    all.extend(userinfo.clone());
    toolward_policy::Claims::of(&all)
}
