//! What operators watch: metrics, logs and traces.

pub(crate) mod counters;
mod logs;
mod metrics;
mod text;
mod traces;

pub(crate) use counters::Counters;
pub(crate) use logs::init_logs;
pub(crate) use metrics::{Metrics, Open};
pub(crate) use text::{printable, scrub_within};
pub(crate) use traces::{CallSpan, Ending, Origin, RequestSpan, Traces};
