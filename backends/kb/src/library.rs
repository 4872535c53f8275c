//! Keeps the index in step with the folder.
//!
//! Any number of processes may share one state folder. They index under a lock, and the process
//! that gets the lock second finds the work done.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::folder::{self, Access, Listing};
use crate::index::Key;
use crate::index::keywords::{Indexed, KeywordIndex};
use crate::index::vectors::{Probe, Vectors};
use crate::models::Models;
use crate::{Caller, Extractor, Problem, View, disk};

pub struct Library {
    pub(crate) root: PathBuf,
    pub(crate) state: PathBuf,
    extractor: Extractor,
    bases: watch::Sender<Vec<Arc<Base>>>,
    /// Locked from reading the access files until `bases` is replaced, so stale access never wins.
    publishing: Mutex<()>,
    pub(crate) semantic: OnceLock<Arc<Semantic>>,
}

/// A knowledge base at one moment.
#[derive(Clone)]
pub(crate) struct Base {
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
    pub(crate) access: Access,
    pub(crate) index: Arc<KeywordIndex>,
    pub(crate) problems: BTreeSet<Problem>,
}

/// The models, and the vectors made with them so far.
pub(crate) struct Semantic {
    pub(crate) models: Models,
    folder: PathBuf,
    /// By the digest of a file's passages.
    vectors: RwLock<HashMap<String, Vectors>>,
}

/// Receives progress reports from long-running work.
pub trait Progress {
    fn begin(&self, _steps: usize) {}
    fn step(&self) {}
}

impl Progress for () {}

impl Library {
    /// Reads no document yet. `state` holds the index and the memories; by default it is a folder
    /// in the user's data folder, named after `root`.
    pub fn open(root: &Path, state: Option<&Path>, extractor: Extractor) -> Result<Self> {
        let root = root
            .canonicalize()
            .with_context(|| format!("can't open {}", root.display()))?;
        ensure!(root.is_dir(), "{} is not a folder", root.display());
        let state = match state {
            Some(state) => std::path::absolute(state)?,
            None => dirs::data_local_dir()
                .context("there is no home folder: pass --state")?
                .join("toolward-kb")
                .join(disk::digest([root.as_os_str().as_bytes()])),
        };
        let existing = state
            .ancestors()
            .find_map(|folder| folder.canonicalize().ok());
        ensure!(
            !existing.is_some_and(|folder| folder.starts_with(&root)),
            "the state folder {} is among the documents: pass --state with another",
            state.display()
        );
        // The state folder holds every tenant's text, so only this user may read it.
        let created = std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(state.join("index"));
        created.with_context(|| format!("can't make the state folder {}", state.display()))?;
        let marker = state.join("state.json");
        if disk::read_json::<serde_json::Value>(&marker)?.is_none() {
            disk::write_json(
                &marker,
                &serde_json::json!({ "documents": root.to_string_lossy() }),
            )?;
        }
        Ok(Self {
            root,
            state,
            extractor,
            bases: watch::Sender::default(),
            publishing: Mutex::default(),
            semantic: OnceLock::new(),
        })
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    /// What this caller may see, as it is now.
    pub fn view(&self, caller: Option<&Caller>) -> View {
        let mut view = self.operator_view();
        view.bases.retain(|base| base.access.admits(caller));
        view
    }

    /// Every knowledge base, for someone who can read the folder anyway.
    pub fn operator_view(&self) -> View {
        View {
            bases: self.bases.borrow().clone(),
            semantic: self.semantic.get().cloned(),
        }
    }

    /// Wakes when a view may have changed.
    pub async fn changed_since(&self, view: &View) {
        let same = |now: &[Arc<Base>]| {
            now.iter()
                .map(Arc::as_ptr)
                .eq(view.bases.iter().map(Arc::as_ptr))
        };
        // The sender is in `self`, so it can't be gone.
        let _ = self.bases.subscribe().wait_for(|now| !same(now)).await;
    }

    /// Indexes the keywords of what changed.
    pub fn refresh(&self, progress: &dyn Progress) -> Result<()> {
        let _lock = disk::lock(&self.state.join("index/keywords.lock"))?;
        // Scan under the lock: a listing made before the wait could undo another process's newer one.
        let listings = folder::scan(&self.root)?;
        let before = self.operator_view().bases;
        let folder = self.state.join("index/keywords");
        let wanted = listings.keys().map(|id| disk::digest([id])).collect();
        sweep(&folder, &wanted, |path| std::fs::remove_dir_all(path))?;
        progress.begin(listings.values().map(|listing| listing.files.len()).sum());
        let mut bases = Vec::new();
        for (id, listing) in listings {
            let old = before.iter().find(|base| base.id == id);
            let index = match old.filter(|old| old.index.is_current(&listing)) {
                Some(old) => Arc::clone(&old.index),
                None => KeywordIndex::update(
                    &folder.join(disk::digest([&id])),
                    &listing,
                    &self.extractor,
                    &|| progress.step(),
                )
                .with_context(|| format!("can't index {}", listing.folder.display()))?
                .into(),
            };
            let base = Base::new(id, listing, index);
            for problem in base
                .problems
                .iter()
                .filter(|problem| !old.is_some_and(|old| old.problems.contains(problem)))
            {
                tracing::warn!("{:?}: {}", base.folder.join(&problem.file), problem.cause);
            }
            bases.push(Arc::new(base));
        }
        self.publish(|| bases);
        Ok(())
    }

    /// Closes each base whose access changed, until it is indexed again: the old rule no longer
    /// holds, and the new one was not written for the old content.
    pub(crate) fn close_changed(&self) {
        self.publish(|| self.operator_view().bases);
    }

    fn publish(&self, bases: impl FnOnce() -> Vec<Arc<Base>>) {
        let _guard = self.publishing.lock();
        let mut bases = bases();
        for base in bases.iter_mut().filter(|base| !base.has_current_access()) {
            Arc::make_mut(base).access = Access::nobody();
        }
        self.bases.send_replace(bases);
    }

    /// Turns on search by meaning, with the vectors that are on disk. A second call fails.
    pub fn attach(&self, models: Models) -> Result<()> {
        let folder = self.state.join("index/vectors").join(&models.fingerprint);
        let semantic = Semantic {
            models,
            folder,
            vectors: RwLock::default(),
        };
        for base in self.operator_view().bases {
            for file in semantic.waiting(&base) {
                semantic.load(file)?;
            }
        }
        ensure!(
            self.semantic.set(Arc::new(semantic)).is_ok(),
            "the library has its models already"
        );
        Ok(())
    }

    /// Embeds the files that have no vectors, and says how many there were.
    pub fn embed(&self, progress: &dyn Progress) -> Result<usize> {
        let View {
            bases,
            semantic: Some(semantic),
        } = self.operator_view()
        else {
            return Ok(0);
        };
        let mut waiting: Vec<_> = bases
            .iter()
            .flat_map(|base| {
                semantic
                    .waiting(base)
                    .into_iter()
                    .map(move |file| (base, file))
            })
            .collect();
        // Smallest first: a book takes many minutes, and short files should not wait for it.
        waiting.sort_by_key(|(_, file)| file.chunks);
        progress.begin(waiting.iter().map(|(_, file)| file.chunks).sum());
        let mut embedded = 0;
        for (base, file) in waiting {
            let _lock = disk::lock(&self.state.join("index/vectors.lock"))?;
            if !semantic.load(file)? {
                semantic.create(base, file, progress)?;
                embedded += 1;
            }
        }
        let bases = self.operator_view().bases;
        let wanted: HashSet<_> = bases
            .iter()
            .flat_map(|base| base.index.files.values())
            .map(|file| file.digest.clone())
            .collect();
        semantic
            .vectors
            .write()
            .retain(|digest, _| wanted.contains(digest));
        let _lock = disk::lock(&self.state.join("index/vectors.lock"))?;
        sweep(&semantic.folder, &wanted, |path| std::fs::remove_file(path))?;
        Ok(embedded)
    }
}

/// Removes what is left of documents that are gone.
fn sweep(
    folder: &Path,
    wanted: &HashSet<String>,
    remove: fn(&Path) -> std::io::Result<()>,
) -> Result<()> {
    for name in disk::names(folder)?
        .into_iter()
        .filter(|name| !wanted.contains(name))
    {
        let path = folder.join(name);
        remove(&path).with_context(|| format!("can't remove {}", path.display()))?;
    }
    Ok(())
}

impl Base {
    fn new(id: String, listing: Listing, index: Arc<KeywordIndex>) -> Self {
        let unread = index.files.iter().filter_map(|(path, file)| {
            Some(Problem {
                cause: file.problem.clone()?,
                file: path.clone(),
            })
        });
        Self {
            problems: unread.chain(listing.problems).collect(),
            id,
            folder: listing.folder,
            access: listing.access,
            index,
        }
    }

