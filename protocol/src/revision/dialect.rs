//! One client's revision and capabilities, and how the gateway introduces itself to that client.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use super::capabilities::passable;
use super::{
    CAPABILITIES_KEY, Features, IMPLEMENTATION, LOG_LEVEL_KEY, Level, ListKind, Logs, Method,
    Profile, Revision, VERSION_KEY, headers,
};
use crate::wire::{Flaw, Frame, Json, Refusal, array, object, quote};

/// A dialect is stored with its session, so these fields are part of the stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dialect {
    pub(super) revision: Revision,
    pub(super) capabilities: Arc<str>,
    pub logs: Logs,
}

/// The dialect of a hand-typed request with no session and no version: the newest revision that has
/// a handshake, so that no content or log message is withheld.
impl Default for Dialect {
    fn default() -> Self {
        Self {
            revision: Revision::LEGACY,
            capabilities: "{}".into(),
            logs: Logs::Unsaid,
        }
    }
}

impl Dialect {
    /// The dialect of one request. `agreed` is the session's dialect, if there is a session;
    /// `headers` are given on Streamable HTTP.
    pub fn of(
        frame: &Frame,
        headers: Option<&HeaderMap>,
        agreed: Option<&Self>,
    ) -> Result<Self, Refusal> {
        let meta = frame.params().object("_meta");
        let in_body = meta.string(VERSION_KEY);
        let in_header = headers.and_then(headers::version);
        if let (Some(body), Some(header)) = (&in_body, &in_header)
            && body != header
        {
            return Err(Refusal::HeaderMismatch(
                "MCP-Protocol-Version differs from the body".into(),
            ));
        }
        if in_body.is_none()
            && Self::opens_session(frame)
            && frame.params().get("protocolVersion").is_some()
        {
            return Ok(Self::negotiate(frame.params()));
        }
        let named = in_body
            .as_deref()
            .or(in_header.as_deref())
            .map(supported)
            .transpose()?;
        let Some(revision) = named.filter(|revision| revision.is_modern()) else {
            let unagreed = || Self {
                revision: named.unwrap_or(Revision::LEGACY),
                ..Self::default()
            };
            return Ok(agreed.cloned().unwrap_or_else(unagreed));
        };

        if in_body.is_none() {
            return Err(Refusal::MissingMeta(VERSION_KEY));
        }
        let capabilities = meta.get(CAPABILITIES_KEY).filter(|value| value.is_object());
        let capabilities = capabilities.ok_or(Refusal::MissingMeta(CAPABILITIES_KEY))?;
        if let Some(headers) = headers {
            headers::check_standard(frame, headers)?;
        }
        Ok(Self {
            revision,
            capabilities: passable(capabilities),
            logs: meta
                .get(LOG_LEVEL_KEY)
                .and_then(Level::read)
                .map_or(Logs::None, Logs::From),
        })
    }

    /// A client that asks for a version the gateway lacks is offered the newest that has
    /// `initialize`.
    fn negotiate(params: Json<'_>) -> Self {
        let asked = params
            .string("protocolVersion")
            .and_then(|name| Revision::parse(&name));
        Self {
            revision: asked.unwrap_or(Revision::LEGACY).min(Revision::LEGACY),
            capabilities: passable(params.object("capabilities")),
            ..Self::default()
        }
    }

    /// Whether the request is a stream that stays open, and not a call that ends.
    pub fn is_listening(frame: &Frame) -> bool {
        frame.method() == "subscriptions/listen"
    }

    pub fn opens_session(frame: &Frame) -> bool {
        frame.method() == "initialize"
    }

    /// Whether `open_handshake` lets this message through without a credential.
    pub fn is_handshake(frame: &Frame) -> bool {
        matches!(
            frame.method(),
            "initialize" | "notifications/initialized" | "ping" | "server/discover"
        )
    }

    /// Whether a request's `Mcp-Session-Id` means anything.
    pub fn heeds_session(headers: &HeaderMap) -> bool {
        !headers::version(headers)
            .and_then(|name| Revision::parse(&name))
            .is_some_and(Revision::is_modern)
    }

