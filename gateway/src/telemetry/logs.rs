//! Logs on stderr. Every field of every event is scrubbed here, so no call site can forget to.

use std::fmt::{self, Write};

use serde_json::{Value, json};
use toolward_policy::scrub_json;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::stderr::Stderr;
use crate::text::{printable, scrub_within};

/// pingora logs each dropped connection as an error; the gateway itself logs the ones that matter.
const DEFAULT_FILTER: &str = "warn,toolward=info,pingora=off";
const FIELD_BYTES: usize = 8 * 1024;
/// The only field whose line breaks are shown as line breaks, with a margin before each line.
const REPORT: &str = "report";

/// Starts logging. `TOOLWARD_LOG` changes what is shown, such as `debug` or `toolward::auth=debug`.
pub(crate) fn init_logs(json: bool) {
    let asked = std::env::var("TOOLWARD_LOG").unwrap_or_default();
    let filter = EnvFilter::builder().parse_lossy(if asked.is_empty() {
        DEFAULT_FILTER
    } else {
        &asked
    });
    // Whatever the filter says, libraries log only warnings and errors: at `debug` the HTTP and TLS
    // libraries print headers unredacted.
    let discreet =
        filter_fn(|event| event.target().starts_with("toolward") || *event.level() <= Level::WARN);
    // A failure to write stderr must not be reported on stderr, which would panic.
    let logger = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_env_filter(filter)
        .with_writer(|| Stderr);
    // This fails only when logging has been started already.
    let _ = logger
        .event_format(Lines { json })
        .finish()
        .with(discreet)
        .try_init();
}

struct Lines {
    json: bool,
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (time, level) = (jiff::Timestamp::now(), event.metadata().level());
        if self.json {
            write!(out, r#"{{"timestamp":"{time:.3}","level":"{level}""#)?;
            fields.write_json(&mut out)
        } else {
            write!(out, "{time:.3} {level:>5}")?;
            fields.write_text(&mut out)
        }
    }
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn write_json(&self, out: &mut impl Write) -> fmt::Result {
        for (name, value) in &self.0 {
            write!(out, r#","{name}":{}"#, printable(&value.to_string()))?;
        }
        writeln!(out, "}}")
    }

    fn write_text(&self, out: &mut impl Write) -> fmt::Result {
        let mut report = "";
        for (name, value) in &self.0 {
            match (*name, value.as_str()) {
                (REPORT, Some(text)) => report = text,
                ("message", Some(text)) => write!(out, " {}", printable(text))?,
                (_, Some(text)) if !text.is_empty() && !text.contains([' ', '"', '=']) => {
                    write!(out, " {name}={}", printable(text))?
                }
                _ => write!(out, " {name}={}", printable(&value.to_string()))?,
            }
        }
        writeln!(out)?;
        report
            .lines()
            .try_for_each(|line| writeln!(out, "    | {}", printable(line)))
    }

    fn push(&mut self, field: &Field, value: Value) {
        let name = field.name();
        // The `log.*` fields only say where in a library a line came from.
        if name.starts_with("log.") {
            return;
        }
        // Scrub the value as an object's member, so that a name such as `token` masks it too.
        let member = json!({ name: value }).to_string();
        let scrubbed = serde_json::from_str::<Value>(&scrub_json(&member));
        self.0.push((
            name,
            scrubbed
                .map(|mut object| object[name].take())
                .unwrap_or_default(),
        ));
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.push(field, scrub_within(value, FIELD_BYTES).into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.push(field, value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.push(field, value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.push(field, value.into());
    }
}
