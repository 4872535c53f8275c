//! The stdio transport.

use std::collections::HashSet;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{Stdin, Stdout};
use tokio::sync::watch;

use super::{Connection, Service};

/// Returns when stdin has ended and every request has its answer.
pub async fn serve(service: Arc<Service>) -> anyhow::Result<()> {
    let pipes = Draining {
        inner: AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()),
        unanswered: watch::Sender::default(),
        ended: false,
    };
    // With no handshake demanded, a request can be piped in by hand.
    rmcp::service::serve_directly(
        Connection::new(service, super::Transport::Stdio),
        pipes,
        None,
    )
    .waiting()
    .await?;
    Ok(())
}

/// Delays the end of stdin until every request is answered. Once rmcp sees the end, it drops the
/// replies that take over five seconds.
struct Draining {
    inner: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    unanswered: watch::Sender<HashSet<RequestId>>,
    ended: bool,
}

impl Transport<RoleServer> for Draining {
    type Error = std::io::Error;

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if !self.ended {
            if let Some(message) = self.inner.receive().await {
                self.unanswered
                    .send_modify(|unanswered| note(unanswered, &message));
                return Some(message);
            }
            self.ended = true;
        }
        let _ = self
            .unanswered
            .subscribe()
            .wait_for(HashSet::is_empty)
            .await;
        None
    }

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        let (sending, unanswered) = (self.inner.send(message), self.unanswered.clone());
        async move {
            let outcome = sending.await;
            unanswered
                .send_if_modified(|unanswered| answered.is_some_and(|id| unanswered.remove(&id)));
            outcome
        }
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.inner.close().await
    }
}

fn note(unanswered: &mut HashSet<RequestId>, message: &ClientJsonRpcMessage) {
    match message {
        // A subscription lasts until the client leaves, so it is not waited for.
        JsonRpcMessage::Request(call)
            if !matches!(call.request, ClientRequest::SubscriptionsListenRequest(_)) =>
        {
            unanswered.insert(call.id.clone());
        }
        JsonRpcMessage::Notification(notice) => {
            if let ClientNotification::CancelledNotification(cancelled) = &notice.notification
                && let Some(id) = &cancelled.params.request_id
            {
                unanswered.remove(id);
            }
        }
        _ => {}
    }
}
