//! The connections that an upstream's children were refused: for the console, the metrics and the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::IntCounter;
use serde::Serialize;

use crate::config::{Endpoint, HostRule};
use crate::telemetry::Metrics;

const MOST_DESTINATIONS: usize = 20;
const WARNING_PERIOD: Duration = Duration::from_secs(60);
const MOST_WARNINGS: usize = 10;

pub(crate) struct RefusalLog {
    upstream: Arc<str>,
    counter: IntCounter,
    /// Newest first.
    latest: Mutex<VecDeque<Refused>>,
    warnings: Mutex<Warnings>,
    failures: Mutex<Warnings>,
}

/// The refusals of one destination.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Refused {
    /// `host:port`.
    pub(crate) destination: String,
    pub(crate) reason: String,
    /// The line of YAML that would allow it.
    pub(crate) allow: String,
    pub(crate) count: u64,
    /// When it was last refused.
    pub(crate) at: Timestamp,
}

/// The destinations that the log has warned of within the last period, oldest first.
#[derive(Default)]
struct Warnings(VecDeque<(Instant, Endpoint)>);

impl RefusalLog {
    pub(crate) fn new(upstream: Arc<str>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            counter: metrics.refused_connections(&upstream),
            upstream,
            latest: Mutex::default(),
            warnings: Mutex::default(),
            failures: Mutex::default(),
        })
    }

    /// Newest first.
    pub(crate) fn latest(&self) -> Vec<Refused> {
        self.latest.lock().iter().cloned().collect()
    }

    /// For a connection that was allowed. Most clients tell their users nothing of a proxy's answer.
    pub(super) fn note_failure(&self, endpoint: &Endpoint, cause: &str) {
        if self.failures.lock().admit(endpoint, Instant::now()) {
            let upstream = &*self.upstream;
            tracing::warn!(upstream, destination = %endpoint, cause, "a confined child's connection failed");
        }
    }

    pub(super) fn record(&self, endpoint: &Endpoint, reason: String, allow: String) {
        self.counter.inc();
        let destination = endpoint.to_string();
        if self.warnings.lock().admit(endpoint, Instant::now()) {
            let upstream = &*self.upstream;
            tracing::warn!(
                upstream,
                destination,
                reason,
                allow,
                "the sandbox refused a connection"
            );
        }
        let mut latest = self.latest.lock();
        let place = latest.iter().position(|old| old.destination == destination);
        let earlier = place.and_then(|place| latest.remove(place));
        latest.push_front(Refused {
            destination,
            reason,
            allow,
            count: earlier.map_or(0, |earlier| earlier.count) + 1,
            at: Timestamp::now(),
        });
        latest.truncate(MOST_DESTINATIONS);
    }
}

impl Warnings {
    /// Whether to warn of the endpoint now.
    fn admit(&mut self, endpoint: &Endpoint, now: Instant) -> bool {
        self.0
            .retain(|(at, _)| now.duration_since(*at) < WARNING_PERIOD);
        let admitted =
            self.0.len() < MOST_WARNINGS && self.0.iter().all(|(_, old)| old != endpoint);
        if admitted {
            self.0.push_back((now, endpoint.clone()));
        }
        admitted
    }
}

/// The setting with these entries, as a line of YAML.
pub(super) fn allowing_line<'a>(
    setting: &str,
    entries: impl Iterator<Item = &'a HostRule>,
) -> String {
    let entries = entries.map(HostRule::to_string).map(|entry| {
        // YAML reads nothing but a string in a dotted name that starts with a letter.
        let is_plain =
            entry.starts_with(char::is_alphabetic) && entry.contains('.') && !entry.contains(':');
        if is_plain {
            entry
        } else {
            format!("\"{entry}\"")
        }
    });
    format!("{setting}: [{}]", Vec::from_iter(entries).join(", "))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn endpoint(port: u16) -> Endpoint {
        Endpoint::new("a.test", port).unwrap()
    }

    #[test]
    fn the_latest_destinations_are_kept_newest_first_and_every_refusal_is_counted() {
        let metrics = Arc::new(Metrics::default());
        let log = RefusalLog::new("up".into(), metrics.clone());
        let series = "toolward_sandbox_refused_connections_total{upstream=\"up\"}";
        assert!(metrics.render().contains(&format!("{series} 0")));
        for port in (1..=30).chain([25]) {
            log.record(&endpoint(port), String::new(), String::new());
        }
        let latest = log.latest();
        assert_eq!(latest.len(), MOST_DESTINATIONS);
        assert_eq!((&*latest[0].destination, latest[0].count), ("a.test:25", 2));
        assert_eq!((&*latest[1].destination, latest[1].count), ("a.test:30", 1));
        assert!(metrics.render().contains(&format!("{series} 31")));
        metrics.forget_upstream("up");
        assert!(!metrics.render().contains(series));
    }

    #[test]
    fn a_child_cannot_flood_the_log() {
        let (mut warnings, now) = (Warnings::default(), Instant::now());
        assert!(warnings.admit(&endpoint(1), now));
        assert!(!warnings.admit(&endpoint(1), now));
        let more = (2..100).filter(|&port| warnings.admit(&endpoint(port), now));
        assert_eq!(more.count(), MOST_WARNINGS - 1);
        assert!(warnings.admit(&endpoint(1), now + WARNING_PERIOD));
    }

    #[test]
    fn the_suggested_line_reads_back_as_its_entries() {
        let entries = "a.test *.a.test db:5432 null no ::1 [::1]:22 10.0.0.0/8 fd00::/8";
        let line = allowing_line("network", HostRule::list(entries).iter());
        assert!(line.starts_with(r#"network: [a.test, "*.a.test", "#));
        let read: HashMap<String, Vec<String>> = serde_saphyr::from_str(&line).unwrap();
        assert_eq!(read["network"].join(" "), entries);
    }
}
