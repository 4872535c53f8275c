//! With `sandbox: {…}`, a child has only the paths that are listed, and folders of its own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use toolward_tests::{Value, each, eventually, json};

use crate::machine::machines;
use crate::probe::{Probe, child_with, upstream};
use crate::{assert_has, shown};

#[test]
fn a_confined_child_reads_and_writes_only_what_is_listed_and_no_link_leads_out() {
    each(machines(), |machine| {
        let lists = json!({ "read": ["docs", "one/listed"], "write": ["work", "made/"] });
        let setup = child_with(lists)
            .file("docs/guide", "a guide")
            .file("one/listed", "listed alone")
            .file("one/unlisted", "beside it")
            .file("private/diary", "a diary")
            .file("home/.netrc", "the user's passwords");
        let folder = machine.write(setup);
        symlink("../private/diary", folder.path("docs/to-file")).unwrap();
        symlink("../private", folder.path("work/to-folder")).unwrap();
        symlink("guide", folder.path("docs/within")).unwrap();
        let gateway = machine.serve(folder);
        let (child, free) = Probe::pair(&gateway);

        child.can_work_in("work");
        child.can_work_in("made");
        assert_eq!(child.can(&["read", "docs/within"]), "a guide");
        assert_eq!(child.can(&["read", "one/listed"]), "listed alone");
        assert_has(&child.can(&["list", "docs"]), "guide");
        for path in ["docs/guide", "one/listed"] {
            child.cannot_change(path, &free);
        }
        for path in [
            "one/unlisted",
            "private/diary",
            "home/.netrc",
            "docs/to-file",
            "work/to-folder/diary",
            "work/../private/diary",
        ] {
            child.is_kept_from(path, &free);
        }
        child.can(&["symlink", "../private/diary", "work/own-link"]);
        for words in [
            ["open", "work/own-link"],
            ["list", "private"],
            ["create", "docs/new"],
            ["create", "work/to-folder/new"],
        ] {
            child.cannot(&words);
            free.can(&words);
        }
        // Landlock has no right for this. Only a read-only mount refuses it.
        if machine.has_namespaces() {
            for path in ["docs/guide", "private/diary", "toolward.yaml"] {
                child.cannot(&["chmod", path]);
                free.can(&["chmod", path]);
            }
        }
    });
}

#[test]
fn a_child_that_swaps_a_listed_path_for_a_link_does_not_start_again() {
    each(machines(), |machine| {
        let setup = child_with(json!({ "write": ["work"], "read": ["work/docs"] }))
            .file("work/docs/guide", "a guide")
            .file("private/diary", "a diary");
        let gateway = machine.start(setup);
        let (child, free) = Probe::pair(&gateway);
        child.can(&["rename", "work/docs", "work/old"]);
        child.can(&["symlink", "../private", "work/docs"]);
        child.is_kept_from("work/docs/diary", &free);

        child.gets_no_answer_to(&["exit", "0"]);
        eventually("the next start is refused", || {
            child.gets_no_answer_to(&["pid"]);
            let error = shown(&gateway, "child")["error"].to_string();
            error.contains("a child could have made the link")
        });
    });
}

#[test]
fn a_child_that_lists_a_file_of_the_gateways_or_a_missing_one_does_not_start() {
    let cases = [
        ("config", "toolward.yaml", "among the gateway's own files"),
        ("state", "state/secret", "among the gateway's own files"),
        ("linked", "link", "among the gateway's own files"),
        ("missing", "missing", "doesn't exist"),
    ];
    each(machines(), |machine| {
        let setup = (cases.iter()).fold(child_with(json!({})), |setup, (name, path, _)| {
            setup.set(
                &format!("upstreams.{name}"),
                upstream(json!({ "read": [path] })),
            )
        });
        let folder = machine.write(setup);
        symlink("policy.yaml", folder.path("link")).unwrap();
        let gateway = machine.serve(folder);
        assert_eq!(gateway.legacy("alice").tools(), ["child_try", "free_try"]);
        for (name, _, cause) in cases {
            assert_has(&shown(&gateway, name)["error"].to_string(), cause);
        }
    });
}

#[test]
fn a_confined_child_has_a_lasting_home_and_a_temporary_folder_that_no_other_child_reaches() {
    each(machines(), |machine| {
        let setup = child_with(json!({ "read": ["~/.config/tool"] }))
            .set("upstreams.confined", upstream(json!({ "write": ["work"] })))
            .set("upstreams.default", upstream(Value::Null))
            .file("home/.config/tool/settings", "the user's settings")
            .file("home/.config/other/settings", "another tool's");
        let gateway = machine.start(setup);
        let (child, free) = Probe::pair(&gateway);
        let [home, temp] = ["HOME", "TMPDIR"].map(|name| child.can(&["variable", name]));
        assert_ne!(Path::new(&home), gateway.folder.path("home"));

        let settings = format!("{home}/.config/tool/settings");
        assert_eq!(child.can(&["read", &settings]), "the user's settings");
        child.cannot(&["open-to-write", &settings]);
        child.fails_with(&["list", &format!("{home}/.config/other")], &["ENOENT"]);
        for folder in [&home, &temp] {
            child.can_work_in(folder);
            let file = format!("{folder}/private");
            child.can(&["create", &file]);
            for other in ["confined", "default"] {
                Probe::of(&gateway, other).is_kept_from(&file, &free);
            }
        }

        child.restart();
        eventually("the folder is deleted", || !fs::exists(&temp).unwrap());
        gateway.restart();
        let child = Probe::of(&gateway, "child");
        assert_eq!(child.can(&["variable", "HOME"]), home);
        child.can(&["open", &format!("{home}/private")]);
    });
}
