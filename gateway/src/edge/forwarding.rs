//! Forwards a request to the replica that must serve it, and that replica's reply back.
//!
//! The whole HTTP request is forwarded, so the serving replica authenticates, authorizes and audits
//! it like any other.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use toolward_protocol::{Dialect, Fault, Frame, FrameKind, Gathered, Refusal, Sent, encode_event};

use super::reply::event_stream_headers;
use super::{Edge, HttpRequest, Served, placement};
use crate::budget::Account;
use crate::cluster::Place;
use crate::net::{Exchange, Gone, Relayed};
use crate::request::QueuedReply;

impl Edge {
    pub(super) fn serve_forwarded(self: &Arc<Self>) {
        let edge = self.clone();
        let (draining, running) = (self.gateway.draining.clone(), self.gateway.running.clone());
        self.gateway
            .cluster
            .serve_forwarded(draining, running, move |stream, client| {
                let edge = edge.clone();
                async move {
                    let read_timeout = edge.gateway.snapshot().config.bounds.read_timeout;
                    if let Some(mut exchange) =
                        Exchange::relayed(stream, client, read_timeout).await
                    {
                        Box::pin(edge.serve_http(&mut exchange, false)).await;
                        exchange.finish().await;
                    }
                }
            });
    }
}

impl HttpRequest<'_> {
    /// Says whether another replica has served the frames. A batch goes to the replica of its first
    /// frame that needs a particular replica.
    pub(super) async fn forwarded_frames(&mut self, frames: &[&Frame]) -> Served<bool> {
        if !self.may_forward {
            return Ok(false);
        }
        let keyring = &self.edge.gateway.keyring;
        let place =
            (frames.iter()).find_map(|frame| placement::of_frame(&self.transport, frame, keyring));
        let request = match frames {
            [frame] if frame.kind() == FrameKind::Request => Some(*frame),
            _ => None,
        };
        self.forwarded(place, request).await
    }

    /// Says whether the replica at `place` has served this exchange.
    pub(super) async fn forwarded(
        &mut self,
        place: Option<Place>,
        request: Option<&Frame>,
    ) -> Served<bool> {
        match place.filter(|_| self.may_forward) {
            // Boxed, so that requests which stay here don't carry this future's size.
            Some(place) => Box::pin(self.forward(place, request)).await,
            None => Ok(false),
        }
    }

    async fn forward(&mut self, place: Place, request: Option<&Frame>) -> Served<bool> {
        let (cluster, lasts) = (
            &self.edge.gateway.cluster,
            self.transport.snapshot.config.bounds.session_idle,
        );
        let pipe = match cluster.connect(place, self.exchange.peer(), lasts).await {
            Ok(Some(pipe)) => pipe,
            Ok(None) => return Ok(false),
            Err(refusal) => return Err(self.fail(request, refusal, Sent::No).await),
        };
        let (stream, carry) = pipe.stream(self.transport.account().unwrap_or(Account::STORE));
        tokio::spawn(carry);
        let mut relayed = Relayed::new(self.exchange, stream);
        let head = tokio::select! {
            head = relayed.send(&self.body) => head,
            () = self.exchange.closed() => return Ok(true),
        };
        let Ok((status, headers)) = head else {
            return Err(self.lost(request).await);
        };
        if headers.get(CONTENT_TYPE) == event_stream_headers().get(CONTENT_TYPE) {
            let _the_client_left = self.relay_stream(relayed, status, headers, request).await;
            return Ok(true);
        }
        // The body is buffered first, so that the client still gets a proper error if the reply
        // breaks off.
        let mut body = Gathered::default();
        let mut charge = self.transport.account().map(Account::charge);
        while let Some(piece) = relayed.piece().await.transpose() {
            let Ok(piece) = piece else {
                return Err(self.lost(request).await);
            };
            if let Some(charge) = &mut charge {
                charge.reply(body.len() + piece.len()).await;
            }
            body.push_piece(piece, 0);
        }
        self.exchange
            .respond(status, headers, body.join().into())
            .await;
        Ok(true)
    }

    async fn relay_stream(
        &mut self,
        mut relayed: Relayed,
        status: StatusCode,
        headers: HeaderMap,
        request: Option<&Frame>,
    ) -> Result<(), Gone> {
        let is_call = request.is_some_and(|request| !Dialect::is_listening(request));
        self.exchange.start_stream(status, headers).await?;
        loop {
            let piece = tokio::select! {
                piece = relayed.piece() => piece,
                () = self.exchange.closed() => return Err(Gone),
                () = self.edge.gateway.draining.cancelled(), if !is_call => return Ok(()),
            };
            match piece {
                Ok(Some(piece)) => self.exchange.write(piece).await?,
                Err(Gone) if request.is_some() => break,
                _ => return Ok(()),
            }
        }
        // The blank line ends any event that broke off.
        let last = encode_event(
            "message",
            &self.lost(request).await.recorded().await.frame.line(),
        );
        self.exchange
            .write([&b"\n\n"[..], &last].concat().into())
            .await
    }

    async fn lost(&mut self, request: Option<&Frame>) -> Box<QueuedReply> {
        let cause = "the replica that had the request was lost";
        self.fail(
            request,
            Refusal::unavailable(Fault::OutcomeUnknown, cause),
            Sent::Unknown,
        )
        .await
    }

    /// Only a JSON-RPC request has a response that can report the failure. Other frames get HTTP
    /// 502.
    async fn fail(
        &mut self,
        request: Option<&Frame>,
        refusal: Refusal,
        sent: Sent,
    ) -> Box<QueuedReply> {
        let Some(request) = request else {
            let mut reply = self.refuse(refusal);
            reply.set_status(StatusCode::BAD_GATEWAY);
            return reply;
        };
        Box::new(
            self.edge
                .pipeline
                .fail_forwarded(&self.transport, request, refusal, sent)
                .await,
        )
    }
}
