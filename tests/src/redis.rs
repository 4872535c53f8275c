//! A real `redis-server` on a Unix socket, which keeps its data through `kill -9`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::wait::lock;
use crate::{Folder, Ran, Setup, eventually, json};

/// Set to `redis`, it gives every [`Setup`] a Redis of its own in place of the embedded store.
const STORE: &str = "TOOLWARD_TEST_STORE";
const CONFIG: &str = "sentinel.conf";

/// Runs the tests of this binary that `filters` choose once more, on Redis.
#[track_caller]
pub fn again_on_redis(filters: &[&str]) {
    let mut tests = Command::new(std::env::current_exe().expect("the test knows its own path"));
    let ran = Ran::from(tests.args(filters).env(STORE, "redis"));
    assert!(
        !ran.ok().contains("ok. 0 passed"),
        "no test matches {filters:?}"
    );
}

/// Killed when dropped.
pub struct Redis {
    folder: Folder,
    settings: Vec<String>,
    process: Mutex<Child>,
}

impl Setup {
    /// Makes the gateway one of the replicas on `redis`.
    pub fn redis(self, redis: &Redis) -> Self {
        let secret = "the-secret-that-test-replicas-share";
        self.set("store", json!({ "redis": redis.url(), "secret": secret }))
    }

    pub(crate) fn on_chosen_store(self) -> Self {
        if std::env::var_os(STORE).is_none_or(|store| store != "redis") {
            return self;
        }
        let redis = Redis::start();
        let mut setup = self.redis(&redis);
        setup.folder.redis = Some(Box::new(redis));
        setup
    }
}

impl Redis {
    #[track_caller]
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// With more settings, as on the command line: `["--requirepass", "word"]`.
    #[track_caller]
    pub fn with(settings: &[&str]) -> Self {
        let own = ["--save", "", "--appendonly", "yes", "--appendfsync", "no"];
        Self::run_in(Folder::default(), &[&own, settings].concat())
    }

    /// A sentinel with this text as its config file.
    #[track_caller]
    pub fn sentinel(config: &str, settings: &[&str]) -> Self {
        let folder = Folder::default();
        folder.write(CONFIG, config);
        Self::run_in(folder, &[&["--sentinel"], settings].concat())
    }

    #[track_caller]
    fn run_in(folder: Folder, settings: &[&str]) -> Self {
        let settings = Vec::from_iter(settings.iter().map(|&setting| setting.to_owned()));
        Self {
            process: Mutex::new(spawn(&folder, &settings)),
            folder,
            settings,
        }
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.folder.path("socket").display())
    }

    pub fn log(&self) -> String {
        self.folder.read("log")
    }

    /// What `redis-cli` prints for a command.
    #[track_caller]
    pub fn run(&self, command: &[&str]) -> String {
        let mut cli = Command::new("redis-cli");
        cli.arg("-s").arg(self.folder.path("socket")).args(command);
        Ran::from(&mut cli).ok().trim_end().to_owned()
    }

    /// SIGSTOP makes it hang, and SIGCONT lets it go on.
    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(lock(&self.process).id().cast_signed());
        kill(pid, signal).expect("Redis is running");
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&self) {
        let mut process = lock(&self.process);
        let _ = process.kill();
        let _ = process.wait();
    }

    /// Kills it if it still runs, and starts it again on the same data.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        *lock(&self.process) = spawn(&self.folder, &self.settings);
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

#[track_caller]
fn spawn(folder: &Folder, settings: &[String]) -> Child {
    let mut process = Command::new("redis-server")
        .args(folder.path(CONFIG).exists().then_some(CONFIG))
        .args(["--port", "0", "--unixsocket", "socket", "--logfile", "log"])
        .args(settings)
        .current_dir(folder.path(""))
        .spawn()
        .expect("redis-server is installed");
    let answer = || {
        let (mut socket, mut line) = (UnixStream::connect(folder.path("socket"))?, String::new());
        socket.write_all(b"PING\r\n")?;
        BufReader::new(socket).read_line(&mut line).map(|_| line)
    };
    eventually("Redis answers", || {
        let is_running = matches!(process.try_wait(), Ok(None));
        assert!(is_running, "Redis did not start: {}", folder.read("log"));
        answer().is_ok_and(|line| !line.is_empty() && !line.starts_with("-LOADING"))
    });
    process
}
