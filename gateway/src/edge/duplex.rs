//! The transports on which all of a client's frames share one channel each way, and batches.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use tokio::sync::mpsc;
use toolward_protocol::{Dialect, Flaw, Frame, Message, Rejected, array};

use crate::budget::{Account, Charge};
use crate::pipeline::Pipeline;
use crate::request::{Outbound, Pending, Transport};

/// Lines on their way to the client.
pub(super) type Outlet = mpsc::Sender<Bytes>;

/// Hands a message to the pipeline at once, so that order is kept. The future sends the resulting
/// frames to `outlet`, and ends with the reply.
pub(super) fn dispatch(
    pipeline: &Arc<Pipeline>,
    transport: Transport,
    message: Result<Message, Rejected>,
    outlet: Outlet,
) -> futures::future::BoxFuture<'static, ()> {
    let reply = match message.map(|message| (transport.check_batch(), message)) {
        Ok((_, Message::One(frame))) => {
            let listens = Dialect::opens_session(&frame).then(|| pipeline.clone());
            let pending = pipeline.accept(&transport, frame);
            return Box::pin(async move {
                let Some(pending) = pending else { return };
                if send_frames(pending, &outlet).await
                    && let Some(Ok(stream)) = listens.map(|pipeline| pipeline.listen(&transport))
                {
                    tokio::spawn(async move { send_frames(stream, &outlet).await });
                }
            });
        }
        Ok((Ok(()), Message::Batch(frames))) => {
            let replies = batch(
                pipeline,
                &Transport {
                    streams: false,
                    ..transport
                },
                frames,
            );
            return Box::pin(async move {
                if let Some(replies) = replies.await {
                    let _gone = outlet.send(replies).await;
                }
            });
        }
        Ok((Err(refusal), Message::Batch(_))) => pipeline.refuse(&transport, None, refusal),
        Err(rejected) => pipeline.refuse(&transport, rejected.id.as_deref(), rejected.flaw.into()),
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
    pipeline: &Arc<Pipeline>,
    transport: &Transport,
    frames: Vec<Result<Frame, Rejected>>,
) -> impl Future<Output = Option<Bytes>> + use<> {
    let members = frames.into_iter().filter_map(|member| match member {
        Ok(frame) if Dialect::opens_session(&frame) => Some(Err(pipeline.refuse_frame(
            transport,
            &frame,
            Flaw::Shape("initialize can't be part of a batch").into(),
        ))),
        Ok(frame) => pipeline.accept(transport, frame).map(Ok),
        Err(rejected) => Some(Err(pipeline.refuse(
            transport,
            rejected.id.as_deref(),
            rejected.flaw.into(),
        ))),
    });
    let replies = join_all(members.map(|member| {
        // With no session nobody could collect the reply, so dropping the batch cancels its requests.
        let cancel = (member.as_ref().ok())
            .filter(|_| transport.session.is_none())
            .map(|pending| pending.cancel.clone().drop_guard());
        async move {
            let _cancel = cancel;
            match member {
                Ok(mut pending) => pending.frames.recv().await.map(Outbound::into_frame),
                Err(refused) => Some(refused.recorded().await.frame),
            }
        }
    }));
    let charge = transport.account().map(Account::charge);
    async move {
        let replies = Vec::from_iter(replies.await.into_iter().flatten());
        (!replies.is_empty()).then(|| join(&replies, charge))
    }
}

/// The replies as one array, which is charged to the budget until it has been written.
fn join(replies: &[Frame], mut charge: Option<Charge>) -> Bytes {
    struct Charged(
        String,
        #[expect(dead_code, reason = "it is only kept")] Option<Charge>,
    );
    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            self.0.as_bytes()
        }
    }
    let text = array(replies.iter().map(Frame::line));
    if let Some(charge) = &mut charge {
        charge.force(text.len());
    }
    Bytes::from_owner(Charged(text, charge))
}

/// Sends a request's frames to the client. Says whether the request succeeded.
async fn send_frames(mut pending: Pending, outlet: &Outlet) -> bool {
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
