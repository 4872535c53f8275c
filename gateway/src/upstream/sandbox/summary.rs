//! What a child would get on this machine, for `toolward check`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use toolward_sandbox::{Kernel, Namespaces, require_landlock};

use super::confined::Rights;
use super::install::Installer;
use super::protection::Resolved;
use super::warnings::{self, Warning};
use super::{Outcome, Protection, system, unenforceable};
use crate::config::{Command, Confined, Hosts, Sandbox};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(crate) sandbox: &'static str,
    /// Why the child wouldn't start.
    pub(crate) obstacle: Option<String>,
    #[serde(skip)]
    pub(crate) warnings: BTreeSet<Warning>,
    /// The gateway's files, but for those inside another.
    pub(crate) hidden: Vec<PathBuf>,
    /// The deepest folders in which, and above which, the child can make no file.
    pub(crate) closed_folders: Vec<PathBuf>,
    #[serde(flatten)]
    pub(crate) confined: Option<ConfinedSummary>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConfinedSummary {
    /// Beyond the system's files.
    pub(crate) code: Vec<PathBuf>,
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) network: Vec<String>,
    /// `None`: the command installs nothing.
    pub(crate) install_network: Option<Vec<String>>,
    pub(crate) memory: Option<usize>,
    pub(crate) processes: Option<usize>,
    /// Why the child has no namespaces, or no PID namespace.
    pub(crate) lacks_namespaces: Option<String>,
}

impl Summary {
    /// Reads the disk, and changes nothing.
    pub(crate) fn of(command: &Command, protection: &Protection) -> Self {
        let mut summary = Self {
            sandbox: command.sandbox.level(),
            ..Self::default()
        };
        let protected = protection.resolve();
        let outcome = match &command.sandbox {
            Sandbox::Off => return summary,
            Sandbox::Default => {
                summary.warnings = warnings::of_default(command, &protected);
                require_landlock().map_err(|cause| unenforceable(&cause, None))
            }
            Sandbox::Confined(confined) => {
                let found = ConfinedSummary::of(command, confined, &protected);
                found.map(|(found, warnings)| {
                    (summary.confined, summary.warnings) = (Some(found), warnings)
                })
            }
        };
        summary.obstacle = outcome.err();
        summary.hidden = outermost(protected.paths.hidden.iter().cloned());
        let folders = summary.hidden.iter().filter_map(|path| path.parent());
        let folders = BTreeSet::from_iter(folders);
        let is_deepest = |it: &&&Path| {
            !folders
                .iter()
                .any(|other| other != *it && other.starts_with(it))
        };
        summary.closed_folders = folders
            .iter()
            .filter(is_deepest)
            .map(PathBuf::from)
            .collect();
        summary
    }
}

impl ConfinedSummary {
    fn of(
        command: &Command,
        confined: &Confined,
        protected: &Resolved,
    ) -> Outcome<(Self, BTreeSet<Warning>)> {
        let rights = Rights::of_server(command, confined, protected)?;
        let installer = Installer::of(command, confined, protected)?;
        let code = (installer.as_ref()).map_or(&rights.code, |it| &it.rights.code);
        let system = Vec::from_iter(system::grants());
        let is_extra = |path: &&PathBuf| {
            path.symlink_metadata().is_ok_and(|it| !it.is_symlink())
                && !system.iter().any(|grant| path.starts_with(&grant.path))
        };
        let kernel = Kernel::probe()?;
        let warnings = warnings::of_confined(command, confined, code, protected);
        let summary = Self {
            code: outermost(code.iter().filter(is_extra).cloned()),
            read: confined.read.clone(),
            write: confined.write.clone(),
            network: words(&confined.network),
            install_network: installer.map(|it| words(&it.rights.hosts)),
            memory: confined.memory,
            processes: confined.processes,
            lacks_namespaces: (kernel.namespaces != Namespaces::All)
                .then(|| kernel.obstacle.clone()),
        };
        Ok((summary, warnings))
    }
}

fn words(hosts: &Hosts) -> Vec<String> {
    match hosts {
        Hosts::Any => vec!["any".to_owned()],
        Hosts::Listed(rules) => rules.iter().map(ToString::to_string).collect(),
    }
}

/// `paths` are sorted.
fn outermost(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
