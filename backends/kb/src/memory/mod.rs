//! Durable notes, private to a caller.

mod disk;
mod milvus;
mod moving;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolward_documents::Passage;
use toolward_search::rarity;

use crate::disk::digest;
use crate::index::Entry;
use crate::index::terms::{document_terms, question_terms};
use crate::milvus::Unavailable;
use crate::models::Models;
use crate::search::score::{Scores, shown};
use crate::vectors::chunks::{Rows, rows};
use crate::{Caller, Error, Library, Store};
pub use moving::Moved;

const MAX_NOTES: usize = 10_000;
/// Notes from before there was a model get their vectors when recalled, this many in one call.
const EMBEDDED_PER_RECALL: usize = 32;

#[derive(JsonSchema, Serialize)]
pub struct Recalled {
    pub memories: Vec<Note>,
    /// Says so if some notes were not searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    /// What forget_memory takes.
    pub id: String,
    pub content: String,
    /// RFC 3339.
    pub stored_at: String,
    /// From 0 to 1; higher is better.
    pub score: f64,
}

/// One user's notes. Both parts are digests. The owner depends on the caller alone. `user` only
/// subdivides that caller's notes, so no argument leads to another caller's.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Notebook {
    owner: String,
    user: String,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Stored {
    content: String,
    stored_at: jiff::Timestamp,
}

#[derive(Default)]
pub(crate) struct Notes {
    /// By id, which is the digest of the content.
    by_id: BTreeMap<String, Stored>,
    damaged: usize,
}

pub(crate) trait NoteStore: Send + Sync {
    /// Owners that have notes: all of them, or as many as the store gives at once.
    fn owners(&self) -> Result<BTreeSet<String>>;
    /// Where each of an owner's notes is, and its id.
    fn ids(&self, owner: &str) -> Result<Vec<(Notebook, String)>>;
    fn read(&self, notebook: &Notebook) -> Result<Notes>;
    /// Returns once the notes would outlast a crash.
    fn write(&self, notebook: &Notebook, notes: &[(&String, &Stored)]) -> Result<()>;
    /// Removes the notes' vectors too.
    fn remove(&self, notebook: &Notebook, ids: &[&String], models: Option<&Models>) -> Result<()>;
    fn write_vectors(
        &self,
        notebook: &Notebook,
        id: &str,
        models: &Models,
        rows: Rows,
    ) -> Result<()>;
    /// By id, for the notes that have vectors.
    fn cosines(
        &self,
        notebook: &Notebook,
        notes: &Notes,
        models: &Models,
        question: &[f32],
    ) -> Result<BTreeMap<String, f32>>;
}

pub(crate) fn open(store: &Store, state: &Path) -> Box<dyn NoteStore> {
    match store {
        Store::Embedded => Box::new(disk::DiskNotes(state.join("memories"))),
        Store::Milvus(client) => Box::new(milvus::MilvusNotes::new(client)),
    }
}

impl Library {
    /// Returns the note's id once the note is stored. Storing equal content again only renews its date.
    pub fn remember(
        &self,
        caller: Option<&Caller>,
        user: Option<&str>,
        content: &str,
    ) -> Result<String, Error> {
        let failure = failure("the note isn't confirmed as stored");
        let notebook = Notebook::of(caller, user)?;
        let id = digest([content]);
        let held = self.notes.ids(&notebook.owner).map_err(&failure)?;
        if held.len() >= MAX_NOTES && !held.contains(&(notebook.clone(), id.clone())) {
            return Err(Error::Refused(format!(
                "The limit of {MAX_NOTES} notes is reached. forget_memory makes room."
            )));
        }
        let note = Stored {
            content: content.to_owned(),
            stored_at: jiff::Timestamp::now(),
        };
        self.notes
            .write(&notebook, &[(&id, &note)])
            .map_err(&failure)?;
        if let Err(error) = self.embed_note(&notebook, &id, &note) {
            tracing::warn!("a note is stored, and gets its vectors later: {error:#}");
        }
        Ok(notebook.public_id(&id))
    }

    /// With no `user`, the note may be in any of the caller's notebooks.
    pub fn forget(
        &self,
        caller: Option<&Caller>,
        user: Option<&str>,
        id: &str,
    ) -> Result<(), Error> {
        let failure = failure("the note isn't confirmed as deleted");
        let named = Notebook::of(caller, user)?;
        let mut held = self.notes.ids(&named.owner).map_err(&failure)?;
        held.retain(|(notebook, _)| user.is_none() || *notebook == named);
        let is_meant =
            |(notebook, held): &(Notebook, String)| notebook.public_id(held) == id.trim();
        let Some((notebook, id)) = held.into_iter().find(is_meant) else {
            let cause = "There is no note with that id. recall_memory gives each note's id.";
            return Err(Error::Refused(cause.to_owned()));
        };
        self.notes
            .remove(&notebook, &[&id], self.models())
            .map_err(failure)
    }

