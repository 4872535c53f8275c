//! Reads a caller out of the claims that an issuer vouches for, however that issuer shapes them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};
use toolward_policy::Caller;
use url::Url;

use super::shapes::{self, UnknownShape};
use crate::auth::Failure;
use crate::config::{Issuer, Secret};

/// How far the issuer's clock may be ahead. `exp` gets no such grace: a client can always refresh.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

// Where each fact is looked for when `claims` doesn't say.
const SUBJECT: &[&str] = &["sub"];
const TENANT: &[&str] = &["tid", "org_id", "hd"];
const CLIENT: &[&str] = &["client_id", "azp", "cid", "appid"];
const GROUPS: &[&str] = &["groups", "cognito:groups"];
const SCOPES: &[&str] = &["scope", "scp"];
const NAME: &[&str] = &["name", "preferred_username"];
const EMAIL: &[&str] = &["email"];
const LONGEST_LABEL: usize = 200;
const OTHER_KINDS: &[&str] = &["refresh", "offline", "logout", "id"];

pub(in crate::auth) type Claims = Map<String, Value>;

/// A token that its issuer vouches for.
pub(in crate::auth) struct Token {
    pub(in crate::auth) text: Secret,
    pub(in crate::auth) caller: Arc<Caller>,
    pub(in crate::auth) expires: Option<SystemTime>,
    audiences: Vec<String>,
    /// Cognito's access tokens have no `aud` unless the client asks for a resource. The app client
    /// stands for it then, if the config lists that client.
    unbound_client: Option<String>,
}

impl Token {
    pub(super) fn new(text: &str, claims: &Claims, issuer: &Issuer) -> Result<Self, Failure> {
        if time(claims, "nbf")?.is_some_and(|start| start > SystemTime::now() + CLOCK_SKEW) {
            return Err(Failure::invalid("the token is not valid yet (nbf)"));
        }
        // RFC 9449, 7.2: accepting a key-bound token as a bearer token would undo the binding.
        if claims.get("cnf").is_some_and(|binding| !binding.is_null()) {
            return Err(Failure::invalid(
                "the token is bound to a key (cnf), which is not supported",
            ));
        }
        check_kind(claims)?;
        let audiences = texts(claims, "aud")?;
        let is_unbound =
            audiences.is_empty() && claims.get("token_use").is_some_and(|kind| kind == "access");
        let token = Self {
            text: Secret::new(text.to_owned()),
            caller: Arc::new(caller(claims, issuer)?),
            expires: time(claims, "exp")?,
            audiences,
            unbound_client: read(claims, &None, &["client_id"], shapes::one)
                .ok()
                .flatten()
                .filter(|_| is_unbound),
        };
        token.check_expiry()?;
        Ok(token)
    }

    pub(super) fn check_expiry(&self) -> Result<(), Failure> {
        match self.expires.and_then(|expires| expires.elapsed().ok()) {
            Some(since) => Err(Failure::Ended(format!(
                "the token expired {} s ago",
                since.as_secs()
            ))),
            None => Ok(()),
        }
    }

    /// The token must name one of the `configured` audiences or, if there are none, `resource`.
    pub(super) fn check_audience(
        &self,
        configured: &[String],
        resource: &str,
    ) -> Result<(), Failure> {
        match &self.unbound_client {
            Some(client) if configured.contains(client) => return Ok(()),
            Some(client) => {
                return Err(Failure::invalid(format!(
                    "the token has no aud, and its client_id {} is not in the issuer's `audience`",
                    shown(client)
                )));
            }
            None => {}
        }
        let named = |wanted: &str| {
            self.audiences
                .iter()
                .any(|audience| same_resource(audience, wanted))
        };
        let wanted = match configured {
            [] if named(resource) => return Ok(()),
            [] => resource.to_owned(),
            _ if configured.iter().any(|wanted| named(wanted)) => return Ok(()),
            _ => configured.join(" or "),
        };
        let found = shown(&self.audiences.join(" "));
        Err(Failure::invalid(format!(
            "the token's audience is {found}, not {wanted}"
        )))
    }
}

/// An issuer signs other tokens with the same keys, and some have an `aud`, a `sub` and an `exp` too.
fn check_kind(claims: &Claims) -> Result<(), Failure> {
    // A logout token (OpenID Connect Back-Channel Logout, 2.4), or another security event (RFC 8417).
    if claims.get("events").is_some_and(Value::is_object) {
        return Err(Failure::invalid(
            "the token is a logout token or another security event",
        ));
    }
    // In introspection, a server may ignore `token_type_hint` and report a refresh token as active.
    let kinds = ["token_type", "token_use", "typ"]
        .into_iter()
        .filter_map(|name| Some(claims.get(name)?.as_str()?.to_ascii_lowercase()));
    for kind in kinds {
        if let Some(kind) = OTHER_KINDS.iter().find(|other| kind.starts_with(**other)) {
            return Err(Failure::invalid(format!(
                "the token's kind is {kind}, so it is no access token"
            )));
        }
    }
    Ok(())
}

/// `None` if `text` is no JWT.
pub(in crate::auth) fn unverified(text: &str) -> Option<Claims> {
    jsonwebtoken::dangerous::insecure_decode_claims(text).ok()
}

/// The `iss` of a JWT, before anything is verified. `None` if `text` is no JWT.
pub(in crate::auth) fn unverified_issuer(text: &str) -> Option<String> {
    let claims = unverified(text)?;
    let issuer = claims.get("iss").and_then(Value::as_str);
    Some(issuer.unwrap_or_default().to_owned())
}

