//! Decides whether a child may connect to an endpoint, and connects only to what was checked.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use toolward_outbound::{Proxies, Proxy};

use super::answer::Answer;
use super::refusals::{RefusalLog, allowing_line};
use super::relay::Peer;
use crate::config::{Endpoint, HostRule};
use crate::net::RawConnection;

/// A look-up holds one of the runtime's blocking threads, even after its connection has gone.
const MOST_LOOKUPS: usize = 32;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// Behind a company's proxy, look-ups of outside names may never be answered.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_SUGGESTED_ADDRESSES: usize = 8;

pub(super) struct Gate {
    rules: Vec<HostRule>,
    setting: &'static str,
    refusals: Arc<RefusalLog>,
    lookups: Lookups,
}

/// Room for the look-ups of all of an upstream's children.
#[derive(Clone)]
pub(in crate::upstream::sandbox) struct Lookups(Arc<Semaphore>);

impl Default for Lookups {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_LOOKUPS)))
    }
}

/// The way to an endpoint that is allowed.
enum Route {
    Direct(Vec<IpAddr>),
    Through(&'static Proxy),
}

/// Which of the company's proxy variables applies.
#[derive(PartialEq)]
enum Scheme {
    Http,
    Https,
}

impl Gate {
    pub(super) fn new(
        rules: Vec<HostRule>,
        setting: &'static str,
        refusals: Arc<RefusalLog>,
        lookups: Lookups,
    ) -> Self {
        Self {
            rules,
            setting,
            refusals,
            lookups,
        }
    }

    /// A connection that carries any bytes to the endpoint.
    pub(super) async fn tunnel(&self, endpoint: &Endpoint) -> Result<Peer, Answer> {
        let port = endpoint.port();
        let scheme = if port == 80 {
            Scheme::Http
        } else {
            Scheme::Https
        };
        let (connection, proxy) = match self.route(endpoint, scheme).await? {
            Route::Direct(addresses) => (RawConnection::direct(&addresses, port).await, None),
            Route::Through(proxy) => (
                RawConnection::tunnel(proxy, &endpoint.host(), port).await,
                Some(proxy),
            ),
        };
        self.connected(endpoint, connection, proxy)
    }

    /// A connection for one plain request: to the endpoint, or to the proxy that is returned with it.
    pub(super) async fn plain(
        &self,
        endpoint: &Endpoint,
    ) -> Result<(Peer, Option<&'static Proxy>), Answer> {
        let (connection, proxy) = match self.route(endpoint, Scheme::Http).await? {
            Route::Direct(addresses) => (
                RawConnection::direct(&addresses, endpoint.port()).await,
                None,
            ),
            Route::Through(proxy) => (RawConnection::to_proxy(proxy).await, Some(proxy)),
        };
        Ok((self.connected(endpoint, connection, proxy)?, proxy))
    }

    async fn route(&self, endpoint: &Endpoint, scheme: Scheme) -> Result<Route, Answer> {
        // This comes before any look-up, since a look-up tells the name to whoever runs its domain.
        if !endpoint.is_listed(&self.rules) {
            let reason = format!("it is not listed in `{}`", self.setting);
            return Err(self.refuse(endpoint, reason, &[HostRule::for_endpoint(endpoint)]));
        }
        let unreachable = |cause: String| Answer::unreachable(endpoint, &cause);
        let proxies = Proxies::from_env().map_err(|error| unreachable(error.to_string()))?;
        let proxy = proxies.choose(scheme == Scheme::Https, &endpoint.host());
        let patience = proxy.map_or(LOOKUP_TIMEOUT, |_| PROXIED_LOOKUP_TIMEOUT);
        match (self.resolve(endpoint, patience).await?, proxy) {
            (Ok(addresses), _) => self.check(endpoint, addresses, proxy),
            (Err(_), Some(proxy)) => Ok(Route::Through(proxy)),
            (Err(error), None) => Err(unreachable(format!("cannot resolve it: {error}"))),
        }
    }

