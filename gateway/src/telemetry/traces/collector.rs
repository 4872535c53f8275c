//! Posts batches to the collector, and again where OTLP says to.
//!
//! The SDK exports one batch at a time. So while a batch waits here, later spans wait in the SDK's
//! bounded queue, and are dropped once that is full.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::config::{Secret, Telemetry};
use crate::net::{Client, TlsError, Trust, retry_after};
use crate::telemetry::Metrics;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_REPLY: usize = 64 * 1024;
const RETRIES: u32 = 3;
/// Doubled for each retry. Jitter takes up to half of it off.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A longer `Retry-After` counts as this long, so that one reply can't end tracing until a restart.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(super) struct Collector {
    client: Client,
    url: Secret<Url>,
    headers: HeaderMap,
    /// When the latest `Retry-After` runs out. It holds for the next batch too.
    throttled_until: Mutex<Instant>,
    /// Once this is cancelled, a batch that would have to wait is dropped.
    finishing: CancellationToken,
    lost: IntCounter,
    failing: AtomicBool,
}

struct Failure {
    cause: String,
    is_transient: bool,
}

impl Collector {
    pub(super) fn new(
        config: &Telemetry,
        metrics: &Metrics,
        finishing: CancellationToken,
    ) -> Result<Self, TlsError> {
        let mut headers = config.headers.clone();
        let protobuf = HeaderValue::from_static("application/x-protobuf");
        headers.insert(CONTENT_TYPE, protobuf);
        Ok(Self {
            client: Client::new(Trust {
                ca: config.ca.clone(),
                certificate: None,
            })?,
            url: config.otlp.clone(),
            headers,
            throttled_until: Mutex::new(Instant::now()),
            finishing,
            lost: metrics.trace_failures(),
            failing: AtomicBool::new(false),
        })
    }

    /// An error means that the batch is lost.
    pub(super) async fn deliver(&self, batch: Bytes) -> Result<(), String> {
        let delivered = self.post_with_retries(batch).await;
        delivered.inspect_err(|_| self.lost.inc())
    }

    async fn post_with_retries(&self, batch: Bytes) -> Result<(), String> {
        let (mut retries, mut pause) = (0, Duration::ZERO);
        loop {
            let now = Instant::now();
            let start = (now + pause).max(*self.throttled_until.lock());
            if start > now {
                let waiting = self.finishing.run_until_cancelled(sleep_until(start));
                waiting.await.ok_or("tracing has stopped")?;
            }
            let posted = timeout(EXPORT_TIMEOUT, self.post(batch.clone())).await;
            let posted = posted.unwrap_or_else(|_| {
                Err(Failure {
                    cause: self.client.no_reply(self.url.expose(), EXPORT_TIMEOUT),
                    is_transient: false,
                })
            });
            self.log(posted.as_ref().err().map(|failure| failure.cause.as_str()));
            match posted {
                Err(failure) if failure.is_transient && retries < RETRIES => {}
                posted => return posted.map_err(|failure| failure.cause),
            }
            pause = (FIRST_PAUSE * (1 << retries)).mul_f64(rand::random_range(0.5..1.0));
            retries += 1;
        }
    }

    async fn post(&self, batch: Bytes) -> Result<(), Failure> {
        let headers = self.headers.clone();
        let sending = (self.client).send(Method::POST, self.url.expose(), headers, batch);
        let mut response = sending.await.map_err(|error| Failure {
            cause: error.to_string(),
            is_transient: true,
        })?;
        // OTLP forbids a retry after any other status.
        let is_transient = matches!(response.status.as_u16(), 429 | 502..=504);
        if is_transient && let Some(asked) = retry_after(&response.headers) {
            *self.throttled_until.lock() = Instant::now() + asked.min(LONGEST_PAUSE);
        }
        let _read_so_that_the_connection_is_kept = response.bytes(LONGEST_REPLY).await;
        if response.status.is_success() {
            return Ok(());
        }
        Err(Failure {
            cause: format!("it answered {}", response.status),
            is_transient,
        })
    }

    /// Of consecutive failures, only the first is logged.
    fn log(&self, error: Option<&str>) {
        match (error, self.failing.swap(error.is_some(), Ordering::Relaxed)) {
            (Some(error), false) => tracing::warn!(error, "the collector takes no traces"),
            (None, true) => tracing::info!("the collector takes traces again"),
            _ => {}
        }
    }
}
