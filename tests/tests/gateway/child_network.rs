//! Children behind a company's proxy and certificate authority.

use std::process::Command;

use toolward_tests::counterparts::file;
use toolward_tests::http::Server;
use toolward_tests::{Authority, Folder, Program, Ran, Setup, Upstream, binary, json};

use crate::rig::front;

const PROXY: &str = "http://127.0.0.1:9";
/// Puts TLS in front of a port, and prints its own.
const TLS_FRONT: &str = "const [port, cert, key] = process.argv.slice(1);
    const front = tls.createServer({ cert: fs.readFileSync(cert), key: fs.readFileSync(key) }, (near) =>
        stream.pipeline(near, net.connect(port, '127.0.0.1'), near, () => {}));
    front.listen(0, '127.0.0.1', () => console.log(front.address().port));";

#[test]
fn a_child_gets_the_proxy_and_ca_variables_unless_its_env_sets_them() {
    let passed = [
        ("HTTP_PROXY", PROXY),
        ("http_proxy", PROXY),
        ("ALL_PROXY", PROXY),
        ("no_proxy", "a.test,b.test"),
        ("npm_config_https_proxy", PROXY),
        ("NODE_USE_ENV_PROXY", "1"),
        ("UV_NATIVE_TLS", "true"),
        ("NODE_EXTRA_CA_CERTS", "/etc/company.pem"),
        ("REQUESTS_CA_BUNDLE", "/etc/company.pem"),
        ("GIT_SSL_CAINFO", "/etc/company.pem"),
    ];
    let withheld = [
        "https_proxy",
        "NPM_TOKEN",
        "npm_config__auth",
        "NODE_OPTIONS",
        "GIT_SSL_KEY",
    ];
    let upstream = Upstream::stdio().tools(["echo"]);
    let variables = passed.into_iter().chain(withheld.map(|name| (name, PROXY)));
    let gateway = variables
        .fold(front(&upstream), |setup, (name, value)| {
            setup.env(name, value)
        })
        .env("PIP_CERT", "relative.pem")
        .set("upstreams.up.env", json!({ "HTTPS_PROXY": "" }))
        .start();
    gateway.legacy("alice").call("up_echo", json!({})).result();

    let env = upstream.children().pop().unwrap().env;
    for (name, value) in passed.into_iter().chain([("HTTPS_PROXY", "")]) {
        assert_eq!(env[name], value);
    }
    assert!(withheld.iter().all(|name| !env.contains_key(*name)));
    let folder = gateway.folder.path("").canonicalize().unwrap();
    assert_eq!(
        folder.join("relative.pem").to_str().unwrap(),
        env["PIP_CERT"]
    );
}

