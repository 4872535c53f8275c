//! The cookies of one upstream session (RFC 6265), by which a balancer keeps it on one server.
//!
//! A connection serves one caller, or only fetches the gateway's own lists, and its cookies end with
//! it. So no cookie passes from one caller to another. One caller may still forward the credentials
//! of many users, so outside a session a cookie goes back only with the headers that earned it.

use std::cmp::Reverse;

use cookie_store::Cookie;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use url::{Origin, Url};

use crate::budget::{Account, Charge};

/// The least that RFC 6265 §6.1 asks for: of one `Set-Cookie`, and for one server.
const LONGEST: usize = 4096;
const MAX_COOKIES: usize = 50;
/// Of one server's `Set-Cookie` values together. Servers refuse a header that is much longer.
const MAX_BYTES: usize = 8000;
/// What a cookie takes beside two copies of its text.
const OVERHEAD: usize = 512;

/// Oldest first.
#[derive(Default)]
pub(super) struct Cookies(Vec<Kept>);

struct Kept {
    /// Cookies know nothing of ports, but two of an upstream's URLs are two servers.
    origin: Origin,
    cookie: Cookie<'static>,
    forwarded: Option<blake3::Hash>,
    length: usize,
    _charge: Charge,
}

impl Cookies {
    /// Takes the cookies that a response from `url` sets. `forwarded` is the digest of the request's
    /// forwarded headers.
    pub(super) fn store(
        &mut self,
        url: &Url,
        response: &HeaderMap,
        forwarded: Option<blake3::Hash>,
        account: Account,
    ) {
        for line in response.get_all(SET_COOKIE) {
            let text = str::from_utf8(line.as_bytes()).ok();
            let text = text.filter(|text| text.len() <= LONGEST);
            let Some(cookie) = text.and_then(|text| Cookie::parse(text, url).ok()) else {
                continue;
            };
            let mut charge = account.charge();
            charge.force(line.len() * 2 + OVERHEAD);
            self.insert(Kept {
                origin: url.origin(),
                cookie: cookie.into_owned(),
                forwarded,
                length: line.len(),
                _charge: charge,
            });
        }
    }

    /// Adds the cookies for `url` to a request's headers. They replace any of the same name that the
    /// config's `Cookie` header has, since the server has renewed those. With `forwarded`, only the
    /// cookies that were stored under that digest are added.
    pub(super) fn add_to(
        &self,
        url: &Url,
        forwarded: Option<blake3::Hash>,
        headers: &mut HeaderMap,
    ) {
        if self.0.is_empty() {
            return;
        }
        let origin = url.origin();
        let kept = self.0.iter().filter(|kept| kept.origin == origin);
        let kept = kept.filter(|kept| forwarded.is_none() || kept.forwarded == forwarded);
        let mut cookies = Vec::from_iter(kept.map(|kept| &kept.cookie));
        cookies.retain(|cookie| !cookie.is_expired() && cookie.matches(url));
        if cookies.is_empty() {
            return;
        }
        cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));

        let configured = headers.get(COOKIE).map(HeaderValue::as_bytes);
        let configured = String::from_utf8_lossy(configured.unwrap_or_default());
        let is_replaced = |pair: &str| {
            let name = pair.split('=').next().unwrap_or_default().trim();
            cookies.iter().any(|cookie| cookie.name() == name)
        };
        let pairs = (configured.split(';').map(str::trim))
            .filter(|pair| !pair.is_empty() && !is_replaced(pair))
            .map(str::to_owned)
            .chain(cookies.iter().map(|it| [it.name(), it.value()].join("=")));
        if let Ok(mut value) = HeaderValue::try_from(Vec::from_iter(pairs).join("; ")) {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|kept| kept.cookie.value_trimmed())
    }

    fn insert(&mut self, new: Kept) {
        let origin = new.origin.clone();
        let is_same = |old: &&mut Kept| {
            (&old.origin, old.cookie.name()) == (&origin, new.cookie.name())
                && *old.cookie.path == *new.cookie.path
                && old.cookie.domain.as_cow() == new.cookie.domain.as_cow()
        };
        match self.0.iter_mut().find(is_same) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
        self.0.retain(|kept| !kept.cookie.is_expired());
        while let Some(index) = self.one_too_many(&origin) {
            self.0.remove(index);
        }
    }

    /// A balancer's cookie is small, and is set at the start of the session or has just been set.
    /// So past the bound on bytes the largest cookie goes, and past the count the newest but one.
    fn one_too_many(&self, origin: &Origin) -> Option<usize> {
        let theirs = (self.0.iter().enumerate()).filter(|(_, kept)| kept.origin == *origin);
        let chosen = if theirs.clone().map(|(_, kept)| kept.length).sum::<usize>() > MAX_BYTES {
            theirs.max_by_key(|(_, kept)| kept.length)
        } else if theirs.clone().count() > MAX_COOKIES {
            theirs.rev().nth(1)
        } else {
            None
        };
        chosen.map(|(index, _)| index)
    }
}
