//! The texts that are embedded for a passage, and how their cosines make one.
//!
//! A passage's own vector says what it is about, and a chunk's finds a detail in it. Their mean
//! finds answers more often than either does.

use anyhow::Result;
use toolward_documents::{HEADING_SEPARATOR, pack};

use crate::index::Entry;
use crate::models::Embed;

/// About 80 tokens. Sizes are in UTF-8 bytes, of which about four make a token in Chinese as in
/// English, so the division needs no model.
const CHUNK_BYTES: usize = 320;

/// One vector of a document.
pub(crate) struct Row {
    pub(crate) passage: u32,
    /// Its place among [`texts`].
    pub(crate) chunk: usize,
    pub(crate) vector: Vec<f32>,
}

pub(crate) type Rows<'a> = &'a mut dyn Iterator<Item = Result<Row>>;

/// The whole passage, and then its chunks, unless the passage is its only chunk.
pub(crate) fn texts(entry: &Entry) -> Vec<String> {
    // The nearest heading often names what the sentences only call "it".
    let mut headings = entry.passage.heading.rsplit(HEADING_SEPARATOR);
    let heading = headings.next().unwrap_or_default();
    let chunk = |text| format!("{heading}\n{text}").trim_start().to_owned();
    let mut texts = vec![entry.whole_text()];
    texts.extend(
        pack(&entry.passage.text, CHUNK_BYTES)
            .into_iter()
            .map(chunk),
    );
    if matches!(texts.as_slice(), [whole, only] if whole == only) {
        texts.pop();
    }
    texts
}

/// Embeds as it is read, so a long document's vectors are never all in memory.
pub(crate) fn rows<'a>(
    embedder: &'a dyn Embed,
    entries: &'a [Entry],
) -> impl Iterator<Item = Result<Row>> + 'a {
    (0..).zip(entries).flat_map(move |(passage, entry)| {
        texts(entry)
            .into_iter()
            .enumerate()
            .map(move |(chunk, text)| {
                let vector = embedder.embed_passage(&text)?;
                Ok(Row {
                    passage,
                    chunk,
                    vector,
                })
            })
    })
}

/// The cosines of one passage's rows, as far as they are known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cosines {
    whole: Option<f32>,
    best_chunk: Option<f32>,
}

impl Cosines {
    pub(crate) fn add(&mut self, chunk: usize, cosine: f32) {
        let known = if chunk == 0 {
            &mut self.whole
        } else {
            &mut self.best_chunk
        };
        *known = Some(known.map_or(cosine, |other| other.max(cosine)));
    }

    pub(crate) fn mean(self) -> f32 {
        match (self.whole, self.best_chunk) {
            (Some(whole), Some(chunk)) => whole.midpoint(chunk),
            (whole, chunk) => whole.or(chunk).unwrap_or_default(),
        }
    }
}
