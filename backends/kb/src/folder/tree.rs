//! Decides whether a path leads to something that its knowledge base may serve. The scan, every
//! read and every served passage ask here.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ignore::gitignore::Gitignore;
use nix::libc::O_NONBLOCK;

use super::gitignore::Gitignores;
use super::{Access, MAX_FILE_BYTES, PUBLIC, Root, Stamp};

const IGNORE_FILE: &str = ".gitignore";
const MAX_RULES_BYTES: u64 = 1 << 20;

/// Reads each folder's `kb.yaml` and `.gitignore` once, so make one for each scan or request.
pub(crate) struct Tree<'a> {
    pub(super) root: &'a Path,
    pub(super) gitignores: &'a Gitignores,
    rules: RefCell<HashMap<PathBuf, Result<Rc<Rules>, String>>>,
}

/// What a folder says about the things in it.
pub(super) struct Rules {
    /// The names of its `kb.yaml`, of which there should be one at most.
    pub(super) access_files: Vec<String>,
    ignore: Option<Arc<Gitignore>>,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(root: &'a Root) -> Self {
        Self {
            root: &root.path,
            gitignores: &root.gitignores,
            rules: RefCell::default(),
        }
    }

    pub(crate) fn folder(&self, base: &str) -> PathBuf {
        match base {
            PUBLIC => self.root.to_owned(),
            _ => self.root.join(base),
        }
    }

    /// Who may see a knowledge base. If that can't be told, nobody may.
    pub(crate) fn access(&self, base: &str) -> Access {
        self.try_access(base).unwrap_or_else(|_| Access::nobody())
    }

    /// The knowledge base's own `kb.yaml`, or else the one at the top.
    pub(super) fn try_access(&self, base: &str) -> Result<Access> {
        let folder = self.folder(base);
        match self.rules(&folder)?.access_files.as_slice() {
            [] if base == PUBLIC => Ok(Access::default()),
            [] => (self.try_access(PUBLIC).map(Access::inherited))
                .context("the kb.yaml at the top holds for it"),
            [name] => Access::parse(&read_rules(&folder.join(name))?),
            _ => Err(anyhow!("there is more than one such file")),
        }
    }

    /// The stamp of a knowledge base's file as it is now.
    pub(crate) fn stamp(&self, base: &str, path: &str) -> Result<Stamp> {
        Stamp::of(&self.resolve(base, &self.folder(base).join(path))?.1)
    }

    pub(crate) fn read(&self, base: &str, path: &str) -> Result<(Vec<u8>, Stamp)> {
        let file = open(&self.resolve(base, &self.folder(base).join(path))?.0)?;
        let stamp = Stamp::of(&file.metadata()?)?;
        // Checked after opening, so that a link swapped in and out again is caught as well.
        ensure!(
            self.stamp(base, path)? == stamp,
            "it was replaced while it was read"
        );
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok((bytes, stamp))
    }

    /// Where a file or folder really is. Both that place and `named` must be served by `base`.
    pub(super) fn resolve(&self, base: &str, named: &Path) -> Result<(PathBuf, Metadata)> {
        let found = || {
            let real = named.canonicalize()?;
            let metadata = real.symlink_metadata()?;
            if real != named {
                self.check(base, &real, metadata.is_dir())?;
            }
            anyhow::Ok((real, metadata))
        };
        // The cause would tell of files that this knowledge base's callers may not know of.
        let (real, metadata) = found()
            .ok()
            .context("it is gone, or is a link that is broken, leads out of this knowledge base or leads to something that is left out")?;
        self.check(base, named, metadata.is_dir())?;
        Ok((real, metadata))
    }

