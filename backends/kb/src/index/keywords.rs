//! One knowledge base's passages, in tantivy.
//!
//! The list of indexed files travels in each commit's payload. So the list and the passages can't
//! disagree, and after a crash the index is exactly its last commit.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tantivy::collector::DocSetCollector;
use tantivy::directory::MmapDirectory;
use tantivy::query::TermQuery;
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing,
    TextOptions, Value,
};
use tantivy::{Index, IndexWriter, ReloadPolicy, Searcher, TantivyDocument, Term};

use super::Key;
use super::terms::{field_terms, terms};
use crate::Extractor;
use crate::disk;
use crate::folder::{Listing, Stamp};
use toolward_documents::{Document, Format, Passage};

/// Raise this when an unchanged file would give other passages or terms: the index is then rebuilt.
const VERSION: u32 = 1;
const WRITER_BYTES: usize = 64 << 20;
/// The most work that a crash can cost.
const COMMIT_EVERY: Duration = Duration::from_secs(5);
pub(super) const KEY: &str = "key";

pub(super) struct Fields {
    schema: Schema,
    document: Field,
    passage: Field,
    pub(super) key: Field,
    pub(super) terms: Field,
    pub(super) front_matter: Field,
}

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let counted = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    Fields {
        document: schema.add_u64_field("document", INDEXED),
        passage: schema.add_text_field("passage", STORED),
        key: schema.add_u64_field(KEY, INDEXED | FAST),
        terms: schema.add_text_field(
            "terms",
            TextOptions::default().set_indexing_options(counted),
        ),
        front_matter: schema.add_text_field("front_matter", STRING),
        schema: schema.build(),
    }
});

/// A snapshot of the index. Later commits, by any process, don't change the snapshot.
pub(crate) struct KeywordIndex {
    pub(super) searcher: Searcher,
    /// By path within the knowledge base.
    pub(crate) files: BTreeMap<String, Indexed>,
    paths: BTreeMap<u32, String>,
}

#[derive(Deserialize, Serialize)]
struct Manifest {
    version: u32,
    next_id: u32,
    files: BTreeMap<String, Indexed>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Indexed {
    pub(crate) id: u32,
    pub(crate) stamp: Stamp,
    /// The digest of the file's passages. Their vectors are stored under it, so a file that is only
    /// moved or touched keeps its vectors.
    pub(crate) digest: String,
    pub(crate) passages: u32,
    pub(crate) chunks: usize,
    pub(crate) problem: Option<String>,
    /// The file couldn't be read, and is tried again at the next update.
    unread: bool,
}

impl KeywordIndex {
    /// Brings the index in `folder` up to date. The caller must hold the index's lock.
    pub(crate) fn update(
        folder: &Path,
        listing: &Listing,
        extractor: &Extractor,
        on_file: &dyn Fn(),
    ) -> Result<Self> {
        let (index, mut manifest) = open(folder).or_else(|error| {
            tracing::warn!(
                "the index in {} can't be used, and is made again: {error:#}",
                folder.display()
            );
            std::fs::remove_dir_all(folder)?;
            open(folder)
        })?;
        if !matches(&manifest.files, listing) || manifest.files.values().any(|file| file.unread) {
            let mut writer = index.writer_with_num_threads(1, WRITER_BYTES)?;
            manifest.apply(listing, &mut writer, extractor, on_file)?;
            writer.wait_merging_threads()?;
        }
        Ok(Self {
            searcher: searcher(&index)?,
            paths: manifest
                .files
                .iter()
                .map(|(path, file)| (file.id, path.clone()))
                .collect(),
            files: manifest.files,
        })
    }

    pub(crate) fn is_current(&self, listing: &Listing) -> bool {
        matches(&self.files, listing)
    }

    pub(crate) fn file(&self, key: Key) -> Result<(&String, &Indexed)> {
        let path = self.paths.get(&key.document);
        path.and_then(|path| self.files.get_key_value(path))
            .context("the index has a passage of no file")
    }

