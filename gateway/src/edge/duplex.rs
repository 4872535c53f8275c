//! The transports on which all of a client's frames share one channel each way, and batches.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use tokio::sync::mpsc;
use toolward_protocol::{Dialect, Flaw, Frame, Message, Rejected, array};

use crate::pipeline::{Gateway, Outbound, Pending, Transport};

/// Lines on their way to the client.
pub(super) type Outlet = mpsc::Sender<Bytes>;

/// Hands a message to the pipeline at once, so that order is kept. The future passes on what
/// comes back, and ends with the reply.
pub(super) fn dispatch(
    gateway: &Arc<Gateway>,
    transport: Transport,
    message: Result<Message, Rejected>,
    outlet: Outlet,
) -> futures::future::BoxFuture<'static, ()> {
    let reply = match message.map(|message| (transport.check_batch(), message)) {
        Ok((_, Message::One(frame))) => {
            let listens = Dialect::opens_session(&frame).then(|| gateway.clone());
            let pending = gateway.accept(&transport, frame);
            return Box::pin(async move {
                let Some(pending) = pending else { return };
                if pass_on(pending, &outlet).await
                    && let Some(Ok(stream)) = listens.map(|gateway| gateway.listen(&transport))
                {
                    tokio::spawn(async move { pass_on(stream, &outlet).await });
                }
            });
        }
        Ok((Ok(()), Message::Batch(frames))) => {
            let replies = batch(
                gateway,
                &Transport {
                    streams: false,
                    ..transport
                },
                frames,
            );
            return Box::pin(async move {
                if let Some(replies) = replies.await {
                    let _gone = outlet.send(replies.into()).await;
                }
            });
        }
        Ok((Err(refusal), Message::Batch(_))) => gateway.refuse(&transport, None, refusal),
        Err(rejected) => gateway.refuse(&transport, rejected.id.as_deref(), rejected.flaw.into()),
    };
    Box::pin(async move {
        drop(
            outlet
                .send(reply.recorded().await.frame.on_one_line().into_bytes())
                .await,
        )
    })
}

/// Each member goes through the pipeline by itself. The replies come as one array on one line, if
/// there are any.
pub(super) fn batch(
    gateway: &Arc<Gateway>,
    transport: &Transport,
    frames: Vec<Result<Frame, Rejected>>,
) -> impl Future<Output = Option<String>> + use<> {
    let members = frames.into_iter().filter_map(|member| match member {
        Ok(frame) if Dialect::opens_session(&frame) => Some(Err(gateway.refuse_frame(
            transport,
            &frame,
            Flaw::Shape("initialize can't be part of a batch").into(),
        ))),
        Ok(frame) => gateway.accept(transport, frame).map(Ok),
        Err(rejected) => Some(Err(gateway.refuse(
            transport,
            rejected.id.as_deref(),
            rejected.flaw.into(),
        ))),
    });
    let replies = join_all(members.map(|member| async {
        match member {
            Ok(mut pending) => pending.frames.recv().await.map(Outbound::into_frame),
            Err(refused) => Some(refused.recorded().await.frame),
        }
    }));
    async {
        let replies = Vec::from_iter(replies.await.into_iter().flatten());
        (!replies.is_empty()).then(|| array(replies.iter().map(Frame::line)))
    }
}

/// Says whether the request succeeded.
async fn pass_on(mut pending: Pending, outlet: &Outlet) -> bool {
    let mut succeeded = false;
    while let Some(frame) = pending.frames.recv().await.map(Outbound::into_frame) {
        succeeded = frame.result().is_some();
        if outlet.send(frame.on_one_line().into_bytes()).await.is_err() {
            pending.cancel.cancel();
            return false;
        }
    }
    succeeded
}
