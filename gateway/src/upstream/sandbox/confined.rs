//! The confined level: the system's files, the child's own, and what its `sandbox` lists.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use toolward_sandbox::{
    Access, Confinement, Grant, Kernel, Namespaces, Network, PROXY, Program, Spec, require_landlock,
};

use super::code::Code;
use super::folders::{Temp, UpstreamFolders, cannot_make};
use super::process::Plan;
use super::protection::Resolved;
use super::shut_out::own_env_file;
use super::{Outcome, program, system, unenforceable};
use crate::config::{Command, Confined, HostRule, Hosts};
use crate::store::create_private_dir;
use crate::upstream::child_environment::{is_for_installers, is_for_proxy, names_authorities};

/// Programs differ in which case they read. npm prefers its own variables to a proxy in its settings.
const PROXY_VARIABLES: [&str; 6] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "npm_config_https_proxy",
    "npm_config_proxy",
];

/// What a confined process gets: a server, or its installer.
pub(super) struct Rights {
    pub(super) program: Program,
    /// Read-only, as is all but `listed`. Some may be missing.
    pub(super) code: BTreeSet<PathBuf>,
    pub(super) listed: Vec<Listed>,
    pub(super) exceptions: Vec<Grant>,
    pub(super) hosts: Hosts,
    pub(super) memory: Option<usize>,
    pub(super) processes: Option<usize>,
}

/// A path from the config.
pub(super) struct Listed {
    pub(super) written: PathBuf,
    pub(super) access: Access,
}

impl Rights {
    /// Reads the disk, and changes nothing.
    pub(super) fn of_server(
        command: &Command,
        confined: &Confined,
        protected: &Resolved,
    ) -> Outcome<Self> {
        let mut program = program(command);
        let is_own = |name: &str| command.env.iter().any(|(own, _)| own == name);
        let is_proxied = confined.network != Hosts::Any;
        program.env.retain(|(name, _)| {
            let is_replaced = name == "HOME" || name == "TMPDIR";
            let is_withheld = is_for_installers(name) || (is_proxied && is_for_proxy(name));
            is_own(name) || !(is_replaced || is_withheld)
        });
        let read = confined.read.iter().map(|path| (path, Access::Read));
        let write = confined.write.iter().map(|path| (path, Access::Write));
        let listed = Vec::from_iter(read.chain(write).map(|(path, access)| Listed {
            written: path.clone(),
            access,
        }));
        for path in &listed {
            path.check(protected)?;
        }
        let rights = Self {
            code: Code::of(&program, protected).paths,
            program,
            listed,
            exceptions: Vec::from_iter(own_env_file(command)),
            hosts: confined.network.clone(),
            memory: confined.memory,
            processes: confined.processes,
        };
        rights.network("`network: any`").map(|_| rights)
    }

    /// Fails if the kernel can't enforce these rights. `open` is the setting that needs no proxy.
    pub(super) fn network(&self, open: &str) -> Outcome<Network> {
        require_landlock().map_err(|cause| unenforceable(&cause, None))?;
        let kernel = Kernel::probe()?;
        if let Some(missing) = self.processes.and(kernel.lacks_for_process_bound()) {
            let cause = format!("`processes` needs {missing}");
            return Err(unenforceable(&cause, Some("no `processes`")));
        }
        match (&self.hosts, kernel.namespaces) {
            (Hosts::Any, _) => Ok(Network::Open),
            (Hosts::Listed(rules), Namespaces::None) if rules.is_empty() => Ok(Network::Closed),
            (Hosts::Listed(_), Namespaces::None) => {
                let obstacle = &kernel.obstacle;
                let cause = format!("allowing only some hosts needs user namespaces ({obstacle})");
                Err(unenforceable(&cause, Some(open)))
            }
            (Hosts::Listed(rules), _) => {
                let forwards = BTreeSet::from_iter(rules.iter().flat_map(HostRule::forwards));
                Ok(Network::Proxied(forwards.into_iter().collect()))
            }
        }
    }

    /// For a server, whose home folder lasts. Writes the disk.
    pub(super) fn plan(
        mut self,
        folders: &UpstreamFolders<'_>,
        protected: Resolved,
    ) -> Outcome<Plan> {
        let home = folders.home()?;
        self.exceptions.push(Grant::new(&home, Access::Write));
        self.plan_in(&home, folders.all.temp()?, protected)
    }

