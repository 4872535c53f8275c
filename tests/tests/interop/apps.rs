//! Two of the MCP Apps project's own examples, from npm, behind the gateway and shown in Chromium.

use toolward_tests::counterparts::{file, node};
use toolward_tests::{ALLOW_ALL, Program, Setup, Value, key_of};

use crate::servers::Server;

/// Each upstream and its package; its App's tool and a button; and what the App itself then calls.
const APPS: [[&str; 5]; 2] = [
    [
        "clock",
        "basic-vanillajs",
        "get-time",
        "#get-time-btn",
        "get-time",
    ],
    [
        "machine",
        "system-monitor",
        "get-system-info",
        "#poll-toggle-btn",
        "poll-system-stats",
    ],
];

fn built(package: &str, name: &str) -> String {
    format!("node_modules/@modelcontextprotocol/server-{package}/dist/{name}")
}

#[test]
fn real_apps_are_shown_whole_and_call_their_own_servers_through_the_merged_endpoint() {
    let policy = format!(
        "{ALLOW_ALL}redact: [{{name: r, in: [results], detect: [secrets]}}]
tools: [{{match: ['*/*'], max_result: 64KiB}}]"
    );
    let mut setup = Setup::new().policy(&policy);
    for [upstream, package, ..] in APPS {
        let server = Server::child(node(&built(package, "index.js")).arg("--stdio"));
        setup = setup.set(&format!("upstreams.{upstream}"), server.config);
    }
    let gateway = setup.start();
    let mut host = node("typescript/app-host.ts");
    let mut host = Program::start(host.args([gateway.url("/mcp"), key_of("alice")]));
    host.read_line("the host is ready");

    for [upstream, package, tool, button, called] in APPS {
        host.write_line(&format!("{upstream}_{tool} {button}"));

        let shown: Value = serde_json::from_str(&host.read_line("the App's call")).unwrap();
        let page = std::fs::read_to_string(file(&built(package, "mcp-app.html"))).unwrap();
        assert!(shown["html"] == page, "{upstream}'s page was changed");
        let call = &shown["call"];
        assert_eq!(call["name"], called);
        assert_eq!(call["isListed"], true);
        assert!(call["result"]["structuredContent"].is_object(), "{call}");
    }
    host.write_line("end");
    host.read_to_end();
}
