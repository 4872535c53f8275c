//! One HTTP proxy: its address, its credentials, and the words that open a tunnel through it.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Host;

/// The longest head that is read in reply to a `CONNECT`.
const LONGEST_REPLY: usize = 64 << 10;
const MOST_HEADERS: usize = 100;

/// Displays as "the proxy HOST:PORT", and has no `Debug`, so that its credentials are never printed.
pub struct Proxy {
    is_https: bool,
    host: String,
    port: u16,
    authorization: Option<String>,
}

impl Proxy {
    /// Reads `[SCHEME://][USER[:PASSWORD]@]HOST[:PORT][/]`. `Url` can't: it drops a port of 80,
    /// which is not a proxy's default.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (is_https, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (false, 1080),
            "https" => (true, 443),
            socks if socks.starts_with("socks") => {
                return Err("SOCKS is not supported; name an http:// or https:// proxy");
            }
            _ => return Err("its scheme is not http:// or https://"),
        };
        let (authority, path) = rest.split_once(['/', '?', '#']).unwrap_or((rest, ""));
        if path.contains('@') {
            return Err("write `/`, `?` and `#` in its password as %2F, %3F and %23");
        }
        let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok()),
            _ => (address, Some(default_port)),
        };
        let host = Host::parse(host).map_err(|_| "write it as http://HOST:PORT")?;
        Ok(Self {
            is_https,
            host: host.to_string().trim_matches(['[', ']']).to_owned(),
            port: (port.filter(|port| *port != 0))
                .ok_or("its port is not a number from 1 to 65535")?,
            authorization: (!user.is_empty()).then(|| basic(user)),
        })
    }

    /// Whether the connection to the proxy itself is TLS.
    pub fn is_https(&self) -> bool {
        self.is_https
    }

    /// With no brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<&str> {
        self.authorization.as_deref()
    }

    /// The request for a tunnel. The proxy resolves `host`.
    pub fn tunnel_request(&self, host: &str, port: u16, agent: &str) -> String {
        let target = authority(host, port);
        let mut head =
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nUser-Agent: {agent}\r\n");
        if let Some(authorization) = self.authorization() {
            head += &format!("Proxy-Authorization: {authorization}\r\n");
        }
        head + "\r\n"
    }

    /// Whether `reply`, which is all that the proxy has sent so far, opens the tunnel. False asks
    /// for more. An error quotes nothing of the reply but its status: a proxy may echo the request.
    pub fn tunnel_is_open(&self, mut reply: &[u8]) -> Result<bool, String> {
        if reply.len() > LONGEST_REPLY {
            return Err("its reply to CONNECT is too long".to_owned());
        }
        loop {
            let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut head = httparse::Response::new(&mut headers);
            let parsed = head.parse(reply);
            let parsed = parsed.map_err(|_| "its reply to CONNECT is not HTTP")?;
            match (parsed, head.code) {
                (httparse::Status::Complete(length), Some(100..200)) => reply = &reply[length..],
                (httparse::Status::Complete(_), Some(200..300)) => return Ok(true),
                (_, Some(status @ 300..)) => return Err(self.refusal(status)),
                _ => return Ok(false),
            }
        }
    }

    /// What a status of the proxy's own means. tinyproxy answers wrong credentials with 401.
    pub fn refusal(&self, status: u16) -> String {
        let meaning = match status {
            401 | 407 if self.authorization.is_some() => "refused its credentials",
            401 | 407 => "wants credentials",
            403 => "forbids the request",
            _ => "failed",
        };
        format!("the proxy {meaning} (HTTP {status})")
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {}", authority(&self.host, self.port))
    }
}

fn authority(host: &str, port: u16) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}

fn basic(user_and_password: &str) -> String {
    let mut decoded = Vec::from_iter(percent_decode_str(user_and_password));
    if !user_and_password.contains(':') {
        decoded.push(b':');
    }
    format!("Basic {}", BASE64_STANDARD.encode(decoded))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_needs_only_a_host_and_its_credentials_are_decoded() {
        for (text, address, credentials) in [
            ("proxy", (false, "proxy", 1080), None),
            ("proxy:3128", (false, "proxy", 3128), None),
            ("HTTP://Proxy:80/", (false, "proxy", 80), None),
            ("https://proxy", (true, "proxy", 443), None),
            ("http://[::1]", (false, "::1", 1080), None),
            ("u:p@[::1]:8", (false, "::1", 8), Some("u:p")),
            ("u@proxy:8", (false, "proxy", 8), Some("u:")),
            (
                "a%5Cb:%40%3a+@proxy:8",
                (false, "proxy", 8),
                Some("a\\b:@:+"),
            ),
            (
                "u@corp:50%@proxy:8",
                (false, "proxy", 8),
                Some("u@corp:50%"),
            ),
        ] {
            let proxy = Proxy::parse(text).unwrap();
            assert_eq!((proxy.is_https(), proxy.host(), proxy.port()), address);
            let expected = credentials.map(|c| format!("Basic {}", BASE64_STANDARD.encode(c)));
            assert_eq!(proxy.authorization(), expected.as_deref(), "{text}");
        }
    }

    #[test]
    fn a_value_that_could_be_misread_is_refused() {
        for text in [
            "ftp://proxy",
            "http://",
            "proxy:0",
            "proxy:65536",
            "::1",
            "a b:8",
            "http://user:12/34@proxy:8",
        ] {
            assert!(Proxy::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_tunnel_opens_at_the_last_byte_of_any_success() {
        let proxy = Proxy::parse("proxy").unwrap();
        let reply = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 204 \r\nContent-Length: 5\r\n\r\n";
        for length in 0..=reply.len() {
            let is_open = proxy.tunnel_is_open(&reply[..length]);
            assert_eq!(is_open, Ok(length == reply.len()));
        }
        let endless = [&b"HTTP/1.1 200 OK\r\nA: "[..], &[b'a'; LONGEST_REPLY]].concat();
        assert!(proxy.tunnel_is_open(&endless).is_err());
        assert!(proxy.tunnel_is_open(b"SSH-2.0\r\n").is_err());
    }
}
