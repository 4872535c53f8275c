//! One JSON-RPC message.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::edit::{Edit, joined, object};
use super::json::Json;
use super::outline::{Mark, Outline};

/// A claim on the gateway's memory budget, which ends when the last frame that has it is dropped.
pub trait MemoryCharge: std::fmt::Debug + Send + Sync + 'static {
    fn is_empty(&self) -> bool;
}

/// JSON-RPC's error code.
pub const METHOD_NOT_FOUND: i64 = -32601;

/// Unused room in a frame's buffer that is never worth a copy.
const SPARE_CAPACITY: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameKind {
    Request,
    Notification,
    Response,
}

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Frame {
    parts: Arc<Parts>,
    /// What the frame's memory counts against. Frames that are made from this one share the charge.
    pub(super) charge: Option<Arc<dyn MemoryCharge>>,
}

#[derive(Debug)]
struct Parts {
    text: String,
    fields: Fields,
    /// The outline of the params or the result, which every stage looks into.
    outline: OnceLock<Vec<Mark>>,
}

/// Where the envelope's fields are in the text.
#[derive(Debug, Clone, Default)]
struct Fields {
    method: Option<String>,
    id: Option<Range<usize>>,
    params: Option<Range<usize>>,
    result: Option<Range<usize>>,
    error: Option<Range<usize>>,
}

impl Frame {
    /// Ids and the other arguments here are JSON text.
    pub fn request(id: &str, method: &str, params: &str) -> Self {
        Self::notification(method, params).with_id(id)
    }

    pub fn notification(method: &str, params: &str) -> Self {
        let envelope = object()
            .set("jsonrpc", "\"2.0\"")
            .set_string("method", method);
        Self::index(envelope.set("params", params).finish())
    }

    pub fn success(id: &str, result: &str) -> Self {
        Self::answer(id, Ok(result))
    }

    /// A result that is one list, under a plain `key`. The list may be long, so it is not
    /// parsed again.
    pub fn listing(id: &str, key: &str, items: &[&str]) -> Self {
        let start = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"{key}":["#);
        let mut fields = Fields::of(Json::new(&format!("{start}]}}}}")));
        let text = joined(&start, items, "]}}");
        let result = fields.result.get_or_insert_default();
        result.end = text.len() - 1;
        let list = Mark {
            key: 1..key.len() + 3,
            value: key.len() + 4..result.len() - 1,
            within: 0,
        };
        Self::new(text, fields).outlined(vec![list])
    }

    pub fn failure(id: &str, code: i32, message: &str, data: Option<&str>) -> Self {
        let error = object()
            .set("code", code.to_string())
            .set_string("message", message);
        Self::answer(id, Err(&error.put("data", data).finish()))
    }

    /// A response with this result, or this error object.
    pub fn answer(id: &str, outcome: Result<&str, &str>) -> Self {
        let (key, outcome) =
            outcome.map_or_else(|error| ("error", error), |result| ("result", result));
        let start = r#"{"jsonrpc":"2.0","id":"#;
        Self::index([start, id, ",\"", key, "\":", outcome, "}"].concat())
    }

    pub fn kind(&self) -> FrameKind {
        match (&self.fields().method, &self.fields().id) {
            (Some(_), Some(_)) => FrameKind::Request,
            (Some(_), None) => FrameKind::Notification,
            (None, _) => FrameKind::Response,
        }
    }

    /// The id as it was written; `null` if there is none.
    pub fn id(&self) -> Json<'_> {
        self.field(&self.fields().id).unwrap_or(Json::new("null"))
    }

    /// Empty for a response.
    pub fn method(&self) -> &str {
        self.fields().method.as_deref().unwrap_or_default()
    }

