//! Moves notes from one store to another.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{NoteStore, Notebook, open};
use crate::{Library, Store};

const NOTES_PER_WRITE: usize = 100;

#[derive(Default, serde::Serialize)]
pub struct Moved {
    pub notes: usize,
    /// They can't be read, and stay where they are.
    pub damaged: usize,
}

impl Library {
    /// Whether the state folder has notes that this library's store doesn't serve.
    pub fn has_notes_to_move(&self) -> Result<bool> {
        let embedded = open(&Store::Embedded, &self.state);
        Ok(!matches!(self.store, Store::Embedded) && !embedded.owners()?.is_empty())
    }

    /// Moves every note into this library's store. A note is removed from `source` only once it
    /// has been read back, so a move that is cut short can be run again.
    pub fn take_notes(&self, source: &Store) -> Result<Moved> {
        let source = open(source, &self.state);
        self.ensure_apart_from(&*source)?;
        let (mut moved, mut done) = (Moved::default(), BTreeSet::new());
        loop {
            let owners = &source.owners()? - &done;
            if owners.is_empty() {
                return Ok(moved);
            }
            for owner in owners {
                let notebooks = source
                    .ids(&owner)?
                    .into_iter()
                    .map(|(notebook, _)| notebook);
                for notebook in BTreeSet::from_iter(notebooks) {
                    self.take_notebook(&*source, &notebook, &mut moved)?;
                }
                done.insert(owner);
            }
        }
    }

    /// Two addresses may lead to one Milvus. Moving notes onto themselves would delete them, so a
    /// note that is no caller's is written to the one store and looked for in the other.
    fn ensure_apart_from(&self, source: &dyn NoteStore) -> Result<()> {
        let now = jiff::Timestamp::now();
        let id = crate::disk::digest([now.to_string()]);
        let notebook = Notebook {
            owner: crate::disk::digest(["move-notes"]),
            user: id.clone(),
        };
        let note = super::Stored {
            content: id.clone(),
            stored_at: now,
        };
        self.notes.write(&notebook, &[(&id, &note)])?;
        let seen = source.read(&notebook);
        self.notes.remove(&notebook, &[&id], None)?;
        ensure!(seen?.by_id.is_empty(), "--from and --to are the same store");
        Ok(())
    }

    fn take_notebook(
        &self,
        source: &dyn NoteStore,
        notebook: &Notebook,
        moved: &mut Moved,
    ) -> Result<()> {
        let notes = source.read(notebook)?;
        let all = Vec::from_iter(&notes.by_id);
        for batch in all.chunks(NOTES_PER_WRITE) {
            self.notes.write(notebook, batch)?;
        }
        let arrived = self.notes.read(notebook)?.by_id;
        ensure!(
            all.iter().all(|(id, note)| arrived
                .get(*id)
                .is_some_and(|copy| copy.content == note.content)),
            "a note that was written can't be read back, so it stays where it was"
        );
        for batch in all.chunks(NOTES_PER_WRITE) {
            for (id, note) in batch {
                self.embed_note(notebook, id, note)?;
            }
            let ids: Vec<_> = batch.iter().map(|(id, _)| *id).collect();
            source.remove(notebook, &ids, self.models())?;
        }
        moved.notes += all.len();
        moved.damaged += notes.damaged;
        Ok(())
    }
}
