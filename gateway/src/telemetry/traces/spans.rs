//! The spans of a request, after OpenTelemetry's semantic conventions for MCP.
//!
//! A collector has more readers than the audit log. So a span holds no arguments, no results and no
//! error messages, and its name has no text that a caller made up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use http::{HeaderMap, HeaderValue};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Link, SpanBuilder, SpanKind, SpanRef, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;
use toolward_policy::Kind;
use toolward_protocol::{Fault, Frame, Json, Refusal, quote};

use super::Origin;
use super::origin::{PARENT, STATE};
use crate::audit::Record;
use crate::config::{Transport, Upstream};
use crate::store::Keyring;
use crate::telemetry::metrics::method_label;
use crate::text::scrub_within;

const LONGEST_TEXT: usize = 256;

/// The gateway as a server: from a request's arrival to its answer.
pub(crate) struct RequestSpan {
    tracer: SdkTracer,
    context: Context,
}

/// The gateway as a client: a call at an upstream, with any retries, questions and polls.
pub(crate) struct CallSpan {
    context: Context,
    sent: AtomicBool,
}

#[derive(Clone, Copy)]
pub(crate) enum Ending<'a> {
    Reply(&'a Frame),
    /// A stream was opened, and will have no reply.
    Stream,
    Cancelled,
}

impl RequestSpan {
    pub(super) fn start(tracer: &SdkTracer, origin: &Origin, arrived: Instant) -> Self {
        let parent = origin.parent.clone().map_or_else(Context::new, |parent| {
            Context::new().with_remote_span_context(parent)
        });
        let links = origin.link.iter().cloned().map(Link::with_context);
        let span = SpanBuilder::from_name("request")
            .with_kind(SpanKind::Server)
            .with_start_time(SystemTime::now() - arrived.elapsed())
            .with_links(links.collect())
            .start_with_context(tracer, &parent);
        Self {
            tracer: tracer.clone(),
            context: parent.with_span(span),
        }
    }

    pub(crate) fn trace_id(&self) -> String {
        self.context.span().span_context().trace_id().to_string()
    }

    /// `record` is the request's audit record, once the requested name has been resolved.
    pub(crate) fn call(&self, record: &Record, upstream: &Upstream) -> Arc<CallSpan> {
        let span = SpanBuilder::from_name("call")
            .with_kind(SpanKind::Client)
            .start_with_context(&self.tracer, &self.context);
        let context = self.context.with_span(span);
        if context.span().is_recording() {
            describe_operation(&context.span(), record);
            describe_upstream(&context.span(), upstream);
        }
        Arc::new(CallSpan {
            context,
            sent: AtomicBool::new(false),
        })
    }

    /// `id` is JSON text. `version` is the protocol version, if the request got far enough
    /// to have one.
    pub(crate) fn end(
        &self,
        record: &Record,
        id: &str,
        version: Option<&'static str>,
        ending: Ending<'_>,
        keyring: &Keyring,
    ) {
        let span = self.context.span();
        if !span.is_recording() {
            return;
        }
        describe_operation(&span, record);
        describe_transport(&span, record.ip.is_some());
        let id = Some(Json::new(id)).filter(|id| !id.is_null());
        let id = id.map(|id| clean(&id.as_str().unwrap_or(id.text().into())));
        let texts = [
            ("jsonrpc.request.id", id),
            ("mcp.protocol.version", version.map(str::to_owned)),
            ("mcp.session.id", record.session_digest(keyring)),
            ("client.address", record.ip.map(|ip| ip.to_string())),
            ("toolward.request.id", Some(record.request_id.clone())),
            ("toolward.decision", Some(record.decision.as_str().into())),
            ("toolward.rule", record.rule.as_deref().map(str::to_owned)),
            ("toolward.category", record.category.map(str::to_owned)),
        ];
        span.set_attributes(
            (texts.into_iter()).filter_map(|(key, text)| Some(KeyValue::new(key, text?))),
        );
        end(&span, ending);
    }
}

