//! Spawns a planned process, and keeps what it needs while it runs.

use std::io::{self, PipeReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;
use tokio::net::TcpListener;
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolward_sandbox::{Control, Network, Program, Spec, Started};

use super::egress::Egress;
use super::protection::StartedWith;
use super::temp::Temp;
use super::{Outcome, Protection, on_blocking_thread, protection};
use crate::config::OwnFiles;

const WAIT_FOR_DELETION: Duration = Duration::from_millis(500);

pub(super) struct Plan {
    pub(super) spec: Spec,
    pub(super) temp: Option<Temp>,
    /// The files that `spec` protects.
    pub(super) basis: Arc<OwnFiles>,
}

/// It leads a process group, so that what a wrapper such as `npx` starts can be stopped with it.
pub(in crate::upstream) struct Process {
    pub(in crate::upstream) child: Child,
    pub(in crate::upstream) group: Pid,
    pub(in crate::upstream) stdin: pipe::Sender,
    pub(in crate::upstream) stdout: ChildStdout,
    pub(in crate::upstream) stderr: ChildStderr,
    pub(in crate::upstream) resources: Resources,
}

/// What is to be kept until the process has ended.
#[derive(Default)]
pub(in crate::upstream) struct Resources {
    temp: Option<Temp>,
    /// Serve its connections.
    listeners: JoinSet<()>,
    started_with: Option<StartedWith>,
}

impl Process {
    pub(super) fn unconfined(program: &Program) -> Outcome<Self> {
        let start = || {
            let (mut command, (reader, stdin)) = (program.command(), stdin_pipe()?);
            command.process_group(0).stdin(reader);
            Self::spawn(command, stdin)
        };
        start().map_err(|error| program.start_failure(&error))
    }

    fn spawn(command: std::process::Command, stdin: pipe::Sender) -> io::Result<Self> {
        let mut child = tokio::process::Command::from(command)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let id = child.id().and_then(|id| id.try_into().ok());
        let (Some(id), Some(stdout), Some(stderr)) = (id, child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        Ok(Self {
            child,
            group: Pid::from_raw(id),
            stdin,
            stdout,
            stderr,
            resources: Resources::default(),
        })
    }

    /// `egress` serves the listeners of a process whose network is proxied.
    pub(super) async fn start(plan: Plan, egress: Option<Arc<Egress>>) -> Outcome<Self> {
        let Plan { spec, temp, basis } = plan;
        let no_helper = |error| format!("cannot start the sandbox's helper: {error}");
        let (control, helper) = Control::new().map_err(no_helper)?;
        let (reader, stdin) = stdin_pipe().map_err(no_helper)?;
        let process = Self::spawn(helper, stdin).map_err(no_helper)?;
        let (started, resolver, spec) = on_blocking_thread(move || {
            let has_dns = (spec.confinement.as_ref()).is_none_or(|it| it.network == Network::Open);
            let resolver = has_dns.then(protection::resolver).flatten();
            Ok((control.start(&spec, reader.into())?, resolver, spec))
        })
        .await?;
        let Started { granted, listeners } = started;
        let mut resources = Resources {
            temp,
            listeners: JoinSet::new(),
            started_with: Some(StartedWith {
                granted,
                basis,
                resolver,
            }),
        };
        if let (Some(Network::Proxied(forwards)), Some(egress)) =
            (spec.confinement.map(|it| it.network), egress)
        {
            let served = resources.serve(listeners, forwards, &egress);
            served.map_err(|error| format!("cannot serve the child's connections: {error}"))?;
        }
        Ok(Self {
            resources,
            ..process
        })
    }
}

impl Resources {
    fn serve(
        &mut self,
        listeners: Vec<std::net::TcpListener>,
        forwards: Vec<(String, u16)>,
        egress: &Arc<Egress>,
    ) -> io::Result<()> {
        let targets = [None].into_iter().chain(forwards.into_iter().map(Some));
        for (listener, target) in listeners.into_iter().zip(targets) {
            listener.set_nonblocking(true)?;
            let (listener, egress) = (TcpListener::from_std(listener)?, egress.clone());
            match target {
                None => self.listeners.spawn(egress.serve_proxy(listener)),
                Some((host, port)) => {
                    (self.listeners).spawn(egress.serve_forward(listener, host, port))
                }
            };
        }
        Ok(())
    }

    /// Has `closed` cancelled if a file that the process can reach becomes the gateway's.
    pub(in crate::upstream) fn watch(
        &mut self,
        protection: &Arc<Protection>,
        upstream: &Arc<str>,
        closed: &CancellationToken,
    ) {
        if let Some(started_with) = self.started_with.take() {
            protection.watch(upstream, started_with, closed);
        }
    }

    /// Waits a moment for the temporary folder to be deleted, so that a stopping gateway leaves none.
    pub(in crate::upstream) async fn clean_up(self) {
        drop(self.listeners);
        if let Some(temp) = self.temp {
            let _goes_on = timeout(WAIT_FOR_DELETION, temp.delete()).await;
        }
    }
}

fn stdin_pipe() -> io::Result<(PipeReader, pipe::Sender)> {
    let (reader, writer) = io::pipe()?;
    Ok((reader, pipe::Sender::from_owned_fd(writer.into())?))
}
