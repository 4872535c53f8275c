//! `toolward serve`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use futures::FutureExt;
use miette::{IntoDiagnostic, miette};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use super::connect::{how_to_connect, how_to_sign_in};
use super::{Global, Outcome, output, running};
use crate::admin::Admin;
use crate::app::{self, upgrade};
use crate::config::{self, Loaded};
use crate::edge::Edge;
use crate::gateway::Gateway;
use crate::net::handover::{self, Offer, Predecessor};
use crate::net::{Drain, Listener};
use crate::text::{printable, scrub_within};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Take the sockets of the gateway that runs on this config, which then finishes its calls and exits
    #[arg(long)]
    upgrade: bool,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    let loaded = config::load(&global.config)?;
    // Each stream is a descriptor, and the usual soft limit is 1,024.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _kept_as_it_was = setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 20), most);
    }
    running::block_on(loaded.config.threads, serve(global, loaded, args))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(global: &Global, loaded: Loaded, args: Args) -> miette::Result<()> {
    let config = &loaded.config;
    let (read_timeout, handover) = (
        config.bounds.read_timeout,
        handover::path(&config.state_dir, config.listen),
    );
    let asked = args.upgrade.then(|| Predecessor::ask(&handover));
    let asked = asked.transpose().map_err(|error| {
        miette!(
            help = "`--upgrade` needs a running gateway with the same `listen` and `state_dir`",
            "can't take over from a gateway at {}: {error}",
            handover.display()
        )
    })?;
    let (predecessor, inherited) = asked.unzip();
    let (mut inherited, mut sockets) = (inherited.unwrap_or_default(), Vec::new());
    let mut bind = |address| {
        let old = inherited.extract_if(.., |(was, _)| *was == address).next();
        let listener = Listener::bind(address, old.map(|(_, fd)| fd), config.tls.clone())?;
        sockets.push((address, listener.share().into_diagnostic()?));
        Ok::<_, miette::Report>(listener)
    };
    let mcp = bind(config.listen)?;
    let admin = (config.admin.as_ref().map(|admin| bind(admin.listen))).transpose()?;
    drop(inherited);

    let (pipeline, stop) = running::start(global, loaded, mcp.local_addr()).await?;
    let (gateway, edge) = (pipeline.gateway.clone(), Edge::new(pipeline));
    let mut stop = std::pin::pin!(stop);
    if let Some(predecessor) = &predecessor {
        let gone = predecessor.gone().into_diagnostic()?;
        tokio::select! {
            () = upgrade::prepare(&gateway, &predecessor.unlisted, &gone) => {}
            () = &mut stop => {
                app::stop(&gateway, std::future::ready(())).await;
                return Ok(());
            }
        }
    }
    let (start_drain, drain) = oneshot::channel();
    let drain = drain.map(|how| how.unwrap_or(Drain::Closing)).shared();
    let serving = tokio::spawn(mcp.serve(edge.clone(), read_timeout, drain.clone()));
    let admin_address = admin.as_ref().map(Listener::local_addr);
    let administering = admin.map(|admin| {
        // With no successor, the admin listener answers to the very end, so that `/readyz` can say
        // that the gateway is stopping.
        let stop = async {
            match drain.await {
                Drain::Closing => std::future::pending().await,
                handed_over => handed_over,
            }
        };
        let handler = Arc::new(Admin::new(gateway.clone(), edge));
        tokio::spawn(admin.serve(handler, read_timeout, stop))
    });
    let offer = Offer::open(&handover, sockets).inspect_err(|error| {
        tracing::warn!(%error, socket = %handover.display(), "`serve --upgrade` will not work")
    });
    if let Some(predecessor) = predecessor {
        predecessor.relieve();
    }
    tokio::spawn(announce(gateway.clone(), admin_address));

    let (how, _successor) = until_stopped(&gateway, stop, offer.ok()).await;
    if how == Drain::HandedOver {
        tokio::spawn(upgrade::release_children(gateway.clone()));
    }
    let _listeners_have_gone = start_drain.send(how);
    let administering = administering.filter(|_| how == Drain::HandedOver);
    let listeners = administering.into_iter().chain([serving]);
    app::stop(&gateway, futures::future::join_all(listeners)).await;
    Ok(())
}

/// The stream to a successor is to be kept open until this process ends.
async fn until_stopped(
    gateway: &Gateway,
    signal: impl Future<Output = ()>,
    mut offer: Option<Offer>,
) -> (Drain, Option<UnixStream>) {
    let successor = match &mut offer {
        None => signal.map(|()| None).await,
        Some(offer) => tokio::select! {
            () = signal => None,
            successor = offer.taken(|| upgrade::make_way(gateway)) => Some(successor),
        },
    };
    if offer.is_some_and(|offer| offer.is_lent()) {
        tracing::info!("stopping, since a new process has taken over");
        return (Drain::HandedOver, successor);
    }
    tracing::info!("stopping");
    (Drain::Closing, None)
}

async fn announce(gateway: Arc<Gateway>, admin: Option<SocketAddr>) {
    let snapshot = gateway.snapshot();
    let (config, policy) = (&snapshot.config, &snapshot.policy);
    let scheme = if config.tls.is_some() {
        "https"
    } else {
        "http"
    };
    let mut text = format!(
        "Toolward {}\n\n  MCP endpoint  {scheme}://{}/mcp\n",
        env!("CARGO_PKG_VERSION"),
        gateway.bound
    );
    if let Some(admin) = admin {
        text += &format!("  Admin         {scheme}://{admin}  (/metrics, /healthz, /readyz)\n");
    }
    text += &format!(
        "  Policy        {}  (rules: {}, tests: {})\n\n",
        policy.digest(),
        policy.rule_count(),
        policy.test_count()
    );

    let states = snapshot
        .catalog
        .upstreams()
        .zip(snapshot.catalog.first_contact().await)
        .map(|(upstream, met)| {
            let state = match (met, upstream.trouble()) {
                (Some((version, tools)), _) => format!("up (protocol {version}, tools: {tools})"),
                (None, Some(cause)) => format!("down: {}", printable(&scrub_within(&cause, 300))),
                (None, None) if upstream.accounts().is_some() => {
                    "each user connects at /account".into()
                }
                (None, None) => "starting".into(),
            };
            [upstream.name().to_string(), state]
        });
    text += &output::table(["UPSTREAM", "STATE"], states);
    let url = config.public_url(gateway.bound);
    text += "\n\n";
    text += &match &config.auth.sign_in {
        Some(sign_in) => how_to_sign_in(&url, &sign_in.provider.issuer.issuer),
        None => how_to_connect(&url, None),
    };
    match config.audit.stdout {
        true => output::note(text),
        false => drop(output::print(text)),
    }
}
