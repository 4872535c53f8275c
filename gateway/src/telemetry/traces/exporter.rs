//! Takes batches of spans from the SDK, and encodes them as OTLP's protobuf.

use std::fmt;
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prost::Message;
use tokio::runtime::Handle;

use super::collector::Collector;

pub(super) struct Exporter {
    collector: Arc<Collector>,
    resource: ResourceAttributesWithSchema,
    /// The SDK's thread has no reactor, so requests are sent on this runtime.
    runtime: Handle,
}

impl Exporter {
    pub(super) fn new(collector: Collector, runtime: Handle) -> Self {
        Self {
            collector: Arc::new(collector),
            resource: ResourceAttributesWithSchema::default(),
            runtime,
        }
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let request = ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(batch, &self.resource),
        };
        let (collector, body) = (self.collector.clone(), request.encode_to_vec().into());
        let sending = (self.runtime).spawn(async move { collector.deliver(body).await });
        let sent = sending.await.or(Err(OTelSdkError::AlreadyShutdown))?;
        sent.map_err(OTelSdkError::InternalFailure)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").finish_non_exhaustive()
    }
}
