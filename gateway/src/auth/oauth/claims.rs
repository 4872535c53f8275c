//! Reads a caller out of the claims that an issuer vouches for, however that issuer shapes them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};
use toolward_policy::Caller;
use url::Url;

use crate::auth::Failure;
use crate::config::{Issuer, Secret};

/// How far the issuer's clock may be ahead. `exp` gets no such grace: a client can always refresh.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

// Where each fact is looked for when `claims` doesn't say. docs/sign-in.md lists which provider
// uses which claim.
const SUBJECT: &[&str] = &["sub"];
const TENANT: &[&str] = &["tid", "org_id", "hd"];
const CLIENT: &[&str] = &["client_id", "azp", "cid", "appid"];
const GROUPS: &[&str] = &["groups"];
const SCOPES: &[&str] = &["scope", "scp"];

pub(super) type Claims = Map<String, Value>;

/// A token that its issuer vouches for.
pub(in crate::auth) struct Token {
    pub(in crate::auth) text: Secret,
    pub(in crate::auth) caller: Arc<Caller>,
    pub(in crate::auth) expires: Option<SystemTime>,
    audiences: Vec<String>,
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
        let token = Self {
            text: Secret::new(text.to_owned()),
            caller: Arc::new(caller(claims, issuer)?),
            expires: time(claims, "exp")?,
            audiences: texts(claims.get("aud")),
        };
        token.check_expiry()?;
        Ok(token)
    }

    pub(super) fn check_expiry(&self) -> Result<(), Failure> {
        match self.expires.and_then(|expires| expires.elapsed().ok()) {
            Some(since) => Err(Failure::invalid(format!(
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

fn caller(claims: &Claims, issuer: &Issuer) -> Result<Caller, Failure> {
    let find = |configured: &Option<String>, usual: &[&str]| match configured {
        Some(path) => lookup(claims, path),
        None => usual.iter().find_map(|name| lookup(claims, name)),
    };
    let names = &issuer.claims;
    let subject = one(find(&names.subject, SUBJECT)).ok_or_else(|| {
        Failure::invalid(format!(
            "the token has no {}",
            names.subject.as_deref().unwrap_or("sub")
        ))
    })?;
    // Entra ID leaves out a long list of groups. Reading the missing list as empty would let the
    // caller past a group's deny rule.
    let groups = names.groups.as_deref().unwrap_or("groups");
    if claims
        .get("_claim_names")
        .is_some_and(|elsewhere| elsewhere.get(groups).is_some())
    {
        return Err(Failure::invalid(format!(
            "the issuer left {groups} out of the token, as too long"
        )));
    }
    let scopes = texts(find(&names.scopes, SCOPES));
    Ok(Caller {
        subject,
        issuer: issuer.issuer.clone(),
        tenant: one(find(&names.tenant, TENANT)),
        client: one(find(&names.client, CLIENT)),
        groups: texts(find(&names.groups, GROUPS)),
        scopes: scopes
            .iter()
            .flat_map(|text| text.split_ascii_whitespace())
            .map(str::to_owned)
            .collect(),
    })
}

/// A dot in `path` steps into an object, unless it is part of a name, as in
/// `https://example.com/roles`.
fn lookup<'a>(claims: &'a Claims, path: &str) -> Option<&'a Value> {
    claims
        .get(path)
        .filter(|value| !value.is_null())
        .or_else(|| {
            claims.iter().find_map(|(name, value)| {
                lookup(
                    value.as_object()?,
                    path.strip_prefix(name)?.strip_prefix('.')?,
                )
            })
        })
}

/// A claim's only value. If it has several, none is picked, since their order means nothing.
fn one(claim: Option<&Value>) -> Option<String> {
    <[String; 1]>::try_from(texts(claim))
        .ok()
        .map(|[only]| only)
}

fn texts(claim: Option<&Value>) -> Vec<String> {
    let values = match claim {
        Some(Value::Array(values)) => values,
        single => single.map_or(&[][..], std::slice::from_ref),
    };
    let text = |value: &Value| match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    };
    values.iter().filter_map(text).collect()
}

fn time(claims: &Claims, name: &str) -> Result<Option<SystemTime>, Failure> {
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
fn same_resource(a: &str, b: &str) -> bool {
    let canonical = |text: &str| Url::parse(text.trim_end_matches('/')).ok();
    a == b || canonical(a).is_some_and(|a| canonical(b) == Some(a))
}

/// Untrusted text, shortened and escaped for a log.
pub(super) fn shown(text: &str) -> String {
    format!("{:?}", text.chars().take(200).collect::<String>())
}
