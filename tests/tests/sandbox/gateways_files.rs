//! No child reaches the gateway's files: not with no `sandbox`, nor with one that lists their folder.

use std::fs;
use std::os::unix::fs::symlink;

use toolward_tests::{Authority, Folder, Port, Value, each, json, pairs};

use crate::machine::{Kernel, Machine, machines, with};
use crate::probe::{Probe, child_with, upstream};

const NO_KEYS: &str = "keys: []\n";

/// Each machine with no `sandbox`, and with one that may write the config's folder.
fn cases() -> Vec<(Machine, Value)> {
    let level = |is_confined: bool| json!(is_confined.then(|| json!({ "write": ["."] })));
    let cases = pairs(&machines(), &[false, true]).into_iter();
    cases.map(|(machine, it)| (machine, level(it))).collect()
}

/// The path of a file in `subfolder` whose name ends so.
fn file_in(folder: &Folder, subfolder: &str, ending: &str) -> String {
    let entries = fs::read_dir(folder.path(subfolder)).unwrap().flatten();
    let mut names = entries.map(|entry| entry.file_name().into_string().unwrap());
    let name = names.find(|name| name.ends_with(ending)).unwrap();
    format!("{subfolder}/{name}")
}

#[test]
fn a_child_can_neither_read_nor_change_any_file_of_the_gateways() {
    let (authority, closed) = (Authority::default(), Port::default());
    let (certificate, key) = authority.issue("client");
    let remote = json!({
        "url": format!("https://{}/mcp", closed.address()),
        "ca": "tls/ca.pem", "client_cert": "tls/client.pem", "client_key": "tls/client.key",
    });
    each(cases(), |(machine, sandbox)| {
        let setup = child_with(sandbox)
            .set("audit.dir", "records/audit")
            .set("upstreams.remote", remote.clone())
            .set("upstreams.child.env_file", "child.env")
            .set("upstreams.free.env_file", "free.env")
            .set("upstreams.free.env.PLAIN", "${file:secrets/plain}")
            .set("upstreams.free.env.LINKED", "${file:secrets/link}")
            .file("child.env", "OWN=for-the-child\n")
            .file("free.env", "OTHER=for-another-child\n")
            .file("keys.yaml", NO_KEYS)
            .file("toolward.yaml~", "an editor's backup")
            .file("secrets/plain", "a-plain-secret")
            .file("vault/target", "a-linked-secret")
            .file("tls/ca.pem", authority.0.read("ca.pem"))
            .file("tls/client.pem", &certificate)
            .file("tls/client.key", &key);
        let folder = machine.write(setup);
        symlink("../vault/target", folder.path("secrets/link")).unwrap();
        let gateway = machine.serve(folder);
        let (child, free) = Probe::pair(&gateway);

        child.can_work_in("work");
        for path in [
            "toolward.yaml",
            "toolward.yaml~",
            "policy.yaml",
            "keys.yaml",
            "free.env",
            "state/secret",
            "state/store.sqlite",
            &file_in(&gateway.folder, "records/audit", ".jsonl"),
            "tls/client.key",
            "secrets/plain",
            "secrets/link",
            "vault/target",
        ] {
            child.is_kept_from(path, &free);
        }
        for path in ["tls/ca.pem", "child.env"] {
            child.can(&["open", path]);
            child.cannot_change(path, &free);
        }
        for folder in ["state", "records", "secrets"] {
            child.cannot(&["rename", folder, "work/taken"]);
        }
        child.can(&["symlink", "../toolward.yaml", "work/link"]);
        free.can(&["open", "work/link"]);
        child.cannot(&["open", "work/link"]);
        for path in ["state/new", "records/audit/new", "toolward.lock"] {
            child.cannot(&["create", path]);
            child.cannot(&["symlink", "work/forged", path]);
            child.cannot(&["make-folder", path]);
            free.can(&["create", path]);
        }
        let upgrade_socket = file_in(&gateway.folder, "state", ".sock");
        child.cannot(&["unix", &upgrade_socket]);
        free.can(&["unix", &upgrade_socket]);
    });
}

