//! The HTTP listener of `serve` and `embeddings`.

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

pub async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("can't listen on {address}"))
}

pub fn is_loopback(listener: &TcpListener) -> Result<bool> {
    Ok(listener.local_addr()?.ip().to_canonical().is_loopback())
}

/// Prints the URL of `path`, which tells the port to whoever asked for port 0.
pub async fn serve(listener: TcpListener, routes: Router, path: &str) -> Result<()> {
    println!("Listening on http://{}{path}", listener.local_addr()?);
    // An event stream is several small writes, each of which would wait for an acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, routes).await?)
}
