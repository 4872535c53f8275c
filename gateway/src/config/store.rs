//! Checks `store`.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use toolward_policy::Place;
use url::Url;

use super::reader::{Checked, Reader};
use super::text::{OneOrMore, Text};
use super::values::{self, Parsed};
use super::{Redis, Secret, Sentinel, Sentinels, file, server};

/// The same minimum length as for an API key.
const SHORTEST_SECRET: usize = 16;
const SENTINEL_PORT: u16 = 26379;

pub(super) fn redis(file: &file::Store, read: Reader<'_>) -> Checked<Redis> {
    let url = read.get(&file.redis, url)?;
    let secrets = read.each(&secret_texts(read), secret)?;
    if secrets.is_empty() {
        let fix = "give one secret, or several with the newest first";
        return Err(read.mistake(file.secret.place, "this holds no secret", fix));
    }
    let redis = Redis {
        sentinels: sentinels(file, &url, read)?,
        url: Secret::new(url),
        secrets,
        username: read.optional(&file.username, values::word)?,
        password: read.optional(&file.password, values::secret)?,
        ca: None,
        client_cert: None,
        server_name: read.optional(&file.server_name, server_name)?,
        assume_noeviction: read.or(&file.assume_noeviction, values::switch, false)?,
    };
    let for_tls = [
        ("ca", &file.ca),
        ("client_cert", &file.client_cert),
        ("server_name", &file.server_name),
    ];
    if let Some((name, place)) = first_given(for_tls).filter(|_| !redis.uses_tls()) {
        let wrong = format!("`{name}` is for TLS, and this URL has none");
        let fix = format!("write `rediss://` in `store.redis`, or take `{name}` out");
        return Err(read.mistake(place, wrong, fix));
    }
    if let (Some(user), None, None) = (
        &file.username,
        &file.password,
        redis.url.expose().password(),
    ) {
        return Err(read.mistake(user.place, "this user has no password", "add `password`"));
    }
    Ok(Redis {
        ca: read.roots(&file.ca)?,
        client_cert: server::client_cert(&file.client_cert, &file.client_key, read)?,
        ..redis
    })
}

fn sentinels(file: &file::Store, url: &Url, read: Reader<'_>) -> Checked<Option<Sentinels>> {
    let Some(listed) = &file.sentinels else {
        let login = [
            ("sentinel_username", &file.sentinel_username),
            ("sentinel_password", &file.sentinel_password),
        ];
        return first_given(login).map_or(Ok(None), |(name, place)| {
            let wrong = format!("`{name}` is for sentinels, and there are none");
            Err(read.mistake(place, wrong, "list them in `sentinels`"))
        });
    };
    let Some(master) = url.host_str().filter(|_| !url.scheme().contains("unix")) else {
        let fix = "write `redis://NAME/0`, with the name that the sentinels give the master";
        return Err(read.mistake(file.redis.place, "this URL names no master", fix));
    };
    let mut each = Vec::new();
    for text in OneOrMore::texts(listed) {
        let parse = |list: &str| {
            let words = list
                .split([',', ' ', '\n', '\r'])
                .filter(|word| !word.is_empty());
            Parsed::<Vec<_>>::from_iter(words.map(|word| sentinel(word, is_tls(url))))
        };
        for sentinel in read.get(&text, parse)? {
            // One that counted twice could pass for a majority.
            if !each.contains(&sentinel) {
                each.push(sentinel);
            }
        }
    }
    if each.is_empty() {
        return Err(read.mistake(
            listed.place,
            "this list is empty",
            "give each sentinel's `HOST:PORT`",
        ));
    }
    if let (Some(user), None) = (&file.sentinel_username, &file.sentinel_password) {
        return Err(read.mistake(
            user.place,
            "this user has no password",
            "add `sentinel_password`",
        ));
    }
    Ok(Some(Sentinels {
        master: percent_decode_str(master).decode_utf8_lossy().into_owned(),
        each,
        username: read.optional(&file.sentinel_username, values::word)?,
        password: read.optional(&file.sentinel_password, values::secret)?,
    }))
}

/// With no scheme, a sentinel has TLS if Redis has.
fn sentinel(text: &str, redis_is_tls: bool) -> Parsed<Sentinel> {
    let wrong = (
        "this is not a sentinel's address",
        "write `HOST:PORT`, and put a user and a password in `sentinel_username` and `sentinel_password`",
    );
    let url = match (text.contains("://"), redis_is_tls) {
        (true, _) => url(text),
        (false, true) => url(&format!("rediss://{text}")),
        (false, false) => url(&format!("redis://{text}")),
    };
    let is_bare = |url: &Url| !text.contains('@') && matches!(url.path(), "" | "/");
    let url = url.ok().filter(is_bare).ok_or(wrong)?;
    Ok(Sentinel {
        host: url
            .host_str()
            .ok_or(wrong)?
            .trim_matches(['[', ']'])
            .to_owned(),
        port: url.port().unwrap_or(SENTINEL_PORT),
        is_tls: is_tls(&url),
    })
}

fn server_name(text: &str) -> Parsed<String> {
    match rustls::pki_types::ServerName::try_from(text) {
        Ok(_) => Ok(text.to_owned()),
        Err(_) => Err((
            "this is not a host's name",
            "write a name that Redis's certificate has, with no port",
        )),
    }
}

fn is_tls(url: &Url) -> bool {
    matches!(url.scheme(), "rediss" | "valkeys")
}

fn first_given<'a, const N: usize>(
    settings: [(&'a str, &Option<Text>); N],
) -> Option<(&'a str, Place)> {
    (settings.into_iter()).find_map(|(name, text)| Some((name, text.as_ref()?.place)))
}

impl Redis {
    /// Whether Redis or any sentinel is reached over TLS.
    pub(crate) fn uses_tls(&self) -> bool {
        let mut sentinels = self.sentinels.iter().flat_map(|sentinels| &sentinels.each);
        is_tls(self.url.expose()) || sentinels.any(|sentinel| sentinel.is_tls)
    }

    /// The settings that only a restart changes.
    pub(super) fn without_secrets(&self) -> Self {
        Self {
            secrets: Vec::new(),
            ..self.clone()
        }
    }
}

/// `store.secret` is read again as each shape that it may have. Read as "text or a list", a secret
/// made of digits would come as a number, and lose its exact text.
fn secret_texts(read: Reader<'_>) -> Vec<Text> {
    #[derive(Deserialize)]
    struct File<T> {
        store: Store<T>,
    }
    #[derive(Deserialize)]
    struct Store<T> {
        secret: T,
    }
    let one = (read.source.read::<File<Text>>()).map(|file| vec![file.store.secret]);
    let list = |_| (read.source.read::<File<Vec<Text>>>()).map(|file| file.store.secret);
    one.or_else(list).unwrap_or_default()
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
