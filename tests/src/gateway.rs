//! A running `toolward serve`.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::http::Request;
use crate::setup::set_path;
use crate::wait::lock;
use crate::{Client, Folder, LEGACY, MODERN, Program, eventually, key_of, wait_for};

/// Stopped when dropped. If the test is failing, its log is printed.
pub struct Gateway {
    /// Its files, its audit log, and the place to run other commands.
    pub folder: Folder,
    args: Vec<String>,
    /// Apart from `folder`, so that logging is not an edit for the gateway to notice.
    output: Folder,
    /// How much of the log is from before the latest start.
    earlier_log: Mutex<usize>,
    process: Mutex<Child>,
    /// Shared with clients, which so follow a restart to its new port.
    address: Arc<Mutex<SocketAddr>>,
}

impl Gateway {
    /// Runs `toolward ARGS` in `folder` and waits until it listens. Most tests use [`crate::Setup::start`].
    #[track_caller]
    pub fn start(folder: Folder, args: &[&str]) -> Self {
        let output = Folder::default();
        let gateway = Self {
            process: Mutex::new(spawn(&folder, args, &output)),
            folder,
            args: args.iter().map(|&arg| arg.to_owned()).collect(),
            output,
            earlier_log: Mutex::new(0),
            address: Arc::new(Mutex::new(([127, 0, 0, 1], 0).into())),
        };
        *lock(&gateway.address) = gateway.announced("MCP endpoint");
        gateway
    }

    /// A client of the last legacy revision, with its session open.
    #[track_caller]
    pub fn legacy(&self, subject: &str) -> Client {
        self.client(subject).speaking(LEGACY)
    }

    pub fn modern(&self, subject: &str) -> Client {
        self.client(subject).speaking(MODERN)
    }

    /// A signed-in client with no session and no revision, as `curl` is, until told what to speak.
    pub fn client(&self, subject: &str) -> Client {
        self.stranger().bearer(&key_of(subject))
    }

    /// The same with no credential.
    pub fn stranger(&self) -> Client {
        Client::following(self.address.clone())
    }

    pub fn address(&self) -> SocketAddr {
        *lock(&self.address)
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.announced("Admin")
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    /// A request to the MCP listener, with no credential.
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, self.address(), path)
    }

    /// A request to the admin listener, signed in as `admin`.
    pub fn admin(&self, method: &str, path: &str) -> Request {
        Request::new(method, self.admin_address(), path).bearer(&key_of("admin"))
    }

    pub fn metrics(&self) -> String {
        self.admin("GET", "/metrics")
            .without("Authorization")
            .send()
            .text()
    }

    /// The sum of the series of `name` that have all these labels; 0 if there are none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.metrics()
            .lines()
            .filter(|line| {
                line.strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with(['{', ' ']))
            })
            .filter(|line| {
                labels
                    .iter()
                    .all(|(label, value)| line.contains(&format!("{label}=\"{value}\"")))
            })
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    /// Everything written to stderr, over all restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path("stderr")).unwrap_or_default())
            .into_owned()
    }

    /// What the latest start printed.
    pub fn stdout(&self) -> String {
        self.output.read("stdout")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), || {
            self.log().contains(text)
        });
    }

    /// Saves a policy and waits until the gateway has tried to load it.
    #[track_caller]
    pub fn set_policy(&self, yaml: &str) {
        self.reload_after(|| self.folder.write("policy.yaml", yaml));
    }

    /// Changes a setting as [`crate::Setup::set`] does, and waits until the gateway has tried to load it.
    #[track_caller]
    pub fn set(&self, path: &str, value: impl Into<Value>) {
        let mut config = serde_json::from_str(&self.folder.read("toolward.yaml"))
            .expect("a Setup wrote the config");
        set_path(&mut config, path, value.into());
        self.reload_after(|| self.folder.write("toolward.yaml", format!("{config:#}\n")));
    }

    #[track_caller]
    pub fn reload_after(&self, change: impl FnOnce()) {
        let reloads = || self.metric("toolward_reloads_total", &[]);
        let before = reloads();
        change();
        eventually("the gateway reloads", || reloads() > before);
    }

    /// Runs `serve --upgrade` on the same files, and waits for nothing.
    pub fn start_upgrade(&self) -> Program {
        Program::start(&mut self.folder.command(&["serve", "--upgrade"]))
    }

    pub fn pid(&self) -> u32 {
        lock(&self.process).id()
    }

    /// Does nothing once the process has ended.
    pub fn signal(&self, signal: Signal) {
        let mut process = lock(&self.process);
        if let Ok(None) = process.try_wait() {
            let _ = kill(Pid::from_raw(process.id().cast_signed()), signal);
        }
    }

    /// SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        wait_for("the gateway exits", || self.exit_status())
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        let _ = lock(&self.process).wait();
    }

    /// Kills the gateway if it still runs, and starts it again on the same files.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        let args: Vec<&str> = self.args.iter().map(String::as_str).collect();
        *lock(&self.earlier_log) = self.log().len();
        *lock(&self.process) = spawn(&self.folder, &args, &self.output);
        let address = self.announced("MCP endpoint");
        *lock(&self.address) = address;
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.process).try_wait().ok().flatten()
    }

    /// The address in the URL that `serve` prints after `label`.
    #[track_caller]
    fn announced(&self, label: &str) -> SocketAddr {
        wait_for(&format!("the gateway prints {label:?}"), || {
            let ended = self.exit_status();
            // When audit records go to stdout, it says this in its log.
            let printed = self.stdout() + self.log().get(*lock(&self.earlier_log)..).unwrap_or("");
            let found = printed.split_inclusive('\n').find_map(|line| {
                let (_, url) = line
                    .strip_suffix('\n')?
                    .split_once(label)?
                    .1
                    .split_once("://")?;
                url.split(['/', ' ']).next()?.parse().ok()
            });
            assert!(
                found.is_some() || ended.is_none(),
                "the gateway did not start: {ended:?}"
            );
            found
        })
    }
}

fn spawn(folder: &Folder, args: &[&str], output: &Folder) -> Child {
    let log = File::options()
        .create(true)
        .append(true)
        .open(output.path("stderr"));
    folder
        .command(args)
        .stdout(File::create(output.path("stdout")).expect("the file for stdout is made"))
        .stderr(log.expect("the log is opened"))
        .spawn()
        .expect("the gateway starts")
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("---- the end of the gateway's log ----");
            for line in &lines[lines.len().saturating_sub(60)..] {
                eprintln!("{line:.500}");
            }
        }
        // A moment to stop its children in good order, but none to finish calls left hanging.
        self.signal(Signal::SIGTERM);
        let start = Instant::now();
        eventually("the gateway exits", || {
            self.exit_status().is_some() || start.elapsed() > Duration::from_millis(500)
        });
        self.kill();
    }
}
