//! From a file's bytes to its passages. No I/O.

mod extract;
mod front_matter;
mod pdf;
mod split;

use std::panic::UnwindSafe;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

pub use split::{HEADING_SEPARATOR, Passage, pack};

/// The text of each page, or why that page has none. HTML and JSON are one page.
type Pages = Vec<Result<String, String>>;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum Format {
    Text,
    Markdown,
    Html,
    Json,
    Pdf,
    Other,
}

impl Format {
    pub fn of(path: &str) -> Self {
        let extension = Path::new(path).extension().unwrap_or_default();
        match extension.to_ascii_lowercase().to_str() {
            Some("txt" | "text") => Self::Text,
            Some("md" | "markdown") => Self::Markdown,
            Some("html" | "htm") => Self::Html,
            Some("json") => Self::Json,
            Some("pdf") => Self::Pdf,
            _ => Self::Other,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain",
            Self::Markdown => "text/markdown",
            Self::Html => "text/html",
            Self::Json => "application/json",
            Self::Pdf => "application/pdf",
            Self::Other => "application/octet-stream",
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Document {
    pub passages: Vec<Passage>,
    pub front_matter: front_matter::Fields,
    /// Why some of the document can't be searched.
    pub problem: Option<String>,
}

/// Whether parsing these bytes may loop, fill the memory or overflow the stack.
pub fn needs_own_process(format: Format, _bytes: &[u8]) -> bool {
    matches!(format, Format::Html | Format::Json | Format::Pdf)
}

/// The file as a client reads it, or `None` if it isn't text.
pub fn source_text(format: Format, bytes: &[u8]) -> Option<String> {
    (format != Format::Pdf)
        .then(|| decode(bytes).ok())
        .flatten()
}

impl Document {
    /// The error says why nothing of the file can be searched.
    pub fn parse(format: Format, bytes: Vec<u8>) -> Result<Self, String> {
        guarded(|| match format {
            Format::Text | Format::Markdown => Self::from_text(format, &decode(&bytes)?),
            Format::Other => {
                anyhow::bail!("only .txt, .md, .html, .json and .pdf files are searched")
            }
            _ => Self::from_pages(format, extract::pages(format, bytes)?),
        })
    }

    fn from_text(format: Format, text: &str) -> Result<Self> {
        let mut document = Self::default();
        let body = match front_matter::split(text) {
            Ok((fields, body)) => {
                document.front_matter = fields;
                body
            }
            Err(cause) => {
                document.problem = Some(format!(
                    "its front matter is searched as text, since {cause}"
                ));
                text
            }
        };
        document.passages = split::passages(format, body)?;
        if let Some(title) = document.front_matter.get("title").and_then(|t| t.as_str()) {
            split::entitle(&mut document.passages, title.trim());
        }
        ensure!(!document.passages.is_empty(), "it has no text");
        Ok(document)
    }

    fn from_pages(format: Format, pages: Pages) -> Result<Self> {
        let mut document = Self::default();
        for (number, page) in (1..).zip(pages) {
            match page {
                Ok(text) => {
                    let page = (format == Format::Pdf).then_some(number);
                    let passages = split::passages(format, &text)?.into_iter();
                    let numbered = passages.map(|passage| Passage { page, ..passage });
                    document.passages.extend(numbered);
                }
                Err(cause) => {
                    let problem = || format!("page {number} can't be read: {cause}");
                    document.problem.get_or_insert_with(problem);
                }
            }
        }
        ensure!(
            !document.passages.is_empty() || document.problem.is_some(),
            match format {
                Format::Pdf => "the PDF has no text: it is a scan that needs OCR, or it is damaged",
                _ => "it has no text",
            }
        );
        Ok(document)
    }
}

/// A parser's panic on one odd file must not stop the rest being indexed.
fn guarded<T>(parse: impl FnOnce() -> Result<T> + UnwindSafe) -> Result<T, String> {
    std::panic::catch_unwind(parse)
        .unwrap_or_else(|_| Err(anyhow!("its parser failed")))
        .map_err(|error| format!("{error:#}"))
}

/// UTF-8, or what a byte-order mark says, with every line ending in a line feed.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "it is not UTF-8 text: save it as UTF-8"
    );
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
