//! The variables, paths and texts that an imported server's child gets.

use std::path::PathBuf;

use toolward_tests::{Gateway, Upstream, Value, each, json};

use super::{child, entry, real, serve, user};

#[test]
fn each_client_expands_its_own_variables_and_no_others() {
    let written = [
        "${SET}",
        "$SET",
        "${UNSET:-info}",
        "${SET:-info}",
        "${env:SET}",
        "5$${SET}",
    ];
    let common = ["v", "$SET", "info", "v", "v", "5$v"];
    let cases = [
        ("claude_desktop_config.json", "mcpServers", written),
        (
            "p/.mcp.json",
            "mcpServers",
            ["v", "$SET", "info", "v", "${env:SET}", "5$v"],
        ),
        (
            "p/.gemini/settings.json",
            "mcpServers",
            ["v", "v", "info", "v", "${env:SET}", "5$v"],
        ),
        (
            "p/.vscode/mcp.json",
            "servers",
            [
                "${SET}",
                "$SET",
                "${UNSET:-info}",
                "${SET:-info}",
                "v",
                "5$${SET}",
            ],
        ),
        ("p/.cursor/mcp.json", "mcpServers", common),
        (
            "home/.codeium/windsurf/mcp_config.json",
            "mcpServers",
            common,
        ),
        (
            "p/copy.json",
            "mcpServers",
            ["v", "v", "info", "v", "v", "5$v"],
        ),
    ];
    each(cases, |(file, key, expected)| {
        let (folder, upstream) = (user().env("SET", "v"), Upstream::stdio().tools(["echo"]));
        let env: Value = (written.iter().enumerate())
            .map(|(n, value)| (format!("V{n}"), *value))
            .collect();
        let server = entry(&upstream, written[2], json!({ "env": env }));
        folder.write(file, json!({ key: { "s": server } }).to_string());

        let (_gateway, agent, _) = serve(folder, file);

        let env = child(&upstream, &agent).env;
        assert_eq!([0, 1, 2, 3, 4, 5].map(|n| &env[&format!("V{n}")]), expected);
        assert_eq!(env["ARG"], expected[2]);
    });
}

#[test]
fn a_relative_script_keeps_its_folder() {
    let cases = [
        ("p/.mcp.json", "p"),
        ("p/.cursor/mcp.json", "p"),
        ("p/.gemini/settings.json", "p"),
        ("p/copy.json", "p"),
        ("p/claude_desktop_config.json", "p"),
        ("home/.cursor/mcp.json", "home"),
    ];
    each(cases, |(file, project)| {
        let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
        let config = upstream.config();
        let script = format!("exec {} {}", config["command"], config["args"][0]);
        folder.write(&format!("{project}/bin/server.sh"), script);
        let server = json!({ "command": "sh", "args": ["bin/server.sh"] });
        folder.write(file, json!({ "mcpServers": { "s": server } }).to_string());

        let (gateway, agent, _) = serve(folder, file);

        assert_eq!(child(&upstream, &agent).cwd, real(&gateway.folder, project));
    });
}

#[test]
fn the_workspace_of_a_users_own_file_is_not_the_whole_home_folder() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    let servers =
        json!({ "mcpServers": { "s": entry(&upstream, "${workspaceFolder}", json!({})) } });
    folder.write("home/.cursor/mcp.json", servers.to_string());

    let (gateway, agent, _) = serve(folder, "home/.cursor/mcp.json");

    assert_eq!(
        PathBuf::from(&child(&upstream, &agent).env["ARG"]),
        real(&gateway.folder, "")
    );
}

#[test]
fn vs_codes_env_file_inputs_cwd_and_tilde_reach_the_child() {
    let (folder, upstream) = (
        user().env("INPUT_PATH", "asked"),
        Upstream::stdio().tools(["echo"]),
    );
    let dotenv = "\u{feff}# keys\r\nexport A=hunter2 # mine\r\nB=\"x # y\\nz\"\r\nC='${A} $A'\r\nD=file\r\nE=\r\nF=two words\r\n";
    folder.write("p/.env", dotenv);
    folder.write("p/sub/x", "");
    let env =
        json!({ "D": "entry", "G": "${input:path}", "H": "${input:level}", "PATH": "/extra" });
    let server = entry(
        &upstream,
        "~/notes",
        json!({ "envFile": "${workspaceFolder}/.env", "cwd": "sub", "env": env }),
    );
    let inputs = json!([{ "id": "path" }, { "id": "level", "default": "warn" }]);
    let settings = json!({ "folders": [{ "path": "." }], "settings": { "mcp": { "inputs": inputs, "servers": { "s": server } } } });
    folder.write("p/team.code-workspace", settings.to_string());

    let (gateway, agent, _) = serve(folder, "p/team.code-workspace");

    let (folder, started) = (&gateway.folder, child(&upstream, &agent));
    assert_eq!(
        ["A", "B", "C", "D", "E", "F", "G", "H"].map(|name| &started.env[name]),
        [
            "hunter2",
            "x # y\nz",
            "${A} $A",
            "entry",
            "",
            "two words",
            "asked",
            "warn"
        ]
    );
    assert_eq!(
        started.env["PATH"],
        std::env::var("PATH").unwrap() + ":/extra"
    );
    assert_eq!(
        PathBuf::from(&started.env["ARG"]),
        real(folder, "home").join("notes")
    );
    assert_eq!(started.cwd, real(folder, "p/sub"));
    assert!(!folder.read("out/toolward.yaml").contains("hunter2"));

    gateway.reload_after(|| folder.write("p/.env", "A=rotated"));
    assert_eq!(child(&upstream, &agent).env["A"], "rotated");
}

