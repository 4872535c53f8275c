//! Runs `npx` or `uvx` once, in a sandbox of its own, to install a confined server.
//!
//! The installer reaches the package registry, but has none of the server's paths, arguments or
//! secrets. It only says what it would have run. Each child then runs that directly, with no way to the
//! registry. The packages are read-only to the child, so it can leave nothing for a later installer to
//! send there.

mod command_line;
mod installer;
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
use toolward_sandbox::{Access, Grant};

pub(crate) use self::command_line::Tool;
pub(super) use self::installer::Installer;
use super::confined::Rights;
use super::{Outcome, UpstreamContext};
use crate::config::Confined;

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
    for_server: ForServer,
}

/// What the server has of its installer's.
#[derive(Clone)]
struct ForServer {
    /// The runtime, and any package that is on this machine. None is looked for among the installed
    /// packages, whose own code could choose it.
    code: BTreeSet<PathBuf>,
    /// `None` if nothing is installed.
    packages: Option<PathBuf>,
    settings: Vec<PathBuf>,
}

impl Installation {
    /// `None` for a command that is no installer.
    pub(super) async fn get(
        &self,
        upstream: &Arc<UpstreamContext>,
        confined: &Confined,
    ) -> Outcome<Option<Arc<Installed>>> {
        if Tool::of_command(&upstream.command).is_none() {
            return Ok(None);
        }
        let ended = self.0.lock().as_ref().and_then(|it| it.peek().cloned());
        let is_over = match ended {
            // Somebody may have deleted the packages, to free the disk.
            Some(Ok(installed)) => match &installed.for_server.packages {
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
        let ForServer {
            code,
            packages,
            settings,
        } = self.for_server.clone();
        (rights.code, rights.withheld) = (code, settings);
        (rights.exceptions).extend(packages.map(|path| Grant::new(path, Access::Read)));
    }
}
