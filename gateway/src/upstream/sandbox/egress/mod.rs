//! A confined child's only way out: an HTTP proxy, and ports that each forward to one host.
//!
//! `gate` decides whether and where a connection may go. `request` reads what the child asks of the
//! proxy. `relay` then carries a tunnel's bytes, and `plain` carries one plain HTTP exchange.

mod answer;
mod body;
mod gate;
mod head;
mod plain;
mod refusals;
mod relay;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::answer::Answer;
use self::gate::Gate;
pub(super) use self::gate::Lookups;
pub(crate) use self::refusals::{RefusalLog, Refused};
use self::relay::{BUFFER, Peer};
use self::request::Request;
use crate::budget::{Account, Charge};
use crate::config::{Endpoint, HostRule};

/// Of one child, on all its listeners. Further connections wait until one of these ends.
const MOST_CONNECTIONS: usize = 256;
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// A failure to accept, such as for want of file descriptors, would repeat at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// One child's way out.
pub(super) struct Egress {
    gate: Gate,
    account: Account,
    slots: Arc<Semaphore>,
}

impl Egress {
    /// `setting` is the config key that lists `rules`.
    pub(super) fn new(
        rules: Vec<HostRule>,
        setting: &'static str,
        account: Account,
        refusals: Arc<RefusalLog>,
        lookups: Lookups,
    ) -> Arc<Self> {
        Arc::new(Self {
            gate: Gate::new(rules, setting, refusals, lookups),
            account,
            slots: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
        })
    }

    /// Serves as an HTTP proxy. Dropping the future ends every connection that it accepted.
    pub(super) async fn serve_proxy(self: Arc<Self>, listener: TcpListener) {
        let serve = |socket| self.clone().proxy(socket);
        self.accept(listener, serve).await;
    }

    /// Joins each connection to `host`. Dropping the future ends every connection that it accepted.
    pub(super) async fn serve_forward(
        self: Arc<Self>,
        listener: TcpListener,
        host: String,
        port: u16,
    ) {
        let Some(endpoint) = Endpoint::new(&host, port) else {
            return tracing::error!(host, "cannot forward to a host that is not valid");
        };
        let serve = |socket| self.clone().forward(socket, endpoint.clone());
        self.accept(listener, serve).await;
    }

    async fn accept<F>(&self, listener: TcpListener, serve: impl Fn(TcpStream) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let Ok((socket, _)) = accepted else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let Ok(slot) = self.slots.clone().acquire_owned().await else {
                return;
            };
            // The connection works without it.
            let _ = socket.set_nodelay(true);
            let serving = serve(socket);
            connections.spawn(async move {
                serving.await;
                drop(slot);
            });
        }
    }

    async fn proxy(self: Arc<Self>, mut socket: TcpStream) {
        let Some(_memory) = self.charge().await else {
            let _ = socket.write_all(&Answer::no_memory().to_bytes()).await;
            return;
        };
        let mut child = Peer::from(socket);
        let answer = self.carry_out(&mut child).await.err();
        child
            .close(&answer.map_or_else(Vec::new, |answer| answer.to_bytes()))
            .await;
    }

    async fn carry_out(&self, child: &mut Peer) -> Result<(), Answer> {
        let request = timeout(HEAD_TIMEOUT, Request::read(&mut child.reader)).await;
        match request.map_err(|_| Answer::too_slow())?? {
            Request::Tunnel(endpoint) => {
                let mut server = self.gate.tunnel(&endpoint).await?;
                if relay::send(&mut child.writer, answer::TUNNEL_OPEN)
                    .await
                    .is_ok()
                {
                    relay::both_ways(child, &mut server).await;
                }
                Ok(())
            }
            Request::Plain(request) => {
                let (mut server, proxy) = self.gate.plain(&request.endpoint).await?;
                plain::exchange(request, child, &mut server, proxy).await
            }
        }
    }

    /// The child speaks a protocol of its own here, so a refusal can only close the connection.
    async fn forward(self: Arc<Self>, socket: TcpStream, endpoint: Endpoint) {
        if let Some(_memory) = self.charge().await
            && let Ok(mut server) = self.gate.tunnel(&endpoint).await
        {
            let mut child = Peer::from(socket);
            relay::both_ways(&mut child, &mut server).await;
            child.close(&[]).await;
        }
    }

    /// A connection counts as a request with a body of one buffer, which covers its two buffers and
    /// a head.
    async fn charge(&self) -> Option<Charge> {
        let mut charge = self.account.charge();
        charge.request(BUFFER).await.then_some(charge)
    }
}
