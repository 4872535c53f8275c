//! A real full filesystem: a small tmpfs, in a mount namespace that only the test's processes see.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use toolward_tests::{Folder, Gateway, Program, Ran, Reply, Signal, eventually, json};

use crate::{backdate, setup, shop};

struct Disk {
    /// Keeps the namespace alive.
    _holder: Program,
    pid: String,
    mount_point: Folder,
}

impl Disk {
    /// `None` for a user who may not mount. In CI, that fails the test.
    fn mount() -> Option<Self> {
        if Ran::from(Command::new("unshare").args(["--mount", "true"])).code != Some(0) {
            assert!(
                std::env::var_os("CI").is_none(),
                "this test needs the right to mount a tmpfs"
            );
            eprintln!("skipped: this test needs the right to mount a tmpfs");
            return None;
        }
        let mount_point = Folder::default();
        let script = r#"mount -t tmpfs -o size=2m,nr_inodes=200 none "$0" && echo $$ && read _"#;
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", script]);
        let holder = Program::start(command.arg(mount_point.path("")));
        Some(Self {
            pid: holder.read_line("the mount"),
            _holder: holder,
            mount_point,
        })
    }

    /// A gateway with `setting` on this disk and `keep: 30d`, which has answered twelve calls.
    fn gateway(&self, setting: &str, rotate: &str) -> Gateway {
        let (shop, _) = shop();
        let folder = if setting == "state_dir" { "" } else { "audit" };
        let folder = setup(&shop, "")
            .set("audit", json!({ "rotate": rotate, "keep": "30d" }))
            .set(setting, self.mount_point.path(folder).to_str().unwrap())
            .write()
            .through(&["nsenter", "--mount", "--target", &self.pid, "--wd=."]);
        let gateway = Gateway::start(folder, &["serve"]);
        assert!((0..12).all(|_| search(&gateway).succeeded()));
        gateway
    }

    /// How the test, which is outside the namespace, reaches a file on the disk.
    fn path(&self, name: &str) -> PathBuf {
        let inside = self.mount_point.path(name);
        format!("/proc/{}/root{}", self.pid, inside.display()).into()
    }

    /// Leaves no byte and no inode.
    fn fill(&self) {
        let mut filler = File::create(self.path("filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
        assert!((0..).any(|n| File::create(self.path(&format!("filler-{n}"))).is_err()));
    }

    fn backdate_the_log(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("audit")).unwrap();
        let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        files.retain(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
        files.retain(|path| fs::metadata(path).unwrap().len() > 0);
        files.iter().for_each(|path| backdate(path));
        files
    }
}

/// Its record is longer than a page, so it never fits in the rest of a file's last one.
fn search(gateway: &Gateway) -> Reply {
    let arguments = json!({ "pad": "x ".repeat(2500) });
    gateway.modern("alice").call("search", arguments)
}

#[track_caller]
fn assert_pruned_and_serving(gateway: &Gateway, old: &[PathBuf]) {
    search(gateway).result();
    assert!(old.iter().all(|path| !path.exists()));
    assert_eq!(gateway.admin("GET", "/readyz").send().status, 200);
    let run = |args: &[&str]| gateway.folder.run(args).ok().to_owned();
    assert!(run(&["audit", "tail", "--event", "pruned"]).contains("pruned"));
    assert!(run(&["audit", "verify"]).contains("intact"));
}

#[test]
fn a_full_disk_is_pruned_as_soon_as_it_holds_files_past_keep() {
    for rotate in ["16KiB", "256MiB"] {
        let Some(disk) = Disk::mount() else { return };
        let gateway = disk.gateway("audit.dir", rotate);
        disk.fill();
        assert_eq!(search(&gateway).category(), "DEPENDENCY_UNAVAILABLE");
        assert_eq!(gateway.admin("GET", "/readyz").send().status, 503);

        // Paused, or it might try again when only some of the files look old.
        gateway.signal(Signal::SIGSTOP);
        let old = disk.backdate_the_log();
        gateway.signal(Signal::SIGCONT);
        eventually("the log resumes with no request to prompt it", || {
            gateway.log().contains("being written again")
        });
        assert_pruned_and_serving(&gateway, &old);
    }
}

#[test]
fn a_start_on_a_full_disk_prunes_even_with_no_room_for_a_lock_or_the_store() {
    for setting in ["audit.dir", "state_dir"] {
        let Some(disk) = Disk::mount() else { return };
        let gateway = disk.gateway(setting, "16KiB");
        gateway.stop();
        fs::remove_file(disk.path("audit/.chain-0.lock")).unwrap();
        if setting == "state_dir" {
            for file in ["store.sqlite", "store.sqlite-wal", "store.sqlite-shm"] {
                let _may_be_absent = fs::remove_file(disk.path(file));
            }
        }
        let old = disk.backdate_the_log();
        disk.fill();

        gateway.restart();
        assert_pruned_and_serving(&gateway, &old);
    }
}
