//! The routes of `/account`, and those that an upstream's authorization server uses.

use super::upstreams::Action;
use super::{CONTINUE, KEY, PAGE, REVOKE, SIGN_IN, SIGN_OUT, SIGNED_OUT, WELCOME};
use crate::config::is_name_char;

/// A `String` is an upstream's name.
pub(in crate::edge) enum Route {
    /// For somebody who types only the gateway's name.
    Root,
    Page,
    SignIn,
    Key,
    SignOut,
    SignedOut,
    Revoke,
    Welcome,
    Continue,
    /// With the confirmation's id.
    Confirm(String),
    Link(String),
    Upstream(String),
    Act(String, Action),
    Callback(String),
    MetadataDocument(String),
    /// With the name of a personal value, if the request is about one.
    Api(String, Option<String>),
}

impl Route {
    pub(in crate::edge::sign_in) fn of(path: &str) -> Option<Self> {
        Some(match path {
            "" => Self::Root,
            PAGE => Self::Page,
            SIGN_IN => Self::SignIn,
            KEY => Self::Key,
            SIGN_OUT => Self::SignOut,
            SIGNED_OUT => Self::SignedOut,
            REVOKE => Self::Revoke,
            WELCOME => Self::Welcome,
            CONTINUE => Self::Continue,
            _ if path.starts_with("/account/") || path.starts_with("/oauth/") => {
                return Self::with_name(path);
            }
            _ => return None,
        })
    }

    /// As the `Allow` header lists them.
    pub(in crate::edge::sign_in) fn methods(&self) -> &'static str {
        match self {
            Self::SignOut | Self::Revoke | Self::Continue | Self::Act(..) => "POST",
            Self::Key | Self::Confirm(_) => "GET, POST",
            Self::Api(_, Some(_)) => "PUT, DELETE",
            Self::Api(_, None) => "GET, DELETE",
            _ => "GET",
        }
    }

    fn with_name(path: &str) -> Option<Self> {
        let name = |text: &str| {
            (!text.is_empty() && text.chars().all(is_name_char)).then(|| text.to_owned())
        };
        Some(match Vec::from_iter(path.splitn(8, '/').skip(1))[..] {
            ["account", "confirm", id] => Self::Confirm(name(id).filter(|id| id.len() <= 64)?),
            ["account", "connect", upstream] => Self::Link(name(upstream)?),
            ["account", "upstreams", upstream] => Self::Upstream(name(upstream)?),
            ["account", "upstreams", upstream, "connect"] => {
                Self::Act(name(upstream)?, Action::Connect)
            }
            ["account", "upstreams", upstream, "disconnect"] => {
                Self::Act(name(upstream)?, Action::Disconnect)
            }
            ["account", "upstreams", upstream, "save"] => Self::Act(name(upstream)?, Action::Save),
            ["account", "api", "upstreams", upstream] => Self::Api(name(upstream)?, None),
            ["account", "api", "upstreams", upstream, "personal", key] => {
                Self::Api(name(upstream)?, Some(name(key)?))
            }
            ["oauth", "upstreams", upstream, "callback"] => Self::Callback(name(upstream)?),
            ["oauth", "upstreams", upstream, "client.json"] => {
                Self::MetadataDocument(name(upstream)?)
            }
            _ => return None,
        })
    }
}
