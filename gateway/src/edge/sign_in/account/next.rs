//! The page that a browser goes back to once it has signed in.

use super::CONFIRM;
use crate::accounts::Link;
use crate::config::is_name_char;

pub(super) enum Next {
    /// A link that connects an account at this upstream.
    Connect(String, Link),
    /// With the confirmation's id.
    Confirm(String),
}

impl Next {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_name = |name: &str| name.chars().all(is_name_char);
        match text.split_once('.') {
            Some((upstream, link)) if is_name(upstream) => {
                Some(Self::Connect(upstream.to_owned(), Link::parse(link)?))
            }
            None if is_name(text) && !text.is_empty() => Some(Self::Confirm(text.to_owned())),
            _ => None,
        }
    }

    /// For a cookie or a form.
    pub(super) fn encoded(&self) -> String {
        match self {
            Self::Connect(upstream, link) => format!("{upstream}.{}", link.as_str()),
            Self::Confirm(id) => id.clone(),
        }
    }

    /// Under `public_url`.
    pub(super) fn path(&self) -> String {
        match self {
            Self::Connect(upstream, link) => link.path(upstream),
            Self::Confirm(id) => format!("{CONFIRM}{id}"),
        }
    }
}