    /// Only 2025-03-26 has batches, and it is the revision to assume when none is named.
    pub fn check_batch(headers: Option<&HeaderMap>, agreed: Option<&Self>) -> Result<(), Refusal> {
        let named = headers
            .and_then(headers::version)
            .map(|name| supported(&name))
            .transpose()?;
        match agreed.map(|agreed| agreed.revision).or(named) {
            None | Some(Revision::Mar2025) => Ok(()),
            Some(_) => Err(Flaw::Shape("only protocol version 2025-03-26 has batches").into()),
        }
    }

    pub fn version(&self) -> &'static str {
        self.revision.name()
    }

    pub fn method(&self, frame: &Frame) -> Result<Method, Refusal> {
        Method::parse(frame.method(), self.revision)
            .ok_or_else(|| self.unknown_method(frame.method()))
    }

    /// Whether asking for a list that wasn't declared is an error rather than an empty list.
    pub fn check_declared(&self, kind: ListKind, features: Features) -> Result<(), Refusal> {
        if self.revision.is_modern() && !features.lists(kind) {
            return Err(self.unknown_method(kind.method()));
        }
        Ok(())
    }

    /// Checks the `Mcp-Param-*` headers that the tool's schema asks for against the arguments.
    pub fn check_mirrored(
        &self,
        headers: &HeaderMap,
        tool: Json<'_>,
        arguments: Json<'_>,
    ) -> Result<(), Refusal> {
        if self.revision.is_modern() && headers::version(headers).is_some() {
            return headers::check_arguments(tool, arguments, headers);
        }
        Ok(())
    }

    /// The result of `initialize` or `server/discover`.
    pub fn greeting(&self, features: Features, instructions: Option<&str>) -> String {
        let greeting = if self.revision.is_modern() {
            object()
                .set(
                    "supportedVersions",
                    array(Revision::NEWEST_FIRST.map(|revision| quote(revision.name()))),
                )
                .set(
                    "_meta",
                    object()
                        .set("io.modelcontextprotocol/serverInfo", IMPLEMENTATION)
                        .finish(),
                )
        } else {
            object()
                .set_string("protocolVersion", self.revision.name())
                .set("serverInfo", IMPLEMENTATION)
        };
        let greeting = greeting.set("capabilities", features.declare(self.revision));
        greeting
            .put("instructions", instructions.map(quote))
            .finish()
    }

    /// The profile that an upstream sees for this client, given what the policy lets the
    /// upstream ask.
    pub fn profile(&self, may_ask: impl Fn(&str) -> bool) -> Profile {
        Profile::new(self.revision, &self.capabilities, may_ask)
    }

    /// Before 2026-07-28, a dropped connection alone is not a cancellation.
    pub fn cancels_by_hanging_up(&self) -> bool {
        self.revision.is_modern()
    }

    /// Whether a stream may begin with an event that has an id and no data. Older clients fail on
    /// such an event.
    pub fn reads_empty_events(&self) -> bool {
        self.revision >= Revision::Nov2025
    }

    /// Whether the client wants a notification that an upstream sent.
    pub fn wants(&self, notice: &Frame) -> bool {
        match notice.method() {
            "notifications/message" => {
                let level = notice.params().get("level").and_then(Level::read);
                self.logs.least().is_some_and(|least| level >= Some(least))
            }
            "notifications/elicitation/complete" => self.revision == Revision::Nov2025,
            _ => true,
        }
    }

    fn unknown_method(&self, method: &str) -> Refusal {
        // To a legacy client, 404 would mean that its session is gone.
        let status = if self.revision.is_modern() {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::OK
        };
        Refusal::UnknownMethod {
            method: method.chars().take(128).collect(),
            status,
        }
    }
}

fn supported(name: &str) -> Result<Revision, Refusal> {
    Revision::parse(name).ok_or_else(|| Refusal::UnsupportedVersion {
        requested: name.chars().take(64).collect(),
        supported: Revision::NEWEST_FIRST.map(Revision::name).to_vec(),
    })
}
