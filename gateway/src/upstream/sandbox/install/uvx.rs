//! Has `uvx` install a package, and say where.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use toolward_sandbox::Program;

use super::Outcome;
use super::command_line::{CommandLine, Tool};
use super::installer::Needs;

pub(super) const OPTIONS_WITH_VALUE: &str = "--from -w --with --with-editable --with-requirements
    -c --constraint --constraints -b --build-constraint --build-constraints --override --overrides
    --env-file --python-platform --torch-backend --index --default-index -i --index-url
    --extra-index-url -f --find-links --index-strategy --keyring-provider -P --upgrade-package
    --upgrade-group --resolution --prerelease --prerelease-package --fork-strategy --exclude-newer
    --exclude-newer-package --no-sources-package --reinstall-package --link-mode -C --config-setting
    --config-settings --config-settings-package --no-build-isolation-package --no-build-package
    --no-binary-package --cache-dir --refresh-package -p --python --python-preference --color
    --allow-insecure-host --trusted-host --directory --project --config-file";
/// With these uv would delete the environment, or keep it where the server can't read it.
const CACHE_OPTIONS: [&str; 3] = ["--cache-dir", "--no-cache", "-n"];
/// Run in the package's environment, in place of the server. It prints the server's `PATH`, and the name of
/// the package that came from a URL or a folder.
const REPORT: &str = r#"
import os, sys
from importlib.metadata import distributions
names = [it.metadata["Name"] for it in distributions() if it.read_text("direct_url.json")]
sys.stdout.write("\0" + os.environ["PATH"] + "\0" + "".join(names[:1]))
"#;

pub(super) fn needs(line: &CommandLine, program: &Program) -> Outcome<Needs> {
    for (option, instead) in [("--env-file", "env_file"), ("--directory", "cwd")] {
        if line.value(&[option]).is_some() {
            return Err(format!(
                "with a `sandbox`, write `{instead}` in place of uv's `{option}`"
            ));
        }
    }
    let in_home = |path: &str| Some(std::env::home_dir()?.join(path));
    let settings = [
        program
            .variable("UV_CONFIG_FILE")
            .map(|it| program.cwd.join(it)),
        line.value(&["--config-file"])
            .map(|it| program.cwd.join(it)),
        in_home(".config/uv/uv.toml"),
        Some("/etc/uv/uv.toml".into()),
    ];
    // The Pythons that uv has fetched for the user.
    let pythons = in_home(".local/share/uv/python").into_iter();
    let pythons = pythons.flat_map(|it| it.read_dir()).flatten().flatten();
    let mut prefixes = Vec::from_iter(
        pythons
            .map(|it| it.path())
            .filter(|it| it.join("bin").is_dir()),
    );
    prefixes.sort_by(|a, b| b.cmp(a));
    // uvx runs the uv that lies beside it.
    let uv = program.path.with_file_name("uv");
    let runtimes = ["python3", "python"]
        .into_iter()
        .chain(line.value(&["-p", "--python"]));
    Ok(Needs {
        settings: settings.into_iter().flatten().collect(),
        runtimes: runtimes.map(PathBuf::from).chain([uv]).collect(),
        prefixes,
        registries: &[
            "https://pypi.org",
            "https://files.pythonhosted.org",
            // For a Python that the machine lacks.
            "https://releases.astral.sh",
        ],
        is_local: false,
    })
}

pub(super) fn prepare(line: &CommandLine, program: &mut Program, packages: &Path) {
    if line.tool == Tool::UvToolRun {
        program.args = vec!["tool".into(), "run".into()];
    }
    (program.args).extend(line.options(&CACHE_OPTIONS, |value| value.into()));
    let word = line.words.first().map_or("", String::as_str);
    let python = match line.value(&["--from"]) {
        None if name_in(word) == Some("python") => word,
        None => {
            program.args.push(format!("--from={word}").into());
            "python"
        }
        Some(_) => "python",
    };
    (program.args).extend([python, "-I", "-c", REPORT].map(OsString::from));
    program.env.retain(|(name, _)| name != "UV_NO_CACHE");
    for (name, folder) in [
        ("UV_CACHE_DIR", "cache"),
        ("UV_PYTHON_INSTALL_DIR", "python"),
        ("UV_TOOL_DIR", "tools"),
    ] {
        program.set_variable(name, packages.join(folder));
    }
    // The server can't write to its packages, so Python would compile them again at each start.
    program.set_variable("UV_COMPILE_BYTECODE", "1");
}

/// The server's program and arguments, given the name that [`REPORT`] printed.
pub(super) fn server(line: &CommandLine, reported: &str) -> (PathBuf, Vec<OsString>) {
    let word = line.words.first().map_or("", String::as_str);
    let command = match line.value(&["--from"]) {
        Some(_) => word,
        None => name_in(word).unwrap_or(reported),
    };
    (command.into(), line.servers_args().collect())
}

/// The package's name in a requirement. `None` for a URL or a path.
fn name_in(requirement: &str) -> Option<&str> {
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let end = requirement.find(|c| !is_of_name(c));
    let (name, rest) = requirement.split_at(end.unwrap_or(requirement.len()));
    let is_file = name.starts_with('.') || name.ends_with(".whl") || name.ends_with(".tar.gz");
    (!name.is_empty() && !is_file && !rest.starts_with(['+', ':', '/'])).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_names_its_command_unless_it_is_a_url_or_a_path() {
        for named in [
            "a-b",
            "a-b@latest",
            "a-b==1.2",
            "a-b[cli]>=1",
            "a-b @ https://h/x.whl",
        ] {
            assert_eq!(name_in(named), Some("a-b"), "{named}");
        }
        for unnamed in [
            "git+https://h/a",
            "https://h/a.whl",
            "./a",
            "/a",
            "a/b",
            "a-1.whl",
        ] {
            assert_eq!(name_in(unnamed), None, "{unnamed}");
        }
    }
}
