//! Requests with no signed-in caller. Anybody can send them, so they must not fill the disk: the
//! first few from each address get records, and the rest are counted in a summary.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Map;
use toolward_policy::network_of;

use super::queue::Queue;
use super::record::Members;

const SUMMARY_EVERY: Duration = Duration::from_secs(10);
/// Each address gets this many records, anew after every `RENEW_AFTER` summary periods.
const PER_ADDRESS: u32 = 20;
const RENEW_AFTER: u32 = 60;
/// All addresses together get a burst of records, and then a few more in each summary period.
const BURST: u32 = 100;
const PER_PERIOD: u32 = 2;
/// How many addresses are counted apart in one period, and how many of them a summary names.
const MOST_COUNTED: usize = 1024;
const MOST_NAMED: usize = 32;

/// An IPv4 address or an IPv6 /64, since one machine commonly has a whole /64. Stdio has none.
type Network = Option<IpAddr>;

#[derive(Default)]
pub(super) struct Strangers(Mutex<State>);

#[derive(Default)]
struct State {
    records: Allowance,
    log_lines: Allowance,
    /// The requests that got no record since the last summary: in all, and by address.
    unrecorded: u64,
    counts: HashMap<Network, u64>,
}

#[derive(Default)]
struct Allowance {
    /// An address is added only when it is granted something, so the overall limit bounds the table.
    used: HashMap<Network, u32>,
    used_of_burst: u32,
    periods: u32,
}

impl Strangers {
    /// Says whether the request gets a record. If not, it has been counted for the next summary.
    pub(super) fn record_or_count(&self, ip: Option<IpAddr>) -> bool {
        let (mut state, network) = (self.0.lock(), ip.map(network_of));
        if state.records.take(network) {
            return true;
        }
        state.unrecorded += 1;
        if state.counts.len() < MOST_COUNTED || state.counts.contains_key(&network) {
            *state.counts.entry(network).or_default() += 1;
        }
        false
    }

    pub(super) fn may_log(&self, ip: Option<IpAddr>) -> bool {
        self.0.lock().log_lines.take(ip.map(network_of))
    }

    pub(super) async fn keep_summarizing(self: Arc<Self>, queue: Arc<Queue>) {
        loop {
            tokio::time::sleep(SUMMARY_EVERY).await;
            // During an outage the counts go on rising, and take no room in the queue.
            if !queue.is_down() {
                self.summarize(&queue);
                let mut state = self.0.lock();
                state.records.end_period();
                state.log_lines.end_period();
            }
        }
    }

    /// Queues an event with the counts since the last one, if there are any.
    pub(super) fn summarize(&self, queue: &Queue) {
        let mut state = self.0.lock();
        if state.unrecorded > 0 && queue.push(state.summary()).is_ok() {
            state.unrecorded = 0;
            state.counts.clear();
        }
    }
}

impl State {
    fn summary(&self) -> Members {
        let counts = self.counts.iter();
        let mut busiest = Vec::from_iter(counts.filter_map(|(ip, count)| Some(((*ip)?, *count))));
        busiest.sort_by_key(|(ip, count)| (Reverse(*count), *ip));
        busiest.truncate(MOST_NAMED);

        let total = self.unrecorded;
        let mut detail = format!("{total} requests with no signed-in caller have no record");
        if let Some((network, count)) = busiest.first() {
            detail += &format!(", {count} of them from {}", name_of(*network));
        }
        let named = busiest.iter().map(|(ip, n)| (name_of(*ip), (*n).into()));
        let mut addresses = Map::from_iter(named);
        let others = total - busiest.iter().map(|(_, count)| count).sum::<u64>();
        if others > 0 {
            addresses.insert("other".into(), others.into());
        }
        let fields = [("count", total.into()), ("addresses", addresses.into())];
        Members::upkeep("unauthenticated_requests", Some(&detail), &fields)
    }
}

impl Allowance {
    fn take(&mut self, network: Network) -> bool {
        if self.used_of_burst >= BURST {
            return false;
        }
        let used = self.used.entry(network).or_default();
        if *used >= PER_ADDRESS {
            return false;
        }
        *used += 1;
        self.used_of_burst += 1;
        true
    }

    fn end_period(&mut self) {
        self.used_of_burst = self.used_of_burst.saturating_sub(PER_PERIOD);
        self.periods = (self.periods + 1) % RENEW_AFTER;
        if self.periods == 0 {
            self.used.clear();
        }
    }
}

fn name_of(network: IpAddr) -> String {
    match network {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("{ip}/64"),
    }
}
