//! `memory` and `processes`.

use toolward_tests::{each, json};

use crate::machine::{Kernel, machines, with};
use crate::probe::{Probe, child_with};

#[test]
fn a_child_cannot_allocate_more_than_its_memory() {
    each(machines(), |machine| {
        let gateway = machine.start(child_with(json!({ "memory": "64MiB" })));
        let (child, free) = Probe::pair(&gateway);
        free.can(&["allocate-mib", "128"]);
        child.fails_with(&["allocate-mib", "128"], &["ENOMEM"]);
        child.can(&["allocate-mib", "32"]);

        child.gets_no_answer_to(&["die"]);
        gateway.wait_for_log("(it may have reached its sandbox's `memory`)");
    });
}

#[test]
fn a_child_cannot_run_more_than_its_processes() {
    each(with(Kernel::Whole), |machine| {
        let gateway = machine.start(child_with(json!({ "processes": 5 })));
        let (child, free) = Probe::pair(&gateway);
        assert_eq!(free.can(&["start-processes", "12"]), "12");
        // The probe is the fifth. The second round shows that ended processes don't count.
        for _ in 0..2 {
            assert_eq!(child.can(&["start-processes", "12"]), "4");
        }
    });
}
