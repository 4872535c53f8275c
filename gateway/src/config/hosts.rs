//! The entries of a sandbox's `network` list, and which connections they allow.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use url::{Host, Url};

use super::public_address::is_public;
use super::values::Parsed;

/// The ports of an entry that names none.
const WEB_PORTS: [u16; 2] = [80, 443];
/// RFC 1035, section 2.3.4.
const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

const NOT_A_HOST: (&str, &str) = (
    "this is not a host, an address or a network",
    "write it as `api.example.com`, `*.example.com`, `db.internal:5432` or `10.0.0.0/8`",
);

/// One entry of the list. Displays as it is written in the config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRule {
    hosts: Hosts,
    port: Option<u16>,
    is_mirror: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    Name(String),
    /// The names under a domain, at any depth.
    Subdomains(String),
    Network(IpNet),
}

/// Where a child asks to connect. Displays as `host:port`, which holds no character that is special
/// in a header, a log or a quoted YAML string.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    host: Host,
    port: u16,
}

pub(super) fn host_rule(text: &str) -> Parsed<HostRule> {
    if text.contains("://") {
        return Err((
            "this is a URL, not a host",
            "write only the host, and the port unless it is 80 or 443: `api.example.com`",
        ));
    }
    if text.parse::<u16>().is_ok() {
        return Err((
            "this is a port with no host",
            "write the host before it: `db.internal:5432`",
        ));
    }
    let (hosts, port) = split_port(text);
    let port = port.map(|port| {
        parse_port(port).ok_or((
            "the port is not a number from 1 to 65535",
            "write one port, as in `db.internal:5432`, or none for ports 80 and 443",
        ))
    });
    Ok(HostRule::new(parse_hosts(hosts)?, port.transpose()?))
}

fn parse_hosts(text: &str) -> Parsed<Hosts> {
    if text == "*" || text.eq_ignore_ascii_case("any") {
        return Err((
            "an entry can't stand for every host",
            "to allow every host, write `any` in place of the list: `network: any`",
        ));
    }
    if text.contains('/') {
        let network = text.trim_matches(['[', ']']).parse();
        return network.map(Hosts::Network).or(Err((
            "this is not a network, and an entry can't have a path",
            "write a network as `10.0.0.0/8`, and a host as `api.example.com`",
        )));
    }
    let domain = text.strip_prefix("*.");
    if domain.unwrap_or(text).contains('*') {
        return Err((
            "`*` can stand only for the start of a name, up to a dot",
            "write it as `*.example.com`, or a range of addresses as `10.0.0.0/8`",
        ));
    }
    match (domain, parse_host(domain.unwrap_or(text))) {
        (None, Some(host)) => Ok(host.into()),
        (Some(_), Some(Host::Domain(domain))) => Ok(Hosts::Subdomains(domain)),
        _ => Err(NOT_A_HOST),
    }
}

/// The colons of an IPv6 address don't start a port, unless a bracket or a prefix length ends it.
fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.contains([']', '/']) => {
            (host, Some(port))
        }
        _ => (text, None),
    }
}

fn parse_port(text: &str) -> Option<u16> {
    let port = text.parse().ok()?;
    (port != 0 && !text.starts_with('+')).then_some(port)
}

/// Gives each host one spelling: a name in lower-case ASCII with no final dot, and an IPv4 address
/// as such, however it was written.
fn parse_host(text: &str) -> Option<Host> {
    let unbracketed = text.parse::<Ipv6Addr>().map(Host::Ipv6);
    match unbracketed.or_else(|_| Host::parse(text)).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_name = name.len() <= LONGEST_NAME && name.split('.').all(is_label);
            is_name.then(|| Host::Domain(name.to_owned()))
        }
        Host::Ipv6(address) => {
            Some((address.to_ipv4_mapped()).map_or(Host::Ipv6(address), Host::Ipv4))
        }
        address @ Host::Ipv4(_) => Some(address),
    }
}

fn is_label(label: &str) -> bool {
    (1..=LONGEST_LABEL).contains(&label.len()) && label.chars().all(super::is_name_char)
}

impl From<Host> for Hosts {
    fn from(host: Host) -> Self {
        match host {
            Host::Domain(name) => Self::Name(name),
            Host::Ipv4(address) => Self::Network(IpAddr::from(address).into()),
            Host::Ipv6(address) => Self::Network(IpAddr::from(address).into()),
        }
    }
}

impl HostRule {
    fn new(hosts: Hosts, port: Option<u16>) -> Self {
        Self {
            hosts,
            port,
            is_mirror: false,
        }
    }

