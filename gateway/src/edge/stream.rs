//! Event streams to clients, and the history that lets a session's stream resume after a drop.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolward_protocol::{Frame, KEEP_ALIVE};

use super::HttpRequest;
use super::reply::{WORTH_COPYING, event_stream_headers, in_pieces};
use crate::budget::{Account, Charge};
use crate::net::{Exchange, Gone};
use crate::request::{Outbound, Pending};
use crate::store::random_id;

pub(super) const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(10);
/// A stream keeps its latest event, and as many before it as fit in this.
const HISTORY_BYTES: usize = 1 << 20;
/// A larger latest event is kept only if there is room for it, or if it is the reply.
const ALWAYS_KEPT: usize = 16 << 10;
/// What an event or a stream costs beside its text.
const OVERHEAD: usize = 256;
/// How long a stream that has ended can be resumed, and how much all such streams may hold.
const LINGER: Duration = Duration::from_secs(120);
const LINGERING_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A request's response. In a session, the request goes on when the client drops the stream.
    Call,
    /// A session's standalone stream, which a GET opens.
    Listen,
}

/// What a stream begins with.
pub(super) enum Start {
    /// The lines that an earlier stream lost.
    Missed(Vec<Bytes>),
    First(Frame),
}

/// The streams that can be resumed.
#[derive(Clone, Default)]
pub(super) struct Streams(Arc<Registry>);

#[derive(Default)]
struct Registry {
    by_id: Mutex<HashMap<String, Arc<Stream>>>,
    lingering: AtomicUsize,
}

pub(super) enum Resumption {
    /// With the number of the last event that the client got.
    Call(Arc<Stream>, u64),
    /// A new standalone stream, which begins with the frames that an earlier stream lost.
    Listen(Vec<Bytes>),
    Gone,
}

pub(super) struct Stream {
    /// The stream's id and its session's id. `None` if the stream can't be resumed.
    name: Option<(String, Arc<str>)>,
    purpose: Purpose,
    cancel: CancellationToken,
    /// Locked by the stream's reader: a connection, or the task that records frames after the
    /// connection has dropped.
    frames: tokio::sync::Mutex<Frames>,
    /// Cancelled to make the current reader give way to another.
    reader: Mutex<CancellationToken>,
    history: Mutex<History>,
}

struct Frames {
    first: Option<Frame>,
    rest: mpsc::Receiver<Outbound>,
}

#[derive(Default)]
struct History {
    events: VecDeque<(u64, Bytes)>,
    /// Kept until the stream ends. With no room, older events are forgotten sooner.
    charge: Option<Charge>,
    last: u64,
    bytes: usize,
    answered: bool,
    retired: bool,
}

impl HttpRequest<'_> {
    /// Sends `start`, and then the frames of `pending` as they come.
    pub(super) async fn stream(&mut self, pending: Pending, purpose: Purpose, start: Start) {
        let session = self
            .transport
            .session
            .as_ref()
            .filter(|_| self.outlives_connection(&pending));
        let name = session.map(|session| {
            (
                (self.edge.gateway.cluster).stamp(format!("{}{}", purpose.mark(), random_id())),
                session.id.clone(),
            )
        });
        let mut history = History {
            charge: self.transport.account().map(Account::charge),
            ..History::default()
        };
        let (mut lines, first) = match start {
            Start::Missed(lines) => (lines, None),
            Start::First(frame) => (Vec::new(), Some(frame)),
        };
        // An event id is sent at once, so that a stream that drops before its first frame can be
        // resumed too.
        let is_silent = lines.is_empty() && first.is_none();
        if name.is_some() && is_silent && pending.dialect.reads_empty_events() {
            lines.push(Bytes::new());
        }
        for line in lines {
            history.push(line);
        }

        let Pending { frames, cancel, .. } = pending;
        let stream = Arc::new(Stream {
            name,
            purpose,
            cancel,
            frames: Frames {
                first,
                rest: frames,
            }
            .into(),
            reader: Mutex::default(),
            history: history.into(),
        });
        if let Some((id, _)) = &stream.name {
            self.edge
                .streams
                .0
                .by_id
                .lock()
                .insert(id.clone(), stream.clone());
        }
        self.follow(&stream, 0).await;
    }

    pub(super) async fn follow(&mut self, stream: &Arc<Stream>, after: u64) {
        let (streams, reading) = (self.edge.streams.clone(), stream.take_over());
        match reading
            .run_until_cancelled(stream.write_to(self.exchange, after))
            .await
        {
            // Another connection has resumed the stream.
            None => {}
            Some(Ok(())) => streams.retire(stream),
            Some(Err(Gone)) => {
                if stream.name.is_none() || stream.purpose == Purpose::Listen {
                    stream.cancel.cancel();
                }
                let stream = stream.clone();
                tokio::spawn(reading.run_until_cancelled_owned(async move {
                    let mut frames = stream.frames.lock().await;
                    while stream.record(frames.recv().await).is_some() {}
                    streams.retire(&stream);
                }));
            }
        }
    }
}

impl Purpose {
    /// The stream that an event's id names, if that stream is a call's.
    pub(super) fn call_of(event: &str) -> Option<&str> {
        let (stream, _) = event.split_once('-')?;
        stream.starts_with(Self::Call.mark()).then_some(stream)
    }

    fn mark(self) -> char {
        if self == Self::Call { 'c' } else { 's' }
    }
}