    pub(super) fn plan_in(mut self, home: &Path, temp: Temp, protected: Resolved) -> Outcome<Plan> {
        let network = self.network("`network: any`")?;
        let mut grants = Vec::from_iter(system::grants());
        let readable = self
            .code
            .iter()
            .cloned()
            .chain(self.authorities(&protected));
        grants.extend(readable.map(|path| Grant::new(path, Access::Read)));
        for path in &self.listed {
            grants.push(path.grant(&protected)?);
        }
        // A folder comes before what is in it.
        grants.sort();
        self.exceptions.push(Grant::new(&temp.path, Access::Full));
        self.set_variables(home, &temp.path, &network);
        Ok(Plan {
            spec: Spec {
                confinement: Some(Confinement {
                    namespaces: Kernel::probe()?.namespaces,
                    network,
                    temp: temp.path.clone(),
                    links: self.links_in(home),
                    memory: self.memory.map(|bytes| bytes as u64),
                    processes: self.processes.map(|count| count as u64),
                }),
                program: self.program,
                grants,
                protected: protected.paths,
                exceptions: self.exceptions,
            },
            temp: Some(temp),
            basis: protected.basis,
        })
    }

    /// The certificates that the process's variables name.
    fn authorities(&self, protected: &Resolved) -> Vec<PathBuf> {
        let variables = self.program.env.iter();
        let lists = variables.filter(|(name, _)| names_authorities(name));
        let paths = lists.flat_map(|(_, list)| std::env::split_paths(list));
        (paths.filter(|path| *path != Path::new("")))
            .map(|path| self.program.cwd.join(path))
            .filter(|path| protected.childs_link_in(path).is_none())
            .flat_map(|path| path.canonicalize())
            .collect()
    }

    fn set_variables(&mut self, home: &Path, temp: &Path, network: &Network) {
        let program = &mut self.program;
        for (name, folder) in [("HOME", home), ("TMPDIR", temp)] {
            if program.variable(name).is_none() {
                program.set_variable(name, folder);
            }
        }
        if matches!(network, Network::Proxied(_)) {
            for name in PROXY_VARIABLES {
                program.set_variable(name, format!("http://{PROXY}"));
            }
            program.set_variable("NODE_USE_ENV_PROXY", "1");
        }
    }

    /// A listed path in the user's home folder is also found in the process's own.
    fn links_in(&self, home: &Path) -> Vec<(PathBuf, PathBuf)> {
        let Some(users) = std::env::home_dir() else {
            return Vec::new();
        };
        let paths = self
            .listed
            .iter()
            .map(|it| it.written.components().as_path());
        let paths = BTreeSet::from_iter(paths.filter(|path| *path != users));
        let is_outermost = |path: &Path| !path.ancestors().skip(1).any(|it| paths.contains(it));
        let link = |path: &&Path| {
            let inside = path.strip_prefix(&users).ok()?;
            let is_plain = inside.iter().all(|part| part != "..");
            (is_plain && is_outermost(path)).then(|| (home.join(inside), path.to_path_buf()))
        };
        paths.iter().filter_map(link).collect()
    }
}

impl Listed {
    fn is_to_be_made(&self) -> bool {
        self.written.as_os_str().as_encoded_bytes().ends_with(b"/")
    }

    fn mistake(&self, wrong: &str) -> String {
        format!("`sandbox` lists {}, {wrong}", self.written.display())
    }

    /// Gives where the path leads, unless it is yet to be made.
    fn check(&self, protected: &Resolved) -> Outcome<Option<PathBuf>> {
        if let Some(link) = protected.childs_link_in(&self.written) {
            let link = link.display();
            return Err(self.mistake(&format!(
                "but a child could have made the link {link}; list what it leads to instead"
            )));
        }
        let nearest = self
            .written
            .ancestors()
            .find_map(|it| it.canonicalize().ok());
        if nearest.is_some_and(|path| protected.paths.hides(&path)) {
            return Err(self.mistake("which is among the gateway's own files"));
        }
        match self.written.canonicalize() {
            Ok(path) => Ok(Some(path)),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(self.mistake(&format!("which can't be reached: {error}")))
            }
            Err(_) if self.is_to_be_made() => Ok(None),
            Err(_) => Err(self
                .mistake("which doesn't exist; make it, or end it with `/` to have a folder made")),
        }
    }

    fn grant(&self, protected: &Resolved) -> Outcome<Grant> {
        if self.check(protected)?.is_none() {
            create_private_dir(&self.written)
                .map_err(|error| cannot_make(&self.written, &error))?;
        }
        let path = (self.check(protected)?).ok_or_else(|| self.mistake("which has gone"))?;
        let is_socket = path.metadata().is_ok_and(|it| it.file_type().is_socket());
        match self.access {
            Access::Write if is_socket && !Kernel::filters_unix_sockets() => {
                let cause =
                    self.mistake("and allowing one socket needs Landlock ABI 9, from Linux 7.1");
                Err(unenforceable(&cause, None))
            }
            Access::Write if is_socket => Ok(Grant::new(path, Access::Full)),
            access => Ok(Grant::new(path, access)),
        }
    }
}
