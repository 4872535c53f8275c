//! The collection of one embedder's vectors, for documents and notes alike.
//!
//! A row's `scope` stands for its knowledge base, or for its note's owner. Every search names the
//! scopes that its caller may see, so Milvus never looks at another tenant's rows. All values are
//! digests and numbers: no user's text gets into a filter.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::chunks::{Cosines, Rows};
use crate::milvus::{Collection, Column, Field, Milvus, one_of};
use crate::models::Models;

const FIELDS: &[Field] = &[
    Field::Text("id", 128),
    Field::Text("scope", 32),
    Field::Text("document", 128),
    Field::Text("passage", 128),
];
const ROWS_PER_UPSERT: usize = 256;

pub(crate) struct MilvusRows(Collection);

/// Names a document or a note.
#[derive(Clone, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct DocumentId {
    pub(crate) scope: String,
    pub(crate) digest: String,
}

pub(crate) type Passages = BTreeMap<(DocumentId, u32), Cosines>;

impl MilvusRows {
    pub(crate) fn new(milvus: &Arc<Milvus>, models: &Models) -> Self {
        let name = format!("vectors_v1_{}", models.fingerprint);
        let dimension = Some(models.embedder.dimension());
        Self(Collection::new(milvus, &name, FIELDS, dimension))
    }

    pub(crate) fn insert(&self, document: &DocumentId, rows: Rows) -> Result<()> {
        loop {
            let batch = rows.take(ROWS_PER_UPSERT).collect::<Result<Vec<_>>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            let ids = batch
                .iter()
                .map(|row| format!("{document}:{}:{}", row.passage, row.chunk));
            let passages = batch
                .iter()
                .map(|row| format!("{document}:{}", row.passage));
            let columns = [
                ids.collect(),
                vec![document.scope.clone(); batch.len()],
                vec![document.to_string(); batch.len()],
                passages.collect(),
            ];
            let vectors = batch.into_iter().flat_map(|row| row.vector).collect();
            self.0
                .upsert(columns.map(Column::Text).into(), Some(vectors))?;
        }
    }

    pub(crate) fn delete(&self, documents: &[DocumentId]) -> Result<()> {
        self.0.delete(one_of(
            "document",
            documents.iter().map(DocumentId::to_string),
        ))
    }

    /// The passages of the `limit` nearest rows in these scopes that pass the `filter`.
    pub(crate) fn search(
        &self,
        scopes: &[String],
        filter: Option<String>,
        question: &[f32],
        limit: usize,
    ) -> Result<Passages> {
        let filters = Vec::from_iter([one_of("scope", scopes)].into_iter().chain(filter));
        let mut passages = Passages::new();
        for (id, cosine) in self.0.search(filters.join(" and "), question, limit)? {
            if let Some((passage, chunk)) = parse(&id) {
                passages.entry(passage).or_default().add(chunk, cosine);
            }
        }
        Ok(passages)
    }
}

fn parse(id: &str) -> Option<((DocumentId, u32), usize)> {
    let (rest, chunk) = id.rsplit_once(':')?;
    let (document, passage) = rest.rsplit_once(':')?;
    let passage = (DocumentId::parse(document)?, passage.parse().ok()?);
    Some((passage, chunk.parse().ok()?))
}

impl DocumentId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (scope, digest) = text.split_once(':')?;
        Some(Self {
            scope: scope.to_owned(),
            digest: digest.to_owned(),
        })
    }
}

impl std::fmt::Display for DocumentId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.scope, self.digest)
    }
}
