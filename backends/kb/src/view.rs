//! What one caller may see: lists, reads and counts. Its searches are in [`crate::search`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use toolward_documents::{Format, source_text};

use crate::base::Base;
use crate::folder::{Root, Tree};
use crate::freshness::Freshness;
use crate::index::keywords::Indexed;
use crate::library::Semantic;
use crate::{Error, Problem};

const SCHEME: &str = "docs://";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// How many files, and how many problems, a summary names.
const NAMED: usize = 20;

/// A snapshot of some knowledge bases. A view treats every other knowledge base as nonexistent.
pub struct View {
    pub(crate) root: Arc<Root>,
    pub(crate) store: &'static str,
    /// In the order of their ids.
    pub(crate) bases: Vec<Arc<Base>>,
    pub(crate) semantic: Option<Arc<Semantic>>,
}

pub struct DocumentSummary {
    pub uri: String,
    /// The document's path within its knowledge base.
    pub name: String,
    pub media_type: &'static str,
    pub bytes: u64,
}

pub enum Content {
    Text(String),
    Binary(Vec<u8>),
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub knowledge_bases: usize,
    pub documents: usize,
    /// What a search returns.
    pub passages: usize,
    /// The parts of passages that are embedded.
    pub chunks: usize,
    pub embedded_chunks: usize,
    /// Files that can't be searched, or not fully.
    pub problems: usize,
    /// The embedding model.
    pub model: Option<String>,
    pub dimension: Option<usize>,
    pub reranker: Option<String>,
    pub store: &'static str,
    /// The kinds of search that are on: keyword, vector, rerank.
    pub search: Vec<&'static str>,
}

#[derive(JsonSchema, Serialize)]
pub struct BaseSummary {
    pub id: String,
    pub description: Option<String>,
    pub documents: usize,
    pub chunks: usize,
    /// The URIs of its first 20 documents.
    pub files: Vec<String>,
    /// The first 20 files that can't be searched, or not fully.
    pub problems: Vec<Problem>,
}

impl View {
    /// Narrows the view to these knowledge bases.
    pub fn narrow(mut self, ids: &[String]) -> Result<Self, Error> {
        if let Some(unknown) = ids
            .iter()
            .find(|id| !self.bases.iter().any(|base| base.id == **id))
        {
            return Err(Error::Refused(format!(
                "There is no knowledge base {unknown:?}."
            )));
        }
        self.bases.retain(|base| ids.contains(&base.id));
        Ok(self)
    }

    /// The documents in a stable order, starting after the URI `after`, even if that
    /// document is gone.
    pub fn documents(
        &self,
        after: Option<&str>,
    ) -> Result<impl Iterator<Item = DocumentSummary>, Error> {
        let after = after
            .map(|uri| {
                parse(uri).ok_or_else(|| {
                    Error::Refused("That is not a cursor from this list.".to_owned())
                })
            })
            .transpose()?;
        let later = move |base: &Base, path: &String| {
            after
                .as_ref()
                .is_none_or(|(id, last)| (&base.id, path) > (id, last))
        };
        let now = Freshness::new(&self.root);
        Ok(self
            .files()
            .filter(move |(base, path, _)| later(base, path) && now.stamp(base, path).is_some())
            .map(|(base, path, file)| base.summary(path, file)))
    }

    /// `None` if there is no such document. The URI is only ever looked up, never made into a path.
    pub fn read(&self, uri: &str) -> Option<(DocumentSummary, Content)> {
        let (base, path, file) = self.find(uri)?;
        let (bytes, _) = (Tree::new(&self.root).read(&base.id, path))
            .inspect_err(|error| tracing::warn!("{uri:?}: {error:#}"))
            .ok()?;
        // These bytes may be newer than the rule that let the caller in.
        Freshness::new(&self.root).stamp(base, path)?;
        let content = match source_text(Format::of(path), &bytes) {
            Some(text) => Content::Text(text),
            None => Content::Binary(bytes),
        };
        Some((base.summary(path, file), content))
    }

    /// Changes when the document does. `None` if there is no such document.
    pub fn revision_of(&self, uri: &str) -> Option<u64> {
        self.find(uri).map(|(_, _, file)| hash([file.stamp]))
    }

