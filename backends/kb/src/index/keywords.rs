//! One knowledge base's passages, in tantivy.
//!
//! The list of indexed files travels in each commit's payload. So the list and the passages can't
//! disagree, and after a crash the index is exactly its last commit.

use std::collections::{BTreeMap, HashMap};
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

use toolward_documents::Document;

use super::terms::{document_terms, field_terms, scalars};
use super::{Entry, Key};
use crate::disk;
use crate::folder::{Listing, Stamp};
use crate::vectors::chunks;

/// Raise this when an unchanged file would give other passages or terms: the index is then rebuilt.
const VERSION: u32 = 2;
/// A file's path, title and tags are indexed with each of its passages, up to this many terms.
const MAX_NAME_TERMS: usize = 128;
/// The models read a description together with a passage, so it must leave room for one.
const DESCRIPTION_BYTES: usize = 400;
const WRITER_BYTES: usize = 64 << 20;
/// The most work that a crash can cost.
const COMMIT_EVERY: Duration = Duration::from_secs(5);
pub(super) const KEY: &str = "key";

/// Parses the file at a path, if it still has that stamp. The inner error is the file's fault. The
/// outer error is not, so another try may succeed.
pub(crate) type Read<'a> = &'a dyn Fn(&str, Stamp) -> Result<Result<Document, String>>;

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
    /// The files' ids, by the digest of their passages.
    copies: HashMap<String, Vec<u32>>,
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
    pub(crate) fn update(folder: &Path, listing: &Listing, read: Read) -> Result<Self> {
        let (index, mut manifest) = open(folder).or_else(|error| {
            tracing::warn!(
                "the index in {} is made again from the documents: {error:#}",
                folder.display()
            );
            std::fs::remove_dir_all(folder)?;
            open(folder)
        })?;
        if !matches(&manifest.files, listing) || manifest.files.values().any(|file| file.unread) {
            let mut writer = index.writer_with_num_threads(1, WRITER_BYTES)?;
            manifest.apply(listing, &mut writer, read)?;
            writer.wait_merging_threads()?;
        }
        let mut copies = HashMap::<_, Vec<_>>::new();
        for file in manifest.files.values() {
            copies.entry(file.digest.clone()).or_default().push(file.id);
        }
        Ok(Self {
            copies,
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

    /// The ids of the files whose passages have this digest.
    pub(crate) fn copies(&self, digest: &str) -> &[u32] {
        self.copies.get(digest).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn entry(&self, key: Key) -> Result<Entry> {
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
    fn apply(&mut self, listing: &Listing, writer: &mut IndexWriter, read: Read) -> Result<()> {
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
            let file = add(writer, self.next_id, path, stamp, read(path, stamp))?;
            self.next_id += 1;
            self.files.insert(path.clone(), file);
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
    path: &str,
    stamp: Stamp,
    read: Result<Result<Document, String>>,
) -> Result<Indexed> {
    let unread = read.is_err();
    let document = read.unwrap_or_else(|error| Err(format!("{error:#}")));
    let Document {
        passages,
        front_matter,
        problem,
    } = document.unwrap_or_else(|cause| Document {
        problem: Some(cause),
        ..Document::default()
    });
    let field = |wanted: &str| {
        let fields = front_matter
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        Vec::from_iter(fields.flat_map(|(_, value)| scalars(value))).join(" ")
    };
    let fields = front_matter.iter();
    let filter_terms: Vec<String> = fields
        .flat_map(|(name, value)| field_terms(name, value))
        .collect();
    let (title, tags, mut description) = (field("title"), field("tags"), field("description"));
    // A title that is the outermost heading is indexed with the headings.
    let is_heading = passages
        .first()
        .is_some_and(|first| first.heading.starts_with(title.trim()));
    let title = if is_heading { "" } else { &title };
    let mut name_terms = document_terms(&[path, title, &tags].join(" "));
    let mut first_terms = name_terms.split_off(name_terms.len().min(MAX_NAME_TERMS));
    let rest = description.split_off(description.floor_char_boundary(DESCRIPTION_BYTES));
    if !rest.is_empty() {
        // The cut may be inside a word.
        let start = description.rsplit(' ').next().unwrap_or_default();
        first_terms.extend(document_terms(&[start, &rest].concat()));
    }

    let entry = |passage| Entry {
        passage,
        description: std::mem::take(&mut description),
    };
    let entries: Vec<Entry> = passages.into_iter().map(entry).collect();
    for (passage, entry) in (0..).zip(&entries) {
        let mut terms = document_terms(&entry.whole_text());
        terms.extend(name_terms.iter().cloned().chain(first_terms.drain(..)));
        let mut indexed = TantivyDocument::new();
        indexed.add_u64(FIELDS.document, id.into());
        indexed.add_u64(
            FIELDS.key,
            Key {
                document: id,
                passage,
            }
            .into(),
        );
        indexed.add_text(FIELDS.passage, serde_json::to_string(entry)?);
        indexed.add_text(FIELDS.terms, terms.join(" "));
        for term in &filter_terms {
            indexed.add_text(FIELDS.front_matter, term);
        }
        writer.add_document(indexed)?;
    }
    let descriptions = entries
        .iter()
        .map(|entry| &entry.description)
        .filter(|text| !text.is_empty());
    let texts = entries
        .iter()
        .flat_map(|entry| [&entry.passage.heading, &entry.passage.text]);
    Ok(Indexed {
        id,
        stamp,
        digest: disk::digest(texts.chain(descriptions)),
        passages: entries.len().try_into()?,
        chunks: entries.iter().map(|entry| chunks::texts(entry).len()).sum(),
        problem,
        unread,
    })
}