impl Streams {
    pub(super) fn resume(&self, session: &str, last_event: Option<&str>) -> Resumption {
        let Some((id, Ok(after))) = last_event
            .and_then(|event| event.split_once('-'))
            .map(|(id, number)| (id, number.parse()))
        else {
            return Resumption::Listen(Vec::new());
        };
        let stream = self
            .0
            .by_id
            .lock()
            .get(id)
            .filter(|stream| {
                stream
                    .name
                    .as_ref()
                    .is_some_and(|(_, owner)| **owner == *session)
            })
            .cloned();
        match stream {
            Some(stream) if stream.purpose == Purpose::Call => Resumption::Call(stream, after),
            Some(stream) => Resumption::Listen(
                stream
                    .since(after)
                    .iter()
                    .map(|(_, line)| line.clone())
                    .filter(|line| !line.is_empty())
                    .collect(),
            ),
            None if id.starts_with(Purpose::Call.mark()) => Resumption::Gone,
            None => Resumption::Listen(Vec::new()),
        }
    }

    /// Keeps a stream that has ended for a while, since its last events may have gone into a dead socket.
    fn retire(&self, stream: &Stream) {
        let mut history = stream.history.lock();
        history.charge = None;
        let Some((id, _)) = stream
            .name
            .clone()
            .filter(|_| !std::mem::replace(&mut history.retired, true))
        else {
            return;
        };
        let (registry, bytes) = (self.0.clone(), history.bytes + OVERHEAD);
        let has_room =
            registry.lingering.fetch_add(bytes, Ordering::Relaxed) + bytes <= LINGERING_BYTES;
        let is_of_use = history.answered || stream.purpose == Purpose::Listen;
        tokio::spawn(async move {
            if has_room && is_of_use {
                sleep(LINGER).await;
            }
            registry.by_id.lock().remove(&id);
            registry.lingering.fetch_sub(bytes, Ordering::Relaxed);
        });
    }
}

impl Stream {
    fn take_over(&self) -> CancellationToken {
        let reading = CancellationToken::new();
        std::mem::replace(&mut *self.reader.lock(), reading.clone()).cancel();
        reading
    }

    /// New frames are taken only once the earlier ones are written, so a slow client puts
    /// backpressure on the upstream.
    async fn write_to(&self, exchange: &mut Exchange, after: u64) -> Result<(), Gone> {
        let mut frames = self.frames.lock().await;
        let (mut due, mut has_begun) = (self.since(after), false);
        loop {
            self.take_ready(&mut frames, &mut due).await;
            let answered = self.history.lock().answered;
            let id = |number| self.name.as_ref().map(|(id, _)| format!("{id}-{number}"));
            let pieces = in_pieces(due.iter().map(|(number, line)| (id(*number), line)));
            if !std::mem::replace(&mut has_begun, true) {
                let (status, headers) = (StatusCode::OK, event_stream_headers());
                if answered && let [whole] = &pieces[..] {
                    exchange.respond(status, headers, whole.clone()).await;
                    return Ok(());
                }
                exchange.start_stream(status, headers).await?;
            }
            for piece in pieces {
                exchange.write(piece).await?;
            }
            due.clear();
            if answered {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = exchange.closed() => return Err(Gone),
                frame = frames.recv() => match self.record(frame) {
                    Some(event) => due.push(event),
                    None => return Ok(()),
                },
                () = sleep(KEEP_ALIVE_EVERY) => exchange.write(KEEP_ALIVE).await?,
            }
        }
    }

    /// Each write costs a system call and wakes the client, so frames that came together leave together.
    async fn take_ready(&self, frames: &mut Frames, due: &mut Vec<(u64, Bytes)>) {
        let mut bytes: usize = due.iter().map(|(_, line)| line.len()).sum();
        while bytes < WORTH_COPYING && !self.history.lock().answered {
            let mut frame = frames.try_recv();
            if frame.is_none() && bytes > 0 {
                // The call's task may have read more frames that it has yet to queue.
                yield_now().await;
                frame = frames.try_recv();
            }
            let Some(event) = self.record(frame) else {
                return;
            };
            bytes += event.1.len();
            due.push(event);
        }
    }

    fn record(&self, frame: Option<Outbound>) -> Option<(u64, Bytes)> {
        let mut history = self.history.lock();
        let frame = match frame? {
            Outbound::Interim(frame) => frame,
            Outbound::Final(reply) => {
                history.answered = true;
                reply.frame
            }
        };
        let frame = frame.on_one_line();
        if self.name.is_some() {
            history.push(frame.uncharged().into_bytes());
        }
        Some((history.last, frame.into_bytes()))
    }

    fn since(&self, after: u64) -> Vec<(u64, Bytes)> {
        self.history
            .lock()
            .events
            .iter()
            .filter(|(number, _)| *number > after)
            .cloned()
            .collect()
    }
}

impl Frames {
    async fn recv(&mut self) -> Option<Outbound> {
        match self.first.take() {
            Some(frame) => Some(Outbound::Interim(frame)),
            None => self.rest.recv().await,
        }
    }

    fn try_recv(&mut self) -> Option<Outbound> {
        let first = self.first.take().map(Outbound::Interim);
        first.or_else(|| self.rest.try_recv().ok())
    }
}

impl History {
    fn push(&mut self, line: Bytes) {
        self.last += 1;
        self.bytes += line.len() + OVERHEAD;
        while !(self.bytes <= HISTORY_BYTES && self.has_room())
            && let Some((_, oldest)) = self.events.pop_front()
        {
            self.bytes -= oldest.len() + OVERHEAD;
        }
        if self.answered || line.len() <= ALWAYS_KEPT || self.has_room() {
            self.events.push_back((self.last, line));
        } else {
            self.bytes -= line.len() + OVERHEAD;
        }
    }

    fn has_room(&mut self) -> bool {
        (self.charge.as_mut()).is_none_or(|charge| charge.try_spare(self.bytes))
    }
}
