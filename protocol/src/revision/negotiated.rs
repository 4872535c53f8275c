//! Negotiating a revision with an upstream, and writing requests that are valid in that revision.

use http::{HeaderMap, HeaderValue};

use super::results::INVALID_PARAMS;
use super::{
    CAPABILITIES_KEY, CLIENT_INFO_KEY, Features, IMPLEMENTATION, LOG_LEVEL_KEY, Level, Profile,
    RELATED_TASK_KEY, Retry, Revision, VERSION_KEY, headers,
};
use crate::wire::{Frame, Json, object, same_but_for_case};

const CALLER_KEY: &str = "toolward/caller";
/// The `_meta` keys that only the gateway writes.
const RESERVED: [&str; 7] = [
    CALLER_KEY,
    "progressToken",
    VERSION_KEY,
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    LOG_LEVEL_KEY,
    RELATED_TASK_KEY,
];
const HEADER_MISMATCH: i64 = -32020;
const UNSUPPORTED_VERSION: i64 = -32022;

/// The first request to an upstream: `server/discover` or `initialize`, depending on the revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opening(pub(super) Revision);

/// The revision and capabilities that were negotiated with an upstream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Negotiated {
    pub(super) revision: Revision,
    pub features: Features,
    pub instructions: Option<String>,
}

/// What the gateway puts in a request's `_meta`, in place of whatever a client had there.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub profile: &'a Profile,
    pub log_level: Option<Level>,
    /// JSON text.
    pub progress_token: Option<&'a str>,
    /// JSON text.
    pub caller: Option<&'a str>,
}

impl Opening {
    pub fn request(self, id: &str, profile: &Profile) -> (Frame, HeaderMap) {
        if self.0.is_modern() {
            let assumed = Negotiated {
                revision: self.0,
                features: Features::default(),
                instructions: None,
            };
            let stamp = Stamp {
                profile,
                log_level: None,
                progress_token: None,
                caller: None,
            };
            let request = assumed.stamp(&Frame::request(id, "server/discover", "{}"), id, stamp);
            let headers = assumed.headers(Some(&request), None);
            return (request, headers);
        }
        let params = object()
            .set_string("protocolVersion", self.0.name())
            .set("capabilities", profile.capabilities(self.0))
            .set("clientInfo", IMPLEMENTATION);
        (
            Frame::request(id, "initialize", &params.finish()),
            HeaderMap::new(),
        )
    }

    /// The error is for the operator.
    pub fn read(self, reply: &Frame) -> Result<Negotiated, String> {
        let Some(result) = reply.result() else {
            let message = reply.outcome().string("message").unwrap_or_default();
            return Err(format!("it refused {}: {message:.200}", self.0.name()));
        };
        let revision = if self.0.is_modern() {
            let mut versions = result
                .get("supportedVersions")
                .into_iter()
                .flat_map(Json::items);
            versions
                .any(|version| version.as_str().is_some_and(|name| name == self.0.name()))
                .then_some(self.0)
        } else {
            // The SDKs also accept 2024-10-07, the draft of 2024-11-05.
            let name = result.string("protocolVersion").unwrap_or_default();
            let agreed = if name == "2024-10-07" {
                Some(Revision::Nov2024)
            } else {
                Revision::parse(&name)
            };
            agreed.filter(|revision| !revision.is_modern())
        };
        let revision = revision.ok_or_else(|| {
            format!(
                "it has no protocol version in common with {}",
                self.0.name()
            )
        })?;
        Ok(Negotiated {
            revision,
            features: Features::read(result.object("capabilities"), revision),
            instructions: result
                .string("instructions")
                .map(Into::into)
                .filter(|text: &String| !text.is_empty()),
        })
    }
}

