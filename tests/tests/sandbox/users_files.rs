//! With no `sandbox`, all that is not the gateway's works as it would outside.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;

use toolward_tests::{Folder, Value, each, eventually};

use crate::machine::{machines, with_home};
use crate::probe::{Probe, child_with, upstream};
use crate::{PAGE, assert_has, page_server};

#[test]
fn a_child_with_no_sandbox_setting_keeps_the_network_and_the_users_files() {
    let page = page_server();
    each(machines(), |machine| {
        let folder = machine.write(child_with(Value::Null).file("notes.txt", "the user's notes"));
        let _service = UnixListener::bind(folder.path("work/service.sock")).unwrap();
        let gateway = machine.serve(folder);
        let (child, free) = Probe::pair(&gateway);

        assert_has(&child.can(&["get", &page.address.to_string()]), PAGE);
        child.can(&["unix", "work/service.sock"]);
        assert_eq!(child.can(&["read", "notes.txt"]), "the user's notes");
        child.can(&["truncate", "notes.txt"]);
        assert_has(&child.can(&["list", "."]), "notes.txt");
        child.can_work_in("work");
        child.can_work_in(&child.can(&["variable", "HOME"]));
        assert_eq!(child.can(&["run", "echo", "hello"]), "hello\n");
        assert_has(&free.can(&["read", "toolward.yaml"]), "upstreams");
    });
}

#[test]
fn a_child_gets_a_temporary_folder_of_its_own_only_if_the_usual_one_holds_the_config() {
    each(machines(), |machine| {
        let usual = Folder::default();
        machine.hand_over(&usual);
        let setup = child_with(Value::Null)
            .set("upstreams.other", upstream(Value::Null))
            .set("upstreams.other.env.TMPDIR", usual.path("").to_str());
        let folder = machine.write(setup);
        let above_config = folder.path("");
        let gateway = machine.serve(folder.env("TMPDIR", above_config.to_str().unwrap()));
        let ((child, free), other) = (Probe::pair(&gateway), Probe::of(&gateway, "other"));

        let kept = other.can(&["variable", "TMPDIR"]);
        assert_eq!(Path::new(&kept), usual.path(""));
        other.can_work_in(&kept);

        let own = child.can(&["variable", "TMPDIR"]);
        child.can_work_in(&own);
        let file = format!("{own}/private");
        child.can(&["create", &file]);
        other.is_kept_from(&file, &free);
        child.gets_no_answer_to(&["exit", "0"]);
        eventually("the folder is deleted", || !Path::new(&own).exists());
    });
}

/// Makes and uses folders in `HOME`, as npx, uvx and other programs do.
fn assert_caches_work(child: &Probe) {
    let home = child.can(&["variable", "HOME"]);
    for cache in [".npm/_npx", ".cache/uv", ".config/tool", ".local/share/uv"] {
        let folder = format!("{home}/{cache}");
        child.can(&["run", "mkdir", "-p", &folder]);
        child.can_work_in(&folder);
    }
}

#[test]
fn the_usual_caches_work_when_home_holds_the_config() {
    each(machines(), |machine| {
        let gateway = machine.serve(with_home(machine.write(child_with(Value::Null)), ""));
        let (child, free) = Probe::pair(&gateway);
        assert_caches_work(&child);
        child.is_kept_from("toolward.yaml", &free);
    });
}

#[test]
fn the_gateways_state_is_hidden_and_the_caches_work_when_home_is_the_state_folder() {
    each(machines(), |machine| {
        let folder = machine.write(child_with(Value::Null));
        fs::create_dir(folder.path("state")).unwrap();
        let gateway = machine.serve(with_home(folder, "state"));
        let (child, free) = Probe::pair(&gateway);
        assert_caches_work(&child);
        child.cannot(&["create", "state/audit/forged.jsonl"]);

        // The first child may have started before the gateway made some of its files.
        for _ in 0..2 {
            let entries = ["state", "state/audit"].map(|it| fs::read_dir(gateway.folder.path(it)));
            let paths = entries.into_iter().flatten().flatten().flatten();
            let files = Vec::from_iter(paths.map(|it| it.path()).filter(|it| it.is_file()));
            assert!(files.contains(&gateway.folder.path("state/secret")));
            for file in files {
                child.is_kept_from(file.to_str().unwrap(), &free);
            }
            child.restart();
        }
    });
}
