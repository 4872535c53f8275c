//! `toolward approvals`: a client of the admin API.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use miette::{IntoDiagnostic, WrapErr, bail, miette};
use serde_json::Value;
use url::Url;

use super::output::{note, print, print_json};
use super::{Global, Outcome};
use crate::admin::{APPROVALS_PATH, List, Listed};
use crate::config;
use crate::net::{Client, Trust};
use crate::text::printable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_REPLY: usize = 64 * 1024 * 1024;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    /// The admin listener [default: from the config's `admin.listen`]
    #[arg(long, global = true, env = "TOOLWARD_ADMIN_URL")]
    url: Option<Url>,
    /// A PEM file of the roots to trust for an https URL
    #[arg(long, global = true, value_name = "FILE")]
    ca: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the calls that are waiting, with their arguments
    List,
    /// Let a call run, once
    Approve { id: String },
    /// Refuse a call
    Deny { id: String },
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    let mut url = args.url.map_or_else(|| admin_url(global), Ok)?;
    let (method, tail) = match &args.action {
        Action::List => (Method::GET, vec![]),
        Action::Approve { id } => (Method::POST, vec![id, "approve"]),
        Action::Deny { id } => (Method::POST, vec![id, "deny"]),
    };
    url.path_segments_mut()
        .map_err(|()| miette!("the URL must start with http:// or https://"))?
        .pop_if_empty()
        .extend(APPROVALS_PATH.split('/').skip(1).chain(tail));

    let client = Client::new(Trust {
        ca: args.ca,
        certificate: None,
    })?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .into_diagnostic()?;
    let body = runtime.block_on(request(&client, method, &url))?;
    match args.action {
        Action::List => show(&parse(&body)?, global.json)?,
        _ if global.json => print_json(&parse::<Value>(&body)?)?,
        Action::Approve { id } => print(format!("Approved {id}."))?,
        Action::Deny { id } => print(format!("Denied {id}."))?,
    }
    Ok(ExitCode::SUCCESS)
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

async fn request(client: &Client, method: Method, url: &Url) -> miette::Result<Bytes> {
    let key = std::env::var("TOOLWARD_KEY")
        .ok()
        .filter(|key| !key.trim().is_empty());
    let key = key.ok_or_else(|| {
        miette!(
            help = "set it to an approver's key or token",
            "TOOLWARD_KEY is not set"
        )
    })?;
    let credential = HeaderValue::try_from(format!("Bearer {}", key.trim()));
    let credential =
        credential.map_err(|_| miette!("TOOLWARD_KEY holds characters that no key has"))?;

    let exchange = async {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, credential)]);
        let mut response = client
            .send(method, url, headers, Bytes::new())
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

fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> miette::Result<T> {
    serde_json::from_slice(body)
        .into_diagnostic()
        .wrap_err("the reply isn't the admin API's")
}

fn show(list: &List, json: bool) -> miette::Result<()> {
    if json {
        return print(printable(&serde_json::to_string(list).into_diagnostic()?));
    }
    if list.approvals.is_empty() {
        return print("Nothing is waiting for you.");
    }
    for Listed {
        id,
        subject,
        tool,
        arguments,
        expires,
        can_decide,
        ..
    } in &list.approvals
    {
        let others = if *can_decide {
            ""
        } else {
            "  (for others to decide)"
        };
        print(printable(&format!(
            "{id}  {subject} calls {tool}  expires {expires:.0}{others}"
        )))?;
        print(format!("    {}", printable(arguments.get())))?;
    }
    if list.truncated {
        note("More are waiting; they appear as these are decided.");
    }
    Ok(())
}