#[test]
fn a_file_that_is_replaced_by_rename_stays_out_of_reach() {
    each(cases(), |(machine, sandbox)| {
        let gateway = machine.start(child_with(sandbox));
        let ((child, free), folder) = (Probe::pair(&gateway), &gateway.folder);
        let before = child.identity();

        gateway.set_policy(&(folder.read("policy.yaml") + "# edited\n"));
        gateway.set("upstreams.free.timeout", "50s");
        gateway.reload_after(|| folder.write("keys.yaml", NO_KEYS));
        for path in ["policy.yaml", "toolward.yaml", "keys.yaml"] {
            child.is_kept_from(path, &free);
        }
        assert_eq!(child.identity(), before);
    });
}

#[test]
fn a_child_that_could_reach_a_draft_is_stopped_when_the_draft_becomes_the_policy() {
    each(cases(), |(machine, sandbox)| {
        let folder = machine.write(child_with(sandbox));
        folder.write("draft", folder.read("policy.yaml") + "# edited\n");
        let gateway = machine.serve(folder);
        let ((child, free), folder) = (Probe::pair(&gateway), &gateway.folder);
        let before = child.identity();
        child.can(&["open-to-write", "draft"]);

        let replace = || fs::rename(folder.path("draft"), folder.path("policy.yaml")).unwrap();
        gateway.reload_after(replace);
        assert_ne!(child.identity(), before);
        child.is_kept_from("policy.yaml", &free);
    });
}

#[test]
fn a_mounted_secret_stays_out_of_reach_when_kubernetes_swaps_its_folder() {
    each(cases(), |(machine, sandbox)| {
        let setup = child_with(sandbox)
            .set("upstreams.user", upstream(Value::Null))
            .set("upstreams.user.env.TOKEN", "${file:mount/token}")
            .file("mount/..first/token", "the-first-token");
        let folder = machine.write(setup);
        symlink("..first", folder.path("mount/..data")).unwrap();
        symlink("..data/token", folder.path("mount/token")).unwrap();
        let gateway = machine.serve(folder);
        let ((child, free), folder) = (Probe::pair(&gateway), &gateway.folder);
        child.is_kept_from("mount/token", &free);
        child.cannot(&["delete", "mount/..data"]);

        gateway.reload_after(|| {
            folder.write("mount/..second/token", "the-second-token");
            symlink("..second", folder.path("mount/..data_tmp")).unwrap();
            fs::rename(folder.path("mount/..data_tmp"), folder.path("mount/..data")).unwrap();
        });
        let user = Probe::of(&gateway, "user");
        assert_eq!(
            user.can(&["any-variable-holds", "the-second-token"]),
            "true"
        );
        for path in ["mount/token", "mount/..second/token", "mount/..first/token"] {
            child.is_kept_from(path, &free);
        }
    });
}

#[test]
fn a_child_cannot_make_an_overlay_through_which_it_could_write_beside_the_config() {
    let cases = pairs(&with(Kernel::Whole), &["null", "{}"]);
    each(cases, |(machine, sandbox)| {
        let gateway = machine.start(child_with(sandbox.parse().unwrap()));
        let (child, free) = Probe::pair(&gateway);
        free.can(&["make-file-system"]);
        child.cannot(&["make-file-system"]);
    });
}

#[test]
fn an_imported_secret_stays_hidden_when_the_config_no_longer_names_it() {
    let setup = child_with(Value::Null).file("secrets/.gitignore", "*\n");
    let gateway = machines()[0].start(setup.file("secrets/removed", "a token"));
    let (child, free) = Probe::pair(&gateway);
    child.is_kept_from("secrets/removed", &free);
}

/// Before ABI 9, Landlock doesn't keep a child from the socket. A link in `work` stands in for that.
#[test]
fn a_child_that_reaches_the_upgrade_socket_is_given_no_listener() {
    each(machines(), |machine| {
        let gateway = machine.start(child_with(Value::Null));
        let (child, free) = Probe::pair(&gateway);
        free.can(&["hard-link", "state/upgrade-0.sock", "work/socket"]);
        child.can(&["unix-read", "work/socket"]);
        gateway.wait_for_log("the new process is in a sandbox");
        assert_eq!(child.can(&["unix-read", "work/socket"]), "0");
        assert_ne!(free.can(&["unix-read", "work/socket"]), "0");
    });
}
