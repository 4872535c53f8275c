//! The texts that the models read of a passage.

use toolward_documents::{HEADING_SEPARATOR, Passage, pack};

/// About 80 tokens. A vector of more than a few sentences is close to nothing in particular.
const CHUNK_BYTES: usize = 320;

pub(crate) fn with_heading(passage: &Passage) -> String {
    format!("{}\n{}", passage.heading, passage.text)
        .trim_start()
        .to_owned()
}

/// Each chunk carries the nearest heading, which often names what the sentences only call "it".
pub(crate) fn chunks(passage: &Passage) -> Vec<String> {
    let heading = passage
        .heading
        .rsplit(HEADING_SEPARATOR)
        .next()
        .unwrap_or_default();
    let chunks = pack(&passage.text, CHUNK_BYTES).into_iter();
    chunks
        .map(|chunk| format!("{heading}\n{chunk}").trim_start().to_owned())
        .collect()
}