    pub(crate) fn has_current_access(&self) -> bool {
        folder::access(&self.folder) == self.access
    }
}

impl Semantic {
    /// The files that have text and no vectors.
    pub(crate) fn waiting<'a>(&self, base: &'a Base) -> Vec<&'a Indexed> {
        let vectors = self.vectors.read();
        base.index
            .files
            .values()
            .filter(|file| file.chunks > 0 && !vectors.contains_key(&file.digest))
            .collect()
    }

    /// The cosine of every passage that has vectors, in the order of the keys.
    pub(crate) fn similarities(&self, base: &Base, probe: &Probe) -> Vec<(Key, f32)> {
        let all = self.vectors.read();
        let mut files: Vec<_> = base
            .index
            .files
            .values()
            .filter_map(|file| Some((file.id, all.get(&file.digest)?)))
            .collect();
        files.sort_unstable_by_key(|(id, _)| *id);
        let mut cosines = Vec::new();
        for (document, vectors) in files {
            cosines.extend(
                vectors
                    .similarities(probe)
                    .map(|(passage, cosine)| (Key { document, passage }, cosine)),
            );
        }
        cosines
    }

    /// Loads the file's vectors, and returns whether they were on disk.
    fn load(&self, file: &Indexed) -> Result<bool> {
        let dimension = self.models.embedder.dimension();
        let Some(vectors) = Vectors::load(&self.folder.join(&file.digest), dimension, file.chunks)?
        else {
            return Ok(false);
        };
        self.vectors.write().insert(file.digest.clone(), vectors);
        Ok(true)
    }

    fn create(&self, base: &Base, file: &Indexed, progress: &dyn Progress) -> Result<()> {
        let passages = (0..file.passages).map(|passage| {
            base.index.passage(Key {
                document: file.id,
                passage,
            })
        });
        let passages = passages.collect::<Result<Vec<_>>>()?;
        let vectors = Vectors::create(
            &self.folder.join(&file.digest),
            &*self.models.embedder,
            &passages,
            &|| progress.step(),
        )?;
        self.vectors.write().insert(file.digest.clone(), vectors);
        Ok(())
    }
}