    /// The inner error is the look-up's. The outer one means that no look-up was made, which must
    /// not pass for a name that doesn't resolve.
    async fn resolve(
        &self,
        endpoint: &Endpoint,
        patience: Duration,
    ) -> Result<io::Result<Vec<IpAddr>>, Answer> {
        if let Some(address) = endpoint.address() {
            return Ok(Ok(vec![address]));
        }
        let Ok(Ok(turn)) = timeout(LOOKUP_TIMEOUT, self.lookups.0.clone().acquire_owned()).await
        else {
            return Err(Answer::unreachable(
                endpoint,
                "too many look-ups are under way",
            ));
        };
        let name = endpoint.host();
        let lookup = spawn_blocking(move || {
            let found = (name, 0).to_socket_addrs();
            drop(turn);
            Ok(found?.map(|address| address.ip().to_canonical()).collect())
        });
        Ok(async { timeout(patience, lookup).await?? }.await)
    }

    /// A proxy resolves the name again and may pick any address, so then all must be allowed.
    fn check(
        &self,
        endpoint: &Endpoint,
        addresses: Vec<IpAddr>,
        proxy: Option<&'static Proxy>,
    ) -> Result<Route, Answer> {
        let (allowed, mut forbidden): (Vec<_>, Vec<_>) = (addresses.into_iter())
            .partition(|&address| endpoint.may_lead_to(address, &self.rules));
        forbidden.sort_unstable();
        forbidden.dedup();
        forbidden.truncate(MOST_SUGGESTED_ADDRESSES);
        match proxy {
            Some(proxy) if forbidden.is_empty() => Ok(Route::Through(proxy)),
            None if forbidden.is_empty() || !allowed.is_empty() => Ok(Route::Direct(allowed)),
            _ => {
                let entry = |address| HostRule::for_address(address, endpoint.port());
                let entries = Vec::from_iter(forbidden.into_iter().map(entry));
                let reason = format!(
                    "its name leads to an address that is neither public nor listed in `{}`",
                    self.setting
                );
                Err(self.refuse(endpoint, reason, &entries))
            }
        }
    }

    /// `missing` are the entries that would allow the connection.
    fn refuse(&self, endpoint: &Endpoint, reason: String, missing: &[HostRule]) -> Answer {
        let answer = Answer::refused(endpoint, &reason);
        let listed = self.rules.iter().filter(|rule| !rule.is_mirror());
        let allow = allowing_line(self.setting, listed.chain(missing));
        self.refusals.record(endpoint, reason, allow);
        answer
    }

    fn connected(
        &self,
        endpoint: &Endpoint,
        connection: Result<RawConnection, String>,
        proxy: Option<&Proxy>,
    ) -> Result<Peer, Answer> {
        connection.map(Peer::from).map_err(|cause| {
            let cause = proxy.map_or(cause.clone(), |proxy| format!("through {proxy}: {cause}"));
            self.refusals.note_failure(endpoint, &cause);
            Answer::unreachable(endpoint, &cause)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_addresses_that_pass_are_dialled() {
        let refusals = RefusalLog::new("up".into(), Arc::default());
        let gate = Gate::new(
            HostRule::list("db:5432"),
            "network",
            refusals.clone(),
            Lookups::default(),
        );
        let endpoint = Endpoint::new("db", 5432).unwrap();
        let [public, private] = ["1.1.1.1", "10.0.0.5"].map(|address| address.parse().unwrap());

        let route = gate.check(&endpoint, vec![private, public], None);
        assert!(matches!(route, Ok(Route::Direct(addresses)) if addresses == [public]));
        assert!(refusals.latest().is_empty());

        assert!(gate.check(&endpoint, vec![private, private], None).is_err());
        assert_eq!(
            refusals.latest()[0].allow,
            r#"network: ["db:5432", "10.0.0.5:5432"]"#
        );
    }
}