/// Whom the claims are about: a caller with no client and no scopes.
pub(in crate::auth) fn person(claims: &Claims, issuer: &Issuer) -> Result<Caller, Failure> {
    let names = &issuer.claims;
    let subject = read(claims, &names.subject, SUBJECT, shapes::one)?.ok_or_else(|| {
        Failure::invalid(format!(
            "the token has no {}",
            names.subject.as_deref().unwrap_or("sub")
        ))
    })?;
    Ok(Caller {
        subject,
        issuer: issuer.issuer.clone(),
        tenant: tenant(claims, issuer)?,
        groups: groups(claims, issuer)?.unwrap_or_default(),
        name: label(claims, NAME),
        email: label(claims, EMAIL).filter(|_| !has_unverified_email(claims)),
        claims: toolward_policy::Claims::of(claims),
        ..Caller::default()
    })
}

pub(in crate::auth) fn tenant(claims: &Claims, issuer: &Issuer) -> Result<Option<String>, Failure> {
    read(claims, &issuer.claims.tenant, TENANT, shapes::one)
}

/// `None` if there is no such claim.
pub(in crate::auth) fn groups(
    claims: &Claims,
    issuer: &Issuer,
) -> Result<Option<Vec<String>>, Failure> {
    let name = &issuer.claims.groups;
    check_groups_are_given(claims, name.as_deref().unwrap_or("groups"))?;
    read(claims, name, GROUPS, |claim| {
        shapes::groups(claim).map(Some)
    })
}

/// A claim that is a string or a list of strings.
pub(in crate::auth) fn texts(claims: &Claims, name: &str) -> Result<Vec<String>, Failure> {
    read(claims, &None, &[name], shapes::texts)
}

pub(in crate::auth) fn scopes(claims: &Claims, issuer: &Issuer) -> Result<Vec<String>, Failure> {
    read(claims, &issuer.claims.scopes, SCOPES, shapes::scopes)
}

pub(in crate::auth) fn has_unverified_email(claims: &Claims) -> bool {
    (claims.get("email_verified")).is_some_and(|verified| verified == false || verified == "false")
}

/// Text that is only shown, so an odd shape voids nothing.
fn label(claims: &Claims, usual: &[&str]) -> Option<String> {
    let mut texts = usual.iter().filter_map(|name| claims.get(*name)?.as_str());
    let text = texts.find(|text| !text.trim().is_empty())?;
    Some(text.chars().take(LONGEST_LABEL).collect())
}

fn caller(claims: &Claims, issuer: &Issuer) -> Result<Caller, Failure> {
    let caller = Caller {
        client: read(claims, &issuer.claims.client, CLIENT, shapes::one)?,
        scopes: scopes(claims, issuer)?,
        ..person(claims, issuer)?
    };
    // Entra ID gives such a token, for any API, to any application in the tenant.
    if !issuer.scopes.is_empty() && caller.scopes.is_empty() && caller.groups.is_empty() {
        return Err(Failure::invalid(
            "the token has no scope and no group, though its issuer has `scopes`",
        ));
    }
    Ok(caller)
}

/// Entra ID leaves out a long list of groups, and says so in one of two ways. Reading the missing
/// list as empty would let the caller past a group's deny rule.
fn check_groups_are_given(claims: &Claims, path: &str) -> Result<(), Failure> {
    let is_elsewhere = (claims.get("_claim_names").and_then(Value::as_object))
        .is_some_and(|names| !matches!(shapes::lookup(names, path), Ok(None)));
    let is_withheld = path == "groups"
        && (claims.get("hasgroups")).is_some_and(|has| has == true || has == "true");
    if is_elsewhere || is_withheld {
        return Err(Failure::invalid(format!(
            "the issuer left {path} out of the token, as too long"
        )));
    }
    Ok(())
}

/// The `configured` claim, or else the first of the `usual` ones that the token has.
fn read<T: Default>(
    claims: &Claims,
    configured: &Option<String>,
    usual: &[&str],
    shape: fn(&Value) -> Result<T, UnknownShape>,
) -> Result<T, Failure> {
    let configured = configured.as_deref();
    for path in configured.as_ref().map_or(usual, std::slice::from_ref) {
        let found = shapes::lookup(claims, path).and_then(|claim| claim.map(shape).transpose());
        let unknown = |_| Failure::invalid(format!("the token's {path} has an unknown shape"));
        if let Some(value) = found.map_err(unknown)? {
            return Ok(value);
        }
    }
    Ok(T::default())
}

pub(in crate::auth) fn time(claims: &Claims, name: &str) -> Result<Option<SystemTime>, Failure> {
    let read = |value: &Value| {
        SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(value.as_f64()?).ok()?)
    };
    let bad = || Failure::invalid(format!("the token's {name} is not a time"));
    claims
        .get(name)
        .filter(|value| !value.is_null())
        .map(|value| read(value).ok_or_else(bad))
        .transpose()
}

/// Clients differ in the case of a host, in a default port and in a trailing slash.
pub(in crate::auth) fn same_resource(a: &str, b: &str) -> bool {
    let canonical = |text: &str| Url::parse(text.trim_end_matches('/')).ok();
    a == b || canonical(a).is_some_and(|a| canonical(b) == Some(a))
}

/// Untrusted text, shortened and escaped for a log.
pub(in crate::auth) fn shown(text: &str) -> String {
    format!("{:?}", text.chars().take(200).collect::<String>())
}
