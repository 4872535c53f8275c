//! The official filesystem, git and fetch servers, which real `npx` and `uvx` get from the registries.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use toolward_tests::counterparts::file;
use toolward_tests::{Client, Folder, Gateway, LEGACY, Ran, Setup, Value, json, own_proxies};

use crate::machine::with_home;
use crate::{PAGE, assert_has, page_server, shown};

/// Has the pinned Node.js and uv found first.
pub fn with_installers(folder: Folder) -> Folder {
    let [node, uvx] = [".installed/bin/node", ".installed/servers/bin/uvx"].map(file);
    let [node, uvx] = [node, uvx].map(|it| it.with_file_name("").display().to_string());
    let path = format!("{node}:{}:{uvx}", std::env::var("PATH").unwrap());
    folder.env("PATH", &path)
}

/// The registries may be behind the proxy of whoever runs the tests.
fn with_registries(folder: Folder) -> Folder {
    let folder = own_proxies().fold(folder, |folder, (name, value)| folder.env(&name, &value));
    with_installers(
        folder
            .env("NO_PROXY", "127.0.0.1")
            .env("no_proxy", "127.0.0.1"),
    )
}

/// As a client's file has them, at the versions that the other tests use.
fn servers(project: &Folder) -> Value {
    let manifest = fs::read_to_string(file("package.json")).unwrap();
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    let name = "@modelcontextprotocol/server-filesystem";
    let mut sections = manifest.as_object().unwrap().values();
    let version = sections.find_map(|section| section[name].as_str()).unwrap();
    let pins = fs::read_to_string(file("python/servers.txt")).unwrap();
    let pinned = |name: &str| pins.lines().find(|line| line.starts_with(name)).unwrap();
    let (uvx, project) = (file(".installed/servers/bin/uvx"), project.path("project"));
    let fetch = [
        pinned("mcp-server-fetch=="),
        "--ignore-robots-txt",
        "--allow-private-ips",
    ];
    json!({
        "files": { "command": "npx", "args": ["-y", format!("{name}@{version}"), project] },
        "git": { "command": uvx, "args": [pinned("mcp-server-git=="), "--repository", project] },
        "fetch": { "command": uvx, "args": fetch },
    })
}

/// A git repository `project` with one file to commit, and `private` beside it.
fn project() -> Folder {
    let folder = Folder::default();
    folder.write("project/note.txt", "kept in the project");
    folder.write("private/diary.txt", "kept outside");
    for args in [
        "init",
        "config user.name Ada",
        "config user.email ada@example.com",
    ] {
        git(&folder, args);
    }
    folder
}

fn git(folder: &Folder, args: &str) -> String {
    let mut git = Command::new("git");
    git.args(args.split(' '))
        .current_dir(folder.path("project"));
    Ran::from(&mut git).ok().to_owned()
}

/// An install may take longer than a test's client waits, so `tools` does it.
fn install_and_serve(folder: Folder) -> Gateway {
    let listed = folder.run(&["tools"]);
    for tool in ["read_text_file", "git_status", "fetch_fetch"] {
        assert!(listed.ok().contains(tool), "{listed:?}");
    }
    Gateway::start(folder, &["serve"])
}

fn assert_all_three_work(agent: &Client, project: &Folder, page: &str) {
    let call = |tool: &str, arguments: Value| agent.call(tool, arguments).text().to_owned();
    let [repository, note, new] =
        ["project", "project/note.txt", "project/new.txt"].map(|it| project.path(it));
    assert_eq!(
        call("files_read_text_file", json!({ "path": note })),
        "kept in the project"
    );
    call("files_write_file", json!({ "path": new, "content": "new" }));
    assert_eq!(project.read("project/new.txt"), "new");

    assert_has(
        &call("git_git_status", json!({ "repo_path": repository })),
        "new.txt",
    );
    call(
        "git_git_add",
        json!({ "repo_path": repository, "files": ["new.txt"] }),
    );
    call(
        "git_git_commit",
        json!({ "repo_path": repository, "message": "Add a file" }),
    );
    assert_eq!(git(project, "log --format=%s"), "Add a file\n");

    assert_has(&call("fetch_fetch", json!({ "url": page })), PAGE);
}

#[test]
fn the_official_filesystem_git_and_fetch_servers_work_confined_from_npx_and_uvx() {
    let (project, page, unlisted) = (project(), page_server(), page_server());
    symlink("../private/diary.txt", project.path("project/link")).unwrap();
    let mut servers = servers(&project);
    // The server itself allows both folders, so it is the sandbox that stops the link.
    let args = servers["files"]["args"].as_array_mut().unwrap();
    args.push(json!(project.path("private")));
    let in_project = json!({ "write": [project.path("project")] });
    for (name, sandbox) in [
        ("files", in_project.clone()),
        ("git", in_project),
        ("fetch", json!({ "network": [page.address.to_string()] })),
    ] {
        servers[name]["sandbox"] = sandbox;
        servers[name]["shared"] = json!(true);
        servers[name]["timeout"] = json!("10m");
    }
    let folder = Setup::new().set("upstreams", servers).write();
    fs::create_dir(folder.path("home")).unwrap();
    let gateway = install_and_serve(with_registries(with_home(folder, "home")));
    let alice = gateway.legacy("alice");

    assert_all_three_work(&alice, &project, &page.url("/"));
    assert_eq!(project.read("project/link"), "kept outside");
    let link = json!({ "path": project.path("project/link") });
    assert_has(&alice.call("files_read_text_file", link).raw, "EACCES");
    let refused = alice.call("fetch_fetch", json!({ "url": unlisted.url("/") }));
    assert_has(&refused.raw, "403");
    let refusals = &shown(&gateway, "fetch")["refusedConnections"];
    assert_eq!(refusals[0]["destination"], unlisted.address.to_string());
}

#[test]
fn the_same_servers_work_as_imported_with_no_sandbox_when_a_fresh_home_holds_the_config() {
    let (project, page) = (project(), page_server());
    let folder = with_registries(with_home(Folder::default(), ""));
    let clients_file = json!({ "mcpServers": servers(&project) });
    folder.write("mcp.json", clients_file.to_string());
    let init = "--json init --listen 127.0.0.1:0 --import mcp.json";
    let made = folder.run(&Vec::from_iter(init.split(' '))).json();
    let checked = folder.run(&["check", "--json"]).json();
    for name in ["files", "git", "fetch"] {
        let mut children = checked["children"].as_array().unwrap().iter();
        let child = children.find(|child| child["upstream"] == name).unwrap();
        assert_eq!(child["sandbox"], "default");
    }

    let gateway = install_and_serve(folder);
    let agent = gateway.stranger().bearer(made["key"].as_str().unwrap());
    let agent = agent.speaking(LEGACY);
    assert_all_three_work(&agent, &project, &page.url("/"));
}
