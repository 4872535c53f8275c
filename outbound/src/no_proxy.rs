//! The hosts that `NO_PROXY` lists, matched as curl matches them. Names are never resolved for this.

use std::net::IpAddr;

use ipnet::IpNet;

#[derive(Default)]
pub(crate) struct NoProxy {
    domains: Vec<String>,
    networks: Vec<IpNet>,
}

impl NoProxy {
    /// An entry that is neither a name nor an address matches nothing. It is no error, since other
    /// programs read the same variable by other rules.
    pub(crate) fn parse(list: &str) -> Self {
        let mut parsed = Self::default();
        for entry in list.split(',').flat_map(str::split_whitespace) {
            let address = entry.parse::<IpAddr>().map(IpNet::from);
            match address.or_else(|_| entry.parse()) {
                Ok(network) => parsed.networks.push(network),
                Err(_) => parsed.domains.push(entry.trim_matches('.').to_owned()),
            }
        }
        parsed.domains.retain(|domain| !domain.is_empty());
        parsed
    }

    pub(crate) fn matches(&self, host: &str) -> bool {
        if let Ok(address) = host.parse::<IpAddr>() {
            return self.networks.iter().any(|net| net.contains(&address));
        }
        let host = host.trim_end_matches('.');
        let mut host_and_parents =
            std::iter::successors(Some(host), |name| Some(name.split_once('.')?.1));
        host_and_parents
            .any(|name| (self.domains.iter()).any(|domain| domain.eq_ignore_ascii_case(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_a_domain_with_its_subdomains_or_a_range_of_addresses() {
        for (list, host, expected) in [
            ("example.com", "example.com", true),
            ("example.com", "a.b.example.com", true),
            ("example.com", "notexample.com", false),
            ("example.com", "example.com.evil.test", false),
            ("www.example.com", "example.com", false),
            (".example.com", "example.com", true),
            ("EXAMPLE.com.", "www.example.COM", true),
            ("example.com", "example.com.", true),
            (" a ,, b\t,c d", "b", true),
            ("a b", "b", true),
            (".,", "example.com", false),
            ("*.example.com", "www.example.com", false),
            ("a,*", "example.com", false),
            ("example.com:443", "example.com", false),
            ("localhost", "127.0.0.1", false),
            ("127.0.0.1", "localhost", false),
            ("127.0.0.1", "127.0.0.1", true),
            ("0.0.1", "127.0.0.1", false),
            ("10.1.2.3/8", "10.200.0.1", true),
            ("10.0.0.0/9", "10.200.0.1", false),
            ("10.0.0.0/33", "10.0.0.0", false),
            ("0:0::1", "::1", true),
            ("FD00::/7", "fc12::1", true),
            ("fd00::/8", "fc12::1", false),
        ] {
            let matches = NoProxy::parse(list).matches(host);
            assert_eq!(matches, expected, "{host} in {list}");
        }
    }
}
