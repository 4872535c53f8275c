//! Keeps the index in step with the folder.
//!
//! Any number of processes may share one state folder. They index under a lock, and the process
//! that gets the lock second finds the work done.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::base::Base;
use crate::folder::{Access, Root, Tree};
use crate::freshness::Freshness;
use crate::index::Key;
use crate::index::keywords::KeywordIndex;
use crate::memory::{self, NoteStore};
use crate::models::Models;
use crate::vectors::{self, VectorStore, chunks};
use crate::{Caller, Extractor, Store, View, disk};

pub struct Library {
    pub(crate) root: Arc<Root>,
    pub(crate) state: PathBuf,
    pub(crate) store: Store,
    pub(crate) notes: Box<dyn NoteStore>,
    extractor: Extractor,
    bases: watch::Sender<Vec<Arc<Base>>>,
    /// Locked from reading the access files until `bases` is replaced, so stale access never wins.
    publishing: Mutex<()>,
    semantic: OnceLock<Arc<Semantic>>,
}

/// The models, and the vectors made with them so far.
pub(crate) struct Semantic {
    pub(crate) models: Models,
    pub(crate) vectors: Box<dyn VectorStore>,
}

/// Receives progress reports from long-running work.
pub trait Progress {
    fn begin(&self, _steps: usize) {}
    fn step(&self) {}
}

impl Progress for () {}

impl Library {
    /// Reads no document yet. `state` holds the keyword index and the embedded store; by default it
    /// is a folder in the user's data folder, named after `root`.
    pub fn open(
        root: &Path,
        state: Option<&Path>,
        store: Store,
        extractor: Extractor,
    ) -> Result<Self> {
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
            root: Arc::new(Root::new(root)),
            notes: memory::open(&store, &state),
            state,
            store,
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
            root: Arc::clone(&self.root),
            store: self.store.description(),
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
        let tree = Tree::new(&self.root);
        let listings = tree.scan()?;
        let before = self.operator_view().bases;
        let folder = self.state.join("index/keywords");
        let wanted = listings
            .iter()
            .map(|listing| disk::digest([&listing.id]))
            .collect();
        disk::sweep(&folder, &wanted, |path| std::fs::remove_dir_all(path))?;
        progress.begin(listings.iter().map(|listing| listing.files.len()).sum());
        let mut bases = Vec::new();
        for listing in listings {
            let (id, documents) = (&listing.id, tree.folder(&listing.id));
            let old = before.iter().find(|base| base.id == *id);
            let read = |path: &str, listed| {
                progress.step();
                let (bytes, stamp) = tree.read(id, path)?;
                ensure!(stamp == listed, "it changed while it was read");
                self.extractor.parse(
                    toolward_documents::Format::of(&format!("{id}/{path}")),
                    bytes,
                )
            };
            let index = match old.filter(|old| old.index.is_current(&listing)) {
                Some(old) => Arc::clone(&old.index),
                None => KeywordIndex::update(&folder.join(disk::digest([id])), &listing, &read)
                    .with_context(|| format!("can't index {}", documents.display()))?
                    .into(),
            };
            let base = Base::new(listing, index);
            let problems = base.problems.iter();
            for problem in
                problems.filter(|problem| !old.is_some_and(|old| old.problems.contains(problem)))
            {
                tracing::warn!("{:?}: {}", documents.join(&problem.file), problem.cause);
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
        let (mut bases, now) = (bases(), Freshness::new(&self.root));
        for base in bases.iter_mut().filter(|base| !now.has_same_access(base)) {
            Arc::make_mut(base).access = Access::nobody();
        }
        self.bases.send_replace(bases);
    }

    pub(crate) fn models(&self) -> Option<&Models> {
        self.semantic.get().map(|semantic| &semantic.models)
    }

    /// Turns on search by meaning, with the vectors that the store has. A second call fails.
    pub fn attach(&self, models: Models) -> Result<()> {
        let vectors = vectors::open(&self.store, &self.state, &models);
        let bases = self.operator_view().bases;
        // With no bases the folder hasn't been read yet. `embed` looks again in any case.
        if !bases.is_empty()
            && let Err(error) = vectors.look_up(&bases)
        {
            tracing::warn!("can't find the stored vectors: {error:#}");
        }
        ensure!(
            self.semantic
                .set(Arc::new(Semantic { models, vectors }))
                .is_ok(),
            "the library has its models already"
        );
        Ok(())
    }

    /// Embeds the files that have no vectors, and says how many there were.
    pub fn embed(&self, progress: &dyn Progress) -> Result<usize> {
        let Some(Semantic { models, vectors }) = self.semantic.get().map(Arc::as_ref) else {
            return Ok(0);
        };
        let bases = self.operator_view().bases;
        vectors.look_up(&bases)?;
        let mut waiting = Vec::new();
        for base in &bases {
            waiting.extend(vectors.waiting(base).into_iter().map(|file| (base, file)));
        }
        // Smallest first: a book takes many minutes, and short files should not wait for it.
        waiting.sort_by_key(|(_, file)| file.chunks);
        progress.begin(waiting.iter().map(|(_, file)| file.chunks).sum());
        let mut embedded = 0;
        for (base, file) in waiting {
            let entry = |passage| {
                base.index.entry(Key {
                    document: file.id,
                    passage,
                })
            };
            let entries = (0..file.passages).map(entry).collect::<Result<Vec<_>>>()?;
            let mut rows = chunks::rows(&*models.embedder, &entries).inspect(|_| progress.step());
            embedded += usize::from(vectors.insert(base, file, &mut rows)?);
        }
        vectors.sweep(&self.operator_view().bases)?;
        Ok(embedded)
    }
}