    /// Changes when the list of documents does.
    pub fn revision(&self) -> u64 {
        hash(
            self.files()
                .map(|(base, path, file)| (&base.id, path, file.stamp.bytes)),
        )
    }

    pub fn stats(&self) -> Stats {
        let chunks = self.files().map(|(_, _, file)| file.chunks).sum();
        let waiting = self.semantic.as_ref().map_or(chunks, |semantic| {
            self.bases
                .iter()
                .flat_map(|base| semantic.vectors.waiting(base))
                .map(|file| file.chunks)
                .sum()
        });
        let models = self.semantic.as_ref().map(|semantic| &semantic.models);
        let reranker = models.and_then(|models| models.reranker.as_ref());
        let kinds = [
            Some("keyword"),
            models.and(Some("vector")),
            reranker.and(Some("rerank")),
        ];
        Stats {
            knowledge_bases: self.bases.len(),
            documents: self.files().count(),
            passages: self.passages(),
            chunks,
            embedded_chunks: chunks - waiting,
            problems: self.bases.iter().map(|base| base.problems.len()).sum(),
            model: models.map(|models| models.embedder.name().to_owned()),
            dimension: models.map(|models| models.embedder.dimension()),
            reranker: reranker.map(|reranker| reranker.name().to_owned()),
            store: self.store,
            search: kinds.into_iter().flatten().collect(),
        }
    }

    pub fn summaries(&self) -> Vec<BaseSummary> {
        let now = Freshness::new(&self.root);
        let summary = |base: &Arc<Base>| BaseSummary {
            id: base.id.clone(),
            description: base.access.description.clone(),
            documents: base.index.files.len(),
            chunks: base.index.files.values().map(|file| file.chunks).sum(),
            files: base
                .index
                .files
                .keys()
                .filter(|path| now.stamp(base, path).is_some())
                .take(NAMED)
                .map(|path| base.uri(path))
                .collect(),
            problems: base
                .problems
                .iter()
                .filter(|problem| {
                    !base.index.files.contains_key(&problem.file)
                        || now.stamp(base, &problem.file).is_some()
                })
                .take(NAMED)
                .cloned()
                .collect(),
        };
        let bases = self.bases.iter().filter(|base| now.has_same_access(base));
        bases.map(summary).collect()
    }

    pub(crate) fn passages(&self) -> usize {
        self.files()
            .map(|(_, _, file)| file.passages as usize)
            .sum()
    }

    fn files(&self) -> impl Iterator<Item = (&Base, &String, &Indexed)> {
        self.bases.iter().flat_map(|base| {
            base.index
                .files
                .iter()
                .map(move |(path, file)| (&**base, path, file))
        })
    }

    fn find(&self, uri: &str) -> Option<(&Base, &String, &Indexed)> {
        let (id, path) = parse(uri)?;
        let base = self.bases.iter().find(|base| base.id == id)?;
        let (path, file) = base.index.files.get_key_value(&path)?;
        Some((base, path, file))
    }
}

impl Base {
    pub(crate) fn uri(&self, path: &str) -> String {
        format!(
            "{SCHEME}{}",
            utf8_percent_encode(&format!("{}/{path}", self.id), ESCAPED)
        )
    }

    fn summary(&self, path: &str, file: &Indexed) -> DocumentSummary {
        DocumentSummary {
            uri: self.uri(path),
            name: path.to_owned(),
            media_type: Format::of(path).media_type(),
            bytes: file.stamp.bytes,
        }
    }
}

/// The knowledge base's id and the path within it.
fn parse(uri: &str) -> Option<(String, String)> {
    let (id, path) = uri.strip_prefix(SCHEME)?.split_once('/')?;
    // An escaped slash would name a file by a URI that a policy's pattern for its folder misses.
    if path.to_ascii_lowercase().contains("%2f") {
        return None;
    }
    let decode = |part| Some(percent_decode_str(part).decode_utf8().ok()?.into_owned());
    Some((decode(id)?, decode(path)?))
}

fn hash(parts: impl IntoIterator<Item: Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.into_iter().for_each(|part| part.hash(&mut hasher));
    hasher.finish()
}