impl Negotiated {
    pub fn version(&self) -> &'static str {
        self.revision.name()
    }

    /// The notification that completes the handshake, if the revision has a handshake.
    pub fn confirmation(&self) -> Option<Frame> {
        self.notification("notifications/initialized")
    }

    pub fn roots_changed(&self) -> Option<Frame> {
        self.notification("notifications/roots/list_changed")
    }

    /// The request that makes the upstream send log messages from `level` up, if the upstream
    /// supports `logging/setLevel`.
    pub fn set_level(&self, level: Level) -> Option<Frame> {
        let params = object().set("level", level.to_json()).finish();
        (self.features.logging && !self.revision.is_modern())
            .then(|| Frame::request("0", "logging/setLevel", &params))
    }

    /// The notification that cancels a request. `None` if closing the request's own stream
    /// cancels it.
    pub fn cancellation(&self, id: u64, has_own_stream: bool) -> Option<Frame> {
        let params = object().set("requestId", id.to_string()).finish();
        (!self.revision.is_modern() || !has_own_stream)
            .then(|| Frame::notification("notifications/cancelled", &params))
    }

    pub fn resumes_streams(&self) -> bool {
        !self.revision.is_modern()
    }

    /// Whether a reply says that the upstream rejected the request unread, because the upstream no
    /// longer speaks the negotiated revision.
    pub fn is_outdated_by(&self, reply: &Frame) -> bool {
        let names_meta = || {
            reply
                .outcome()
                .string("message")
                .is_some_and(|text| text.contains("_meta"))
        };
        match reply.error_code() {
            Some(UNSUPPORTED_VERSION) => true,
            // A server that now supports only 2026-07-28 may answer a legacy request with these.
            Some(HEADER_MISMATCH) => !self.revision.is_modern(),
            Some(INVALID_PARAMS) => !self.revision.is_modern() && names_meta(),
            _ => false,
        }
    }

    /// Whether a reply complains of headers, which the gateway wrote and the client did not.
    pub(super) fn blames_the_gateway(reply: &Frame) -> bool {
        matches!(
            reply.error_code(),
            Some(HEADER_MISMATCH | UNSUPPORTED_VERSION)
        )
    }

    /// The request as it is to be sent, under `id`.
    pub fn stamp(&self, request: &Frame, id: &str, stamp: Stamp<'_>) -> Frame {
        let params = request.params();
        let sent = params.get("_meta");
        let reserved: Vec<_> = (sent.into_iter().flat_map(Json::members).map(|(key, _)| key))
            .filter(|key| {
                RESERVED
                    .iter()
                    .any(|reserved| same_but_for_case(key, reserved))
            })
            .collect();
        let mut meta = (reserved
            .iter()
            .fold(params.object("_meta").edit(), |meta, key| meta.remove(key)))
        .put("progressToken", stamp.progress_token)
        .put(CALLER_KEY, stamp.caller);
        if self.revision.is_modern() {
            meta = meta
                .set_string(VERSION_KEY, self.revision.name())
                .set(CAPABILITIES_KEY, stamp.profile.capabilities(self.revision))
                .set(CLIENT_INFO_KEY, IMPLEMENTATION)
                .put(LOG_LEVEL_KEY, stamp.log_level.map(Level::to_json));
        }
        let meta = Some(meta.finish()).filter(|meta| meta != "{}" || sent == Some(Json::EMPTY));
        let unknown = match self.revision.is_modern() {
            true => &[][..],
            false => &Retry::KEYS,
        };
        let edit = params.edit().put("_meta", meta);
        request.reissued(id, unknown.iter().fold(edit, |edit, key| edit.remove(key)))
    }

    /// The headers for a frame, or for a GET or DELETE. `tool` is the definition of the tool called.
    pub fn headers(&self, frame: Option<&Frame>, tool: Option<Json<'_>>) -> HeaderMap {
        // Leave room for the headers that the transport adds.
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(
            headers::VERSION,
            HeaderValue::from_static(self.revision.name()),
        );
        if let Some(frame) = frame.filter(|_| self.revision.is_modern()) {
            headers::write(frame, tool, &mut headers);
        }
        headers
    }

    fn notification(&self, method: &str) -> Option<Frame> {
        (!self.revision.is_modern()).then(|| Frame::notification(method, "{}"))
    }
}
