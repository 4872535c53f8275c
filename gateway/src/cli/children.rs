//! What `toolward check` says of each child's sandbox.

use std::path::PathBuf;

use miette::{Report, miette};
use serde::Serialize;

use crate::config::{Config, Transport};
use crate::text::printable;
use crate::upstream::{Protection, Summary};

#[derive(Serialize)]
pub(super) struct Child<'a> {
    upstream: &'a str,
    #[serde(flatten)]
    summary: Summary,
}

pub(super) fn all(config: &Config) -> Vec<Child<'_>> {
    let protection = Protection::new(config);
    let children = config.upstreams.iter().filter_map(|upstream| {
        let Transport::Command(command) = &upstream.transport else {
            return None;
        };
        Some(Child {
            upstream: &upstream.name,
            summary: Summary::of(command, &protection),
        })
    });
    children.collect()
}

/// A paragraph for each child, and one for what holds for all.
pub(super) fn describe(children: &[Child<'_>]) -> String {
    let mut text: String = children.iter().map(Child::describe).collect();
    let mut summaries = children.iter().map(|child| &child.summary);
    if let Some(summary) = summaries.find(|summary| !summary.hidden.is_empty()) {
        text += "The gateway's files:\n";
        text += &row("hidden", paths(&summary.hidden));
        text += &row("no new files in or above", paths(&summary.closed_folders));
    }
    text
}

impl Child<'_> {
    pub(super) fn warnings(&self) -> impl Iterator<Item = Report> {
        let (
            name,
            Summary {
                obstacle, warnings, ..
            },
        ) = (self.upstream, &self.summary);
        let obstacle = obstacle.iter();
        let obstacle = obstacle.map(move |cause| miette!("`{name}` won't start here: {cause}"));
        obstacle
            .chain((warnings.iter()).map(move |it| miette!(help = it.fix, "`{name}` {}", it.what)))
    }

    fn describe(&self) -> String {
        let (name, summary) = (self.upstream, &self.summary);
        let Some(confined) = &summary.confined else {
            let gets = match summary.sandbox {
                _ if summary.obstacle.is_some() => "doesn't start",
                "off" => "has no sandbox, and all of the gateway's rights",
                _ => {
                    "has the network and the user's files, but not the gateway's files or other processes"
                }
            };
            return format!("`{name}` {gets}\n");
        };
        let or_none = |hosts: &Vec<String>| match hosts.is_empty() {
            true => vec!["none".to_owned()],
            false => hosts.clone(),
        };
        let bytes = |bytes: usize| indicatif::HumanBytes(bytes as u64).to_string();
        let rows = [
            ("code", paths(&confined.code)),
            ("read", paths(&confined.read)),
            ("write", paths(&confined.write)),
            ("network", or_none(&confined.network)),
            (
                "installer's network",
                confined.install_network.iter().flat_map(or_none).collect(),
            ),
            ("memory", confined.memory.into_iter().map(bytes).collect()),
            (
                "processes",
                confined.processes.iter().map(usize::to_string).collect(),
            ),
            (
                "lacks namespaces",
                confined.lacks_namespaces.iter().cloned().collect(),
            ),
        ];
        format!(
            "`{name}` is confined to the system's files, its own home and temporary folder, and:\n"
        ) + &rows.map(|(label, values)| row(label, values)).concat()
    }
}

fn paths(paths: &[PathBuf]) -> Vec<String> {
    paths
        .iter()
        .map(|path| path.display().to_string())
        .collect()
}

fn row(label: &str, values: Vec<String>) -> String {
    match values.is_empty() {
        true => String::new(),
        false => format!("  {label}: {}\n", printable(&values.join(", "))),
    }
}
