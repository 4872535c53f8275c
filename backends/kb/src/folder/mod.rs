//! The documents folder: what is in it, who may see it, and reading a file without leaving its
//! knowledge base.

mod access;
mod gitignore;
mod scan;
mod tree;

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use access::Access;
pub use access::Caller;
pub(crate) use tree::Tree;

/// The id of the knowledge base that holds the top-level files.
const PUBLIC: &str = "public";
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The documents folder.
pub(crate) struct Root {
    /// Has no link in it.
    pub(crate) path: PathBuf,
    gitignores: gitignore::Gitignores,
}

impl Root {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            gitignores: gitignore::Gitignores::default(),
        }
    }
}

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
    pub(crate) id: String,
    pub(crate) access: Access,
    /// By path within the knowledge base.
    pub(crate) files: BTreeMap<String, Stamp>,
    pub(crate) problems: Vec<Problem>,
}

impl Stamp {
    /// Fails for a file that can't be served.
    fn of(metadata: &Metadata) -> Result<Self> {
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(
            metadata.len() <= MAX_FILE_BYTES,
            "it is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        );
        Ok(Self {
            bytes: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
        })
    }
}