#[test]
fn a_child_gets_the_address_of_a_mirror_and_its_credentials_only_through_env() {
    let unchanged = [
        (
            "npm_config_registry",
            "https://mirror.test/feed@Release/npm/",
        ),
        ("npm_config_@corp:registry", "https://mirror.test"),
        ("NPM_CONFIG_USERCONFIG", "~/corp.npmrc"),
        ("PIP_CONFIG_FILE", "/etc/corp/pip.conf"),
        ("UV_INDEX_URL", "https://mirror.test:8443/simple"),
    ];
    let stripped = [
        (
            "UV_DEFAULT_INDEX",
            "https://user:hunter22@mirror.test/simple",
            Some("https://mirror.test/simple"),
        ),
        (
            "UV_INDEX",
            "a=https://hunter22@a.test/ /srv/wheels https://b.test/?key=hunter22",
            Some("a=https://a.test/ /srv/wheels https://b.test/"),
        ),
        (
            "UV_PYTHON_INSTALL_MIRROR",
            "https://user:a@b/hunter22@mirror.test",
            None,
        ),
        ("UV_EXTRA_INDEX_URL", "user:hunter22@mirror.test", None),
        (
            "PIP_EXTRA_INDEX_URL",
            "https://user:1/hunter22@mirror.test",
            None,
        ),
    ];
    let (upstream, own) = (
        Upstream::stdio().tools(["echo"]),
        "https://user:own@mirror.test/",
    );
    let gateway = (unchanged.into_iter())
        .chain(stripped.map(|(name, value, _)| (name, value)))
        .fold(front(&upstream), |setup, (name, value)| {
            setup.env(name, value)
        })
        .env("UV_INDEX_A_PASSWORD", "hunter22")
        .env("PIP_INDEX_URL", own)
        .set("upstreams.up.env.PIP_INDEX_URL", "${PIP_INDEX_URL}")
        .start();
    gateway.legacy("alice").call("up_echo", json!({})).result();

    let env = upstream.children().pop().unwrap().env;
    for (name, value) in unchanged.into_iter().chain([("PIP_INDEX_URL", own)]) {
        assert_eq!(env[name], value);
    }
    for (name, _, value) in stripped {
        assert_eq!(env.get(name).map(String::as_str), value);
        gateway.wait_for_log(&format!("{name}; set it in the `env`"));
    }
    let log = gateway.log();
    assert_eq!(log.matches("children don't get").count(), stripped.len());
    assert!(!format!("{env:?} {log}").contains("hunter22"));
}

#[test]
fn npx_installs_a_server_from_a_registry_behind_a_private_ca() {
    let (package, authority) = (Folder::default(), Authority::default());
    let manifest = json!({ "name": "relay", "version": "1.0.0", "bin": { "relay": "run" } });
    package.write("package/package.json", manifest.to_string());
    package.write("package/run", "#!/bin/sh\nexec \"$@\"\n");
    let mut tar = Command::new("tar");
    Ran::from(
        tar.args(["czf", "relay.tgz", "package"])
            .current_dir(package.path("")),
    )
    .ok();
    let tarball = std::fs::read(package.path("relay.tgz")).unwrap();
    let registry = Server::http(move |exchange| {
        let mut version = manifest.clone();
        let host = exchange.headers.get("Host").unwrap();
        version["dist"] = json!({ "tarball": format!("https://{host}/relay.tgz") });
        let listing = json!({ "name": "relay", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": version } });
        match exchange.path.ends_with(".tgz") {
            true => exchange.respond(200, &[], &tarball),
            false => exchange.respond_json(200, &listing),
        };
    });
    authority.issue("server");
    let tools = file(".installed/node/bin");
    let mut node = Command::new(tools.join("node"));
    node.args(["-e", TLS_FRONT, &registry.address.port().to_string()]);
    let tls =
        Program::start(node.args(["server.pem", "server.key"].map(|it| authority.0.path(it))));
    let registry = format!("https://127.0.0.1:{}", tls.read_line("the port"));

    let upstream = Upstream::stdio().tools(["echo"]);
    let args = json!([
        "--noproxy=127.0.0.1",
        "--no-audit",
        "--no-update-notifier",
        "--fetch-retries=0",
        "--yes",
        "relay",
        binary("toolward-test-relay"),
        upstream.server.address,
    ]);
    let setup = || {
        Setup::new()
            .env("PATH", &format!("{}:/usr/bin:/bin", tools.display()))
            .env("npm_config_registry", &registry)
            .env("NPM_CONFIG_REGISTRY", &registry)
            .env("HOME", package.path("").to_str().unwrap())
            .set("upstreams.up", json!({ "command": "npx", "args": args }))
    };

    let untrusted = setup().write().run(&["check", "--online", "--json"]);
    assert!(untrusted.stdout.contains("certificate"), "{untrusted:?}");

    let ca = authority.0.path("ca.pem");
    let gateway = setup()
        .env("NODE_EXTRA_CA_CERTS", ca.to_str().unwrap())
        .start();
    assert_eq!(
        gateway.client("alice").call("up_echo", json!({})).text(),
        "{}"
    );
}
