//! The Prometheus metrics. A label's value comes from the config or the catalog, never from a caller.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::RwLock;
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};
use toolward_policy::{Kind, Phase};
use toolward_protocol::Method;

use crate::audit::{CheckOutcome, CheckRecord, Decision, Record};

/// An upstream could invent tools without end; names past these bounds are counted as `other`.
const MOST_TOOLS: usize = 10_000;
const LONGEST_TOOL: usize = 128;
const OTHER: &str = "other";

const SECONDS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0, 300.0,
];
const BYTES: &[f64] = &[
    256.0, 1024.0, 4096.0, 16384.0, 65536.0, 262144.0, 1048576.0, 4194304.0, 16777216.0,
];

/// The requests that an upstream may send to a client. They are recorded as requests too.
const QUESTIONS: [&str; 3] = ["elicitation/create", "sampling/createMessage", "roots/list"];

pub(crate) struct Metrics {
    registry: Registry,
    tools: RwLock<HashSet<String>>,
    requests: IntCounterVec,
    request_duration: HistogramVec,
    upstream_duration: HistogramVec,
    result_bytes: HistogramVec,
    errors: IntCounterVec,
    truncations: IntCounterVec,
    repeated_calls: IntCounterVec,
    redactions: IntCounterVec,
    limit_hits: IntCounterVec,
    shadow_hits: IntCounterVec,
    confirmations: IntCounterVec,
    checks: IntCounterVec,
    check_duration: HistogramVec,
    reloads: IntCounterVec,
    reload_failing: IntGauge,
    sign_ins: IntCounterVec,
    account_events: IntCounterVec,
    upstream_up: IntGaugeVec,
    drifted_tools: IntGaugeVec,
    children: IntGaugeVec,
    child_evictions: IntCounterVec,
    refused_connections: IntCounterVec,
    streams: IntGauge,
    sessions: IntGauge,
    approvals_waiting: IntGauge,
    store_failures: IntCounter,
    audit_failures: IntCounter,
    trace_failures: IntCounter,
}

/// Adds one to a gauge until this guard is dropped.
pub(crate) struct Open(IntGauge);

impl Open {
    fn new(gauge: IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("toolward");
        let counter = |name, help| register(&registry, IntCounter::with_opts(opts(name, help)));
        let gauge = |name, help| register(&registry, IntGauge::with_opts(opts(name, help)));
        let counters = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(opts(name, help), labels))
        };
        let gauges =
            |name, help| register(&registry, IntGaugeVec::new(opts(name, help), &["upstream"]));
        let histograms = |name, help, buckets: &[f64]| {
            let opts = HistogramOpts::from(opts(name, help)).buckets(buckets.to_vec());
            register(
                &registry,
                HistogramVec::new(opts, &["upstream", "method", "tool"]),
            )
        };
        let build =
            opts("build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build)).set(1);
        let metrics = Self {
            tools: RwLock::default(),
            requests: counters(
                "requests_total",
                "Requests answered.",
                &["upstream", "method", "tool", "decision"],
            ),
            request_duration: histograms(
                "request_duration_seconds",
                "Time from a request to its answer.",
                SECONDS,
            ),
            upstream_duration: histograms(
                "upstream_duration_seconds",
                "Time spent waiting for the upstream.",
                SECONDS,
            ),
            result_bytes: histograms("result_bytes", "Size of results.", BYTES),
            errors: counters(
                "errors_total",
                "Requests refused or failed.",
                &["upstream", "tool", "category"],
            ),
            truncations: counters(
                "truncations_total",
                "Results cut to max_result.",
                &["upstream", "tool"],
            ),
            repeated_calls: counters(
                "repeated_calls_total",
                "Repeats answered with the first result.",
                &["upstream", "tool"],
            ),
            redactions: counters(
                "redactions_total",
                "Values that redact entries found in traffic.",
                &["kind"],
            ),
            limit_hits: counters(
                "limit_hits_total",
                "Requests refused by a limit.",
                &["limit"],
            ),
            shadow_hits: counters(
                "shadow_hits_total",
                "Requests that a shadow rule or check would have decided otherwise.",
                &["rule"],
            ),
            confirmations: counters(
                "confirmations_total",
                "Calls that a user was asked to confirm, and the answers.",
                &["upstream", "event"],
            ),
            checks: counters(
                "checks_total",
                "What the services of the policy's checks said.",
                &["check", "phase", "outcome"],
            ),
            check_duration: register(
                &registry,
                HistogramVec::new(
                    HistogramOpts::from(opts(
                        "check_duration_seconds",
                        "Time spent waiting for a check's service.",
                    ))
                    .buckets(SECONDS.to_vec()),
                    &["check"],
                ),
            ),
            reloads: counters(
                "reloads_total",
                "Reloads of the config and policy.",
                &["result"],
            ),
            reload_failing: gauge(
                "reload_failing",
                "Whether the latest reload was refused, so that the files differ from what is served.",
            ),
            sign_ins: counters(
                "sign_ins_total",
                "Sign-ins in a browser and token requests, under auth.sign_in.",
                &["step", "result"],
            ),
            account_events: counters(
                "account_events_total",
                "What has happened to users' own accounts at upstreams.",
                &["upstream", "event"],
            ),
            upstream_up: gauges("upstream_up", "Whether the upstream answers."),
            drifted_tools: gauges(
                "drifted_tools",
                "Definitions withheld because they differ from their pins.",
            ),
            children: gauges("open_children", "Child processes running."),
            child_evictions: counters(
                "child_evictions_total",
                "Clients' children that were stopped to make room for another.",
                &["upstream"],
            ),
            refused_connections: counters(
                "sandbox_refused_connections_total",
                "Connections that a confined child was refused.",
                &["upstream"],
            ),
            streams: gauge("open_streams", "Event streams open to clients."),
            sessions: gauge("open_sessions", "Client sessions in the store."),
            approvals_waiting: gauge(
                "approvals_waiting",
                "Requests for approval that nobody has decided.",
            ),
            store_failures: counter(
                "store_failures_total",
                "Operations on the store that failed.",
            ),
            audit_failures: counter(
                "audit_failures_total",
                "Attempts to write the audit log that failed.",
            ),
            trace_failures: counter(
                "trace_failures_total",
                "Batches of spans that the collector did not take.",
            ),
            registry,
        };
        // An alert on the first failure needs the series to exist before it.
        for applied in [true, false] {
            metrics.reloads(applied);
        }
        for step in ["browser", "token"] {
            metrics.sign_ins.with_label_values(&[step, "error"]);
        }
        metrics
    }
}

