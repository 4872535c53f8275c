//! Passes a request to the replica that must serve it, and that replica's reply back.
//!
//! It travels whole, so that replica signs it in, judges it and records it as it would any other.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use toolward_protocol::{Dialect, Fault, Frame, FrameKind, Gathered, Refusal, encode_event};

use super::reply::event_stream_headers;
use super::{Edge, HttpRequest, Served};
use crate::budget::Account;
use crate::net::{Exchange, Gone, Relayed};
use crate::pipeline::{Place, QueuedReply};

impl Edge {
    pub(super) fn serve_forwarded(self: &Arc<Self>) {
        let edge = self.clone();
        self.gateway.serve_forwarded(move |stream, client| {
            let edge = edge.clone();
            async move {
                let read_timeout = edge.gateway.snapshot().config.bounds.read_timeout;
                if let Some(mut exchange) = Exchange::relayed(stream, client, read_timeout).await {
                    Box::pin(edge.serve_http(&mut exchange, false)).await;
                    exchange.finish().await;
                }
            }
        });
    }
}

impl HttpRequest<'_> {
    /// Says whether another replica has served the frames. A batch goes where the first that cares does.
    pub(super) async fn forwarded_frames(&mut self, frames: &[&Frame]) -> Served<bool> {
        if !self.may_forward {
            return Ok(false);
        }
        let gateway = &self.edge.gateway;
        let place = (frames.iter()).find_map(|frame| gateway.place_of(&self.transport, frame));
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
            // Boxed, so that requests which stay here don't carry its size.
            Some(place) => Box::pin(self.forward(place, request)).await,
            None => Ok(false),
        }
    }

    async fn forward(&mut self, place: Place, request: Option<&Frame>) -> Served<bool> {
        let gateway = &self.edge.gateway;
        let reached = gateway.reach(&self.transport, place, self.exchange.peer());
        let Some(pipe) = (reached.await).map_err(|refusal| self.fail(request, refusal))? else {
            return Ok(false);
        };
        let (stream, carry) = pipe.stream();
        tokio::spawn(carry);
        let mut relayed = Relayed::new(self.exchange, stream);
        let (status, headers) = tokio::select! {
            head = relayed.send(&self.body) => head.map_err(|Gone| self.lost(request))?,
            () = self.exchange.closed() => return Ok(true),
        };
        if headers.get(CONTENT_TYPE) == event_stream_headers().get(CONTENT_TYPE) {
            let _the_client_left = self.relay_stream(relayed, status, headers, request).await;
            return Ok(true);
        }
        // Gathered first, so that a reply which breaks off can still be refused in words.
        let mut body = Gathered::default();
        let mut charge = self.transport.account().map(Account::charge);
        while let Some(piece) = relayed.piece().await.map_err(|Gone| self.lost(request))? {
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
        let last = encode_event("message", &self.lost(request).recorded().await.frame.line());
        self.exchange
            .write([&b"\n\n"[..], &last].concat().into())
            .await
    }

    fn lost(&self, request: Option<&Frame>) -> Box<QueuedReply> {
        let cause = "the replica that had the request was lost";
        self.fail(request, Refusal::unavailable(Fault::OutcomeUnknown, cause))
    }

    /// Only a request has a reply to say it in band.
    fn fail(&self, request: Option<&Frame>, refusal: Refusal) -> Box<QueuedReply> {
        let mut reply = self.refuse_frame(request, refusal);
        if request.is_none() {
            reply.set_status(StatusCode::BAD_GATEWAY);
        }
        reply
    }
}