impl CallSpan {
    /// Makes this span the parent of whatever the upstream does for `request`.
    pub(crate) fn stamp(
        &self,
        request: &Frame,
        headers: &mut HeaderMap,
        version: &'static str,
    ) -> Frame {
        // Only the call's first request sets these attributes: later requests just follow it up.
        let span = self.context.span();
        if span.is_recording() && !self.sent.swap(true, Ordering::Relaxed) {
            span.set_attributes([
                KeyValue::new("jsonrpc.request.id", request.id().text().to_owned()),
                KeyValue::new("mcp.protocol.version", version),
            ]);
        }
        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.context, &mut fields);
        let params = request.params();
        let mut meta = params.object("_meta").edit();
        for name in [PARENT, STATE] {
            let value = fields.get(name).filter(|value| !value.is_empty());
            meta = meta.put(name, value.map(|value| quote(value)));
            if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
                headers.insert(name, value);
            }
        }
        request.with_params(&params.edit().set("_meta", meta.finish()).finish())
    }

    pub(crate) fn end(&self, outcome: &Result<Frame, Refusal>) {
        let span = self.context.span();
        match outcome {
            _ if !span.is_recording() => {}
            Ok(reply) => end(&span, Ending::Reply(reply)),
            Err(refusal) => {
                fail(&span, failure(refusal).to_owned());
                span.end();
            }
        }
    }
}

impl Drop for CallSpan {
    fn drop(&mut self) {
        if self.context.span().is_recording() {
            end(&self.context.span(), Ending::Cancelled);
        }
    }
}

fn describe_operation(span: &SpanRef<'_>, record: &Record) {
    let Some(method) = record.method.as_deref().map(method_label) else {
        return;
    };
    let mut name = method.to_owned();
    span.set_attribute(KeyValue::new("mcp.method.name", name.clone()));
    if method == "tools/call" {
        span.set_attribute(KeyValue::new("gen_ai.operation.name", "execute_tool"));
    }
    if let Some(upstream) = &record.upstream {
        span.set_attribute(KeyValue::new("toolward.upstream", upstream.clone()));
    }
    if let Some((kind, target)) = &record.target {
        let (key, names_the_span) = match kind {
            Kind::Tool => ("gen_ai.tool.name", true),
            Kind::Prompt => ("gen_ai.prompt.name", true),
            _ => ("mcp.resource.uri", false),
        };
        let target = clean(target);
        if names_the_span && record.upstream.is_some() {
            name = format!("{method} {target}");
        }
        span.set_attribute(KeyValue::new(key, target));
    }
    span.update_name(name);
}

fn describe_upstream(span: &SpanRef<'_>, upstream: &Upstream) {
    let Transport::Http(http) = &upstream.transport else {
        return describe_transport(span, false);
    };
    describe_transport(span, true);
    if let [url] = &http.urls[..]
        && let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default())
    {
        span.set_attributes([
            KeyValue::new("server.address", host.trim_matches(['[', ']']).to_owned()),
            KeyValue::new("server.port", i64::from(port)),
        ]);
    }
}

fn describe_transport(span: &SpanRef<'_>, over_http: bool) {
    let transport = if over_http { "tcp" } else { "pipe" };
    span.set_attribute(KeyValue::new("network.transport", transport));
    if over_http {
        span.set_attribute(KeyValue::new("network.protocol.name", "http"));
    }
}

fn end(span: &SpanRef<'_>, ending: Ending<'_>) {
    match ending {
        Ending::Reply(reply) => {
            if let Some(code) = reply.error_code() {
                span.set_attribute(KeyValue::new("rpc.response.status_code", code.to_string()));
                fail(span, code.to_string());
            } else if reply.outcome().get("isError").is_some_and(Json::is_true) {
                fail(span, "tool_error".to_owned());
            }
        }
        Ending::Cancelled => fail(span, "cancelled".to_owned()),
        Ending::Stream => {}
    }
    span.end();
}

fn fail(span: &SpanRef<'_>, kind: String) {
    span.set_attribute(KeyValue::new("error.type", kind));
    span.set_status(Status::error(""));
}

/// Why a call has no reply.
fn failure(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::Unavailable { fault, .. } => match fault {
            Fault::NotSent => "not_sent",
            Fault::TimedOut => "timeout",
            Fault::BadAnswer | Fault::Unusable => "bad_answer",
            _ => "outcome_unknown",
        },
        Refusal::Status(status) if status.sent() == toolward_protocol::Sent::No => "not_sent",
        Refusal::Status(_) => "outcome_unknown",
        _ => "_OTHER",
    }
}

fn clean(text: &str) -> String {
    scrub_within(text, LONGEST_TEXT).into_owned()
}
