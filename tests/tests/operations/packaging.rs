use std::collections::BTreeSet;
use std::process::Command;

use toolward_tests::{Folder, Ran, binary};

use crate::repository_text;

#[test]
fn bash_completes_commands_and_their_options_from_the_printed_script() {
    let folder = Folder::default();
    folder.write("script", folder.run(&["completions", "bash"]).ok());
    let complete = |line: &str| {
        let script = r#"source ./script; COMP_WORDS=(toolward "$@"); COMP_CWORD=$#
            _toolward toolward "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        bash.current_dir(folder.path(""))
            .args(["-c", script, "bash"])
            .args(line.split(' '));
        Ran::from(&mut bash).ok().trim().to_owned()
    };

    assert_eq!(complete("expl"), "explain");
    assert_eq!(complete("audit ver"), "verify");
    assert_eq!(complete("check --onl"), "--online");
}

#[test]
fn other_shells_have_a_script_and_an_unknown_one_is_wrong_usage() {
    let folder = Folder::default();
    for (shell, mark) in [
        ("zsh", "#compdef toolward"),
        ("fish", "complete -c toolward"),
    ] {
        assert!(folder.run(&["completions", shell]).ok().contains(mark));
    }
    let unknown = folder.run(&["completions", "csh"]);
    assert_eq!(unknown.code, Some(2));
    assert!(unknown.stderr.contains("zsh"), "{unknown:?}");
}

#[test]
fn the_kubernetes_config_loads_with_the_secrets_files_beside_it() {
    let folder = Folder::default();
    for name in ["config/toolward.yaml", "config/policy.yaml"] {
        folder.write(name, repository_text(&format!("deploy/kubernetes/{name}")));
    }
    folder.write("secrets/redis-url", "redis://127.0.0.1:6379");
    folder.write("secrets/secret", "0123456789abcdef".repeat(4));
    folder.write("secrets/admin-key", "fedcba9876543210".repeat(4));

    folder.run(&["check", "-c", "config/toolward.yaml"]).ok();
}

#[test]
fn systemd_finds_nothing_wrong_with_the_unit() {
    let folder = Folder::default();
    let unit = repository_text("deploy/systemd/toolward.service");
    let built = binary("toolward").display().to_string();
    folder.write(
        "toolward.service",
        unit.replace("/usr/local/bin/toolward", &built),
    );

    let mut verify = Command::new("systemd-analyze");
    let ran = Ran::from(verify.arg("verify").arg(folder.path("toolward.service")));

    ran.ok();
    // It only warns of a setting that it doesn't know.
    assert!(!ran.stderr.contains("toolward.service"), "{}", ran.stderr);
}

/// The system calls that a name in `SystemCallFilter=` stands for.
fn system_calls(name: &str) -> Vec<String> {
    if !name.starts_with('@') {
        return vec![name.to_owned()];
    }
    let listed = Ran::from(Command::new("systemd-analyze").args(["syscall-filter", name]));
    let members = listed.ok().lines().skip(1).map(str::trim);
    let members = members.filter(|line| !line.is_empty() && !line.starts_with('#'));
    members.flat_map(system_calls).collect()
}

fn allowed_system_calls(unit: &str) -> BTreeSet<String> {
    let mut allowed = BTreeSet::new();
    for list in unit
        .lines()
        .filter_map(|line| line.strip_prefix("SystemCallFilter="))
    {
        let calls = list
            .trim_start_matches('~')
            .split(' ')
            .flat_map(system_calls);
        match list.starts_with('~') {
            true => calls.for_each(|call| _ = allowed.remove(&call)),
            false => allowed.extend(calls),
        }
    }
    allowed
}

#[test]
fn the_unit_allows_the_sandboxs_system_calls_and_the_drop_in_those_of_a_host_list() {
    let unit = repository_text("deploy/systemd/toolward.service");
    let manual = repository_text("docs/operations.md");
    let drop_in = manual
        .split("```")
        .find(|block| block.contains("[Service]"));
    let always = "capget landlock_add_rule landlock_create_ruleset landlock_restrict_self \
                  prctl prlimit64 seccomp setsid";
    for (text, needed) in [
        (unit.clone(), always.to_owned()),
        (
            unit + drop_in.unwrap(),
            format!("{always} capset mount setgid signalfd4 unshare"),
        ),
    ] {
        let allowed = allowed_system_calls(&text);
        for call in needed.split(' ') {
            assert!(allowed.contains(call), "{call}");
        }
    }
}
