//! The Streamable HTTP transport.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::identity::Verifier;
use super::{Connection, Service, Transport};
use crate::listener;

const IDENTITY_HEADER: &str = "x-toolward-identity";

/// Whose requests are served.
pub struct Admission {
    pub verifier: Option<Verifier>,
    /// Whether a request needs no identity token.
    pub serves_anonymous: bool,
}

pub async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    hosts: Vec<String>,
    admission: Admission,
) -> Result<()> {
    let address = listener.local_addr()?;
    // No web page should call this server, and an unknown Host is a sign of DNS rebinding.
    let mut config = StreamableHttpServerConfig::default().enforce_origin_validation();
    config
        .allowed_hosts
        .extend(hosts.into_iter().chain([address.ip().to_string()]));
    let connect = move || Ok(Connection::new(Arc::clone(&service), Transport::Http));
    let mcp = StreamableHttpService::new(connect, Arc::new(LocalSessionManager::default()), config);
    let routes = Router::new()
        .route_service("/mcp", mcp.clone())
        .route_service("/mcp/", mcp)
        .layer(middleware::from_fn_with_state(
            Arc::new(admission),
            identify,
        ));
    listener::serve(listener, routes, "/mcp").await
}

/// Refuses a token that can't be verified. If its caller were served as anonymous, the caller would
/// miss documents without knowing, and store notes where others can read them.
async fn identify(
    State(admission): State<Arc<Admission>>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Some(token) = request.headers().get(IDENTITY_HEADER).cloned() {
        let verified = match &admission.verifier {
            Some(verifier) => verifier.verify(token.as_bytes()).await,
            None => Err(anyhow::anyhow!(
                "this server was started without --jwks and --audience"
            )),
        };
        match verified {
            Ok(caller) => drop(request.extensions_mut().insert(caller)),
            Err(error) => {
                tracing::warn!("refused an identity token: {error:#}");
                return (
                    StatusCode::UNAUTHORIZED,
                    "The identity token can't be verified.\n",
                )
                    .into_response();
            }
        }
    } else if !admission.serves_anonymous {
        let reason = "The request has no identity token. Call through the gateway, with `identity: jwt` on its upstream.\n";
        return (StatusCode::UNAUTHORIZED, reason).into_response();
    }
    next.run(request).await
}