    /// An empty object if there are none.
    pub fn params(&self) -> Json<'_> {
        self.body(&self.fields().params).unwrap_or(Json::EMPTY)
    }

    /// A request's `arguments`; an empty object if there are none.
    pub fn arguments(&self) -> Json<'_> {
        let arguments = self.params().get("arguments");
        (arguments.filter(|arguments| !arguments.is_null())).unwrap_or(Json::EMPTY)
    }

    pub fn result(&self) -> Option<Json<'_>> {
        self.body(&self.fields().result)
    }

    pub fn error(&self) -> Option<Json<'_>> {
        self.field(&self.fields().error)
    }

    pub fn error_code(&self) -> Option<i64> {
        self.error()?.get("code")?.text().parse().ok()
    }

    /// A response's result or error.
    pub fn outcome(&self) -> Json<'_> {
        self.result().or(self.error()).unwrap_or(Json::EMPTY)
    }

    pub fn text(&self) -> &str {
        &self.parts.text
    }

    /// The bytes keep the frame's memory charge until they have been written.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// The text on one line. JSON can hold a raw line break only as white space.
    pub fn line(&self) -> Cow<'_, str> {
        match memchr::memchr2(b'\n', b'\r', self.text().as_bytes()) {
            Some(_) => self.text().replace(['\n', '\r'], " ").into(),
            None => self.text().into(),
        }
    }

    pub fn on_one_line(self) -> Self {
        match self.line() {
            Cow::Owned(line) => self.remade(line, self.fields().clone()),
            Cow::Borrowed(_) => self,
        }
    }

    /// For a frame that was made from a part of `source`.
    pub(crate) fn charged_as(self, source: &Self) -> Self {
        Self {
            charge: source.charge.clone(),
            ..self
        }
    }

    pub fn is_charged(&self) -> bool {
        self.charge.is_some()
    }

    pub fn charged(self, charge: Option<impl MemoryCharge>) -> Self {
        let charge = shared(charge);
        Self { charge, ..self }
    }

    /// The frame without its memory charge, for storing where some other bound applies.
    pub fn uncharged(&self) -> Self {
        Self {
            parts: self.parts.clone(),
            charge: None,
        }
    }

    pub fn with_id(&self, id: &str) -> Self {
        let outline = self.parts.outline.get().cloned().unwrap_or_default();
        self.with("id", &self.fields().id, id).outlined(outline)
    }

    /// Like [`Self::with_id`], but with no copy if nobody else holds the frame.
    pub fn into_id(mut self, id: &str) -> Self {
        if self.id().text() == id {
            return self;
        }
        let old = self.fields().id.clone();
        let Some((old, Parts { text, fields, .. })) = old.zip(Arc::get_mut(&mut self.parts)) else {
            return self.with_id(id);
        };
        text.reserve_exact(id.len().saturating_sub(old.len()));
        text.replace_range(old.clone(), id);
        fields.resize(&old, id.len());
        self
    }

    /// This request under another id and with its params edited, copied only once.
    pub fn reissued(&self, id: &str, params: Edit<'_>) -> Self {
        let mut fields = self.fields().clone();
        let (Some(id_span), Some(params_span)) = (&mut fields.id, &mut fields.params) else {
            return self.with_params(&params.finish()).with_id(id);
        };
        let mut text = String::with_capacity(self.text().len() + id.len() + params.growth());
        let mut splices = [(id_span, None), (params_span, Some(params))];
        splices.sort_by_key(|(span, _)| span.start);
        let mut copied = 0;
        for (span, edit) in splices {
            text.push_str(&self.text()[copied..span.start]);
            (copied, span.start) = (span.end, text.len());
            match edit {
                Some(edit) => edit.push_to(&mut text),
                None => text.push_str(id),
            }
            span.end = text.len();
        }
        self.remade(text + &self.text()[copied..], fields)
    }

    pub fn with_params(&self, params: &str) -> Self {
        self.with("params", &self.fields().params, params)
    }

    /// This response with another result, or with another error if it is an error response.
    pub fn with_outcome(&self, outcome: &str) -> Self {
        match self.fields() {
            Fields {
                error: None,
                result,
                ..
            } => self.with("result", result, outcome),
            Fields { error, .. } => self.with("error", error, outcome),
        }
    }

    /// Replacing a field shifts the spans of the later fields, so nothing is parsed again.
    fn with(&self, key: &str, old: &Option<Range<usize>>, value: &str) -> Self {
        let value = value.trim_ascii();
        let Some(old) = old else {
            let text = self.json().edit().set(key, value).finish();
            let fields = Fields::of(Json::new(&text));
            return self.remade(text, fields);
        };
        let text = [&self.text()[..old.start], value, &self.text()[old.end..]].concat();
        let mut fields = self.fields().clone();
        fields.resize(old, value.len());
        self.remade(text, fields)
    }

    /// `text` has been scanned, which gave the outline of the envelope.
    pub(super) fn scanned(text: String, envelope: Outline<'_>) -> Self {
        let fields = Fields::of(Json::new(&text).outlined(envelope));
        let body = (envelope.find(&text, "params")).or_else(|| envelope.find(&text, "result"));
        let body = body.map_or(Outline::NONE, |(_, body)| body);
        Self::new(text, fields).outlined(body.0.to_vec())
    }

    fn outlined(self, body: Vec<Mark>) -> Self {
        if !body.is_empty() {
            self.parts.outline.get_or_init(|| body);
        }
        self
    }

    fn index(text: String) -> Self {
        let fields = Fields::of(Json::new(&text));
        Self::new(text, fields)
    }

    /// A frame is charged for its length, so it may not keep a buffer that is much longer. The text
    /// is copied, since an allocator may ignore `shrink_to_fit`.
    fn new(mut text: String, fields: Fields) -> Self {
        if text.capacity() - text.len() > SPARE_CAPACITY + text.len() / 8 {
            text = text.as_str().to_owned();
        }
        let outline = OnceLock::new();
        Self {
            parts: Arc::new(Parts {
                text,
                fields,
                outline,
            }),
            charge: None,
        }
    }

    fn remade(&self, text: String, fields: Fields) -> Self {
        Self {
            charge: self.charge.clone(),
            ..Self::new(text, fields)
        }
    }

    fn fields(&self) -> &Fields {
        &self.parts.fields
    }

    fn json(&self) -> Json<'_> {
        Json::new(self.text())
    }

    fn field(&self, span: &Option<Range<usize>>) -> Option<Json<'_>> {
        span.clone().map(|span| self.json().slice(span))
    }

    /// A frame keeps one outline, so a response that has both params and a result gets no outline.
    fn body(&self, span: &Option<Range<usize>>) -> Option<Json<'_>> {
        let (body, fields) = (self.field(span)?, self.fields());
        if fields.params.is_some() && fields.result.is_some() {
            return Some(body);
        }
        Some(body.outlined(Outline(self.parts.outline.get_or_init(|| body.marks()))))
    }
}

