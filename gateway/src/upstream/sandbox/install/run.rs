//! One run of an installer.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::time::timeout;
use toolward_sandbox::{Access, Grant};

use super::command_line::{CommandLine, Tool};
use super::{ForServer, Installed, Installer, npx, uvx};
use crate::config::{Confined, Hosts};
use crate::net::Line;
use crate::store::create_private_dir;
use crate::upstream::child::LOG_LINE;
use crate::upstream::child_output::Output;
use crate::upstream::reaper;
use crate::upstream::sandbox::confined::Rights;
use crate::upstream::sandbox::folders::cannot_make;
use crate::upstream::sandbox::process::Plan;
use crate::upstream::sandbox::protection::Resolved;
use crate::upstream::sandbox::{Outcome, Process, UpstreamContext, on_blocking_thread};

const LONGEST_INSTALL: Duration = Duration::from_secs(600);
const LONGEST_REPORT: u64 = 256 << 10;

/// Kills the installer's processes when it is dropped, or when the gateway is killed.
struct Group(Pid);

pub(super) async fn install(
    upstream: Arc<UpstreamContext>,
    confined: Confined,
) -> Outcome<Installed> {
    let context = upstream.clone();
    let take_turn = move || context.protection.folders.lock_packages(&context.name);
    let (_turn, context) = (on_blocking_thread(take_turn).await?, upstream.clone());
    let (plan, line, hosts, for_server) = on_blocking_thread(move || {
        let (command, protected) = (&context.command, context.protection.resolve());
        // No use installing a server that won't start.
        Rights::of_server(command, &confined, &protected)?;
        let installer = Installer::of(command, &confined, &protected)?;
        (installer.ok_or("the command installs nothing")?).plan(&context, protected)
    })
    .await?;

    tracing::info!(
        upstream = &*upstream.name,
        "installing the server's package"
    );
    let egress = upstream.egress(&hosts, "install_network");
    let Process {
        mut child,
        group,
        stdout,
        stderr,
        resources,
        ..
    } = Process::start(plan, egress).await?;
    let report = report_of(&mut child, group, (stdout, stderr), &upstream);
    let report = timeout(LONGEST_INSTALL, report).await;
    resources.clean_up().await;
    let report = report.unwrap_or_else(|_| Err("it took over 10 minutes".to_owned()));
    let report = report.map_err(|cause| format!("cannot install the server's package: {cause}"))?;
    installed(&line, &report, for_server)
}

impl Installer {
    fn plan(
        mut self,
        upstream: &UpstreamContext,
        protected: Resolved,
    ) -> Outcome<(Plan, CommandLine, Hosts, ForServer)> {
        let folders = &upstream.protection.folders;
        let (temp, program) = (folders.temp()?, &mut self.rights.program);
        let home = temp.path.join("home");
        create_private_dir(&home).map_err(|error| cannot_make(&home, &error))?;
        if !self.needs.is_local {
            let packages = folders.packages(&upstream.name)?;
            (self.rights.exceptions).push(Grant::new(&packages, Access::Write));
            self.for_server.packages = Some(packages);
        }
        let packages = self.for_server.packages.as_ref().unwrap_or(&home);
        let folders = program
            .variable("PATH")
            .into_iter()
            .flat_map(std::env::split_paths);
        let more = self.needs.prefixes.iter().map(|prefix| prefix.join("bin"));
        if let Ok(path) = std::env::join_paths(folders.chain(more)) {
            program.set_variable("PATH", path);
        }
        match self.line.tool {
            Tool::Npx => npx::prepare(&self.line, &self.needs, program, packages, &temp.path)
                .map_err(|error| format!("cannot write to {}: {error}", temp.path.display()))?,
            Tool::Uvx | Tool::UvToolRun => uvx::prepare(&self.line, program, packages),
        }
        let hosts = self.rights.hosts.clone();
        let plan = self.rights.plan_in(&home, temp, protected)?;
        Ok((plan, self.line, hosts, self.for_server))
    }
}

/// What the installer prints on stdout. Its stderr is logged.
async fn report_of(
    child: &mut Child,
    group: Pid,
    (stdout, stderr): (ChildStdout, ChildStderr),
    upstream: &UpstreamContext,
) -> Outcome<Vec<u8>> {
    let group = Group::new(group);
    let (name, secrets) = (upstream.name.clone(), upstream.secrets.clone());
    let (mut log, mut report) = (
        Output::new(name, "installer", secrets, Arc::default()),
        Vec::new(),
    );
    let (mut stdout, mut stderr) = (stdout.take(LONGEST_REPORT), BufReader::new(stderr));
    let logging = async {
        while let Ok(Some(line)) = Line::read(&mut stderr, LOG_LINE).await {
            log.take(line);
        }
    };
    let ending = async {
        let status = child.wait().await;
        drop(group);
        status
    };
    let (status, _read, ()) = tokio::join!(ending, stdout.read_to_end(&mut report), logging);
    match status.map_err(|error| error.to_string())? {
        status if status.success() => Ok(report),
        status => Err(log
            .quote()
            .unwrap_or_else(|| format!("it ended with {status}"))),
    }
}

/// The report ends with the server's `PATH` and a word from the tool, each after a NUL.
fn installed(line: &CommandLine, report: &[u8], for_server: ForServer) -> Outcome<Installed> {
    let fields = Vec::from_iter(report.rsplitn(3, |&byte| byte == 0));
    let [word, path, _] = fields[..] else {
        return Err("the installer ended, and named no program to run".to_owned());
    };
    let word = String::from_utf8_lossy(word);
    let (program, args) = match line.tool {
        Tool::Npx => npx::server(line, &word),
        Tool::Uvx | Tool::UvToolRun => uvx::server(line, &word),
    };
    Ok(Installed {
        program,
        args,
        path: OsString::from_vec(path.to_vec()),
        for_server,
    })
}

impl Group {
    fn new(id: Pid) -> Self {
        reaper::watch(id);
        Self(id)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _gone = killpg(self.0, Signal::SIGKILL);
        reaper::release(self.0);
    }
}
