use std::net::SocketAddr;
use std::process::Command;

use toolward_tests::{
    ALLOW_ALL, Folder, Gateway, Program, Service, Setup, Upstream, Value, eventually, json,
    wait_for,
};

use crate::prometheus::{hurried, largest};
use crate::repository_text;

const DASHBOARD: &str = "dashboards/grafana/dashboards/toolward.json";
const ALERTS: &str = "dashboards/prometheus/alerts.yaml";

const POLICY: &str = r"  - {name: no-deleting, deny: {tools: [shop/delete]}}
  - {name: trial, deny: {tools: [shop/search]}, shadow: true}
tools:
  - {match: [shop/search], max_result: 1KiB}
  - {match: [shop/pay], idempotency: {key: args.id}}
  - {match: [shop/refund], approval: {by: {groups: [admin]}, wait: 1ms}}
  - {match: [shop/close], confirm: true}
checks: [{name: dlp, service: dlp, tools: [shop/search], in: [arguments]}]
limits: [{name: exports, tools: [shop/export], rate: 1/min}]
redact: [{name: ids, in: [results], patterns: {employee: 'EMP-\d+'}, action: mask}]";

/// What stays at 0 under this load, since no request is meant to fail for it.
const QUIET: [&str; 2] = [
    "toolward_store_failures_total",
    "toolward_audit_failures_total",
];

#[test]
fn every_query_of_the_dashboard_has_data_from_a_real_prometheus_under_a_mixed_load() {
    let shop = Upstream::modern()
        .tools([
            "search", "pay", "refund", "export", "delete", "close", "drifter",
        ])
        .on_tool("break", |call| call.fail(-32000, "broken"));
    let files = Upstream::stdio().tools(["read"]);
    let collector = Upstream::modern();
    collector.server.stop();
    let service = Service::start();
    let folder = Setup::new()
        .service("dlp", &service)
        .upstream("shop", &shop)
        .upstream("files", &files)
        .upstream("own", &shop)
        .set("upstreams.own.headers.X-Key", "${personal:key}")
        .policy(&format!("{ALLOW_ALL}{POLICY}"))
        .set("telemetry.otlp", collector.server.url(""))
        .env("OTEL_BSP_SCHEDULE_DELAY", "20")
        .write();
    folder.run(&["pin", "--accept", "shop", "files"]).ok();
    shop.tool(
        json!({ "name": "drifter", "description": "New.", "inputSchema": { "type": "object" } }),
    );
    let gateway = Gateway::start(folder, &["serve"]);
    let (_prometheus, _files, address) = scrape(&gateway);

    let alice = gateway.legacy("alice");
    let _stream = alice.listen();
    let mut waiting = queries();
    assert!(waiting.len() > 30);
    let mut round = 0;
    eventually("every query has data", || {
        round += 1;
        alice.tools();
        alice.call(
            "shop_search",
            json!({ "who": "EMP-1", "text": "word ".repeat(400) }),
        );
        for tool in ["pay", "refund", "export", "delete", "close", "break"] {
            alice.call(&format!("shop_{tool}"), json!({ "id": "1" }));
        }
        gateway.modern("bob").call("files_read", json!({}));
        gateway.modern("nobody").call("files_read", json!({}));
        gateway
            .folder
            .write("policy.yaml", format!("rules: [ # edit {round}"));

        waiting.retain(|query| match largest(address, query) {
            Some(value) => value == 0.0 && !QUIET.iter().any(|name| query.contains(name)),
            None => true,
        });
        println!(
            "after round {round}, {} are waiting: {:?}",
            waiting.len(),
            waiting.first()
        );
        waiting.is_empty()
    });

    let alerts = repository_text(ALERTS);
    let words = alerts.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for metric in words.filter(|word| word.starts_with("toolward_")) {
        assert!(
            largest(address, metric).is_some(),
            "an alert reads {metric}"
        );
    }
}

#[test]
fn the_dashboard_has_three_layers_and_no_panel_covers_another() {
    let panels = panels();
    let rows = panels.iter().filter(|panel| panel["type"] == "row");
    let rows: Vec<_> = rows.map(|row| &row["title"]).collect();
    assert_eq!(rows, ["Protocol", "Tools and policy", "Upstreams"]);

    let mut covered = std::collections::HashSet::new();
    for panel in &panels {
        let [x, y, w, h] = ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap());
        let mut cells = (x..x + w).flat_map(|x| (y..y + h).map(move |y| (x, y)));
        assert!(
            x + w <= 24 && cells.all(|cell| covered.insert(cell)),
            "{}",
            panel["title"]
        );
    }
}

fn panels() -> Vec<Value> {
    let dashboard: Value = repository_text(DASHBOARD).parse().unwrap();
    dashboard["panels"].as_array().unwrap().clone()
}

/// Each as Grafana would send it, with "All" chosen.
fn queries() -> Vec<String> {
    let panels = panels();
    let targets = panels
        .iter()
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    let filled = targets.map(|target| {
        let query = target["expr"].as_str().unwrap();
        query
            .replace("$__rate_interval", "1m")
            .replace("$instance", ".*")
            .replace("$upstream", ".*")
    });
    filled.collect()
}

fn scrape(gateway: &Gateway) -> (Program, Folder, SocketAddr) {
    let folder = Folder::default();
    let config = hurried(&repository_text("dashboards/prometheus/prometheus.yaml"));
    let target = format!("\"{}\"", gateway.admin_address());
    folder.write(
        "prometheus.yaml",
        config.replace(r#""gateway-1:8091", "gateway-2:8091""#, &target),
    );
    folder.write("alerts.yaml", repository_text(ALERTS));
    let prometheus = Program::start(
        Command::new("prometheus")
            .current_dir(folder.path(""))
            .args([
                "--config.file=prometheus.yaml",
                "--storage.tsdb.path=data",
                "--web.listen-address=127.0.0.1:0",
            ]),
    );
    let address = wait_for("Prometheus listens", || {
        let log = prometheus.stderr();
        let (_, rest) = log
            .split_once("msg=\"Listening on\"")?
            .1
            .split_once("address=")?;
        rest.split_once(char::is_whitespace)?.0.parse().ok()
    });
    (prometheus, folder, address)
}