impl Metrics {
    /// Updates the metrics from a finished request's audit record.
    pub(crate) fn request(&self, record: &Record) {
        let labels @ [upstream, method, tool] = self.labels(record);
        self.requests
            .with_label_values(&[upstream, method, tool, record.decision.as_str()])
            .inc();
        self.request_duration
            .with_label_values(&labels)
            .observe(record.duration.as_secs_f64());
        if let Some(duration) = record.upstream_duration {
            self.upstream_duration
                .with_label_values(&labels)
                .observe(duration.as_secs_f64());
        }
        if let Some(bytes) = record.result_bytes {
            self.result_bytes
                .with_label_values(&labels)
                .observe(bytes as f64);
        }
        if let Some(category) = record
            .category
            .or(record.failed.then_some("UPSTREAM_ERROR"))
        {
            self.errors
                .with_label_values(&[upstream, tool, category])
                .inc();
        }
        if record.truncated {
            self.truncations.with_label_values(&[upstream, tool]).inc();
        }
        if record.idempotent_replay {
            self.repeated_calls
                .with_label_values(&[upstream, tool])
                .inc();
        }
        if let (Decision::Limited, Some(limit)) = (record.decision, &record.rule) {
            self.limit_hits.with_label_values(&[limit]).inc();
        }
        self.findings(record);
    }

    pub(crate) fn confirmation(&self, upstream: &str, event: &'static str) {
        self.confirmations
            .with_label_values(&[upstream, event])
            .inc();
    }

    pub(crate) fn check(&self, check: &CheckRecord, took: Duration) {
        let labels = [&*check.name, check.phase.as_str(), check.outcome.as_str()];
        self.checks.with_label_values(&labels).inc();
        (self.check_duration.with_label_values(&[&*check.name])).observe(took.as_secs_f64());
    }

    /// An alert on the first failure needs the series to exist before it.
    pub(crate) fn expect_check_errors(&self, check: &str) {
        for phase in [Phase::Arguments, Phase::Results] {
            self.checks
                .with_label_values(&[check, phase.as_str(), CheckOutcome::Error.as_str()]);
        }
    }

