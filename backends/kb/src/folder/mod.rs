//! The documents folder: what is in it, and reading a file without leaving it.

mod access;

use std::collections::BTreeMap;
use std::fs::{DirEntry, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use access::Access;
pub use access::Caller;

/// The id of the knowledge base that holds the top-level files.
const PUBLIC: &str = "public";
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 32;

/// A file that is not searched, or not fully.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, schemars::JsonSchema)]
pub struct Problem {
    pub file: String,
    pub cause: String,
}

/// Changes whenever the file does: the inode's time moves even when a copy keeps the old date.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) struct Stamp {
    pub(crate) bytes: u64,
    changed: (i64, i64),
    /// Renaming a folder changes no file's time, and files made together can have equal times.
    inode: u64,
}

/// One knowledge base as it is on disk.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) folder: PathBuf,
    pub(crate) access: Access,
    /// By path within `folder`.
    pub(crate) files: BTreeMap<String, Stamp>,
    pub(crate) problems: Vec<Problem>,
}

/// The knowledge bases under `root`, by id.
pub(crate) fn scan(root: &Path) -> Result<BTreeMap<String, Listing>> {
    let mut bases = BTreeMap::new();
    let mut public = Listing {
        folder: root.to_owned(),
        ..Listing::default()
    };
    let mut at_the_top = Vec::new();
    for (name, entry) in public
        .entries("")
        .with_context(|| format!("can't read {}", root.display()))?
    {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && name != PUBLIC {
            let mut base = Listing {
                folder: root.join(&name),
                ..Listing::default()
            };
            base.descend("");
            bases.insert(name, base);
        } else {
            at_the_top.push((name, entry));
        }
    }
    public.take(at_the_top);
    bases.insert(PUBLIC.to_owned(), public);
    Ok(bases)
}

/// Who may see the knowledge base in `folder`, at this moment.
pub(crate) fn access(folder: &Path) -> Access {
    let mut listing = Listing {
        folder: folder.to_owned(),
        ..Listing::default()
    };
    match listing.entries("") {
        Ok(_) => listing.access,
        Err(_) => Access::nobody(),
    }
}

impl Listing {
    fn descend(&mut self, prefix: &str) {
        match self.entries(prefix) {
            Ok(entries) => self.take(entries),
            Err(error) => {
                if prefix.is_empty() {
                    // The folder's kb.yaml, if it has one, is unknown, so nobody gets access.
                    self.access = Access::nobody();
                }
                self.report(prefix, &error);
            }
        }
    }

    /// The visible entries of one folder, by path. Applies the folder's `kb.yaml`.
    fn entries(&mut self, prefix: &str) -> Result<Vec<(String, DirEntry)>> {
        ensure!(
            prefix.matches('/').count() <= MAX_DEPTH,
            "it is over {MAX_DEPTH} folders deep"
        );
        let (mut entries, mut access_files) = (Vec::new(), Vec::new());
        for entry in self.folder.join(prefix).read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            let path = format!("{prefix}{}", name.to_string_lossy());
            match name.to_str() {
                None => self.report(&path, &anyhow!("its name is not UTF-8")),
                Some(name) if Access::is_file_name(name) => access_files.push(path),
                Some(name) if name.starts_with('.') => {}
                Some(_) => entries.push((path, entry)),
            }
        }
        if let Some(file) = access_files.first() {
            if !prefix.is_empty() {
                bail!(
                    "a kb.yaml works only at the top of a knowledge base, so this folder is left out"
                );
            }
            let access = match access_files.len() {
                1 => Access::read(&self.folder.join(file)),
                _ => Err(anyhow!("there is more than one such file")),
            };
            self.access = access.unwrap_or_else(|error| {
                self.report(
                    file,
                    &error.context("nobody sees this knowledge base until it is mended"),
                );
                Access::nobody()
            });
        }
        Ok(entries)
    }

    fn take(&mut self, entries: Vec<(String, DirEntry)>) {
        for (path, entry) in entries {
            let metadata = match entry.metadata() {
                Ok(metadata) => metadata,
                Err(error) => {
                    self.report(&path, &error.into());
                    continue;
                }
            };
            if metadata.is_dir() {
                self.descend(&format!("{path}/"));
            } else if let Err(error) = servable(&metadata) {
                self.report(&path, &error);
            } else {
                let changed = (metadata.ctime(), metadata.ctime_nsec());
                self.files.insert(
                    path,
                    Stamp {
                        bytes: metadata.len(),
                        changed,
                        inode: metadata.ino(),
                    },
                );
            }
        }
    }

    fn report(&mut self, file: &str, cause: &anyhow::Error) {
        self.problems.push(Problem {
            file: file.to_owned(),
            cause: format!("{cause:#}"),
        });
    }
}

/// Reads a file that [`scan`] found, unless a link has since taken its place or a parent's.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    servable(&path.symlink_metadata()?)?;
    let file = File::open(path)?;
    // Checked after opening, so that a link swapped in and out again is caught as well.
    let direct = path.canonicalize()? == path;
    let (opened, named) = (file.metadata()?, path.symlink_metadata()?);
    let same = (opened.dev(), opened.ino()) == (named.dev(), named.ino());
    ensure!(direct && same, "it was replaced while it was read");
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn servable(metadata: &Metadata) -> Result<()> {
    // Even a link that stays in the folder could lead into another tenant's part of it.
    ensure!(
        !metadata.is_symlink(),
        "it is a symbolic link, and links are not followed"
    );
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(
        metadata.len() <= MAX_FILE_BYTES,
        "it is larger than {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Ok(())
}