#[test]
fn a_dev_containers_variables_are_filled_in() {
    let cases = [
        ("p/.devcontainer/devcontainer.json", "vscode"),
        ("p/.devcontainer/devcontainer.json", "any"),
        ("p/.devcontainer/go/devcontainer.json", "vscode"),
        ("p/.devcontainer.json", "vscode"),
    ];
    each(cases, |(file, client)| {
        let (folder, upstream) = (user().env("SET", "v"), Upstream::stdio().tools(["echo"]));
        let env = json!({
            "A": "${localEnv:SET} ${localEnv:SET:no} ${localEnv:UNSET:image:tag} ${env:UNSET:-x}",
            "B": "${localWorkspaceFolderBasename} ${containerWorkspaceFolderBasename}",
            "C": "${localWorkspaceFolder}",
        });
        let servers = json!({
            "s": entry(&upstream, "${containerWorkspaceFolder}", json!({ "env": env })),
            "inner": { "command": "sh", "args": ["${containerEnv:HOME}"] },
            "id": { "command": "sh", "args": ["${devcontainerId}"] },
            "editor": { "command": "sh", "args": ["${fileDirname}"] },
        });
        let text = json!({ "customizations": { "vscode": { "mcp": { "servers": servers } } } });
        folder.write(file, text.to_string());

        let init = "--json init out --listen 127.0.0.1:0 --client";
        let init = Vec::from_iter(init.split(' ').chain([client, "--import", file]));
        let made = folder.run(&init).json();
        let gateway = Gateway::start(folder, &["serve", "-c", "out/toolward.yaml"]);
        let agent = gateway.stranger().bearer(made["key"].as_str().unwrap());

        assert_eq!(made["upstreams"], json!(["s"]), "{made:#}");
        let (env, project) = (child(&upstream, &agent).env, real(&gateway.folder, "p"));
        let project = project.to_str().unwrap();
        assert_eq!(
            ["A", "B", "C", "ARG"].map(|name| &env[name]),
            ["v v image:tag -x", "p p", project, project]
        );
    });
}

#[test]
fn a_workspaces_folders_are_found_by_name() {
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    for name in ["p/api/x", "web/x", "docs/x"] {
        folder.write(name, "");
    }
    let [api, web, docs] = ["p/api", "web", "docs"].map(|name| real(&folder, name));
    let [api, web, docs] = [&api, &web, &docs].map(|path| path.to_str().unwrap());
    let folders = json!([
        { "path": "api", "name": "Backend" },
        { "path": "../web" },
        { "uri": format!("file://{docs}") },
    ]);
    let arg = "${workspaceFolder:Backend} ${workspaceFolder:web} ${workspaceFolder:docs} ${workspaceFolderBasename:Backend}";
    let servers = json!({
        "s": entry(&upstream, arg, json!({})),
        "lost": { "command": "sh", "args": ["${workspaceFolder:api}"] },
    });
    let text = json!({ "folders": folders, "settings": { "mcp": { "servers": servers } } });
    folder.write("p/team.code-workspace", text.to_string());

    let (_gateway, agent, made) = serve(folder, "p/team.code-workspace");

    assert_eq!(made["upstreams"], json!(["s"]));
    assert_eq!(
        child(&upstream, &agent).env["ARG"],
        format!("{api} {web} {docs} api")
    );
}

#[test]
fn any_text_reaches_the_child_as_it_was_written() {
    let texts = [
        "a: b # c",
        "\"'\\",
        "${file:/etc/hostname}",
        "$${X} ${",
        "*x &y !z",
        "line\n  - next: 1\n",
        "\u{7f}\u{85}\u{a0}\u{2028}\u{feff}\u{ffff} é😀",
        " null ",
        "010",
        "",
    ];
    let (folder, upstream) = (user(), Upstream::stdio().tools(["echo"]));
    let named = |(n, text): (usize, &&'static str)| {
        [(format!("V{n}"), *text), (format!("TOKEN{n}"), *text)]
    };
    let env = Vec::from_iter(texts.iter().enumerate().flat_map(named));
    let server = entry(
        &upstream,
        texts[5],
        json!({ "env": Value::from_iter(env.clone()) }),
    );
    folder.write(
        "claude_desktop_config.json",
        json!({ "mcpServers": { "s": server } }).to_string(),
    );

    let (_gateway, agent, _) = serve(folder, "claude_desktop_config.json");

    let started = child(&upstream, &agent);
    assert_eq!(started.env["ARG"], texts[5]);
    for (name, text) in env {
        assert_eq!(started.env[&name], text, "{name}");
    }
}
