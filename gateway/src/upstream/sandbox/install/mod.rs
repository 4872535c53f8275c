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
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use toolward_sandbox::{Access, Grant, Program};

use self::command_line::{CommandLine, Tool};
use super::code::Code;
use super::confined::{Listed, Rights};
use super::protection::Resolved;
use super::{Outcome, Subject, program};
use crate::config::{Command, Confined, HostRule, Hosts};
use crate::upstream::child_environment::{is_for_proxy, names_authorities};

/// How the names begin of the variables in an upstream's `env` that its installer gets too.
const INSTALLER_VARIABLES: [&str; 5] = ["NODE_AUTH_TOKEN", "NPM_", "PATH", "PIP_", "UV_"];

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
    packages: PathBuf,
    /// The installer's. None is looked for among the packages, whose own code could choose it.
    code: BTreeSet<PathBuf>,
}

pub(super) struct Installer {
    line: CommandLine,
    /// Its program is the bare command.
    pub(super) rights: Rights,
    needs: Needs,
}

/// What a tool needs beyond its command line.
#[derive(Default)]
struct Needs {
    /// Files that may name a mirror, and hold its credentials. Some may be missing.
    settings: Vec<PathBuf>,
    /// Commands on `PATH`.
    runtimes: &'static [&'static str],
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
        if Tool::of(&upstream.command).is_none() {
            return Ok(None);
        }
        let ended = self.0.lock().as_ref().and_then(|it| it.peek().cloned());
        let is_over = match ended {
            // Somebody may have deleted the packages, to free the disk.
            Some(Ok(installed)) => tokio::fs::metadata(&installed.packages).await.is_err(),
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
        rights.code.clone_from(&self.code);
        (rights.exceptions).push(Grant::new(&self.packages, Access::Read));
    }
}

impl Installer {
    /// `None` for a command that is no installer. Reads the disk, and changes nothing.
    pub(super) fn of(
        command: &Command,
        confined: &Confined,
        protected: &Resolved,
    ) -> Outcome<Option<Self>> {
        let Some(tool) = Tool::of(command) else {
            return Ok(None);
        };
        let (line, mut program) = (CommandLine::parse(tool, command)?, program(command));
        program.args.clear();
        let needs = match tool {
            Tool::Npx => npx::needs(&line, &program),
            Tool::Uvx | Tool::UvToolRun => uvx::needs(&line, &program)?,
        };
        let settings = Vec::from_iter(needs.settings.iter().filter(|path| path.is_file()));
        let texts = settings
            .iter()
            .flat_map(|path| crate::config::read_text(path));
        let texts = Vec::from_iter(texts);
        let is_open = confined.network == Hosts::Any || confined.install_network == Hosts::Any;
        keep_installers_variables(&mut program, command, &texts, is_open);

        let named = Vec::from_iter(line.paths(&program.cwd));
        let mut code = Code::of(&program, protected);
        (needs.runtimes.iter()).for_each(|name| code.add_command(name.as_ref()));
        let hosts = match (&confined.network, &confined.install_network) {
            _ if needs.is_local => {
                code.add_node_modules(&program.cwd.canonicalize().unwrap_or_default());
                Hosts::Listed(Vec::new())
            }
            (Hosts::Listed(own), Hosts::Listed(more)) => {
                let mirrors = registries::find(needs.registries, &line, &program, &texts);
                Hosts::Listed(without_repeats(mirrors.iter().chain(own).chain(more)))
            }
            _ => Hosts::Any,
        };
        if !needs.is_local {
            let mut read = settings.iter().copied().chain(&named);
            read.try_for_each(|path| refuse_if_childs(path, protected))?;
        }
        let mut code = code.paths;
        code.extend(
            named
                .iter()
                .chain(&needs.prefixes)
                .flat_map(|it| it.canonicalize()),
        );
        let listed = settings.into_iter().map(|path| Listed {
            written: path.clone(),
            access: Access::Read,
        });
        let rights = Rights {
            listed: listed.collect(),
            program,
            code,
            exceptions: Vec::new(),
            hosts,
            memory: None,
            processes: None,
        };
        rights.network("`install_network: any`")?;
        Ok(Some(Self {
            line,
            rights,
            needs,
        }))
    }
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

fn refuse_if_childs(path: &Path, protected: &Resolved) -> Outcome<()> {
    let is_written = (path.canonicalize()).is_ok_and(|it| protected.is_written_by_children(&it));
    if !is_written && protected.childs_link_in(path).is_none() {
        return Ok(());
    }
    Err(format!(
        "the installer reads {}, which a `sandbox.write` lets a child change; move it, or give the \
         upstream another `cwd`",
        path.display()
    ))
}
