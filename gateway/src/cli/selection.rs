//! The options by which `audit` and `usage` choose records.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use miette::miette;

use super::Global;
use super::output::note;
use crate::audit::{self, Filter, Gap, Window};
use crate::text::printable;
use crate::{config, trail};

#[derive(clap::Args)]
pub(super) struct Selection {
    /// From this time: 2027-03-02, "2027-03-02 14:30", yesterday, tuesday, 24h or 7d. With no zone, it is in this machine's
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Window>,
    /// Up to this time, or to the end of this day
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Window>,
    /// Only this caller's
    #[arg(long)]
    subject: Option<String>,
    /// Only those of callers with this issuer; that of API keys is toolward:key
    #[arg(long)]
    issuer: Option<String>,
    /// Only this tool's, as NAME, UPSTREAM/NAME or the name that clients see
    #[arg(long)]
    tool: Option<String>,
    /// Audit folders or files, such as each replica's, to read as one [default: the config's audit folder]
    paths: Vec<PathBuf>,
}

pub(super) struct Selected {
    pub(super) paths: Vec<PathBuf>,
    pub(super) filter: Filter,
    /// What is known to be missed before anything is read.
    pub(super) gaps: Vec<Gap>,
}

impl Selection {
    /// Tells the reader how the times were understood.
    pub(super) fn resolve(self, global: &Global) -> miette::Result<Selected> {
        let window = Window::spanning(self.since, self.until).map_err(|it| miette!("{it}"))?;
        let (mut paths, mut gaps) = (self.paths, Vec::new());
        let mut gap = |kind, message| gaps.push(Gap { kind, message });
        if paths.is_empty() {
            let config = config::load_config(&global.config)?;
            paths.push(audit::folder_of(&config)?);
            if config.store.is_some() {
                let message =
                    "Only this replica's folder was read. Name every replica's to read them all.";
                gap("replicas", message.to_owned());
            }
        }
        let is_named = match self.tool.as_ref().map(|_| config::load(&global.config)) {
            Some(Ok(loaded)) => Some(trail::client_names(&loaded.config, loaded.policy.into())),
            Some(Err(error)) => {
                let message = format!(
                    "The config doesn't load, so the name that clients see finds only records with `calledAs`: {}",
                    config::describe(&error)
                );
                gap("names", message);
                None
            }
            None => None,
        };
        if window != Window::default() {
            note(describe(window));
        }
        let filter = Filter {
            window,
            subject: self.subject,
            issuer: self.issuer,
            tool: self.tool,
            is_named,
            ..Filter::default()
        };
        Ok(Selected {
            paths,
            filter,
            gaps,
        })
    }
}

pub(super) fn note_gaps(gaps: &[Gap]) {
    for gap in gaps {
        note(printable(&gap.message));
    }
}

fn time(text: &str) -> Result<Window, String> {
    Window::parse(text, &ZonedDateTime::now())
}

fn describe(window: Window) -> String {
    let shown = |time: Timestamp| {
        let local = time.to_zoned_datetime(TimeZone::system());
        local.strftime("%a %F %T %Z").to_string()
    };
    let start = window.start().map_or("the log's start".to_owned(), shown);
    let end = window.end().map_or("now".to_owned(), shown);
    format!("From {start} to {end}.")
}
