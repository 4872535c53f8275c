//! Durable notes, private to a user: a file for each note, in a folder for each caller.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolward_search::rarity;

use crate::index::terms::terms;
use crate::index::vectors::{Probe, Vectors};
use crate::models::Models;
use crate::search::{blend, shown};
use crate::{Caller, Error, Library, disk};
use toolward_documents::Passage;

const MAX_NOTES: usize = 10_000;
/// Notes from before there was a model get their vectors when recalled, this many in one call.
const EMBEDDED_PER_RECALL: usize = 32;
const EXTENSION: &str = ".json";

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub content: String,
    /// RFC 3339.
    pub stored_at: String,
    /// From 0 to 1; higher is better.
    pub score: f64,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    content: String,
    stored_at: jiff::Timestamp,
}

/// Where one user's notes are. The folder depends on the caller alone. `user` only subdivides it,
/// for a caller that acts for many people, so no argument leads to another caller's notes.
struct Notebook {
    folder: PathBuf,
    prefix: String,
}

impl Library {
    /// Returns the note's id once the note is on disk. Storing equal content again adds no note.
    pub fn remember(
        &self,
        caller: Option<&Caller>,
        user: Option<&str>,
        content: &str,
    ) -> Result<String, Error> {
        let Notebook { folder, prefix } = self.notebook(caller, user)?;
        let id = disk::digest([content]);
        let name = format!("{prefix}{id}{EXTENSION}");
        let held = disk::names(&folder)?;
        if !held.contains(&name) {
            if held.iter().filter(|name| name.ends_with(EXTENSION)).count() >= MAX_NOTES {
                return Err(Error::Refused(format!(
                    "The limit of {MAX_NOTES} notes is reached."
                )));
            }
            let path = folder.join(name);
            disk::write_json(
                &path,
                &Stored {
                    content: content.to_owned(),
                    stored_at: jiff::Timestamp::now(),
                },
            )?;
            if let Some(semantic) = self.semantic.get() {
                vectors(&semantic.models, &path, content, &mut 1)?;
            }
        }
        Ok(id)
    }

    /// The notes that fit the question best; among equal scores, the newest first.
    pub fn recall(
        &self,
        caller: Option<&Caller>,
        user: Option<&str>,
        question: &str,
        limit: usize,
    ) -> Result<Vec<Note>, Error> {
        let notes = self.notebook(caller, user)?.read()?;
        let mut scores = keyword_scores(
            question,
            notes.iter().map(|(_, note)| note.content.as_str()),
        );
        if let Some(semantic) = self.semantic.get() {
            let probe = Probe::new(&*semantic.models.embedder, question)?;
            let mut allowance = EMBEDDED_PER_RECALL;
            for ((path, note), score) in notes.iter().zip(&mut scores) {
                let vectors = vectors(&semantic.models, path, &note.content, &mut allowance)?;
                if let Some((_, cosine)) =
                    vectors.and_then(|vectors| vectors.similarities(&probe).next())
                {
                    *score = blend(cosine, *score);
                }
            }
        }
        let mut found: Vec<_> = scores
            .into_iter()
            .zip(notes)
            .filter(|(score, _)| *score > 0.0)
            .map(|(score, (_, note))| (score, note))
            .collect();
        found.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.stored_at.cmp(&a.1.stored_at)));
        let note = |(score, note): (f32, Stored)| Note {
            content: note.content,
            stored_at: format!("{:.0}", note.stored_at),
            score: shown(score),
        };
        Ok(found.into_iter().take(limit).map(note).collect())
    }

    fn notebook(&self, caller: Option<&Caller>, user: Option<&str>) -> Result<Notebook> {
        let owner = serde_json::to_vec(
            &caller.map(|caller| (&caller.issuer, &caller.tenant, &caller.subject)),
        )?;
        let user = user.or(caller.map(|caller| caller.subject.as_str()));
        Ok(Notebook {
            folder: self.state.join("memories").join(disk::digest([owner])),
            prefix: format!("{}-", disk::digest(user)),
        })
    }
}

impl Notebook {
    fn read(&self) -> Result<Vec<(PathBuf, Stored)>> {
        let mut notes = Vec::new();
        for name in disk::names(&self.folder)? {
            if name.starts_with(&self.prefix) && name.ends_with(EXTENSION) {
                let path = self.folder.join(name);
                notes.extend(disk::read_json(&path)?.map(|note| (path, note)));
            }
        }
        Ok(notes)
    }
}

/// Loads a note's vectors from the file beside it, or makes them now if `allowance` isn't spent.
fn vectors(
    models: &Models,
    note: &Path,
    content: &str,
    allowance: &mut usize,
) -> Result<Option<Vectors>> {
    let path = note.with_extension(&models.fingerprint);
    let passage = Passage {
        text: content.to_owned(),
        ..Passage::default()
    };
    let stored = Vectors::load(
        &path,
        models.embedder.dimension(),
        crate::index::chunks::chunks(&passage).len(),
    )?;
    if stored.is_some() || *allowance == 0 {
        return Ok(stored);
    }
    *allowance -= 1;
    Vectors::create(&path, &*models.embedder, &[passage], &|| ()).map(Some)
}

/// The share of the question's terms that each note has, rare terms counting for more.
fn keyword_scores<'a>(question: &str, notes: impl Iterator<Item = &'a str>) -> Vec<f32> {
    let mut holders: BTreeMap<String, BTreeSet<usize>> = terms(question)
        .into_iter()
        .map(|term| (term, BTreeSet::new()))
        .collect();
    let mut scores = Vec::new();
    for note in notes {
        for term in terms(note) {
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