    /// Counts what `redact` and the shadow entries found.
    pub(crate) fn findings(&self, record: &Record) {
        for rule in &record.shadow {
            self.shadow_hits.with_label_values(&[rule]).inc();
        }
        for (kind, count) in &record.redactions {
            self.redactions.with_label_values(&[kind]).inc_by(*count);
        }
    }

    pub(crate) fn reload(&self, applied: bool) {
        self.reload_failing.set((!applied).into());
        self.reloads(applied).inc();
    }

    pub(crate) fn sign_in(&self, step: &'static str, result: &'static str) {
        self.sign_ins.with_label_values(&[step, result]).inc();
    }

    pub(crate) fn account_event(&self, upstream: &str, event: &str) {
        self.account_events
            .with_label_values(&[upstream, event])
            .inc();
    }

    /// An alert on the first failure needs the series to exist before it.
    pub(crate) fn expect_account_events(&self, upstream: &str) {
        self.account_events
            .with_label_values(&[upstream, "refresh_failed"]);
    }

    pub(crate) fn upstream_up(&self, upstream: &str, up: bool) {
        self.upstream_up
            .with_label_values(&[upstream])
            .set(up.into());
    }

    pub(crate) fn drifted_tools(&self, upstream: &str, count: usize) {
        self.drifted_tools
            .with_label_values(&[upstream])
            .set(count as i64);
    }

    /// Drops the series of an upstream that has left the config, so that it doesn't look down.
    pub(crate) fn forget_upstream(&self, upstream: &str) {
        for gauges in [&self.upstream_up, &self.drifted_tools] {
            // The gauge may never have been set for this upstream.
            let _ = gauges.remove_label_values(&[upstream]);
        }
        // Only a confined upstream has this counter.
        let _ = self.refused_connections.remove_label_values(&[upstream]);
    }

    pub(crate) fn child(&self, upstream: &str) -> Open {
        Open::new(self.children.with_label_values(&[upstream]))
    }

    pub(crate) fn child_evictions(&self, upstream: &str) -> IntCounter {
        self.child_evictions.with_label_values(&[upstream])
    }

    pub(crate) fn refused_connections(&self, upstream: &str) -> IntCounter {
        self.refused_connections.with_label_values(&[upstream])
    }

    pub(crate) fn stream(&self) -> Open {
        Open::new(self.streams.clone())
    }

    /// Sets the gauges whose values are counted in the store, not in this process.
    pub(crate) fn stored(&self, sessions: usize, approvals_waiting: usize) {
        self.sessions.set(sessions as i64);
        self.approvals_waiting.set(approvals_waiting as i64);
    }

    pub(crate) fn store_failures(&self) -> IntCounter {
        self.store_failures.clone()
    }

    pub(crate) fn audit_failures(&self) -> IntCounter {
        self.audit_failures.clone()
    }

    pub(super) fn trace_failures(&self) -> IntCounter {
        self.trace_failures.clone()
    }

    /// All metrics, in Prometheus's text format.
    pub(crate) fn render(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap_or_default()
    }

    fn reloads(&self, applied: bool) -> IntCounter {
        self.reloads
            .with_label_values(&[if applied { "ok" } else { "error" }])
    }

    fn labels<'a>(&self, record: &'a Record) -> [&'a str; 3] {
        let method = record.method.as_deref().map_or("", method_label);
        let tool = match (&record.upstream, &record.target) {
            (Some(_), Some((Kind::Tool, name))) if !record.unlisted => self.tool_label(name),
            _ => "",
        };
        [record.upstream.as_deref().unwrap_or_default(), method, tool]
    }

    fn tool_label<'a>(&self, name: &'a str) -> &'a str {
        if self.tools.read().contains(name) {
            return name;
        }
        let mut tools = self.tools.write();
        if tools.len() >= MOST_TOOLS || name.len() > LONGEST_TOOL {
            return OTHER;
        }
        tools.insert(name.to_owned());
        name
    }
}

pub(super) fn method_label(method: &str) -> &str {
    if Method::known(method).is_some() || QUESTIONS.contains(&method) {
        method
    } else {
        OTHER
    }
}

#[expect(
    clippy::expect_used,
    reason = "names and labels are constants, so any start proves them"
)]
fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> M {
    let metric = metric.expect("a valid metric");
    registry
        .register(Box::new(metric.clone()))
        .expect("a name used once");
    metric
}
