//! A child whose sandbox the kernel can't enforce doesn't start.

use toolward_tests::{Setup, Value, each, json};

use crate::machine::{Kernel, Machine, with};
use crate::probe::{child_with, upstream};
use crate::{assert_has, shown};

/// Only `tools` are served. The API and `check` say of each of the `refused` what is `missing`.
fn assert_refused(
    machine: Machine,
    setup: Setup,
    tools: &[&str],
    refused: [&str; 2],
    missing: &str,
) {
    let gateway = machine.start(setup);
    assert_eq!(gateway.legacy("alice").tools(), tools);
    let checked = gateway.folder.run(&["check", "--json"]).json();
    let warnings = gateway.folder.run(&["check"]).stderr;
    for name in refused {
        let mut children = checked["children"].as_array().unwrap().iter();
        let child = children.find(|child| child["upstream"] == name).unwrap();
        for message in [&shown(&gateway, name)["error"], &child["obstacle"]] {
            assert_has(&message.to_string(), missing);
            assert_has(&message.to_string(), "`sandbox: false`");
        }
        assert_has(&warnings, &format!("`{name}` won't start here"));
    }
}

#[test]
fn without_namespaces_a_list_of_hosts_or_a_bound_on_processes_is_refused_with_the_way_out() {
    each(with(Kernel::NoNamespaces), |machine| {
        let setup = child_with(json!({}))
            .set("upstreams.any", upstream(json!({ "network": "any" })))
            .set(
                "upstreams.hosts",
                upstream(json!({ "network": ["api.example.com"] })),
            )
            .set("upstreams.bounded", upstream(json!({ "processes": 5 })));
        let tools = ["any_try", "child_try", "free_try"];
        assert_refused(
            machine,
            setup,
            &tools,
            ["hosts", "bounded"],
            "needs user namespaces",
        );
    });
}

#[test]
fn without_landlock_only_a_child_with_sandbox_false_starts() {
    each(with(Kernel::NoLandlock), |machine| {
        let setup = child_with(Value::Null).set("upstreams.confined", upstream(json!({})));
        assert_refused(
            machine,
            setup,
            &["free_try"],
            ["child", "confined"],
            "needs Landlock",
        );
    });
}
