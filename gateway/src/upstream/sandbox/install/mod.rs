//! Runs `npx` or `uvx` once, in a sandbox of its own, to install a confined server.
//!
//! The installer reaches the package registry, but has none of the server's paths, arguments or
//! secrets. It only says what it would have run. Each child then runs that directly, with no way to the
//! registry. The packages are read-only to the child, so it can leave nothing for a later installer to
//! send there.

mod command_line;
mod npx;
mod registries;
mod run;
mod uvx;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use toolward_sandbox::{Access, Grant, Program};

use self::command_line::CommandLine;
pub(crate) use self::command_line::Tool;
use super::code::{Code, head};
use super::confined::Rights;
use super::listed::Listed;
use super::protection::Resolved;
use super::{Outcome, Subject, program};
use crate::config::{Command, Confined, HostRule, Hosts, Walk};
use crate::upstream::child_environment::{is_for_installers, is_for_proxy, names_authorities};

/// How the names begin of the variables in an upstream's `env` that its installer gets too.
const INSTALLER_VARIABLES: [&str; 5] = ["NODE_AUTH_TOKEN", "NPM_", "PATH", "PIP_", "UV_"];

const LONGEST_SETTINGS: u64 = 1 << 20;

type Attempt = Shared<BoxFuture<'static, Outcome<Arc<Installed>>>>;

/// The latest attempt, which goes on when the request that started it gives up.
#[derive(Default)]
pub(super) struct Installation(Mutex<Option<Attempt>>);

/// What stands in for the command once its package is installed.
pub(super) struct Installed {
    program: PathBuf,
    args: Vec<OsString>,
    /// The value of `PATH`.
    path: OsString,
    inheritance: Inheritance,
}

/// What the server has of its installer's.
#[derive(Clone)]
struct Inheritance {
    /// The runtime, and any package that is on this machine. None is looked for among the installed
    /// packages, whose own code could choose it.
    code: BTreeSet<PathBuf>,
    /// `None` if nothing is installed.
    packages: Option<PathBuf>,
    settings: Vec<PathBuf>,
}

pub(super) struct Installer {
    line: CommandLine,
    /// Its program is the bare command.
    pub(super) rights: Rights,
    needs: Needs,
    inheritance: Inheritance,
}

/// What a tool needs beyond its command line.
#[derive(Default)]
struct Needs {
    /// Files that may name a mirror, and hold its credentials. Some may be missing.
    settings: Vec<PathBuf>,
    /// Commands: paths, or names on `PATH`.
    runtimes: Vec<PathBuf>,
    /// More code, whose `bin` folders go on the end of `PATH`.
    prefixes: Vec<PathBuf>,
    registries: &'static [&'static str],
    /// The package is in the project's `node_modules`, so nothing is to be fetched.
    is_local: bool,
}

impl Installation {
    /// `None` for a command that is no installer.
    pub(super) async fn get(
        &self,
        upstream: &Arc<Subject>,
        confined: &Confined,
    ) -> Outcome<Option<Arc<Installed>>> {
        if Tool::of_command(&upstream.command).is_none() {
            return Ok(None);
        }
        let ended = self.0.lock().as_ref().and_then(|it| it.peek().cloned());
        let is_over = match ended {
            // Somebody may have deleted the packages, to free the disk.
            Some(Ok(installed)) => match &installed.inheritance.packages {
                Some(packages) => tokio::fs::metadata(packages).await.is_err(),
                None => false,
            },
            Some(Err(_)) => true,
            None => false,
        };
        let begin = || {
            let task = tokio::spawn(run::install(upstream.clone(), confined.clone()));
            let task = AbortOnDropHandle::new(task);
            let outcome = task.map(|ended| ended.map_err(|error| error.to_string())?.map(Arc::new));
            outcome.boxed().shared()
        };
        let attempt = {
            let mut latest = self.0.lock();
            latest.take_if(|attempt| is_over && attempt.peek().is_some());
            latest.get_or_insert_with(begin).clone()
        };
        attempt.await.map(Some)
    }
}

impl Installed {
    pub(super) fn apply(&self, rights: &mut Rights) {
        rights.program.path.clone_from(&self.program);
        rights.program.args.clone_from(&self.args);
        rights.program.set_variable("PATH", &self.path);
        let Inheritance {
            code,
            packages,
            settings,
        } = self.inheritance.clone();
        (rights.code, rights.withheld) = (code, settings);
        (rights.exceptions).extend(packages.map(|path| Grant::new(path, Access::Read)));
    }
}

impl Installer {
    /// `None` for a command that is no installer. Reads the disk, and changes nothing.
    pub(super) fn of(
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
        let inheritance = Inheritance {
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
            code: inheritance.code.clone(),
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
            inheritance,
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
        let is_own = command.env.iter().any(|(own, _)| own == name);
        let upper = name.to_ascii_uppercase();
        match name.as_str() {
            "HOME" | "TMPDIR" => false,
            _ if is_for_proxy(name) => is_open,
            _ => {
                !is_own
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
