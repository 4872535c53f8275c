//! What an installer gets: its runtime, its settings and its registries.

use std::collections::BTreeSet;
use std::path::PathBuf;

use toolward_sandbox::{Access, Program};

use super::command_line::{CommandLine, Tool};
use super::{ForServer, npx, registries, uvx};
use crate::config::{Command, Confined, HostRule, Hosts, Walk};
use crate::upstream::child_environment::{is_for_installers, is_for_proxy, names_authorities};
use crate::upstream::sandbox::code::{Code, head};
use crate::upstream::sandbox::confined::Rights;
use crate::upstream::sandbox::listed::Listed;
use crate::upstream::sandbox::protection::Resolved;
use crate::upstream::sandbox::{Outcome, program};

/// How the names begin of the variables in an upstream's `env` that its installer gets too.
const INSTALLER_VARIABLES: [&str; 5] = ["NODE_AUTH_TOKEN", "NPM_", "PATH", "PIP_", "UV_"];

const LONGEST_SETTINGS: u64 = 1 << 20;

pub(in crate::upstream::sandbox) struct Installer {
    pub(super) line: CommandLine,
    /// Its program is the bare command.
    pub(in crate::upstream::sandbox) rights: Rights,
    pub(super) needs: Needs,
    pub(super) for_server: ForServer,
}

/// What a tool needs beyond its command line.
pub(super) struct Needs {
    /// Files that may name a mirror, and hold its credentials. Some may be missing.
    pub(super) settings: Vec<PathBuf>,
    /// Commands: paths, or names on `PATH`.
    pub(super) runtimes: Vec<PathBuf>,
    /// More code, whose `bin` folders go on the end of `PATH`.
    pub(super) prefixes: Vec<PathBuf>,
    pub(super) registries: &'static [&'static str],
    /// The package is in the project's `node_modules`, so nothing is to be fetched.
    pub(super) is_local: bool,
}

impl Installer {
    /// `None` for a command that is no installer. Reads the disk, and changes nothing.
    pub(in crate::upstream::sandbox) fn of(
        command: &Command,
        confined: &Confined,
        protected: &Resolved,
    ) -> Outcome<Option<Self>> {
        let Some(tool) = Tool::of_command(command) else {
            return Ok(None);
        };
        let existing = |paths: &[PathBuf]| existing(paths, confined, protected);
        let (line, mut program) = (CommandLine::parse(tool, command)?, program(command));
        program.args.clear();
        let needs = match tool {
            Tool::Npx => npx::needs(&line, &program),
            Tool::Uvx | Tool::UvToolRun => uvx::needs(&line, &program)?,
        };
        // A child may be able to change a package in the project, so that gets nothing from the installer.
        let (settings, named) = match needs.is_local {
            true => (Vec::new(), Vec::new()),
            false => (
                existing(&needs.settings)?,
                existing(&line.paths(&program.cwd))?,
            ),
        };
        let texts = settings
            .iter()
            .filter_map(|(_, file)| head(file, LONGEST_SETTINGS));
        let texts = Vec::from_iter(texts);
        let is_open = confined.network == Hosts::Any || confined.install_network == Hosts::Any;
        keep_installers_variables(&mut program, command, &texts, is_open);
        (program.env).retain(|(name, _)| {
            !(needs.is_local && (is_for_installers(name) || is_for_proxy(name)))
        });

        let hosts = match (&confined.network, &confined.install_network) {
            _ if needs.is_local => Hosts::Listed(Vec::new()),
            (Hosts::Listed(own), Hosts::Listed(more)) => {
                let mirrors = registries::find(needs.registries, &line, &program, &texts);
                Hosts::Listed(without_repeats(mirrors.iter().chain(own).chain(more)))
            }
            _ => Hosts::Any,
        };
        let for_server = ForServer {
            code: code(&line, &needs, &program, protected),
            packages: None,
            settings: settings.iter().map(|(_, file)| file.clone()).collect(),
        };
        let listed = settings
            .into_iter()
            .chain(named)
            .map(|(written, _)| Listed {
                written,
                access: Access::Read,
            });
        let rights = Rights {
            listed: listed.collect(),
            program,
            code: for_server.code.clone(),
            exceptions: Vec::new(),
            withheld: Vec::new(),
            hosts,
            memory: None,
            processes: None,
        };
        rights.network("`install_network: any`")?;
        Ok(Some(Self {
            line,
            rights,
            needs,
            for_server,
        }))
    }
}

fn code(
    line: &CommandLine,
    needs: &Needs,
    program: &Program,
    protected: &Resolved,
) -> BTreeSet<PathBuf> {
    let mut code = Code::of(program, protected);
    (needs.runtimes.iter()).for_each(|name| code.add_command(name));
    if needs.is_local
        && let Some(project) = protected.follow(&program.cwd)
    {
        code.add_node_modules(&project);
    }
    let whole = line.packages(&program.cwd).chain(needs.prefixes.clone());
    code.paths
        .extend(whole.filter_map(|path| protected.follow(&path)));
    code.paths
}

/// `settings` may refer to any variable, as in `_authToken=${COMPANY_TOKEN}`.
fn keep_installers_variables(
    program: &mut Program,
    command: &Command,
    settings: &[String],
    is_open: bool,
) {
    program.env.retain(|(name, _)| {
        let upper = name.to_ascii_uppercase();
        match name.as_str() {
            "HOME" | "TMPDIR" => false,
            _ if is_for_proxy(name) => is_open,
            _ => {
                !command.sets(name)
                    || names_authorities(name)
                    || INSTALLER_VARIABLES.iter().any(|it| upper.starts_with(it))
                    || (settings.iter()).any(|text| text.contains(&format!("${{{name}}}")))
            }
        }
    });
}

fn without_repeats<'a>(rules: impl Iterator<Item = &'a HostRule>) -> Vec<HostRule> {
    let mut distinct = Vec::new();
    for rule in rules {
        if !distinct.contains(rule) {
            distinct.push(rule.clone());
        }
    }
    distinct
}

/// Each of `paths` that exists, with where it leads. Through one that the server can change, the server
/// could have the installer run its code and send its data.
fn existing(
    paths: &[PathBuf],
    confined: &Confined,
    protected: &Resolved,
) -> Outcome<Vec<(PathBuf, PathBuf)>> {
    let written = Vec::from_iter(confined.write.iter().map(|path| Walk::along(path).end));
    let mut found = Vec::new();
    for path in paths {
        let (walk, shown) = (Walk::along(path), path.display());
        match walk.error {
            None if written.iter().any(|above| walk.end.starts_with(above)) => {
                return Err(format!(
                    "the installer reads {shown}, so this upstream's `sandbox.write` must not cover that"
                ));
            }
            None if protected.childs_link_in(&walk).is_some() => {
                return Err(format!(
                    "the installer reads {shown}, by a link that a child could have made"
                ));
            }
            // npm takes `/dev/null` for no settings.
            None if walk.end.is_file() || walk.end.is_dir() => found.push((path.clone(), walk.end)),
            _ => {}
        }
    }
    Ok(found)
}
