//! Child processes that speak MCP on stdin and stdout.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use toolward_protocol::{Frame, Message, Rejected};

use super::connection::{Channel, Connection};
use super::failure::Failure;
use super::links::Links;
use super::router::Audience;
use super::{SharedState, reaper};
use crate::config::{Command, Transport};
use crate::net::Line;

/// All that a child gets of the gateway's own environment.
const INHERITED: [&str; 10] = [
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
];
/// The time that a child has to end after its stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
const LOG_LINE: usize = 8 << 10;
const LOG_LINES_PER_SECOND: u32 = 100;

/// Starts an upstream's children, at most `max_children` at a time.
pub(super) struct Launcher {
    command: Command,
    room: Arc<Semaphore>,
}

/// A child's stdin: a queue of lines, each with a sender that is told once the line has been
/// written.
pub(super) struct Stdin(mpsc::Sender<(String, oneshot::Sender<()>)>);

impl Launcher {
    pub(super) fn new(command: &Command) -> Self {
        Self {
            command: command.clone(),
            room: Arc::new(Semaphore::new(
                command.max_children.min(Semaphore::MAX_PERMITS),
            )),
        }
    }

    pub(super) async fn launch(
        &self,
        shared: &Arc<SharedState>,
        audience: &Arc<Audience>,
        links: &Links,
    ) -> Result<Arc<Connection>, Failure> {
        let place = self.make_room(links).await?;
        let Command {
            program,
            args,
            env,
            cwd,
            ..
        } = &self.command;
        let mut child = tokio::process::Command::new(program)
            .args(args.iter().map(|arg| arg.expose()))
            .env_clear()
            .envs(
                INHERITED
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .envs(env.iter().map(|(name, value)| (name, value.expose())))
            .current_dir(cwd)
            // The child gets a process group of its own, so that what a wrapper such as `npx`
            // starts can be stopped with it.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                Failure::Unreachable(format!(
                    "cannot start {} in {}: {error}",
                    program.display(),
                    cwd.display()
                ))
            })?;
        let group = child
            .id()
            .and_then(|id| id.try_into().ok())
            .map(Pid::from_raw);
        let (Some(group), Some(stdin), Some(stdout), Some(stderr)) = (
            group,
            child.stdin.take(),
            child.stdout.take(),
            child.stderr.take(),
        ) else {
            return Err(Failure::Unreachable("the child has no pipes".into()));
        };
        reaper::watch(group);

        let (lines, queued) = mpsc::channel(16);
        let connection = Connection::new(shared, audience, Channel::Child(Stdin(lines)));
        tokio::spawn(
            connection
                .closed
                .clone()
                .run_until_cancelled_owned(write_lines(stdin, queued)),
        );
        tokio::spawn(read_frames(stdout, connection.clone()));
        tokio::spawn(log_lines(stderr, shared.clone()));
        shared
            .services
            .goodbyes
            .spawn(supervise(child, group, connection.clone(), place));
        Ok(connection)
    }

    async fn make_room(&self, links: &Links) -> Result<OwnedSemaphorePermit, Failure> {
        // A child may be in use for a moment, as when its lists are fetched, so look twice.
        for wait in [GRACE / 4, WAIT_FOR_ROOM] {
            if self.room.available_permits() == 0 {
                links.evict_a_child();
            }
            if let Ok(Ok(place)) = timeout(wait, self.room.clone().acquire_owned()).await {
                return Ok(place);
            }
        }
        Err(Failure::not_sent(format_args!(
            "all {} children are busy (max_children)",
            self.command.max_children
        )))
    }
}

impl Stdin {
    pub(super) async fn write(&self, frame: &Frame) -> Result<(), Failure> {
        let (done, written) = oneshot::channel();
        let queued = self.0.send(([&frame.line(), "\n"].concat(), done)).await;
        if queued.is_err() || written.await.is_err() {
            return Err(Failure::Unreachable("the child has ended".into()));
        }
        Ok(())
    }
}

/// Runs as a task of its own, so that a request that is given up never leaves half a line behind.
async fn write_lines(
    mut stdin: ChildStdin,
    mut queued: mpsc::Receiver<(String, oneshot::Sender<()>)>,
) {
    while let Some((line, done)) = queued.recv().await {
        if !done.is_closed() && stdin.write_all(line.as_bytes()).await.is_err() {
            return;
        }
        let _given_up = done.send(());
    }
}