    /// The host and port of a package mirror, whose name may lead to any address.
    pub(crate) fn mirror(url: &Url) -> Option<Self> {
        matches!(url.scheme(), "http" | "https").then_some(Self {
            hosts: parse_host(url.host_str()?)?.into(),
            port: Some(url.port_or_known_default().filter(|port| *port != 0)?),
            is_mirror: true,
        })
    }

    /// The entry for one address and port.
    pub(crate) fn for_address(address: IpAddr, port: u16) -> Self {
        Self::new(Hosts::Network(address.to_canonical().into()), Some(port))
    }

    /// The entry that a user would write to allow `endpoint`.
    pub(crate) fn for_endpoint(endpoint: &Endpoint) -> Self {
        let is_website = endpoint.address().is_none() && WEB_PORTS.contains(&endpoint.port);
        let port = (!is_website).then_some(endpoint.port);
        Self::new(endpoint.host.clone().into(), port)
    }

    pub(crate) fn is_mirror(&self) -> bool {
        self.is_mirror
    }

    /// An exact name with each of its ports. Wildcards and addresses have none.
    pub(crate) fn forwards(&self) -> Vec<(String, u16)> {
        match &self.hosts {
            Hosts::Name(name) => Vec::from_iter(self.ports().iter().map(|&p| (name.clone(), p))),
            Hosts::Subdomains(_) | Hosts::Network(_) => Vec::new(),
        }
    }

    fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref)
    }

    fn lists(&self, endpoint: &Endpoint) -> bool {
        let lists_host = match (&self.hosts, &endpoint.host) {
            (Hosts::Name(listed), Host::Domain(name)) => listed == name,
            (Hosts::Subdomains(domain), Host::Domain(name)) => {
                (name.strip_suffix(domain)).is_some_and(|start| start.ends_with('.'))
            }
            _ => (endpoint.address()).is_some_and(|address| self.covers(address)),
        };
        lists_host && self.ports().contains(&endpoint.port)
    }

    fn covers(&self, address: IpAddr) -> bool {
        matches!(self.hosts, Hosts::Network(network) if network.contains(&address.to_canonical()))
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Name(name) => f.write_str(name),
            Hosts::Subdomains(domain) => write!(f, "*.{domain}"),
            Hosts::Network(net) if net.prefix_len() < net.max_prefix_len() => write!(f, "{net}"),
            Hosts::Network(IpNet::V6(net)) if self.port.is_some() => write!(f, "[{}]", net.addr()),
            Hosts::Network(net) => write!(f, "{}", net.addr()),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Endpoint {
    pub(crate) fn new(host: &str, port: u16) -> Option<Self> {
        parse_host(host).map(|host| Self { host, port })
    }

    /// Reads `host:port`, or `host` if there is a default port.
    pub(crate) fn parse(authority: &str, default_port: Option<u16>) -> Option<Self> {
        let (host, port) = split_port(authority);
        Self::new(host, port.map_or(default_port, parse_port)?)
    }

    /// With no brackets.
    pub(crate) fn host(&self) -> String {
        (self.address()).map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// The host, unless it is a name.
    pub(crate) fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub(crate) fn is_listed(&self, rules: &[HostRule]) -> bool {
        rules.iter().any(|rule| rule.lists(self))
    }

    /// Whether this endpoint, which is listed, may be reached at `address`. Whoever controls a name
    /// chooses its addresses, so an address that is not public needs an entry of its own.
    pub(crate) fn may_lead_to(&self, address: IpAddr, rules: &[HostRule]) -> bool {
        let allows = |rule: &HostRule| {
            (rule.is_mirror && rule.lists(self))
                || (rule.covers(address) && rule.port.is_none_or(|port| port == self.port))
        };
        is_public(address) || rules.iter().any(allows)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
impl HostRule {
    /// The entries of a list that is separated by spaces.
    pub(crate) fn list(entries: &str) -> Vec<Self> {
        Vec::from_iter((entries.split_whitespace()).map(|entry| host_rule(entry).unwrap()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(authority: &str) -> Endpoint {
        Endpoint::parse(authority, None).unwrap()
    }

    #[test]
    fn an_entry_is_shown_in_one_spelling_that_reads_back_the_same() {
        for (written, shown) in [
            ("API.GitHub.com.", "api.github.com"),
            ("*.Example.com:8443", "*.example.com:8443"),
            ("*.bücher.example", "*.xn--bcher-kva.example"),
            ("my_db:5432", "my_db:5432"),
            ("0x7f.1", "127.0.0.1"),
            ("2130706433:81", "127.0.0.1:81"),
            ("::1", "::1"),
            ("[::1]", "::1"),
            ("[0::1]:5432", "[::1]:5432"),
            ("::ffff:10.0.0.5", "10.0.0.5"),
            ("10.0.0.0/8", "10.0.0.0/8"),
            ("10.0.0.0/8:5432", "10.0.0.0/8:5432"),
            ("fd00::/8", "fd00::/8"),
            ("[fd00::/8]:5432", "fd00::/8:5432"),
        ] {
            let rule = host_rule(written).unwrap();
            assert_eq!(rule.to_string(), shown);
            assert_eq!(host_rule(shown), Ok(rule));
        }
    }

    #[test]
    fn a_wrong_entry_is_told_what_is_wrong() {
        for (entries, problem) in [
            ("https://a.example", "a URL"),
            ("* any ANY *:443", "every host"),
            ("a:0 a:65536 a: a:* a:+1 a:1-9", "the port"),
            ("5432", "no host"),
            ("a.example/v1 10.0.0.0/33", "not a network"),
            ("*a.example a.*.example *.*.a 10.*", "`*`"),
            (
                " . .a a..b a,b u@a *. *.10.0.0.1 :80 1.2.3.999",
                "not a host",
            ),
        ] {
            for entry in entries.split(' ') {
                let (said, _) = host_rule(entry).unwrap_err();
                assert!(said.contains(problem), "{entry}: {said}");
            }
        }
    }

    #[test]
    fn an_entry_lists_only_its_own_hosts_and_ports() {
        for (entry, listed, unlisted) in [
            ("a.test", "a.test:80 A.test.:443", "a.test:22 b.a.test:80"),
            (
                "*.a.test",
                "b.a.test:80 c.b.a.test:443",
                "a.test:80 ba.test:80",
            ),
            ("db:5432", "db:5432", "db:443 db.test:5432"),
            ("localhost", "localhost:80", "127.0.0.1:80"),
            (
                "127.0.0.1",
                "0x7f.1:80 [::ffff:7f00:1]:80",
                "localhost:80 127.0.0.1:22",
            ),
            ("10.0.0.0/8:22", "10.9.9.9:22", "11.0.0.1:22 10.0.0.1:80"),
            ("::/0", "[::1]:80", "[::ffff:127.0.0.1]:80"),
        ] {
            let is_listed = |authority| endpoint(authority).is_listed(&HostRule::list(entry));
            assert!(listed.split(' ').all(is_listed), "{entry}");
            assert!(!unlisted.split(' ').any(is_listed), "{entry}");
        }
    }

    #[test]
    fn a_name_leads_to_a_private_address_only_if_an_entry_covers_the_address() {
        for (entries, address, expected) in [
            ("db:5432", "1.1.1.1", true),
            ("db:5432", "10.0.0.5", false),
            ("db:5432 10.0.0.5", "10.0.0.5", true),
            ("db:5432 10.0.0.5", "::ffff:10.0.0.5", true),
            ("db:5432 10.0.0.5", "10.0.0.6", false),
            ("db:5432 10.0.0.0/8:5432", "10.0.0.5", true),
            ("db:5432 10.0.0.0/8:443", "10.0.0.5", false),
        ] {
            let rules = HostRule::list(entries);
            let may = endpoint("db:5432").may_lead_to(address.parse().unwrap(), &rules);
            assert_eq!(may, expected, "{address} with {entries}");
        }
    }

    #[test]
    fn only_a_mirrors_own_name_and_port_may_lead_anywhere() {
        let mirror = |url: &str| HostRule::mirror(&url.parse().unwrap());
        let rules = [mirror("https://user:word@NPM.corp/path").unwrap()];
        assert_eq!(rules[0].to_string(), "npm.corp:443");
        let private = "10.0.0.5".parse().unwrap();
        assert!(endpoint("npm.corp:443").may_lead_to(private, &rules));
        assert!(!endpoint("npm.corp:80").may_lead_to(private, &rules));
        assert!(!endpoint("other.corp:443").may_lead_to(private, &rules));
        assert_eq!(mirror("ftp://npm.corp"), None);
    }

    #[test]
    fn only_exact_names_are_forwarded() {
        let rules = HostRule::list("a db:5432 *.b 10.0.0.5:22");
        let forwards = Vec::from_iter(rules.iter().flat_map(HostRule::forwards));
        let expected = [("a", 80), ("a", 443), ("db", 5432)];
        assert_eq!(forwards, expected.map(|(name, port)| (name.into(), port)));
    }
}
