//! Vectors in the state folder, a file for each document, and all in memory.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;

use super::VectorStore;
use super::chunks::Rows;
use super::quantized::{Probe, Vectors};
use crate::base::{Base, Place};
use crate::disk;
use crate::index::Key;
use crate::index::keywords::Indexed;
use crate::models::Models;

pub(super) struct DiskVectors {
    folder: PathBuf,
    lock: PathBuf,
    dimension: usize,
    /// By the digest of a file's passages.
    loaded: RwLock<HashMap<String, Vectors>>,
}

impl DiskVectors {
    pub(super) fn new(state: &Path, models: &Models) -> Self {
        Self {
            folder: state.join("index/vectors").join(&models.fingerprint),
            lock: state.join("index/vectors.lock"),
            dimension: models.embedder.dimension(),
            loaded: RwLock::default(),
        }
    }

    /// Returns whether the file's vectors were on disk.
    fn load(&self, file: &Indexed) -> Result<bool> {
        let path = self.folder.join(&file.digest);
        let Some(vectors) = Vectors::load(&path, self.dimension, file.chunks)? else {
            return Ok(false);
        };
        self.loaded.write().insert(file.digest.clone(), vectors);
        Ok(true)
    }
}

impl VectorStore for DiskVectors {
    fn waiting<'a>(&self, base: &'a Base) -> Vec<&'a Indexed> {
        let loaded = self.loaded.read();
        let files = base.files_with_text();
        files
            .filter(|file| !loaded.contains_key(&file.digest))
            .collect()
    }

    fn look_up(&self, bases: &[Arc<Base>]) -> Result<()> {
        let mut waiting = bases.iter().flat_map(|base| self.waiting(base));
        waiting.try_for_each(|file| self.load(file).map(drop))
    }

    fn insert(&self, _: &Base, file: &Indexed, rows: Rows) -> Result<bool> {
        let _lock = disk::lock(&self.lock)?;
        if self.load(file)? {
            return Ok(false);
        }
        let vectors = Vectors::create(&self.folder.join(&file.digest), rows)?;
        self.loaded.write().insert(file.digest.clone(), vectors);
        Ok(true)
    }

    fn sweep(&self, bases: &[Arc<Base>]) -> Result<()> {
        let files = bases.iter().flat_map(|base| base.files_with_text());
        let wanted: HashSet<_> = files.map(|file| file.digest.clone()).collect();
        self.loaded
            .write()
            .retain(|digest, _| wanted.contains(digest));
        let _lock = disk::lock(&self.lock)?;
        disk::sweep(&self.folder, &wanted, |path| std::fs::remove_file(path))
    }

    fn nearest(
        &self,
        bases: &[Arc<Base>],
        question: &[f32],
        limit: usize,
        also: &[Place],
    ) -> Result<Vec<(Place, f32)>> {
        let (probe, loaded) = (Probe::new(question), self.loaded.read());
        let mut all = Vec::new();
        for (base, files) in bases.iter().map(|base| &base.index.files).enumerate() {
            for file in files.values() {
                let vectors = loaded.get(&file.digest).into_iter();
                let cosines = vectors.flat_map(|vectors| vectors.cosines(&probe));
                all.extend(cosines.map(|(passage, cosine)| {
                    let key = Key {
                        document: file.id,
                        passage,
                    };
                    (Place { base, key }, cosine)
                }));
            }
        }
        if all.len() > limit {
            all.select_nth_unstable_by(limit, |a, b| b.1.total_cmp(&a.1));
            let mut also = also.to_vec();
            also.sort_unstable();
            let mut places = 0..;
            all.retain(|(place, _)| {
                places.next() < Some(limit) || also.binary_search(place).is_ok()
            });
        }
        Ok(all)
    }
}
