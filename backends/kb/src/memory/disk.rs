//! Notes in the state folder: `OWNER/USER-ID.json`, and beside it the note's vectors.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::{NoteStore, Notebook, Notes, Stored};
use crate::disk;
use crate::models::Models;
use crate::vectors::chunks::{Rows, texts};
use crate::vectors::quantized::{Probe, Vectors};

const EXTENSION: &str = "json";

pub(super) struct DiskNotes(pub(super) PathBuf);

impl DiskNotes {
    fn path(&self, Notebook { owner, user }: &Notebook, id: &str, extension: &str) -> PathBuf {
        self.0.join(owner).join(format!("{user}-{id}.{extension}"))
    }
}

/// The user, the id and the extension.
fn parts(name: &str) -> Option<(&str, &str, &str)> {
    let (stem, extension) = name.split_once('.')?;
    let (user, id) = stem.split_once('-')?;
    Some((user, id, extension))
}

impl NoteStore for DiskNotes {
    fn owners(&self) -> Result<BTreeSet<String>> {
        let mut owners = BTreeSet::new();
        for owner in disk::names(&self.0)? {
            if self.0.join(&owner).is_dir() && !self.ids(&owner)?.is_empty() {
                owners.insert(owner);
            }
        }
        Ok(owners)
    }

    fn ids(&self, owner: &str) -> Result<Vec<(Notebook, String)>> {
        let names = disk::names(&self.0.join(owner))?;
        let note = |name: &String| {
            let (user, id, _) = parts(name).filter(|(.., extension)| *extension == EXTENSION)?;
            let (owner, user) = (owner.to_owned(), user.to_owned());
            Some((Notebook { owner, user }, id.to_owned()))
        };
        Ok(names.iter().filter_map(note).collect())
    }

    fn read(&self, notebook: &Notebook) -> Result<Notes> {
        let mut notes = Notes::default();
        for (_, id) in self
            .ids(&notebook.owner)?
            .into_iter()
            .filter(|(held, _)| held == notebook)
        {
            match disk::read_json(&self.path(notebook, &id, EXTENSION)) {
                Ok(note) => notes.by_id.extend(note.map(|note| (id, note))),
                Err(error) => {
                    tracing::warn!("a note is skipped: {error:#}");
                    notes.damaged += 1;
                }
            }
        }
        Ok(notes)
    }

    fn write(&self, notebook: &Notebook, notes: &[(&String, &Stored)]) -> Result<()> {
        (notes.iter())
            .try_for_each(|(id, note)| disk::write_json(&self.path(notebook, id, EXTENSION), note))
    }

    fn remove(&self, notebook: &Notebook, ids: &[&String], _: Option<&Models>) -> Result<()> {
        let ids: HashSet<&str> = ids.iter().map(|id| id.as_str()).collect();
        let folder = self.0.join(&notebook.owner);
        let mut names = disk::names(&folder)?;
        names.retain(|name| {
            parts(name).is_some_and(|(user, id, _)| user == notebook.user && ids.contains(id))
        });
        disk::remove(&folder, &names)
    }

    fn write_vectors(
        &self,
        notebook: &Notebook,
        id: &str,
        models: &Models,
        rows: Rows,
    ) -> Result<()> {
        Vectors::create(&self.path(notebook, id, &models.fingerprint), rows).map(drop)
    }

    fn cosines(
        &self,
        notebook: &Notebook,
        notes: &Notes,
        models: &Models,
        question: &[f32],
    ) -> Result<BTreeMap<String, f32>> {
        let (probe, mut cosines) = (Probe::new(question), BTreeMap::new());
        for (id, note) in &notes.by_id {
            let path = self.path(notebook, id, &models.fingerprint);
            let vectors = Vectors::load(&path, question.len(), texts(&note.entry()).len())?;
            let cosine = vectors.and_then(|vectors| vectors.cosines(&probe).next());
            cosines.extend(cosine.map(|(_, cosine)| (id.clone(), cosine)));
        }
        Ok(cosines)
    }
}
