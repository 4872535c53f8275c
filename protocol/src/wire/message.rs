//! From a peer's bytes to frames: a body, a line or an event is checked here, once.

use super::frame::{Frame, FrameKind, MemoryCharge, shared};
use super::json::Json;
use super::outline::Outline;
use super::repair;
use super::scan::{self, Flaw, Strictness};

const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
/// The members of `params` that any part of the gateway reads or writes.
const PARAMS: [&str; 11] = [
    "name",
    "uri",
    "arguments",
    "_meta",
    "ref",
    "task",
    "taskId",
    "requestId",
    "progressToken",
    "inputResponses",
    "requestState",
];
const RESULT: [&str; 6] = [
    "resultType",
    "inputRequests",
    "requestState",
    "task",
    "taskId",
    "_meta",
];
const MAX_BATCH: usize = 100;

/// What one body, line or event holds.
#[derive(Debug)]
pub enum Message {
    One(Frame),
    Batch(Vec<Result<Frame, Rejected>>),
}

/// A frame that was refused, with its id if the id is unambiguous.
#[derive(Debug)]
pub struct Rejected {
    pub flaw: Flaw,
    pub id: Option<String>,
    pub has_method: bool,
}

impl Message {
    pub fn parse(bytes: Vec<u8>, strictness: Strictness) -> Result<Self, Rejected> {
        let mut text = String::from_utf8(bytes).map_err(|error| {
            Rejected::of(
                Flaw::NotUtf8,
                Json::new(&String::from_utf8_lossy(error.as_bytes())),
            )
        })?;
        // Windows tools write a byte-order mark, which RFC 8259 §8.1 lets a reader ignore.
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        let marks = scan::check(&text, strictness).or_else(|flaw| {
            let rejected = Rejected::of(flaw, Json::new(&text));
            let repaired = repair::list(&text, strictness).and_then(|repaired| {
                text = repaired;
                scan::check(&text, strictness).ok()
            });
            repaired.ok_or(rejected)
        })?;
        let json = Json::new(&text);
        if !json.is_array() {
            return checked(text, Outline(&marks)).map(Self::One);
        }
        let members = json.items().take(MAX_BATCH + 1);
        let frames: Vec<_> = members
            .map(|member| checked(member.text().to_owned(), Outline::NONE))
            .collect();
        if (1..=MAX_BATCH).contains(&frames.len()) {
            Ok(Self::Batch(frames))
        } else {
            Err(Rejected::of(
                Flaw::Shape("a batch holds between 1 and 100 messages"),
                json,
            ))
        }
    }

    pub fn charged(mut self, charge: Option<impl MemoryCharge>) -> Self {
        let charge = shared(charge);
        match &mut self {
            Self::One(frame) => frame.charge = charge,
            Self::Batch(frames) => {
                (frames.iter_mut().flatten()).for_each(|frame| frame.charge.clone_from(&charge))
            }
        }
        self
    }

    pub fn into_frames(self) -> Vec<Result<Frame, Rejected>> {
        match self {
            Self::One(frame) => vec![Ok(frame)],
            Self::Batch(frames) => frames,
        }
    }
}

impl Rejected {
    /// Rejects an overlong frame. The SDKs write the id either before the body or last of all, so
    /// the id is looked for in `head` and in `tail`.
    pub fn overlong(head: &str, tail: &str) -> Self {
        let flaw = || Flaw::Shape("the message is larger than the bound");
        let mut rejected = Self::of(flaw(), Json::new(head));
        if rejected.id.is_none()
            && let Some((_, last)) = tail.rsplit_once("\"id\"")
            && last.matches('}').count() == 1
        {
            rejected.id = Self::of(flaw(), Json::new(&format!("{{\"id\"{last}"))).id;
        }
        rejected
    }

    /// `json` may be broken or cut short, so an id is taken only if it is valid by itself.
    pub fn of(flaw: Flaw, json: Json<'_>) -> Self {
        let mut ids = json
            .members()
            .filter(|(key, _)| key == "id")
            .map(|(_, id)| id);
        let only = ids.next().filter(|_| ids.next().is_none());
        let id = only
            .filter(|id| is_id(*id) && scan::check(id.text(), Strictness::for_clients(0)).is_ok());
        Self {
            flaw,
            id: id.map(|id| id.text().to_owned()),
            has_method: json.get("method").is_some(),
        }
    }
}

fn checked(mut text: String, outline: Outline<'_>) -> Result<Frame, Rejected> {
    text.truncate(text.trim_ascii_end().len());
    text.drain(..text.len() - text.trim_ascii_start().len());
    let json = Json::new(&text).outlined(outline);
    // Some serializers write an absent field as null, which the official SDKs refuse.
    let is_null = |key: &&str| json.get(key).is_some_and(Json::is_null);
    if let Some(key) = ["params", "error", "result"].into_iter().find(is_null) {
        return checked(json.edit().remove(key).finish(), Outline::NONE);
    }
    let frame = Frame::scanned(text, outline);
    let json = Json::new(frame.text()).outlined(outline);
    if let Some(error) = frame.error().and_then(repair::error) {
        return checked(json.edit().set("error", error).finish(), Outline::NONE);
    }
    check_envelope(&frame, json).map_err(|flaw| Rejected::of(flaw, json))?;
    Ok(frame)
}

fn check_envelope(frame: &Frame, json: Json<'_>) -> Result<(), Flaw> {
    let require = |holds: bool, rule| holds.then_some(()).ok_or(Flaw::Shape(rule));
    require(json.is_object(), "a JSON-RPC message is an object")?;
    json.no_lookalikes(&ENVELOPE)?;
    require(
        json.string("jsonrpc").is_some_and(|v| v == "2.0"),
        "\"jsonrpc\" must be \"2.0\"",
    )?;
    // JSON-RPC §5: an error about a request that couldn't be read has a null id.
    let is_fine = |id| is_id(id) || (frame.error().is_some() && id.is_null());
    require(
        json.get("id").is_none_or(is_fine),
        "an id is a string or an integer",
    )?;

    let outcomes = usize::from(frame.result().is_some()) + usize::from(frame.error().is_some());
    if frame.kind() != FrameKind::Response {
        require(
            outcomes == 0,
            "a message with a method can't have a result or an error",
        )?;
        require(frame.params().is_object(), "\"params\" must be an object")?;
        return frame.params().no_lookalikes(&PARAMS);
    }
    require(json.get("method").is_none(), "\"method\" must be a string")?;
    require(
        outcomes == 1,
        "a message needs a method, a result or an error",
    )?;
    require(
        frame.outcome().is_object(),
        "a result or an error is an object",
    )?;
    frame.outcome().no_lookalikes(&RESULT)
}

fn is_id(id: Json<'_>) -> bool {
    let digits = id.text().strip_prefix('-').unwrap_or(id.text());
    id.is_string() || digits.bytes().all(|byte| byte.is_ascii_digit())
}
