//! The real clients and servers that `scripts/install-counterparts` puts under `tests/interop`.
//!
//! A counterpart that is missing fails the test that wants it, and says how to get it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A version of the official Python SDK. Each has an environment of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PythonSdk {
    /// `mcp` 1.x, which knows only the revisions that start with `initialize`.
    Mcp1,
    /// `mcp` 2.x, which knows both eras.
    Mcp2,
}

/// Runs `script`, a path under `tests/interop`, with that SDK installed.
pub fn python(sdk: PythonSdk, script: &str) -> Command {
    let mut command = Command::new(file(match sdk {
        PythonSdk::Mcp1 => ".installed/mcp1/bin/python",
        PythonSdk::Mcp2 => ".installed/mcp2/bin/python",
    }));
    command.arg(file(script));
    command
}

/// Runs the command that an npm package installs, such as `mcp-inspector`.
pub fn npm_bin(name: &str) -> Command {
    node(&format!("node_modules/.bin/{name}"))
}

/// Runs the command that a server from PyPI installs, such as `mcp-server-time`.
pub fn pypi_bin(name: &str) -> Command {
    Command::new(file(&format!(".installed/servers/bin/{name}")))
}

/// Runs the reference SQLite server on a database. It is written for the Python SDK 1.x.
pub fn sqlite_server(database: &Path) -> Command {
    let mut command = Command::new(file(".installed/mcp1/bin/mcp-server-sqlite"));
    command.arg("--db-path").arg(database);
    command
}

/// Runs Open Policy Agent as a server, which asks nobody about newer versions.
pub fn opa_server(address: SocketAddr) -> Command {
    let mut command = Command::new(file(".installed/bin/opa"));
    command.args(["run", "--server", "--skip-version-check", "--addr"]);
    command.arg(address.to_string());
    command
}

/// Runs the example service that has Presidio behind it, which prints its URL.
pub fn presidio_service() -> Command {
    let mut command = Command::new(file("presidio/.installed/bin/python"));
    command.arg(file("../../examples/checks/presidio/serve.py"));
    command.args(["--port", "0", "--model"]);
    command.arg(file(".installed/en_core_web_sm"));
    command
}

/// Runs Milvus Lite's server on a folder. It prints its port.
pub fn milvus_lite(data: &Path) -> Command {
    let mut command = Command::new(file("milvus/.installed/bin/python"));
    command.arg(file("python/milvus_server.py")).arg(data);
    command
}

/// Runs `script`, a TypeScript or JavaScript file under `tests/interop`.
pub fn node(script: &str) -> Command {
    let mut command = Command::new(file(".installed/bin/node"));
    command.arg(file(script));
    command
}

/// Runs Docker Compose, which reads its files without an engine.
pub fn compose() -> Command {
    Command::new(file(".installed/bin/docker-compose"))
}

/// Runs the system's nginx, which Debian keeps where an ordinary user's PATH doesn't reach.
pub fn nginx() -> Command {
    let path = std::env::var("PATH").unwrap_or_default();
    let mut command = Command::new("nginx");
    command.env("PATH", format!("{path}:/usr/sbin"));
    command
}

/// Runs Debian's glewlwyd, which is unpacked and not installed.
pub fn glewlwyd() -> Command {
    let mut command = Command::new(file(".installed/glewlwyd/usr/bin/glewlwyd"));
    command.env("LD_LIBRARY_PATH", file(".installed/glewlwyd/libraries"));
    command
}

/// A path under `tests/interop`.
pub fn file(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("interop")
        .join(relative);
    assert!(
        path.exists(),
        "{} is missing: run scripts/install-counterparts",
        path.display()
    );
    path
}
