//! Server-sent events, as the HTML standard (§9.2.6) reads and writes them.

use std::mem;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::Gathered;

/// A comment line, which keeps an idle stream open and which clients ignore.
pub const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");
pub const EVENT_END: &str = "\n\n";
/// Fed to a reader when its stream ends: some servers leave out the blank line after the last event.
pub const STREAM_END: Bytes = Bytes::from_static(b"\n\n\n");
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Room for the event's name and a field's name, on top of the limit on data.
const NAMES: usize = 32;
/// An event id is kept for as long as its stream. A longer id would hardly fit in `Last-Event-ID`.
const LONGEST_ID: usize = 16 << 10;

/// `data` is one line.
pub fn encode_event(name: &str, data: &str) -> Bytes {
    [&event_start(name, None), data, EVENT_END].concat().into()
}

/// All that goes before an event's data.
pub fn event_start(name: &str, id: Option<&str>) -> String {
    match id {
        Some(id) => ["event: ", name, "\nid: ", id, "\ndata: "].concat(),
        None => ["event: ", name, "\ndata: "].concat(),
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Empty for the default, `message`.
    pub name: String,
    pub data: Vec<u8>,
}

impl Event {
    pub fn is_message(&self) -> bool {
        self.name.is_empty() || self.name == "message"
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an event is larger than {0} bytes (bounds.response)")]
pub struct EventTooLarge(usize);

/// Turns a stream's bytes into events, wherever the writes were split.
#[derive(Default)]
pub struct EventReader {
    limit: usize,
    line: Gathered,
    after_cr: bool,
    name: String,
    data: Option<Gathered>,
    /// Where to resume from, and how soon, as the server last said.
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
}

impl EventReader {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    /// How many bytes of the unfinished event are buffered.
    pub fn buffered(&self) -> usize {
        self.name.len() + self.data_length() + self.line.len()
    }

    /// Takes from the front of `input`, up to the end of the next event that has data.
    pub fn next(&mut self, input: &mut Bytes) -> Result<Option<Event>, EventTooLarge> {
        while !input.is_empty() {
            if mem::take(&mut self.after_cr) && input.starts_with(b"\n") {
                input.advance(1);
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', input) else {
                self.line.push(&mem::take(input));
                break;
            };
            self.line.push(&input[..end]);
            self.after_cr = input[end] == b'\r';
            input.advance(end + 1);

            if self.line.is_empty() {
                let name = mem::take(&mut self.name);
                let data = self.data.take().unwrap_or_default().join();
                if !data.trim_ascii().is_empty() {
                    return Ok(Some(Event { name, data }));
                }
                continue;
            }
            self.end_line();
            if self.data_length() > self.limit {
                return Err(EventTooLarge(self.limit));
            }
        }
        if self.buffered() > self.limit.saturating_add(NAMES) {
            return Err(EventTooLarge(self.limit));
        }
        Ok(None)
    }

    fn data_length(&self) -> usize {
        self.data.as_ref().map_or(0, Gathered::len)
    }

    fn end_line(&mut self) {
        let mut line = mem::take(&mut self.line).join();
        let field = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
        let mut parts = field.splitn(2, |&byte| byte == b':');
        let (name, value) = (
            parts.next().unwrap_or_default(),
            parts.next().unwrap_or_default(),
        );
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match (name, &mut self.data) {
            (b"data", Some(data)) => {
                data.push(b"\n");
                data.push(value);
            }
            (b"data", None) => {
                line.drain(..line.len() - value.len());
                self.data = Some(line.into());
            }
            (b"id", _) if value.len() > LONGEST_ID => self.last_id = None,
            (b"event", _) => self.name = text(),
            (b"id", _) => self.last_id = Some(text()).filter(|id| !id.is_empty()),
            (b"retry", _) => self.retry = text().parse().ok().map(Duration::from_millis),
            _ => {}
        }
    }
}
