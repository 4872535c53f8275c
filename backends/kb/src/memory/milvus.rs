//! Notes in Milvus. Their text has a collection of its own, so it outlasts a change of embedder.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::{NoteStore, Notebook, Notes, Stored};
use crate::disk::digest;
use crate::milvus::{Collection, Column, Field, Milvus, one_of};
use crate::models::Models;
use crate::vectors::chunks::{Rows, texts};
use crate::vectors::milvus_rows::{DocumentId, MilvusRows};

const FIELDS: &[Field] = &[
    Field::Text("key", 128),
    Field::Text("owner", 32),
    Field::Text("user", 32),
    Field::Text("id", 32),
    Field::Text("content", u16::MAX),
    Field::Text("stored_at", 64),
];

pub(super) struct MilvusNotes {
    milvus: Arc<Milvus>,
    notes: Collection,
}

impl MilvusNotes {
    pub(super) fn new(milvus: &Arc<Milvus>) -> Self {
        Self {
            notes: Collection::new(milvus, "notes_v1", FIELDS, None),
            milvus: Arc::clone(milvus),
        }
    }
}

fn key(Notebook { owner, user }: &Notebook, id: &str) -> String {
    format!("{owner}:{user}:{id}")
}

fn scope(notebook: &Notebook) -> String {
    digest(["notes", &notebook.owner, &notebook.user])
}

fn document(notebook: &Notebook, id: &str) -> DocumentId {
    DocumentId {
        scope: scope(notebook),
        digest: id.to_owned(),
    }
}

impl NoteStore for MilvusNotes {
    fn owners(&self) -> Result<BTreeSet<String>> {
        let rows = self.notes.query(r#"owner != """#.to_owned(), ["owner"])?;
        Ok(rows.into_iter().flatten().collect())
    }

    fn ids(&self, owner: &str) -> Result<Vec<(Notebook, String)>> {
        let rows = self
            .notes
            .query(one_of("owner", [owner]), ["owner", "user", "id"])?;
        Ok(rows
            .into_iter()
            .map(|[owner, user, id]| (Notebook { owner, user }, id))
            .collect())
    }

    fn read(&self, Notebook { owner, user }: &Notebook) -> Result<Notes> {
        let filter = [one_of("owner", [owner]), one_of("user", [user])].join(" and ");
        let mut notes = Notes::default();
        for [id, content, stored_at] in self.notes.query(filter, ["id", "content", "stored_at"])? {
            match stored_at.parse() {
                Ok(stored_at) => drop(notes.by_id.insert(id, Stored { content, stored_at })),
                Err(error) => {
                    tracing::warn!("the note {id:?} is skipped: {error}");
                    notes.damaged += 1;
                }
            }
        }
        Ok(notes)
    }

    fn write(&self, notebook: &Notebook, notes: &[(&String, &Stored)]) -> Result<()> {
        let column = |value: &dyn Fn(&str, &Stored) -> String| {
            Column::Text(notes.iter().map(|(id, note)| value(id, note)).collect())
        };
        let columns = vec![
            column(&|id, _| key(notebook, id)),
            column(&|_, _| notebook.owner.clone()),
            column(&|_, _| notebook.user.clone()),
            column(&|id, _| id.to_owned()),
            column(&|_, note| note.content.clone()),
            column(&|_, note| note.stored_at.to_string()),
        ];
        self.notes.upsert(columns, None)
    }

    fn remove(&self, notebook: &Notebook, ids: &[&String], models: Option<&Models>) -> Result<()> {
        if let Some(models) = models {
            let documents: Vec<_> = ids.iter().map(|id| document(notebook, id)).collect();
            MilvusRows::new(&self.milvus, models).delete(&documents)?;
        }
        self.notes
            .delete(one_of("key", ids.iter().map(|id| key(notebook, id))))
    }

    fn write_vectors(
        &self,
        notebook: &Notebook,
        id: &str,
        models: &Models,
        rows: Rows,
    ) -> Result<()> {
        MilvusRows::new(&self.milvus, models).insert(&document(notebook, id), rows)
    }

    fn cosines(
        &self,
        notebook: &Notebook,
        notes: &Notes,
        models: &Models,
        question: &[f32],
    ) -> Result<BTreeMap<String, f32>> {
        let rows = notes.by_id.values().map(|note| texts(&note.entry()).len());
        // A server with no model, or another one, can't delete a forgotten note's rows.
        let documents = notes
            .by_id
            .keys()
            .map(|id| document(notebook, id).to_string());
        let filter = Some(one_of("document", documents));
        let found = MilvusRows::new(&self.milvus, models).search(
            &[scope(notebook)],
            filter,
            question,
            rows.sum(),
        )?;
        Ok(found
            .into_iter()
            .map(|((note, _), cosines)| (note.digest, cosines.mean()))
            .collect())
    }
}
