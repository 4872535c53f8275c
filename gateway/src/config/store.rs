//! Checks `store`.

use url::Url;

use super::reader::{Checked, Reader};
use super::values::{self, Parsed};
use super::{Redis, Secret, file};

/// The same minimum length as for an API key.
const SHORTEST_SECRET: usize = 16;

pub(super) fn redis(file: &file::Store, read: Reader<'_>) -> Checked<Redis> {
    let url = read.get(&file.redis, url)?;
    if let Some(ca) = &file.ca
        && !matches!(url.scheme(), "rediss" | "valkeys")
    {
        let fix = "write `rediss://` in `store.redis`, or take `ca` out";
        return Err(read.mistake(ca.place, "`ca` is for TLS, and this URL has none", fix));
    }
    Ok(Redis {
        url: Secret::new(url),
        secret: read.get(&file.secret, secret)?,
        password: read.optional(&file.password, values::secret)?,
        ca: read.roots(&file.ca)?,
    })
}

fn url(text: &str) -> Parsed<Url> {
    // The `redis` crate reads `#insecure` as permission to skip the certificate check.
    let url = redis::parse_redis_url(text).filter(|url| url.fragment().is_none());
    url.filter(|url| redis::Client::open(url.as_str()).is_ok())
        .ok_or((
            "this is not a Redis URL",
            "write `redis://HOST:PORT/0`, `rediss://HOST:PORT/0` or `unix:///PATH`, and put the password in `store.password`",
        ))
}

fn secret(text: &str) -> Parsed<Secret> {
    // A stray line end would give one replica a different secret from the other replicas.
    let text = text.trim();
    if text.len() < SHORTEST_SECRET {
        return Err((
            "this secret is too short",
            "give 16 characters or more, as from `openssl rand -hex 32`",
        ));
    }
    values::secret(text)
}
