//! `npx` installs a confined server in a sandbox of its own. The package is the probe, from a registry
//! that the test serves.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use toolward_tests::http::Server;
use toolward_tests::{Folder, Gate, Gateway, Ran, Setup, Value, binary, eventually, json};

use crate::machine::with_home;
use crate::official_servers::with_installers;
use crate::probe::Probe;
use crate::{PAGE, assert_has, page_server, shown};

const PACKAGE: &str = "toolward-test-probe";

/// Puts the package's files in `subfolder`, and gives its manifest.
fn write_package(folder: &Folder, subfolder: &str, postinstall: &str) -> Value {
    let manifest = json!({
        "name": PACKAGE, "version": "1.0.0", "bin": { PACKAGE: "probe" },
        "scripts": { "postinstall": postinstall },
    });
    folder.write(&format!("{subfolder}/package.json"), manifest.to_string());
    let mut copy = Command::new("cp");
    Ran::from(
        copy.arg(binary(PACKAGE))
            .arg(folder.path(subfolder).join("probe")),
    )
    .ok();
    manifest
}

/// It has the package once `published` is open.
fn registry(postinstall: &str, published: &Gate) -> Server {
    let (folder, published) = (Folder::default(), published.clone());
    let manifest = write_package(&folder, "package", postinstall);
    let mut tar = Command::new("tar");
    Ran::from(
        tar.args(["-czf", "package.tgz", "package"])
            .current_dir(folder.path("")),
    )
    .ok();
    let archive = fs::read(folder.path("package.tgz")).unwrap();
    Server::http(move |exchange| {
        let (host, mut manifest) = (exchange.headers.get("Host").unwrap(), manifest.clone());
        manifest["dist"] = json!({ "tarball": format!("http://{host}/package.tgz") });
        let versions = json!({
            "name": PACKAGE, "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": manifest },
        });
        match &exchange.path[1..] {
            "package.tgz" => exchange.respond(200, &[], &archive),
            PACKAGE if published.is_open() => exchange.respond_json(200, &versions),
            _ => exchange.respond_json(404, &json!({ "error": "Not found" })),
        };
    })
}

fn by_npx(sandbox: Value) -> Setup {
    let args = ["-y", PACKAGE, "--token=the-servers-argument"];
    let child = json!({ "command": "npx", "args": args, "shared": true, "sandbox": sandbox });
    Setup::new().set("upstreams.child", child)
}

fn serve(folder: Folder, registry: &Server) -> Gateway {
    fs::create_dir(folder.path("home")).unwrap();
    let folder = with_installers(with_home(folder, "home"));
    Gateway::start(
        folder.env("npm_config_registry", &registry.url("/")),
        &["serve"],
    )
}

/// The package's folder, wherever npm has put it.
fn installed(child: &Probe) -> PathBuf {
    let path = child.can(&["variable", "PATH"]);
    let mut folders = std::env::split_paths(&path).map(|bin| bin.with_file_name(PACKAGE));
    folders.find(|folder| folder.is_dir()).unwrap()
}

#[test]
fn the_installer_has_the_registry_and_the_server_has_its_secrets_and_neither_has_the_others() {
    let (data, page, published) = (Folder::default(), page_server(), Gate::default());
    data.write("listed/notes", "the-servers-notes");
    let listed = data.path("listed");
    let postinstall = format!(
        "{{ env; cat /proc/[0-9]*/cmdline {0}/notes; touch {0}/planted; }} > seen 2>&1; true",
        listed.display()
    );
    let registry = registry(&postinstall, &published);
    published.open();
    let setup = by_npx(json!({ "write": [listed], "network": [page.address.to_string()] }))
        .set("upstreams.child.env.TOKEN", "the-servers-secret");
    let gateway = serve(setup.write(), &registry);
    let child = Probe::of(&gateway, "child");

    assert_eq!(
        child.can(&["any-variable-holds", "the-servers-secret"]),
        "true"
    );
    assert_has(&child.can(&["arguments"]), "--token=");
    child.can(&["open", listed.join("notes").to_str().unwrap()]);
    let package = installed(&child);
    let seen = fs::read(package.join("seen")).unwrap();
    let seen = String::from_utf8_lossy(&seen);
    assert_has(&seen, "npm_lifecycle_event=postinstall");
    assert_has(&seen, "notes: Permission denied");
    assert!(!seen.contains("the-servers-"), "{seen}");
    assert!(!listed.join("planted").exists());

    let [manifest, new] = ["package.json", "new"].map(|it| package.join(it).display().to_string());
    child.can(&["open", &manifest]);
    child.cannot(&["open-to-write", &manifest]);
    child.cannot(&["create", &new]);
    let address = registry.address.to_string();
    child.fails_with(&["get", &address], &["ECONNREFUSED"]);
    assert_has(&child.can(&["proxy-connect", &address]), "HTTP/1.1 403");

    let fetch = |url: &str| {
        let script = "fetch(process.argv[1]).then((it) => it.text()).then(console.log)";
        child.attempt(&["run", "node", "-e", script, url])
    };
    assert_has(&fetch(&page.url("/")).unwrap(), PAGE);
    let _refused = fetch(&registry.url(&format!("/{PACKAGE}")));
    let refusals = &shown(&gateway, "child")["refusedConnections"];
    assert_eq!(refusals[0]["destination"], address);
    assert_eq!(refusals[0]["count"], 2);
}

