//! The 2024-11-05 transport: `GET /sse` carries all that the gateway says, and names the
//! `/messages` endpoint that the client posts to.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep;
use toolward_protocol::{KEEP_ALIVE, Refusal, encode_event};

use super::duplex::{Outlet, dispatch};
use super::reply::{event_stream_headers, in_pieces};
use super::stream::KEEP_ALIVE_EVERY;
use super::{HttpRequest, Served};
use crate::cluster::Place;
use crate::net::Gone;
use crate::session::Session;

/// By the caller's id, and then the session's.
#[derive(Default)]
pub(super) struct Streams(Mutex<HashMap<String, HashMap<Arc<str>, OldStream>>>);

#[derive(Clone)]
struct OldStream {
    session: Arc<Session>,
    outlet: Outlet,
}

impl HttpRequest<'_> {
    pub(super) async fn open_old_stream(&mut self) -> Served {
        let sign_in = self
            .transport
            .sign_in
            .clone()
            .ok_or_else(|| self.refuse(Refusal::Unauthenticated))?;
        let (session, (outlet, mut lines)) = (
            Session::of_stream(&self.edge.gateway.cluster),
            mpsc::channel(2),
        );
        let (owner, most) = (
            sign_in.caller.id(),
            self.transport.snapshot.config.bounds.streams_per_caller,
        );
        let stream = OldStream {
            session: session.clone(),
            outlet,
        };
        if !self.edge.old_streams.add(&owner, stream, most) {
            return Err(self.refuse(Refusal::TooManyStreams(most)));
        }

        let (gateway, streams) = (&self.edge.gateway, &self.edge.old_streams);
        let write = async {
            self.announce_endpoint(&session.id).await?;
            self.write_lines(&mut lines).await
        };
        let watch = async {
            if gateway
                .draining
                .run_until_cancelled(gateway.until_invalid(&sign_in))
                .await
                .is_none()
            {
                // The lines then end by themselves, once the calls in flight have been answered.
                streams.remove(&owner, &session.id);
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            _ = write => {}
            () = watch => {}
        }
        streams.remove(&owner, &session.id);
        gateway.sessions.end(&session);
        Ok(())
    }

    pub(super) async fn post_to_old_stream(&mut self) -> Served {
        let message = self.read_message().await?;
        let query =
            url::form_urlencoded::parse(self.exchange.query().unwrap_or_default().as_bytes());
        let id = query
            .into_iter()
            .find(|(name, _)| name == "sessionId")
            .map(|(_, id)| id.into_owned());
        if self
            .forwarded(id.as_deref().and_then(Place::of_handle), None)
            .await?
        {
            return Ok(());
        }
        let owner = self
            .transport
            .sign_in
            .as_ref()
            .map(|sign_in| sign_in.caller.id());
        let stream = owner.zip(id).and_then(|(owner, id)| {
            self.edge
                .old_streams
                .0
                .lock()
                .get(&owner)?
                .get(&*id)
                .cloned()
        });
        let OldStream { session, outlet } =
            stream.ok_or_else(|| self.refuse(Refusal::UnknownSession))?;

        // A client that posts and never reads has to wait here, before its replies pile up.
        drop(outlet.reserve().await);
        self.transport.session = Some(session);
        tokio::spawn(dispatch(
            &self.edge.pipeline,
            self.transport.clone(),
            Ok(message),
            outlet,
        ));
        self.send_empty(StatusCode::ACCEPTED).await;
        Ok(())
    }

    /// The endpoint is sent as a path under `public_url`'s path. Every client resolves it against
    /// the URL that it used.
    async fn announce_endpoint(&mut self, id: &str) -> Result<(), Gone> {
        let base = self
            .transport
            .snapshot
            .config
            .public_url
            .as_ref()
            .map_or("", |url| url.path().trim_end_matches('/'));
        let endpoint = encode_event("endpoint", &format!("{base}/messages?sessionId={id}"));
        self.exchange
            .start_stream(StatusCode::OK, event_stream_headers())
            .await?;
        self.exchange.write(endpoint).await
    }

    async fn write_lines(&mut self, lines: &mut mpsc::Receiver<Bytes>) -> Result<(), Gone> {
        loop {
            tokio::select! {
                () = self.exchange.closed() => return Err(Gone),
                line = lines.recv() => for piece in in_pieces([(None, &line.ok_or(Gone)?)]) {
                    self.exchange.write(piece).await?;
                },
                () = sleep(KEEP_ALIVE_EVERY) => self.exchange.write(KEEP_ALIVE).await?,
            }
        }
    }
}

impl Streams {
    fn add(&self, owner: &str, stream: OldStream, most: usize) -> bool {
        let mut all = self.0.lock();
        let streams = all.entry(owner.to_owned()).or_default();
        streams.len() < most && streams.insert(stream.session.id.clone(), stream).is_none()
    }

    fn remove(&self, owner: &str, id: &str) {
        let mut all = self.0.lock();
        if all
            .get_mut(owner)
            .is_some_and(|streams| streams.remove(id).is_some() && streams.is_empty())
        {
            all.remove(owner);
        }
    }
}
