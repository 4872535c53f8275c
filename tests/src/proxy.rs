//! A real tinyproxy on a loopback port, and the variables that name a proxy.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use crate::{Folder, Port, Program, eventually};

const VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// Killed when dropped.
pub struct Tinyproxy {
    _process: Program,
    port: Port,
    folder: Folder,
}

impl Tinyproxy {
    /// `settings` are more lines of its config. Like a company's proxy, it opens tunnels only to the
    /// ports of `ConnectPort` lines.
    #[track_caller]
    pub fn start(settings: &str) -> Self {
        let (port, folder) = (Port::default(), Folder::default());
        let (address, log) = (port.address(), folder.path("log"));
        let config = format!(
            "Listen 127.0.0.1\nPort {}\nLogFile {log:?}\nLogLevel Connect\nConnectPort 443\n{settings}\n",
            address.port()
        );
        folder.write("config", config);
        let mut command = Command::new("tinyproxy");
        let process = Program::start(command.args(["-d", "-c"]).arg(folder.path("config")));
        eventually("tinyproxy listens", || TcpStream::connect(address).is_ok());
        Self {
            _process: process,
            port,
            folder,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Whether it has been sent a request that starts so, such as `CONNECT localhost:443`.
    pub fn was_sent(&self, request: &str) -> bool {
        self.folder.read("log").contains(&format!("): {request}"))
    }
}

/// The proxy variables of whoever runs the tests, for a command that needs the internet.
pub fn own_proxies() -> impl Iterator<Item = (String, String)> {
    names().filter_map(|name| std::env::var(&name).ok().map(|value| (name, value)))
}

/// Keeps a command from inheriting them, since that proxy can't reach a test's servers. A variable
/// that the test has set stays.
pub fn without_own_proxies(command: &mut Command) -> &mut Command {
    for name in names() {
        if command.get_envs().all(|(set, _)| *set != *name) {
            command.env_remove(name);
        }
    }
    command
}

fn names() -> impl Iterator<Item = String> {
    (VARIABLES.iter()).flat_map(|&name| [name.to_owned(), name.to_uppercase()])
}