    fn check(&self, base: &str, path: &Path, is_folder: bool) -> Result<()> {
        let shown = self.shown(path)?;
        let mut names = shown.strip_prefix(self.root)?.iter();
        let owner = match names.next() {
            Some(first) if is_folder || names.next().is_some() => first,
            _ => OsStr::new(PUBLIC),
        };
        ensure!(owner == base, "it is in another knowledge base");
        let places = shown.ancestors().take_while(|place| *place != self.root);
        for (depth, place) in places.enumerate() {
            ensure!(
                !self.is_left_out(place, is_folder || depth > 0)?,
                "it is left out"
            );
        }
        let folders = path.ancestors().skip(usize::from(!is_folder));
        for folder in folders.take_while(|folder| *folder != self.root) {
            let shown = self.shown(folder)?;
            let is_top = shown == self.root || shown == self.folder(base);
            for name in &self.rules(folder)?.access_files {
                let in_force = shown.join(name).canonicalize().ok();
                if !is_top || in_force != Some(folder.join(name).canonicalize()?) {
                    bail!(
                        "a kb.yaml works only at the top of a knowledge base, so this folder is left out"
                    );
                }
            }
        }
        Ok(())
    }

    /// Kubernetes keeps a volume's files in a folder such as `..2026_01_31`, and links to each from
    /// the volume's top. This gives the path of the link for the path of the file.
    fn shown(&self, path: &Path) -> Result<PathBuf> {
        let names = path.strip_prefix(self.root)?.iter();
        let names = names.filter(|name| !name.as_encoded_bytes().starts_with(b".."));
        Ok(names.fold(self.root.to_owned(), |path, name| path.join(name)))
    }

    /// Judges the last name of the path alone.
    pub(super) fn is_left_out(&self, path: &Path, is_folder: bool) -> Result<bool> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Office keeps `~$name.docx` beside a file that is open, to say who has it.
        if name.starts_with('.') || name.starts_with("~$") || Access::is_file_name(&name) {
            return Ok(true);
        }
        // As in git, the nearest file that has a pattern for the path decides.
        let folders = path.ancestors().skip(1);
        for folder in folders.take_while(|folder| folder.starts_with(self.root)) {
            let rules = self.rules(folder)?;
            let verdict = rules
                .ignore
                .as_ref()
                .map(|ignore| ignore.matched(path, is_folder));
            if let Some(verdict) = verdict.filter(|verdict| !verdict.is_none()) {
                return Ok(verdict.is_ignore());
            }
        }
        Ok(false)
    }

    pub(super) fn rules(&self, folder: &Path) -> Result<Rc<Rules>> {
        let mut known = self.rules.borrow_mut();
        let read = || {
            (Rules::read(folder, self.gitignores).map(Rc::new))
                .map_err(|error| format!("{error:#}"))
        };
        let rules = known.entry(folder.to_owned()).or_insert_with(read);
        rules.clone().map_err(anyhow::Error::msg)
    }
}

impl Rules {
    fn read(folder: &Path, gitignores: &Gitignores) -> Result<Self> {
        let (mut access_files, mut ignore) = (Vec::new(), None);
        for entry in folder.read_dir()? {
            let entry = entry?;
            match entry.file_name().to_str() {
                Some(name) if Access::is_file_name(name) => access_files.push(name.to_owned()),
                // Git follows no link here. A link to another tenant's text would show, by what
                // it hides, which lines that text has.
                Some(IGNORE_FILE)
                    if entry
                        .path()
                        .canonicalize()
                        .is_ok_and(|real| real.ends_with(IGNORE_FILE)) =>
                {
                    let bytes =
                        read_rules(&entry.path()).context("its .gitignore can't be read")?;
                    let compiled = gitignores.compile(folder, bytes);
                    ignore = Some(compiled.context("its .gitignore can't be used")?);
                }
                _ => {}
            }
        }
        Ok(Self {
            access_files,
            ignore,
        })
    }
}

fn read_rules(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    let metadata = file.metadata()?;
    ensure!(
        metadata.is_file() && metadata.len() <= MAX_RULES_BYTES,
        "it is not a file of at most 1 MiB"
    );
    file.take(MAX_RULES_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Doesn't wait for a writer if the file is a named pipe.
fn open(path: &Path) -> std::io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(O_NONBLOCK)
        .open(path)
}
