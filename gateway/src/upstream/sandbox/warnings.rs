//! What a child is set up to do, and can't within its sandbox.
//!
//! A value may be a secret that only looks like a path, so a warning names only what exists.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolward_sandbox::Program;

use super::default_level::own_env_file;
use super::protection::Resolved;
use super::{program, system};
use crate::config::{Command, Confined, Endpoint, HostRule, Hosts};

const KEEP_APART: &str =
    "keep the gateway's files in a folder of their own, away from the server's";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Warning {
    /// Follows the upstream's name.
    pub(crate) what: String,
    pub(crate) fix: &'static str,
}

/// For a child with no `sandbox` setting.
pub(super) fn of_default(command: &Command, protected: &Resolved) -> BTreeSet<Warning> {
    let is_own = |file: &PathBuf| own_env_file(command).is_some_and(|own| own.path == *file);
    // Many Python servers read it, and end if they can't.
    let dotenv = command.cwd.join(".env").canonicalize().ok();
    let dotenv = dotenv.filter(|file| !is_own(file));
    let paths = named_paths(&program(command)).into_iter().chain(dotenv);
    paths
        .filter_map(|it| near_gateways(&it, protected))
        .collect()
}

/// `code` is what the child has beside what is listed.
pub(super) fn of_confined(
    command: &Command,
    confined: &Confined,
    code: &BTreeSet<PathBuf>,
    protected: &Resolved,
) -> BTreeSet<Warning> {
    let listed = confined.read.iter().chain(&confined.write);
    let granted = (listed.flat_map(|path| path.canonicalize()))
        .chain(code.iter().cloned())
        .chain(system::grants().map(|grant| grant.path));
    let granted = Vec::from_iter(granted);
    let mut program = program(command);
    // An import sets that variable for every server, and few use it.
    (program.env).retain(|(name, _)| command.sets(name) && name != "CLAUDE_PROJECT_DIR");
    let named = named_paths(&program).into_iter();
    let unlisted = (named.flat_map(|path| path.canonicalize()))
        .filter(|path| !granted.iter().any(|above| path.starts_with(above)))
        .map(|path| Warning {
            what: format!("is given {}, and can't reach it", path.display()),
            fix: "if the server uses it, list it under `read` or `write`",
        });
    (confined.write.iter())
        .filter_map(|path| near_gateways(path, protected))
        .chain(unlisted)
        .chain(localhost(&confined.network))
        .collect()
}

/// The arguments and variables that are written as paths.
fn named_paths(program: &Program) -> Vec<PathBuf> {
    let variables = program.env.iter();
    let variables = variables.filter(|(name, _)| !["HOME", "PATH", "TMPDIR"].contains(&&**name));
    let values = program.args.iter().chain(variables.map(|(_, value)| value));
    let texts = values.filter_map(|value| value.to_str());
    let values = texts.map(|text| text.split_once('=').map_or(text, |(_, value)| value));
    let paths = values.map(Path::new);
    (paths.filter(|path| path.has_root() || path.starts_with(".") || path.starts_with("..")))
        .map(|path| program.cwd.join(path))
        .collect()
}

fn near_gateways(path: &Path, protected: &Resolved) -> Option<Warning> {
    let folder = || path.parent()?.canonicalize().ok();
    let new_in = || folder().filter(|folder| folder.parent().is_some());
    let found = path.canonicalize().ok().or_else(new_in)?;
    let shown = found.display();
    let what = match protected.paths.closes(&found) {
        _ if protected.paths.hides(&found) => {
            format!("can't reach {shown}, which is the gateway's")
        }
        true => format!(
            "can't make, rename or delete a file directly in {shown}, since files of the gateway's \
             are in or below that folder"
        ),
        false => return None,
    };
    Some(Warning {
        what,
        fix: KEEP_APART,
    })
}

fn localhost(network: &Hosts) -> Option<Warning> {
    let Hosts::Listed(rules) = network else {
        return None;
    };
    let forwards = rules.iter().flat_map(HostRule::forwards);
    let local = forwards.filter(|(name, _)| name == "localhost");
    let mut local = local.filter_map(|(name, port)| Endpoint::new(&name, port));
    let loopback = [[127, 0, 0, 1].into(), std::net::Ipv6Addr::LOCALHOST.into()];
    let closed = local.find(|it| !loopback.iter().any(|&ip| it.may_lead_to(ip, rules)))?;
    Some(Warning {
        what: format!("can't connect to {closed}, since that name leads to a loopback address"),
        fix: "list 127.0.0.1 with that port too",
    })
}
