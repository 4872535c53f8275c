//! OTLP over HTTP, in protobuf, on the gateway's own client.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prometheus::IntCounter;
use prost::Message;
use tokio::runtime::Handle;
use url::Url;

use crate::config::{Secret, Telemetry};
use crate::net::{Client, TlsError, Trust};
use crate::telemetry::Metrics;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_REPLY: usize = 64 * 1024;

pub(super) struct Exporter {
    collector: Arc<Collector>,
    resource: ResourceAttributesWithSchema,
    /// The SDK's thread has no reactor, so requests are sent on this runtime.
    runtime: Handle,
    failures: IntCounter,
    failing: AtomicBool,
}

struct Collector {
    client: Client,
    url: Secret<Url>,
    headers: HeaderMap,
}

impl Exporter {
    pub(super) fn new(
        config: &Telemetry,
        metrics: &Metrics,
        runtime: Handle,
    ) -> Result<Self, TlsError> {
        let mut headers = config.headers.clone();
        let protobuf = HeaderValue::from_static("application/x-protobuf");
        headers.insert(CONTENT_TYPE, protobuf);
        let client = Client::new(Trust {
            ca: config.ca.clone(),
            certificate: None,
        })?;
        Ok(Self {
            collector: Arc::new(Collector {
                client,
                url: config.otlp.clone(),
                headers,
            }),
            resource: ResourceAttributesWithSchema::default(),
            runtime,
            failures: metrics.trace_failures(),
            failing: AtomicBool::new(false),
        })
    }

    /// Every failure is counted, but of consecutive failures only the first is logged.
    fn report(&self, error: Option<&str>) {
        match (error, self.failing.swap(error.is_some(), Ordering::Relaxed)) {
            (Some(error), false) => tracing::warn!(error, "the collector takes no traces"),
            (None, true) => tracing::info!("the collector takes traces again"),
            _ => {}
        }
        self.failures.inc_by(error.is_some().into());
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let request = ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(batch, &self.resource),
        };
        let (collector, body) = (self.collector.clone(), request.encode_to_vec().into());
        let sending = self.runtime.spawn(async move {
            let sent = tokio::time::timeout(EXPORT_TIMEOUT, collector.send(body)).await;
            sent.unwrap_or_else(|_| Err("it did not answer in time".to_owned()))
        });
        let sent = sending.await.or(Err(OTelSdkError::AlreadyShutdown))?;
        self.report(sent.as_ref().err().map(String::as_str));
        sent.map_err(OTelSdkError::InternalFailure)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}

impl Collector {
    async fn send(&self, body: Bytes) -> Result<(), String> {
        let sending = self
            .client
            .send(Method::POST, self.url.expose(), self.headers.clone(), body);
        let mut response = sending.await.map_err(|error| error.to_string())?;
        let _read_so_that_the_connection_is_kept = response.bytes(LONGEST_REPLY).await;
        if !response.status.is_success() {
            return Err(format!("it answered {}", response.status));
        }
        Ok(())
    }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").finish_non_exhaustive()
    }
}
