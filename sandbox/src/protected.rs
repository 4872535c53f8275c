//! The paths that no grant may cover.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Access;

/// What editors and people put after the name of a file's draft or backup.
const COPY_SUFFIXES: [&str; 10] = [
    "~", "#", ".bak", ".backup", ".new", ".old", ".orig", ".save", ".swp", ".tmp",
];

/// Each path is absolute, may be missing, and has no symbolic link before its last part.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Protected {
    pub hidden: BTreeSet<PathBuf>,
    /// A path that begins with one of these is hidden too, which covers a file that is made while the process starts.
    /// Each is also in `hidden`.
    pub hidden_prefixes: Vec<PathBuf>,
    pub read_only: BTreeSet<PathBuf>,
    /// A hidden folder in which the files' names are secret too. The right to list a folder holds for all below it,
    /// so no folder above this one can be listed.
    pub unlisted: Option<PathBuf>,
}

/// A device and an inode. Landlock's rules hold for these, whatever name they come to have.
pub type FileId = (u64, u64);

/// The files and folders that a process has rules for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Granted(pub(crate) Vec<(FileId, Access)>);

/// The protected files as they are now, and every folder above them.
pub struct Identities {
    hidden: HashSet<FileId>,
    read_only: HashSet<FileId>,
}

impl Protected {
    pub fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.hidden.contains(above)) || self.hides_by_prefix(path)
    }

    pub(crate) fn hides_by_prefix(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        (self.hidden_prefixes.iter()).any(|it| path.starts_with(it.as_os_str().as_encoded_bytes()))
    }

    /// Whether a folder holds a protected path at any depth, so that no file can be made directly in it.
    pub fn closes(&self, folder: &Path) -> bool {
        self.hides_part_of(folder) || has_any_below(&self.read_only, folder)
    }

    pub(crate) fn hides_part_of(&self, folder: &Path) -> bool {
        has_any_below(&self.hidden, folder)
    }

    pub(crate) fn may_list(&self, folder: &Path) -> bool {
        !(self.unlisted.as_ref()).is_some_and(|unlisted| unlisted.starts_with(folder))
    }

    pub(crate) fn keeps_unchanged(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.read_only.contains(above))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().chain(&self.read_only)
    }

    /// The names of the hidden paths that lie directly in `folder`.
    pub(crate) fn hidden_in(&self, folder: &Path) -> Vec<&str> {
        let inside = self.hidden.iter().filter(|it| it.parent() == Some(folder));
        inside.filter_map(|it| it.file_name()?.to_str()).collect()
    }

    pub fn identities(&self) -> Identities {
        let of = |paths: &BTreeSet<PathBuf>| {
            let all: HashSet<_> = paths.iter().flat_map(|path| path.ancestors()).collect();
            let found = all.into_iter().flat_map(Path::symlink_metadata);
            found.map(|file| (file.dev(), file.ino())).collect()
        };
        Identities {
            hidden: of(&self.hidden),
            read_only: of(&self.read_only),
        }
    }
}

/// Paths sort by their parts, so those below a folder come right after it.
fn has_any_below(paths: &BTreeSet<PathBuf>, folder: &Path) -> bool {
    use std::ops::Bound::{Excluded, Unbounded};
    let next = paths.range::<Path, _>((Excluded(folder), Unbounded)).next();
    next.is_some_and(|path| path.starts_with(folder))
}

/// Whether `name` is that of a draft or a backup of the file `original`.
pub(crate) fn is_copy_of(name: &OsStr, original: &str) -> bool {
    let (name, original) = (name.to_string_lossy(), original.trim_start_matches('.'));
    let Some(rest) = name.trim_start_matches(['.', '#']).strip_prefix(original) else {
        return false;
    };
    // `policy.yaml.2` is a copy of `policy.yaml`, but `token.py` is none of `token`.
    COPY_SUFFIXES.contains(&rest) || (original.contains('.') && rest.starts_with('.'))
}

impl Granted {
    pub fn has_rule_for(&self, file: FileId) -> bool {
        self.0.iter().any(|&(granted, _)| granted == file)
    }
}

impl Identities {
    /// The most of `access` that a rule for this file may give.
    pub(crate) fn limit(&self, file: FileId, access: Access) -> Option<Access> {
        match self.read_only.contains(&file) {
            _ if self.hidden.contains(&file) => None,
            true => Some(Access::Read),
            false => Some(access),
        }
    }

    /// Whether a process can reach a path that became protected after the process started.
    pub fn are_exposed_by(&self, granted: &Granted) -> bool {
        (granted.0.iter()).any(|&(file, access)| self.limit(file, access) != Some(access))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drafts_and_backups_are_told_from_other_files() {
        for (name, original, expected) in [
            ("policy.yaml~", "policy.yaml", true),
            (".policy.yaml.swx", "policy.yaml", true),
            ("#policy.yaml#", "policy.yaml", true),
            ("keys.yaml.4711.new", "keys.yaml", true),
            ("token.bak", "token", true),
            (".env.swp", ".env", true),
            ("token.py", "token", false),
            ("tokens", "token", false),
            (".env.example", ".env", false),
            ("env", ".env", false),
        ] {
            assert_eq!(is_copy_of(name.as_ref(), original), expected, "{name}");
        }
    }

    #[test]
    fn a_prefix_hides_files_that_were_not_there_to_be_listed() {
        let protected = Protected {
            hidden: ["/state/audit".into()].into(),
            hidden_prefixes: vec!["/state/audit".into()],
            ..Protected::default()
        };
        for path in ["/state/audit-baseline.json", "/state/audit.old/1.jsonl"] {
            assert!(protected.hides(path.as_ref()), "{path}");
        }
        for path in ["/state", "/state/.cache/audit", "/state/my-audit"] {
            assert!(!protected.hides(path.as_ref()), "{path}");
        }
    }

    #[test]
    fn only_the_folders_above_a_protected_path_are_closed() {
        let protected = Protected {
            hidden: ["/a/b/c".into(), "/a/b.x/d".into()].into(),
            read_only: ["/e/f".into()].into(),
            ..Protected::default()
        };
        for folder in ["/", "/a", "/a/b", "/a/b.x", "/e"] {
            assert!(protected.closes(folder.as_ref()), "{folder}");
        }
        for folder in ["/a/b/c", "/a/bb", "/a/a", "/e/f", "/g"] {
            assert!(!protected.closes(folder.as_ref()), "{folder}");
        }
    }
}