async fn read_frames(stdout: ChildStdout, connection: Arc<Connection>) {
    let shared = &connection.shared;
    let (mut stdout, mut log) = (BufReader::new(stdout), Log::new(shared));
    while let Ok(Some(line)) = Line::read(&mut stdout, shared.bounds.response).await {
        match line {
            Line::Whole(line) if is_frame(&line) => {
                connection
                    .receive(Message::parse(line, shared.strictness()), None)
                    .await
            }
            Line::Whole(line) => log.line("stdout", &String::from_utf8_lossy(&line)),
            Line::TooLong { head, tail } => {
                connection
                    .receive(Err(Rejected::overlong(&head, &tail)), None)
                    .await
            }
            Line::Endless => {
                return connection
                    .broke("the child wrote a line with no end, far past bounds.response");
            }
        }
    }
    connection.broke("the child ended");
}

/// Whatever else a child prints on stdout is a banner or a log line, in JSON or not.
fn is_frame(line: &[u8]) -> bool {
    let start = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii_start();
    matches!(start.first(), Some(b'{' | b'['))
        && memchr::memmem::find(line, b"\"jsonrpc\"").is_some()
}

async fn log_lines(stderr: ChildStderr, shared: Arc<SharedState>) {
    let (mut stderr, mut log) = (BufReader::new(stderr), Log::new(&shared));
    while let Ok(Some(line)) = Line::read(&mut stderr, LOG_LINE).await {
        match line {
            Line::Whole(line) => log.line("stderr", &String::from_utf8_lossy(&line)),
            Line::TooLong { head, .. } => log.line("stderr", &(head + "…")),
            Line::Endless => log.line("stderr", "(a line with no end)"),
        }
    }
}

/// Stops the child in the specification's order: stdin closed, then SIGTERM, then SIGKILL.
async fn supervise(
    mut child: Child,
    group: Pid,
    connection: Arc<Connection>,
    _place: OwnedSemaphorePermit,
) {
    let shared = &connection.shared;
    let _counted = shared.services.metrics.child(&shared.name);
    let ended = match connection.closed.run_until_cancelled(child.wait()).await {
        Some(status) => Some(status),
        None => timeout(GRACE, child.wait()).await.ok(),
    };
    if let Some(Ok(status)) =
        ended.filter(|status| !status.as_ref().is_ok_and(|status| status.success()))
    {
        tracing::warn!(upstream = &*shared.name, "the child ended with {status}");
    }
    if killpg(group, Signal::SIGTERM).is_ok() {
        let all_gone = async {
            let _status = child.wait().await;
            while killpg(group, None).is_ok() {
                sleep(GRACE / 50).await;
            }
        };
        if timeout(GRACE, all_gone).await.is_err() {
            let _gone = killpg(group, Signal::SIGKILL);
        }
    }
    let _gone = child.kill().await;
    reaper::release(group);
    // The child's last frames may still be in the pipe. The pipe's end closes the connection,
    // unless a daemon keeps the pipe open.
    let _held = timeout(GRACE, connection.closed.cancelled()).await;
    connection.broke("the child ended");
}

/// Logs a child's output under its name, at a rate that can't drown the gateway's own log.
struct Log<'a> {
    shared: &'a SharedState,
    second: Instant,
    lines: u32,
}

impl<'a> Log<'a> {
    fn new(shared: &'a SharedState) -> Self {
        Self {
            shared,
            second: Instant::now(),
            lines: 0,
        }
    }

    fn line(&mut self, stream: &str, text: &str) {
        if self.second.elapsed() >= Duration::from_secs(1) {
            (self.second, self.lines) = (Instant::now(), 0);
        }
        self.lines = self.lines.saturating_add(1);
        let upstream = &*self.shared.name;
        if self.lines == LOG_LINES_PER_SECOND + 1 {
            tracing::warn!(
                upstream,
                stream,
                "the child is flooding the log, so lines are left out"
            );
        }
        if self.lines > LOG_LINES_PER_SECOND || text.is_empty() {
            return;
        }
        let mut text = text.to_owned();
        if let Transport::Command(command) = &self.shared.config.transport {
            // A short value is a flag or a level, and masking it would mangle ordinary words.
            for value in command
                .env
                .iter()
                .map(|(_, value)| value.expose())
                .filter(|value| value.len() >= 12)
            {
                text = text.replace(value.as_str(), "[REDACTED:env]");
            }
        }
        tracing::info!(upstream, stream, "{text}");
    }
}
