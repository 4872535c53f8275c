//! The trace that a request says it belongs to (W3C Trace Context).

use http::HeaderMap;
use opentelemetry::Context;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use toolward_protocol::Json;

pub(super) const PARENT: &str = "traceparent";
pub(super) const STATE: &str = "tracestate";
/// Trace Context asks that this much of `tracestate` be passed on.
const LONGEST: usize = 512;

/// The trace context in `_meta` wins over the HTTP headers, since one HTTP request may carry
/// messages of several traces.
pub(crate) struct Origin {
    pub(super) parent: Option<SpanContext>,
    /// The HTTP request's own span, where that isn't the parent.
    pub(super) link: Option<SpanContext>,
}

impl Origin {
    pub(crate) fn read(headers: &HeaderMap, meta: Json<'_>) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let transport = header(PARENT).and_then(|parent| parse(parent, header(STATE)));
        let message = meta
            .string(PARENT)
            .and_then(|parent| parse(&parent, meta.string(STATE).as_deref()));
        match message {
            Some(parent) => Self {
                link: transport.filter(|link| link.span_id() != parent.span_id()),
                parent: Some(parent),
            },
            None => Self {
                parent: transport,
                link: None,
            },
        }
    }

    pub(crate) fn trace_id(&self) -> Option<String> {
        Some(self.parent.as_ref()?.trace_id().to_string())
    }
}

fn parse(parent: &str, state: Option<&str>) -> Option<SpanContext> {
    // The SDK takes ids of any length, and would pad a short id into another trace's id.
    let lengths = parent.trim().split('-').map(str::len).take(4);
    if parent.len() > LONGEST || !lengths.eq([2, 32, 16, 2]) {
        return None;
    }
    let state = state.filter(|state| state.len() <= LONGEST);
    let context =
        TraceContextPropagator::new().extract_with_context(&Context::new(), &Fields(parent, state));
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

struct Fields<'a>(&'a str, Option<&'a str>);

impl Extractor for Fields<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        match key {
            PARENT => Some(self.0),
            STATE => self.1,
            _ => None,
        }
    }

    fn keys(&self) -> Vec<&str> {
        vec![PARENT, STATE]
    }
}
