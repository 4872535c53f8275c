//! What a confined child leaves behind harms neither the gateway nor the next child's sandbox.

use std::fs;
use std::process::Command;

use toolward_tests::{Ran, each, eventually, json};

use crate::machine::{Kernel, machines, with};
use crate::probe::{PROGRAM, Probe, child_with};
use crate::shown;

#[test]
fn a_temporary_folder_is_deleted_however_deep_and_locked_the_child_has_left_it() {
    each(with(Kernel::Whole), |machine| {
        let gateway = machine.start(child_with(json!({})));
        let child = Probe::of(&gateway, "child");
        let temp = child.can(&["variable", "TMPDIR"]);
        child.can(&["nest-folders", &temp, "20000"]);
        child.can(&["chmod", &format!("{temp}/d")]);
        child.can(&["chmod", &temp]);

        child.restart();

        eventually("the folder and its lock file are deleted", || {
            let beside = fs::read_dir(gateway.folder.path("state/sandbox/tmp")).unwrap();
            !(beside.flatten()).any(|it| it.path().to_string_lossy().starts_with(&temp))
        });
        assert_eq!(gateway.exit_status(), None);
    });
}

#[test]
fn a_link_that_a_child_has_left_is_not_followed_once_its_folder_is_no_longer_listed() {
    each(machines(), |machine| {
        let setup = child_with(json!({ "write": ["work"] })).file("private/diary", "a diary");
        let gateway = machine.start(setup);
        Probe::of(&gateway, "child").can(&["symlink", "../private", "work/out"]);
        gateway.set("upstreams.child.sandbox.write", json!(["work/out"]));

        gateway.restart();

        Probe::of(&gateway, "child").gets_no_answer_to(&["pid"]);
        eventually("the start is refused", || {
            let error = shown(&gateway, "child")["error"].to_string();
            error.contains("a child could have made the link")
        });
    });
}

#[test]
fn a_child_that_can_change_its_own_installation_gains_no_other() {
    each(with(Kernel::Whole), |machine| {
        let setup = child_with(json!({ "write": ["work"] }))
            .set("upstreams.child.command", "work/bin/probe")
            .file("work/bin/.keep", "")
            .file("conda/conda-meta/history", "")
            .file("conda/lib/os.py", "")
            .file("conda/secret", "");
        let folder = machine.write(setup);
        fs::create_dir(folder.path("conda/bin")).unwrap();
        for copy in ["work/bin/probe", "conda/bin/python3"] {
            Ran::from(Command::new("cp").args([folder.path(PROGRAM), folder.path(copy)])).ok();
        }
        let home = format!("home = {}", folder.path("conda/bin").display());
        folder.write("work/pyvenv.cfg", home);
        let gateway = machine.serve(folder);
        let (child, free) = Probe::pair(&gateway);

        child.can(&["open", "conda/lib/os.py"]);
        child.is_kept_from("conda/secret", &free);
    });
}
