//! Lists the knowledge bases and their files.

use std::collections::{BTreeSet, HashSet};
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Access, Listing, PUBLIC, Problem, Stamp, Tree};

const MAX_DEPTH: usize = 32;

struct Scan<'a> {
    tree: &'a Tree<'a>,
    listing: Listing,
    /// The folders that were entered through a link. Each is entered once, or a few links could
    /// make millions of paths.
    linked: HashSet<PathBuf>,
    ids: &'a BTreeSet<String>,
}

impl Tree<'_> {
    /// The knowledge bases, in the order of their ids.
    pub(crate) fn scan(&self) -> Result<Vec<Listing>> {
        self.gitignores.forget_deleted_folders();
        let ids = self.ids()?;
        let scan = |id: &String| {
            let mut scan = Scan {
                tree: self,
                listing: Listing {
                    id: id.clone(),
                    ..Listing::default()
                },
                linked: HashSet::new(),
                ids: &ids,
            };
            scan.read_access();
            scan.descend("");
            scan.listing
        };
        Ok(ids.iter().map(scan).collect())
    }

    pub(crate) fn ids(&self) -> Result<BTreeSet<String>> {
        let list = || {
            let mut ids = BTreeSet::from([PUBLIC.to_owned()]);
            for entry in self.root.read_dir()? {
                let entry = entry?;
                let (path, kind) = (entry.path(), entry.file_type()?);
                if let Ok(id) = entry.file_name().into_string()
                    && (kind.is_dir() || kind.is_symlink() && self.is_linked_base(&id, &path))
                    && !self.is_left_out(&path, true)?
                {
                    ids.insert(id);
                }
            }
            anyhow::Ok(ids)
        };
        list().with_context(|| format!("can't read {}", self.root.display()))
    }

    fn is_linked_base(&self, id: &str, link: &Path) -> bool {
        let resolved = self.resolve(id, link);
        resolved.is_ok_and(|(_, metadata)| metadata.is_dir())
    }
}

impl Scan<'_> {
    fn read_access(&mut self) {
        let id = &self.listing.id;
        let rules = self.tree.rules(&self.tree.folder(id));
        let file = rules
            .ok()
            .and_then(|rules| rules.access_files.first().cloned());
        self.listing.access = self.tree.try_access(id).unwrap_or_else(|error| {
            let error = error.context("nobody sees this knowledge base until it is mended");
            self.report(&file.unwrap_or_default(), &error);
            Access::nobody()
        });
    }

    /// `prefix` is the folder's path in the knowledge base: empty, or with a slash at its end.
    fn descend(&mut self, prefix: &str) {
        if let Err(error) = self.try_descend(prefix) {
            self.report(prefix, &error);
        }
    }

    fn try_descend(&mut self, prefix: &str) -> Result<()> {
        ensure!(
            prefix.matches('/').count() <= MAX_DEPTH,
            "it is over {MAX_DEPTH} folders deep"
        );
        let id = &self.listing.id;
        let folder = PathBuf::from_iter(&self.tree.folder(id).join(prefix));
        let (real, _) = self.tree.resolve(id, &folder)?;
        if real != folder && !prefix.is_empty() {
            let parent = folder.parent().unwrap_or(&folder).canonicalize()?;
            ensure!(
                !parent.starts_with(&real) && self.linked.insert(real),
                "it is a link to a folder above it, or to one that another link leads to"
            );
        }
        let mut entries = folder.read_dir()?.collect::<Result<Vec<_>, _>>()?;
        // Of two links to one folder, the same one is followed each time.
        entries.sort_by_cached_key(DirEntry::file_name);
        for entry in entries {
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if let Err(error) = self.take(&path, &entry) {
                self.report(&path, &error);
            }
        }
        Ok(())
    }

    fn take(&mut self, path: &str, entry: &DirEntry) -> Result<()> {
        let (id, named) = (&self.listing.id, entry.path());
        let is_another_base = id == PUBLIC && path != PUBLIC && self.ids.contains(path);
        let mut metadata = entry.metadata()?;
        let is_folder = metadata.is_dir() || metadata.is_symlink() && named.is_dir();
        if is_another_base || self.tree.is_left_out(&named, is_folder)? {
            return Ok(());
        }
        ensure!(
            entry.file_name().to_str().is_some(),
            "its name is not UTF-8"
        );
        if metadata.is_symlink() {
            (_, metadata) = self.tree.resolve(id, &named)?;
        }
        if metadata.is_dir() {
            self.descend(&format!("{path}/"));
        } else {
            let stamp = Stamp::of(&metadata)?;
            self.listing.files.insert(path.to_owned(), stamp);
        }
        Ok(())
    }

    fn report(&mut self, file: &str, cause: &anyhow::Error) {
        self.listing.problems.push(Problem {
            file: file.to_owned(),
            cause: format!("{cause:#}"),
        });
    }
}
