//! A reload can make a file the gateway's while a child that can reach it is running.

use toolward_tests::{Value, each, json, pairs};

use crate::machine::machines;
use crate::probe::{Probe, child_with, upstream};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Reload {
    Succeeds,
    Fails,
}

#[test]
fn a_reload_that_names_a_file_stops_only_the_children_that_could_reach_it() {
    let cases = pairs(&machines(), &[Reload::Succeeds, Reload::Fails]);
    each(cases, |(machine, reload)| {
        let setup = child_with(Value::Null)
            .set("upstreams.apart", upstream(json!({ "write": ["work"] })))
            .file("elsewhere/token", "a-token-from-elsewhere");
        let gateway = machine.start(setup);
        let ((child, free), apart) = (Probe::pair(&gateway), Probe::of(&gateway, "apart"));
        let before = [&child, &apart, &free].map(Probe::identity);
        child.can(&["open", "elsewhere/token"]);

        let mut added = upstream(Value::Null);
        added["env"] = json!({ "TOKEN": "${file:elsewhere/token}" });
        if reload == Reload::Fails {
            added["env"]["UNSET"] = json!("${TOOLWARD_TEST_UNSET}");
        }
        gateway.set("upstreams.added", added);
        let tools = gateway.legacy("alice").tools();
        let is_added = tools.contains(&"added_try".to_owned());
        assert_eq!(is_added, reload == Reload::Succeeds);

        gateway.wait_for_log("a child is stopped, since it can reach a file");
        assert_ne!(child.identity(), before[0]);
        assert_eq!([apart.identity(), free.identity()], before[1..]);
        child.is_kept_from("elsewhere/token", &free);
        apart.is_kept_from("elsewhere/token", &free);
    });
}
