//! A private certificate authority from `openssl`, with `curl` as its client and Node as its server.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};

use crate::counterparts::node;
use crate::{Folder, Program, Upstream, without_own_proxies};

pub struct Authority(pub Folder);

impl Default for Authority {
    fn default() -> Self {
        let authority = Self(Folder::default());
        authority.certify("ca", "-addext basicConstraints=critical,CA:TRUE");
        authority
    }
}

impl Authority {
    /// Writes `NAME.pem` and `NAME.key`, good for this machine, and returns what they hold.
    pub fn issue(&self, name: &str) -> (String, String) {
        self.certify(
            name,
            "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost,IP:127.0.0.1",
        );
        (
            self.0.read(&format!("{name}.pem")),
            self.0.read(&format!("{name}.key")),
        )
    }

    /// The same as [`Self::issue`], but with no extension, and so of X.509 version 1.
    pub fn issue_version_1(&self, name: &str, common_name: &str) -> (String, String) {
        self.certify(name, "");
        self.openssl(&format!(
            "req -config /dev/null -new -key {name}.key -subj /CN={common_name} -out {name}.csr"
        ));
        let sign = format!("-in {name}.csr -CA ca.pem -CAkey ca.key -out {name}.pem");
        // From OpenSSL 3.2 on, only `req` can make version 1, and only when it is told to.
        let newer = format!("req -config /dev/null -x509v1 {sign}");
        if (self.run(Command::new("openssl").args(newer.split_whitespace()))).is_none() {
            self.openssl(&format!("x509 -req {sign}"));
        }
        ["pem", "key"]
            .map(|ending| self.0.read(&format!("{name}.{ending}")))
            .into()
    }

    /// A server that fronts `upstream`, and the settings that reach it.
    pub fn front(&self, upstream: &Upstream) -> (Program, Value) {
        self.issue("server");
        self.issue("client");
        let path = |name: &str| self.0.path(name);
        let mut command = node("oauth/tls-front.ts");
        command
            .arg(upstream.server.address.port().to_string())
            .args(["server.pem", "server.key", "ca.pem"].map(path));
        let front = Program::start(&mut command);
        let url = format!("https://localhost:{}/mcp", front.read_line("the port"));
        (
            front,
            json!({ "url": url, "ca": path("ca.pem"), "client_cert": path("client.pem"), "client_key": path("client.key") }),
        )
    }

    /// Puts TLS up to `version` in front of any server, with `NAME.pem`. Gives its port.
    pub fn relay(&self, name: &str, server: SocketAddr, version: &str) -> (Program, u16) {
        let mut command = node("network/tls-relay.ts");
        command
            .arg(server.port().to_string())
            .args(["pem", "key"].map(|ending| self.0.path(&format!("{name}.{ending}"))))
            .arg(version);
        let relay = Program::start(&mut command);
        let port = relay.read_line("the port").parse();
        (relay, port.expect("the relay prints its port"))
    }

    /// Writes `NAME.pem` and `NAME.key`. Unless `options` name a CA, the certificate is self-signed.
    pub fn certify(&self, name: &str, options: &str) {
        self.openssl(&format!(
            "req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
             -subj /CN={name} -out {name}.pem -keyout {name}.key {options}"
        ));
    }

    pub fn openssl(&self, arguments: &str) {
        self.run(Command::new("openssl").args(arguments.split_whitespace()))
            .expect("openssl 3 takes the arguments");
    }

    /// What `curl` prints when it trusts this authority alone; `None` if it fails.
    pub fn curl(&self, arguments: &[&str]) -> Option<String> {
        self.run(
            Command::new("curl")
                .args(["-s", "--max-time", "30", "--cacert", "ca.pem"])
                .args(arguments),
        )
    }

    fn run(&self, command: &mut Command) -> Option<String> {
        let output = without_own_proxies(command)
            .current_dir(self.0.path(""))
            .output()
            .expect("the program is installed");
        output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
