//! Keeps other sites' pages out, whether they call across origins or rebind a name, and lets the
//! allowed origins in.

use std::net::{IpAddr, SocketAddr};

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ALLOW,
    ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue};
use toolward_protocol::Refusal;

use crate::config::Config;

const METHODS: &str = "GET, POST, DELETE, OPTIONS";
const EXPOSED: &str = "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After";

pub(super) struct Browsers {
    on_loopback: bool,
    /// The host of `public_url`, and `allowed_hosts`.
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Browsers {
    pub(super) fn new(config: &Config, bound: SocketAddr) -> Self {
        let public_url = config.public_url.as_ref();
        let own_origin = public_url.map(|url| url.origin().ascii_serialization());
        let public_host =
            public_url.and_then(|url| Some(url.host_str()?.trim_matches('.').to_owned()));
        Self {
            on_loopback: bound.ip().to_canonical().is_loopback(),
            hosts: Vec::from_iter(config.allowed_hosts.iter().cloned().chain(public_host)),
            origins: config
                .allowed_origins
                .iter()
                .cloned()
                .chain(own_origin)
                .collect(),
        }
    }

    /// A page that rebinds its own name to this address still sends that name. Ports are not
    /// compared: tunnels and containers change them, and they prove nothing.
    pub(super) fn check_host(&self, authority: Option<&str>) -> Result<(), Refusal> {
        let host = without_port(authority.unwrap_or_default());
        let allowed = is_loopback(host)
            || self.hosts.iter().any(|pattern| is_named(host, pattern))
            // On a network address, the gateway knows its names only from the config. No caller
            // is anonymous there.
            || !self.on_loopback && (self.hosts.is_empty() || address(host).is_some());
        if allowed {
            Ok(())
        } else {
            Err(Refusal::Foreign("Host"))
        }
    }

    /// The origin that the reply may be shared with. Clients other than browsers send none.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, Refusal> {
        let mut origins = headers.get_all(ORIGIN).iter();
        if origins.all(|origin| origin.to_str().is_ok_and(|origin| self.allows(origin))) {
            Ok(headers.get(ORIGIN).cloned())
        } else {
            Err(Refusal::Foreign("Origin"))
        }
    }

    fn allows(&self, origin: &str) -> bool {
        let authority = origin
            .strip_prefix("http://")
            .or_else(|| origin.strip_prefix("https://"));
        self.origins
            .iter()
            .any(|allowed| allowed.eq_ignore_ascii_case(origin))
            || self.on_loopback && authority.map(without_port).is_some_and(is_loopback)
    }
}

pub(super) fn share_with(origin: HeaderValue, reply: &mut HeaderMap) {
    reply.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    reply.insert(
        ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static(EXPOSED),
    );
    reply.insert(VARY, HeaderValue::from_static("Origin"));
}

pub(super) fn preflight(request: &HeaderMap) -> HeaderMap {
    let mut reply = HeaderMap::from_iter([
        (ALLOW, HeaderValue::from_static(METHODS)),
        (
            ACCESS_CONTROL_ALLOW_METHODS,
            HeaderValue::from_static(METHODS),
        ),
        (ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("7200")),
    ]);
    // The requested headers are echoed, since no fixed list could cover them: each tool names its
    // own `Mcp-Param-*`, and `*` leaves out `Authorization`.
    for asked in request.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        reply.append(ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    reply
}

fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    }
}

/// A name may end with the dot that makes it absolute in DNS.
fn is_named(host: &str, pattern: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let compared = match pattern.starts_with('.') {
        true => host.get(host.len().saturating_sub(pattern.len())..),
        false => Some(host),
    };
    compared.is_some_and(|compared| compared.eq_ignore_ascii_case(pattern))
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || address(host).is_some_and(|ip| ip.to_canonical().is_loopback())
}

fn address(host: &str) -> Option<IpAddr> {
    let bracketed = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    bracketed.unwrap_or(host).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_a_network(public_host: Option<&str>) -> Browsers {
        Browsers {
            on_loopback: false,
            hosts: Vec::from_iter(public_host.map(str::to_owned)),
            origins: Vec::new(),
        }
    }

    #[test]
    fn on_a_network_the_public_name_and_addresses_pass_and_other_names_do_not() {
        let guard = on_a_network(Some("mcp.example.com"));
        for host in [
            "MCP.example.com:443",
            "192.0.2.1:8090",
            "[2001:db8::1]",
            "localhost:8090",
        ] {
            assert!(guard.check_host(Some(host)).is_ok(), "{host}");
        }
        assert!(guard.check_host(Some("other.example.com")).is_err());
        assert!(
            on_a_network(None)
                .check_host(Some("other.example.com"))
                .is_ok()
        );
    }

    #[test]
    fn on_a_network_a_loopback_origin_is_foreign() {
        assert!(!on_a_network(None).allows("http://localhost:6274"));
    }
}
