//! The proxy variables. They are read as curl reads them, except that `HTTP_PROXY` counts too: curl
//! ignores that name because a CGI request can set it, and these programs aren't run through CGI.

use std::sync::LazyLock;

use crate::Proxy;
use crate::no_proxy::NoProxy;

#[derive(Default)]
pub struct Proxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    exempt: NoProxy,
}

/// Never quotes the variable's value, which may hold a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot use the proxy in {variable}: {reason}")]
pub struct ProxyError {
    variable: &'static str,
    reason: &'static str,
}

impl Proxies {
    /// The environment is read once.
    pub fn from_env() -> Result<&'static Self, ProxyError> {
        static PROXIES: LazyLock<Result<Proxies, ProxyError>> = LazyLock::new(|| {
            Proxies::read(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
        });
        PROXIES.as_ref().map_err(Clone::clone)
    }

    /// The proxy for a URL. `host` has no brackets.
    pub fn choose(&self, is_https: bool, host: &str) -> Option<&Proxy> {
        let proxy = if is_https { &self.https } else { &self.http };
        proxy.as_ref().filter(|_| !self.exempt.matches(host))
    }

    /// A variable that another overrides is not parsed. Desktop proxy tools set a SOCKS `all_proxy`
    /// beside the two for HTTP.
    fn read(get: impl Fn(&str) -> Option<String>) -> Result<Self, ProxyError> {
        let first_set = |names: &[&'static str]| {
            let mut set = names.iter().filter_map(|&name| Some((name, get(name)?)));
            set.find(|(_, value)| !value.trim().is_empty())
        };
        let (_, exempt) = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        if exempt.trim() == "*" {
            return Ok(Self::default());
        }
        let proxy = |lower, upper| {
            let chosen = first_set(&[lower, upper, "all_proxy", "ALL_PROXY"]);
            let parsed = chosen.map(|(variable, value)| {
                Proxy::parse(value.trim()).map_err(|reason| ProxyError { variable, reason })
            });
            parsed.transpose()
        };
        Ok(Self {
            http: proxy("http_proxy", "HTTP_PROXY")?,
            https: proxy("https_proxy", "HTTPS_PROXY")?,
            exempt: NoProxy::parse(&exempt),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hosts of the proxies for `http://example.com` and `https://example.com`.
    fn chosen(environment: &str) -> [String; 2] {
        let proxies = Proxies::read(|name| {
            let mut variables = environment.split(' ').filter_map(|v| v.split_once('='));
            Some(variables.find(|(set, _)| *set == name)?.1.to_owned())
        });
        let proxies = proxies.unwrap();
        [false, true].map(|is_https| {
            let proxy = proxies.choose(is_https, "example.com");
            proxy.map_or("", Proxy::host).to_owned()
        })
    }

    #[test]
    fn a_schemes_own_variable_wins_and_then_the_lower_case_and_an_empty_one_is_unset() {
        for (environment, expected) in [
            ("", ["", ""]),
            ("HTTP_PROXY=a", ["a", ""]),
            ("HTTPS_PROXY=a\r", ["", "a"]),
            ("HTTP_PROXY=a http_proxy=b", ["b", ""]),
            ("HTTPS_PROXY=a https_proxy=b", ["", "b"]),
            ("HTTPS_PROXY=a https_proxy=", ["", "a"]),
            ("ALL_PROXY=a all_proxy=b HTTPS_PROXY=c", ["b", "c"]),
            ("ALL_PROXY=a NO_PROXY=example.com", ["", ""]),
            ("ALL_PROXY=a NO_PROXY=* no_proxy=other", ["a", "a"]),
            ("ALL_PROXY=socks5://a NO_PROXY=*", ["", ""]),
            (
                "all_proxy=socks5://a http_proxy=b https_proxy=c",
                ["b", "c"],
            ),
        ] {
            assert_eq!(chosen(environment), expected, "{environment}");
        }
    }
}