    pub(crate) fn passage(&self, key: Key) -> Result<Passage> {
        let query = TermQuery::new(
            Term::from_field_u64(FIELDS.key, key.into()),
            IndexRecordOption::Basic,
        );
        let address = self
            .searcher
            .search(&query, &DocSetCollector)?
            .into_iter()
            .next();
        let stored: TantivyDocument = self
            .searcher
            .doc(address.context("the index lacks a passage")?)?;
        let json = stored
            .get_first(FIELDS.passage)
            .and_then(|value| value.as_str());
        Ok(serde_json::from_str(json.unwrap_or_default())?)
    }
}

fn open(folder: &Path) -> Result<(Index, Manifest)> {
    std::fs::create_dir_all(folder)?;
    let index = Index::open_or_create(MmapDirectory::open(folder)?, FIELDS.schema.clone())?;
    searcher(&index)?;
    let payload = index.load_metas()?.payload;
    let manifest = payload.as_deref().map(serde_json::from_str).transpose()?;
    let manifest = manifest.unwrap_or(Manifest {
        version: VERSION,
        next_id: 0,
        files: BTreeMap::new(),
    });
    ensure!(
        manifest.version == VERSION,
        "it has version {}",
        manifest.version
    );
    Ok((index, manifest))
}

fn searcher(index: &Index) -> Result<Searcher> {
    Ok(index
        .reader_builder()
        .reload_policy(ReloadPolicy::Manual)
        .try_into()?
        .searcher())
}

fn matches(indexed: &BTreeMap<String, Indexed>, listing: &Listing) -> bool {
    indexed
        .iter()
        .map(|(path, file)| (path, &file.stamp))
        .eq(&listing.files)
}

impl Manifest {
    fn apply(
        &mut self,
        listing: &Listing,
        writer: &mut IndexWriter,
        extractor: &Extractor,
        on_file: &dyn Fn(),
    ) -> Result<()> {
        self.files.retain(|path, file| {
            let unchanged = listing.files.get(path) == Some(&file.stamp) && !file.unread;
            if !unchanged {
                writer.delete_term(Term::from_field_u64(FIELDS.document, file.id.into()));
            }
            unchanged
        });
        let mut committed = Instant::now();
        for (path, &stamp) in &listing.files {
            if self.files.contains_key(path) {
                continue;
            }
            let file = add(
                writer,
                self.next_id,
                stamp,
                crate::folder::read(&listing.folder.join(path))
                    .and_then(|bytes| extractor.parse(Format::of(path), bytes)),
            )?;
            self.next_id += 1;
            self.files.insert(path.clone(), file);
            on_file();
            if committed.elapsed() > COMMIT_EVERY {
                self.commit(writer)?;
                committed = Instant::now();
            }
        }
        self.commit(writer)
    }

    fn commit(&self, writer: &mut IndexWriter) -> Result<()> {
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(&serde_json::to_string(self)?);
        commit.commit()?;
        Ok(())
    }
}

fn add(
    writer: &IndexWriter,
    id: u32,
    stamp: Stamp,
    read: Result<Result<Document, String>>,
) -> Result<Indexed> {
    let unread = read.is_err();
    let document = read
        .unwrap_or_else(|error| Err(format!("{error:#}")))
        .unwrap_or_else(|cause| Document {
            problem: Some(cause),
            ..Document::default()
        });
    let fields = document.front_matter.iter();
    let front_matter: Vec<String> = fields
        .flat_map(|(name, value)| field_terms(name, value))
        .collect();
    for (number, passage) in (0..).zip(&document.passages) {
        let mut entry = TantivyDocument::new();
        entry.add_u64(FIELDS.document, id.into());
        entry.add_u64(
            FIELDS.key,
            Key {
                document: id,
                passage: number,
            }
            .into(),
        );
        entry.add_text(FIELDS.passage, serde_json::to_string(passage)?);
        entry.add_text(
            FIELDS.terms,
            terms(&crate::index::chunks::with_heading(&passage)).join(" "),
        );
        for term in &front_matter {
            entry.add_text(FIELDS.front_matter, term);
        }
        writer.add_document(entry)?;
    }
    Ok(Indexed {
        id,
        stamp,
        digest: disk::digest(
            document
                .passages
                .iter()
                .flat_map(|passage| [&passage.heading, &passage.text]),
        ),
        passages: document.passages.len().try_into()?,
        chunks: document
            .passages
            .iter()
            .map(|passage| crate::index::chunks::chunks(&passage).len())
            .sum(),
        problem: document.problem,
        unread,
    })
}
