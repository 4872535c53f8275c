use std::sync::Arc;

use anyhow::{Result, ensure};

use super::EMBEDDER;
use super::hub::HubOptions;
use crate::embeddings::{self, Service};
use crate::listener;

#[derive(clap::Args)]
#[command(after_help = "Set HF_TOKEN for a model that needs a sign-in.")]
pub struct Options {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8095")]
    listen: String,
    /// Listen beyond loopback, although the server has no sign-in
    #[arg(long)]
    public: bool,
    /// A host name that clients reach this server by, besides its address and localhost
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// The embedding model: a name on the hub, or a folder
    #[arg(long, visible_alias = "model", value_name = "MODEL", default_value = EMBEDDER)]
    embedder: String,
    #[command(flatten)]
    hub: HubOptions,
}

pub fn run(options: Options) -> Result<()> {
    super::run_server(serve(options))
}

async fn serve(options: Options) -> Result<()> {
    let hub = options.hub.open()?;
    let listener = listener::bind(&options.listen).await?;
    let address = listener.local_addr()?;
    ensure!(
        options.public || listener::is_loopback(&listener)?,
        "anyone who can reach {} could use this server: listen on 127.0.0.1, or pass --public",
        options.listen
    );
    let service = Arc::new(Service::new(address.ip(), options.allow_host));
    let routes = embeddings::routes(Arc::clone(&service));
    let loading = async {
        let load = move || hub.embedder(&options.embedder)?.load_embedder();
        let embedder = tokio::task::spawn_blocking(load).await??;
        tracing::info!("loaded {}", embedder.name);
        service.start(embedder);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcome = listener::serve(listener, routes, embeddings::PATH) => outcome,
        outcome = loading => outcome,
    }
}
