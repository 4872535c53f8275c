//! Traces, sent over OTLP. Ending a span only puts it in a bounded queue, which a thread of its own
//! empties, so no call ever waits for the collector.

mod collector;
mod exporter;
mod origin;
mod spans;

use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::collector::Collector;
use self::exporter::Exporter;
pub(crate) use self::origin::Origin;
pub(crate) use self::spans::{CallSpan, Ending, RequestSpan};
use super::Metrics;
use crate::config::Telemetry;
use crate::net::TlsError;

/// How long a collector may hold up the exit.
const LAST_CHANCE: Duration = Duration::from_secs(1);

pub(crate) struct Traces {
    config: Telemetry,
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    runtime: Handle,
    finishing: CancellationToken,
}

impl Traces {
    /// Reuses `old` if it has the same settings.
    pub(crate) fn new(
        config: &Telemetry,
        metrics: &Metrics,
        old: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, TlsError> {
        if let Some(old) = old.filter(|old| old.config == *config) {
            return Ok(old.clone());
        }
        let runtime = Handle::current();
        let finishing = CancellationToken::new();
        let collector = Collector::new(config, metrics, finishing.clone())?;
        let resource = Resource::builder()
            .with_service_name(config.service.clone())
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let new_traces = Sampler::TraceIdRatioBased(config.sample);
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_sampler(Sampler::ParentBased(Box::new(new_traces)))
            .with_batch_exporter(Exporter::new(collector, runtime.clone()))
            .build();
        Ok(Arc::new(Self {
            config: config.clone(),
            tracer: provider.tracer("toolward"),
            provider,
            runtime,
            finishing,
        }))
    }

    pub(crate) fn request(&self, origin: &Origin, arrived: Instant) -> Box<RequestSpan> {
        Box::new(RequestSpan::start(&self.tracer, origin, arrived))
    }

    /// Sends the queued spans, and accepts no more.
    pub(crate) fn finish(&self) -> JoinHandle<()> {
        self.finishing.cancel();
        let provider = self.provider.clone();
        self.runtime
            .spawn_blocking(move || drop(provider.shutdown_with_timeout(LAST_CHANCE)))
    }
}

/// The provider's own drop would wait for the collector, on the thread of whichever request was the
/// last to use these settings.
impl Drop for Traces {
    fn drop(&mut self) {
        drop(self.finish());
    }
}