    /// The notes that fit the question best; among equal scores, the newest first.
    pub fn recall(
        &self,
        caller: Option<&Caller>,
        user: Option<&str>,
        question: &str,
        limit: usize,
    ) -> Result<Recalled, Error> {
        let failure = failure("no note can be recalled");
        let notebook = Notebook::of(caller, user)?;
        let notes = self.notes.read(&notebook).map_err(&failure)?;
        let meanings = self
            .meanings(&notebook, &notes, question)
            .map_err(&failure)?;
        let contents = notes.by_id.values().map(|note| note.content.as_str());
        let keywords = keyword_scores(question, contents);
        let score = |((id, note), keywords)| {
            let meaning = meanings.get(&id).copied();
            (Scores { keywords, meaning }.blend(), id, note)
        };
        let mut found: Vec<(f32, String, Stored)> =
            notes.by_id.into_iter().zip(keywords).map(score).collect();
        found.retain(|(score, ..)| *score > 0.0);
        found.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.2.stored_at.cmp(&a.2.stored_at)));
        let note = |(score, id, note): (f32, String, Stored)| Note {
            id: notebook.public_id(&id),
            content: note.content,
            stored_at: format!("{:.0}", note.stored_at),
            score: shown(score),
        };
        let damaged = notes.damaged;
        Ok(Recalled {
            memories: found.into_iter().take(limit).map(note).collect(),
            notice: (damaged > 0)
                .then(|| format!("Notes that are damaged, and were not searched: {damaged}.")),
        })
    }

    /// How near each note is to the question, if there is a model.
    fn meanings(
        &self,
        notebook: &Notebook,
        notes: &Notes,
        question: &str,
    ) -> Result<BTreeMap<String, f32>> {
        let Some(models) = self.models().filter(|_| !notes.by_id.is_empty()) else {
            return Ok(BTreeMap::new());
        };
        let question = models.embedder.embed_question(question)?;
        let mut cosines = self.notes.cosines(notebook, notes, models, &question)?;
        if cosines.len() < notes.by_id.len() {
            let lacking = notes
                .by_id
                .iter()
                .filter(|(id, _)| !cosines.contains_key(*id));
            for (id, note) in lacking.take(EMBEDDED_PER_RECALL) {
                self.embed_note(notebook, id, note)?;
            }
            cosines = self.notes.cosines(notebook, notes, models, &question)?;
        }
        cosines
            .values_mut()
            .for_each(|cosine| *cosine = models.similarity(*cosine));
        Ok(cosines)
    }

    fn embed_note(&self, notebook: &Notebook, id: &str, note: &Stored) -> Result<()> {
        let Some(models) = self.models() else {
            return Ok(());
        };
        let entries = [note.entry()];
        let mut rows = rows(&*models.embedder, &entries);
        self.notes.write_vectors(notebook, id, models, &mut rows)
    }
}

/// Tells the caller what became of the call if the store is down.
fn failure(outcome: &'static str) -> impl Fn(anyhow::Error) -> Error {
    move |error| {
        if !error.is::<Unavailable>() {
            return Error::Failed(error);
        }
        tracing::error!("{outcome}: {error:#}");
        Error::Refused(format!(
            "Milvus, which keeps the notes, is unavailable, so {outcome}. Try again later."
        ))
    }
}

impl Notebook {
    /// The id that callers know a note by. Two users may have equal notes, and forgetting one must
    /// leave the other.
    fn public_id(&self, id: &str) -> String {
        digest([self.user.as_str(), id])
    }

    fn of(caller: Option<&Caller>, user: Option<&str>) -> Result<Self> {
        let owner = caller.map(|caller| (&caller.issuer, &caller.tenant, &caller.subject));
        Ok(Self {
            owner: digest([serde_json::to_vec(&owner)?]),
            user: digest(user.or(caller.map(|caller| caller.subject.as_str()))),
        })
    }
}

impl Stored {
    fn entry(&self) -> Entry {
        Entry {
            passage: Passage {
                text: self.content.clone(),
                ..Passage::default()
            },
            description: String::new(),
        }
    }
}

/// The share of the question's terms that each note has, rare terms counting for more.
fn keyword_scores<'a>(question: &str, notes: impl Iterator<Item = &'a str>) -> Vec<f32> {
    let mut holders: BTreeMap<String, BTreeSet<usize>> = question_terms(question)
        .into_iter()
        .map(|term| (term, BTreeSet::new()))
        .collect();
    let mut scores = Vec::new();
    for note in notes {
        for term in document_terms(note) {
            if let Some(holders) = holders.get_mut(&term) {
                holders.insert(scores.len());
            }
        }
        scores.push(0.0);
    }
    let mut full_match = f32::MIN_POSITIVE;
    for holders in holders.values() {
        let weight = rarity(holders.len() as u64, scores.len() as u64);
        full_match += weight;
        for &note in holders {
            scores[note] += weight;
        }
    }
    scores.into_iter().map(|score| score / full_match).collect()
}
