//! A client of the admin API, for the commands that act on a running gateway.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use miette::{IntoDiagnostic, WrapErr, bail, miette};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use url::{Host, Url};

use super::Global;
use crate::config;
use crate::net::{Client, Trust};
use crate::text::printable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_REPLY: usize = 64 * 1024 * 1024;

#[derive(clap::Args)]
#[group(id = "admin_api")]
pub(super) struct Args {
    /// The admin listener [default: from the config's `admin.listen`]
    #[arg(long, global = true, env = "TOOLWARD_ADMIN_URL")]
    url: Option<Url>,
    /// A PEM file of the roots to trust for an https URL
    #[arg(long, global = true, value_name = "FILE")]
    ca: Option<PathBuf>,
}

pub(super) struct AdminApi {
    url: Url,
    client: Client,
    runtime: Runtime,
}

impl AdminApi {
    pub(super) fn new(Args { url, ca }: Args, global: &Global) -> miette::Result<Self> {
        let trust = Trust {
            ca,
            certificate: None,
        };
        // A proxy would be handed the key, and would reach its own machine in place of this one.
        let client = match url.as_ref().is_none_or(is_this_machine) {
            true => Client::direct(trust)?,
            false => Client::new(trust)?,
        };
        Ok(Self {
            url: url.map_or_else(|| admin_url(global), Ok)?,
            client,
            runtime: (Builder::new_current_thread().enable_all().build()).into_diagnostic()?,
        })
    }

    /// `route` is the path's segments after `/api/mcp/`. The credential is in `TOOLWARD_KEY`.
    pub(super) fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &[&str],
        body: Option<Value>,
    ) -> miette::Result<T> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .map_err(|()| miette!("the URL must start with http:// or https://"))?
            .pop_if_empty()
            .extend(["api", "mcp"].iter().chain(route));
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        parse(
            &self
                .runtime
                .block_on(send(&self.client, method, &url, body.into()))?,
        )
    }
}

fn is_this_machine(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::from(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        Some(Host::Domain(name)) => {
            return name.trim_end_matches('.').rsplit('.').next() == Some("localhost");
        }
        None => return false,
    };
    address.is_loopback() || address.is_unspecified()
}

fn admin_url(global: &Global) -> miette::Result<Url> {
    let config = config::load_config(&global.config)?;
    let Some(mut address) = config
        .admin
        .map(|admin| admin.listen)
        .filter(|address| address.port() != 0)
    else {
        bail!(
            help = "set `admin.listen`, or pass --url",
            "the config names no port for the admin API"
        );
    };
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let scheme = if config.tls.is_some() {
        "https"
    } else {
        "http"
    };
    format!("{scheme}://{address}").parse().into_diagnostic()
}

async fn send(client: &Client, method: Method, url: &Url, body: Bytes) -> miette::Result<Bytes> {
    let key = std::env::var("TOOLWARD_KEY")
        .ok()
        .filter(|key| !key.trim().is_empty());
    let key = key.ok_or_else(|| {
        miette!(
            help = "set it to your key or token: an approver's or an admin's",
            "TOOLWARD_KEY is not set"
        )
    })?;
    let credential = HeaderValue::try_from(format!("Bearer {}", key.trim()));
    let credential =
        credential.map_err(|_| miette!("TOOLWARD_KEY holds characters that no key has"))?;

    let exchange = async {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, credential)]);
        let mut response = client
            .send(method, url, headers, body)
            .await
            .into_diagnostic()?;
        Ok((
            response.status,
            response.bytes(LONGEST_REPLY).await.into_diagnostic()?,
        ))
    };
    let (status, body) = tokio::time::timeout(REQUEST_TIMEOUT, exchange)
        .await
        .unwrap_or_else(|_| Err(miette!("it took more than {} s", REQUEST_TIMEOUT.as_secs())))
        .wrap_err_with(|| {
            format!(
                "no answer from the admin API at {}",
                url.origin().ascii_serialization()
            )
        })?;
    if !status.is_success() {
        let reply = parse::<Value>(&body).unwrap_or_default();
        bail!(
            "{} ({status})",
            printable(reply["error"].as_str().unwrap_or("The admin API refused."))
        );
    }
    Ok(body)
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> miette::Result<T> {
    serde_json::from_slice(body)
        .into_diagnostic()
        .wrap_err("the reply isn't the admin API's")
}
