//! The hosts that a server's arguments and variables name. Nothing else of a URL is kept.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use toolward_sandbox::MOST_FORWARDED_HOSTS;

use super::Started;
use super::known::Known;
use crate::cli::import::node::Node;
use crate::config::{Endpoint, HostRule, names_proxy};
use crate::upstream::Tool;

/// How the options and variables begin that tell npx and uvx where packages are.
const FOR_INSTALLER: [&str; 8] = [
    "--default-index",
    "--extra-index-url",
    "--from",
    "--index-url",
    "--registry",
    "NPM_CONFIG_",
    "PIP_",
    "UV_",
];
const HTTPS: u16 = 443;
const POSTGRES: u16 = 5432;

const OWN_PROXY: &str = "a server with a proxy of its own needs `any`. To list hosts, set the proxy for the gateway instead";
const BY_DNS: &str = "the server finds its hosts in DNS records, which needs `any`";
const PRIVATE: &str = "if a name leads to a private address, list that address too";
const BY_NAME: &str = "a client that ignores HTTP_PROXY, as a database's does, must connect to a listed name. Give the server `localhost` in place of 127.0.0.1, say, and list both";

#[derive(Default)]
pub(super) struct Hosts {
    is_any: bool,
    listed: BTreeSet<String>,
    pub for_installer: BTreeSet<String>,
    pub notes: BTreeSet<&'static str>,
}

impl Hosts {
    pub(super) fn of(started: &Started<'_>, known: &Known) -> Self {
        let mut hosts = Self {
            is_any: known.any_host,
            listed: known.host.into_iter().map(str::to_owned).collect(),
            ..Self::default()
        };
        let installs = Tool::of(started.command.as_ref(), &started.args).is_some();
        for (name, value) in started.values().filter(|(_, value)| !value.is_empty()) {
            let upper = name.to_ascii_uppercase();
            let is_for_installer = value.starts_with("git+")
                || (FOR_INSTALLER.iter()).any(|it| name.starts_with(it) || upper.starts_with(it));
            if names_proxy(name) {
                hosts.open(OWN_PROXY);
            } else if value.starts_with("mongodb+srv://") {
                hosts.open(BY_DNS);
            } else if is_for_installer && installs {
                hosts.for_installer.extend(in_url(value).iter().map(entry));
            } else {
                let others = in_pairs(value).into_iter();
                let others = others.chain(in_variable(name, value, started));
                in_url(value)
                    .into_iter()
                    .chain(others)
                    .for_each(|it| hosts.add(&it));
            }
        }
        hosts
    }

    pub(super) fn network(&self) -> Node {
        match self.is_any || self.listed.len() > MOST_FORWARDED_HOSTS {
            true => Node::text("any"),
            false => Node::list(&self.listed),
        }
    }

    fn open(&mut self, cause: &'static str) {
        self.is_any = true;
        self.notes.insert(cause);
    }

    fn add(&mut self, endpoint: &Endpoint) {
        let (host, port) = (endpoint.host(), endpoint.port());
        let is_web = matches!(port, 80 | HTTPS);
        self.listed.insert(entry(endpoint));
        if host == "localhost" {
            let address = HostRule::for_address(Ipv4Addr::LOCALHOST.into(), port);
            self.listed.insert(address.to_string());
        } else if endpoint.address().is_some() {
            self.notes.insert(BY_NAME);
        } else if !is_web || !host.contains('.') {
            self.notes.insert(PRIVATE);
        }
    }
}

fn entry(endpoint: &Endpoint) -> String {
    HostRule::for_endpoint(endpoint).to_string()
}

fn endpoint(authority: &str, port: Option<u16>) -> Option<Endpoint> {
    // The config has no way to list a host of that name.
    Endpoint::parse(authority, port).filter(|it| it.host() != "any")
}

/// A database's URL may list several hosts.
fn in_url(text: &str) -> Vec<Endpoint> {
    let Some((scheme, rest)) = text.split_once("://") else {
        return Vec::new();
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#', ';']).unwrap_or(rest.len()));
    // What seems to be the host may be the start of a password that has a `/` in it.
    if path.contains('@') && (authority.contains(':') || !scheme.ends_with("https")) {
        return Vec::new();
    }
    let port = scheme.split([':', '+', '=']).find_map(usual_port);
    let hosts = authority.rsplit('@').take(1).flat_map(|it| it.split(','));
    hosts.filter_map(|host| endpoint(host, port)).collect()
}

/// libpq's `host=db port=5432`, and ADO.NET's `Server=db,1433;…`.
fn in_pairs(text: &str) -> Option<Endpoint> {
    // A password in quotes may hold what looks like another pair.
    if text.contains(['"', '\'', '{']) {
        return None;
    }
    let pairs = text.split(if text.contains(';') { ';' } else { ' ' });
    let pairs = Vec::from_iter(pairs.filter_map(|pair| pair.trim().split_once('=')));
    let value = |key: &str| Some(pairs.iter().find(|(it, _)| it.eq_ignore_ascii_case(key))?.1);
    let (host, usual) = match value("host") {
        Some(host) => (host, POSTGRES),
        None => (value("server")?.trim_start_matches("tcp:"), 1433),
    };
    let port = value("port").map_or(Some(usual), |port| port.parse().ok());
    endpoint(&host.replace(',', ":"), port)
}

/// `PGHOST` or `MYSQL_HOST`, with the port in the variable of the same prefix.
fn in_variable(name: &str, value: &str, started: &Started<'_>) -> Option<Endpoint> {
    // `HOST` alone is where a server listens.
    let prefix = name.strip_suffix("HOST").filter(|it| !it.is_empty())?;
    let port = match started.variable(&format!("{prefix}PORT")) {
        Some(port) => port.parse().ok()?,
        None => usual_port(prefix.trim_end_matches('_')).unwrap_or(HTTPS),
    };
    endpoint(value, Some(port))
}

fn usual_port(scheme: &str) -> Option<u16> {
    Some(match &*scheme.to_ascii_lowercase() {
        "http" | "ws" => 80,
        "https" | "wss" => HTTPS,
        "ssh" => 22,
        "sqlserver" | "mssql" => 1433,
        "mysql" | "mariadb" => 3306,
        "postgres" | "postgresql" | "pg" => POSTGRES,
        "amqps" => 5671,
        "amqp" => 5672,
        "redis" | "rediss" => 6379,
        "bolt" | "neo4j" => 7687,
        "mongodb" => 27017,
        _ => return None,
    })
}
