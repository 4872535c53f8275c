use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::sync::watch;
use toolward_kb::web::Tavily;

use super::{LibraryOptions, STORE_HELP};
use crate::listener;
use crate::mcp::http::Admission;
use crate::mcp::identity::Verifier;
use crate::mcp::{self, Service};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("transport").required(true).args(["stdio", "listen"]))]
#[command(after_help = format!("Set TAVILY_API_KEY to offer the web_search tool.\n{STORE_HELP}"))]
pub struct Options {
    #[command(flatten)]
    library: LibraryOptions,
    /// Speak on stdin and stdout
    #[arg(long)]
    stdio: bool,
    /// Speak Streamable HTTP at /mcp on this address, such as 127.0.0.1:8090
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Beyond loopback, serve callers who have no identity token too
    #[arg(long, conflicts_with = "stdio")]
    public: bool,
    /// A host name that clients reach this server by, besides its address and localhost
    #[arg(long, value_name = "NAME", conflicts_with = "stdio")]
    allow_host: Vec<String>,
    /// The gateway's /.well-known/jwks.json, whose keys verify who is calling
    #[arg(
        long,
        value_name = "URL",
        requires = "audience",
        conflicts_with = "stdio"
    )]
    jwks: Option<String>,
    /// What the gateway's identity tokens name as their audience
    #[arg(long, requires = "jwks")]
    audience: Option<String>,
    /// Where web_search sends its queries
    #[arg(
        long,
        env = "TAVILY_BASE_URL",
        value_name = "URL",
        default_value = "https://api.tavily.com"
    )]
    tavily_url: String,
}

pub fn run(options: Options) -> Result<()> {
    super::run_server(serve(options))
}

async fn serve(options: Options) -> Result<()> {
    let mut http = None;
    if let Some(address) = &options.listen {
        let listener = listener::bind(address).await?;
        let serves_anonymous = options.public || listener::is_loopback(&listener)?;
        ensure!(
            serves_anonymous || options.jwks.is_some(),
            "anyone who can reach {address} could search and store notes: listen on 127.0.0.1, pass --jwks and --audience, or pass --public"
        );
        if options.public {
            tracing::warn!(
                "anyone who can reach {address} may search the unrestricted knowledge bases, and use the notes of callers who have no identity"
            );
        }
        let verifier = options
            .jwks
            .zip(options.audience)
            .map(|(url, audience)| Verifier::new(url, &audience));
        http = Some((
            listener,
            Admission {
                verifier,
                serves_anonymous,
            },
        ));
    }
    let library = Arc::new(options.library.open()?);
    let key = std::env::var("TAVILY_API_KEY")
        .ok()
        .filter(|key| !key.trim().is_empty());
    let web = key.map(|key| Tavily::new(&options.tavily_url, key));
    let (announce, ready) = watch::channel(false);
    let service = Arc::new(Service::new(Arc::clone(&library), ready, web));

    // The handshake and the lists of tools and prompts don't wait for the index.
    let indexing = async {
        tokio::task::spawn_blocking(move || library.follow()).await??;
        announce.send_replace(true);
        std::future::pending().await
    };
    let serving = async {
        match http {
            Some((listener, admission)) => {
                mcp::http::serve(service, listener, options.allow_host, admission).await
            }
            None => mcp::stdio::serve(service).await,
        }
    };
    tokio::select! {
        outcome = indexing => outcome,
        outcome = serving => outcome,
    }
}
