//! The default level: everything but the gateway's files and other processes.

use std::path::{Path, PathBuf};

use toolward_sandbox::{Access, Grant, Program, Protected, Spec, require_landlock};

use super::process::Plan;
use super::{Outcome, Protection, program, unenforceable};
use crate::config::Command;
use crate::store::create_private_dir;

/// Where npx, uvx, the knowledge base and most other programs keep their files, each after its parent.
const IN_HOME: [&str; 10] = [
    ".npm",
    ".cache",
    ".cache/toolward-kb",
    ".cache/uv",
    ".config",
    ".local",
    ".local/share",
    ".local/share/toolward-kb",
    ".local/share/uv",
    ".local/state",
];
const FOLDER_VARIABLES: [&str; 7] = [
    "NPM_CONFIG_CACHE",
    "TOOLWARD_KB_STATE",
    "UV_CACHE_DIR",
    "UV_PYTHON_INSTALL_DIR",
    "UV_TOOL_DIR",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
];

/// Reads and writes the disk.
pub(super) fn plan(command: &Command, protection: &Protection) -> Outcome<Plan> {
    require_landlock().map_err(|cause| unenforceable(&cause, None))?;
    let (mut program, protected) = (program(command), protection.resolve());
    let home = (program.variable("HOME").map(PathBuf::from)).or_else(std::env::home_dir);
    make_caches(&program, home.as_deref(), &protected.paths);

    let mut exceptions = Vec::from_iter(own_env_file(command));
    let usual_temp = program
        .variable("TMPDIR")
        .map_or("/tmp".as_ref(), Path::new);
    let usual_temp = program.cwd.join(usual_temp).canonicalize();
    let is_unusable = |it: PathBuf| protected.paths.closes(&it) || protected.paths.hides(&it);
    let temp = (usual_temp.is_ok_and(is_unusable)).then(|| protection.folders.temp());
    let temp = temp.transpose()?;
    if let Some(temp) = &temp {
        program.set_variable("TMPDIR", &temp.path);
        exceptions.push(Grant::new(&temp.path, Access::Full));
    }
    // The last two may lie in a folder that the gateway's user can't list, such as `/home`.
    let roots = ["/".into(), program.cwd.clone()].into_iter().chain(home);
    let roots = roots.flat_map(|path: PathBuf| path.canonicalize());
    Ok(Plan {
        spec: Spec {
            grants: roots.map(|path| Grant::new(path, Access::Full)).collect(),
            program,
            protected: protected.paths,
            exceptions,
            confinement: None,
        },
        temp,
        basis: protected.basis,
    })
}

/// A server may read its `.env` itself, and has been given all that is in it.
pub(super) fn own_env_file(command: &Command) -> Option<Grant> {
    let path = command.env_file.as_ref()?.canonicalize().ok()?;
    Some(Grant::new(path, Access::Read))
}

/// Makes those of the usual folders that the child couldn't make itself.
fn make_caches(program: &Program, home: Option<&Path>, protected: &Protected) {
    let home = home.filter(|home| home.is_dir()).into_iter();
    let in_home = home.flat_map(|home| IN_HOME.map(|folder| home.join(folder)));
    let variables = program.env.iter();
    let named = variables
        .filter(|(name, _)| FOLDER_VARIABLES.contains(&&*name.to_ascii_uppercase()))
        .map(|(_, folder)| program.cwd.join(folder));
    for folder in in_home
        .chain(named)
        .chain(knowledge_bases_state(program))
        .filter(|folder| !folder.exists())
    {
        let nearest = folder.ancestors().find_map(|it| it.canonicalize().ok());
        if nearest.is_some_and(|it| protected.closes(&it) && !protected.hides(&it)) {
            let _the_child_will_say_so = create_private_dir(&folder);
        }
    }
}

/// The folder that `toolward-kb` is given with `--state`.
fn knowledge_bases_state(program: &Program) -> Option<PathBuf> {
    let mut args = program.args.iter().filter_map(|arg| arg.to_str());
    let option = args.find(|arg| arg.split('=').next() == Some("--state"))?;
    let folder = option.strip_prefix("--state=").or_else(|| args.next())?;
    (program.path.ends_with("toolward-kb")).then(|| program.cwd.join(folder))
}
