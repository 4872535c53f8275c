//! Has `npx` install a package, and say what it would run.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use toolward_sandbox::Program;

use super::command_line::{CommandLine, Tool, as_path};
use super::installer::Needs;

pub(super) const OPTIONS_WITH_VALUE: &str = "-p --package -c --call --before --cache --cafile
    --globalconfig --https-proxy --include --install-strategy --loglevel --min-release-age
    --node-options --noproxy --omit --prefix --proxy --registry --scope --script-shell --shell --tag
    --userconfig -w --workspace";
const CALL: [&str; 2] = ["-c", "--call"];
/// npm runs every script through this shell. For the command that `npx` was asked for, the shell prints
/// that command in place of running it. So npm alone decides which of a package's programs is meant.
const SHELL: &str = r#"#!/bin/sh
unset npm_config_script_shell
[ "$npm_lifecycle_event" = npx ] || exec /bin/sh "$@"
printf '\0%s\0%s' "$PATH" "$2"
"#;

/// Runs npx, after it has deleted the installs that lack the file `$1`. npx would fail from then on with
/// what a failed install left.
const TIDY: &str = r#"for folder in "$0"/_npx/*; do [ -e "$folder/$1" ] || rm -rf "$folder"; done
shift
exec "$@""#;

/// Whether the option's value is a script for the server's shell, which may hold its secrets.
pub(super) fn is_script(tool: Tool, option: &str) -> bool {
    tool == Tool::Npx && CALL.contains(&option)
}

pub(super) fn needs(line: &CommandLine, program: &Program) -> Needs {
    let named = |setting: &str| {
        let wanted = format!("npm_config_{setting}");
        let mut variables = program.env.iter();
        let variable = variables.rfind(|(name, _)| name.eq_ignore_ascii_case(&wanted));
        let option = line.value(&[&format!("--{setting}")]).map(Path::new);
        Some(
            program
                .cwd
                .join(option.or(variable.map(|(_, path)| path.as_ref()))?),
        )
    };
    let in_home = || Some(std::env::home_dir()?.join(".npmrc"));
    let folders = program.variable("PATH").into_iter();
    let nodes = folders.flat_map(std::env::split_paths);
    let node = nodes.flat_map(|it| it.join("node").canonicalize()).next();
    let beside_node = node.and_then(|node| Some(node.parent()?.with_file_name("etc/npmrc")));
    let settings = [
        named("userconfig").or_else(in_home),
        named("globalconfig").or(beside_node),
        Some("/etc/npmrc".into()),
        Some(project_settings(&program.cwd)),
    ];
    let package = line.value(&["-p", "--package"]);
    let package = package.or(line.words.first().map(String::as_str));
    let is_in = |modules: PathBuf, name: &str| {
        modules.join(name).join("package.json").is_file()
            || modules.join(".bin").join(name).is_file()
    };
    let is_local = package.is_some_and(|name| {
        let mut above = program.cwd.ancestors();
        !name.starts_with(['.', '/']) && above.any(|it| is_in(it.join("node_modules"), name))
    });
    Needs {
        settings: settings.into_iter().flatten().collect(),
        runtimes: vec!["node".into()],
        prefixes: Vec::new(),
        registries: &["https://registry.npmjs.org"],
        is_local,
    }
}

/// npm reads the `.npmrc` of the nearest folder that looks like a project.
fn project_settings(cwd: &Path) -> PathBuf {
    let is_project =
        |it: &&Path| it.join("package.json").exists() || it.join("node_modules").exists();
    cwd.ancestors()
        .find(is_project)
        .unwrap_or(cwd)
        .join(".npmrc")
}

/// Completes `program`, and writes to `temp` what that needs.
pub(super) fn prepare(
    line: &CommandLine,
    needs: &Needs,
    program: &mut Program,
    packages: &Path,
    temp: &Path,
) -> std::io::Result<()> {
    let (shell, cwd) = (temp.join("shell"), program.cwd.clone());
    fs::write(&shell, SHELL)?;
    fs::set_permissions(&shell, fs::Permissions::from_mode(0o700))?;
    if !needs.is_local {
        // npm would fail on the files of a project that it can see and not read.
        program.cwd = temp.join("project");
        fs::create_dir(&program.cwd)?;
        fs::write(program.cwd.join("package.json"), "{}")?;
        symlink(project_settings(&cwd), program.cwd.join(".npmrc"))?;
    }
    let absolute = |value: &str| as_path(value, &cwd).map_or(value.into(), OsString::from);
    let replaced = ["--cache", "--script-shell", "--shell", CALL[0], CALL[1]];
    program.args = line.options(&replaced, absolute);
    for (option, path) in [("--cache=", packages), ("--script-shell=", &shell)] {
        program
            .args
            .push([option.as_ref(), path.as_os_str()].into_iter().collect());
    }
    match line.value(&CALL) {
        Some(_) => program.args.push("--call=true".into()),
        None => program
            .args
            .extend(line.words.first().map(|it| absolute(it))),
    }
    program.set_variable("npm_config_update_notifier", "false");
    // A package in a folder is copied, since npm would otherwise change its files' modes in place.
    program.set_variable("npm_config_install_links", "true");
    let npx = std::mem::replace(&mut program.path, "/bin/sh".into());
    // npx wouldn't notice that a package on this machine has changed, so no install of one is kept.
    let kept_with = match line.packages(&cwd).next() {
        Some(_) => "no such file",
        None => "package.json",
    };
    let tidying = [
        "-c".into(),
        TIDY.into(),
        packages.into(),
        kept_with.into(),
        npx.into(),
    ];
    program.args.splice(..0, tidying);
    Ok(())
}

/// The server's program and arguments, given the command that [`SHELL`] printed.
pub(super) fn server(line: &CommandLine, command: &str) -> (PathBuf, Vec<OsString>) {
    let script =
        (line.value(&CALL)).map_or_else(|| format!(r#"exec {command} "$@""#), String::from);
    let shell = ["-c".into(), script.into(), "sh".into()].into_iter();
    ("/bin/sh".into(), shell.chain(line.servers_args()).collect())
}
