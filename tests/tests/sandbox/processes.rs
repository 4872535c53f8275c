//! What a child can do to other processes, and how its own end is seen.

use std::fs::{self, File};

use toolward_tests::{Value, each, eventually, json};

use crate::machine::{Kernel, machines, with};
use crate::probe::{Probe, child_with, upstream};
use crate::{assert_has, shown};

#[test]
fn a_child_cannot_signal_trace_limit_or_read_the_gateway_or_another_child() {
    each(machines(), |machine| {
        let setup = child_with(Value::Null)
            .set("upstreams.other", upstream(Value::Null))
            .set("upstreams.confined", upstream(json!({})));
        let gateway = machine.start(setup);
        let (child, free) = Probe::pair(&gateway);
        let [other, confined] = ["other", "confined"].map(|name| Probe::of(&gateway, name));
        // In a PID namespace, other processes have no id at all.
        let hidden: &[&str] = match machine.has_namespaces() {
            true => &["ESRCH", "ENOENT", "EPERM"],
            false => &["EACCES", "EPERM"],
        };

        for pid in [gateway.pid().to_string(), other.can(&["pid"])] {
            let [environ, memory, cmdline] =
                ["environ", "mem", "cmdline"].map(|name| format!("/proc/{pid}/{name}"));
            for words in [
                ["signal", &pid],
                ["prlimit", &pid],
                ["read", &environ],
                ["open", &memory],
            ] {
                // Yama may keep any process from a memory that is not its own child's.
                if words[0] != "open" || !has_yama() {
                    free.can(&words);
                }
                child.cannot(&words);
                confined.fails_with(&words, hidden);
            }
            free.can(&["read", &cmdline]);
            confined.fails_with(&["read", &cmdline], hidden);
        }
        for probe in [&child, &confined] {
            probe.can(&["signal", &probe.can(&["pid"])]);
            probe.can(&["read", "/proc/self/status"]);
        }
    });
}

fn has_yama() -> bool {
    fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|it| it.trim() != "0")
}

#[test]
fn the_loaders_variables_in_env_reach_the_server_and_not_the_helper_that_confines_it() {
    each(machines(), |machine| {
        // The loader of each program that gets these logs what it loads, and for whom.
        let env = json!({
            "LD_PRELOAD": "libm.so.6", "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": "work/loader",
        });
        let setup = child_with(Value::Null)
            .set("upstreams.confined", upstream(json!({ "write": ["work"] })))
            .set("upstreams.child.env", env.clone())
            .set("upstreams.confined.env", env);
        let gateway = machine.start(setup);
        for name in ["child", "confined"] {
            let preloaded = Probe::of(&gateway, name).can(&["variable", "LD_PRELOAD"]);
            assert_eq!(preloaded, "libm.so.6");
        }

        let logs = fs::read_dir(gateway.folder.path("work")).unwrap().flatten();
        let logs = String::from_iter(logs.flat_map(|log| fs::read_to_string(log.path())));
        let is_preload = |line: &&str| line.contains("libm.so.6") && line.contains("needed by");
        let preloads = Vec::from_iter(logs.lines().filter(is_preload));
        assert!(preloads.len() >= 2, "{logs}");
        for line in preloads {
            assert_has(line, "code/probe");
        }
    });
}

#[test]
fn a_detached_grandchild_ends_with_the_confined_child() {
    each(with(Kernel::Whole), |machine| {
        let gateway = machine.start(child_with(json!({ "write": ["work"] })));
        let child = Probe::of(&gateway, "child");
        let detach = |path: &str| {
            child.identity();
            child.can(&["detach-with-lock", path]);
            let lock = File::open(gateway.folder.path(path)).unwrap();
            assert!(lock.try_lock().is_err(), "the grandchild runs");
            lock
        };

        let lock = detach("work/first");
        child.gets_no_answer_to(&["exit", "0"]);
        eventually("it ends with the child", || lock.try_lock().is_ok());
        let lock = detach("work/second");
        gateway.kill();
        eventually("it ends with the gateway", || lock.try_lock().is_ok());
    });
}

#[test]
fn a_sandboxed_childs_exit_status_and_signal_are_reported_as_its_own() {
    each(machines(), |machine| {
        let setup = child_with(json!({})).set("upstreams.default", upstream(Value::Null));
        let gateway = machine.start(setup);
        for name in ["child", "default"] {
            let probe = Probe::of(&gateway, name);
            for (words, cause) in [(&["exit", "7"][..], "exit status 7"), (&["die"], "SIGUSR1")] {
                probe.identity();
                probe.gets_no_answer_to(words);
                assert_has(&shown(&gateway, name)["lastExit"].to_string(), cause);
            }
        }
    });
}