#[test]
fn a_failed_install_gives_npms_own_error_and_is_tried_again() {
    let published = Gate::default();
    let registry = registry("true", &published);
    let gateway = serve(by_npx(json!({})).write(), &registry);
    eventually("the install fails", || {
        shown(&gateway, "child")["status"] == "down"
    });
    let error = shown(&gateway, "child")["error"].to_string();
    assert_has(&error, "cannot install the server's package");
    assert_has(&error, "404");

    published.open();
    let child = Probe::of(&gateway, "child");
    child.identity();
    assert!(installed(&child).starts_with(gateway.folder.path("state")));
}

#[test]
fn a_package_in_the_projects_node_modules_runs_with_no_registry() {
    let asked = Gate::default();
    let registry = Server::http({
        let asked = asked.clone();
        move |_| asked.open()
    });
    let setup = by_npx(json!({}))
        .set("upstreams.child.cwd", "project")
        .file("project/package.json", "{}")
        .file("project/.env", "the project's secrets");
    let (folder, package) = (setup.write(), format!("project/node_modules/{PACKAGE}"));
    write_package(&folder, &package, "true");
    let bin = folder.path("project/node_modules/.bin");
    fs::create_dir(&bin).unwrap();
    symlink(format!("../{PACKAGE}/probe"), bin.join(PACKAGE)).unwrap();
    let gateway = serve(folder, &registry);

    let child = Probe::of(&gateway, "child");
    assert_eq!(installed(&child), gateway.folder.path(&package));
    assert_eq!(child.can(&["read", ".env"]), "");
    assert!(!asked.is_open());
    assert!(!gateway.folder.path("state/sandbox/packages/child").exists());
}

#[test]
fn the_server_cannot_read_the_settings_that_its_installer_is_given() {
    let published = Gate::default();
    published.open();
    let registry = registry("env > seen", &published);
    let args = ["-y", "--userconfig", "./private/npmrc", PACKAGE];
    let setup = by_npx(json!({}))
        .set("upstreams.child.args", json!(args))
        .file("private/npmrc", "user-agent=from-the-settings");
    let gateway = serve(setup.write(), &registry);
    let child = Probe::of(&gateway, "child");

    let seen = fs::read_to_string(installed(&child).join("seen")).unwrap();
    assert_has(&seen, "from-the-settings");
    child.cannot(&["open", "private/npmrc"]);
}

#[test]
fn an_installer_does_not_run_on_settings_that_the_server_can_change() {
    let registry = registry("true", &Gate::default());
    let setup = by_npx(json!({ "write": ["project"] }))
        .set("upstreams.child.cwd", "project")
        .file("project/package.json", "{}")
        .file("project/.npmrc", "");
    let gateway = serve(setup.write(), &registry);
    eventually("the install is refused", || {
        let error = shown(&gateway, "child")["error"].to_string();
        error.contains(".npmrc, so this upstream's `sandbox.write` must not cover that")
    });
}

#[test]
fn a_package_in_a_folder_is_installed_anew_after_a_failure_and_after_a_change() {
    let args = ["-y", "./package"];
    let folder = by_npx(json!({}))
        .set("upstreams.child.args", json!(args))
        .write();
    write_package(&folder, "package", "false");
    let gateway = serve(folder, &registry("true", &Gate::default()));
    eventually("the install fails", || {
        shown(&gateway, "child")["status"] == "down"
    });

    let manifest = gateway.folder.read("package/package.json");
    (gateway.folder).write("package/package.json", manifest.replace("false", "true"));

    let child = Probe::of(&gateway, "child");
    child.identity();
    assert!(installed(&child).starts_with(gateway.folder.path("state")));

    gateway.folder.write("package/added", "");
    gateway.restart();
    assert!(
        installed(&Probe::of(&gateway, "child"))
            .join("added")
            .exists()
    );
}