impl AsRef<[u8]> for Frame {
    fn as_ref(&self) -> &[u8] {
        self.text().as_bytes()
    }
}

impl Fields {
    fn of(envelope: Json<'_>) -> Self {
        let mut fields = Self::default();
        for member in envelope.member_spans() {
            match member.name.as_ref() {
                "method" => {
                    fields.method = envelope.slice(member.value).as_str().map(Cow::into_owned)
                }
                "id" => fields.id = Some(member.value),
                "params" => fields.params = Some(member.value),
                "result" => fields.result = Some(member.value),
                "error" => fields.error = Some(member.value),
                _ => {}
            }
        }
        fields
    }

    /// Updates the spans after the value at `old` has changed length.
    fn resize(&mut self, old: &Range<usize>, length: usize) {
        let spans = [
            &mut self.id,
            &mut self.params,
            &mut self.result,
            &mut self.error,
        ];
        for span in spans.into_iter().flatten() {
            for at in [&mut span.start, &mut span.end] {
                if *at >= old.end {
                    *at = *at - old.len() + length;
                }
            }
        }
    }
}

pub(super) fn shared(charge: Option<impl MemoryCharge>) -> Option<Arc<dyn MemoryCharge>> {
    Some(Arc::new(charge.filter(|charge| !charge.is_empty())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_frame_takes_little_more_memory_than_its_length_however_it_was_made() {
        let large = format!("{{\"text\":\n\"{}\"\n}}", "a".repeat(1 << 20));
        let request = Frame::request("1", "tools/call", &large);
        let frames = [
            Frame::success("1", &large),
            Frame::failure("1", -1, "failed", Some(&large)),
            Frame::listing("1", "tools", &[&large, &large]),
            Frame::success("1", &large).on_one_line(),
            Frame::success("1", &large).into_id("\"longer\""),
            request.reissued("2", request.params().edit().set("text", large.as_str())),
            request.with_params("{}"),
        ];
        for (number, frame) in frames.iter().enumerate() {
            let (length, capacity) = (frame.text().len(), frame.parts.text.capacity());
            assert!(capacity < length + 100, "{number}: {capacity} for {length}");
        }
    }
}
