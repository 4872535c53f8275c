//! What operators watch: metrics, logs and traces.

pub(crate) mod counters;
mod logs;
mod metrics;
mod stderr;
mod traces;

pub(crate) use counters::Counters;
pub(crate) use logs::init_logs;
pub(crate) use metrics::{Metrics, Open};
pub(crate) use traces::{CallSpan, Ending, Origin, RequestSpan, Traces};
